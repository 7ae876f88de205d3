"""`stream-eval demo`: a simulated experiment, replayed or sent over loopback."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from stream_eval.cli import common, running
from stream_eval.cli.common import option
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
    via: Literal["replay", "lsl", "mqtt", "udp", "emotibit", "ble"] = option(
        "--via", "Send the data over this transport, or from emulated devices, on loopback.", "replay"
    ),
    speed: float | None = option("--speed X", "Times real time. Default: 4, or 1 over a transport."),
    duration: float = option("--duration S", "The experiment's length.", 180, min=20, max=86400),
    seed: int = option("--seed", "The simulation's seed.", 0, min=0),
    out: Path | None = option("--out DIR", "Record the run under DIR, with a report."),
    json: bool = common.JSON,
) -> None:
    """Watch a simulated experiment. It needs no hardware, files or broker."""
    from stream_eval.api import replay_engine
    from stream_eval.datasets.dataset import ReadOptions
    from stream_eval.engine import run_loop
    from stream_eval.sinks.dashboard import Display

    running.check_speed(speed)
    if via in EMULATED_REFERENCES and speed not in (None, 1):
        raise InputError(f"Emulated devices run in real time. Leave out --speed with --via {via}.")
    if via == "replay":
        dataset, speed = _simulated(seed, duration), speed or REPLAY_SPEED
        engine = replay_engine(
            dataset, ReadOptions(), {}, speed=speed, sinks=[Display()], record_to=out, timelines=bool(out)
        )
        result = run_loop(running.run_and_pack(engine))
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
