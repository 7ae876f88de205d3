"""Agreement between paired values of a quantity: errors, Bland-Altman limits, correlations."""

import math
from array import array
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_eval.events import Floats
from stream_eval.results import Z_95, AgreementScore, Interval
from stream_eval.scorers import stats
from stream_eval.scorers.interval import mean_interval
from stream_eval.signals import SIGNALS, Signal, signal_named

QUANTITIES = {name: signal for name, signal in SIGNALS.items() if signal.scored and signal.unit}
"""The rows of the signal table that `Agreement` takes."""
OTHER = signal_named("")
BLOCK_VALUES = 8192  # so few stay in the cache, and can be summed again for each running figure
NEGLIGIBLE = 1e-12  # a variance below this share of the mean square is rounding error


class Sums(NamedTuple):
    """Sums over pairs of values, which may be added up. The error is the device's minus the reference's."""

    n: float = 0.0
    reference: float = 0.0
    error: float = 0.0
    reference_squared: float = 0.0
    product: float = 0.0
    error_squared: float = 0.0
    absolute: float = 0.0
    relative: float = 0.0

    @classmethod
    def of_pairs(cls, device: Floats, reference: Floats) -> Self:
        error = device - reference
        with np.errstate(all="ignore"):  # a reference of zero leaves no MAPE
            squares = reference * reference, reference * error, error * error
            terms = np.array([reference, error, *squares, np.abs(error), np.abs(error / reference)])
            return cls(len(error), *terms.sum(axis=1).tolist())

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))

    def without(self, part: "Sums") -> "Sums":
        return Sums(*(whole - own for whole, own in zip(self, part, strict=True)))

    @property
    def mae(self) -> float:
        return self.absolute / self.n

    @property
    def rmse(self) -> float:
        return math.sqrt(self.error_squared / self.n)

    @property
    def mape(self) -> float | None:
        return 100 * self.relative / self.n if math.isfinite(self.relative) else None

    @property
    def bias(self) -> float:
        return self.error / self.n

    @property
    def reference_mean(self) -> float:
        return self.reference / self.n

    @property
    def device_mean(self) -> float:
        return self.reference_mean + self.bias

    @property
    def error_variance(self) -> float:
        return max(self.error_squared / self.n - self.bias * self.bias, 0.0)

    @property
    def limits(self) -> Interval | None:
        """Gives Bland and Altman's limits, within which 95% of the errors fall."""
        if self.n < 2:
            return None
        half = Z_95 * math.sqrt(self.error_variance * self.n / (self.n - 1))
        return self.bias - half, self.bias + half

    @property
    def covariance(self) -> float:
        """Gives the covariance of the error and the reference."""
        return self.product / self.n - self.reference_mean * self.bias

    @property
    def level_variance(self) -> float:
        """Gives the variance of the level, which is the mean of a pair."""
        reference_variance = self.reference_squared / self.n - self.reference_mean * self.reference_mean
        variance = reference_variance + self.covariance + self.error_variance / 4
        return variance if variance > NEGLIGIBLE * self.reference_squared / self.n else 0.0


def concordance(sums: Sums) -> float | None:
    """Gives Lin's coefficient, unless the values never vary."""
    if not sums.level_variance:
        return None
    twice_covariance = 2 * sums.level_variance - sums.error_variance / 2
    return twice_covariance / (twice_covariance + sums.error_squared / sums.n)


class Agreement:
    """>>> scorer = Agreement()
    >>> scorer.update(device=[61, 72, 77], reference=[60, 70, 80])
    >>> scorer.result().mae
    2.0
    """

    def __init__(self, quantity: Signal = OTHER) -> None:
        self._quantity = quantity
        self._pairs = array("d")
        self._sums, self._summed = Sums(), 0

    def update(self, device: ArrayLike, reference: ArrayLike) -> None:
        """Pairs in which either value is not finite are left out."""
        pairs = np.array([device, reference], dtype=np.float64).reshape(2, -1)
        self._pairs.frombytes(pairs.compress(np.isfinite(pairs).all(axis=0), axis=1).T.tobytes())

    def merge(self, other: Self) -> None:
        self._pairs.extend(other._pairs)

    def _total(self) -> Sums:
        # The blocks are fixed, so that the sums do not depend on how the pairs were cut up.
        while len(self._pairs) - self._summed >= BLOCK_VALUES:
            self._sums, self._summed = self._with_next_block(), self._summed + BLOCK_VALUES
        return self._with_next_block()

    def _with_next_block(self) -> Sums:
        block = self._pairs[self._summed : self._summed + BLOCK_VALUES]
        return Sums.total([self._sums, Sums.of_pairs(*np.frombuffer(block).reshape(-1, 2).T)])

    def running(self) -> dict[str, float | None]:
        sums = self._total()
        return {"mae": sums.mae, "rmse": sums.rmse, "mape": sums.mape, "bias": sums.bias} if sums.n else {}

    def result(self) -> AgreementScore | None:
        if not self._pairs:
            return None
        device, reference = np.array(self._pairs).reshape(-1, 2).T
        error, sums, quantity = device - reference, self._total(), self._quantity
        line = stats.regression(reference, device)
        within = None
        if quantity.tolerance is not None:
            allowed = np.maximum(quantity.tolerance, quantity.tolerance_share * np.abs(reference))
            within = float(np.mean(np.abs(error) <= allowed))
        return AgreementScore(
            n=len(error),
            mae=sums.mae,
            rmse=sums.rmse,
            arms=sums.rmse,
            mape=sums.mape,
            bias=sums.bias,
            mae_ci=mean_interval(np.abs(error), positive=True),
            bias_ci=mean_interval(error),
            limits=sums.limits,
            within_tolerance=within,
            slope=line.slope if line else None,
            intercept=line.intercept if line else None,
            pearson=line.r if line else None,
            spearman=stats.spearman(reference, device),
            kendall=stats.kendall(reference, device),
            concordance=concordance(sums),
            reference_range=(float(reference.min()), float(reference.max())),
            constant_mae=float(np.abs(reference - np.median(reference)).mean()),
            constant_rmse=float(reference.std()),
            narrow_range=bool(reference.std() <= quantity.narrow_sd),
            device_mean=sums.device_mean,
            reference_mean=sums.reference_mean,
            unit=quantity.unit,
            tolerance=quantity.describe_tolerance(),
        )
