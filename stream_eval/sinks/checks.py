"""What is wrong with a live set-up, and what the operator can do about it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_eval.events import OPERATOR
from stream_eval.reports import wording as w
from stream_eval.signals import PPG_SIGNALS, SILENCE_S, signal_named
from stream_eval.sinks.base import Status
from stream_eval.snapshot import Snapshot, StreamView

FIRST_DATA_S = 8.0  # finding a device and connecting to it take a few seconds
SLOWEST_START_S = 75.0  # an H10 can take 30 s to start each of its two streams
LOSS_WARNING = 0.01  # this much loss costs a beat every minute or two
QUALITY_WARNING = 0.8  # a lower share of usable beats points to bad contact
DETACHED_EDA_US = 0.05  # skin conducts more than this, however dry it is
MIN_FLAT_S = 2.0  # a heart beats at least once in this time
NO_REFERENCE = "Nothing is scored without --reference or typed readings."
_CONTACT = {
    "ecg": "Check the electrodes and their leads, or wet the strap.",
    "ppg": "Fit the sensor snugly, out of bright light, and keep still.",
    "eda": "Check that both electrodes touch the skin.",
}


class Fault(NamedTuple):
    brief: str
    """A table has room only for this word or two."""
    advice: str


def sensors(snapshot: Snapshot) -> list[StreamView]:
    """Gives the streams that devices send, without what algorithms made or the operator typed."""
    return [
        view
        for view in snapshot.streams
        if not view.summary.algorithm and view.summary.device != OPERATOR and view.summary.part != "notes"
    ]


def family(view: StreamView) -> str:
    """Names the sensor that a stream comes from. The lights of a PPG are one sensor."""
    return "ppg" if view.summary.signal in PPG_SIGNALS else view.summary.signal


def family_title(name: str) -> str:
    return "PPG" if name == "ppg" else signal_named(name).title


def silences(snapshot: Snapshot) -> dict[str, str]:
    """Says, for each device with a silent stream, whether all of it is silent or which sensors are."""
    found, views = {}, sensors(snapshot)
    for device in sorted({view.summary.device for view in views if view.stalled}):
        own = [view for view in views if view.summary.device == device]
        silent = sorted({family_title(family(view)) for view in own if view.stalled})
        flows = any(not view.stalled and view.age_s is not None and view.age_s < SILENCE_S for view in own)
        found[device] = f"{device}'s {w.listed(silent)}" if flows else device
    return found


class Bell:
    """The bell is due at each change of step, and when a device or one more of its streams goes silent."""

    def __init__(self) -> None:
        self._step_changes = 0
        self._silent: set[tuple[str, str]] = set()

    def is_due(self, status: Status, snapshot: Snapshot) -> bool:
        silent = {(view.summary.device, family(view)) for view in sensors(snapshot) if view.stalled}
        due = status.step_changes > self._step_changes or bool(silent - self._silent)
        self._step_changes, self._silent = status.step_changes, silent
        return due


def overdue(status: Status, snapshot: Snapshot) -> list[str]:
    """Names the devices that should have sent something by now. One whose samples are held back has sent."""
    sending = {view.summary.device for view in snapshot.streams if view.age_s is not None}
    return [name for name in status.unheard if name not in sending and status.elapsed_s > FIRST_DATA_S]


def awaited_accelerometers(status: Status, snapshot: Snapshot) -> list[str]:
    """Names the devices whose announced accelerometer has not started yet, and still may."""
    views = [view for view in sensors(snapshot) if view.summary.signal == "acc"]
    waiting = {view.summary.device for view in views if status.elapsed_s < SLOWEST_START_S}
    waiting -= {view.summary.device for view in views if view.age_s is not None}
    return sorted(waiting - {notice.device for notice in snapshot.notices if notice.code == "no-acc"})


def cannot_feel_taps(status: Status, snapshot: Snapshot) -> list[str]:
    """Names the devices of the side that has no accelerometer, and will get none."""
    views = sensors(snapshot)
    # Samples are counted only once they are retimed, seconds after they were first heard.
    able = {view.summary.device for view in views if view.summary.signal == "acc" and view.age_s is not None}
    able.update(status.unheard, awaited_accelerometers(status, snapshot))
    if snapshot.device not in able:
        return [snapshot.device]
    if able == {snapshot.device}:
        return sorted({view.summary.device for view in views} - able) or ["a reference"]
    return []


def lacks_reference(status: Status, snapshot: Snapshot) -> bool:
    return status.live and not status.unheard and not snapshot.pairings and bool(sensors(snapshot))


def loss(views: list[StreamView]) -> float:
    lost = sum(view.summary.lost for view in views)
    return lost / max(lost + sum(view.summary.samples for view in views), 1)


def signal_fault(view: StreamView) -> Fault | None:
    name = family(view)
    what, contact = f"{view.summary.device}'s {family_title(name)}", _CONTACT.get(name, "Check the sensor.")
    if view.trace is not None and len(view.trace[0]):
        t, v = view.trace
        if name == "eda" and np.median(v) < DETACHED_EDA_US:
            return Fault("no contact", f"{what} is near zero. {contact}")
        if name != "eda" and t[-1] - t[0] >= MIN_FLAT_S and not np.ptp(v):
            return Fault("flat", f"{what} is flat. {contact}")
    if view.quality is not None and view.quality < QUALITY_WARNING:
        return Fault("poor", f"{what} is poor: {view.quality:.0%} of its beats are usable. {contact}")
    return None


def to_fix(status: Status, snapshot: Snapshot) -> Iterator[str]:
    """Gives advice on each fault, the gravest first. Each sensor gets at most one line."""
    for device in overdue(status, snapshot):
        yield f"Nothing has come from {device}. Check that it is on and sending, and its address."
    silent = silences(snapshot)
    for device, what in silent.items():
        yield f"{what} has gone silent. Check its {'battery and its link' if what == device else 'sensor'}."
    flowing = [
        view for view in sensors(snapshot) if view.summary.device not in silent.values() and not view.stalled
    ]
    faults = {(v.summary.device, family(v)): fault for v in flowing if (fault := signal_fault(v))}
    yield from (fault.advice for fault in faults.values())
    for device in dict.fromkeys(view.summary.device for view in flowing):
        share = loss([view for view in flowing if view.summary.device == device])
        if share >= LOSS_WARNING:
            yield f"{share:.0%} of {device}'s samples are lost so far. If that grows, bring it nearer."
