"""A pairing's clock in hindsight, whether it was searched for or given, and how far to trust it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from stream_eval.align.hindsight import SKIN_APART_S, Hindsight, hindsight
from stream_eval.align.holes import MIN_JUMP_S
from stream_eval.align.lags import DELAYS_S
from stream_eval.align.locks import follow
from stream_eval.align.model import Points, constant, nearest_zone, on_device_clock, points
from stream_eval.evaluator import verdicts
from stream_eval.evaluator.device import Extent
from stream_eval.evaluator.pairing import LivePairing
from stream_eval.evaluator.plan import GivenClock, PairingPlan
from stream_eval.evaluator.run import Limits
from stream_eval.events import Floats, Notice, Stream
from stream_eval.results import Alignment
from stream_eval.scorers.beats import TOLERANCE_S
from stream_eval.streams.series import Series
from stream_eval.streams.timing.leaps import Shift

SAME_JUMP_S = 15.0  # A jump back of the stamps, and what intake leaves of it, come this close in time.
MAX_CHALLENGED_S = 30.0  # If another offset fits better for longer than this at the end, there is no verdict.
LONG_HOLD_S = 120.0  # A clock that was held for longer than this gets a notice.
ONE_CLOCK_S = 1.0  # Recordings that start and end this close together probably share their clock.
INSTANT_S = 0.01  # A jump is drawn as a point this long before it, and one this long after.


@dataclass(frozen=True, slots=True)
class Finished:
    """A pairing at the end of its run, with what the run as a whole has to add."""

    live: LivePairing
    plan: PairingPlan
    device: Extent
    reference: Extent
    limits: Limits
    labels: tuple[Stream, Series] | None
    """The labels that mark the steps are the operator's, or else the reference's."""
    interrupted: bool
    """A replay was stopped before its end."""


@dataclass(frozen=True, slots=True)
class FinalClock:
    model: Hindsight
    same_heart: bool
    doubt: str | None
    """This is the reason, if no score of the pairing supports a verdict."""
    notices: tuple[Notice, ...]


def final_clock(done: Finished) -> FinalClock:
    span, given, name = (done.device.start, done.device.end), done.plan.given, done.plan.reference
    found = _searched(done)
    doubts = list(_misplaced(done))
    if given:
        alignment = Alignment(state="off", basis=given.basis)
        if given.basis:
            alignment = structs.replace(alignment, offset_s=given.offset_s, model=[(span[0], given.offset_s)])
        model = Hindsight(alignment, (constant(*span, given.offset_s),))
        doubts += _contradiction(done, given, found)
    elif found is None:
        model = Hindsight(Alignment(state="searching"), (constant(*span, done.live.anchor.offset_s),))
        doubts.append((verdicts.NEVER_ALIGNED, Notice(_never_locked(done), "warning", name, "never-locked")))
    else:
        model = found
        if found.challenged_s > MAX_CHALLENGED_S:
            text = (
                f"In the last {found.challenged_s:.0f} s another offset seems to fit {name} better, "
                "though too weakly to follow. Leave that time out with --to."
            )
            doubts.append((verdicts.LATE_JUMP, Notice(text, "warning", name, "step-suspected")))
    unix = done.plan.clocks == ("unix", "unix")
    alignment = structs.replace(
        model.alignment, zone_s=model.alignment.zone_s if unix else 0.0, clock_steps=_jumps(done, model)
    )
    if alignment.model and (done.device.shifts or done.reference.shifts):
        applied = alignment.model
        alignment = structs.replace(alignment, model=_as_stamped(done, applied), applied_model=applied)
    model = replace(model, alignment=alignment)
    notices = (*(notice for _, notice in doubts), *_remarks(done, model))
    return FinalClock(model, bool(found and found.hearts), doubts[0][0] if doubts else None, notices)


def _searched(done: Finished) -> Hindsight | None:
    """A clock that was given is searched for too, which checks it."""
    span, given, live = (done.device.start, done.device.end), done.plan.given, done.live
    if not (done.plan.has_evidence and span[0] < span[1]):
        return None
    evidence, max_lag_s = live.evidence, live.settings.max_lag_s
    findings = follow(evidence, span, [given.offset_s], max_lag_s) if given else live.aligner.findings()
    return hindsight(evidence, findings, span, max_lag_s)


def _misplaced(done: Finished) -> Iterator[tuple[str, Notice]]:
    used = {
        stream.name for side in (False, True) for node in done.plan.nodes(side) for stream in node.streams()
    }
    if done.labels:
        used.add(done.labels[0].name)
    for side in (done.device, done.reference):
        if names := ", ".join(sorted(side.misplaced & used)):
            text = f"The clock of {side.name} jumped back, but not in {names}, whose later times are unknown."
            yield verdicts.PARTLY_JUMPED, Notice(text, "warning", side.name, "streams-out-of-step")


def _contradiction(
    done: Finished, given: GivenClock, found: Hindsight | None
) -> Iterator[tuple[str, Notice]]:
    name = done.plan.reference
    if given.basis == "shared":
        return
    if found is None:
        device_s, reference_s = (
            side.shifts[-1].total_s if side.shifts else 0.0 for side in (done.device, done.reference)
        )
        if abs(reference_s - device_s - nearest_zone(reference_s - device_s)) > SKIN_APART_S:
            text = (
                f"A clock jumped, so the offset assumed for {name} cannot hold throughout. Score one side "
                "of the jump, with --from or --to."
            )
            yield verdicts.JUMPED_UNDER_OFFSET, Notice(text, "warning", name, "offset-contradicted")
        return
    early_s, late_s = DELAYS_S if found.alignment.includes_beat_delay else (-TOLERANCE_S, TOLERANCE_S)
    if found.alignment.basis == "eda":
        early_s, late_s = -SKIN_APART_S, SKIN_APART_S
    margin_s = found.alignment.uncertainty_s or 0.0
    for segment in found.segments:
        # A given offset cannot follow drift, so it need only be right somewhere in each segment.
        errors_s = given.offset_s - segment.offset_s
        chosen = segment.t[-1] > done.limits.start and segment.t[0] < done.limits.end
        if chosen and not ((errors_s >= early_s - margin_s) & (errors_s <= late_s + margin_s)).any():
            text = (
                f"The offset of {name} was assumed to be {given.offset_s:+.2f} s, but the data shows "
                f"{segment.offset_s[0]:+.2f} s. Let it be found, unless that cannot be done."
            )
            yield verdicts.CONTRADICTED, Notice(text, "warning", name, "offset-contradicted")
            return


def _never_locked(done: Finished) -> str:
    name, device, reference = done.plan.reference, done.device, done.reference
    advice = f"If the clocks agree, give --align none, or --offset {name}=S for a known difference."
    if max(abs(device.start - reference.start), abs(device.end - reference.end)) < ONE_CLOCK_S:
        advice = "Both recordings cover the same times. If they are on one clock, give --align none."
    elif done.plan.device_witnesses.motion:
        advice += " Next time, tap the devices together."
    taken = "matched by arrival" if done.live.anchor.offset_s else "taken as given"
    return f"The clock of {name} could not be aligned, so timestamps are {taken}. {advice}"


def _as_stamped(done: Finished, model: Points) -> list[tuple[float, float]]:
    """Gives the model on the devices' own stamps, as they were before intake undid any jump back."""

    def added_s(shifts: Sequence[Shift], t: Floats) -> Floats:
        return np.array([0.0, *(each.total_s for each in shifts)])[np.searchsorted([s.t for s in shifts], t)]

    jumped = [t for t, _ in _undone(done, model)]
    known_t, known_s = np.array(model).T
    t = np.union1d(known_t, np.add.outer(jumped, [-INSTANT_S, INSTANT_S]))
    offset_s = np.interp(t, known_t, known_s)
    device_s, reference_s = added_s(done.device.shifts, t), added_s(done.reference.shifts, t + offset_s)
    return list(zip((t - device_s).tolist(), (offset_s + device_s - reference_s).tolist(), strict=True))


def _undone(done: Finished, model: Points) -> Iterator[tuple[float, float]]:
    """Yields the device time of each jump that intake undid, and by how much it changed the offset."""
    for side, sign, points_of_side in ((done.device, 1, ()), (done.reference, -1, model)):
        t = on_device_clock(np.array([shift.t for shift in side.shifts]), points_of_side)
        sizes_s = sign * np.diff([0.0, *(shift.total_s for shift in side.shifts)])
        yield from zip(t.tolist(), sizes_s.tolist(), strict=True)


def _jumps(done: Finished, model: Hindsight) -> list[tuple[float, float]]:
    """Gives the jumps between segments and those that intake undid, as the devices' stamps show them."""
    found = [(t, t, size_s) for t, size_s in _undone(done, points(model.segments))]
    for a, b in pairwise(model.segments):
        found.append((float(a.t[-1]), float(b.t[0]), float(b.offset_s[0] - a.offset_s[-1])))
    jumps: list[tuple[float, float]] = []
    for start, end, size_s in sorted(found):
        if jumps and start < jumps[-1][0] + SAME_JUMP_S:
            before = jumps.pop()
            end, size_s = max(end, before[0]), size_s + before[1]
        jumps.append((end, size_s))
    return [jump for jump in jumps if abs(jump[1]) > MIN_JUMP_S]


def _remarks(done: Finished, model: Hindsight) -> Iterator[Notice]:
    name, alignment = done.plan.reference, model.alignment
    searched = alignment.state != "off" and alignment.offset_s is not None
    if searched and all(entry.offset_s is None for entry in done.live.track):
        text = f"{name} was aligned only at the end, by a search of the whole run."
        yield Notice(text, "info", name, "locked-in-hindsight")
    if alignment.zone_s:
        text = f"The clock of {name} is {alignment.zone_s / 3600:+g} h away: a time zone, which was removed."
        yield Notice(text, "info", name, "time-zone")
    for t, size_s in alignment.clock_steps:
        text = f"A clock jumped by {size_s:+.2f} s, {t - done.device.start:.0f} s in."
        yield Notice(text, "warning", name, "clock-step")
    if model.outvoted_s:
        text = (
            f"Some movement put the clock of {name} {model.outvoted_s:.2f} s from where far more heartbeats "
            "did, and was set aside."
        )
        yield Notice(text, "warning", name, "evidence-outweighed")
    if model.held_s > LONG_HOLD_S:
        text = (
            f"For {model.held_s:.0f} s no heartbeats fitted those of {name}. The clock was held, and that "
            "time is scored."
        )
        yield Notice(text, "info", name, "lock-held")
    if model.shaky:
        text = (
            f"Beats are not matched against {name}: their times had to be rebuilt from intervals that came "
            "in bursts, and do not hold steady."
        )
        yield Notice(text, "warning", name, "beats-not-matched")
