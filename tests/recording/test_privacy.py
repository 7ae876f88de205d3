"""Zips are made to be published."""

import asyncio
import json
import zipfile

import aiomqtt

from stream_eval.engine import Engine
from stream_eval.events import Chunk, Notice
from stream_eval.network.mqtt import embedded_broker, free_port
from stream_eval.recording.recorder import Recorder
from stream_eval.sinks.scores_out import open_output
from stream_eval.sources.address import open_source
from tests.recording.journalled import INFO, LINES, SETTINGS, T0, replayed
from tests.transports import PATIENCE_S

HOST, TOPIC = "127.0.0.1", "ward-seven"


async def test_a_zip_names_no_broker_and_no_topic(tmp_path):
    """One link works and gets bad messages too. The reference's broker and the scores' are away."""
    rate = json.dumps({"signal": "hr", "seq": 0, "t": [T0], "v": [60]})
    async with asyncio.timeout(PATIENCE_S), embedded_broker(port := free_port()) as subscribed:
        away = f"mqtt://{HOST}:{free_port()}/{TOPIC}"
        sources = [open_source(f"mqtt://{HOST}:{port}/{TOPIC}/#", "emotibit"), open_source(away, "cyton")]
        recorder = Recorder(tmp_path, SETTINGS, INFO)
        engine = Engine(SETTINGS, sources, [open_output(away, False)], recorder, live=True)
        running = asyncio.create_task(engine.run())
        await subscribed(1)
        async with aiomqtt.Client(HOST, port) as client:
            for leaf, payload in (("a", rate), ("a", LINES), ("a", "{oops"), ("b", LINES)):
                await client.publish(f"{TOPIC}/{leaf}", payload, qos=1)
        wanted = {"no-broker", "second-sender", "output-failed"}
        while wanted - {notice.code for notice in engine.snapshot().notices}:  # noqa: ASYNC110 (no event for it)
            await asyncio.sleep(0.05)
        engine.stop()
        (path,) = recorder.pack(await running)
    events = replayed(path)
    assert {Chunk, Notice} <= set(map(type, events))
    with zipfile.ZipFile(path) as archive:
        content = repr([events, *((name, archive.read(name)) for name in archive.namelist())])
    assert not [secret for secret in (HOST, TOPIC, f":{port}", tmp_path.name) if secret in content]
