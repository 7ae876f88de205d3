"""The methods paragraphs of a study, and its glossary."""

from collections import Counter
from collections.abc import Iterator

from stream_eval.evaluator.verdicts import MIN_AVAILABILITY, MIN_REFERENCE_SHARE
from stream_eval.reports import wording as w
from stream_eval.reports.methods import ALIGNED_BY, CLEANING, EXCLUSION, compared, how_scored, software
from stream_eval.study import outputs
from stream_eval.study.findings import Findings
from stream_eval.study.pooling import Pool
from stream_eval.study.runs import StudyRun
from stream_eval.study.subgroups import MIN_LEVEL_SUBJECTS

TERMS = {
    "Run, step": "One recording of one person, and a labelled part of it. Repeats of a label are one step.",
    "Condition": "Several steps that are pooled together.",
    "Left out": "A run that is in no figure of a pool, as it could not be read or had no good reference.",
    "No verdict": "A run whose clock or reference was in doubt. It is in every figure, and rules out a pass.",
    "No pass": "A run in which the device was in doubt, as when it fell silent. It is in every figure.",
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
"""A study needs these besides the terms of a run."""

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
    "assume normal errors. No interval is adjusted for multiple comparisons."
)
_BY_LEVEL = (
    "Where the error or the size of its residual changed with the mean of the pair, so that the jackknife "
    "interval of the slope excluded zero, limits were also computed by regression (Bland and Altman, 1999)."
)
_CLOCKS = {
    "shared": "both devices were stamped by one clock",
    "manual": "the clock offset was known beforehand",
}


def methods(study: Findings) -> list[str]:
    return [" ".join(part(study)) for part in (_recordings, _scoring, _pooling)]


def _recordings(study: Findings) -> Iterator[str]:
    used = [run for run in study.runs if any(not run.not_pooled(output) for output in run.outputs)]
    if study.simulated:
        yield f"{'The' if all(run.info.simulated for run in used) else 'Some'} data were simulated."
    subjects = w.counted(len({run.subject for run in used}), "subject")
    yield f"Of {w.counted(len(study.runs), 'run')}, {len(used)} from {subjects} entered at least one pool."
    if not used:
        return
    if study.design.devices:
        yield "A run is one device's recording of one person at one session."
    elif unnamed := [run for run in used if not run.info.subject]:
        taken = "from a different person each" if unnamed[0].subject else "from one person"
        yield f"Runs that named no subject ({len(unnamed)}) were taken to be {taken}."
    for procedure in dict.fromkeys(run.procedure for run in used if run.procedure):
        own = [run.info.version for run in used if run.procedure == procedure]
        versions = w.listed(sorted(set(own)))
        yield f"The procedure {procedure}, version {versions}, was followed in {w.counted(len(own), 'run')}."
    yield from compared(
        dict.fromkeys(output.kind.device for run in used for output in run.outputs),
        dict.fromkeys(name for run in used for name in run.references),
        dict.fromkeys(signal for run in used for each in run.references.values() for signal in each.signals),
    )
    for device in filter(None, (*study.design.devices, study.design.reference)):
        facts = {"placement": device.placement, "firmware": device.firmware}
        if said := [f"the {name} was {text}" for name, text in facts.items() if text]:
            yield f"For {device.name}, {w.listed(said)}."
    older = sum(run.outputs[0].kind.older for run in used)
    apart = (
        f", except in {w.counted(older, 'run')} that an earlier release had scored, which were pooled apart"
    )
    yield f"Scores were computed and pooled with {software()}{apart * bool(older)}."
    for (start, end), count in Counter((x.scoring.from_s, x.scoring.to_s) for x in used if x.scoring).items():
        if start or end:
            until = f"{end:g} s" if end else "the end"
            yield f"In {w.counted(count, 'run')}, only the time from {start or 0:g} s to {until} was scored."
    yield from _clocks(used)


def _clocks(runs: list[StudyRun]) -> Iterator[str]:
    said = _CLOCKS | {basis: f"the clocks were aligned by {how}" for basis, how in ALIGNED_BY.items()}
    found = Counter(
        "the clock offset could not be established, so timestamps were taken as given"
        if w.never_locked(each.alignment)
        else said.get(each.alignment.basis or "", "timestamps were taken as given")
        for run in runs
        for each in run.references.values()
    )
    return (f"In {w.counted(count, 'run')}, {how}." for how, count in found.most_common())


def _scoring(study: Findings) -> Iterator[str]:
    sentences = []
    for pool in study.filled_pools:
        if "reference_dropped" in pool.figures:
            sentences.append(CLEANING if pool.kind.cleaned else "Beat intervals were not cleaned.")
        # What is said of the two conventions holds for one run, so a study counts them in its place.
        for score in [each.output.score for each in study.members[pool.kind] if each.output.score][:1]:
            how = how_scored(pool.quantity, score, pool.kind.epoch_s or 0.0)
            sentences += [each for each in how if "delay of the device's beats" not in each]
    yield from dict.fromkeys(sentences)
    yield EXCLUSION
    yield (
        f"A run stayed in its pool, but ruled out a pass, if its clock was unconfirmed, if the reference was "
        f"usable for under {MIN_REFERENCE_SHARE:.0%} of it, or if the device answered for under "
        f"{MIN_AVAILABILITY:.0%} of that time."
    )
    yield from (_account(x) for x in study.whole_run_pools if x.quantity == study.pools[0].quantity)


def _account(pool: Pool) -> str:
    """A run's own reason may name its files, so this gives only the kinds of reason."""
    no_reference = sum(each.reason == outputs.NO_REFERENCE for each in pool.left_out_runs)
    counts = {
        "with the delay of the device's beats removed": pool.conventions.get("beats", 0),
        "with an unconfirmed clock": pool.unconfirmed,
        "with no verdict for another reason": pool.withheld - pool.unconfirmed,
        "that could not pass": pool.no_pass,
    }
    among = w.listed([f"{n} {what}" for what, n in counts.items() if n] or ["none in doubt"])
    counts = {"a good reference": no_reference, "data that could be scored": pool.left_out - no_reference}
    gone = [f"{w.counted(n, 'run')} for want of {what}" for what, n in counts.items() if n]
    held = f"The pool of {w.noun(pool.quantity)} from {pool.source} held {w.counted(pool.runs, 'run')}"
    return f"{held} ({among}), and left out {w.listed(gone or ['no run'])}."


def _pooling(study: Findings) -> Iterator[str]:
    yield (
        "The runs of a subject, and the repeats of a step, were merged first, weighted by how much was "
        "scored. Scores such as MAE, MAPE and F1 are means over subjects, with t intervals cut off at the "
        "possible range."
    )
    for name, patterns in study.design.conditions.items():
        steps = [
            x.step
            for x in study.pools
            if x.step and not x.condition and name in study.design.conditions_of(x.step)
        ]
        yield f"The condition {name} pooled {w.listed(dict.fromkeys(steps) or patterns)}."
    pools = [*study.pools, *study.step_figures]
    if any(pool.n for pool in pools):
        yield _AGREEMENT
    if any(pool.limits_by_level for pool in pools):
        yield _BY_LEVEL
    if any(pool.ratio_limits for pool in pools):
        yield "For heart-rate variability, limits were also computed on logarithms, and are given as ratios."
    if study.differences or study.device_differences:
        yield (
            "Two devices or algorithms were compared by the difference of their scores in each subject, on "
            "the epochs that both answered, with a t interval over subjects."
        )
    if study.level_differences:
        yield f"Subgroups of at least {MIN_LEVEL_SUBJECTS} people were compared with Welch's t interval."
    if study.bounds:
        yield "A bound counted as met if the figure's whole 95% interval lay within it (an equivalence test)."
    if study.step_figures:
        yield "Each run gave one pair of values for the figures of a step as a whole, and for their changes."
