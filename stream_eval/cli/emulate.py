"""`stream-eval emulate`: emulated devices with which to rehearse a live run."""

import sys

from stream_eval.cli import common
from stream_eval.cli.common import option, say
from stream_eval.cli.publish import announce
from stream_eval.errors import InputError
from stream_eval.network.emotibit import PORT as EMOTIBIT_PORT

BLE_PORT = 9131
REFERENCES = ("h10", "cyton", "amplifier")


def command(
    reference: list[str] = option(
        "--reference KIND", "Worn beside the EmotiBit: h10, cyton or amplifier. Repeatable. Default: h10.", ()
    ),
    dropouts: float | None = option(
        "--dropouts S", "Every S seconds, take the next device out of range for 12 s.", min=15
    ),
    duration: float = option("--duration S", "Stop after this many seconds.", 3600, min=20, max=86400),
    seed: int = option("--seed", "The simulation's seed.", 0, min=0),
    emotibit_port: int = option("--emotibit-port N", "0 is any free port.", EMOTIBIT_PORT, min=0, max=65535),
    ble_port: int = option("--ble-port N", "0 is any free port.", BLE_PORT, min=0, max=65535),
    json: bool = common.JSON,
) -> None:
    """Run emulated devices on loopback, and print the `live` command that connects to them."""
    import asyncio

    from stream_eval.engine import run_loop
    from stream_eval.publish.emulators.lab import emulate
    from stream_eval.publish.emulators.wearer import Wearer
    from stream_eval.reports.wording import listed

    references = [name.lower() for name in reference or ["h10"]]
    if not set(references) <= set(REFERENCES):
        raise InputError(f"--reference takes one of {', '.join(REFERENCES)}.")
    if "cyton" in references and sys.platform == "win32":
        raise InputError("The emulated Cyton needs a pseudo-terminal, which Windows lacks. Use h10.")

    async def serve() -> None:
        async with emulate(Wearer(duration, seed), references, emotibit_port, ble_port) as lab:
            announce(f"Emulating {listed(lab.addresses)} on a simulated person.", lab.addresses, json)
            dropping = asyncio.create_task(lab.drop_out(dropouts, say)) if dropouts else None
            await lab.play()
            if dropping:
                dropping.cancel()

    try:
        run_loop(serve())
        say("The simulation is over. For a longer one, give --duration.")
    except KeyboardInterrupt:
        say("Stopped.")
