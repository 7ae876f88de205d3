"""Which runs belong in each pool. A group lists them, and accounts for every run that it lacks.

Only a run with no good reference in common is left out. A run whose clock is unconfirmed stays in, because
a device's nonsense is the commonest reason for that, and so does a run in which the device was silent.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stream_eval.events import BUILT_IN, DEVICE
from stream_eval.reports import wording as w
from stream_eval.signals import SIGNALS
from stream_eval.study import tally
from stream_eval.study.design import Design
from stream_eval.study.outputs import Output, ScoreKind, is_users, why_empty
from stream_eval.study.runs import StudyRun
from stream_eval.study.tally import Tally


class Member(NamedTuple):
    run: StudyRun
    output: Output
    part: Tally


@dataclass(frozen=True, slots=True)
class Group:
    """One kind of score, over the whole run, a step or a condition."""

    kind: ScoreKind
    source: str
    headline: bool
    step: str | None = None
    condition: bool = False
    labels: Sequence[str] = ()
    members: list[Member] = field(default_factory=list)
    left_out: list[tuple[StudyRun, str]] = field(default_factory=list)
    apart: list[StudyRun] = field(default_factory=list)

    def of_subjects(self, subjects: Collection[str]) -> "Group":
        return replace(
            self,
            members=[each for each in self.members if each.run.subject in subjects],
            left_out=[each for each in self.left_out if each[0].subject in subjects],
            apart=[run for run in self.apart if run.subject in subjects],
        )

    def by_subject(self) -> dict[str, list[Member]]:
        found: dict[str, list[Member]] = {}
        for each in self.members:
            found.setdefault(each.run.subject, []).append(each)
        return found


def groups(runs: Sequence[StudyRun], design: Design) -> Iterator[Group]:
    """Gives for each kind of score the whole run, the steps and the conditions. Headlines come first."""
    headlines: dict[ScoreKind, int] = {}
    for output in (output for run in runs for output in run.outputs):
        headlines[output.kind] = headlines.get(output.kind, 0) + output.headline
    quantities = list(dict.fromkeys([*SIGNALS, *sorted(kind.quantity for kind in headlines)]))
    devices = {each.name: k for k, each in enumerate(design.devices)}
    used = {output.kind for run in runs for output in run.outputs if not run.not_pooled(output)}
    sources = {(kind.quantity, kind.device, kind.scored) for kind in used}
    # A source that was always left out has one empty pool, and one that was sometimes left out has none.
    kinds = [k for k in headlines if k in used or (k.quantity, k.device, k.scored) not in sources]
    kinds.sort(key=lambda k: (quantities.index(k.quantity), k.older, devices.get(k.device, 0), -headlines[k]))
    for kind in kinds:
        whole = _whole_run(Group(kind, _source(kind, kinds), bool(headlines[kind])), runs)
        yield whole
        labels = dict.fromkeys(label for each in whole.members for label in each.output.by_step)
        conditions = {
            name: [x for x in labels if name in design.conditions_of(x)] for name in design.conditions
        }
        for label in labels:
            name = f"{label} (step)" if conditions.get(label) else label
            yield _part(replace(whole, step=name), [label])
        for name, own in conditions.items():
            if own:
                yield _part(replace(whole, step=name, condition=True), own)


def concerns(run: StudyRun, kind: ScoreKind) -> bool:
    """Tells whether a run is of this pool's device and procedure, or might be, and so must be counted."""
    return run.device in ("", kind.device) and run.procedure in ("", kind.procedure)


def _whole_run(group: Group, runs: Sequence[StudyRun]) -> Group:
    for run in (run for run in runs if concerns(run, group.kind)):
        own = [each for each in run.outputs if each.kind == group.kind]
        own.sort(key=lambda each: (bool(each.left_out), bool(each.same_as)))
        if reason := run.left_out or (own[0].left_out if own else _why_absent(run, group.kind)):
            group.left_out.append((run, reason))
        elif not own:
            group.apart.append(run)
        elif not own[0].same_as:  # or else its recording is in the group already
            group.members.append(Member(run, own[0], own[0].whole))
    return group


def _why_absent(run: StudyRun, kind: ScoreKind) -> str | None:
    """Gives None if the run is pooled apart. No other algorithm's output has a say in that."""
    rivals = [each for each in run.outputs if each.kind.quantity == kind.quantity]
    rivals = [each for each in rivals if each.kind.scored == kind.scored or not is_users(each.kind.scored)]
    if any(not each.left_out for each in rivals):
        return None
    return rivals[0].left_out if rivals else f"it has no score for {w.noun(kind.quantity)}"


def _part(whole: Group, labels: Sequence[str]) -> Group:
    group = replace(whole, labels=labels, members=[], left_out=list(whole.left_out))
    for run, output, _ in whole.members:
        parts = [output.by_step[label] for label in labels if label in output.by_step]
        part = tally.merged(parts)
        if reason := why_empty(part) if parts else "it has no such step":
            group.left_out.append((run, reason))
        else:
            group.members.append(Member(run, output, part))
    return group


def _source(kind: ScoreKind, kinds: Sequence[ScoreKind]) -> str:
    """Names what was scored, with whatever tells it from the other kinds of its quantity."""
    name = kind.device if kind.scored == DEVICE else kind.scored
    name = f"the {name}" if name.startswith(BUILT_IN) else name
    if kind.scored != DEVICE and len({each.device for each in kinds}) > 1:
        name += f" on {kind.device}"
    namesakes = [
        k for k in kinds if (k.quantity, k.device, k.scored) == (kind.quantity, kind.device, kind.scored)
    ]
    marks = {
        "procedure": kind.procedure,
        "code": f"#{kind.code}",
        "epoch_s": f"{kind.epoch_s or 0:g} s epochs",
        "unit": kind.unit,
        "cleaned": "cleaned" if kind.cleaned else "not cleaned",
        "simulated": "simulated" if kind.simulated else "real",
    }
    telling = [mark for key, mark in marks.items() if len({getattr(each, key) for each in namesakes}) > 1]
    telling += ["scored by an earlier release"] * kind.older
    return f"{name} ({', '.join(telling)})" if telling else name
