"""What is on LSL, what each stream seems to be, and the `live` command that would read them."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import numpy as np

from stream_eval.datasets.setup import RESERVED
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Notice
from stream_eval.formats.base import Context
from stream_eval.formats.ecg_channel import find_ecg
from stream_eval.formats.messages.lsl_roles import (
    OPENBCI_SOURCE_ID,
    Info,
    is_emotibit,
    read_info,
    roles,
    sender,
    without_addresses,
)
from stream_eval.network import liblsl
from stream_eval.network.address import UDP_PORT, live_command
from stream_eval.signals import PPG_SIGNALS, SIGNALS
from stream_eval.sources.link import Sighting
from stream_eval.sources.lsl.inlet import Inlet
from stream_eval.sources.lsl.source import SEARCH_S
from stream_eval.text import numbered

LISTEN_S = 1.5  # A Bluetooth bridge sends more than two bursts in this time.
HEARTBEAT_S = 8.5  # This time holds four of the windows in which an ECG is recognised.
MAX_LISTENERS = 64
BOARD_CHANNELS = (4, 8, 16)  # These are a Ganglion, a Cyton, and a Cyton with a Daisy.
GRAVITY_G = (0.7, 1.3)  # An accelerometer that is being worn usually feels this much.

MAX_NAME_CHARS = 36  # `live` takes 40, and a number may follow.
MAX_CHOICES = 8  # More commands than this help nobody.
REFERENCE_SIGNALS = frozenset(
    {"ecg", *PPG_SIGNALS, *(name for name, signal in SIGNALS.items() if signal.scored)}
)
NOTHING = (
    "No LSL streams were found. In the EmotiBit Oscilloscope, tick LSL in the output list. If the sender is "
    "another computer, it must be on this subnet or among KnownPeers in lsl_api.cfg, with the same "
    "SessionID, and firewalls must allow UDP 16571 and TCP and UDP 16572-16604."
)
NO_HEARTBEAT = "No heartbeat shows in what OpenBCI sends. Which channel, from 0, is the ECG?"
SEARCH_TOO = "To look for devices themselves, add --search emotibit, --search ble or --search brainflow."
READY = "To score and record them:"
OSCILLOSCOPE_UDP = f"udp://127.0.0.1:{UDP_PORT}"
NO_EMOTIBIT = (
    f"No EmotiBit is on LSL. Which device is under test? {OSCILLOSCOPE_UDP} is an EmotiBit on the "
    "Oscilloscope's UDP output."
)


@dataclass(frozen=True, slots=True)
class Found:
    """A stream on offer. Its `signals` are guessed, and its jitter is the SD of its stamps about its rate.

    `mapping` is what the samples show the stream to be, as an address would say it: `ecg=2`.
    """

    info: Info
    signals: tuple[str, ...]
    samples: int = 0
    rate_hz: float | None = None
    jitter_ms: float | None = None
    problem: str = ""
    mapping: str = ""


def survey(listen_s: float = LISTEN_S) -> list[Found]:
    """Finds every stream and listens to each. It blocks for 3 s, or 10 s with an OpenBCI board."""
    outlets = liblsl.load().resolve_streams(SEARCH_S)
    with ThreadPoolExecutor(MAX_LISTENERS) as pool:
        found = pool.map(lambda outlet: _listen(outlet, listen_s), outlets)
    return sorted(found, key=lambda each: (each.info.hostname, each.info.source_id, each.info.key))


def is_board(info: Info) -> bool:
    """Tells whether the stream is the OpenBCI GUI's time series."""
    return info.source_id == OPENBCI_SOURCE_ID and info.channel_count in BOARD_CHANNELS and not info.text


def _listen(outlet: Any, listen_s: float) -> Found:
    info, events, problem = read_info(outlet), [], ""
    try:
        inlet = Inlet(outlet)
        info, inlet.roles = inlet.info, roles(inlet.info, "", {})[:1]
        inlet.pull()  # This starts the clock probes.
        time.sleep(max(listen_s, HEARTBEAT_S) if is_board(info) else listen_s)
        events = inlet.pull(hurry=True)
    except RuntimeError:
        problem = "It cannot be opened: it has closed, or a firewall blocks TCP."
    problem = " ".join(event.text for event in events if isinstance(event, Notice)) or problem
    signals = tuple(role.stream.signal for role in roles(info, "", {}))
    chunks = [event for event in events if isinstance(event, Chunk)]
    t = np.concatenate([np.empty(0), *(each.t for each in chunks)])
    mapping = ""
    if info.source_id == OPENBCI_SOURCE_ID and chunks and not info.text:
        mapping = _openbci_mapping(info, np.concatenate([each.v for each in chunks]))
    signals = (mapping.partition("=")[0],) if mapping else signals
    return Found(info, signals, len(t), *_pace(t, info), problem, mapping)


def _pace(t: Floats, info: Info) -> tuple[float | None, float | None]:
    """Gives the rate in Hz, and the jitter in ms."""
    if len(t) < 3 or t[-1] <= t[0]:
        return None, None
    # Bursts are measured from end to end: a line through all of their stamps has the wrong slope.
    waits_s = np.diff(t)
    ends = np.append(np.flatnonzero(waits_s > waits_s.mean() / 2), len(t) - 1)
    period_s = (t[-1] - t[ends[0]]) / (len(t) - 1 - ends[0])
    jitter_ms = 1000 * float(np.std(t - period_s * np.arange(len(t)))) if info.rate_hz else None
    return float(1 / period_s) if period_s > 0 else None, jitter_ms


def _openbci_mapping(info: Info, values: Floats) -> str:
    """The GUI calls all its outlets EEG, so only their samples can tell what they are."""
    if is_board(info):
        channel, _ = find_ecg([values], info.channel_count, info.rate_hz, Context(), info.name)
        return "" if channel is None else f"ecg={channel}"
    felt_g = np.linalg.norm(values[values.any(axis=1)], axis=1)  # Rows between two readings may be zeros.
    if info.channel_count == 3 and len(felt_g) and GRAVITY_G[0] < np.median(felt_g) < GRAVITY_G[1]:
        return "acc=0,1,2"
    return ""


@dataclass(frozen=True, slots=True)
class Choice:
    """A set-up: the addresses of the device and of each reference, and the names of the streams left out."""

    device: str
    references: Mapping[str, list[str]] = field(default_factory=dict)
    unused: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        return live_command(self.device, self.references)


def choose(found: Sequence[Found]) -> tuple[str, list[Choice]]:
    """Gives a question and the set-ups that answer it. With one sensible set-up, the question is empty."""
    if not found:
        raise InputError(NOTHING)
    tested, others = _by_sender(found)
    # An Oscilloscope that has switched devices leaves the old outlets on offer, and silent.
    devices = [group for group in tested if any(each.samples for each in group)] or tested
    if len(devices) == 1:
        choices = _guesses_at_the_ecg(devices[0], others, found)
        return (NO_HEARTBEAT, choices) if choices else ("", [_choice(devices[0], others, found)])
    if devices:
        choices = [_choice(device, others, found) for device in devices]
        return "There are several EmotiBits on LSL. Which is under test?", choices[:MAX_CHOICES]
    choices = [
        _choice(group, [other for other in others if other is not group], found)
        for group in others
        if group[0].info.source_id != OPENBCI_SOURCE_ID
    ]
    return NO_EMOTIBIT, [*choices, *references_among(found, [OSCILLOSCOPE_UDP])][:MAX_CHOICES]


def references_among(found: Sequence[Found], devices: Sequence[str]) -> list[Choice]:
    """Gives each of these devices, which are not on LSL, a set-up with the references that are."""
    _, others = _by_sender(found)
    choices = _guesses_at_the_ecg([], others, found) or [_choice([], others, found)]
    return [replace(choice, device=device) for device in devices for choice in choices]


def _by_sender(found: Sequence[Found]) -> tuple[list[list[Found]], list[list[Found]]]:
    """Groups the streams by sender, and gives the groups that could be under test, then the others."""
    by_sender: dict[tuple[str, str], list[Found]] = defaultdict(list)
    for each in found:
        info = each.info
        bridged = "" if info.published else sender(info)
        by_sender[info.hostname, bridged or info.source_id or info.name].append(each)
    for group in by_sender.values():
        if len({each.info.key for each in group}) < len(group):
            raise InputError(
                f"Two senders on {group[0].info.hostname} offer streams of the same name and source id "
                f"({group[0].info.source_id}), so they cannot be told apart. Stop or rename one."
            )
    tested = [group for group in by_sender.values() if any(map(_under_test, group))]
    return tested, [group for group in by_sender.values() if group not in tested]


def _guesses_at_the_ecg(
    device: list[Found], others: list[list[Found]], found: Sequence[Found]
) -> list[Choice]:
    """Gives a set-up for each channel of a board that showed no heartbeat, if there is such a board."""
    for group in others:
        boards = [each for each in group if is_board(each.info)]
        if boards and not any(each.mapping for each in boards):
            guesses = [
                (each, n) for n in range(MAX_CHOICES) for each in boards if n < each.info.channel_count
            ]
            return [_choice(device, others, found, guess) for guess in guesses[:MAX_CHOICES]]
    return []


def _choice(
    device: list[Found],
    others: list[list[Found]],
    found: Sequence[Found],
    ecg: tuple[Found, int] | None = None,
) -> Choice:
    """`ecg` is the outlet and channel to suppose, where a board's samples did not tell."""
    references: dict[str, list[str]] = {}
    used = list(device)
    for group in others:
        info, addresses = group[0].info, []
        if info.source_id == OPENBCI_SOURCE_ID:
            for each, mapping in _openbci_outlets(group, ecg):
                addresses.append(_address([each], found, mapping))
                used.append(each)
        elif info.published or any(REFERENCE_SIGNALS.intersection(each.signals) for each in group):
            addresses.append(_address(group, found))
            used += group
        if addresses:
            references[free_name(sender(info) or info.name, references)] = addresses
    unused = tuple(each.info.name for each in found if each not in used)
    return Choice(_address(device, found) if device else "", references, unused)


def _openbci_outlets(group: list[Found], ecg: tuple[Found, int] | None) -> list[tuple[Found, str]]:
    """Picks an outlet and a mapping for the ECG and for the accelerometer. The GUI may send each twice."""
    by_signal = {each.signals[0]: (each, each.mapping) for each in reversed(group) if each.mapping}
    if ecg and ecg[0] in group:
        by_signal["ecg"] = (ecg[0], f"ecg={ecg[1]}")
    elif "ecg" not in by_signal and (boards := [each for each in group if is_board(each.info)]):
        by_signal["ecg"] = (boards[0], "ecg=0")
    return [by_signal[signal] for signal in ("ecg", "acc") if signal in by_signal]


def free_name(title: str, taken: Iterable[str]) -> str:
    """Gives a name for a reference that `live` accepts."""
    words = re.findall("[a-z0-9]+", without_addresses(title).lower())
    names = numbered("-".join(words)[:MAX_NAME_CHARS] or "reference")
    return next(name for name in names if name not in (*taken, *RESERVED, "emotibit", "wearable"))


def _under_test(each: Found) -> bool:
    return each.info.published.under_test if each.info.published else is_emotibit(each.info)


def _address(group: list[Found], found: Sequence[Found], options: str = "") -> str:
    """Gives the shortest address that selects these streams and no others."""
    info, names = group[0].info, sorted({each.info.name for each in group})
    rest = [each.info for each in found if each not in group]
    one_id = bool(info.source_id) and all(each.info.source_id == info.source_id for each in group)
    query = []
    if one_id and (len(group) > 1 or _under_test(group[0]) or info.published):
        names = []
    if one_id and (not names or any(other.name in names for other in rest)):
        query.append(f"source_id={quote(info.source_id, safe='')}")
        rest = [other for other in rest if other.source_id == info.source_id]
    if any(not names or other.name in names for other in rest):
        query.append(f"hostname={quote(info.hostname, safe='')}")
    if options:
        query.append(options)
    location = ",".join(quote(name, safe="") for name in names)
    return f"lsl://{location}{'?' if query else ''}{'&'.join(query)}"


def advise(found: Sequence[Found], sightings: Sequence[Sighting], searched: bool) -> tuple[str, list[str]]:
    """Gives a sentence, and the commands that it leads to."""
    usable = [each for each in sightings if not each.problem]
    emotibits = [each.address for each in usable if each.name == "emotibit"]
    others = [each for each in usable if each.name != "emotibit"]
    try:
        advice, choices = ("", references_among(found, emotibits)) if emotibits else choose(found)
    except InputError as error:
        advice, choices = str(error), []
    if not found and not emotibits:
        advice = "Nothing is on LSL." if searched else f"{advice} {SEARCH_TOO}"
    if others:  # A scan also sees other people's straps, so each gets a command of its own.
        if not choices:
            advice, choices = "With an EmotiBit's address in place of IP:", [Choice("emotibit://IP")]
        choices = [
            replace(one, references={**one.references, free_name(each.name, one.references): [each.address]})
            for one in choices
            for each in others
        ]
    advice = advice or ("There are several ways to set up. Choose yours:" if len(choices) > 1 else READY)
    return advice, [each.command for each in choices[:MAX_CHOICES]]
