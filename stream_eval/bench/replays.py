"""An algorithm on whole recordings. That is a study, so `compare` does the work, and this gives its rows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from stream_eval.bench.plan import Plan
from stream_eval.bench.report import REPLAY, Report, Row
from stream_eval.events import BUILT_IN, Notice
from stream_eval.study.catalog import Entry
from stream_eval.study.comparing import NothingScored, compare
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool
from stream_eval.study.runs import StudyRun
from stream_eval.study.user_code import Pinned
from stream_eval.study.workers import OnProgress

MEANS = ("balanced_accuracy", "mae", "rmse", "arms", "f1", "coverage")


def replay(entries: Sequence[Entry], algorithm: Pinned, plan: Plan, progress: OnProgress) -> Report:
    """Scores the algorithm on each dataset. One that names no subject counts as a person of its own."""
    try:
        study = compare(
            entries,
            algorithms={} if algorithm.spec is None else {algorithm.name: algorithm.spec},
            same_procedure=True,
            pages=False,
            cache=plan.out,
            workers=plan.workers,
            scheduler=plan.scheduler,
            progress=progress,
            device=plan.read.device,
            timezone=plan.read.timezone,
            read=plan.read.hints,
            align=plan.align,
            offset_s=plan.offset_s,
        )
        runs, pools = study.runs, study.whole_run_pools
    except NothingScored as error:
        runs, pools = list(error.runs), []
    about = {"solver": algorithm.name, "evaluation": REPLAY}
    rows, notices, reused = [], [], 0
    for entry, run in zip(entries, runs, strict=True):
        nothing = " ".join([f"{algorithm.name} gave nothing that a reference here can score.", *run.warnings])
        own = list(_rows(run, algorithm)) or [{"error": run.left_out or nothing}]
        rows += [{"dataset": entry.name} | about | {"repetition": 0} | row for row in own]
        unpooled = [f"It is in no mean: {run.left_out}."] if run.left_out and run.outputs else []
        if said := " ".join([*unpooled, *run.warnings]):
            notices.append(Notice(f"{entry.name}: {said}", "warning", code="dataset-warnings"))
        reused += len(own) * run.recalled
    failed = sum("error" in row for row in rows)
    items = [_item(pool, failed) for pool in pools if _is_of(algorithm, pool.kind, pool.headline)]
    summary = [about | item | {"failed": failed} for item in items or [_item(None, failed)]]
    return Report(rows=rows, summary=summary, settings={}, notices=notices, reused=reused)


def _is_of(algorithm: Pinned, kind: ScoreKind, headline: bool) -> bool:
    """Where an algorithm gives nothing, a run's headline is the device's, and must not count for it."""
    if algorithm.spec is None:
        return headline
    return kind.scored.startswith(BUILT_IN) if algorithm.name == BUILT_IN else kind.scored == algorithm.name


def _rows(run: StudyRun, algorithm: Pinned) -> Iterator[Row]:
    for output in run.outputs:
        if output.score and _is_of(algorithm, output.kind, output.headline):
            yield {
                "device": output.kind.device,
                "reference": output.reference,
                "quantity": output.kind.quantity,
                **{k: v for k, v in asdict(output.score).items() if isinstance(v, str | int | float | None)},
                "not_pooled": run.not_pooled(output),
                "subject": run.info.subject,
                "session": run.info.session,
                "simulated": run.info.simulated,
                "alignment": run.references[output.reference].alignment.state,
                "failures": run.failures,
                "warnings": " ".join(run.warnings),
            }


def _item(pool: Pool | None, failed: int) -> Row:
    """Gives an item of the summary. A solver that always failed has no pool."""
    if pool is None:
        nothing = dict.fromkeys(("quantity", "procedure", "scored", "figure", "mape", "bias", *MEANS))
        return nothing | dict.fromkeys(("subjects", "rows", "withheld", "no_pass"), 0)
    return {
        "quantity": pool.quantity,
        "procedure": pool.kind.procedure,
        "scored": pool.kind.scored,
        "figure": pool.kind.figure,
        "mape": pool.mape,
        "bias": pool.bias,
        **{name: pool.figures.get(name) for name in MEANS},
        "subjects": pool.subjects,
        "rows": pool.runs,
        "withheld": max(0, pool.left_out - failed),
        "no_pass": pool.no_pass,
    }
