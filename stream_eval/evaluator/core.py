"""Routes each event to its stream, and lets the stages and every pairing catch up.

Each stream has a channel, which cleans it into a series. From the streams that exist, a plan says which
stages derive further series, such as beats, and which series are compared. A pairing aligns the device
with one reference, and keeps its running scores. At the end, `final` does both again with hindsight.
"""

from dataclasses import replace
from typing import TypeAlias

from stream_eval.evaluator import notices, view
from stream_eval.evaluator.channel import Channel
from stream_eval.evaluator.comparisons import MARKERS, Comparison
from stream_eval.evaluator.device import Device
from stream_eval.evaluator.final.aligned import Aligned, align
from stream_eval.evaluator.final.clock import Finished
from stream_eval.evaluator.final.scores import Scored, pairing_of, score_sources
from stream_eval.evaluator.final.timeline import timeline
from stream_eval.evaluator.notes import NoteReader
from stream_eval.evaluator.offers import Node, node_of
from stream_eval.evaluator.pairing import LivePairing
from stream_eval.evaluator.plan import make_plan
from stream_eval.evaluator.run import Limits, chosen_limits
from stream_eval.evaluator.schedule import WAIT_S, Moment
from stream_eval.evaluator.stages import Stages
from stream_eval.evaluator.verdicts import Doubts
from stream_eval.events import (
    OPERATOR,
    Chunk,
    Cost,
    End,
    Event,
    Gap,
    Mark,
    Notice,
    Progress,
    Settings,
    Stream,
    Tick,
)
from stream_eval.results import Pairing, Result, Update, scoring_of
from stream_eval.snapshot import Snapshot
from stream_eval.streams.intake import losses
from stream_eval.streams.series import Series, Spill, median
from stream_eval.streams.timing.leaps import MAX_SPAN_S
from stream_eval.timeline import Timeline

Output: TypeAlias = Update | Mark | Notice

MAX_STREAMS = 2000


class Evaluator:
    """Aligns and scores whatever it is pushed.

    `spill` opens a scratch file, such as `tempfile.TemporaryFile`; with it, memory stays flat over days.
    With `timelines`, the waveforms are kept too, for the method of that name. Without `updates`, a replay
    is quicker and has the same result, but gives no running scores on the way.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        spill: Spill | None = None,
        timelines: bool = False,
        updates: bool = True,
    ) -> None:
        self.settings = settings = settings or Settings()
        self._spill, self._traces, self._updates = spill, timelines, updates
        self._device = Device(settings.device)
        self._devices = {settings.device: self._device}
        self._channels: dict[str, Channel] = {}
        self._stages = Stages(self._channels, spill)
        self._plan = make_plan((), settings)
        self._absent: set[str] = set()  # streams that were announced, and are no longer waited for
        self._stale = False  # whether the plan is out of date
        self._pairings: dict[str, LivePairing] = {}
        self._notes = NoteReader(settings)
        self._costs: dict[str, Cost] = {}
        self._log = notices.Log()
        self._wall: float | None = None
        self._interrupted = False
        self.aligned: list[Aligned] = []
        """After `finish`, each pairing of the result as it stood before it was cut into epochs."""
        self._scored: list[list[Scored]] = []

    def push(self, event: Event) -> list[Output]:
        out: list[Output] = []
        if self._take(event, out):
            self._advance(out)
        return self._logged(out)

    def adopt(self, finished: "Evaluator", reference: str) -> None:
        """Takes a reference's streams, and all that was derived from them, from an evaluator that read them.

        The result is the same as if their events were pushed again, since interleaving changes nothing.
        """
        device = self._devices[reference] = finished._devices[reference]
        self._channels.update({channel.stream.name: channel for channel in device.channels})
        self._absent.update(channel.stream.name for channel in device.channels if not channel.has_data)
        self._stages.adopt(finished._stages, reference)
        self._stale = True

    def device_time(self, wall: float) -> float | None:
        """Gives what the device's clock reads at this wall time, in a live run."""
        return None if self._device.skew_s is None else wall + self._device.skew_s

    def _logged(self, out: list[Output]) -> list[Output]:
        for each in out:
            if isinstance(each, Notice):
                self._log.add(each)
        return out

    def _take(self, event: Event, out: list[Output]) -> bool:
        """Hands the event to what it concerns, and tells whether a pairing may now be able to go on."""
        match event:
            case Chunk() | Gap() | Progress() | End():
                return self._take_stream(event, out)
            case Tick(wall):
                self._tick(wall, out)
                return True
            case Notice():
                self._interrupted |= event.code == "replay-stopped"
                out.append(event)
            case Cost():
                self._costs[event.algorithm] = event
        return False

    def _take_stream(self, event: Chunk | Gap | Progress | End, out: list[Output]) -> bool:
        stream = event.stream
        channel = self._channels.get(stream.name)
        if channel is None and len(self._channels) >= MAX_STREAMS:
            return False
        channel, moved = channel or self._open(stream), not isinstance(event, Gap)
        if isinstance(event, Gap):
            channel.intake.told_lost += event.lost
        elif isinstance(event, Progress):
            channel.promise(event.t)
        elif isinstance(event, End):
            self._end(channel)
        else:
            moved = len(event.t) > 0 and self._take_chunk(event, channel, out)
        if moved:
            self._stages.wake(stream.device)
        if stream.signal in ("notes", "markers") and stream.device in (self.settings.device, OPERATOR):
            moved |= self._forward(event, out)
        return moved

    def _take_chunk(self, chunk: Chunk, channel: Channel, out: list[Output]) -> bool:
        if channel.ended:
            channel.intake.refuse(chunk)
            return False
        if not channel.has_data and channel.stream.name in self._absent:
            self._absent.remove(channel.stream.name)
            self._stale = True
        late = channel.intake.late
        channel.hear(self._wall)
        moved = channel.push(chunk)
        if channel.stalled:
            channel.stalled = False
            out.append(Mark(channel.stream, "resumed"))
        if channel.intake.late > late:
            out.append(Mark(channel.stream, "late", channel.intake.late - late))
        return moved

    def _open(self, stream: Stream) -> Channel:
        device = self._devices.setdefault(stream.device, Device(stream.device))
        channel = Channel(stream, device is not self._device, self._spill, self._wall)
        self._channels[stream.name], self._stale = channel, True
        device.channels.append(channel)
        return channel

    def _end(self, channel: Channel) -> None:
        if not channel.ended:
            channel.end()
            self._give_up_if_silent(channel)

    def _give_up_if_silent(self, channel: Channel) -> None:
        """A board may announce sensors that it lacks, and another stream must then take their part."""
        if not channel.has_data and channel.stream.name not in self._absent:
            self._absent.add(channel.stream.name)
            self._stale = True

    def _forward(self, event: Chunk | Gap | Progress | End, out: list[Output]) -> bool:
        """Notes and markers in the device's own recording may be the ground truth: they become references."""
        derived: list[Event] = []
        if event.stream.signal == "markers":
            if not event.stream.algorithm:
                derived = [replace(event, stream=replace(event.stream, device=MARKERS, clock="shared"))]
        elif isinstance(event, Chunk):
            derived += self._notes.push(event)
        elif isinstance(event, Progress):
            derived = [Progress(stream, event.t) for stream in self._notes.streams.values()]
        moved = [self._take(each, out) for each in derived]
        return any(moved)

    def _tick(self, wall: float, out: list[Output]) -> None:
        self._wall = wall
        for device in self._devices.values():
            device.tick(wall)
            for channel in device.channels:
                if channel.heard is None:
                    channel.opened = channel.opened or wall
                    if wall - channel.opened > WAIT_S:
                        self._give_up_if_silent(channel)
                elif not channel.stalled and channel.is_silent(wall):
                    channel.stalled = True
                    self._stages.wake(device.name)
                    out.append(Mark(channel.stream, "stalled"))
            if (
                silent := [channel.stream for channel in device.channels if channel.stalled]
            ) != device.silent:
                device.silent = silent
                out.append(notices.of_silence(device.name, silent))

    def _now(self) -> Moment | None:
        t = None if self._wall is None else self.device_time(self._wall)
        if self._wall is None or t is None:
            return None
        return Moment(self._wall, min(t, self._device.start() + MAX_SPAN_S))

    def _limits(self) -> Limits:
        marks = self._stages.series(self._plan.procedure) if self._plan.procedure else None
        return chosen_limits(self.settings, self._device.start(), marks)

    def _replan(self) -> None:
        streams = [channel.stream for name, channel in self._channels.items() if name not in self._absent]
        self._plan, self._stale = make_plan(streams, self.settings, self._traces), False
        self._stages.run(self._plan.nodes())
        for name, plan in self._plan.pairings.items():
            if name not in self._pairings:
                self._pairings[name] = LivePairing(
                    self._device, self._devices[name], self.settings, plan, self._updates
                )
            self._pairings[name].replan(plan, self._stages.series, self._channels)

    def _planned(self) -> list[LivePairing]:
        return [self._pairings[name] for name in self._plan.pairings]

    def _advance(self, out: list[Output], finishing: bool = False) -> None:
        if self._stale:
            self._replan()
        self._stages.advance()
        now = self._now()
        for pairing in self._planned():
            out += pairing.advance(now, self._limits, finishing)

    def drain(self) -> list[Output]:
        """Ends every stream, and gives the last updates. `finish` does this if it has not been done."""
        out: list[Output] = []
        for channel in self._channels.values():
            self._end(channel)
            self._stages.wake(channel.stream.device)
        self._advance(out, finishing=True)
        return self._logged(out)

    def finish(self) -> Result:
        """Gives the final result. With nothing to score it has no pairings, and an error says why."""
        self.drain()
        found = {each.plan.reference: self._align(each) for each in self._planned()}
        others = (
            self._plan.pairings[name] for name, (aligned, _) in found.items() if aligned and name != MARKERS
        )
        if any("labels" in plan.headline for plan in others):
            # With true labels from elsewhere, the device's own markers were only for syncing.
            found.pop(MARKERS, None)
        self.aligned = [aligned for aligned, _ in found.values() if aligned]
        self._scored = [score_sources(aligned, self.settings) for aligned in self.aligned]
        pairings = list(map(self._pairing, self.aligned, self._scored))
        said = [*self._log.kept(), *(notice for _, remarks in found.values() for notice in remarks)]
        for each in self._planned():
            said += notices.shared_but_unscored(each.plan, each.device, each.reference)
        said += losses([channel.intake for channel in self._listed_channels()])
        said += notices.of_the_run(self._limits(), self._costs, pairings)
        if not any(notice.level == "error" and notice.device for notice in said):
            references = [each for _, each in sorted(self._devices.items()) if each is not self._device]
            said += notices.nothing_scored(self._device, references, {each.reference for each in pairings})
        streams = [channel.intake.summary() for channel in self._listed_channels()]
        return Result(pairings=pairings, streams=streams, notices=said, scoring=scoring_of(self.settings))

    def _pairing(self, aligned: Aligned, scored: list[Scored]) -> Pairing:
        """Adds the live scores to the final ones. They inherit the doubts that hindsight has."""
        pairing = pairing_of(aligned, scored, self.settings.algorithms)
        live = self._pairings[aligned.reference]
        doubts = {each.comparison.key: each.doubts for each in aligned.sources}
        for quantity, score in pairing.scores.items():
            comparison = live.plan.headline.get(quantity)
            table = comparison and live.live.tables.get(comparison.key)
            if table and score:
                inherited = doubts[table.comparison.key].besides(Doubts(no_pass=score.no_pass))
                pairing.live_scores[quantity] = table.score(inherited)
            else:
                pairing.live_scores[quantity] = None if comparison else score
        return pairing

    def _align(self, pairing: LivePairing) -> tuple[Aligned | None, list[Notice]]:
        plan, device, reference = pairing.plan, self._device.extent(), pairing.reference.extent()
        if (now := self._now()) and now.device_t > device.end + WAIT_S:
            device = replace(device, end=now.device_t)  # a device that fell silent is scored on its silence
        node = self._plan.steps or plan.labels
        labels = (node.stream, self._stages.series(node)) if node else None
        done = Finished(pairing, plan, device, reference, self._limits(), labels, self._interrupted)
        comparisons = list(map(self._with_lookahead, plan.comparisons, pairing.live.comparisons))
        return align(done, comparisons, dict(self._costs))

    def _with_lookahead(
        self, planned: Comparison[Node], comparison: Comparison[Series]
    ) -> Comparison[Series]:
        """Adds that of a user's algorithm to that of the built-in stages."""
        own_s = self._channels[next(iter(planned.device.values())).stream.name].lookaheads_s.v
        if not len(own_s):
            return comparison
        return replace(comparison, lookahead_s=round((comparison.lookahead_s or 0.0) + median(own_s), 3))

    def timelines(self) -> list[Timeline]:
        """Gives the detail behind each pairing of the result. It may be called only after `finish`."""
        returned = [node_of(c.stream) for c in self._listed_channels() if c.stream.algorithm]
        extras = [*self._plan.traces, *self._plan.standing, *returned]
        return [
            timeline(aligned, scored, self._plan.pairings[aligned.reference], extras, self._stages.series)
            for aligned, scored in zip(self.aligned, self._scored, strict=True)
        ]

    def _listed_channels(self) -> list[Channel]:
        """Gives the channels by name, without the copies that stand for the device's own markers."""
        return [channel for _, channel in sorted(self._channels.items()) if channel.stream.device != MARKERS]

    def snapshot(self) -> Snapshot:
        """Gives the present state, for display. Taking one changes nothing."""
        beats = {node.stream.name: self._stages.series(node) for node in self._plan.beats}
        streams = [view.stream_view(c, beats.get(c.stream.name), self._wall) for c in self._listed_channels()]
        shown = [
            p for p in self._planned() if p.plan.comparisons or p.plan.reference not in (OPERATOR, MARKERS)
        ]
        pairings = [pairing.view() for pairing in shown]
        pairings.sort(key=lambda each: (not (each.clock and each.clock.basis), each.reference == OPERATOR))
        return Snapshot(self._device.name, streams, pairings, list(self._log.recent))
