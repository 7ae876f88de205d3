"""Each threshold of the judge of time, from both sides."""

from dataclasses import replace

import numpy as np
import pytest

from stream_eval.events import Stream
from stream_eval.streams.timing import leaps, rows
from stream_eval.streams.timing.arrivals import Retimer
from tests.streams.test_intake import taken

ECG, RATE, INTERVALS = Stream("a", "ecg", rate_hz=100), Stream("a", "hr"), Stream("a", "ibi")
ARRIVING, SENT = replace(ECG, stamps="arrival"), replace(INTERVALS, stamps="arrival")
NUMBERS = np.arange(6000)
TRUE, VALUES = 1000 + NUMBERS / 100, NUMBERS.astype(float)
MS = np.random.default_rng(1).uniform(780, 820, 200)
BEATS = 1000 + np.cumsum(MS) / 1e3
DAY_S = 86400


def released(stream, t, v=None):
    """Gives the times that come out before the stream has ended."""
    return Retimer(stream).push(t, (np.ones(len(t)) if v is None else v)[:, None])[0]


@pytest.mark.parametrize(
    ("signal", "rate_hz", "waits_s"),
    [
        ("ecg", 0, 3), ("eda", 1, 3), ("eda", 0.9, 0), ("temperature", 7.5, 3), ("temperature", 0, 0),
        ("force", 50, 3), ("force", 0, 0), ("hr", 4, 0), ("ibi", 0, 5), ("beats", 0, 0),
    ],
)  # fmt: skip
def test_only_what_is_sampled_or_summed_is_retimed(signal, rate_hz, waits_s):
    stream = Stream("a", signal, rate_hz=rate_hz, stamps="arrival")
    assert (Retimer(stream).lookahead_s, Retimer(stream).lost) == (waits_s, 0)
    assert not Retimer(replace(stream, stamps="sample")).active


@pytest.mark.parametrize(("given", "out"), [(0, 0), (301, 0), (302, 100), (399, 100), (400, 200)])
def test_a_waveform_is_watched_for_three_seconds_and_then_kept_back_by_two(given, out):
    assert released(ARRIVING, TRUE[:given]) == pytest.approx(TRUE[:out], abs=1e-6)


@pytest.mark.parametrize(("given", "out"), [(4, 0), (5, 1), (9, 5)])
def test_four_intervals_are_kept_back(given, out):
    assert released(SENT, BEATS[:given], MS[:given]) == pytest.approx(BEATS[:out], abs=1e-6)


@pytest.mark.parametrize(("true_hz", "block"), [(117, 100), (118, 118), (87, 100), (86, 86)])
def test_a_declared_rate_is_the_first_guess_unless_the_stamps_are_far_from_it(true_hz, block):
    assert len(released(ARRIVING, 1000 + np.arange(3 * max(true_hz, block) + 2) / true_hz)) == block


@pytest.mark.parametrize("count", [1, 2, 3, 150])
def test_a_stream_that_ends_at_once_keeps_its_samples(count):
    for stream in (ARRIVING, replace(ARRIVING, rate_hz=0)):
        assert taken(TRUE[:count], VALUES[:count], stream)[0] == pytest.approx(TRUE[:count], abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rate_hz", [98.5, 101.5])
def test_once_settled_no_sample_is_timed_after_it_arrived_or_long_before_it_was_taken(seed, rate_hz):
    true = 1000 + NUMBERS / rate_hz
    delays_s = np.random.default_rng(seed).exponential(0.01, 600)
    stamps = np.maximum.accumulate(np.repeat(true[9::10] + delays_s, 10))
    t, _, intake = taken(stamps, VALUES, ARRIVING)
    assert (t <= stamps + 1e-9).all() and np.abs(t - true)[2000:].max() < 0.004 and not intake.lost


@pytest.mark.parametrize(("rate_hz", "lost", "counted"), [(100, 5, 0), (100, 7, 7), (10, 2, 2)])
@pytest.mark.parametrize("at", [0.5, 0.505, 0.515])
def test_a_gap_is_counted_once_it_is_longer_than_any_jitter(rate_hz, lost, counted, at):
    numbers = np.delete(np.arange(60 * rate_hz), int(at * 60 * rate_hz) + np.arange(lost))
    true = 1000 + numbers / rate_hz
    t, _, intake = taken(true, 1.0 * numbers, replace(ARRIVING, rate_hz=rate_hz))
    assert intake.lost == counted and np.abs(t - true).max() < (0.002 if counted else 0.051)


@pytest.mark.parametrize(("late_s", "lost"), [(0.9, 0), (1.2, 120)])
def test_a_late_last_burst_is_a_gap_only_if_it_is_over_a_second_late(late_s, lost):
    assert taken(TRUE + late_s * (NUMBERS >= 5950), VALUES, ARRIVING)[2].lost == lost


@pytest.mark.parametrize(("late_s", "follows"), [(0.5, False), (0.6, True)])
def test_intervals_that_stay_late_by_most_of_a_beat_have_lost_one(late_s, follows):
    t, _, intake = taken(BEATS + late_s * (np.arange(200) >= 100), MS, SENT)
    assert t[101] - BEATS[101] == pytest.approx(late_s * follows, abs=0.002) and not intake.lost


@pytest.mark.parametrize("unit", [1.024, 1 / 1.024])
def test_intervals_that_were_converted_wrongly_are_known_after_48_beats(unit):
    retimer = Retimer(SENT)
    retimer.push(BEATS[:51], MS[:51, None] / unit)
    assert retimer._unit_s == 1e-3
    retimer.push(BEATS[51:52], MS[51:52, None] / unit)
    assert retimer._unit_s == pytest.approx(1e-3 * unit)


@pytest.mark.parametrize(("off_s", "kept"), [(0.249, True), (0.251, False), (-0.249, True), (-0.251, False)])
def test_a_beats_stamp_is_kept_within_a_quarter_of_a_second(off_s, kept):
    ms = np.full(200, 2000.0)
    true = 1000 + np.cumsum(ms) / 1e3
    t = taken(true + off_s * (np.arange(200) == 50), ms, INTERVALS)[0]
    assert t[50] - true[50] == pytest.approx(off_s * kept, abs=1e-6)


@pytest.mark.parametrize(("long_ms", "jumps"), [(2147, 1), (2148, 0)])
@pytest.mark.parametrize(("beyond_s", "other_size"), [(0.9, 0), (1.1, 1)])
def test_an_overflow_needs_a_long_interval_and_its_own_size(long_ms, jumps, beyond_s, other_size):
    ms = np.where(np.arange(200) == 100, long_ms, MS)
    stamps = 1000 + np.cumsum(ms) / 1e3 - (leaps.OVERFLOW_S + beyond_s) * (np.arange(200) >= 100)
    assert len(taken(stamps, ms, INTERVALS)[2].shifts) == max(jumps, other_size)


@pytest.mark.parametrize(("days", "set_late"), [(31.9, False), (32.1, True)])
def test_a_leap_beyond_32_days_is_a_clock_that_was_set(days, set_late):
    stamps = np.arange(40.0) + days * DAY_S * (np.arange(40) >= 10)
    t = taken(stamps, 60 + np.arange(40.0), RATE)[0]
    assert t == pytest.approx(np.arange(40.0) if set_late else stamps)
    assert len(taken(stamps[:12], 60 + np.arange(12.0), RATE)[0]) == (10 if set_late else 12)


@pytest.mark.parametrize(("back", "late"), [(49_000, 1200), (51_000, 0)])
def test_a_block_that_comes_again_is_known_as_far_back_as_is_remembered(back, late):
    order = np.r_[0:60_000, 60_000 - back : 61_200 - back]
    intake = taken(1000 + order / 100, 1.0 * order, ECG, 1)[2]
    assert (intake.late, len(intake.shifts)) == (late, 0 if late else 1)


def test_a_block_that_comes_again_is_left_out_to_its_last_sample():
    order = np.r_[0:3000, 2699:6000]  # one sample more than it takes to prove a leap
    for stream in (ECG, ARRIVING):
        t, v, intake = taken(TRUE[order], VALUES[order], stream)
        assert (v == VALUES).all() and intake.late == 301 and t == pytest.approx(TRUE, abs=1e-6)


@pytest.mark.parametrize(("same_share", "jumps"), [(0.92, 0), (0.88, 1)])
def test_a_block_has_come_again_only_if_nearly_all_its_values_are_the_same(same_share, jumps):
    order = np.r_[0:3000, 2000:2300]
    values = VALUES[order] + 0.5 * (np.arange(len(order)) >= 3000 + 300 * same_share)
    assert len(taken(TRUE[order], values, ECG)[2].shifts) == jumps


@pytest.mark.parametrize("how", ["whole", 1])
def test_samples_that_were_missing_and_come_at_last_are_late_and_no_jump(how):
    order = np.r_[0:1000, 1400:3000, 1000:1400, 3000:6000]
    t, v, intake = taken(TRUE[order], VALUES[order], ECG, how)
    assert (intake.late, intake.shifts) == (400, []) and t == pytest.approx(1000 + v / 100)


@pytest.mark.parametrize(("off_s", "sorts"), [(0.004, True), (0.006, False)])
def test_packets_have_overtaken_each_other_only_if_their_stamps_then_fit(off_s, sorts):
    order = np.r_[0:3000, 3010:3020, 3000:3010, 3020:6000]
    stamps = TRUE + off_s * ((NUMBERS >= 3000) & (NUMBERS < 3020))
    assert (taken(stamps[order], VALUES[order], ECG)[1] == VALUES).all() == sorts


def test_a_long_leap_is_judged_among_short_holes_and_a_return_is_acted_on_at_once():
    kept = NUMBERS % 500 > 9
    stamps = (TRUE + 40 * DAY_S * (NUMBERS >= 3000))[kept]
    assert len(taken(stamps, VALUES[kept], ECG)[2].shifts) == 1
    judge = leaps.Judge(leaps.Habits(0.05, counted=True))
    t = judge.push(TRUE[:1000] + 5 * (NUMBERS[:1000] == 995), VALUES[:1000, None]).t
    assert t == pytest.approx(TRUE[:1000]) and not judge.holding


def test_what_is_remembered_of_a_live_stream_stays_in_few_parts():
    judge = leaps.Judge(leaps.Habits(0.05, counted=True))
    for start in range(0, 1000, 2):
        judge.push(TRUE[start : start + 2], VALUES[start : start + 2, None])
        assert len(judge._history) <= 200


def test_the_pace_of_few_stamps_and_of_stamps_that_fall():
    assert [leaps.usual_pace_s(np.array(t, float)) for t in ([], [1], [1, 3], [3, 2, 1])] == [0, 0, 2, 0]
    assert leaps.usual_pace_s(np.repeat(np.arange(4.0), 5)) == pytest.approx(0.2)


@pytest.mark.parametrize(("length_s", "start"), [(10, 90), (10.5, 100)])
def test_only_a_list_of_over_ten_seconds_was_flushed(length_s, start):
    assert rows.list_starts(np.array([100.0]), np.array([length_s]), True).tolist() == [start]


@pytest.mark.parametrize(("late_s", "moved"), [(0.69, False), (0.71, True)])
def test_a_sum_of_intervals_breaks_where_the_stamps_stay_later_by_most_of_one(late_s, moved):
    true, later = np.arange(1.0, 61), np.arange(60) >= 30
    assert rows.summed_beats(np.ones(60), true + late_s * later) == pytest.approx(
        true + late_s * later * moved
    )


@pytest.mark.parametrize(("second_pause", "breaks"), [(40, [40]), (41, [30, 41])])
def test_it_takes_ten_stamps_to_bear_out_a_break(second_pause, breaks):
    numbers = np.arange(80)
    stamps = numbers + 1.0 + 0.8 * (numbers >= 30) + 0.8 * (numbers >= second_pause)
    assert (np.flatnonzero(np.diff(rows.summed_beats(np.ones(80), stamps)) > 1.01) + 1).tolist() == breaks


def test_rows_that_repeat_exactly_are_left_out_and_others_that_share_a_stamp_are_not():
    t = np.array([3.0, 1, 1, 2, 2, 1])
    for values in (
        np.array([[9.0], [7], [8], [np.nan], [np.nan], [7]]),
        np.array([*"cabxxa"], object)[:, None],
    ):
        found = rows.sorted_rows(t, values)
        assert found.t.tolist() == [1, 1, 2, 3] and (found.v[[0, 1, 3]] == values[[1, 2, 0]]).all()


def test_a_count_that_is_unreadable_shows_no_loss():
    assert rows.PacketCounter(256).places(np.array([254, np.nan, 0, 2.0])).tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize(("overlaps", "arrivals"), [(1, False), (2, True)])
def test_two_overlaps_show_stamps_of_arrival(overlaps, arrivals):
    assert rows.are_arrivals(TRUE - 0.1 * np.minimum(NUMBERS // 1000, overlaps)) == arrivals


@pytest.mark.parametrize(
    ("rate_hz", "wait_s", "kept"), [(100, 0.99, 1), (100, 1.01, 0), (1, 2.4, 1), (1, 2.6, 0)]
)
def test_a_last_sample_has_nothing_to_bear_out_a_long_wait(rate_hz, wait_s, kept):
    stamps = np.append(np.arange(50) / rate_hz, 49 / rate_hz + wait_s)
    assert len(taken(stamps, VALUES[:51], replace(ECG, rate_hz=rate_hz))[0]) == 50 + kept


def test_blanks_are_as_wide_as_the_rows_and_an_order_that_is_known_is_believed():
    t, v = rows.with_blanks(np.array([0, 2, 3]), np.array([1.0, 2, 3]), np.ones((3, 2)))
    assert t.tolist() == [1, 2, 2, 3] and np.isnan(v).tolist() == [[0, 0], [1, 1], [0, 0], [0, 0]]
    jumped = np.r_[5000:5010, 0:10] * 1.0
    assert rows.in_order(RATE, jumped, jumped[:, None], "shuffled").t.tolist() == sorted(jumped)


@pytest.mark.parametrize("seed", range(3))
def test_the_rate_of_evenly_spaced_stamps_is_not_bent_by_the_joins_of_their_packets(seed):
    joins_s = np.repeat(np.cumsum(np.random.default_rng(seed).uniform(0.02, 0.05, 12)), 50)
    retimer = Retimer(replace(ARRIVING, rate_hz=0))
    retimer.push((TRUE[:600] + joins_s)[:290], VALUES[:290, None])
    assert retimer._unit_s == pytest.approx(0.01)
