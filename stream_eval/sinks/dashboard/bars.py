"""The lines above and below the dashboard's boxes: the recording, the prompt, the clocks and the keys."""

import math

from rich.console import Console

from stream_eval.events import OPERATOR
from stream_eval.reports import wording as w
from stream_eval.results import Snapshot
from stream_eval.sinks import checks
from stream_eval.sinks.base import Phase, Status
from stream_eval.sinks.dashboard.controls import Controls, Mode
from stream_eval.sinks.dashboard.draw import Lines, Row, bar
from stream_eval.sinks.figures import clock_state

MAX_LABEL_CHARS = 24
_CLOCK_MARKS = {
    "locked": ("●", "green"),
    "same clock": ("●", "green"),
    "holding": ("○", "yellow"),
    "searching": ("○", "yellow"),
    "not aligning": ("○", "blue"),
}
_ENTRIES = {
    Mode.NOTE: ("Note", "Enter saves · Esc cancels"),
    Mode.LABEL: ("Label", "Enter sets; empty clears · Esc cancels"),
}
_QUESTIONS = {
    Mode.STOP: "Stop the run?",
    Mode.SKIP: "Skip this step? The run then cannot pass.",
    Mode.REPEAT: "Start this step again? Both tries are scored.",
}


def _badge(status: Status) -> tuple[str, str]:
    if status.recording_error:
        return " ✗ REC ", "bold reverse red"
    if status.recording:
        return " ● REC ", "bold reverse red"
    return (" LIVE, NOT RECORDING ", "bold reverse yellow") if status.live else (" REPLAY ", "bold reverse")


def top(console: Console, status: Status, snapshot: Snapshot, width: int) -> Lines:
    right = w.joined(
        status.label and f"label {status.label[:MAX_LABEL_CHARS]}",
        None if status.progress is None else f"{status.progress:.0%} done",
    )
    left = (_badge(status), (f" {status.title}  ", "bold"), (status.recording, "dim"))
    lines = list(bar(console, left, ((right, "cyan"), (f"  {w.clock(status.elapsed_s)} ", "bold")), width))
    if status.recording_error:
        text = f"RECORDING ERROR: {status.recording_error}"
        lines += bar(console, ((text, ""),), (), width, "bold reverse red", 3)
    if silent := [*checks.overdue(status, snapshot), *checks.silences(snapshot).values()]:
        lines += bar(console, ((f" NO DATA from {'; '.join(silent)}", ""),), (), width, "bold reverse red")
    if status.prompt:
        left_s = "" if status.remaining_s is None else f"{w.clock(math.ceil(status.remaining_s))} left "
        style = "bold reverse yellow" if status.phase is Phase.PAUSED else "bold reverse cyan"
        lines += bar(console, ((f" {status.prompt}", ""),), ((left_s, ""),), width, style, 3)
    if status.cue:
        lines += bar(console, ((status.cue.center(width), ""),), (), width, "bold cyan")
    if status.warning:
        lines += bar(console, ((f" ! {status.warning}", ""),), (), width, "bold yellow", 2)
    return lines + _clocks(console, status, snapshot, width)


def _clocks(console: Console, status: Status, snapshot: Snapshot, width: int) -> Lines:
    if checks.lacks_reference(status, snapshot):
        return bar(console, ((" ○ NO REFERENCE  ", "bold yellow"), (checks.NO_REFERENCE, "")), (), width)
    lines: Lines = []
    for pairing in snapshot.pairings:
        if pairing.reference != OPERATOR:
            state, facts = clock_state(snapshot, pairing)
            mark, colour = _CLOCK_MARKS[state]
            advice = pairing.advice if status.live else ""  # nobody in a recording can follow it
            row = (
                (f" {mark} {state.upper()}", f"bold {colour}"),
                (f" {pairing.reference}  ", "bold"),
                (f"{facts}. " if advice else facts, ""),
                (advice, "yellow"),
            )
            lines += bar(console, row, (), width, "", 2 if advice else 1)
    return lines


def _keys(keys: dict[str, str]) -> Row:
    return tuple(
        cell for key, job in keys.items() for cell in ((f" {key}", "bold cyan"), (f" {job} ", "dim"))
    )


def foot(console: Console, status: Status, controls: Controls | None, width: int) -> Lines:
    if controls is None:
        return bar(console, _keys({"Ctrl-C": "stop"}), (), width)
    if controls.mode in _ENTRIES:
        title, hint = _ENTRIES[controls.mode]
        text = controls.text[-max(width - len(title) - len(hint) - 6, 1) :]
        return bar(console, ((f" {title} ", "bold reverse"), (f" {text}▏", "bold")), ((hint, "dim"),), width)
    if controls.mode is Mode.WHICH_READING:
        question = f"What are numbers like {controls.text}?"
        keys = {"o": "oxygen (SpO2)", "h": "heart rate", "n": "only notes"}
    elif controls.mode in _QUESTIONS:
        question, keys = _QUESTIONS[controls.mode], {"y": "yes", "any other key": "no"}
    else:
        saved = (("✓ saved ", "bold green"),) if controls.just_saved else ()
        return bar(console, _keys(controls.offered(status)), saved, width)
    return bar(console, ((f" {question} ", "bold reverse"), *_keys(keys)), (), width)
