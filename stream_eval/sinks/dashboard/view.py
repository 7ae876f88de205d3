"""The dashboard's layout: one frame from the state of a run.

Bars at the top show the recording, the prompt and the clocks, and one at the foot shows the keys. Between
them is the check screen, or the scores in a narrow or a wide arrangement.
"""

import math

from rich.console import Console
from rich.segment import Segment, SegmentLines

from stream_eval.events import OPERATOR, Notice
from stream_eval.reports import wording as w
from stream_eval.sinks import checks
from stream_eval.sinks.base import Phase, Status
from stream_eval.sinks.dashboard import draw, rows
from stream_eval.sinks.dashboard.controls import Controls, Mode
from stream_eval.sinks.dashboard.draw import FRAME_COLUMNS, FRAME_ROWS, Lines, Row, bar, beside, table
from stream_eval.sinks.figures import clock_state
from stream_eval.snapshot import Snapshot

WIDE_COLUMNS, WIDE_ROWS = 120, 24  # from here the tables stand beside the plots
MIN_COLUMNS = 40
SIDE_COLUMNS, SCORES_COLUMNS, CHECK_COLUMNS, CONFUSION_COLUMNS = 56, 54, 44, 30
ROOMY_PLOT_ROWS, MIN_PLOT_ROWS = 7, 5
TABLE_ROWS = 9  # at 80×24 a table has its frame, a header and six rows
MAX_NOTICE_ROWS = 4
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


def shows_traces(status: Status, controls: Controls | None) -> bool:
    return (status.phase is Phase.CHECKING) != bool(controls and controls.other_screen)


def frame(
    console: Console, status: Status, snapshot: Snapshot, controls: Controls | None, printed: list[Notice]
) -> Lines:
    """Gives exactly as many lines as the terminal has."""
    columns, height = console.size
    width = max(columns, MIN_COLUMNS)
    lines = _top(console, status, snapshot, width)
    room = height - len(lines) - 1
    if shows_traces(status, controls):
        body = _check
    else:
        body = _wide if width >= WIDE_COLUMNS and room >= WIDE_ROWS else _narrow
    if room > 0:
        lines += body(console, status, snapshot, [*printed, *snapshot.notices], width, room)
    lines = lines[: height - 1] + _foot(console, status, controls, width)
    return lines if width == columns else Segment.set_shape(lines, columns)


def _badge(status: Status) -> tuple[str, str]:
    if status.recording_error:
        return " ✗ REC ", "bold reverse red"
    if status.recording:
        return " ● REC ", "bold reverse red"
    return (" LIVE, NOT RECORDING ", "bold reverse yellow") if status.live else (" REPLAY ", "bold reverse")


def _top(console: Console, status: Status, snapshot: Snapshot, width: int) -> Lines:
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


def _foot(console: Console, status: Status, controls: Controls | None, width: int) -> Lines:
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


def _plots(console: Console, snapshot: Snapshot, width: int, height: int) -> Lines:
    """Draws as many curves as fit, heart rate first."""
    found = [
        draw.Curves(
            w.with_unit(quantity),
            (rows.stand_ins(pairing).get(quantity, snapshot.device), pairing.reference),
            tuple(epochs.t),
            (tuple(epochs.device), tuple(epochs.reference)),
        )
        for first in (True, False)
        for pairing in snapshot.pairings
        for quantity, epochs in pairing.curves.items()
        if (quantity == "hr") == first
    ][: max(height // ROOMY_PLOT_ROWS, 1)]
    if not found:
        return table(console, "Curves", ((("Nothing to plot yet", "dim"),),), width, height)
    heights = [(height + index) // len(found) for index in reversed(range(len(found)))]
    return [
        line
        for curves, size in zip(found, heights, strict=True)
        for line in draw.plot(console, curves, width, size)
    ]


def _scores(console: Console, snapshot: Snapshot, width: int, height: int, fill: bool) -> Lines:
    names = {quantity: name for each in snapshot.pairings for quantity, name in rows.stand_ins(each).items()}
    title = w.joined("Scores", *(f"{w.noun(quantity)} from {name}" for quantity, name in names.items()))
    content = rows.scores(snapshot.pairings, height - FRAME_ROWS)
    return table(console, title, content, width, height if fill else len(content) + FRAME_ROWS)


def _confusion(console: Console, snapshot: Snapshot, width: int, height: int, fill: bool) -> Lines:
    score = next((pairing.labels for pairing in snapshot.pairings if pairing.labels), None)
    if score is None:
        return []
    content = rows.confusion(score, height - FRAME_ROWS, width - FRAME_COLUMNS)
    return table(console, "Predicted labels", content, width, height if fill else len(content) + FRAME_ROWS)


def _streams(console: Console, status: Status, snapshot: Snapshot, width: int, height: int) -> Lines:
    content = rows.streams(status, snapshot, height - FRAME_ROWS, detailed=width >= CHECK_COLUMNS)
    return table(console, "Signals", content, width, height)


def _notices(console: Console, log: list[Notice], width: int, room: int) -> Lines:
    """Shows the latest notice whole, since it ends with what to do, and as many before it as fit."""
    lines: Lines = []
    for notice in reversed(log):
        wrapped = bar(console, rows.notice(notice), (), width, "", MAX_NOTICE_ROWS)
        if lines and len(wrapped) + len(lines) > room:
            break
        lines = wrapped + lines
    return lines


def _check(
    console: Console, status: Status, snapshot: Snapshot, log: list[Notice], width: int, height: int
) -> Lines:
    """Lays out the check screen: the signals stand beside their traces, above what to fix."""
    said: list[Row] = [
        ((" To fix: ", "bold yellow"), (text, "yellow")) for text in checks.to_fix(status, snapshot)
    ]
    if status.unheard and not checks.overdue(status, snapshot):
        said.append(((f" Waiting for {w.listed(status.unheard)}.", ""),))
    if not said:
        said.append(((" Nothing to fix in the signals.", "green"),))
    if status.remark:
        said.append(((f" {status.remark}", ""),))
    said += [rows.notice(each) for each in log if each.level != "info"][-1:]
    said += [rows.notice(each) for each in log if each.code in ("sync-awaited", "ecg-awaited")][-2:]
    # While a device is missing, why it does not connect matters more than the other's traces.
    most = height * 2 // 3 if status.unheard else height // 3
    below = [line for row in said for line in bar(console, row, (), width, "", MAX_NOTICE_ROWS)][:most]
    left = SIDE_COLUMNS if width >= WIDE_COLUMNS else min(CHECK_COLUMNS, width * 3 // 5)
    boxes = height - len(below)
    signals = _streams(console, status, snapshot, left, boxes)
    return beside(signals, draw.traces(console, snapshot, width - left, boxes)) + below


def _narrow(
    console: Console, status: Status, snapshot: Snapshot, log: list[Notice], width: int, height: int
) -> Lines:
    """The scores get the rows that they need, and the curves what is left."""
    spare = min((height - TABLE_ROWS - ROOMY_PLOT_ROWS) // 3, MAX_NOTICE_ROWS)
    notices = _notices(console, log, width, spare)[:height]
    room = height - len(notices)
    tables = min(max(TABLE_ROWS, room // 3, rows.least_score_rows(snapshot.pairings) + FRAME_ROWS), room)
    if room - tables < MIN_PLOT_ROWS:
        tables = room
    lines: Lines = []
    if plots := room - tables:
        matrix = _confusion(console, snapshot, CONFUSION_COLUMNS, plots, fill=True)
        lines = _plots(console, snapshot, width - CONFUSION_COLUMNS if matrix else width, plots)
        lines = beside(lines, matrix) if matrix else lines
    left = min(max(SCORES_COLUMNS, width // 2), width * 7 // 10)
    scores = _scores(console, snapshot, left, tables, fill=True)
    return lines + beside(scores, _streams(console, status, snapshot, width - left, tables)) + notices


def _wide(
    console: Console, status: Status, snapshot: Snapshot, log: list[Notice], width: int, height: int
) -> Lines:
    main, logged = width - SIDE_COLUMNS, min(height // 6, MAX_NOTICE_ROWS) + FRAME_ROWS
    left = _plots(console, snapshot, main, height - logged)
    notices = SegmentLines(_notices(console, log, main - FRAME_COLUMNS, logged - FRAME_ROWS), new_lines=True)
    left = left + draw.panel(console, (("Notices", "bold"),), [notices], main, logged)
    right = _scores(console, snapshot, SIDE_COLUMNS, height * 5 // 9, fill=False)
    right = right + _confusion(console, snapshot, SIDE_COLUMNS, height // 5, fill=False)
    return beside(left, right + _streams(console, status, snapshot, SIDE_COLUMNS, height - len(right)))
