"""Leads the operator from the check through a procedure's steps, and records them as labels and marks."""

import asyncio
import time
from collections.abc import Callable

from stream_eval.datasets.procedures import Procedure, ProcedureStep, without_taps
from stream_eval.events import ProcedureMark
from stream_eval.reports import wording as w
from stream_eval.sinks import checks
from stream_eval.sinks.base import Phase, RunHandle, Sink

COUNTDOWN_S = 0.1
NOTICE_S = 10.0  # the wearer has this long to get ready for the next step
SETTLE_S = 2.0  # a device's streams start one after another
ACCELEROMETER_WAIT_S = 10.0  # an accelerometer that nothing has announced may still turn up


class Guide(Sink):
    """If the run is attended, the steps wait for `start`. Otherwise they start once every device flows."""

    def __init__(self, procedure: Procedure, clock: Callable[[], float] = time.monotonic) -> None:
        self._procedure, self._clock = procedure, clock
        self._steps, self._steps_without_taps = procedure.steps, without_taps(procedure).steps
        self._index = 0
        self._end = 0.0
        """This is when the step ends. Each end follows from the one before, so that delays never add up."""
        self._paused_at = 0.0
        self._flowing_since: float | None = None

    async def run(self, run: RunHandle) -> None:
        self.open(run)
        while run.status.phase is not Phase.FINISHED:
            await asyncio.sleep(COUNTDOWN_S)
            self.advance(run)

    def open(self, run: RunHandle) -> None:
        run.status.phase, run.status.warning = Phase.CHECKING, self._procedure.warning
        # The check is recorded as a pause, or a run that ended in it would look like a whole procedure.
        run.procedure(ProcedureMark.STARTED)
        run.procedure(ProcedureMark.PAUSED)
        self._check(run)

    def advance(self, run: RunHandle) -> None:
        """Catches up with the clock."""
        if run.status.phase is Phase.PAUSED and not run.status.attended:  # nobody can end the pause now
            self.toggle_pause(run)
        if run.status.phase is Phase.CHECKING:
            self._check(run)
        while run.status.phase is Phase.RUNNING and self._clock() >= self._end:
            self._enter(run, self._index + 1, self._end)
        self._show(run)

    def start(self, run: RunHandle) -> None:
        if run.status.phase is Phase.CHECKING:
            self._plan(run)
            run.procedure(ProcedureMark.RESUMED)
            run.procedure(ProcedureMark.STARTED)  # the last such mark is where scoring begins
            self._enter(run, 0, self._clock())

    def toggle_pause(self, run: RunHandle) -> None:
        if run.status.phase is Phase.RUNNING:
            run.procedure(ProcedureMark.PAUSED)
            run.status.phase, self._paused_at = Phase.PAUSED, self._clock()
        elif run.status.phase is Phase.PAUSED:
            run.procedure(ProcedureMark.RESUMED)
            run.status.phase = Phase.RUNNING
            self._end += self._clock() - self._paused_at
        self._show(run)

    def repeat(self, run: RunHandle) -> None:
        self._jump(run, ProcedureMark.REPEATED, self._index)

    def skip(self, run: RunHandle) -> None:
        self._jump(run, ProcedureMark.SKIPPED, self._index + 1)

    def _jump(self, run: RunHandle, mark: ProcedureMark, index: int) -> None:
        if run.status.phase is Phase.PAUSED:
            self.toggle_pause(run)
        if run.status.phase is Phase.RUNNING:
            run.procedure(mark)
            self._enter(run, index, self._clock())

    def _plan(self, run: RunHandle) -> bool:
        """Leaves out the taps unless both sides can feel them. Returns whether they still await a sensor."""
        status, snapshot = run.status, run.snapshot()
        self._steps, status.remark = self._procedure.steps, ""
        if self._steps == self._steps_without_taps:
            return False
        if lacking := checks.cannot_feel_taps(status, snapshot):
            self._steps = self._steps_without_taps
            status.remark = f"The taps are left out: no accelerometer data from {', '.join(lacking)}."
        elif awaited := checks.awaited_accelerometers(status, snapshot):
            status.remark = (
                f"The taps need the accelerometer of {w.listed(awaited)}, which is still starting."
            )
            return True
        return False

    def _check(self, run: RunHandle) -> None:
        awaits_sensor = self._plan(run)
        if run.status.attended:
            what = f"{w.clock(sum(step.duration_s for step in self._steps))} in all"
            run.status.prompt = f"Check the signals, then press Enter to start the steps ({what})."
            return
        run.status.prompt = "The steps start once every device is sending."
        settle_s = SETTLE_S if self._steps == self._procedure.steps else ACCELEROMETER_WAIT_S
        wholly_silent = any(device == what for device, what in checks.silences(run.snapshot()).items())
        if run.status.unheard or wholly_silent or awaits_sensor:
            self._flowing_since = None
        elif self._flowing_since is None:
            self._flowing_since = self._clock()
        elif self._clock() - self._flowing_since >= settle_s:
            self.start(run)

    def _enter(self, run: RunHandle, index: int, start: float) -> None:
        status, self._index = run.status, index
        status.step_changes += 1
        if index < len(self._steps):
            status.phase, self._end = Phase.RUNNING, start + self._steps[index].duration_s
            run.label(self._steps[index].label)
            self._show(run)
        else:
            status.phase, status.prompt, status.cue, status.remaining_s = Phase.FINISHED, "", "", None
            run.label("")
            run.procedure(ProcedureMark.FINISHED)
            run.stop()

    def _show(self, run: RunHandle) -> None:
        status = run.status
        if status.phase not in (Phase.RUNNING, Phase.PAUSED):
            return
        step, *following = self._steps[self._index : self._index + 2]
        place = f"{self._index + 1} of {len(self._steps)}"
        if status.phase is Phase.PAUSED:
            status.remaining_s, status.cue = self._end - self._paused_at, ""
            status.prompt = f"PAUSED in step {place}. Still recording, but not scoring."
            return
        status.remaining_s = left_s = max(self._end - self._clock(), 0.0)
        status.prompt, status.cue = f"Step {place}: {step.prompt}", _breath(step, step.duration_s - left_s)
        if following and left_s <= NOTICE_S < step.duration_s and not _alike(step, following[0]):
            status.prompt += f" Next: {following[0].prompt}"


def _alike(step: ProcedureStep, following: ProcedureStep) -> bool:
    """A further step of the same kind needs no getting ready, and its prompt could be taken as the cue."""
    return bool(step.label) and following.label == step.label


def _breath(step: ProcedureStep, into_s: float) -> str:
    if step.breath_s is None:
        return ""
    return "Breathe IN" if into_s % step.breath_s < step.breath_s / 2 else "Breathe OUT"
