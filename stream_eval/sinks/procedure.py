"""Leads the person through a procedure, and records its steps as labels."""

import asyncio
from itertools import zip_longest

from stream_eval.datasets.procedures import Procedure
from stream_eval.sinks.base import Run, Sink

COUNTDOWN_S = 0.2
NOTICE_S = 10.0  # time to get ready for the next step


class Guide(Sink):
    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure

    async def run(self, run: Run) -> None:
        status, steps, time = run.status, self._procedure.steps, asyncio.get_running_loop().time
        status.warning = self._procedure.warning
        run.procedure(finished=False)
        end = time()
        for number, (step, following) in enumerate(zip_longest(steps, steps[1:]), 1):
            end += step.duration_s  # against an absolute time, so that delays never add up
            run.label(step.label)
            prompt = f"Step {number} of {len(steps)}: {step.prompt}"
            while (left_s := end - time()) > 0:
                status.prompt = (
                    f"{prompt} Next: {following.prompt}" if following and left_s <= NOTICE_S else prompt
                )
                status.remaining_s = left_s
                await asyncio.sleep(min(left_s, COUNTDOWN_S))
        run.label("")
        status.prompt, status.remaining_s = "", None
        run.procedure(finished=True)
        run.stop()
