import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.algorithms.eda import SkinResponses
from tests.algorithms.stages import random_untils, run_stage, same

START = 1.75e9 + 0.013
ONSETS, AMPLITUDES = np.array([10.0, 31.1, 52.3, 75.6, 100.2]), np.array([0.3, 0.06, 1.0, 0.15, 0.5])
RISE_S = np.log(4 / 0.75) / (1 / 0.75 - 1 / 4)  # where the curve below has its peak


def response(since_s):
    since_s = np.maximum(since_s, 0)
    return np.exp(-since_s / 4) - np.exp(-since_s / 0.75)


def skin(rate_hz, level=4.0, gain=1.0):
    t = np.arange(120 * rate_hz) / rate_hz
    phasic = response(t[:, None] - ONSETS) @ AMPLITUDES / response(RISE_S)
    return t, level + gain * (0.001 * t + phasic)


def analyse(t, v, untils=()):
    return run_stage(SkinResponses(), {"eda": (START + t, v)}, untils)


def bad_times(out):
    return out["eda_good"].t[out["eda_good"].v == 0] - START


@pytest.mark.parametrize("rate_hz", [4, 15, 51.2, 2000])
def test_responses_are_measured_at_any_rate(rate_hz):
    out = analyse(*skin(rate_hz))
    assert out["scr"].t - START == pytest.approx(ONSETS + RISE_S, abs=0.2)
    assert out["scr_onset"].v - START == pytest.approx(ONSETS, abs=0.6)
    assert out["scr"].v == pytest.approx(AMPLITUDES, rel=0.06)
    assert out["eda_good"].v.all()
    assert (out["eda_tonic"].t % 0.25 == 0).all() and (np.diff(out["eda_tonic"].t) == 0.25).all()
    assert out["eda_tonic"].v + out["eda_phasic"].v == pytest.approx(out["eda_smooth"].v)


@pytest.mark.parametrize(("rate_hz", "hum_hz"), [(2000, 50), (250, 60), (250, 50), (1000, 60.05)])
def test_mains_hum_does_not_become_responses(rate_hz, hum_hz):
    t, v = skin(rate_hz)
    assert len(analyse(t, v + 0.2 * np.sin(2 * np.pi * hum_hz * t))["scr"].t) == len(ONSETS)


def test_a_drifting_level_is_tonic():
    t = np.arange(0, 300, 1 / 15)
    out = analyse(t, 3 + np.sin(2 * np.pi * t / 200))
    assert not len(out["scr"].t) and np.abs(out["eda_phasic"].v[80:-80]).max() < 0.02


@pytest.mark.parametrize("reading", [0.0, 0.0303, 4.04, 25.0, 10_000.0])
def test_open_and_railed_sensors_are_bad_with_their_surroundings(reading):
    t, v = skin(15)
    v[(t > 40) & (t < 65)] = reading
    out = analyse(t, v)
    bad = bad_times(out)
    assert 35 < bad[0] < 43 and 68 < bad[-1] < 70 and (np.diff(bad) == 0.25).all()
    assert out["scr"].t - START == pytest.approx(np.delete(ONSETS, 2) + RISE_S, abs=0.2)
    assert np.abs(out["eda_phasic"].v[out["eda_good"].v > 0]).max() < 0.6


@pytest.mark.parametrize(("level", "step"), [(0.3, 0.2), (0.3, -0.1), (4, -1), (30, 6), (8, 0.5), (8, -0.4)])
def test_a_step_is_bad_and_no_response(level, step):
    t, v = skin(15, level, gain=0.1)
    out = analyse(t, v + step * (t > 65))
    assert bad_times(out)[[0, -1]] == pytest.approx([61, 69], abs=0.8)
    assert not (np.abs(out["scr"].t - START - 65) < 5).any()


@pytest.mark.parametrize("level", [0.03, 0.15])
def test_a_dry_wrist_stays_usable(level):
    t = np.arange(0, 300, 0.25)
    counts = np.rint(level / 0.00128 + np.random.default_rng(0).normal(0, 1, len(t)))
    out = analyse(t, counts * 0.00128)
    assert out["eda_good"].v.all() and not len(out["scr"].t)


def test_a_gap_has_no_values_and_spoils_nothing():
    t, v = skin(15)
    v[(t > 53) & (t < 60)] = np.nan
    out = analyse(t, v)
    assert not (np.abs(out["eda_smooth"].t - START - 56.5) < 3.4).any()
    assert out["eda_good"].v.all() and len(out["scr"].t) == len(ONSETS) - 1


@given(st.integers(0, 10**6), st.sampled_from([4, 15, 128]))
def test_pieces_change_nothing(seed, rate_hz):
    rng = np.random.default_rng(seed)
    t, v = skin(rate_hz)
    v += rng.normal(0, 0.01, len(t)) + 2 * (t > rng.uniform(0, 120))
    kept = np.all([np.abs(t - rng.uniform(0, 120)) > half_s for half_s in (0.1, 0.25, 0.4, 6)], axis=0)
    t, v = t[kept], v[kept]
    assert same(analyse(t, v), analyse(t, v, random_untils(seed, START, START + 120)))


def test_nothing_depends_on_data_beyond_the_look_ahead():
    t, v = skin(15)
    before, after = analyse(t, v), analyse(t, np.where(t > 56, 0, v))
    for name, (times, values) in before.items():
        count = times.searchsorted(START + 56 - SkinResponses().lookahead_s)
        assert np.array_equal(values[:count], after[name].v[:count])
