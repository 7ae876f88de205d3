"""Running scores as JSON lines: one `Update` to a line."""

import asyncio
import sys
from pathlib import Path

import msgspec

from stream_eval.errors import InputError
from stream_eval.results import Update
from stream_eval.sinks.base import Run, Sink


class JsonLines(Sink):
    """Writes to a new file, or to stdout where the path is `-`."""

    def __init__(self, path: Path | str) -> None:
        self._to_stdout = str(path) == "-"
        try:
            self._file = sys.stdout.buffer if self._to_stdout else Path(path).open("xb")  # noqa: SIM115
        except FileExistsError:
            raise InputError(f"{path} exists and is never overwritten. Give another name.") from None

    def update(self, update: Update) -> None:
        self._file.write(msgspec.json.encode(update) + b"\n")
        self._file.flush()

    async def run(self, run: Run) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            if not self._to_stdout:
                self._file.close()
