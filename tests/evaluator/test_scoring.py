import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.evaluator import Evaluator
from stream_eval.evaluator.methods.readings import Held, paired_means
from stream_eval.events import OPERATOR, Chunk, Mark, Stream, chunk
from stream_eval.signals import PROCEDURE
from tests.pieces import (
    HEART_ONLY,
    T,
    as_live,
    device,
    noticed,
    only,
    pieces,
    reference,
    run,
    said,
    score,
    scores,
    simulated,
)


@given(st.integers(0, 10_000))
def test_epoch_means_equal_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    held = [Held(np.sort(rng.integers(0, 3000, 40)) / 100, rng.normal(70, 9, 40), 1.5) for _ in range(2)]
    means = paired_means(np.arange(0.0, 31, 5), *held)
    fine = np.full((2, 3200), np.nan)
    for row, series in zip(fine, held, strict=True):
        for t, v in zip(series.t, series.v, strict=True):
            row[round(t * 100) : round(t * 100) + 150] = v
    for k in range(6):
        epoch = fine[:, 500 * k : 500 * k + 500]
        both = epoch[:, np.isfinite(epoch).all(axis=0)]
        good = np.isfinite(epoch[1]).sum()
        if good != 250 and 2 * both.shape[1] != good:
            scored = good > 250 and 2 * both.shape[1] > good
            expected = both[0].mean() - both[1].mean() if scored else np.nan
            assert means.device[k] - means.reference[k] == pytest.approx(expected, nan_ok=True)
            assert means.answered_s[k] == pytest.approx(both.shape[1] / 100 * scored)


def test_latency_is_reported_and_left_in_the_error():
    curve = 80 + 15 * np.sin(T / 9)
    got = scores(device("hr", T + 3, curve), reference("hr", T, curve))["hr"]
    assert got.latency_s == pytest.approx(3, abs=0.3) and got.mae > 2 and got.convention == "clock"


def test_rate_curves_alone_never_set_the_clock():
    curve = 80 + 15 * np.sin(T / 9)
    wholes = [device("hr", T, curve), reference("hr", T + 7, curve)]
    assert scores(*wholes, align="auto")["hr"].withheld
    assert scores(*wholes, align="auto", offset_s=7.0)["hr"].mae == pytest.approx(0, abs=1e-9)


def test_a_device_cannot_pass_by_going_silent():
    awake = (T < 100) | (T > 280)
    got = scores(device("hr", T[awake], np.full(awake.sum(), 70)), reference("hr", T, np.full(300, 70)))["hr"]
    assert (
        got.mae == 0
        and got.availability == pytest.approx(0.41, abs=0.02)
        and got.no_pass
        and got.verdict.startswith("not passed")
    )


def test_nor_by_dying_in_a_live_run():
    wholes, truth = simulated(duration_s=200, **HEART_ONLY)
    dead = [w[w.t < truth.scenario.start + 90] if w.stream.device == "emotibit" else w for w in wholes]
    result, _ = run(as_live(dead))
    got = result.pairings[0].scores
    assert got["hr"].availability < 0.5 and got["hr"].no_pass and got["beats"].recall < 0.5
    assert said(result, "gone silent")


def test_a_bad_reference_is_left_out_and_not_blamed_on_the_device():
    wholes, _ = simulated(duration_s=200, **HEART_ONLY)
    (ecg,) = only(wholes, "ecg")
    noisy = ecg.v.copy()
    noisy[20_000:30_000] += np.random.default_rng(0).normal(0, 3000, (10_000, 1))
    clean, spoiled = (score([*only(wholes, "ppg_ir"), Chunk(ecg.stream, ecg.t, v)]) for v in (ecg.v, noisy))
    got = spoiled.pairings[0].scores
    assert got["hr"].scored == "built-in PPG heart rate"
    assert got["hr"].mae < clean.pairings[0].scores["hr"].mae + 0.3 and got["beats"].f1 > 0.97
    assert 0.7 < got["hr"].coverage < 0.85 and got["hr"].availability > 0.97


@pytest.mark.parametrize("wild", [np.nan, np.inf, 0.0, 1e18, 1_750_000_900.0])
@pytest.mark.parametrize("signal", ["ecg", "ppg_ir", "hr"])
def test_one_wild_stamp_or_value_spoils_nothing(signal, wild):
    wholes = only(simulated(duration_s=70, **HEART_ONLY)[0], "ecg", "ppg_ir", "hr")
    expected = score(wholes).pairings[0].scores["hr"]
    (whole,) = only(wholes, signal)
    whole.t[len(whole.t) // 2] = wild
    whole.v[len(whole.t) // 3] = np.nan
    result = score(wholes)
    assert result.pairings[0].scores["hr"].mae == pytest.approx(expected.mae, abs=0.1)
    assert said(result, "left out") or noticed(result, "lost-samples")


def test_late_samples_are_counted_and_marked():
    evaluator = Evaluator()
    evaluator.push(device("hr", T[:9], T[:9] + 60))
    assert Mark(Stream("emotibit", "hr"), "late", 2) in evaluator.push(device("hr", [3, 4, 9], [1, 1, 69]))
    assert (evaluator.finish().streams[0].late, evaluator.finish().streams[0].samples) == (2, 10)


def test_beats_of_a_pulse_and_an_ecg_are_not_matched_as_given():
    assert scores(*only(simulated(duration_s=60)[0], "ecg", "hr"))["beats"] is None


def test_labels_count_by_duration_whatever_their_case():
    truth = reference("labels", [0, 60, 80, 100], ["Sit", "", "stand", ""])
    got = scores(device("labels", [0, 45, 90, 120], ["sit", "STAND", "sit", ""]), truth)["labels"]
    assert got.confusion == [[45, 15], [10, 10]] and got.balanced_accuracy == 0.625


def test_a_steady_classifier_that_falls_silent_is_not_held_for_ever():
    t = np.append(T[:50], 299)
    assert (
        scores(device("labels", t, ["sit"] * 51), reference("labels", [0], ["sit"]))["labels"].availability
        < 0.25
    )


def test_trials_count_once_each_and_no_answer_is_wrong():
    asked, truth = np.arange(40) * 4.0, np.array(["left", "right"] * 20)
    answered = np.arange(40) < 30
    t = np.sort([*(asked[answered] + 1.5), *(asked[answered] + 3)])  # and each time, a second thought
    said = np.ravel([truth[answered], np.full(30, "left")], "F")
    result = score([device("labels", t, said), reference("markers", asked, truth)], align="none")
    got = result.pairings[0].scores["labels"]
    assert (got.trials, got.balanced_accuracy, got.decision_latency_s, got.chance) == (40, 0.75, 1.5, 0.5)
    assert result.pairings[0].live_scores["labels"].balanced_accuracy == 1


@pytest.mark.parametrize(
    ("typed", "choice", "quantity"),
    [
        ("97", "readings", "spo2"),
        ("64", "readings", "hr"),
        ("88", "readings", None),
        ("97", "auto", None),
        ("88 bpm", "auto", "hr"),
        ("88", "hr", "hr"),
        ("88", "auto", None),
    ],
)
def test_numbers_typed_as_notes_are_a_reference(typed, choice, quantity):
    wholes = [w for w in simulated(duration_s=90)[0] if w.stream.device == "emotibit"]
    t = wholes[0].t[0] + np.arange(0, 90, 2)
    notes = chunk(Stream(OPERATOR, "notes", clock="shared"), t, ["sat down", *[typed] * 44])
    result = score([*wholes, notes], notes=choice)
    assert [list(pairing.scores) for pairing in result.pairings] == ([[quantity]] if quantity else [])
    assert noticed(result, "notes-read") if quantity else said(result, "--notes")


def test_one_typed_reading_is_too_few_and_no_error():
    wholes, _ = simulated(duration_s=90)
    note = chunk(Stream(OPERATOR, "notes", clock="shared"), [wholes[0].t[0] + 30], ["97 %"])
    result = score([*wholes, note])
    assert not [notice for notice in result.notices if notice.level == "error"]
    assert result.pairings[1].scores["spo2"].withheld and not result.pairings[0].scores["hr"].withheld


def test_the_spo2_baseline_follows_a_desaturation():
    wholes, _ = simulated(duration_s=200, oximeter=True, desaturation=8, taps="none", posture_s=None)
    got = score([w for w in wholes if w.stream.device == "emotibit"], notes="spo2").pairings[0].scores["spo2"]
    assert got.arms < 1.5 < got.constant_rmse and got.pearson > 0.9 and "uncalibrated" in got.scored


def test_each_reference_is_scored_by_itself_and_each_step_too():
    wholes, truth = simulated()
    strap = reference("ibi", truth.beats[1:] - 9, np.diff(truth.beats) * 1e3)
    both, alone = score([*wholes, strap]), score(wholes)
    assert both.pairings[0] == alone.pairings[0]
    assert both.pairings[1].alignment.offset_s == pytest.approx(-9 - truth.pulse_delay_s, abs=0.02)
    assert [step.label for step in both.pairings[0].steps] == ["sit", "stand", "sit", "stand"]


@pytest.mark.parametrize(
    ("wholes", "words"),
    [
        ([device("hr", T, T + 60)], "no reference"),
        ([device("hr", T, T + 60), reference("hr", T + 1e6, T + 60)], "do not overlap"),
        ([device("hr", T, T + 60), reference("speed", T, T)], "Nothing can be scored"),
    ],
)
def test_with_nothing_to_score_an_error_says_why(wholes, words):
    result = score(wholes)
    assert not result.pairings
    assert [words in notice.text for notice in result.notices if notice.level == "error"] == [True]


def test_a_classifier_that_sticks_or_wakes_late_is_scored_on_all_of_it():
    truth = reference("labels", [0, 100, 300], ["sit", "stand", ""])
    assert scores(device("labels", [0], ["sit"]), truth)["labels"].balanced_accuracy == 0.5
    asked, classes = T[::3], ["left", "right"] * 50
    late = device("labels", asked[75:] + 1, classes[75:])
    assert scores(late, reference("markers", asked, classes))["labels"].accuracy == 0.25


def test_readings_with_units_go_their_own_ways():
    notes = device("notes", T[::2], ["78%", "72 BPM"] * 75)
    got = scores(device("hr", T, np.full(300, 72)), device("spo2", T, np.full(300, 78)), notes)
    assert got["hr"].mae == got["spo2"].mae == 0


def test_a_packet_of_wild_stamps_costs_nothing():
    (ecg,) = only(simulated(duration_s=30)[0], "ecg")
    ecg.t[4000:4010] += 3600
    for how in ("whole", "singly"):
        (stream,) = run(pieces(ecg, how))[0].streams
        assert (stream.samples, stream.late) == (len(ecg.t), 0)


def test_a_marker_on_a_wrong_clock_does_not_move_a_live_run():
    wholes, _ = simulated(duration_s=60, **HEART_ONLY)
    events = as_live(wholes)
    marker = device("markers", [wholes[0].t[0] + 3600], ["go"])
    assert run([*events[:200], marker, *events[200:]])[1] == run(events)[1]


def test_an_offset_is_for_one_reference_and_is_checked_against_the_evidence():
    wholes, truth = simulated()
    watch = reference("hr", truth.beats[1:], 60 / np.diff(truth.beats))
    cyton, other = score([*wholes, watch], offsets_s=(("strap", 0.0),)).pairings
    assert (cyton.alignment.basis, other.alignment.basis) == ("motion", "manual")
    assert cyton.scores["hr"].verdict and other.scores["hr"].verdict
    assert score(wholes, offset_s=3.2).pairings[0].scores["hr"].verdict
    assert "contradicts" in score(wholes, offset_s=0.0).pairings[0].scores["hr"].withheld


def test_a_references_no_reading_value_is_not_the_truth():
    truth = np.where((T > 100) & (T < 120), 255, 70)
    assert scores(device("hr", T, np.full(300, 70)), reference("hr", T, truth))["hr"].mae == 0


@pytest.mark.parametrize("marks", [[0], [0, 1]])
def test_only_a_finished_procedure_can_pass(marks):
    progress = chunk(Stream(OPERATOR, PROCEDURE, clock="shared"), [0, 299][: len(marks)], marks)
    step = chunk(Stream(OPERATOR, "labels", clock="shared"), [0], ["sit"])
    wholes = [device("hr", T, T / 9 + 60), reference("hr", T, T / 9 + 60), device("labels", [1], ["sit"])]
    truth, operator = score([*wholes, progress, step], align="none").pairings
    assert (not truth.scores["hr"].no_pass) == (marks[-1] == 1) and operator.scores["labels"].accuracy == 1


def test_statements_need_no_clock():
    record = '{"database": "d", "record": 1, "conclusions": ["1.1"]}'
    result = score([device("statements", [5], [record]), reference("statements", [9000], [record])])
    assert result.pairings[0].scores["statements"].f1 == 1 and not result.notices
