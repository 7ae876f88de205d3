"""Agreement over subjects who each gave many pairs of values.

Intervals take the subject as the unit, since a subject's epochs are far from independent.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_eval.events import Floats
from stream_eval.results import Z_95, Interval
from stream_eval.scorers.agreement import Sums

MIN_JACKKNIFE_SUBJECTS = 3  # with one left out, two must remain
MAX_CORRELATION = 1 - 1e-9  # keeps Fisher's z finite
END_SHARE, LEAST_WIDTH = 0.1, 0.7  # the tenth of pairs at an end keep its limits to 70% of their own width
HALF_WIDTHS = Z_95 * math.sqrt(math.pi / 2)  # 95% of normal errors are within this many of their mean size


def icc(sums: Sums) -> float | None:
    """Gives McGraw and Wong's ICC(A,1), which is two-way, of absolute agreement and of single measures."""
    n = sums.n
    if n < 3 or not sums.level_variance:
        return None
    pairs = 2 * sums.level_variance * n / (n - 1)
    residual = sums.error_variance / 2 * n / (n - 1)
    methods = n * sums.bias**2 / 2
    return (pairs - residual) / (pairs + residual + 2 * (methods - residual) / n)


def proportional_bias(sums: Sums) -> float | None:
    """Gives the slope of a Bland-Altman plot, which has the error against the mean of the pair."""
    if sums.n < 3 or not sums.level_variance:
        return None
    return (sums.covariance + sums.error_variance / 2) / sums.level_variance


def t_interval(centre: float, standard_error: float, freedom: float) -> Interval:
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, 0.975)) * standard_error
    return centre - half, centre + half


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Takes one value from each subject."""
    k = len(values)
    return t_interval(fmean(values), math.sqrt(np.var(values, ddof=1) / k), k - 1) if k > 1 else None


def welch_interval(one: Sequence[float], other: Sequence[float]) -> Interval:
    """Gives the interval of one group's mean minus another's, whose spreads may differ."""
    sizes = np.array([len(one), len(other)])
    variances = np.array([np.var(one, ddof=1), np.var(other, ddof=1)]) / sizes
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum() if variances.any() else 1
    return t_interval(fmean(one) - fmean(other), math.sqrt(variances.sum()), freedom)


def jackknife(figure: Callable[[Sums], float | None], subjects: Sequence[Sums]) -> Interval | None:
    """Gives a 95% interval, from how the figure moves as each subject in turn is left out."""
    if len(subjects) < MIN_JACKKNIFE_SUBJECTS:
        return None
    total = Sums.total(subjects)
    centre = figure(total)
    others = [value for own in subjects if (value := figure(total.without(own))) is not None]
    if centre is None or len(others) < len(subjects):
        return None
    return t_interval(centre, math.sqrt((len(others) - 1) * np.var(others)), len(others) - 1)


def correlation_interval(figure: Callable[[Sums], float | None], subjects: Sequence[Sums]) -> Interval | None:
    """Takes the jackknife on Fisher's z, which keeps the interval between -1 and 1."""

    def fisher_z(sums: Sums) -> float | None:
        value = figure(sums)
        return None if value is None else math.atanh(min(max(value, -MAX_CORRELATION), MAX_CORRELATION))

    ends = jackknife(fisher_z, subjects)
    return ends and (math.tanh(ends[0]), math.tanh(ends[1]))


class LimitsOfAgreement(NamedTuple):
    bias: float
    sd: float | None = None
    limits: Interval | None = None
    bias_ci: Interval | None = None
    lower_limit_ci: Interval | None = None
    upper_limit_ci: Interval | None = None


def limits_of_agreement(subjects: Sequence[Sums]) -> LimitsOfAgreement:
    """Analyses the errors' variance as Bland and Altman (2007) do for a true value that varies."""
    total, k = Sums.total(subjects), len(subjects)
    bias = total.bias
    if total.n < 2:
        return LimitsOfAgreement(bias)
    within = math.fsum(own.n * own.error_variance for own in subjects) / max(total.n - k, 1)
    if k == 1:
        return LimitsOfAgreement(bias, math.sqrt(within), _around(bias, within))
    between = max(math.fsum(own.n * (own.bias - bias) ** 2 for own in subjects) / (k - 1), within)
    squared_sizes = math.fsum(own.n**2 for own in subjects)
    typical_size = (total.n - squared_sizes / total.n) / (k - 1)
    between_part, within_part = between / typical_size, within * (1 - 1 / typical_size)
    variance = between_part + within_part
    bias_variance = within / total.n + (between - within) / typical_size * squared_sizes / total.n**2
    bias_ci = t_interval(bias, math.sqrt(bias_variance), k - 1)
    lower, upper = limits = _around(bias, variance)
    if k < MIN_JACKKNIFE_SUBJECTS:
        return LimitsOfAgreement(bias, math.sqrt(variance), limits, bias_ci)

    # Zou's (2013) method of variance estimates recovery: each part's own margins add in quadrature.
    parts = [(between_part, _variance_ratios(k - 1)), (within_part, _within_ratios(subjects))]
    least = variance - math.hypot(*(part * (1 - low) for part, (low, _) in parts))
    most = variance + math.hypot(*(part * (high - 1) for part, (_, high) in parts))
    inward = math.hypot(bias_ci[1] - bias, Z_95 * (math.sqrt(variance) - math.sqrt(max(least, 0))))
    outward = math.hypot(bias_ci[1] - bias, Z_95 * (math.sqrt(most) - math.sqrt(variance)))
    lower_ci, upper_ci = (lower - outward, lower + inward), (upper - inward, upper + outward)
    return LimitsOfAgreement(bias, math.sqrt(variance), limits, bias_ci, lower_ci, upper_ci)


def _around(bias: float, variance: float) -> Interval:
    return bias - Z_95 * math.sqrt(variance), bias + Z_95 * math.sqrt(variance)


def _variance_ratios(degrees_of_freedom: float) -> Interval:
    """Gives the ends of a variance's 95% interval, as multiples of its estimate."""
    from scipy.special import chdtri

    low, high = degrees_of_freedom / chdtri(degrees_of_freedom, [0.025, 0.975])
    return float(low), float(high)


def _within_ratios(subjects: Sequence[Sums]) -> Interval:
    """Gives the ends of the interval of the variance within subjects, as multiples of its estimate.

    Zou counts every pair as a degree of freedom. Epochs resemble their neighbours, and a device is noisier
    on some people than on others, so here it has only as many as its spread over subjects shows
    (Satterthwaite's approximation).
    """
    k = len(subjects)
    freedom = np.array([own.n - 1 for own in subjects])
    squares = np.array([own.n * own.error_variance for own in subjects])
    if not squares.sum():
        return 1.0, 1.0
    departures = squares / squares.sum() - freedom / freedom.sum()
    # Widened from the normal's quantile to Student's, since the spread is itself known from few subjects.
    relative_error = t_interval(0, math.sqrt(departures @ departures * k / (k - 1)), k - 1)[1] / Z_95
    shown = 2 / relative_error**2 if relative_error else math.inf
    return _variance_ratios(min(max(shown, k - 1), float(freedom.sum())))


def ratio_limits(subjects: Sequence[Floats]) -> Interval | None:
    """Gives the limits of device over reference, by way of logarithms. Each subject has those two rows."""
    if any((own <= 0).any() for own in subjects):
        return None
    limits = limits_of_agreement([Sums.of_pairs(*np.log(own)) for own in subjects]).limits
    return limits and (math.exp(limits[0]), math.exp(limits[1]))


class LimitsAt(Struct, frozen=True):
    """The bias and the limits of agreement where the mean of a pair is `level`."""

    level: float
    bias: float
    limits: Interval


def limits_by_level(subjects: Sequence[Floats]) -> list[LimitsAt]:
    """Gives the two ends of limits that follow the size of the measurement, or none if they need not.

    The bias is a line through the errors, and the width a line through the sizes of what remains (Bland and
    Altman, 1999). Each has a slope only if the slope's interval excludes zero.
    """
    levels, errors = [own.mean(axis=0) for own in subjects], [own[0] - own[1] for own in subjects]
    bias = _line(levels, errors)
    sizes = [np.abs(e - np.polyval(bias, x)) for x, e in zip(levels, errors, strict=True)]
    size, found = _line(levels, sizes), []
    pairs = np.array([np.concatenate(levels), np.concatenate(sizes)])
    ordered = pairs[:, pairs[0].argsort()]
    for end in (ordered, ordered[:, ::-1]) if bias[0] or size[0] else ():
        # A straight line can fall to zero where errors grow steeply, though the pairs there do have errors.
        level, least = end.item(0), LEAST_WIDTH * end[1, : math.ceil(END_SHARE * end.shape[1])].mean()
        centre, half = bias[0] * level + bias[1], HALF_WIDTHS * max(size[0] * level + size[1], float(least))
        found.append(LimitsAt(level, centre, (centre - half, centre + half)))
    return found


def _line(levels: Sequence[Floats], values: Sequence[Floats]) -> tuple[float, float]:
    """Gives the slope and the intercept. Each value is taken as the error of a pair at its level."""
    subjects = [Sums.of_pairs(x + y / 2, x - y / 2) for x, y in zip(levels, values, strict=True)]
    total, interval = Sums.total(subjects), jackknife(proportional_bias, subjects)
    slope = fmean(interval) if interval and not interval[0] <= 0 <= interval[1] else 0.0
    return slope, total.bias - slope * (total.reference_mean + total.bias / 2)
