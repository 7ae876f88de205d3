"""The judge of time where little is known: at a stream's ends, across gaps, and after several faults."""

from dataclasses import replace

import numpy as np
import pytest

from stream_eval.streams.timing import leaps, rows
from stream_eval.streams.timing.arrivals import Retimer
from tests.streams.test_intake import taken
from tests.streams.test_thresholds import (
    ARRIVING,
    BEATS,
    DAY_S,
    ECG,
    MS,
    NUMBERS,
    RATE,
    SENT,
    TRUE,
    VALUES,
)


def test_jumps_back_add_up_and_each_is_dated_by_the_last_sample_before_it():
    stamps = TRUE - 5 * (NUMBERS >= 1000) - 70 * (NUMBERS >= 2500) - 900 * (NUMBERS >= 4000)
    t, _, intake = taken(stamps, VALUES, ECG)
    assert t == pytest.approx(TRUE, abs=1e-6)
    assert np.array(intake.shifts) == pytest.approx(np.c_[TRUE[[999, 2499, 3999]], [5, 75, 975]], abs=1e-6)


@pytest.mark.parametrize(("second", "kept"), [(DAY_S, 3), (DAY_S + 0.5, 2), (DAY_S - 0.5, 3), (-60.5, 2)])
def test_a_first_stamp_is_wild_if_the_second_is_over_a_day_later_or_well_before_it(second, kept):
    t = taken(np.array([0.0, second, second + 1]), np.array([60.0, 61, 62]), RATE)[0]
    assert len(t) == kept and t[-1] == second + 1


@pytest.mark.parametrize("beyond_s", [-0.5, 0.5])
def test_the_longest_span_counts_from_the_first_sample(beyond_s):
    stamps = np.r_[np.arange(10.0), 32 * DAY_S + beyond_s + np.arange(30.0)]
    assert len(taken(stamps, 60 + np.arange(40.0), RATE)[2].shifts) == (beyond_s > 0)


def test_a_short_hole_near_the_end_of_a_piece_waits_for_its_proof_and_an_earlier_one_does_not():
    for last_hole, holds in ((5000, False), (5900, True)):
        kept = ~np.isin(NUMBERS // 10 * 10, [1000, last_hole])
        judge = leaps.Judge(leaps.Habits(0.05, counted=True))
        t = judge.push(TRUE[kept], VALUES[kept, None]).t
        assert judge.holding == holds and t[-1] == TRUE[last_hole - 1 if holds else -1]


def test_a_judge_that_holds_nothing_gives_nothing_at_the_end():
    t, v = leaps.Judge(leaps.Habits(0.05)).flush()
    assert (t.shape, v.shape) == ((0,), (0, 1))


def test_a_waveform_whose_stamps_come_seconds_apart_keeps_every_sample():
    true = 1000 + 4.0 * np.arange(60)
    assert taken(true, VALUES[:60], replace(ARRIVING, rate_hz=0))[0] == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize("cut", [2, 5, 7])
def test_a_burst_that_a_dropout_cut_short_stays_with_the_samples_before_it(cut):
    stamps = np.repeat(TRUE[19::20], 20)
    kept = (3020 + cut > NUMBERS) | (NUMBERS >= 3200)
    t, _, intake = taken(stamps[kept], VALUES[kept], ARRIVING)
    assert t == pytest.approx(TRUE[kept], abs=0.002) and intake.lost == np.sum(~kept)


def test_samples_between_two_gaps_in_one_second_keep_their_own_time():
    kept = ~np.isin(NUMBERS // 10, [301, 304])
    t, _, intake = taken(TRUE[kept], VALUES[kept], ARRIVING)
    assert t == pytest.approx(TRUE[kept], abs=0.002) and intake.lost == 20


def test_an_interval_between_two_lost_beats_keeps_its_own_time():
    kept = ~np.isin(np.arange(200), [100, 102])
    assert taken(BEATS[kept], MS[kept], SENT)[0] == pytest.approx(BEATS[kept], abs=0.002)


def test_only_the_first_channel_of_a_list_is_its_interval():
    retimer = Retimer(SENT)
    t = retimer.push(np.ceil(BEATS), np.c_[MS, np.zeros(200)])[0]
    assert np.diff(t)[20:] == pytest.approx(MS[21 : len(t)] / 1e3, abs=0.03)


@pytest.mark.parametrize(("blocks", "measured"), [(3, False), (4, True)])
def test_the_true_rate_is_first_measured_after_four_seconds(blocks, measured):
    retimer, count = Retimer(ARRIVING), 100 * (blocks + 2)
    retimer.push(1000 + NUMBERS[:count] / 102, VALUES[:count, None])
    assert retimer._unit_s == pytest.approx(1 / 102 if measured else 1 / 100, rel=1e-6)


@pytest.mark.parametrize("rate_hz", [97, 103])
def test_exact_stamps_at_another_rate_than_the_declared_one_come_back_exactly(rate_hz):
    true = 1000 + NUMBERS / rate_hz
    assert taken(true, VALUES, ARRIVING)[0][1000:] == pytest.approx(true[1000:], abs=1e-6)


@pytest.mark.parametrize(("join_s", "unit_s"), [(0.0029, 0.01 + 0.0029 / 50), (0.0031, 0.01)])
def test_a_wait_is_a_join_of_two_packets_once_it_is_three_tenths_too_long(join_s, unit_s):
    retimer = Retimer(replace(ARRIVING, rate_hz=0))
    retimer.push(TRUE[:302] + join_s * (NUMBERS[:302] // 50), VALUES[:302, None])
    assert retimer._unit_s == pytest.approx(unit_s, rel=1e-3)


@pytest.mark.parametrize(("bunched_s", "arrivals"), [(0.0015, True), (0.0025, False)])
def test_stamps_are_bunched_within_a_quarter_of_the_usual_wait(bunched_s, arrivals):
    waits_s = np.tile([bunched_s, 0.016 - bunched_s], 200)
    assert rows.are_arrivals(np.cumsum(waits_s)) == arrivals


@pytest.mark.parametrize(("pause_s", "arrivals"), [(0.99, True), (1.01, False)])
def test_a_wait_of_over_a_second_is_a_pause_and_not_the_pace_of_bursts(pause_s, arrivals):
    assert rows.are_arrivals(np.cumsum(np.tile([*[0.01] * 9, pause_s], 40))) == arrivals


def test_stamps_that_never_move_are_those_of_one_packet_and_two_stamps_show_nothing():
    assert rows.are_arrivals(np.zeros(3)) and not rows.are_arrivals(np.zeros(2))
    assert rows.are_arrivals(np.repeat(np.arange(0.0, 50, 5), 20))


def test_two_rows_have_an_order_and_rows_at_one_time_count_as_ascending():
    orders = [rows.order_of(np.array(t, float)) for t in ([1, 2], [2, 1], [1, 1], [2, 2, 1])]
    assert orders == ["ascending", "descending", "ascending", "descending"]


@pytest.mark.parametrize(("length_s", "begin"), [(109, False), (111, True)])
def test_a_list_that_fits_on_either_side_of_its_row_ends_there(length_s, begin):
    t, lengths_s = np.array([0.0, 1, 101, 400]), np.array([0, 1, length_s, 0.0])
    assert rows.lists_begin_at_their_rows(t, lengths_s) == begin


@pytest.mark.parametrize(("pause_s", "moved"), [(0.5, False), (30, True)])
def test_a_pause_too_near_the_end_to_be_borne_out_still_breaks_a_sum_of_intervals(pause_s, moved):
    true = np.arange(1.0, 61)
    stamps = true + pause_s * (true > 55)
    assert rows.summed_beats(np.ones(60), stamps)[-1] == pytest.approx(60 + pause_s * moved)


def after_a_steady_start(habits, later):
    """Gives a judge that has seen ten seconds at 100 Hz, and what it lets in of the later stamps."""
    judge = leaps.Judge(habits)
    judge.push(TRUE[:1000], VALUES[:1000, None])
    return judge, judge.push(np.asarray(later), -np.ones((len(later), 1))).t


@pytest.mark.parametrize(("back_s", "waits"), [(0.99, False), (1.01, True)])
def test_a_reading_under_a_second_old_is_late_at_once_and_an_older_one_may_be_a_jump(back_s, waits):
    judge, t = after_a_steady_start(leaps.Habits(0.05), [TRUE[999] - back_s])
    assert (len(t), judge.holding, judge.late) == (0, waits, int(not waits))


@pytest.mark.parametrize(
    ("habits", "back_s", "let_in"),
    [
        (leaps.Habits(1), 0, False),
        (leaps.Habits(1, arrivals=True), 0, True),
        (leaps.Habits(1, arrivals=True), 0.01, False),
        (leaps.Habits(1, arrivals=True, counted=True), 0.24, True),
        (leaps.Habits(1, arrivals=True, counted=True), 0.26, False),
    ],
)
def test_only_stamps_of_arrival_may_repeat_and_only_counted_ones_may_overlap(habits, back_s, let_in):
    assert len(after_a_steady_start(habits, [TRUE[999] - back_s])[1]) == let_in


@pytest.mark.parametrize(("behind_s", "jumps"), [(0.995, 0), (1.005, 1)])
def test_stamps_of_arrival_have_jumped_back_once_they_are_a_second_behind_the_line(behind_s, jumps):
    habits = leaps.Habits(1, arrivals=True, counted=True)
    judge, t = after_a_steady_start(habits, TRUE[1000:2000] - behind_s)
    assert len(judge.shifts) == jumps and t == pytest.approx(TRUE[1000:2000] - behind_s * (not jumps))


def test_stamps_that_end_before_they_catch_up_keep_every_sample_and_overlap_once():
    judge, t = after_a_steady_start(leaps.Habits(0.05, counted=True), TRUE[1000:1020] - 0.505)
    t = np.append(t, judge.flush().t)
    assert t == pytest.approx(TRUE[999] + 0.005 * np.arange(1, 21)) and len(judge.overlaps) == 1


def test_a_second_channel_beside_the_intervals_does_not_change_their_judgement():
    stamps = BEATS + 0.6 * (np.arange(200) == 50)
    judge = leaps.Judge(leaps.Habits(0.25, counted=True, intervals=True))
    values = np.c_[MS, 1e3 * np.diff(stamps, prepend=1000)]
    assert judge.push(stamps, values, final=True).t == pytest.approx(BEATS, abs=1e-6)
