"""A zip says that it is synchronised only when the evaluator had no doubt of the clock."""

from dataclasses import replace

import numpy as np
import pytest

from stream_eval.evaluator.final import clock
from stream_eval.events import Stream, chunk
from stream_eval.recording.manifest import read_manifest
from stream_eval.recording.pack import CLOCK_DOUBTS, pack, synchronisation
from tests.pieces import HEART_ONLY, device, heartbeats, noticed, only, reference, score, simulated
from tests.recording.journalled import interrupted

BEATS = heartbeats(0)
IN_STEP = [device("beats", BEATS), reference("beats", BEATS + 10)]


def with_evidence(monkeypatch, **findings):
    search = clock.hindsight
    monkeypatch.setattr(clock, "hindsight", lambda *given: replace(search(*given), **findings))
    return score(IN_STEP)


def a_stream_misses_a_step(_):
    wholes, _ = simulated(duration_s=200, step=(100, -45.0), **HEART_ONLY)
    (ecg,) = only(wholes, "ecg")
    labels = chunk(Stream("cyton", "labels"), ecg.t[0] + np.array([0, 60, 130]), ["sit", "stand", "sit"])
    return score([*wholes, labels])


DOUBTED = {
    "never-locked": lambda _: score([device("beats", BEATS), reference("beats", heartbeats(1))]),
    "offset-contradicted": lambda _: score(IN_STEP, offset_s=3.0),
    "streams-out-of-step": a_stream_misses_a_step,
    "step-suspected": lambda monkeypatch: with_evidence(monkeypatch, challenged_s=200.0),
}


@pytest.mark.parametrize("code", sorted(CLOCK_DOUBTS | DOUBTED.keys()))
def test_each_doubt_of_the_clock_is_told_in_the_zip(tmp_path, monkeypatch, code):
    result = DOUBTED[code](monkeypatch)
    assert noticed(result, code)
    name = result.pairings[0].reference
    (path,) = pack(interrupted(tmp_path, [chunk(Stream(name, "hr"), [1], [60])]), result)
    told = read_manifest(path).clock
    assert not told.synchronised and told.note.startswith("Never" if code == "never-locked" else "In doubt")


@pytest.mark.parametrize("settings", [{}, {"offset_s": 10.0}])
def test_a_clock_that_nothing_contradicts_is_synchronised(settings):
    told = synchronisation(score(IN_STEP, **settings), "strap")
    assert told.synchronised and told.model[0][1] == pytest.approx(10, abs=0.01)


def test_a_doubt_of_one_reference_leaves_the_other_synchronised():
    result = score([*IN_STEP, chunk(Stream("stranger", "beats"), heartbeats(1))])
    assert [synchronisation(result, name).synchronised for name in ("strap", "stranger")] == [True, False]
