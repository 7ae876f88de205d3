import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from sklearn import metrics

from stream_eval.scorers.agreement import BLOCK_VALUES, QUANTITIES, Agreement, Sums
from stream_eval.scorers.base import Windowed
from stream_eval.scorers.interval import mean_interval
from stream_eval.scorers.stats import pearson, regression
from tests.pieces import cuts


@given(st.integers(0, 10_000), st.sampled_from(["whole", "singly", 1, 2]))
def test_every_figure_equals_scipy_and_scikit_learn(seed, how):
    rng = np.random.default_rng(seed)
    truth = rng.normal(80, 10, rng.integers(5, 200)).round()  # with ties
    device = (0.9 * truth + rng.normal(9, 5, len(truth))).round()
    scorer, edges = Agreement(QUANTITIES["hr"]), cuts(len(truth), how)
    for k in range(len(edges) - 1):
        part = Agreement()
        part.update(device[edges[k] : edges[k + 1]], truth[edges[k] : edges[k + 1]])
        scorer.merge(part)
    got, line, error = scorer.result(), stats.linregress(truth, device), device - truth
    shift, ratio = error.mean() / np.sqrt(device.std() * truth.std()), device.std() / truth.std()
    expected = {
        "mae": metrics.mean_absolute_error(truth, device),
        "rmse": metrics.root_mean_squared_error(truth, device),
        "mape": 100 * metrics.mean_absolute_percentage_error(truth, device),
        "bias": error.mean(),
        "limits": stats.norm.interval(0.95, error.mean(), error.std(ddof=1)),
        "slope": line.slope,
        "intercept": line.intercept,
        "pearson": line.rvalue,
        "spearman": stats.spearmanr(truth, device).statistic,
        "kendall": stats.kendalltau(truth, device).statistic,
        "concordance": line.rvalue * 2 / (ratio + 1 / ratio + shift**2),  # Lin's own form
        "constant_rmse": metrics.root_mean_squared_error(truth, np.full(len(truth), truth.mean())),
        "constant_mae": min(np.abs(truth - constant).mean() for constant in truth),
        "within_tolerance": np.mean(
            [abs(e) <= 5 or abs(e) <= 0.1 * t for e, t in zip(error, truth, strict=True)]
        ),
    }
    for name, value in expected.items():
        assert getattr(got, name) == pytest.approx(value, abs=1e-9), name
    assert regression(truth, device).std_err == pytest.approx(line.stderr)


def test_what_cannot_be_computed_is_none():
    scorer = Agreement()
    scorer.update([np.nan, 1.0], [1.0, np.inf])
    assert scorer.result() is None and scorer.running() == {}
    scorer.update([1.0, 2.0], [0.0, 0.0])
    got = scorer.result()
    assert (got.mae, got.mape, got.slope, got.pearson, got.kendall, got.mae_ci) == (1.5, *[None] * 5)
    assert got.narrow_range


def test_the_recent_view_forgets():
    windowed = Windowed(Agreement, size=2)
    for error in (9, 1, 3):
        part = Agreement()
        part.update([60 + error], [60])
        windowed.add(part)
    assert windowed.recent().result().mae == 2
    assert windowed.total.result().mae == pytest.approx(13 / 3)


def test_intervals_allow_for_autocorrelation():
    errors = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(600, 820)))[:, 100:]
    assert 0.91 <= np.mean([low < 0 < high for low, high in map(mean_interval, errors)]) <= 0.98


def test_a_shift_from_step_to_step_is_not_taken_for_chance():
    noise = signal.lfilter([0.8], [1, -0.6], np.random.default_rng(1).normal(size=(300, 220)))[:, 100:]
    sizes = np.abs(np.repeat([0.0, 40.0], 60) + np.repeat([2.0, 10.0], 60) * noise)
    low, high = np.array([mean_interval(row, positive=True) for row in sizes]).T
    assert 0.9 <= np.mean((low < sizes.mean()) & (sizes.mean() < high)) <= 0.99
    assert np.median(high - low) < 8


def test_nor_is_a_step_with_larger_errors():
    noise = signal.lfilter([0.87], [1, -0.5], np.random.default_rng(1).normal(size=(200, 220)))[:, 100:]
    sizes = np.abs(np.repeat([1, 8, 2], 40) * (0.5 + noise))
    low, high = np.array([mean_interval(row, positive=True) for row in sizes]).T
    assert np.mean((low < sizes.mean()) & (sizes.mean() < high)) >= 0.9 and np.median(high / low) < 2.5


def test_an_interval_stays_within_what_is_possible():
    sizes = np.abs(np.cumsum(np.random.default_rng(2).normal(size=(200, 20)), axis=1)) ** 3
    for row in sizes:
        low, high = mean_interval(row, positive=True)
        assert 0 < low <= row.mean() <= high <= row.max()


def test_two_pairs_give_limits_and_a_line_and_three_give_its_error():
    x, y = np.array([1.0, 2.0, 4.0]), np.array([3.0, 1.0, 0.0])
    assert Sums.of_pairs(y[:1], x[:1]).limits is None and regression(x[:1], y[:1]) is None
    assert Sums.of_pairs(y[:2], x[:2]).limits == pytest.approx(stats.norm.interval(0.95, 0.5, 4.5**0.5))
    assert regression(x[:2], y[:2]) == pytest.approx((-2, 5, -1, None))
    assert regression(x, y).std_err == pytest.approx(stats.linregress(x, y).stderr)
    assert pearson(x[:0], y[:0]) is None and pearson(x, 0 * y) is None and regression(x[:0], y[:0]) is None


def test_rounding_never_takes_a_correlation_beyond_one():
    for x in np.random.default_rng(3).normal(size=(200, 7)):
        assert 1 - 1e-12 < pearson(x, 3.3 * x) <= 1 and -1 <= pearson(x, -3.3 * x) < 1e-12 - 1


def test_a_long_run_is_summed_in_full_however_often_it_is_asked():
    rng, scorer = np.random.default_rng(4), Agreement()
    errors = rng.normal(size=(5, 3000))
    for count, part in enumerate(errors, 1):
        scorer.update(70 + part, np.full(3000, 70.0))
        assert scorer.running()["mae"] == pytest.approx(np.abs(errors[:count]).mean())
    # What is left to sum for a running figure never reaches a whole block.
    assert 0 <= len(scorer._pairs) - scorer._summed < BLOCK_VALUES


@pytest.mark.parametrize(("sd", "narrow"), [(3.0, True), (3.01, False)])
def test_a_reference_is_narrow_up_to_its_signals_limit(sd, narrow):
    scorer = Agreement(QUANTITIES["hr"])
    scorer.update([70, 70], [70 - sd, 70 + sd])
    assert scorer.result().narrow_range == narrow and scorer.result().reference_range == (70 - sd, 70 + sd)


@pytest.mark.parametrize("error_sd", [0, 0.004, 40])
def test_the_limits_are_right_for_errors_of_any_size(error_sd):
    rng = np.random.default_rng(8)
    truth, error = rng.uniform(1, 5, 50), rng.normal(0.002, error_sd, 50)
    half = stats.norm.ppf(0.975) * error.std(ddof=1)
    expected = error.mean() - half, error.mean() + half
    assert Sums.of_pairs(truth + error, truth).limits == pytest.approx(expected, abs=1e-8)
