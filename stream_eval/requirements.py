"""Thresholds that a result must meet, such as `hr.mape<=10`."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from stream_eval.errors import InputError
from stream_eval.results import AgreementScore, CountScore, LabelScore, Result

_FORM = re.compile(r"\s*(\w+)\.(\w+)\s*(<=|>=|<|>)\s*(-?\d*\.?\d+)\s*")
_TESTS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FIGURES = {name for kind in (AgreementScore, CountScore, LabelScore) for name in kind.__struct_fields__}


@dataclass(frozen=True, slots=True)
class Requirement:
    quantity: str
    figure: str
    test: str
    limit: float

    def __str__(self) -> str:
        return f"{self.quantity}.{self.figure}{self.test}{self.limit:g}"

    def misses(self, result: Result) -> Iterator[str]:
        """Why the result falls short. It must hold against every reference that has the quantity."""
        pairings = [pairing for pairing in result.pairings if self.quantity in pairing.scores]
        if not pairings:
            yield f"{self}: there is no {self.quantity} score"
        for pairing in pairings:
            score = pairing.scores[self.quantity]
            value = getattr(score, self.figure, None)
            if score is None or not isinstance(value, int | float):
                yield f"{self}: it could not be computed against {pairing.reference}"
            elif score.withheld:
                yield f"{self}: no verdict against {pairing.reference}, as {score.withheld}"
            elif not _TESTS[self.test](value, self.limit):
                yield f"{self}: {score.scored} has {value:.4g} against {pairing.reference}"
        for notice in result.notices:
            if notice.level == "error":
                yield f"{self}: the run had an error: {notice.text.rstrip('.')}"
        # Or the device's own score would pass in the place of an algorithm that gave nothing.
        rows = [row for pairing in result.pairings for row in pairing.algorithms]
        for name in dict.fromkeys(row.name for row in rows):
            mine = [row for row in rows if row.name == name]
            if mine[0].failures or not any(row.scores for row in mine):
                fault = "failed" if mine[0].failures else "gave nothing to score"
                yield f"{self}: the algorithm {name} {fault}"


def parse_requirement(text: str) -> Requirement:
    found = _FORM.fullmatch(text.lower())
    if not found or found[2] not in _FIGURES:
        raise InputError(
            f"--require {text}: expected QUANTITY.FIGURE, then <=, <, >= or > and a number, such as "
            '"hr.mape<=10" or "beats.f1>=0.95". The figures are those in the --json result.'
        )
    return Requirement(found[1], found[2], found[3], float(found[4]))
