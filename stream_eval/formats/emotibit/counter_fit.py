"""Fits the host's time to an EmotiBit's counter, with a Kalman filter and smoother of offset and drift.

Some counters are as good as their crystal. Others lose ticks under load, and run up to 3% slow. A sync
that the fit does not expect is a stray. It counts only once the next sync agrees with it.
"""

import math

from stream_eval.align.kalman import Estimate, smoothed
from stream_eval.formats.emotibit.sync import MAX_TRIP_S, Sync

CRYSTAL_SD = 150e-6  # this standard deviation is ample for a cheap crystal's drift
COUNTER_SD = 0.03  # the drift has this standard deviation before anything is known
MAX_DRIFT = 0.06  # this covers a counter that is 5% slow, with a margin
WARMING = 1e-7  # a crystal gains this drift per root second, which is some 6 ppm in an hour
LOST_TICKS = 0.1  # a real counter that is 3% slow strays from its line by 3 ms per root second
LOAD_WANDER, LOAD_CHANGE = 5e-4, 0.5  # load changes the drift by these shares: per root second, and at most
LEAP_S = 0.25  # a smaller leap of the host's clock is followed, not taken out
JITTER_S = 0.03  # the host's clock jitters, since it ticks every 16 ms on Windows
SIGMAS = 4.0
MIN_SPACING_S = 1.0  # requests are 5 s apart, so a sync any sooner is one that has been read before


def _carried(state: Estimate, at_s: float) -> Estimate:
    loss = 0.0 if _is_crystal(state) else state.drift
    return state.carried_to(at_s, LOST_TICKS * loss, math.hypot(WARMING, LOAD_WANDER * loss))


def _is_crystal(state: Estimate) -> bool:
    """Return whether a crystal is the likelier kind of counter."""
    total = state.dd + CRYSTAL_SD**2
    return state.drift**2 <= total * max(0.0, math.log(COUNTER_SD**2 / total))


def _with_crystal(state: Estimate) -> Estimate:
    """Take in that the counter is as good as a crystal, if it seems to be."""
    if not _is_crystal(state):
        return state
    at_s, offset_s, drift, oo, od, dd = state
    total = dd + CRYSTAL_SD**2
    pull, kept = -drift / total, CRYSTAL_SD**2 / total
    return Estimate(at_s, offset_s + od * pull, drift * kept, oo - od * od / total, od * kept, dd * kept)


class CounterFit:
    """Fits one unbroken run of the counter. `earlier` is the same device's fit before a break."""

    def __init__(self, earlier: "CounterFit | None" = None) -> None:
        self.count = 0
        """The fit rests on this many syncs."""
        self.first_s = math.nan
        self.leaps_s: float = earlier.leaps_s if earlier else 0.0
        """This is the sum of the leaps of the host's clock, which are left out of every offset here."""
        self.unexplained_s = 0.0
        """This is the largest departure that was followed as a change of rate, but may have been a leap."""
        self._unsettled: list[tuple[Estimate, Estimate]] = []  # before and after each sync
        self._last = Sync(-math.inf, 0.0, 0.0)
        self._stray: Sync | None = None
        self._surprise_s = 0.0
        self._state = Estimate(0.0, 0.0, 0.0, 0.0, 0.0, COUNTER_SD**2)
        if earlier:
            drift = earlier.latest.drift
            spread = earlier._state.dd + (LOST_TICKS * drift) ** 2 + CRYSTAL_SD**2
            self._state = self._state._replace(drift=drift, dd=spread)

    @property
    def latest(self) -> Estimate:
        return _with_crystal(self._state)

    @property
    def unsettled_s(self) -> float:
        """Give the length of time that `settle` would cover."""
        return self._last.at_s - self._unsettled[0][1].at_s if self._unsettled else 0.0

    def doubt_s(self, at_s: float) -> float:
        """Give the standard deviation of the offset at this time, whatever the kind of counter."""
        return _carried(self._state, at_s).sd_s

    def drift_doubt(self) -> float:
        return math.sqrt(max(0.0, self._state.dd))

    def expects(self, sync: Sync) -> bool:
        off_s = abs(self._off_s(sync))
        return self.count > 0 and (off_s < LEAP_S or off_s < self._leeway_s(sync))

    def take(self, sync: Sync) -> float:
        """Gives the leap of the host's clock that this sync bears out, or 0."""
        stray = self._stray
        if sync.at_s < (stray or self._last).at_s + MIN_SPACING_S:
            return 0.0
        if not self.count or self.expects(sync):
            self._believe(sync)
        elif sync.trip_s > MAX_TRIP_S and 0 < self._off_s(sync) < sync.trip_s + self._leeway_s(sync):
            pass  # the host was slow to answer
        elif stray and _possible(stray, sync):
            return self._explain(stray, sync)
        else:
            self._stray = sync
        return 0.0

    def settle(self, until_s: float = math.inf) -> list[Estimate]:
        """Give the estimate at each new sync up to `until_s`, in the light of the later syncs."""
        if not self._unsettled:
            return []
        settled = [each for each in smoothed(self._unsettled, self.latest) if each.at_s <= until_s]
        del self._unsettled[: len(settled)]
        return settled

    def _off_s(self, sync: Sync) -> float:
        return sync.offset_s - self.leaps_s - self._state.offset_at(sync.at_s)

    def _leeway_s(self, sync: Sync) -> float:
        """Give how far from its expected offset a sync may be with no leap of the host's clock."""
        elapsed_s = abs(sync.at_s - self._last.at_s)
        counter_s = SIGMAS * self.doubt_s(sync.at_s) + LOAD_CHANGE * abs(self._state.drift) * elapsed_s
        return LEAP_S + sync.slack_s + min(counter_s, MAX_DRIFT * elapsed_s + self._last.slack_s)

    def _explain(self, stray: Sync, sync: Sync) -> float:
        """Explain two syncs that agree with each other but not with the fit, and give any leap."""
        elapsed_s = sync.at_s - stray.at_s
        drifted_s = SIGMAS * (
            self.drift_doubt() * elapsed_s + LOST_TICKS * abs(self._state.drift) * elapsed_s**0.5
        )
        parted_s = abs(self._off_s(sync) - self._off_s(stray))
        same_rate = parted_s < JITTER_S + stray.slack_s + sync.slack_s + drifted_s
        # A change of rate parts them about as fast as it took the first away from the line.
        as_before = parted_s / elapsed_s > abs(self._off_s(stray)) / (stray.at_s - self._last.at_s) / 2
        leap_s = 0.0
        if self.count == 1 and self._unsettled:
            # Two outvote one that nothing rests on yet.
            self.count = 0
            self._unsettled.clear()
        elif not _possible(self._last, stray) or (same_rate and not as_before):
            leap_s = self._off_s(sync if same_rate and sync.trip_s < stray.trip_s else stray)
            self.leaps_s += leap_s
        else:
            self.unexplained_s = max(self.unexplained_s, abs(self._off_s(stray)))
        self._believe(stray)
        self._believe(sync)
        return leap_s

    def _believe(self, sync: Sync) -> None:
        offset_s, variance = sync.offset_s - self.leaps_s, sync.variance
        if self.count:
            before = self._widened(_carried(self._state, sync.at_s), offset_s, variance)
            self._state = before.given(offset_s, variance)
        else:
            before = self._state = self._state._replace(at_s=sync.at_s, offset_s=offset_s, oo=variance)
            self.first_s = sync.at_s
        self._unsettled.append((before, self._state))
        self._last, self._stray = sync, None
        self.count += 1

    def _widened(self, expected: Estimate, offset_s: float, variance: float) -> Estimate:
        """One surprise moves the offset. A second in the same direction shows that the rate has changed."""
        off_s, earlier_s = offset_s - expected.offset_s, self._surprise_s
        if abs(off_s) < JITTER_S + SIGMAS * math.sqrt(max(0.0, expected.oo) + variance):
            self._surprise_s = 0.0
            return expected
        self._surprise_s = off_s
        rate = off_s / (expected.at_s - self._last.at_s) if off_s * earlier_s > 0 else 0.0
        return expected._replace(
            oo=expected.oo + off_s**2, od=expected.od + off_s * rate, dd=expected.dd + rate**2
        )


def _possible(earlier: Sync, later: Sync) -> bool:
    """Tell whether any counter could have run from the earlier sync to the later."""
    most_s = MAX_DRIFT * (later.at_s - earlier.at_s) + earlier.slack_s + later.slack_s + JITTER_S
    return abs(later.offset_s - earlier.offset_s) < most_s
