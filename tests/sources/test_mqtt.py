import contextlib
import gc
import json
import shutil
import ssl
import subprocess
from datetime import UTC

import aiomqtt
import numpy as np
import pytest

from stream_eval.datasets.dataset import Dataset
from stream_eval.events import Gap, Stream, chunk
from stream_eval.formats.messages.reader import MAX_MESSAGE_BYTES
from stream_eval.network.mqtt import free_port
from stream_eval.publish import messages
from stream_eval.publish.serving import serve
from stream_eval.sources import messages as inbox
from stream_eval.sources.address import open_source
from tests.transports import Heard, broker, brokers, listen, needs_mosquitto


def hr(seq):
    return json.dumps({"signal": "hr", "seq": seq, "t": [1_750_000_000 + seq], "v": [60 + seq]}).encode()


async def send(port, *payloads, retain=False, **options):
    async with aiomqtt.Client("127.0.0.1", port, **options) as client:
        for payload in payloads:
            await client.publish("lab/d", payload, qos=1, retain=retain)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@brokers
async def test_retained_repeated_malformed_and_oversized_messages_are_skipped(kind, tmp_path):
    async with broker(kind, port := free_port(), tmp_path):
        await send(port, hr(0), retain=True)
        async with listen(f"mqtt://127.0.0.1:{port}/lab/#") as heard:
            await heard.until(lambda: heard.said("Listening") and heard.said("Retained"))
            await send(port, hr(1), hr(1), b"{oops", hr(9) + b" " * MAX_MESSAGE_BYTES, hr(2))
            await heard.until(lambda: 62 in heard.values("d/hr") and heard.said("Oversized"))
    assert heard.values("d/hr") == [61, 62]
    assert heard.said("Repeated") and heard.said("Malformed")


@brokers
async def test_a_broker_that_starts_late_and_restarts(kind, tmp_path):
    port = free_port()
    async with listen(f"mqtt://127.0.0.1:{port}/lab/+") as heard:
        await heard.until(lambda: heard.said("Cannot use"))
        async with broker(kind, port, tmp_path):
            await heard.until(lambda: heard.said("Listening"))
            await send(port, hr(0))
            await heard.until(lambda: heard.values("d/hr"))
        await heard.until(lambda: heard.said("Lost"))
        async with broker(kind, port, tmp_path):
            await heard.until(lambda: heard.said("again after"))
            await send(port, hr(3))
            await heard.until(lambda: len(heard.values("d/hr")) == 2)
    assert heard.values("d/hr") == [60, 63]
    assert sum(gap.lost for gap in heard.of(Gap)) == 2


@needs_mosquitto
async def test_publishing_outlasts_a_restart_and_nothing_is_logged(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(messages, "RESUBSCRIBE_S", 0)
    beats = chunk(Stream("d", "hr"), 1_750_000_000 + np.arange(2.0), [60, 61])
    port = free_port()
    async with contextlib.AsyncExitStack() as stack:
        heard = await stack.enter_async_context(listen(f"mqtt://127.0.0.1:{port}/lab/d"))
        async with broker("mosquitto", port, tmp_path):
            dataset = Dataset("d", (), (lambda: iter([beats]),), float)
            opening = serve(dataset, f"mqtt://127.0.0.1:{port}/lab", 1, False)
            transport = await stack.enter_async_context(opening)
            await heard.until(lambda: heard.coded("link-up"))
        await heard.until(lambda: heard.coded("link-lost"))
        async with broker("mosquitto", port, tmp_path):
            await heard.until(lambda: len(heard.coded("link-up")) == 2)
            await transport.send([beats], 0)
            await heard.until(lambda: heard.values("d/hr") == [60, 61])
            await stack.aclose()
    del transport, opening
    gc.collect()
    assert not [record for record in caplog.records if record.name == "asyncio"]


@brokers
async def test_tls_trusts_only_the_named_authority(kind, tmp_path, certificate):
    async with broker(kind, port := free_port(), tmp_path, tls=certificate):
        async with listen(f"mqtts://127.0.0.1:{port}/lab/d") as heard:
            await heard.until(lambda: heard.said("?ca=FILE"))
        async with listen(f"mqtts://127.0.0.1:{port}/lab/d?ca={certificate[0]}") as heard:
            await heard.until(lambda: heard.said("Listening"))
            await send(port, hr(0), tls_context=ssl.create_default_context(cafile=certificate[0]))
            await heard.until(lambda: heard.values("d/hr") == [60])


@pytest.fixture
def passwords(tmp_path):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "ann", "right-one"], check=True)
    return f"password_file {tmp_path / 'users'}"


@needs_mosquitto
@pytest.mark.parametrize(("password", "said"), [("right-one", "Listening"), ("wrong-one", "_MQTT_PASSWORD")])
async def test_the_password_comes_from_the_environment(password, said, passwords, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_EVAL_MQTT_PASSWORD", password)
    port = free_port()
    async with (
        broker("mosquitto", port, tmp_path, config=passwords),
        listen(f"mqtt://ann@127.0.0.1:{port}/lab/d") as heard,
    ):
        await heard.until(lambda: heard.said(said))
    assert password not in repr(heard.events)


def test_a_full_queue_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(inbox, "MAX_QUEUED_BYTES", 5000)
    queue = open_source("mqtt://127.0.0.1/t", "d", UTC)
    for seq in range(100):
        queue.put("t", hr(seq))
    heard = Heard(queue.flush())
    kept = len(heard.values("d/hr"))
    assert 0 < kept < 100 and heard.said(f"full queue: {100 - kept} in all")
