"""Reads a whole dataset without scoring it, to say what it holds."""

import threading
from concurrent.futures import ThreadPoolExecutor

from stream_eval.datasets.dataset import Dataset, Feed
from stream_eval.datasets.export import Export
from stream_eval.events import Chunk, Gap, Notice, Stream
from stream_eval.results import StreamSummary
from stream_eval.streams.intake import Intake

READERS = 4  # files at a time; inflating and parsing let other threads run

Survey = tuple[list[StreamSummary], list[Notice]]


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
            intakes[event.stream].lost += event.lost
        elif isinstance(event, Notice):
            event.withdraw_from(notices, but="link-lost")
            notices += [event] if event.text else []
    for stream, intake in intakes.items():
        write(intake.flush())
        if dropped := intake.late + intake.unusable:
            text = (
                f"{stream.name}: left out {dropped:,} sample(s) with no value, or with a time out of place."
            )
            notices.append(Notice(text, device=stream.device, code="rows-left-out"))
    return [intake.summary() for intake in intakes.values()], notices
