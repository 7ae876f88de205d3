import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_eval import InputError, compare
from stream_eval import results as r
from stream_eval.evaluator import verdicts
from stream_eval.scorers.confusion import Confusion
from stream_eval.scorers.fscore import FScore
from stream_eval.study.pooling import Reason, reasons
from stream_eval.study.report.methods import methods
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


def test_procedures_are_pooled_apart_unless_the_user_says_they_are_one():
    runs = [
        run(1, ""),
        run(2, "", procedure="walk"),
        run(3, "", procedure="", version=""),
        run(4, procedure="SIT"),
    ]
    pools = compare(runs).pools
    assert [(x.kind.procedure, x.runs, x.left_out, x.apart) for x in pools] == [
        ("sit", 2, 1, 0),
        ("walk", 1, 1, 0),
    ]
    assert [pool.source for pool in pools] == ["emotibit (sit)", "emotibit (walk)"]
    study = compare([*runs, run(5, procedure="freeform")], same_procedure=True)
    assert [(pool.subjects, pool.left_out) for pool in study.pools] == [(4, 1)]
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
        (made.result(np.full(24, 70.0), np.full(24, np.nan), "s3"), "no time with a good reference"),
        (run(3, run_id="first"), "the same run as"),
        (run(1, "another", against="muse"), "the same run as"),
        (run(3, hr={"quantity": "spo2"}), "no score for heart rate"),
        (made.changed(run(3), scores={}), "no score"),
    ],
)
def test_what_is_left_out_is_counted_with_its_reason_and_fails_a_gate(odd, reason):
    study = compare([run(1, run_id="first"), run(2), odd], require="hr.mae<=50")
    (pool,) = [each for each in study.pools if each.quantity == "hr"]
    assert (pool.runs, pool.left_out, pool.mean) == (2, 1, pytest.approx(2.5))
    for said in (
        pool.left_out_runs[0].reason,
        study.summary[1],
        study.unmet[0],
        study.document()["runs"][2]["outcome"],
    ):
        assert reason in said
    assert "with 1 run left out" in study.summary[0]


@pytest.mark.parametrize("odd", [run(8, hr={"epoch_s": 8.0}), run(8, simulated=True)])
def test_unlike_scores_are_pooled_apart_and_each_pool_is_gated(odd):
    study = compare([run(1), run(2), odd], require="hr.mae<=5")
    assert [(pool.runs, pool.apart, pool.left_out) for pool in study.pools] == [(2, 1, 0), (1, 2, 0)]
    assert ["has 9 bpm over 1 subject" in each for each in study.unmet] == [True]


def test_a_run_against_two_references_counts_once_and_is_not_missing():
    study = compare([run(1), run(1, against="muse"), run(2)], require="hr.mae<=5")
    assert (study.pool("hr").runs, study.pool("hr").left_out, study.unmet) == (2, 0, [])


def test_a_constant_answer_does_not_make_runs_one():
    runs = [made.result(np.full(24, 200 / 3), made.values(k, 0)[1], f"s{k}") for k in range(3)]
    assert compare(runs).pool("hr").subjects == 3


def test_both_conventions_share_a_pool_which_counts_each():
    (pool,) = compare([run(1), run(2), run(3, hr={"convention": "clock"})]).pools
    assert (pool.runs, pool.apart, pool.conventions) == (3, 0, {"beats": 2, "clock": 1})


def test_an_unconfirmed_clock_stays_in_every_pool_and_rules_out_a_pass():
    nonsense = run(29, hr={"withheld": verdicts.NEVER_ALIGNED}, labels=["sit"])
    study = compare([run(0, labels=["sit"]), run(1, labels=["sit"]), nonsense], require="hr.mae<=50")
    for pool in study.pools:
        assert (pool.runs, pool.left_out, pool.withheld, pool.unconfirmed, pool.no_pass) == (3, 0, 1, 1, 0)
        assert (pool.mean, pool.confirmed_mean) == pytest.approx((11, 1.5))
    assert "never aligned" in study.unmet[0]
    assert "Without the 1 run with an unconfirmed clock, the MAE is 1.50 bpm" in study.summary[1]
    assert "1 with an unconfirmed clock), and left out no run." in methods(study)[1]
    assert compare(run(1, hr={"withheld": verdicts.INTERRUPTED})).pool("hr").unconfirmed == 0


def test_a_doubt_about_the_heart_reaches_every_step():
    stranger = run(2, hr={"no_pass": verdicts.ANOTHER_HEART}, labels=["sit", "walk"])
    study = compare([run(1, labels=["sit", "walk"]), stranger], require="hr.walk.mae<=50")
    assert [(pool.runs, pool.no_pass) for pool in study.pools] == [(2, 1)] * 3
    assert "two hearts" in study.unmet[0] and "no pass" in study.summary[1]


@pytest.mark.parametrize(
    ("side", "missing", "counts"), [(0, 4, (0, 0)), (0, 5, (0, 1)), (1, 12, (0, 0)), (1, 13, (1, 0))]
)
def test_each_run_needs_its_share_of_reference_and_of_answers(side, missing, counts):
    values = np.array(made.values(0, 1, n=40))
    values[side, :missing] = np.nan
    pool = compare(made.result(*values, "a")).pool("hr")
    assert (pool.runs, pool.unconfirmed, pool.withheld, pool.no_pass) == (1, 0, *counts)


@pytest.mark.parametrize("fallback", [False, True])
def test_a_silent_device_is_in_the_main_pool(fallback):
    reference = made.values(3, 1)[1]
    silent = made.result(np.full(24, np.nan), reference, "s3", labels=["sit"])
    if fallback:  # it has no heart rate at all, so the run was scored from its raw signal
        silent = run(3, hr={"scored": "built-in PPG heart rate"}, labels=["sit"])
    study = compare([run(1, labels=["sit"]), silent])
    for pool in (study.pool("hr", step, "device") for step in (None, "sit")):
        assert (pool.subjects, pool.answering, pool.runs, pool.left_out, pool.no_pass) == (2, 1, 2, 0, 1)
        assert (pool.mean, pool.availability, pool.by_subject[1].value) == (pytest.approx(2), 0.5, None)
    assert len(study.whole_run_pools) == 1 + fallback and "the 1 of 2 subjects" in study.summary[0]
    assert "left out no run" in methods(study)[1]


def test_a_device_that_is_always_silent_has_a_pool_with_no_mean():
    study = compare(made.result(np.full(24, np.nan), made.values(0, 1)[1], "a"), require="hr.mae<=50")
    (pool,) = study.pools
    assert (pool.mean, pool.no_pass, pool.availability, pool.kind.unit) == (None, 1, 0, "bpm")
    assert "no heart rate from emotibit to score" in study.summary[0] and study.unmet


def test_repeats_of_a_label_are_one_step():
    reference = made.values(0, 0)[1]
    three = made.result(reference + np.repeat([1, 10, 3], 8), reference, "a", labels=["sit", "walk", "sit"])
    study = compare([three, run(3, labels=["sit"])])
    sit, walk = study.pool("hr", "sit"), study.pool("hr", "walk")
    assert (sit.runs, sit.n, sit.mean) == (2, 40, pytest.approx(3))
    assert (walk.subjects, walk.left_out, walk.mean) == (1, 1, pytest.approx(10))


def test_counts_are_added_within_a_subject():
    def beats(seed, subject, tp, fp, fn):
        score = FScore(tp, fp, fn).result()
        return made.changed(run(seed, subject), scores={"beats": score}, epochs={})

    pool = compare([beats(1, "a", 90, 0, 10), beats(2, "a", 0, 0, 100), beats(3, "b", 10, 10, 0)]).pool(
        "beats"
    )
    assert pool.mean == pytest.approx((180 / 290 + 20 / 30) / 2)
    assert (pool.figures["recall"], pool.figures["precision"]) == pytest.approx(((0.45 + 1) / 2, 0.75))
    assert compare([beats(1, "a", 90, 30, 10), beats(2, "a", 10, 0, 0)]).pool("beats").mean == pytest.approx(
        200 / 240
    )
    assert compare([beats(1, "a", 99, 0, 1), beats(2, "b", 50, 0, 50)]).pool("beats").ci == (0, 1)
    assert (pool.limits, pool.ci) == (
        None,
        (pytest.approx(0.35149, abs=1e-4), pytest.approx(0.93587, abs=1e-4)),
    )


def test_algorithms_are_compared_on_the_epochs_that_both_answered():
    runs, gaps = [], [-1.0, -2.0, 0.5, -1.5]
    for k, gap in enumerate(gaps):
        reference = made.values(k, 0)[1]
        hard = np.arange(24) % 3 == 0
        shy = np.where(hard, np.nan, reference + 3 + gap)
        runs.append(
            made.result(reference + np.where(hard, 30, 3), reference, f"s{k}", algorithms={"shy": shy})
        )
    study = compare(runs)
    (found,) = study.differences
    assert (found.kind.scored, found.against.scored, found.better) == ("shy", "device", 3)
    assert found.ci == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval())
    assert (found.n, *found.means, *found.availabilities) == pytest.approx((64, 2, 3, 2 / 3, 1))
    assert "On the 64 epochs that both answered, shy was not clearly" in study.summary[2]
    assert "2.00 bpm against 3.00 bpm" in study.summary[2] and "better in 3 of 4" in study.summary[2]


def test_a_look_ahead_stands_beside_a_comparison():
    def ahead(seed):
        own, algorithm = made.with_algorithms(seed, mine=0.5).pairings[0].algorithms
        scores = {"hr": replace(algorithm.scores["hr"], lookahead_s=20.0)}
        return made.changed(
            made.with_algorithms(seed, mine=0.5),
            scores=scores,
            algorithms=[own, replace(algorithm, scores=scores)],
        )

    study = compare([ahead(1), ahead(2)])
    assert (study.pool("hr").lookahead_s, study.differences[0].lookaheads_s) == (20, (20, None))
    assert "mine (which looked 20.0 s ahead)" in study.summary[2]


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
        base = run(seed, hr={"quantity": "rmssd"}, labels=["sit", "walk", "sit"])
        steps = [
            replace(
                step,
                end=step.start + length_s,
                figures={"pnn50": r.Sides(device, reference), "hf": r.Sides(1, 1)},
            )
            for step, length_s, device, reference in zip(
                base.pairings[0].steps,
                (100, 100, 300),
                (sit, walk, sit and sit + 4),
                (20, 19, 20),
                strict=True,
            )
        ]
        return made.changed(base, steps=steps)

    study = compare([levels(1, 20, 10), levels(2, 30, 34), levels(3, None, 90)])
    sit, change = study.step_figures[0], study.changes[0]
    assert (sit.step, sit.subjects, sit.left_out, sit.bias, sit.kind.unit) == (
        "sit",
        2,
        1,
        pytest.approx(8),
        "%",
    )
    assert (change.device, change.reference, change.same_way, change.subjects, change.left_out) == (
        -3,
        -1,
        1,
        2,
        1,
    )


def test_a_steps_mean_heart_rate_is_a_figure_of_agreement_and_silence_stays_in_it():
    values = [np.array(made.values(k, 4)) for k in range(4)]
    values[3][0, 12:] = np.nan
    study = compare([made.result(*own, f"s{k}", labels=["sit", "walk"]) for k, own in enumerate(values)])
    walk, errors = study.step_figures[1], [np.mean(own[0, 12:] - own[1, 12:]) for own in values[:3]]
    assert (walk.quantity, walk.step, walk.subjects, walk.n, walk.left_out, walk.no_pass) == (
        "hr",
        "walk",
        4,
        3,
        0,
        1,
    )
    assert (walk.bias, walk.sd, walk.availability) == pytest.approx(
        (np.mean(errors), np.std(errors, ddof=1), 0.75)
    )


@pytest.mark.parametrize(("runs", "said"), [("abc", "a, b and c: lost"), ("abcd", "a, b and 2 more: lost")])
def test_a_reason_names_up_to_three_runs(runs, said):
    assert list(reasons(Reason(name, "lost.") for name in runs)) == [said]


@pytest.mark.parametrize(("shared", "runs"), [(5, 2), (6, 1)])
def test_a_recording_is_known_again_by_six_of_its_epochs(shared, runs):
    one, other = np.array(made.values(1, 1)), np.array(made.values(2, 1))
    other[:, :shared] = one[:, :shared]
    assert compare([made.result(*one, "a"), made.result(*other, "a")]).pool("hr").runs == runs


def test_the_first_group_of_a_pattern_is_the_subject():
    runs = [run(1, "", dataset="P1_rest")]
    assert [compare(runs, subject_pattern=x).runs[0].subject for x in (r"P(\d)_(\w+)", r"P\d")] == ["1", "P1"]


@pytest.mark.parametrize(("method", "pools"), [("variability", 2), ("intervals", 2), ("readings", 1)])
def test_cleaning_keeps_apart_only_what_it_changes(method, pools):
    runs = [run(k, hr={"quantity": "rmssd"}, scoring={"hrv_cleaning": bool(k)}) for k in range(2)]
    runs = [
        made.changed(x, epochs={"rmssd": replace(x.pairings[0].epochs["rmssd"], method=method)}) for x in runs
    ]
    assert [pool.kind.cleaned for pool in compare(runs).pools] == [False, True][-pools:]


def test_labels_are_merged_by_their_size_and_keep_their_own_doubts():
    def labelled(seed, right, wrong, **doubts):
        scorer = Confusion()
        scorer.update(["a", "b"] * (right + wrong), ["a", "b"] * right + ["b", "a"] * wrong)
        result = run(seed, "a", hr={"quantity": "labels"})
        table = replace(result.pairings[0].epochs["labels"], method="trials")
        return made.changed(
            result, scores={"labels": replace(scorer.result(), **doubts)}, epochs={"labels": table}
        )

    pool = compare([labelled(1, 30, 0), labelled(2, 5, 5, withheld="few trials")]).pool("labels")
    assert (pool.mean, pool.withheld, pool.unconfirmed, pool.kind.unit) == (pytest.approx(35 / 40), 1, 0, "")


def test_a_run_against_a_bad_reference_gives_way_to_its_good_one():
    device, reference = made.values(1, 1)
    runs = [
        made.result(device, np.full(24, np.nan), "a", run_id="x"),
        made.result(device, reference, "a", against="muse", run_id="x"),
    ]
    both = replace(runs[0], pairings=[each.pairings[0] for each in runs])
    assert [(pool.runs, pool.left_out, pool.too_few) for pool in compare(both).pools] == [(1, 0, False)]


def test_a_step_with_no_reference_is_left_out_of_its_own_pool_only():
    values = np.array(made.values(1, 1))
    values[1, 18:] = np.nan
    study = compare([made.result(*values, "a", labels=["sit"] * 3 + ["walk"]), run(2, labels=["walk"])])
    assert [(x.step, x.runs, x.left_out) for x in study.pools] == [
        (None, 2, 0),
        ("sit", 1, 1),
        ("walk", 1, 1),
    ]
    assert study.pool("hr", "walk").left_out_runs[0].reason == "it has no time with a good reference"


def test_a_run_that_was_scored_otherwise_is_apart_unless_it_had_no_reference():
    unreferenced = made.result(made.values(2, 1)[0], np.full(24, np.nan), "b", {"epoch_s": 8.0})
    pools = [compare([run(1), other]).pools[0] for other in (run(2, hr={"epoch_s": 8.0}), unreferenced)]
    assert [(pool.apart, pool.left_out) for pool in pools] == [(1, 0), (0, 1)]


def test_an_algorithm_is_not_called_silent_where_there_was_no_reference():
    nothing = made.result(made.values(2, 1)[0], np.full(24, np.nan), "b", algorithms={"mine": None})
    study = compare([made.with_algorithms(1, mine=1.0), nothing])
    assert (study.pool("hr").left_out, study.pool("hr").no_pass, len(study.runs[1].outputs)) == (1, 0, 1)


def test_an_algorithm_is_named_with_its_device_only_among_several():
    other = made.result(
        *made.values(2, 1), "b", algorithms={"mine": made.values(2, 2)[0]}, device_name="ring"
    )
    assert compare(other).pool("hr").source == "mine"
    assert compare([other, run(1)]).pool("hr", scored="mine").source == "mine on ring"


def test_unnamed_runs_of_one_dataset_name_are_different_people():
    runs = [run(k, "", dataset=name) for k, name in enumerate(["a.zip", "b.zip", "b.zip"])]
    assert [x.subject for x in compare(runs, same_procedure=True).runs] == ["a", "b.zip #2", "b.zip #3"]
