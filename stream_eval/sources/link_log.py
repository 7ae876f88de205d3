"""The log of one link: what was sent, what came and when, fit to go into a bug report as it is.

Only fixed words and counts are written. A notice is logged by its code and an error by its type, because
their texts can quote a message or an address.
"""

import platform
import sys
import time
from collections import Counter, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from stream_eval.events import Chunk, Event, Gap, Notice
from stream_eval.signals import SIGNALS

TOTALS_EVERY_S = 10.0
KEPT_LINES = 300  # This many are kept from the start of the run, and as many from its end.
MAX_LINE_CHARS = 1000
LIBRARIES = ("aiomqtt", "bleak", "brainflow", "bumble", "pylsl")


class LinkLog:
    """Something new gets a line at once. While it goes on happening, it is only counted in the totals."""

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
