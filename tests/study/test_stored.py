"""What earlier releases wrote opens for ever. These files are never made again."""

import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from stream_eval import InputError, compare, evaluate
from stream_eval.results import RULES, Scoring
from tests.study.made import run

FIXTURES = Path(__file__).parents[1] / "fixtures"
RESULTS = [FIXTURES / f"format-{k}" / "simulated-result.json" for k in (1, 2)]


@pytest.mark.parametrize("path", RESULTS)
def test_an_older_result_is_shown_whole_and_cannot_pass(path, tmp_path):
    (stored,) = json.loads(path.read_text("utf-8"))["pairings"]
    study = compare(path, require="hr.mape<=100")
    for step, scores in [
        (None, stored["scores"]),
        *((x["label"], x["scores"]) for x in stored["steps"][-1:]),
    ]:
        for quantity, score in scores.items():
            figure = next(score[key] for key in ("mae", "balanced_accuracy", "f1") if key in score)
            repeated = step and [x["label"] for x in stored["steps"]].count(step) > 1
            assert study.pool(quantity, step).mean == pytest.approx(figure, rel=0.5 if repeated else 1e-6)
    pool, score, epochs = study.pool("hr"), stored["scores"]["hr"], stored["epochs"]["hr"]
    assert (pool.mape, pool.concordance, pool.availability, *pool.limits) == pytest.approx(
        (score["mape"], score["concordance"], score["availability"], *score["limits"])
    )
    pairs = np.array([epochs["device"], epochs["reference"]], float)
    assert pool.reference_mean == pytest.approx(pairs[1, np.isfinite(pairs).all(0)].mean())
    table, first = study.members[pool.kind][0].output.table, stored["steps"][0]
    inside = [first["start"] <= t + 2.5 < first["end"] for t in table.t]
    until = inside.index(True) + sum(inside) + 1
    assert [label == first["label"] for label in table.step[:until]] == inside[:until]
    assert (pool.kind.epoch_s, pool.withheld, pool.unconfirmed) == (5, 1, 0)
    assert "score its recording again" in study.unmet[0] and "earlier release" in study.summary[0]


def test_an_older_result_is_pooled_apart_and_has_a_report(tmp_path):
    # This is how PowerShell and a JSON formatter would save it.
    text = json.dumps(json.loads(RESULTS[0].read_text()), indent=2, sort_keys=True)
    (tmp_path / "saved.json").write_text(text, "utf-16")
    today = run(1, procedure="simulated-sit-stand", simulated=True)
    study = compare([tmp_path, today])
    pools = [pool for pool in study.whole_run_pools if pool.quantity == "hr"]
    assert [(pool.kind.older, pool.runs, pool.apart) for pool in pools] == [(False, 1, 1), (True, 1, 1)]
    assert "that an earlier release had scored" in study.report(tmp_path / "out").read_text("utf-8")
    assert compare(replace(today, scoring=Scoring(rules=RULES - 1))).pool("hr").kind.older


def test_a_recording_with_an_older_result_is_scored_afresh():
    path = FIXTURES / "format-1-notes" / "simulated_v1.0.0_notes.zip"
    study = compare(path, require="hr.mape<=100")
    assert study.runs[0].replayed and not study.pool("hr").kind.older
    assert study.pool("hr").mean == pytest.approx(evaluate(path).pairings[0].scores["hr"].mae)
    assert "the procedure was stopped before its end" in " ".join(study.unmet)


@pytest.mark.parametrize("path", [*RESULTS, FIXTURES / "format-2" / "simulated-study.json"])
def test_what_an_earlier_release_scored_is_no_baseline(path):
    with pytest.raises(InputError, match=r"earlier release.*on its recordings again"):
        compare(run(1), baseline=path)
