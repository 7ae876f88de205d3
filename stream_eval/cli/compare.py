"""`stream-eval compare`: many runs, pooled by subject."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_eval.cli import reading, running
from stream_eval.cli.common import Json, print_json
from stream_eval.errors import InputError

if TYPE_CHECKING:
    from stream_eval.study.result import Study

Subjects = Annotated[
    list[str] | None,
    typer.Option(
        "--subject",
        metavar="ID",
        help="Who was recorded: once for each path or for each run, in their order.",
    ),
]
Jobs = Annotated[int, typer.Option("--n-jobs", "-j", metavar="N", help="Processes; -1 for one on each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="A study file; or datasets, results and folders of them."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report here, and keep what was read in DIR.cache."),
    ] = None,
    init: Annotated[
        bool, typer.Option("--init", help="Draft a study file for the folder, and score nothing.")
    ] = False,
    example: Annotated[
        bool, typer.Option("--example", help="Write a simulated study into a new folder, and score nothing.")
    ] = False,
    same_procedure: Annotated[
        bool,
        typer.Option(
            "--same-procedure",
            help="You vouch that all runs followed one procedure, whatever their names. Each run that names "
            "no subject then counts as a different person.",
        ),
    ] = False,
    subjects: Subjects = None,
    subject_pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help="Find the subject in each run's name, as 'P(\\d+)' does in P07_rest."
        ),
    ] = None,
    require: running.Require = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="RESULTS",
            help="Exit with status 1 if the scores are worse than in this earlier --out folder.",
        ),
    ] = None,
    margin: Annotated[
        float, typer.Option(metavar="PERCENT", help="How much worse than the baseline is still accepted.")
    ] = 0.0,
    algorithm: running.Algorithms = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Score a table beside each dataset. {name} stands for the dataset's name. Repeatable.",
        ),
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
    workers: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Score many runs and pool them by subject: a study, or a gate for an algorithm.

    Start with --example or --init. Each procedure is pooled by itself.
    """
    if init or example:
        if len(paths) > 1 or (init and example):
            raise InputError("Give one folder, and either --init or --example.")
        _start(paths[0], example, as_json)
        return

    from stream_eval.study.comparing import compare
    from stream_eval.study.workers import progress_bar, use_one_heap

    use_one_heap()
    with progress_bar() as progress:
        study = compare(
            paths,
            algorithms=algorithm or (),
            predictions=predictions or (),
            subjects=subjects or (),
            subject_pattern=subject_pattern,
            same_procedure=same_procedure,
            require=require or (),
            baseline=baseline,
            margin_percent=margin,
            cache=out,
            pages=out is not None,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            align=align,
            offset_s=running.offsets(offset),
            max_lag_s=max_lag,
            from_s=from_s,
            to_s=to_s,
            epoch_s=epoch,
            hrv_window_s=hrv_window,
            hrv_cleaning=hrv_cleaning,
            notes=notes,
            device=device,
            reference=reference,
            timezone=timezone,
            read=reading.read_options(read=read).hints,
        )
    # The files come first, since printing can fail or block.
    try:
        page = out and study.report(out)
    finally:
        _show(study, as_json)
    if page:
        running.say(f"Report: {page}")
    for line in study.gate_lines:
        running.say(line)
    if study.unmet:
        raise typer.Exit(1)


def _start(folder: Path, example: bool, as_json: bool) -> None:
    from stream_eval.study.draft import write_draft
    from stream_eval.study.example import write_example

    file, questions = (write_example(folder), []) if example else write_draft(folder)
    if as_json:
        print_json({"file": str(file), "questions": questions})
    running.say(f"Wrote {file}." + " It leaves this open:" * bool(questions))
    for question in questions:
        running.say(f"- {question}")
    running.say(f"Next: stream-eval compare {shlex.quote(str(file))} --out results")


def _show(study: "Study", as_json: bool) -> None:
    if as_json:
        with running.unless_closed(sys.stdout):
            print_json(study.document())
    else:
        from stream_eval.study.report.terminal import print_study

        with running.console_on(sys.stdout) as console:
            print_study(study, console)
