"""Finds the lag between two devices that were moved together, from the change in their acceleration.

The size of that change does not depend on units, gravity or how a sensor is turned, so sizes are correlated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.streams.filters import correlate, hann, peaks, smooth
from stream_eval.streams.series import Series

RATE_HZ = 25  # The motion series has this rate.
WINDOW_S = 12.0  # A window holds three unhurried taps whole, at one tick or another.
STIR_RATIO = 3.5  # A sensor's noise peaks at under three times its lower quartile.
SATURATION = 0.3  # Jolts above this share of the strongest count alike, as sensors differ on the hardest.
MIN_CORRELATION = 0.65
MIN_LEAD = 1.7  # Every rival must leave this many times more unexplained. Two taps of three leave 0.33.
LEAST_MISFIT = 0.15  # A closer fit than this proves no more, since the strides of a walk differ by as much.
LEAST_TAP_MISFIT = 0.08  # Taps differ by less.
MIN_JOLTS = 3  # One or two bumps can coincide by chance.
JOLT_SHARE = 0.3  # A jolt reaches this share of the strongest.
REST_SHARE = 0.25  # Between taps, the signal falls below this share of them.
MAX_TAPS = 8  # More jolts than this in a window are ordinary movement.
TAP_APART_S = 0.65  # The first strides of a walk come quicker than this.
SWAY_RADIANS = 0.2  # The slower a movement, the further apart in time two parts of a body make it.
MIN_FIT = 0.4
MIN_FIT_CHI2 = 30.0  # Turning the axes has nine free numbers, which make about 9 by chance.
INDEPENDENT_SHARE = 0.4  # Only this share of the samples is independent, after smoothing to 8 Hz.
APART = 6  # Jolts, and rival lags, are at least this many samples apart.
CANDIDATES = 4  # This many lags of each range are looked at closely.
JOLT_SD_S = 0.04  # One jolt's lag is this uncertain, when half of it is noise.
FINEST_SD_S = 0.004  # A tap falls anywhere between two samples.
HALF_STRIDE_S = 0.12  # A lag that is known this well cannot slip by one stride of a run.

_COUNT = round(WINDOW_S * RATE_HZ)
_JOLT, _TREND = hann(3), hann(31)


@dataclass(frozen=True, slots=True)
class Match:
    t: float
    lag_s: float
    sd_s: float
    taps: tuple[float, ...]


class _Peak(NamedTuple):
    height: float
    lag_s: float
    other: Floats
    inside: bool


def _axes(parts: Sequence[Series], first: int, count: int) -> Floats:
    """Gives the change in acceleration along every axis at `count` grid points, and 0 with no data."""
    parts = [part for part in parts if len(part.t)]
    axes, row = np.zeros((sum(part.v.shape[1] for part in parts) or 1, count)), 0
    for part in parts:
        t, v = part.between((first - 0.5) / RATE_HZ, (first + count - 0.5) / RATE_HZ)
        places = slice(None) if len(t) == count else np.rint(t * RATE_HZ).astype(np.intp) - first
        axes[row : row + v.shape[1], places] = v.T
        row += v.shape[1]
    return axes


def _size(axes: Floats) -> Floats:
    return smooth(np.sqrt((axes * axes).sum(axis=0)), _JOLT)


def motion(parts: Sequence[Series], first: int, count: int) -> Floats:
    return _size(_axes(parts, first, count))


def _floor(x: Floats) -> float:
    """Gives the level of a sensor at rest."""
    seen = x[x > 0]
    return float(np.partition(seen, len(seen) // 4)[len(seen) // 4]) if len(seen) else 0.0


def texture(x: Floats, saturate: bool = False) -> Floats:
    """Compresses it so that no one jolt decides, and removes the slow swell that any two movements share."""
    floor = 1.5 * _floor(x)
    if x.max() <= floor:
        return np.zeros(len(x))
    above = np.maximum(x - floor, 0)
    level = np.tanh(above / (SATURATION * above.max())) if saturate else np.sqrt(above + floor) - floor**0.5
    return np.asarray(level - smooth(level, _TREND))


def _candidates(
    raw: Floats, tested: Floats, reference: Sequence[Series], first: int, low: float, high: float
) -> list[_Peak]:
    # A peak just outside the range may compete, but not win.
    shift, lags = round(low * RATE_HZ) - RATE_HZ, round((high - low + 2) * RATE_HZ) + 1
    whole = motion(reference, first + shift, _COUNT + lags - 1)
    other = texture(whole)
    energy = correlate(other * other, np.ones(_COUNT))
    if energy.max() <= 0:
        return []
    curve = correlate(other, texture(raw)) / np.sqrt(np.maximum(energy, 1e-6 * energy.max()))
    at, fraction = peaks(curve, APART)
    found = []
    for k in np.argsort(-curve[at + APART])[:CANDIDATES].tolist():
        index = int(at[k]) + APART
        stretch = whole[index : index + _COUNT]
        close = texture(stretch, saturate=True)
        height = float(close @ tested / (np.sqrt((close @ close) * (tested @ tested)) + 1e-12))
        lag_s = (shift + index + float(fraction[k])) / RATE_HZ
        found.append(_Peak(height, lag_s, stretch, low <= lag_s <= high))
    return found


def find_motion(
    device: Sequence[Series],
    reference: Sequence[Series],
    end: float,
    ranges: Sequence[Interval],
    known_s: float | None = None,
) -> Match | None:
    """Gives the lag at which the window that closes at `end` matches the reference, if there is just one.

    Where the lag is `known_s` to within `HALF_STRIDE_S`, a faint movement or a periodic one can refine it.
    """
    first = int(end * RATE_HZ) - _COUNT
    axes = _axes(device, first, _COUNT)
    raw = _size(axes)
    if raw.max() <= STIR_RATIO * _floor(raw):
        return None
    match = _search(raw, reference, first, ranges)
    if match and match.taps:
        return match
    near_s = match.lag_s if match else known_s
    return match if near_s is None else _refine(axes, raw, reference, first, near_s) or match


def _search(raw: Floats, reference: Sequence[Series], first: int, ranges: Sequence[Interval]) -> Match | None:
    jolts, _ = peaks(np.pad(raw, APART), APART)
    if np.count_nonzero(raw[jolts] > 2 * _floor(raw) + JOLT_SHARE**2 * raw.max() / 2) < MIN_JOLTS:
        return None  # This spares a search at every change of posture.
    tested = texture(raw, saturate=True)
    found = [peak for span in ranges for peak in _candidates(raw, tested, reference, first, *span)]
    found.sort(key=lambda peak: -peak.height)
    if not found:
        return None
    best, *rivals = found
    if not best.inside or best.height < MIN_CORRELATION:
        return None
    both = np.sqrt(raw * best.other)
    jolts, _ = peaks(np.pad(both, APART), APART)
    jolts = jolts[both[jolts] > max(JOLT_SHARE * both.max(), 2 * _floor(both))]
    if len(jolts) < MIN_JOLTS:
        return None
    rests = np.minimum.reduceat(both, jolts)[:-1] < REST_SHARE * np.minimum(both[jolts[1:]], both[jolts[:-1]])
    tapped = bool(len(jolts) <= MAX_TAPS and rests.all() and np.diff(jolts).min() >= TAP_APART_S * RATE_HZ)
    for rival in rivals:
        beaten = 1 - rival.height >= MIN_LEAD * max(
            1 - best.height, LEAST_TAP_MISFIT if tapped else LEAST_MISFIT
        )
        # Evenly spaced taps also fit one tap along, but that leaves a tap facing nothing.
        short = tapped and (rival.other[jolts] < REST_SHARE * best.other[jolts]).any()
        if not (beaten or (short and rival.height < best.height - LEAST_TAP_MISFIT)):
            return None
    times = (first + jolts) / RATE_HZ
    noise = max(0.0, 1 / best.height**2 - 1) / min(len(jolts), MAX_TAPS)
    sd_s = math.sqrt(FINEST_SD_S**2 + JOLT_SD_S**2 * noise)
    return Match(float(times.mean()), best.lag_s, sd_s, tuple(times.tolist()) if tapped else ())


def _refine(
    axes: Floats, raw: Floats, reference: Sequence[Series], first: int, near_s: float
) -> Match | None:
    """Signed axes, turned to fit each other (Procrustes), show a lag through far more noise than sizes do."""
    reach = round(HALF_STRIDE_S * RATE_HZ) + 1
    shift = round(near_s * RATE_HZ) - reach
    weight = np.maximum(1 - (2 * _floor(raw) / (smooth(raw, _TREND) + _floor(raw) + 1e-30)) ** 2, 0) ** 2
    tested = axes * weight
    other = np.lib.stride_tricks.sliding_window_view(
        _axes(reference, first + shift, _COUNT + 2 * reach), _COUNT, 1
    )
    fit = np.linalg.svd(tested @ other.transpose(1, 2, 0), compute_uv=False).sum(axis=1)
    energy = (tested * axes).sum(axis=0)
    fit /= np.sqrt(energy.sum() * ((other * other).sum(axis=0) @ weight)) + 1e-30
    k = int(fit.argmax())
    if not 0 < k < 2 * reach or fit[k] < MIN_FIT:
        return None
    bend = 2 * fit[k] - fit[k - 1] - fit[k + 1]
    independent = axes.any(axis=1).sum() * weight.sum() ** 2 / (weight @ weight) * INDEPENDENT_SHARE
    if bend <= 0 or fit[k] ** 2 * independent < MIN_FIT_CHI2:
        return None
    lag_s = (shift + k + 0.5 * (fit[k + 1] - fit[k - 1]) / bend) / RATE_HZ
    phase2 = max(0.0, 1 / fit[k] ** 2 - 1) / independent + SWAY_RADIANS**2
    sd_s = math.sqrt(phase2 * fit[k] / bend) / RATE_HZ
    t = (first + float(energy @ np.arange(_COUNT) / energy.sum())) / RATE_HZ
    return Match(t, float(lag_s), math.hypot(sd_s, FINEST_SD_S), ())
