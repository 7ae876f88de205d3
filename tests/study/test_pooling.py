import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_eval import InputError, compare
from stream_eval import results as r
from tests.study import made
from tests.study.made import run

FOUR = [
    run(1, version="1.2.4"),
    run(2, version="1.3.5", against="muse"),
    run(3, version="2.2.1"),
    run(4, version="2.2.1", against="muse"),
]


@pytest.mark.parametrize(("i", "j"), list(itertools.permutations(range(4), 2)))
@pytest.mark.parametrize("vouched", [False, True])
def test_of_four_datasets_only_those_of_one_major_version_compare(i, j, vouched):
    if {i, j} in ({0, 1}, {2, 3}):
        assert compare([FOUR[i], FOUR[j]], same_procedure=vouched).pool("hr").runs == 2
    else:
        with pytest.raises(InputError, match="major version"):
            compare([FOUR[i], FOUR[j]], same_procedure=vouched)


def test_other_procedures_and_none_need_the_users_word():
    runs = [run(1, ""), run(2, "", procedure="hold-breath"), run(3, "", procedure="", version="")]
    with pytest.raises(InputError, match="different procedures"):
        compare(runs)
    study = compare([*runs, run(4, procedure="freeform")], same_procedure=True)
    assert (study.pool("hr").subjects, study.pool("hr").left_out) == (3, 1)
    assert "a different person each" in study.summary[-1]


def test_each_subject_counts_once():
    pool = compare([run(0, "a"), run(2, "A "), run(3), run(8)]).pool("hr")
    means = [2, 4, 9]
    assert (pool.subjects, pool.runs, pool.mean) == (3, 4, pytest.approx(5))
    assert pool.between_subject_variance == pytest.approx(np.var(means, ddof=1))
    assert pool.ci == pytest.approx((0, stats.ttest_1samp(means, 0).confidence_interval().high))


def test_runs_with_no_subject_claim_nothing_about_other_people():
    pool = compare([run(1, ""), run(2, "")]).pool("hr")
    assert (pool.subjects, pool.ci, pool.between_subject_sd, pool.bias_ci, pool.icc_ci) == (1, *[None] * 4)


def test_subjects_by_pattern():
    runs = [run(k, "", dataset=name) for k, name in enumerate(["P1_rest", "P1_walk", "P2_rest"])]
    pool = compare(runs, subject_pattern=r"P(\d)").pool("hr")
    assert [(each.subject, each.runs) for each in pool.by_subject] == [("1", 2), ("2", 1)]
    with pytest.raises(InputError, match="no subject in P1_walk"):
        compare(runs, subject_pattern="rest")


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (run(3, procedure="freeform"), "freeform"),
        (run(3, procedure="", version=""), "--same-procedure"),
        (run(3, hr={"withheld": "never aligned", "convention": "clock"}), "never aligned"),
        (run(3, run_id="first"), "the same run as"),
        (run(1, "another", against="muse"), "the same run as"),
        (run(3, hr={"scored": "built-in"}), "the device gave no heart rate"),
        (made.changed(run(3), scores={"hr": None}), "no score could be computed"),
        (made.changed(run(3), scores={}), "no score"),
    ],
)
def test_what_is_left_out_is_counted_with_its_reason_and_fails_a_gate(odd, reason):
    study = compare([run(1, run_id="first"), run(2), odd], require="hr.mae<=50")
    (pool,) = [each for each in study.pools if each.kind.scored == "device"]
    assert (pool.runs, pool.left_out, pool.mean) == (2, 1, pytest.approx(2.5))
    for said in (
        pool.left_out_runs[0].reason,
        study.summary[1],
        study.unmet[0],
        str(study.outcome(study.runs[2])),
    ):
        assert reason in said
    assert "with 1 run left out" in study.summary[0]


@pytest.mark.parametrize(
    "odd", [run(8, hr={"convention": "clock"}), run(8, hr={"epoch_s": 8.0}), run(8, simulated=True)]
)
def test_unlike_scores_are_pooled_apart_and_each_pool_is_gated(odd):
    study = compare([run(1), run(2), odd], require="hr.mae<=5")
    assert [(pool.runs, pool.apart, pool.left_out) for pool in study.pools] == [(2, 1, 0), (1, 2, 0)]
    assert ["has 9 over 1 subject" in each for each in study.unmet] == [True]


def test_a_run_against_two_references_counts_once_and_is_not_missing():
    study = compare([run(1), run(1, against="muse"), run(2)], require="hr.mae<=5")
    assert (study.pool("hr").runs, study.pool("hr").left_out, study.unmet) == (2, 0, [])


def test_a_constant_answer_does_not_make_runs_one():
    runs = [made.result(np.full(24, 200 / 3), made.values(k, 0)[1], f"s{k}") for k in range(3)]
    assert compare(runs).pool("hr").subjects == 3


def test_a_doubted_device_stays_in_the_pool_and_cannot_pass():
    study = compare([run(1), run(9, hr={"no_pass": "it fell silent"})], require="hr.mae<=50")
    pool = study.pool("hr")
    assert (pool.mean, pool.left_out, pool.no_pass) == (pytest.approx(6), 0, 1)
    assert "it fell silent" in study.unmet[0]
    assert "within" not in study.summary[0]


def test_repeats_of_a_label_are_one_step():
    reference = made.values(0, 0)[1]
    three = made.result(reference + np.repeat([1, 10, 3], 8), reference, "a", labels=["sit", "walk", "sit"])
    study = compare([three, run(3, labels=["sit"])])
    sit, walk = study.pool("hr", "sit"), study.pool("hr", "walk")
    assert (sit.runs, sit.n, sit.mean) == (2, 40, pytest.approx(3))
    assert (walk.subjects, walk.left_out, walk.mean) == (1, 1, pytest.approx(10))


@pytest.mark.parametrize(("coverage", "counts"), [(1.0, (1, 0, 1)), (0.3, (0, 1, 0))])
def test_short_repeats_are_pooled_unless_their_reference_was_bad(coverage, counts):
    base = run(1, labels=["sit"] * 3)
    doubt = {"withheld": "under 60 s could be scored", "coverage": coverage}
    steps = [
        replace(step, scores={"hr": replace(step.scores["hr"], **doubt)}) for step in base.pairings[0].steps
    ]
    steps[2] = replace(steps[2], scores={"hr": None})
    pool = compare(made.changed(base, steps=steps)).pool("hr", "sit")
    assert (pool.runs, pool.left_out, pool.no_pass) == counts


def test_counts_are_added_within_a_subject():
    def beats(seed, subject, tp, fp, fn):
        score = r.CountScore(tp=tp, fp=fp, fn=fn, precision=None, recall=None, f1=2 * tp / (2 * tp + fp + fn))
        return made.changed(run(seed, subject), scores={"beats": score}, epochs={})

    pool = compare([beats(1, "a", 90, 0, 10), beats(2, "a", 0, 0, 100), beats(3, "b", 10, 10, 0)]).pool(
        "beats"
    )
    assert pool.mean == pytest.approx((180 / 290 + 20 / 30) / 2)
    assert (pool.figures["recall"], pool.limits) == (pytest.approx((0.45 + 1) / 2), None)


def test_algorithms_are_compared_on_the_epochs_that_both_answered():
    runs, gaps = [], [-1.0, -2.0, 0.5, -1.5]
    for k, gap in enumerate(gaps):
        reference = made.values(k, 0)[1]
        hard = np.arange(24) % 3 == 0
        shy = np.where(hard, np.nan, reference + 3 + gap)
        runs.append(
            made.result(reference + np.where(hard, 30, 3), reference, f"s{k}", algorithms={"shy": shy})
        )
    (found,) = compare(runs).differences
    assert (found.kind.scored, found.against.scored, found.better) == ("shy", "device", 3)
    assert found.ci == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval())


def test_what_is_scored_beside_the_headline_has_steps_too():
    reference = made.values(0, 0)[1]
    device = reference + np.repeat([1, 9], 12)
    study = compare(
        made.result(device, reference, "a", labels=["sit", "walk"], algorithms={"a": reference + 2})
    )
    assert study.pool("hr", "walk", "device").mean == pytest.approx(9)
    assert {each.step: round(each.mean, 6) for each in study.differences} == {None: -3, "sit": 1, "walk": -7}


def test_figures_of_steps_and_their_changes():
    def levels(seed, sit, walk):
        base = run(seed)
        steps = [
            r.Step(label, 0, length, {}, {"pnn50": r.Sides(device, 20.0)})
            for label, length, device in (("sit", 100, sit), ("walk", 100, walk), ("sit", 300, sit + 4))
        ]
        change = r.Change("pnn50", "sit", "walk", walk - sit, -1.0, walk < sit)
        score = replace(base.pairings[0].scores["hr"], withheld="never aligned" if seed == 3 else None)
        return made.changed(base, scores={"rmssd": score}, steps=steps, changes=[change], epochs={})

    study = compare([levels(1, 20, 10), levels(2, 30, 34), levels(3, 90, 90)])
    sit, (change,) = study.step_figures[0], study.changes
    assert (sit.step, sit.subjects, sit.left_out, sit.bias) == ("sit", 2, 1, pytest.approx(8))
    assert (change.device, change.same_way, change.subjects, change.left_out) == (-3, 1, 2, 1)


def test_a_built_in_score_that_is_missing_leaves_its_run_out_of_the_built_in_pool():
    def with_built_in(seed, scored):
        result = made.run(seed)
        scores = {"hr": made.score(*made.values(seed, 0.5), scored=scored) if scored else None}
        return made.changed(result, algorithms=[r.AlgorithmResult(name="built-in", scores=scores)])

    study = compare([with_built_in(1, "built-in PPG heart rate"), with_built_in(2, None)])
    assert [(pool.kind.scored, pool.subjects, pool.left_out) for pool in study.pools] == [
        ("device", 2, 0),
        ("built-in PPG heart rate", 1, 1),
    ]


@pytest.mark.parametrize(("length_s", "left_out"), [(100, 0), (300, 1)])
def test_a_step_is_not_left_out_for_the_windows_cut_by_its_ends(length_s, left_out):
    device, reference = made.values(1, 1.0)
    whole = made.score(device, reference, epoch_s=60.0)
    one_window = replace(whole, coverage=60 / length_s, withheld="too little was scored")
    steps = [r.Step("rest", made.START, made.START + length_s, {"hr": one_window})]
    study = compare(made.changed(made.run(1), scores={"hr": whole}, steps=steps))
    assert study.pool("hr", step="rest").left_out == left_out
