"""An ECG's beats, completed from the same device's list of intervals where the ECG has a hole.

A strap sends intervals at once, but may take half a minute to start its ECG, and again after each dropout.
The list is timed only by its arrival. So once the ECG is back, both show the same heartbeats for a while, and
those tie the list to the ECG's clock. From there its intervals are summed backwards. If the beats match in no
one clear way, the hole stays.
"""

import math
from collections.abc import Mapping

import numpy as np

from stream_eval.algorithms.rhythm import MAX_INTERVAL_S, STATED
from stream_eval.events import Floats
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.series import Samples, nearest

MAX_SHIFT_S = 2.5  # A list that is sent once a second is never later than this.
MAX_SLIP = 0.7  # Its arrivals scatter over this share of an interval, and a missing one moves them by more.
MATCH_S, MIN_MATCHED = 12.0, 8  # So much of the ECG is matched with the list, and must have so many beats.
MAX_ERROR_S = 0.01  # Two measurements of one interval agree more closely than this.
MARGIN = 2.0  # Any other shift must fit this many times worse.


class FilledBeats:
    lookahead_s = 0.0

    def __init__(self) -> None:
        self.frontier = self._last_t = -math.inf
        self._listed = self._waiting = Samples(np.empty(0), np.empty((0, 2)))

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        (t, v), listed = _joined(self._waiting, inputs["beats"]), _joined(self._listed, inputs["listed"])
        before, due, fills = np.concatenate([[self._last_t], t]), len(t), []
        for k in np.flatnonzero(np.diff(before) > MAX_INTERVAL_S):
            if not ((listed.t > before[k]) & (listed.t < t[k] - MAX_SHIFT_S)).any():
                continue
            if until < t[k] + MATCH_S + 2 * MAX_SHIFT_S:
                due = int(k)
                break
            rows = (listed.t > before[k]) & (listed.t < t[k] + MATCH_S + 2 * MAX_SHIFT_S)
            moved = _moved(Samples(listed.t[rows], listed.v[rows]), t[k : t.searchsorted(t[k] + MATCH_S)])
            inside = (moved > before[k] + BEAT_INTERVAL_S[0]) & (moved < t[k] - BEAT_INTERVAL_S[0])
            fills.append(Samples(moved[inside], listed.v[rows][inside]))
        self._last_t, self._waiting = float(before[due]), Samples(t[due:], v[due:])
        self._listed = Samples(listed.t[listed.t > self._last_t], listed.v[listed.t > self._last_t])
        self.frontier = max(self._last_t, self._listed.t.min(initial=until) - 2 * MAX_SHIFT_S)
        return {"beats": _joined(Samples(t[:due], v[:due]), *fills)}

    def flush(self) -> Mapping[str, Samples]:
        nothing = Samples(np.empty(0), np.empty((0, 2)))
        return self.push({"beats": nothing, "listed": nothing}, math.inf)


def _joined(*parts: Samples) -> Samples:
    t, v = np.concatenate([each.t for each in parts]), np.vstack([each.v.reshape(-1, 2) for each in parts])
    order = t.argsort()
    return Samples(t[order], v[order])


def _moved(listed: Samples, beats: Floats) -> Floats:
    """The listed beats' times on the clock of these later beats, and NaN where they are in doubt."""
    summed, middle = listed.v[:, STATED].cumsum(), beats[len(beats) // 2]
    fits = []
    for row in np.flatnonzero(np.abs(listed.t - middle) < MAX_SHIFT_S):
        shifts_s = beats - summed[nearest(summed, beats - middle + summed[row])]
        fits.append((np.median(np.abs(np.diff(shifts_s))), np.median(shifts_s), row))
    fits.sort()
    if len(beats) < MIN_MATCHED or len(fits) < 2 or fits[0][0] >= min(MAX_ERROR_S, fits[1][0] / MARGIN):
        return np.full(len(summed), np.nan)
    _, shift_s, row = fits[0]
    # Where the sum of the intervals parts from their arrivals, some are missing, so earlier times are lost.
    slips_s = (summed - listed.t)[: row + 1]
    parted = np.abs(slips_s - slips_s[-1]) > MAX_SLIP * np.median(listed.v[:, STATED])
    return np.where(np.arange(len(summed)) > np.flatnonzero(parted).max(initial=-1), summed + shift_s, np.nan)
