import json
import random

import pytest

from benchmarks import kills
from stream_eval.cli.recover import command
from stream_eval.recording.manifest import read_manifest, read_result
from stream_eval.recording.pack import unrecovered
from stream_eval.recording.recorder import Recorder
from tests.recording.journalled import INFO, SETTINGS, every_kind, exact, interrupted, replayed


def test_every_interrupted_run_is_recovered_once(cli, tmp_path):
    first = interrupted(tmp_path / "runs", every_kind())
    second = interrupted(tmp_path / "runs" / "deeper", every_kind())
    journal = second / "run.journal"
    journal.write_bytes(journal.read_bytes()[:-5])
    running = Recorder(tmp_path / "runs", SETTINGS, INFO)
    runs = json.loads(cli("recover", tmp_path / "runs", "--json").stdout)["runs"]
    assert [(run["directory"], len(run["zips"])) for run in runs] == [(str(first), 2), (str(second), 2)]
    assert [any("interrupted" in text for text in run["notices"]) for run in runs] == [False, True]
    assert [read_manifest(next(run.iterdir())).complete for run in (first, second)] == [True, False]
    assert read_result(next(second.iterdir())).streams
    assert "No interrupted run" in cli("recover", "runs").stdout
    assert len(running.pack(None)) == 1


def test_a_journal_that_cannot_be_read_stays_and_stops_no_other(cli, tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "run.journal").write_text("someone's diary, not a recording")
    interrupted(tmp_path, every_kind())
    done = cli("recover", ".", status=2)
    assert "not a stream-eval journal" in done.stderr and "sit_v1.2.3_cyton.zip" in done.stdout
    assert unrecovered(tmp_path) == [tmp_path / "0"]
    assert "not a folder" in cli("recover", "missing", status=2).stderr


def test_the_data_is_packed_when_scoring_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("stream_eval.evaluator.Evaluator.finish", lambda self: 1 / 0)
    events = every_kind()[:5]
    directory = interrupted(tmp_path, events)
    command(directory, json=False)
    (path,) = directory.iterdir()
    assert exact(replayed(path)) == exact(events) and read_result(path) is None
    assert "scoring failed" in capsys.readouterr().out


@pytest.mark.parametrize("phase", kills.PHASES)
def test_a_killed_run_comes_back_unbroken(tmp_path, phase):
    """`kill_once` checks the zips. How little is lost depends on timing, so the benchmark judges that."""
    lost_s, _ = kills.kill_once(tmp_path, phase, random.Random(phase))
    assert phase != "packing" or lost_s == 0
