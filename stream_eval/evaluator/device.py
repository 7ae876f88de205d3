"""A device's streams together: its clock against the wall's, and the time that it covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stream_eval.evaluator.channel import Channel
from stream_eval.events import Stream
from stream_eval.signals import PROCEDURE
from stream_eval.streams.timing.leaps import Shift

SAME_JUMP_S = 1.5  # two streams time and size one jump of their clock this alike, unless one is slower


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
    """These were added to the device's stamps, to undo jumps of its clock."""
    misplaced: frozenset[str]
    """The streams that went on through such a jump without showing it, and so are out by as much."""


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.channels: list[Channel] = []
        self.silent: list[Stream] = []
        self.skew_s: float | None = None
        """In a live run, this is the device's clock minus the wall clock, going by when data arrives."""
        self._latest = -math.inf

    def tick(self, wall: float) -> None:
        heard = [c for c in self.channels if c.has_data and not c.stream.algorithm]
        # Text is stamped by whoever sent it, so it tells the time only if nothing else does.
        sensors = [c for c in heard if not c.intake.text] or [c for c in heard if c.stream.signal != "notes"]
        latest = max((channel.latest() for channel in sensors), default=-math.inf)
        if latest > self._latest:
            self._latest, self.skew_s = latest, latest - wall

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
        jumps = clock_jumps(own)
        return Extent(
            self.name,
            self.start(),
            end,
            all(channel.intake.text for channel in timed),
            any(channel.stream.all_day for channel in timed),
            tuple(jumps),
            frozenset(c.stream.name for c in own if jumps and _misplaced(c, jumps)),
        )


def clock_jumps(channels: Sequence[Channel]) -> list[Shift]:
    """Gives the jumps of one device's clock, which show in every stream that could show them.

    A jump in one stream alone is that stream's fault, and its intake has mended it.
    """
    jumped = [c for c in channels if c.intake.shifts and not c.stream.algorithm]
    if not jumped:
        return []
    leader = max(jumped, key=lambda c: (c.intake.waveform, c.stream.name))
    others = [c for c in channels if c.stream.clock == leader.stream.clock and not c.stream.algorithm]
    jumps, before_s, total_s = [], 0.0, 0.0
    for t, until_s in leader.intake.shifts:
        size_s, before_s = until_s - before_s, until_s
        if not any(_ran_through(other, t, abs(size_s)) for other in others):
            total_s += size_s
            jumps.append(Shift(t, total_s))
    return jumps


def _pace_s(channel: Channel) -> float:
    intake = channel.intake
    return 0.0 if intake.text else (intake.end - intake.start) / max(1, intake.samples)


def _ran_through(channel: Channel, t: float, size_s: float) -> bool:
    """Tells whether a stream that would have shown a jump of this size went on smoothly at that time."""
    intake, near_s = channel.intake, SAME_JUMP_S + 2 * _pace_s(channel)
    if intake.text or _pace_s(channel) >= size_s / 2 or not intake.start < t < intake.end:
        return False
    broken = [(shift.t, shift.t) for shift in intake.shifts]
    broken += [(hole.end - hole.size_s, hole.end) for hole in intake.holes]
    return not any(start - near_s < t < end + near_s for start, end in broken)


def _misplaced(channel: Channel, jumps: Sequence[Shift]) -> bool:
    intake = channel.intake
    expected_s = next((jump.total_s for jump in reversed(jumps) if jump.t + SAME_JUMP_S < intake.end), 0.0)
    own_s = intake.shifts[-1].total_s if intake.shifts else 0.0
    return channel.stream.clock != "shared" and abs(own_s - expected_s) > max(SAME_JUMP_S, _pace_s(channel))
