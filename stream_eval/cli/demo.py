"""`stream-eval demo`."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_eval.cli import running
from stream_eval.cli.common import Json
from stream_eval.cli.live import live_engine
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset
    from stream_eval.results import Result

REPLAY_SPEED = 4.0  # at this speed the whole experiment takes under a minute
# Each --via that uses emulators has its reference. The amplifier needs no extra to be installed.
EMULATED_REFERENCES = {"emotibit": "amplifier", "ble": "h10"}
DRAIN_S = 1.0  # the last samples get this long to arrive


def command(
    via: Annotated[
        Literal["replay", "lsl", "mqtt", "udp", "emotibit", "ble"],
        typer.Option(help="Send the data over this transport, or from emulated devices, on loopback."),
    ] = "replay",
    speed: Annotated[
        float | None, typer.Option(metavar="X", help="Times real time. Default: 4, or 1 over a transport.")
    ] = None,
    duration: Annotated[
        float, typer.Option(metavar="S", min=20, max=86400, help="The experiment's length.")
    ] = 180,
    seed: Annotated[int, typer.Option(min=0, help="The simulation's seed.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Record the run under DIR, with a report.")
    ] = None,
    json: Json = False,
) -> None:
    """Watch a simulated experiment. It needs no hardware, files or broker."""
    from stream_eval.engine import run_loop

    running.check_speed(speed)
    if via in EMULATED_REFERENCES and speed not in (None, 1):
        raise InputError(f"Emulated devices run in real time. Leave out --speed with --via {via}.")
    if via == "replay":
        result = _replayed(_simulated(seed, duration), speed or REPLAY_SPEED, out)
    else:
        result = run_loop(_live(via, seed, duration, speed or 1.0, out))
    running.conclude(result, json, out, ())


def _simulated(seed: int, duration_s: float) -> "Dataset":
    from stream_eval.sources.simulated import Scenario, simulate

    simulation = simulate(Scenario(seed=seed, duration_s=duration_s, skin_reference=True))
    # Samples are sent when they are stamped, so a reference that is ahead would outlast the device.
    end = simulation.truth.scenario.start + duration_s
    reference = tuple(each[each.t <= end] for each in simulation.reference)
    return replace(simulation, reference=reference).dataset()


def _replayed(dataset: "Dataset", speed: float, out: Path | None) -> "Result":
    from stream_eval.api import replay_engine
    from stream_eval.datasets.dataset import ReadOptions
    from stream_eval.engine import run_loop
    from stream_eval.sinks.dashboard import Display

    engine = replay_engine(
        dataset, ReadOptions(), {}, speed=speed, sinks=[Display()], record_to=out, timelines=bool(out)
    )
    return run_loop(running.run_and_pack(engine))


async def _live(via: str, seed: int, duration_s: float, speed: float, out: Path | None) -> "Result":
    """Runs as `live` does, on simulated data that is sent over loopback, until all of it has been sent."""
    import asyncio

    from stream_eval.datasets.setup import Setup
    from stream_eval.publish.emulators.lab import Lab, emulate
    from stream_eval.publish.emulators.wearer import Wearer
    from stream_eval.publish.serving import Serving, serve_on_loopback
    from stream_eval.sources.simulated import INFO

    sending: AbstractAsyncContextManager[Lab | Serving]
    if via in EMULATED_REFERENCES:
        sending, drain_s = emulate(Wearer(duration_s, seed), [EMULATED_REFERENCES[via]]), 0.0
    else:
        sending, drain_s = serve_on_loopback(_simulated(seed, duration_s), via, speed), DRAIN_S
    async with sending as sender:
        device, *references = sender.addresses.items()
        engine = live_engine(Setup("=".join(device), dict(references)), out, info=INFO)
        engine.status.title = f"simulated, over {via}"
        playing = asyncio.create_task(sender.play())
        playing.add_done_callback(lambda task: task.get_loop().call_later(drain_s, engine.stop))
        try:
            return await running.run_and_pack(engine)
        finally:
            playing.cancel()
