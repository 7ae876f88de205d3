"""`stream-eval replay`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_eval.cli import reading, running
from stream_eval.cli.common import Json
from stream_eval.errors import InputError


def command(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="A zip, a folder, an XDF file or a WFDB record.")
    ],
    speed: Annotated[
        float | None, typer.Option(metavar="X", help="Play at X times real time, with the dashboard.")
    ] = None,
    align: running.Align = None,
    offset: running.Offset = None,
    max_lag: running.MaxLag = None,
    from_s: running.From = None,
    to_s: running.To = None,
    epoch: running.Epoch = None,
    hrv_window: running.HrvWindow = None,
    hrv_cleaning: running.HrvCleaning = None,
    notes: running.Notes = None,
    device: reading.DeviceOption = None,
    reference: reading.ReferenceOption = None,
    timezone: reading.Timezone = None,
    read: reading.Read = None,
    algorithm: running.Algorithms = None,
    predictions: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Score a table that you computed elsewhere, timed by the device's clock. Repeatable.",
        ),
    ] = None,
    require: running.Require = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write a report here: a page with a timeline, and its figures and tables."
        ),
    ] = None,
    record: Annotated[
        bool,
        typer.Option(
            "--record", help="Also save the data as release zips on one clock, under --out or recordings/."
        ),
    ] = False,
    scores_to: running.ScoresTo = None,
    allow_network: running.AllowNetwork = False,
    details: running.Details = False,
    json: Json = False,
) -> None:
    """Line up the clocks of a recording, and score the device against its reference."""
    from stream_eval.plugins.hosts import start
    from stream_eval.plugins.loader import names

    under_test = names([*(algorithm or ()), *map(str, predictions or ())])
    choices = {
        "align": align,
        "offset_s": running.offsets(offset),
        "max_lag_s": max_lag,
        "from_s": from_s,
        "to_s": to_s,
        "epoch_s": epoch,
        "hrv_window_s": hrv_window,
        "hrv_cleaning": hrv_cleaning,
        "notes": notes,
    }
    # A run of a study file is named SUBJECT/SESSION/DEVICE, from the folder that holds the file.
    files = (folder / "study.toml" for folder in dataset.parents[:3])
    if not dataset.is_file() and (study := next(filter(Path.is_file, files), None)):
        from stream_eval.requirements import parse_requirement
        from stream_eval.study.comparing import replay_run

        name, hints = dataset.relative_to(study.parent).as_posix(), reading.read_options(read=read).hints
        options = choices | {"reference": reference, "timezone": timezone, "read": hints or None}
        if result := replay_run(study, name, algorithm or (), options):
            if speed or record or predictions or scores_to:
                raise InputError("A study's run takes no --speed, --record, --predictions or --scores-to.")
            requirements = [parse_requirement(text, under_test) for text in require or ()]
            running.conclude(result, json, out, requirements, in_detail=details)
            return
    if dataset.is_dir() and len(inside := list(dataset.glob("[!.]*"))) == 1 and inside[0].suffix == ".zip":
        dataset = inside[0]  # a study names such a run after its folder
    hosts = start(algorithm or (), under_test)  # they load while the rest is being imported

    from stream_eval.api import replay_engine
    from stream_eval.requirements import parse_requirement
    from stream_eval.sinks.dashboard import Display
    from stream_eval.sinks.status_lines import ProgressBar

    running.check_speed(speed)
    requirements = [parse_requirement(text, under_test) for text in require or ()]
    if out and not speed:
        running.outlive_terminal()  # it ends by itself, and its report is wanted
    engine = replay_engine(
        dataset,
        reading.read_options(device, timezone, read, reference),
        choices,
        algorithm or (),
        predictions or (),
        hosts=hosts,
        speed=speed,
        sinks=[
            Display() if speed else ProgressBar(),
            *running.score_sinks(scores_to or (), allow_network, json),
        ],
        record_to=(out or running.RECORDINGS) if record else None,
        timelines=out is not None,
    )
    from stream_eval.engine import run_loop

    result = run_loop(running.run_and_pack(engine))
    if engine.stopped and not speed:
        raise typer.Abort
    quiet = "-" in (scores_to or ())
    running.conclude(result, json, out, requirements, quiet, details)
