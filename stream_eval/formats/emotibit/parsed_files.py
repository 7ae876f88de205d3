"""The files that EmotiBit's DataParser writes, one for each type tag."""

import re
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.formats.base import EMOTIBIT, Context, Reading
from stream_eval.formats.emotibit.tags import ALWAYS_READ, PARSED_LAYOUT, TAGS, TEXT_TAGS
from stream_eval.formats.table.columns import parse_name
from stream_eval.formats.table.quantities import readings
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import find_timing

_TIMES = ("localtimestamp", "lsllocaltimestamp", "emotibittimestamp")  # best first
_TEXT_AT = {"UN": 1, "LM": 7}  # the payload field that holds the text


def read(table: Table, context: Context) -> list[Reading] | None:
    if re.search(r"(?i)_(timesyncs|timesyncmap)$", table.file.path.stem):
        return [Reading(lambda: iter(()), device=EMOTIBIT, layout=PARSED_LAYOUT)]
    tags, names = table.column("typetag"), table.layout.names
    if tags is None or table.column("emotibittimestamp") is None:
        return None
    code = "".join(table.sample.text[tags].drop_nulls().mode().sort().head(1)).upper()
    tag = TAGS.get(code) or TEXT_TAGS.get(code)
    if tag is None:  # status and control messages
        return [Reading(lambda: iter(()), device=EMOTIBIT, layout=PARSED_LAYOUT)]
    column = next((i for i, name in enumerate(names) if name.text.upper() == code), None)
    if column is None:
        raise InputError(
            f"{table.file.name} has no column {code!r} for its values. Parse the raw file again."
        )
    time = context.settings.get("time") or next(key for key in _TIMES if table.column(key) is not None)
    context = context.assuming(time=time, time_unit="ms" if time == "emotibittimestamp" else "s")
    stream = tag.stream(EMOTIBIT)
    if code in _TEXT_AT:
        column += _TEXT_AT[code]
        wider = (*names, *[parse_name("")] * (column + 1 - len(names)))
        table = resampled(table, replace(table.layout, names=wider))
        pick = Pick(stream, (column,))
    else:
        pick = Pick(stream, (column,), lambda t, v, rows: (t, readings(tag.signal, v)))
    timing = find_timing(table, context, [tag.signal])
    if timing is None or not np.isfinite(timing.start()(table.sample)).any():
        raise InputError(f"{table.file.name} has no times in the column {time!r}. Parse the raw file again.")
    reading = table_reading(table, timing, [pick], context)
    if context.signals is not None and tag.signal not in context.signals | ALWAYS_READ:
        reading = replace(reading, events=lambda: iter(()), streams=())
    return [replace(reading, device=EMOTIBIT, layout=f"{PARSED_LAYOUT} {reading.layout}")]
