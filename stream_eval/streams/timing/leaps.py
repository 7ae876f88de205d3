"""Keeps one stream's time rising, whatever its stamps do.

The samples so far say where the next stamps should be, which is called the line. A stamp that leaps off the
line is judged by those that follow it:

- If they are samples that came before, or that were missing then, they are late and are left out.
- If they come back to the line, the stamps were wrong. A stream that is counted keeps those samples, on the
  line. Any other loses them.
- If they go on from a later time, samples were lost, and the hole stays.
- If they go on from an earlier time, the clock jumped back. Later stamps are moved forward by as much, so
  that no sample is lost and the aligner has only a small error to find.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.streams.series import Hole, Samples

MAX_SPAN_S = 32 * 86400.0
JITTER_S = 0.25  # arrival stamps are back-filled from each burst, so they overlap a little
MIN_JUMP_S = 1.0  # a clock that goes back by less cannot be told from a late packet
UNSET_CLOCK_S = 86400.0  # a first stamp this far before the second is a clock that was not yet set
FAR_S = 30.0  # a live link that was down for less than this must not wait long for its scores
NEAR_PROOF_S, FAR_PROOF_S = 3.0, 10.0  # how long later stamps must follow a leap before it is believed
MIN_PROOF, MAX_PROOF = 4, 20_000  # samples
HOLE_PACES = 2.5  # a wait of this many samples is a hole
PACE_SAMPLES = 1000
REMEMBERED_SAMPLES = 50_000  # minutes of an ECG, against which a block that is sent again is known
MAX_REMEMBERED_PARTS = 200  # a live chunk of a few samples takes far more memory than they do
REPEATED_SHARE = 0.9
MAX_HOLE_SHARE = 0.5  # of the time; stamps that come in bursts leave more, with nothing missing
OVERFLOW_S = 2**32 / 1e9  # an app that counts nanoseconds in 32 bits loses this after a long interval


@dataclass(frozen=True, slots=True)
class Habits:
    """What is normal for one kind of stream."""

    wait_s: float
    """A stamp that is later than its line by more than this is in doubt."""
    counted: bool = False
    """It is a waveform or a list of intervals, whose order and count outrank its stamps."""
    arrivals: bool = False
    """Its stamps may repeat, and if it is counted they may overlap, since it is retimed afterwards."""
    intervals: bool = False
    """Each value is the time in ms since the sample before."""
    paced: bool = True
    """It has a pace, and so a line. Text has none."""


class Shift(NamedTuple):
    """From `t` on, `total_s` has been added to the stamps."""

    t: float
    total_s: float


class Judge:
    """Its verdicts are the same however the stream is cut into pieces."""

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self._held: Samples | None = None
        self._given: list[Samples] = []
        self._history: deque[Samples] = deque()
        self._remembered = 0
        self._origin = math.inf
        self._repeating = False  # whether the samples that were just left out were of the past
        self.latest = -math.inf
        """The time of the last sample that was let in."""
        self.shift_s = 0.0
        self.shifts: list[Shift] = []
        self.overlaps: list[Hole] = []
        """The stamps went back for good at these places, but by too little to be undone."""
        self.late = self.wild = 0

    @property
    def holding(self) -> bool:
        return self._held is not None

    def push(self, t: Floats, v: NDArray[Any], final: bool = False) -> Samples:
        if self._held:
            t, v = np.concatenate([self._held.t, t]), np.concatenate([self._held.v, v])
            self._held = None
        leaps, k = self._leaps(t, v), 0
        while k < len(t):
            done = self._judge(t[k : k + MAX_PROOF] + self.shift_s, v[k : k + MAX_PROOF], final)
            if done is None:
                self._held = Samples(t[k:], v[k:])
                break
            if not done:  # this stamp is believed, and so are those up to the next leap
                done = leaps.item(leaps.searchsorted(k, "right")) - k
                self._accept(t[k : k + done] + self.shift_s, v[k : k + done])
            k += done
        parts, self._given = self._given or [Samples(t[:0], v[:0])], []
        return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def flush(self) -> Samples:
        held = self._held or Samples(np.empty(0), np.empty((0, 1)))
        return self.push(held.t[:0], held.v[:0], final=True)

    def _off(self, waits_s: Any, values: Any) -> tuple[Any, Any]:
        """Tells whether each wait for a sample is too long, and whether it goes back."""
        habits = self._habits
        if habits.intervals and not habits.arrivals:
            excess_s = waits_s - values / 1e3
            return excess_s > habits.wait_s, (excess_s < -JITTER_S) | (waits_s <= 0)
        if habits.arrivals:
            return waits_s > habits.wait_s, waits_s < (-JITTER_S if habits.counted else 0)
        return waits_s > habits.wait_s, waits_s <= 0

    def _leaps(self, t: Floats, v: NDArray[Any]) -> NDArray[np.intp]:
        """Gives the places of the stamps that must be judged, and then the end."""
        ahead, back = self._off(t[1:] - t[:-1], v[1:, 0])
        leaps = np.flatnonzero(ahead | back) + 1
        if len(leaps) > 1 and self._habits.counted and not back.any():
            # Nothing here comes back, so a short hole is in doubt only if its proof is still to come.
            leaps = leaps[(t[leaps] - t[leaps - 1] > MIN_JUMP_S) | (t[leaps] > t[-1] - FAR_PROOF_S)]
        return np.append(leaps, len(t))

    def _judge(self, t: Floats, v: NDArray[Any], final: bool) -> int | None:
        """Gives how many leading samples it dealt with: 0 if the first is believed, None to wait for more."""
        if self.latest == -math.inf:
            return self._judge_first(t, final)
        ahead, back = self._off(t.item(0) - self.latest, v[0, 0])
        self._repeating &= t.item(0) <= self.latest
        back |= self._repeating
        if not (ahead or back):
            return 0
        if back and not self._habits.counted and (not self._habits.paced or self.latest - t[0] < MIN_JUMP_S):
            self.late += 1
            return 1
        count, pace_s = self._proof_count(abs(t.item(0) - self.latest)), self._pace_s()
        t, v, proven = t[:count], v[:count], len(t) >= count
        line = self.latest + np.cumsum(v[:, 0] / 1e3 if self._habits.intervals else np.full(len(t), pace_s))
        # The stamps are back once they have turned, and are nearer to the line than to where they leapt.
        turned = np.logical_or.accumulate(np.append(back, self._off(np.diff(t), v[1:, 0])[1]))
        returned = np.flatnonzero(turned & (t > self.latest) & (np.abs(t - line) < abs(t[0] - line[0]) / 2))
        if not (len(returned) or proven or final):
            return None
        if back and (old := self._count_of_the_past(t, v)):
            self.late, self._repeating = self.late + old, True
            return old
        if back and self._habits.arrivals and self._habits.counted and line[0] - t[0] < MIN_JUMP_S:
            return 0  # the packet before may have been the late one, and retiming copes with either
        if len(returned):
            return self._mend(t[: returned[0] + 1], v, line[: returned[0]], pace_s)
        return self._judge_back(t, v, line, proven) if back else self._judge_ahead(t, v, line, proven)

    def _proof_count(self, leap_s: float) -> int:
        if not self._habits.paced:
            return 2
        proof_s = FAR_PROOF_S if leap_s > FAR_S else NEAR_PROOF_S
        return min(MAX_PROOF, max(MIN_PROOF, math.ceil(proof_s / self._pace_s())))

    def _judge_first(self, t: Floats, final: bool) -> int | None:
        """The first stamp has only the second to bear it out."""
        if not self._habits.paced:
            return 0
        if len(t) == 1:
            return 0 if final else None
        if -max(MIN_JUMP_S, self._habits.wait_s) <= t[1] - t[0] <= UNSET_CLOCK_S:
            return 0
        self.wild += 1
        return 1

    def _mend(self, t: Floats, v: NDArray[Any], line: Floats, pace_s: float) -> int:
        """All but the last of these stamps were off the line."""
        count, order = len(line), np.argsort(t[:-1], kind="stable")
        if (
            self._habits.counted
            and np.abs(t[order] - line).max() < pace_s / 2
            and not rises(t[:-1])
            and rises(t[order])
        ):
            self._accept(t[order], v[order])  # the stamps were right, and packets had overtaken each other
        elif self._habits.counted:
            self._accept(np.minimum(line, np.linspace(self.latest, t[-1], count + 2)[1:-1]), v[:count])
        elif t[0] > self.latest:
            self.wild += count
        else:
            self.late += count
        return count

    def _judge_ahead(self, t: Floats, v: NDArray[Any], line: Floats, proven: bool) -> int:
        beyond = t[0] > self._origin + MAX_SPAN_S
        alone = len(t) == 1 and t[0] - self.latest > max(MIN_JUMP_S, HOLE_PACES * self._pace_s())
        # A list of intervals may be sparse, but the last of any other stream has nothing to bear it out.
        if (alone and not self._habits.intervals) or (beyond and not (proven and self._habits.paced)):
            self.wild += 1
            return 1
        if beyond:  # the clock was set for the first time
            return self._shift(line.item(0) - t.item(0), t, v)
        return 0

    def _judge_back(self, t: Floats, v: NDArray[Any], line: Floats, proven: bool) -> int:
        size_s, habits = line.item(0) - t.item(0), self._habits
        if size_s >= MIN_JUMP_S and proven and np.diff(t).min() > -MIN_JUMP_S:
            return self._shift(size_s, t, v)
        if not habits.counted:
            self.late += 1
            return 1
        # The samples are set closer together until their stamps have caught up.
        squeezed = (self.latest + line) / 2
        count = max(1, int(np.append(t > squeezed, True).argmax()))
        if size_s > JITTER_S and not habits.intervals:
            self.overlaps.append(Hole(self.latest, -size_s))
        self._accept(squeezed[:count], v[:count])
        return count

    def _shift(self, size_s: float, t: Floats, v: NDArray[Any]) -> int:
        overflow = self._habits.intervals and abs(size_s - OVERFLOW_S) < MIN_JUMP_S
        if overflow and max(self._past().v[-1], v[0, 0]) > 1e3 * OVERFLOW_S / 2:
            size_s = OVERFLOW_S
        else:
            self.shifts.append(Shift(self.latest, size_s + (self.shifts[-1].total_s if self.shifts else 0.0)))
        self.shift_s += size_s
        self._accept(t[:1] + size_s, v[:1])
        return 1

    def _past(self) -> Samples:
        """Gives the latest samples of the first channel."""
        if len(self._history) > 1:
            t = np.concatenate([part.t for part in self._history])[-REMEMBERED_SAMPLES:]
            v = np.concatenate([part.v[:, :1] for part in self._history])[-REMEMBERED_SAMPLES:]
            self._history, self._remembered = deque([Samples(t, v)]), len(t)
        t, v = self._history[0]
        return Samples(t[-REMEMBERED_SAMPLES:], v[-REMEMBERED_SAMPLES:, 0])

    def _pace_s(self) -> float:
        t = self._past().t[-PACE_SAMPLES:] if self._history else ()
        return usual_pace_s(np.asarray(t)) or JITTER_S

    def _count_of_the_past(self, t: Floats, v: NDArray[Any]) -> int:
        """Counts the leading samples that were seen before, or that are the ones that were missing then."""
        past, old = self._past(), int(np.append(t > self.latest, True).argmax())
        if not old:
            return 0
        order = np.argsort(past.t, kind="stable")
        past_t, t, v = past.t[order], t[:old], v[:old, 0]
        first = past_t.searchsorted(t - 1e-6).clip(max=len(past_t) - 1)
        # Samples that share a stamp are sent again together, so it is enough that the first of them is.
        leading = np.diff(t, prepend=np.nan) != 0
        same = (np.abs(past_t[first] - t) < 1e-5) & (past.v[order[first]] == v)
        went_back = t[0] < self.latest or self._repeating or not self._habits.arrivals
        if went_back and same[leading].mean() >= REPEATED_SHARE:
            return old
        waits_s = np.diff(past_t, prepend=past_t[0])
        after_hole = waits_s > HOLE_PACES * self._pace_s()
        holes_are_losses = waits_s[after_hole].sum() < MAX_HOLE_SHARE * waits_s.sum()
        straggles = holes_are_losses and self.latest - t[0] >= MIN_JUMP_S
        return old if straggles and after_hole[first].mean() >= REPEATED_SHARE else 0

    def _accept(self, t: Floats, v: NDArray[Any]) -> None:
        self._origin, self.latest = min(self._origin, t.item(0)), t.item(-1)
        self._given.append(Samples(t, v))
        if self._habits.paced:
            self._history.append(Samples(t, v))
            self._remembered += len(t)
            while self._remembered - len(self._history[0].t) >= REMEMBERED_SAMPLES:
                self._remembered -= len(self._history.popleft().t)
            if len(self._history) > MAX_REMEMBERED_PARTS:
                self._past()


def usual_pace_s(t: Floats) -> float:
    """Gives the time from one sample to the next, whatever their bursts and holes, or else 0."""
    lag = max(1, len(t) // 4)
    return max(0.0, float(np.median(t[lag:] - t[:-lag])) / lag) if len(t) > 1 else 0.0


def rises(t: Floats) -> bool:
    return bool(np.all(t[1:] > t[:-1]))
