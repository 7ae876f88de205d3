"""The detail behind a pairing's scores, for looking into. It is too large to be part of the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    device: str
    signal: str
    unit: str
    source: str
    """This names what made the curve, as a score's `scored` does."""
    t: Floats
    """The times are on the clock of the device under test."""
    v: NDArray[np.floating]
    """There is one value for each time, which is NaN where none is usable."""


@dataclass(frozen=True, slots=True, eq=False)
class MatchedEvents:
    """Beats, intervals, skin responses or labels, as the score counted them: matched, missed or false."""

    signal: str
    source: str
    reference_t: Floats
    """These are on the tested device's clock, with its delay added. A false event has NaN."""
    device_t: Floats
    """A missed event has NaN."""
    further: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """`epoch` is the start of the row that counted it. All but beats have each side's value too."""


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    device: str
    reference: str
    curves: list[Curve]
    """Each side's waveform (`ecg` or `ppg_*`), every scored quantity, all else that an algorithm returned,
    and `motion`: the size of the change in acceleration each second, in the sensor's own units."""
    events: list[MatchedEvents]
