from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

import stream_eval
from stream_eval.algorithms.beats import ECG, PPG, TRUST, BeatDetector, detect_beats
from stream_eval.algorithms.stage import joined
from stream_eval.scorers.beats import score_beats
from stream_eval.streams.series import nearest
from tests.pieces import cuts, only, pieces, simulated


@pytest.mark.parametrize(("rate_hz", "gain"), [(125, 1e-6), (250, -1), (360, 1e4), (1000, -0.001)])
def test_ecg_at_any_rate_gain_and_polarity(rate_hz, gain):
    wholes, truth = simulated(duration_s=60, offset_s=0, drift_ppm=0, jitter_s=0)
    (ecg,) = only(wholes, "ecg")
    v = resample_poly(ecg.v[:, 0], rate_hz, 250, padtype="line")
    t = ecg.t[0] + np.arange(len(v)) * np.diff(ecg.t).mean() * 250 / rate_hz
    found = detect_beats(ECG, t, gain * v)
    assert score_beats(truth.beats, found).result().f1 >= 0.99
    assert np.median(np.abs(found - truth.beats[nearest(truth.beats, found)])) < 0.01


@pytest.mark.parametrize("bpm", [40, 70, 160])
def test_pulses_are_timed_to_well_under_a_sample(bpm):
    wholes, truth = simulated(duration_s=60, heart_rate_bpm=bpm, taps="none", posture_s=None)
    (ppg,) = only(wholes, "ppg_ir")
    found = detect_beats(PPG, ppg.t, ppg.v)
    assert score_beats(truth.pulses, found).result().f1 >= 0.98
    assert np.median(np.abs(np.diff(found - truth.pulses[nearest(truth.pulses, found)]))) < 0.005


@pytest.mark.parametrize("how", ["singly", 1, 2])
@pytest.mark.parametrize(("signal", "shape"), [("ecg", ECG), ("ppg_ir", PPG)])
def test_pieces_and_gaps_change_nothing(signal, shape, how):
    (whole,) = only(simulated(duration_s=12)[0], signal)
    whole = whole[np.abs(whole.t - whole.t[0] - 6) > 0.6]
    detector = BeatDetector(shape)
    found = [detector.push({shape.signal: (piece.t, piece.v[:, 0])}, 0) for piece in pieces(whole, how)]
    found = [each["beats"].t for each in (*found, detector.flush())]
    expected = detect_beats(shape, whole.t, whole.v)
    assert len(expected) > 8 and np.array_equal(np.concatenate(found), expected)


def test_a_railed_channel_has_no_beats():
    assert not len(detect_beats(ECG, np.arange(5000) / 250, np.full(5000, -187500.02)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("record", ["105", "208"])
def test_real_arrhythmia_records(data, record):
    assert stream_eval.evaluate(data / "mitdb" / f"{record}.hea").pairings[0].scores["beats"].f1 >= 0.98


def bump(t, centres, width_s):
    return np.exp(-0.5 * ((t[:, None] - np.asarray(centres)) / width_s) ** 2).sum(axis=1)


def drawn_ecg(beats, rate_hz=250, t_wave=0.25, noise=0.01):
    t = np.arange(0, beats[-1] + 0.8, 1 / rate_hz)
    v = bump(t, beats, 0.01) + t_wave * bump(t, beats + 0.26, 0.04) + 0.12 * bump(t, beats - 0.16, 0.025)
    return t, v + np.random.default_rng(0).normal(0, noise, len(t))


def found_in(t, v, how="whole"):
    detector, edges = BeatDetector(ECG), cuts(len(t), how)
    found = [detector.push({"ecg": (t[a:b], v[a:b])}, 0) for a, b in pairwise(edges)]
    times, values = joined([each["beats"] for each in (*found, detector.flush())])
    return np.array([times, values[:, TRUST]])


STEADY = np.arange(1.0, 31)


@pytest.mark.parametrize("rate_hz", [125, 500])
@pytest.mark.parametrize(("t_wave", "noise"), [(1.6, 0.01), (-2, 0.03), (3.5, 0.03)])
def test_tall_t_waves_are_no_beats(rate_hz, t_wave, noise):
    times, clear = found_in(*drawn_ecg(STEADY, rate_hz, t_wave, noise))
    assert times == pytest.approx(STEADY, abs=0.01) and clear.all()


def test_a_fast_run_of_wide_beats_is_not_taken_for_t_waves():
    t, v = drawn_ecg(STEADY[(STEADY <= 15) | (STEADY >= 20)])
    run = 15.45 + 0.32 * np.arange(12)
    times, _ = found_in(t, v + 2 * bump(t, run, 0.035))
    assert times[15:27] == pytest.approx(run, abs=0.03)


def test_a_small_early_beat_is_found_in_its_pause():
    t, v = drawn_ecg(STEADY[STEADY != 16])
    times, clear = found_in(t, v + 0.25 * bump(t, [15.5], 0.01))
    assert times == pytest.approx(np.where(STEADY == 16, 15.5, STEADY), abs=0.01) and clear.all()


@pytest.mark.parametrize(("height", "missing"), [(0.15, [15]), (0.55, [])])
def test_an_interval_that_may_hide_a_beat_is_not_clear(height, missing):
    beats = np.delete(STEADY, missing)
    t, v = drawn_ecg(beats)
    times, clear = found_in(t, v + height * bump(t, [15.5], 0.01))
    assert times == pytest.approx(beats, abs=0.01)
    assert np.flatnonzero(clear == 0).tolist() == [15]


def test_an_empty_pause_is_believed():
    beats = STEADY[STEADY != 16]
    times, clear = found_in(*drawn_ecg(beats, t_wave=0.8))
    assert times == pytest.approx(beats, abs=0.01) and clear.all()


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_pieces_change_no_doubtful_beat(seed):
    rng = np.random.default_rng(seed)
    t, v = drawn_ecg(np.cumsum(rng.uniform(0.5, 1.5, 20)), t_wave=rng.uniform(0, 2))
    v += sum(rng.uniform(0.1, 0.6) * bump(t, [at], 0.012) for at in rng.uniform(0, t[-1], 8))
    assert np.array_equal(found_in(t, v), found_in(t, v, seed))


def test_a_real_irregular_heart_costs_a_perfect_device_little(data):
    hr = stream_eval.evaluate(data / "verdicts" / "irregular-heart-201.zip").pairings[0].scores["hr"]
    assert hr.mape < 2 and hr.coverage > 0.8
