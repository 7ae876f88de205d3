"""What the engine asks of a sink, and what a sink may ask of the run."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from stream_eval.events import ProcedureMark
from stream_eval.results import Update
from stream_eval.snapshot import Snapshot


class Phase(Enum):
    """Where a run stands in its procedure."""

    FREEFORM = auto()
    """The run has no procedure."""
    CHECKING = auto()
    RUNNING = auto()
    PAUSED = auto()
    FINISHED = auto()


@dataclass(slots=True)
class Status:
    """The state of the run outside the evaluator."""

    title: str = ""
    live: bool = False
    elapsed_s: float = 0.0
    """The time gone by is wall time in a live run, and the data's own time in a replay."""
    progress: float | None = None
    """Progress is the share of the run that is done. It is None if the run's end is not known."""
    recording: str = ""
    """The run is being recorded to this folder. It is empty if the run is not recorded."""
    recording_error: str = ""
    unheard: list[str] = field(default_factory=list)
    """These devices are expected, and have sent nothing so far."""
    attended: bool = False
    """A run is attended if someone can see the dashboard and press its keys."""
    phase: Phase = Phase.FREEFORM
    step_changes: int = 0
    label: str = ""
    prompt: str = ""
    """The prompt is what the procedure asks for now."""
    warning: str = ""
    """The warning is the procedure's advice on safety."""
    cue: str = ""
    """The cue says whether to breathe in or out, in a step of paced breathing."""
    remark: str = ""
    """The remark says how the procedure was fitted to the devices."""
    remaining_s: float | None = None
    """This much time is left in the procedure's step."""


class RunHandle(Protocol):
    @property
    def status(self) -> Status: ...

    def snapshot(self) -> Snapshot: ...

    def note(self, text: str, ago_s: float = 0.0) -> None:
        """Records a note that was typed `ago_s` ago."""

    def label(self, text: str) -> None: ...

    def procedure(self, mark: ProcedureMark) -> None:
        """Records what the operator did. A run that stops before `FINISHED` cannot pass."""

    def stop(self) -> None: ...


class Sink:
    """A sink overrides either method. If it raises, it is dropped with a notice, and the run goes on."""

    shows_scores = True
    """A replay works out running scores only if one of its sinks wants them."""

    def update(self, update: Update) -> None:
        """Takes the scores at the end of each epoch. It must not block."""

    async def run(self, run: RunHandle) -> None:
        """Runs beside the engine and is cancelled after the last update."""
