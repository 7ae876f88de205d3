"""`stream-eval bench`: many solvers on many datasets."""

from dataclasses import dataclass
from pathlib import Path

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json, repeatable
from stream_eval.errors import InputError


@dataclass
class Planning:
    """These options are handed to `bench.plan.Plan` by their names."""

    datasets: list[str] = repeatable("--dataset -d PATTERN", "Keep datasets whose path holds this.")
    evaluations: list[str] = repeatable(
        "--evaluation -e NAME", "intra-session (default), inter-session, inter-subject or all."
    )
    repetitions: int = option(
        "--n-repetitions -r", "Evaluate classifiers this often, each time with the next seed.", 1
    )
    folds: int = option("--folds", "Folds of intra-session.", 5)
    seed: int = option("--seed", "The seed of splits, solvers and shuffling.", 0)
    shuffle_labels: bool = option("--shuffle-labels", "A control: this should score at chance.", False)
    paradigm: str | None = option("--paradigm NAME", "p300 or left-right. Default: by the markers.")
    window_s: tuple[float, float] | None = option(
        "--window START END", "A trial, in seconds from its marker."
    )
    band_hz: tuple[float, float] | None = option("--band LOW HIGH", "The band, in Hz.")
    classes: str = option("--classes MARKER=CLASS,...", "As in 1=left,2=right.", "")
    channels: str = option("--channels NAME,...", "EEG channels. Default: all.", "")
    workers: int = common.WORKERS
    scheduler: str | None = common.SCHEDULER
    out: Path | None = option("--out DIR", "Write rows, summary and plot here, and resume from here.")
    save: Path | None = option(
        "--save FILE.model",
        "Train the solver on all trials and save it for --algorithm. Loading a model runs code: "
        "load only your own.",
    )


def command(
    *,
    path: Path = argument("A folder with datasets in or under it."),
    solvers: list[str] = option(
        "--solver --algorithm -s NAME",
        "dummy, lda, mdm, csp-lda, tangent-svm, device, or file.py:name for your own classifier or "
        "algorithm. Repeatable. Default: all five classifiers for EEG, otherwise device.",
        (),
    ),
    plan: Planning,
    reading: common.Reading,
    aligning: common.Aligning,
    json: bool = common.JSON,
) -> None:
    """Evaluate EEG classifiers, or heart-rate and SpO2 algorithms, on many datasets."""
    from stream_eval.bench.plan import EVALUATIONS
    from stream_eval.bench.report import show, warn
    from stream_eval.bench.run import benchmark
    from stream_eval.study.workers import progress_bar

    chosen = [name.lower() for name in plan.evaluations or EVALUATIONS[:1]]
    parsed = {
        "evaluations": EVALUATIONS if "all" in chosen else chosen,
        "paradigm": plan.paradigm and plan.paradigm.lower(),
        "classes": _class_map(plan.classes),
        "channels": _items(plan.channels),
        "read": reading.options(),
    }
    with progress_bar() as progress:
        report = benchmark(path, solvers, progress=progress, **vars(plan) | parsed | aligning.choices())
    warn(report)
    if all(row["error"] for row in report.rows):
        raise InputError(f"Nothing in {path} could be scored. The lines above say why.")
    (print_json if json else show)(report)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _class_map(text: str) -> dict[str, str]:
    pairs = [[part.strip() for part in item.split("=")] for item in _items(text)]
    classes = {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and all(pair)}
    if len(classes) < len(pairs):
        raise InputError(f"--classes {text} must give each marker one class, as in 1=left,2=right.")
    return classes
