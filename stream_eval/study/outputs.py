"""A pairing's tables of epochs as a study keeps them. The device and each algorithm take the same path."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stream_eval.evaluator import verdicts
from stream_eval.evaluator.table import Columns, as_rows
from stream_eval.evaluator.verdicts import Doubts
from stream_eval.events import BUILT_IN, DEVICE
from stream_eval.reports.epochs import step_labels
from stream_eval.results import RULES, Epochs, LabelScore, Pairing, Result, Score, Scoring, Step
from stream_eval.signals import signal_named
from stream_eval.study import tally
from stream_eval.study.tally import Tally

OLDER = "it was scored by an earlier release, in another way (score its recording again)"
NOTHING_COMPARED = {
    verdicts.NO_CLOCK: "it could not be lined up with the reference",
    verdicts.TOO_SHORT: verdicts.TOO_SHORT,
}
NO_REFERENCE = "it has no time with a good reference"


class ScoreKind(Struct, frozen=True):
    """What must be equal for scores to be pooled."""

    quantity: str
    device: str
    scored: str
    code: str = ""
    """This is a digest of the algorithm's file."""
    figure: str = "mae"
    """This names the figure that stands for the score."""
    unit: str = ""
    epoch_s: float | None = None
    simulated: bool = False
    procedure: str = ""
    cleaned: bool = True
    """False for beat intervals, and what is made of them, if cleaning was turned off."""
    older: bool = False
    """A score is older if an earlier release computed it, under other rules."""


class Output(Struct, frozen=True, kw_only=True):
    """One quantity from the device or from an algorithm, against one reference."""

    kind: ScoreKind
    reference: str
    headline: bool
    """The headline is the output that the run reports for its quantity."""
    score: Score | None
    inherited: Doubts
    """Every step inherits these doubts about the clock, the heart and the procedure."""
    unconfirmed: bool
    """An output is unconfirmed if its clock is in doubt."""
    whole: Tally
    by_step: dict[str, Tally]
    """The repeats of a label are added up."""
    steps: list[Step]
    """These keep their figures, and not their scores."""
    packed_table: bytes
    left_out: str | None
    same_as: str = ""
    """The run that this repeats, against its reference, if it was given twice."""

    @property
    def table(self) -> Epochs:
        return msgspec.msgpack.decode(zlib.decompress(self.packed_table), type=Epochs)

    def doubts(self, part: Tally) -> Doubts:
        """Judges a part of it. The minute of reference is asked of the pool, and not of each run."""
        return self.inherited.besides(verdicts.shortfalls(self.kind.quantity, part.seconds, least_s=0))


def is_users(scored: str) -> bool:
    return scored != DEVICE and not scored.startswith(BUILT_IN)


def why_empty(part: Tally) -> str | None:
    """Says why nothing in this part can be held for or against the device, if that is so."""
    if part.seconds.reference or part.means:
        return None
    if not part.seconds.run:
        return "no score could be computed"
    return NOTHING_COMPARED.get(verdicts.shortfalls("", part.seconds).withheld or "", NO_REFERENCE)


def outputs_of(result: Result, pairing: Pairing) -> Iterator[Output]:
    scoring, units = result.scoring or Scoring(), {(s.device, s.signal): s.unit for s in result.streams}
    for source in pairing.sources:
        for quantity, score in source.scores.items():
            table, signal = source.epochs.get(quantity, Epochs([], [], [])), signal_named(quantity)
            credited = table.scored or (score and score.scored) or source.name
            figure = signal.main_figure
            # A user's own quantity is in the device's unit, which is known even if it had no score.
            unit = signal.unit or getattr(score, "unit", "") or units.get((pairing.device, quantity), "")
            epoch_s = table.epoch_s or getattr(score, "epoch_s", None) or signal.epoch_s
            kind = ScoreKind(
                quantity,
                pairing.device,
                source.name if is_users(source.name) else credited,
                source.code,
                figure,
                unit if figure in ("mae", "arms") else "",
                epoch_s if table.t and table.is_curve else None,
                result.run.simulated,
                cleaned=scoring.hrv_cleaning or table.method not in ("variability", "intervals"),
                older=scoring.rules != RULES,
            )
            headline = (pairing.scores.get(quantity), pairing.epochs.get(quantity, table)) == (score, table)
            steps = source.steps or (pairing.steps if headline else [])
            yield _output(kind, pairing.reference, headline, table, score, steps)
    if pairing.algorithms and "statements" in pairing.scores:  # they have no table, so no source lists them
        own = {"statements": pairing.scores["statements"]}
        yield from outputs_of(result, replace(pairing, scores=own, algorithms=[]))


def silence(kind: ScoreKind, witness: Output) -> Output:
    """Makes the output of a source that gave nothing at all, where `witness` shows what the reference had."""
    rows = witness.table
    zeros, blank = [0.0] * len(rows.t), [None] * len(rows.t)
    causes = [
        "device" if good_s else cause for good_s, cause in zip(rows.reference_s, rows.cause, strict=True)
    ]
    table = replace(rows, device=blank, answered_s=zeros, scored_s=zeros, cause=causes, further={})
    steps = [replace(step, scores={kind.quantity: None}, figures={}) for step in witness.steps]
    return _output(kind, witness.reference, False, replace(table, scored=kind.scored), None, steps)


def _output(
    kind: ScoreKind, reference: str, headline: bool, table: Epochs, score: Score | None, steps: Sequence[Step]
) -> Output:
    rows, is_curve = _rows(table, kind, steps), kind.epoch_s is not None
    repeats: dict[str, list[Score | None]] = {}
    for step in steps:
        if step.label and kind.quantity in step.scores:
            repeats.setdefault(step.label, []).append(step.scores[kind.quantity])
    by_step = {}
    for label, scores in repeats.items():
        chosen = rows["step"] == label
        by_step[label] = tally.of_rows({name: each[chosen] for name, each in rows.items()}, is_curve, scores)
    inherited = Doubts(OLDER if kind.older else table.withheld, table.no_pass)
    if score and (isinstance(score, LabelScore) or not table.t):  # the rows cannot show all of these doubts
        inherited = inherited.besides(Doubts(score.withheld, score.no_pass))
    whole = tally.of_rows(rows, is_curve, [score])
    return Output(
        kind=kind,
        reference=reference,
        headline=headline,
        score=score,
        inherited=inherited,
        unconfirmed=table.withheld not in (None, verdicts.INTERRUPTED),
        whole=whole,
        by_step=by_step,
        steps=[replace(step, scores={}) for step in steps if kind.quantity in step.scores],
        packed_table=zlib.compress(msgspec.msgpack.encode(replace(table, step=rows["step"].tolist())), 1),
        left_out=why_empty(whole),
    )


def _rows(table: Epochs, kind: ScoreKind, steps: Sequence[Step]) -> Columns:
    """A result from before release 0.3.0 has only times and values, and its steps held an epoch's middle."""
    rows = as_rows(table)
    if table.end:
        return rows
    labels = step_labels(rows["t"] + (kind.epoch_s or 0) / 2, steps)
    return {x: rows[x] for x in ("t", "device", "reference")} | {"reference_t": rows["t"], "step": labels}
