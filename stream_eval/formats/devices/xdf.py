"""XDF, as LabRecorder writes it. One file may hold several devices.

A sender may stamp its samples on LSL's clock, in Unix time, or from any origin that it likes. The file's
clock offsets were measured on LSL's clock, so they correct only the first kind. Those stamps are then dated
by the header, which gives the start of the recording to the second.
"""

import logging.handlers
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Floats, Notice, Stream
from stream_eval.formats.base import (
    CHUNK_ROWS,
    EMOTIBIT,
    IGNORE,
    Clock,
    Context,
    Inference,
    Reading,
    is_unix,
    whole_reading,
)
from stream_eval.formats.ecg_channel import find_ecg
from stream_eval.formats.files import File, blamed, require_within, unpacked
from stream_eval.formats.limits import MAX_CHANNELS, MAX_LOADED_BYTES, require_at_most
from stream_eval.formats.messages.lsl_roles import (
    OPENBCI_SOURCE_ID,
    Info,
    is_emotibit,
    roles,
    sender,
    without_addresses,
)
from stream_eval.formats.messages.shapes import LSL_ELEMENT, Outlet, slug
from stream_eval.formats.table.quantities import readings, scale_of
from stream_eval.signals import TEXT_SIGNALS, WAVEFORMS
from stream_eval.streams.timing.rows import in_order

PROBE_EVERY_S = 5.0  # LabRecorder measures a clock offset this long after it starts, and so on
NEAR_PROBES_S = 60.0  # stamps that are further than this from all the measurements are on another clock
SAME_HOST_S = 1e-3  # smaller offsets are the noise of measuring a computer's clock against itself


@dataclass(slots=True, eq=False)
class _Recorded:
    """The samples of one outlet."""

    info: Info
    t: Floats
    v: Any
    on_lsl_clock: bool
    first_probe: float
    """The outlet's first clock offset was measured at this time, on the recorder's clock."""


def read(file: File, context: Context) -> list[Reading]:
    require_within(file, MAX_LOADED_BYTES, "XDF")
    # pyxdf reads on past damage, and only logs it.
    complaints, logger = logging.handlers.BufferingHandler(sys.maxsize), logging.getLogger("pyxdf")
    notices: list[Notice] = []
    logger.addHandler(complaints)
    try:
        with unpacked(file) as path, blamed(file, "XDF file"), np.errstate(all="ignore"):
            outlets, began = _load(path, file.name, notices)
            said = _date(outlets, began, context)
            wanted = [each for each in outlets if context.named(each.info.name) != IGNORE]
            devices = {
                name: [each for outlet in own for each in _chunks(outlet, name, context, file.name, notices)]
                for name, own in _devices(_rejoined(wanted)).items()
            }
    finally:
        logger.removeHandler(complaints)
    if not devices:
        raise InputError(f"{file.name} holds no samples. Record it again.")
    if errors := [each.getMessage() for each in complaints.buffer if each.levelno >= logging.ERROR]:
        text = f"{file.name} is damaged and was read in part: {errors[0]}"
        notices.append(Notice(text, "warning", code="file-damaged"))
    readings = {name: whole_reading(list(_unique(chunks)), context) for name, chunks in devices.items()}
    first, *others = (replace(reading, device=name) for name, reading in readings.items())
    local = bool(said and began and not began.tzinfo)
    return [replace(first, notices=tuple(notices), inferences=said, local_time=local), *others]


def _load(path: Path, file_name: str, notices: list[Notice]) -> tuple[list[_Recorded], datetime | None]:
    """Load the outlets with samples, put LSL's stamps on the recorder's clock, and read the date."""
    pyxdf = import_extra("pyxdf", "xdf")
    widest = max((each["channel_count"] for each in pyxdf.resolve_streams(path)), default=0)
    require_at_most(MAX_CHANNELS, widest, "channels in a stream", file_name, "Record fewer.")
    # Dejittering would smear the samples around a dropout across it.
    streams, header = pyxdf.load_xdf(path, synchronize_clocks=False, dejitter_timestamps=False)
    outlets, remote = {}, []
    for each in streams:
        t, number = np.asarray(each["time_stamps"], dtype=np.float64), each["info"]["stream_id"]
        if not np.isfinite(t).any():
            text = f"{file_name}: the stream {_field(each['info'], 'name')!r} has no samples."
            notices.append(Notice(text, "warning", code="stream-empty"))
            continue
        info = _info(each["info"], len(each["time_series"][0]))
        probes, offsets = np.array(each["clock_times"]), np.array(each["clock_values"])
        middle = np.nanmedian(t)
        probed = not len(probes) or probes.min() - NEAR_PROBES_S < middle < probes.max() + NEAR_PROBES_S
        on_lsl_clock = bool(probed and not is_unix(middle))
        v = np.array(each.pop("time_series"), dtype=object if info.text else np.float64)
        first_probe = probes[0] + offsets[0] if len(probes) else np.inf
        outlets[number] = _Recorded(info, t, v, on_lsl_clock, first_probe)
        if on_lsl_clock and np.any(np.abs(offsets) > SAME_HOST_S):
            remote.append(number)
    if remote:  # pyxdf fits the offsets, through resets of the sender's clock, but only while it loads
        for each in pyxdf.load_xdf(path, select_streams=remote, dejitter_timestamps=False)[0]:
            outlets[each["info"]["stream_id"]].t = np.asarray(each["time_stamps"], dtype=np.float64)
    try:
        return list(outlets.values()), datetime.fromisoformat(_field((header or {}).get("info"), "datetime"))
    except ValueError:  # older recorders write none
        return list(outlets.values()), None


def _date(outlets: list[_Recorded], began: datetime | None, context: Context) -> tuple[Inference, ...]:
    """Turn the stamps on LSL's clock into Unix times."""
    stamped = [each for each in outlets if each.on_lsl_clock]
    if not began or not stamped:
        return ()
    first_probe = min(each.first_probe for each in outlets)
    start = min(float(np.nanmin(each.t)) for each in stamped)
    # The first sample marks the start, unless it is a marker or its stream began late.
    sampled = any(each.info.rate_hz for each in stamped)
    if first_probe < np.inf and not (sampled and -1 < first_probe - start < 2 * PROBE_EVERY_S):
        start = first_probe - PROBE_EVERY_S
    for each in stamped:
        each.t = each.t + (began.replace(tzinfo=began.tzinfo or context.zone or UTC).timestamp() - start)
    return (Inference(f"LSL's clock is dated from {began}, to a few seconds", "the header says so"),)


def _rejoined(outlets: list[_Recorded]) -> list[_Recorded]:
    """An outlet that was started again is recorded as a second stream, after the first."""
    joined: list[_Recorded] = []
    for each in sorted(outlets, key=lambda each: each.t[0]):
        if earlier := next((one for one in joined if one.info == each.info and one.t[-1] < each.t[0]), None):
            earlier.t, earlier.v = np.concatenate((earlier.t, each.t)), np.concatenate((earlier.v, each.v))
        else:
            joined.append(each)
    return [each for each in outlets if each in joined]


def _devices(outlets: list[_Recorded]) -> dict[str, list[_Recorded]]:
    """Group the outlets by the name of their device. Two devices that go by one name are numbered."""
    senders: dict[tuple[str, str], list[_Recorded]] = {}
    for each in outlets:
        senders.setdefault(_sender(each.info), []).append(each)
    devices: dict[str, list[_Recorded]] = {}
    for (name, _), own in senders.items():
        alone = len(own) == 1 and not (is_emotibit(own[0].info) or sender(own[0].info))
        name = base = slug(own[0].info.public_name if alone else name)
        keys, number = {each.info.key for each in own}, 1
        while keys & {each.info.key for each in devices.get(name, ())}:
            name = f"{base}_{(number := number + 1)}"
        devices.setdefault(name, []).extend(own)
    return devices


def _sender(info: Info) -> tuple[str, str]:
    """Give a device's name and id, without the stream's type that bridges add to them, as in `BVP-e4`."""
    if is_emotibit(info) or sender(info):
        return (EMOTIBIT if is_emotibit(info) else sender(info)), info.source_id
    kind = re.compile(rf"(?i)^{re.escape(info.type)}([\W_]+|$)|[\W_]+{re.escape(info.type)}$")
    name, source_id = kind.sub("", info.public_name), kind.sub("", info.source_id)
    if source_id and (source_id != info.source_id or not name):
        return without_addresses(source_id), source_id
    return name or info.public_name, source_id


def _field(node: Any, *path: str) -> Any:
    for key in path:
        node = ((node.get(key) if isinstance(node, dict) else None) or [None])[0]
    return node or ""


def _info(header: dict[str, Any], width: int) -> Info:
    channels = (_field(header, "desc", "channels") or {}).get("channel", [])
    labels = tuple(_field(each, "label") or _field(each, "name") for each in channels)
    published = _field(header, "desc", LSL_ELEMENT)
    return Info(
        **{key: _field(header, key) for key in ("name", "type", "source_id", "hostname")},
        channel_count=width,
        rate_hz=float(_field(header, "nominal_srate") or 0),
        text=_field(header, "channel_format") == "string",
        labels=labels if len(labels) == width and all(labels) else (),
        units=tuple(_field(each, "unit") for each in channels),
        published=msgspec.json.decode(published, type=Outlet) if published else None,
    )


def _chunks(
    outlet: _Recorded, device: str, context: Context, file_name: str, notices: list[Notice]
) -> list[Chunk]:
    """Make a chunk for each role of an outlet. The roles are those that the outlet would have live."""
    info, t, v = outlet.info, outlet.t, outlet.v
    is_openbci = info.source_id == OPENBCI_SOURCE_ID and info.type == "EEG"
    told = context.named(info.name) or ("eeg" if is_openbci else "")
    mapping = {told: f"0-{info.channel_count - 1}"} if told else {}
    where = f"{file_name}, stream {info.name!r}"
    try:
        found = roles(info, device, mapping)
        signals = {role.stream.signal for role in found}
        if "eeg" in signals and ("ecg" not in signals or "ecg" in context.settings):
            blocks = (v[first : first + CHUNK_ROWS] for first in range(0, len(v), CHUNK_ROWS))
            ecg, said = find_ecg(blocks, info.channel_count, info.rate_hz, context, where, info.labels)
            notices += said
            if ecg is not None:
                found = roles(info, device, {"eeg": f"0-{info.channel_count - 1}", "ecg": str(ecg)})
    except ValueError as error:
        raise InputError(f"{where}: {error}. Give --read another signal for it.") from error
    clock: Clock = "unix" if is_unix(np.nanmedian(t)) else "own"
    return [_chunk(replace(role.stream, clock=clock), t, v[:, role.columns]) for role in found]


def _chunk(stream: Stream, t: Any, v: Any) -> Chunk:
    if stream.signal not in TEXT_SIGNALS:
        scale, unit = scale_of(stream.signal, stream.unit, v[:, 0])
        stream, v = replace(stream, unit=unit), readings(stream.signal, v * scale)
    else:
        v = v[:, :1] if v.dtype == object else np.char.mod("%.15g", v[:, :1]).astype(object)
    counted = stream.stamps == "arrival" and stream.signal in WAVEFORMS
    keep = np.isfinite(t) & (counted or v.dtype == object or np.isfinite(v).all(axis=1))
    t, v = t[keep], v[keep]
    return Chunk(stream, t, v) if stream.stamps == "arrival" else Chunk(stream, *in_order(stream, t, v))


def _unique(chunks: list[Chunk]) -> Iterator[Chunk]:
    """Number the streams that would have one name. Text must keep its signal to be known as text."""
    seen: Counter[str] = Counter()
    for each in chunks:
        stream = each.stream
        seen[stream.name] += 1
        if (count := seen[stream.name]) > 1 and stream.signal in TEXT_SIGNALS:
            stream = replace(stream, part=f"{stream.part}_{count}".lstrip("_"))
        elif count > 1:
            stream = replace(stream, signal=f"{stream.signal}_{count}")
        yield replace(each, stream=stream)
