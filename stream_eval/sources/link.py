"""What every live source shares: trying again, telling the operator how it stands, and keeping a log.

A link's `session` connects once and posts events until the connection fails. `Link` runs one session after
another, turns their failures into notices, and hands the events on in batches.
"""

import asyncio
import contextlib
import platform
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from stream_eval.events import Chunk, End, Event, Gap, Mark, Notice, Progress, Stream
from stream_eval.network import retry_delays_s
from stream_eval.signals import SIGNALS

BATCH_S = 0.02  # What arrives within this time is decoded together, and nobody notices the wait.

TOTALS_EVERY_S = 10.0
KEPT_LINES = 300  # This many lines of a log are kept from the start of the run, and as many from its end.
MAX_LINE_CHARS = 1000
LIBRARIES = ("aiomqtt", "bleak", "brainflow", "bumble", "pylsl")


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
    share: "Share | None" = None
    gather_s = BATCH_S
    """A link that polls has gathered its batches already, and sets this to 0."""

    def __init__(self, device: str) -> None:
        self.device, self.log = device, LinkLog(type(self).__name__)
        self.posted: deque[Event] = deque()
        self.silent_since: float | None = None
        """A session that gives up after a silence sets this, since the link was lost when that began."""
        self.why_down = LinkDown("", "")
        """This is the last failure that the operator was told of. Its code is empty while there is none."""
        self._ready = asyncio.Event()
        self._delays_s = retry_delays_s()
        self._is_up = False
        self._lost_at: float | None = None
        self._standing: dict[str, str] = {}  # Each notice that is still true has its code here, by text.

    @abstractmethod
    async def session(self) -> None:
        """Connects, calls `connected`, and posts events. A failure ends it, or raises `LinkDown`."""

    def decode(self) -> list[Event]:
        """A link that decodes in batches gives the events of what has come since the last call."""
        return []

    def finish(self) -> list[Event]:
        """Gives the events that were held back until the end."""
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
        """Posts a notice unless it stands already, and withdraws those whose codes it `ends`."""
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
    """Tells whether this task was cancelled. Libraries can hide that: a client may raise its own error in its
    place, and Python 3.11's `wait_for` swallows a cancellation that comes together with its result.
    """
    task = asyncio.current_task()
    return bool(task and task.cancelling())


class LinkLog:
    """The log of one link: what was sent, what came and when, fit to go into a bug report as it is.

    Only fixed words and counts are written. A notice is logged by its code and an error by its type, because
    their texts can quote a message or an address. Something new gets a line at once. While it goes on
    happening, it is only counted in the totals.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._path: Path | None = None
        self._started = self._totalled = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=KEPT_LINES)
        self._writer = ThreadPoolExecutor(1)  # A slow disk must not hold up the link.
        self._saving: Future[int] = Future()

    def keep_at(self, path: Path) -> None:
        self._path = path
        used = [f"{name} {version(name)}" for name in LIBRARIES if name in sys.modules]
        system = f"{platform.system()} {platform.release()} {platform.machine()}"
        software = [f"stream-eval {version('stream-eval')}", f"Python {platform.python_version()}", *used]
        self._line(f"{self._kind}, {time.strftime('%Y-%m-%d %H:%M:%S%z')}, {system}, {', '.join(software)}")

    def add(self, what: str, count: int = 1) -> None:
        if not count:
            return
        if time.monotonic() - self._totalled >= TOTALS_EVERY_S:
            self._total()
        if what not in self._counts:
            self._line(what)
        self._counts[what] += count

    def add_error(self, what: str, error: BaseException | None) -> None:
        """An error is known by its type, and by the system's, BlueZ's or BrainFlow's code for it."""
        codes = [getattr(error, name, None) for name in ("errno", "winerror", "dbus_error", "exit_code")]
        self.add(
            " ".join(str(each) for each in ("failed:", what, error and type(error).__name__, *codes) if each)
        )

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Chunk | Gap):
                signal = event.stream.signal if event.stream.signal in SIGNALS else "other"
                verb, count = ("lost", event.lost) if isinstance(event, Gap) else ("gave", len(event.t))
                self.add(f"{verb if count else 'announced'} {signal}", count or 1)
            elif isinstance(event, Notice):
                for code in event.withdraws:
                    self.add(f"withdrew {code}")
                if event.text:
                    self.add(f"said {event.code}")

    def close(self) -> None:
        self._total()
        self._writer.shutdown()
        self._path = None

    def _total(self) -> None:
        counts = +self._counts
        self._counts, self._totalled = Counter(dict.fromkeys(counts, 0)), time.monotonic()
        self._line(f"totals: {'; '.join(f'{what} x{n}' for what, n in counts.items()) or 'nothing'}")

    def _line(self, text: str) -> None:
        lines = self._first if len(self._first) < KEPT_LINES else self._last
        lines.append(f"{time.monotonic() - self._started:9.2f} s  {text}"[:MAX_LINE_CHARS])
        if self._path:
            cut = ["(lines are left out here)"] if len(self._last) == KEPT_LINES else []
            self._saving.cancel()
            whole = "\n".join([*self._first, *cut, *self._last, ""])
            self._saving = self._writer.submit(self._path.write_text, whole, "utf-8")


class Share:
    """One of several links to a device. A stream belongs to the first that sends it, so they never mix."""

    def __init__(self, number: int, owners: dict[str, int]) -> None:
        self._number, self._owners = number, owners
        self._renamed: dict[Stream, Stream] = {}

    def kept_apart(self, events: list[Event]) -> list[Event]:
        kept: list[Event] = []
        for event in events:
            if isinstance(event, Chunk | Gap | Progress | End | Mark) and not self._owns(event.stream):
                if event.stream not in self._renamed:
                    kept.append(self._rename(event.stream))
                event = replace(event, stream=self._renamed[event.stream])
            kept.append(event)
        return kept

    def _owns(self, stream: Stream) -> bool:
        return self._owners.setdefault(stream.name, self._number) == self._number

    def _rename(self, stream: Stream) -> Notice:
        part = "_".join(filter(None, (stream.part, f"link{self._number}")))
        renamed = self._renamed[stream] = replace(stream, part=part)
        text = (
            f"Two addresses of {stream.device} send {stream.signal}, so one is kept as {renamed.name}. "
            "If they are two devices, give each a name of its own."
        )
        return Notice(text, "warning", stream.device, "signal-twice")
