"""Every figure follows from the one table of epochs, which holds each second of the run once."""

import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_eval.align.model import Segment
from stream_eval.evaluator import Evaluator, verdicts
from stream_eval.evaluator.run import LabelledSpan, Limits, Stretch, define_run, labelled_spans
from stream_eval.evaluator.table import as_epochs, as_rows
from stream_eval.events import OPERATOR, Settings, Stream, chunk
from stream_eval.reports.exports import tables
from stream_eval.scorers.beats import score_beats
from stream_eval.streams.series import Samples
from tests.pieces import device, heartbeats, reference, score, scores

SEEDS = st.integers(0, 10_000)


def spoilt_run(seed):
    """Both sides have holes and late starts, the device has noise and misses, and there are three steps."""
    rng, true = np.random.default_rng(seed), heartbeats(seed, 420)
    tested = true[rng.random(len(true)) > 0.02]
    tested += rng.normal(0, 0.008, len(tested))

    def with_holes(t):
        first, hole = rng.uniform(0, 30), rng.uniform(60, 350)
        return t[(t > first) & ((t < hole) | (t > hole + rng.uniform(0, 40)))]

    edges = np.cumsum(rng.uniform(15, 110, 5))
    labels = chunk(Stream(OPERATOR, "labels", clock="shared"), edges, ["sit", "", "walk", "sit", ""])
    return [device("beats", with_holes(tested)), reference("beats", with_holes(true)), labels]


def exported(wholes):
    evaluator = Evaluator(Settings(offset_s=0.0), timelines=True)
    for whole in wholes:
        evaluator.push(whole)
    result = evaluator.finish()
    result.timelines.extend(evaluator.timelines())
    files = {
        name: pl.read_csv(io.BytesIO(text), infer_schema_length=None) for name, text in tables(result).items()
    }
    return result.pairings[0], files


@settings(max_examples=10)
@given(SEEDS)
def test_the_rows_add_up_to_the_run_and_none_lies_in_two_steps(seed):
    found = score(spoilt_run(seed), offset_s=0.0).pairings[0]
    assert list(found.epochs) == ["hr", "beats", "ibi", "rmssd", "sdnn"]
    for epochs in found.epochs.values():
        assert (epochs.t[0], epochs.end[-1]) == found.span and epochs.t[1:] == epochs.end[:-1]
        assert {t for step in found.steps for t in (step.start, step.end)} <= {*epochs.t, epochs.end[-1]}
        rows = as_rows(epochs)
        assert (rows["answered_s"] <= rows["reference_s"]).all()
        assert (rows["reference_s"] <= rows["end"] - rows["t"] + 1e-6).all()
        assert as_epochs(rows).further == epochs.further
        if epochs.is_curve:
            assert (np.isfinite(rows["device"] + rows["reference"]) == (rows["cause"] == "")).all()


@settings(max_examples=8)
@given(SEEDS)
def test_every_score_can_be_worked_out_from_the_exported_tables(seed):
    found, files = exported(spoilt_run(seed))
    for part, start, end in [(found, *found.span), *((step, step.start, step.end) for step in found.steps)]:
        for quantity, got in part.scores.items():
            rows = files["epochs.csv"].filter(
                pl.col("quantity") == quantity, pl.col("t").is_between(start, end, "left")
            )
            pairs = rows if quantity != "ibi" else files["intervals.csv"]
            pairs = pairs.filter(pl.col("t" if quantity != "ibi" else "epoch").is_between(start, end, "left"))
            errors = (pairs["device_value"] - pairs["reference_value"]).drop_nulls()
            if got is None:
                assert errors.is_empty() or not rows["reference_s"].sum()
                continue
            assert got.coverage == pytest.approx(rows["scored_s"].sum() / (end - start), abs=1e-5)
            assert got.availability == pytest.approx(rows["answered_s"].sum() / rows["reference_s"].sum())
            if quantity == "beats":
                matches = files["beats.csv"].filter(pl.col("epoch").is_between(start, end, "left"))["match"]
                assert [(matches == each).sum() for each in ("matched", "false", "missed")] == [
                    got.tp,
                    got.fp,
                    got.fn,
                ]
                assert rows["matched"].sum() == got.tp
            else:
                assert (got.n, got.mae, got.bias) == pytest.approx(
                    (len(errors), errors.abs().mean(), errors.mean())
                )


@settings(max_examples=8)
@given(SEEDS)
def test_adding_a_source_changes_no_figure_of_another(seed):
    wholes = spoilt_run(seed)
    alone = score(wholes, offset_s=0.0).pairings[0]
    longer = device("beats", heartbeats(seed + 1, 900) - 200, algorithm="mine")
    beside = score([*wholes, longer], offset_s=0.0).pairings[0]
    own = beside.algorithms[0]
    assert (own.scores, own.steps, own.epochs) == (alone.scores, alone.steps, alone.epochs)
    assert (beside.span, beside.alignment) == (alone.span, alone.alignment)
    assert beside.scores["hr"].scored == "mine"


@settings(max_examples=10)
@given(SEEDS, st.booleans())
def test_the_references_mean_rate_is_its_beats_over_its_time(seed, annotated):
    # A third of the beats come early, each with a pause after it, as in ventricular trigeminy.
    early = np.random.default_rng(seed).random(200) < 0.7
    beats = np.cumsum(np.ravel([[0.9, 0.55, 1.25] if each else [0.9] * 3 for each in early])) - 0.9
    t = np.arange(0, beats[-1])
    watch = device("hr", t, 60 / 0.9 + t % 2 / 1e3)
    found = score([watch, reference("beats", beats, annotated=annotated)], offset_s=0.0).pairings[0]
    rows = as_rows(found.epochs["hr"])
    counted = 60 * (len(beats) - 1) / (beats[-1] - beats[0])
    assert np.average(rows["reference"], weights=rows["reference_s"]) == pytest.approx(counted, abs=0.05)
    for got in (found.scores["hr"], found.live_scores["hr"]):
        assert abs(got.bias) < 0.2 and got.coverage > 0.99


def test_a_device_that_misses_a_quarter_of_its_beats_is_charged_a_quarter_of_the_rate():
    true = heartbeats(0, 600, bpm=80)
    got = scores(device("beats", np.delete(true, np.s_[::4])), reference("beats", true))["hr"]
    assert got.bias == pytest.approx(-20, abs=0.3)


def test_beats_from_before_the_device_began_are_no_misses_but_no_answer_either():
    true = heartbeats(0, 300)
    got = scores(device("beats", true[true > 60]), reference("beats", true), offset_s=0.0)["beats"]
    assert (got.fn, got.no_pass) == (0, verdicts.SILENT) and got.availability == pytest.approx(0.8, abs=0.01)


def test_chance_is_the_f1_of_beats_that_are_shifted_by_a_minute():
    true = heartbeats(0, 900, bpm=150, sd_s=0.01)
    got = scores(device("beats", true), reference("beats", true), offset_s=0.0)["beats"]
    shifted = score_beats(true[true > 60], true[true < true[-1] - 60] + 60).result()
    assert got.f1 == 1 and got.chance_f1 == pytest.approx(shifted.f1, abs=0.03)


@pytest.mark.parametrize(
    ("start", "end", "label", "expected"),
    [
        (1, 13.4, "sit", [1, 6, 13.4]),
        (1, 13.5, "sit", [1, 6, 11, 13.5]),
        (1, 2, "sit", [1, 2]),
        (2.5, 14, "", [2.5, 5, 10, 14]),
        (2.6, 14, "", [2.6, 10, 14]),
    ],
)
def test_what_is_left_over_joins_its_neighbour_if_it_is_under_half_an_epoch(start, end, label, expected):
    assert Stretch(start, end, label, None).edges(5, on_grid=True).tolist() == expected


def test_the_epoch_the_hrv_window_and_the_cleaning_are_settings():
    true = heartbeats(0, 600)
    wholes = [device("beats", np.delete(true, np.s_[20::40])), reference("beats", true)]
    usual = scores(*wholes)
    chosen = scores(*wholes, epoch_s=8.0, hrv_window_s=120.0, hrv_cleaning=False)
    assert (chosen["hr"].epoch_s, chosen["hr"].n, chosen["rmssd"].epoch_s, chosen["rmssd"].n) == (
        8,
        75,
        120,
        5,
    )
    assert (
        chosen["rmssd"].mae == pytest.approx(usual["rmssd"].uncleaned_mae, rel=0.05)
        and usual["rmssd"].mae < 2
    )


@pytest.mark.parametrize(("length_s", "cause"), [(29, "short"), (32, "")])
def test_a_run_that_is_too_short_for_an_hrv_window_says_so_and_blames_nobody(length_s, cause):
    beats = np.linspace(0, length_s, 40) + np.random.default_rng(0).normal(0, 0.02, 40)
    found = score([device("beats", beats), reference("beats", beats)], offset_s=0.0).pairings[0]
    doubts = verdicts.shortfalls("rmssd", verdicts.seconds_of(as_rows(found.epochs["rmssd"])))
    assert found.epochs["rmssd"].cause == [cause] and (found.scores["rmssd"] is None) == bool(cause)
    assert doubts == verdicts.Doubts(verdicts.TOO_SHORT if cause else verdicts.UNDER_A_MINUTE)


def test_a_score_says_how_far_its_algorithm_looked_ahead():
    t = np.arange(100.0)
    late = device("hr", t, 70 + t % 3, algorithm="mine", window_s=30.0)
    backdated = type(late)(late.stream, late.t, late.v, raw_t=t + 20)
    found = score(
        [device("hr", t, 70 + t % 3), backdated, reference("hr", t, t + 60)], offset_s=0.0
    ).pairings[0]
    assert [each.scores["hr"].lookahead_s for each in found.algorithms] == [None, 20]


def test_hrv_windows_start_with_the_stretch_and_not_on_the_grid():
    assert Stretch(7, 127, "", None).edges(60).tolist() == [7, 67, 127]


@pytest.mark.parametrize(("after_s", "unknown_until"), [(3.0, 130), (-9.0, 120), (-50.0, None)])
def test_time_between_two_segments_of_the_clock_is_unknown_unless_it_never_passed(after_s, unknown_until):
    first = Segment(np.array([10.0, 50, 100]), np.array([0.0, 0.5, 1]))
    second = Segment(np.array([130.0, 150, 190]), after_s + np.array([0.0, 2, 4]))
    found = define_run([(0, 200)], [], Limits(), [first, second]).stretches
    between = [(100, unknown_until, None)] if unknown_until else []
    assert [(each.start, each.end, each.segment) for each in found] == [
        (0, 100, first),
        *between,
        (130, 200, second),
    ]


def test_steps_and_pauses_are_cut_to_the_run():
    steps = [LabelledSpan("a", -20, 25), LabelledSpan("b", 25, 95), LabelledSpan("c", 95, 300)]
    limits = Limits(20, 110, pauses=((0, 10), (15, 22), (50, 60), (100, 120), (150, 160)))
    found = define_run([(0, 200)], steps, limits, [Segment(np.array([0.0, 200]), np.zeros(2))])
    assert (found.start, found.end, found.steps) == (20, 110, [("b", 25, 95), ("c", 95, 110)])
    assert found.pauses == [(20, 22), (50, 60), (100, 110)]
    assert [each[:3] for each in found.stretches] == [
        (22, 25, ""),
        (25, 50, "b"),
        (60, 95, "b"),
        (95, 100, "c"),
    ]


@pytest.mark.parametrize(("last", "spans"), [(90, [("a", 0, 40), ("b", 40, 90)]), (30, [("a", 0, 40)])])
def test_the_final_label_holds_until_the_end(last, spans):
    assert labelled_spans(Samples(np.array([0.0, 20, 40]), np.array(list("aab"), object)), last) == spans


@pytest.mark.parametrize(("between_s", "labels"), [(1e-6, ["a", "b"]), (1e-3, ["a", "", "b"])])
def test_time_between_two_steps_is_a_stretch_unless_it_is_an_error_of_rounding(between_s, labels):
    steps = [LabelledSpan("a", 0, 60), LabelledSpan("b", 60 + between_s, 120)]
    clock = Segment(np.array([0.0, 120]), np.zeros(2))
    assert [each.label for each in define_run([(0, 120)], steps, Limits(), [clock]).stretches] == labels
