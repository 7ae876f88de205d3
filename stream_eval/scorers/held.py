"""Two series, each value held until the next, compared on a grid over their overlap."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.scorers import stats
from stream_eval.scorers.agreement import Sums

MIN_POINTS = 3  # a line through fewer has no error
MAX_POINTS = 10_000_000  # a day at 100 Hz, in about 1 GB
LOG_SMALLEST_FLOAT = -746
LONG_HOLD_S = 10.0
LONG_HOLD_WAITS = 10  # a wait beyond both this many usual waits and LONG_HOLD_S is a dropout


class NamedValues(NamedTuple):
    name: str
    t: Floats
    v: Floats


class HeldScore(Struct, frozen=True, kw_only=True):
    """Source one regressed on source two. Errors are one minus two."""

    slope: float | None
    intercept: float | None
    r: float | None
    rho: float | None
    tau: float | None
    p: float | None
    std_err: float | None
    n: int
    mae: float
    rmse: float
    bias: float
    limits: Interval


def resample(one: NamedValues, two: NamedValues, frequency_hz: float) -> tuple[Floats, Floats, Floats]:
    """Gives the grid, and the latest value of each series at each of its points."""
    start, end = float(max(one.t[0], two.t[0])), float(min(one.t[-1], two.t[-1]))
    if start >= end:
        spans = " and ".join(
            f"{each.name} runs from {each.t[0]:.3f} to {each.t[-1]:.3f} s" for each in (one, two)
        )
        raise InputError(
            f"The files do not overlap in time: {spans}. Check the time columns and their time zones. "
            "Files from different runs record different events, and are never scored against each other."
        )
    points = (end - start) * frequency_hz
    if not MIN_POINTS - 1 < points <= MAX_POINTS:
        raise InputError(
            f"{end - start:g} s of overlap at {frequency_hz:g} Hz gives {points:,.0f} points, and "
            f"scoring takes {MIN_POINTS} to {MAX_POINTS:,}. Choose another --frequency."
        )
    grid = np.arange(start, end, 1 / frequency_hz)
    # A sample that lies on the grid counts there, whichever way the sums round.
    reach = grid + 2 * np.spacing(max(abs(start), abs(end)))
    return grid, _held(one, reach, start, end), _held(two, reach, start, end)


def _held(samples: NamedValues, times: Floats, start: float, end: float) -> Floats:
    """As in scorer.py, only samples in the overlap count, and the first stands for the time before it."""
    first = samples.t.searchsorted(start)
    if samples.t[first] > end:
        raise InputError(f"{samples.name} has no sample in the time that both files cover. Check its times.")
    return samples.v[np.maximum(samples.t.searchsorted(times, "right") - 1, first)]


def dropout_s(samples: NamedValues, start: float, end: float) -> float:
    """Gives the time between `start` and `end` that lies in waits far longer than the usual one."""
    waits_s = np.diff(samples.t)
    long = waits_s > max(LONG_HOLD_S, LONG_HOLD_WAITS * float(np.median(waits_s)))
    return float(np.diff(np.clip(samples.t, start, end))[long].sum())


def score_held(one: Floats, two: Floats) -> HeldScore:
    line, sums = stats.regression(two, one), Sums.of_pairs(one, two)
    r = line.r if line else None
    assert sums.limits is not None
    return HeldScore(
        slope=line.slope if line else None,
        intercept=line.intercept if line else None,
        r=r,
        rho=stats.spearman(two, one),
        tau=stats.kendall(two, one),
        p=None if r is None else _p_value(r, len(one) - 2),
        std_err=line.std_err if line else None,
        n=len(one),
        mae=sums.mae,
        rmse=sums.rmse,
        bias=sums.bias,
        limits=sums.limits,
    )


def _p_value(r: float, dof: int) -> float:
    """Gives the two-sided p-value of a test against a slope of zero."""
    unexplained = 1 - r * r
    # p is at most unexplained ** (dof / 2). On a fine grid that underflows, and scipy need not load.
    if unexplained <= 0 or dof / 2 * math.log(unexplained) < LOG_SMALLEST_FLOAT:
        return 0.0
    from scipy.special import betainc

    return float(betainc(dof / 2, 0.5, unexplained))
