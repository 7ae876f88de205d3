"""A subscription to an MQTT topic that outlives its broker's restarts."""

from datetime import tzinfo

import aiomqtt

from stream_eval.network.address import Address
from stream_eval.network.mqtt import OPTIONS, Broker
from stream_eval.sources.inbox import Inbox, read_layout
from stream_eval.sources.link import LinkDown, is_stopping

REFUSED = 0x80  # A broker's answer to a subscription is a refusal from this code up.


class MqttSource(Inbox):
    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        self._broker = Broker(address, wildcards=True)
        super().__init__(device, zone, read_layout(address, OPTIONS))

    async def session(self) -> None:
        try:
            async with self._broker.client(self._receive) as client:
                self.log.add("sent subscription")
                (answer,) = await client.subscribe(self._broker.topic, qos=1)
                if getattr(answer, "value", answer) >= REFUSED:
                    raise LinkDown(
                        "topic-refused", "its MQTT broker refused the topic. Check the user's rights."
                    )
                self.connected("on its MQTT broker")
                if not is_stopping():
                    await anext(client.messages)  # No message comes this way: it waits for the link to drop.
        except aiomqtt.MqttError as error:
            cause = self._broker.explain(error)
            raise LinkDown("no-broker", f"no connection to its MQTT broker ({cause}).") from error

    def _receive(self, message: aiomqtt.Message) -> None:
        if message.retain:
            self.wake()
            cause = "They are from before this connection."
            self.trouble.add("retained", "Retained messages skipped", cause)
        else:
            self.put(message.topic.value, message.payload)


open_address = MqttSource
