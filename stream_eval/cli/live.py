"""`stream-eval live`."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_eval.cli import running
from stream_eval.cli.common import Json
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.datasets.procedures import Procedure
    from stream_eval.datasets.setup import Setup
    from stream_eval.engine import Engine
    from stream_eval.results import RunInfo
    from stream_eval.sources.lsl.discover import Ambiguous, Choice


def command(
    device: Annotated[
        str | None,
        typer.Option(
            metavar="[NAME=]SOURCE", help="The device under test. Default: the EmotiBit found on LSL."
        ),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SOURCE", help="A ground-truth device. Repeatable, also with one NAME."),
    ] = None,
    procedure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_vX.Y.Z", help="Check the signals, then lead through this procedure's steps."
        ),
    ] = None,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="Who is wearing the devices.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Which of their sessions this is.")
    ] = None,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Stop after this many seconds.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Put the run's folder, with its zips and report, under DIR. Default: recordings/.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="run.toml", help="A run file with any of these options, which override it."),
    ] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Label the run as simulated data.")] = False,
    align: running.Align = None,
    offset: running.Offset = None,
    max_lag: running.MaxLag = None,
    epoch: running.Epoch = None,
    notes: running.Notes = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The Oscilloscope's time zone. Default: this one.")
    ] = None,
    algorithm: running.Algorithms = None,
    require: running.Require = None,
    scores_to: running.ScoresTo = None,
    allow_network: running.AllowNetwork = False,
    json: Json = False,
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

    given = {
        "device": device, "references": reference and named_sources(reference), "procedure": procedure,
        "subject": subject, "session": session, "duration": duration, "out": out and str(out), "align": align,
        "offset": running.offsets(offset), "max_lag": max_lag, "notes": notes, "timezone": timezone,
        "algorithms": algorithm, "require": require, "scores_to": scores_to, "simulated": simulated or None,
        "epoch": epoch,
    }  # fmt: skip
    setup = replace(
        read_setup(config) if config else Setup(), **{k: v for k, v in given.items() if v is not None}
    )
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
    from stream_eval.sources.lsl.discover import Ambiguous, Choice, choose, survey

    running.say("No --device was given, so looking for streams on LSL...")
    try:
        question, choices = "", [choose(survey())]
    except Ambiguous as doubt:
        question, choices = doubt.question, list(doubt.choices)
    except InputError as error:
        raise InputError(f"{error}\nFor a device that is not on LSL, give --device. See --help.") from None
    if setup.references:
        devices = dict.fromkeys(each.device for each in choices)
        choices = [Choice(device, named_references(setup.references)) for device in devices]
        question = question if len(choices) > 1 else ""
    choice = _asked(Ambiguous(question, choices)) if question else choices[0]
    running.say(f"Running: {choice.command}")
    if choice.unused:
        running.say(f"Left out: {', '.join(choice.unused)}")
    return replace(setup, device=choice.device, references=dict(choice.references))


def _asked(doubt: "Ambiguous") -> "Choice":
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise doubt
    running.say(doubt.question)
    for number, each in enumerate(doubt.choices, 1):
        running.say(f"  {number}. {each.command}")
    # Importing polars makes a read outlast Ctrl-C. Setting the handler anew undoes that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while not 1 <= (picked := typer.prompt("Number to run", type=int, err=True)) <= len(doubt.choices):
        running.say(f"Choose 1 to {len(doubt.choices)}.")
    return doubt.choices[int(picked) - 1]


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
    choices = {
        "align": setup.align,
        "offset_s": setup.offset,
        "max_lag_s": setup.max_lag,
        "notes": setup.notes,
        "epoch_s": setup.epoch,
    }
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
        simulated=setup.simulated or any(getattr(source, "simulated", False) for source in sources),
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
        running.say(message)
    engine.recorder = Recorder(folder, engine.settings, info)
    keep_logs(sources, engine.recorder.directory)
    return engine
