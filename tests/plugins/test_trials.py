import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from stream_eval.errors import InputError
from stream_eval.plugins.trained import FILTER_ORDER, Recipe, cut, fingerprint_at

RECIPE = Recipe((0.0, 0.8), (1.0, 20.0))
T = np.arange(2560) / 256
NOISE = np.random.default_rng(0).normal(size=(len(T), 2))


@pytest.mark.parametrize("rate_hz", [128, 250, 1000])
@pytest.mark.parametrize("jitter_s", [0, 0.002])
def test_a_rhythm_comes_out_as_the_filters_response_says_without_hum_or_offset(rate_hz, jitter_s):
    t = np.arange(10 * rate_hz) / rate_hz
    v = 800 + np.sin(2 * np.pi * 6 * t) + np.sin(2 * np.pi * 60 * t)
    stamps = np.sort(t + np.random.default_rng(0).normal(0, jitter_s, len(t)))
    design = signal.butter(FILTER_ORDER, RECIPE.band_hz, "bandpass", fs=rate_hz)
    (response,) = signal.freqz(*design, [6.0], fs=rate_hz)[1]
    expected = (response * np.exp(2j * np.pi * 6 * (5 + RECIPE.grid_s))).imag
    assert cut(1.7e9 + stamps, v[:, None], 1.7e9 + 5, RECIPE)[0] == pytest.approx(expected, abs=0.08)


@given(st.floats(1.1, 9.0))
def test_a_trial_depends_on_nothing_outside_its_reach(onset):
    start, end = onset + np.array(RECIPE.reach_s)
    spoilt = np.where(((start - 0.001 > T) | (end <= T))[:, None], 1e6, NOISE)
    assert np.array_equal(cut(T, spoilt, onset, RECIPE), cut(T, NOISE, onset, RECIPE))


@pytest.mark.parametrize("hole", [(3.9, 4.2), (5.2, 5.4), (5.6, 6.0), (0, 10)])
def test_missing_data_gives_no_trial(hole):
    lost = (hole[0] <= T) & (hole[1] > T)
    assert cut(T[~lost], NOISE[~lost], 5.0, RECIPE) is None
    assert cut(T, np.where(lost[:, None], np.nan, NOISE), 5.0, RECIPE) is None


def test_a_copy_on_another_clock_has_the_same_fingerprint():
    original = fingerprint_at(T, NOISE, 5.0, RECIPE)
    assert fingerprint_at(T + 1.7e9 + 0.1, NOISE, 1.7e9 + 5.1, RECIPE) == original
    assert fingerprint_at(T, NOISE, 5.01, RECIPE) != original


@pytest.mark.parametrize(
    ("window", "band"),
    [((1, 0), (1, 20)), ((0, np.nan), (1, 20)), ((0, 1), (0, 20)), ((0, 0.01), (1, 20)), ((0, 1), (1, 200))],
)
def test_impossible_recipes_are_refused(window, band):
    with pytest.raises(InputError, match=r"--window|--band"):
        cut(T, NOISE, 5.0, Recipe(window, band))
