"""What is on LSL, and what each stream seems to be."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_eval.events import Chunk, Floats, Notice
from stream_eval.formats.base import Context
from stream_eval.formats.ecg_channel import find_ecg
from stream_eval.formats.messages.lsl_roles import OPENBCI_SOURCE_ID, Info, read_info, roles
from stream_eval.network import liblsl
from stream_eval.sources.lsl.inlet import Inlet
from stream_eval.sources.lsl.source import SEARCH_S

LISTEN_S = 1.5  # This holds more than two bursts of a Bluetooth bridge.
HEARTBEAT_S = 8.5  # This holds four of the windows in which an ECG is recognised.
MAX_LISTENERS = 64
BOARD_CHANNELS = (4, 8, 16)  # These are a Ganglion, a Cyton, and a Cyton with a Daisy.
GRAVITY_G = (0.7, 1.3)  # An accelerometer that is being worn usually feels this much.


@dataclass(frozen=True, slots=True)
class Found:
    """`signals` are guessed. The jitter is the standard deviation of the stamps about the measured rate.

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
    """Find every stream and listen to each. It blocks for 3 s, or 10 s with an OpenBCI board."""
    outlets = liblsl.load().resolve_streams(SEARCH_S)
    with ThreadPoolExecutor(MAX_LISTENERS) as pool:
        found = pool.map(lambda outlet: _listen(outlet, listen_s), outlets)
    return sorted(found, key=lambda each: (each.info.hostname, each.info.source_id, each.info.key))


def is_board(info: Info) -> bool:
    """Whether it is the OpenBCI GUI's time series."""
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
    """The rate in Hz, and the jitter in ms."""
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
