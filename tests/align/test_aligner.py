from dataclasses import replace

import numpy as np
import pytest

import stream_eval
from benchmarks.known_clocks import aligned as aligned_as_is
from benchmarks.known_clocks import recorded
from stream_eval.events import Chunk, Stream, chunk
from tests.pieces import (
    HEART_ONLY,
    as_live,
    device,
    heartbeats,
    noticed,
    only,
    reference,
    run,
    said,
    score,
    simulated,
)

MOTION_ONLY = {"pulse": False, "beats": False, "labels": False}


def errors(alignment, truth):
    """Of every offset that was claimed on the way, by the time into the run."""
    delays = {"motion": 0, "pulse": truth.pulse_delay_s, "beats": truth.reported_delay_s}
    return {
        entry.t - truth.scenario.start: entry.offset_s - truth.offset_s(entry.t) + delays[entry.basis]
        for entry in alignment.track
        if entry.offset_s is not None
    }


def aligned(**knobs):
    wholes, truth = simulated(**knobs)
    result = score(wholes)
    return result, result.pairings[0].alignment, truth


def worst(alignment, truth):
    return max(map(abs, errors(alignment, truth).values()))


@pytest.mark.parametrize("even", [False, True])
def test_three_taps_in_ten_seconds_lock(even):
    _, found, truth = aligned(duration_s=10, taps="start", even_taps=even, offset_s=-17.3, **MOTION_ONLY)
    assert (found.basis, found.drift_ppm) == ("motion", None)
    assert worst(found, truth) < 0.015
    assert [tap.t for tap in found.taps] == pytest.approx(truth.taps, abs=0.15)


def test_taps_at_both_ends_give_the_drift():
    _, found, _ = aligned(duration_s=400, drift_ppm=250, posture_s=None, **MOTION_ONLY)
    assert len(found.taps) == 6
    assert found.drift_ppm == pytest.approx(250, abs=25)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("taps", ["none", "start"])
def test_walking_never_slips(seed, taps):
    _, found, truth = aligned(seed=seed, duration_s=120, walking=(20, 90), taps=taps, **MOTION_ONLY)
    assert all(abs(error) < 0.12 for error in errors(found, truth).values()) and not found.clock_steps
    assert found.offset_s is not None or taps == "none"


def test_after_taps_beats_follow_the_drift_and_the_delays_stay_apart():
    result, found, truth = aligned(duration_s=400, taps="start", drift_ppm=400)
    assert found.basis == "motion" and not found.includes_beat_delay
    assert worst(found, truth) < 0.03
    assert found.beat_delay_s == pytest.approx(truth.pulse_delay_s, abs=0.02)
    assert result.pairings[0].scores["beats"].delay_s == pytest.approx(truth.reported_delay_s, abs=0.02)


def test_skipping_the_taps_does_not_change_the_score():
    wholes, _ = simulated()
    tapped, untapped = (score(w).pairings[0].scores["hr"] for w in (wholes, only(wholes, "ecg", "hr")))
    assert tapped.convention == untapped.convention == "beats"
    assert tapped.mae == pytest.approx(untapped.mae, abs=0.03)
    assert tapped.clock_mae > tapped.mae and untapped.clock_mae is None


@pytest.mark.parametrize(
    "knobs",
    [
        {"offset_s": -28.0},
        {"pulse": False},
        {"drift_ppm": 1500},
        {"dropout": (60, 100)},
        {"burst": 140, "jitter_s": 0.02, "device_loss": 0.02},
        {"offset_s": 7220.5},
        {"offset_s": -19_791.0},
    ],
)
def test_the_heart_alone_is_followed(knobs):
    _, found, truth = aligned(**HEART_ONLY, **knobs)
    assert found.state == "locked" and found.includes_beat_delay and not found.clock_steps
    assert min(errors(found, truth)) < 45 and worst(found, truth) < 0.05
    assert found.zone_s == 1800 * round(truth.scenario.offset_s / 1800)


@pytest.mark.parametrize("size_s", [1.7, -0.88, 0.3, 12.0, 45.0, -45.0, 3600.0, -3600.0])
def test_a_clock_step_of_any_size_is_followed(size_s):
    result, found, truth = aligned(duration_s=300, step=(150, size_s), **HEART_ONLY)
    assert result.pairings[0].scores["hr"].coverage > 0.85 and not result.pairings[0].scores["hr"].withheld
    assert size_s == -0.88 or not any(stream.late for stream in result.streams)
    assert [size for _, size in found.clock_steps] == pytest.approx([size_s], abs=0.04)
    assert all(abs(error) < 0.05 for t, error in errors(found, truth).items() if not 150 <= t < 190)
    assert result.pairings[0].scores["beats"].f1 > 0.98 and said(result, "jumped")


def test_very_steady_hearts_lock_often_and_never_wrongly():
    locked = []
    for seed in range(6):
        result, found, truth = aligned(
            seed=seed, duration_s=300, variability=0.25, posture_s=None, **HEART_ONLY
        )
        assert all(abs(error) < 0.05 for error in errors(found, truth).values())
        assert (found.offset_s is None) == noticed(result, "never-locked")
        locked.append(found.offset_s is not None)
    assert sum(locked) >= 5


def test_a_paced_heart_never_locks():
    beats = np.arange(0.0, 300.0) + np.random.default_rng(0).normal(0, 0.002, (2, 300))
    found = score([device("beats", beats[0]), reference("beats", beats[1] + 3.3)]).pairings[0].alignment
    assert all(entry.offset_s is None for entry in [found, *found.track])


@pytest.mark.parametrize("seed", range(3))
def test_another_persons_heart_never_locks_and_gets_no_verdict(seed):
    ours, theirs = (simulated(seed=seed + k, **HEART_ONLY)[0] for k in (0, 50))
    (pairing,) = score(only(ours, "ppg_ir", "hr") + only(theirs, "ecg")).pairings
    assert all(entry.offset_s is None for entry in [pairing.alignment, *pairing.alignment.track])
    assert (
        pairing.scores["beats"] is None and pairing.scores["hr"].withheld and not pairing.scores["hr"].verdict
    )


@pytest.mark.parametrize("offset_s", [30.5, -34.0, 300.0, -5000.0])
def test_a_lag_past_the_live_range_is_found_in_hindsight(offset_s):
    result, found, truth = aligned(offset_s=offset_s, **HEART_ONLY)
    assert not errors(found, truth) and noticed(result, "locked-in-hindsight") and found.state != "searching"
    assert found.offset_s == pytest.approx(offset_s - truth.pulse_delay_s, abs=0.03)


def test_a_brief_lock_on_a_rhythm_that_repeats_is_no_step(data):
    found = stream_eval.evaluate(data / "verdicts" / "bidmc26-off-by-45s.zip").pairings[0].alignment
    assert not found.clock_steps and np.array(found.model)[:, 1] == pytest.approx(-45, abs=0.1)


@pytest.mark.parametrize(("offset_s", "zone_s"), [(7203, 7200), (-1790, -1800), (1200, 0), (30 * 86400, 0)])
def test_only_a_time_zone_is_called_one(offset_s, zone_s):
    found = aligned(duration_s=60, offset_s=offset_s, **HEART_ONLY)[1]
    assert found.zone_s == zone_s and found.offset_s == pytest.approx(offset_s, abs=1)


@pytest.mark.parametrize(("name", "late_s"), [("troika01_TYPE01", 45), ("troika08_TYPE02", 45)])
def test_beats_that_running_has_spoilt_lock_on_no_neighbour(data, name, late_s):
    (run,) = recorded(data, name)
    start = run.device[0].t[0] + late_s
    found = aligned_as_is([whole[whole.t > start] for whole in run.device], run.reference)
    claimed = [(entry.t, entry.offset_s) for entry in found.track if entry.offset_s is not None]
    assert all(abs(offset_s - run.offset_s(t)) < 0.25 for t, offset_s in [*claimed, *found.model])


def test_a_runner_is_found_far_beyond_the_live_range(data):
    (run,) = recorded(data, "troika06_TYPE02")
    found = aligned_as_is(
        run.device, [Chunk(whole.stream, whole.t + 400, whole.v) for whole in run.reference]
    )
    assert found.offset_s == pytest.approx(400 + run.offset_s(run.device[0].t[0]), abs=0.15)


def from_zero(wholes, skip_s):
    (ecg,) = only(wholes, "ecg")
    ecg = ecg[ecg.t > ecg.t[0] + skip_s]
    return Chunk(replace(ecg.stream, clock="own"), ecg.t - ecg.t[0], ecg.v), ecg.t[0]


def test_clocks_with_no_common_origin_are_found_in_hindsight():
    wholes, truth = simulated(duration_s=400, **HEART_ONLY)
    ecg, origin = from_zero(wholes, 130)
    found = score([*only(wholes, "ppg_ir"), ecg]).pairings[0].alignment
    assert found.offset_s == pytest.approx(truth.scenario.offset_s - origin - truth.pulse_delay_s, abs=0.03)


def test_live_they_are_anchored_by_arrival():
    wholes, truth = simulated(duration_s=120, **HEART_ONLY)
    ecg, origin = from_zero(wholes, 70)
    _, updates = run(as_live([*only(wholes, "ppg_ir"), ecg], {"cyton": 3.2 - origin}))
    assert updates[-1].clock.offset_s == pytest.approx(3.2 - origin - truth.pulse_delay_s, abs=0.03)


def test_a_few_taps_do_not_outvote_many_beats():
    wholes, truth = simulated()
    result = score([Chunk(w.stream, w.t + 4 * (w.stream.signal == "ecg"), w.v) for w in wholes])
    found = result.pairings[0].alignment
    assert found.basis == found.track[-1].basis == "pulse" and not found.taps and not found.clock_steps
    assert found.offset_s == pytest.approx(7.2 - truth.pulse_delay_s, abs=0.03)
    assert noticed(result, "evidence-outweighed")


def test_two_hearts_that_fall_into_step_for_a_minute_of_an_hour_are_not_aligned():
    ours, theirs = (simulated(seed=seed, duration_s=3600, offset_s=200, **HEART_ONLY)[0] for seed in (1, 2))
    (pairing,) = score(only(ours, "ppg_ir") + only(theirs, "ecg")).pairings
    assert any(entry.offset_s for entry in pairing.alignment.track), "the pair no longer falls into step"
    assert pairing.alignment.offset_s is None and pairing.scores["hr"].withheld


def test_one_good_minute_of_twenty_still_sets_the_clock():
    wholes, truth = simulated(duration_s=1200, **HEART_ONLY)
    (ppg,), (other,) = (only(each, "ppg_ir") for each in (wholes, simulated(seed=9, duration_s=1200)[0]))
    good = ppg.t < ppg.t[0] + 60
    spoilt = Chunk(ppg.stream, ppg.t, np.where(good[:, None], ppg.v, np.resize(other.v, ppg.v.shape)))
    found = score([spoilt, *only(wholes, "ecg")]).pairings[0].alignment
    assert found.offset_s == pytest.approx(truth.scenario.offset_s - truth.pulse_delay_s, abs=0.05)


def test_the_stated_interval_mostly_holds_the_truth():
    """benchmarks/uncertainty.py does this with enough runs to bound it from both sides."""
    inside = []
    for seed in range(20):
        _, found, truth = aligned(seed=seed, duration_s=80, **HEART_ONLY)
        inside.append(abs(found.offset_s - 3.2 + truth.pulse_delay_s) < found.uncertainty_s < 0.03)
    assert np.mean(inside) >= 0.85


def test_real_taps_and_real_wearables(data):
    taps = stream_eval.evaluate(data / "emotibit/tap-shifted_v0.0.0_cyton.zip").pairings[0].alignment
    assert taps.offset_s == pytest.approx(17.29, abs=0.06) and len(taps.taps) == 3
    result = stream_eval.evaluate(data / "devices/wearablehrv", device="rhythm")
    (against_ecg,) = (pairing for pairing in result.pairings if "vu" in pairing.reference)
    assert against_ecg.alignment.zone_s == 7200 and against_ecg.scores["hr"].mae < 4


@pytest.mark.parametrize("seed", range(3))
def test_the_pulse_locks_where_running_has_spoilt_the_beats(seed):
    knobs = {"walking": (0, 40), "running": (40, 240), "ppg_motion": 1.5, "beats": False, "posture_s": None}
    result, found, truth = aligned(seed=seed, duration_s=240, **HEART_ONLY | knobs)
    assert found.basis == "pulse" and not found.clock_steps and result.pairings[0].scores["hr"].mae < 10
    assert found.offset_s == pytest.approx(3.2 - truth.pulse_delay_s, abs=0.1) and worst(found, truth) < 0.12


def test_one_pulse_is_aligned_with_another():
    (first, *_), (second, *_) = (only(simulated(**HEART_ONLY)[0], light) for light in ("ppg_ir", "ppg_green"))
    other = Chunk(replace(second.stream, device="other"), second.t - 11.5, second.v)
    assert score([first, other]).pairings[0].alignment.offset_s == pytest.approx(-11.5, abs=0.03)


def test_a_lock_is_held_through_beats_that_fit_nothing_and_that_time_is_scored():
    true = heartbeats(0, 600)
    stepping = np.concatenate([true[true < 200], np.arange(200.3, 600, 0.52)])
    (pairing,) = score([device("beats", stepping), reference("beats", true + 2)]).pairings
    found, rate = pairing.alignment, pairing.scores["hr"]
    assert (found.state, found.clock_steps, found.drift_ppm) == ("holding", [], None)
    assert all(entry.offset_s == pytest.approx(2, abs=0.05) for entry in found.track if entry.t > 60)
    assert rate.coverage > 0.95 and not rate.withheld and rate.verdict.startswith("outside")


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("size_s", [200.0, -200.0])
def test_a_clock_that_is_away_for_a_while_is_followed_there_and_back(side, size_s):
    true = heartbeats(1, 600, bpm=150, sd_s=0.01)
    stamps = [true[1:], true[1:] + 2]
    stamps[side] = stamps[side] + size_s * ((true[1:] > 150) & (true[1:] < 400))
    lists = [make("ibi", t, np.diff(true) * 1e3) for make, t in zip((device, reference), stamps, strict=True)]
    (pairing,) = score(lists).pairings
    first_s = size_s if side else -size_s
    assert [size for _, size in pairing.alignment.clock_steps] == pytest.approx([first_s, -first_s], abs=0.05)
    assert pairing.scores["hr"].mae < 0.05 and pairing.scores["hr"].coverage > 0.9


def test_a_stream_that_misses_its_devices_step_forbids_a_verdict():
    wholes, _ = simulated(duration_s=200, step=(100, -45.0), **HEART_ONLY)
    (ecg,) = only(wholes, "ecg")
    labels = chunk(Stream("cyton", "labels"), ecg.t[0] + np.array([0, 60, 130]), ["sit", "stand", "sit"])
    result = score([*wholes, labels])
    assert result.pairings[0].scores["hr"].withheld and noticed(result, "streams-out-of-step")


def test_two_skins_set_the_clock_where_nothing_else_can():
    wholes, _ = simulated(
        duration_s=900, skin_reference=True, other_sensors=True, offset_s=-12.0, **HEART_ONLY
    )
    found = score(only(wholes, "eda")).pairings[0].alignment
    assert found.basis == found.track[-1].basis == "eda"
    assert abs(found.offset_s + 12) < found.uncertainty_s and 0.45 < found.uncertainty_s < 1
    others = simulated(seed=9, duration_s=900, skin_reference=True, other_sensors=True, **HEART_ONLY)[0]
    strangers = [only(wholes, "eda")[0], only(others, "eda")[1]]
    assert score(strangers).pairings[0].alignment.offset_s is None


def test_a_long_silence_is_no_step():
    wholes, truth = simulated(duration_s=2400, **HEART_ONLY)
    found = score([w[np.abs(w.t - truth.scenario.start - 1180) > 1130] for w in wholes]).pairings[0].alignment
    assert found.state == "locked" and not found.clock_steps
    stated = [entry.uncertainty_s for entry in found.track if entry.offset_s is not None]
    assert (np.abs(list(errors(found, truth).values())) < np.array(stated) + 0.01).all()


def test_a_better_reference_that_starts_after_the_lock_gets_its_own_delay():
    wholes, truth = simulated(duration_s=150, offset_s=0, **HEART_ONLY)
    strap = chunk(Stream("cyton", "ibi"), truth.beats[1:] + 0.4, np.diff(truth.beats) * 1e3)
    (ecg,) = only(wholes, "ecg")
    result, _ = run(as_live([*only(wholes, "ppg_ir"), strap, ecg[10_000:]]))
    assert result.pairings[0].scores["beats"].f1 > 0.98


def test_a_step_late_in_a_long_run_leaves_the_early_model_whole():
    _, found, truth = aligned(duration_s=4000, step=(3700, 2.0), **HEART_ONLY)
    t, offset_s = np.array(found.model).T
    assert len(found.clock_steps) == 1 and len(t) > 100
    assert np.abs(offset_s - truth.offset_s(t) + truth.pulse_delay_s).max() < 0.03
