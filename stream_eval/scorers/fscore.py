"""Precision, recall and F-score from counts of matches."""

from dataclasses import dataclass
from typing import Self

from stream_eval.results import CountScore


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def f1(tp: float, fp: float, fn: float) -> float | None:
    return ratio(2 * tp, 2 * tp + fp + fn)


@dataclass(slots=True)
class FScore:
    """>>> FScore(tp=3, fp=1, fn=1).result().f1
    0.75
    """

    tp: int = 0
    fp: int = 0
    fn: int = 0

    def update(self, tp: int, fp: int, fn: int) -> None:
        self.tp += tp
        self.fp += fp
        self.fn += fn

    def merge(self, other: Self) -> None:
        self.update(other.tp, other.fp, other.fn)

    def running(self) -> dict[str, float | None]:
        score = self.result()
        return {"precision": score.precision, "recall": score.recall, "f1": score.f1} if score else {}

    def result(self) -> CountScore | None:
        tp, fp, fn = self.tp, self.fp, self.fn
        if not tp + fp + fn:
            return None
        return CountScore(
            tp=tp, fp=fp, fn=fn, precision=ratio(tp, tp + fp), recall=ratio(tp, tp + fn), f1=f1(tp, fp, fn)
        )
