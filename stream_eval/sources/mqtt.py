"""A subscription to an MQTT topic that outlives its broker's restarts."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence
from datetime import tzinfo

import aiomqtt

from stream_eval.events import Event, Notice
from stream_eval.network.address import Address
from stream_eval.network.mqtt import OPTIONS, Broker, retry_delays_s
from stream_eval.sources.inbox import BATCH_S, Inbox, read_layout

REFUSED = 0x80  # and above, in a broker's answer to a subscription


class MqttSource:
    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        self._broker = Broker(address, wildcards=True)
        self._device = device
        self._inbox = Inbox(device, zone, read_layout(address, OPTIONS))

    async def events(self) -> AsyncGenerator[Sequence[Event], None]:
        listening = asyncio.create_task(self._listen())
        listening.add_done_callback(lambda _: self._inbox.waiting.set())
        try:
            while not listening.done():
                await self._inbox.waiting.wait()
                await asyncio.sleep(BATCH_S)
                if events := self._inbox.take():
                    yield events
        finally:
            listening.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await listening

    def flush(self) -> list[Event]:
        return self._inbox.flush()

    async def _listen(self) -> None:
        inbox, broker = self._inbox, self._broker

        class Bypass(asyncio.Queue[aiomqtt.Message]):
            """Hands messages over as they arrive; aiomqtt's iterator would start a task for each."""

            def put_nowait(self, message: aiomqtt.Message) -> None:
                if message.retain:
                    inbox.waiting.set()
                    inbox.trouble.add("Retained messages skipped", "They are from before this connection.")
                else:
                    inbox.put(message.topic.value, message.payload)

        delays_s, said, lost_at = retry_delays_s(), "", None
        while not _stopping():
            try:
                async with broker.client(Bypass) as client:
                    await _subscribe(client, broker.topic)
                    again = f" again after {time.monotonic() - lost_at:.0f} s" if lost_at else ""
                    inbox.tell(
                        Notice(f"Listening to {broker.topic} on {broker}{again}.", "info", self._device)
                    )
                    delays_s, said = retry_delays_s(), ""
                    try:
                        await anext(client.messages)  # never a message: this waits for the link to drop
                    finally:
                        lost_at = time.monotonic()
            except aiomqtt.MqttError as error:
                cause = broker.explain(error)
                text = f"Lost {broker}." if lost_at else f"Cannot use {broker} ({cause})."
                if text != said and not _stopping():
                    said = text
                    inbox.tell(Notice(f"{text} Trying again.", "warning", self._device))
            if not _stopping():
                await asyncio.sleep(next(delays_s))


def _stopping() -> bool:
    """A client that fails while it is being cancelled raises its own error in place of the cancellation."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _subscribe(client: aiomqtt.Client, topic: str) -> None:
    (answer,) = await client.subscribe(topic, qos=1)
    if getattr(answer, "value", answer) >= REFUSED:
        raise aiomqtt.MqttError(f"it refused the subscription to {topic}")


open_address = MqttSource
