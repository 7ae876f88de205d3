"""What an LSL stream is, judged from what it says of itself and from the programs known to send it."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from xml.etree import ElementTree

import msgspec

from stream_eval.events import Stream
from stream_eval.formats.emotibit.tags import LSL_TAGS, Tag
from stream_eval.formats.messages.shapes import ADDRESS_SIGNALS, LSL_ELEMENT, Outlet, slug
from stream_eval.formats.table.columns import is_single, parse_name, signal_of
from stream_eval.signals import PPG_SIGNALS, TEXT_SIGNALS
from stream_eval.streams.intake import MAX_READING_HZ

STRING_FORMAT = 3  # this is pylsl's cf_string; pylsl is not imported here
OPENBCI_SOURCE_ID = "openbcigui"
OPENBCI_UNITS = {"ecg": "uV", "eeg": "uV", "acc": "g"}  # the OpenBCI GUI declares no units
MUSE_PPG = {"ppg_ir": "1", "ppg_red": "2"}  # channel 0 is the ambient light
_OSCILLOSCOPE_TYPES = {tag.lsl_type: tag for tag in LSL_TAGS.values()}
_EMOTIBIT_ID = re.compile(r"^[A-Z]{2}-V\d+-\d+$|emotibit")
_RRSTREAMER = re.compile(r"(HR|RR|PP) (.+)")
_POLAR_BLE = re.compile(r"(.+)_(ecg|acc)")

# Bridges name their streams after a device's Bluetooth address, its IP address or Polar's serial number.
_PRIVATE = re.compile(
    r"(?:[0-9A-F]{2}[:_-]){5}[0-9A-F]{2}|(?:\d{1,3}\.){3}\d{1,3}|(Polar[ _]\w+?)[ _][0-9A-F]{8}",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Info:
    """An outlet's metadata. Channels and `published` are known only once it has been opened."""

    name: str
    type: str
    source_id: str
    hostname: str
    channel_count: int
    rate_hz: float
    text: bool
    uid: str = ""
    labels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    published: Outlet | None = None

    @property
    def key(self) -> tuple[str, str]:
        """Tells apart the streams of one device."""
        return self.name, self.type

    @property
    def public_name(self) -> str:
        return without_addresses(self.name)


@dataclass(frozen=True, slots=True)
class Role:
    """Some channels of an outlet, and the stream that they are."""

    stream: Stream
    columns: tuple[int, ...]


def without_addresses(name: str) -> str:
    """Take the addresses out of a name, since a recording may be published."""
    return _PRIVATE.sub(r"\1", name).strip(" _-") or "unnamed"


def read_info(outlet: Any, full: bool = False) -> Info:
    """Take an outlet's metadata from pylsl's `StreamInfo`."""
    info = Info(
        outlet.name(),
        outlet.type(),
        outlet.source_id(),
        outlet.hostname(),
        outlet.channel_count(),
        outlet.nominal_srate(),
        outlet.channel_format() == STRING_FORMAT,
        outlet.uid(),
    )
    # Others' descriptions are optional, so one that is broken costs only the labels.
    with contextlib.suppress(ElementTree.ParseError, msgspec.DecodeError):
        root = ElementTree.fromstring(outlet.as_xml() if full else "<info/>")
        channels = root.findall("desc/channels/channel")
        labels = tuple(each.findtext("label") or each.findtext("name") or "" for each in channels)
        if len(labels) == info.channel_count and all(labels):
            info = replace(info, labels=labels)
        info = replace(info, units=tuple(each.findtext("unit") or "" for each in channels))
        if published := root.findtext(f"desc/{LSL_ELEMENT}"):
            info = replace(info, published=msgspec.json.decode(published, type=Outlet))
    return info


def is_emotibit(info: Info) -> bool:
    return _oscilloscope_tag(info) is not None


def _oscilloscope_tag(info: Info) -> Tag | None:
    """Users can edit the names. `EDA` and `HR` are anybody's, so those need the device's id."""
    if info.channel_count != 1 or info.text or info.published:
        return None
    named, typed = LSL_TAGS.get(info.name), _OSCILLOSCOPE_TYPES.get(info.type)
    if _EMOTIBIT_ID.search(info.source_id):
        return typed or named
    return typed if typed is named and info.name not in ("EDA", "HR") else None


def sender(info: Info) -> str:
    """Name the device behind the outlet, for programs that give each stream its own source id."""
    if info.published:
        return info.published.device
    if info.source_id == OPENBCI_SOURCE_ID:
        return "openbci"
    if (match := _RRSTREAMER.fullmatch(info.name)) and info.type == "Markers":
        return match[2]
    if (match := _POLAR_BLE.fullmatch(info.name)) and info.source_id == info.name:
        return match[1]
    return ""


def roles(info: Info, device: str, mapping: Mapping[str, str]) -> list[Role]:
    """Every channel gets a role, so that all are recorded. A mapping that does not fit is a ValueError."""
    everything = tuple(range(info.channel_count))
    if not mapping and info.name == "Muse" and info.type == "PPG" and info.channel_count == 3:
        mapping, info = MUSE_PPG, replace(info, units=())  # its declared unit is wrong
    chosen = {signal: _columns(info, channels) for signal, channels in mapping.items()}
    if not chosen:
        whole = _guess(info, device)
        if not (chosen := _by_label(info, whole.signal)):
            return [Role(whole, everything)]
    # `eeg` may cover a whole amplifier, one of whose channels is also something else.
    uses = Counter(column for signal, columns in chosen.items() if signal != "eeg" for column in columns)
    if twice := [column for column, count in uses.items() if count > 1]:
        raise ValueError(f"channel {twice[0]} is given twice")
    if info.text and (numeric := [signal for signal in chosen if signal not in TEXT_SIGNALS]):
        raise ValueError(f"it sends text, which cannot be {numeric[0]}")
    if rest := tuple(sorted(set(everything).difference(*chosen.values()))):
        chosen["markers" if info.text and "markers" not in chosen else _own_name(info)] = rest
    return [Role(_stream(info, device, signal, columns), columns) for signal, columns in chosen.items()]


def fits(info: Info, mapping: Mapping[str, str]) -> bool:
    try:
        return bool(mapping and roles(info, "", mapping))
    except ValueError:
        return False


def _guess(info: Info, device: str) -> Stream:
    everything = tuple(range(info.channel_count))
    if info.published:
        return info.published.stream.stream(device, info.public_name)
    if tag := _oscilloscope_tag(info):
        return replace(tag.stream(device), stamps="arrival", rate_hz=info.rate_hz)
    if (match := _RRSTREAMER.fullmatch(info.name)) and info.type == "Markers" and not info.text:
        signal, unit = ("hr", "bpm") if match[1] == "HR" else ("ibi", "ms")
        return replace(_stream(info, device, signal, everything), unit=unit)
    if info.source_id == OPENBCI_SOURCE_ID:  # its type is EEG whatever it sends
        return _stream(info, device, _own_name(info), everything)
    named = [_signal_called(each, info) for each in (info.name, info.type)]
    named.sort(key=lambda each: each in ("", "ppg_green"))  # a bare `PPG` names no colour
    guess = next((each for each in named if each and (each in TEXT_SIGNALS or not info.text)), None)
    return _stream(info, device, guess or ("markers" if info.text else _own_name(info)), everything)


def _signal_called(text: str, info: Info) -> str:
    """A name means what it means in a table, except that a fast `Pulse` or `State` is no rate or label."""
    name = parse_name(text)
    signal = signal_of(name)[0]
    spelt_out = name.key in (signal, "heartrate", "predictions")
    return "" if is_single(signal) and info.rate_hz > MAX_READING_HZ and not spelt_out else signal


def _by_label(info: Info, whole: str) -> dict[str, tuple[int, ...]]:
    """Give the channels of each signal, where their labels say more than that the stream is `whole`."""
    if info.text or info.published or whole in TEXT_SIGNALS or is_emotibit(info):
        return {}
    chosen: dict[str, tuple[int, ...]] = {}
    for column, label in enumerate(info.labels):
        if (signal := _signal_called(label, info)) and signal not in TEXT_SIGNALS:
            chosen[signal] = (*chosen.get(signal, ()), column)
    vague = whole in PPG_SIGNALS and not any("gr" in label.lower() for label in info.labels)
    if not chosen.keys() - {whole, "ppg_green" if vague else ""}:
        return {}
    if whole in ADDRESS_SIGNALS and whole not in chosen and whole not in PPG_SIGNALS:
        chosen[whole] = tuple(sorted(set(range(info.channel_count)).difference(*chosen.values())))
    return {signal: columns for signal, columns in chosen.items() if columns}


def _own_name(info: Info) -> str:
    name = slug(info.public_name)
    return f"{name}_other" if name in ADDRESS_SIGNALS else name


def _stream(info: Info, device: str, signal: str, columns: tuple[int, ...]) -> Stream:
    channels = tuple(info.labels[c] if info.labels else str(c) for c in columns)
    declared = info.units[columns[0]] if columns[0] < len(info.units) else ""
    return Stream(
        device,
        signal,
        channels=channels if info.labels or info.channel_count > 1 else (),
        unit=OPENBCI_UNITS.get(signal, "") if info.source_id == OPENBCI_SOURCE_ID else declared,
        rate_hz=info.rate_hz,
        # Unless told otherwise, liblsl stamps a sample when it is pushed.
        stamps="arrival" if (info.rate_hz or signal == "ibi") and signal not in TEXT_SIGNALS else "sample",
        origin=info.public_name,
    )


def _columns(info: Info, channels: str) -> tuple[int, ...]:
    """Read a choice of channels, which is written as `0`, `0,1,2`, `0-7` or as their labels."""
    labels = [label.casefold() for label in info.labels]
    columns: list[int] = []
    for word in map(str.strip, channels.split(",")):
        if match := re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", word):
            first, last = int(match[1]), int(match[2] or match[1])
        else:
            first = last = labels.index(word.casefold()) if word.casefold() in labels else info.channel_count
        if not first <= last < info.channel_count:
            named = f" ({', '.join(info.labels)})" if info.labels else ""
            raise ValueError(f"it has no channel {word}, only 0 to {info.channel_count - 1}{named}")
        columns += range(first, last + 1)
    return tuple(columns)
