"""Decides which movements to believe: beside each other, and then beside the heart.

Taps can be made on one device at a time, or be paired with the wrong set. A lock on the heart has gone on
predicting beats. So where the two disagree the heart wins, and where they agree the movements tell the
clock's offset from the beats' delay.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_eval.align.clock import Clock, Measurement
from stream_eval.align.intervals import SAME_LAG_S
from stream_eval.align.lags import DELAYS_S
from stream_eval.align.motion import HALF_STRIDE_S, WINDOW_S, Match

SAME_DELAY_S = 0.25  # If two movements imply delays further apart than this, one of them is wrong.


class MotionTracker:
    """Follows the clock by movement alone."""

    def __init__(self, matches: Sequence[Match] = ()) -> None:
        self.clock = Clock(walk_s=0.0)
        self.matches: list[Match] = []
        """The movements that are in the clock, one for each of its measurements."""
        self._dissent: Match | None = None
        for match in matches:
            self.take(match)

    def take(self, match: Match) -> None:
        last = self.matches[-1] if self.matches else None
        if last and match.t - last.t < WINDOW_S / 3 and (last.taps or not match.taps):
            # This is the same movement again, perhaps with more of its taps in view.
            if len(match.taps) > len(last.taps) and abs(match.lag_s - last.lag_s) < HALF_STRIDE_S:
                self.matches[-1] = replace(last, taps=match.taps)
            return
        measured = Measurement(match.t, match.lag_s, match.sd_s)
        anew = bool(self.clock.miss_s(measured, SAME_LAG_S))
        if anew and not match.taps:
            # Ordinary movement overrules the model only when a second one says the same.
            if self._dissent is None or abs(match.lag_s - self._dissent.lag_s) >= HALF_STRIDE_S:
                self._dissent = match
            if match.t - self._dissent.t <= WINDOW_S:
                return
        self._dissent = None
        self.matches.append(match)
        self.clock.add(measured._replace(anew=anew))


class Weighed(NamedTuple):
    believed: list[Match]
    outvoted_s: float
    """The worst of the other movements disagreed by this much."""
    t: Sequence[float] = (0.0,)
    delays_s: Sequence[float] = (0.0,)
    """These are the times of the best of the believed movements, and the delay of the beats at each."""

    def delay_s(self, t: float) -> float:
        return float(np.interp(t, self.t, self.delays_s))


def weigh(heart: Clock, matches: Sequence[Match]) -> Weighed:
    """Believes the movements that imply one delay of the beats, if they are a majority."""
    expected = [heart.at(m.t, max(0, bisect(heart.measurements, (m.t,)) - 1)) for m in matches]
    delays_s = np.array([m.lag_s - each.offset_s for m, each in zip(matches, expected, strict=True)])
    sds_s = np.array([each.sd_s for each in expected])
    possible = (DELAYS_S[0] <= delays_s) & (delays_s <= DELAYS_S[1])
    if not possible.any():
        return Weighed([], float(np.abs(delays_s).max(initial=0)))
    # Far from any beat that fitted, the heart's lag is too uncertain to give a delay.
    close = possible & (sds_s <= max(SAME_LAG_S, sds_s[possible].min()))
    usual_s = np.sort(delays_s[close])[close.sum() // 2]
    agree = np.abs(delays_s - usual_s) < SAME_DELAY_S + 3 * sds_s
    outvoted_s = float(np.abs(delays_s - usual_s)[~agree].max(initial=0))
    if 2 * agree.sum() <= possible.sum():
        return Weighed([], outvoted_s)
    believed = [match for match, kept in zip(matches, agree, strict=True) if kept]
    tapped = [k for k in np.flatnonzero(agree & close).tolist() if matches[k].taps]
    if not tapped:
        return Weighed(believed, outvoted_s, delays_s=[float(usual_s)])
    return Weighed(believed, outvoted_s, [matches[k].t for k in tapped], delays_s[tapped].tolist())


def unrivalled(matches: Sequence[Match]) -> list[Match]:
    """Leaves out movements that claim the same movement of the reference, since they cannot both be right."""
    ordered = sorted(matches, key=lambda match: match.t + match.lag_s)
    rivals = {
        match
        for a, b in pairwise(ordered)
        if b.t + b.lag_s - a.t - a.lag_s < WINDOW_S / 6 < abs(a.lag_s - b.lag_s)
        for match in (a, b)
    }
    return [match for match in matches if match not in rivals]
