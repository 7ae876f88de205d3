"""`stream-eval score`: two columns of two files, as EmotiBit's scorer.py takes them."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from stream_eval.cli import common
from stream_eval.cli.common import option, print_json, say
from stream_eval.errors import InputError
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.events import Floats
    from stream_eval.reports.figures import AxisNames
    from stream_eval.scorers.held import HeldScore

FIGURES = ("resampled", "scatter", "mean-diff")


def command(
    file_one: Path = option("-f1 --file_one FILE", "The source under test.", ...),
    timestamp_one: str = option("-t1 --timestamp_one COL", "Its time column.", ...),
    data_one: str = option("-d1 --data_one COL", "Its value column.", ...),
    file_two: Path = option("-f2 --file_two FILE", "The reference.", ...),
    timestamp_two: str = option("-t2 --timestamp_two COL", "Its time column.", ...),
    data_two: str = option("-d2 --data_two COL", "Its value column.", ...),
    frequency: float = option("-f --frequency HZ", "Rate of the common grid.", ...),
    output: str = option("-o --output BASE", "Start of the figures' names.", ...),
    name_one: str = option("-n1 --name_one", "Source one, in figures.", "Source One"),
    name_two: str = option("-n2 --name_two", "Source two, in figures.", "Source Two"),
    data_label: str = option("-l --data_label", "The quantity, in figures.", "Data"),
    timezone: str | None = common.TIMEZONE,
    read: list[str] = common.READ,
    json: bool = common.JSON,
) -> None:
    """Score one column against another, in place of EmotiBit's scorer.py.

    The files must come from one run and share a clock: nothing is aligned. Writes BASE_resampled.png,
    BASE_scatter.png and BASE_mean-diff.png; earlier figures of those names are kept under numbered ones.
    """
    import msgspec

    from stream_eval.datasets.contents import zone_named
    from stream_eval.datasets.dataset import answers
    from stream_eval.datasets.procedures import require_same_run
    from stream_eval.formats.base import Context
    from stream_eval.formats.table.streams import read_columns
    from stream_eval.reports.figures import AxisNames
    from stream_eval.scorers import held

    if not frequency > 0:
        raise InputError(f"--frequency is {frequency:g}. Give a rate above 0 Hz, such as 100.")
    require_same_run(file_one, file_two)
    context, hints = Context(zone_named(timezone)), answers(read)
    sources, warnings = [], []
    for path, time, value in ((file_one, timestamp_one, data_one), (file_two, timestamp_two, data_two)):
        t, v, skipped = read_columns(path, time, value, context.answering(hints, path.as_posix()))
        sources.append(held.NamedValues(str(path), t, v))
        warnings += skipped
    one, two = sources
    grid, first, second = held.resample(one, two, frequency)
    score = held.score_held(first, second)
    warnings += [
        f"{each.name} has no samples for {silent_s:.0f} s of the overlap. A held value was scored there."
        for each in (one, two)
        if (silent_s := held.dropout_s(each, grid[0], grid[-1]))
    ]
    paths = [Path(f"{output}_{name}.png") for name in FIGURES]
    pictures = _draw(AxisNames(name_one, name_two, data_label), grid, first, second, score)
    for path, png in zip(paths, pictures, strict=True):
        warnings += _save(path, png)
    for warning in warnings:
        say(f"Warning: {warning}")
    if json:
        print_json(msgspec.structs.asdict(score) | {"figures": list(map(str, paths)), "warnings": warnings})
        return
    print(printable(f"{name_one} against {name_two}: {score.n:,} points at {frequency:g} Hz"))
    for name in ("slope", "intercept", "r", "rho", "tau", "p", "std_err", "mae", "rmse", "bias"):
        value = getattr(score, name)
        print(f"  {name:<10} {'undefined: a source is constant' if value is None else format(value, '.6g')}")
    print("p and std_err count every grid point as independent, so they are far too small to quote.")
    print(printable(f"Wrote {', '.join(map(str, paths))}"))


def _draw(
    names: "AxisNames", grid: "Floats", one: "Floats", two: "Floats", score: "HeldScore"
) -> list[bytes]:
    import numpy as np

    from stream_eval.reports import figures
    from stream_eval.reports.epochs import Rows
    from stream_eval.reports.figures import Cloud, PairedValues, bland_altman, scatter
    from stream_eval.reports.wording import number

    # Held values repeat, so only the changes need drawing.
    changes = np.flatnonzero(np.append(True, (one[1:] != one[:-1]) | (two[1:] != two[:-1])))
    one, two, title = one[changes], two[changes], names.quantity
    line = None if score.slope is None or score.intercept is None else (score.slope, score.intercept)
    note = "\n".join(f"{name} {number(getattr(score, name), '.4f')}" for name in ("r", "rho", "tau"))
    values = PairedValues(names.device, names.reference, [Cloud(one, two)])
    rows = Rows(np.append(grid[changes], grid[-1]), one, two, np.full(len(one), "", object))
    return [
        figures.curves(title, names, rows, grid[0]),
        scatter(title, values, note, line),
        bland_altman(title, values, score.bias, score.limits),
    ]


def _save(path: Path, png: bytes) -> list[str]:
    """Scripts expect the new figure under this name, so it is the old one that moves."""
    from stream_eval.reports.files import free_name

    warnings = []
    if path.is_file():
        if path.read_bytes() == png:
            return []
        kept = path.rename(free_name(path.with_suffix(f".{number}.png") for number in count(1)))
        warnings.append(f"{path} was there already, and is kept as {kept}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(png)
    return warnings
