"""`stream-eval demo`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_eval.cli import running
from stream_eval.cli.common import Json
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset
    from stream_eval.results import Result, RunInfo

REPLAY_SPEED = 4.0  # the whole experiment in under a minute
EMULATED_REFERENCES = {"emotibit": "amplifier", "ble": "h10"}  # by --via; the amplifier needs no extra
DRAIN_S = 1.0  # for the last samples to arrive


def command(
    via: Annotated[
        Literal["replay", "lsl", "mqtt", "udp", "emotibit", "ble"],
        typer.Option(help="Send the data over this transport, or from emulated devices, on loopback."),
    ] = "replay",
    speed: Annotated[
        float | None, typer.Option(metavar="X", help="Times real time. Default: 4, or 1 over a transport.")
    ] = None,
    duration: Annotated[float, typer.Option(metavar="S", min=20, max=86400, help="Of the experiment.")] = 180,
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Record the run under DIR, with a report.")
    ] = None,
    json: Json = False,
) -> None:
    """Watch a simulated experiment. It needs no hardware, files or broker."""
    from stream_eval.api import scored
    from stream_eval.engine import run_loop

    running.check_speed(speed)
    if via in EMULATED_REFERENCES and speed not in (None, 1):
        raise InputError(f"Emulated devices run in real time. Leave out --speed with --via {via}.")
    if via == "replay":
        result = _replayed(_simulated(seed, duration), speed or REPLAY_SPEED, out)
    elif via in EMULATED_REFERENCES:
        result = run_loop(_from_emulators(seed, duration, via, out))
    else:
        result = run_loop(_over_transport(_simulated(seed, duration), via, speed or 1.0, out))
    running.conclude(scored(result), json, out, ())


def _simulated(seed: int, duration_s: float) -> "Dataset":
    from stream_eval.sources.simulated import Scenario, simulate

    simulation = simulate(Scenario(seed=seed, duration_s=duration_s, skin_reference=True))
    # Samples are sent when they are stamped, so a reference that is ahead would outlast the device.
    end = simulation.truth.scenario.start + duration_s
    return replace(
        simulation, reference=tuple(each[each.t <= end] for each in simulation.reference)
    ).dataset()


def _replayed(dataset: "Dataset", speed: float, out: Path | None) -> "Result":
    from stream_eval.api import replay_engine
    from stream_eval.datasets.dataset import ReadOptions
    from stream_eval.engine import run_loop
    from stream_eval.sinks.dashboard import Display

    engine = replay_engine(
        dataset, ReadOptions(), {}, speed=speed, sinks=[Display()], record_to=out, timelines=bool(out)
    )
    return run_loop(running.run_and_pack(engine))


async def _over_transport(dataset: "Dataset", via: str, speed: float, out: Path | None) -> "Result":
    from stream_eval.publish.serving import serve_on_loopback

    async with serve_on_loopback(dataset, via, speed) as serving:
        return await _live(serving.addresses, serving.play, dataset.info, via, out)


async def _from_emulators(seed: int, duration_s: float, via: str, out: Path | None) -> "Result":
    from stream_eval.publish.emulators.lab import emulate
    from stream_eval.publish.emulators.wearer import Wearer
    from stream_eval.sources.simulated import INFO

    async with emulate(Wearer(duration_s, seed), [EMULATED_REFERENCES[via]]) as lab:
        return await _live(lab.addresses, lab.play, INFO, via, out, drain_s=0)


async def _live(
    addresses: Mapping[str, str],
    play: Callable[[], Awaitable[object]],
    info: "RunInfo",
    via: str,
    out: Path | None,
    drain_s: float = DRAIN_S,
) -> "Result":
    """Receives the addresses, the first of which is under test, until `play` is over."""
    import asyncio

    from stream_eval.engine import Engine
    from stream_eval.events import Settings
    from stream_eval.recording.recorder import Recorder
    from stream_eval.sinks.base import Status
    from stream_eval.sinks.dashboard import Display
    from stream_eval.sinks.dashboard.controls import Controls
    from stream_eval.sources.address import keep_logs, open_source

    settings = Settings(next(iter(addresses)))
    sources = [open_source(address, name) for name, address in addresses.items()]
    recorder = Recorder(out, settings, info) if out else None
    if recorder:
        keep_logs(sources, recorder.directory)
    status = Status(title=f"simulated, over {via}")
    engine = Engine(
        settings,
        sources,
        [Display(Controls())],
        recorder,
        live=True,
        info=info,
        status=status,
        expected=list(addresses),
        timelines=bool(out),
    )

    async def play_then_stop() -> None:
        try:
            await play()
            await asyncio.sleep(drain_s)
        finally:
            engine.stop()

    playing = asyncio.create_task(play_then_stop())
    try:
        return await running.run_and_pack(engine)
    finally:
        playing.cancel()
