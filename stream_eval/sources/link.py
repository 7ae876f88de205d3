"""What every live source shares: trying again, telling the operator how it stands, and keeping a log."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Literal

from stream_eval.events import Event, Notice
from stream_eval.network.retry import retry_delays_s
from stream_eval.sources.joined import Share
from stream_eval.sources.link_log import LinkLog

BATCH_S = 0.02  # What arrives within this time is decoded together, and nobody notices the wait.


class LinkDown(Exception):
    """A failure that may pass. Its text gives the cause and the way out, and must hold no address."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass(frozen=True, slots=True)
class Sighting:
    """A device that a search found. Its `name` is its kind, which unlike its `title` may be published."""

    name: str
    title: str
    address: str
    problem: str = ""


class Link(ABC):
    """A source that keeps one connection up. Messages name the device, never where it is."""

    simulated = False
    share: Share | None = None
    gather_s = BATCH_S
    """A link that polls has gathered its batches already, and sets this to 0."""

    def __init__(self, device: str) -> None:
        self.device, self.log = device, LinkLog(type(self).__name__)
        self.posted: deque[Event] = deque()
        self.silent_since: float | None = None
        """A session that gives up after a silence sets this, since the link was lost when that began."""
        self.why_down = LinkDown("", "")
        """The failure that was last told. Its code is empty while there is none."""
        self._ready = asyncio.Event()
        self._delays_s = retry_delays_s()
        self._is_up = False
        self._lost_at: float | None = None
        self._standing: dict[str, str] = {}  # It has the code of each text that is still true.

    @abstractmethod
    async def session(self) -> None:
        """Connect, call `connected`, and post events. It returns or raises `LinkDown` when the link fails."""

    def decode(self) -> list[Event]:
        """A link that decodes in batches gives the events of what has come since the last call."""
        return []

    def finish(self) -> list[Event]:
        """The events that were held back until the end."""
        return []

    def wake(self) -> None:
        """Says that there is something to `decode`."""
        self._ready.set()

    def post(self, events: Sequence[Event]) -> None:
        self.posted += events
        self.wake()

    def tell(
        self, code: str, text: str, level: Literal["info", "warning", "error"] = "warning", *ends: str
    ) -> None:
        """Says it unless it stands already, and withdraws what was said under the codes that it `ends`."""
        if text not in self._standing:
            self.withdraw(*ends)
            self._standing[text] = code
            self.post([Notice(text, level, self.device, code)])

    def withdraw(self, *codes: str) -> None:
        if ended := [
            self._standing.pop(text) for text, code in list(self._standing.items()) if code in codes
        ]:
            self.post([Notice("", device=self.device, withdraws=tuple(ended))])

    def connected(self, through: str) -> None:
        again = "" if self._lost_at is None else f" again after {time.monotonic() - self._lost_at:.0f} s"
        self._is_up, self._delays_s, self.silent_since = True, retry_delays_s(), None
        self.withdraw("link-lost", self.why_down.code)
        self.why_down = LinkDown("", "")
        self.post([Notice(f"Listening to {self.device} {through}{again}.", "info", self.device, "link-up")])

    async def events(self) -> AsyncGenerator[Sequence[Event], None]:
        keeping = asyncio.create_task(self._keep_up())
        keeping.add_done_callback(lambda _: self.wake())
        try:
            while not keeping.done():
                await self._ready.wait()
                await asyncio.sleep(self.gather_s)
                self._ready.clear()
                if events := self._with_posted(self.decode()):
                    yield events
        finally:
            self.log.add("stopping")
            keeping.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await keeping

    def flush(self) -> list[Event]:
        with contextlib.closing(self.log):
            return self._with_posted(self.decode() + self.finish())

    def _with_posted(self, decoded: list[Event]) -> list[Event]:
        events = [*(self.posted.popleft() for _ in range(len(self.posted))), *decoded]
        self.log.add_events(events)
        return self.share.kept_apart(events) if self.share else events

    async def _keep_up(self) -> None:
        while True:
            failure = None
            try:
                await self.session()
            except LinkDown as error:
                failure = error
                self.log.add_error(error.code, error.__cause__)
            except Exception as error:
                # A driver's surprise must not end the recording, and its text may hold an address.
                failure = LinkDown("link-fault", f"its driver failed ({type(error).__name__}).")
                self.log.add_error(failure.code, error)
            if is_stopping():
                return
            if self._is_up:
                self._is_up, self._lost_at = False, self.silent_since or time.monotonic()
                self.tell("link-lost", f"Lost the link to {self.device}. Trying again.")
            elif failure:
                text = f"Cannot use {self.device}: {failure} Trying again."
                self.tell(failure.code, text, "warning", self.why_down.code)
                self.why_down = failure
            await asyncio.sleep(next(self._delays_s))


def is_stopping() -> bool:
    """Whether this task was cancelled. Libraries can hide that: a client may raise its own error in place of
    the cancellation, and Python 3.11's `wait_for` swallows one that comes together with its result.
    """
    task = asyncio.current_task()
    return bool(task and task.cancelling())
