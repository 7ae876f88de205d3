"""A stream that stops is shown as silent, and one that is only slow is not."""

import asyncio

import numpy as np
import pytest

from stream_eval import Evaluator, Settings, Stream, chunk
from stream_eval.engine import Engine
from stream_eval.events import Mark, Tick
from stream_eval.publish.emulators.lab import emulate
from stream_eval.sinks.base import Phase, Status
from stream_eval.sinks.checks import Bell
from stream_eval.sinks.status_lines import _news, status_line
from stream_eval.sources.address import open_source
from tests.emulated import eventually, wearer
from tests.sinks.test_dashboard import screen, words

EVERY_SECOND = np.arange(60.0)
VALUES = {"hr": 70.0, "ibi": 1000.0}


def heard(arrivals, until_s):
    """The evaluator after each stream has sent at these times, and the times at which one went silent."""
    evaluator, silences = Evaluator(Settings("watch")), []
    for wall in np.arange(0.0, until_s, 0.5).tolist():
        silences += [wall for out in evaluator.push(Tick(wall)) if isinstance(out, Mark)]
        for stream, times in arrivals.items():
            if wall in times:
                evaluator.push(chunk(stream, [wall], [VALUES.get(stream.signal, 30.0)]))
    return evaluator, silences


@pytest.mark.parametrize(
    ("stream", "times", "silent_at"),
    [
        (Stream("watch", "hr"), EVERY_SECOND, [64.5]),
        (Stream("watch", "ibi"), EVERY_SECOND, [69.5]),
        (Stream("watch", "ecg"), EVERY_SECOND, [62.5]),
        (Stream("watch", "temperature"), [0, 30, 60], [150.5]),
        (Stream("watch", "hr"), [0], [180.5]),
        (Stream("watch", "hr"), [0, 1, 2, 3, 50, 51], [8.5, 56.5]),  # an outage is not its pace
        (Stream("watch", "hr"), [0, 20, 40, 40.5, 60, 60.5], [121.0]),  # it sends in batches
        (Stream("watch", "scr"), EVERY_SECOND, []),
        (Stream("watch", "battery"), EVERY_SECOND, []),
        (Stream("notes", "hr", "notes"), EVERY_SECOND, []),
    ],
)
def test_a_stream_is_silent_once_it_is_well_past_its_own_pace(stream, times, silent_at):
    assert heard({stream: times}, 200)[1] == silent_at


def test_a_dead_watch_is_red_rings_the_bell_and_is_named_in_the_status_line():
    streams, status = {Stream("watch", name): EVERY_SECOND for name in ("hr", "ibi")}, Status(live=True)
    alive, dead = (heard(streams, until_s)[0].snapshot() for until_s in (62, 72))
    assert "NO DATA" not in screen(alive, status) and not Bell().is_due(status, alive)
    assert status_line(status, alive) == "every device is sending"
    assert "NO DATA from watch \n" in words(screen(dead, status)) and Bell().is_due(status, dead)
    assert "heart rate silent" in words(screen(dead, status))
    assert status_line(status, dead) == "silent: watch"


def test_one_silent_sensor_of_a_device_that_still_sends_is_named():
    streams = {Stream("watch", "hr"): EVERY_SECOND[:20], Stream("watch", "temperature"): EVERY_SECOND}
    snapshot, status = heard(streams, 40)[0].snapshot(), Status(live=True)
    assert "NO DATA from watch's heart rate" in screen(snapshot, status)
    assert status_line(status, snapshot) == "silent: watch's heart rate"


def test_the_warning_is_withdrawn_when_the_stream_resumes():
    streams = {Stream("watch", "hr"): [*range(10), *range(20, 30)]}
    during, after = (heard(streams, until_s)[0] for until_s in (18, 30))
    assert "has gone silent" in screen(during.snapshot()) and "gone silent" not in screen(after.snapshot())
    assert _news(during.snapshot().notices, after.snapshot().notices) == [
        "no longer so: watch has gone silent: heart rate.",
        "info: watch was silent for a while, and resumed.",
    ]
    assert "gone-silent" not in [notice.code for notice in after.finish().notices]


async def test_an_emotibit_that_awaits_its_first_sync_is_drawn_and_is_no_error_until_it_stops(monkeypatch):
    monkeypatch.setattr("stream_eval.publish.emulators.emotibit.SYNC_EVERY_S", 600)
    monkeypatch.setattr("stream_eval.sinks.checks.FIRST_DATA_S", 0)
    monkeypatch.setattr("stream_eval.engine.loop.SILENCE_S", 1)
    async with emulate(wearer(), []) as lab:
        sources = [open_source(lab.addresses["emotibit"], "emotibit")]
        engine = Engine(Settings("emotibit"), sources, live=True, expected=["emotibit"])
        engine.status.phase, running = Phase.CHECKING, asyncio.create_task(engine.run())

        def shown():
            return words(screen(engine.snapshot(), engine.status))

        await eventually(lambda: "emotibit PPG last" in shown())
        assert "time syncs" in shown() and "NO DATA" not in shown() and "To fix" not in shown()
        assert status_line(engine.status, engine.snapshot()) == "waiting for emotibit"
        lab.devices["emotibit"].in_range = False
        await eventually(lambda: "NO DATA from emotibit" in shown())
        running.cancel()
