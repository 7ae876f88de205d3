"""What a column's values show about its signal: the unit, what is no reading, and how it was stamped."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats, Stream
from stream_eval.formats.table.columns import ColumnGroup
from stream_eval.formats.table.rows import Rows
from stream_eval.formats.table.streams import Convert, Pick, TimedValues
from stream_eval.signals import PPG_SIGNALS, signal_named
from stream_eval.streams.intake import MIN_WAVEFORM_HZ
from stream_eval.streams.timing.rows import in_order
from stream_eval.text import label_text
from stream_eval.units import converter, known_unit

MATCH_S = 0.015  # covers a rate rounded to whole bpm
MATCH_SHARE = 0.9
TICKING_SHARE = 0.95  # of steps that are equal, for rows to be written by a timer
SAMPLED_IBI = "sampled_ibi"
DENSE_SHARE = 0.5  # of rows with a label, for a blank to mean "unlabelled" and not "no change"
SLOWEST_PULSE_HZ = 8.0  # with fewer rows a second, the columns of an ECG or a PPG are consecutive samples


def usual_of(values: Floats) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else np.inf


def scale_of(signal: str, unit: str, values: Floats) -> tuple[float, str]:
    """The factor into the unit that the signal is read in, and that unit.

    Values that are unusual in the stated unit overrule it, if they are usual in one that the signal comes in.
    """
    row = signal_named(signal)
    if not row.has_marks:  # the evaluator converts it
        return (1e-3, "g") if unit == "mg" else (1.0, known_unit(unit, like=row.unit) or unit)
    converters = filter(None, (converter(each, row.unit) for each in (unit, row.unit, *row.comes_in)))
    factors = [round(float(convert(np.ones(1))[0]), 9) for convert in converters]
    usual = usual_of(values)
    return next(
        (each for each in factors if row.usual[0] <= usual * each <= row.usual[1]), factors[0]
    ), row.unit


def interval_scale(unit: str, values: Floats) -> float:
    """The factor into milliseconds."""
    return scale_of("ibi", unit, values)[0]


def readings(signal: str, v: Floats) -> Floats:
    """Blanks the mark for "no interval". A reading's zero stays, since it ends the value before it."""
    return np.where(v > 0, v, np.nan) if signal == "ibi" else v


def scaled(stream: Stream, v: Floats) -> tuple[Stream, Floats]:
    """A whole stream's values in its signal's unit, with NaN for what is no reading."""
    scale, unit = scale_of(stream.signal, stream.unit, v[:, 0])
    return replace(stream, unit=unit), readings(stream.signal, v * scale)


def is_ticking(steps: Floats) -> bool:
    """Whether the rows are written by a timer."""
    usual = np.median(steps)
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < 1e-3) > TICKING_SHARE)


def pick_of(group: ColumnGroup, t: Floats, sample: Rows) -> Pick:
    signal = group.signal
    stream = Stream("", signal, group.part, channels=group.channels, unit=group.unit)
    pick = Pick(stream, group.columns, inferences=(group.inference,))
    if signal == "markers":
        return replace(pick, convert=markers)
    if signal == "labels" and sample.text[group.columns[0]].null_count() < DENSE_SHARE * sample.count:
        return replace(pick, convert=lambda t, v, rows: (t, np.where(np.equal(v, np.array(None)), "", v)))
    if pick.is_text:
        return pick
    if signal == "beats":
        return replace(pick, convert=lambda t, v, rows: (t, np.where(np.abs(v) > 0, 1.0, np.nan)))
    scale, unit = scale_of(signal, group.unit, sample.numbers[group.columns[0]])
    pick = replace(pick, stream=replace(stream, unit=unit), convert=_converter(signal, scale, False))
    if (row := signal_named(signal)).has_marks:
        told = scale_of(signal, group.unit, np.empty(0))[0]
        read_as = next(
            (each for each in row.comes_in if scale_of(signal, each, np.empty(0))[0] == scale), unit
        )
        if scale != told or (row.comes_in and not group.unit):
            pick = pick.because(f"the unit of {signal} is {read_as}", "its values fit no other unit")
    elif row.unit and row.comes_in and not unit:
        pick = pick.because(f"{signal} is in {row.unit}", "it names no unit, and its values fit")
    t, v = in_order(pick.stream, *pick.samples(t, sample))
    if signal == "eda" and len(t) >= 3 and (step_s := float(np.median(np.diff(t)))) > 1 / MIN_WAVEFORM_HZ:
        return replace(pick, stream=replace(pick.stream, rate_hz=1 / step_s))  # the evaluator goes by it
    if signal in ("hr", "ibi") and np.count_nonzero(v > 0) >= 3:
        return _by_beat(pick, t[v[:, 0] > 0], v[v[:, 0] > 0], scale)
    if signal in ("ecg", *PPG_SIGNALS) and _row_is_a_packet(t, v):
        packets = replace(pick, stream=replace(pick.stream, channels=(), stamps="arrival"), convert=_unpacked)
        return packets.because("each row is a packet of samples", "the rows are too far apart for channels")
    return pick


def _converter(signal: str, scale: float, forward: bool) -> Convert:
    def convert(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        v = readings(signal, v if scale == 1 else np.round(v * scale, 9))
        return (t + _intervals_s(signal, v) if forward else t), v

    return convert


def _row_is_a_packet(t: Floats, v: Floats) -> bool:
    if len(t) < 3 or not (step_s := float(np.median(np.diff(t)))) > 1 / SLOWEST_PULSE_HZ:
        return False
    return bool(v.shape[1] / step_s >= 2 * SLOWEST_PULSE_HZ)


def _unpacked(t: Floats, v: Floats, rows: Rows) -> TimedValues:
    filled = ~np.isnan(v)
    return np.repeat(t, filled.sum(axis=1)), v[filled][:, None]


def are_the_steps(t: Floats, intervals_s: Floats) -> bool:
    """Whether each interval is the time to the row before it, or else to the row after it."""
    return any(np.mean(each < MATCH_S) >= MATCH_SHARE for each in _errors_s(t, intervals_s))


def _errors_s(t: Floats, intervals_s: Floats) -> list[Floats]:
    return [np.abs(np.diff(t) - each) for each in (intervals_s[1:], intervals_s[:-1])]


def _by_beat(pick: Pick, t: Floats, v: Floats, scale: float) -> Pick:
    """Whether there is a row for each beat, and at which end of its interval it is stamped."""
    signal = pick.stream.signal
    intervals = _intervals_s(signal, v)
    # A resting 60 bpm, reported every second, is no list of beats.
    ticking = is_ticking(np.diff(t))
    if are_the_steps(t, intervals) and not (ticking and signal == "hr"):
        if signal == "hr":
            pick = replace(pick, stream=replace(pick.stream, per_beat=True))
            pick = pick.because("each rate is also a beat", "it equals 60 over the time between its rows")
        at_end, at_start = (each.clip(max=MATCH_S).mean() for each in _errors_s(t, intervals))
        if at_start >= at_end / 2:
            return pick
        # An interval is known only at the beat that ends it.
        pick = replace(pick, convert=_converter(signal, scale, True))
        return pick.because(
            f"{signal} is stamped at the start of each interval", "it equals the step to the next row"
        )
    if signal == "hr":
        return pick
    # A log with a row every second repeats or skips intervals, so it is no list of beats.
    if ticking and len(t) > 20:
        return replace(pick, stream=replace(pick.stream, signal=SAMPLED_IBI))
    pick = replace(pick, stream=replace(pick.stream, stamps="arrival"))
    return pick.because("beats are timed from the intervals", "the steps between the stamps differ from them")


def markers(t: Floats, v: NDArray[Any], rows: Rows) -> TimedValues:
    """Zero is no marker, and `2.0` is `2`."""
    cells = v[:, 0].tolist()
    names = {cell: cell and _marker(cell) for cell in set(cells)}
    return t, np.array(list(map(names.get, cells)), dtype=object)[:, None]


def marker_channel(device: str, column: int) -> Pick:
    """An amplifier's column of numbers, which is zero in all but a few rows."""

    def convert(t: Floats, v: NDArray[Any], rows: Rows) -> TimedValues:
        marked = np.flatnonzero(np.abs(rows.numbers[column]) > 0)
        names = list(map(label_text, rows.numbers[column][marked].tolist()))
        return t[marked], np.array(names, dtype=object).reshape(-1, 1)

    return Pick(Stream(device, "markers"), (), convert, also=(column,))


def _marker(cell: str) -> str | None:
    whole = label_text(cell.replace(",", "."))
    name = whole if whole.lstrip("+-").isdigit() else cell
    return None if name in ("0", "-0") else name


def _intervals_s(signal: str, v: Floats) -> Floats:
    return 60 / np.where(v[:, 0] > 0, v[:, 0], np.inf) if signal == "hr" else v[:, 0] / 1000
