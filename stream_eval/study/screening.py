"""Which runs may be pooled, and whose they are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from stream_eval.datasets.procedures import FREEFORM, has_procedure, require_comparable
from stream_eval.errors import InputError
from stream_eval.events import DEVICE
from stream_eval.study.groups import concerns
from stream_eval.study.outputs import Output, ScoreKind, is_users, silence
from stream_eval.study.runs import StudyRun

SAME_RUN_EPOCHS = 6  # so many means, equal to the last bit at equal times, are no coincidence
BIDS_SUBJECT = re.compile(r"(?<![A-Za-z0-9])sub-([A-Za-z0-9]+)")
NO_PROCEDURE = "its name gives no procedure (if all runs followed the same one, add --same-procedure)"
FREEFORM_RUN = "no procedure was followed (freeform)"


def subjects_in(names: Sequence[str], pattern: str) -> list[str]:
    """Gives the first group of the pattern in each name, or else all that it matches."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--subject-pattern {pattern} is not a regular expression: {error}.") from error
    subjects = []
    for name in names:
        found = compiled.search(name)
        if not found or not (subject := found[min(compiled.groups, 1)]):
            raise InputError(f"--subject-pattern {pattern} finds no subject in {name}.")
        subjects.append(subject)
    return subjects


def screen(runs: Sequence[StudyRun], same_procedure: bool = False) -> list[StudyRun]:
    """Gives the runs their subjects and procedures, and the reasons that keep a run or a score out of pools.

    Raises `InputError` for two major versions of one procedure.
    """
    procedures: dict[str, list[StudyRun]] = {}
    for run in runs:
        procedures.setdefault(run.info.procedure.lower(), []).append(run)
    for own in procedures.values():
        require_comparable([(run.name, run.info) for run in own])
    screened = []
    for run, recording in zip(_with_subjects(runs, same_procedure), _recordings(runs), strict=True):
        named = has_procedure(run.info) and not same_procedure
        procedure = procedures[run.info.procedure.lower()][0].info.procedure if named else ""
        outputs = [replace(each, kind=replace(each.kind, procedure=procedure)) for each in run.outputs]
        left_out = run.left_out or _no_procedure(run, same_procedure)
        screened.append(
            replace(run, procedure=procedure, recording=recording, outputs=outputs, left_out=left_out)
        )
    kinds = dict.fromkeys(each.kind for run in screened if not run.left_out for each in run.outputs)
    return _once([_with_silence(run, kinds) for run in screened])


def _with_silence(run: StudyRun, kinds: Iterable[ScoreKind]) -> StudyRun:
    """Adds as silent each source that gave nothing in this run, though the reference was good."""
    outputs = list(run.outputs)
    for kind in kinds:
        own = [x for x in outputs if (x.kind.quantity, x.kind.device) == (kind.quantity, kind.device)]
        expected = concerns(run, kind) and kind.scored in (DEVICE, *run.algorithms)
        if expected and all(each.kind.scored != kind.scored for each in own):
            witnesses = [x for x in own if x.whole.seconds.reference and not is_users(x.kind.scored)]
            outputs += [
                silence(replace(x.kind, scored=kind.scored, code=kind.code), x) for x in witnesses[:1]
            ]
    return replace(run, outputs=outputs)


def _with_subjects(runs: Sequence[StudyRun], unnamed_differ: bool) -> list[StudyRun]:
    """Runs that name no subject are all one person, or with `unnamed_differ` a person each."""
    datasets = Counter(run.info.dataset for run in runs)
    spellings: dict[str, str] = {}
    named = []
    for run in runs:
        in_name = BIDS_SUBJECT.search(run.name)
        given = run.info.subject.strip() or (in_name[1] if in_name else "")
        subject = spellings.setdefault(given.casefold(), given)
        if not subject and unnamed_differ:
            # The dataset names it where that is enough, so that a stored result of it has the same subject.
            unique = run.info.dataset and datasets[run.info.dataset] == 1
            subject = _without_suffix(run.info.dataset if unique else run.name)
        named.append(replace(run, info=replace(run.info, subject=given), subject=subject))
    return named


def _recordings(runs: Sequence[StudyRun]) -> list[int]:
    """Gives for each run the place of the first that is the same recording."""
    by_name: dict[str, int] = {}
    by_epoch: dict[int, int] = {}
    firsts = []
    for k, run in enumerate(runs):
        names = list(filter(None, (run.info.run_id, run.digest)))
        shared = Counter(by_epoch[each] for each in run.fingerprints if each in by_epoch)
        twins = [by_name[each] for each in names if each in by_name]
        twins += [other for other, epochs in shared.items() if epochs >= SAME_RUN_EPOCHS]
        firsts.append(first := min(twins, default=k))
        by_name |= dict.fromkeys(names, first)
        by_epoch |= dict.fromkeys(run.fingerprints, first)
    return firsts


def _without_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix[1:].isalpha() else name


def _no_procedure(run: StudyRun, same_procedure: bool) -> str | None:
    if run.info.procedure.lower() == FREEFORM:
        return FREEFORM_RUN
    return None if same_procedure or has_procedure(run.info) else NO_PROCEDURE


def _once(runs: Sequence[StudyRun]) -> list[StudyRun]:
    """A recording enters each pool once, however many copies and references it has."""
    pooled: dict[tuple[int, ScoreKind], tuple[StudyRun, Output]] = {}
    screened = []
    for run in runs:
        outputs = []
        for output in run.outputs:
            if not run.left_out and not output.left_out:
                first_run, first = pooled.setdefault((run.recording, output.kind), (run, output))
                if first is not output:
                    output = _repeated(run, output, first_run, first)
            outputs.append(output)
        screened.append(replace(run, outputs=outputs))
    return screened


def _repeated(run: StudyRun, output: Output, first_run: StudyRun, first: Output) -> Output:
    same = f"the same run as {first_run.name}, against {first.reference}"
    if run.info.subject and first_run.info.subject and run.subject != first_run.subject:
        # It is filed under another subject, whose own run is therefore missing.
        return replace(output, left_out=same)
    return replace(output, same_as=same)
