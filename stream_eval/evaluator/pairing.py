"""One device against one reference, as the run goes: each tick aligns the clocks, then scores what is due."""

import math
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from stream_eval.align.aligner import Aligner
from stream_eval.align.evidence import Evidence, Side
from stream_eval.evaluator import notices, view
from stream_eval.evaluator.channel import Channel
from stream_eval.evaluator.comparisons import bound
from stream_eval.evaluator.device import Device, clock_jumps
from stream_eval.evaluator.live import LiveScores, Terms
from stream_eval.evaluator.offers import Node
from stream_eval.evaluator.plan import PairingPlan
from stream_eval.evaluator.run import Limits
from stream_eval.evaluator.schedule import (
    IDLE_S,
    TICK_S,
    Anchor,
    Moment,
    Need,
    Schedule,
    anchor_by_arrival,
    anchor_by_first_samples,
    behind_s,
)
from stream_eval.evaluator.stages import Reader
from stream_eval.events import Notice, Settings
from stream_eval.results import TrackEntry, Update
from stream_eval.scorers.statements import RunningStatements
from stream_eval.snapshot import PairingView
from stream_eval.streams.series import Series

REFERENCE_MARGIN_S = 0.5


class LivePairing:
    def __init__(
        self, device: Device, reference: Device, settings: Settings, plan: PairingPlan, updates: bool
    ) -> None:
        self._updates = updates
        self.device, self.reference, self.settings, self.plan = device, reference, settings, plan
        self.aligner = Aligner(settings.max_lag_s)
        self.live, self.statements = LiveScores(), RunningStatements()
        self.evidence = Evidence(Side(), Side())
        self.anchor = Anchor()
        self.track: list[TrackEntry] = []
        self._schedule = Schedule()
        self._unread_statements: list[Reader] = []  # the reference's, and then the device's
        self._clock: TrackEntry | None = None  # the latest entry, on times from which jumps back are undone
        self._ever_aligned = self._began_again = False
        self._update: Update | None = None

    def replan(
        self, plan: PairingPlan, series: Callable[[Node], Series], channels: Mapping[str, Channel]
    ) -> None:
        if self.plan.reference_witnesses.beats not in (None, plan.reference_witnesses.beats):
            # A lock on a strap's intervals does not hold for the ECG that comes later, on other times.
            self.aligner, self._clock, self._ever_aligned = Aligner(self.settings.max_lag_s), None, False
            self._began_again = True
        self.plan = plan
        self.evidence = Evidence(plan.device_witnesses.bound(series), plan.reference_witnesses.bound(series))
        self.live.replan([bound(each, series) for each in plan.comparisons])
        if plan.statements and not self._unread_statements:
            self._unread_statements = [Reader(series(node), ()) for node in reversed(plan.statements)]
        # Scores and skins can wait, but a search needs the reference's beats and motion at once.
        prompt = set(plan.reference_witnesses.parts()) - {plan.reference_witnesses.skin}
        self._schedule.needs = [
            Need(
                series(node),
                channels[node.stream.name],
                of_reference,
                0.0 if node in prompt else behind_s(series(node)),
            )
            for of_reference in (False, True)
            for node in plan.nodes(of_reference)
        ]

    def advance(
        self, now: Moment | None, limits: Callable[[], Limits], finishing: bool
    ) -> Iterator[Update | Notice]:
        if self._unread_statements:  # they pair by record, and need no clock
            for text in self.statements.update(
                *(each.take(math.inf).v.tolist() for each in self._unread_statements)
            ):
                yield Notice(text, "warning", self.reference.name, "bad-statement")
        schedule = self._schedule
        if not schedule.needs:
            return
        if not schedule.begun:
            if not schedule.begin(now):
                return
            self.anchor = anchor_by_first_samples(schedule.reference_start - schedule.start, self.plan.clocks)
        end = schedule.end(now)
        while (t := schedule.next(self.plan.has_evidence and not self._ever_aligned)) <= end:
            if not self._ready(t, now):
                break
            chosen = limits()
            unsearched = self.plan.given or not self.plan.has_evidence
            if unsearched and not now and not chosen.start - IDLE_S < t < chosen.end + IDLE_S:
                # Far from the span that was chosen there is nothing to score, and no clock to search for.
                resumes = min(end, chosen.start - IDLE_S) if t < chosen.start else end
                schedule.t = max(t, resumes // TICK_S * TICK_S)
                continue
            yield from self._tick(t, now, chosen, last=False)
        if finishing and end > schedule.t:
            yield from self._tick(end, now, limits(), last=True)
        elif finishing and self._clock:
            self._score(self._clock, now, limits(), last=True)

    def _ready(self, t: float, now: Moment | None) -> bool:
        given, known_s = self.plan.given, self._clock.offset_s if self._clock else None
        offset_s = given.offset_s if given else self.anchor.offset_s if known_s is None else known_s
        reference_t = t + offset_s + REFERENCE_MARGIN_S
        if not now and not given:
            reference_t = max(reference_t, self.aligner.horizon(t, self.anchor.centres))
        # A reference whose stamps run behind the device's is worth waiting for, once that is known.
        return self._schedule.ready(t, reference_t, now, self.settings.max_lag_s if self._ever_aligned else 0)

    def _tick(self, t: float, now: Moment | None, limits: Limits, last: bool) -> Iterator[Update | Notice]:
        if given := self.plan.given:
            clock = TrackEntry(t, "off", given.offset_s if given.basis else None, basis=given.basis)
        else:
            skews = self.device.skew_s, self.reference.skew_s
            if now and not self._ever_aligned and skews[0] is not None and skews[1] is not None:
                apart_s, max_lag_s = skews[1] - skews[0], self.settings.max_lag_s
                self.anchor = anchor_by_arrival(self.anchor, apart_s, self.plan.clocks, max_lag_s)
            clock = self.aligner.advance(t, self.evidence, self.anchor.centres)
            yield from notices.lock_news(self.reference.name, self._clock, clock, t - self._schedule.start)
        self._ever_aligned |= clock.state != "searching"
        self._clock, self._schedule.t = clock, t
        self.track.append(self._as_stamped(clock))
        if last or t % TICK_S == 0:
            self._score(clock, now, limits, last)
            if self._updates:
                self._update = self._report(self.track[-1])
                yield self._update
            self._schedule.skip_idle(now)

    def _shift_s(self, t: float, of_reference: bool) -> float:
        """Gives what has been added to one side's stamps by then, by the streams that are waited for."""
        channels = [need.channel for need in self._schedule.needs if need.of_reference == of_reference]
        return next((jump.total_s for jump in reversed(clock_jumps(channels)) if jump.t < t), 0.0)

    def _as_stamped(self, clock: TrackEntry) -> TrackEntry:
        """Puts the entry back on the devices' own stamps, as they were before any jump was undone."""
        device_s = self._shift_s(clock.t, of_reference=False)
        if clock.offset_s is None:
            return replace(clock, t=clock.t - device_s)
        reference_s = self._shift_s(clock.t + clock.offset_s, of_reference=True)
        return replace(clock, t=clock.t - device_s, offset_s=clock.offset_s + device_s - reference_s)

    def _score(self, clock: TrackEntry, now: Moment | None, limits: Limits, last: bool) -> None:
        searching, schedule = clock.state == "searching", self._schedule
        offset_s = self.anchor.offset_s if searching else clock.offset_s or 0.0
        start = max(schedule.start, schedule.reference_start - offset_s)
        if start <= clock.t:
            known_s = None if searching and self._ever_aligned else offset_s
            self.live.advance(
                Terms(limits, known_s, 0.0), start, clock, self.aligner, self._ever_aligned, last
            )
        if self._updates or now or last:  # live, a row that waited would see late data
            self.live.close()

    def _report(self, clock: TrackEntry) -> Update:
        return view.update(self.device.name, self.plan, self.live.tables, self.statements, clock)

    def view(self) -> PairingView:
        clock, update = self.track[-1] if self.track else None, self._update
        timed = bool(self._schedule.needs)
        if not timed and self.statements.result():
            update = self._report(TrackEntry(0.0, "off", None))
        needs_lock = timed and not self.plan.given and (clock is None or clock.offset_s is None)
        again = self._began_again and not self._ever_aligned
        advice = notices.live_advice(self.plan, self.aligner.at_edge, again) if needs_lock else ""
        return view.pairing_view(self.plan, self.live.tables, clock, update, advice)
