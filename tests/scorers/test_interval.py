"""The interval of a mean, held to its method as written out with scipy. Its coverage is in test_agreement."""

import numpy as np
import pytest
from scipy import fft, signal, stats

from stream_eval.scorers import interval
from stream_eval.scorers.interval import mean_interval
from stream_eval.scorers.stats import t_quantile


def series(seed, n, memory, noise=0.0):
    rng = np.random.default_rng(seed)
    return signal.lfilter([1], [1, -memory], rng.normal(size=n + 200))[200:] + noise * rng.normal(size=n)


def by_cosines(x):
    """Gives the variance of the mean and its degrees of freedom."""
    n = len(x)
    lags = signal.correlate(x - x.mean(), x - x.mean())[n - 1 :] / (n * x.var())
    memory = np.clip(lags[1] + (1 + 3 * lags[1]) / n, 0, 0.97)
    longest = np.clip(max(lags[4] + 2 / n, 0) ** 0.25, memory, 0.97)
    waves = int(np.clip(round(n * (1 - longest) / (1 + longest) / 3), 4, 20))
    _, response = signal.freqz([1 - memory], [1, -memory], np.pi * np.arange(1, waves + 1) / n)
    powers = fft.dct(x, norm="ortho")[1 : waves + 1] ** 2
    return np.mean(powers * np.minimum(np.abs(response) ** -2, 2)) / n, waves


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n", "memory", "noise"),
    [
        (12, 0, 0),
        (20, 0.9, 0),
        (23, -0.6, 0),
        (45, 0, 0),
        (120, 0.5, 0),
        (400, 0, 0),
        (400, 0.95, 6),
        (900, 0.99, 0),
    ],
)
def test_a_stretch_has_the_variance_of_its_slowest_cosines(seed, n, memory, noise):
    x = series(seed, n, memory, noise)
    assert interval._spread(x) == pytest.approx(by_cosines(x))


@pytest.mark.parametrize("seed", range(4))
def test_stretches_are_joined_as_welch_and_satterthwaite_do(seed):
    parts = [series(seed, 30, 0.7), 60 + 2 * series(seed + 9, 90, 0), 200 + series(seed + 20, 40, 0.3)]
    x, sizes = np.concatenate(parts), np.array([30, 90, 40])
    variances, freedoms = np.array(list(map(by_cosines, parts))).T
    variances = variances * (sizes / len(x)) ** 2
    freedom = round(variances.sum() ** 2 / (variances**2 / freedoms).sum())
    half = stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    assert np.array(mean_interval(x)) - x.mean() == pytest.approx([-half, half], rel=1e-3)


def test_sizes_get_the_score_interval_of_a_count():
    x = np.abs(series(5, 20, 0.5))
    variance, freedom = by_cosines(x)
    for end in mean_interval(x, positive=True):
        t = abs(x.mean() - end) / np.sqrt(variance * end / x.mean())
        assert t == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


@pytest.mark.parametrize(("positive", "needed_t"), [(False, 6.5), (True, 4.5)])
@pytest.mark.parametrize("times", [0.98, 1.02])
def test_a_shift_counts_once_noise_cannot_explain_it(positive, needed_t, times):
    noise = np.tile(series(1, 12, 0), 2)
    x = noise + np.repeat([0, times * needed_t * np.sqrt(2 * by_cosines(noise[:12])[0])], 12)
    if positive:  # sizes are cut by their logarithms, once a tenth of their mean is added
        x = np.exp(x / 10) - np.exp(x / 10).mean() / 11
    low, high = mean_interval(x, positive)
    whole, freedom = by_cosines(x)
    uncut = 2 * stats.t.ppf(0.975, freedom) * np.sqrt(whole)
    assert (high - low < 0.8 * min(uncut, np.ptp(x))) == (times > 1)


@pytest.mark.parametrize(("steps", "cuts"), [(8, 7), (16, 7)])
def test_up_to_eight_steps_are_told_apart(steps, cuts):
    x = 100.0 * np.repeat(np.arange(steps), 12) + series(2, 12 * steps, 0)
    assert len(interval._cut(x, interval.CUT_DEPTH)) - 1 == cuts


def test_no_stretch_is_cut_shorter_than_twelve():
    x = np.where(np.arange(30) < 5, 50.0, 0.0)
    assert [len(part) for part in interval._cut(x, 3)] == [12, 18]
    assert [len(part) for part in interval._cut(x[::-1], 3)] == [18, 12]
    assert [len(interval._cut(x[:n], 3)) for n in (23, 24)] == [1, 2]


def test_too_few_values_have_no_interval_and_equal_ones_have_no_width():
    assert mean_interval(np.arange(11.0)) is None and mean_interval(np.arange(12.0))
    assert mean_interval(np.full(30, 2.5)) == (2.5, 2.5)
    assert mean_interval(np.zeros(30), positive=True) == (0, 0)
    assert interval._spread(np.ones(12)) == (0, 4)


@pytest.mark.parametrize(
    ("dof", "within"), [(1, 1e-9), (2, 1e-9), (3, 1.3e-3), (5, 1.2e-4), (10, 4e-6), (400, 1e-10)]
)
def test_t_quantiles(dof, within):
    assert t_quantile(dof) == pytest.approx(stats.t.ppf(0.975, dof), rel=within)
