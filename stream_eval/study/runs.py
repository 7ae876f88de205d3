"""One run, cut down to what a study needs of it. Workers send this back in place of the whole result."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from stream_eval.events import BUILT_IN
from stream_eval.formats.documents import read_json
from stream_eval.recording.manifest import read_result
from stream_eval.reports.html.page import page_in_study, publishable
from stream_eval.reports.methods import reference_signals
from stream_eval.results import RULES, Alignment, Pairing, Result, RunInfo, Scoring
from stream_eval.study.outputs import Output, is_users, outputs_of

FINGERPRINTS = 64  # kept for each run: enough to know it by a fifth of its epochs


class Against(Struct, frozen=True):
    """What a run has for each of its references, apart from scores."""

    alignment: Alignment
    signals: list[str]


class StudyRun(Struct, frozen=True, kw_only=True):
    name: str
    info: RunInfo = RunInfo()
    subject: str = ""
    """Who it is counted as."""
    device: str = ""
    """The device under test, where a study file names it. A run with no result counts against that one."""
    procedure: str = ""
    """The procedure that it is pooled under. It is empty if that is unknown, or if all count as one."""
    recording: int = 0
    """The place in the study of the first run that is the same recording."""
    scoring: Scoring | None = None
    left_out: str | None = None
    """This is the reason, if the run is in no pool at all."""
    outputs: list[Output] = []
    references: dict[str, Against] = {}
    algorithms: list[str] = []
    """Users' algorithms that it was run with."""
    faults: list[str] = []
    """Errors and failed algorithms, which take away a pass."""
    failures: int = 0
    """Calls of algorithms that raised an error."""
    crashed: list[str] = []
    warnings: list[str] = []
    fingerprints: list[int] = []
    digest: str = ""
    replayed: bool = False
    page: bytes = b""
    """The run's own page, if the study was asked for pages."""
    recalled: bool = False
    """A run is recalled if it was taken whole from the cache."""

    def not_pooled(self, output: Output) -> str | None:
        return self.left_out or output.left_out or output.same_as or None


def stored_result(path: Path) -> Result | None:
    """Reads a JSON result, or a recording's own. One that was scored under older rules must be replayed."""
    if path.suffix.lower() == ".json" and path.is_file():
        return read_json(path, Result, f"{path}, read as the result of `replay --json`")
    result = read_result(path)
    return result if result and result.scoring and result.scoring.rules == RULES else None


def run_of(name: str, result: Result, algorithms: Sequence[str] = (), *, page: bool = False) -> StudyRun:
    """`algorithms` are those that were asked for, whether or not they answered."""
    result = publishable(result)
    listed = [each for pairing in result.pairings for each in pairing.algorithms]
    names = list(filter(is_users, dict.fromkeys([*algorithms, *(each.name for each in listed)])))
    faults = [notice.text.rstrip(".") for notice in result.notices if notice.level == "error"]
    for algorithm in names:
        own = [each for each in listed if each.name == algorithm]
        if any(each.failures for each in own):
            faults.append(f"the algorithm {algorithm} failed")
        elif not any(each.scores for each in own):
            faults.append(f"the algorithm {algorithm} gave nothing to score")
    outputs = [each for pairing in result.pairings for each in outputs_of(result, pairing)]
    if BUILT_IN in algorithms and not any(each.kind.scored.startswith(BUILT_IN) for each in outputs):
        faults.append("the built-in algorithm found no raw signal to work on")
    return StudyRun(
        name=name,
        info=result.run,
        scoring=result.scoring,
        left_out=None if outputs else next(iter(faults), "it holds no score"),
        outputs=outputs,
        references={pairing.reference: _against(result, pairing) for pairing in result.pairings},
        algorithms=names,
        faults=faults,
        failures=sum({each.name: each.failures for each in listed}.values()),
        crashed=[each.name for each in listed if each.failures],
        warnings=[notice.text for notice in result.notices if notice.level != "info"],
        page=page_in_study(name, result) if page else b"",
        fingerprints=_fingerprints(outputs),
        digest=hashlib.sha256(msgspec.json.encode(result.pairings)).hexdigest(),
    )


def _against(result: Result, pairing: Pairing) -> Against:
    alignment = msgspec.structs.replace(pairing.alignment, track=[], model=[], taps=[])
    return Against(alignment, reference_signals(result, pairing))


def _fingerprints(outputs: Sequence[Output]) -> list[int]:
    """Other people's datasets have no run id, so a run is known by its epochs too."""
    found = set()
    for output in outputs:
        t, _, device, _ = output.whole.pairs
        # Round values recur by chance, and so does an algorithm's constant.
        _, firsts = np.unique(device, return_index=True)
        telling = firsts[np.abs(device - device.round(2))[firsts] > 1e-9]
        found |= set(map(hash, zip(t[telling].tolist(), device[telling].tolist(), strict=True)))
    return sorted(found)[:FINGERPRINTS]
