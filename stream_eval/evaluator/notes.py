"""Numbers typed as notes are a reference: readings copied from an oximeter or a watch."""

import re
from statistics import median

from stream_eval.events import Chunk, Notice, Settings, Stream, chunk

ENOUGH = 5  # readings with no unit, before their values are taken to show what they are
SPO2_AT_REST = (93, 100)
SPO2_LOWEST_START = 80  # nobody starts a test below this, so lower numbers are a heart rate
HR_RANGE = (25, 250)
_READING = re.compile(r"\s*(\d{1,6}(?:[.,]\d+)?)\s*(%|bpm|)\s*")
_UNITS = {"%": "spo2", "bpm": "hr"}
_RANGES, _LEAPS = {"spo2": (40, 100), "hr": HR_RANGE}, {"spo2": 10, "hr": 40}
_NAMES = {"spo2": "SpO2", "hr": "heart rate"}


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
            if signal := _UNITS.get(found[2], self._bare if self._bare in _NAMES else None):
                events += self._readings(signal, [reading])
            elif self._bare == "auto":
                self._waiting.append(reading)
                events += self._decide() if len(self._waiting) == ENOUGH else []
        return events

    def _readings(self, signal: str, readings: list[tuple[float, float]]) -> list[Chunk | Notice]:
        news = []
        if signal not in self.streams:
            self.streams[signal] = Stream(self._reference, signal, "notes", clock="shared")
            news.append(Notice(f"Read the numbers in the notes as {_NAMES[signal]}, from {self._reference}."))
        (low, high), kept = _RANGES[signal], []
        for t, value in readings:
            if not low <= value <= high:
                news.append(Notice(f"The note {value:g} is no {_NAMES[signal]}, and is left out.", "warning"))
                continue
            if abs(value - (before := self._last.get(signal, value))) > _LEAPS[signal]:
                news.append(
                    Notice(f"The typed readings leap from {before:g} to {value:g}: a typo?", "warning")
                )
            self._last[signal] = value
            kept.append((t, value))
        return [*news, chunk(self.streams[signal], *zip(*kept, strict=True))]

    def _decide(self) -> list[Chunk | Notice]:
        values = [value for _, value in self._waiting]
        usual = median(values)
        if HR_RANGE[0] <= usual <= HR_RANGE[1] and not SPO2_LOWEST_START <= usual <= SPO2_AT_REST[1]:
            self._bare = "hr"
        elif usual >= SPO2_AT_REST[0] and max(values) <= SPO2_AT_REST[1]:
            self._bare = "spo2"
        elif usual < HR_RANGE[0] or usual > HR_RANGE[1]:
            self._waiting = []  # counts of something, such as trials
            return []
        else:
            self._bare, shown = "text", ", ".join(f"{value:g}" for value in values)
            doubt = f"The notes hold numbers ({shown}, ...) that could be SpO2 or heart rate."
            return [Notice(f"{doubt} Score them with --notes spo2 or --notes hr.", "warning")]
        return self._readings(self._bare, self._waiting)
