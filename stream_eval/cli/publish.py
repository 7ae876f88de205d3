"""`stream-eval publish`: a dataset played out as live streams."""

import sys
from collections.abc import Mapping
from pathlib import Path

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json
from stream_eval.text import printable


def command(
    *,
    dataset: Path = argument("A zip, a folder or a file."),
    to: str = option("--to ADDRESS", "lsl://, mqtt://HOST:1883/TOPIC or udp://127.0.0.1:12346.", ...),
    speed: float = option("--speed", "Times real speed.", 1.0),
    wait: float = option("--wait", "Seconds to wait first, in which to start `live`.", 0.0),
    allow_network: bool = option(
        "--allow-network", "Accept that the local network can read LSL outlets.", False
    ),
    reading: common.Reading,
    json: bool = common.JSON,
) -> None:
    """Play a dataset out as real LSL, MQTT or UDP streams, and print the `live` command that receives it."""
    import asyncio
    import math

    from stream_eval.datasets.open import open_dataset
    from stream_eval.engine import run_loop
    from stream_eval.errors import InputError
    from stream_eval.publish.serving import serve

    if not (0 < speed < math.inf and 0 <= wait < math.inf):
        raise InputError("--speed must be above 0, and --wait 0 or more.")
    opened = open_dataset(dataset, reading.options())

    async def publish() -> int:
        async with serve(opened, to, speed, allow_network) as serving:
            announce(f"Publishing {dataset.name}.", serving.addresses, json, opened.info.simulated)
            await asyncio.sleep(wait)
            return await serving.play()

    try:
        print(f"Sent {run_loop(publish()):,} samples.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)


def announce(news: str, addresses: Mapping[str, str], json: bool, simulated: bool = False) -> None:
    """Prints the `live` command before any data goes out, so that a script can start the receiver."""
    from stream_eval.network.address import live_command

    (tested, device), *others = ((name.replace("_", "-"), address) for name, address in addresses.items())
    receive = live_command(device, {name: [address] for name, address in others}, tested)
    if simulated:
        receive += " --simulated"
    if json:
        print_json({"device": device, "references": dict(others), "command": receive})
    else:
        print(f"{printable(news)} In another terminal, run:\n  {printable(receive)}")
    sys.stdout.flush()
