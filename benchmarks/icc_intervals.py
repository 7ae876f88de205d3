"""How often the ICC's jackknife interval and the usual F interval hold the true value, in simulated studies.

Each person has 120 epochs, a bias and a noise level of their own, and errors that follow AR(1) 0.9.
"""

import numpy as np
from scipy import stats
from scipy.signal import lfilter

from stream_eval.scorers.agreement import Sums
from stream_eval.study import agreement

STUDIES, EPOCHS, WARM_UP = 1000, 120, 40
ERROR_VARIANCE = 2**2 + 3**2 * np.exp(2 * 0.3**2)
LEVEL_VARIANCE = 10**2 + 5**2


def f_interval(level, error):
    """Gives McGraw and Wong's (1996) interval of ICC(A,1), with every pair as a row."""
    n = level.size
    rows, columns, residual = 2 * level.var(ddof=1), n * error.mean() ** 2 / 2, error.var(ddof=1) / 2
    icc = (rows - residual) / (rows + residual + 2 * (columns - residual) / n)
    a = 2 * icc / (n * (1 - icc))
    b = 1 + a * (n - 1)
    freedom = (a * columns + b * residual) ** 2 / ((a * columns) ** 2 + (b * residual) ** 2 / (n - 1))
    low, high = stats.f.ppf(0.975, n - 1, freedom), stats.f.ppf(0.975, freedom, n - 1)
    rest = 2 * columns + (n - 2) * residual
    return n * (rows - low * residual) / (low * rest + n * rows), n * (high * rows - residual) / (
        rest + n * high * rows
    )


def intervals(rng, people, bias):
    noise = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(people, WARM_UP + EPOCHS)))[
        :, WARM_UP:
    ]
    error = bias + rng.normal(0, 2, (people, 1)) + 3 * rng.lognormal(0, 0.3, (people, 1)) * noise
    level = rng.normal(75, 10, (people, 1)) + rng.normal(0, 5, error.shape)
    subjects = [Sums.of_pairs(m + e / 2, m - e / 2) for m, e in zip(level, error, strict=True)]
    return agreement.correlation_interval(agreement.icc, subjects), f_interval(level, error)


def main():
    rng = np.random.default_rng(0)
    for people, bias in ((12, 1), (12, 5), (6, 1), (6, 5)):
        true = (2 * LEVEL_VARIANCE - ERROR_VARIANCE / 2) / (2 * LEVEL_VARIANCE + bias**2 + ERROR_VARIANCE / 2)
        low, high = np.array([intervals(rng, people, bias) for _ in range(STUDIES)]).T
        for k, name in enumerate(("jackknife", "F")):
            held, width = np.mean((low[k] <= true) & (true <= high[k])), np.median(high[k] - low[k])
            print(f"{people} people, bias {bias} bpm, {name}: covers {held:.1%}, median width {width:.3f}")


if __name__ == "__main__":
    main()
