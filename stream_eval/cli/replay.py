"""`stream-eval replay`."""

from pathlib import Path

import click

from stream_eval.cli import common, running
from stream_eval.cli.common import argument, option, repeatable
from stream_eval.errors import InputError


def command(
    *,
    dataset: Path = argument("A zip, a folder, an XDF file or a WFDB record.", "DATASET"),
    speed: float | None = option("--speed X", "Play at X times real time, with the dashboard."),
    scoring: common.Scoring,
    reading: common.Reading,
    reference: str | None = common.REFERENCE,
    algorithm: list[str] = common.ALGORITHMS,
    predictions: list[Path] = repeatable(
        "--predictions FILE", "Score a table that you computed elsewhere, timed by the device's clock."
    ),
    require: list[str] = common.REQUIRE,
    out: Path | None = option(
        "--out DIR", "Write a report here: a page with a timeline, and its figures and tables."
    ),
    record: bool = option(
        "--record", "Also save the data as release zips on one clock, under --out or recordings/.", False
    ),
    scores_to: list[str] = common.SCORES_TO,
    allow_network: bool = common.ALLOW_NETWORK,
    details: bool = option(
        "--details", "Show all that is known of each score, and the scores of each step.", False
    ),
    json: bool = common.JSON,
) -> None:
    """Line up the clocks of a recording, and score the device against its reference."""
    from stream_eval.heap import use_one_heap
    from stream_eval.plugins.hosts import start
    from stream_eval.plugins.loader import names

    use_one_heap()
    under_test, choices = names([*algorithm, *map(str, predictions)]), scoring.choices()
    # A run of a study file is named SUBJECT/SESSION/DEVICE, from the folder that holds the file.
    files = (folder / "study.toml" for folder in dataset.parents[:3])
    if not dataset.is_file() and (study := next(filter(Path.is_file, files), None)):
        from stream_eval.requirements import parse_requirement
        from stream_eval.study.comparing import replay_run

        name, hints = dataset.relative_to(study.parent).as_posix(), reading.options().hints
        options = choices | {"reference": reference, "timezone": reading.timezone, "read": hints or None}
        if result := replay_run(study, name, algorithm, options):
            if speed or record or predictions or scores_to:
                raise InputError("A study's run takes no --speed, --record, --predictions or --scores-to.")
            requirements = [parse_requirement(text, under_test) for text in require]
            running.conclude(result, json, out, requirements, in_detail=details)
            return
    if dataset.is_dir() and len(inside := list(dataset.glob("[!.]*"))) == 1 and inside[0].suffix == ".zip":
        dataset = inside[0]  # a study names such a run after its folder
    hosts = start(algorithm, under_test)  # they load while the rest is being imported

    from stream_eval.api import replay_engine
    from stream_eval.requirements import parse_requirement
    from stream_eval.sinks.dashboard import Display
    from stream_eval.sinks.status_lines import ProgressBar

    running.check_speed(speed)
    requirements = [parse_requirement(text, under_test) for text in require]
    if out and not speed:
        running.outlive_terminal()  # it ends by itself, and its report is wanted
    engine = replay_engine(
        dataset,
        reading.options(reference=reference),
        choices,
        algorithm,
        predictions,
        hosts=hosts,
        speed=speed,
        sinks=[Display() if speed else ProgressBar(), *running.score_sinks(scores_to, allow_network, json)],
        record_to=(out or running.RECORDINGS) if record else None,
        timelines=out is not None,
    )
    from stream_eval.engine import run_loop

    result = run_loop(running.run_and_pack(engine))
    if engine.stopped and not speed:
        raise click.Abort
    running.conclude(result, json, out, requirements, "-" in scores_to, details)
