from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from stream_eval.bench.folds import JoinedTrials, leaks, split
from stream_eval.bench.run import benchmark
from stream_eval.bench.trials import Trials

NEAREST = make_pipeline(FunctionTransformer(lambda x: x.reshape(len(x), -1)), KNeighborsClassifier(1))


def recording(spans, x=None, y=None, first=0, **fields):
    n = len(spans)
    trials = Trials(
        "d",
        "1",
        "1",
        x=np.zeros((n, 1, 1)) if x is None else x,
        y=np.array(["a", "b"])[np.arange(n) % 2] if y is None else y,
        spans=np.array(spans, float),
        fingerprints=first + np.arange(n),
        channels=("c",),
    )
    return replace(trials, **fields)


def overlapping(pool, train, test):
    a, b = pool.spans[train, None], pool.spans[None, test]
    return ((a[..., 0] < b[..., 1]) & (b[..., 0] < a[..., 1])).any(axis=1)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 5), st.booleans()), min_size=1))
def test_leaks_are_exactly_the_overlaps(trials):
    pool = JoinedTrials([recording([(start, start + length) for start, length, _ in trials])])
    tested = np.array([each[2] for each in trials])
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    assert leaks(pool, train, test).tolist() == overlapping(pool, train, test).tolist()


@pytest.mark.parametrize(("unix", "leaking"), [(True, True), (False, False)])
def test_two_recordings_overlap_only_on_a_common_clock(unix, leaking):
    pool = JoinedTrials([recording([(0, 2)], unix=unix), recording([(1, 3)], first=1, unix=unix)])
    assert leaks(pool, np.array([0]), np.array([1])).tolist() == [leaking]


@pytest.mark.parametrize(("opening", "leaking"), [((5.0, 1), True), ((6.0, 2), True), ((5.0, 2), False)])
def test_recordings_with_one_anonymised_start_share_no_clock(opening, leaking):
    first = recording([(0, 2)], unix=True, opening=(5.0, 1))
    pool = JoinedTrials([first, recording([(1, 3)], first=1, unix=True, opening=opening)])
    assert leaks(pool, np.array([0]), np.array([1])).tolist() == [leaking]


@given(st.integers(0, 1000))
def test_folds_test_every_trial_once_and_never_touch_training(seed):
    pool = JoinedTrials([recording(np.arange(100)[:, None] * 0.6 + (-1, 0.8))])
    folds = list(split(pool, "intra-session", pool.y, 5, seed))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(100))
    for fold in folds:
        assert not overlapping(pool, fold.train, fold.test).any()
        assert len(fold.train) + len(fold.test) + fold.purged == 100


def test_overlapping_windows_of_noise_fool_plain_cross_validation_but_not_the_bench(monkeypatch):
    """Labels come in runs and say nothing about the noise, so only shared samples can predict them."""
    random = np.random.default_rng(0)
    width, n = 40, 1200
    walk = np.lib.stride_tricks.sliding_window_view(random.normal(size=(n + width - 1, 64)), width, axis=0)
    x, y = walk.mean(axis=2, keepdims=True), np.repeat(random.choice(["a", "b"], n // 15), 15)
    trials = recording(np.arange(n)[:, None] + (0, width), x, y)

    def score():
        return benchmark([trials], {"nearest": NEAREST}, workers=1).summary[0]["balanced_accuracy"]

    assert cross_val_score(NEAREST, x, y, cv=StratifiedKFold(shuffle=True, random_state=0)).mean() > 0.9
    assert score() < 0.58
    monkeypatch.setattr("stream_eval.bench.folds.BLOCKS_PER_FOLD", 30)
    monkeypatch.setattr("stream_eval.bench.folds.leaks", lambda pool, train, test: np.zeros(len(train), bool))
    assert score() > 0.7
