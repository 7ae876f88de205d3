"""The lag between two devices that were moved together, from the change in their acceleration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_eval.events import Floats
from stream_eval.filters import correlate, hann, peaks, smooth
from stream_eval.results import Interval
from stream_eval.series import Series

RATE_HZ = 25  # of the motion series
WINDOW_S = 12.0  # holds three unhurried taps whole at one step or another
STIR_RATIO = 5.0  # sensor noise peaks at about three times its lower quartile
MIN_CORRELATION = 0.7
MIN_LEAD = 1.8  # every rival must leave this many times more unexplained; two taps of three leave 0.33
MIN_JOLTS = 3  # one or two bumps can coincide by chance
JOLT_SHARE = 0.12  # of the strongest, in the product of the two signals
MAX_TAPS = 8  # more jolts than this in a window are ordinary movement
APART = 6  # samples between jolts, and between rival lags
TAP_SD_S = 0.012  # a tap falls anywhere between two samples at 25 Hz

_DETAIL, _TREND = hann(3), hann(31)


@dataclass(frozen=True, slots=True)
class Match:
    t: float
    lag_s: float
    sd_s: float
    taps: tuple[float, ...]


def motion(parts: Sequence[Series], first: int, count: int) -> Floats:
    """The size of the change in acceleration over all axes, at `count` grid points; 0 where there is no data."""
    total = np.zeros(count)
    for part in parts:
        t, v = part.between((first - 0.5) / RATE_HZ, (first + count - 0.5) / RATE_HZ)
        total[np.rint(t * RATE_HZ).astype(np.intp) - first] += v * v
    return np.sqrt(total)


def stirred(x: Floats) -> bool:
    seen = np.sort(x[x > 0])
    return len(seen) > RATE_HZ and bool(
        seen[-1] > STIR_RATIO * seen[len(seen) // 4] or len(seen) < len(x) / 4
    )


def texture(x: Floats) -> Floats:
    """Compressed, so that no one jolt decides, and without the slow swell that any two movements share."""
    seen = x[x > 0]
    if not len(seen):
        return x
    level = np.sqrt(np.maximum(x, 2 * np.partition(seen, len(seen) // 4)[len(seen) // 4]))
    level -= level.min()
    return smooth(level, _DETAIL) - smooth(level, _TREND)


def find_motion(
    device: Sequence[Series], reference: Sequence[Series], end: float, ranges: Sequence[Interval]
) -> Match | None:
    """The one lag at which the window that closes at `end` matches the reference, if there is just one."""
    count = round(WINDOW_S * RATE_HZ)
    first = int(end * RATE_HZ) - count
    raw = motion(device, first, count)
    if not stirred(raw):
        return None
    ours = texture(raw)
    found: list[tuple[float, float, Floats, bool]] = []
    for low, high in ranges:
        # A margin outside the range, where a peak may compete but not win.
        shift, lags = round(low * RATE_HZ) - RATE_HZ, round((high - low + 2) * RATE_HZ) + 1
        theirs = texture(motion(reference, first + shift, count + lags - 1))
        energy = correlate(theirs * theirs, np.ones(count))
        if energy.max() <= 0 or not ours.any():
            continue
        curve = correlate(theirs, ours) / np.sqrt(np.maximum(energy, 1e-6 * energy.max()) * (ours @ ours))
        at, fraction = peaks(curve, APART)
        for k in np.argsort(-curve[at + APART])[:2].tolist():
            index = int(at[k]) + APART
            lag_s = (shift + index + float(fraction[k])) / RATE_HZ
            found.append((float(curve[index]), lag_s, theirs[index : index + count], low <= lag_s <= high))
    found.sort(key=lambda peak: -peak[0])
    if not found:
        return None
    height, lag_s, theirs, inside = found[0]
    rival = found[1][0] if len(found) > 1 else 0.0
    if not inside or height < MIN_CORRELATION or 1 - rival < MIN_LEAD * max(1 - height, 0.05):
        return None
    both = np.maximum(ours, 0) * np.maximum(theirs, 0)
    jolts, _ = peaks(np.pad(both, APART), APART)
    jolts = jolts[both[jolts] > JOLT_SHARE * both.max()]
    if len(jolts) < MIN_JOLTS:
        return None
    times = (first + jolts) / RATE_HZ
    quiet_between = np.mean(raw > 0.25 * raw.max()) < 0.025 * len(jolts)
    taps = tuple(times.tolist()) if len(jolts) <= MAX_TAPS and quiet_between else ()
    return Match(
        float(times.mean()), lag_s, TAP_SD_S / float(np.sqrt(min(len(jolts), MAX_TAPS))) / height, taps
    )
