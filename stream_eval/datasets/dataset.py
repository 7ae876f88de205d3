"""A dataset, opened: who recorded it, and its events, ready to stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from stream_eval.errors import InputError
from stream_eval.events import Event, Notice, Settings
from stream_eval.formats.base import Inference
from stream_eval.results import RunInfo

Feed: TypeAlias = Callable[[], Iterator[Event]]
"""A feed reads one file, or the files of one split recording, block by block, perhaps on its own thread. Each
stream comes from one feed only. It is in time order, except for wrong stamps, which the intake judges."""


@dataclass(frozen=True, slots=True)
class ReadOptions:
    device: str | None = None
    """This names the device under test, where the dataset leaves doubt."""
    timezone: str | None = None
    """Times that name no zone are in this IANA zone."""
    signals: frozenset[str] | None = None
    """Raw sensor signals outside this set are read only if two devices have them. None reads everything."""
    whole_device: bool = False
    """Every signal of the device under test is read, whatever `signals` says."""
    first_eeg_channel: bool = False
    """Only the first channel of a table's EEG is parsed, which is enough to count and time it."""
    packets: bool = False
    """The feeds also give raw EmotiBit lines, as `Packets`."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """These are the `--read KEY=VALUE` answers to what a file leaves ambiguous."""
    reference: str | None = None
    """This names the only reference. Without it, every device but the one under test is a reference."""

    def told(self, key: str) -> str | None:
        """Give the `--read` answer to a question that is about the whole dataset."""
        return next((value.lower() for name, value in self.hints.items() if name.lower() == key), None)


def answers(read: Iterable[str]) -> dict[str, str]:
    """Turn `--read` answers into the `hints` of `ReadOptions`."""
    hints = {}
    for answer in read:
        key, _, value = map(str.strip, answer.rpartition("="))
        if not key or not value:
            raise InputError(f"--read {answer}: expected KEY=VALUE, such as --read pulse=hr.")
        hints[key] = value
    return hints


@dataclass(frozen=True, slots=True)
class Dataset:
    device: str
    references: tuple[str, ...]
    feeds: tuple[Feed, ...]
    progress: Callable[[], float]
    """This gives the share of the dataset that has been read so far."""
    info: RunInfo = field(default_factory=RunInfo)
    notices: tuple[Notice, ...] = ()
    named_reference: str = ""
    """The release's name mentions this reference."""
    recorded: Settings | None = None
    """Only a journal has settings. Its one feed is the run's events in the order of their arrival."""
    inferences: tuple[tuple[str, Inference], ...] = ()
    """Each inference comes with the name of the file that it is about."""
