"""Reaching an MQTT broker, and running a small one."""

import asyncio
import contextlib
import logging
import os
import socket
import ssl
import uuid
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import aiomqtt

from stream_eval.network.address import PASSWORD_VARIABLE, Address

OPTIONS = ("ca", "cert", "key", "websocket")
KEEPALIVE_S = 5  # a dead link shows within twice this; the default takes minutes
TIMEOUT_S = 5.0
FIRST_RETRY_S = 0.1
LAST_RETRY_S = 2.0  # data is being lost meanwhile, so the back-off stays short

# Their trouble reaches the user as notices and errors; logged, it would tear the dashboard.
for _library in ("mqtt", "amqtt", "transitions"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
# aiomqtt leaves the error of a lost link unread in a future, which asyncio then logs.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], aiomqtt.MqttError))
)


class Broker:
    """The broker and topic that an address names."""

    def __init__(self, address: Address, wildcards: bool) -> None:
        secure = address.scheme == "mqtts"
        self.host, self.port = address.endpoint(8883 if secure else 1883)
        self.topic = address.path
        self._address = address
        try:
            (aiomqtt.Wildcard if wildcards else aiomqtt.Topic)(self.topic)
        except ValueError as error:
            rule = "# stands only last, and + for a whole level" if wildcards else "without # or +"
            raise address.error(f"give a topic, as in mqtt://HOST:1883/lab/emotibit ({rule}).") from error
        if not secure and address.query.keys() & {"ca", "cert", "key"}:
            raise address.error("certificates are used only with TLS. Start the address with mqtts://")
        self._tls = _tls_context(address) if secure else None

    def __str__(self) -> str:
        return f"the MQTT broker at {self.host}:{self.port}"

    def client(self, queue_type: type[asyncio.Queue[aiomqtt.Message]] | None = None) -> aiomqtt.Client:
        """A new client for each connection: one that lost its link still believes itself connected."""
        websocket = self._address.query.get("websocket")
        return aiomqtt.Client(
            self.host,
            self.port,
            username=self._address.user or None,
            password=os.environ.get(PASSWORD_VARIABLE),
            identifier=f"streameval{uuid.uuid4().hex[:12]}",  # clients of one name evict each other
            keepalive=KEEPALIVE_S,
            timeout=TIMEOUT_S,
            tls_context=self._tls,
            transport="websockets" if websocket else "tcp",
            websocket_path=websocket,
            queue_type=queue_type,
        )

    def explain(self, error: aiomqtt.MqttError) -> str:
        if isinstance(error, aiomqtt.exceptions.MqttConnectError):
            return f"{error}; give the user as USER@HOST and the password in {PASSWORD_VARIABLE}"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return f"{error}; name the broker's authority with ?ca=FILE"
        return str(error)


def _tls_context(address: Address) -> ssl.SSLContext:
    files = {key: address.query.get(key) for key in ("ca", "cert", "key")}
    try:
        context = ssl.create_default_context(cafile=files["ca"])
        if files["cert"] or files["key"]:
            context.load_cert_chain(files["cert"] or "", files["key"], password="")
    except OSError as error:
        raise address.error(f"ca, cert and key must be readable, unencrypted PEM files ({error}).") from error
    return context


def retry_delays_s() -> Iterator[float]:
    delay_s = FIRST_RETRY_S
    while True:
        yield delay_s
        delay_s = min(2 * delay_s, LAST_RETRY_S)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True, slots=True)
class Embedded:
    port: int
    _broker: Any

    async def subscribed(self, topics: int) -> None:
        """Returns once so many topics have a subscriber."""
        while sum(map(bool, self._broker.subscriptions.values())) < topics:  # noqa: ASYNC110 (no event for it)
            await asyncio.sleep(FIRST_RETRY_S)


@contextlib.asynccontextmanager
async def embedded_broker(port: int, **listener: Any) -> AsyncIterator[Embedded]:
    """An amqtt broker that only this machine can reach."""
    import amqtt.broker

    broker = amqtt.broker.Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}", **listener}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield Embedded(port, broker)
    finally:
        await broker.shutdown()
