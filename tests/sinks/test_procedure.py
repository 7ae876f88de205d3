import numpy as np
import pytest

from stream_eval import Evaluator, Settings, Stream, chunk
from stream_eval.datasets.procedures import Procedure, ProcedureStep, load_procedure
from stream_eval.events import OPERATOR, Notice, ProcedureMark
from stream_eval.requirements import parse_requirement
from stream_eval.results import StreamSummary
from stream_eval.signals import PROCEDURE
from stream_eval.sinks.base import Phase
from stream_eval.sinks.dashboard.controls import Controls
from stream_eval.sinks.procedure import Guide
from stream_eval.snapshot import StreamView
from tests.sinks import shown

SHORT = Procedure(
    "short",
    "1.0.0",
    (ProcedureStep(30, "Sit.", "sit"), ProcedureStep(30, "Stand.", "stand")),
    warning="Mind.",
)


class Lab:
    """A guide on a clock that the test moves."""

    def __init__(self, procedure=SHORT, attended=True, **status):
        self.now, self.run = 0.0, shown.Run(attended=attended, **status)
        self.status, self.guide = self.run.status, Guide(procedure, lambda: self.now)
        self.controls = Controls(self.guide)
        self.guide.open(self.run)

    def does(self, *course):
        """Keys to press and seconds to wait. Gives what was recorded meanwhile."""
        self.run.asked.clear()
        for each in course:
            if isinstance(each, str):
                for key in each:
                    self.controls.press(key, self.run)
            else:
                self.now += each
                self.guide.advance(self.run)
        return " ".join(value or kind for kind, value in self.run.asked)


@pytest.mark.parametrize(
    ("course", "recorded"),
    [
        ([600, "psyay"], ""),
        (["\r", 29], "RESUMED STARTED sit"),
        (["\r", 30, "\r", 30], "RESUMED STARTED sit stand label FINISHED stop"),
        (["\r", 20, "p", 500, "p", 9], "RESUMED STARTED sit PAUSED RESUMED"),
        (["\r", 20, "p", 500, "p", 10], "RESUMED STARTED sit PAUSED RESUMED stand"),
        (["\r", 5, "sy", 29], "RESUMED STARTED sit SKIPPED stand"),
        (["\r", 5, "psy"], "RESUMED STARTED sit PAUSED RESUMED SKIPPED stand"),
        (["\r", "sysy"], "RESUMED STARTED sit SKIPPED stand SKIPPED label FINISHED stop"),
        (["\r", 25, "ay", 29], "RESUMED STARTED sit REPEATED sit"),
        (["\r", "snan"], "RESUMED STARTED sit"),
        (["\r", 29, "s", 2, "y"], "RESUMED STARTED sit stand"),
    ],
)
def test_what_the_operator_does_is_recorded(course, recorded):
    assert Lab().does(*course) == recorded


@pytest.mark.parametrize(
    ("course", "passes", "scored_s"),
    [
        ([150], False, 0),
        ([40, "\r", 50, 50], True, 100),
        ([20, "\r", 20, "p", 30, "p", 30, 50], True, 100),
        ([20, "\r", 30, "ay", 50, 50], True, 130),
        ([20, "\r", 40, "sy", 50], False, 90),
    ],
)
def test_the_verdict_knows_what_the_operator_did(course, passes, scored_s):
    lab = Lab(
        Procedure("two", "1.0.0", (ProcedureStep(50, "Sit.", "sit"), ProcedureStep(50, "Stand.", "stand")))
    )
    typed = [(0.0, *each) for each in lab.run.asked]
    for each in course:
        lab.does(each)
        typed += [(lab.now, *asked) for asked in lab.run.asked]
    beats = np.cumsum(np.random.default_rng(0).normal(0.8, 0.05, 200))
    evaluator = Evaluator(Settings("watch", offset_s=0.0))
    for device in ("watch", "ecg"):
        evaluator.push(chunk(Stream(device, "beats"), beats))
    for t, kind, value in typed:
        if kind == "mark":
            evaluator.push(chunk(Stream(OPERATOR, PROCEDURE, clock="shared"), [t], [ProcedureMark[value]]))
        elif kind == "label":
            evaluator.push(chunk(Stream(OPERATOR, "labels", clock="shared"), [t], [value]))
    result = evaluator.finish()
    assert (not list(parse_requirement("hr.mae<1").misses(result))) == passes
    score = result.pairings[0].scores["hr"] if result.pairings else None
    assert (score.duration_s if score else 0) == pytest.approx(scored_s, abs=5)


def test_prompt_countdown_warning_and_the_next_step():
    lab = Lab()
    assert "press Enter" in lab.status.prompt and "1:00" in lab.status.prompt
    lab.does("\r", 22)
    assert (lab.status.prompt, lab.status.warning) == ("Step 1 of 2: Sit. Next: Stand.", "Mind.")
    lab.does("p", 100)
    assert lab.status.remaining_s == 8 and "PAUSED" in lab.status.prompt


def test_a_pause_ends_when_nobody_can_end_it():
    lab = Lab()
    lab.does("\r", 5, "p", 60)
    lab.status.attended = False
    assert lab.does(1, 25) == "RESUMED stand"


def test_with_no_terminal_the_steps_wait_until_every_device_flows():
    lab = Lab(attended=False, unheard=["cyton"])
    assert lab.does(60, 60) == ""
    lab.status.unheard, flowing = [], lab.run.shown
    lab.run.shown = shown.changed(flowing, "ecg", stalled=True)
    assert lab.does(60, 60) == ""
    lab.run.shown = flowing
    assert lab.does(1, 3) == "RESUMED STARTED sit" and lab.status.phase is Phase.RUNNING


@pytest.mark.parametrize(
    ("reference_feels", "unheard", "first"),
    [(True, [], "1 of 9: Hold"), (False, [], "1 of 3: Walk"), (False, ["h10"], "1 of 9: Hold")],
)
def test_taps_are_asked_for_only_if_both_sides_can_feel_them(reference_feels, unheard, first):
    lab = Lab(load_procedure("walk-run-walk+tapping"), unheard=unheard)
    if reference_feels:
        lab.run.shown.streams.append(shown.stream("cyton", "acc"))
    lab.does("\r")
    assert first in lab.status.prompt
    assert ("no accelerometer data from cyton" in lab.status.remark) == ("Walk" in first)


def test_with_no_terminal_the_taps_wait_for_an_accelerometer_that_starts_late():
    lab = Lab(load_procedure("walk-run-walk+tapping"), attended=False)
    assert lab.does(1, 3) == ""
    not_yet_retimed = StreamSummary(device="cyton", signal="acc", samples=0)
    lab.run.shown.streams.append(StreamView(not_yet_retimed, 0.1, False, None))
    lab.does(1)
    assert "1 of 9: Hold" in lab.status.prompt


@pytest.mark.parametrize(
    ("elapsed_s", "refused", "prompt"), [(74, False, "once"), (76, False, "1 of 3"), (9, True, "1 of 3")]
)
def test_an_announced_accelerometer_is_waited_for_unless_it_is_refused(elapsed_s, refused, prompt):
    lab = Lab(load_procedure("walk-run-walk+tapping"), attended=False, elapsed_s=elapsed_s)
    lab.run.shown.streams.append(StreamView(StreamSummary(device="cyton", signal="acc"), None, False, None))
    lab.run.shown.notices.extend([Notice("No motion.", "warning", "cyton", "no-acc")] * refused)
    lab.does(1, 30)
    assert prompt in lab.status.prompt and ("still starting" in lab.status.remark) == (prompt == "once")


def test_breathing_is_paced_at_six_a_minute():
    lab, cues = Lab(load_procedure("breathe-count-sniff_v1.0.0")), []
    lab.does("\r")
    for seconds in (299, 2, 5, 5):
        lab.does(seconds)
        cues.append(lab.status.cue)
    assert cues == ["", "Breathe IN", "Breathe OUT", "Breathe IN"]
