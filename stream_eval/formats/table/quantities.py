"""What a column's values show about its signal: the unit, what is no reading, and how it was stamped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.events import Floats, Notice, Stream
from stream_eval.formats.base import Context, Inference
from stream_eval.formats.files import File
from stream_eval.formats.table.columns import ColumnGroup, ColumnName, listed_names, other_name
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.formats.table.streams import Convert, Pick, TimedValues
from stream_eval.signals import PPG_SIGNALS, Signal, signal_named, signals_called
from stream_eval.streams.intake import MIN_WAVEFORM_HZ, is_interval
from stream_eval.streams.timing.rows import in_order, list_starts, lists_begin_at_their_rows
from stream_eval.text import label_text
from stream_eval.units import converter, known_unit

MATCH_S = 0.015  # an interval matches a wait within this, which covers a rate rounded to whole bpm
MATCH_SHARE = 0.9
TICKING_SHARE = 0.95  # rows are written by a timer if this share of their waits is equal
SAMPLED_IBI = "sampled_ibi"
DENSE_SHARE = 0.5  # if this share of rows has a label, a blank means "unlabelled" and not "no change"
SLOWEST_PULSE_HZ = 8.0  # with fewer rows a second, the columns of an ECG or a PPG are consecutive samples
_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_INTERVAL = r"(\d{3,4}(\.\d+)?|\d\.\d+)"
_BRACKETED = rf"\[ *{_NUMBER}([ ,]+{_NUMBER})* *\]"
_BETWEEN = r"( +|[;|] ?|, )"
# Without brackets, a list must be told from one number with its thousands apart, such as `1 045`.
_LISTS = {
    "ibi": rf"^({_BRACKETED}|{_INTERVAL}({_BETWEEN}{_INTERVAL})+)$",
    **dict.fromkeys(("ecg", *PPG_SIGNALS), rf"^({_BRACKETED}|{_NUMBER}({_BETWEEN}{_NUMBER}){{3,}})$"),
}
SWING_S, MAX_SWING_BPM = 2.0, 20.0  # no heart's rate keeps going up and down by more in so short a time


def checked(
    group: ColumnGroup, name: ColumnName, values: Floats, context: Context, file: File
) -> ColumnGroup:
    """Check a name against its values: `RR` may be breaths, `pulse` a waveform, and `GSR` raw counts."""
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
    reason = f"its usual value, {f'{usual_of(values):g} {group.unit}'.strip()}, is no {row.title}"
    if not group.unit and (other := next(filter(fits, signals_called(name.key)), None)):
        said = Inference(f"{name.text!r} is {other.name}", reason, from_values=True)
        return replace(group, signal=other.name, inference=said)
    kept = _kept(group, name, reason, from_values=False)
    if row.has_marks or not row.comes_in:
        return kept
    way = f"Give its unit as in {file.answer(name.text, f'{row.name}[{row.comes_in[0]}]')}."
    return replace(kept, doubt=f"{name.text!r} names no unit, and {reason} in {row.unit}. {way}")


def _kept(group: ColumnGroup, name: ColumnName, reason: str, from_values: bool = True) -> ColumnGroup:
    said = Inference(f"{name.text!r} is kept as {other_name(name)}", reason, from_values)
    return replace(group, signal=other_name(name), known=False, inference=said)


def checked_by_pace(
    group: ColumnGroup, name: ColumnName, t: Floats, values: Floats, context: Context
) -> ColumnGroup:
    """`pulse` may be a wave in the range of a rate, and `beats` a count that is written once a second."""
    if group.signal not in ("hr", "beats") or context.named(name.text, name.label):
        return group
    filled = np.isfinite(t) & (values > 0)
    t, values = t[filled], values[filled]
    if group.signal == "hr" and _swings_like_a_wave(t, values):
        return _kept(group, name, "it rises and falls like a wave")
    if group.signal == "beats" and len(t) > 2 and usual_of(values) > 1 and is_ticking(np.diff(t)):
        return _kept(group, name, "it holds counts, written at a fixed rate")
    return group


def _swings_like_a_wave(t: Floats, values: Floats) -> bool:
    seconds = float(np.ptp(t)) if len(t) else 0.0
    if seconds < SWING_S or np.count_nonzero(np.diff(values)) < SLOWEST_PULSE_HZ * seconds:
        return False
    windows = np.array_split(values, int(seconds / SWING_S))
    return bool(np.median([np.ptp(each) for each in windows]) > MAX_SWING_BPM)


def of_unknown_columns(read: Sequence[tuple[ColumnGroup, Sequence[ColumnName]]], file: File) -> list[Notice]:
    """Say which columns are read as no signal. Each group comes with its columns' names."""
    notices = [file.notice(each.doubt, "column-doubted", "warning") for each, _ in read if each.doubt]
    if unknown := [name for each, names in read if not (each.known or each.doubt) for name in names]:
        text = f"columns kept under their own names: {listed_names(unknown)}. Name one as in"
        notices.append(file.notice(f"{text} {file.answer(unknown[0].text, 'SIGNAL')}.", "columns-unknown"))
    return notices


def usual_of(values: Floats) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else np.inf


def scale_of(signal: str, unit: str, values: Floats) -> tuple[float, str]:
    """Give the factor into the unit that the signal is read in, and that unit.

    Values that are unusual in the stated unit overrule it, if they are usual in one that the signal comes in.
    """
    row = signal_named(signal)
    if not row.has_marks:  # the evaluator converts it
        return (1e-3, "g") if unit == "mg" else (1.0, known_unit(unit, like=row.unit) or unit)
    converters = filter(None, (converter(each, row.unit) for each in (unit, row.unit, *row.comes_in)))
    factors = [round(float(convert(np.ones(1))[0]), 9) for convert in converters]
    usual = usual_of(values)
    fitting = (each for each in factors if row.usual[0] <= usual * each <= row.usual[1])
    return next(fitting, factors[0]), row.unit


def interval_scale(unit: str, values: Floats) -> float:
    """Give the factor that turns these intervals into milliseconds."""
    return scale_of("ibi", unit, values)[0]


def readings(signal: str, v: Floats) -> Floats:
    """Blanks the mark for "no interval". A reading's zero stays, since it ends the value before it."""
    return np.where(v > 0, v, np.nan) if signal == "ibi" else v


def is_ticking(waits_s: Floats) -> bool:
    """Tell whether rows with these waits between them are written by a timer."""
    usual = np.median(waits_s)
    return bool(usual > 0 and np.mean(np.abs(waits_s - usual) < 1e-3) > TICKING_SHARE)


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
    pick = replace(pick.having(unit=unit), convert=_converter(signal, scale, False))
    if (row := signal_named(signal)).has_marks:
        told = scale_of(signal, group.unit, np.empty(0))[0]
        fitting = (each for each in row.comes_in if scale_of(signal, each, np.empty(0))[0] == scale)
        if scale != told or (row.comes_in and not group.unit):
            pick = pick.because(
                f"the unit of {signal} is {next(fitting, unit)}", "its values fit no other unit"
            )
    elif row.unit and row.comes_in and not unit:
        pick = pick.because(f"{signal} is in {row.unit}", "it names no unit, and its values fit")
    t, v = in_order(pick.stream, *pick.samples(t, sample))
    if signal == "eda" and len(t) >= 3 and (pace_s := float(np.median(np.diff(t)))) > 1 / MIN_WAVEFORM_HZ:
        return pick.having(rate_hz=1 / pace_s)  # the evaluator goes by it
    if signal in ("hr", "ibi") and np.count_nonzero(v > 0) >= 3:
        return _by_beat(pick, t[v[:, 0] > 0], v[v[:, 0] > 0], scale)
    if signal in ("ecg", *PPG_SIGNALS) and _row_is_a_packet(t, v):
        packets = replace(pick.having(channels=(), stamps="arrival"), convert=_unpacked)
        return packets.because("each row is a packet of samples", "the rows are too far apart for channels")
    return pick


def _converter(signal: str, scale: float, forward: bool) -> Convert:
    def convert(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        v = readings(signal, v if scale == 1 else np.round(v * scale, 9))
        return (t + _intervals_s(signal, v) if forward else t), v

    return convert


def _row_is_a_packet(t: Floats, v: Floats) -> bool:
    if len(t) < 3 or not (pace_s := float(np.median(np.diff(t)))) > 1 / SLOWEST_PULSE_HZ:
        return False
    return bool(v.shape[1] / pace_s >= 2 * SLOWEST_PULSE_HZ)


def _unpacked(t: Floats, v: Floats, rows: Rows) -> TimedValues:
    filled = ~np.isnan(v)
    return np.repeat(t, filled.sum(axis=1)), v[filled][:, None]


def are_the_waits(t: Floats, intervals_s: Floats) -> bool:
    """Tell whether each interval is the time to the row before it, or else to the row after it."""
    return any(np.mean(each < MATCH_S) >= MATCH_SHARE for each in _errors_s(t, intervals_s))


def _errors_s(t: Floats, intervals_s: Floats) -> list[Floats]:
    return [np.abs(np.diff(t) - each) for each in (intervals_s[1:], intervals_s[:-1])]


def _by_beat(pick: Pick, t: Floats, v: Floats, scale: float) -> Pick:
    """Work out whether there is a row for each beat, and at which end of its interval it is stamped."""
    signal = pick.stream.signal
    intervals = _intervals_s(signal, v)
    # A resting 60 bpm, reported every second, is no list of beats.
    ticking = is_ticking(np.diff(t))
    if are_the_waits(t, intervals) and not (ticking and signal == "hr"):
        if signal == "hr":
            pick = pick.having(per_beat=True)
            pick = pick.because("each rate is also a beat", "it equals 60 over the time between its rows")
        at_end, at_start = (each.clip(max=MATCH_S).mean() for each in _errors_s(t, intervals))
        if at_start >= at_end / 2:
            return pick
        # An interval is known only at the beat that ends it.
        pick = replace(pick, convert=_converter(signal, scale, True))
        reason = "it equals the step to the next row"
        return pick.because(f"{signal} is stamped at the start of each interval", reason)
    if signal == "hr":
        return pick
    # A log with a row every second repeats or skips intervals, so it is no list of beats.
    if ticking and len(t) > 20:
        return pick.having(signal=SAMPLED_IBI)
    pick = pick.having(stamps="arrival")
    return pick.because("beats are timed from the intervals", "the steps between the stamps differ from them")


def markers(t: Floats, v: NDArray[Any], rows: Rows) -> TimedValues:
    """Turn a column's cells into markers. Zero is no marker, and `2.0` is `2`."""
    cells = v[:, 0].tolist()
    names = {}
    for cell in set(cells) - {None}:
        whole = label_text(cell.replace(",", "."))
        if whole not in ("0", "-0"):
            names[cell] = whole if whole.lstrip("+-").isdigit() else cell
    return t, np.array(list(map(names.get, cells)), dtype=object)[:, None]


def marker_channel(device: str, column: int) -> Pick:
    """Pick the markers from an amplifier's column of numbers, which is zero in all but a few rows."""

    def convert(t: Floats, v: NDArray[Any], rows: Rows) -> TimedValues:
        marked = np.flatnonzero(np.abs(rows.numbers[column]) > 0)
        names = list(map(label_text, rows.numbers[column][marked].tolist()))
        return t[marked], np.array(names, dtype=object).reshape(-1, 1)

    return Pick(Stream(device, "markers"), (), convert, also=(column,))


def _intervals_s(signal: str, v: Floats) -> Floats:
    return 60 / np.where(v[:, 0] > 0, v[:, 0], np.inf) if signal == "hr" else v[:, 0] / 1000


def has_lists(group: ColumnGroup, table: Table) -> bool:
    """Tell whether a cell holds all the values of a message, as Bluetooth loggers write: `[812, 790]`."""
    cells = table.sample.text[group.columns[0]]
    return group.signal in _LISTS and bool(cells.str.contains(_LISTS[group.signal]).any())


def pick_of_lists(group: ColumnGroup, table: Table, row_t: Floats) -> Pick:
    column = group.columns[0]
    scale = interval_scale(group.unit, _lists(table.sample, column)[1])
    sample_lengths_s = _summed(table.sample, column, scale)[3]
    at_start = group.signal == "ibi" and lists_begin_at_their_rows(row_t, sample_lengths_s)

    def samples(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        counts, values = _lists(rows, column)
        return np.repeat(t, counts), values[:, None]

    def intervals(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        counts, ms, ends_s, lengths_s = _summed(rows, column, scale)
        starts = list_starts(t, lengths_s, at_start)
        return np.repeat(starts, counts) + ends_s, readings("ibi", ms)[:, None]

    unit, convert = ("ms", intervals) if group.signal == "ibi" else (group.unit, samples)
    stream = Stream("", group.signal, channels=group.channels[:1], unit=unit, stamps="arrival")
    pick = Pick(stream, (), convert, textual=(column,), inferences=(group.inference,))
    return pick.because(f"each row is a packet of {group.signal}", "its cells are lists")


def _summed(rows: Rows, column: int, scale: float) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
    """Gives each row's count, all the intervals, where each ends in its own list, and each list's length."""
    counts, values = _lists(rows, column)
    ms = values * scale
    elapsed_s = np.cumsum(np.append(0, np.where(is_interval(ms), ms, 0))) / 1000
    bounds_s = elapsed_s[np.cumsum(np.append(0, counts))]
    return counts, ms, elapsed_s[1:] - np.repeat(bounds_s[:-1], counts), np.diff(bounds_s)


def _lists(rows: Rows, column: int) -> tuple[NDArray[np.int64], Floats]:
    """Give the number of values in each row's list, and all the values in order."""
    lists = rows.text[column].fill_null("").str.extract_all(_NUMBER)
    flat = lists.filter(lists.list.len() > 0).explode().cast(pl.Float64, strict=False)
    return lists.list.len().to_numpy().astype(np.int64), flat.to_numpy()
