import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from stream_eval.scorers.statements import Rules, RunningStatements, group_id, match

CODES = ["1.1.1", "2.1.1", "2.1.2", "2.2.1", "3.1.1"]
codes = st.lists(st.sampled_from(CODES), min_size=1)


def record(name, conclusions, thesaurus="T"):
    fields = {"database": "db", "record": name, "conclusions": conclusions, "conclusionThesaurus": thesaurus}
    return json.dumps(fields)


@given(st.lists(st.tuples(codes, codes), min_size=1))
def test_the_score_is_scikit_learns_micro_f1(pairs):
    running = RunningStatements()
    sides = list(zip(*pairs, strict=True))
    assert running.update(*([record(k, each) for k, each in enumerate(side)] for side in sides)) == []
    matrices = map(MultiLabelBinarizer(classes=CODES).fit_transform, sides)
    assert running.result().f1 == pytest.approx(f1_score(*matrices, average="micro"))
    assert running.unpaired == 0


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from("abc"), codes, st.sampled_from("TTU"))), st.randoms()
)
def test_the_order_of_arrival_changes_nothing(arrivals, random):
    def outcome(order):
        running = RunningStatements()
        for is_reference, *fields in order:
            running.update(*([[record(*fields)], []] if is_reference else [[], [record(*fields)]]))
        return running.result(), running.unpaired

    assert outcome(arrivals) == outcome(random.sample(arrivals, len(arrivals)))


def test_a_repeat_counts_once_and_a_contradiction_not_at_all():
    running = RunningStatements()
    running.update([record("a", ["1.1.1"])], [])
    assert (running.result(), running.unpaired) == (None, 1)
    (message,) = running.update([], [record("a", ["1.1.1"])] * 2)
    assert "counts once" in message
    assert running.result().tp == 1
    (message,) = running.update([], [record("a", ["2.1.1"])])
    assert "db, a" in message
    assert (running.result(), running.unpaired) == (None, 1)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"record": "a"}', "\ud800", '{"x":' + "[" * 100_000])
def test_a_malformed_record_is_reported_and_the_rest_count(text):
    running = RunningStatements()
    (message,) = running.update([text, record("a", ["1.1.1"])], [record("a", ["1.1.1"])])
    assert "malformed" in message
    assert running.result().f1 == 1


def test_records_of_two_thesauri_are_not_compared():
    running = RunningStatements()
    (message,) = running.update([record("a", ["1.1.1"])], [record("a", ["1.1.1"], "other")])
    assert "'other'" in message
    assert running.result() is None


def test_a_union_forgives_both_sides():
    outcomes = match(
        frozenset({"2.1.1", "3.1.1"}), frozenset({"2.2.1", "3.1.2"}), [frozenset({"2.1", "2.2"})]
    )
    assert outcomes == {"2.1.1": "tp", "2.2.1": "tp", "3.1.1": "fn", "3.1.2": "fp"}


@pytest.mark.parametrize(("written", "meant"), [("02.01", "2.1"), (" 10.10", "10.10"), ("00.100", "0.100")])
def test_group_spellings(written, meant):
    assert group_id(written) == meant


def test_truncation_keeps_a_whole_number_whole():
    assert Rules(knorm=7, truncate=True).normalise(0.7) == 5
    assert Rules(knorm=7, truncate=True).normalise(0.42) == 3
    assert (Rules(knorm=5).normalise(0.75), Rules(knorm=5, truncate=True).normalise(0.75)) == (4, 3)
