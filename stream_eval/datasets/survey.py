"""Reads a whole dataset without scoring it, to say what it holds and to export it as clean CSV files."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from stream_eval.datasets.dataset import Dataset, Feed
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Gap, Notice, Stream
from stream_eval.recording.signal_files import Names
from stream_eval.results import StreamSummary
from stream_eval.streams.intake import Intake, losses
from stream_eval.text import cell, file_name, printable

READERS = 4  # so many files are read at a time; inflating and parsing let other threads run

Survey = tuple[list[StreamSummary], list[Notice]]
TIME = "timestamp"


class Export:
    """Writes files that can be read back as they are: a time column, then values named with their unit."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"--export {folder}: it exists, and nothing is overwritten. Give a new or empty folder."
            )
        self.paths: dict[Stream, Path] = {}
        self._folder, self._names = folder, Names()

    def write(self, samples: Chunk) -> None:
        stream = samples.stream
        if not len(samples.t):
            return
        if new := stream not in self.paths:
            folder = self._folder / f"{file_name(stream.device)}-data"
            folder.mkdir(parents=True, exist_ok=True)
            name = file_name(stream.name.replace("/", "_"))
            self.paths[stream] = folder / f"{self._names.new(name)}.csv"
        columns = {TIME: pl.Series(samples.t.round(6))}
        for title, values in zip(_titles(stream, samples.v.shape[1]), samples.v.T, strict=True):
            is_text = values.dtype == object
            columns[title] = pl.Series([cell(printable(text)) for text in values] if is_text else values)
        with self.paths[stream].open("xb" if new else "ab") as file:
            pl.DataFrame(columns).write_csv(file, include_header=new)


def _titles(stream: Stream, width: int) -> list[str]:
    labels = stream.channels if len(stream.channels) == width else range(width)
    channels = [stream.part] if width == 1 else labels
    names, unit = Names(TIME), f" [{stream.unit}]" if stream.unit else ""
    return [names.new(cell(printable(f"{stream.signal} {channel}".strip() + unit))) for channel in channels]


def survey(dataset: Dataset, export: Export | None = None) -> Survey:
    """Summarise each stream as the evaluator would take it in, the device's first, with the notices."""
    stop = threading.Event()
    # An export is written by one reader, so that its files get the same names every time.
    with ThreadPoolExecutor(1 if export else READERS) as pool:
        try:
            parts = list(pool.map(lambda feed: _of_feed(feed, export, stop), dataset.feeds))
        finally:
            stop.set()
    summaries = [summary for found, _ in parts for summary in found]
    summaries.sort(key=lambda each: (each.device != dataset.device, each.device))
    return summaries, [*dataset.notices, *(notice for _, said in parts for notice in said)]


def _of_feed(feed: Feed, export: Export | None, stop: threading.Event) -> Survey:
    intakes: dict[Stream, Intake] = {}
    notices: list[Notice] = []
    write = export.write if export else lambda samples: None
    for event in feed():
        if stop.is_set():
            break
        if isinstance(event, Chunk | Gap) and event.stream not in intakes:
            intakes[event.stream] = Intake(event.stream)
        if isinstance(event, Chunk):
            write(intakes[event.stream].push(event))
        elif isinstance(event, Gap):
            intakes[event.stream].told_lost += event.lost
        elif isinstance(event, Notice):
            event.withdraw_from(notices, but="link-lost")
            notices += [event] if event.text else []
    for intake in intakes.values():
        write(intake.flush())
    notices += losses(list(intakes.values()))
    return [intake.summary() for intake in intakes.values()], notices
