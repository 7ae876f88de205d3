"""A result and a study from the release that wrote format 2 open for ever. They are never made again."""

import json
from pathlib import Path

import pytest

from stream_eval import compare

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"
RESULT, STUDY = FIXTURES / "simulated-result.json", FIXTURES / "simulated-study.json"


def test_a_stored_result_is_pooled_whole():
    (stored,) = json.loads(RESULT.read_text("utf-8"))["pairings"]
    pools = compare(RESULT).pools
    for quantity, score in stored["scores"].items():
        figure = next(score[key] for key in ("mae", "balanced_accuracy", "f1") if key in score)
        means = [pool.mean for pool in pools if (pool.quantity, pool.step) == (quantity, None)]
        assert pytest.approx(figure) in means, quantity
    assert {pool.step for pool in pools} == {None, *(step["label"] for step in stored["steps"])}


def test_a_stored_study_is_a_baseline():
    """The result's algorithm is worse at heart rate than the device was in the study."""
    assert any("hr" in miss or "eart rate" in miss for miss in compare(RESULT, baseline=STUDY).unmet)
