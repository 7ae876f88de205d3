"""Keeping finished work on disk, so that none is done twice.

Each piece of work has a name, and one file that is replaced when the work is done again. The file starts
with a digest of all that the work depended on, this program's code included, so it cannot be stale. The rest
is MessagePack, which is decoded into a type that the caller names, so loading it runs no code.
"""

import contextlib
import functools
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from stream_eval.streams.series import Hole, Series
from stream_eval.study.catalog import CACHE_TAG
from stream_eval.study.user_code import digest, digest_files
from stream_eval.study.workers import Failure, Workers

T = TypeVar("T")
DIGEST_BYTES = 64
SERIES_FIELDS = ("frontier", "lookahead_s", "rebuilt")
MARKS = {
    CACHE_TAG: "Signature: 8a477f597d28d172789f06886806bc55\n",  # backup tools know this line, and skip it
    ".gitignore": "*\n",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """The place of one piece of work in a cache. With no file, nothing is kept."""

    file: Path | None = None
    key: str = ""

    def recall(self, kind: type[T]) -> T | None:
        """Gives what was kept, if the work was done from the same inputs and its file is undamaged."""
        with contextlib.suppress(OSError, ValueError, TypeError, msgspec.DecodeError):
            stored = self.file.read_bytes() if self.file else b""
            if stored[:DIGEST_BYTES] == self._seal(body := stored[DIGEST_BYTES:]):
                return msgspec.msgpack.decode(body, type=kind, dec_hook=_from_plain)
        return None

    def keep(self, outcome: object) -> None:
        """A cache that cannot be written, as on a full disk, only costs time."""
        if self.file:
            body = msgspec.msgpack.encode(outcome, enc_hook=_as_plain)
            draft = self.file.with_suffix(f".{uuid.uuid4().hex}")
            with contextlib.suppress(OSError):
                try:
                    draft.write_bytes(self._seal(body) + body)
                    draft.replace(self.file)
                finally:
                    draft.unlink(missing_ok=True)

    def _seal(self, body: bytes) -> bytes:
        return digest([self.key.encode(), body]).encode()


@dataclass(frozen=True, slots=True)
class Cache:
    """The cache of `results` is `results.cache`, so that the results can be published without it."""

    out: str | PathLike[str] | None
    """The folder of the results. With none, nothing is kept."""

    def entry(self, name: object, inputs: object = None) -> Entry:
        """Both the name and the inputs need a faithful `repr`."""
        if self.out is None:
            return Entry()
        folder = Path(f"{Path(self.out).resolve()}.cache")
        try:
            if not (folder / CACHE_TAG).exists():
                folder.mkdir(mode=0o700, parents=True)
                for file, text in MARKS.items():
                    (folder / file).write_text(text)
        except OSError:  # its place cannot be written to, or is taken by something of the user's
            return Entry()
        key = digest([ascii((_program(), name, inputs)).encode()])
        return Entry(folder / digest([ascii(name).encode()]), key)


@dataclass(frozen=True, slots=True)
class Job(Generic[T]):
    work: "functools.partial[T]"
    entry: Entry


def run_jobs(
    stage: str,
    jobs: Sequence[Job[T]],
    kind: type[T],
    workers: Workers,
    isolate: bool = False,
    worth_keeping: Callable[[T], bool] = bool,
) -> Iterator[tuple[int, T | Failure, bool]]:
    """Gives each job's place, its outcome, and whether that was recalled. A failure is not kept."""
    left = []
    for k, job in enumerate(jobs):
        if (kept := job.entry.recall(kind)) is None:
            left.append(k)
        else:
            yield k, kept, True
    for place, outcome in workers.each(stage, [jobs[k].work for k in left], isolate=isolate):
        if not isinstance(outcome, Failure) and worth_keeping(outcome):
            jobs[left[place]].entry.keep(outcome)
        yield left[place], outcome, False


def _as_plain(value: Any) -> Any:
    if isinstance(value, Series):
        return value.t, value.v, {name: getattr(value, name) for name in SERIES_FIELDS}, value.holes
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.ravel().tolist() if value.dtype.hasobject else value.tobytes()


def _from_plain(kind: type, stored: Any) -> Any:
    if kind is Series:
        t, v, fields, holes = stored
        series = Series()
        series.extend(_from_plain(np.ndarray, t), _from_plain(np.ndarray, v))
        vars(series).update({name: fields[name] for name in SERIES_FIELDS}, holes=[Hole(*h) for h in holes])
        return series
    dtype, shape, content = stored
    flat = np.array(content, object) if isinstance(content, list) else np.frombuffer(content, dtype)
    return flat.reshape(shape)


@functools.cache
def _program() -> tuple[str, list[str]]:
    """Gives this program's code, and the name and version of everything that is installed."""
    installed = sorted(each.name for folder in sys.path for each in Path(folder).glob("*.dist-info"))
    return digest_files(Path(__file__).parent.parent.rglob("*.py")), installed
