"""Reaching an MQTT broker, and running a small one."""

import asyncio
import contextlib
import errno
import os
import re
import socket
import ssl
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiomqtt

from stream_eval.errors import import_extra
from stream_eval.network.address import PASSWORD_VARIABLE, Address

OPTIONS = ("ca", "cert", "key", "websocket")
KEEPALIVE_S = 5  # A dead link shows within twice this, where the default takes minutes.
TIMEOUT_S = 5.0
SUBSCRIBERS_EVERY_S = 0.1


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

    @contextlib.asynccontextmanager
    async def client(
        self, receive: Callable[[aiomqtt.Message], None] = lambda _: None
    ) -> AsyncIterator[aiomqtt.Client]:
        """Each connection needs a new client: one that lost its link still believes itself connected."""

        class Direct(asyncio.Queue[aiomqtt.Message]):
            """Hands messages over as they arrive; aiomqtt's iterator would start a task for each."""

            def put_nowait(self, message: aiomqtt.Message) -> None:
                receive(message)

        loop = asyncio.get_running_loop()
        if loop.get_exception_handler() is None:
            loop.set_exception_handler(_report_unless_link_lost)
        websocket = self._address.query.get("websocket")
        async with aiomqtt.Client(
            self.host,
            self.port,
            username=self._address.user or None,
            password=os.environ.get(PASSWORD_VARIABLE),
            identifier=f"streameval{uuid.uuid4().hex[:12]}",  # Clients of one name evict each other.
            keepalive=KEEPALIVE_S,
            timeout=TIMEOUT_S,
            tls_context=self._tls,
            transport="websockets" if websocket else "tcp",
            websocket_path=websocket,
            queue_type=Direct,
        ) as client:
            yield client

    def explain(self, error: aiomqtt.MqttError) -> str:
        """Gives the cause and the way out, without the broker's host."""
        if isinstance(error, aiomqtt.MqttCodeError) and re.search(r"(?i)password|authori[sz]ed", str(error)):
            return f"{error}; give the user as USER@HOST and the password in {PASSWORD_VARIABLE}"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "its certificate is not trusted, or is for another host; name its authority with ?ca=FILE"
        cause = re.sub(re.escape(self.host), "HOST", str(error), flags=re.IGNORECASE)
        return f"{cause}; check that it is running, and its host and port"


def _report_unless_link_lost(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A lost link is reported already. aiomqtt also leaves its error unread, and may wait on its socket."""
    error = context.get("exception")
    was_closed = isinstance(error, OSError) and error.errno == errno.EBADF
    if not (isinstance(error, aiomqtt.MqttError) or (was_closed and "add_writer" in context["message"])):
        loop.default_exception_handler(context)


def _tls_context(address: Address) -> ssl.SSLContext:
    files = {key: address.query.get(key) for key in ("ca", "cert", "key")}
    try:
        context = ssl.create_default_context(cafile=files["ca"])
        if files["cert"] or files["key"]:
            context.load_cert_chain(files["cert"] or "", files["key"], password="")
    except OSError as error:
        raise address.error(f"ca, cert and key must be readable, unencrypted PEM files ({error}).") from error
    return context


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def embedded_broker(port: int, **listener: Any) -> AsyncIterator[Callable[[int], Awaitable[None]]]:
    """Runs an amqtt broker on loopback, and gives a function that awaits subscribers to so many topics."""

    async def subscribed(topics: int) -> None:
        while sum(map(bool, broker.subscriptions.values())) < topics:  # noqa: ASYNC110 (no event for it)
            await asyncio.sleep(SUBSCRIBERS_EVERY_S)

    broker = import_extra("amqtt.broker", "demo").Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}", **listener}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield subscribed
    finally:
        await broker.shutdown()
