import numpy as np
import pandas as pd
import pingouin
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_eval import compare
from stream_eval.scorers.agreement import Sums, concordance
from stream_eval.study import agreement
from tests.study import made


def pooled(subjects):
    return compare([made.result(*pairs, f"s{k}") for k, pairs in enumerate(subjects)]).pool("hr")


def pooled_from_scores(subjects):
    """Pools the pairs as matched intervals, of which a study has only the scores."""
    runs = [made.result(*own, f"s{k}", {"quantity": "ibi"}) for k, own in enumerate(subjects)]
    tables = [replace(run.pairings[0].epochs["ibi"], method="intervals") for run in runs]
    study = compare([made.changed(run, epochs={"ibi": x}) for run, x in zip(runs, tables, strict=True)])
    return study.pool("ibi")


def pingouins_icc(device, reference):
    table = pd.DataFrame({"device": device, "reference": reference}).reset_index().melt("index")
    return pingouin.intraclass_corr(table, "index", "variable", "value")["ICC"][1]  # ICC(A,1)


def test_the_limits_are_bland_and_altmans_for_their_ejection_fractions(data):
    table = pd.read_csv(data / "agreement/ejection-fraction.csv")
    wide = table.pivot(index=["subject", "pair"], columns="method", values="value")
    pool = pooled([(own["RV"].to_numpy(), own["IC"].to_numpy()) for _, own in wide.groupby("subject")])
    assert (pool.subjects, pool.n) == (12, 60)
    assert (pool.bias, pool.sd) == pytest.approx((0.602167, 0.990624), abs=1e-6)
    assert pool.limits == pytest.approx((-1.33946, 2.54379), abs=1e-4)  # they round 1.959964 to 1.96


def test_pooled_scores_give_the_figures_of_all_their_epochs():
    rng = np.random.default_rng(0)
    references = [rng.normal(level, 9, n) for level, n in ((60, 12), (75, 30), (90, 20), (70, 8))]
    subjects = [(1.1 * each + rng.normal(rng.normal(-5, 3), 4, len(each)), each) for each in references]
    pool, (device, reference) = pooled(subjects), np.hstack(subjects)
    assert (pool.device_mean, pool.reference_mean) == pytest.approx((device.mean(), reference.mean()))
    assert pool.icc == pytest.approx(pingouins_icc(device, reference))
    assert pool.icc_of_means == pytest.approx(pingouins_icc(*np.array([np.mean(s, 1) for s in subjects]).T))
    slope = stats.linregress((device + reference) / 2, device - reference).slope
    assert pool.proportional_bias == pytest.approx(slope)
    spread = device.var() + reference.var() + (device.mean() - reference.mean()) ** 2
    assert pool.concordance == pytest.approx(2 * np.cov(device, reference, ddof=0)[0, 1] / spread)


def test_limits_hold_the_variance_within_and_between_subjects():
    rng = np.random.default_rng(0)
    errors = [rng.normal(bias, 1, 40) for bias in (-3, 0, 1, 6)]
    pool = pooled([(70 + error, np.full(40, 70.0)) for error in errors])
    within = np.mean([error.var(ddof=1) for error in errors])
    spread = 1.959964 * np.sqrt(within + within * (stats.f_oneway(*errors).statistic - 1) / 40)
    assert pool.limits == pytest.approx((np.mean(errors) - spread, np.mean(errors) + spread))
    assert pool.bias_ci == pytest.approx(stats.ttest_1samp(np.mean(errors, 1), 0).confidence_interval())


def test_one_pair_for_each_subject_gives_the_plain_limits():
    error = np.random.default_rng(1).normal(2, 3, 9)
    found = agreement.limits_of_agreement(
        [Sums.of_pairs(np.array([70 + e]), np.array([70.0])) for e in error]
    )
    assert found.limits == pytest.approx(error.mean() + np.array([-1, 1]) * 1.959964 * error.std(ddof=1))


def test_values_that_never_vary_have_no_correlation():
    sums = Sums.of_pairs(np.full(50, 97.1), np.full(50, 97.1))
    assert [f(sums) for f in (agreement.icc, concordance, agreement.proportional_bias)] == [None] * 3
    assert agreement.limits_of_agreement([sums] * 3).upper_limit_ci == (0, 0)


@pytest.mark.parametrize("between_sd", [0.0, 2.0])
def test_intervals_cover_although_epochs_are_correlated_and_subjects_unequally_noisy(between_sd):
    from scipy.signal import lfilter

    rng, held = np.random.default_rng(2), []
    variance = between_sd**2 + 9 * np.exp(2 * 0.3**2)
    for _ in range(300):
        noise = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(12, 160)))[:, 40:]
        error = 1 + rng.normal(0, between_sd, (12, 1)) + 3 * rng.lognormal(0, 0.3, (12, 1)) * noise
        level = rng.normal(75, 10, (12, 1)) + rng.normal(0, 5, error.shape)
        subjects = [Sums.of_pairs(m + e / 2, m - e / 2) for m, e in zip(level, error, strict=True)]
        limits = agreement.limits_of_agreement(subjects)
        cases = [
            (limits.bias_ci, 1),
            (limits.upper_limit_ci, 1 + 1.96 * np.sqrt(variance)),
            (agreement.jackknife(agreement.proportional_bias, subjects), 0),
            (
                agreement.correlation_interval(agreement.icc, subjects),
                (250 - variance / 2) / (251 + variance / 2),
            ),
        ]
        held.append([low <= true <= high for (low, high), true in cases])
    assert np.all((np.mean(held, axis=0) >= 0.9) & (np.mean(held, axis=0) < 0.995))


def spread_out(rng, bias_slope, sd_slope, subjects=15, n=200):
    """The bias and the SD of the errors are lines in the mean of a pair."""
    level = rng.uniform(60, 180, (subjects, n))
    error = 1 + bias_slope * (level - 60) + rng.normal(size=level.shape) * (2 + sd_slope * (level - 60))
    return [np.array([m + e / 2, m - e / 2]) for m, e in zip(level, error, strict=True)]


@pytest.mark.parametrize(("bias_slope", "sd_slope"), [(0.1, 0), (0, 0.08), (-0.1, 0.08)])
def test_limits_follow_the_size_of_the_measurement(bias_slope, sd_slope):
    subjects = spread_out(np.random.default_rng(3), bias_slope, sd_slope)
    ends = pooled(subjects).limits_by_level
    for end, level in zip(ends, (60, 180), strict=True):
        bias, half = 1 + bias_slope * (level - 60), 1.96 * (2 + sd_slope * (level - 60))
        assert (end.level, end.bias, *end.limits) == pytest.approx(
            (level, bias, bias - half, bias + half), abs=0.9
        )
    device, reference = np.hstack(subjects)
    level, error = (device + reference) / 2, device - reference
    line = stats.linregress(level, error)
    expected = line.intercept + line.slope * ends[1].level if bias_slope else error.mean()
    assert ends[1].bias == pytest.approx(expected)
    low, high = (np.interp(level, [x.level for x in ends], [x.limits[k] for x in ends]) for k in (0, 1))
    for half in (level < 120, level >= 120):
        assert np.mean(((low <= error) & (error <= high))[half]) == pytest.approx(0.95, abs=0.015)


def test_limits_do_not_close_up_where_errors_grow_faster_than_a_line():
    rng = np.random.default_rng(6)
    level = rng.uniform(60, 180, (15, 200))
    error = rng.normal(size=level.shape) * np.where(level < 140, 0.5, 10)
    subjects = [np.array([m + e / 2, m - e / 2]) for m, e in zip(level, error, strict=True)]
    low, high = agreement.limits_by_level(subjects)[0].limits
    assert (high - low) / 2 == pytest.approx(0.7 * 1.96 * 0.5, rel=0.15)


def test_limits_that_do_not_depend_on_size_are_seldom_said_to():
    rng = np.random.default_rng(4)
    said = [bool(agreement.limits_by_level(spread_out(rng, 0, 0, 10, 30))) for _ in range(200)]
    assert 0.03 < np.mean(said) < 0.15  # two slopes are each tested at 5%


def test_hrv_has_limits_of_the_ratio():
    rng = np.random.default_rng(5)
    reference = rng.lognormal(3.5, 0.6, (40, 30))
    ratio = rng.lognormal(0.1 + rng.normal(0, 0.1, (40, 1)), 0.2, reference.shape)
    runs = [
        made.result(q * x, x, f"s{k}", {"quantity": "rmssd"})
        for k, (q, x) in enumerate(zip(ratio, reference, strict=True))
    ]
    low, high = compare(runs).pool("rmssd").ratio_limits
    assert (low, high) == pytest.approx(np.exp(0.1 + np.array([-1.96, 1.96]) * np.hypot(0.1, 0.2)), rel=0.04)
    assert np.mean((low <= ratio) & (ratio <= high)) == pytest.approx(0.95, abs=0.015)
    assert pooled([made.values(0, 1)]).ratio_limits is None
    assert agreement.ratio_limits([np.array([[0.0, 2], [1, 2]])]) is None
    assert agreement.ratio_limits([np.array([[0.5, 1], [1, 2]])]) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("subjects", [2, 3])
def test_the_jackknife_and_the_limits_intervals_need_three_subjects(subjects):
    pool = pooled([made.values(k, 1 + k) for k in range(subjects)])
    intervals = pool.icc_ci, pool.concordance_ci, pool.proportional_bias_ci, pool.lower_limit_ci
    assert pool.bias_ci and [each is not None for each in intervals] == [subjects == 3] * 4


def test_the_jackknife_of_a_mean_is_its_t_interval():
    errors = np.array([1.0, 4, 2, 8, 3])
    subjects = [Sums.of_pairs(np.array([70 + error]), np.array([70.0])) for error in errors]
    found = agreement.jackknife(lambda sums: sums.bias, subjects)
    assert found == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())


def test_with_one_pair_each_the_limits_have_zous_intervals():
    errors = np.random.default_rng(6).normal(2, 3, 12)
    found = agreement.limits_of_agreement(
        [Sums.of_pairs(np.array([70 + e]), np.array([70.0])) for e in errors]
    )
    sd, margin = errors.std(ddof=1), stats.t.ppf(0.975, 11) * stats.sem(errors)
    least, most = sd * np.sqrt(11 / stats.chi2.ppf([0.975, 0.025], 11))
    inward, outward = np.hypot(margin, 1.959964 * np.array([sd - least, most - sd]))
    assert found.upper_limit_ci == pytest.approx(found.limits[1] + np.array([-inward, outward]))
    assert found.lower_limit_ci == pytest.approx(found.limits[0] + np.array([-outward, inward]))


def test_matched_intervals_are_pooled_from_their_scores():
    subjects = [made.values(k, 1 + k) for k in range(4)]
    pool = pooled_from_scores(subjects)
    assert pool.kind.epoch_s is None
    for name in ("n", "mean", "mape", "device_mean", "limits", "icc", "proportional_bias"):
        assert getattr(pool, name) == pytest.approx(getattr(pooled(subjects), name))


@pytest.mark.parametrize(
    ("sds", "freedom"), [((1, 1, 1, 1), 76), ((1, 1.5, 2, 1.2), None), ((1, 1, 1, 30), 3)]
)
def test_the_variance_within_subjects_has_the_freedom_that_its_spread_shows(sds, freedom):
    """With equal biases and sizes, the spread is the standard error of the subjects' mean variance."""
    errors, variances = np.outer(sds, np.tile([1.0, -1], 10)), np.square(sds)
    if freedom is None:
        relative_error = stats.sem(variances) / variances.mean() * stats.t.ppf(0.975, 3) / 1.959964
        freedom = 2 / relative_error**2
    found = agreement.limits_of_agreement([Sums.of_pairs(70 + own, np.full(20, 70.0)) for own in errors])
    within = variances.mean() * 20 / 19
    parts, freedoms = within * np.array([1, 19]) / 20, np.array([3, freedom])
    most = within + np.hypot(*parts * (freedoms / stats.chi2.ppf(0.025, freedoms) - 1))
    outward = np.hypot(stats.t.ppf(0.975, 3) * np.sqrt(within / 80), 1.959964 * (most**0.5 - within**0.5))
    assert found.upper_limit_ci[1] == pytest.approx(1.959964 * within**0.5 + outward)


@pytest.mark.parametrize("n", [2, 3])
def test_the_icc_and_the_slope_need_three_pairs(n):
    sums = Sums.of_pairs(*made.values(0, 1, n))
    assert [f(sums) is not None for f in (agreement.icc, agreement.proportional_bias)] == [n == 3] * 2


def test_perfect_agreement_has_an_interval():
    assert pooled([made.values(k, 0) for k in range(3)]).icc_ci == pytest.approx((1, 1))


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_change_of_unit_scales_the_errors_and_leaves_the_ratios(scale):
    subjects = spread_out(np.random.default_rng(7), 0.1, 0.08, subjects=5, n=40)
    plain, scaled = pooled(subjects), pooled([scale * own for own in subjects])
    for name in ("mean", "ci", "bias", "bias_ci", "sd", "limits", "lower_limit_ci", "upper_limit_ci"):
        assert getattr(scaled, name) == pytest.approx(scale * np.array(getattr(plain, name))), name
    for name in ("mape", "icc", "icc_ci", "concordance", "proportional_bias", "proportional_bias_ci"):
        assert getattr(scaled, name) == pytest.approx(getattr(plain, name)), name
    ends = [np.array([(x.level, x.bias, *x.limits) for x in p.limits_by_level]) for p in (plain, scaled)]
    assert ends[1] == pytest.approx(scale * ends[0]) and len(ends[0]) == 2


def test_limits_by_size_span_all_pairs_and_their_floor_comes_from_the_nearest_tenth():
    level = np.linspace(60, 180, 1000)
    size = np.select([level < 66, level < 72, level < 150], [1.0, 3, 0.1], 40)
    error = size * np.tile([1, -1], 500)
    pairs = np.array([level + error / 2, level - error / 2])
    low, high = agreement.limits_by_level([pairs[:, k::5] for k in range(5)])
    assert (low.level, high.level) == pytest.approx((60, 180))
    normal_sd = size[:100].mean() / stats.halfnorm.mean()
    assert low.limits == pytest.approx(stats.norm.interval(0.95, scale=0.7 * normal_sd), abs=1e-3)


def test_two_subjects_have_a_spread_and_a_figure_with_no_natural_range_keeps_its_whole_interval():
    subjects = [made.values(0, 1), made.values(1, 9)]
    pool, lines = pooled(subjects), [stats.linregress(own[1], own[0]) for own in subjects]
    assert pool.between_subject_sd == pytest.approx(np.std([1, 9], ddof=1))
    expected = stats.ttest_1samp([line.intercept for line in lines], 0).confidence_interval()
    assert pool.figure_cis["intercept"] == pytest.approx(expected) and expected.low < 0
    assert pooled(subjects[:1]).between_subject_sd is None


def test_matched_intervals_against_a_reference_that_never_varies_pool_as_their_pairs_do():
    subjects = [(made.values(k, 1)[0], np.full(24, 60.0 + 5 * k)) for k in range(4)]
    assert pooled_from_scores(subjects).icc == pytest.approx(pingouins_icc(*np.hstack(subjects)))
