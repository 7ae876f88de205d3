"""Skin responses as an EmotiBit reports them: an amplitude and a rise time, both stamped at the onset."""

import math
from collections.abc import Mapping

import numpy as np

from stream_eval.streams.series import Samples

USUAL_RISE_S = 1.5  # this stands in for a rise time that is missing
MAX_RISE_S = 10.0
SAME_RESPONSE_S = 0.2


class ReportedResponses:
    """Moves each reported response from its onset to its peak, where detected responses are stamped."""

    lookahead_s = SAME_RESPONSE_S

    def __init__(self) -> None:
        self.frontier = -math.inf
        self._onsets: list[tuple[float, float]] = []
        self._rises: list[tuple[float, float]] = []
        self._peaks: list[tuple[float, float]] = []

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        for name, waiting in (("scr_amplitude", self._onsets), ("scr_rise_time", self._rises)):
            if name in inputs:
                waiting.extend(zip(inputs[name].t.tolist(), inputs[name].v.tolist(), strict=True))
        return self._release(until - SAME_RESPONSE_S)

    def flush(self) -> Mapping[str, Samples]:
        return self._release(math.inf)

    def _release(self, until: float) -> dict[str, Samples]:
        for onset, amplitude in self._onsets:
            if onset <= until:
                own = (s for t, s in self._rises if abs(t - onset) < SAME_RESPONSE_S and 0 < s < MAX_RISE_S)
                self._peaks.append((onset + next(own, USUAL_RISE_S), amplitude))
        self._onsets = [each for each in self._onsets if each[0] > until]
        self._rises = [each for each in self._rises if each[0] > until - SAME_RESPONSE_S]
        due = sorted(each for each in self._peaks if each[0] <= until)
        self._peaks, self.frontier = [each for each in self._peaks if each[0] > until], until
        return {"scr": Samples(*np.array(due).reshape(-1, 2).T)}
