"""Joins sources to the evaluator and that to sinks. Every event is journalled before it is scored.

Each source, sink and live algorithm is a task on one event loop, and all events pass through `_handle`. A
live run adds a tick of the wall clock five times a second, by which the evaluator knows that time passes.
"""

import asyncio
import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from stream_eval.engine.algorithms import Chain, Worker
from stream_eval.evaluator import Evaluator
from stream_eval.evaluator.core import Output
from stream_eval.events import (
    OPERATOR,
    Chunk,
    Event,
    Mark,
    Notice,
    ProcedureMark,
    Settings,
    Stream,
    Tick,
    chunk,
)
from stream_eval.plugins.hosts import Host, start
from stream_eval.plugins.loader import Spec, names, ranked
from stream_eval.results import Result, RunInfo, StreamSummary, Update
from stream_eval.signals import PROCEDURE, SILENCE_S
from stream_eval.sinks.base import Sink, Status
from stream_eval.snapshot import Snapshot, StreamView
from stream_eval.sources.base import Source

if TYPE_CHECKING:
    from stream_eval.recording.recorder import Recorder

T = TypeVar("T")

TICK_S = 0.2
MAX_BACKLOG_BYTES = 32 << 20  # a replay that is being recorded waits for the disk beyond this
GOODBYE_S = 3.0  # a source, an algorithm or a sink gets this long to wind up


class Engine:
    """One run. `live` runs are timed by the wall clock, outlive whatever fails, and end only when stopped
    or when every source has. It is an error if one of the `expected` devices never sends.

    `hosts` are algorithms that were started beforehand. A recorder must be given the run's `settings`, which
    name the algorithms in order.
    """

    def __init__(
        self,
        settings: Settings,
        sources: Sequence[Source],
        sinks: Sequence[Sink] = (),
        recorder: "Recorder | None" = None,
        live: bool = False,
        *,
        algorithms: Sequence[Spec] = (),
        hosts: Sequence[Host] = (),
        info: RunInfo | None = None,
        status: Status | None = None,
        duration_s: float | None = None,
        expected: Sequence[str] = (),
        timelines: bool = False,
    ) -> None:
        self.status = status or Status()
        self.status.live = live
        self.recorder = recorder
        self._sources, self._sinks = sources, list(sinks)
        self._live, self._duration_s, self._info = live, duration_s, info or RunInfo()
        self.settings = ranked(settings, names(algorithms))
        watched = live or any(sink.shows_scores for sink in sinks)
        self.evaluator = Evaluator(self.settings, tempfile.TemporaryFile, timelines, updates=watched)
        self._timelines = timelines
        self._scoring_error: Notice | None = None
        self.status.unheard = list(dict.fromkeys(expected))
        self.reminders: list[Notice] = []
        """Reminders are shown during the run, but are no part of it or of its recording."""
        self.stopped = False
        self._typed: list[tuple[float, str, str | float]] = []
        self._held: dict[str, StreamView] = {}
        self._stamped: dict[str, float] = {}
        self._wall_minus_monotonic = time.time() - time.monotonic()
        self._hosts = [*hosts, *start(algorithms, names(algorithms))]
        self._workers = [Worker(host, settings.device) for host in self._hosts] if live else []
        self._chain = Chain(self._hosts, settings.device) if self._hosts and not live else None

    def snapshot(self) -> Snapshot:
        snapshot = self.evaluator.snapshot()
        snapshot.streams.extend(self._held.values())
        if self._scoring_error:
            return replace(snapshot, pairings=[], notices=[*snapshot.notices, self._scoring_error])
        return replace(snapshot, notices=[*self.reminders, *snapshot.notices])

    def note(self, text: str, ago_s: float = 0.0) -> None:
        self._typed.append((self._wall() - ago_s, "notes", text))
        for source in self._sources:
            if note := getattr(source, "note", None):
                note(text)

    def label(self, text: str) -> None:
        self.status.label = text
        self._typed.append((self._wall(), "labels", text))

    def procedure(self, mark: ProcedureMark) -> None:
        self._typed.append((self._wall(), PROCEDURE, float(mark)))

    def stop(self) -> None:
        """Ends the run. It may be called from any thread, and from a signal handler."""
        self.stopped = True

    async def run(self) -> Result:
        self.status.recording = str(self.recorder.directory) if self.recorder else ""
        sinks = [asyncio.create_task(self._attend(sink)) for sink in self._sinks]
        workers = [asyncio.create_task(worker.run(self._handle)) for worker in self._workers]
        ticker = [asyncio.create_task(self._tick())] if self._live else []
        pumps = [asyncio.create_task(self._pump(source)) for source in self._sources]
        try:
            pending = set(pumps)
            while pending and not self.stopped:
                done, pending = await asyncio.wait(
                    pending, timeout=TICK_S, return_when=asyncio.FIRST_EXCEPTION
                )
                for task in done:
                    task.result()
            await _cancel([*pumps, *ticker])
            if pending and not self._live:
                text = "The replay was stopped early: the scores are of part of the data."
                self._handle([Notice(text, "warning", code="replay-stopped")])
            await self._wind_up(workers)
            await _cancel(sinks)
            return self._finish()
        finally:
            await _cancel([*pumps, *ticker, *workers, *sinks])
            for host in self._hosts:
                host.close(GOODBYE_S)

    def _wall(self) -> float:
        """Gives Unix time that cannot jump, whatever is done to the computer's clock."""
        return self._wall_minus_monotonic + time.monotonic()

    async def _tick(self) -> None:
        began = self._wall()
        while True:
            self._handle([Tick(self._wall())])
            self._stamp_typed()
            self._look_at_held()
            self.status.elapsed_s = self._wall() - began
            if self._duration_s:
                self.status.progress = self.status.elapsed_s / self._duration_s
                if self.status.progress >= 1:
                    self.stop()
            await asyncio.sleep(TICK_S)

    def _look_at_held(self) -> None:
        """Samples that wait in a source for their times are drawn meanwhile, but not recorded or scored."""
        before, self._held = self._held, {}
        for each in (each for source in self._sources for each in getattr(source, "held", list)()):
            stream, age_s = each.stream, 0.0
            if (last := before.get(stream.name)) and last.summary.end == each.t[-1]:
                age_s = (last.age_s or 0.0) + TICK_S
            summary = StreamSummary(device=stream.device, signal=stream.signal, end=each.t.item(-1))
            self._held[stream.name] = StreamView(
                summary, age_s, age_s > SILENCE_S, None, (each.t, each.v[:, 0])
            )

    def _stamp_typed(self, anyway: bool = False) -> None:
        """What the operator typed goes on the device's clock, so it waits for the device's first data."""
        while self._typed and ((t := self.evaluator.device_time(self._typed[0][0])) is not None or anyway):
            wall, signal, text = self._typed.pop(0)
            # The device's time is known only to a tick, and what seemed to come out of order would be lost.
            self._stamped[signal] = max(wall if t is None else t, self._stamped.get(signal, -math.inf))
            self._handle([chunk(Stream(OPERATOR, signal, clock="shared"), [self._stamped[signal]], [text])])

    async def _pump(self, source: Source) -> None:
        try:
            batches = self._chain.with_outputs(source.events()) if self._chain else source.events()
            async with contextlib.aclosing(batches):
                async for events in batches:
                    self._handle(events)
                    await asyncio.sleep(0)
                    while (recorder := self.recorder) and not self._live and not recorder.error:
                        if recorder.backlog_bytes < MAX_BACKLOG_BYTES:
                            break
                        await asyncio.sleep(0.01)
        except Exception as error:
            if not self._live:
                raise
            self._report(f"A source failed, and the run goes on without it: {error}", "source-failed")

    async def _wind_up(self, workers: list[asyncio.Task[None]]) -> None:
        for source in self._sources:
            if flush := getattr(source, "flush", None):
                try:
                    self._handle(flush())
                except Exception as error:
                    self._report(f"A source's last data could not be read: {error}", "source-failed")
        self._stamp_typed(anyway=True)
        for name in self.status.unheard:
            text = f"Nothing came from {name}. Check that it is sending, and its address."
            self._report(text, "no-data", name)
        if self._chain:
            await self._finish_chain(self._chain)
        for worker in self._workers:
            worker.ending = True
        if workers:
            await asyncio.wait(workers, timeout=GOODBYE_S)
            await _cancel(workers)
        self._score(self.evaluator.drain)

    async def _finish_chain(self, chain: Chain) -> None:
        """A replay's algorithms are waited for however slow they are, unless the user stops the run."""
        finishing = chain.submit([], last=True)
        while not (finishing.done() or self.stopped):
            await asyncio.wait([finishing], timeout=TICK_S)
        try:
            self._handle(await asyncio.wait_for(finishing, GOODBYE_S))
        except TimeoutError:
            for host in self._hosts:
                host.close()
            self._report("An algorithm had not finished when it was stopped.", "algorithm-hung")

    def _handle(self, events: Sequence[Event]) -> None:
        if self.recorder:
            self.recorder.write(events)
            self.status.recording_error = self.recorder.error
        if self.status.unheard:
            heard = {event.stream.device for event in events if isinstance(event, Chunk) and len(event.t)}
            self.status.unheard = [name for name in self.status.unheard if name not in heard]
        for worker in self._workers:
            worker.offer(events)
        self._score(lambda: [out for event in events for out in self.evaluator.push(event)])

    def _report(self, text: str, code: str, device: str = "") -> None:
        self._handle([Notice(text, "error", device, code)])

    def _score(self, work: Callable[[], list[Output]]) -> None:
        if self._scoring_error:
            return
        try:
            outputs = work()
        except Exception as error:
            self._scoring_failed(error)
            return
        for output in outputs:
            if isinstance(output, Mark) and self.recorder:
                self.recorder.write([output])
            elif isinstance(output, Update):
                for sink in self._sinks.copy():
                    with self._outliving(sink):
                        sink.update(output)

    def _scoring_failed(self, error: Exception) -> Notice:
        if not self.recorder:
            raise error
        text = f"Scoring failed ({type(error).__name__}: {error}). The recording is not affected."
        self._scoring_error = Notice(text, "error", code="scoring-failed")
        return self._scoring_error

    @contextlib.contextmanager
    def _outliving(self, sink: Sink) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if sink in self._sinks:
                self._sinks.remove(sink)
            text = f"The output {type(sink).__name__} failed, and was dropped: {error}"
            self._report(text, "output-failed")

    async def _attend(self, sink: Sink) -> None:
        with self._outliving(sink):
            await sink.run(self)

    def _finish(self) -> Result:
        info = self.recorder.info if self.recorder else self._info
        if not (failure := self._scoring_error):
            try:
                return self._with_timelines(replace(self.evaluator.finish(), run=info))
            except Exception as error:
                failure = self._scoring_failed(error)
        return Result(pairings=[], streams=[], notices=[failure], run=info)

    def _with_timelines(self, result: Result) -> Result:
        """Timelines are only for looking at, so the scores stand if they fail, as on a full disk."""
        if self._timelines:
            try:
                result.timelines.extend(self.evaluator.timelines())
            except Exception as error:
                text = f"The report has no timeline ({type(error).__name__}: {error})."
                return replace(result, notices=[*result.notices, Notice(text, "warning", code="no-timeline")])
        return result


async def _cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    """Cancels the tasks. One that will not end, such as a source stuck on a dead link, is left behind."""
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=GOODBYE_S)


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Does what `asyncio.run` does, but on the selector loop, which MQTT needs on Windows."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)
