"""How a pool's error moves with the choices that were made in scoring it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from msgspec import Struct

from stream_eval.evaluator.table import MIN_EPOCH_SHARE, as_rows
from stream_eval.results import Interval
from stream_eval.study import tally
from stream_eval.study.groups import Group
from stream_eval.study.outputs import Output, ScoreKind
from stream_eval.study.pooling import mean_with_interval

AS_SCORED, CONFIRMED = "as scored", "confirmed clocks only"
LONGER_EPOCHS = (2, 12)  # times the epoch, which makes 10 s and a minute of the usual 5 s


class Variant(Struct, frozen=True):
    """The mean over subjects of the whole run's MAE, under one choice."""

    kind: ScoreKind
    source: str
    choice: str
    subjects: int
    availability: float
    mean: float
    ci: Interval | None


def variants(groups: Sequence[Group]) -> Iterator[Variant]:
    for group in groups:
        kind, known = group.kind, {name for each in group.members for name in each.part.means}
        if group.step or not group.headline or not kind.epoch_s or kind.older:
            continue
        choices: dict[str, Callable[[Output], tuple[float, float]]] = {AS_SCORED: _errors}
        if "uncleaned_mae" in known:
            choices["no cleaning"] = partial(_errors, figure="uncleaned_mae")
        else:  # a longer window of HRV is no mean of shorter ones
            for length_s in (times * kind.epoch_s for times in LONGER_EPOCHS):
                choices[f"{length_s:g} s epochs"] = partial(_in_longer_epochs, length_s=length_s)
        if "latency_s" in known:
            choices["lag removed"] = partial(_errors, figure="mae_without_latency")
        choices[CONFIRMED] = _errors
        for choice, errors in choices.items():
            values, shares = [], []
            for own in group.by_subject().values():
                own = [each for each in own if not (choice == CONFIRMED and each.output.unconfirmed)]
                total, n = np.sum([(0, 0), *(errors(each.output) for each in own)], axis=0)
                values += [float(total / n)] if n else []
                shares += [tally.merged([each.part for each in own]).seconds.availability or 0.0] * bool(own)
            if values:
                mean, ci = mean_with_interval("mae", values)
                yield Variant(kind, group.source, choice, len(values), fmean(shares), mean, ci)


def _errors(output: Output, figure: str = "mae") -> tuple[float, float]:
    """Gives the sum of the errors' sizes, and their number. A run with no lag keeps its own errors."""
    return output.whole.means.get(figure, (output.whole.sums.absolute, output.whole.sums.n))


def _in_longer_epochs(output: Output, length_s: float) -> tuple[float, float]:
    """Joins the table's rows within each step, by the rules under which an epoch is scored."""
    rows = as_rows(output.table)
    starts = (np.diff(rows["t"] // length_s) != 0) | (rows["step"][1:] != rows["step"][:-1])
    epoch, error = np.append(0, np.cumsum(starts)), np.nan_to_num(rows["device"] - rows["reference"])
    good_s, scored_s = np.bincount(epoch, rows["reference_s"]), np.bincount(epoch, rows["scored_s"])
    scored = (good_s >= MIN_EPOCH_SHARE * length_s) & (scored_s >= MIN_EPOCH_SHARE * good_s)
    sizes = np.abs(np.bincount(epoch, error * rows["scored_s"]))[scored] / scored_s[scored]
    return float(sizes.sum()), len(sizes)
