"""What `replay`, `live` and `demo` share: running until stopped, and showing the result."""

import contextlib
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from stream_eval.cli.common import console_on, print_json, say
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.engine import Engine
    from stream_eval.requirements import Requirement
    from stream_eval.results import Result
    from stream_eval.sinks.base import Sink

RECORDINGS = Path("recordings")


def check_speed(speed: float | None) -> None:
    if speed is not None and not 0 < speed < float("inf"):
        raise InputError("--speed is a positive number: 1 is real time.")


def score_sinks(targets: Sequence[str], allow_network: bool, json: bool) -> "list[Sink]":
    if json and "-" in targets:
        raise InputError("--json and --scores-to - both write to stdout. Send the running scores to a file.")
    if not targets:
        return []
    from stream_eval.sinks.scores_out import open_output

    return [open_output(target, allow_network) for target in targets]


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
            print_json(result)
        else:
            _print_scorecard(result, sys.stderr if quiet else sys.stdout, in_detail)
    if page:
        say(f"Report: {page}")
    if result.gate and not result.gate.passed:
        for miss in result.gate.unmet:
            say(f"Not met: {miss}.")
        raise SystemExit(1)


def _print_scorecard(result: "Result", stream: TextIO, in_detail: bool) -> None:
    from stream_eval.reports.scorecard import print_scorecard

    with console_on(stream) as console:
        print_scorecard(result, console, in_detail)
