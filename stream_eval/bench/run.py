"""One benchmark, from a folder or from trials to its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from stream_eval.bench.folds import fold_rows, train
from stream_eval.bench.plan import Plan
from stream_eval.bench.replays import replay
from stream_eval.bench.report import Report, Row, flat, fold_summary, write
from stream_eval.bench.solvers import Classifier, choose
from stream_eval.bench.trials import IMAGERY, P300, PARADIGMS, Paradigm, Trials, read_streams, read_trials
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.errors import InputError
from stream_eval.events import DEVICE
from stream_eval.plugins import trained
from stream_eval.plugins.trained import Recipe
from stream_eval.study import catalog
from stream_eval.study.catalog import Entry
from stream_eval.study.user_code import Pinned
from stream_eval.study.workers import Failure, OnProgress, Workers, attempt, no_progress

PROBED = 5  # only this many datasets are looked into to choose defaults, since that is done on one core


def benchmark(
    data: str | PathLike[str] | Sequence[Trials],
    solvers: Sequence[str] | Mapping[str, Any] = (),
    *,
    progress: OnProgress = no_progress,
    **options: Any,
) -> Report:
    """Evaluate solvers on a folder of datasets, or on trials made by `from_epochs`.

    `solvers` are names as `-s` takes them, or scikit-learn estimators by name. `options` are `Plan`'s fields.
    """
    plan = Plan(**options)
    workers = Workers(plan.workers, plan.scheduler, progress)
    entries = catalog.find(Path(data), plan.datasets) if isinstance(data, str | PathLike) else []
    recordings = [] if isinstance(data, str | PathLike) else list(data)
    markers = cache(partial(_markers, entries, recordings, plan.read))
    chosen = choose(solvers or ["*" if markers() else DEVICE])
    classifiers = [each for each in chosen if isinstance(each, Classifier)]
    algorithms = [each for each in chosen if not isinstance(each, Classifier)]
    _check(plan, bool(entries), recordings, classifiers, algorithms)
    if plan.out:
        plan.out.mkdir(parents=True, exist_ok=True)

    rows: list[Row] = []
    reused = 0
    settings = {name: getattr(plan, name) for name in ("repetitions", "folds", "seed", "shuffle_labels")}
    if classifiers:
        paradigm = _paradigm(plan, markers)
        settings |= {"paradigm": paradigm.name}
        unread: list[Row] = []
        if entries:
            settings |= asdict(paradigm.recipe) | {"classes": paradigm.classes, "channels": paradigm.channels}
            recordings, unread = _read(entries, paradigm, plan.read, workers)
        rows, reused = fold_rows(recordings, unread, classifiers, paradigm.evoked, plan, workers)
    summary = fold_summary(rows)
    notices = [replace(n, text=f"{each.dataset}: {n.text}") for each in recordings for n in each.notices]
    for algorithm in algorithms:
        replayed = replay(entries, algorithm, plan, progress)
        rows += replayed.rows
        summary += replayed.summary
        notices += replayed.notices
        reused += replayed.reused
    rows, notices = flat(rows), list(dict.fromkeys(notices))
    simulated = [*(each.simulated for each in recordings), *(row.get("simulated") for row in rows)]
    settings["simulated"] = any(simulated)
    report = Report(rows=rows, summary=summary, settings=settings, notices=notices, reused=reused)
    if plan.out:
        report.files.extend(write(report, plan.out))
    if plan.save:
        if all(row["error"] for row in rows):
            raise InputError(f"{plan.save} was not saved. {rows[0]['dataset']}: {rows[0]['error']}")
        model = attempt(partial(train, recordings, classifiers[0], paradigm, plan.seed))
        if isinstance(model, Failure):
            raise InputError(f"{plan.save} was not saved, because training failed: {model.message}")
        trained.save(model, plan.save, classifiers[0].own_modules())
        report.files.append(str(plan.save))
    return report


def _check(
    plan: Plan,
    from_files: bool,
    recordings: Sequence[Trials],
    classifiers: Sequence[Classifier],
    algorithms: Sequence[Pinned],
) -> None:
    """Refuses options that do not go together, before any work is done."""
    if not from_files:
        if not recordings:
            raise InputError("There are no trials. Give a folder, or what from_epochs returns.")
        cutting = plan.window_s or plan.band_hz or plan.classes or plan.channels
        if algorithms or plan.save or cutting or plan.datasets:
            raise InputError(
                "Epochs are used as they are. Algorithms, save, window_s, band_hz, classes, channels and "
                "datasets need a folder of recordings."
            )
    if plan.save:
        if len(classifiers) != 1 or plan.shuffle_labels:
            raise InputError(
                "--save needs exactly one classifier, as in -s lda, and labels that are not shuffled."
            )
        if plan.save.suffix != trained.SUFFIX:
            raise InputError(
                f"--save needs a name that ends in {trained.SUFFIX}, which --algorithm knows it by."
            )
        if plan.save.exists():
            raise InputError(f"{plan.save} exists, and nothing is overwritten. Choose another name.")


def _markers(entries: Sequence[Entry], recordings: Sequence[Trials], options: ReadOptions) -> set[str]:
    """Gives the markers of the first dataset with EEG and markers, if one of the first few has both."""
    for entry in entries[:PROBED]:
        read = attempt(partial(read_streams, entry, options))
        streams = [] if isinstance(read, Failure) else read[1]
        found = {str(value) for each in streams if each.stream.signal == "markers" for value in each.v[:, 0]}
        if found and any(each.stream.signal == "eeg" for each in streams):
            return found
    return {str(name) for each in recordings for name in each.y}


def _paradigm(plan: Plan, markers: Callable[[], set[str]]) -> Paradigm:
    if plan.paradigm is None:
        names_a_side = any(map(IMAGERY.class_of, plan.classes.values() or markers()))
        base = IMAGERY if names_a_side else P300
    elif plan.paradigm in PARADIGMS:
        base = PARADIGMS[plan.paradigm]
    else:
        raise InputError(f"Choose --paradigm from: {', '.join(PARADIGMS)}.")
    recipe = Recipe(plan.window_s or base.recipe.window_s, plan.band_hz or base.recipe.band_hz)
    classes = dict(plan.classes or base.classes)
    return replace(base, recipe=recipe, classes=classes, channels=tuple(plan.channels))


def _read(
    entries: Sequence[Entry], paradigm: Paradigm, options: ReadOptions, workers: Workers
) -> tuple[list[Trials], list[Row]]:
    """Gives the trials of each dataset, and a row for each one that could not be read."""
    work = [partial(read_trials, entry, paradigm, options) for entry in entries]
    outcomes = dict(workers.each("reading", work))
    read = [(entry.name, outcomes[k]) for k, entry in enumerate(entries)]
    unread = [{"dataset": name, "error": each.message} for name, each in read if isinstance(each, Failure)]
    return [each for _, each in read if isinstance(each, Trials)], unread
