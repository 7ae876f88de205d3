"""Matching of coded statements, such as ECG conclusions, record by record.

`RunningStatements` scores two streams of records. `compare` scores two whole sets under a thesaurus: by
record, by group and in all.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from stream_eval.events import Notice
from stream_eval.results import CountScore
from stream_eval.scorers.fscore import FScore

Outcome: TypeAlias = Literal["tp", "fp", "fn"]
Key: TypeAlias = tuple[str, str]
"""Database and record id."""

_PADDING = re.compile(r"(?<![^.])0+(?=\d)")


class Record(Struct, frozen=True):
    """One annotator's statements about one record."""

    database: str
    record: str | int
    conclusions: frozenset[str]
    thesaurus: str = msgspec.field(default="", name="conclusionThesaurus")

    @property
    def key(self) -> Key:
        return self.database, str(self.record)


def group_id(text: str) -> str:
    """Gives a group one spelling, so that `02.01` is `2.1`."""
    return _PADDING.sub("", text.strip())


def group_of(code: str) -> str:
    return group_id(code.rpartition(".")[0])


def match(
    reference: frozenset[str], tested: frozenset[str], unions: Sequence[frozenset[str]] = ()
) -> dict[str, Outcome]:
    """Gives each code's outcome. One with no twin is true if the other side has a code in its union."""

    def excused(code: str, others: frozenset[str]) -> bool:
        return any(
            group_of(code) in union and not union.isdisjoint(map(group_of, others)) for union in unions
        )

    outcomes: dict[str, Outcome] = dict.fromkeys(reference & tested, "tp")
    for code in tested - reference:
        outcomes[code] = "tp" if excused(code, reference) else "fp"
    for code in reference - tested:
        outcomes[code] = "tp" if excused(code, tested) else "fn"
    return outcomes


class RecordSet:
    """One side's records. Of copies that disagree none counts, so the order of arrival changes nothing."""

    def __init__(self) -> None:
        self.records: dict[Key, Record] = {}
        self.disputed: set[Key] = set()

    def add(self, record: Record) -> str | None:
        """Takes a record, and says what became of it if it is a duplicate."""
        key = record.key
        if key not in self.disputed:
            first = self.records.setdefault(key, record)
            if first is record:
                return None
            if (first.conclusions, first.thesaurus) == (record.conclusions, record.thesaurus):
                return f"{', '.join(key)} is given again with the same statements, and counts once."
            del self.records[key]
            self.disputed.add(key)
        return f"{', '.join(key)} is given more than once with different statements, and is left out."


class RunningStatements:
    """The F-score of two streams of JSON records, which pair whenever both sides have come."""

    def __init__(self) -> None:
        self._sides = {"reference": RecordSet(), "tested": RecordSet()}
        self._paired: dict[Key, Counter[str]] = {}
        self._counts: Counter[str] = Counter()

    @property
    def unpaired(self) -> int:
        """Records, of either side, that have nothing to be compared with so far."""
        return sum(len(side.records) for side in self._sides.values()) - 2 * len(self._paired)

    def update(self, reference: Sequence[str], tested: Sequence[str]) -> list[str]:
        """Returns a message for each record that is malformed, a duplicate or not comparable."""
        return [*self._take("reference", reference), *self._take("tested", tested)]

    def result(self) -> CountScore | None:
        return FScore(**self._counts).result()

    def _take(self, side: str, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            try:
                record = msgspec.json.decode(text, type=Record)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                yield f"A {side} statement record is malformed, and is left out: {error}."
                continue
            if duplicate := self._sides[side].add(record):
                yield f"The {side} record {duplicate}"
            yield from self._pair(record.key)

    def _pair(self, key: Key) -> Iterator[str]:
        self._counts.subtract(self._paired.pop(key, ()))
        reference, tested = (side.records.get(key) for side in self._sides.values())
        if reference is None or tested is None:
            return
        if reference.thesaurus != tested.thesaurus:
            yield (
                f"The record {', '.join(key)} is left out: the reference uses the thesaurus "
                f"'{reference.thesaurus}' and the tested source '{tested.thesaurus}'."
            )
            return
        self._paired[key] = Counter(match(reference.conclusions, tested.conclusions).values())
        self._counts.update(self._paired[key])


RHYTHM_AND_AXIS = (frozenset(f"2.{n}" for n in range(1, 8)), frozenset({"3.1"}))
"""In the MCS thesaurus, a complete conclusion names a rhythm and an axis."""
EXACT_DIGITS = 9  # so that 2.9999999999999996, which stands for 3, is not truncated to 2


class Statement(Struct, frozen=True):
    id: str
    name: str


class Group(Struct, frozen=True):
    id: str
    name: str
    reports: list[Statement]


class Thesaurus(Struct, frozen=True):
    thesaurus: str
    groups: list[Group]

    def names(self) -> dict[str, str]:
        """Gives the wording of each code, in the thesaurus's order."""
        return {statement.id: statement.name for group in self.groups for statement in group.reports}


@dataclass(frozen=True, slots=True)
class Rules:
    unions: Sequence[frozenset[str]] = ()
    required: Sequence[frozenset[str]] = RHYTHM_AND_AXIS
    """A tested record should have a statement from each of these sets of groups."""
    knorm: int | None = None
    truncate: bool = False

    def normalise(self, f1: float | None) -> int | None:
        if self.knorm is None or f1 is None:
            return None
        scaled = round(f1 * (self.knorm + 1 / self.knorm), EXACT_DIGITS)
        return int(scaled) if self.truncate else round(scaled)


class Figures(Struct, frozen=True, kw_only=True):
    tp: int = 0
    fp: int = 0
    fn: int = 0
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    normalized_f1: int | None = None


class RecordFigures(Figures, frozen=True, kw_only=True):
    database: str
    record: str
    required_group_missed: bool
    outcomes: dict[str, Outcome]


class GroupFigures(Figures, frozen=True, kw_only=True):
    id: str
    name: str


class StatementResult(Struct, frozen=True, kw_only=True):
    """The JSON result of `annotations`."""

    records: list[RecordFigures]
    summary: Figures
    groups: list[GroupFigures]
    unknown_codes: list[str]
    notices: list[Notice]


def compare(
    reference: Mapping[Key, Record],
    tested: Mapping[Key, Record],
    thesaurus: Thesaurus,
    rules: Rules,
    notices: Sequence[Notice] = (),
) -> StatementResult:
    """Compares the records that both sides have. `notices` are carried into the result."""
    known = frozenset(thesaurus.names())
    records, unknown = [], set[str]()
    by_code: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key in sorted(reference.keys() & tested.keys()):
        truth, given = reference[key].conclusions, tested[key].conclusions
        unknown |= (truth | given) - known
        outcomes = dict(sorted(match(truth & known, given & known, rules.unions).items()))
        for code, outcome in outcomes.items():
            by_code[code][outcome] += 1
        given_groups = set(map(group_of, given & known))
        records.append(
            RecordFigures(
                **_figures(Counter(outcomes.values()), rules),
                database=key[0],
                record=key[1],
                required_group_missed=any(map(given_groups.isdisjoint, rules.required)),
                outcomes=outcomes,
            )
        )
    groups = [
        GroupFigures(**_figures(counts, rules), id=group.id, name=group.name)
        for group in thesaurus.groups
        if (counts := sum((by_code[statement.id] for statement in group.reports), Counter[str]()))
    ]
    left_out = [
        f"{', '.join(key)} has no usable {side} record, and is left out."
        for side, own, other in (("tested", tested, reference), ("reference", reference, tested))
        for key in sorted(other.keys() - own.keys())
    ]
    if unknown:
        left_out.append(f"Codes outside the thesaurus are left out: {', '.join(sorted(unknown))}.")
    return StatementResult(
        records=records,
        summary=Figures(**_figures(sum(by_code.values(), Counter[str]()), rules)),
        groups=groups,
        unknown_codes=sorted(unknown),
        notices=[*notices, *(Notice(text, "warning", code="statements-left-out") for text in left_out)],
    )


def _figures(counts: Counter[str], rules: Rules) -> dict[str, Any]:
    result = FScore(**counts).result()
    if result is None:
        return {}
    figures = {name: getattr(result, name) for name in ("tp", "fp", "fn", "precision", "recall", "f1")}
    return figures | {"normalized_f1": rules.normalise(result.f1)}
