"""What each key does, and the line at the foot of the dashboard that is being typed or asked."""

import math
import re
import time
from enum import Enum, auto

from stream_eval.signals import SIGNALS
from stream_eval.sinks.base import Phase, RunHandle, Status
from stream_eval.sinks.procedure import Guide

ENTER, ESCAPE, BACKSPACE, CTRL_C = ("\r", "\n"), "\x1b", ("\x7f", "\b"), "\x03"
MAX_ENTRY_CHARS = 500
SAVED_SHOWN_S = 1.5  # the mark is gone before the next reading is due
_BARE_NUMBER = re.compile(r"\d+([.,]\d+)?")
_READING_UNITS = {"o": SIGNALS["spo2"].unit, "h": SIGNALS["hr"].unit, "n": ""}


class Mode(Enum):
    IDLE = auto()
    NOTE = auto()
    LABEL = auto()
    WHICH_READING = auto()
    STOP = auto()
    SKIP = auto()
    REPEAT = auto()


class Controls:
    def __init__(self, guide: Guide | None = None, ask_about_readings: bool = True) -> None:
        self._guide = guide
        self.mode, self.text, self.last_note = Mode.IDLE, "", ""
        self.other_screen = False
        """This is true if the operator has switched to the scores in the check, or to the traces after it."""
        self._unit: str | None = None if ask_about_readings else ""
        """This unit is added to a bare number. It is None until the operator has been asked."""
        self._typed_at, self._saved_at = 0.0, -math.inf
        self._asked_in_step = 0

    def offered(self, status: Status) -> dict[str, str]:
        """Gives the keys that work now, with what they do."""
        checking = status.phase is Phase.CHECKING
        keys = {"Enter": "start"} if checking else {}
        if status.phase in (Phase.RUNNING, Phase.PAUSED):
            keys |= {"p": "go on" if status.phase is Phase.PAUSED else "pause", "a": "again", "s": "skip"}
        keys |= {"t": "scores" if checking != self.other_screen else "traces", "q": "stop"}
        keys["n"] = "note"
        if not self._guide:
            keys["l"] = "label"
        return keys | ({"r": f"repeat “{self.last_note}”"} if self.last_note else {"0-9": "reading"})

    @property
    def just_saved(self) -> bool:
        return time.monotonic() - self._saved_at < SAVED_SHOWN_S

    def press(self, key: str, run: RunHandle) -> None:
        match self.mode:
            case _ if key == CTRL_C:  # while keys are being read, it comes as a key and not as a signal
                run.stop()
            case Mode.IDLE:
                self._command(key.lower(), run)
            case Mode.NOTE | Mode.LABEL:
                self._edit(key, run)
            case Mode.WHICH_READING:
                self._answer(key.lower(), run)
            case _:
                self._confirm(key.lower(), run)

    def _command(self, key: str, run: RunHandle) -> None:
        guide, phase = self._guide, run.status.phase
        if key.isdecimal():  # a reading is typed with no key before it
            self.mode, self.text = Mode.NOTE, key
        elif key == "r" and self.last_note:
            self._note(self.last_note, run)
        elif key == "t":
            self.other_screen = not self.other_screen
        elif key in ("n", "q"):
            self.mode = Mode.NOTE if key == "n" else Mode.STOP
        elif not guide:
            self.mode = Mode.LABEL if key == "l" else Mode.IDLE
        elif key in ENTER and phase is Phase.CHECKING:
            self.other_screen = False
            guide.start(run)
        elif key == "p":
            guide.toggle_pause(run)
        elif key in ("a", "s") and phase in (Phase.RUNNING, Phase.PAUSED):
            self.mode = Mode.REPEAT if key == "a" else Mode.SKIP
            self._asked_in_step = run.status.step_changes

    def _confirm(self, key: str, run: RunHandle) -> None:
        asked, self.mode = self.mode, Mode.IDLE
        if key != "y":
            return
        if asked is Mode.STOP:
            run.stop()
        # If the step has ended meanwhile, the answer was not about the one that is now under way.
        elif self._guide and run.status.step_changes == self._asked_in_step:
            (self._guide.skip if asked is Mode.SKIP else self._guide.repeat)(run)

    def _edit(self, key: str, run: RunHandle) -> None:
        if key in ENTER:
            mode, text = self.mode, self.text.strip()
            self.mode, self.text = Mode.IDLE, ""
            if mode is Mode.LABEL:
                run.label(text)
            elif self._unit is None and _BARE_NUMBER.fullmatch(text):
                self.mode, self.text, self._typed_at = Mode.WHICH_READING, text, time.monotonic()
            elif text:
                self._note(text, run)
        elif key == ESCAPE:
            self.mode, self.text = Mode.IDLE, ""
        elif key in BACKSPACE:
            self.text = self.text[:-1]
        elif key.isprintable() and len(self.text) < MAX_ENTRY_CHARS:
            self.text += key

    def _answer(self, key: str, run: RunHandle) -> None:
        if key in _READING_UNITS:
            self._unit = _READING_UNITS[key]
            self._note(self.text, run, ago_s=time.monotonic() - self._typed_at)
        if key in (*_READING_UNITS, ESCAPE):
            self.mode, self.text = Mode.IDLE, ""

    def _note(self, text: str, run: RunHandle, ago_s: float = 0.0) -> None:
        """A bare number gets its unit here, since that is how the evaluator knows a reading."""
        self.last_note = f"{text} {self._unit}" if self._unit and _BARE_NUMBER.fullmatch(text) else text
        self._saved_at = time.monotonic()
        run.note(self.last_note, ago_s)
