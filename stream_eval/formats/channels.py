"""Labelled channels at a steady rate, as WFDB and EDF hold them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Notice, Stream
from stream_eval.formats.base import Context, Inference, Reading, listed
from stream_eval.formats.files import File
from stream_eval.formats.limits import MAX_CHANNELS, MAX_SPAN_DAYS
from stream_eval.formats.table.columns import group, parse_name, signal_of
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.quantities import readings
from stream_eval.signals import SIGNALS, TEXT_SIGNALS
from stream_eval.units import known_unit

# An EDF+ label is a type, a space and a detail, such as `ECG V5` or `Temp rectal`.
_TYPED = re.compile(r"([^\W_]{3,})[ _-]+(?P<detail>.+)")
_DERIVED = re.compile(r"(?i)rate|hr|rr|bpm|quality|sqi|stat|amp|imp|ambient|tonic|phasic")
_LEAD = re.compile(
    r"(v|mcl|cm|cc|cs|mv|d|ml|ecg)\d\w*|(lead|ch|chan|channel|record\w*signal|signal|sig)\w{0,3}|v[xyz]?|mcl"
)


def check_size(file: File, channels: int, seconds: float) -> None:
    if channels > MAX_CHANNELS or not seconds <= MAX_SPAN_DAYS * DAY_S:
        raise InputError(
            f"{file.name} is past the limit of {MAX_CHANNELS:,} channels or {MAX_SPAN_DAYS} days. Split it."
        )


def streams_of(
    labels: Sequence[str], units: Sequence[str], rate_hz: float, context: Context, file: File
) -> list[tuple[Stream, list[int]]]:
    """The wanted streams, each with its channels."""
    names = []
    for label, unit in zip(labels, units, strict=True):
        name = parse_name(label)
        typed = _TYPED.fullmatch(name.label)
        if typed and not signal_of(name)[0] and not _DERIVED.search(typed["detail"]):
            sampled_type = signal_of(parse_name(typed[1]))[0] not in ("", "hr", *TEXT_SIGNALS)
            name = replace(name, label=typed[1]) if sampled_type else name
        names.append(replace(name, unit=known_unit(unit or "") or unit or name.unit))
    found = []
    for each in group(names, range(len(names)), context, file):
        signal = f"{each.signal}_channel" if each.signal in (*TEXT_SIGNALS, "beats", "ibi") else each.signal
        channels = tuple(labels[i] for i in each.columns)
        found.append((Stream("", signal, "", channels, each.unit, rate_hz, clock="own"), list(each.columns)))
    return [each for each in found if context.wants(each[0].signal)]


def streams_at_rates(
    labels: Sequence[str], units: Sequence[str], rates_hz: Sequence[float], context: Context, file: File
) -> list[tuple[Stream, list[int]]]:
    """Group channels that each have their own rate. The fastest of a signal keeps its name."""
    found: dict[str, tuple[Stream, list[int]]] = {}
    for rate_hz in sorted(set(rates_hz), reverse=True):
        among = [i for i, each in enumerate(rates_hz) if each == rate_hz]
        for stream, columns in streams_of(
            [labels[i] for i in among], [units[i] for i in among], rate_hz, context, file
        ):
            signal = f"{stream.signal}_{rate_hz:g}hz" if stream.signal in found else stream.signal
            found[signal] = (replace(stream, signal=signal), [among[i] for i in columns])
    return list(found.values())


def unnamed_leads(labels: Sequence[str], units: Sequence[str]) -> list[str]:
    """The channels that are an ECG though their names do not say so, with those that do say so."""
    names = [parse_name(label) for label, unit in zip(labels, units, strict=True) if unit == "mV"]
    leads = [name.text for name in names if _LEAD.fullmatch(name.key) and not signal_of(name)[0]]
    return leads + [name.text for name in names if leads and signal_of(name)[0] == "ecg"]


def explained(reading: Reading, file: File) -> Reading:
    """Say which channels each signal is, and which are not understood, since one may be the one wanted."""
    labelled = [each for each in reading.streams if each.channels]
    inferences = tuple(
        Inference(
            f"{each.signal} is {listed([repr(label) for label in each.channels])}",
            "the file or --read says so",
        )
        for each in labelled
        if each.signal in SIGNALS
    )
    notices = reading.notices
    if labels := [each.channels[0] for each in labelled if each.signal not in SIGNALS]:
        text = f"{file.name}: channels kept under their own names: {', '.join(map(repr, labels))}."
        way = f"Name one as in {file.answer(labels[0], 'SIGNAL')}."
        notices += (Notice(f"{text} {way}", code="columns-unknown"),)
    return replace(reading, notices=notices, inferences=(*reading.inferences, *inferences))


def sampled(stream: Stream, start: float, first: int, values: Floats) -> Chunk:
    """Time a block that starts at sample number `first`, and leave out the samples that are missing."""
    samples = Chunk(stream, start + (first + np.arange(len(values))) / stream.rate_hz, values)
    return samples[np.flatnonzero(np.isfinite(readings(stream.signal, values)).all(axis=1))]
