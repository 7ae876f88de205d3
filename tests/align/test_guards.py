"""Each test is a simulated case that one of the aligner's guards exists for, and fails without that guard."""

import numpy as np
import pytest

from stream_eval.align.clock import Clock, Measurement
from stream_eval.align.correlation import PULSE, Waveform, find_peak
from stream_eval.align.evidence import Evidence, Hearts, Side
from stream_eval.align.hindsight import hindsight
from stream_eval.align.intervals import find_lag
from stream_eval.align.lags import find_heart_lag
from stream_eval.align.locks import follow
from stream_eval.align.motion import RATE_HZ, Match, find_motion
from stream_eval.align.witnesses import MotionTracker, unrivalled, weigh
from stream_eval.streams.series import Hole
from tests.align.test_finders import RANGE, jittered, jolts, pulse
from tests.pieces import device, heartbeats, reference, score, series

TRUE = heartbeats(0, 300)
RUNNER = heartbeats(1, 300, bpm=150, sd_s=0.003)
SEEDS = range(10)


def aligned(ours, theirs, holes=()):
    """Return what the run found, and the hindsight."""
    evidence, span = Evidence(Side(beats=series(ours)), Side(beats=series(theirs))), (ours[0], ours[-1])
    evidence.reference.beats.holes = holes
    found = follow(evidence, span, [0.0], 30.0)
    return found, hindsight(evidence, found, span, 30.0)


def jumps(model):
    return [b.offset_s[0] - a.offset_s[-1] for a, b in zip(model.segments, model.segments[1:], strict=False)]


def spliced(first, then, t):
    """The first heart until `t`, and then the other."""
    first, then = first[first < t], then[then > t]
    return np.concatenate([first, then[1:] - then[0] + first[-1]])


def noise(seed, sd_s, count):
    return np.random.default_rng(seed).normal(0, sd_s, count)


def test_a_lag_that_wanders_is_not_between_two_views_of_one_heart():
    wandering = (TRUE[:100] + noise(seed, 0.03, 100).cumsum() for seed in SEEDS)
    assert sum(find_lag(beats, TRUE, RANGE).decided for beats in wandering) <= 2


def test_one_premature_beat_on_each_side_does_not_decide():
    ours, theirs = (np.arange(1, 60, 0.8) + noise(seed, 0.001, 74) for seed in (0, 1))
    ours[30] -= 0.06
    theirs[32] -= 0.06
    assert find_lag(ours, theirs, RANGE).over_rivals < 1


def test_a_few_beats_at_the_edge_of_the_overlap_do_not_decide():
    ours = spliced(heartbeats(5), TRUE, 60)[:80]
    assert not find_lag(jittered(ours, 0), ours[-11:] + 2, RANGE).decided


@pytest.mark.parametrize(("bpm", "swing_s", "noise_s"), [(95, 0.002, 0.005), (170, 0.015, 0.03)])
def test_errors_that_follow_the_heart_do_not_lock_one_beat_out(bpm, swing_s, noise_s):
    """Breathing does this to a steady heart, and running to a fast one."""
    for seed in SEEDS:
        true = np.cumsum(60 / bpm + noise(seed, swing_s, 601))
        assert not find_lag(true[1:] - 60 / bpm + noise(seed + 50, noise_s, 600), true, RANGE).decided


def test_a_pulse_that_leads_its_neighbour_by_a_hair_does_not_decide():
    true = np.cumsum(0.6 + noise(0, 0.004, 400))
    t = np.arange(240 * PULSE.rate_hz) / PULSE.rate_hz
    humps = np.exp(-(((t[:, None] - true[1:] + 0.6) / 0.05) ** 2)).sum(axis=1)
    waveforms = Waveform(series(t, humps - humps.mean())), Waveform(series(true), True)
    assert not find_peak(*waveforms, (0, 240), RANGE, PULSE).decided


def test_beats_that_the_pulse_denies_do_not_lock():
    true = TRUE[:40]
    hearts = Hearts(series(jittered(true[1:] - 0.86, 0, 0.008)), series(true), None)
    both = Hearts(hearts.device, hearts.reference, (pulse(true, 0), Waveform(hearts.reference, True)))
    assert find_heart_lag(hearts, (0, 34), RANGE).decided
    assert not find_heart_lag(both, (0, 34), RANGE).decided


@pytest.mark.parametrize(("shared_s", "stands"), [(17, False), (60, True)])
def test_a_lock_must_predict_the_beats_after_it(shared_s, stands):
    found, model = aligned(jittered(spliced(TRUE, heartbeats(7, bpm=80), shared_s), 0), TRUE + 3)
    assert bool(found.beats) == bool(model) == stands


def test_a_withdrawn_lock_leaves_the_dashboard():
    ours = jittered(spliced(TRUE, heartbeats(7, bpm=80), 16), 0)
    track = score([device("beats", ours), reference("beats", TRUE + 3)]).pairings[0].alignment.track
    claimed = [entry.t for entry in track if entry.offset_s is not None]
    assert claimed and claimed[-1] < 80


@pytest.mark.parametrize(("drift", "stands"), [(1500e-6, True), (3200e-6, False)])
def test_a_drift_must_be_one_that_a_clock_can_have(drift, stands):
    assert bool(aligned(jittered(TRUE, 0), TRUE * (1 + drift))[1]) == stands


def test_a_rhythm_that_repeats_does_not_lock_for_part_of_a_run():
    repeating = np.cumsum(np.tile(np.diff(TRUE[:84]), 4))
    found, model = aligned(jittered(spliced(repeating, heartbeats(7, bpm=80), 60), 0), repeating + 3)
    assert found.beats and model is None


def test_a_lock_gives_way_to_a_better_lag_beyond_its_range():
    repeating = np.cumsum(np.tile(np.diff(TRUE[:84]), 5))
    true = repeating + noise(0, 0.008, len(repeating))
    period_s = TRUE[83] - TRUE[0]
    found, model = aligned(jittered(true[:250], 0, 0.003), true + period_s + 3)
    assert found.beats[-1].lag_s == pytest.approx(3, abs=0.05)
    assert model.alignment.offset_s == pytest.approx(period_s + 3, abs=0.02) and not jumps(model)


@pytest.mark.parametrize(
    ("size_s", "hole", "is_jump"), [(0.33, False, False), (0.33, True, True), (0.6, False, True)]
)
def test_a_small_change_of_lag_is_a_jump_only_if_a_hole_shows_it(size_s, hole, is_jump):
    _, model = aligned(jittered(TRUE, 0), TRUE + size_s * (TRUE > 150), [Hole(150 + size_s, size_s)] * hole)
    assert jumps(model) == pytest.approx([size_s] * is_jump, abs=0.03)
    assert (model.alignment.uncertainty_s > 0.3) != is_jump


def rested(start, end):
    """A runner's beats, but for a time of rest in which the heart varies enough to lock on."""
    intervals = np.where((start < RUNNER[1:]) & (RUNNER[1:] < end), np.resize(np.diff(TRUE), 749), 0.4)
    return np.cumsum(intervals + np.linspace(0, 0.02, 749) + noise(0, 0.001, 749))


@pytest.mark.parametrize("rest", [(0, 20), (280, 300)])
def test_a_hole_foretells_a_jump_that_no_search_could_find(rest):
    true = rested(*rest)
    _, model = aligned(jittered(true, 0, 0.006), true + 12 * (true > 165), [Hole(177, 12)])
    assert jumps(model) == pytest.approx([12], abs=0.03)


def test_a_long_silence_shows_where_to_search_as_the_run_goes():
    found, _ = aligned(jittered(TRUE, 0), TRUE + 100 * (TRUE > 150))
    assert found.beats[-1].lag_s == pytest.approx(100, abs=0.02)


def test_the_last_minute_is_searched_by_itself():
    true = heartbeats(2, 700)
    ours = np.where(true < 560, true + noise(0, 0.15, len(true)), jittered(true, 0))
    assert aligned(np.sort(ours), true + 3)[0].beats


def test_no_offset_is_claimed_while_a_rival_fits_better():
    ours = np.where(TRUE < 255, jittered(TRUE, 0), jittered(TRUE, 0, 0.017) + 1.3)
    track = score([device("beats", ours), reference("beats", TRUE + 3)]).pairings[0].alignment.track
    assert any(entry.state == "searching" for entry in track if entry.t > 255)


def taps(t, lag_s):
    return Match(t, lag_s, 0.004, (t - 1, t, t + 1))


def test_one_ordinary_movement_does_not_overrule_the_model_and_two_do():
    tracker, offsets_s = MotionTracker(), []
    for match in (taps(5, 2.0), Match(60, 2.5, 0.01, ()), Match(90, 2.5, 0.01, ())):
        tracker.take(match)
        offsets_s.append(tracker.clock.at(match.t).offset_s)
    assert offsets_s == pytest.approx([2.0, 2.0, 2.5], abs=0.01)


def test_two_sets_of_taps_cannot_both_match_one():
    assert unrivalled([taps(5, 22.0), taps(25, 2.0), taps(90, 2.0)]) == [taps(90, 2.0)]


@pytest.mark.parametrize(("lags_s", "believed"), [([2.2, 2.2, 2.9], 2), ([2.2, 2.9], 0), ([9.0], 0)])
def test_movements_need_a_majority_and_a_possible_delay(lags_s, believed):
    heart = Clock(0.0, [Measurement(t, 2.0, 0.01) for t in range(0, 100, 5)])
    weighed = weigh(heart, [taps(10 + 30 * k, lag_s) for k, lag_s in enumerate(lags_s)])
    assert len(weighed.believed) == believed and weighed.outvoted_s > 0.5


def test_one_jolt_refines_a_known_offset_and_cannot_find_one():
    t = np.arange(60 * RATE_HZ) / RATE_HZ
    ours, theirs = (jolts(np.array([at]), seed) for seed, at in enumerate((22.0, 29.3)))
    for side, at in ((ours, 22.0), (theirs, 29.3)):
        side[0].v[:, 0] += np.sin(12 * (t - at)) * np.exp(-((t - at) ** 2))
    assert find_motion(ours, theirs, 28, RANGE, known_s=7.25).lag_s == pytest.approx(7.3, abs=0.01)


@pytest.mark.parametrize("side", [0, 1])
def test_the_model_comes_back_with_the_clock(side):
    true = heartbeats(1, 600)
    stamps = [true[1:], true[1:] + 2]
    stamps[side] = stamps[side] + 45 * ((true[1:] > 120) & (true[1:] < 450))
    lists = [make("ibi", t, np.diff(true) * 1e3) for make, t in zip((device, reference), stamps, strict=True)]
    found = score(lists).pairings[0].alignment
    assert found.model[-1] == pytest.approx((true[-1], 2), abs=0.02)
    assert found.applied_model[-1][1] == pytest.approx(47 if side else -43, abs=0.02)
