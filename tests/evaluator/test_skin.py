import numpy as np
import pytest

from stream_eval.evaluator import Evaluator
from stream_eval.events import Settings
from tests.pieces import as_live, device, reference, run, scores, simulated

T = np.arange(0, 600, 1 / 8)
ONSETS = np.cumsum(np.random.default_rng(0).uniform(14, 24, 30))
NOISE = np.random.default_rng(1).normal(0, 0.001, len(T))


def skin(onsets=ONSETS, level=3.0, gain=1.0):
    """Simulated: each response rises in about a second, and recovers in several."""
    since = np.maximum(T[:, None] - onsets, 0)
    return level + NOISE + gain * (np.exp(-since / 3) - np.exp(-since / 0.7)).sum(axis=1)


def test_level_phasic_part_and_responses_of_one_skin_at_two_sites():
    got = scores(
        device("eda", T, skin(ONSETS + 0.75, 5.0, 0.5), unit="uS"),
        reference("eda", T, 1e3 / skin(), unit="kOhm"),
    )
    assert got["eda"].bias == pytest.approx(skin(level=5.0, gain=0.5).mean() - skin().mean(), abs=0.01)
    assert got["eda"].phasic_r > 0.98 and got["eda"].phasic_lag_s == got["scr"].delay_s == 0.75
    assert got["eda"].verdict is None and (got["scr"].tp, got["scr"].f1) == (30, 1)
    assert got["scr"].device_amplitude == pytest.approx(got["scr"].reference_amplitude / 2, rel=0.05)
    assert got["scr"].reference_per_min == pytest.approx(3, abs=0.1)


def test_loose_electrodes_are_left_out_in_the_reference_and_count_against_the_device():
    loose = np.where((T > 200) & (T < 320), 0.0, skin())
    spared = scores(device("eda", T, skin()), reference("eda", T, loose))
    assert spared["eda"].mae < 0.01 and spared["scr"].f1 == 1 and 0.72 < spared["eda"].coverage < 0.8
    blamed = scores(device("eda", T, loose), reference("eda", T, skin()))
    assert blamed["eda"].mae > 0.5 and blamed["scr"].recall < 0.85 and blamed["eda"].coverage > 0.98


def test_reported_responses_are_matched_by_their_peaks():
    rises = device("scr_rise_time", ONSETS[::2], np.full(15, 1.3))
    own = [device("scr_amplitude", ONSETS[::2], np.full(15, 0.5)), rises, device("eda", T, skin())]
    (pairing,) = run([*own, reference("eda", T, skin())], align="none")[0].pairings
    assert [(row.scores["scr"].recall, row.scores["scr"].precision) for row in pairing.algorithms] == [
        (0.5, 1),
        (1, 1),
    ]


def test_a_slow_log_is_scored_on_its_level_alone():
    got = scores(device("eda", T[::8], skin()[::8] + 1, rate_hz=1), reference("eda", T, skin()))
    assert got["eda"].bias == pytest.approx(1, abs=0.02) and got["eda"].phasic_r is None and "scr" not in got


def test_live_scores_come_close_to_the_final_ones():
    # Live windows start on whole minutes, so the run does too.
    wholes, _ = simulated(
        duration_s=180, start=1_750_000_020, labels=False, skin_reference=True, other_sensors=True
    )
    (pairing,) = run(as_live(wholes, tick_s=1.0))[0].pairings
    for signal in ("ibi", "rmssd", "sdnn", "eda", "temperature"):
        assert pairing.live_scores[signal].mae == pytest.approx(pairing.scores[signal].mae, rel=0.1)
    assert pairing.scores["temperature"].bias == pytest.approx(0.4, abs=0.1)
    assert pairing.live_scores["eda"].phasic_r == pytest.approx(pairing.scores["eda"].phasic_r, abs=0.03)


def test_the_timeline_holds_what_the_scores_counted():
    evaluator = Evaluator(Settings(), timelines=True)
    for whole in simulated(duration_s=120, skin_reference=True, other_sensors=True)[0]:
        evaluator.push(whole)
    got, (timeline,) = evaluator.finish().pairings[0].scores, evaluator.timelines()
    assert {"ecg", "ppg_ir", "hr", "eda", "motion"} <= {curve.signal for curve in timeline.curves}
    for events in timeline.events:
        if events.signal == "ibi":
            errors = events.further["device_value"] - events.further["reference_value"]
            assert (len(errors), np.abs(errors).mean()) == (got["ibi"].n, pytest.approx(got["ibi"].mae))
        elif events.signal != "labels" and events.source == got[events.signal].scored:
            false, missed = np.isnan(events.reference_t), np.isnan(events.device_t)
            assert (false.sum(), missed.sum()) == (got[events.signal].fp, got[events.signal].fn)
            assert np.nanmax(np.abs(events.device_t - events.reference_t)) < 1
    assert {events.signal for events in timeline.events} == {"beats", "ibi", "scr", "labels"}
