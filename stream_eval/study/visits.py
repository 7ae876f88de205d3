"""Scoring every device at one visit of a study file.

Each device is a run of its own against the reference, so no device's fault touches another's figures. Two
things are shared. The reference is read, and its beats are found, for the first device only: the evaluators
of the others take that over. And steps that were logged on one device's clock reach the other devices by
way of the reference's clock.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace as replace_fields

from stream_eval.align.model import on_device_clock, points
from stream_eval.datasets import feeds
from stream_eval.datasets.contents import LOG_MARGIN_S, Contents, Item, nothing_read, open_files, zone_named
from stream_eval.datasets.dataset import Dataset, Feed, ReadOptions, answers
from stream_eval.datasets.devices import senses
from stream_eval.datasets.feeds import placed_files
from stream_eval.datasets.open import LIGHT_SIGNALS
from stream_eval.datasets.steps import read_steps
from stream_eval.errors import InputError
from stream_eval.evaluator import Evaluator
from stream_eval.evaluator.run import MIN_STEP_S, labelled_spans
from stream_eval.events import Event, Notice
from stream_eval.formats.base import EPOCH_S, listed, squash
from stream_eval.formats.files import File, disk_file, members
from stream_eval.results import Result, RunInfo
from stream_eval.streams.series import Samples
from stream_eval.study.cache import Entry, Job
from stream_eval.study.replaying import ALIGNING, CUTTING, AlignedRun, Replayer
from stream_eval.study.runs import StudyRun
from stream_eval.study.study_file import Layout, StepsSection, Visit, in_its_words
from stream_eval.study.workers import Failure, attempt
from stream_eval.text import label_text

TELLING_BYTES = 4096  # two recordings differ within this much of their start


def visit_job(
    layout: Layout, visit: Visit, devices: Sequence[str], replayer: Replayer
) -> Job[list[StudyRun]]:
    """The job gives a run for each of the `devices`.

    An aligned run is kept under what its own two sides hold, so another device's files and the steps can
    change without it. The finished runs of the visit are kept under everything.
    """
    held = {
        name: (own.reading, replayer.fingerprint(visit.files[name])) for name, own in layout.devices.items()
    }
    tables = replayer.fingerprint(replayer.tables(layout.folder, visit.subject))
    common = layout.reference, held[layout.reference], layout.simulated, tables
    entries = {name: replayer.entry(visit.run_name(name), (common, held[name])) for name in layout.devices}
    everything = common, held, devices, layout.steps, replayer.fingerprint(visit.steps)
    work = partial(_score_visit, layout, visit, devices, replayer, entries)
    return Job(work, replayer.entry(visit.run_name(""), everything, cut=True))


def blank_run(layout: Layout, visit: Visit, device: str) -> StudyRun:
    """Gives a run that says only whose it is."""
    name = visit.run_name(device)
    info = RunInfo(dataset=name, subject=visit.subject, session=visit.session, simulated=layout.simulated)
    return StudyRun(name=name, info=info, device=device)


def _score_visit(
    layout: Layout, visit: Visit, devices: Sequence[str], replayer: Replayer, entries: Mapping[str, Entry]
) -> list[StudyRun]:
    scorer, runs = _Scorer(layout, visit, replayer, entries), []
    for name in devices:
        if isinstance(run := attempt(partial(scorer.scored, name)), Failure):
            run = replace_fields(blank_run(layout, visit, name), left_out=run.message)
        warnings, why = list(map(in_its_words, run.warnings)), run.left_out and in_its_words(run.left_out)
        runs.append(replace_fields(run, device=name, warnings=warnings, left_out=why))
    return runs


def replay_device(layout: Layout, visit: Visit, device: str, replayer: Replayer) -> Result:
    scorer = _Scorer(layout, visit, replayer, dict.fromkeys(layout.devices, Entry()))
    return scorer.aligned(device).cut(**replayer.chosen(CUTTING))


class _Scorer:
    """Opens and aligns each device of a visit once, when it is first needed."""

    def __init__(
        self, layout: Layout, visit: Visit, replayer: Replayer, entries: Mapping[str, Entry]
    ) -> None:
        self._layout, self._visit, self._replayer, self._entries = layout, visit, replayer, entries
        self._files: dict[Path, list[File]] = {}
        self._contents: dict[str, Contents] = {}
        self._aligned: dict[str, AlignedRun | Failure] = {}
        self._steps: dict[object, Samples] = {}
        self._read_by: dict[object, tuple[Evaluator, list[Notice]]] = {}
        """The evaluator that has read the reference, and what the reference's files gave notice of."""

    def aligned(self, name: str) -> AlignedRun:
        if isinstance(run := self._aligned_run(name), Failure):
            raise InputError(run.message)
        return self._over_steps(name, run)

    def scored(self, name: str) -> StudyRun:
        return self._replayer.study_run(self._visit.run_name(name), self.aligned(name))

    def _aligned_run(self, name: str) -> AlignedRun | Failure:
        if name not in self._aligned:
            kept = self._entries[name].recall(AlignedRun)
            self._aligned[name] = kept or attempt(partial(self._replay, name))
        return self._aligned[name]

    def _replay(self, name: str) -> AlignedRun:
        reference = self._layout.reference
        true, tested = self._opened(reference), self._opened(name)
        _refuse_same_samples(name, tested.items, reference, true.items)
        notices = [*true.notices, *true.unmatched, *tested.notices, *tested.unmatched]
        placed = placed_files({name: tested.items, reference: true.items}, name, tested.zone, notices)
        own, theirs = (feeds.device_feeds(each, placed[each], notices) for each in (name, reference))
        # A reference whose times count from the device's start lies differently for each device.
        placing = tuple((each.shift_s, each.clock) for each in placed[reference])
        earlier, said = self._read_by.get(placing, (None, []))
        unread = [] if earlier else [partial(_noting, feed, said) for feed in theirs]
        info = replace_fields(blank_run(self._layout, self._visit, name).info, zone=str(tested.zone or ""))
        dataset = Dataset(name, (reference,), (*own, *unread), lambda: 0.0, info, (*notices, *said))
        tables = self._replayer.tables(self._layout.folder, self._visit.subject)
        run, evaluator = self._replayer.align(dataset, tables, self._choices(name), earlier)
        self._read_by[placing] = evaluator, list(dict.fromkeys(said))
        self._entries[name].keep(run)
        return run

    def _choices(self, name: str) -> dict[str, Any]:
        """A device's own offset or align comes before those for all devices."""
        section, choices = self._layout.devices[name], self._replayer.chosen(ALIGNING)
        if section.offset is not None or section.align:
            choices |= {"offset_s": section.offset, "align": section.align}
        return choices

    def _opened(self, name: str) -> Contents:
        if name not in self._contents:
            section, reference = self._layout.devices[name], self._layout.reference
            if not (paths := self._visit.files[name]):
                raise InputError(f"{name} has no file like {listed(section.files)}")
            files = [file for path in paths for file in self._files_at(path)]
            options = ReadOptions(
                signals=None if self._replayer.algorithms and name != reference else LIGHT_SIGNALS,
                hints=answers(section.read) | dict(self._replayer.options.get("read", {})),
            )
            zone, others = zone_named(self._zone(name)), []
            if name != reference:
                zone = zone or self._opened(reference).zone
                # The reference's times say which part of an all-day log to read, unless its clock is far off.
                if abs(self._choices(name).get("offset_s") or 0) <= LOG_MARGIN_S:
                    others = self._opened(reference).items
            contents = open_files(files, options, zone, others)
            if not contents.items:
                raise nothing_read(Path(files[0].name), contents)
            self._contents[name] = replace(contents, items=_own(contents.items, name, name == reference))
        return self._contents[name]

    def _zone(self, name: str) -> str | None:
        return self._layout.devices[name].timezone or self._replayer.options.get("timezone")

    def _files_at(self, path: Path) -> list[File]:
        """A file that two devices name is one `File`, by which a record's annotations share its clock."""
        if path not in self._files:
            name = Path(os.path.relpath(path, self._layout.folder)).as_posix()
            packed = path.is_dir() or path.suffix.lower() == ".zip"
            self._files[path] = members(path) if packed else [disk_file(path, name)]
        return self._files[path]

    def _over_steps(self, name: str, run: AlignedRun) -> AlignedRun:
        """Makes a device's run the visit's steps, which are moved to that device's clock."""
        section, reference = self._layout.steps, self._layout.reference
        if section is None:
            return run
        own, result, clock = run.against(reference), run.result, section.clock
        # The timer is the run of the device whose clock the steps are on.
        timer = run if clock == reference else self._aligned_run(clock)
        t, labels = self._logged(section, result if isinstance(timer, Failure) else timer.result)
        if isinstance(timer, Failure):
            # Times with a date need nothing of that device but its offset.
            offset_s = self._choices(clock).get("offset_s")
            if offset_s is None or t[0] < EPOCH_S[0]:
                raise InputError(f"its steps are on the clock of {clock}, and {timer.message}")
            t = t + offset_s
        elif clock not in (name, reference):
            t = t + np.interp(t, *np.array(points(timer.against(reference).segments)).T)
            if timer.against(reference).alignment.state == "searching":
                text = f"The steps are on the clock of {clock}, which is unconfirmed. Give {clock} an offset."
                notice = Notice(text, "warning", code="steps-clock-unconfirmed")
                result = replace_fields(result, notices=[*result.notices, notice])
        if clock != name:
            t = on_device_clock(t, points(own.segments))
        if not (spans := labelled_spans(Samples(t, labels), own.run.end)):
            raise InputError(f"{self._visit.steps[0].name} has no step of {MIN_STEP_S:g} s or more")
        return AlignedRun(result, [own.over_steps(spans)], run.settings, run.curves)

    def _logged(self, section: StepsSection, result: Result) -> Samples:
        """Reads the steps. `result` gives the start and the zone of the device whose clock they are on."""
        if len(paths := self._visit.steps) != 1:
            raise InputError(f"there are {len(paths) or 'no'} files of steps like {section.file}")
        start, zone = _start(result, section.clock), self._zone(section.clock) or result.run.zone
        if (start, zone) not in self._steps:
            steps = read_steps(paths[0], start, ReadOptions(timezone=zone, hints=answers(section.read)))
            labels = np.array([label_text(label).lower() for label in steps.v[:, 0]], object)
            self._steps[start, zone] = Samples(steps.t, labels)
        return self._steps[start, zone]


def _start(result: Result, device: str) -> feeds.Start | None:
    """Gives the time at which a device began to record, by its dated streams if it has any."""
    own = [each for each in result.streams if each.device == device and not each.algorithm]
    dated = [each for each in own if each.clock == "unix"]
    starts = [each.start for each in dated or own if each.start is not None]
    return feeds.Start(min(starts), "unix" if dated else "own") if starts else None


def _noting(feed: Feed, notices: list[Notice]) -> Iterator[Event]:
    """What a reference's files give notice of is said again for each device that does not read them."""
    for event in feed():
        if isinstance(event, Notice):
            notices.append(event)
        yield event


def _own(items: Sequence[Item], name: str, is_reference: bool) -> list[Item]:
    """From a file that holds several devices, only one is taken: by its name, or else by its side."""
    kept = []
    for file in dict.fromkeys(item.file for item in items):
        held = [item for item in items if item.file is file]
        named = [item for item in held if squash(name) in squash(item.reading.device + item.reading.model)]
        sided = [item for item in held if (item.reading.role == "reference") == is_reference]
        kept += (own := named or sided or held)
        if len(devices := {item.reading.device for item in own if senses([item])}) > 1:
            raise InputError(f"{file.name} holds {listed(sorted(devices))}. Name {name} after one of them.")
    return kept


def _refuse_same_samples(name: str, tested: Sequence[Item], reference: str, true: Sequence[Item]) -> None:
    """A device that was scored against its own samples would seem perfect."""

    def samples(item: Item) -> set[object]:
        # A workbook's sheet is a new `File` each time, and two zips may hold files of one name.
        file = item.file.name, item.file.size, item.file.read(TELLING_BYTES)
        return {(file, stream) for stream in item.reading.streams or [None]}

    theirs = set().union(*map(samples, true))
    for item in tested:
        if senses([item]) and samples(item) & theirs:
            raise InputError(
                f"{name} and {reference} take the same samples from {item.file.name}. Narrow their files, or "
                'leave a column out of one with read = ["COLUMN=ignore"].'
            )
