"""Running scores for other programs: each `Update` as JSON, in a file's lines, over MQTT or over LSL."""

import asyncio
import contextlib
import socket
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import aiomqtt
import msgspec

from stream_eval.errors import InputError
from stream_eval.network import liblsl, mqtt, retry_delays_s
from stream_eval.network.address import Address, parse
from stream_eval.results import Update
from stream_eval.sinks.base import RunHandle, Sink

MAX_WAITING = 1000  # this many updates are kept while the broker is away; each includes those before it
GOODBYE_S = 1.0  # the last updates get this long to leave
LINGER_S = 0.2  # an inlet loses what it has not pulled when its outlet closes


def open_output(target: str, allow_network: bool = False) -> Sink:
    if "://" not in target:
        return JsonLines(target)
    parsed = parse(target, ("lsl", "mqtt", "mqtts"))
    return LslOutput(parsed, allow_network) if parsed.scheme == "lsl" else MqttOutput(parsed)


class JsonLines(Sink):
    """Writes to a new file, or to stdout where the path is `-`."""

    def __init__(self, path: Path | str) -> None:
        self._to_stdout = str(path) == "-"
        try:
            self._file = sys.stdout.buffer if self._to_stdout else Path(path).open("xb")  # noqa: SIM115
        except FileExistsError:
            raise InputError(f"{path} exists and is never overwritten. Give another name.") from None
        self._writer = ThreadPoolExecutor(1)  # a reader that stalls must not hold up the run
        self._error: OSError | None = None

    def update(self, update: Update) -> None:
        if self._error:
            raise self._error
        self._writer.submit(self._write, msgspec.json.encode(update) + b"\n")

    def _write(self, line: bytes) -> None:
        try:
            self._file.write(line)
            self._file.flush()
        except OSError as error:
            self._error = error

    async def run(self, run: RunHandle) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self._writer.shutdown()
            if not self._to_stdout:
                self._file.close()


class LslOutput(Sink):
    def __init__(self, address: Address, allow_network: bool) -> None:
        address.only(())
        liblsl.require_consent(allow_network)
        lsl, name = liblsl.load(), unquote(address.location) or "stream-eval-scores"
        source_id = f"{name}-{socket.gethostname()}"
        self._outlet = lsl.StreamOutlet(lsl.StreamInfo(name, "Scores", 1, 0, "string", source_id))

    def update(self, update: Update) -> None:
        self._outlet.push_sample([msgspec.json.encode(update)])

    async def run(self, run: RunHandle) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(LINGER_S)


class MqttOutput(Sink):
    def __init__(self, address: Address) -> None:
        address.only(mqtt.OPTIONS)
        self._broker = mqtt.Broker(address, wildcards=False)
        self._waiting: deque[bytes] = deque(maxlen=MAX_WAITING)
        self._changed = asyncio.Event()
        self._ending = False

    def update(self, update: Update) -> None:
        self._waiting.append(msgspec.json.encode(update))
        self._changed.set()

    async def run(self, run: RunHandle) -> None:
        sending = asyncio.create_task(self._send())
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:
            self._ending = True
            self._changed.set()
            with contextlib.suppress(TimeoutError, InputError):
                await asyncio.wait_for(sending, GOODBYE_S)
            raise

    async def _send(self) -> None:
        """A broker that was never reached ends this sink, which the user is told; a lost one is retried."""
        delays_s = None
        while True:
            try:
                async with self._broker.client() as client:
                    delays_s = retry_delays_s()
                    while self._waiting or not self._ending:
                        await self._changed.wait()
                        while self._waiting:
                            await client.publish(self._broker.topic, self._waiting[0], qos=1)
                            self._waiting.popleft()
                        self._changed.clear()
                return
            except aiomqtt.MqttError as error:
                if delays_s is None or self._ending:
                    cause = self._broker.explain(error)
                    # This ends up in the recording, so it names neither the host nor the topic.
                    raise InputError(f"cannot send scores to the MQTT broker ({cause}).") from error
                await asyncio.sleep(next(delays_s))
