"""However an algorithm ends, the run says so and no gate passes."""

import asyncio
import os
import sys

import pytest

import stream_eval
from stream_eval.engine import Engine
from stream_eval.events import Settings
from stream_eval.requirements import parse_requirement
from stream_eval.sources.replay import Replay
from stream_eval.sources.simulated import Scenario, simulate

if sys.platform == "win32":  # where ctypes turns a crash into an exception
    EXIT, CRASH = (
        "ctypes.CDLL('ucrtbase').exit(0)",
        ("import faulthandler; faulthandler._read_null()", "crashed (0xc0000005"),
    )
else:
    EXIT, CRASH = "ctypes.CDLL(None).exit(0)", ("ctypes.string_at(0)", "crashed (Segmentation fault")
LATE = """
import ctypes, os, time
calls = []
def late(window):
    calls.append(print("working"))
    if len(calls) > 68:
        {}
    return dict(hr=72)
"""


@pytest.fixture(scope="module")
def dataset():
    return simulate(Scenario(duration_s=80, other_sensors=False)).dataset()


def written(tmp_path, code):
    (tmp_path / "mine.py").write_text(code)
    return f"{tmp_path}/mine.py:late"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("os._exit(0)", "os._exit(0)"),
        (EXIT, "ended its process, with exit status 0"),
        CRASH,
    ],
)
def test_one_that_ends_the_process_in_its_last_seconds_fails_the_gate(
    dataset, tmp_path, capsys, ending, words
):
    result = stream_eval.evaluate(dataset, algorithms=[written(tmp_path, LATE.format(ending))])
    assert any(words in miss for miss in parse_requirement("hr.mape<=90").misses(result))
    printed = capsys.readouterr()
    assert "working" in printed.err and not printed.out


def test_one_that_ends_the_process_as_it_loads_is_an_input_error(dataset, tmp_path):
    with pytest.raises(stream_eval.InputError, match="while it was being loaded"):
        stream_eval.evaluate(dataset, algorithms=[written(tmp_path, f"import ctypes; {EXIT}")])


def test_a_function_cannot_end_the_callers_process(dataset):
    real = os._exit
    result = stream_eval.evaluate(dataset, algorithms=[lambda window: os._exit(0)])
    assert list(parse_requirement("hr.mape<=90").misses(result)) and os._exit is real


async def test_a_replay_can_be_stopped_while_its_algorithm_hangs(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("stream_eval.engine.loop.GOODBYE_S", 0.2)
    hung = tmp_path / "hung"
    spec = written(tmp_path, LATE.format(f"open({str(hung)!r}, 'w'); time.sleep(600)"))
    engine = Engine(Settings(), [Replay(dataset)], algorithms=[spec])
    running = asyncio.create_task(engine.run())
    async with asyncio.timeout(60):
        while not hung.exists():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        engine.stop()
        assert "algorithm-hung" in [notice.code for notice in (await running).notices]
