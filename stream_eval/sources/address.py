"""Opens the source of an address. A new source is one module with `open_address`, and one line here."""

import importlib
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from pathlib import Path

from stream_eval.network.address import parse
from stream_eval.sources.joined import Share
from stream_eval.sources.link import Link

SOURCES = {
    "lsl": "stream_eval.sources.lsl.source",
    "mqtt": "stream_eval.sources.mqtt",
    "mqtts": "stream_eval.sources.mqtt",
    "udp": "stream_eval.sources.udp",
    "emotibit": "stream_eval.sources.emotibit.source",
    "ble": "stream_eval.sources.ble.source",
    "brainflow": "stream_eval.sources.brainflow.source",
}


def open_source(address: str, device: str, zone: tzinfo | None = None) -> Link:
    """The source of the device so named. `zone` is that of an EmotiBit's host; None is this machine's.

    What can be known to be wrong is refused here, before a run starts.
    """
    parsed = parse(address, SOURCES)
    source: Link = importlib.import_module(SOURCES[parsed.scheme]).open_address(parsed, device, zone)
    return source


def open_sources(addresses: Mapping[str, Sequence[str]], zone: tzinfo | None = None) -> list[Link]:
    """A source for each address of each device."""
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
