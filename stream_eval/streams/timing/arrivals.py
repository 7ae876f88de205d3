"""True sample times from the stamps that a host gave them on arrival.

A sample cannot have been taken after it, or any later sample, arrived. So the true times lie along the
earliest arrivals, at the stream's true rate. When even the earliest arrivals are late for good,
samples were lost: that is a gap, and the samples on both sides keep their spacing. A nominal rate serves
only as a first guess, and not even as that if the stamps are far from it.
"""

import math
from collections import deque
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats, Stream
from stream_eval.signals import SIGNALS, Kind, signal_named
from stream_eval.streams.timing.rows import LOST_SHARE

BLOCK_S = 1.0
AHEAD_BLOCKS = 2  # long enough to see several bursts of a Bluetooth bridge, which come 0.56 s apart
INTERVAL_BLOCK, INTERVAL_AHEAD_BLOCKS = 1, 4  # straps deliver up to four intervals at once
MIN_RATE_HZ = 1.0  # slower readings come one by one, and waiting for several would hold up their scores
PROBE_S = 3.0  # how much is watched to learn the rate of a stream
MIN_GAP_S = 0.06  # under one lost EmotiBit packet, over the jitter of the earliest arrivals
BACKLOG = 0.25  # samples that come in less than this share of their own time were held up by a stall
CREEP = 5e-4  # lets times rise toward later arrivals, which makes up for error in the rate
SETTLING_BLOCKS = 30  # until the rate is known this long, they may rise faster
RATE_ANCHORS = 120  # blocks over which the true rate is measured
RATE_EVERY = 16  # blocks between measurements, once the rate has settled
MAX_RATE_ERROR = 0.04
NOMINAL_WITHIN = 0.15  # of the rate that the first bursts show, for the nominal rate to be the first guess
EVEN_WITHIN, EVEN_SHARE = 0.3, 0.95  # of the usual wait, and of the waits, for stamps to be evenly spaced
EXACT_S, EXACT_SHARE = 0.005, 0.25  # where so many stamps are so near the line, one far before it is wrong
# Bluetooth counts intervals in 1/1024 s, and some apps convert that twice or not at all.
INTERVAL_UNITS_S = (1e-3, 1.024e-3, 1 / 1024)


class Retimer:
    """Every sample comes out once, in order, whatever the sizes of the pieces that went in."""

    def __init__(self, stream: Stream) -> None:
        self._intervals = stream.signal == "ibi"
        signal = signal_named(stream.signal)
        sampled = signal.kind is Kind.WAVEFORM or signal.name not in SIGNALS or signal.name == "temperature"
        slow = 0 < stream.rate_hz < MIN_RATE_HZ or (signal.kind is Kind.READING and not stream.rate_hz)
        self.active = stream.stamps == "arrival" and (self._intervals or (sampled and not slow))
        self._declared_hz = stream.rate_hz
        self._unit_s = 1e-3 if self._intervals else 0.0  # seconds for each sample, or for each ms of interval
        self._size, self._ahead = INTERVAL_BLOCK, INTERVAL_AHEAD_BLOCKS
        self._t: Floats = np.empty(0)
        self._v: NDArray[Any] = np.empty((0, 1))
        self._position = 0.0
        self._last = -math.inf
        self._anchors: deque[tuple[float, float]] = deque(maxlen=RATE_ANCHORS)
        self._blocks = 0
        self._gaps_s = 0.0

    @property
    def lost(self) -> int:
        """Gives the number of samples that would fill the gaps so far."""
        return 0 if self._intervals or not self._unit_s else max(0, round(self._gaps_s / self._unit_s))

    @property
    def lookahead_s(self) -> float:
        blocks = INTERVAL_AHEAD_BLOCKS if self._intervals else AHEAD_BLOCKS
        return (blocks + 1) * BLOCK_S if self.active else 0.0

    def push(self, t: Floats, v: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
        if not self.active or not len(t):
            return t, v
        self._t = np.concatenate([self._t, t])
        self._v = np.concatenate([self._v, v]) if len(self._v) else v
        return self._release(final=False)

    def flush(self) -> tuple[Floats, NDArray[Any]]:
        return self._release(final=True)

    def _learn_rate(self, final: bool) -> None:
        t = self._t
        past = np.flatnonzero(t > t[0] + PROBE_S)
        if not len(past) and not final:
            return
        t = t[: past[0] + 1] if len(past) else t
        steps = np.diff(t)
        # From burst to burst, so that neither the bursts nor a dropout bend the estimate.
        ends = np.flatnonzero(steps > steps.mean() / 2) if len(steps) else np.empty(0, int)
        half = max(1, len(ends) // 3)
        spans = (t[ends[half:]] - t[ends[:-half]]) / (ends[half:] - ends[:-half])
        seen_s = float(np.median(spans)) if len(spans) else 0.0
        # Senders that work their stamps out space them evenly, but for the joins of their packets.
        even = np.abs(steps - np.median(steps)) < EVEN_WITHIN * np.median(steps) if len(steps) else steps > 0
        if len(steps) and even.mean() > EVEN_SHARE:
            seen_s = float(steps[even].mean())
        declared_s = 1 / self._declared_hz if self._declared_hz else 0.0
        plausible = declared_s and (seen_s <= 0 or abs(seen_s / declared_s - 1) < NOMINAL_WITHIN)
        self._unit_s = declared_s if plausible else seen_s if seen_s > 0 else BLOCK_S
        self._size, self._ahead = max(1, round(BLOCK_S / self._unit_s)), AHEAD_BLOCKS

    def _release(self, final: bool) -> tuple[Floats, NDArray[Any]]:
        if not self._unit_s and len(self._t):
            self._learn_rate(final)
        size, ahead = self._size, self._size * self._ahead
        count = len(self._t)
        if not final:
            count = max(0, count - ahead) // size * size if self._unit_s else 0
        times, first = np.empty(count), 0
        while first < count:
            # As many blocks as share one estimate of the rate.
            blocks = 1 if self._blocks < RATE_EVERY else RATE_EVERY - self._blocks % RATE_EVERY
            end = min(count, first + blocks * size)
            stamps = self._t[first : end + ahead]
            x = np.arange(len(stamps) + 1.0) + self._position
            if self._intervals:
                x = np.cumsum([self._position, *self._v[first : end + ahead, 0]])
            times[first:end], first = self._place(stamps, x, end - first), end
            if self._blocks >= 4 and (self._blocks <= RATE_EVERY or self._blocks % RATE_EVERY == 0):
                anchors = map(np.array, zip(*self._anchors, strict=True))
                (self._follow_unit if self._intervals else self._follow_rate)(*anchors)
        v = self._v[:count]
        self._t, self._v = self._t[count:], self._v[count:]
        return times, v

    def _place(self, stamps: Floats, x: Floats, count: int) -> Floats:
        """Times of the first `count` samples. `x` counts along the stream, from the last sample released."""
        size, ahead = self._size, self._ahead
        elapsed = x * self._unit_s
        origins = np.full((-(-count // size) + ahead) * size, np.inf)  # the stream's start, by each arrival
        origins[: len(stamps)] = stamps - elapsed[1:]
        times = elapsed[1 : count + 1].copy()
        earliest = _earliest(origins, size)
        all_lows = origins[earliest].tolist()
        for block, start in enumerate(range(0, count, size)):
            end, seen = min(start + size, count), min(start + (ahead + 1) * size, len(stamps))
            span_s, line = elapsed.item(end) - elapsed.item(start), self._last - elapsed.item(start)
            bests, lows = earliest[block : block + ahead + 1], all_lows[block : block + ahead + 1]
            near = origins[start : start + (ahead + 1) * size]
            level = line if self._blocks else origins.item(0)
            if min(lows) < level - MIN_GAP_S and not self._intervals:
                near = _without_early(near, level)
                bests = _earliest(near, size) + start
                lows = near[bests - start].tolist()
            later = min(lows[1:])
            # An interval list loses whole beats, and its arrivals scatter over most of one.
            gap_s = LOST_SHARE * span_s if self._intervals else max(MIN_GAP_S, 1.5 * self._unit_s)
            if lows[-1] == math.inf:
                gap_s += BLOCK_S  # at the very end, a late burst has no later one to correct it
            elif stamps.item(seen - 1) - stamps.item(end - 1) < BACKLOG * (
                elapsed.item(seen) - elapsed.item(end)
            ):
                gap_s = math.inf  # a backlog is still coming, so it is too early to say that any was lost
            creep = CREEP * (1 if self._intervals else max(1, SETTLING_BLOCKS / (self._blocks + 1)) ** 2)
            carried = line + min(creep, MAX_RATE_ERROR) * span_s
            bound = min(lows[0], later)
            origin = min(bound, carried)
            if min(near.item(end - start - 1), later) - origin >= gap_s:
                placed = self._across_gaps(near[: seen - start], stamps[start:seen], origin, gap_s)
                times[start:end] += placed[: end - start]
            else:
                times[start:end] += origin
            if times.item(start) <= self._last:
                times[start:end] = np.maximum(
                    times[start:end], self._last + 1e-4 * np.arange(1, end - start + 1)
                )
            before = self._last if self._blocks else times.item(start) - self._unit_s
            if abs(moved_s := times.item(end - 1) - before - span_s) >= MIN_GAP_S:
                self._gaps_s += moved_s
            best = bests.item(lows.index(bound) if self._intervals else 0)
            self._anchors.append((x.item(best + 1), stamps.item(best)))
            self._blocks, self._last = self._blocks + 1, times.item(end - 1)
        self._position = x.item(count)
        return times

    def _across_gaps(self, origins: Floats, stamps: Floats, origin: float, gap_s: float) -> Floats:
        """Gives each sample's origin, which moves on where even the earliest arrivals are late for good."""
        bounds = np.minimum.accumulate(origins[::-1])[::-1]
        placed, first = np.full(len(bounds), origin), int(bounds.searchsorted(origin + gap_s))
        while first < len(bounds):
            following = max(first + 1, int(bounds.searchsorted(bounds[first] + gap_s)))
            # A burst that a dropout cut short only seems late, since its last samples are missing.
            cut_short = (
                origin > -math.inf
                and following < len(bounds)
                and stamps[following - 1] - stamps[first] < EXACT_S
            )
            if self._intervals or not cut_short:
                placed[first:] = bounds[first]
            first = following
        return placed

    def _follow_unit(self, x: Floats, t: Floats) -> None:
        dx, dt = x[RATE_EVERY:] - x[:-RATE_EVERY], t[RATE_EVERY:] - t[:-RATE_EVERY]
        units = dt[dx > 0] / dx[dx > 0]
        units = units[np.abs(units * 1e3 - 1) < MAX_RATE_ERROR]  # the others span a lost beat
        if len(units) >= 2 * RATE_EVERY:
            seen = float(np.median(units))
            self._unit_s = min(INTERVAL_UNITS_S, key=lambda unit: abs(unit - seen))

    def _follow_rate(self, x: Floats, t: Floats) -> None:
        dx, dt = np.diff(x), np.diff(t)
        rough = median((dt[dx >= self._size / 2] / dx[dx >= self._size / 2]).tolist() or [self._unit_s])
        # Summed over runs without a gap, the jitter of all but their ends cancels.
        steady = np.abs(dt - rough * dx) < MIN_GAP_S
        if dx[steady].sum() >= 2 * self._size and dt[steady].sum() > 0:
            self._unit_s = float(dt[steady].sum() / dx[steady].sum())


def _earliest(origins: Floats, size: int) -> NDArray[np.intp]:
    """Gives the place of the earliest arrival in each block."""
    return np.asarray(origins.reshape(-1, size).argmin(axis=1) + np.arange(0, len(origins), size))


def _without_early(origins: Floats, line: float) -> Floats:
    """Some senders work their stamps out, so most are exact, and a packet can be stamped too early."""
    exact = np.mean(np.abs(origins - line) < EXACT_S) >= EXACT_SHARE
    return np.where(exact & (origins < line - EXACT_S), line + EXACT_S, origins)
