"""XDF, as LabRecorder writes it. One file may hold several devices."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import TEXT_SIGNALS, Chunk, Notice, Stream
from stream_eval.formats.base import EMOTIBIT, IGNORE, WAVEFORMS, Context, Reading, whole_reading
from stream_eval.formats.columns import group, known_unit, own_name, parse_name, signal_of
from stream_eval.formats.ecg_channel import find_ecg
from stream_eval.formats.emotibit_tags import LSL_TAGS
from stream_eval.formats.files import File, blamed, unpacked
from stream_eval.formats.limits import MAX_CHANNELS, MAX_LOADED_BYTES
from stream_eval.formats.ordering import in_bursts, in_order
from stream_eval.formats.quantities import scaled
from stream_eval.formats.timing import EPOCH_S


class _Complaints(logging.Handler):
    """pyxdf reads on past damage, and only logs it."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())


def read(file: File, context: Context) -> list[Reading] | None:
    if file.suffix != ".xdf":
        return None
    if file.size > MAX_LOADED_BYTES:
        raise InputError(f"{file.name} is over {MAX_LOADED_BYTES >> 30} GiB, the limit for XDF. Split it.")
    pyxdf, complaints, logger = import_extra("pyxdf", "xdf"), _Complaints(), logging.getLogger("pyxdf")
    devices: dict[str, list[Chunk]] = {}
    notices: list[Notice] = []
    logger.addHandler(complaints)
    try:
        with unpacked(file) as path, blamed(file, "XDF file"), np.errstate(all="ignore"):
            if any(each["channel_count"] > MAX_CHANNELS for each in pyxdf.resolve_streams(path)):
                raise InputError(f"{file.name} has a stream of over {MAX_CHANNELS:,} channels, the limit.")
            # Dejittering would smear the samples around a dropout across it.
            for found in pyxdf.load_xdf(path, dejitter_timestamps=False)[0]:
                for each in _chunks(found, context, file.name, notices):
                    devices.setdefault(each.stream.device, []).append(each)
    finally:
        logger.removeHandler(complaints)
    if not devices:
        raise InputError(f"{file.name} holds no samples. Record it again.")
    if complaints.texts:
        notices.append(
            Notice(f"{file.name} is damaged and was read in part: {complaints.texts[0]}", "warning")
        )
    readings = [
        replace(whole_reading(_unique(chunks), context), device=name) for name, chunks in devices.items()
    ]
    return [replace(readings[0], notices=tuple(notices)), *readings[1:]]


def _field(node: Any, *path: str) -> Any:
    for key in path:
        node = ((node.get(key) if isinstance(node, dict) else None) or [None])[0]
    return node or ""


def _chunks(found: dict[str, Any], context: Context, file_name: str, notices: list[Notice]) -> list[Chunk]:
    info, t = found["info"], np.asarray(found["time_stamps"], dtype=np.float64)
    name, told = _field(info, "name"), context.named(_field(info, "name"))
    if not np.isfinite(t).any() or told == IGNORE:
        notices.append(Notice(f"{file_name}: the stream {name!r} is {'ignored' if told else 'empty'}."))
        return []
    textual = _field(info, "channel_format") == "string"
    v = np.array(found["time_series"], dtype=object if textual else np.float64).reshape(len(t), -1)
    words = [parse_name(word) for word in name.replace("_", " ").split()]
    # Polar's bridges put the signal in the name, and the rest of the name is the device's.
    device = " ".join(word.text for word in words if not signal_of(word)[0]) or name
    rate_hz = float(_field(info, "nominal_srate") or 0)
    clock = "unix" if EPOCH_S[0] < np.nanmedian(t) < EPOCH_S[1] else "own"
    base = Stream(own_name(parse_name(device)), "", rate_hz=rate_hz, clock=clock, origin=name)  # type: ignore[arg-type]
    by_name, by_type = (signal_of(each)[0] for each in (parse_name(name), parse_name(_field(info, "type"))))
    by_name = by_name or next(filter(None, (signal_of(word)[0] for word in words)), "")
    if tag := LSL_TAGS.get(name):
        stream = replace(tag.stream(EMOTIBIT), rate_hz=rate_hz, clock=base.clock)
        return [_chunk(replace(stream, stamps="arrival" if rate_hz else "sample"), t, v)]
    if textual or told in TEXT_SIGNALS or (by_type == "markers" and not (told or by_name)):
        signal = next(each for each in (told, by_name, "markers") if each in TEXT_SIGNALS)
        text = v[:, :1] if textual else np.char.mod("%g", v[:, :1]).astype(object)
        return [_chunk(replace(base, signal=signal), t, text)]
    channels = (_field(info, "desc", "channels") or {}).get("channel", [])
    labels = [_field(each, "label") or _field(each, "name") for each in channels]
    names = list(map(parse_name, labels if len(labels) == v.shape[1] else [""] * v.shape[1]))
    unit = known_unit(_field(channels[0], "unit")) if channels else ""
    groups = [each for each in group(names, range(len(names)), context, file_name) if each.known]
    if groups and not told:
        return [
            _chunk(
                replace(base, signal=each.signal, channels=each.channels, unit=unit), t, v[:, each.columns]
            )
            for each in groups
        ]
    signal = told or next((each for each in (by_name, by_type) if each and each not in TEXT_SIGNALS), "")
    signal = signal or own_name(parse_name(_field(info, "type") or name))
    labelled = tuple(each.text or str(i) for i, each in enumerate(names))
    chunks = [_chunk(replace(base, signal=signal, channels=labelled, unit=unit), t, v)]
    if signal == "eeg" and rate_hz > 0:  # OpenBCI calls everything EEG
        blocks = (v[first : first + 10_000] for first in range(0, len(v), 10_000))
        ecg, said = find_ecg(blocks, v.shape[1], rate_hz, context, f"{file_name}, stream {name!r}")
        notices += said
        if ecg is not None:
            chunks.append(
                _chunk(replace(base, signal="ecg", channels=(labelled[ecg],), unit=unit), t, v[:, [ecg]])
            )
    return chunks


def _chunk(stream: Stream, t: Any, v: Any) -> Chunk:
    if stream.signal not in TEXT_SIGNALS:
        stream, v = scaled(stream, v)
    keep = np.isfinite(t) & (v.dtype == object or np.isfinite(v).all(axis=1))
    t, v = t[keep], v[keep]
    if stream.signal == "ibi" or (stream.signal in WAVEFORMS and in_bursts(np.sort(t))):
        stream = replace(stream, stamps="arrival")
    return Chunk(stream, t, v) if stream.stamps == "arrival" else Chunk(stream, *in_order(t, v))


def _unique(chunks: list[Chunk]) -> list[Chunk]:
    seen: Counter[str] = Counter()
    renamed = []
    for each in chunks:
        seen[each.stream.name] += 1
        count = seen[each.stream.name]
        signal = each.stream.signal + (f"_{count}" if count > 1 else "")
        renamed.append(replace(each, stream=replace(each.stream, signal=signal)))
    return renamed
