"""Running jobs on many cores or machines, so that each fails alone and none is done twice."""

import functools
import hashlib
import importlib.metadata
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

from stream_eval.errors import InputError, import_extra

T = TypeVar("T")
Row: TypeAlias = dict[str, Any]
OnProgress: TypeAlias = Callable[[str, int, int], None]
"""Told the stage, how many of its jobs are done, and how many it has."""

CONNECT_TIMEOUT_S = 10
NUMERIC_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pyriemann")


@dataclass(frozen=True, slots=True)
class Failure:
    message: str


@dataclass(frozen=True, slots=True)
class Job:
    columns: Row
    """What its rows start with, whether it works or fails."""
    work: "functools.partial[list[Row]]"
    inputs: Callable[[], object] | None
    """Everything else that its rows depend on, with a faithful `repr`. None if that cannot be told."""


def attempt(work: Callable[[], T]) -> T | Failure:
    """Whatever a dataset or a user's code raises or prints stays out of the other rows and off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            return work()
    except (InputError, OSError) as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}")


def _numbered(number: int, work: Callable[..., T], /, *arguments: Any) -> tuple[int, T | Failure]:
    return number, attempt(functools.partial(work, *arguments))


class Workers:
    def __init__(self, count: int, scheduler: str | None, cache: Path | None, progress: OnProgress) -> None:
        self._count, self._scheduler, self._cache, self._progress = count, scheduler, cache, progress
        self.reused = 0

    def each(self, stage: str, work: Sequence["functools.partial[T]"]) -> Iterator[tuple[int, T | Failure]]:
        """Outcomes as they finish, each with its place in `work`."""
        if not work:
            return
        joblib = import_extra("joblib", "bench")
        self._progress(stage, 0, len(work))
        # Arguments are passed apart from their function so that joblib sends a large array only once.
        calls = (joblib.delayed(_numbered)(k, call.func, *call.args) for k, call in enumerate(work))
        with self._backend(joblib):
            for done, outcome in enumerate(joblib.Parallel(return_as="generator_unordered")(calls), 1):
                yield outcome
                self._progress(stage, done, len(work))

    def rows(self, stage: str, jobs: Sequence[Job]) -> list[Row]:
        """In the order of `jobs`. A failure is never kept, so the next run tries it again."""
        files = [self._file(job) for job in jobs]
        found = {k: rows for k, file in enumerate(files) if file and (rows := _recall(file))}
        self.reused += sum(map(len, found.values()))
        left = [k for k in range(len(jobs)) if k not in found]
        for place, outcome in self.each(stage, [jobs[k].work for k in left]):
            k = left[place]
            found[k] = [{"error": outcome.message}] if isinstance(outcome, Failure) else outcome
            if (file := files[k]) and not isinstance(outcome, Failure):
                draft = file.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_bytes(msgspec.json.encode(outcome))
                draft.replace(file)
        return [job.columns | row for k, job in enumerate(jobs) for row in found[k]]

    def _file(self, job: Job) -> Path | None:
        if self._cache is None or job.inputs is None or isinstance(inputs := attempt(job.inputs), Failure):
            return None
        return self._cache / f"{digest([repr((_program(), job.columns, inputs)).encode()])}.json"

    @contextmanager
    def _backend(self, joblib: Any) -> Iterator[None]:
        with ExitStack() as stack:
            if self._scheduler:
                stack.enter_context(self._connect(self._scheduler))
            backend = "dask" if self._scheduler else "loky"
            stack.enter_context(
                joblib.parallel_config(backend, n_jobs=-1 if self._scheduler else self._count)
            )
            try:
                yield
            except (BrokenExecutor, TimeoutError) as error:
                raise InputError(
                    f"The workers stopped: {error}\nIf memory ran out, lower -j. With --out, the same "
                    "command goes on from where this one stopped."
                ) from error

    @staticmethod
    def _connect(address: str) -> Any:
        try:
            return import_extra("distributed", "dask").Client(address, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start one, or leave out --scheduler."
            ) from error


def _recall(file: Path) -> list[Row]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Row])
    except (FileNotFoundError, msgspec.DecodeError):
        return []


def digest(parts: Iterable[Any]) -> str:
    """Of bytes or contiguous arrays."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def digest_files(paths: Iterable[Path]) -> str:
    def parts() -> Iterator[bytes]:
        for path in sorted(paths):
            with path.open("rb") as file:
                yield path.name.encode(errors="replace") + hashlib.file_digest(file, "sha256").digest()

    return digest(parts())


@functools.cache
def _program() -> tuple[str, list[tuple[str, str]]]:
    """This program's code and its libraries' versions: rows made by any other are not reused."""
    versions = [
        (name, found.version)
        for name in NUMERIC_LIBRARIES
        for found in importlib.metadata.distributions(name=name)
    ]
    return digest_files(Path(__file__).parent.parent.rglob("*.py")), versions
