"""Whole runs over the links: what they record, and what they must not."""

import asyncio
import gzip
import json
import re
import socket
import sys
import zipfile

import aiomqtt
import pytest

from stream_eval.cli import build
from stream_eval.engine import Engine
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Notice, Settings, Stream, chunk
from stream_eval.network import mqtt
from stream_eval.publish.emulators import bluetooth, emotibit
from stream_eval.publish.emulators.lab import emulate
from stream_eval.recording.recorder import Recorder
from stream_eval.reports.html.page import write_report
from stream_eval.results import RunInfo
from stream_eval.sources import link
from stream_eval.sources.address import keep_logs, open_sources
from tests.emulated import eventually, wearer
from tests.transports import free_udp_port


def flowing(engine):
    return [each.summary for each in engine.snapshot().streams if each.summary.samples]


async def test_no_address_reaches_a_zip_or_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(emotibit, "SYNC_EVERY_S", 0.2)
    monkeypatch.setattr(bluetooth, "SLOW_START_S", 0)
    monkeypatch.setenv("STREAM_EVAL_MQTT_PASSWORD", "opensesame")
    port, dead = mqtt.free_port(), mqtt.free_port()
    async with mqtt.embedded_broker(port) as subscribed, emulate(wearer(), ["h10"]) as lab:
        addresses = {
            "emotibit": [lab.addresses["emotibit"]],
            "h10": [lab.addresses["h10"].replace("H10", "F0:00:00:00:00:10")],
            "watch": [f"mqtt://annika@127.0.0.1:{at}/ward9/#" for at in (port, dead)],
        }
        settings, sources = Settings(), open_sources(addresses)
        assert [each.simulated for each in sources] == [True, True, False, False]
        recorder = Recorder(tmp_path, settings, RunInfo())
        keep_logs(sources, recorder.directory)
        engine = Engine(settings, sources, recorder=recorder, live=True)
        running = asyncio.create_task(engine.run())
        await subscribed(1)
        async with aiomqtt.Client("127.0.0.1", port) as client:
            for topic, payload in (
                ("a", '{"signal": "hr", "v": 60}'),
                ("b", '{"signal": "hr", "v": 9}'),
                ("a", '{"signal": "hr", "v": 61}'),
                ("a", '{"signal": "hr", "v": "ward9'),
                ("a", '{"signal": "mood", "v": 61.4321}'),
            ):
                await client.publish(f"ward9/bed-{topic}", payload, qos=1)
        await eventually(lambda: {each.device for each in flowing(engine)} >= set(addresses))
        await eventually(lambda: "ecg" in {each.signal for each in flowing(engine)})
        engine.note("a word")
        await eventually(lambda: lab.devices["emotibit"].notes == ["a word"])
        engine.stop()
        result = await running
    assert {"no-broker", "second-sender", "malformed"} <= {
        n.code for n in result.notices if n.device == "watch"
    }
    contents = [path.read_bytes() for path in write_report(result, tmp_path)]
    for path in recorder.pack(result):
        with zipfile.ZipFile(path) as made:
            contents += [made.read(name) for name in made.namelist()]
    everything = b"\n".join(gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in contents)
    assert b"Cannot use watch" in everything
    for private in ("127.0.0.1", f":{port}", "annika", "ward9", "F0:00", "MD-V5"):
        assert private.lower().encode() not in everything.lower(), private

    logs = {path.name: path.read_text("utf-8") for path in sorted(recorder.directory.glob("*.log"))}
    assert list(logs) == ["link-1-emotibit.log", "link-2-h10.log", "link-3-watch.log", "link-4-watch.log"]
    for log, wanted in zip(
        logs.values(),
        (
            (
                "sent EC",
                "came HH, hardware 5",
                "came RD",
                "sent RB",
                "came EM RB MN",
                "sent RE",
                "gave ppg_ir",
            ),
            ("bleak 3", "came firmware 5.0.0", "sent Polar command 0200", "came status 0 for 0300"),
            ("came messages", "gave hr", "said malformed", "totals: "),
            ("failed: no-broker MqttError", "stream-eval 0.", "Python 3."),
        ),
        strict=True,
    ):
        assert [each for each in wanted if each not in log] == []
        body = [line.partition(" s  ")[2] for line in log.splitlines()[1:]]
        # With counts, commands and versions taken out, there is no number left that could be a sample.
        assert not re.search(
            r"\d{3}|\.\d", re.sub(r" x\d+|\b0[23]0[02]\b|5\.0\.0|2a37|5c82", "", " ".join(body))
        )
        secrets = ("127.0.0.1", "annika", "opensesame", "ward9", "F0:00", "MD-V5", "C0FFEE", "a word", "mood")
        for private in (*secrets, socket.gethostname() + ",", str(tmp_path)):
            assert private.lower() not in log.lower(), private


def test_a_links_log_keeps_its_start_and_its_end_and_counts_what_repeats(tmp_path):
    log = link.LinkLog("a link")
    log.keep_at(tmp_path / "link.log")
    for number in range(5 * link.KEPT_LINES):
        log.add(f"news {number}")
        log.add("sent PN")
    log.close()
    lines = [line.partition(" s  ")[2] for line in (tmp_path / "link.log").read_text("utf-8").splitlines()]
    assert len(lines) == 2 * link.KEPT_LINES + 1 and max(map(len, lines)) <= link.MAX_LINE_CHARS
    assert lines[1:4] == ["news 0", "sent PN", "news 1"] and lines[-2] == "news 1499"
    assert "sent PN x1500" in lines[-1]


def test_a_log_that_cannot_be_written_costs_nothing_else(tmp_path):
    (source,) = open_sources({"d": [f"udp://127.0.0.1:{free_udp_port()}"]})
    keep_logs([source], tmp_path / "gone")
    assert source.flush() == []


async def test_two_addresses_of_one_device_never_mix_a_signal():
    sources, events = open_sources({"d": [f"udp://127.0.0.1:{free_udp_port()}" for _ in range(2)]}), []
    for source in sources:
        source.post([chunk(Stream("d", "hr"), [second], [60]) for second in (1, 2)])
        events += source.flush()
    assert [each.stream.name for each in events if isinstance(each, Chunk)] == 2 * ["d/hr"] + 2 * [
        "d/hr/link2"
    ]
    assert [each.code for each in events if isinstance(each, Notice)] == ["signal-twice"]


@pytest.mark.parametrize(("via", "reference"), [("emotibit", "amplifier"), ("ble", "h10")])
def test_the_demo_runs_the_whole_path(via, reference, monkeypatch, capfd):
    from stream_eval.publish.emulators.lab import Lab

    monkeypatch.setattr(emotibit, "SYNC_EVERY_S", 0.2)
    monkeypatch.setattr("stream_eval.sources.ble.source.SCAN_S", 0.3)
    monkeypatch.setattr(bluetooth, "SLOW_START_S", 0)
    monkeypatch.setattr(Engine, "run", _until_both_send(Engine.run))
    monkeypatch.setattr(Lab, "play", lambda _: asyncio.sleep(60))
    monkeypatch.setattr("stream_eval.api.scored", lambda result: result)  # it is over too soon for a score
    build()(["demo", "--via", via, "--json"], standalone_mode=False)
    result = json.loads(capfd.readouterr().out)
    heard = {(each["device"], each["signal"]) for each in result["streams"] if each["samples"]}
    assert result["run"]["simulated"] and {("emotibit", "ppg_ir"), (reference, "ecg")} <= heard


def _until_both_send(run):
    async def stopped_early(engine):
        running = asyncio.create_task(run(engine))
        await eventually(lambda: {"ppg_ir", "ecg"} <= {each.signal for each in flowing(engine)})
        engine.stop()
        return await running

    return stopped_early


@pytest.mark.parametrize(("via", "module"), [("mqtt", "amqtt.broker"), ("ble", "bumble")])
def test_a_demo_that_needs_the_extra_names_it(via, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"\[demo\]"):
        build()(["demo", "--via", via, "--duration", "20"], standalone_mode=False)
