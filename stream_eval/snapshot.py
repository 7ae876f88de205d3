"""What a display is given of a run that is going on. None of it is stored."""

from msgspec import Struct

from stream_eval.events import Floats, Notice
from stream_eval.results import Epochs, LabelScore, StreamSummary, TrackEntry, Update


class StreamView(Struct, frozen=True):
    summary: StreamSummary
    age_s: float | None
    """Wall time since its last sample, in a live run."""
    stalled: bool
    quality: float | None
    """Share of recent beats that are plausible, for streams that beats come from."""
    trace: tuple[Floats, Floats] | None = None
    """Times and values of the last few seconds of an ECG, a PPG or EDA."""


class PairingView(Struct, frozen=True, kw_only=True):
    reference: str
    clock: TrackEntry | None
    advice: str
    """This says what the person can do to get a lock, and is empty if nothing is needed."""
    update: Update | None
    curves: dict[str, Epochs]
    """The last few minutes of each quantity."""
    labels: LabelScore | None


SHOWN_NOTICES = 50  # a snapshot has this many of the latest notices


class Snapshot(Struct, frozen=True):
    """The present state of a run, for display."""

    device: str
    streams: list[StreamView]
    pairings: list[PairingView]
    notices: list[Notice]
