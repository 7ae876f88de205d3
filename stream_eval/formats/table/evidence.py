"""What a column's values show: whether they bear out its name, or what a lone column with no name is."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_eval.events import Floats, Notice
from stream_eval.formats.base import Context, Inference
from stream_eval.formats.files import File, Unrecognised
from stream_eval.formats.table.columns import (
    ColumnGroup,
    ColumnName,
    listed_names,
    other_name,
    parse_name,
    signal_of,
)
from stream_eval.formats.table.quantities import (
    SLOWEST_PULSE_HZ,
    interval_scale,
    is_ticking,
    scale_of,
    usual_of,
)
from stream_eval.formats.table.rows import Table
from stream_eval.signals import BEAT_INTERVAL_S, SIGNALS, Signal, signal_named, signals_called

SAYS_NOTHING = re.compile(r"column1|values?|data|x|v1|0|ms|s|intervals?|durations?|")
RISING_SHARE = 0.9
POSSIBLE_SHARE = 0.9  # of the intervals; the rest are missed and extra beats
MIN_VARIATION = 0.002  # from beat to beat, as a share of the interval: under 1 ms at 120 bpm
# A sampled signal is smoother than a list of intervals, in one of three ways.
MAX_LEVEL_CORRELATION = 0.99  # of each value with the next; skin conductance is above it
MAX_CHANGE_CORRELATION = 0.5  # of each change with the next; a pulse is above it
FAR_ROWS, MAX_FAR_CHANGE = 40, 3.5  # an ECG changes more over so many rows, in changes from row to row
MIN_JUDGED_ROWS = 20  # fewer show no smoothness, and would be under a second of a waveform
SWING_S, MAX_SWING_BPM = 2.0, 20.0  # no heart's rate keeps going up and down by more in so short a time


def checked(
    group: ColumnGroup, name: ColumnName, values: Floats, context: Context, file: File
) -> ColumnGroup:
    """`RR` may be breaths a minute, `pulse` a waveform, and `GSR` a converter's counts."""
    row = signal_named(group.signal)
    if not group.known or context.named(name.text, name.label) or not (values > 0).any():
        return group
    if group.unit and not row.has_marks:  # the evaluator converts it, or says why it cannot
        return group

    def fits(each: Signal) -> bool:
        usual = usual_of(values) * scale_of(each.name, group.unit, values)[0]
        return each.usual[0] <= usual <= each.usual[1]

    if fits(row):
        return group
    own = other_name(name)
    reason = f"its usual value, {f'{usual_of(values):g} {group.unit}'.strip()}, is no {row.title}"
    if not group.unit and (other := next(filter(fits, signals_called(name.key)), None)):
        said = Inference(f"{name.text!r} is {other.name}", reason, from_values=True)
        return replace(group, signal=other.name, inference=said)
    said = Inference(f"{name.text!r} is kept as {own}", reason)
    if row.has_marks or not row.comes_in:
        return replace(group, signal=own, known=False, inference=said)
    answer = file.answer(name.text, f"{row.name}[{row.comes_in[0]}]")
    doubt = f"{name.text!r} names no unit, and {reason} in {row.unit}. Give its unit as in {answer}."
    return replace(group, signal=own, known=False, inference=said, doubt=doubt)


def checked_by_pace(
    group: ColumnGroup, name: ColumnName, t: Floats, values: Floats, context: Context
) -> ColumnGroup:
    """`pulse` may be a wave in the range of a rate, and `beats` a count that is written once a second."""
    if group.signal not in ("hr", "beats") or context.named(name.text, name.label):
        return group
    filled = np.isfinite(t) & (values > 0)
    t, values = t[filled], values[filled]
    if group.signal == "hr" and _swings_like_a_wave(t, values):
        reason = "it rises and falls like a wave"
    elif group.signal == "beats" and len(t) > 2 and usual_of(values) > 1 and is_ticking(np.diff(t)):
        reason = "it holds counts, written at a fixed rate"
    else:
        return group
    own = other_name(name)
    return replace(
        group, signal=own, known=False, inference=Inference(f"{name.text!r} is kept as {own}", reason, True)
    )


def _swings_like_a_wave(t: Floats, values: Floats) -> bool:
    seconds = float(np.ptp(t)) if len(t) else 0.0
    if seconds < SWING_S or np.count_nonzero(np.diff(values)) < SLOWEST_PULSE_HZ * seconds:
        return False
    windows = np.array_split(values, int(seconds / SWING_S))
    return bool(np.median([np.ptp(each) for each in windows]) > MAX_SWING_BPM)


def of_unknown_columns(read: Sequence[tuple[ColumnGroup, Sequence[ColumnName]]], file: File) -> list[Notice]:
    """What is said of those that are read as no signal. Each group comes with its columns' names."""
    notices = [
        Notice(f"{file.name}: {each.doubt}", "warning", code="column-doubted")
        for each, _ in read
        if each.doubt
    ]
    if unknown := [name for each, names in read if not (each.known or each.doubt) for name in names]:
        text = f"{file.name}: columns kept under their own names: {listed_names(unknown)}."
        way = f"Name one as in {file.answer(unknown[0].text, 'SIGNAL')}."
        notices.append(Notice(f"{text} {way}", code="columns-unknown"))
    return notices


def meaning(table: Table) -> tuple[str, Inference]:
    """`ibi` or `beats`, and why."""
    name, values = table.layout.names[0], table.sample.numbers[0]
    values = values[np.isfinite(values)]
    by_file = {signal_of(parse_name(word))[0] for word in re.findall(r"[^\W\d_]+", table.file.path.stem)}
    subject = f"{name.text!r} is"
    rises = np.count_nonzero(np.diff(values, prepend=-np.inf) > 0) > RISING_SHARE * len(values)
    if name.is_time or not table.is_numeric(0) or rises:
        return "beats", Inference(f"{subject} beat times", "it rises at the uneven pace of a heart", True)
    if SAYS_NOTHING.fullmatch(name.key) and name.unit in ("", "s", "ms") and _could_be_intervals(values):
        if "ibi" in by_file:
            return "ibi", Inference(f"{subject} ibi", "of the file's name")
        if not by_file - {"", "hr", "beats"} and _varies_like_a_heart(values):
            return "ibi", Inference(
                f"{subject} ibi", "its values lie and vary as a heart's intervals do", True
            )
    raise unknown(table)


def unknown(table: Table) -> Unrecognised:
    file, name = table.file, table.layout.names[0].text
    return Unrecognised(
        f"{file.name} is one column of values, and does not show what they are. Say so: "
        f"{file.answer(name, 'ibi')} for beat intervals, {file.answer(name, 'beats')} or =markers for "
        f"times, or for samples at a steady rate {file.answer(name, 'SIGNAL')} {file.answer('rate', 'HZ')}."
    )


def paced_like_a_heart(t: Floats) -> bool:
    steps = np.diff(np.unique(t[np.isfinite(t)]))
    if len(steps) < 2:
        return False
    return _mostly_possible(steps) and bool(np.ptp(steps) > MIN_VARIATION * np.median(steps))


def _mostly_possible(intervals_s: Floats) -> bool:
    possible = (intervals_s >= BEAT_INTERVAL_S[0]) & (intervals_s <= BEAT_INTERVAL_S[1])
    return bool(np.mean(possible) >= POSSIBLE_SHARE)


def _could_be_intervals(values: Floats) -> bool:
    """A start time above a column of samples, for one, is longer than any interval."""
    if not (values > 0).any() or values.min() < 0:
        return False
    # Only a name makes them microseconds: a pulse's raw counts are just as large.
    intervals_ms = values[values > 0] * max(1.0, interval_scale("", values))
    return _mostly_possible(intervals_ms / 1000) and intervals_ms[0] <= SIGNALS["ibi"].valid[1]


def _varies_like_a_heart(values: Floats) -> bool:
    changes = np.diff(values)
    if not len(changes) or (usual := np.median(np.abs(changes))) < MIN_VARIATION * np.median(values):
        return False
    if len(values) < MIN_JUDGED_ROWS:
        return True
    far = min(FAR_ROWS, len(values) // 2)
    return bool(
        _with_the_next(values) < MAX_LEVEL_CORRELATION
        and _with_the_next(changes) < MAX_CHANGE_CORRELATION
        and np.median(np.abs(values[far:] - values[:-far])) < MAX_FAR_CHANGE * usual
    )


def _with_the_next(values: Floats) -> float:
    """The autocorrelation at a lag of one."""
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-30))
