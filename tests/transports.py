"""Real brokers and outlets on loopback, and a listener that waits for conditions instead of sleeping."""

import asyncio
import contextlib
import os
import shutil
import socket
import uuid
from datetime import UTC

import numpy as np
import pytest

from stream_eval.events import Chunk, Notice
from stream_eval.network import liblsl, mqtt
from stream_eval.sources.address import open_source

PATIENCE_S = 30
liblsl.use_loopback(private=True)  # at collection, so that each xdist worker has its own session

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
needs_mosquitto = pytest.mark.skipif(
    not MOSQUITTO and os.environ.get("STREAM_EVAL_REQUIRE_MOSQUITTO") != "1", reason="needs mosquitto"
)
brokers = pytest.mark.parametrize("kind", ["amqtt", pytest.param("mosquitto", marks=needs_mosquitto)])


@contextlib.asynccontextmanager
async def broker(kind, port, folder, tls=None, config="allow_anonymous true"):
    if kind == "amqtt":
        options = {"ssl": True, "certfile": str(tls[0]), "keyfile": str(tls[1])} if tls else {}
        async with mqtt.embedded_broker(port, **options):
            yield
        return
    assert MOSQUITTO, "STREAM_EVAL_REQUIRE_MOSQUITTO is set, and mosquitto is not installed"
    lines = [f"listener {port} 127.0.0.1", config, "user root"]  # `user` counts only when run as root
    lines += [f"certfile {tls[0]}", f"keyfile {tls[1]}"] if tls else []
    (path := folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    process = await asyncio.create_subprocess_exec(MOSQUITTO, "-c", path, stderr=asyncio.subprocess.PIPE)
    try:
        async with asyncio.timeout(PATIENCE_S):
            while not (line := await process.stderr.readline()).endswith(b"running\n"):
                assert line, "mosquitto did not start"
        yield
    finally:
        process.kill()
        await process.communicate()


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unique():
    return uuid.uuid4().hex[:8]


def outlet(name, kind="", channels=1, rate_hz=0, form="float32", source_id=None):
    lsl = liblsl.load()
    return lsl.StreamOutlet(lsl.StreamInfo(name, kind, channels, rate_hz, form, source_id or unique()))


class Heard:
    def __init__(self, events=()):
        self.events = list(events)
        self.changed = asyncio.Event()

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def streams(self):
        return {each.stream.name: each.stream for each in self.of(Chunk)}

    def _joined(self, name, field):
        parts = [getattr(each, field) for each in self.of(Chunk) if each.stream.name == name and len(each.t)]
        return np.concatenate(parts) if parts else np.empty(0)

    def t(self, name):
        return self._joined(name, "t")

    def raw_t(self, name):
        return self._joined(name, "raw_t")

    def v(self, name):
        return self._joined(name, "v")

    def values(self, name):
        return self.v(name).ravel().tolist()

    def coded(self, code):
        return [notice for notice in self.of(Notice) if notice.code == code]

    @property
    def standing(self):
        """The codes of the notices that have not been withdrawn."""
        notices = []
        for notice in self.of(Notice):
            notice.withdraw_from(notices)
            notices += [notice] if notice.text else []
        return [notice.code for notice in notices]

    def said(self, words):
        return [notice.text for notice in self.of(Notice) if words in notice.text]

    async def until(self, condition):
        try:
            async with asyncio.timeout(PATIENCE_S):
                while not condition():
                    await self.changed.wait()
                    self.changed.clear()
        except TimeoutError:
            pytest.fail(f"Waited in vain. Streams: {list(self.streams)}. Notices: {self.said('')}")


@contextlib.asynccontextmanager
async def listen(address, device="d", zone=UTC):
    """Runs a source as the engine does: iterate, cancel, flush."""
    source, heard = open_source(address, device, zone), Heard()
    heard.source = source

    async def collect():
        async for events in source.events():
            heard.events += events
            heard.changed.set()

    task = asyncio.create_task(collect())
    try:
        yield heard
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        heard.events += source.flush()
