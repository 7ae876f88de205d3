"""The judge of time gets every sample back at its time, however a known stream's stamps are spoilt."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_eval.events import Stream
from stream_eval.streams.timing import rows
from stream_eval.streams.timing.leaps import OVERFLOW_S, usual_pace_s
from tests.pieces import device, heartbeats, noticed, reference, score
from tests.streams.test_intake import taken

RATE_HZ, PACKET = 130, 26
NUMBERS = np.arange(60 * RATE_HZ)
TRUE = 1000 + NUMBERS / RATE_HZ
VALUES = NUMBERS.astype(float)
ECG, RATE, INTERVALS = Stream("a", "ecg", rate_hz=RATE_HZ), Stream("a", "hr"), Stream("a", "ibi")
ARRIVING = replace(ECG, stamps="arrival")
SEEDS, CUTS = st.integers(0, 10_000), st.sampled_from(["whole", 1, 2, 3])


def by_packet(rng, low, high):
    """Gives one packet in ten, never two together and none at either end, an error of this size."""
    packets = np.arange(len(TRUE) // PACKET)
    spoilt = (packets % 4 == 0) & (rng.random(len(packets)) < 0.4) & (packets > 20) & (packets < packets[-20])
    return np.repeat(spoilt * rng.uniform(low, high, len(packets)), PACKET)


def swapped(rng):
    packets = NUMBERS.reshape(-1, PACKET).copy()
    for k in range(20, 280, rng.integers(15, 40)):
        packets[[k, k + 1]] = packets[[k + 1, k]]
    return packets.ravel()


def resent(rng):
    return np.r_[0:3000, 3000 - rng.integers(40, 2000) : len(TRUE)]


SPOILERS = {
    "late packets": lambda rng: (TRUE + by_packet(rng, 0.06, 2.5), NUMBERS),
    "early packets": lambda rng: (TRUE - by_packet(rng, 0.1, 0.9), NUMBERS),
    "wild packets": lambda rng: (TRUE + rng.choice([-1e5, 1e5]) * by_packet(rng, 0.5, 1), NUMBERS),
    "overtaken packets": lambda rng: (TRUE[order := swapped(rng)], order),
    "a block sent again": lambda rng: (TRUE[order := resent(rng)], order),
    "a jump back": lambda rng: (TRUE - rng.uniform(1.1, 4000) * (rng.integers(999, 6000) < NUMBERS), NUMBERS),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@settings(max_examples=8)
@given(SEEDS, CUTS)
def test_spoilt_stamps_of_samples_are_mended_exactly(spoiler, seed, how):
    stamps, order = SPOILERS[spoiler](np.random.default_rng(seed))
    t, v, intake = taken(stamps, VALUES[order], ECG, how)
    assert (v == VALUES).all() and t == pytest.approx(TRUE, abs=1e-6)
    assert len(intake.shifts) == (spoiler == "a jump back") and not intake.summary().lost


ARRIVALS = {name: SPOILERS[name] for name in SPOILERS if name != "overtaken packets"} | {
    "one stamp for a packet": lambda rng: (np.repeat(TRUE[PACKET - 1 :: PACKET], PACKET), NUMBERS),
    "rounded": lambda rng: (np.ceil(TRUE * 10 - 1e-6) / 10, NUMBERS),
    "a stall": lambda rng: (np.where((TRUE > 1030) & (TRUE < 1036), 1036, TRUE), NUMBERS),
}


@pytest.mark.parametrize("spoiler", ARRIVALS)
@settings(max_examples=8)
@given(SEEDS, CUTS, st.sampled_from([RATE_HZ, 0, 2 * RATE_HZ / 3]))
def test_spoilt_stamps_of_arrival_lose_no_sample_whatever_rate_was_declared(spoiler, seed, how, declared_hz):
    stamps, order = ARRIVALS[spoiler](np.random.default_rng(seed))
    t, v, intake = taken(stamps, VALUES[order], replace(ARRIVING, rate_hz=declared_hz), how)
    assert (v == VALUES).all() and np.abs(t - TRUE).max() < 0.01 and not intake.summary().lost
    assert np.array_equal(t, taken(stamps, VALUES[order], intake.stream)[0])


@settings(max_examples=10)
@given(SEEDS)
def test_a_counter_puts_each_sample_in_its_place_and_counts_the_lost(seed):
    rng = np.random.default_rng(seed)
    kept = (rng.random(len(TRUE)) > 0.27) | (NUMBERS % PACKET == PACKET - 1) | (NUMBERS == 0)
    stamps = np.repeat(TRUE[PACKET - 1 :: PACKET], PACKET)
    places = rows.PacketCounter(256, increment=2).places(2.0 * NUMBERS[kept] % 256)
    t, v, intake = taken(*rows.with_blanks(places, stamps[kept], VALUES[kept, None]), ARRIVING)
    assert (v == VALUES[kept]).all() and np.abs(t - TRUE[kept]).max() < 0.005
    assert (intake.summary().lost, intake.unusable) == (np.sum(~kept), 0)


def test_a_packet_of_several_samples_counts_once():
    counts = np.repeat([98.0, 99, 1], 2)
    assert rows.PacketCounter(100, samples_per_packet=2).places(counts).tolist() == [0, 1, 2, 3, 6, 7]


@pytest.mark.parametrize(("lost", "counted"), [(6, 0), (13, 13), (400, 400)])
def test_a_gap_in_the_arrivals_is_counted_as_loss(lost, counted):
    kept = (NUMBERS < 4000) | (4000 + lost <= NUMBERS)
    assert taken(TRUE[kept], VALUES[kept], ARRIVING)[2].summary().lost == counted


@pytest.mark.parametrize(
    ("size_s", "jumps", "overlaps"), [(0.2, 0, 0), (0.3, 0, 1), (0.95, 0, 1), (1.05, 1, 0)]
)
def test_a_small_jump_back_is_caught_up_with_and_loses_nothing(size_s, jumps, overlaps):
    stamps = TRUE - (size_s + 0.001) * (NUMBERS >= 3000)
    t, v, intake = taken(stamps, VALUES, ECG)
    assert (
        (v == VALUES).all() and (np.diff(t) > 0).all() and t[-1] == pytest.approx((stamps, TRUE)[jumps][-1])
    )
    assert (len(intake.shifts), sum(hole.size_s < 0 for hole in intake.holes)) == (jumps, overlaps)


@pytest.mark.parametrize(
    ("size_s", "away_s", "believed"), [(20, 2.9, 0), (20, 3.1, 1), (40, 9.9, 0), (40, 10.1, 1)]
)
def test_a_leap_is_believed_once_enough_stamps_have_followed_it(size_s, away_s, believed):
    t = taken(TRUE + size_s * ((TRUE >= 1020) & (1020 + away_s > TRUE)), VALUES, ECG)[0]
    assert t[20 * RATE_HZ] == pytest.approx(1020 + size_s * believed)


@pytest.mark.parametrize(
    ("stamps", "kept", "late", "wild"),
    [
        ([10, 11, 11, 12, 13], [10, 11, 12, 13], 1, 0),
        ([10, 11, 12, 11.5, 13], [10, 11, 12, 13], 1, 0),
        ([10, 11, 12, 13, 5, 15, 16], [10, 11, 12, 13, 15, 16], 1, 0),
        ([10, 11, 12, 80, 14, 15], [10, 11, 12, 14, 15], 0, 1),
        ([10, 11, 12, 80, 81, 82], [10, 11, 12, 80, 81, 82], 0, 0),
        ([10, 11, 12, 71], [10, 11, 12, 71], 0, 0),
        ([10, 11, 12, 73], [10, 11, 12], 0, 1),
        ([10, 11, 12, 13, 2, 3, 4], [10, 11, 12, 13], 3, 0),
        ([10, 11, 12, 13, 2, 3, 4, 5], [10, 11, 12, 13, 14, 15, 16, 17], 0, 0),
        ([0, 86_500, 86_501], [86_500, 86_501], 0, 1),
        ([0, 86_300, 86_301], [0, 86_300, 86_301], 0, 0),
        ([100, 10, 11], [10, 11], 0, 1),
    ],
)
@pytest.mark.parametrize("how", ["whole", "singly"])
def test_readings_have_only_their_stamps_to_go_by(stamps, kept, late, wild, how):
    t, _, intake = taken(np.array(stamps, float), 60.0 + np.arange(len(stamps)), RATE, how)
    assert (t.tolist(), intake.late, intake.unusable) == (kept, late, wild)


def test_text_may_share_a_stamp_but_never_goes_back():
    t, _, intake = taken([5, 5, 9, 7, 1e6, 10], list("abcdef"), Stream("a", "labels"))
    assert (t.tolist(), intake.late, intake.unusable) == ([5, 5, 9, 10], 1, 1)


MS = np.random.default_rng(1).uniform(600, 1000, 200)
MS[100] = 2200
BEATS = np.cumsum(MS) / 1e3


@pytest.mark.parametrize(
    ("first", "size_s", "jumps"),
    [(100, OVERFLOW_S, 0), (101, OVERFLOW_S, 0), (50, OVERFLOW_S, 1), (100, 6, 1)],
)
def test_an_overflow_after_a_long_interval_is_no_jump_of_the_clock(first, size_s, jumps):
    t, _, intake = taken(BEATS - size_s * (np.arange(200) >= first), MS, INTERVALS)
    assert t == pytest.approx(BEATS, abs=1e-9) and len(intake.shifts) == jumps


@pytest.mark.parametrize("error_s", [-2, -0.4, 0.4, 2])
def test_the_sum_of_the_intervals_outranks_a_stamp(error_s):
    t, _, intake = taken(BEATS + error_s * (np.arange(200) == 50), MS, INTERVALS)
    assert t == pytest.approx(BEATS, abs=0.15) and not intake.shifts


def test_what_cannot_be_an_interval_is_left_out_and_counted():
    _, v, intake = taken([1, 2, 3, 63, 64], [800, 120, 121, 60_000, 60_001], INTERVALS)
    assert (v.tolist(), intake.unusable) == ([800, 121, 60_000], 2)


@pytest.mark.parametrize(("in_both", "pace_s", "jumps"), [(True, 1, 1), (False, 1, 0), (False, 12, 1)])
def test_a_jump_of_the_clock_shows_in_every_stream_that_could_show_it(in_both, pace_s, jumps):
    beats, t = heartbeats(0, 300), np.arange(0, 300, pace_s)
    rates = reference("hr", t - 20.5 * in_both * (t > 150), 70 + t % 5)
    result = score([device("beats", beats), reference("beats", beats - 20.5 * (beats > 150)), rates])
    assert (
        len(result.pairings[0].alignment.clock_steps) == jumps and result.pairings[0].scores["hr"].mae < 0.5
    )
    assert not noticed(result, "streams-out-of-step") or pace_s > 1


@pytest.mark.parametrize("stream", [ECG, RATE])
@pytest.mark.parametrize(
    ("order", "shift_s", "sorts"),
    [
        (np.r_[300:600, 0:300], 0, True),
        (np.r_[0:100, 200:300, 100:200, 300:600], 0, True),
        (np.r_[0:400, 200:600], 0, True),
        (np.r_[599:-1:-1], 0, True),
        (np.random.default_rng(0).permutation(600), 0, True),
        (np.r_[0:600], -20.3, False),
        (np.r_[0:600], -5000, False),
    ],
)
def test_rows_are_sorted_only_if_they_fit_into_a_hole(stream, order, shift_s, sorts):
    t = (order + shift_s * (order >= 300)) / 2.0
    found = rows.in_order(stream, t, order[:, None].astype(float))
    assert found.v[:, 0].tolist() == list(range(600)) and (np.diff(found.t) > 0).all() == sorts


@pytest.mark.parametrize(
    ("back", "order"), [(29, "ascending"), (31, "shuffled"), (69, "shuffled"), (71, "descending")]
)
def test_the_order_of_a_file(back, order):
    assert rows.order_of(np.cumsum([0, *[-1] * back, *[1] * (100 - back)])) == order


def test_stamps_of_arrival_repeat_bunch_or_overlap():
    exact, packets = TRUE[:1000], NUMBERS[:1000] // PACKET
    assert not rows.are_arrivals(exact) and not rows.are_arrivals(exact + 50 * (packets > 9))
    assert rows.are_arrivals(exact.round(1)) and rows.are_arrivals(exact + 0.1 * (packets % 9 == 3))
    assert not rows.are_arrivals(exact + 0.1 * (packets == 3))
    assert [rows.are_arrivals(np.cumsum(NUMBERS[:1000] % every > 0) / 100) for every in (9, 11)] == [
        True,
        False,
    ]


def test_the_pace_is_not_bent_by_bursts_or_by_a_hole():
    assert usual_pace_s(np.repeat(np.arange(100.0), 10) + 500 * (np.arange(1000) > 900)) == pytest.approx(0.1)
    assert usual_pace_s(np.ones(1)) == usual_pace_s(np.ones(9)) == 0


@pytest.mark.parametrize(
    ("lengths_s", "begin"),
    [([100, 0, 400, 80, 0], True), ([0, 0, 100, 400, 80], False), ([9, 0, 9, 9, 0], False)],
)
def test_long_lists_of_intervals_lie_on_the_side_of_their_rows_that_has_room(lengths_s, begin):
    assert (
        rows.lists_begin_at_their_rows(np.array([0.0, 1, 100, 500, 580]), np.array(lengths_s, float)) == begin
    )


@pytest.mark.parametrize(("second_t", "start"), [(100.9, 100), (99.1, 100), (101.1, 101.1), (98.9, 98.9)])
def test_a_flushed_list_goes_on_from_the_one_that_it_nearly_meets(second_t, start):
    t, lengths_s = np.array([0, 1, second_t, 300]), np.array([100, 0, 50, 2.0])
    assert rows.list_starts(t, lengths_s, True).tolist() == [0, 1, start, 298]
    assert rows.list_starts(t[:1], lengths_s[:1], False).tolist() == [-100]


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([0, 8, 600]))
def test_sparse_stamps_break_a_sum_of_intervals_only_at_a_pause(seed, pause_s):
    rng = np.random.default_rng(seed)
    intervals_s = rng.uniform(0.45, 0.75, 400)
    true = np.cumsum(intervals_s) + pause_s * (np.arange(400) >= 250)
    records = np.sort([*np.cumsum(rng.integers(1, 6, 999)), np.ceil(true[249])])
    records = np.append(records[records < true[-1] - 15], true[-1] + 1)  # none come near the end
    t = rows.summed_beats(intervals_s, records[records.searchsorted(true)])
    assert np.count_nonzero(np.abs(np.diff(t) - intervals_s[1:]) > 1e-6) <= 2 * bool(pause_s)
    assert np.median(np.abs(t - true)) < 0.15
