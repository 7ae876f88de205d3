import json

import polars as pl
import pytest

from examples.bench.simulate_eeg import write
from stream_eval.cli import main

NOISY = """
from sklearn.dummy import DummyClassifier
print("loading")

class Noisy(DummyClassifier):
    def fit(self, x, y):
        print("fitting")
        return super().fit(x, y)
"""
ARGS = ("bench", "eeg", "--classes", "1=left, 2=right", "-j", "1")


@pytest.fixture(autouse=True)
def eeg(tmp_path):
    write(tmp_path / "eeg", subjects=1, sessions=1, trials=20)


def test_json_and_files_hold_the_same_rows(cli, tmp_path):
    (tmp_path / "eeg" / "=torn.zip").write_bytes(b"PK")
    (tmp_path / "noisy.py").write_text(NOISY)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "rows-1.csv").write_text("mine")
    done = cli(*ARGS, "-s", "lda", "-s", "noisy.py:Noisy", "--out", "out", "--json")
    result = json.loads(done.stdout)
    assert [(item["solver"], item["rows"], item["failed"]) for item in result["summary"]] == [
        ("lda", 5, 1),
        ("Noisy", 5, 1),
    ]
    assert done.stderr.count("Failed: =torn.zip") == 1
    assert pl.read_parquet(tmp_path / "out" / "rows-2.parquet").to_dicts() == result["rows"]
    assert pl.read_csv(tmp_path / "out" / "rows-2.csv")["dataset"][-1] == "'=torn.zip"
    assert (tmp_path / "out" / "plot-2.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out" / "rows-1.csv").read_text() == "mine"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In this process, which has scikit-learn loaded already. Gives the exit status."""

    def run(*args):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", ["stream-eval", *ARGS, *args])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code

    return run


def test_the_table_shows_chance_and_nothing_is_written(run, tmp_path, capsys):
    before = set(tmp_path.rglob("*"))
    assert run("-s", "dummy") == 0
    out = capsys.readouterr().out
    for text in ("SIMULATED", "left-right", "0.500", "chance"):
        assert text in out
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("-s ldaa", "csp-lda"),
        ("-s missing.py:x", "missing.py"),
        ("-d sub-09", "matches no dataset"),
        ("-e cross", "inter-subject"),
        ("-e inter-subject", "one subject"),
        ("--classes 1", "1=left"),
        ("--classes 8=a,9=b", "markers (1, 2)"),
        ("--channels Cz", "TP9"),
        ("--band 8 200", "--band"),
        ("--folds 11", "--folds"),
        ("--save x.model", "exactly one"),
        ("--out rows.csv", "folder"),
        ("-r 0", "-r"),
    ],
)
def test_mistakes_exit_2_and_name_the_way_out(run, capsys, args, said):
    assert run(*args.split()) == 2
    captured = capsys.readouterr()
    assert said in captured.err
    assert not captured.out


def test_a_scheduler_that_is_no_address_is_a_mistake_too(cli):
    """This needs a process of its own: Dask leaves a thread behind, which under Wine takes half a core."""
    refused = cli(*ARGS, "--scheduler", "nonsense://", status=2)
    assert "Dask scheduler" in refused.stderr and not refused.stdout
