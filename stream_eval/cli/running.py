"""What `replay`, `live` and `demo` share: their options, running until stopped, and showing the result."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer

from stream_eval.cli.common import print_json
from stream_eval.errors import InputError
from stream_eval.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from stream_eval.engine import Engine
    from stream_eval.requirements import Requirement
    from stream_eval.results import Result
    from stream_eval.sinks.base import Sink

RECORDINGS = Path("recordings")
_CLOSED = (errno.EPIPE, errno.EIO, errno.EINVAL)  # a closed pipe, terminal and Windows pipe raise these

Align = Annotated[
    Literal["auto", "none"] | None,
    typer.Option(
        help="auto finds the offset between the clocks. Give none if both devices used one clock, so that "
        "timestamps are taken as they are. Default: auto."
    ),
]
Offset = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]S",
        help="The clock offset, if you know it: how many seconds the reference's clock is ahead of the "
        "device's. With several references, give NAME=S for each that you know.",
    ),
]
MaxLag = Annotated[
    float | None,
    typer.Option(
        metavar="S",
        help="While the run goes on, look for a clock offset of up to this many seconds, in any time zone. "
        "The final result looks at every offset. Default: 30.",
    ),
]
From = Annotated[
    float | None,
    typer.Option("--from", metavar="S", help="Score from this many seconds after the device's first sample."),
]
To = Annotated[
    float | None,
    typer.Option("--to", metavar="S", help="Score up to this many seconds after the device's first sample."),
]
HrvWindow = Annotated[
    float | None, typer.Option(metavar="S", help="The length of an HRV window. The default is 60.")
]
HrvCleaning = Annotated[
    bool | None,
    typer.Option("--hrv-cleaning/--no-hrv-cleaning", help="Drop artefacts from the intervals before HRV."),
]
Epoch = Annotated[
    float | None,
    typer.Option(metavar="S", help="Compare means over this many seconds, from 1 to 600. Default: 5."),
]
Notes = Annotated[
    Literal["auto", "readings", "spo2", "hr", "text"] | None,
    typer.Option(
        help="What numbers typed as notes are. auto: readings only if they have a unit, as in 97% or 72 bpm. "
        "spo2, hr: readings of that. readings: of whichever their values fit. text: never readings. "
        "Default: auto, or readings if the dataset is named after a reference that has no files."
    ),
]
Algorithms = Annotated[
    list[str] | None,
    typer.Option(
        "--algorithm",
        metavar="A",
        help="Score an algorithm beside the device's own output: FILE.py:NAME, MODULE:NAME, an entry point, "
        "a saved model, or built-in. Repeatable.",
    ),
]
Require = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEST", help='Exit with status 1 unless this holds, such as "hr.mape<=10". Repeatable.'
    ),
]
ScoresTo = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHERE",
        help="Send the scores, as they come, to a JSON lines file (- for stdout), mqtt://HOST/TOPIC or "
        "lsl://NAME. Repeatable.",
    ),
]
Details = Annotated[
    bool, typer.Option("--details", help="Show all that is known of each score, and the scores of each step.")
]
AllowNetwork = Annotated[
    bool,
    typer.Option("--allow-network", help="Accept that anyone on the local network can read an LSL output."),
]


def offsets(texts: Sequence[str] | None) -> float | dict[str, float] | None:
    try:
        found = {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in texts or ()}
    except ValueError:
        raise InputError("--offset is a number of seconds, or NAME=SECONDS for one reference.") from None
    return found[""] if found.keys() == {""} else found or None


def check_speed(speed: float | None) -> None:
    if speed is not None and not 0 < speed < float("inf"):
        raise InputError("--speed is a positive number: 1 is real time.")


def score_sinks(targets: Sequence[str], allow_network: bool, json: bool) -> "list[Sink]":
    if json and "-" in targets:
        raise InputError("--json and --scores-to - both write to stdout. Send the running scores to a file.")
    sinks: list[Sink] = []
    for target in targets:
        if "://" in target:
            from stream_eval.sinks.scores_out import open_output

            sinks.append(open_output(target, allow_network))
        else:
            from stream_eval.sinks.jsonl import JsonLines

            sinks.append(JsonLines(target))
    return sinks


def outlive_terminal() -> None:
    """From now on, closing the terminal does not end the program."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


@contextlib.contextmanager
def stopping(engine: "Engine") -> Iterator[None]:
    """Ctrl-C and other signals end the run in good order, and cannot cut short the packing that follows.

    They do end a wait for room on a full disk.
    A closed terminal ends the run too, unless that is ignored, as under nohup. It never ends what follows,
    except on Windows, which gives a program only 5 s more.
    """

    def stop(*_: object) -> None:
        engine.stop()
        if engine.recorder:
            engine.recorder.stop_waiting()

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    before = [signal.signal(number, stop) for number in numbers]
    if sys.platform == "win32":
        from stream_eval.sinks.dashboard.windows import on_close

        on_close(engine.stop)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: engine.stop())
    try:
        yield
    finally:
        outlive_terminal()
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextlib.contextmanager
def unless_closed(stream: TextIO) -> Iterator[None]:
    """Writing to a terminal or pipe that was closed is no failure. Any other, such as a full disk, is one."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.errno not in _CLOSED:
            raise
        # Otherwise Python would try the unwritten text again as it exits, and set a status of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str) -> None:
    with contextlib.suppress(OSError), unless_closed(sys.stderr):
        print(printable(text), file=sys.stderr)


async def run_and_pack(engine: "Engine") -> "Result":
    with stopping(engine):
        result = await engine.run()
        try:
            paths = engine.recorder.pack(result, say) if engine.recorder else []
        except InputError:
            _print_scorecard(result, sys.stderr, in_detail=False)  # the run itself went well
            raise
    for path in paths:
        say(f"Recorded {path}")
    return result


def conclude(
    result: "Result",
    json: bool,
    report_to: Path | None,
    requirements: "Sequence[Requirement]",
    quiet: bool = False,
    in_detail: bool = False,
) -> None:
    """Writes the report and then prints the result, since printing can fail or block.

    With `quiet`, stdout is carrying running scores, so the scorecard goes to stderr.
    """
    from stream_eval.api import gated, scored

    result, page = gated(scored(result), requirements), None
    try:
        page = report_to and result.report(report_to)
    finally:
        if json:
            with unless_closed(sys.stdout):
                print_json(result)
        else:
            _print_scorecard(result, sys.stderr if quiet else sys.stdout, in_detail)
    if page:
        say(f"Report: {page}")
    if result.gate and not result.gate.passed:
        for miss in result.gate.unmet:
            say(f"Not met: {miss}.")
        raise typer.Exit(1)


def _print_scorecard(result: "Result", stream: TextIO, in_detail: bool) -> None:
    from stream_eval.reports.scorecard import print_scorecard

    with console_on(stream) as console:
        print_scorecard(result, console, in_detail)


@contextlib.contextmanager
def console_on(stream: TextIO) -> Iterator["Console"]:
    from rich.console import Console

    class Terminal(Console):
        def on_broken_pipe(self) -> None:
            """By default rich exits with status 1, which would read as a missed threshold."""
            raise BrokenPipeError(errno.EPIPE, "closed")

    with unless_closed(stream):
        yield Terminal(file=stream)
