"""What some rows of a table add to a pool, in a form that can be added up over steps and runs."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_eval.evaluator.table import Columns
from stream_eval.evaluator.verdicts import Seconds, seconds_of
from stream_eval.events import Floats
from stream_eval.results import AgreementScore, CountScore, Score
from stream_eval.scorers.agreement import Sums

MEANS = (
    "within_tolerance", "clock_mae", "latency_s", "mae_without_latency", "uncleaned_mae", "constant_mae",
    "device_dropped", "reference_dropped", "phasic_r", "pearson", "spearman", "kendall", "slope", "intercept",
    "precision", "recall", "f1", "device_per_min", "reference_per_min", "device_amplitude",
    "reference_amplitude", "amplitude_mae", "amplitude_r", "accuracy", "balanced_accuracy", "macro_f1",
    "kappa", "coverage", "availability",
)  # fmt: skip
PAIR_COLUMNS = ("t", "reference_t", "device", "reference")


class Tally(Struct, frozen=True):
    seconds: Seconds = Seconds()
    sums: Sums = Sums()
    means: dict[str, tuple[float, float]] = {}
    """Each further figure has a weighted sum, and its weight."""
    packed_pairs: bytes = b""

    @property
    def pairs(self) -> Floats:
        """Gives the scored epochs, with a row for each of `PAIR_COLUMNS`."""
        return np.frombuffer(self.packed_pairs).reshape(-1, len(PAIR_COLUMNS)).T

    def figures(self) -> dict[str, float]:
        found: dict[str, float | None] = {name: own / weight for name, (own, weight) in self.means.items()}
        if (sums := self.sums).n:
            found |= {"mae": sums.mae, "mape": sums.mape, "rmse": sums.rmse, "arms": sums.rmse}
        if self.seconds.run:  # a result from before release 0.3.0 has only its score's shares
            found |= {"coverage": self.seconds.coverage, "availability": self.seconds.availability}
        return {name: value for name, value in found.items() if value is not None}


def of_pairs(pairs: Floats, seconds: Seconds = Seconds()) -> Tally:  # noqa: B008
    """`pairs` has a row for each of `PAIR_COLUMNS`. An epoch that lacks a value is passed over."""
    pairs = pairs[:, np.isfinite(pairs[2] + pairs[3])]
    return Tally(seconds, Sums.of_pairs(pairs[2], pairs[3]), {}, pairs.T.tobytes())


def of_rows(rows: Columns, is_curve: bool, scores: Sequence[Score | None]) -> Tally:
    """`scores` are those of these same rows. They add what only the matches or the whole run can show."""
    seconds = seconds_of(rows) if "end" in rows else Seconds()
    own = of_pairs(np.array([rows[name] for name in PAIR_COLUMNS]), seconds) if is_curve else Tally(seconds)
    parts = [_of_score(score) for score in scores if score]
    if is_curve and "end" in rows:
        return merged([own, *parts])
    level = own.sums.reference_mean if own.sums.n else 0.0  # the first release did not store this
    sums = Sums.total(_implied(each, level) for each in scores if isinstance(each, AgreementScore))
    return merged([replace(own, sums=sums), *parts])


def merged(parts: Sequence[Tally]) -> Tally:
    if len(parts) == 1:
        return parts[0]
    means: dict[str, tuple[float, float]] = {}
    for name, (own, weight) in (each for part in parts for each in part.means.items()):
        before = means.get(name, (0.0, 0.0))
        means[name] = before[0] + own, before[1] + weight
    seconds = Seconds(*map(sum, zip(*(part.seconds for part in parts), strict=True)))
    pairs = b"".join(part.packed_pairs for part in parts)
    return Tally(seconds, Sums.total(part.sums for part in parts), means, pairs)


def _of_score(score: Score) -> Tally:
    """Each ratio is weighted by its denominator, so that a merged F1 is that of the runs laid end to end."""
    weights = {}
    if isinstance(score, AgreementScore):
        usual: float = score.n
    elif isinstance(score, CountScore):
        usual = 2 * score.tp + score.fp + score.fn
        weights = {"precision": score.tp + score.fp, "recall": score.tp + score.fn}
    else:
        usual = sum(map(sum, score.confusion))
    weighted = ((name, getattr(score, name, None), weights.get(name, usual)) for name in MEANS)
    return Tally(means={name: (x * w, w) for name, x, w in weighted if w and isinstance(x, float)})


def _implied(score: AgreementScore, level: float) -> Sums:
    """A score implies its sums. That serves for matched intervals, and for results of earlier releases."""
    mean, bias, variance = score.reference_mean or level, score.bias, score.constant_rmse**2
    covariance = 0.0 if score.slope is None else (score.slope - 1) * variance
    squares = variance + mean**2, covariance + mean * bias, score.rmse**2
    return Sums(*(score.n * each for each in (1, mean, bias, *squares, score.mae, (score.mape or 0) / 100)))
