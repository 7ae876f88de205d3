"""Numbers typed as notes are a reference: readings copied from an oximeter or a watch."""

import re
from statistics import median

from stream_eval.events import Chunk, Notice, Settings, Stream, chunk

ENOUGH = 5  # readings, before their values are taken to show what they are
SPO2_AT_REST = (93, 100)
SPO2_LOWEST_START = 80  # nobody starts a test below this, so lower numbers are a heart rate
HR_RANGE = (25, 250)
_READING = re.compile(r"\s*(\d{2,3}(?:[.,]\d+)?)\s*(%|bpm)?\s*", re.IGNORECASE)
_NAMES = {"spo2": "SpO2", "hr": "heart rate"}


class NoteReader:
    def __init__(self, settings: Settings) -> None:
        self._reference = settings.notes_reference
        self._signal = None if settings.notes == "auto" else settings.notes
        self._waiting: list[tuple[float, float]] = []
        self._units: set[str] = set()
        self.stream: Stream | None = None

    def push(self, notes: Chunk) -> list[Chunk | Notice]:
        events: list[Chunk | Notice] = []
        for t, text in zip(notes.t.tolist(), notes.v[:, 0], strict=True):
            if self._signal != "text" and (reading := _READING.fullmatch(str(text))):
                self._waiting.append((t, float(reading[1].replace(",", "."))))
                self._units.add((reading[2] or "").lower())
                if self._signal is None and len(self._waiting) == ENOUGH:
                    events += self._decide()
        if self._waiting and self._signal in _NAMES:
            if self.stream is None:
                self.stream = Stream(self._reference, self._signal, clock="shared")
                events.append(
                    Notice(
                        f"Read the numbers in the notes as {_NAMES[self._signal]}, from {self._reference}."
                    )
                )
            events.append(chunk(self.stream, *zip(*self._waiting, strict=True)))
            self._waiting = []
        return events

    def _decide(self) -> list[Notice]:
        values = [value for _, value in self._waiting]
        could_be_hr = HR_RANGE[0] <= median(values) <= HR_RANGE[1]
        if "bpm" in self._units or (
            could_be_hr and not SPO2_LOWEST_START <= median(values) <= SPO2_AT_REST[1]
        ):
            self._signal = "hr"
        elif "%" in self._units or (median(values) >= SPO2_AT_REST[0] and max(values) <= SPO2_AT_REST[1]):
            self._signal = "spo2"
        else:
            self._signal = "text"
            shown = ", ".join(f"{value:g}" for value in values)
            return [
                Notice(
                    f"The notes hold numbers ({shown}, ...) that could be SpO2 or heart rate. "
                    "Score them with --notes spo2 or --notes hr.",
                    "warning",
                )
            ]
        return []
