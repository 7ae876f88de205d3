"""Users' algorithms beside the event loop: a replay waits for them, and a live run never does."""

import asyncio
import contextlib
import math
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeAlias

from stream_eval.events import Chunk, Event, Notice, Progress
from stream_eval.plugins.hosts import Host

Batches: TypeAlias = AsyncGenerator[Sequence[Event], None]

BATCH_S = 0.1  # a live algorithm is given what has come this often
PATIENCE_S = 1.0  # after computing for this long at a stretch, a live algorithm skips to the newest window
HUNG_S = 120.0  # a live algorithm that takes this long is given up, and its backlog with it


def _in_thread(work: Callable[[], list[Event]]) -> "asyncio.Future[list[Event]]":
    """Works on a daemon thread. A pool's thread would keep the program from ending if an algorithm hung."""
    future: Future[list[Event]] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name="algorithm", daemon=True).start()
    return asyncio.wrap_future(future)


class Chain:
    """The algorithms of a replay. Each sees the outputs of those before it."""

    def __init__(self, hosts: Sequence[Host], device: str) -> None:
        self._hosts = hosts
        self._turn = threading.Lock()
        for host in hosts:
            host.begin(device, math.inf)

    async def with_outputs(self, batches: Batches) -> Batches:
        """The algorithms work on one batch while the batch before it is being scored."""
        ready: list[Event] = []
        async with contextlib.aclosing(batches):
            working = None
            async for events in batches:
                if working:
                    ready = await working
                working = self.submit(events)
                yield ready
            if working:
                yield await working

    def submit(self, events: Sequence[Event], last: bool = False) -> "asyncio.Future[list[Event]]":
        """Gives the outputs and then the events. After the `last`, each algorithm adds what it holds."""

        def push() -> list[Event]:
            made: list[Event] = []
            with self._turn:
                for host in self._hosts:
                    made += [*host.push([*events, *made]), *(host.flush() if last else ())]
            # Outputs go first, so that the evaluator knows of their streams before it scores this time.
            return [*made, *events]

        return _in_thread(push)


class Worker:
    """One algorithm of a live run, which works through what has come at its own pace."""

    def __init__(self, host: Host, device: str) -> None:
        self._host, self._device = host, device
        self._waiting: list[Event] = []
        self.ending = self._over = False
        host.begin(device, PATIENCE_S)

    def offer(self, events: Sequence[Event]) -> None:
        if not self._over:
            self._waiting += [
                e for e in events if isinstance(e, Chunk | Progress) and e.stream.device == self._device
            ]

    async def run(self, deliver: Callable[[Sequence[Event]], None]) -> None:
        """Works until `ending` is set. Then its last output is delivered, unless this is cancelled first."""
        name, last = self._host.name, False
        try:
            while not last:
                await asyncio.sleep(BATCH_S)
                last, events, self._waiting = self.ending, self._waiting, []
                deliver(await asyncio.wait_for(_in_thread(partial(self._host.push, events)), HUNG_S))
            deliver(await _in_thread(self._host.flush))
        except TimeoutError:
            self._host.close()
            text = f"The algorithm {name} hung. The run goes on without it."
            deliver([Notice(text, "error", code="algorithm-hung")])
        except asyncio.CancelledError:
            self._host.close()
            text = f"The algorithm {name} had not finished when the run ended."
            deliver([Notice(text, "warning", code="algorithm-unfinished")])
            raise
        finally:
            self._over, self._waiting = True, []
