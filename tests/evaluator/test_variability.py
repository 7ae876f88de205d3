import numpy as np
import pytest

from stream_eval.scorers.hrv import time_domain
from tests.pieces import device, heartbeats, reference, score
from tests.scorers.test_hrv import clean

TRUE = heartbeats(3, 600)


def pairing(tested, *more):
    return score([tested, reference("beats", TRUE + 2), *more]).pairings[0]


def test_timing_noise_spares_the_rate_and_inflates_rmssd_as_theory_says():
    got = pairing(device("beats", TRUE + np.random.default_rng(0).normal(0, 0.012, len(TRUE)))).scores
    assert got["hr"].mae < 0.5 and got["ibi"].rmse == pytest.approx(12 * 2**0.5, rel=0.08)
    assert got["rmssd"].device_mean == pytest.approx(
        np.hypot(got["rmssd"].reference_mean, 12 * 6**0.5), rel=0.05
    )
    assert got["rmssd"].n == got["sdnn"].n == 10


def test_missed_beats_are_cleaned_away_and_what_that_hides_stands_beside_the_score():
    got = pairing(device("beats", np.delete(TRUE, np.arange(20, len(TRUE), 40)))).scores
    assert got["rmssd"].mae < 1.5 and got["rmssd"].uncleaned_mae > 100 and got["ibi"].mae < 0.1
    assert (
        got["rmssd"].device_dropped == pytest.approx(1 / 39, abs=0.003)
        and got["rmssd"].reference_dropped == 0
    )
    assert got["ibi"].availability == pytest.approx(0.95, abs=0.01)


def test_a_short_run_scores_the_same_at_whatever_second_it_began():
    beats = TRUE[TRUE < 89]
    jittered = beats + np.random.default_rng(0).normal(0, 0.01, len(beats))
    found = [
        score([device("beats", jittered + start), reference("beats", beats + start)], align="none")
        .pairings[0]
        .scores["rmssd"]
        for start in (1_750_000_000, 1_750_000_017, 1_750_000_045)
    ]
    assert [each.withheld for each in found] == [None] * 3
    assert [each.mae for each in found] == pytest.approx([found[0].mae] * 3, abs=0.01)


def test_windows_that_the_device_leaves_empty_count_against_it():
    got = pairing(device("beats", TRUE[(TRUE < 200) | (TRUE > 420)])).scores["rmssd"]
    assert got.availability == pytest.approx(0.6, abs=0.02) and got.no_pass and not got.withheld


def test_a_device_that_reports_rmssd_is_scored_against_the_references_beats():
    windows = [
        time_domain(clean(TRUE[(t < TRUE) & (t + 60 >= TRUE)]).v, 60)["rmssd"] for t in range(0, 600, 60)
    ]
    reported = device("rmssd", np.arange(0, 600, 10), np.repeat(windows, 6) + 5)
    got = pairing(device("beats", TRUE), reported).scores["rmssd"]
    assert got.bias == pytest.approx(5, abs=0.6) and got.device_dropped is None


def test_steps_get_the_figures_that_they_are_long_enough_for():
    labels = reference("labels", [2, 32, 122, 422], ["a", "b", "c", ""])
    found = pairing(device("beats", TRUE), labels)
    assert [sorted(step.figures) for step in found.steps] == [
        ["hr"],
        ["hf", "hr", "pnn50", "rmssd", "sdnn"],
        ["hf", "hr", "lf", "pnn50", "rmssd", "sdnn"],
    ]
    assert found.steps[2].figures["lf"].device == pytest.approx(found.steps[2].figures["lf"].reference)
    assert len(found.changes) == 6 and all(change.same_way for change in found.changes)
