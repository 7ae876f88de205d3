"""Replaying the runs of a study, in two halves with the cache between them.

The first half reads a run, finds its beats and aligns its clocks, which is nearly all of the work. The second
cuts it into epochs. Only the second depends on the options in `CUTTING`, so a study that is run again with
other epochs takes the first from the cache.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stream_eval.api import replay_engine, run_engine, scored
from stream_eval.datasets.dataset import Dataset, ReadOptions
from stream_eval.errors import InputError
from stream_eval.evaluator import Evaluator
from stream_eval.evaluator.final.aligned import Aligned
from stream_eval.evaluator.final.scores import pairing_of, score_sources
from stream_eval.evaluator.final.timeline import matched_events
from stream_eval.events import Settings
from stream_eval.results import Result, scoring_of
from stream_eval.study.cache import Cache, Entry
from stream_eval.study.catalog import files_read_with
from stream_eval.study.runs import StudyRun, run_of, stored_result
from stream_eval.study.user_code import Pinned, digest_files
from stream_eval.timeline import Curve, Timeline

READING = ("device", "reference", "timezone", "read")
ALIGNING = ("align", "offset_s", "max_lag_s", "from_s", "to_s", "notes")
CUTTING = ("epoch_s", "hrv_window_s", "hrv_cleaning")
DATASET_NAME = "{name}"


class AlignedRun(Struct, frozen=True):
    """A run as it stands before it is cut into epochs."""

    result: Result
    """It has all but the pairings."""
    pairings: list[Aligned]
    settings: Settings
    curves: dict[str, list[Curve]] = {}
    """The timeline of each reference has these, if the runs are to have pages."""

    def against(self, reference: str) -> Aligned:
        if found := [each for each in self.pairings if each.reference == reference]:
            return found[0]
        raise InputError(f"{self.settings.device} has nothing to score against {reference}")

    def cut(self, **choices: Any) -> Result:
        """Gives the result with these of the options in `CUTTING`."""
        settings = dataclasses.replace(self.settings, **choices)
        result = replace(self.result, pairings=[], scoring=scoring_of(settings))
        for each in self.pairings:
            sources, curves = score_sources(each, settings), self.curves.get(each.reference, [])
            result.pairings.append(pairing_of(each, sources, settings.algorithms))
            result.timelines.append(Timeline(each.device, each.reference, curves, matched_events(sources)))
        return result


@dataclass(frozen=True, slots=True)
class Replayer:
    """What every run of a study is replayed with. It is sent to the workers."""

    algorithms: Sequence[Pinned]
    predictions: Mapping[str, str]
    """Each table's path, by name, with `{name}` for the run."""
    options: Mapping[str, Any]
    """The options of `evaluate` that were given."""
    cache: Cache
    pages: bool = False

    @property
    def under_test(self) -> list[str]:
        return [*(each.name for each in self.algorithms), *self.predictions]

    def chosen(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def tables(self, folder: Path, name: str) -> list[Path]:
        return [folder / each.replace(DATASET_NAME, name) for each in self.predictions.values()]

    def tables_beside(self, dataset: Path) -> list[Path]:
        return self.tables(dataset.parent, dataset.name if dataset.is_dir() else dataset.stem)

    def fingerprint(self, paths: Sequence[Path]) -> object:
        """Stands for all that these files hold. Without a cache they are not read for it."""
        if self.cache.out is None:
            return None
        try:
            return [(path, files := files_read_with(path), digest_files(files)) for path in paths]
        except OSError as error:
            return str(error)  # the run fails on such a file too, and a failure is not kept

    def entry(self, name: str, inputs: object, *, cut: bool = False) -> Entry:
        """Gives the place of a run in the cache, before or after it is cut into epochs."""
        code = [each.code for each in self.algorithms]
        if None in code:
            return Entry()
        options = self.chosen([*READING, *ALIGNING, *(CUTTING if cut else ())])
        return self.cache.entry((name, self.under_test, cut), (inputs, code, options, self.pages))

    def align(
        self,
        source: Path | Dataset,
        tables: Sequence[Path],
        choices: Mapping[str, Any],
        earlier: Evaluator | None = None,
    ) -> tuple[AlignedRun, Evaluator]:
        """`earlier` has read the reference already, which `source` then leaves out."""
        reading = self.chosen(READING)
        options = ReadOptions(hints=reading.pop("read", {}), **reading)
        loaded = [each.algorithm() for each in self.algorithms]
        engine = replay_engine(
            source, options, choices, loaded, tables, labels=self.under_test, timelines=self.pages
        )
        if earlier and isinstance(source, Dataset):
            engine.evaluator.adopt(earlier, source.references[0])
        result, evaluator = scored(run_engine(engine)), engine.evaluator
        curves = {each.reference: each.curves for each in result.timelines}
        return AlignedRun(replace(result, pairings=[]), evaluator.aligned, engine.settings, curves), evaluator

    def study_run(self, name: str, aligned: AlignedRun) -> StudyRun:
        result = aligned.cut(**self.chosen(CUTTING))
        return replace(run_of(name, result, self.under_test, page=self.pages), replayed=True)


def score_dataset(name: str, path: Path, replayer: Replayer, entry: Entry) -> list[StudyRun]:
    """A stored result is used if there is one, and no option asks for another."""
    if not (replayer.under_test or replayer.options) and (result := stored_result(path)):
        return [run_of(name, result, page=replayer.pages)]
    if not (aligned := entry.recall(AlignedRun)):
        aligned, _ = replayer.align(path, replayer.tables_beside(path), replayer.chosen(ALIGNING))
        entry.keep(aligned)
    return [replayer.study_run(name, aligned)]
