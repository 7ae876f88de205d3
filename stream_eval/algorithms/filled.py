"""An ECG's beats, completed from the same device's list of intervals where the ECG has a hole.

A strap sends intervals at once, but may take half a minute to start its ECG, and again after each dropout.
The list is timed only by its arrival. So once the ECG is back, both show the same heartbeats for a while, and
those tell how far to move the list. If they do not tell that clearly, the hole stays.
"""

import math
from collections.abc import Mapping

import numpy as np

from stream_eval.algorithms.rhythm import MAX_INTERVAL_S, SKIPPED, STATED
from stream_eval.events import Floats
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.series import Samples, nearest

MAX_SHIFT_S = 2.5  # A list that is sent once a second is never later than this.
MAX_SLIP_S = 0.5  # Its retimed beats are never further than this from where their intervals put them.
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
            shift_s = _shift_s(t[k : t.searchsorted(t[k] + MATCH_S)], listed)
            inside = (listed.t > before[k]) & (listed.t + shift_s < t[k] - BEAT_INTERVAL_S[0])
            moved = _summed_back(listed.t[inside] + shift_s, listed.v[inside, STATED])
            later = moved > before[k] + BEAT_INTERVAL_S[0]
            fills.append(Samples(moved[later], listed.v[inside][later]))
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


def _summed_back(t: Floats, intervals_s: Floats) -> Floats:
    """A list's first times rest on few arrivals, so each is found from the next by the interval between."""
    elapsed_s = np.diff(t)
    spans_s = np.where(elapsed_s < SKIPPED * intervals_s[1:], intervals_s[1:], elapsed_s)
    summed: Floats = t[-1:] - np.append(spans_s[::-1].cumsum()[::-1], 0)
    return summed.clip(t - MAX_SLIP_S, t + MAX_SLIP_S)


def _shift_s(beats: Floats, listed: Samples) -> float:
    """What moves the listed beats onto these, or NaN if no one shift does."""
    middle, fits = beats[len(beats) // 2], []
    for t in listed.t[np.abs(listed.t - middle) < MAX_SHIFT_S]:
        rows = nearest(listed.t, beats - middle + t)
        errors_s = np.abs(np.diff(beats) - listed.v[rows[1:], STATED])
        fits.append((errors_s, (beats - listed.t[rows])[:3]))  # The nearest to the hole tell its shift.
    if len(beats) < MIN_MATCHED or len(fits) < 2:
        return math.nan
    (error_s, shift_s), (rival_s, _), *_ = sorted((np.median(e), np.median(s)) for e, s in fits)
    return float(shift_s) if error_s < min(MAX_ERROR_S, rival_s / MARGIN) else math.nan
