"""`stream-eval compare`: many runs, pooled by subject."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json, repeatable, say
from stream_eval.errors import InputError


@dataclass
class Pooling:
    """These options are handed to `compare` by their names."""

    same_procedure: bool = option(
        "--same-procedure",
        "You vouch that all runs followed one procedure, whatever their names. Each run that names "
        "no subject then counts as a different person.",
        False,
    )
    subjects: list[str] = common.SUBJECTS
    subject_pattern: str | None = option(
        "--subject-pattern REGEX", "Find the subject in each run's name, as 'P(\\d+)' does in P07_rest."
    )
    require: list[str] = common.REQUIRE
    baseline: Path | None = option(
        "--baseline RESULTS", "Exit with status 1 if the scores are worse than in this earlier --out folder."
    )
    margin_percent: float = option(
        "--margin PERCENT", "How much worse than the baseline is still accepted.", 0.0
    )
    algorithms: list[str] = common.ALGORITHMS
    predictions: list[str] = repeatable(
        "--predictions FILE", "Score a table beside each dataset. {name} stands for the dataset's name."
    )
    workers: int = common.WORKERS
    scheduler: str | None = common.SCHEDULER


def command(
    *,
    paths: list[Path] = argument("A study file; or datasets, results and folders of them.", "PATH..."),
    out: Path | None = option("--out DIR", "Write the report here, and keep what was read in DIR.cache."),
    init: bool = option("--init", "Draft a study file for the folder, and score nothing.", False),
    example: bool = option(
        "--example", "Write a simulated study into a new folder, and score nothing.", False
    ),
    pooling: Pooling,
    scoring: common.Scoring,
    reading: common.Reading,
    reference: str | None = common.REFERENCE,
    json: bool = common.JSON,
) -> None:
    """Score many runs and pool them by subject: a study, or a gate for an algorithm.

    Start with --example or --init. Each procedure is pooled by itself.
    """
    if init or example:
        if len(paths) > 1 or (init and example):
            raise InputError("Give one folder, and either --init or --example.")
        _start(paths[0], example, json)
        return

    from stream_eval.heap import use_one_heap
    from stream_eval.study.comparing import compare
    from stream_eval.study.workers import progress_bar

    use_one_heap()
    options = vars(pooling) | scoring.choices() | vars(reading)
    options |= {"read": reading.options().hints, "reference": reference}
    with progress_bar() as progress:
        study = compare(paths, cache=out, pages=bool(out), progress=progress, **options)
    # The files come first, since printing can fail or block.
    try:
        page = out and study.report(out)
    finally:
        if json:
            print_json(study.document())
        else:
            with common.console_on(sys.stdout) as console:
                study.show(console)
    if page:
        say(f"Report: {page}")
    for line in study.gate_lines:
        say(line)
    if study.unmet:
        raise SystemExit(1)


def _start(folder: Path, example: bool, json: bool) -> None:
    from stream_eval.study.draft import write_draft
    from stream_eval.study.example import write_example

    file, questions = (write_example(folder), []) if example else write_draft(folder)
    if json:
        print_json({"file": str(file), "questions": questions})
    say(f"Wrote {file}." + " It leaves this open:" * bool(questions))
    for question in questions:
        say(f"- {question}")
    say(f"Next: stream-eval compare {shlex.quote(str(file))} --out results")
