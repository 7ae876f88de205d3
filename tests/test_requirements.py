import pytest
from msgspec.structs import replace

from stream_eval import InputError
from stream_eval import results as r
from stream_eval.events import Notice
from stream_eval.requirements import parse_requirement

GOOD = r.CountScore(tp=99, fp=1, fn=1, precision=0.99, recall=0.99, f1=0.99, scored="device")
BAD = replace(GOOD, f1=0.5, scored="bad")
ROWS = {
    "device": {"beats": GOOD},
    "good": {"beats": GOOD},
    "bad": {"beats": BAD},
    "other": {"scr": GOOD},
    "built-in": {"beats": replace(BAD, scored="built-in PPG detector")},
}


def misses(score=GOOD, rows=(), given=(), notices=()):
    pairing = r.Pairing(
        device="watch",
        reference="ecg",
        alignment=r.Alignment(state="locked"),
        scores={"beats": score},
        live_scores={},
        algorithms=[r.AlgorithmResult(name=name, scores=ROWS[name]) for name in rows],
    )
    result = r.Result(pairings=[pairing], streams=[], notices=list(notices))
    return " / ".join(parse_requirement("beats.f1>=0.9", given).misses(result))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"score": BAD}, "bad has 0.5 against ecg"),
        ({"score": None}, "could not be computed"),
        ({"score": replace(GOOD, f1=float("nan"))}, "has nan"),
        ({"score": replace(GOOD, withheld="the clock is unknown")}, "no verdict against ecg, as the clock"),
        (
            {"score": replace(GOOD, no_pass="it fell silent")},
            "no pass for device against ecg, as it fell silent",
        ),
        ({"notices": [Notice("Broke.", "error")]}, "had an error: Broke"),
        ({"rows": ["device", "other"]}, "other gave no beats"),
        ({"rows": ["device", "other", "good"]}, "other gave no beats"),
        ({"rows": ["device", "good", "bad"]}, "bad has 0.5"),
        ({"given": ["lost"]}, "lost gave no beats"),
        ({"rows": ["device", "built-in"], "given": ["built-in"]}, "built-in PPG detector has 0.5"),
        ({"rows": ["device"], "given": ["built-in"]}, "built-in gave no beats"),
    ],
)
def test_a_gate_says_why_it_fails(case, words):
    assert words in misses(**case)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"rows": ["device", "good", "built-in"]},
        {"rows": ["device", "good", "built-in"], "given": ["good", "built-in"]},
        {"rows": ["device", "good", "bad"], "given": ["good"]},
    ],
)
def test_yardsticks_and_algorithms_of_the_recording_are_not_under_test(case):
    assert misses(**case) == ""


@pytest.mark.parametrize("text", ["hr", "hr.mape=10", "hr.nothing<1", "hr.mape<=ten"])
def test_a_malformed_requirement_is_refused(text):
    with pytest.raises(InputError, match=r"QUANTITY\.FIGURE"):
        parse_requirement(text)


def test_a_requirement_on_a_step_holds_for_each_of_its_repeats():
    steps = [
        r.Step(label, 0, 1, {"beats": score}) for label, score in (("Sit", GOOD), ("run", GOOD), ("run", BAD))
    ]
    about = {
        "device": "watch",
        "reference": "ecg",
        "alignment": r.Alignment(state="locked"),
        "live_scores": {},
    }
    result = r.Result(
        pairings=[r.Pairing(scores={"beats": BAD}, steps=steps, **about)], streams=[], notices=[]
    )
    said = {
        step: list(parse_requirement(f"beats.{step}.f1>=0.9").misses(result))
        for step in ("sit", "run", "nap")
    }
    assert said == {
        "sit": [],
        "run": ["beats.run.f1>=0.9: bad has 0.5 against ecg"],
        "nap": ["beats.nap.f1>=0.9: there is no step nap against ecg"],
    }
