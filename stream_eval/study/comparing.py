"""A study in one call: from paths to pooled figures."""

import dataclasses
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from stream_eval.api import chosen, named
from stream_eval.errors import InputError
from stream_eval.events import Settings
from stream_eval.plugins import loader
from stream_eval.requirements import Requirement, parse_requirement
from stream_eval.results import Result
from stream_eval.study import catalog, gate, screening
from stream_eval.study.cache import Cache
from stream_eval.study.catalog import Entry
from stream_eval.study.design import Design
from stream_eval.study.gathering import Source, runs_of_sources, runs_of_study_file, study_file_in
from stream_eval.study.replaying import ALIGNING, CUTTING, DATASET_NAME, READING, Replayer
from stream_eval.study.result import Study
from stream_eval.study.runs import StudyRun
from stream_eval.study.study_file import StudyFile, read_study_file
from stream_eval.study.user_code import Pinned, pin
from stream_eval.study.visits import replay_device
from stream_eval.study.workers import OnProgress, Workers, no_progress

File: TypeAlias = str | PathLike[str]
Algorithms: TypeAlias = loader.Spec | Sequence[loader.Spec] | Mapping[str, loader.Spec]
Predictions: TypeAlias = File | Sequence[File] | Mapping[str, File]


class NothingScored(InputError):
    """No run of a study has a score. Each of the `runs` says why."""

    runs: Sequence[StudyRun] = ()


def compare(
    sources: Source | Sequence[Source],
    *,
    algorithms: Algorithms = (),
    predictions: Predictions = (),
    subjects: Sequence[str] = (),
    subject_pattern: str | None = None,
    same_procedure: bool = False,
    require: str | Sequence[str] = (),
    baseline: str | PathLike[str] | Study | None = None,
    margin_percent: float = 0.0,
    cache: File | None = None,
    pages: bool = True,
    workers: int = -1,
    scheduler: str | None = None,
    progress: OnProgress = no_progress,
    **options: Any,
) -> Study:
    """Pool a study file by subject; or datasets, stored results, folders of them and results of `evaluate`.

    The arguments are the options of `stream-eval compare`, and `options` those of `evaluate`. `cache` is the
    `--out` folder beside which finished work is kept. Without `pages`, which is quicker, the
    report has no page for each run. A run that cannot be scored is left out, and counted. Raises
    `InputError` for bad input, and if no run has a score.
    """
    if unknown := options.keys() - {*READING, *ALIGNING, *CUTTING}:
        raise TypeError(f"compare() got an unexpected keyword argument {min(unknown)!r}")
    if not 0 <= margin_percent < math.inf:
        raise InputError("--margin is a percentage of the baseline's figure, so 0 or more.")
    options = {name: value for name, value in options.items() if value is not None and value != {}}
    given = [sources] if isinstance(sources, str | PathLike | Result | Entry) else list(sources)
    file, design = None, Design()
    if path := study_file_in(given):
        file, options = _study_file(path, options, bool(subjects or subject_pattern))
        design, same_procedure = file.design, True
    # A mistake in these options is told once, before any work.
    shared = {name: options.get(name) for name in (*ALIGNING, *CUTTING) if name != "offset_s"}
    chosen(Settings(), shared, ())
    require = list(dict.fromkeys([*design.bounds, *(text for _, text in named(require))]))
    design = dataclasses.replace(design, bounds=tuple(require))
    replayer = Replayer(_pinned(algorithms), _tables(predictions), options, Cache(cache), pages)
    under_test = replayer.under_test
    requirements = [parse_requirement(text, under_test, gate.POOLED_FIGURES) for text in require]
    runner = Workers(workers, scheduler, progress)
    alike: dict[str, Any] = {"subject_pattern": subject_pattern, "same_procedure": same_procedure}
    stored = baseline and _baseline(baseline, partial(compare, pages=False, workers=workers, **alike))

    if file:
        runs = runs_of_study_file(file, replayer, runner)
    else:
        runs = runs_of_sources(given, subjects, subject_pattern, replayer, runner)
    study = study_of(runs, same_procedure, design, requirements)

    unmet = [each for requirement in requirements for each in gate.unmet(study, requirement)]
    if stored:
        unmet += gate.regressions(study, stored, margin_percent)
    unmet += gate.faults(study, gated=bool(requirements or stored))
    settings = {"same_procedure": same_procedure, "algorithms": under_test, "require": require} | options
    return dataclasses.replace(
        study, settings=settings | {"baseline": bool(stored)}, unmet=unmet, cache=replayer.cache
    )


def replay_run(path: Path, name: str, algorithms: Algorithms, options: Mapping[str, Any]) -> Result | None:
    """Replays one run of a study file, if it has a run of that name."""
    given = {option: value for option, value in options.items() if value is not None}
    file, given = _study_file(path, given, names_subjects=False)
    for visit, device in product(file.visits, file.design.devices):
        if visit.run_name(device.name) == name:
            replayer = Replayer(_pinned(algorithms), {}, given, Cache(None), pages=True)
            return replay_device(file.layout, visit, device.name, replayer)
    return None


def study_of(
    runs: Sequence[StudyRun], same_procedure: bool, design: Design, requirements: Sequence[Requirement]
) -> Study:
    if not any(run.outputs for run in runs):
        first = runs[0]
        cause = first.left_out if first.name in (first.left_out or "") else f"{first.name}: {first.left_out}"
        error = NothingScored(f"None of these runs has a score. For example:\n{cause}")
        error.runs = runs
        raise error
    return Study.of(screening.screen(runs, same_procedure), design, requirements)


def _study_file(
    path: Path, options: Mapping[str, Any], names_subjects: bool
) -> tuple[StudyFile, dict[str, Any]]:
    """Gives the file, and its options under those that were given."""
    if names_subjects:
        raise InputError("A study file finds its subjects with {subject}, so leave out --subject.")
    if isinstance(options.get("offset_s"), Mapping):
        raise InputError(f"Give each device's offset in {path}, and leave out --offset NAME=SECONDS.")
    given = dict(options)
    file = read_study_file(path, given.pop("reference", None), given.pop("device", None))
    overridden = "align" if "offset_s" in given else None
    return file, {name: value for name, value in file.options.items() if name != overridden} | given


def _pinned(algorithms: Algorithms) -> list[Pinned]:
    if not isinstance(algorithms, Mapping):
        specs = [spec for _, spec in named(algorithms)]
        algorithms = dict(zip(loader.names(specs), specs, strict=True))
    with redirect_stdout(sys.stderr):  # a user's file may print as it loads
        pinned = [pin(name, spec) for name, spec in algorithms.items()]
        for each in pinned:
            each.algorithm()  # so that a mistake is told once, before any work
    return pinned


def _tables(predictions: Predictions) -> dict[str, str]:
    """Gives the tables by name. A table is named by the part of its file's name that all runs share."""
    if not isinstance(predictions, Mapping):
        files = [file for _, file in named(predictions)]
        stems = [Path(each).stem.replace(DATASET_NAME, "").strip("_-.") or "predictions" for each in files]
        predictions = dict(zip(loader.names(stems), files, strict=True))
    return {name: str(file) for name, file in predictions.items()}


def _baseline(baseline: File | Study, pooled: Callable[[File], Study]) -> gate.Baseline:
    """Takes a study, its `--out` folder or its JSON, or else results that are pooled here."""
    if not isinstance(baseline, Study):
        file = Path(baseline) / catalog.STUDY_FILE if Path(baseline).is_dir() else Path(baseline)
        if Entry(file, "").is_result and (stored := gate.stored_baseline(file)):
            return gate.checked(stored)
        baseline = pooled(baseline)
    runs = [gate.BaselineRun(run.subject, run.scoring) for run in baseline.runs]
    return gate.checked(gate.Baseline(baseline.pools, runs))
