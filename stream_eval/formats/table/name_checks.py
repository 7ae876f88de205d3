"""Whether a column's values bear out its name, and what is said of a column that is no signal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_eval.events import Floats, Notice
from stream_eval.formats.base import Context, Inference
from stream_eval.formats.files import File
from stream_eval.formats.table.columns import ColumnGroup, ColumnName, listed_names, other_name
from stream_eval.formats.table.quantities import (
    SLOWEST_PULSE_HZ,
    is_ticking,
    scale_of,
    usual_of,
)
from stream_eval.signals import Signal, signal_named, signals_called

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
