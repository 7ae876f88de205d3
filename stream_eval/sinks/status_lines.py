"""Progress without the dashboard: status lines for a log, and a bar for a quick replay."""

import asyncio
import contextlib
import sys

from stream_eval.events import Notice
from stream_eval.reports import wording as w
from stream_eval.signals import signal_named
from stream_eval.sinks import checks
from stream_eval.sinks.base import Phase, RunHandle, Sink, Status
from stream_eval.sinks.figures import clock_state, figures, in_order
from stream_eval.snapshot import SHOWN_NOTICES, PairingView, Snapshot
from stream_eval.text import printable

LINE_S = 5.0  # no score changes sooner than one epoch
WATCH_S = 0.25  # a prompt or an error must not wait for the next line
BAR_S = 0.1
BAR_CHARS = 30


def _show(text: str) -> None:
    with contextlib.suppress(OSError):  # whoever was reading has gone, which spoils no score
        print(text, end="", file=sys.stderr, flush=True)


async def print_status_lines(run: RunHandle, first: list[str]) -> None:
    """Prints a line on stderr every few seconds, and prompts, notices and errors as they come."""
    time, bell = asyncio.get_running_loop().time, checks.Bell()
    due = time() + LINE_S
    standing: list[str] = []
    seen: list[Notice] = []
    while True:
        status, snapshot = run.status, run.snapshot()
        before, standing = standing, [*first, *_standing(status, snapshot)]
        lines = [line for line in standing if line not in before]
        lines += _news(seen, snapshot.notices)
        seen = snapshot.notices
        if time() >= due:
            due = time() + LINE_S
            lines.append(status_line(status, snapshot))
        text = "".join(f"[{w.clock(status.elapsed_s)}] {printable(line)}\n" for line in lines)
        if text := text + "\a" * (bell.is_due(status, snapshot) and sys.stderr.isatty()):
            await asyncio.to_thread(_show, text)  # a pipe that nobody reads blocks
        await asyncio.sleep(WATCH_S)


def _news(before: list[Notice], now: list[Notice]) -> list[str]:
    """A printed warning cannot be taken back, so a line says when it has been withdrawn."""
    kinds, known = {(each.device, each.code) for each in now}, set(before)
    gone = [each for each in before if each.level != "info" and (each.device, each.code) not in kinds]
    # From a list that is full, a warning may only have been pushed out by newer notices.
    lines = [f"no longer so: {each.text}" for each in gone if len(now) < SHOWN_NOTICES]
    return lines + [f"{each.level}: {each.text}" for each in now if each not in known]


def _standing(status: Status, snapshot: Snapshot) -> list[str]:
    """Gives the lines that are true now. Each is printed once, when it becomes true."""
    lines = [
        ("", status.title),
        ("recording to ", status.recording),
        ("RECORDING ERROR: ", status.recording_error),
        ("WARNING: ", status.warning),
        ("ERROR: nothing has come from ", ", ".join(checks.overdue(status, snapshot))),
        ("WARNING: ", checks.NO_REFERENCE if checks.lacks_reference(status, snapshot) else ""),
        ("", "" if status.phase is Phase.CHECKING else status.remark),
        ("NOW: ", status.prompt),
        ("NOW: ", status.cue),
        *(
            (f"to align {pairing.reference}: ", pairing.advice)
            for pairing in snapshot.pairings
            if status.live
        ),
    ]
    return [lead + text for lead, text in lines if text]


def status_line(status: Status, snapshot: Snapshot) -> str:
    overdue = checks.overdue(status, snapshot)
    awaited = [name for name in status.unheard if name not in overdue]
    silent = [*overdue, *checks.silences(snapshot).values()]
    parts = [
        "RECORDING ERROR" if status.recording_error else "",
        status.label and f"label {status.label}",
        "" if status.remaining_s is None else f"{w.clock(status.remaining_s)} left",
        f"silent: {'; '.join(silent)}" if silent else "",
        f"waiting for {', '.join(awaited)}" if awaited else "",
        "every device is sending" if status.live and not silent and not awaited else "",
        *(_pairing(snapshot, pairing) for pairing in snapshot.pairings),
    ]
    return " | ".join(filter(None, parts))


def _pairing(snapshot: Snapshot, pairing: PairingView) -> str:
    scores = pairing.update.scores if pairing.update else {}
    parts = [f"{pairing.reference}: {', '.join(filter(None, clock_state(snapshot, pairing)))}"]
    for quantity in in_order(scores):
        for main in figures(quantity, scores)[:1]:
            text = f"{signal_named(quantity).title} {main.name} {main.value} {main.unit}".rstrip()
            coverage = scores[quantity].get("coverage")
            parts.append(text if coverage is None else f"{text} ({w.share(coverage)} of the time scored)")
    return "; ".join(parts)


class ProgressBar(Sink):
    """The display of a replay at full speed. It shows only on a terminal, and leaves nothing behind."""

    shows_scores = False

    async def run(self, run: RunHandle) -> None:
        if not sys.stderr.isatty():
            return
        line = ""
        try:
            while True:
                await asyncio.sleep(BAR_S)
                done = min(run.status.progress or 0.0, 1.0)
                bar = "━" * round(done * BAR_CHARS)
                line = f"{bar:·<{BAR_CHARS}} {done:4.0%} {w.clock(run.status.elapsed_s)}"
                _show(f"\r{line}")
        finally:
            if line:
                _show(f"\r{' ' * len(line)}\r")
