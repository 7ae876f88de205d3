"""The simulated person whom all the emulated devices measure, in real time."""

import time

import numpy as np

from stream_eval.events import Chunk, Floats
from stream_eval.sources.simulated import STANDARD_GRAVITY, Scenario, simulate


class Wearer:
    """All times are seconds since the wearer was made."""

    def __init__(self, duration_s: float, seed: int = 0) -> None:
        # The links bring their own delays and clocks, so the simulator adds none.
        scenario = Scenario(
            seed=seed,
            duration_s=duration_s,
            start=0.0,
            labels=False,
            skin_reference=True,
            offset_s=0,
            drift_ppm=0,
            jitter_s=0,
        )
        simulation = simulate(scenario)
        self.duration_s, self.emotibit, self.beats = duration_s, simulation.device, simulation.truth.beats
        self.reference = {each.stream.signal: each for each in simulation.reference}
        self._started = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._started

    def ecg_uv(self, t: Floats) -> Floats:
        return _at(self.reference["ecg"], t)[:, 0]

    def acc_g(self, t: Floats) -> Floats:
        return _at(self.reference["acc"], t) / STANDARD_GRAVITY


def _at(whole: Chunk, t: Floats) -> Floats:
    """Only the samples near `t` are handed to numpy, which would copy all the others."""
    first, last = whole.t.searchsorted(t[[0, -1]]) if len(t) else (0, 0)
    near = whole[max(0, first - 1) : last + 1]
    return np.column_stack([np.interp(t, near.t, channel) for channel in near.v.T])
