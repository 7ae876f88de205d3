"""Asking EmotiBits who they are. Asking changes nothing on a device."""

import asyncio
import contextlib
import ipaddress
import re
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ifaddr

from stream_eval.network.datagrams import Endpoint, datagrams
from stream_eval.network.emotibit import NOBODY, PORT, PacketWriter, packets

DEVICE_ID = re.compile(r"[A-Z]{2}-V\d+-\d+", re.IGNORECASE)
ASK_EVERY_S = 0.25
ASK_FOR_S = 2.0  # Wi-Fi drops many broadcasts, so each device gets several chances.


@dataclass(frozen=True, slots=True)
class Hello:
    endpoint: Endpoint
    device_id: str
    """Firmware before 1.8.0 gives none."""
    data_port: str

    @property
    def is_held(self) -> bool:
        return self.data_port != NOBODY


def everywhere() -> list[Endpoint]:
    """The broadcast address of each of this computer's networks, and loopback for the emulator."""
    hosts = {"127.0.0.1"}
    for adapter in ifaddr.get_adapters():
        for each in adapter.ips:
            if each.is_IPv4:
                network = ipaddress.IPv4Network(f"{each.ip}/{each.network_prefix}", strict=False)
                if not network.is_loopback and network.num_addresses > 2:
                    hosts.add(str(network.broadcast_address))
    return [(host, PORT) for host in sorted(hosts)]


async def ask(
    targets: Sequence[Endpoint], enough: Callable[[Hello], bool] = lambda _: False, broadcast: bool = False
) -> list[Hello]:
    """Collects the devices that answer, until one of them is `enough` or the time is up."""
    answers: dict[Endpoint, Hello] = {}
    done, writer = asyncio.Event(), PacketWriter()

    def receive(data: bytes, sender: Endpoint) -> None:
        for packet in packets(data):
            if packet.tag == "HH" and (broadcast or sender in targets):
                answers[sender] = Hello(sender, packet.value("DI"), packet.value("DP"))
                if enough(answers[sender]):
                    done.set()

    async with datagrams(receive, family=socket.AF_INET, allow_broadcast=broadcast) as transport:
        for _ in range(round(ASK_FOR_S / ASK_EVERY_S)):
            for target in targets:
                transport.sendto(writer.line("HE"), target)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ASK_EVERY_S):
                    await done.wait()
                break
    return list(answers.values())
