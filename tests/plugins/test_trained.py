import sys

import pytest

import stream_eval
from examples.bench.simulate_eeg import write
from stream_eval.plugins import trained
from stream_eval.plugins.loader import load
from tests.conftest import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
with_its_python = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it embeds code of Python 3.11")


@pytest.mark.parametrize("name", ["lda", pytest.param("own-solver", marks=with_its_python)])
def test_a_model_saved_by_version_0_1_answers_as_it_did(name, tmp_path):
    """Both learnt from the first simulated session, and version 0.1 gave this matrix on the second."""
    path = FIXTURES / f"simulated-{name}.model"
    assert b"stream_eval.algorithms.trained" in path.read_bytes()
    write(tmp_path, subjects=1)
    (second,) = tmp_path.glob("*/ses-02/*.zip")
    (pairing,) = stream_eval.evaluate(second, algorithms=[trained.load(path)]).pairings
    assert pairing.scores["labels"].confusion == [[19, 1], [1, 19]]


def test_a_damaged_model_is_an_input_error(tmp_path):
    (tmp_path / "cut.model").write_bytes((FIXTURES / "simulated-lda.model").read_bytes()[:500])
    with pytest.raises(stream_eval.InputError, match="damaged"):
        load(str(tmp_path / "cut.model"), "cut")


def test_a_model_saved_by_the_second_release_loads_though_its_recipe_has_moved():
    """That release loaded the older fixture, and saved it again as this one."""
    path = FIXTURES.with_name("format-2") / "simulated-lda.model"
    assert b"stream_eval.plugins.trials" in path.read_bytes()
    model, older = trained.load(path), trained.load(FIXTURES / path.name)
    assert (model.recipe, model.channels, model.seen) == (older.recipe, older.channels, older.seen)
