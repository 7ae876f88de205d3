"""The raw file on an EmotiBit's SD card, and the files that its DataParser writes, one for each type tag."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Notice, Packets, Stream
from stream_eval.formats.base import EMOTIBIT, Context, Reading
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.emotibit.lines import looks_raw
from stream_eval.formats.emotibit.tags import ALWAYS_READ, PARSED_LAYOUT, RAW_LAYOUT, TAGS, TEXT_TAGS
from stream_eval.formats.files import File
from stream_eval.formats.table.quantities import readings
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import find_timing

BLOCK_BYTES = 2**20  # this is three minutes; decoding takes many times a block's size in memory
_SAVED_AGAIN = re.compile(rb'(?m)^"?\d+([;\t] ?|, |"[,;\t]")\d+\1\d+\1[A-Z]')  # as a spreadsheet saves it
_TIMES = ("localtimestamp", "lsllocaltimestamp", "emotibittimestamp")  # the best column is first
_TEXT_AT = {"UN": 1, "LM": 7}  # this field of the payload holds the text


def read_raw(file: File, context: Context) -> list[Reading] | None:
    head = next(file.blocks(2**13), b"")
    saved = _SAVED_AGAIN.search(head)
    separator = saved[1] if saved else b""
    # With its columns in another order, a parsed file's rows can pass for packets, but it has a header.
    if b"typetag" in head.partition(b"\n")[0].lower() or not looks_raw(_as_sent(head, separator)):
        return None
    context.passed_over.update(tag.signal for tag in TAGS.values())

    def batches() -> Iterator[list[Event]]:
        given = 0
        ahead = enumerate(replace(file).blocks(BLOCK_BYTES))  # of a copy, which has its own progress

        def later() -> Iterator[bytes]:
            """A second reader is opened only to look far ahead, at blocks that neither has given yet."""
            return (_as_sent(block, separator) for place, block in ahead if place >= given)

        decoder = Decoder(EMOTIBIT, context.zone, context.signals, later)
        for block in (_as_sent(each, separator) for each in file.blocks(BLOCK_BYTES)):
            given += 1
            # The decoder reports a last line with no end, which may have been cut in mid-number.
            if context.packets and block.endswith(b"\n"):
                yield [Packets(EMOTIBIT, block)]
            yield decoder.feed(block)
        yield decoder.flush()

    def events() -> Iterator[Event]:
        announced: dict[Stream, Chunk] = {}
        for batch in batches():
            if not announced:
                announced = {each.stream: each[:0] for each in batch if isinstance(each, Chunk)}
                yield from announced.values()
            for each in batch:
                yield replace(each, text=f"{file.name}: {each.text}") if isinstance(each, Notice) else each

    return [Reading(events, device=EMOTIBIT, layout=RAW_LAYOUT, local_time=True)]


def _as_sent(lines: bytes, separator: bytes) -> bytes:
    if not separator:
        return lines
    points = lines if b"," in separator else lines.replace(b",", b".")
    return points.replace(separator, b",").replace(b'"', b"")


def read_parsed(table: Table, context: Context) -> list[Reading] | None:
    if re.search(r"(?i)_(timesyncs|timesyncmap)$", table.file.path.stem):
        return [Reading(device=EMOTIBIT, layout=PARSED_LAYOUT)]
    tags, names = table.column("typetag"), table.names
    if tags is None or table.column("emotibittimestamp") is None:
        return None
    code = "".join(table.sample.text[tags].drop_nulls().mode().sort().head(1)).upper()
    tag = TAGS.get(code) or TEXT_TAGS.get(code)
    if tag is None:  # status and control messages
        return [Reading(device=EMOTIBIT, layout=PARSED_LAYOUT)]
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
        wider = [name.text for name in names] + [""] * (column + 1 - len(names))
        table = resampled(table, table.layout.skip_lines, wider)
        pick = Pick(stream, (column,))
    else:
        pick = Pick(stream, (column,), lambda t, v, rows: (t, readings(tag.signal, v)))
    timing = find_timing(table, context, [tag.signal])
    if timing is None or not np.isfinite(timing.of(table)).any():
        raise InputError(f"{table.file.name} has no times in the column {time!r}. Parse the raw file again.")
    reading = table_reading(table, timing, [pick], context)
    if context.signals is not None and tag.signal not in context.signals | ALWAYS_READ:
        context.passed_over.add(tag.signal)
        reading = replace(reading, events=lambda: iter(()), streams=())
    return [replace(reading, device=EMOTIBIT, layout=f"{PARSED_LAYOUT} {reading.layout}")]
