import numpy as np
import pytest
from scipy import signal

from stream_eval.scorers.hrv import band_powers, time_domain
from stream_eval.streams.series import Samples
from tests.pieces import heartbeats


def clean(beats):
    ms = np.diff(beats) * 1e3
    return Samples(beats[1:], np.column_stack([ms, np.ones((len(ms), 2))]))


def test_no_difference_is_taken_across_a_gap():
    rows = clean(np.cumsum(np.repeat([0.7, 0.85], 40))).v
    rows[39, 2] = 0
    assert time_domain(rows, 60)["rmssd"] == pytest.approx(0, abs=1e-6)
    assert time_domain(rows[:30], 60) == {}


def test_a_known_wave_has_its_power_in_its_band():
    beats = [0.0]
    while beats[-1] < 900:
        beats.append(
            beats[-1] + 0.8 + 0.04 * np.sin(0.2 * np.pi * beats[-1]) + 0.02 * np.sin(0.6 * np.pi * beats[-1])
        )
    assert band_powers(clean(np.array(beats)), 900) == pytest.approx({"lf": 800, "hf": 200}, rel=0.05)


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


def rows_of(ms):
    return np.column_stack([ms, np.ones(len(ms)), np.ones(len(ms))])


@pytest.mark.parametrize(("count", "window_s", "given"), [(6, 12, True), (5, 10, False), (6, 12.1, False)])
def test_a_window_needs_five_differences_and_half_its_time(count, window_s, given):
    assert bool(time_domain(rows_of(np.full(count, 1000.0)), window_s)) == given


def test_pnn50_counts_only_differences_beyond_50_ms():
    assert time_domain(rows_of(np.cumsum([800, 50, -50.5, 0, 51, -50])), 5)["pnn50"] == 40


@pytest.mark.parametrize(
    ("count", "window_s", "bands"),
    [(60, 59.5, []), (60, 60, ["hf"]), (120, 119.5, ["hf"]), (96, 120, ["lf", "hf"]), (95, 120, [])],
)
def test_each_band_needs_its_length_and_four_fifths_of_the_time(count, window_s, bands):
    ms = np.full(count, 1000.0)
    assert list(band_powers(Samples(np.cumsum(ms) / 1e3, rows_of(ms)), window_s)) == bands


@pytest.mark.parametrize("count", [200, 451, 700])
def test_band_powers_are_welchs_for_beats_that_come_evenly(count):
    ms, t = 1000 + np.random.default_rng(count).normal(0, 20, count), np.arange(count) + 1e9
    length = min(300, count - 1)
    densities = []
    for start in np.linspace(0, count - 1 - length, int(np.ceil(2 * (count - 1) / length)) - 1):
        own = ms[int(np.ceil(start)) : int(np.ceil(start + length))]
        taper = signal.windows.hann(len(own)) * own / 1e3
        hz, density = signal.periodogram(own - np.average(own, weights=taper), 1, taper, 100_000, False)
        densities.append(density * (taper @ taper) / (taper**2 / own * 1e3).sum())
    got = band_powers(Samples(t, rows_of(ms)), count)
    for name, (low, high) in {"lf": (0.04, 0.15), "hf": (0.15, 0.4)}.items():
        power = np.mean(densities, axis=0)[(hz >= low) & (hz < high)].sum() * hz[1]
        assert got[name] == pytest.approx(power, rel=0.005)


def test_an_interval_that_was_dropped_has_no_power():
    rows = rows_of(np.full(130, 1000.0))
    rows[60] = 1900, 0, 1
    assert band_powers(Samples(np.arange(130.0), rows), 130) == pytest.approx({"lf": 0, "hf": 0}, abs=1e-9)


def test_no_difference_is_taken_to_or_from_a_dropped_interval():
    rows = rows_of(np.full(60, 1000.0))
    rows[30] = 1900, 0, 1
    assert time_domain(rows, 60)["rmssd"] == 0 and time_domain(rows, 60, cleaned=False)["rmssd"] > 100
