"""`stream-eval live`: the options, the search for devices, and the engine of a live run."""

import signal
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_eval.cli import common, running
from stream_eval.cli.common import option, say
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.datasets.procedures import Procedure
    from stream_eval.datasets.setup import Setup
    from stream_eval.engine import Engine
    from stream_eval.results import RunInfo
    from stream_eval.sources.lsl.discover import Choice


@dataclass
class Given:
    """These options replace those of the same names in a run file's `Setup`."""

    device: str | None = option(
        "--device [NAME=]SOURCE", "The device under test. Default: the EmotiBit found on LSL."
    )
    references: list[str] = option(
        "--reference NAME=SOURCE", "A ground-truth device. Repeatable, also with one NAME.", ()
    )
    procedure: str | None = option(
        "--procedure NAME_vX.Y.Z", "Check the signals, then lead through this procedure's steps."
    )
    subject: str | None = option("--subject ID", "Who is wearing the devices.")
    session: str | None = option("--session ID", "Which of their sessions this is.")
    duration: float | None = option("--duration S", "Stop after this many seconds.")
    out: str | None = option(
        "--out DIR", "Put the run's folder, with its zips and report, under DIR. Default: recordings/."
    )
    simulated: bool | None = option("--simulated", "Label the run as simulated data.")
    timezone: str | None = option("--timezone ZONE", "The Oscilloscope's time zone. Default: this one.")
    algorithms: list[str] = common.ALGORITHMS
    require: list[str] = common.REQUIRE
    scores_to: list[str] = common.SCORES_TO


def command(
    *,
    given: Given,
    config: Path | None = option(
        "--config run.toml", "A run file with any of these options, which override it."
    ),
    scoring: common.LiveScoring,
    allow_network: bool = common.ALLOW_NETWORK,
    json: bool = common.JSON,
) -> None:
    """Score and record an experiment. With no --device, find the devices on LSL.

    A SOURCE is emotibit://IP, ble://NAME, brainflow://cyton?port=PORT&ecg=0, lsl://NAME?ecg=0,
    lsl://?source_id=ID, mqtt://HOST/TOPIC/# or udp://127.0.0.1:12346.
    """
    from msgspec.structs import replace

    from stream_eval.datasets.procedures import load_procedure
    from stream_eval.datasets.setup import Setup, named_sources, read_setup
    from stream_eval.engine import run_loop
    from stream_eval.network import liblsl
    from stream_eval.plugins.loader import names
    from stream_eval.requirements import parse_requirement

    options = vars(given) | {"references": named_sources(given.references)}
    options |= {name.removesuffix("_s"): value for name, value in scoring.choices().items()}
    options = {name: value for name, value in options.items() if value not in (None, [], {})}
    setup = replace(read_setup(config) if config else Setup(), **options)
    requirements = [parse_requirement(text, names(setup.algorithms)) for text in setup.require]
    loaded = load_procedure(setup.procedure) if setup.procedure else None
    with liblsl.quiet():
        setup = setup if setup.device else _discover(setup)
        engine = live_engine(setup, Path(setup.out or running.RECORDINGS), loaded, allow_network, json)
        result = run_loop(running.run_and_pack(engine))
    report_to = engine.recorder.directory if engine.recorder else None
    running.conclude(result, json, report_to, requirements, quiet="-" in setup.scores_to)


def _discover(setup: "Setup") -> "Setup":
    """The references that the user gave stand, so then only the device is sought."""
    from msgspec.structs import replace

    from stream_eval.datasets.setup import named_references
    from stream_eval.sources.lsl.discover import Choice, choose, survey

    say("No --device was given, so looking for streams on LSL...")
    try:
        question, choices = choose(survey())
    except InputError as error:
        raise InputError(f"{error}\nFor a device that is not on LSL, give --device. See --help.") from None
    if setup.references:
        devices = dict.fromkeys(each.device for each in choices)
        choices = [Choice(device, named_references(setup.references)) for device in devices]
        question = question if len(choices) > 1 else ""
    choice = _asked(question, choices) if question else choices[0]
    say(f"Running: {choice.command}")
    if choice.unused:
        say(f"Left out: {', '.join(choice.unused)}")
    return replace(setup, device=choice.device, references=dict(choice.references))


def _asked(question: str, choices: "list[Choice]") -> "Choice":
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("\n  ".join([question, *(each.command for each in choices)]))
    say(question)
    for number, each in enumerate(choices, 1):
        say(f"  {number}. {each.command}")
    # Importing polars makes a read outlast Ctrl-C. Setting the handler anew undoes that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while not 1 <= (picked := click.prompt("Number to run", type=int, err=True)) <= len(choices):
        say(f"Choose 1 to {len(choices)}.")
    return choices[int(picked) - 1]


def live_engine(
    setup: "Setup",
    folder: Path | None,
    procedure: "Procedure | None" = None,
    allow_network: bool = False,
    json: bool = False,
    info: "RunInfo | None" = None,
) -> "Engine":
    """Everything that can be found wrong is found before the run's folder is made under `folder`."""
    import time

    from stream_eval.api import chosen
    from stream_eval.datasets.contents import zone_named
    from stream_eval.engine import Engine
    from stream_eval.events import Notice, Settings
    from stream_eval.recording.pack import unrecovered
    from stream_eval.recording.recorder import Recorder
    from stream_eval.reports.wording import joined
    from stream_eval.results import RunInfo
    from stream_eval.sinks.base import Sink, Status
    from stream_eval.sinks.dashboard import Display
    from stream_eval.sinks.dashboard.controls import Controls
    from stream_eval.sinks.procedure import Guide
    from stream_eval.sources.address import keep_logs, open_sources

    if setup.duration is not None and not setup.duration > 0:
        raise InputError("--duration is a positive number of seconds.")
    addresses, zone = setup.addresses(), zone_named(setup.timezone or None)
    choices = {each.name: getattr(setup, each.name.removesuffix("_s")) for each in fields(common.LiveScoring)}
    device, *references = addresses
    settings = chosen(Settings(device), choices, references)
    sources = open_sources(addresses, zone)
    guide = Guide(procedure) if procedure else None
    # The display comes first, since it finds out whether the guide can wait for a key.
    sinks: list[Sink] = [Display(Controls(guide, settings.notes == "auto")), *([guide] if guide else [])]
    sinks += running.score_sinks(setup.scores_to, allow_network, json)
    info = info or RunInfo(
        procedure=procedure.name if procedure else "",
        version=procedure.version if procedure else "",
        subject=setup.subject,
        session=setup.session,
        simulated=setup.simulated or any(source.simulated for source in sources),
        zone=setup.timezone or time.strftime("UTC%z"),
    )
    who = (info.subject and f"subject {info.subject}", info.session and f"session {info.session}")
    status = Status(title=joined("simulated" if info.simulated else "", info.procedure, *who))
    engine = Engine(
        settings,
        sources,
        sinks,
        live=True,
        algorithms=setup.algorithms,
        info=info,
        status=status,
        duration_s=setup.duration,
        expected=list(addresses),
        timelines=bool(folder),
    )
    if not folder:
        return engine
    for run in unrecovered(folder):
        message = f'An earlier run was interrupted and is not packed yet. Run: stream-eval recover "{run}"'
        engine.reminders.append(Notice(message, "warning", code="run-unpacked"))
        say(message)
    engine.recorder = Recorder(folder, engine.settings, info)
    keep_logs(sources, engine.recorder.directory)
    return engine
