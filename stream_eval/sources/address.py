"""Opens the source of an address, and looks for devices. A new source is one `Link`, and one line here."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from pkgutil import resolve_name

from stream_eval.errors import InputError
from stream_eval.network.address import Address, parse
from stream_eval.sources.link import Link, Share, Sighting

SOURCES = {
    "lsl": "stream_eval.sources.lsl.source:LslSource",
    "mqtt": "stream_eval.sources.messages:MqttSource",
    "mqtts": "stream_eval.sources.messages:MqttSource",
    "udp": "stream_eval.sources.messages:UdpSource",
    "emotibit": "stream_eval.sources.emotibit:EmotiBitSource",
    "ble": "stream_eval.sources.ble.source:BleSource",
    "brainflow": "stream_eval.sources.brainflow:BrainFlowSource",
}
NONE_FOUND = {
    "emotibit": "No EmotiBit answered. It must be on, and on a network of this computer that lets its "
    "clients see each other. If you know its IP address, try --search emotibit://IP.",
    "ble": "No Bluetooth strap or oximeter is advertising. Wear it, and close any app that uses it.",
    "brainflow": "No Cyton's dongle is plugged in. Ganglions and Muses are found by --search ble.",
}


def open_source(address: str, device: str, zone: tzinfo | None = None) -> Link:
    """Opens the source of the device so named. `zone` is that of an EmotiBit's host; None is this machine's.

    What can be known to be wrong is refused here, before a run starts.
    """
    parsed = parse(address, SOURCES)
    source: Link = resolve_name(SOURCES[parsed.scheme])(parsed, device, zone)
    return source


def open_sources(addresses: Mapping[str, Sequence[str]], zone: tzinfo | None = None) -> list[Link]:
    """Opens a source for each address of each device."""
    sources = []
    for device, its_addresses in addresses.items():
        owners: dict[str, int] = {}
        for number, address in enumerate(its_addresses, 1):
            sources.append(open_source(address, device, zone))
            sources[-1].share = Share(number, owners) if len(its_addresses) > 1 else None
    return sources


def keep_logs(sources: Sequence[Link], folder: Path) -> None:
    """Gives the log of each link a file in the run's folder."""
    for number, source in enumerate(sources, 1):
        source.log.keep_at(folder / f"link-{number}-{source.device}.log")


async def search_all(kinds: Sequence[str]) -> tuple[list[Sighting], list[str]]:
    """Gives what was found, and why a search found nothing. A kind is a scheme, or an address to look at."""
    if any(kind.partition("://")[0].lower() not in NONE_FOUND for kind in kinds):
        raise InputError(f"--search takes one of {', '.join(NONE_FOUND)}. Repeat it for several.")
    addresses = [parse(kind if "://" in kind else f"{kind}://", NONE_FOUND) for kind in dict.fromkeys(kinds)]
    results = await asyncio.gather(*map(_search, addresses))
    sightings = dict.fromkeys(each for found, _ in results for each in found)
    return list(sightings), [problem for _, problem in results if problem]


async def _search(address: Address) -> tuple[list[Sighting], str]:
    """One search that fails does not spoil the others."""
    try:
        found: list[Sighting] = await resolve_name(SOURCES[address.scheme].partition(":")[0]).search(address)
    except InputError as error:
        return [], str(error)
    return found, "" if found else NONE_FOUND[address.scheme]
