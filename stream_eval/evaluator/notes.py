"""Numbers typed as notes are a reference: readings copied from an oximeter or a watch."""

import re
from statistics import median

from stream_eval.events import Chunk, Notice, Settings, Stream, chunk
from stream_eval.signals import SIGNALS

ENOUGH = 5  # this many numbers with no unit must come before they are told apart
SPO2_AT_REST = (93, 100)
SPO2_LOWEST_START = 80  # nobody starts a test below this, so lower numbers are a heart rate
TYPO_LEAPS = {"spo2": 10, "hr": 40}  # a typed reading that leaps further may be a typo
_READING = re.compile(r"\s*(\d{1,6}(?:[.,]\d+)?)\s*(%|bpm|)\s*")
_BY_UNIT = {SIGNALS[name].unit: name for name in TYPO_LEAPS}


class NoteReader:
    def __init__(self, settings: Settings) -> None:
        self._reference, self._off = settings.notes_reference, settings.notes == "text"
        self._bare: str = settings.notes  # what a number with no unit is
        self._waiting: list[tuple[float, float]] = []
        self._last: dict[str, float] = {}
        self.streams: dict[str, Stream] = {}

    def push(self, notes: Chunk) -> list[Chunk | Notice]:
        events: list[Chunk | Notice] = []
        for t, text in zip(notes.t.tolist(), notes.v[:, 0], strict=True):
            if self._off or not (found := _READING.fullmatch(str(text).lower())):
                continue
            reading = t, float(found[1].replace(",", "."))
            signal = _BY_UNIT.get(found[2], self._bare)
            if signal in TYPO_LEAPS:
                events += self._readings(signal, [reading])
            elif signal != "text":
                self._waiting.append(reading)
                if len(self._waiting) == ENOUGH:
                    events += self._decide()
        return events

    def _readings(self, signal: str, readings: list[tuple[float, float]]) -> list[Chunk | Notice]:
        news, title, (low, high) = [], SIGNALS[signal].title, SIGNALS[signal].plausible
        if signal not in self.streams:
            self.streams[signal] = Stream(self._reference, signal, "notes", clock="shared")
            text = f"The numbers in the notes are taken as the reference's {title}."
            news.append(Notice(text, code="notes-read"))
        kept = []
        for t, value in readings:
            if not low <= value <= high:
                text = f"The note {value:g} is no {title}, and is left out."
                news.append(Notice(text, "warning", code="note-impossible"))
                continue
            if abs(value - (before := self._last.get(signal, value))) > TYPO_LEAPS[signal]:
                text = f"The typed readings leap from {before:g} to {value:g}: a typo?"
                news.append(Notice(text, "warning", code="note-leap"))
            self._last[signal] = value
            kept.append((t, value))
        return [*news, chunk(self.streams[signal], *zip(*kept, strict=True))]

    def _decide(self) -> list[Chunk | Notice]:
        values = [value for _, value in self._waiting]
        usual, (slowest, fastest) = median(values), SIGNALS["hr"].plausible
        if self._bare == "readings":
            if not slowest <= usual <= fastest:
                self._waiting = []  # counts of something, such as trials
                return []
            if not SPO2_LOWEST_START <= usual <= SPO2_AT_REST[1]:
                self._bare = "hr"
            elif usual >= SPO2_AT_REST[0] and max(values) <= SPO2_AT_REST[1]:
                self._bare = "spo2"
        if self._bare in TYPO_LEAPS:
            return self._readings(self._bare, self._waiting)
        self._bare, shown = "text", ", ".join(f"{value:g}" for value in values)
        text = (
            f"The notes hold numbers ({shown}, ...) with no unit, which are not scored. "
            "If they are readings of a reference, say which with --notes spo2 or --notes hr."
        )
        return [Notice(text, "warning", code="notes-unread")]
