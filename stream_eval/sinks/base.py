"""What the engine asks of a sink, and what a sink may ask of the run."""

from dataclasses import dataclass
from typing import Protocol

from stream_eval.results import Snapshot, Update


@dataclass(slots=True)
class Status:
    """The state of the run outside the evaluator."""

    title: str = ""
    live: bool = False
    elapsed_s: float = 0.0
    """Wall time of a live run; time in the data of a replay."""
    progress: float | None = None
    """Share done, where the end is known."""
    recording: str = ""
    """The folder being recorded to, if any."""
    recording_error: str = ""
    label: str = ""
    prompt: str = ""
    """What the procedure asks for now."""
    warning: str = ""
    """The procedure's safety warning."""
    missing: str = ""
    """Says which devices have sent nothing so far."""
    remaining_s: float | None = None
    """Time left in the procedure's step."""


class Run(Protocol):
    @property
    def status(self) -> Status: ...

    def snapshot(self) -> Snapshot: ...

    def note(self, text: str) -> None: ...

    def label(self, text: str) -> None: ...

    def procedure(self, finished: bool) -> None:
        """Called as one starts and as it ends. A run that stops in between gets no verdict."""

    def stop(self) -> None: ...


class Sink:
    """Override either method. A sink that raises is dropped with a notice; the run goes on."""

    def update(self, update: Update) -> None:
        """Called at the end of each epoch. It must not block."""

    async def run(self, run: Run) -> None:
        """Runs beside the engine and is cancelled after the last update."""
