"""The dashboard's hold on the terminal: frames, keys, and whatever else wants to print."""

import asyncio
import contextlib
import io
import itertools
import logging
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from prompt_toolkit.input import create_input
from prompt_toolkit.keys import Keys
from rich.console import Console

from stream_eval.events import Notice
from stream_eval.sinks.base import RunHandle
from stream_eval.sinks.checks import Bell
from stream_eval.sinks.dashboard.controls import Controls
from stream_eval.sinks.dashboard.draw import Lines
from stream_eval.sinks.dashboard.view import frame, shows_traces
from stream_eval.text import printable

if sys.platform == "win32":
    from stream_eval.sinks.dashboard import windows

FRAME_S = 0.5  # the countdown shows whole seconds
TRACE_FRAME_S = 0.33  # quick enough to see what pressing on an electrode does
REPAINT_FRAMES = 6  # compiled libraries print past Python; a full repaint wipes that away
KEPT_LINES = 200


class Stray(io.TextIOBase):
    """This file keeps the last lines that libraries and algorithms printed or logged."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._open = False

    def write(self, text: str) -> int:
        for piece in text.splitlines(keepends=True):
            start = self.lines.pop()[:1000] if self._open else ""
            self.lines.append(start + printable(piece.rstrip("\r\n")))
            self._open = not piece.endswith("\n")
        return len(text)


@contextlib.contextmanager
def diverted(stray: Stray) -> Iterator[None]:
    """Keeps prints, warnings and log records off the screen, and prints them afterwards."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = {
        handler: handler.stream
        for logger in loggers
        for handler in getattr(logger, "handlers", ())
        if isinstance(handler, logging.StreamHandler) and handler.stream in (sys.stdout, sys.stderr)
    }
    for handler in handlers:
        handler.setStream(stray)
    try:
        with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
            yield
    finally:
        for handler, stream in handlers.items():
            handler.setStream(stream)
        for line in stray.lines:
            print(line, file=sys.stderr)


class Dashboard:
    """The dashboard holds the terminal while a run goes on. With no `controls`, it takes no keys."""

    def __init__(self, run: RunHandle, controls: Controls | None) -> None:
        self._run, self._controls, self._bell, self._pressed = run, controls, Bell(), asyncio.Event()
        if sys.platform == "win32":
            self._console = windows.console()
        else:
            self._console = Console(file=sys.stderr)

    async def show(self) -> None:
        """Goes on until it is cancelled, or drawing or reading keys fails. The terminal is then put back."""
        with diverted(stray := Stray()), self._console.screen():
            tasks = [asyncio.create_task(self._listen(self._controls))] if self._controls else []
            tasks.append(asyncio.create_task(self._draw(stray)))
            try:
                await asyncio.gather(*tasks)
            finally:
                await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)
                if self._bell.is_due(self._run.status, self._run.snapshot()):  # the last step has ended
                    self._console.bell()

    async def _listen(self, controls: Controls) -> None:
        keyboard, ready = create_input(), asyncio.Event()
        with keyboard.raw_mode(), keyboard.attach(ready.set):
            while not keyboard.closed:
                await ready.wait()
                ready.clear()
                for press in keyboard.read_keys() + keyboard.flush_keys():
                    # Arrow and function keys come as several characters, none of which was typed.
                    if len(press.data) == 1 or press.key is Keys.BracketedPaste:
                        for key in press.data:
                            controls.press(key, self._run)
                        self._pressed.set()
        raise EOFError("the terminal was closed")

    async def _draw(self, stray: Stray) -> None:
        shown: Lines = []
        # A terminal can block, as on a slow link. That costs frames, and must not hold up the run.
        with ThreadPoolExecutor(1) as painter:
            for count in itertools.count():
                self._pressed.clear()
                status, snapshot = self._run.status, self._run.snapshot()
                printed = [Notice(line, code="printed") for line in list(stray.lines)[-1:]]
                lines = frame(self._console, status, snapshot, self._controls, printed)
                if self._bell.is_due(status, snapshot):
                    painter.submit(self._console.bell)
                await asyncio.wrap_future(
                    painter.submit(self._paint, lines, shown if count % REPAINT_FRAMES else [])
                )
                shown = lines
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        TRACE_FRAME_S if shows_traces(status, self._controls) else FRAME_S
                    ):
                        await self._pressed.wait()

    def _paint(self, lines: Lines, shown: Lines) -> None:
        with self._console:  # the rows that changed go out in one write
            for y, line in enumerate(lines):
                if len(shown) != len(lines) or line != shown[y]:
                    self._console.update_screen_lines([line], 0, y)
