"""Thresholds that a result must meet, such as `hr.mape<=10`, or `hr.walking.mape<=10` for one step."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stream_eval.errors import InputError
from stream_eval.events import BUILT_IN, DEVICE
from stream_eval.results import (
    AgreementScore,
    AlgorithmResult,
    CountScore,
    Interval,
    LabelScore,
    Pairing,
    Result,
    Score,
)

_FORM = re.compile(r"\s*(\w+)\.(?:(.+)\.)?(\w+)\s*(<=|>=|<|>)\s*(-?\d*\.?\d+)\s*")
_TESTS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FIGURES = {name for kind in (AgreementScore, CountScore, LabelScore) for name in kind.__struct_fields__}


@dataclass(frozen=True, slots=True)
class Requirement:
    quantity: str
    figure: str
    test: str
    limit: float
    algorithms: tuple[str, ...] = ()
    """The names of those under test. With none given, all that the result holds are."""
    step: str | None = None
    """The step or the condition that it is about, in lower case."""

    @property
    def target(self) -> str:
        return f"{self.quantity}.{self.step}" if self.step else self.quantity

    def __str__(self) -> str:
        return f"{self.target}.{self.figure}{self.test}{self.limit:g}"

    def is_about(self, quantity: str, step: str | None) -> bool:
        return (quantity, step and step.lower()) == (self.quantity, self.step)

    def missed_by(self, figure: float | Interval) -> str | None:
        """Gives the figure as text, if it falls short. Both ends of an interval must meet the threshold."""
        values = figure if isinstance(figure, tuple) else (figure,)
        if all(_TESTS[self.test](value, self.limit) for value in values):
            return None
        return " to ".join(f"{value:.4g}" for value in values)

    def misses(self, result: Result) -> Iterator[str]:
        """Says why the result falls short. It must hold against every reference that has the quantity."""
        for reason in self._reasons(result):
            yield f"{self}: {reason}"

    def _reasons(self, result: Result) -> Iterator[str]:
        under_test = self._under_test(result)
        pairings = [pairing for pairing in result.pairings if self.quantity in pairing.scores]
        if not pairings:
            scored = dict.fromkeys(quantity for pairing in result.pairings for quantity in pairing.scores)
            yield f"there is no {self.quantity} score (scored: {', '.join(scored) or 'nothing'})"
        for pairing in pairings:
            if not under_test:
                yield from self._judged(pairing, pairing.reference)
            own = {row.name: row for row in pairing.algorithms if self.quantity in row.scores}
            for name in under_test:
                if name in own:
                    yield from self._judged(own[name], pairing.reference)
                else:
                    yield (
                        f"the algorithm {name} gave no {self.quantity} to score against {pairing.reference}, "
                        "and no other output can pass in its place"
                    )
        failed = {row.name for pairing in result.pairings for row in pairing.algorithms if row.failures}
        yield from (f"the algorithm {name} failed" for name in under_test if name in failed)
        for notice in result.notices:
            if notice.level == "error":
                yield f"the run had an error: {notice.text.rstrip('.')}"

    def _under_test(self, result: Result) -> list[str]:
        """Names the users' algorithms. The built-in stages are only a yardstick beside them."""
        names = self.algorithms or [row.name for pairing in result.pairings for row in pairing.algorithms]
        own = [name for name in dict.fromkeys(names) if name != DEVICE and not name.startswith(BUILT_IN)]
        return [BUILT_IN] if not own and BUILT_IN in self.algorithms else own

    def _judged(self, source: Pairing | AlgorithmResult, reference: str) -> Iterator[str]:
        """Each repeat of a step is judged by itself."""
        repeats = [step for step in source.steps if self.is_about(self.quantity, step.label)]
        if self.step and not repeats:
            yield f"there is no step {self.step} against {reference}"
        for each in repeats if self.step else [source]:
            yield from self._shortfalls(each.scores.get(self.quantity), reference)

    def _shortfalls(self, score: Score | None, reference: str) -> Iterator[str]:
        value = getattr(score, self.figure, None)
        if score is None or not isinstance(value, int | float | tuple):
            yield f"it could not be computed against {reference}"
        elif score.withheld:
            yield f"no verdict against {reference}, as {score.withheld}"
        else:
            if shown := self.missed_by(value):
                yield f"{score.scored} has {shown} against {reference}"
            if score.no_pass:
                excuse = f" (to leave out its late start or early stop, give {score.excused_by})"
                why = score.no_pass + excuse * bool(score.excused_by)
                yield f"no pass for {score.scored} against {reference}, as {why}"


def parse_requirement(text: str, algorithms: Sequence[str] = (), further: Sequence[str] = ()) -> Requirement:
    """`further` are figures that it may name besides those of a score."""
    found = _FORM.fullmatch(text.lower())
    if not found or found[3] not in _FIGURES.union(further):
        raise InputError(
            f"--require {text}: expected QUANTITY.FIGURE, then <=, <, >= or > and a number, such as "
            '"hr.mape<=10", or "hr.walking.mape<=10" for a step. The figures are those in the --json result.'
        )
    return Requirement(found[1], found[3], found[4], float(found[5]), tuple(algorithms), found[2])
