"""BIDS physiological recordings: a table with no header, and a JSON file that says what it holds."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

import msgspec

from stream_eval.errors import InputError
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices import described
from stream_eval.formats.devices.described import NamedChannel
from stream_eval.formats.documents import read_json
from stream_eval.formats.files import File
from stream_eval.formats.table.columns import parse_name, signal_of
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.formats.table.streams import table_reading
from stream_eval.signals import Kind, signal_named

MAX_DEPTH = 3  # a recording lies in folders for its subject, session and modality
MAX_ENTITIES = 8  # an entity is a part of a file's name, such as `task-rest`


class _Sidecar(msgspec.Struct, rename="pascal"):
    sampling_frequency: float
    columns: list[str]
    start_time: float = 0.0
    """The first sample's time counts from the start of the scan or task that it accompanies."""


def read(table: Table, context: Context) -> list[Reading] | None:
    file = table.file
    if not file.path.stem.lower().endswith("physio"):
        return None
    if not (sidecars := _sidecars(file)):
        if table.layout.has_header or not file.path.stem.startswith("sub-"):
            return None
        raise InputError(f"{file.name} needs its rate and columns. Put {file.path.stem}.json beside it.")
    said: dict[str, Any] = {}
    for each in sidecars:
        said |= read_json(each, dict[str, Any])
    sidecar = read_json(msgspec.json.encode(said), _Sidecar, sidecars[-1].name)
    if len(sidecar.columns) != table.layout.data_width:
        raise InputError(
            f"{file.name} has {table.layout.data_width} columns, but {sidecars[-1].name} names "
            f"{len(sidecar.columns)}. Correct its Columns."
        )
    rate_hz = described.checked_rate(sidecars[-1], sidecar.sampling_frequency)
    table = resampled(table, table.layout.skip_lines, sidecar.columns)
    # phys2bids lists the units of all columns together.
    units = said["Units"] if isinstance(said.get("Units"), list) else []
    listed = {label: {"Units": unit} for label, unit in zip(sidecar.columns, units, strict=False)}
    sampled = [(i, label) for i, label in enumerate(sidecar.columns) if not parse_name(label).is_time]
    channels = [_channel(i, label, said.get(label) or listed.get(label)) for i, label in sampled]
    picks = [described.pick(*each) for each in described.streams_of(channels, context, rate_hz)]
    timing = described.at_rate(rate_hz, sidecar.start_time, "elapsed")
    reading = described.explained(table_reading(table, timing, picks, context), file)
    notices = reading.notices
    if any(each.signal == "ppg_ir" and each.channels == ("cardiac",) for each in reading.streams):
        text = "'cardiac' is read as a pulse wave, as BIDS defines it."
        notices += (file.notice(f"{text} For an ECG, give {file.answer('cardiac', 'ecg')}.", "inferred"),)
    return [replace(reading, companions=tuple(each.name for each in sidecars), notices=notices)]


def _sidecars(file: File) -> list[File]:
    """Find the JSON files that BIDS lets a table inherit, in its folder or one above, the nearest last."""
    *entities, suffix = file.path.stem.split("_")
    names = [file.path.stem]
    if len(entities) <= MAX_ENTITIES:
        kept = (some for count in range(len(entities) + 1) for some in combinations(entities, count))
        names = ["_".join((*some, suffix)) for some in kept]
    paths = (f"{'../' * up}{name}.json" for up in range(MAX_DEPTH, -1, -1) for name in names)
    return list(filter(None, map(file.beside, paths)))


def _channel(index: int, label: str, description: Any) -> NamedChannel:
    about = description if isinstance(description, dict) else {}
    unit = str(about.get("Units", ""))
    signal = signal_of(parse_name(label))[0]
    if label.lower() == "cardiac":
        signal = "ecg" if re.search(r"(?i)\be[ck]g\b|electrocardio", str(about)) else "ppg_ir"
    elif label.lower() == "pulse" and unit.lower() != "bpm":
        signal = "ppg_ir"
    elif signal_named(signal).kind in (Kind.TEXT, Kind.EVENT):  # it would be repeated in every row
        signal = ""
    is_unknown = unit.lower() in ("n/a", "arbitrary", "a.u.", "au")
    return NamedChannel(index, label, signal, "" if is_unknown else unit)
