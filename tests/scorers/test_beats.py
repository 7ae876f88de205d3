import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wfdb.processing import compare_annotations

from stream_eval.scorers.beats import score_beats


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@given(st.integers(0, 10_000))
def test_counts_equal_wfdb(seed):
    rng = np.random.default_rng(seed)
    truth = np.cumsum(rng.integers(310, 1200, 200))
    found = truth[rng.random(200) < 0.9]
    found = np.unique([*(found + rng.integers(-200, 200, len(found))), *rng.integers(0, truth[-1], 30)])
    ours, theirs = score_beats(truth, found, tolerance_s=150), compare_annotations(truth, found, 150)
    assert (ours.tp, ours.fp, ours.fn) == (theirs.tp, theirs.fp, theirs.fn)


def test_one_beat_cannot_match_two():
    assert score_beats([1.0, 1.2], [1.1]).tp == score_beats([1.1], [1.0, 1.2]).tp == 1


def test_nothing_found_is_zero_but_nothing_at_all_is_none():
    got = score_beats([1.0], []).result()
    assert (got.f1, got.precision, got.recall) == (0, None, 0)
    assert score_beats([], []).result() is None


def test_a_beat_whose_nearest_partner_is_taken_gets_the_next():
    assert score_beats([1.0, 1.1], [1.09, 0.88]).tp == 2
