"""When a pairing takes its next tick, and around which offset it then looks for the reference.

A tick is due once every series that it needs is complete up to it. A live run waits only so long.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_eval.align.model import ZONE_S, nearest_zone
from stream_eval.evaluator.channel import Channel
from stream_eval.signals import SILENCE_S
from stream_eval.streams.series import Series

TICK_S = 5.0  # a pairing aligns and scores this often
WAIT_S = 6.0  # a live run waits this long for data, which covers retiming (3 s) and finding beats (2 s)
EAGER_S, EAGER_TICK_S = 60.0, 1.0  # at first, a search is made every second and not every epoch
IDLE_S = 120.0  # a longer hole in the device's data is stepped over
EDGE_S = 5.0  # arrival shows the clocks' difference to within this


class Moment(NamedTuple):
    """What a live run knows of the wall clock."""

    wall: float
    device_t: float


class Need(NamedTuple):
    series: Series
    channel: Channel
    of_reference: bool
    behind_s: float


def behind_s(series: Series) -> float:
    """A stage that looks further ahead than is waited for has its output scored this much later."""
    return TICK_S * math.ceil(max(0.0, series.lookahead_s + 1 - WAIT_S) / TICK_S)


class Schedule:
    def __init__(self) -> None:
        self.needs: Sequence[Need] = ()
        self.start = self.reference_start = self.t = math.nan
        """The first sample of each side on its own clock, and the device time of the last tick."""

    @property
    def begun(self) -> bool:
        return not math.isnan(self.t)

    def _timed(self, of_reference: bool) -> list[Channel]:
        """Algorithms count only if nothing else does, so that adding one does not move the ticks."""
        channels = [need.channel for need in self.needs if need.of_reference == of_reference]
        return [channel for channel in channels if not channel.stream.algorithm] or channels

    def begin(self, now: Moment | None) -> bool:
        starts = [
            min((c.intake.start for c in self._timed(side)), default=math.inf) for side in (False, True)
        ]
        # Until every stream has shown itself, an earlier start may yet turn up.
        unsure = any(
            n.series.frontier < starts[n.of_reference] and not n.channel.intake.samples for n in self.needs
        )
        if math.inf in starts or (unsure and not now):
            return False
        self.t, (self.start, self.reference_start) = starts[0], starts
        return True

    def next(self, searching: bool) -> float:
        pause_s = EAGER_TICK_S if searching and self.t < self.start + EAGER_S else TICK_S
        return (self.t // pause_s + 1) * pause_s

    def end(self, now: Moment | None) -> float:
        if now:
            return now.device_t
        return max(channel.intake.end for channel in self._timed(of_reference=False))

    def ready(self, t: float, reference_t: float, now: Moment | None, patience_s: float) -> bool:
        """`patience_s` is how much longer a live run waits for a stream that is behind but still flowing."""
        for series, channel, of_reference, behind in self.needs:
            if series.frontier >= (reference_t if of_reference else t) - behind:
                continue
            if not now or now.device_t - t < WAIT_S:
                return False
            flowing = channel.heard is not None and now.wall - channel.heard < SILENCE_S
            if flowing and now.device_t - t < WAIT_S + patience_s:
                return False
        return True

    def skip_idle(self, now: Moment | None) -> None:
        t = self.t
        if now and now.device_t <= t + IDLE_S:
            return
        device = [need.series for need in self.needs if not need.of_reference]
        if any(len(series.between(t - IDLE_S, t - IDLE_S / 4).t) for series in device):
            return
        # Every series is complete up to its frontier, so the earliest entry to come is no earlier than this.
        since = t - IDLE_S / 4
        resumes = min(s.t.item(k) if (k := s.t.searchsorted(since)) < len(s.t) else math.inf for s in device)
        certain = now or resumes <= min(series.frontier for series in device)
        if certain and t + IDLE_S < resumes < math.inf:
            self.t = resumes // TICK_S * TICK_S - TICK_S


@dataclass(frozen=True, slots=True)
class Anchor:
    """Where to search for a reference's clock, and what stands in for it until there is a lock."""

    centres: tuple[float, ...] = (0.0,)
    offset_s: float = 0.0


def anchor_by_first_samples(apart_s: float, clocks: tuple[str, str]) -> Anchor:
    """Unix times differ by a zone and little more. Other clocks may have started together."""
    if clocks[0] != clocks[1]:
        return Anchor((apart_s,))
    return Anchor((0.0, nearest_zone(apart_s) if clocks[0] == "unix" else apart_s))


def anchor_by_arrival(before: Anchor, apart_s: float, clocks: tuple[str, str], max_lag_s: float) -> Anchor:
    """Live, the clocks' difference shows in what arrives together."""
    if clocks == ("unix", "unix") and abs(apart_s) < ZONE_S / 2:
        return Anchor((0.0,) if abs(apart_s) < max_lag_s - EDGE_S else (0.0, apart_s), before.offset_s)
    return Anchor((apart_s,), before.offset_s or apart_s)
