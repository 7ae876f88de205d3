"""A run's present state, for the dashboard and for whoever listens to its updates."""

import math
from collections.abc import Mapping

from stream_eval.algorithms.rhythm import plausible_share
from stream_eval.evaluator.channel import Channel
from stream_eval.evaluator.live import LiveTable
from stream_eval.evaluator.plan import PairingPlan
from stream_eval.evaluator.stages import SHOWN_S
from stream_eval.evaluator.table import as_epochs
from stream_eval.evaluator.verdicts import Doubts
from stream_eval.results import Figures, LabelScore, TrackEntry, Update
from stream_eval.scorers.confusion import Confusion
from stream_eval.scorers.statements import RunningStatements
from stream_eval.signals import PPG_SIGNALS
from stream_eval.snapshot import PairingView, StreamView
from stream_eval.streams.series import Series

CURVE_EPOCHS = 60
SHOWN_CLASSES = 50
QUALITY_S, MIN_QUALITY_S = 20.0, 12.0

Tables = Mapping[tuple[str, str], LiveTable]


def _headline(plan: PairingPlan, tables: Tables) -> dict[str, LiveTable]:
    return {signal: tables[each.key] for signal, each in plan.headline.items() if each.key in tables}


def update(
    device: str, plan: PairingPlan, tables: Tables, statements: RunningStatements, clock: TrackEntry
) -> Update:
    shown = _headline(plan, tables)
    running = {signal: figures for signal, table in shown.items() if (figures := table.figures()[0])}
    if plan.statements and (counts := statements.result()):
        running["statements"] = {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1}
    algorithms: dict[str, Figures] = {}
    if any(each.algorithm for each in plan.comparisons):
        for each in plan.comparisons:
            if each.key in tables and (figures := tables[each.key].figures()[0]):
                algorithms.setdefault(each.algorithm or each.scored, {})[each.quantity] = figures
    return Update(
        device=device,
        reference=plan.reference,
        clock=clock,
        convention=shown["hr"].convention if "hr" in shown else "clock",
        scores=running,
        recent={signal: figures for signal, table in shown.items() if (figures := table.figures()[1])},
        algorithms=algorithms,
        scored={signal: plan.headline[signal].scored for signal in shown},
    )


def pairing_view(
    plan: PairingPlan, tables: Tables, clock: TrackEntry | None, latest: Update | None, advice: str
) -> PairingView:
    shown = _headline(plan, tables)
    confusion = shown["labels"].scorer.total if "labels" in shown else None
    few = isinstance(confusion, Confusion) and len(confusion.classes) <= SHOWN_CLASSES
    labels = shown["labels"].score(Doubts()) if few else None
    return PairingView(
        reference=plan.reference,
        clock=clock,
        advice=advice,
        update=latest,
        curves={
            signal: as_epochs({name: column[-CURVE_EPOCHS:] for name, column in each.table.rows.items()})
            for signal, each in shown.items()
            if each.comparison.averages
        },
        labels=labels if isinstance(labels, LabelScore) else None,
    )


def stream_view(channel: Channel, beats: Series | None, wall: float | None) -> StreamView:
    """`beats` are those that come from this stream, if any do."""
    intake, quality, trace = channel.intake, None, None
    if beats and intake.end - intake.start >= MIN_QUALITY_S:
        quality = plausible_share(beats.between(intake.end - QUALITY_S, math.inf))
    if channel.stream.signal in ("ecg", "eda", *PPG_SIGNALS):
        trace = channel.series.between(intake.end - SHOWN_S, math.inf)
    age_s = None if wall is None or channel.heard is None else wall - channel.heard
    return StreamView(intake.summary(), age_s, channel.stalled, quality, trace)
