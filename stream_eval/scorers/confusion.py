"""Balanced accuracy, F-scores and kappa, all read from one confusion matrix as scikit-learn defines them."""

import math
from collections import defaultdict
from typing import Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from stream_eval.results import Z_95, LabelScore
from stream_eval.scorers.fscore import f1, ratio

NO_ANSWER = "(no answer)"  # a prediction that is always wrong, and no class of its own


class Confusion:
    """>>> scorer = Confusion()
    >>> scorer.update(["sit", "sit", "stand"], ["sit", "stand", "stand"])
    >>> scorer.result().balanced_accuracy
    0.75
    """

    def __init__(self) -> None:
        self._cells: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._counted = True

    def update(self, truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None) -> None:
        """With no weights each item is a trial; with weights, such as durations, it is not."""
        (rows, row), (columns, column) = (
            np.unique(np.asarray(x), return_inverse=True) for x in (truth, predicted)
        )
        if row.shape != column.shape:
            raise ValueError("truth and predicted differ in length")
        self._counted &= weights is None
        sums = np.bincount(
            row * len(columns) + column, None if weights is None else np.asarray(weights, float)
        )
        for cell in np.flatnonzero(sums).tolist():
            self._cells[str(rows[cell // len(columns)]), str(columns[cell % len(columns)])] += float(
                sums[cell]
            )

    def merge(self, other: Self) -> None:
        self._counted &= other._counted
        for cell, weight in other._cells.items():
            self._cells[cell] += weight

    @property
    def classes(self) -> list[str]:
        return sorted({name for cell in self._cells for name in cell}, key=lambda c: (c == NO_ANSWER, c))

    def running(self) -> dict[str, float | None]:
        score = self._score()
        return {"balanced_accuracy": score.balanced_accuracy, "macro_f1": score.macro_f1} if score else {}

    def result(self) -> LabelScore | None:
        score, cells = self._score(), self._cells
        return score and replace(
            score,
            confusion=[[cells.get((truth, said), 0.0) for said in score.classes] for truth in score.classes],
        )

    def _score(self) -> LabelScore | None:
        """Gives all but the matrix, whose size is the square of the number of classes."""
        if not self._cells:
            return None
        classes = self.classes
        rows, columns = dict.fromkeys(classes, 0.0), dict.fromkeys(classes, 0.0)
        for (truth, answer), weight in sorted(self._cells.items()):
            rows[truth] += weight
            columns[answer] += weight
        hits = [self._cells.get((name, name), 0.0) for name in classes]
        actual, said = list(rows.values()), list(columns.values())
        total = sum(actual)
        recalls = [hit / size for hit, size in zip(hits, actual, strict=True) if size]
        per_class = {
            name: f1(hits[k], said[k] - hits[k], actual[k] - hits[k]) or 0.0
            for k, name in enumerate(classes)
            if name != NO_ANSWER
        }
        accuracy = sum(hits) / total
        by_luck = sum(a / total * s / total for a, s in zip(actual, said, strict=True))
        chance = 1 / len(recalls)
        # What a guesser's balanced accuracy stays within, given these class sizes.
        half = Z_95 * chance * math.sqrt(sum(chance * (1 - chance) / size for size in actual if size))
        return LabelScore(
            classes=classes,
            confusion=[],
            accuracy=accuracy,
            balanced_accuracy=sum(recalls) / len(recalls),
            macro_f1=sum(per_class.values()) / len(per_class),
            f1=per_class,
            kappa=ratio(accuracy - by_luck, 1 - by_luck) if len(classes) > 1 else None,
            chance=chance,
            chance_ci=(max(0.0, chance - half), min(1.0, chance + half)) if self._counted else None,
            trials=round(total) if self._counted else None,
        )
