import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from stream_eval.scorers.confusion import NO_ANSWER, Confusion
from tests.pieces import cuts


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from(["whole", "singly", 1]))
def test_every_figure_equals_scikit_learn(seed, weighted, how):
    rng = np.random.default_rng(seed)
    truth = rng.choice(["sit", "stand", "walk"], 60, p=[0.6, 0.3, 0.1])
    said = np.where(rng.random(60) < 0.6, truth, rng.choice(["sit", "stand", "run"], 60))
    weights = rng.uniform(0.1, 5, 60) if weighted else None
    scorer, edges = Confusion(), cuts(60, how)
    for rows in map(slice, edges, edges[1:]):
        scorer.update(truth[rows], said[rows], weights[rows] if weighted else None)
    got, both = scorer.result(), {"y_true": truth, "y_pred": said, "sample_weight": weights}
    assert got.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(**both))
    assert got.macro_f1 == pytest.approx(metrics.f1_score(**both, average="macro"))
    assert list(got.f1.values()) == pytest.approx(metrics.f1_score(**both, average=None))
    assert got.kappa == pytest.approx(metrics.cohen_kappa_score(truth, said, sample_weight=weights))
    assert np.allclose(got.confusion, metrics.confusion_matrix(**both))
    assert got.trials == (None if weighted else 60)


def test_no_answer_is_wrong_and_is_no_class():
    scorer = Confusion()
    assert scorer.result() is None
    scorer.update(["a", "a", "b"], ["a", NO_ANSWER, "b"])
    assert scorer.result().balanced_accuracy == 0.75
    assert list(scorer.result().f1) == ["a", "b"]


def test_a_guesser_stays_inside_the_chance_interval():
    rng, truth, inside = np.random.default_rng(0), np.repeat([0, 1], [170, 30]), []
    for _ in range(400):
        scorer = Confusion()
        scorer.update(truth, rng.integers(0, 2, 200))
        got = scorer.result()
        inside.append(got.chance_ci[0] <= got.balanced_accuracy <= got.chance_ci[1])
    assert 0.92 <= np.mean(inside) <= 0.98


def test_the_chance_interval_is_that_of_a_mean_of_binomial_shares():
    scorer = Confusion()
    scorer.update(["a"] * 40 + ["b"] * 10 + ["c"] * 25, ["a"] * 75)
    sd = np.sqrt(sum(stats.binom.var(n, 1 / 3) / n**2 for n in (40, 10, 25))) / 3
    assert scorer.result().chance_ci == pytest.approx(stats.norm.interval(0.95, 1 / 3, sd))
    few = Confusion()
    few.update(["a", "b"], ["a", "a"])
    assert few.result().chance_ci == (0, 1)


def test_one_class_has_no_kappa_and_sides_of_two_lengths_are_refused():
    scorer = Confusion()
    scorer.update(["a", "a"], ["a", "a"], [0.1, 0.2])
    assert scorer.result().kappa is None
    with pytest.raises(ValueError, match="differ in length"):
        scorer.update(["a"], ["a", "b"])
