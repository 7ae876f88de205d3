import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_eval.algorithms.beats import PPG, BeatDetector, detect_beats
from stream_eval.algorithms.envelopes import MOTION, Filtered
from stream_eval.algorithms.pulse_rate import PulseRate
from tests.algorithms.stages import random_untils, run_stage, same
from tests.pieces import only, simulated

START = 1.75e9 + 0.377


def wrist(bpm_at, duration_s=120, rate_hz=25, steps_per_min=None, running=(20, np.inf), seed=0, noise=0.03):
    """Times, light and acceleration. Steps move the light three times as much as the pulse does."""
    rng = np.random.default_rng(seed)
    t = np.arange(round(duration_s * rate_hz)) / rate_hz
    phase = 2 * np.pi * np.cumsum(bpm_at(t) / 60) / rate_hz
    light = 5e4 - np.sin(phase) - 0.2 * np.sin(2 * phase) + rng.normal(0, noise, len(t))
    acc = rng.normal([0, 0, 1], 0.005, (len(t), 3))
    if steps_per_min:
        step = 2 * np.pi * (steps_per_min / 60 * t + 0.3 * np.sin(t / 5))
        on = (t > running[0]) & (t < running[1])
        acc += on[:, None] * np.c_[np.sin(step), 0.6 * np.sin(step / 2), 0.5 * np.cos(step)]
        light += on * (3 * np.sin(step - 1) + 2 * np.sin(step / 2 + 2))
    return t, light, acc


def inputs_of(t, light, acc=None):
    inputs = {"ppg": (START + t, light)}
    inputs |= run_stage(BeatDetector(PPG), inputs)
    if acc is not None:
        inputs |= Filtered(MOTION).push({"acc": (START + t, acc)}, START + t[-1])
    return inputs


def rates(*signals):
    t, bpm = run_stage(PulseRate(), inputs_of(*signals))["hr"]
    assert (np.diff(t) > 0).all()
    return t - START, bpm


def climbing(t):
    return np.interp(t, [20, 110], [70, 150])


@pytest.mark.parametrize("bpm", [40, 70, 190])
@pytest.mark.parametrize("has_accelerometer", [False, True])
def test_clean_beats_give_their_own_rates(bpm, has_accelerometer):
    t, light, acc = wrist(lambda t: bpm * (1 + 0.08 * np.sin(t)), 60, noise=0.003)
    stamps, found = rates(t, light, acc if has_accelerometer else None)
    beats = detect_beats(PPG, START + t, light)[3:-3] - START
    assert found[stamps.searchsorted(beats[:-1])] == pytest.approx(60 / np.diff(beats))


@pytest.mark.parametrize(
    ("rate_hz", "steps_per_min", "unit"), [(25, 165, 1), (64, 110, 9.81), (135, 130, 1e3)]
)
def test_the_heart_is_followed_through_steps(rate_hz, steps_per_min, unit):
    t, light, acc = wrist(climbing, rate_hz=rate_hz, steps_per_min=steps_per_min)
    stamps, found = rates(t, light / unit, acc * unit)
    assert np.nanmean(np.abs(found - climbing(stamps))) < 1.5 and np.isfinite(found).mean() > 0.9
    beats = detect_beats(PPG, t, light)
    assert np.abs(60 / np.diff(beats) - climbing(beats[1:])).mean() > 10


@pytest.mark.parametrize("from_s", [0, 20])
def test_an_accelerometer_that_feels_the_heart_does_not_hide_it(from_s):
    t, light, acc = wrist(lambda t: 70 + 5 * np.sin(t / 3))
    acc[t >= from_s, 0] += 0.05 * (light[t >= from_s] - light.mean())
    stamps, found = rates(t, light, acc)
    assert np.nanmean(np.abs(found - 70 - 5 * np.sin(stamps / 3))) < 1.5 and np.isfinite(found).mean() > 0.9


def test_a_lost_track_is_found_again():
    t, light, acc = wrist(lambda t: np.where(t < 50, 95, 140), steps_per_min=170, running=(0, 120))
    stamps, found = rates(t, light, acc)
    assert found[(stamps > 5) & (stamps < 45)] == pytest.approx(95, abs=2)
    assert found[stamps > 62] == pytest.approx(140, abs=2)


def test_a_gap_has_no_rates_and_the_rate_before_it_is_forgotten():
    signals = wrist(lambda t: np.where(t < 50, 95, 140), steps_per_min=170, running=(0, 120))
    stamps, found = rates(*(x[np.abs(signals[0] - 50) > 10] for x in signals))
    assert not (np.abs(stamps - 50) < 10).any()
    assert found[stamps > 63] == pytest.approx(140, abs=3)


@pytest.mark.parametrize("kind", ["flat", "white", "wandering"])
def test_no_pulse_gives_no_rate(kind):
    t = np.arange(64 * 120) / 64
    noise = np.random.default_rng(1).normal(size=len(t))
    light = {"flat": np.full(len(t), 0.1), "white": noise, "wandering": noise.cumsum()}[kind]
    assert np.isnan(rates(t, light)[1]).mean() > 0.8


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([25, 64]), st.booleans())
def test_pieces_change_nothing(seed, rate_hz, has_accelerometer):
    rng = np.random.default_rng(seed)
    t, light, acc = wrist(climbing, 160, rate_hz, 160, running=(40, 100), seed=seed)
    kept = np.all([np.abs(t - rng.uniform(0, 160)) > half_s for half_s in (0.2, 0.3, 1, 6)], axis=0)
    inputs = inputs_of(t[kept], light[kept], acc[kept] if has_accelerometer else None)
    if has_accelerometer:  # it starts late and stops early
        rows = slice(rng.integers(1500), -rng.integers(1, 2000))
        inputs["motion"] = tuple(x[rows] for x in inputs["motion"])
    whole = run_stage(PulseRate(), inputs)
    assert same(whole, run_stage(PulseRate(), inputs, random_untils(seed, START, START + 160)))


def test_pulses_that_turn_high_and_low_do_not_halve_the_rate():
    t, _, acc = wrist(climbing)
    count = t * 160 / 60
    fall = np.exp(-0.5 * ((count % 1 - 0.5) / 0.15) ** 2) * np.where((t > 30) & (count % 2 < 1), 0.58, 1)
    light = -np.cumsum(fall)
    assert np.diff(detect_beats(PPG, t, light))[-20:-1] == pytest.approx(2 * 60 / 160, abs=0.02)
    stamps, found = rates(t, light, acc)
    assert found[stamps > 35] == pytest.approx(160, abs=8)


def test_an_arm_swing_that_the_accelerometer_misses_is_no_heart():
    t, light, acc = wrist(lambda t: np.full(len(t), 135))
    step = 2 * np.pi * 160 / 60 * t
    acc[:, 0] += np.sin(step)
    _, found = rates(t, light + 2 * np.sin(step) + 2.2 * np.sin(step / 2), acc)
    assert np.nanmax(np.abs(found - 135)) < 3 and np.isfinite(found).any()


@pytest.mark.parametrize("ppg_motion", [1, 2, 3])
def test_a_runner_without_an_accelerometer_gets_no_wrong_value(ppg_motion):
    wholes, truth = simulated(duration_s=150, running=(30, 150), ppg_motion=ppg_motion, posture_s=None)
    (light,) = only(wholes, "ppg_ir")
    stamps, found = rates(light.t - START, light.v[:, 0])
    true_bpm = np.interp(stamps, truth.pulses[1:] - START, 60 / np.diff(truth.pulses))
    assert (np.abs(found - true_bpm) > 15).sum() < 10 and np.isfinite(found[stamps < 25]).mean() > 0.9


@pytest.mark.parametrize(("lasting_s", "answers"), [(2, True), (40, False)])
def test_doubt_outlasts_a_second_rhythm_but_not_one_movement(lasting_s, answers):
    t, light, _ = wrist(lambda t: np.full(len(t), 70))
    stamps, found = rates(t, light + 1.2 * (np.abs(t - 50) < lasting_s / 2) * np.sin(2 * np.pi * 1.8 * t))
    assert (np.isfinite(found[stamps > 80]) == answers).all()


def test_the_rate_ends_soon_after_the_pulse():
    t, light, acc = wrist(lambda t: np.full(len(t), 70))
    stamps, found = rates(t, np.where(t < 40, light, np.random.default_rng(0).normal(5e4, 0.03, len(t))), acc)
    assert np.isfinite(found[stamps > 55]).mean() < 0.05
