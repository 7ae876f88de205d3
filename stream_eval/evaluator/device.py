"""A device's streams together: its clock against the wall's, and the time that it covers."""

import math
from dataclasses import dataclass

from stream_eval.evaluator.channel import Channel
from stream_eval.events import Stream
from stream_eval.signals import PROCEDURE
from stream_eval.streams.sequence import Shift

SAME_SHIFT_S = 1.5  # two streams size one step of their clock this alike, unless one of them is slower


@dataclass(frozen=True, slots=True)
class Extent:
    """What a device recorded, by the end of a run."""

    name: str
    start: float
    end: float
    only_text: bool
    all_day: bool
    """It is a watch's all-day log, which says nothing of when the run began or ended."""
    shifts: tuple[Shift, ...]
    """What was added to its stamps to undo steps of its clock."""
    misplaced: frozenset[str]
    """The streams that went on through such a step without showing it, and so are out by as much."""


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.channels: list[Channel] = []
        self.silent: list[Stream] = []
        self.skew_s: float | None = None
        """In a live run: its clock minus the wall clock, going by when its data arrives."""
        self._latest = -math.inf

    def tick(self, wall: float) -> None:
        heard = [c for c in self.channels if c.has_data and not c.stream.algorithm]
        # Text is stamped by whoever sent it, so it tells the time only if nothing else does.
        sensors = [c for c in heard if not c.intake.text] or [c for c in heard if c.stream.signal != "notes"]
        latest = max((channel.latest() for channel in sensors), default=-math.inf)
        if latest > self._latest:
            self._latest, self.skew_s = latest, latest - wall

    def shift_at(self, t: float) -> float:
        """What has been added to its stamps by then, to undo steps of its clock."""
        stepped = [c for c in self.channels if c.intake.shifts and c.intake.shifts[0].t < t]
        if not stepped:
            return 0.0
        shifts = max(stepped, key=lambda c: (c.intake.waveform, c.stream.name)).intake.shifts
        return next(shift.total_s for shift in reversed(shifts) if shift.t < t)

    def signals(self) -> set[str]:
        return {channel.stream.signal for channel in self.channels}

    def _timed(self) -> list[Channel]:
        """Algorithms count only if the device has no sensor, so that adding one changes no run."""
        timed = [c for c in self.channels if c.kept and c.stream.signal not in ("notes", PROCEDURE)]
        own = [c for c in timed if not c.stream.algorithm]
        return own if any(c.has_data and not c.intake.text for c in own) else timed

    def start(self) -> float:
        return min((channel.intake.start for channel in self._timed()), default=math.inf)

    def extent(self) -> Extent:
        timed = self._timed()
        end = max((channel.intake.end for channel in timed), default=-math.inf)
        own = [c for c in timed if not c.stream.algorithm and c.intake.samples]
        leader = max(
            own, key=lambda c: (bool(c.intake.shifts), c.intake.samples, c.stream.name), default=None
        )
        return Extent(
            self.name,
            self.start(),
            end,
            all(channel.intake.text for channel in timed),
            any(channel.stream.all_day for channel in timed),
            tuple(leader.intake.shifts) if leader else (),
            frozenset(c.stream.name for c in own if leader and _out_of_step(c, leader)),
        )


def _out_of_step(channel: Channel, leader: Channel) -> bool:
    intake = channel.intake
    if channel.stream.clock != leader.stream.clock:
        return False
    pace_s = 0.0 if intake.text else (intake.end - intake.start) / intake.samples
    expected_s = next(
        (s.total_s for s in reversed(leader.intake.shifts) if s.t + SAME_SHIFT_S < intake.end), 0.0
    )
    own_s = intake.shifts[-1].total_s if intake.shifts else 0.0
    return abs(own_s - expected_s) > max(SAME_SHIFT_S, pace_s)
