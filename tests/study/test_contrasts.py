"""Devices, conditions, subgroups and choices of scoring, set against each other."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_eval import compare, evaluate
from stream_eval.requirements import parse_requirement
from stream_eval.scorers.fscore import FScore
from stream_eval.study import gate
from stream_eval.study.comparing import study_of
from stream_eval.study.design import Design, Device
from stream_eval.study.report import contrasts
from stream_eval.study.report.methods import methods
from stream_eval.study.runs import StudyRun, run_of
from tests.study import made

DEVICES = (Device("ring", "left index finger", "2.1"), Device("watch"))


def worn(subject, name, device, reference, labels=(), session="", **hr):
    result = made.result(device, reference, subject, hr, labels, device_name=name, session=session)
    return replace(run_of(f"{subject}/{name}{session}", result), device=name)


def pair(k, ring, watch, labels=(), **hr):
    reference = made.values(k, 0)[1]
    return [
        worn(f"s{k}", "ring", reference + ring, reference, labels),
        worn(f"s{k}", "watch", reference + watch, reference, labels, **hr),
    ]


def study(runs, require=(), **design):
    return study_of(
        runs, True, Design(**{"devices": DEVICES} | design), list(map(parse_requirement, require))
    )


def unmet(runs, text, **design):
    return " ".join(gate.unmet(study(runs, **design), parse_requirement(text)))


def test_the_headline_speaks_of_every_device():
    lead = study([*pair(0, 1, 7), *pair(1, 1, 9)]).summary[0]
    assert "from ring: MAE 1.00 bpm" in lead and "from watch: MAE 8.00 bpm" in lead


@pytest.mark.parametrize(("later_s", "epochs"), [(0, 16), (2.4, 16), (-2.4, 16), (2.6, 15)])
def test_devices_are_compared_on_the_epochs_that_overlap_on_the_references_clock(later_s, epochs):
    """The watch is silent in the last third, where the ring is bad."""
    runs, gaps, hard = [], [1.0, 2.0, -0.5], np.arange(24) >= 16
    for k, gap in enumerate(gaps):
        ring, watch = np.where(hard, 40, 1), np.where(hard, np.nan, 1 + gap)
        runs += pair(k, ring, watch, start=made.START - later_s)[::-1]
    found = study(runs)
    (each,) = found.device_differences
    assert (each.kind.device, each.against.device, each.n, each.better) == ("watch", "ring", 3 * epochs, 1)
    assert each.ci == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval())
    row = found.document()["device_differences"][0]
    assert (row["device"], row["against"], found.differences) == ("watch", "ring", [])
    assert [(pool.runs, pool.left_out, pool.apart) for pool in found.pools] == [(3, 0, 0)] * 2


def test_only_the_devices_of_one_session_are_paired():
    reference = made.values(0, 0)[1]
    runs = [
        worn("a", "ring", reference + 1, reference, session="1"),
        worn("a", "watch", reference + 2, reference, session="2"),
    ]
    assert study(runs).device_differences == []


def test_a_condition_pools_its_steps_beside_the_single_ones():
    runs = pair(0, np.repeat([1, 9, 2, 6], 6), 1, ["Base", "walk", "rest-1", "rest"])
    found = study(runs, conditions={"rest": ("base", "rest*"), "sleep": ("nap",)})
    own = {pool.step: (pool.n, round(pool.mean, 6), pool.condition) for pool in found.pools[:6]}
    assert (own["rest"], own["rest (step)"], own["Base"]) == ((18, 3, True), (6, 6, False), (6, 1, False))
    assert "sleep" not in {pool.step for pool in found.pools}
    ((_, ring, watch), *_) = contrasts.sections(found)["Side by side"][0].rows
    assert (ring, watch) == ("4.50 bpm; 100%", "1.00 bpm; 100%")


def test_a_person_or_a_device_with_no_files_fails_the_gate():
    runs = [*pair(0, 1, 1), *pair(1, 1, 1)]
    assert not unmet(runs, "hr.mae<=5")
    lost = StudyRun(name="s2/watch", device="watch", left_out="watch has no file like a.csv")
    assert [pool.left_out for pool in study([*runs, lost]).pools] == [0, 1]
    assert "left out: s2/watch: watch has no file" in unmet([*runs, lost], "hr.mae<=5")
    assert "watch gave no hr" in unmet([*runs[::2], lost], "hr.mae<=5")
    assert "no result for s2/watch" in study([*runs[::2], lost]).summary[-1]
    assert "a.csv" not in " ".join(methods(study([*runs, lost])))


def test_a_study_files_bound_on_the_whole_run_needs_its_interval():
    assert "open" in unmet([*pair(0, 1, 1), *pair(1, 1, 3)], "hr.mae<=5")


def test_methods_give_placement_and_firmware():
    text = methods(study(pair(0, 1, 1), reference=Device("cyton", "chest")))[0]
    assert "For ring, the placement was left index finger and the firmware was 2.1." in text
    assert "For cyton, the placement was chest." in text and "For watch" not in text


@pytest.mark.parametrize("dark", [[5.0, 9.0], [5.0, 9.0, 6.5]])
def test_levels_are_compared_by_welchs_interval_if_they_have_enough_people(dark):
    light = [1.0, 2.0, 2.5, 1.2]
    skins = ["light", "Light", "light", "light", *["dark"] * len(dark), "", "", ""]
    runs = [pair(k, error, 0)[0] for k, error in enumerate([*light, *dark, 3, 3, 4])]
    people = {f"s{k}": {"skin": skin, "age": str(20 + k), "name": f"n{k}"} for k, skin in enumerate(skins)}
    found = study(runs, participants=people, by=("skin",))
    assert [(x.level, x.subjects, x.too_few) for x in found.subgroups] == [
        ("dark", len(dark), len(dark) < 3),
        ("light", 4, False),
        ("not given", 3, False),
    ]
    assert found.subgroups[1].bias == pytest.approx(np.mean(light))
    table, levels, *_ = contrasts.sections(found)["Participants and subgroups"]
    assert [row[0] for row in table.rows] == ["skin"] * 3 + ["age"]
    assert f"mean {20 + (len(skins) - 1) / 2:.1f}" in table.rows[3][1]
    assert ("too few with a figure" in levels.rows[0][1]) == (len(dark) < 3)
    assert [each.of for each in found.level_differences] == ["mae", "mape", "bias", "availability"] * (
        len(dark) > 2
    )
    for each in found.level_differences[:1]:
        assert each.by == "skin"
        assert (each.level, each.against, each.subjects, each.against_subjects) == ("light", "dark", 4, 3)
        assert each.mean == pytest.approx(np.mean(light) - np.mean(dark))
        assert each.ci == pytest.approx(stats.ttest_ind(light, dark, equal_var=False).confidence_interval())


def test_a_subgroup_counts_only_its_own_missing_runs():
    lost = StudyRun(name="s1/ring", device="ring", info=made.run(1).run, left_out="no file")
    found = study(
        [pair(0, 1, 1)[0], lost], participants={"s0": {"sex": "f"}, "s1": {"sex": "m"}}, by=("sex",)
    )
    assert [(x.level, x.runs, x.left_out) for x in found.subgroups] == [("f", 1, 0), ("m", 0, 1)]


def test_each_choice_in_the_sensitivity_table_is_what_scoring_that_way_gives(tmp_path):
    rng, t = np.random.default_rng(0), 1_700_000_040 + np.arange(601.0)
    true = 80 + 15 * np.sin(t / 20)
    for name, values in (("watch", np.roll(true, 4) + rng.normal(0, 3, len(t))), ("ecg", true)):
        (tmp_path / f"{name}-data").mkdir()
        np.savetxt(
            tmp_path / f"{name}-data/hr.csv", np.c_[t, values], "%.3f", ",", header="time,hr", comments=""
        )

    def scored(**options):
        return evaluate(tmp_path, device="watch", align="none", timeline=False, **options)

    result = scored()
    own, found = result.pairings[0].scores["hr"], compare(result, same_procedure=True).sensitivity
    expected = {
        "as scored": own.mae,
        "lag removed": own.mae_without_latency,
        "confirmed clocks only": own.mae,
    }
    expected |= {f"{s} s epochs": scored(epoch_s=s).pairings[0].scores["hr"].mae for s in (10, 60)}
    assert {each.choice: each.mean for each in found} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "missing", "counted"), [(0, 6, True), (0, 7, False), (1, 6, True), (1, 7, False)]
)
def test_a_longer_epoch_needs_half_of_its_time(side, missing, counted):
    reference = made.values(0, 0)[1]
    values = np.array([reference + np.repeat([9, 1], 12), reference])
    values[side, :missing] = np.nan
    found = compare(made.result(*values, "a", {"start": 1_700_000_040})).sensitivity
    assert {x.choice: x.mean for x in found}["60 s epochs"] == pytest.approx(5 if counted else 1)


def test_sensitivity_to_cleaning_and_to_unconfirmed_clocks():
    about = {"quantity": "rmssd", "epoch_s": 60.0, "uncleaned_mae": 30.0}
    found = compare(
        [made.run(0, hr=about), made.run(8, hr=about | {"withheld": "never aligned"})]
    ).sensitivity
    assert [(x.choice, x.subjects, round(x.mean, 6)) for x in found] == [
        ("as scored", 2, 5),
        ("no cleaning", 2, 30),
        ("confirmed clocks only", 1, 1),
    ]


def test_a_device_with_no_such_step_fails_its_bound_but_one_with_no_such_quantity_is_not_tested():
    reference = made.values(0, 0)[1]
    rings = [pair(k, 1, 1, ["rest"])[0] for k in range(2)]
    unreferenced = worn("s0", "watch", reference, np.full(24, np.nan), ["rest"])
    assert "watch gave no hr.rest" in unmet([*rings, unreferenced], "hr.rest.mae<=5")
    assert not unmet([*rings, worn("s0", "watch", reference, reference, quantity="spo2")], "hr.rest.mae<=5")


def test_epochs_that_only_neighbour_each_other_are_not_compared():
    even = np.where(np.arange(24) % 2, np.nan, 1)
    assert study(pair(0, even, even[::-1])).device_differences == []


def test_a_subject_is_compared_only_if_both_devices_have_a_figure():
    def beats(k, name, tp):
        result = made.run(k, device_name=name, hr={"quantity": "beats"})
        table = replace(result.pairings[0].epochs["beats"], method="beats")
        result = made.changed(
            result, scores={"beats": FScore(tp, 0, tp and 100 - tp).result()}, epochs={"beats": table}
        )
        return replace(run_of(f"s{k}/{name}", result), device=name)

    (found,) = study(
        [beats(0, "ring", 60), beats(0, "watch", 100), beats(1, "ring", 90), beats(1, "watch", 0)]
    ).device_differences
    assert (found.subjects, found.n, found.better, found.mean) == (1, None, 1, pytest.approx(0.25))


def test_a_subgroup_counts_only_its_own_runs_that_are_pooled_apart():
    runs = [pair(0, 1, 1)[1], pair(1, 1, 1, epoch_s=8.0)[1]]
    found = study(runs, participants={"s0": {"sex": "f"}, "s1": {"sex": "m"}}, by=("sex",))
    assert [(x.level, x.runs, x.apart) for x in found.subgroups[:2]] == [("f", 1, 0), ("m", 0, 1)]
