"""EDF, EDF+ and BDF."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Event, Notice, Stream, chunk
from stream_eval.formats.base import Context, Reading, require_within
from stream_eval.formats.channels import (
    check_size,
    explained,
    sampled,
    streams_at_rates,
)
from stream_eval.formats.files import File, blamed, unpacked
from stream_eval.formats.limits import MAX_LOADED_BYTES
from stream_eval.formats.table.dates import local_to_unix

BLOCK_S = 120


def read(file: File, context: Context) -> list[Reading]:
    if file.suffix == ".bdf":
        require_within(file, MAX_LOADED_BYTES, "BDF")
    with warnings.catch_warnings(record=True) as complaints, _opened(file) as edf:
        warnings.simplefilter("always")
        check_size(file, edf.num_signals, edf.duration)
        if not edf.is_continuous:
            raise InputError(
                f"{file.name} has gaps between its records (EDF+D). Export it as continuous EDF."
            )
        clock: Literal["unix", "own"]
        try:
            start, clock = local_to_unix(datetime.combine(edf.startdate, edf.starttime), context.zone), "unix"
        except ValueError:  # the date was removed
            start, clock = 0.0, "own"
        labels, units, rates_hz = (
            [getattr(each, key) for each in edf.signals]
            for key in ("label", "physical_dimension", "sampling_frequency")
        )
        found = [
            (replace(stream, clock=clock), columns)
            for stream, columns in streams_at_rates(labels, units, rates_hz, context, file)
        ]
        notes = sorted((start + each.onset, each.text) for each in edf.annotations)
    marks = [chunk(Stream("", "markers", clock=clock), *zip(*notes, strict=True))] if notes else []

    def events() -> Iterator[Event]:
        yield from marks
        with _opened(file) as edf:
            for second in range(0, int(np.ceil(edf.duration)), BLOCK_S):
                file.done = int(file.size * second / edf.duration)
                until = min(second + BLOCK_S, edf.duration)
                for stream, columns in found:
                    block = np.column_stack([edf.signals[i].get_data_slice(second, until) for i in columns])
                    yield sampled(stream, start, round(second * stream.rate_hz), block)

    streams = (*(stream for stream, _ in found), *(each.stream for each in marks))
    notices = tuple(
        Notice(f"{file.name}: {each.message}", "warning", code="file-damaged") for each in complaints[:3]
    )
    layout = " ".join([clock, *(stream.signal for stream, _ in found)])
    return [
        explained(Reading(events, streams, layout=layout, local_time=clock == "unix", notices=notices), file)
    ]


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    edfio = import_extra("edfio", "edf")
    with unpacked(file) as path, blamed(file, "EDF file"):
        yield edfio.read_bdf(path) if file.suffix == ".bdf" else edfio.read_edf(path)
