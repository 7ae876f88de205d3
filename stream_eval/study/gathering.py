"""From what `compare` was given to its runs, each with its scores or with the reason that it has none."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from stream_eval.errors import InputError
from stream_eval.results import Result
from stream_eval.study import catalog, screening
from stream_eval.study.cache import Job, run_jobs
from stream_eval.study.catalog import Entry
from stream_eval.study.replaying import Replayer, score_dataset
from stream_eval.study.runs import StudyRun, run_of
from stream_eval.study.study_file import StudyFile
from stream_eval.study.visits import blank_run, visit_job
from stream_eval.study.workers import Failure, Workers
from stream_eval.text import without_folders

Source: TypeAlias = str | PathLike[str] | Result | Entry


def study_file_in(sources: Sequence[Source]) -> Path | None:
    """A folder that is given alone stands for the study file in it, if it has one."""
    paths = [Path(each) for each in sources if isinstance(each, str | PathLike)]
    if len(sources) == len(paths) == 1 and (paths[0] / catalog.STUDY_TOML).is_file():
        return paths[0] / catalog.STUDY_TOML
    file = next((path for path in paths if path.suffix.lower() == ".toml"), None)
    if file and len(sources) > 1:
        raise InputError(f"{file} is a study file, which names all of its own files. Give it alone.")
    return file


def runs_of_study_file(study: StudyFile, replayer: Replayer, workers: Workers) -> list[StudyRun]:
    devices = [each.name for each in study.design.devices]
    jobs = [visit_job(study.layout, visit, devices, replayer) for visit in study.visits]
    blanks = [[blank_run(study.layout, visit, name) for name in devices] for visit in study.visits]
    return _scored(jobs, blanks, replayer, workers)


def runs_of_sources(
    sources: Sequence[Source],
    subjects: Sequence[str],
    subject_pattern: str | None,
    replayer: Replayer,
    workers: Workers,
) -> list[StudyRun]:
    found = [_find(source, replayer) for source in sources]
    items = [item for each in found for item in each]
    names = _names(items)
    whose = _subjects(subjects, subject_pattern, [len(each) for each in found], names)
    entries = [
        Entry(item.path, name) for item, name in zip(items, names, strict=True) if isinstance(item, Entry)
    ]
    if all(entry.is_result for entry in entries):
        workers = Workers(1, None, workers.progress)  # reading them is quicker than starting processes
    jobs = [_dataset_job(entry, replayer) for entry in entries]
    scored = iter(_scored(jobs, [[StudyRun(name=entry.name)] for entry in entries], replayer, workers))
    runs = []
    for item, name, subject in zip(items, names, whose, strict=True):
        run = run_of(name, item, page=replayer.pages) if isinstance(item, Result) else next(scored)
        runs.append(replace(run, info=replace(run.info, subject=subject or run.info.subject)))
    return runs


def _dataset_job(dataset: Entry, replayer: Replayer) -> Job[list[StudyRun]]:
    name, path = dataset.name, dataset.path
    inputs = replayer.fingerprint([path, *replayer.tables_beside(path)])
    work = partial(score_dataset, name, path, replayer, replayer.entry(name, inputs))
    return Job(work, replayer.entry(name, inputs, cut=True))


def _scored(
    jobs: Sequence[Job[list[StudyRun]]],
    blanks: Sequence[list[StudyRun]],
    replayer: Replayer,
    workers: Workers,
) -> list[StudyRun]:
    """`blanks` say whose runs each job gives, in case it fails. What went wrong is tried again next time."""

    def sound(runs: list[StudyRun]) -> bool:
        return not any(run.left_out or run.faults for run in runs)

    done = list(blanks)
    outcomes = run_jobs("Scoring runs", jobs, list[StudyRun], workers, bool(replayer.algorithms), sound)
    for k, outcome, recalled in outcomes:
        if isinstance(outcome, Failure):
            done[k] = [replace(run, left_out=outcome.message) for run in blanks[k]]
        else:
            done[k] = [replace(run, recalled=recalled) for run in outcome]
    return [
        replace(run, left_out=run.left_out and without_folders(run.left_out)) for runs in done for run in runs
    ]


def _find(source: Source, replayer: Replayer) -> Sequence[Entry | Result]:
    """With options that need a replay, the stored results beside a folder's datasets are passed over."""
    found: Sequence[Entry | Result] = (
        [source] if isinstance(source, Result | Entry) else catalog.find(Path(source), results=True)
    )
    if not (replayer.under_test or replayer.options):
        return found
    datasets = [each for each in found if isinstance(each, Entry) and not each.is_result]
    if not datasets:
        name = "A Result" if isinstance(source, Result) else source
        raise InputError(
            f"{name} holds only stored scores, which replay's options cannot change. Give the datasets, or "
            "leave those options out."
        )
    # A folder of other datasets' predictions is no dataset.
    tables = [(each.path, file) for each in datasets for file in replayer.tables_beside(each.path)]
    beside = {file.parent for dataset, file in tables if file.parent != dataset}
    return [each for each in datasets if each.path not in beside]


def _names(found: Sequence[Entry | Result]) -> list[str]:
    if not found:
        raise InputError("There is nothing to compare. Give datasets, results or a folder of them.")
    paths = [each.path for each in found if isinstance(each, Entry)]
    names = catalog.short_names(paths) if paths else []
    if len({path.name for path in paths}) == 1 and all("/" in name for name in names):
        names = [name.rpartition("/")[0] for name in names]  # the zips of all runs have one name
    unused = iter(names)
    return [
        next(unused) if isinstance(each, Entry) else f"{each.run.dataset or 'result'} #{k}"
        for k, each in enumerate(found, 1)
    ]


def _subjects(
    subjects: Sequence[str], pattern: str | None, sizes: Sequence[int], names: Sequence[str]
) -> Sequence[str]:
    """A run's subject is empty where the run itself is to say. `sizes` count the runs of each source."""
    if subjects and pattern:
        raise InputError("Give either --subject or --subject-pattern.")
    if pattern:
        return screening.subjects_in(names, pattern)
    if len(subjects) == len(sizes):
        return [subject for subject, size in zip(subjects, sizes, strict=True) for _ in range(size)]
    if subjects and len(subjects) != len(names):
        raise InputError(
            f"--subject was given {len(subjects)} times for {len(names)} runs. Give it once for each run, or "
            "once for each path."
        )
    return subjects or [""] * len(names)
