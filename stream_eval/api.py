"""Score a dataset from Python. The `replay` command is this, with a scorecard."""

import dataclasses
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from stream_eval.datasets.dataset import Dataset, Feed, ReadOptions
from stream_eval.datasets.open import open_dataset, read_file
from stream_eval.datasets.steps import require_a_clear_clock
from stream_eval.errors import InputError, RequirementError
from stream_eval.events import (
    BUILT_IN,
    DEVICE,
    OPERATOR,
    AlignChoice,
    Chunk,
    Cost,
    End,
    Event,
    Gap,
    Mark,
    NotesChoice,
    Progress,
    Settings,
)
from stream_eval.frames import as_file, is_frame
from stream_eval.plugins.hosts import Host, require_signals, start
from stream_eval.plugins.loader import Spec, is_built_in, names, ranked
from stream_eval.requirements import Requirement, parse_requirement
from stream_eval.results import Gate, Result
from stream_eval.signals import PPG_SIGNALS
from stream_eval.sinks.base import Sink, Status
from stream_eval.sources.replay import Replay
from stream_eval.text import file_name

if TYPE_CHECKING:
    from stream_eval.engine import Engine

SIGNALS = frozenset({*PPG_SIGNALS, "ecg", "acc"})  # these are read even if the other device lacks them
MAX_LAG_LIMITS_S = (0.5, 3600.0)
EPOCH_LIMITS_S = (1.0, 600.0)
HRV_WINDOW_LIMITS_S = (10.0, 600.0)
LEAD_S = 15.0  # a replay gives the reference this much before the search needs it, so that no tick waits


def evaluate(
    dataset: str | PathLike[str] | Dataset,
    *,
    algorithms: Spec | Sequence[Spec] | Mapping[str, Spec] = (),
    predictions: Any = (),
    align: AlignChoice | None = None,
    offset_s: float | Mapping[str, float] | None = None,
    max_lag_s: float | None = None,
    from_s: float | None = None,
    to_s: float | None = None,
    epoch_s: float | None = None,
    hrv_window_s: float | None = None,
    hrv_cleaning: bool | None = None,
    notes: NotesChoice | None = None,
    device: str | None = None,
    reference: str | None = None,
    timezone: str | None = None,
    read: Mapping[str, str] | None = None,
    require: str | Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    record: bool = False,
    timeline: bool = True,
) -> Result:
    """Aligns and scores a zip, a folder or one file. The options are those of `stream-eval replay`.

    `algorithms` and `predictions` are each one, a list, or a dictionary by name. Predictions are files or
    data frames. `timeline=False` keeps no waveforms, which only a report needs.

    Raises `InputError` for bad input or nothing to score, and `RequirementError` if `require` is missed.
    """
    options = ReadOptions(device=device, timezone=timezone, hints=read or {}, reference=reference)
    choices = {
        "align": align,
        "offset_s": offset_s,
        "max_lag_s": max_lag_s,
        "from_s": from_s,
        "to_s": to_s,
        "epoch_s": epoch_s,
        "hrv_window_s": hrv_window_s,
        "hrv_cleaning": hrv_cleaning,
        "notes": notes,
    }
    specs, tables = named(algorithms), named(predictions)
    labels = _labels([*specs, *tables])
    requirements = [parse_requirement(text, labels) for _, text in named(require)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            as_file(table, Path(folder, f"{number}-{file_name(label)}.csv"))
            for number, ((_, table), label) in enumerate(zip(tables, labels[len(specs) :], strict=True), 1)
        ]
        try:
            engine = replay_engine(
                dataset,
                options,
                choices,
                [spec for _, spec in specs],
                paths,
                labels=labels,
                record_to=Path(out or "recordings") if record else None,
                timelines=timeline,
            )
            result = run_engine(engine)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}{os.sep}", "The data frame ")) from None
    if engine.recorder:
        engine.recorder.pack(result)
    result = gated(scored(result), requirements)
    if out is not None:
        result.report(out)
    if result.gate and not result.gate.passed:
        missed = RequirementError("\n".join(f"Not met: {miss}." for miss in result.gate.unmet))
        missed.result = result
        raise missed
    return result


def named(given: Any) -> list[tuple[str | None, Any]]:
    """Turns one thing, a list or a dictionary into pairs of a name and a thing."""
    if isinstance(given, Mapping):
        return [(str(name), thing) for name, thing in given.items()]
    if isinstance(given, str | PathLike) or is_frame(given) or not isinstance(given, Iterable):
        return [(None, given)]
    return [(None, thing) for thing in given]


def _labels(given: Sequence[tuple[str | None, Any]]) -> list[str]:
    """Gives the name that each algorithm and table of predictions is scored under."""
    things = ["predictions" if is_frame(thing) else thing for _, thing in given]
    labels = names([os.fspath(thing) if isinstance(thing, PathLike) else thing for thing in things])
    for index, (name, thing) in enumerate(given):
        if name is None or is_built_in(thing):
            continue
        if not name.strip() or name == DEVICE or name.startswith(BUILT_IN):
            raise InputError(
                f"{name!r} cannot name an algorithm: results use {DEVICE!r} and {BUILT_IN!r} themselves."
            )
        labels[index] = name
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two algorithms or predictions are both named {twice[0]!r}. Rename one.")
    return labels


def run_engine(engine: "Engine") -> Result:
    from stream_eval.engine import run_loop

    # On a thread of its own, since a notebook already runs a loop on this one.
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: run_loop(engine.run()))
        try:
            return running.result()
        finally:
            engine.stop()


def scored(result: Result) -> Result:
    """Gives the result back, or raises an error if there was nothing to score."""
    if not result.pairings:
        reasons = [notice.text for notice in result.notices if notice.level != "info"]
        raise InputError(
            "\n".join([f"{result.run.dataset or 'The run'} could not be scored.", *reasons[-5:]])
        )
    require_a_clear_clock(result)
    return result


def gated(result: Result, requirements: Sequence[Requirement]) -> Result:
    """Adds whether the result meets the requirements, if there are any."""
    unmet = [miss for requirement in requirements for miss in requirement.misses(result)]
    return result.changed(gate=Gate(list(map(str, requirements)), not unmet, unmet) if requirements else None)


def chosen(base: Settings, choices: Mapping[str, Any], references: Sequence[str]) -> Settings:
    """`base` with every choice that is not None. `offset_s` may be a mapping, by reference."""
    given = {key: value for key, value in choices.items() if value is not None}
    if given.get("align") == "none" and "offset_s" in given:
        raise InputError("--align none takes the timestamps as given, so it cannot go with --offset.")
    offset = given.get("offset_s")
    if isinstance(offset, Mapping):
        unclear = not offset.keys() <= set(references)
        given |= {"offset_s": None, "offsets_s": tuple(offset.items())}
    else:
        unclear = offset is not None and len(references) > 1
        if "align" in given or offset is not None:  # either replaces the offsets that were recorded
            given = {"offset_s": None, "offsets_s": ()} | given
    if unclear:
        raise InputError(f"Say which reference --offset is for, as NAME=SECONDS: {', '.join(references)}.")
    settings = dataclasses.replace(base, **given)
    _check(settings)
    return settings


def _check(settings: Settings) -> None:
    if settings.align not in get_args(AlignChoice) or settings.notes not in get_args(NotesChoice):
        raise InputError("align is auto or none, and notes is auto, readings, spo2, hr or text.")
    for option, seconds, (least, most) in (
        ("--max-lag", settings.max_lag_s, MAX_LAG_LIMITS_S),
        ("--epoch", settings.epoch_s, EPOCH_LIMITS_S),
        ("--hrv-window", settings.hrv_window_s, HRV_WINDOW_LIMITS_S),
    ):
        if seconds is not None and not least <= seconds <= most:
            raise InputError(f"{option} is in seconds, from {least:g} to {most:g}.")
    if not math.isfinite((settings.offset_s or 0) + sum(value for _, value in settings.offsets_s)):
        raise InputError("--offset is a number of seconds: the reference's timestamp minus the device's.")
    for option, seconds in (("--from", settings.from_s), ("--to", settings.to_s)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"{option} is in seconds from the device's first sample, so 0 or more.")
    if settings.to_s is not None and settings.to_s <= (settings.from_s or 0):
        raise InputError(f"--to {settings.to_s:g} must be later than --from {settings.from_s or 0:g}.")


def replay_engine(
    source: str | PathLike[str] | Dataset,
    options: ReadOptions,
    choices: Mapping[str, Any],
    algorithms: Sequence[Spec] = (),
    predictions: Sequence[str | PathLike[str]] = (),
    *,
    speed: float | None = None,
    sinks: Sequence[Sink] = (),
    record_to: Path | None = None,
    labels: Sequence[str] = (),
    hosts: Sequence[Host] = (),
    timelines: bool = False,
) -> "Engine":
    """`labels` name the algorithms and then the predictions, in place of their own names.

    `hosts` are the algorithms, if they were started beforehand.
    """
    labels = labels or names([*algorithms, *map(str, predictions)])
    loaded = hosts or start(algorithms, labels)
    if record_to:
        options = dataclasses.replace(options, packets=True)
    else:
        wanted = [each.signals for each in loaded]
        signals = SIGNALS.union(*filter(None, wanted))
        options = dataclasses.replace(options, signals=signals, whole_device=None in wanted)

    def opened(options: ReadOptions) -> Dataset:
        return source if isinstance(source, Dataset) else open_dataset(Path(source), options)

    dataset = opened(options)
    require_signals(loaded, dataset, partial(opened, dataclasses.replace(options, signals=None)))
    files = [
        read_file(Path(path), dataset.device, options, algorithm=name, beside=dataset)
        for path, name in zip(predictions, labels[len(algorithms) :], strict=True)
    ]
    feeds: tuple[Feed, ...] = (*dataset.feeds, *files)
    if dataset.recorded and (labels or record_to):
        feeds = (partial(_rerun, dataset.feeds[0], files, labels),)
    dataset = dataclasses.replace(dataset, feeds=feeds)

    base = dataset.recorded or _default_settings(dataset)
    settings = chosen(
        ranked(base, labels), choices, [name for name in dataset.references if name != OPERATOR]
    )
    status = Status(title=dataset.info.dataset)

    def report(elapsed_s: float, progress: float | None) -> None:
        status.elapsed_s, status.progress = elapsed_s, progress

    recorder = None
    if record_to:
        from stream_eval.recording.recorder import Recorder

        recorder = Recorder(record_to, settings, dataset.info)
    replay = Replay(dataset, speed, settings.max_lag_s + LEAD_S, report)
    from stream_eval.engine import Engine  # the evaluator loads while the first blocks are being read

    return Engine(
        settings,
        [replay],
        sinks,
        recorder,
        hosts=loaded,
        info=dataset.info,
        status=status,
        timelines=timelines,
    )


def _default_settings(dataset: Dataset) -> Settings:
    if (name := dataset.named_reference) and name not in dataset.references:
        # The name gives a reference that has no files, so its readings must have been typed as notes.
        return Settings(dataset.device, notes="readings", notes_reference=name)
    return Settings(dataset.device)


def _rerun(journal: Feed, predictions: Sequence[Feed], replaced: Sequence[str]) -> Iterator[Event]:
    """Replays a journal without what this run makes afresh: marks, and algorithms of the same names."""
    for feed in predictions:
        yield from feed()
    for event in journal():
        if isinstance(event, Chunk | Gap | Progress | End):
            stale = event.stream.algorithm in replaced
        elif isinstance(event, Cost):
            stale = event.algorithm in replaced
        else:
            stale = isinstance(event, Mark) and event.kind != "correction"
        if not stale:
            yield event
