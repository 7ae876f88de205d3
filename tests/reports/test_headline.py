import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from stream_eval.reports.headline import headline, unscored
from stream_eval.results import RULES, Gate, Scoring, Step
from tests.reports import built

START = built.START


def said(result):
    return " ".join(line.text for line in headline(result))


def test_a_missed_gate_leads_and_nothing_is_green():
    result = built.result().changed(gate=Gate(["hr.mape<=1"], False, ["hr.mape<=1: it has 2.7"]))
    assert [line.tone for line in headline(result)] == ["bad", "plain"]
    assert said(result).startswith("Not met: hr.mape<=1: it has 2.7.")
    assert headline(result.changed(gate=Gate(["hr.mape<=5"], True, [])))[0] == ("Met: hr.mape<=5.", "good")


def test_the_command_puts_its_gate_and_span_in_every_output(cli, tmp_path):
    run = Path(__file__).parents[2] / "recordings/simulated-sit-stand_v1.0.0_cyton.zip"
    done = cli("replay", run, "--require", "hr.mape<=0.01", "--to", "100", "--json", "--out", ".", status=1)
    printed = json.loads(done.stdout)
    assert printed == json.loads((tmp_path / "result.json").read_bytes())
    assert printed["gate"]["passed"] is False and printed["scoring"]["to_s"] == 100
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert '<p class="outcome bad">Not met: hr.mape&lt;=0.01' in page and "(--to 100)" in page


def test_a_chosen_span_and_a_crash_are_named():
    chosen = built.result().changed(scoring=Scoring(rules=RULES, from_s=0.0, to_s=90.0))
    assert "(--from 0 --to 90)" in said(chosen) and "chosen" not in said(built.result())
    assert headline(built.full())[0] == ("The algorithm mine crashed.", "bad")


@pytest.mark.parametrize(("missing", "named"), [(6, False), (7, True)])
def test_a_reference_under_nine_tenths_has_its_hole_named(missing, named):
    pairing = built.pairing(epochs={"hr": built.epochs(reference=range(12, 12 + missing))})
    assert ("88% of the run: it is bad or missing from 1:00 to 1:35" in said(built.result(pairing))) == named
    assert ("missing" in said(built.result(pairing))) == named


def test_steps_that_fail_or_have_no_verdict_are_named():
    good = built.pairing().scores["hr"]
    fates = {
        "sit": good,
        "run": replace(good, mape=10.1, verdict="outside"),
        "tap": replace(good, withheld="too brief"),
        "swim": None,
    }
    steps = [Step(x, START + 75 * k, START + 75 * (k + 1), {"hr": fates[x]}) for k, x in enumerate(fates)]
    pairing = built.pairing(steps=steps, epochs={"hr": built.epochs(device=range(45, 60))})
    assert headline(built.result(pairing))[1:] == [
        ("Step “run”: failed (MAPE over 10%).", "bad"),
        ("Step “tap”: no verdict (too brief).", "plain"),
        ("Step “swim”: no pass (emotibit gave no usable answer).", "bad"),
    ]


def test_a_repeat_that_fared_otherwise_is_told_by_its_time_and_a_brief_step_as_brief():
    good = built.pairing().scores["hr"]
    doubted = replace(good, withheld="under a minute")
    steps = [
        Step("sit", START, START + 70, {"hr": good}),
        Step("sit", START + 70, START + 129, {"hr": doubted}),
        Step("stand", START + 129, START + 189, {"hr": doubted}),
    ]
    assert [line.text for line in headline(built.result(built.pairing(steps=steps)))[1:]] == [
        "Step “sit” at 1:10: no verdict (shorter than 60 s).",
        "Step “stand”: no verdict (under a minute).",
    ]


@pytest.mark.parametrize(("mape", "tones"), [(25, ["good"]), (26, ["plain", "caution"])])
def test_a_pass_does_not_stand_alone_above_a_poor_rmssd(mape, tones):
    scores = built.pairing().scores | {"rmssd": built.agreement(built.epochs(), mape=mape)}
    assert [line.tone for line in headline(built.result(built.pairing(scores=scores)))] == tones


@pytest.mark.parametrize(
    ("cause", "why", "tone"),
    [
        ("short", "too short for a window of 5 s", "caution"),
        ("reference", "too little good reference", "caution"),
        ("device", "emotibit gave no usable answer", "bad"),
    ],
)
def test_a_missing_score_says_why_from_its_table(cause, why, tone):
    pairing = built.pairing(scores={"hr": None}, epochs={"hr": built.epochs(**{cause: range(60)})})
    assert unscored(pairing, "hr") == (why, tone)
    assert headline(built.result(pairing))[0].tone == tone


def test_silence_comes_with_the_options_that_would_excuse_it():
    pairing = built.pairing(hr={"no_pass": "it fell silent", "excused_by": "--to 200"})
    assert "give --to 200" in said(built.result(pairing))
