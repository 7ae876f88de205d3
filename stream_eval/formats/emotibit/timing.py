"""Maps an EmotiBit's counter to Unix time, and decides how long samples must wait for that.

Samples that wait are timed by the syncs on both sides of them: all of a file's, and a live stream's first.
After that, a sync bends the map beyond the latest device time seen, so no sample moves and time never jumps.
"""

import math
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Literal

import numpy as np

from stream_eval.events import Floats, Notice
from stream_eval.formats.emotibit.counter_fit import LEAP_S, CounterFit
from stream_eval.formats.emotibit.sync import Sync

AHEAD_S = 60.0  # later syncs than this add little to a sample's time
SURE_S = 0.02  # live samples wait until the doubt about the rate costs them no more than this
WAIT_S = 16.0  # After a break, samples wait for three exchanges at most.
UNASKED_WAIT_S = 60.0  # the first wait is shorter if no request comes, as from a relay that drops them
SYNC_WAIT_S = 120.0  # samples wait so long for a first sync, and again for the rate, on a crowded network
SLEW = 500e-6  # the map bends as fast as NTP does, which changes a heart rate by less than 0.05 bpm
SLEW_PER_DRIFT = 1 / 6  # a counter that loses ticks strays faster than that
MIN_SLEW_S = 5.0  # a bend lasts for at least one exchange
REBOOT_S = 2.0  # no reboot is this quick, so a later sync can only move time forward
KEPT_S = 300.0  # this much of the map is kept, for samples that are backdated or held
NOTABLE_DRIFT = 0.002  # this is ten times a bad crystal's drift
DOUBTFUL_S = 0.2  # this is more than the tolerance within which beats are matched
SAID_ONCE = ("counter-rate", "sync-sparse")
AWAITED = Notice(
    "The EmotiBit is sending. Scoring begins once its time syncs have dated the samples, usually within "
    "30 s, and none is lost meanwhile.",
    code="sync-awaited",
)


class TimeMap:
    """The map is made of straight pieces, each valid until the next starts. The first also reaches back."""

    def __init__(self, start_s: float = 0.0, offset_s: float = 0.0, drift: float = 0.0) -> None:
        self._pieces = [(start_s, offset_s, drift)]
        self._table: Floats | None = None

    def __call__(self, t_s: Floats) -> Floats:
        if self._table is None:
            self._table = np.array(self._pieces).T.copy()
        start, offset, drift = self._table
        piece = start[1:].searchsorted(t_s)
        offset_s: Floats = offset[piece] + drift[piece] * (t_s - start[piece])
        return t_s + offset_s

    def offset_s(self, at_s: float) -> float:
        start, offset, drift = self._pieces[max(0, bisect_left(self._pieces, (at_s,)) - 1)]
        return offset + drift * (at_s - start)

    def carry_on(self, start_s: float, offset_s: float, drift: float) -> None:
        """Replace all that lies beyond `start_s`."""
        del self._pieces[max(1, bisect_left(self._pieces, (start_s,))) :]
        self._pieces.append((start_s, offset_s, drift))
        self._table = None

    def forget(self, before_s: float) -> None:
        if (needless := bisect_left(self._pieces, (before_s,)) - 1) > 0:
            del self._pieces[:needless]
            self._table = None


class Timing:
    """Times are the device's, in seconds. `now_s` is always the latest one seen."""

    def __init__(self, live: bool) -> None:
        self.kind: Literal["unix", "own"] | None = None
        """The kind of clock is decided once, before the first sample is given."""
        self.map = TimeMap()
        self.until_s = -math.inf
        """The map is final up to here. Later samples wait."""
        self.notices: list[Notice] = []
        self._live = live
        self._fit = CounterFit()
        self._earlier: CounterFit | None = None  # the fit from before the last break
        self._joined = False  # whether the map rests on this fit yet
        self._continuous = False  # whether the earlier fit bears this one out
        self._restarted = False
        self._since_s = math.nan
        self._shift_s = 0.0  # from the fit's offsets to the map's
        self._said: set[str] = set()

    @property
    def knows_rate(self) -> bool:
        return self.kind is not None or self._fit.count > 1

    def held_s(self, now_s: float) -> float:
        """Give how long samples have been waiting."""
        return now_s - max(self.until_s, self._since_s)

    def start(self, now_s: float) -> None:
        self._since_s = now_s
        if self._live:
            self.notices.append(AWAITED)

    def resume(self, now_s: float, restarted_after_s: float | None = None) -> None:
        """After a restart, or a silence that may have hidden one, nothing is trusted until a fresh sync."""
        if restarted_after_s is not None:
            offset_s = restarted_after_s + self.map.offset_s(restarted_after_s) + REBOOT_S - now_s
            self.map = TimeMap(now_s, offset_s, self._fit.latest.drift)
            self._restarted = True
        if self._fit.count:
            self._earlier, self._fit = self._fit, CounterFit(self._fit)
        self._joined = self._continuous = False
        self._since_s, self.until_s = now_s, -math.inf

    def advance(self, now_s: float, asking: bool) -> None:
        """End a live stream's wait if it has run out. `asking` says that requests are going unanswered."""
        if not self._live or self.until_s == math.inf or now_s <= self._since_s + WAIT_S:
            return
        if self.kind is not None:
            deadline_s = self._since_s + WAIT_S
        elif self._fit.count:
            deadline_s = self._fit.first_s + SYNC_WAIT_S
        else:
            deadline_s = self._since_s + (SYNC_WAIT_S if asking else UNASKED_WAIT_S)
        if now_s > deadline_s:
            self.release()

    def take(self, sync: Sync, now_s: float) -> None:
        fit, count = self._fit, self._fit.count
        if not count and self._earlier:
            self._continuous = self._earlier.expects(sync)
        if jump_s := fit.take(sync):
            self._report_jump(jump_s)
        if fit.count == count:
            return
        if self.until_s == math.inf:
            self._bend(now_s)
        elif self._live:
            if self._sure():
                self.release()
        elif fit.unsettled_s > max(2 * AHEAD_S, 0.0 if self._joined else fit.first_s - self._since_s):
            self._settle(sync.at_s - AHEAD_S)

    def release(self) -> None:
        """Wait no longer, and time the samples by the syncs that there are."""
        if self.until_s == math.inf:
            return
        if self._live and self.kind is None:
            self.notices.append(Notice("", withdraws=(AWAITED.code,)))
        self._settle(math.inf)
        self.until_s = math.inf
        if self.kind is None:
            self.kind = "own"
            self._say(
                "No time sync came, so times are seconds since the device was switched on, by a counter "
                "that may run 3% slow. To get dates, keep the Oscilloscope connected while recording.",
                "sync-missing",
            )
        elif self._restarted and not self._joined:
            text = "With no time sync after the restart, how long the device was off is unknown."
            self._say(text, "sync-missing")
        self._restarted = False

    def close(self, now_s: float) -> None:
        """Release what waits, and report on the clock, at the end of the data or at a break in it."""
        if math.isnan(self._since_s):
            return
        self.release()
        if not self._fit.count:
            return
        if abs(drift := self._fit.latest.drift) > NOTABLE_DRIFT:
            pace = f"{abs(drift / (1 + drift)):.1%} {'slow' if drift > 0 else 'fast'}"
            self._say(f"The device's counter runs {pace}. Time syncs correct it.", "counter-rate", "info")
        self._report_doubt(max(self._fit.doubt_s(now_s), self._fit.unexplained_s))

    def _sure(self) -> bool:
        """Tell whether the rate is known well enough to reach back to the start, and on to the next sync."""
        fit = self._fit
        if self._earlier:
            return self._continuous or fit.doubt_s(self._since_s) < SURE_S
        if fit.count < 2:
            return False
        reach_s = max(fit.first_s - self._since_s, fit.unsettled_s / (fit.count - 1))
        return fit.drift_doubt() * reach_s < SURE_S

    def _settle(self, until_s: float) -> None:
        if not (settled := self._fit.settle(until_s)):
            return
        first, last = settled[0], settled[-1]
        if self._joined:
            offset_s = self.map.offset_s(self.until_s)
            drift = (first.offset_s + self._shift_s - offset_s) / (first.at_s - self.until_s)
            self.map.carry_on(self.until_s, offset_s, drift)
        else:
            self._join(first.offset_at(self._since_s), self._since_s)
            self.map = TimeMap(first.at_s - 1, first.offset_at(first.at_s - 1) + self._shift_s, first.drift)
            self._report_doubt(self._fit.drift_doubt() * (first.at_s - self._since_s))
        for one, following in pairwise(settled):
            drift = (following.offset_s - one.offset_s) / (following.at_s - one.at_s)
            self.map.carry_on(one.at_s, one.offset_s + self._shift_s, drift)
        self.map.carry_on(last.at_s, last.offset_s + self._shift_s, last.drift)
        self.until_s = last.at_s

    def _bend(self, now_s: float) -> None:
        latest = self._fit.settle()[-1]
        offset_s = self.map.offset_s(now_s)
        if not self._joined:
            self._join(latest.offset_at(now_s), now_s)
            if not self._continuous:
                # The guess was too early, so this leaves a gap.
                offset_s = max(offset_s, latest.offset_at(now_s) + self._shift_s)
        error_s = latest.offset_at(now_s) + self._shift_s - offset_s
        self._report_doubt(abs(error_s))
        slew_s = max(MIN_SLEW_S, abs(error_s) / max(SLEW, SLEW_PER_DRIFT * abs(latest.drift)))
        self.map.carry_on(now_s, offset_s, latest.drift + error_s / slew_s)
        self.map.carry_on(now_s + slew_s, latest.offset_at(now_s + slew_s) + self._shift_s, latest.drift)

    def _join(self, offset_s: float, at_s: float) -> None:
        """Put a new fit, which has this offset then, after the times that have been given."""
        self._joined = True
        off_s = offset_s + self._shift_s - self.map.offset_s(at_s)
        if self.kind is None:
            self.kind = "unix"
        elif self.kind == "own" and not self._earlier:
            self._shift_s -= off_s
            date = datetime.fromtimestamp(0, UTC) - timedelta(seconds=round(self._shift_s))
            self._say(
                "Time syncs began after samples had been given on the device's clock. Times stay on it, "
                f"now at the computer's rate, and count from {date:%F %T} UTC.",
                "sync-late",
            )
        elif off_s < -LEAP_S and not self._continuous:
            # Time can pass unseen while the device is away, but only the host's clock can go back.
            self._shift_s -= off_s
            self._report_jump(off_s)

    def _report_jump(self, jump_s: float) -> None:
        self._say(
            f"The computer's clock moved by {jump_s:+.1f} s during the recording. Times carry on from before "
            "the move. If daylight saving began or ended, name the time zone.",
            "host-clock-step",
        )

    def _report_doubt(self, doubt_s: float) -> None:
        if doubt_s > DOUBTFUL_S:
            text = f"Time syncs were few, slow or at odds, so some times may be off by {doubt_s:,.1f} s."
            self._say(text, "sync-sparse")

    def _say(self, text: str, code: str, level: Literal["info", "warning"] = "warning") -> None:
        if code not in self._said or code not in SAID_ONCE:
            self._said.add(code)
            self.notices.append(Notice(text, level, code=code))
