"""The vocabulary: everything the evaluator is ever told. All of it is immutable and can be journalled."""

from collections.abc import MutableSequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.signals import TEXT_SIGNALS

Floats: TypeAlias = NDArray[np.float64]
AlignChoice: TypeAlias = Literal["auto", "none"]
NotesChoice: TypeAlias = Literal["auto", "readings", "spo2", "hr", "text"]

OPERATOR = "operator"  # the device that carries typed notes, labels and procedure steps
DEVICE = "device"  # what results call the device's own output
BUILT_IN = "built-in"  # as the name of an algorithm: our own stages, scored beside the device's output


class ProcedureMark(IntEnum):
    """The values of the operator's `procedure` signal. They are stored, so the numbers never change."""

    STARTED = 0
    FINISHED = 1
    PAUSED = 2
    RESUMED = 3
    SKIPPED = 4
    """The step that is under way was cut short."""
    REPEATED = 5
    """The step that is under way starts again."""


@dataclass(frozen=True, slots=True)
class Stream:
    """One signal of one device. Every chunk of a stream carries an equal `Stream`.

    Values are in `unit`, or with none in the unit that `signals` lists. `ibi` is stamped at the beat that
    ends it, `scr` holds each response's amplitude at its peak, and of `beats` only the time counts. `ecg`
    and `ppg_*` are read from their first channel. A label holds until the next one, and the empty label
    means unlabelled.
    """

    device: str
    signal: str
    part: str = ""
    """Tells apart streams of one signal, such as the axes `x`, `y` and `z` sent separately."""
    channels: tuple[str, ...] = ()
    unit: str = ""
    rate_hz: float = 0.0
    """Nominal rate; 0 where it is irregular or not declared."""
    stamps: Literal["sample", "arrival"] = "sample"
    """`arrival`: stamped on receipt, perhaps in bursts. Waveforms and `ibi` are then retimed."""
    clock: Literal["unix", "own", "shared"] = "unix"
    """`own`: seconds from an unknown origin. `shared`: the very clock of the device under test."""
    per_beat: bool = False
    """An `hr` stream with one row per heartbeat, which is therefore a list of beats too."""
    annotated: bool = False
    """Beats marked by people: as a reference they are trusted however irregular they are."""
    algorithm: str = ""
    """The user's algorithm or predictions file that produced this stream from the device's data."""
    origin: str = ""
    """The source's own name for it, such as an EmotiBit tag or an LSL stream name."""
    window_s: float = 0.0
    """The length of the windows in which `algorithm` was run; 0 if it was not run here."""
    all_day: bool = False
    """It comes from a watch's all-day log, so the run is as long as the other side's recording."""

    @property
    def name(self) -> str:
        """Gives a name that is unique within a run."""
        return "/".join(filter(None, (self.device, self.algorithm, self.signal, self.part)))


@dataclass(frozen=True, slots=True, eq=False)
class Chunk:
    """Consecutive samples of one stream. An empty chunk announces a stream that is worth waiting for."""

    stream: Stream
    t: Floats
    """The times are seconds on the stream's clock, with the shape (n,)."""
    v: NDArray[Any]
    """The values have the shape (n, channels). They are floats, or `str` objects for text."""
    raw_t: Floats | None = None
    """The stamps as received, where `t` was derived from them. In an algorithm's output, the end of the
    window that gave each value."""

    @property
    def lookahead_s(self) -> Floats | None:
        """Gives how much data after its own stamp each value of an algorithm had, if that is known."""
        return self.raw_t - self.t if self.stream.window_s and self.raw_t is not None else None

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Chunk":
        return Chunk(
            self.stream, self.t[rows], self.v[rows], None if self.raw_t is None else self.raw_t[rows]
        )


def chunk(stream: Stream, t: Any = (), v: Any = None) -> Chunk:
    """Builds a chunk from any array-likes. With no `v` the values are ones, as for beats."""
    times = np.asarray(t, dtype=np.float64)
    values = np.ones(len(times)) if v is None else v
    block = np.asarray(values, dtype=object if stream.signal in TEXT_SIGNALS else np.float64)
    return Chunk(stream, times, block[:, None] if block.ndim == 1 else block)


@dataclass(frozen=True, slots=True)
class Gap:
    """The source knows that it lost this many samples of a stream."""

    stream: Stream
    lost: int


@dataclass(frozen=True, slots=True)
class Progress:
    """The stream has nothing more up to `t`, so nobody need wait for it."""

    stream: Stream
    t: float


@dataclass(frozen=True, slots=True)
class End:
    """The stream is over."""

    stream: Stream


@dataclass(frozen=True, slots=True)
class Tick:
    """The wall clock of a live run, in Unix seconds. Stalls and waits are measured in ticks alone."""

    wall: float


@dataclass(frozen=True, slots=True)
class Notice:
    """Something the user should know. `device` is the one it concerns, if any."""

    text: str
    level: Literal["info", "warning", "error"] = "info"
    device: str = ""
    code: str = ""
    """The code names the kind of notice, such as `clock-step`. Programs match on it, never on the text."""
    withdraws: tuple[str, ...] = ()
    """For each of these codes, the device's latest notice of that kind has stopped being true. A notice
    with no text does nothing else, and is never listed."""

    def withdraw_from(self, notices: "MutableSequence[Notice]", but: str = "") -> None:
        """Removes the notices that this one withdraws, except those with the code `but`."""
        for code in self.withdraws:
            places = [n for n, each in enumerate(notices) if (each.device, each.code) == (self.device, code)]
            if places and code != but:
                del notices[places[-1]]


@dataclass(frozen=True, slots=True)
class Packets:
    """Whole raw EmotiBit lines, each ending in a newline. Recorded, not scored."""

    device: str
    lines: bytes


@dataclass(frozen=True, slots=True)
class Mark:
    """A fact about a stream that is kept for the record and changes no score.

    `value` is the number of samples for `late`, and for `correction` the seconds added to raw stamps.
    """

    stream: Stream
    kind: Literal["late", "stalled", "resumed", "correction"]
    value: float = 0.0


@dataclass(frozen=True, slots=True)
class Cost:
    """Compute time that a user's algorithm has taken so far."""

    algorithm: str
    compute_s: float
    calls: int
    failures: int
    code: str = ""
    """A digest of its source file, which tells apart algorithms of one name."""


Event: TypeAlias = Chunk | Gap | Progress | End | Tick | Notice | Packets | Mark | Cost


@dataclass(frozen=True, slots=True)
class Settings:
    """All that a result depends on besides the events."""

    device: str = "emotibit"
    """The device under test. Every other device is a reference."""
    align: AlignChoice = "auto"
    offset_s: float | None = None
    """A clock offset that the user vouches for: the reference's timestamp minus the device's."""
    offsets_s: tuple[tuple[str, float], ...] = ()
    """These offsets hold only for the references that they name."""
    max_lag_s: float = 30.0
    notes: NotesChoice = "auto"
    """Bare numbers in the notes are readings of this. With `auto` they are none, and with `readings`
    their values tell whether of SpO2 or of heart rate."""
    notes_reference: str = "notes"
    """The name of the reference device that those readings come from."""
    algorithms: tuple[str, ...] = ()
    """The names of the algorithms under test. The first that yields a quantity is the one reported."""
    from_s: float | None = None
    to_s: float | None = None
    """The span to score, in seconds from the device's first sample."""
    epoch_s: float | None = None
    """The length of an epoch, in place of each signal's own. HRV keeps its windows."""
    hrv_window_s: float | None = None
    hrv_cleaning: bool = True
