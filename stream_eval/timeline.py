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
    """What made it, as in a score's `scored`: `device`, a built-in algorithm or a user's."""
    t: Floats
    """On the clock of the device under test."""
    v: NDArray[np.floating]
    """Shape (n,). NaN where there is no usable value."""


@dataclass(frozen=True, slots=True, eq=False)
class MatchedEvents:
    """Beats, intervals, skin responses or labels, as the score counted them: matched, missed or false."""

    signal: str
    source: str
    reference_t: Floats
    """On the clock of the device under test, with the device's delay added. NaN for a false one."""
    device_t: Floats
    """NaN for a missed one."""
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
