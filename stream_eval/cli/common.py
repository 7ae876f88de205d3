"""Options and output that several commands share.

A command's parameter is one option or argument, or a dataclass of options, such as `Reading`.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TextIO

from stream_eval.errors import InputError
from stream_eval.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from stream_eval.datasets.dataset import ReadOptions

_CLOSED = (errno.EPIPE, errno.EIO, errno.EINVAL)  # a closed pipe, terminal and Windows pipe raise these


class Declaration(NamedTuple):
    """This stands as the default of a command's parameter. An argument has no flags."""

    flags: list[str]
    settings: dict[str, Any]


def option(usage: str, help: str, default: Any = None, **limits: Any) -> Any:
    """`usage` is written as the help shows it, such as `--out DIR`. A default of `...` makes it required."""
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = " ".join(usage.split()[len(flags) :]) or None
    value = {"required": True} if default is ... else {"default": default, "show_default": default != ""}
    return Declaration(flags, {"metavar": metavar, "help": help} | value | limits)


def repeatable(usage: str, help: str) -> Any:
    return option(usage, f"{help} Repeatable.", ())


def argument(help: str, metavar: str | None = None) -> Any:
    return Declaration([], {"metavar": metavar, "help": help})


JSON = option("--json", "Print one JSON document and nothing else.", False)
TIMEZONE = option(
    "--timezone ZONE",
    "Zone of times that name none, such as Europe/Berlin. Default: what the data shows, or UTC.",
)
READ = repeatable(
    "--read [FILE:]KEY=VALUE",
    "Settle what a file leaves open: COLUMN=SIGNAL, COLUMN=eda[nS], time=COLUMN, "
    "time_unit=ms, date_order=dmy, date=2025-01-31, rate=250, ecg=0, decimal=comma, "
    "encoding=cp1251, sort=all, steps_clock=DEVICE, hr_from=ecg, damaged=salvage.",
)
REFERENCE = option("--reference NAME", "The one reference. Default: every other device.")
ALGORITHMS = repeatable(
    "--algorithm A",
    "Score an algorithm beside the device's own output: FILE.py:NAME, MODULE:NAME, an entry point, "
    "a saved model, or built-in.",
)
REQUIRE = repeatable("--require TEST", 'Exit with status 1 unless this holds, such as "hr.mape<=10".')
SCORES_TO = repeatable(
    "--scores-to WHERE",
    "Send the scores, as they come, to a JSON lines file (- for stdout), mqtt://HOST/TOPIC or lsl://NAME.",
)
ALLOW_NETWORK = option(
    "--allow-network", "Accept that anyone on the local network can read an LSL output.", False
)
SUBJECTS = option("--subject ID", "Who was recorded: once for each path or for each run, in their order.", ())
WORKERS = option("--n-jobs -j N", "Processes; -1 for one on each core.", -1)
SCHEDULER = option("--scheduler ADDRESS", "Run on this Dask cluster.")


@dataclass
class Reading:
    device: str | None = option("--device NAME", "The device under test. Default: the EmotiBit.")
    timezone: str | None = TIMEZONE
    read: list[str] = READ

    def options(self, **more: Any) -> "ReadOptions":
        from stream_eval.datasets.dataset import ReadOptions, answers

        return ReadOptions(device=self.device, timezone=self.timezone, hints=answers(self.read), **more)


@dataclass
class Aligning:
    align: Literal["auto", "none"] | None = option(
        "--align",
        "auto finds the offset between the clocks. Give none if both devices used one clock, so that "
        "timestamps are taken as they are. Default: auto.",
    )
    offset_s: list[str] = option(
        "--offset [NAME=]S",
        "The clock offset, if you know it: how many seconds the reference's clock is ahead of the "
        "device's. With several references, give NAME=S for each that you know.",
        (),
    )

    def choices(self) -> dict[str, Any]:
        """Gives these options as `evaluate` takes them."""
        try:
            found = {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in self.offset_s}
        except ValueError:
            raise InputError("--offset is a number of seconds, or NAME=SECONDS for one reference.") from None
        return vars(self) | {"offset_s": found[""] if found.keys() == {""} else found or None}


@dataclass
class LiveScoring(Aligning):
    max_lag_s: float | None = option(
        "--max-lag S",
        "While the run goes on, look for a clock offset of up to this many seconds, in any time zone. "
        "The final result looks at every offset. Default: 30.",
    )
    epoch_s: float | None = option(
        "--epoch S", "Compare means over this many seconds, from 1 to 600. Default: 5."
    )
    notes: Literal["auto", "readings", "spo2", "hr", "text"] | None = option(
        "--notes",
        "What numbers typed as notes are. auto: readings only if they have a unit, as in 97% or 72 bpm. "
        "spo2, hr: readings of that. readings: of whichever their values fit. text: never readings. "
        "Default: auto, or readings if the dataset is named after a reference that has no files.",
    )


@dataclass
class Scoring(LiveScoring):
    from_s: float | None = option("--from S", "Score from this many seconds after the device's first sample.")
    to_s: float | None = option("--to S", "Score up to this many seconds after the device's first sample.")
    hrv_window_s: float | None = option("--hrv-window S", "The length of an HRV window. The default is 60.")
    hrv_cleaning: bool | None = option(
        "--hrv-cleaning/--no-hrv-cleaning", "Drop artefacts from the intervals before HRV."
    )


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


def fail(message: str) -> None:
    print("Error: " + "\n".join(map(printable, message.splitlines())), file=sys.stderr)


def print_json(document: Any) -> None:
    import msgspec

    with unless_closed(sys.stdout):
        sys.stdout.flush()
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")


@contextlib.contextmanager
def console_on(stream: TextIO) -> Iterator["Console"]:
    from rich.console import Console

    class Terminal(Console):
        def on_broken_pipe(self) -> None:
            """By default rich exits with status 1, which would read as a missed threshold."""
            raise BrokenPipeError(errno.EPIPE, "closed")

    with unless_closed(stream):
        yield Terminal(file=stream)
