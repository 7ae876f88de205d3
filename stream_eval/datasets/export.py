"""One clean CSV file for each stream."""

from pathlib import Path

import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Stream
from stream_eval.recording.signal_files import Names
from stream_eval.text import cell, file_name, printable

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
            columns[title] = pl.Series(
                [cell(printable(text)) for text in values] if values.dtype == object else values
            )
        with self.paths[stream].open("xb" if new else "ab") as file:
            pl.DataFrame(columns).write_csv(file, include_header=new)


def _titles(stream: Stream, width: int) -> list[str]:
    channels = (
        [stream.part] if width == 1 else stream.channels if len(stream.channels) == width else range(width)
    )
    names, unit = Names(TIME), f" [{stream.unit}]" if stream.unit else ""
    return [names.new(cell(printable(f"{stream.signal} {channel}".strip() + unit))) for channel in channels]
