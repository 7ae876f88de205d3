import asyncio
import contextlib
import json
import shlex

import numpy as np
import pytest

from stream_eval.datasets.dataset import Dataset
from stream_eval.events import Packets, Stream, chunk
from stream_eval.network.mqtt import free_port
from stream_eval.publish.serving import free_udp_ports, serve_on_loopback
from tests.conftest import ROOT
from tests.transports import Heard, listen

SAMPLE = ROOT / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"
T0 = 1_750_000_000.0
CHUNKS = [
    chunk(Stream("emotibit", "ppg_ir", rate_hz=25), T0 + 1 + np.arange(300) / 25, np.arange(300)),
    chunk(Stream("emotibit", "hr", per_beat=True), T0 + np.array([2.0, 2.9, 3.7]), [60, 61, 62]),
    chunk(Stream("emotibit", "labels"), [T0 + 1, T0 + 9], ["sit", "stand, ü"]),
    chunk(Stream("cyton", "ecg", rate_hz=250), T0 - 2 + np.arange(3000) / 250, np.arange(3000) / 7),
    chunk(Stream("cyton", "acc", channels=("x", "y", "z")), T0 + np.arange(5), np.arange(15).reshape(5, 3)),
    chunk(Stream("cyton", "statements"), [T0 + 4], ['{"record": "a", "conclusions": []}']),
]


@pytest.mark.parametrize("transport", ["lsl", "mqtt", "udp"])
async def test_every_sample_arrives_and_the_offset_is_kept(transport):
    feeds = tuple(lambda each=each: iter([each]) for each in CHUNKS)
    dataset = Dataset("emotibit", ("cyton",), feeds, lambda: 0.0)
    async with serve_on_loopback(dataset, transport, 15) as serving, contextlib.AsyncExitStack() as stack:
        device, reference = [
            await stack.enter_async_context(listen(address, name, None))
            for name, address in serving.addresses.items()
        ]
        assert await serving.play() == sum(len(each.t) for each in CHUNKS)
        await asyncio.gather(
            device.until(lambda: len(device.t("emotibit/ppg_ir")) > 280),
            reference.until(lambda: len(reference.t("cyton/ecg")) == 3000),
        )
    heard = Heard(device.events + reference.events)
    shift_s = heard.t("cyton/ecg")[0] - CHUNKS[3].t[0]
    for sent in CHUNKS:
        name = sent.stream.name
        np.testing.assert_array_equal(heard.v(name), sent.v)
        late_s = heard.t(name) - shift_s - sent.t
        if sent.stream.signal not in ("ppg_ir", "hr"):
            assert heard.streams[name].signal == sent.stream.signal and np.abs(late_s).max() < 1e-4
        elif transport == "lsl":  # stamped on receipt, in bursts
            assert late_s.min() > -1e-4 and late_s.max() < 0.11
        else:
            assert np.abs(late_s).max() < 0.005 and device.of(Packets)
    if transport == "lsl":
        assert np.median(np.diff(heard.t("emotibit/ppg_ir"))) < 0.001


def test_it_prints_the_command_that_receives_it(cli):
    port = free_udp_ports(2)
    done = cli("publish", SAMPLE, "--to", f"udp://127.0.0.1:{port}", "--speed", 1000, "--json")
    assert shlex.split(json.loads(done.stdout)["command"]) == [
        "stream-eval", "live", "--device", f"emotibit=udp://127.0.0.1:{port}",
        "--reference", f"cyton=udp://127.0.0.1:{port + 1}", "--simulated",
    ]  # fmt: skip


def test_lsl_needs_consent_and_mqtt_a_broker(cli):
    assert "Anyone on the local network" in cli("publish", SAMPLE, "--to", "lsl://", status=2).stderr
    refused = cli("publish", SAMPLE, "--to", f"mqtt://127.0.0.1:{free_port()}/lab", status=2)
    assert "cannot publish" in refused.stderr and not refused.stdout
