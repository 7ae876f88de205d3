"""Running jobs on many cores or machines, so that each fails alone."""

import gc
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.heap import use_one_heap

T = TypeVar("T")
OnProgress: TypeAlias = Callable[[str, int, int], None]
"""A function that is told the stage, how many of its jobs are done, and how many it has."""

CONNECT_TIMEOUT_S = 10
WORKERS_TIMEOUT_S = 120  # a cluster may still be starting them
GC_AFTER_OBJECTS = 100_000  # replays make many objects and little cyclic garbage
DIED = "Its worker process died, as when an algorithm exits or crashes, or memory runs out."


@dataclass(frozen=True, slots=True)
class Failure:
    message: str


def attempt(work: Callable[[], T]) -> T | Failure:
    """Whatever a dataset or a user's code raises or prints stays out of the other jobs and off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            return work()
    except (InputError, OSError) as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}")


def _numbered(number: int, work: Callable[..., T], /, *arguments: Any) -> tuple[int, T | Failure]:
    return number, attempt(partial(work, *arguments))


def _start_worker() -> None:
    os.dup2(2, 1)  # what compiled code prints must stay out of a JSON document too
    gc.set_threshold(GC_AFTER_OBJECTS)
    use_one_heap()


def no_progress(stage: str, done: int, total: int) -> None:
    pass


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Shows progress on stderr, if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            (bar.update if done else bar.reset)(task, description=stage, completed=done, total=total)

        yield show


@dataclass(frozen=True, slots=True)
class Workers:
    """Processes that stay alive from job to job, so that each pays for its imports once."""

    count: int = -1
    """The number of processes, or -1 for one on each core."""
    scheduler: str | None = None
    """The address of a Dask cluster to use instead."""
    progress: OnProgress = no_progress

    def __post_init__(self) -> None:
        if self.count < 1 and self.count != -1:
            raise InputError("-j must be at least 1, or -1 for all cores.")

    def each(
        self, stage: str, work: Sequence["partial[T]"], *, isolate: bool = False
    ) -> Iterator[tuple[int, T | Failure]]:
        """Gives the outcomes as they finish, each with its place in `work`.

        A single worker is this process, unless `isolate` says that the work could end its process.
        """
        if not work:
            return
        self.progress(stage, 0, len(work))
        if self.scheduler:
            outcomes = _on_cluster(work, self.scheduler)
        elif isolate or (self.count != 1 and len(work) > 1):
            outcomes = _in_processes(work, self.count)
        else:
            outcomes = ((k, attempt(call)) for k, call in enumerate(work))
        for done, outcome in enumerate(outcomes, 1):
            yield outcome
            self.progress(stage, done, len(work))


def _in_processes(work: Sequence["partial[T]"], count: int) -> Iterator[tuple[int, T | Failure]]:
    waiting = deque(range(len(work)))
    while waiting:
        running: set[int] = set()
        try:
            yield from _dispatch(work, count, waiting, running)
        except BrokenExecutor:
            # A death ends every job under way. Only the one that caused it dies again by itself.
            for k in sorted(running):
                try:
                    yield from _dispatch(work, count, deque([k]), set())
                except BrokenExecutor:
                    yield k, Failure(DIED)
        except pickle.PicklingError as error:
            raise InputError(
                "An algorithm or solver cannot be sent to a worker process. Give it as FILE.py:NAME."
            ) from error


def _dispatch(
    work: Sequence["partial[T]"], count: int, waiting: deque[int], running: set[int]
) -> Iterator[tuple[int, T | Failure]]:
    """Takes jobs from `waiting`, and keeps in `running` those that were taken and have not finished."""
    import joblib

    def calls() -> Iterator[Any]:
        while waiting:
            running.add(k := waiting.popleft())
            # Arguments are passed apart from their function so that joblib sends a large array only once.
            yield joblib.delayed(_numbered)(k, work[k].func, *work[k].args)

    count = joblib.cpu_count() if count == -1 else count
    parallel = joblib.Parallel(
        n_jobs=max(count, 2),  # joblib would run a single worker in this process
        backend="loky",
        initializer=_start_worker,
        pre_dispatch=2 * count if count > 1 else 1,
        batch_size=1,
        return_as="generator_unordered",
    )
    for k, outcome in parallel(calls()):
        running.remove(k)
        yield k, outcome


def _on_cluster(work: Sequence["partial[T]"], address: str) -> Iterator[tuple[int, T | Failure]]:
    """This does not use joblib, which keeps the jobs in this process if the cluster has one core so far."""
    distributed = import_extra("distributed", "dask")
    with _connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=WORKERS_TIMEOUT_S)
        except TimeoutError as error:
            raise InputError(f"The Dask cluster at {address} has no workers. Start one.") from error
        arrays: dict[int, Any] = {}

        def submit(k: int) -> Any:
            """Each array is sent once, however many jobs use it. Dask must not look into the rest."""
            own = {place: each for place, each in enumerate(work[k].args) if isinstance(each, np.ndarray)}
            for each in own.values():
                if id(each) not in arrays:
                    arrays[id(each)] = client.submit(np.asarray, each, pure=False)
            rest = partial(work[k].func, *(None if n in own else x for n, x in enumerate(work[k].args)))
            return client.submit(_with_arrays, rest, {n: arrays[id(x)] for n, x in own.items()}, pure=False)

        places = {submit(k): k for k in range(len(work))}
        suspects = []
        for future in distributed.as_completed(list(places)):
            k = places.pop(future)
            try:
                yield k, future.result()
            except distributed.KilledWorker:
                suspects.append(k)  # Dask blames every job that the dead worker held
        for k in suspects:
            try:
                yield k, submit(k).result()
            except distributed.KilledWorker:
                yield k, Failure(DIED)


def _with_arrays(call: "partial[T]", arrays: dict[int, Any]) -> T | Failure:
    return attempt(partial(call.func, *(arrays.get(k, each) for k, each in enumerate(call.args))))


def _connect(address: str) -> Any:
    try:
        return import_extra("distributed", "dask").Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or leave out --scheduler."
        ) from error
