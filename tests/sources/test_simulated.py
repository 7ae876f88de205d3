import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Gap
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.emotibit.tags import LSL_TAGS
from stream_eval.sources.simulated import Scenario, simulate
from stream_eval.sources.simulated.emotibit import heart_rate, skin_responses

SAMPLE = Path(__file__).parents[2] / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"


def joined(events):
    parts = {}
    for event in events:
        if isinstance(event, Chunk):
            parts.setdefault(event.stream.name, []).append(event)
    return {
        name: (np.concatenate([c.t for c in of]), np.concatenate([c.v for c in of]))
        for name, of in parts.items()
    }


def streams(simulation):
    return joined(event for feed in simulation.dataset().feeds for event in feed())


def decoded(path):
    decoder = Decoder("emotibit", None)
    with zipfile.ZipFile(path) as archive:
        return decoder.feed(archive.read("emotibit-data/EmotiBit.csv")) + decoder.flush()


def misses(found, true):
    """From each found time to the nearest true one."""
    return found - true[np.abs(found[:, None] - true).argmin(axis=1)]


def test_a_seed_gives_one_run_and_knobs_leave_the_rest_alone():
    short = Scenario(duration_s=20)
    first, other = streams(simulate(short)), streams(simulate(replace(short, seed=1)))
    bare = streams(simulate(replace(short, motion=False, beats=False, other_sensors=False, labels=False)))
    assert set(bare) == {
        "emotibit/ppg_ir",
        "emotibit/ppg_red",
        "emotibit/ppg_green",
        "cyton/ecg",
        "cyton/acc",
    }
    for name in bare:
        np.testing.assert_array_equal(bare[name][1], first[name][1])
        assert not np.array_equal(other[name][1], first[name][1])


def test_the_dataset_holds_every_sample_of_every_oscilloscope_stream():
    simulation = simulate()
    dataset = simulation.dataset()
    assert (dataset.progress(), dataset.info.simulated) == (0, True)
    got = joined(event for feed in dataset.feeds for event in feed())
    assert dataset.progress() == 1
    assert {tag.stream("emotibit").name for tag in LSL_TAGS.values()} <= set(got)
    for whole in simulation.device + simulation.reference:
        np.testing.assert_array_equal(got[whole.stream.name][0], whole.t)


@pytest.mark.parametrize("knobs", [{}, {"offset_s": -7200, "drift_ppm": 1500, "step": (60.4, 2.5)}])
def test_r_peaks_and_taps_are_where_the_truth_puts_them(knobs):
    simulation = simulate(Scenario(**knobs))
    got, truth = streams(simulation), simulation.truth
    t, ecg = got["cyton/ecg"]
    peaks = t[signal.find_peaks(ecg[:, 0], prominence=700)[0]]
    assert abs(len(peaks) - len(truth.beats)) <= 1
    assert np.abs(misses(peaks, truth.beats + truth.offset_s(truth.beats))).max() < 0.008

    own = np.column_stack([got[f"emotibit/acc/{axis}"][1] for axis in "xyz"])
    for (t, acc), gravity, taps in [
        ((got["emotibit/acc/x"][0], own), 1, truth.taps),
        (got["cyton/acc"], 9.81, truth.taps + truth.offset_s(truth.taps)),
    ]:
        size = np.linalg.norm(acc, axis=1) / gravity
        assert np.median(size) == pytest.approx(1, abs=0.01)
        np.testing.assert_allclose(t[signal.find_peaks(size, height=1.4)[0]], taps, rtol=0, atol=0.03)
    assert len(truth.taps) == 6
    assert truth.taps[2] < truth.scenario.start + 10


def test_counts_fall_fastest_at_the_true_pulse():
    simulation = simulate(Scenario(taps="none", pulse_travel_s=0.3))
    t, counts = streams(simulation)["emotibit/ppg_ir"]
    fall = -np.gradient(signal.resample_poly(counts[:, 0], 40, 1, padtype="line", window=("kaiser", 14)))
    found = (
        t[0]
        + signal.find_peaks(fall, height=fall.max() / 2, distance=400)[0] * (t[-1] - t[0]) / (len(t) - 1) / 40
    )
    error = misses(found[1:-1], simulation.truth.pulses)
    assert abs(len(found) - len(simulation.truth.pulses)) <= 2
    assert abs(np.median(error)) < 0.003
    assert error.std() < 0.004
    assert simulation.truth.pulse_delay_s == pytest.approx(0.3, abs=0.01)


def test_the_ratio_of_ratios_and_the_oximeter_follow_spo2():
    simulation = simulate(Scenario(desaturation=10, oximeter=True))
    got, truth = streams(simulation), simulation.truth
    t = got["emotibit/ppg_ir"][0]
    band = signal.butter(2, (0.7, 3), "bandpass", fs=25, output="sos")
    red, infrared = (
        signal.sosfiltfilt(band, np.log(got[f"emotibit/ppg_{c}"][1][:, 0])) for c in ("red", "ir")
    )
    for at in truth.scenario.start + np.array([20, 70, 85, 160]):
        near, spo2 = np.abs(t - at) < 3, np.interp(at, truth.spo2_t, truth.spo2)
        assert 110 - 25 * red[near].std() / infrared[near].std() == pytest.approx(spo2, abs=1)
    readings = got["emotibit/notes"][1].astype(float)
    assert readings.min() == round(truth.spo2.min()) < 90


def test_reported_beats_come_in_steps_smoothed_and_late():
    simulation = simulate()
    got, truth = streams(simulation), simulation.truth
    (t, ibi), hr = got["emotibit/ibi"], got["emotibit/hr"][1]
    assert np.all(ibi % 40 == 0)
    np.testing.assert_allclose(hr[1:], 0.7778 * hr[:-1] + 0.2222 * 60_000 / ibi[1:], atol=0.02)
    assert 0.3 < truth.reported_delay_s - truth.pulse_delay_s < 0.62  # the range on a real device
    assert len(t) > 0.95 * len(truth.beats)
    assert np.percentile(np.abs(misses(t - truth.reported_delay_s, truth.beats)), 90) < 0.1


def test_the_simulated_firmware_finds_the_beats_that_the_real_one_did(data):
    decoder = Decoder("emotibit", None)
    got = joined(decoder.feed((data / "emotibit" / "2025-06-27_09-56-59-929206.csv").read_bytes()))
    t, counts = got["emotibit/ppg_ir"]
    found = heart_rate(t, counts[:, 0])["BI"][0]
    assert np.mean(np.abs(misses(found, got["emotibit/ibi"][0])) < 0.05) > 0.9
    assert len(found) > 0.9 * len(got["emotibit/ibi"][0])


def test_variability_and_posture_move_the_heart():
    def intervals(**knobs):
        return np.diff(simulate(Scenario(**knobs)).truth.beats)

    ordinary, steady = (np.diff(intervals(posture_s=None, variability=v)).std() for v in (1, 0.1))
    assert 0.02 < ordinary < 0.06
    assert steady < 0.006
    beats = intervals(variability=0)
    assert 60 / beats[:40].mean() == pytest.approx(68, abs=0.5)
    assert 60 / beats[80:100].mean() > 75


def test_even_taps_walking_and_labels():
    simulation = simulate(Scenario(taps="start", even_taps=True, walking=(100, 120)))
    got, truth = streams(simulation), simulation.truth
    np.testing.assert_allclose(np.diff(truth.taps), [1, 1], atol=1e-5)
    t, labels = got["cyton/labels"]
    assert labels[:, 0].tolist() == ["sit", "stand", "sit", "walk", "sit", "stand", ""]
    at, predicted = got["emotibit/labels"]
    assert 0.8 < np.mean(predicted == labels[t.searchsorted(at + truth.offset_s(at)) - 1]) < 0.98
    t, acc = got["cyton/acc"]
    walk = np.linalg.norm(acc, axis=1)[np.abs(t - truth.scenario.start - 113) < 8]
    hz, power = signal.periodogram(walk, 25)
    assert hz[power.argmax()] == pytest.approx(1.8, abs=0.1)


def test_the_references_link_loses_delays_and_drops():
    scenario = Scenario(loss=0.1, dropout=(50, 60), burst=73, jitter_s=0.02, offset_s=0)
    t = streams(simulate(scenario))["cyton/ecg"][0] - scenario.start
    assert len(t) == pytest.approx(170 * 250 * 0.9, rel=0.02)
    assert not np.any((t > 50.6) & (t < 60))
    assert np.unique(t, return_counts=True)[1].max() == 73


def test_the_zip_holds_the_same_run_as_the_dataset(tmp_path):
    simulation = simulate(Scenario(duration_s=60, device_loss=0.03, oximeter=True))
    simulation.write(path := tmp_path / "run.zip")
    expected, events = streams(simulation), decoded(path)
    got = joined(events)
    assert set(got) == {name for name in expected if name.startswith("emotibit")} - {"emotibit/labels"}
    for name, (t, v) in got.items():
        np.testing.assert_allclose(t, expected[name][0], rtol=0, atol=0.0015)
        np.testing.assert_array_equal(v, expected[name][1])

    def lost(events):
        return sum(e.lost for e in events if isinstance(e, Gap))

    assert lost(events) == lost(simulation.dataset().feeds[0]()) > 0
    with zipfile.ZipFile(path) as archive:
        table = pd.read_csv(
            io.BytesIO(archive.read("cyton-data/cyton.txt")), comment="%", skipinitialspace=True
        )
        states = json.loads(archive.read("cyton-data/posture_annotations.json"))["states"]
        assert b"SIMULATED" in archive.read("SIMULATED.md")
    np.testing.assert_allclose(table["Timestamp"], expected["cyton/ecg"][0], rtol=0, atol=2e-6)
    np.testing.assert_allclose(table["EXG Channel 0"], expected["cyton/ecg"][1][:, 0])
    assert [s["label"] for s in states] == ["sit", "stand"]
    np.testing.assert_allclose(
        [s["end_time"] for s in states], expected["cyton/labels"][0][1:], rtol=0, atol=0.001
    )
    with pytest.raises(InputError, match="exists"):
        simulation.write(path)


def test_the_sample_has_the_heart_and_the_motion_of_the_default_scenario():
    got, expected = joined(decoded(SAMPLE)), streams(simulate())
    for name in ("ppg_ir", "ppg_red", "ppg_green", "hr", "ibi", "acc/x", "gyro/y", "mag/z"):
        t, v = got[f"emotibit/{name}"]
        np.testing.assert_allclose(t, expected[f"emotibit/{name}"][0], rtol=0, atol=0.0015)
        np.testing.assert_allclose(v, expected[f"emotibit/{name}"][1], rtol=1e-3, atol=0.002)
    assert len(got) == 20


def test_the_second_sample_is_the_scenario_that_its_page_gives(tmp_path, monkeypatch):
    name = "simulated-skin_v1.0.0_cyton.zip"
    monkeypatch.chdir(tmp_path)
    exec((SAMPLE.parent / "README.md").read_text().split("```python")[1].split("```")[0], {})
    got, expected = joined(decoded(SAMPLE.parent / name)), joined(decoded(tmp_path / name))
    assert set(got) == set(expected)
    for stream, (_, values) in got.items():
        np.testing.assert_allclose(values, expected[stream][1], rtol=1e-3, atol=0.002)


@pytest.mark.parametrize(("ppg_motion", "strongest_per_min"), [(0, 146), (2, 170)])
def test_running_raises_the_heart_rate_and_its_cadence_can_outweigh_the_pulse(ppg_motion, strongest_per_min):
    simulation = simulate(
        Scenario(walking=(20, 170), running=(40, 160), running_spm=170, ppg_motion=ppg_motion)
    )
    got, truth = streams(simulation), simulation.truth
    assert [label for _, label in truth.postures] == ["sit", "walk", "run", "walk", "stand"]

    def late(t):
        return np.abs(t - truth.scenario.start - 140) < 15

    assert 60 / np.diff(truth.beats[late(truth.beats)]).mean() == pytest.approx(146, abs=3)
    assert 60 / np.diff(truth.steps[late(truth.steps)]).mean() == pytest.approx(170, abs=2)
    t, counts = got["emotibit/ppg_ir"]
    hz, power = signal.periodogram(np.diff(counts[late(t), 0]), 24.94)
    assert 60 * hz[power.argmax()] == pytest.approx(strongest_per_min, abs=3)


def test_premature_beats_are_early_wide_and_followed_by_a_full_pause():
    plain = Scenario(offset_s=0, drift_ppm=0)
    simulation = simulate(replace(plain, premature=0.1))
    truth, due = simulation.truth, simulate(plain).truth.beats
    early = np.flatnonzero(truth.premature[:-1])
    assert 12 < len(early) < 35
    np.testing.assert_array_equal(truth.beats[early + 1], due[early + 1])
    assert np.all(truth.beats[early] < due[early] - 0.15)
    t, ecg = streams(simulation)["cyton/ecg"]
    peaks, shapes = signal.find_peaks(ecg[:, 0], prominence=800, width=0, wlen=100)
    assert np.abs(misses(t[peaks], truth.beats)).max() < 0.015
    assert np.abs(misses(t[peaks[shapes["widths"] > 12]], truth.beats[truth.premature])).max() < 0.015
    assert np.count_nonzero(shapes["widths"] > 12) == truth.premature.sum()


def test_skin_responses_and_temperature_are_where_the_truth_puts_them():
    scenario = Scenario(duration_s=400, skin_reference=True, responses_missed=0.4, noise=0, detached=(0, 2))
    simulation = simulate(scenario)
    got, truth = streams(simulation), simulation.truth
    assert 0.4 < len(truth.device_responses.peak) / len(truth.responses.peak) < 0.8
    t, eda = got["cyton/eda"]
    assert eda[:30].max() < 0.01
    sites = [((t - truth.offset_s(t), eda), truth.responses), (got["emotibit/eda"], truth.device_responses)]
    for (t, eda), (onset, peak, amplitude) in sites:
        alone = np.diff(onset, prepend=scenario.start) > 15
        rise = np.interp(peak, t, eda[:, 0]) - np.interp(onset, t, eda[:, 0])
        assert alone.sum() > 5
        np.testing.assert_allclose(rise[alone], amplitude[alone], atol=0.07)
        assert np.median(np.abs(misses(peak, t[signal.find_peaks(eda[:, 0])[0]]))) < 0.1
    reported = got["emotibit/scr_amplitude"][0]
    assert np.mean(np.abs(misses(truth.device_responses.onset + 0.5, reported)) < 0.5) > 0.8

    for name, bias_c, within_c in [("cyton/temperature", 0, 0.03), ("emotibit/temperature", 0.4, 0.3)]:
        t, measured = got[name]
        error = measured[:, 0] - np.interp(t, truth.temperature_t, truth.temperature_c)
        assert np.abs(error - bias_c).max() < within_c


def test_the_simulated_firmware_finds_the_responses_that_the_real_one_did(data):
    decoder = Decoder("emotibit", None)
    raw = (data / "emotibit" / "2025-06-27_09-56-59-929206.csv").read_bytes()
    got = joined(decoder.feed(raw) + decoder.flush())
    t, eda = got["emotibit/eda"]
    found = skin_responses(t, eda[:, 0])
    for tag, name in [("SA", "scr_amplitude"), ("SR", "scr_rise_time")]:
        real_t, real = got[f"emotibit/{name}"]
        np.testing.assert_allclose(found[tag][0], real_t, rtol=0, atol=0.01)
        np.testing.assert_allclose(found[tag][1], real[:, 0], atol=1e-5)
    assert found["SF"][1][-1] == pytest.approx(got["emotibit/scr_frequency"][1][-1, 0], rel=0.05)


def test_a_slow_counter_and_few_syncs_show_in_the_raw_packets(tmp_path):
    scenario = Scenario(duration_s=60, counter_error=-0.03, first_sync_s=25, sync_every=2, sync_delay_s=0.05)
    simulate(scenario).write(path := tmp_path / "run.zip")
    with zipfile.ZipFile(path) as archive:
        lines = [line.split(",") for line in archive.read("emotibit-data/EmotiBit.csv").decode().split()]
    ms = [int(line[0]) for line in lines if line[3] == "PI"]
    assert ms[-1] - ms[0] == pytest.approx(0.97 * 60_000, abs=150)
    asked = {line[1]: int(line[0]) for line in lines if line[3] == "RD"}
    trips = [(asked[line[6]] - ms[0], int(line[0]) - asked[line[6]]) for line in lines if line[3] == "AK"]
    prompt = np.array([trip for trip in trips if trip[1] < 1000])
    np.testing.assert_allclose(prompt[:, 0], [30_600, 40_800, 51_000], atol=200)
    assert prompt[:, 1].min() > 50


@pytest.mark.parametrize(
    "knobs", [{"duration_s": 10, "heart_rate_bpm": 30}, {"loss": 1, "device_loss": 1}, {"noise": 500}]
)
def test_extreme_scenarios_still_run(knobs, tmp_path):
    simulation = simulate(Scenario(**{"duration_s": 15} | knobs))
    simulation.write(tmp_path / "run.zip")
    assert all(np.isfinite(t).all() for t, _ in streams(simulation).values())
    assert np.isfinite(simulation.truth.pulse_delay_s)


@pytest.mark.parametrize(
    "knobs", [{"duration_s": 0}, {"duration_s": float("nan")}, {"loss": 2}, {"seed": -1}]
)
def test_an_impossible_scenario_is_refused(knobs):
    with pytest.raises(InputError, match=next(iter(knobs))):
        Scenario(**knobs)
