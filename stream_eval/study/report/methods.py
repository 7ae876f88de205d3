"""The methods paragraphs of a study, and its glossary."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_eval.evaluator.verdicts import MIN_REFERENCE_S, MIN_REFERENCE_SHARE
from stream_eval.reports import wording as w
from stream_eval.reports.methods import ALIGNED_BY, CLEANING, EXCLUSION, compared, how_scored, software
from stream_eval.study.pooling import members
from stream_eval.study.runs import StudyRun

if TYPE_CHECKING:
    from stream_eval.study.result import Study

TERMS = {
    "Run, step": "One recording of one person, and a labelled part of it. Repeats of a label are one step.",
    "Left out": "A run that is in no figure of a pool, because it could not be read or scored, or because "
    "its clock or its reference was in doubt.",
    "Cannot pass": "A run in which the device was in doubt, as when it fell silent. It is in every figure.",
    "Coverage": "The share of a run that was scored.",
    "Availability": "The share of the time with a good reference in which the device gave a value.",
    "95% CI": "The confidence interval: how far the figure might move with other subjects of the same kind.",
    "Proportional bias": "How much the error grows for each unit of the measured value: the slope of the "
    "Bland-Altman plot. A device that is merely noisier than its reference has a positive slope too.",
    "ICC, concordance": "1 if every pair of values is equal, and 0 if the two are unrelated. Both rise with "
    "the range of values in the study, so compare them only between like studies.",
    "Pool": "The scores of one quantity from one source, over all subjects.",
    "Paired difference": "One source's score minus another's, on the same epochs of the same subjects.",
}
"""Those that a study needs besides the terms of a run."""

_AGREEMENT = (
    "Means, bias (device minus reference) and 95% limits of agreement were computed over all pairs of "
    "values. The limits allow for repeated measures of a varying true value: they add the variance between "
    "subjects to that within them, from a one-way analysis of variance of the errors (Bland and Altman, "
    "2007). Their intervals follow the method of variance estimates recovery (Zou, 2013), with two changes: "
    "the bias has a t interval, and, since neighbouring epochs are not independent, the variance within "
    "subjects has only the degrees of freedom that its spread over subjects shows. Proportional bias is the "
    "slope of the error against the mean of the pair. It, the two-way, absolute-agreement, single-measures "
    "ICC (McGraw and Wong, 1996) and the concordance coefficient (Lin, 1989) have jackknife intervals that "
    "leave out one subject at a time, the two coefficients on Fisher's z scale. The coefficients take every "
    "pair as one observation, so they reflect differences both within and between subjects. The limits "
    "assume normal errors of constant size. No interval is adjusted for multiple comparisons."
)


def methods(study: "Study") -> list[str]:
    return [" ".join(part(study)) for part in (_recordings, _scoring, _pooling)]


def _used(study: "Study") -> list[StudyRun]:
    return [run for run in study.runs if any(not run.not_pooled(output) for output in run.outputs)]


def _recordings(study: "Study") -> Iterator[str]:
    used, settings = _used(study), study.settings
    if study.simulated:
        yield (
            "The data were simulated."
            if all(run.info.simulated for run in used)
            else "Some data were simulated."
        )
    subjects = w.counted(len({run.subject for run in used}), "subject")
    yield f"Of {w.counted(len(study.runs), 'run')}, {len(used)} from {subjects} entered at least one pool."
    if not used:
        return
    first = next(pool for pool in study.pools if pool.subjects)
    for reason, count in Counter(each.reason for each in first.left_out_runs).items():
        yield f"Left out of {w.noun(first.quantity)}: {w.counted(count, 'run')} ({reason.rstrip('.')})."
    if unnamed := [run for run in used if not run.info.subject]:
        taken = "from a different person each" if unnamed[0].subject else "from one person"
        yield f"Runs that named no subject ({len(unnamed)}) were taken to be {taken}."
    if settings.get("same_procedure"):
        yield "The user stated that all followed one procedure."
    else:
        versions = w.listed(sorted({run.info.version for run in used}))
        yield f"They followed the procedure {used[0].info.procedure}, version {versions}."
    yield from compared(
        dict.fromkeys(output.kind.device for run in used for output in run.outputs),
        dict.fromkeys(name for run in used for name in run.references),
        dict.fromkeys(signal for run in used for each in run.references.values() for signal in each.signals),
    )
    if stored := sum(not run.replayed for run in used):
        yield (
            f"Scores were pooled with {software()}; for {w.counted(stored, 'run')} they had "
            "been stored earlier."
        )
    else:
        yield f"Scores were computed and pooled with {software()}."
    if "from_s" in settings or "to_s" in settings:
        end = f"{settings['to_s']:g} s" if "to_s" in settings else "its end"
        yield f"Each run was scored from {settings.get('from_s', 0):g} s to {end}."
    yield from _clocks(used)


def _clocks(runs: list[StudyRun]) -> Iterator[str]:
    alignments = [each.alignment for run in runs for each in run.references.values()]
    bases = Counter(each.basis for each in alignments if not w.never_locked(each))
    for basis, count in bases.most_common():
        where = f"In {w.counted(count, 'run')},"
        if basis in ALIGNED_BY:
            yield f"{where} the clocks were aligned by {ALIGNED_BY[basis]}."
        elif basis == "shared":
            yield f"{where} both devices were stamped by one clock."
        elif basis == "manual":
            yield f"{where} the user supplied the clock offset."
        else:
            yield f"{where} timestamps were taken as given."


def _scoring(study: "Study") -> Iterator[str]:
    sentences = []
    for pool in study.pools:
        if pool.step is None and pool.subjects and (score := members(study.runs, pool.kind)[0].output.score):
            if "reference_dropped" in pool.figures:
                sentences.append(CLEANING)
            sentences += how_scored(pool.quantity, score, pool.kind.epoch_s or 0.0)
    yield from dict.fromkeys(sentences)
    yield EXCLUSION
    yield (
        "A run's score was left out if its clock was in doubt, or if the reference was usable for under "
        f"{MIN_REFERENCE_S:.0f} s or under {MIN_REFERENCE_SHARE:.0%} of the run. None was left out for "
        "the size of its errors or for the device's silence, though a signal can be too poor to align the "
        "clocks by, which does leave its run out."
    )


def _pooling(study: "Study") -> Iterator[str]:
    yield (
        "The runs of a subject, and the repeats of a step, were merged first, weighted by how much was "
        "scored. Scores such as MAE, MAPE and F1 are means over subjects, with t intervals cut off at the "
        "possible range."
    )
    if any(pool.n for pool in study.pools):
        yield _AGREEMENT
    if study.differences:
        yield (
            "Two sources were compared by the difference of their scores in each subject, on the epochs "
            "that both answered, with a t interval over subjects."
        )
    if study.step_figures:
        yield (
            "Figures of a step as a whole give one pair of values for each run, and were "
            "pooled in the same way."
        )
    if study.changes:
        yield "Their changes from one step to the next are means over subjects, with t intervals."
