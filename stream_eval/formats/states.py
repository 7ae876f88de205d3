"""Labelled stretches of time, such as the steps of a procedure.

They come as annotation JSON, as a table with a start and an end in each row, or as an event log with one
row for each start and one for each end. All three become one stream of labels.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Stream, chunk
from stream_eval.formats.base import ANNOTATIONS, Context, Reading, Skips, is_unix, whole_reading
from stream_eval.formats.documents import read_json
from stream_eval.formats.files import File, Unrecognised
from stream_eval.formats.limits import MAX_SPAN_S, too_long
from stream_eval.formats.table.columns import meant
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.layout import is_value
from stream_eval.formats.table.rows import Table, sampled_whole
from stream_eval.formats.table.timing import RowTiming, column_timing, find_timing
from stream_eval.signals import TEXT_SIGNALS

TOUCH_S = 1e-6  # states this close leave no gap and do not overlap
_STEP_COLUMN = r"(step|phase|task|segment|period|protocol)(name|label)?"
_OF_A_TIME = r"(time|stamp|date|at|ts|t|unix|utc)*"
_START, _END = r"start(s|ed)?|begin|enter|onset|from|on", r"end(s|ed)?|stop(ped)?|exit|offset|finish|to|off"
_EDGE_IN_LABEL = rf"(?i)^(?<before>{_START}|{_END})[\W_]+|[\W_]+(?<after>{_START}|{_END})$"
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?\b.*|sum(me)?\W*|overall|gesamt")


class AnnotatedSpan(msgspec.Struct, frozen=True):
    label: str | int
    start_time: float
    end_time: float


class _Annotations(msgspec.Struct, frozen=True):
    states: list[AnnotatedSpan]


def read_annotations(file: File, context: Context) -> list[Reading] | None:
    if "annotation" not in file.path.stem.lower():
        try:
            document = read_json(file, object)
        except InputError as error:
            raise Unrecognised(str(error)) from error
        if not (isinstance(document, dict) and "states" in document):
            return None
    states = read_json(file, _Annotations).states
    absolute = bool(states) and is_unix(states[0].start_time)
    reading = replace(_reading(states, absolute, file, context), device=ANNOTATIONS, role="reference")
    return [reading if absolute else replace(reading, origin="recording")]


def read_table(table: Table, context: Context) -> list[Reading] | None:
    names = table.names
    signals = [meant(name, context) for name in names]
    # A column that the user has named as something else says nothing of steps.
    free = [i for i, name in enumerate(names) if context.named(name.text, name.label) in ("", "labels")]
    texts = [i for i in free if not is_value(table.first_cell(i))]
    if "labels" not in signals and any(
        (signal and signal not in TEXT_SIGNALS) or name.key == "value"
        for signal, name in zip(signals, names, strict=True)
    ):
        return None  # a watch's readings have starts and ends too

    def find(pattern: str) -> int | None:
        return next((i for i in free if re.fullmatch(pattern, names[i].key)), None)

    start, end = (find(rf"{_OF_A_TIME}({words}){_OF_A_TIME}") for words in (_START, _END))
    end = find("duration|length") if end is None else end
    edge = next((i for i in texts if _are_edges(table.sample.text[i])), None)
    # Without a telling name, the labels are the first column of text that is not a person's name or a note.
    others = [i for i in texts if i not in (start, end, edge) and not names[i].names_a_source]
    others.sort(key=lambda i: (signals[i] == "notes", table.sample.text[i].n_unique() == 1))
    label = signals.index("labels") if "labels" in signals else find(_STEP_COLUMN)
    if (label := next(iter(others), None) if label is None else label) is None:
        return None
    is_log = edge is not None or _are_edges(_edges_in(table.sample.text[label]))
    timing, skips = None, Skips(table.file.name)
    if start is not None and end is not None:
        timing, states = _from_spans(sampled_whole(table), context, label, start, end)
    elif is_log or (len(names) == 2 and label in texts and label == find(_STEP_COLUMN)):
        table = sampled_whole(table)
        timing = find_timing(table, context, ["labels"])
        states = list(_from_log(table, timing, label, edge, skips)) if timing else []
    if timing is None:
        return None
    reading = _reading(states, timing.absolute, table.file, context)
    reading = replace(reading, notices=(*reading.notices, *skips.notices()))
    local = timing.kind in ("local", "day")
    return [replace(reading, origin=timing.origin, local_time=local, inferences=timing.inferences)]


def _edges_in(labels: pl.Series) -> pl.Series:
    """Find the word for a start or an end in each label, as in `walk_start`."""
    words = labels.str.extract_groups(_EDGE_IN_LABEL).struct
    return words.field("before").fill_null(words.field("after"))


def _folded(cells: pl.Series) -> pl.Series:
    """Spell each cell in one way, whatever its case, the width of its letters, or a full stop after it."""
    return cells.str.normalize("NFKC").str.to_lowercase().str.strip_chars(".")


def _are_edges(cells: pl.Series) -> bool:
    """Tell whether most of these cells say that something starts or ends, and some say each."""
    starts, ends = (int(_folded(cells).str.contains(f"(?i)^({words})$").sum()) for words in (_START, _END))
    return bool(starts and ends) and 2 * (starts + ends) > len(cells)


def _from_spans(
    table: Table, context: Context, label: int, start: int, end: int
) -> tuple[RowTiming | None, list[AnnotatedSpan]]:
    first, last = (column_timing(table, i, context, ["labels"]) for i in (start, end))
    if first is None or last is None:
        return None, []
    starts, ends = first.of(table), last.of(table)
    if table.names[end].key in ("duration", "length"):
        ends = starts + ends
    elif first.kind == "day":  # each column passes midnight in a row of its own
        ends = starts + (ends - starts + DAY_S / 2) % DAY_S - DAY_S / 2
    rows = zip(table.sample.text[label], starts.tolist(), ends.tolist(), strict=True)
    header = table.names[label].text  # files that were joined repeat it
    return first, [AnnotatedSpan(*row) for row in rows if row[0] and row[0] != header]


def _from_log(
    table: Table, timing: RowTiming, label: int, edge: int | None, skips: Skips
) -> Iterator[AnnotatedSpan]:
    """A step with no row for its end lasts until the next one starts."""
    labels = table.sample.text[label]
    edges = _edges_in(labels) if edge is None else _folded(table.sample.text[edge])
    if edge is None and _are_edges(edges):
        labels = labels.str.replace(_EDGE_IN_LABEL, "")
    elif edge is None:  # a plain list of steps, in which a row such as `end` closes the last
        edges = labels.str.extract(f"(?i)^({_END})$").fill_null("start")
    rows = pl.DataFrame({"t": timing.of(table), "starts": edges.str.contains(f"(?i)^({_START})$")})
    usable = edges.str.contains(f"(?i)^({_START}|{_END})$").fill_null(False) & rows["t"].is_not_nan()
    # Files that were joined repeat their header, and a total has no time.
    named = (labels != table.names[label].text) & ~labels.str.contains(f"^(?:{_TOTAL.pattern})$")
    if len(lost := (named & ~usable).arg_true()):
        where = f"first on line {table.sample.first_line + lost[0]}"
        skips.add("row(s) with no readable time, or no word for a start or an end", len(lost), where)
    rows = rows.with_columns(name=labels, key=_folded(labels)).filter(usable, labels.is_not_null())
    rows = rows.unique(maintain_order=True).sort("t", "starts")
    starts = pl.when("starts").then("t")
    # The same name's next row is a step's end, unless it is another start.
    own_end = pl.when(~pl.col("starts")).then("t").shift(-1).over("key")
    # An end whose name never starts, such as a misspelt one, closes whichever step is open.
    closing = pl.when(~pl.col("starts").any().over("key")).then("t")
    following = pl.coalesce(starts, closing).shift(-1).backward_fill()
    spans = rows.with_columns(end=pl.coalesce(own_end, following, math.inf)).filter("starts")
    return (AnnotatedSpan(*row) for row in spans.select("name", "t", "end").iter_rows())


def _totals(states: Sequence[AnnotatedSpan]) -> set[AnnotatedSpan]:
    """Find the rows that sum up the others. Their name shows it, or that one row spans all the rest."""
    named = {each for each in states if _TOTAL.fullmatch(str(each.label).strip())}
    # A row with no readable time is refused later. Here its NaN would make the span a matter of chance.
    rest = {each for each in states if each.start_time <= each.end_time} - named
    if len(rest) < 3:
        return named
    span = min(each.start_time for each in rest), max(each.end_time for each in rest)
    return named | {each for each in rest if (each.start_time, each.end_time) == span}


def _reading(states: Sequence[AnnotatedSpan], absolute: bool, file: File, context: Context) -> Reading:
    """Each state's label stands at its start, and the empty label wherever no state follows at once."""
    totals = _totals(states)
    if not (states := [each for each in dict.fromkeys(states) if each not in totals]):
        raise Unrecognised(f"{file.name} lists no states. Add some.")
    rows: list[tuple[float, str]] = []
    for state in sorted(states, key=lambda each: (each.start_time, each.end_time)):
        if not (math.isfinite(state.start_time) and state.start_time <= state.end_time):
            raise InputError(
                f"{file.name}: {state.label!r} lacks a readable start, or an end after that. Correct its row."
            )
        if rows and state.start_time < rows[-1][0] - TOUCH_S:
            raise InputError(
                f"{file.name}: {state.label!r} starts at {state.start_time}, before {rows[-2][1]!r} ends at "
                f"{rows[-1][0]}. Give each moment one label."
            )
        if rows and state.start_time < rows[-1][0] + TOUCH_S:
            rows.pop()
        label = unicodedata.normalize("NFC", str(state.label).strip())
        rows += [(state.start_time, label), (state.end_time, "")]
    if rows[-1][0] == math.inf:
        rows.pop()
    if rows[-1][0] - rows[0][0] > MAX_SPAN_S:
        raise too_long(file.name, "Give times in seconds.")
    labels = chunk(Stream("", "labels", clock="unix" if absolute else "own"), *zip(*rows, strict=True))
    sums = [f"{each.label!r} sums up the other rows, so it is no step." for each in sorted(totals, key=str)]
    notices = tuple(file.notice(text, "inferred") for text in sums[:1])
    return replace(whole_reading([labels], context), steps=True, notices=notices)
