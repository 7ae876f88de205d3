"""Finds the lag between two waveforms, by a paired test over blocks of time. It needs no device beats.

Running spoils a device's beats but not the pulse underneath, and the steps do not follow the heart. So the
pulse's slope is summed at the reference's beat times, for every lag. Two pulses, or the phasic parts of two
skins' conductance, are multiplied in the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.streams.filters import correlate, peaks
from stream_eval.streams.series import Series

CANDIDATES = 12  # This many of the highest peaks in each range are tested against each other.
OVER_CHANCE_Z = 5.0  # The best lag must lead no correlation by this many standard errors, over blocks.
OVER_RIVALS_Z = 2.0  # It must lead every other lag by this many.
MIN_LEAD = 0.02  # A lead of this share of its own sum counts for nothing, since breathing can cause it.
MAX_HOLE_S = 3.0  # A longer wait between two reference beats is time that the reference did not cover.


@dataclass(frozen=True, slots=True, kw_only=True)
class Correlating:
    """How one kind of waveform is correlated."""

    rate_hz: int
    block_s: float
    """A block is long enough for its sum to say little of the next one's."""
    window_s: float
    min_blocks: int
    apart_s: float
    """Lags closer than this are one lag."""
    saturates: bool = False
    """Large values are squashed, so that no one response of a skin decides."""


PULSE = Correlating(rate_hz=50, block_s=1.5, window_s=240.0, min_blocks=6, apart_s=0.2)
SKIN = Correlating(rate_hz=4, block_s=10.0, window_s=7200.0, min_blocks=12, apart_s=3.0, saturates=True)


class Waveform(NamedTuple):
    series: Series
    of_beats: bool = False
    """Only its times count: each stands for a spike."""

    def on_grid(
        self, first: int, count: int, rate_hz: int, limit: float = math.inf
    ) -> tuple[Floats, np.ndarray]:
        """Gives its values at `count` grid points, 0 where it has none, and which points it covers."""
        x, covered = np.zeros(count + 1), np.zeros(count + 1, bool)
        start, end = first / rate_hz, (first + count - 1) / rate_hz
        if not self.of_beats:
            t, v = self.series.between(start - 0.5 / rate_hz, min(end + 0.5 / rate_hz, limit))
            at = np.rint(t * rate_hz).astype(np.intp) - first
            x[at], covered[at] = v, True
            return np.nan_to_num(x[:-1], copy=False), covered[:-1]
        places = (self.series.between(start - MAX_HOLE_S, min(end + MAX_HOLE_S, limit)).t - start) * rate_hz
        inside = places[(places >= 0) & (places < count - 1)]
        at = inside.astype(np.intp)
        x[at] = 1 - (inside - at)
        x[at + 1] += inside - at
        if len(places) > 1:
            edges = np.ceil(np.concatenate([[0], places, [count]]).clip(0, count)).astype(np.intp)
            near = np.concatenate([[False], np.diff(places) < MAX_HOLE_S * rate_hz, [False]])
            covered[:-1] = np.repeat(near, np.diff(edges))
        return x[:-1], covered[:-1]


class Finding(NamedTuple):
    """The best lag that a search found, and how far to trust it."""

    lag_s: float
    sd_s: float
    """One beat's lag scatters by this much. For a waveform, it is the error of the peak's place."""
    span: Interval
    """The stretch of device time that bears it out."""
    over_chance: float
    over_rivals: float
    """Its leads over there being no relation and over every other lag, as shares of what a lock needs."""
    at_edge: bool
    """It lies just outside the ranges that were searched."""

    @property
    def strength(self) -> float:
        return min(self.over_chance, self.over_rivals)

    @property
    def decided(self) -> bool:
        return self.strength >= 1 and not self.at_edge


class _Candidate(NamedTuple):
    lag_s: float
    inside: bool
    sums: Floats
    """Each block has three sums: one grid point before the lag, at the lag, and one after."""
    covered: np.ndarray


def find_peak(
    device: Waveform,
    reference: Waveform,
    span: Interval,
    ranges: Sequence[Interval],
    how: Correlating,
    *,
    limit: float = math.inf,
    caution: float = 0.0,
    alone: bool = False,
) -> Finding | None:
    """Finds the lag in `ranges` that best explains the end of `span`, using the reference up to `limit`.

    `caution` is the log of how many times more lags than usual the ranges were picked from.
    With `alone`, lags outside the ranges do not compete.
    """
    if not len(device.series.t):
        return None
    size, end = round(how.block_s * how.rate_hz), math.floor(span[1] * how.rate_hz)
    blocks = int(min(span[1] - max(span[0], device.series.t[0]), how.window_s) / how.block_s)
    if blocks < how.min_blocks:
        return None
    first = end - blocks * size
    x, present = device.on_grid(first, blocks * size, how.rate_hz)
    if how.saturates:
        x = _saturated(x)
    filled = present.reshape(blocks, size).mean(axis=1) > 0.5
    found = [each for lags in ranges for each in _candidates(x, filled, reference, first, lags, how, limit)]
    found = [each for each in found if np.count_nonzero(each.covered) >= how.min_blocks]
    found = [each for each in found if each.inside or not alone]
    if not found:
        return None
    best = max(found, key=lambda each: float(each.sums[1, each.covered].sum()))
    own = best.sums[1, best.covered]
    if own.sum() <= 0:
        return None
    leads = [math.inf]
    for rival in found:
        both = best.covered & rival.covered
        if abs(rival.lag_s - best.lag_s) > how.apart_s and np.count_nonzero(both) >= how.min_blocks:
            leads.append(_z(best.sums[1, both] - rival.sums[1, both] - MIN_LEAD * own.mean()))
    since, until = borne_out(best.sums[1], best.covered)
    return Finding(
        lag_s=best.lag_s,
        sd_s=_scatter_s(best.sums[:, best.covered], how),
        span=((first + since * size) / how.rate_hz, (first + until * size) / how.rate_hz),
        over_chance=_z(own) / math.sqrt(OVER_CHANCE_Z**2 + 2 * caution),
        over_rivals=min(leads) / OVER_RIVALS_Z,
        at_edge=not best.inside,
    )


def _candidates(
    x: Floats,
    filled: np.ndarray,
    reference: Waveform,
    first: int,
    lags: Interval,
    how: Correlating,
    limit: float,
) -> list[_Candidate]:
    apart = round(how.apart_s * how.rate_hz)
    margin = 6 * apart  # A peak this far outside the range may compete, but not win.
    shift = round(lags[0] * how.rate_hz) - margin
    count = round((lags[1] - lags[0]) * how.rate_hz) + 2 * margin + 1
    y, present = reference.on_grid(first + shift, len(x) + count - 1, how.rate_hz, limit)
    if how.saturates:
        y = _saturated(y)
    curve = correlate(y, x)
    at, fraction = peaks(curve, apart)
    found, shape = [], (len(filled), -1)
    windows = np.lib.stride_tricks.sliding_window_view(y, len(x))
    for k in np.argsort(-curve[at + apart], kind="stable")[:CANDIDATES].tolist():
        index = int(at[k]) + apart
        lag_s = (shift + index + float(fraction[k])) / how.rate_hz
        sums = np.einsum("lbs,bs->lb", windows[index - 1 : index + 2].reshape(3, *shape), x.reshape(shape))
        covered = filled & present[index : index + len(x)].reshape(shape).all(axis=1)
        found.append(_Candidate(lag_s, lags[0] <= lag_s <= lags[1], sums, covered))
    return found


def _saturated(x: Floats) -> Floats:
    sizes = np.abs(x[x != 0])
    return np.tanh(x / (3 * np.quantile(sizes, 0.75))) if len(sizes) else x


def _z(values: Floats) -> float:
    """Gives the mean in standard errors, shrunk to allow for few values (Wallace 1959)."""
    dof = len(values) - 1
    mean = float(values.sum()) / len(values)
    spread = values - mean
    t2 = mean**2 * len(values) * dof / (float(spread @ spread) + 1e-30)
    return math.copysign((8 * dof + 1) / (8 * dof + 3) * math.sqrt(dof * math.log1p(t2 / dof)), mean)


def borne_out(gains: Floats, covered: np.ndarray) -> tuple[int, int]:
    """Gives the run of blocks or beats whose gains most exceed a third of their mean."""
    total = np.concatenate([[0], np.cumsum((gains - gains.sum() / covered.sum() / 3) * covered)])
    until = int((total - np.minimum.accumulate(total)).argmax())
    return int(total[: until + 1].argmin()), until


def _scatter_s(sums: Floats, how: Correlating) -> float:
    """Gives the standard error of the peak's place: the scatter of the blocks' slopes over its bend."""
    slopes, bend = (sums[2] - sums[0]) / 2, float((2 * sums[1] - sums[0] - sums[2]).sum())
    if bend <= 0:
        return how.apart_s
    return min(how.apart_s, float(slopes.std()) * math.sqrt(len(slopes)) / bend / how.rate_hz)
