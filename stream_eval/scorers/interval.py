"""A 95% interval for the mean of errors that hang together in time and change from step to step.

A shift in level, as when someone starts to run, is part of the procedure and no source of chance. So the
series is first cut at shifts that its own noise cannot explain. Each stretch's variance then comes from its
slowest cosine waves (Lazarus, Lewis, Stock and Watson 2018), fewer of them the longer its memory is.
"""

import math
from itertools import accumulate, pairwise

import numpy as np

from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.scorers.stats import t_quantile

MIN_VALUES = 12
MIN_STRETCH = 12
CUT_DEPTH = 3  # so up to eight steps are told apart
# Standard errors, which the best of all cuts of a wandering series seldom reaches. Its sizes wander less.
SHIFT_T, SIZE_SHIFT_T = 6.5, 4.5
SMALL_SHARE = 0.1  # sizes below this share of the mean size are all much alike
MAX_MEMORY = 0.97  # a value is taken to correlate with the next by no more than this
LATER_LAG = 4
VALUES_PER_WAVE = 3.0  # each wave needs this many independent values
WAVES = (4, 20)


def mean_interval(x: Floats, positive: bool = False) -> Interval | None:
    """With `positive` the values are sizes, so the interval is a factor either way, and stays above zero."""
    if len(x) < MIN_VALUES:
        return None
    mean, parts = float(x.mean()), []
    # Sizes grow by factors from step to step, and their scatter with them.
    cuts = _shifts(np.log(x + SMALL_SHARE * mean), SIZE_SHIFT_T) if positive and mean else _shifts(x, SHIFT_T)
    for stretch in np.split(x, cuts):
        own, dof = _spread(stretch)
        parts.append((own * (len(stretch) / len(x)) ** 2, dof))
    variance = sum(own for own, _ in parts)
    if variance <= (1e-12 * mean) ** 2:
        return mean, mean
    dof = 1 / sum((own / variance) ** 2 / each for own, each in parts)  # Welch-Satterthwaite
    half = t_quantile(max(1, round(dof))) * math.sqrt(variance)
    low, high = mean - half, mean + half
    if positive:
        # The score interval, for a standard error that grows as the root of the mean, as a count's does.
        factor = (math.hypot(1, half / mean / 2) + half / mean / 2) ** 2
        low, high = mean / factor, mean * factor
    return max(low, float(x.min())), min(high, float(x.max()))


def _shifts(x: Floats, needed_t: float) -> list[int]:
    """Cuts wherever the level changes most, then joins again the neighbours that noise could explain."""
    parts = [(part, _spread(part)[0]) for part in _cut(x, CUT_DEPTH)]
    while len(parts) > 1:
        t2 = [(a.mean() - b.mean()) ** 2 / (va + vb + 1e-300) for (a, va), (b, vb) in pairwise(parts)]
        k = int(np.argmin(t2))
        if t2[k] > needed_t**2:
            break
        joined = np.concatenate([parts[k][0], parts[k + 1][0]])
        parts[k : k + 2] = [(joined, _spread(joined)[0])]
    return list(accumulate(len(part) for part, _ in parts[:-1]))


def _cut(x: Floats, depth: int) -> list[Floats]:
    if not depth or len(x) < 2 * MIN_STRETCH:
        return [x]
    sizes = np.arange(MIN_STRETCH, len(x) - MIN_STRETCH + 1)
    contrast = np.abs(np.cumsum(x - x.mean())[sizes - 1]) / np.sqrt(sizes * (len(x) - sizes))
    at = int(sizes[contrast.argmax()])
    return [*_cut(x[:at], depth - 1), *_cut(x[at:], depth - 1)]


def _spread(x: Floats) -> tuple[float, float]:
    """Gives the variance of a stretch's mean, and its degrees of freedom."""
    n, centred = len(x), x - x.mean()
    power = float(centred @ centred)
    if not power:
        return 0.0, WAVES[0]
    memory = float(centred[1:] @ centred[:-1]) / power
    memory = min(max(memory + (1 + 3 * memory) / n, 0.0), MAX_MEMORY)  # the estimate is biased low
    # Quick noise hides a slow wander from the first lag, but not from a later one.
    later = max(0.0, float(centred[LATER_LAG:] @ centred[:-LATER_LAG]) / power + 2 / n) ** (1 / LATER_LAG)
    longest = min(max(memory, later), MAX_MEMORY)
    independent = n * (1 - longest) / (1 + longest)
    waves = min(max(round(independent / VALUES_PER_WAVE), WAVES[0]), WAVES[1])
    radians = np.pi * np.arange(1, waves + 1) / n
    # A cosine transform, of which only the slowest waves are wanted.
    heights = (np.fft.rfft(centred, 2 * n)[1 : waves + 1] * np.exp(-0.5j * radians)).real
    # What an autoregression with this memory loses between no frequency at all and each wave's.
    loss = (1 + memory**2 - 2 * memory * np.cos(radians)) / (1 - memory) ** 2
    return 2 * float((heights**2 * np.minimum(loss, 2)).mean()) / n**2, waves
