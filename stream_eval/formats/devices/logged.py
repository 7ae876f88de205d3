"""What the readers of watches share, whose files list readings with their times."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Stream
from stream_eval.formats.base import Context, During, Reading, Skips, Span, whole_reading
from stream_eval.formats.documents import read_json
from stream_eval.formats.files import HEAD_BYTES, File
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES, MAX_SPAN_DAYS
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.time_units import EPOCH_S
from stream_eval.signals import SIGNALS
from stream_eval.streams.timing.rows import sorted_rows

T = TypeVar("T")
WILD_SHARE = 0.01  # of the readings; any more that are far off in time are no slip


def reading(
    file: File,
    device: str,
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    context: Context,
    span: Span | None = None,
    all_day: bool = False,
) -> list[Reading]:
    """`series` has the times and the values of each signal, in any order. Empty if none is a reading."""
    skips, chunks = Skips(file.name), []
    for signal, pair in series.items():
        t, v = (np.asarray(each, dtype=np.float64) for each in pair)
        low, high = SIGNALS[signal].valid
        if untimed := np.count_nonzero(~np.isfinite(t)):
            skips.add("reading(s) with no readable time", int(untimed), signal)
        keep, is_reading = np.isfinite(t + v), (v > low) & (v <= high)
        if span:
            keep &= (t >= span[0]) & (t <= span[1])
        if not (keep & is_reading).any():
            continue
        middle = np.quantile(t[keep], 0.5, method="lower")
        wild = keep & (np.abs(t - middle) > MAX_SPAN_DAYS * DAY_S)
        if wild.sum() > max(1, WILD_SHARE * keep.sum()):
            raise InputError(f"{file.name} spans over {MAX_SPAN_DAYS} days, which is the limit. Split it.")
        if wild.any():
            skips.add("reading(s) with a wild time", int(wild.sum()), signal)
        absolute = EPOCH_S[0] < middle < EPOCH_S[1]
        stream = Stream(
            device, signal, unit=SIGNALS[signal].unit, clock="unix" if absolute else "own", all_day=all_day
        )
        keep &= ~wild & (is_reading | (signal != "ibi"))  # a mark of no reading ends the value before it
        chunks.append(Chunk(stream, *sorted_rows(t[keep], v[keep, None])))
    if not chunks:
        return []
    # All of a watch's files are parts of one log, whichever signals each has.
    whole = whole_reading(chunks, context)
    return [replace(whole, device=device, layout=chunks[0].stream.clock, notices=tuple(skips.notices()))]


def all_day(device: str, during: During) -> Reading:
    """Stands in for a log until the dataset knows which part of it is wanted."""
    return Reading(lambda: iter(()), device=device, during=during)


def json_head(file: File) -> str:
    """The start of a JSON file, to recognise it by. It may be all one line, so it is not read as lines."""
    head = file.read(HEAD_BYTES)
    return head.decode(json.detect_encoding(head), "replace")


def document(file: File, type: type[T]) -> T:
    """Only the fields of `type` are decoded, which is quick. `read_json` says what is wrong, if anything."""
    data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) <= MAX_DOCUMENT_BYTES:
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return msgspec.json.decode(data, type=type, strict=False)
    return read_json(data, type, file.name)
