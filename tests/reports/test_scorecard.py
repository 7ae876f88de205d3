import io

import pytest
from msgspec.structs import replace
from rich.console import Console

from stream_eval.events import Notice
from stream_eval.reports.headline import headline
from stream_eval.reports.scorecard import print_scorecard
from stream_eval.reports.wording import amount
from stream_eval.results import Alignment, Step
from tests.reports import built

OUTSIDE = "outside the 10% MAPE used by CTA-2065, on this recording"


def outcome(result):
    return headline(result)[0]


def lines(result, in_detail=False):
    file = io.StringIO()
    print_scorecard(result, Console(file=file, width=80), in_detail)
    assert max(map(len, file.getvalue().splitlines())) <= 80
    return [" ".join(line.split()) for line in file.getvalue().splitlines()]


def card(result, in_detail=False):
    return " ".join(filter(None, lines(result, in_detail)))


@pytest.mark.parametrize(
    ("hr", "tone", "said", "unsaid"),
    [
        (
            {},
            "good",
            "Heart rate from emotibit differed from cyton by 2.00 bpm (2.7%) on average: within",
            "no ",
        ),
        ({"verdict": OUTSIDE, "mape": 12}, "bad", ": outside the 10%", "within"),
        ({"withheld": "the lock was lost"}, "caution", "no verdict, because the lock was lost", "within"),
        (
            {"withheld": "the lock was lost", "verdict": OUTSIDE, "mape": 12},
            "caution",
            "no verdict",
            "outside",
        ),
        (
            {"no_pass": "it fell silent", "verdict": "not passed"},
            "bad",
            "cannot pass, because it fell silent",
            "within",
        ),
        (
            {"no_pass": "it fell silent", "verdict": OUTSIDE, "mape": 12},
            "bad",
            f"{OUTSIDE}, and it fell silent",
            "within",
        ),
    ],
)
def test_it_begins_with_how_the_run_went(hr, tone, said, unsaid):
    result = built.result(built.pairing(hr=hr))
    sentence = outcome(result)
    assert card(result).startswith(sentence.text)
    assert sentence.tone == tone and said in sentence.text and unsaid not in sentence.text


def test_an_error_is_never_under_a_sentence_that_says_all_went_well():
    sentence = outcome(built.result(notices=[Notice("The algorithm crashed.", "error")]))
    assert sentence.tone == "bad" and sentence.text.startswith("The run had an error")


def test_with_two_references_it_says_which_has_no_verdict():
    doubted = built.pairing("strap", hr={"withheld": "the reference was bad"})
    first, second = headline(built.result(built.pairing(), doubted))
    assert "cyton" in first.text and "There is no verdict" in second.text and "strap" in second.text


def test_each_quantity_has_one_line_and_each_mark_its_reason():
    shown = lines(built.result(built.skin_and_variability()))
    first = shown.index("RMSSD MAE 4.00 ms ! mean 44.0 against 40.0 ms 98%")
    assert shown[first + 1].startswith("Skin conductance phasic r 0.83")
    assert shown[first + 2] == "Skin responses F1 0.842 ? 2 of 10 missed, 1 false"
    assert shown[first + 3].startswith("Temperature MAE 0.10 °C")
    assert "! Cannot pass RMSSD: the device was silent." in shown
    assert "? No verdict Skin responses: the reference was mostly bad." in shown
    text = " ".join(shown)
    assert "With none dropped, MAE is 69.0 ms" in text and "neither passed nor failed" in text


def test_the_three_delays_are_apart():
    result = built.result(built.pairing(hr={"mae_without_latency": 1.5}))
    assert "Heart rate MAE 2.00 bpm 2.7% · 1.50 bpm without its 1.8 s lag 98%" in lines(result)
    assert "cyton is 2.500 ± 0.010 s behind, found from motion" in card(result)
    assert "Beats come 0.740 s later on emotibit" in card(result)


def test_a_lag_is_blamed_only_for_error_that_it_explains():
    text = card(built.result(built.pairing(hr={"mae_without_latency": 2.5})), in_detail=True)
    assert "1.8 s lag explains none of the error" in text and "2.50 bpm" not in text


def test_a_narrow_range_does_not_excuse_a_large_error():
    assert "hardly varied" not in card(built.result(built.pairing(error=40.0, hr={"narrow_range": True})))


@pytest.mark.parametrize(
    ("value", "shown"), [(133.4, "133"), (-12.34, "-12.3"), (0.5, "0.50"), (0.07, "0.070"), (-1e-12, "0.00")]
)
def test_amounts_keep_their_significant_digits(value, shown):
    assert amount(value) == shown


def test_heart_evidence_does_not_claim_to_know_the_clock():
    alignment = Alignment(state="locked", basis="beats", offset_s=-0.74, includes_beat_delay=True)
    assert "includes the time a pulse takes" in card(built.result(built.pairing(alignment=alignment)))


def test_never_locked_comes_before_every_score_and_hides_the_verdict():
    lost = built.pairing("polar", hr={"withheld": "no lock"}, alignment=Alignment(state="searching"))
    lost = replace(
        lost, scores={**lost.scores, "beats": None}, epochs={"beats": built.epochs(clock=range(60))}
    )
    both = card(built.result(built.pairing(), lost))
    assert both.index("emotibit and polar could not be aligned") < both.index("MAE")
    text = card(built.result(lost), in_detail=True)
    assert "Beats not scored the two sides could not be lined up" in text and "ithin the" not in text


def test_coverage_short_of_all_is_not_rounded_up():
    assert "was scored, 99% of the run" in card(built.result(built.pairing(hr={"coverage": 0.998})), True)


def test_algorithms_and_caveats_are_shown_and_steps_on_request():
    text = card(built.full())
    assert text.startswith("SIMULATED DATA")
    assert "MAE 1.00 bpm 98% 20.0 s -1.00 bpm" in text and "mine (2" in text
    assert "SpO2 While scored, the reference hardly varied" in text and "By step" not in text
    detailed = card(built.full(), in_detail=True)
    assert (
        "Heart rate MAE, bpm" in detailed
        and "mine 2:30 2.00 (98%)" in detailed
        and "one value would score MAE 6.10 bpm" in detailed
    )


def test_a_device_that_a_constant_would_equal_is_told_so():
    assert "would have done at least as well" in card(built.result(built.pairing(error=8.0)))
    assert outcome(built.result(built.pairing(error=6.5))).tone == "caution"
    assert "would have done at least as well" not in card(built.result())


def test_many_steps_are_cut_and_counted():
    scores = built.pairing().scores
    steps = [Step("trial", i, i + 1, scores) for i in range(100)]
    assert "76 more rows" in card(built.result(built.pairing(steps=steps)), in_detail=True)


def test_users_text_is_neither_markup_nor_escapes():
    text = card(built.full(built.HOSTILE), in_detail=True)
    assert "[/bold]<script>" in text and "\x1b" not in text
