"""Any table with a time column, a list of intervals, or a list of beat times."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Floats, Notice, Stream
from stream_eval.formats.base import IGNORE, Context, Inference, Reading
from stream_eval.formats.files import Unrecognised
from stream_eval.formats.table import long_form, quantities
from stream_eval.formats.table.columns import ColumnGroup, group, listed_names, parse_name, signal_of
from stream_eval.formats.table.quantities import (
    checked_by_pace,
    has_lists,
    interval_scale,
    pick_of,
    pick_of_lists,
)
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.formats.table.stated import Stated
from stream_eval.formats.table.streams import Pick, Plan, table_reading
from stream_eval.formats.table.timing import RowTiming, Timed, column_timing, counted, epoch_unit, find_timing
from stream_eval.signals import (
    BEAT_INTERVAL_S,
    SIGNALS,
    TEXT_SIGNALS,
    WAVEFORMS,
)
from stream_eval.streams.intake import is_interval

MAX_VALUES_IN_A_ROW = 20  # a lone row with more, and no header, is a series and no table
SAYS_NOTHING = re.compile(r"column1|values?|data|x|v1|0|ms|s|intervals?|durations?|")
RISING_SHARE = 0.9
POSSIBLE_SHARE = 0.9  # this share of intervals must be possible; the rest are missed and extra beats
MIN_VARIATION = 0.002  # a heart's intervals vary by more than this share, which is under 1 ms at 120 bpm
# A sampled signal is smoother than a list of intervals, in one of three ways.
MAX_LEVEL_CORRELATION = 0.99  # skin conductance correlates more than this from each value to the next
MAX_CHANGE_CORRELATION = 0.5  # a pulse correlates more than this from each change to the next
FAR_ROWS, MAX_FAR_CHANGE = 40, 3.5  # over so many rows, an ECG changes by more than so many usual changes
MIN_JUDGED_ROWS = 20  # fewer show no smoothness, and would be under a second of a waveform
MIN_PACKETS = 3
STAMPED_SHARE = 0.55  # if a larger share of rows has a time, a row that has none is a damaged one


def read(table: Table, context: Context) -> list[Reading]:
    stated = Stated(table)
    table, said = stated.named(table)
    context = context.assuming(dict.fromkeys(stated.constant, IGNORE))
    if _pairs_beats_with_intervals(table):
        context = context.assuming({"column 2": "ibi"}, time="column 1")
        said.append(Inference("the rows are beats and their intervals", "each value is a step of the times"))
    if "rate" not in context.settings and (rate := stated.rate()):
        context = context.assuming(rate=rate[0])
        said.append(rate[1])
    timing, picks, notices = plan(table, context)
    reading = table_reading(table, stated.dated(timing, table, context), picks, context)
    inferences = (*said, *reading.inferences)
    return [replace(reading, notices=tuple(notices), inferences=inferences, companions=stated.companions)]


def plan(table: Table, context: Context) -> Plan:
    """Work out the table's time and its streams, which a device's format may then adjust."""
    names = table.names
    _check_shape(table)
    values = [i for i, name in enumerate(names) if not name.is_time or context.named(name.text, name.label)]
    if table.whole:
        values = [i for i in values if _is_filled(table, i)]
    if planned := long_form.plan(table, values, context):
        return planned
    groups = [_believed(each, table, context) for each in group(names, values, context, table.file)]
    if len(names) == 1 and (alone := _single_column(table, groups, context)):
        return alone
    signals = [each.signal for each in groups if not names[each.columns[0]].may_be_time or each.known]
    timing = find_timing(table, context, signals) or _untimed(table, groups, context)
    if timing.columns and WAVEFORMS.intersection(signals):
        timing = _stamped_by_packet(timing, table)
    groups = [each for each in groups if not set(each.columns) & set(timing.columns)]
    usable = [each for each in groups if _has_values(each, table)]
    if not usable:
        if any(names[i].key.startswith(("beat", "rpeak")) for i in timing.columns):
            said = Inference("each time is a beat", "of the column's name")
            return timing, [Pick(Stream("", "beats"), (), inferences=(said,))], []
        raise _no_values(table, groups)
    t = timing.of(table)
    read, picks, sample = [], [], table.sample
    for named in usable:
        each = checked_by_pace(named, names[named.columns[0]], t, sample.numbers[named.columns[0]], context)
        read.append(each)
        picks.append(pick_of_lists(each, table, t) if has_lists(each, table) else pick_of(each, t, sample))
    grouped = {*timing.columns, *(i for each in groups for i in each.columns)}
    if unread := [names[i] for i in values if i not in grouped and names[i].describes_the_row]:
        timing = timing.because(f"{listed_names(unread)} hold(s) no quantity", "of the name")
    unusable = [i for each in groups if each not in usable for i in each.columns]
    return timing, picks, _notices(table, read, unusable, picks)


def _believed(each: ColumnGroup, table: Table, context: Context) -> ColumnGroup:
    if has_lists(each, table):  # its cells do not read as numbers
        return each
    first = each.columns[0]
    return quantities.checked(each, table.names[first], table.sample.numbers[first], context, table.file)


def _pairs_beats_with_intervals(table: Table) -> bool:
    """Tell whether two unnamed columns are beat times and intervals, as HRV programs exchange them."""
    if table.keys != ["column1", "column2"]:
        return False
    t, values = table.sample.block((0, 1))[table.sample.with_numbers()].T
    intervals_s = values * interval_scale("", values) / 1000
    return _paced_like_a_heart(t) and quantities.are_the_waits(t, intervals_s)


def _check_shape(table: Table) -> None:
    names, file = table.names, table.file
    is_one_row = table.sample.not_blank().sum() == 1
    if is_one_row and not table.layout.has_header and len(names) > MAX_VALUES_IN_A_ROW:
        raise Unrecognised(f"{file.name} has all its values on one line. Put each on a line of its own.")
    if table.layout.data_width > len(names):
        raise Unrecognised(
            f"{file.name}: its rows have {table.layout.data_width} cells but its header has {len(names)}. "
            "Name every column. If it has decimal commas, save it with semicolons between the cells."
        )


def _notices(table: Table, read: list[ColumnGroup], unread: list[int], picks: list[Pick]) -> list[Notice]:
    file, names = table.file, table.names
    notices = quantities.of_unknown_columns([(each, [names[i] for i in each.columns]) for each in read], file)
    if textual := [names[i] for i in unread if _is_filled(table, i)]:
        text = f"columns not read, as they hold no numbers: {listed_names(textual)}."
        way = f"Name one as in {file.answer(textual[0].text, 'labels')}."
        notices.append(file.notice(f"{text} {way}", "columns-unread"))
    if any(pick.stream.signal == quantities.SAMPLED_IBI for pick in picks):
        text = "the intervals are logged at a fixed rate and not once a beat, so they are not scored as beats"
        way = f"If every beat is there, give {file.answer('time', 'none')}."
        notices.append(file.notice(f"{text}. {way}", "intervals-sampled", "warning"))
    return notices


def _is_filled(table: Table, column: int) -> bool:
    return table.sample.text[column].null_count() < table.sample.count


def _has_values(each: ColumnGroup, table: Table) -> bool:
    if not _is_filled(table, each.columns[0]):
        return each.known
    return each.signal in TEXT_SIGNALS or has_lists(each, table) or all(map(table.is_numeric, each.columns))


def _no_values(table: Table, groups: list[ColumnGroup]) -> Unrecognised:
    file, names, sample = table.file, table.names, table.sample
    problem = f"{file.name} has times but no values in its columns {listed_names(names)}."
    for i in (i for each in groups for i in each.columns):
        if len(odd := sample.text[i].filter(np.isnan(sample.numbers[i])).drop_nulls()):
            return Unrecognised(
                f"{problem} {odd[0][:40]!r} is not a number. Write plain numbers, or if these are labels "
                f"give {file.answer(names[i].text, 'labels')}."
            )
    for i, name in enumerate(names):
        if name.text and not name.is_time and table.is_numeric(i):
            way = f"If one holds a signal, say so as in {file.answer(name.text, 'SIGNAL')}."
            return Unrecognised(f"{problem} {way}")
    return Unrecognised(f"{problem} Export it again with its values.")


def _single_column(table: Table, groups: list[ColumnGroup], context: Context) -> Plan | None:
    """Read a lone column as beats, intervals or markers. It gives None for any other signal."""
    name = table.names[0]
    named = groups[0].signal if groups and groups[0].known else ""
    is_sampled = not named and "rate" in context.settings and not name.is_time
    if is_sampled or named not in ("", "beats", "markers"):
        return None
    signal, said = (named, groups[0].inference) if named else _meaning(table)
    if signal == "ibi":
        timing = _summed(table, 0)
        intervals = ColumnGroup("ibi", (0,), (), name.unit, True, said)
        return timing, [pick_of(intervals, timing.of(table), table.sample)], []
    try:
        # A rate is that of another file's samples, and would turn beats at 60 bpm into sample numbers.
        settings = {key: value for key, value in context.settings.items() if key != "rate"}
        times = column_timing(table, 0, replace(context, settings=settings), [signal])
    except InputError:
        if named or name.is_time or not table.is_numeric(0):
            raise
        times = None  # to ask for a unit of time would be to suggest that they are times
    if times is None or not (named or _paced_like_a_heart(times.of(table))):
        raise _unknown(table)
    return times, [Pick(Stream("", signal), (0,) if signal == "markers" else (), inferences=(said,))], []


def _untimed(table: Table, groups: list[ColumnGroup], context: Context) -> RowTiming:
    file, names = table.file, table.names
    if intervals := next((each for each in groups if each.signal == "ibi"), None):
        return _summed(table, intervals.columns[0])
    first, *others = [*table.finite(0)[:3], 0.0]
    if epoch_unit(first) and not epoch_unit(others[0]):
        raise Unrecognised(
            f"{file.name} has a start time, {first:.0f}, in its first row of values, and no times below it. "
            f"Move what is no sample to lines above the rows, such as 'Start: {first:.0f}' and "
            "'Sample rate: 4 Hz'."
        )
    if rate := context.settings.get("rate"):
        return counted(float(rate))
    problem = f"has no column of times that can be read, among {listed_names(names)}"
    way = f"Name it with {file.answer('time', 'COLUMN')}"
    if timed := [i for i, name in enumerate(names) if name.is_time and "time" not in context.settings]:
        cell = table.first_cell(timed[0])
        problem = f"has no readable times in {names[timed[0]].text!r}, which starts with {cell[:40]!r}"
        way = "Write them as seconds or like 2025-01-31 13:45:10"
    holds_a_signal = any(each.known and table.is_numeric(each.columns[0]) for each in groups)
    raise (InputError if holds_a_signal else Unrecognised)(
        f"{file.name} {problem}. {way}, or give a steady rate with {file.answer('rate', 'HZ')}."
    )


def _meaning(table: Table) -> tuple[str, Inference]:
    """Tell whether a lone column with no telling name is `ibi` or `beats`, and why."""
    name, values = table.names[0], table.finite(0)
    by_file = {signal_of(parse_name(word))[0] for word in re.findall(r"[^\W\d_]+", table.file.path.stem)}
    subject = f"{name.text!r} is"
    rises = np.count_nonzero(np.diff(values, prepend=-np.inf) > 0) > RISING_SHARE * len(values)
    if name.is_time or not table.is_numeric(0) or rises:
        return "beats", Inference(f"{subject} beat times", "it rises at the uneven pace of a heart", True)
    if SAYS_NOTHING.fullmatch(name.key) and name.unit in ("", "s", "ms") and _could_be_intervals(values):
        if "ibi" in by_file:
            return "ibi", Inference(f"{subject} ibi", "of the file's name")
        if not by_file - {"", "hr", "beats"} and _varies_like_a_heart(values):
            reason = "its values lie and vary as a heart's intervals do"
            return "ibi", Inference(f"{subject} ibi", reason, True)
    raise _unknown(table)


def _unknown(table: Table) -> Unrecognised:
    file, name = table.file, table.names[0].text
    return Unrecognised(
        f"{file.name} is one column of values, and does not show what they are. Say so: "
        f"{file.answer(name, 'ibi')} for beat intervals, {file.answer(name, 'beats')} or =markers for "
        f"times, or for samples at a steady rate {file.answer(name, 'SIGNAL')} {file.answer('rate', 'HZ')}."
    )


def _paced_like_a_heart(t: Floats) -> bool:
    waits = np.diff(np.unique(t[np.isfinite(t)]))
    return (
        len(waits) > 1 and _mostly_possible(waits) and bool(np.ptp(waits) > MIN_VARIATION * np.median(waits))
    )


def _mostly_possible(intervals_s: Floats) -> bool:
    possible = (intervals_s >= BEAT_INTERVAL_S[0]) & (intervals_s <= BEAT_INTERVAL_S[1])
    return bool(np.mean(possible) >= POSSIBLE_SHARE)


def _could_be_intervals(values: Floats) -> bool:
    """Tell whether the values are in the range of intervals. A start time above samples is too large."""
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
    """Give the autocorrelation at a lag of one."""
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-30))


def _summed(table: Table, column: int) -> RowTiming:
    """Each interval ends at the sum of those so far."""
    scale = interval_scale(table.names[column].unit, table.sample.numbers[column])

    def timer(blocks: Iterable[Rows]) -> Timed:
        total_ms = 0.0
        for rows in blocks:
            values = rows.numbers.get(column, np.zeros(rows.count))  # a column with no numbers is not read
            intervals = np.where(is_interval(values * scale), values * scale, 0)
            yield rows, (total_ms + np.cumsum(intervals)) / 1000
            total_ms += intervals.sum()

    return RowTiming("elapsed", timer).because(
        "beats are timed by adding up the intervals", "no time is read"
    )


def _stamped_by_packet(timing: RowTiming, table: Table) -> RowTiming:
    """Where only one row of each packet has a time, time the others from it."""
    filled = table.sample.not_blank()
    t = timing.of(table)[filled]
    stamped = np.flatnonzero(np.isfinite(t))
    blank = np.count_nonzero(filled & table.sample.text[timing.columns[-1]].is_null().to_numpy())
    if len(stamped) < MIN_PACKETS or blank < (1 - STAMPED_SHARE) * len(t):
        return timing
    lag = max(1, len(stamped) // 4)
    pace_s = float(np.median((t[stamped[lag:]] - t[stamped[:-lag]]) / (stamped[lag:] - stamped[:-lag])))
    if not pace_s > 0:
        return timing
    on_first = stamped[0] == 0

    def timer(blocks: Iterable[Rows]) -> Timed:
        carried = np.nan
        for rows, stamps in timing.timer(blocks):
            filled = rows.not_blank()
            own = np.concatenate(([carried], stamps[filled]))
            known, row = np.flatnonzero(np.isfinite(own)), np.arange(len(own))
            t = np.full(rows.count, np.nan)
            if len(known):
                # Rows whose stamp is in the next block, or was never written, carry on from the last one.
                at = np.searchsorted(known, row, "right") - 1 if on_first else np.searchsorted(known, row)
                source = known[at.clip(0, len(known) - 1)]
                times = own[source] + (row - source) * pace_s
                t[filled], carried = times[1:], times[-1]
            yield rows, t

    which = "first" if on_first else "last"
    return replace(timing, timer=timer, by_packet=True).because(
        f"each time is that of a packet's {which} sample, at about {1 / pace_s:.4g} Hz",
        f"one row in {np.median(np.diff(stamped)):.0f} has a time, the {which} of them",
    )
