"""The packets of one tag become samples: in order, once each, with gaps kept as gaps.

A packet has one stamp, that of its last sample. The sample period is measured from the first packets. A
packet that then comes later than its samples account for waits a little, in case another is on its way.
"""

import math
from bisect import insort
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats.emotibit.lines import Ints

REORDER = 4  # so many packets wait behind a hole for the missing one: a datagram is rarely 0.4 s late
WARM_UP = 8  # the sample period is measured from this many packets
RATE_ERROR = 0.03  # that measurement is off by less than this share
JITTER_MS = 30  # the firmware polls its sensors every 13 ms
FAST_PPG_HZ = 100.0  # the alternative firmware samples the PPG at this rate
NOMINAL_WITHIN = 0.1  # true rates miss nominal by 1.5%; anything much further off is another rate
KEPT_STAMPS = 160  # so many packets' stamps are kept to know repeats by; an older one means a restart
EVENT_SPACING_MS = 1000  # irregular samples that share a packet are at most this far apart


@dataclass(frozen=True, slots=True, order=True)
class _Packet:
    ms: int
    arrival: int
    values: Floats = field(compare=False)


class Track:
    def __init__(self, nominal_hz: float) -> None:
        self.rate_hz = nominal_hz
        """The rate is nominal unless the first packets show another. It is fixed before the first sample."""
        self.repeated = self.misplaced = 0
        """These count skipped packets. A misplaced one came too late or had a wrong time, and is a loss."""
        self._regular = nominal_hz > 0
        self._period_ms = 0.0
        self._last_ms: int | None = None
        self._arrivals = 0
        self._waiting: list[_Packet] = []
        self._unbroken_ms = self._unbroken_samples = 0
        self._taken: list[tuple[Floats, Ints, Ints, Floats]] = []  # from, to, length, values
        self._lost: list[int] = []
        self._recent_ms: deque[int] = deque(maxlen=KEPT_STAMPS)

    def push(self, ms: Ints, length: Ints, values: Floats) -> None:
        """Take packets in order of arrival. Only those around a break in the sequence are handled singly."""
        wait_ms = ms[1:] - ms[:-1]
        breaks = np.flatnonzero((wait_ms <= 0) | self._gap(wait_ms, length[1:])) + 1
        ends = length.cumsum()
        for row, stop in pairwise((0, *breaks.tolist(), len(ms))):
            while row < stop:
                measured = self._period_ms
                self._offer(int(ms[row]), values[ends[row] - length[row] : ends[row]])
                row += 1
                if measured != self._period_ms and row < len(ms):  # the breaks were found without it
                    return self.push(ms[row:], length[row:], values[ends[row - 1] :])
                if row < stop and not self._waiting and self._last_ms == ms[row - 1]:
                    run = values[ends[row - 1] : ends[stop - 1]]
                    self._take_run(ms[row:stop], length[row:stop], run)
                    self._arrivals += stop - row
                    row = stop
        return None

    def close(self) -> None:
        """Wait for nothing more. What is pushed next starts a new sequence."""
        if self._waiting and not self._period_ms:
            self._measure()
        self._release(keep=0)
        self._last_ms = None

    def pop(self, until_s: float) -> tuple[Floats, Floats, list[int]] | None:
        """Gives the times and values of the samples up to then, and how many each new gap has lost.

        A packet's time is its last sample's. The others are spread evenly since the packet before.
        """
        if not self._taken or self._taken[0][1][0] > until_s * 1000:
            return None
        since, ms, length, values = map(np.concatenate, zip(*self._taken, strict=True))
        self._taken = []
        if until_s < math.inf and (due := int(ms.searchsorted(until_s * 1000, "right"))) < len(ms):
            count = int(length[:due].sum())
            self._taken = [(since[due:].copy(), ms[due:].copy(), length[due:].copy(), values[count:].copy())]
            since, ms, length, values = since[:due], ms[:due], length[:due], values[:count]
        packet = np.arange(len(ms)).repeat(length)
        before_last = np.arange(1, len(values) + 1) - length.cumsum().take(packet)
        device_ms = ms.take(packet) + before_last * ((ms - since) / length).take(packet)
        lost, self._lost = self._lost, []
        return device_ms / 1000, values, lost

    @property
    def period_ms(self) -> float:
        """Give the best estimate so far of a regular tag's sample period."""
        return self._unbroken_ms / self._unbroken_samples if self._unbroken_samples else self._period_ms

    def _gap(self, wait_ms: Any, length: Any) -> Any:
        if not self._regular:
            return False
        slack_ms = max(JITTER_MS, 0.75 * self._period_ms)
        return wait_ms > length * (self._period_ms * (1 + RATE_ERROR)) + slack_ms

    def _offer(self, ms: int, values: Floats) -> None:
        self._arrivals += 1
        passed = self._last_ms is not None and ms <= self._last_ms
        if (passed and ms in self._recent_ms) or any(ms == p.ms for p in self._waiting):
            self.repeated += 1
            return
        if passed:
            self.misplaced += 1
            return
        insort(self._waiting, _Packet(ms, self._arrivals, values))
        if self._regular and not self._period_ms:
            if len(self._waiting) < WARM_UP:
                return
            self._measure()
        self._release(keep=REORDER if self._regular else 0)

    def _measure(self) -> None:
        periods = [(b.ms - a.ms) / len(b.values) for a, b in pairwise(self._waiting)]
        self._period_ms = median(periods) if periods else 1000 / self.rate_hz
        measured_hz = 1000 / self._period_ms
        known = (hz for hz in (self.rate_hz, FAST_PPG_HZ) if abs(measured_hz / hz - 1) < NOMINAL_WITHIN)
        self.rate_hz = next(known, float(f"{measured_hz:.3g}"))

    def _release(self, keep: int) -> None:
        while self._waiting:
            first = self._waiting[0]
            count, last_ms = len(first.values), self._last_ms
            follows = last_ms is not None and not self._gap(first.ms - last_ms, count)
            if not follows and len(self._waiting) <= keep:
                return
            ms, length = np.array([first.ms]), np.array([count])
            if follows:
                self._take_run(ms, length, first.values)
            else:
                since = ms - count * (self.period_ms if self._regular else float(EVENT_SPACING_MS))
                if last_ms is not None:
                    since = np.maximum(since, last_ms)
                    self._lost.append(max(1, round((since[0] - last_ms) / self.period_ms)))
                self._taken.append((since, ms, length, first.values))
                self._recent_ms.append(first.ms)
                self._last_ms = first.ms
            # A packet that so many later ones have overtaken has a wrong time.
            rest = [p for p in self._waiting[1:] if first.arrival - p.arrival <= 2 * REORDER]
            self.misplaced += len(self._waiting) - 1 - len(rest)
            self._waiting = rest

    def _take_run(self, ms: Ints, length: Ints, values: Floats) -> None:
        assert self._last_ms is not None
        since = np.empty(len(ms))
        since[0], since[1:] = self._last_ms, ms[:-1]
        if not self._regular:
            since = np.maximum(since, ms - length * EVENT_SPACING_MS)
        self._taken.append((since, ms, length, values))
        self._recent_ms.extend(ms[-KEPT_STAMPS:].tolist())
        self._unbroken_ms += int(ms[-1]) - self._last_ms
        self._unbroken_samples += len(values)
        self._last_ms = int(ms[-1])
