import asyncio
import json

import pytest

from stream_eval.errors import InputError
from stream_eval.sinks.scores_out import JsonLines
from tests.reports import built

UPDATE = built.snapshot().pairings[0].update


async def write(sink, count):
    task = asyncio.create_task(sink.run(built.Run()))
    await asyncio.sleep(0)
    for _ in range(count):
        sink.update(UPDATE)
    task.cancel()
    await asyncio.wait([task])


async def test_every_update_is_a_line(tmp_path):
    path = tmp_path / "scores.jsonl"
    await write(JsonLines(path), 100)
    assert [json.loads(line)["scores"]["hr"]["mae"] for line in path.read_text().splitlines()] == [2.21] * 100


def test_an_existing_file_is_kept(tmp_path):
    path = tmp_path / "scores.jsonl"
    path.write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        JsonLines(path)
    assert path.read_text() == "mine"


async def test_a_dash_is_stdout(capfd):
    await write(JsonLines("-"), 1)
    assert json.loads(capfd.readouterr().out)["reference"] == "cyton"
