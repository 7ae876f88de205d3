"""Where each algorithm runs: a function in this process, and one given by name in a process of its own.

However that process ends, the run goes on and says so. Pickled events go to its stdin, and pickled outputs
come back on its stdout. `multiprocessing` would not do: it runs a script's main module again, and a pool's
workers may not use it.
"""

import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Cost, Event, Notice
from stream_eval.plugins.loader import Spec, is_built_in, load
from stream_eval.plugins.runner import Runner
from stream_eval.plugins.window import lack, missing, visible

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset, Feed

Host: TypeAlias = "Runner | AlgorithmProcess"

EXIT_S = 2.0  # a process that is done gets this long to close its files
_BROKEN = (EOFError, OSError, ValueError, pickle.UnpicklingError)


def start(specs: Sequence[Spec], names: Sequence[str]) -> list[Host]:
    """Gives a host for each algorithm but `built-in`. Further names, as of predictions, are passed over."""
    return [_host(spec, name) for spec, name in zip(specs, names, strict=False) if not is_built_in(spec)]


def _host(spec: Spec, name: str) -> Host:
    # Another process could not find what a script or a notebook has defined.
    if isinstance(spec, str) and spec and not spec.startswith("__main__:"):
        return AlgorithmProcess(spec, name)
    return Runner(load(spec, name))


def require_signals(hosts: Sequence[Host], dataset: "Dataset", whole: "Callable[[], Dataset]") -> None:
    """Raises `InputError` if the device lacks a signal that an algorithm asks for.

    Reading ends as soon as all are found. `whole` opens the dataset with every signal, for the message.
    """
    found, signals = set[str](), _signals_in(dataset)
    for host in hosts:
        wanted = {name for name in host.signals or () if "." not in name}  # NAME.hr is yet to be made
        while lacking := missing(wanted, found):
            if (signal := next(signals, None)) is None:
                why = lack(dataset.device, lacking, set(_signals_in(whole())))
                raise InputError(f"The algorithm {host.name} cannot run: {why}")
            found.add(signal)


def _signals_in(dataset: "Dataset") -> Iterator[str]:
    """Gives the signal of each chunk of the device under test, reading its files side by side."""

    def signals(feed: "Feed") -> Iterator[str]:
        for stream in (event.stream for event in feed() if isinstance(event, Chunk)):
            if stream.device == dataset.device and not stream.algorithm and stream.signal != "notes":
                yield stream.signal
            elif stream.device != dataset.device and not dataset.recorded and stream.clock != "shared":
                return  # only a journal mixes devices in one feed, and a file that holds both sides

    return filter(None, chain.from_iterable(zip_longest(*map(signals, dataset.feeds))))


class AlgorithmProcess:
    """This stands in for the `Runner` that `_serve` holds. The algorithm loads in the background."""

    def __init__(self, address: str, name: str) -> None:
        self.name, self._device = name, ""
        self._cost = Cost(name, 0.0, 0, 0)
        self._over = False
        self._process = subprocess.Popen(
            # With -P it finds modules just where this process does, and not in the current folder too.
            [sys.executable, "-P", "-m", __name__, address, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # Ctrl-C and a closed terminal are for the engine to handle
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # this does the same on Windows
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._printer = threading.Thread(target=_pass_on, args=(self._process.stderr,), daemon=True)
        self._printer.start()
        self._end = weakref.finalize(self, _end, self._process)

    @cached_property
    def signals(self) -> frozenset[str] | None:
        """Waits until the algorithm is loaded. Raises `InputError` if it cannot be."""
        try:
            answer: frozenset[str] | InputError | None = pickle.load(self._answers)
        except _BROKEN:
            answer = InputError(f"The algorithm {self.name} {self._ending()} while it was being loaded.")
        if isinstance(answer, InputError):
            self._over = True
            self.close(EXIT_S)
            raise answer
        return answer

    def begin(self, device: str, patience_s: float) -> None:
        self._device, self._signals = device, self.signals
        with contextlib.suppress(OSError):  # the first push then reports it
            _send((device, patience_s), self._requests)

    def push(self, events: Sequence[Event]) -> list[Event]:
        seen = visible(events, self._device, self.name, self._signals)
        return self._ask(seen) if seen else []

    def flush(self) -> list[Event]:
        last = self._ask(None)
        self._over = True
        return last

    def close(self, wait_s: float = 0.0) -> None:
        """Ends the process. One that was flushed has `wait_s` to end by itself."""
        if self._over:  # one that is still at work would not end by itself
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(wait_s)
        self._over = True
        self._end()
        self._printer.join(wait_s)

    def _ask(self, request: object) -> list[Event]:
        if self._over:
            return []
        try:
            _send(request, self._requests)
            answer: list[Event] = pickle.load(self._answers)
        except _BROKEN:
            cost = self._cost
            text = f"The algorithm {self.name} {self._ending()}. The run goes on without it."
            return [
                Notice(text, "error", code="algorithm-crashed"),
                Cost(self.name, cost.compute_s, cost.calls + 1, cost.failures + 1, cost.code),
            ]
        self._cost = next((event for event in answer if isinstance(event, Cost)), self._cost)
        return answer

    def _ending(self) -> str:
        self._over = True
        self.close(EXIT_S)
        status = self._process.returncode
        if not 0 <= status < 0xC000_0000:  # from this status on, Windows has ended it for a fault
            return f"crashed ({signal.strsignal(-status) if status < 0 else hex(status)})"
        return f"ended its process, with exit status {status}"


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _pass_on(printed: IO[bytes]) -> None:
    """What the algorithm prints goes to `sys.stderr`, which a notebook shows and the dashboard holds back."""
    with printed:
        for line in printed:
            with contextlib.suppress(OSError, ValueError):  # the terminal may have been closed
                sys.stderr.write(line.decode(errors="replace"))


def _end(process: "subprocess.Popen[Any]") -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):
            pipe.close()


def _serve(address: str, name: str) -> None:
    """Runs in the algorithm's own process."""
    faulthandler.enable()  # shows the line at which compiled code crashed
    # The pipes are moved aside, so that nothing that the algorithm reads or prints can touch them.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError), requests, answers:
        try:
            runner = Runner(load(address, name))
        except (InputError, OSError) as error:
            _send(InputError(str(error)), answers)
            return
        _send(runner.signals, answers)
        runner.begin(*pickle.load(requests))
        while (events := pickle.load(requests)) is not None:
            _send(runner.push(events), answers)
        _send(runner.flush(), answers)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
