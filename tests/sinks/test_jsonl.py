import asyncio
import json

import pytest

from stream_eval.errors import InputError
from stream_eval.sinks.jsonl import JsonLines
from tests.sinks import built

UPDATE = built.snapshot().pairings[0].update


async def test_each_update_can_be_read_at_once(tmp_path):
    path = tmp_path / "scores.jsonl"
    sink = JsonLines(path)
    task = asyncio.create_task(sink.run(built.Run()))
    await asyncio.sleep(0)
    sink.update(UPDATE)
    sink.update(UPDATE)
    assert [json.loads(line)["scores"]["hr"]["mae"] for line in path.read_text().splitlines()] == [2.21, 2.21]
    task.cancel()


def test_an_existing_file_is_kept(tmp_path):
    path = tmp_path / "scores.jsonl"
    path.write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        JsonLines(path)
    assert path.read_text() == "mine"


def test_a_dash_is_stdout(capfd):
    JsonLines("-").update(UPDATE)
    assert json.loads(capfd.readouterr().out)["reference"] == "cyton"
