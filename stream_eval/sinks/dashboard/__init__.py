"""Watching a run. Rich and the plots load only where there is a terminal to draw on."""

import asyncio
import os
import sys
from typing import TYPE_CHECKING

from stream_eval.sinks.base import RunHandle, Sink
from stream_eval.sinks.status_lines import print_status_lines

if TYPE_CHECKING:
    from stream_eval.sinks.dashboard.controls import Controls

if sys.platform == "win32":
    from stream_eval.sinks.dashboard import windows


def _has_screen() -> bool:
    if sys.platform == "win32":
        return windows.mode(sys.stderr) is not None
    return sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def _has_keyboard() -> bool:
    """A job in the background has no keyboard: touching the terminal would suspend it."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    if sys.platform == "win32":
        return windows.mode(sys.stdin) is not None
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) in (0, os.getpgrp())
    except OSError:  # it is not the controlling terminal, so there is no job control
        return True


class Display(Sink):
    """Shows the dashboard on a terminal, and status lines elsewhere or once it has failed, on stderr.

    With `controls`, the operator can type notes, lead a procedure and stop the run.
    """

    def __init__(self, controls: "Controls | None" = None) -> None:
        self._controls = controls

    async def run(self, run: RunHandle) -> None:
        news = []
        try:
            if _has_screen():
                from stream_eval.sinks.dashboard.screen import Dashboard

                run.status.attended = self._controls is not None and _has_keyboard()
                await Dashboard(run, self._controls if run.status.attended else None).show()
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                return  # the run is over, and its terminal may have been closed
            news.append(
                f"WARNING: The dashboard failed ({type(error).__name__}: {error}). "
                "The run goes on with status lines and no keys. Ctrl-C stops it."
            )
        run.status.attended = False
        await print_status_lines(run, news)
