import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_eval import InputError, compare
from stream_eval.events import Notice
from stream_eval.requirements import parse_requirement
from stream_eval.scorers.fscore import FScore
from stream_eval.study import gate
from stream_eval.study.bounds import under_test
from tests.study import made
from tests.study.made import run, with_algorithms


def unmet(runs, **options):
    return " ".join(compare(runs, **options).unmet)


def test_any_pooled_figure_can_be_required():
    runs = [run(0), run(1), run(2)]
    assert not unmet(runs, require=["hr.mae<=2.001", "hr.icc>0.9", "hr.subjects>=3", "hr.coverage>=1"])
    assert "has 2 bpm over 3 subjects" in unmet(runs, require="hr.mae<1.9")
    assert "could not be computed" in unmet(runs, require="hr.f1>0")
    assert "no spo2 score" in unmet(runs, require="spo2.arms<3")


def test_both_ends_of_an_interval_must_meet_a_threshold():
    runs = [run(0), run(1), run(2)]
    met = compare(runs, require=["hr.limits<=5", "hr.limits>=-5", "hr.mape_ci<=10"])
    assert not met.unmet and met.gate_lines[0].endswith(" and hr.mape_ci<=10.")
    assert " to " in unmet(runs, require="hr.mape_ci<=5")
    assert unmet(runs, require="hr.limits<=1") and unmet(runs, require="hr.limits>=-1")


def test_an_error_is_told_once_however_many_gates_it_fails():
    never = [with_algorithms(k, mine=None) for k in (1, 2)]
    said = unmet(never, require=["hr.mae<=50", "hr.mape<=50"], baseline=compare([run(1), run(2)]))
    assert said.count("gave nothing to score") == 1


def test_the_device_neither_passes_nor_fails_for_an_algorithm():
    assert not unmet([with_algorithms(k, mine=0.5) for k in (1, 2)], require="hr.mae<=1")
    sometimes = [with_algorithms(1, mine=0.5), with_algorithms(2, mine=None)]
    pool = compare(sometimes).pool("hr", scored="mine")
    assert (pool.runs, pool.left_out, pool.no_pass, pool.availability) == (2, 0, 1, 0.5)
    assert "covered under 90%" in unmet(sometimes, require="hr.mae<=50")
    never = [with_algorithms(k, mine=None) for k in (1, 2)]
    assert "mine gave no hr" in unmet(never, require="hr.mae<=50")


@pytest.mark.parametrize("error", [None, 0.5])
def test_an_algorithm_that_crashed_leads_the_summary_and_fails_with_no_gate(error):
    runs = [with_algorithms(k, mine=error) for k in (1, 2)]
    if error:
        own, mine = runs[0].pairings[0].algorithms
        assert not compare(runs).unmet
        runs[0] = made.changed(runs[0], algorithms=[own, replace(mine, failures=1)])
    study = compare(runs)
    assert study.summary[0].startswith("The algorithm mine failed") and "mine" in study.unmet[0]


def test_an_error_in_a_run_fails_only_a_gate():
    broken = replace(run(1), notices=[Notice("Broke.", "error")])
    assert not unmet(broken) and "Broke" in unmet(broken, require="hr.mae<9")
    assert "Broke" in unmet(broken, baseline=compare(run(1)))


def test_the_built_in_algorithm_is_tested_only_if_it_was_asked_for():
    study = compare([with_algorithms(k, **{"built-in PPG": 9.0}) for k in (1, 2)])
    pools = [replace(pool, headline=pool.kind.scored == "device") for pool in study.pools]
    for asked, scored in (([], "device"), (["built-in"], "built-in PPG")):
        assert [x.kind.scored for x in under_test(parse_requirement("hr.mae<5", asked), pools)] == [scored]
    asked = parse_requirement("hr.mae<5", ["built-in"])
    assert "built-in gave no hr" in next(gate.unmet(compare(run(1)), asked))


def stepped(errors, n=24):
    """Each person has this error at rest, and one of 30 bpm on a walk."""
    references = [made.values(k, 0, n)[1] for k in range(len(errors))]
    return [
        made.result(x + np.repeat([error, 30], n // 2), x, f"s{k}", labels=["Rest", "walk 1.5"])
        for k, (error, x) in enumerate(zip(errors, references, strict=True))
    ]


@pytest.mark.parametrize(
    ("limit", "outcome"), [(4.17, "met"), (4.15, "open"), (3.01, "open"), (1.85, "open"), (1.83, "missed")]
)
def test_a_bound_on_a_step_is_judged_on_its_interval(limit, outcome):
    errors = [2, 2.5, 3, 3, 4.5]
    study = compare(stepped(errors), require=f"hr.rest.mae<={limit}")
    (bound,) = study.bounds
    assert bound.ci == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())
    assert (bound.outcome, bool(study.unmet), bound.unit) == (outcome, outcome != "met", "bpm")
    assert (bound.more_subjects is not None) == (limit in (4.15, 1.85))
    assert ("too near" in " ".join(study.unmet)) == (limit == 3.01)


def test_a_bound_on_whole_runs_is_met_by_its_figure_as_before():
    study = compare([run(0), run(4)], require="hr.mae<=3.1")
    assert (study.bounds[0].outcome, study.unmet) == ("open", [])
    assert study.gate_lines == ["Met: hr.mae<=3.1 (in these runs, but open for other people)."]
    assert "it takes more subjects" in unmet(stepped([1]), require="hr.rest.mae<=5")
    assert compare(run(0), require="hr.subjects>=1").bounds[0].outcome == "met"


def test_a_bound_has_the_interval_of_its_own_figure():
    names = ["limits<=9", "limits>-9", "bias<9", "icc>0", "mean<9", "mape<9", "availability>0"]
    study = compare([run(k) for k in range(4)], require=[f"hr.{name}" for name in names])
    x = study.pool("hr")
    assert [(each.value, each.ci, each.unit) for each in study.bounds] == [
        (x.limits[1], x.upper_limit_ci, "bpm"),
        (x.limits[0], x.lower_limit_ci, "bpm"),
        (x.bias, x.bias_ci, "bpm"),
        (x.icc, x.icc_ci, ""),
        (x.mean, x.ci, "bpm"),
        (x.mape, x.mape_ci, "%"),
        (1, (1, 1), ""),
    ]


@pytest.mark.parametrize("limit", [3.5, 3.9])
def test_the_people_asked_for_settle_four_studies_in_five(limit):
    errors = [2, 2.5, 3, 3, 4.5]
    size = len(errors) + compare(stepped(errors), require=f"hr.rest.mae<={limit}").bounds[0].more_subjects

    def power(k):
        shift = (limit - np.mean(errors)) / np.std(errors, ddof=1) * np.sqrt(k)
        return stats.nct.sf(stats.t.ppf(0.975, k - 1), k - 1, shift)

    assert power(size - 1) < 0.8 < power(size)


def test_the_people_asked_for_follow_from_the_side_of_the_interval_that_faces_the_bound():
    """An MAE's interval is cut off at zero, so only its upper half shows the spread."""
    errors = [0.1, 0.2, 0.3, 6]
    (bound,) = compare(stepped(errors), require="hr.rest.mae<=4").bounds
    size, shift = 4 + bound.more_subjects, (4 - np.mean(errors)) / np.std(errors, ddof=1)
    powers = [stats.nct.sf(stats.t.ppf(0.975, k - 1), k - 1, shift * np.sqrt(k)) for k in (size - 1, size)]
    assert bound.ci[0] == 0 and powers[0] < 0.8 < powers[1]


def test_only_the_doubts_of_the_step_count():
    values = [np.array(made.values(k, 1)) for k in range(3)]
    values[0][0, 12:] = np.nan
    runs = [made.result(*own, f"s{k}", labels=["rest", "walk 1.5"]) for k, own in enumerate(values)]
    assert not unmet(runs, require="hr.rest.mae<=5")
    study = compare(runs, require="hr.walk 1.5.mae<=5")
    assert study.bounds[0].outcome == "no pass" and "covered under 90%" in study.unmet[0]
    assert "no hr.run score (scored: rest, walk 1.5)" in unmet(runs, require="hr.run.mae<=5")


@pytest.mark.parametrize(("withheld", "outcome"), [(None, "missed"), ("never aligned", "no pass")])
def test_an_unconfirmed_clock_withholds_a_fail_too(withheld, outcome):
    runs = [run(k, error=9.0, hr={"withheld": withheld}) for k in range(2)]
    assert compare(runs, require="hr.mae<=5").bounds[0].outcome == outcome


@pytest.mark.parametrize(("people", "passes"), [(11, False), (12, True)])
def test_the_minute_of_reference_is_asked_of_the_pool(people, passes):
    study = compare(stepped([1] * people, n=2), require="hr.rest.mae<=5")
    assert (study.pool("hr", "Rest").runs, study.pool("hr", "Rest").withheld) == (people, 0)
    assert ("under 60 s" not in " ".join(study.unmet)) == passes == (not study.unmet)


def test_every_algorithm_must_pass():
    said = unmet([with_algorithms(k, good=0.5, bad=7.0) for k in (1, 2)], require="hr.mae<=1")
    assert "bad has 7" in said and "good" not in said


@pytest.fixture(params=["study", "json", "results"])
def baseline(request, tmp_path):
    runs = [with_algorithms(k, mine=2.0) for k in (1, 2)]
    if request.param == "study":
        return compare(runs)
    documents = (
        {"study.json": compare(runs)}
        if request.param == "json"
        else dict(zip(("a.json", "b.json"), runs, strict=True))
    )
    for name, document in documents.items():
        (tmp_path / name).write_text(document.to_json())
    return tmp_path


def test_a_change_must_be_no_worse_than_the_baseline(baseline):
    def against(seeds=(1, 2), margin_percent=0, **errors):
        runs = [with_algorithms(k, **errors) for k in seeds]
        return unmet(runs, baseline=baseline, margin_percent=margin_percent)

    assert not against(mine=2.0) + against(mine=1.5) + against(renamed=1.5) + against((1, 2, 3), mine=2.0)
    assert "MAE went from 2 to 2.1" in against(mine=2.1)
    assert "MAE went from 2 to 2.1" in against(renamed=2.1)
    assert not against(mine=2.1, margin_percent=5.01) and against(mine=2.1, margin_percent=4.99)
    assert not against(mine=2 + 0.9e-6) and against(mine=2 + 1.1e-6)
    assert "subject s2 has 0 runs" in against((1,), mine=1.0)
    assert "gave nothing" in against(mine=None)


def test_silence_does_not_beat_a_baseline(baseline):
    runs = []
    for k in (1, 2):
        device, reference = made.values(k, 1)
        shy = np.where(np.arange(24) < 3, np.nan, reference + 1)
        runs.append(made.result(device, reference, f"s{k}", algorithms={"mine": shy}))
    assert "availability fell" in unmet(runs, baseline=baseline)


@pytest.mark.parametrize(("silent", "fails"), [(9, False), (11, True)])
def test_availability_may_fall_by_a_point(silent, fails):
    values = np.array(made.values(0, 1, n=1000))
    before = compare(made.result(*values, "a"))
    values[0, :silent] = np.nan
    assert (
        unmet(made.result(*values, "A"), baseline=before)
        == "baseline: heart rate from emotibit: availability fell by 1 point" * fails
    )


def test_a_higher_f1_is_better_and_only_a_new_doubt_counts_outside_the_first_quantity():
    def beats(tp, no_pass=None, withheld=None):
        score = replace(FScore(tp, 10, 10).result(), no_pass=no_pass, withheld=withheld, availability=1.0)
        return made.changed(run(1), scores=run(1).pairings[0].scores | {"beats": score})

    before, doubted = compare(beats(90)), compare(beats(90, "it fell silent"))
    assert not unmet(beats(99), baseline=before) and "F1 went from 0.9 to 0.8" in unmet(
        beats(40), baseline=before
    )
    assert "doubts went from 0 to 1" in unmet(beats(90, "it fell silent"), baseline=before)
    assert not unmet(beats(90, "it fell silent"), baseline=doubted)
    unsure = compare(beats(90, withheld="no clock"))
    assert not unmet(beats(90, withheld="no clock"), baseline=unsure)
    assert "doubts went from 1 to 2" in unmet(beats(90, "it fell silent", "no clock"), baseline=unsure)
    assert "beats from emotibit is no longer scored" in unmet(run(1), baseline=before)
    stranger = run(1, hr={"no_pass": "two hearts"})
    assert "two hearts" in unmet(stranger, baseline=compare(stranger))
    assert "has 2 runs in the pool, and had 1" in unmet([run(1), run(2, "s1", 1.0)], baseline=compare(run(1)))


@pytest.mark.parametrize(
    "scoring", [{"from_s": 60.0}, {"to_s": 60.0}, {"align": "none"}, {"hrv_cleaning": False}]
)
def test_a_baseline_that_was_scored_in_another_way_is_none(baseline, scoring):
    runs = [with_algorithms(k, mine=1.0) for k in (1, 2)]
    runs[1] = replace(runs[1], scoring=replace(runs[1].scoring, **scoring))
    ((name, value),) = scoring.items()
    said = unmet(runs, baseline=baseline)
    assert "no baseline" in said and f"{name} was" in said and f"is now {value}" in said


def test_a_baseline_needs_a_pooled_score():
    with pytest.raises(InputError, match="no pooled score"):
        compare(run(1), baseline=compare(run(1, procedure="freeform")))


def test_a_first_release_comparison_says_what_to_give_instead(tmp_path):
    (tmp_path / "old.json").write_text('{"rows": [], "pools": [{"kind": {"quantity": "hr"}}]}')
    with pytest.raises(InputError, match="on its recordings again"):
        compare(run(1), baseline=tmp_path / "old.json")


@pytest.mark.parametrize(("epochs", "same"), [(979, False), (981, True), (1019, True), (1021, False)])
def test_a_baseline_over_other_steps_is_none(epochs, same):
    before = compare(made.result(*made.values(0, 1, 1000), "a"))
    assert ("no baseline" not in unmet(made.result(*made.values(0, 1, epochs), "a"), baseline=before)) == same


def test_a_device_that_falls_silent_for_one_person_is_worse_than_its_baseline():
    silent = made.result(np.full(24, np.nan), made.values(2, 1)[1], "s2")
    assert "availability fell by 50 points" in unmet([run(1), silent], baseline=compare([run(1), run(2)]))
    assert not unmet([run(1), run(2)], baseline=compare([run(1), silent]))


def test_a_pool_with_no_run_is_not_said_to_lack_a_minute():
    assert compare(run(1, procedure="freeform"), require="hr.mae<9").bounds[0].doubts == [
        "left out: result #1: no procedure was followed (freeform)"
    ]


def test_each_subject_is_held_to_its_own_span_in_the_baseline():
    trimmed = {"scoring": {"from_s": 10.0}}
    before = compare([run(1, **trimmed), run(2)])
    assert not unmet([run(1, **trimmed), run(2), run(3, **trimmed)], baseline=before)
    assert "from_s was 10.0 and is now the default" in unmet([run(1), run(2, **trimmed)], baseline=before)


def test_a_further_algorithm_is_not_held_to_the_baseline_of_another():
    before = compare(with_algorithms(1, mine=1.0))
    assert not unmet(with_algorithms(1, mine=1.0, trial=9.0), baseline=before)


def test_a_device_that_falls_silent_for_everyone_loses_all_its_points():
    silent = made.result(np.full(24, np.nan), made.values(1, 1)[1], "s1")
    assert "availability fell by 100 points" in unmet(silent, baseline=compare(run(1)))


def test_one_persons_silence_in_the_baseline_is_no_loss_now():
    silent = made.result(np.full(24, np.nan), made.values(2, 1)[1], "s2")
    assert "availability fell" not in unmet([run(1), silent], baseline=compare([run(1), silent]))


def test_a_baselines_steps_are_not_held_against_the_whole_run():
    assert not unmet(stepped([1, 2]), baseline=compare(stepped([1, 2])))


def test_a_bound_that_is_barely_open_among_few_can_need_just_one_more_person():
    (bound,) = compare(stepped([2, 2.2]), require="hr.rest.mae<=3.3").bounds
    assert (bound.outcome, bound.more_subjects) == ("open", 1)


def test_a_miss_gives_the_interval_and_a_missing_score_names_those_that_there_are():
    runs = [run(4), run(5), run(6)]
    low, high = stats.ttest_1samp([5, 6, 7], 0).confidence_interval()
    assert f"(95% CI {low:.4g} to {high:.4g})" in unmet(runs, require="hr.mae<1")
    assert "(scored: hr)" in " ".join(parse_requirement("spo2.arms<3").misses(runs[0]))
