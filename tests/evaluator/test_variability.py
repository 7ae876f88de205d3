import numpy as np
import pytest

from stream_eval.scorers.hrv import band_powers, time_domain
from stream_eval.streams.series import Samples
from tests.pieces import device, heartbeats, reference, score

TRUE = heartbeats(3, 600)


def clean(beats):
    ms = np.diff(beats) * 1e3
    return Samples(beats[1:], np.column_stack([ms, np.ones((len(ms), 2))]))


def pairing(tested, *more):
    return score([tested, reference("beats", TRUE + 2), *more]).pairings[0]


@pytest.mark.filterwarnings("ignore")
def test_the_figures_are_neurokits_on_clean_intervals():
    import neurokit2

    intervals = clean(heartbeats(3, 1500))
    given = {"RRI": intervals.v[:, 0], "RRI_Time": intervals.t}
    expected = neurokit2.hrv_time(given).iloc[0]
    got = time_domain(intervals.v, 1500)
    assert (got["rmssd"], got["sdnn"]) == pytest.approx((expected.HRV_RMSSD, expected.HRV_SDNN))
    assert got["pnn50"] == pytest.approx(expected.HRV_pNN50, abs=0.2)
    powers = neurokit2.hrv_frequency(given, normalize=False).iloc[0]
    assert band_powers(intervals, 1500) == pytest.approx({"lf": powers.HRV_LF, "hf": powers.HRV_HF}, rel=0.1)


def test_a_known_wave_has_its_power_in_its_band():
    beats = [0.0]
    while beats[-1] < 900:
        beats.append(
            beats[-1] + 0.8 + 0.04 * np.sin(0.2 * np.pi * beats[-1]) + 0.02 * np.sin(0.6 * np.pi * beats[-1])
        )
    assert band_powers(clean(np.array(beats)), 900) == pytest.approx({"lf": 800, "hf": 200}, rel=0.05)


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


def test_no_difference_is_taken_across_a_gap():
    rows = clean(np.cumsum(np.repeat([0.7, 0.85], 40))).v
    rows[39, 2] = 0
    assert time_domain(rows, 60)["rmssd"] == pytest.approx(0, abs=1e-6)
    assert time_domain(rows[:30], 60) == {}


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
