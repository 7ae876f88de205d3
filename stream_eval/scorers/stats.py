"""The statistics that scorers need, in numpy alone: importing scipy.stats would take longer than a replay."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.results import Z_95


class Regression(NamedTuple):
    slope: float
    intercept: float
    r: float | None
    std_err: float | None


def pearson(x: Floats, y: Floats) -> float | None:
    if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
        return None
    dx, dy = x - x.mean(), y - y.mean()
    return max(-1.0, min(1.0, float(dx @ dy) / math.sqrt(float(dx @ dx) * float(dy @ dy))))


def regression(x: Floats, y: Floats) -> Regression | None:
    """Fits `y` to `x` by least squares, unless `x` does not vary."""
    if len(x) < 2 or not np.ptp(x):
        return None
    dx, dy = x - x.mean(), y - y.mean()
    slope = float(dx @ dy / (dx @ dx))
    residual = dy - slope * dx
    std_err = math.sqrt(residual @ residual / (len(x) - 2) / (dx @ dx)) if len(x) > 2 else None
    return Regression(slope, float(y.mean() - slope * x.mean()), pearson(x, y), std_err)


def _dense_ranks(x: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    _, ranks, counts = np.unique(x, return_inverse=True, return_counts=True)
    return ranks, counts


def spearman(x: Floats, y: Floats) -> float | None:
    def mean_ranks(values: Floats) -> Floats:
        ranks, counts = _dense_ranks(values)
        return np.asarray(np.cumsum(counts) - counts / 2, dtype=np.float64)[ranks]

    return pearson(mean_ranks(x), mean_ranks(y))


def kendall(x: Floats, y: Floats) -> float | None:
    """Gives Kendall's tau-b, in a time that grows as n log n."""
    (rx, x_counts), (ry, y_counts) = _dense_ranks(x), _dense_ranks(y)
    joint = rx * len(y_counts) + ry
    x_ties, y_ties, joint_ties = (int(c @ (c - 1)) // 2 for c in (x_counts, y_counts, _dense_ranks(joint)[1]))
    pairs = len(x) * (len(x) - 1) // 2
    if pairs in (x_ties, y_ties):
        return None
    surplus = pairs - x_ties - y_ties + joint_ties - 2 * _inversions(ry[np.argsort(joint)])
    return surplus / math.sqrt((pairs - x_ties) * (pairs - y_ties))


def _inversions(ranks: NDArray[np.intp]) -> int:
    """Counts the pairs that are out of order, each at the highest bit in which its ranks differ."""
    count = 0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        prefix, high = ranks >> (bit + 1), (ranks >> bit) & 1
        earlier = np.cumsum(high) - high
        count += int((earlier - earlier[np.searchsorted(prefix, prefix)])[high == 0].sum())
        ranks = ranks[np.argsort(ranks >> bit, kind="stable")]
    return count


def t_quantile(dof: int) -> float:
    """Gives the 97.5th percentile of Student's t, by closed forms or Fisher's expansion (within 0.2%)."""
    if dof <= 2:
        return math.tan(0.475 * math.pi) if dof == 1 else 0.95 * math.sqrt(2 / (1 - 0.95**2))
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / float(dof ** (k + 1)) for k, term in enumerate(terms))
