import numpy as np
import pytest

from stream_eval import InputError, evaluate
from tests.formats.reading import T0, lines, read, saved

SPANS = [("sit", 5, 60), ("walk", 70, 130)]
EDGES = [(t, label, edge) for label, *ends in SPANS for t, edge in zip(ends, ("ENTER", "EXIT"), strict=True)]


def day(t):
    return str(np.datetime64(round(T0 + t), "s"))


FORMS = {
    "relative": lines("label,start,end", SPANS),
    "durations": lines("Phase;Onset (s);Duration", [(a, b, c - b) for a, b, c in SPANS], ";"),
    "dated": lines("what,Start time,End time", [(a, day(b), day(c)) for a, b, c in SPANS]),
    "time of day": lines("Task,from,to", [(a, day(b)[11:], day(c)[11:]) for a, b, c in SPANS]),
    "named total": lines("step,start,end", [*SPANS, ("Total", "", 115)]),
    "spanning row": lines("step,start,end", [("whole visit", 0, 140), *SPANS]),
    "log": lines("timestamp,session,status", [(round(1000 * (T0 + t)), *rest) for t, *rest in EDGES]),
    "log, newest first": lines("time,condition,edge", EDGES[::-1]),
    "log, unnamed": lines("when,what,edge", [(day(t), *rest) for t, *rest in EDGES]),
    "log, misspelt": "time,step,edge\n5,sit,start\n60,Sit,end\n70,walk,start\n130,wlak,end\n",
    "log, typed": "time,step,edge\n5,sit,Start.\n60,sit,\uff45\uff4e\uff44\n70,walk,start\n130,walk,end\n",
    "edges in names": lines("time,event", [(t, f"{label}_{edge}") for t, label, edge in EDGES]),
}


def devices(folder, **offsets):
    for name, offset_s in ({"watch": 0, "chest": 0} | offsets).items():
        rates = [(T0 + offset_s + i, 60 + i % 7) for i in range(140)]
        saved(folder, lines("time,hr", rates), f"{name}-data/hr.csv")
    return folder


def steps_of(result):
    return [(each.label, each.start - T0, each.end - T0) for each in result.pairings[0].steps]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("where", ["", "watch-data/", "chest-data/"])
def test_steps_are_read_in_any_form_wherever_they_are_filed(tmp_path, form, where):
    saved(devices(tmp_path), FORMS[form], f"{where}protocol.csv")
    got = read(tmp_path, device="watch")
    labels = got["chest/labels" if "chest" in where else "operator/labels"]
    assert (labels.t - T0).tolist() == [5, 60, 70, 130] and got.dataset.references == ("chest",)
    assert labels.v[:, 0].tolist() == ["sit", "", "walk", ""] and "left out" not in got.notices


@pytest.mark.parametrize("label", "abcdefghijklmnop")  # the label decides a row's place in a set
def test_a_step_with_no_times_is_never_taken_for_a_total(tmp_path, label):
    rows = [("sit", 0, 60), (label, "", ""), ("walk", 70, 130), ("run", 140, 150)]
    with pytest.raises(InputError, match=f"'{label}' lacks a readable start"):
        read(saved(tmp_path, lines("step,start,end", rows)))


@pytest.mark.parametrize("row", ["5,sit,strat", "5,sit,", "five,sit,start"])
def test_a_log_says_which_row_it_could_not_use(tmp_path, row):
    rows = f"time,step,edge\n{row}\n60,sit,end\n70,walk,start\n130,walk,end\n140,run,start\n150,run,end\n"
    got = read(saved(tmp_path, rows))
    assert got["labels"].v[:, 0].tolist() == ["walk", "", "run", ""]
    assert "left out 1 row(s)" in got.notices and "line 2" in got.notices


def test_a_step_with_no_end_lasts_until_the_next(tmp_path):
    labels = read(saved(tmp_path, "time,phase\n5,sit\n60,walk\n90,end\n95,run\n"))["labels"]
    assert labels.t.tolist() == [5, 60, 90, 95] and labels.v[:, 0].tolist() == ["sit", "walk", "", "run"]


def test_readings_with_starts_and_ends_are_no_steps(tmp_path):
    text = lines("source,start time,end,hr", [("watch", T0 + i, T0 + i + 1, 60) for i in range(9)])
    assert "labels" not in read(saved(tmp_path, text), {"time": "start time"}).signals


def test_a_log_that_is_named_as_markers_stays_markers(tmp_path):
    assert read(saved(tmp_path, FORMS["edges in names"]), {"event": "markers"}).signals == {"markers"}


def test_the_clock_is_asked_for_only_where_it_matters_and_is_unclear(tmp_path):
    def run(offset_s, **answers):
        saved(devices(tmp_path, chest=offset_s), FORMS["log"], "events.csv")
        return steps_of(evaluate(tmp_path, device="watch", offset_s=offset_s, read=answers))

    assert run(4) == run(3600) == run(6, steps_clock="watch") == SPANS
    with pytest.raises(InputError, match=r"6 s apart.*steps_clock=chest"):
        run(6)
    assert run(-6, steps_clock="chest") == [("sit", 11, 66), ("walk", 76, 136)]


def test_steps_that_fit_only_the_reference_are_on_its_clock(tmp_path):
    saved(devices(tmp_path, watch=-3600), FORMS["log"], "events.csv")
    steps = steps_of(evaluate(tmp_path, device="watch", offset_s=3600))
    assert steps == [(label, start - 3600, end - 3600) for label, start, end in SPANS]


def test_beside_true_labels_the_spans_of_the_device_are_its_predictions(tmp_path):
    for name in ("watch", "chest"):
        saved(devices(tmp_path), FORMS["dated"], f"{name}-data/stages.csv")
    assert {"watch/labels", "chest/labels"} <= read(tmp_path, device="watch").streams.keys()


def test_with_one_reference_the_other_devices_are_none(tmp_path):
    devices(tmp_path, ring=0)
    result = evaluate(tmp_path, device="ring", reference="chest", align="none")
    assert [(each.device, each.reference) for each in result.pairings] == [("ring", "chest")]
    with pytest.raises(InputError, match="--reference belt"):
        evaluate(tmp_path, device="ring", reference="belt")
    assert read(devices(tmp_path / "two"), any_device=False, reference="chest").dataset.device == "watch"
