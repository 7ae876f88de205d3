import numpy as np
import pytest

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
