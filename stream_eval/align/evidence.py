"""The series from which a clock can be found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from stream_eval.align.correlation import Waveform
from stream_eval.streams.series import Series

T = TypeVar("T")

MAX_SLIDE_S = 0.5  # A detector that moves to another part of each pulse changes its lag by less than this.
MAX_SLIP_S = 2.5  # Beat times that were rebuilt from intervals can slip by a few beats.


@dataclass(frozen=True, slots=True)
class Side(Generic[T]):
    """One side's evidence for the clock. A plan has it with nodes, and `bound` swaps in their series."""

    motion: tuple[T, ...] = ()
    beats: T | None = None
    pulse: T | None = None
    skin: T | None = None

    def parts(self) -> list[T]:
        return [*self.motion, *filter(None, (self.beats, self.pulse, self.skin))]

    def bound(self, series: Callable[[T], Series]) -> "Side[Series]":
        single = (series(node) if node else None for node in (self.beats, self.pulse, self.skin))
        return Side(tuple(map(series, self.motion)), *single)


@dataclass(frozen=True, slots=True)
class Hearts:
    device: Series
    reference: Series
    """These two are the beats of each side."""
    waveforms: tuple[Waveform, Waveform] | None
    """The device's pulse, if its beats were found in one, and what to correlate that with."""

    @property
    def basis(self) -> Literal["pulse", "beats"]:
        return "pulse" if self.waveforms else "beats"

    @property
    def lookahead_s(self) -> float:
        return max(self.device.lookahead_s, self.waveforms[0].series.lookahead_s if self.waveforms else 0.0)

    @property
    def rebuilt(self) -> bool:
        return self.device.rebuilt or self.reference.rebuilt

    @property
    def slide_s(self) -> float:
        """Gives how far the lag can move with no jump of a clock."""
        return MAX_SLIP_S if self.rebuilt else MAX_SLIDE_S


@dataclass(frozen=True, slots=True)
class Evidence:
    """Each kind of series is on both sides or on neither. Only a pulse may be on one side alone."""

    device: Side[Series]
    reference: Side[Series]

    def hearts(self) -> Hearts | None:
        device, reference = self.device, self.reference
        if not (device.beats and reference.beats):
            return None
        against = Waveform(reference.pulse) if reference.pulse else Waveform(reference.beats, of_beats=True)
        return Hearts(
            device.beats, reference.beats, (Waveform(device.pulse), against) if device.pulse else None
        )

    def skins(self) -> tuple[Waveform, Waveform] | None:
        device, reference = self.device.skin, self.reference.skin
        return (Waveform(device), Waveform(reference)) if device and reference else None
