"""`stream-eval bench`: many solvers on many datasets."""

from pathlib import Path
from typing import Annotated

import typer

from stream_eval.cli import running
from stream_eval.cli.common import Json, print_json
from stream_eval.cli.compare import Jobs, Scheduler
from stream_eval.cli.reading import DeviceOption, Read, Timezone, read_options
from stream_eval.errors import InputError


def command(
    path: Annotated[Path, typer.Argument(help="A folder with datasets in or under it.")],
    solvers: Annotated[
        list[str] | None,
        typer.Option(
            "--solver",
            "--algorithm",
            "-s",
            metavar="NAME",
            help="dummy, lda, mdm, csp-lda, tangent-svm, device, or file.py:name for your own classifier or "
            "algorithm. Repeatable. Default: all five classifiers for EEG, otherwise device.",
        ),
    ] = None,
    datasets: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset", "-d", metavar="PATTERN", help="Keep datasets whose path holds this. Repeatable."
        ),
    ] = None,
    evaluations: Annotated[
        list[str] | None,
        typer.Option(
            "--evaluation",
            "-e",
            metavar="NAME",
            help="intra-session (default), inter-session, inter-subject or all. Repeatable.",
        ),
    ] = None,
    repetitions: Annotated[
        int,
        typer.Option(
            "--n-repetitions", "-r", help="Evaluate classifiers this often, each time with the next seed."
        ),
    ] = 1,
    folds: Annotated[int, typer.Option(help="Folds of intra-session.")] = 5,
    seed: Annotated[int, typer.Option(help="The seed of splits, solvers and shuffling.")] = 0,
    shuffle_labels: Annotated[
        bool, typer.Option("--shuffle-labels", help="A control: this should score at chance.")
    ] = False,
    paradigm: Annotated[
        str | None, typer.Option(metavar="NAME", help="p300 or left-right. Default: by the markers.")
    ] = None,
    window: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="START END", help="A trial, in seconds from its marker."),
    ] = None,
    band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The band, in Hz.")
    ] = None,
    classes: Annotated[str, typer.Option(metavar="MARKER=CLASS,...", help="As in 1=left,2=right.")] = "",
    channels: Annotated[str, typer.Option(metavar="NAME,...", help="EEG channels. Default: all.")] = "",
    device: DeviceOption = None,
    timezone: Timezone = None,
    read: Read = None,
    align: running.Align = None,
    offset: running.Offset = None,
    workers: Jobs = -1,
    scheduler: Scheduler = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write rows, summary and plot here, and resume from here."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.model",
            help="Train the solver on all trials and save it for --algorithm. Loading a model runs code: "
            "load only your own.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Evaluate EEG classifiers, or heart-rate and SpO2 algorithms, on many datasets."""
    from stream_eval.bench.display import show, warn
    from stream_eval.bench.plan import EVALUATIONS
    from stream_eval.bench.run import benchmark
    from stream_eval.study.workers import progress_bar

    chosen = [name.lower() for name in evaluations or EVALUATIONS[:1]]
    with progress_bar() as progress:
        report = benchmark(
            path,
            solvers or (),
            progress=progress,
            datasets=datasets or (),
            evaluations=EVALUATIONS if "all" in chosen else chosen,
            repetitions=repetitions,
            folds=folds,
            seed=seed,
            shuffle_labels=shuffle_labels,
            paradigm=paradigm and paradigm.lower(),
            window_s=window,
            band_hz=band,
            classes=_class_map(classes),
            channels=_items(channels),
            read=read_options(device, timezone, read),
            align=align,
            offset_s=running.offsets(offset),
            workers=workers,
            scheduler=scheduler,
            out=out,
            save=save,
        )
    warn(report)
    if all(row["error"] for row in report.rows):
        raise InputError(f"Nothing in {path} could be scored. The lines above say why.")
    (print_json if as_json else show)(report)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _class_map(text: str) -> dict[str, str]:
    pairs = [[part.strip() for part in item.split("=")] for item in _items(text)]
    if any(len(pair) != 2 or not all(pair) for pair in pairs) or len({pair[0] for pair in pairs}) < len(
        pairs
    ):
        raise InputError(f"--classes {text} must give each marker one class, as in 1=left,2=right.")
    return {pair[0]: pair[1] for pair in pairs}
