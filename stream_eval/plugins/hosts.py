"""Where each algorithm runs: one given by name in a process of its own, and a function in this one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, TypeAlias

from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.plugins.loader import Algorithm, Spec, is_built_in, load
from stream_eval.plugins.process import AlgorithmProcess
from stream_eval.plugins.runner import Runner
from stream_eval.plugins.window import lack, missing

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset, Feed

Host: TypeAlias = Runner | AlgorithmProcess


def start(specs: Sequence[Spec], names: Sequence[str]) -> list[Host]:
    """Gives a host for each algorithm but `built-in`. Further names, as of predictions, are passed over."""
    return [_host(spec, name) for spec, name in zip(specs, names, strict=False) if not is_built_in(spec)]


def _host(spec: Spec, name: str) -> Host:
    address = spec.address if isinstance(spec, Algorithm) else spec
    # Another process could not find what a script or a notebook has defined.
    if isinstance(address, str) and address and not address.startswith("__main__:"):
        return AlgorithmProcess(address, name)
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
