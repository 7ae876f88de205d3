"""What a result looks like in a notebook."""

import io
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from stream_eval.errors import InputError
from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TEXT_COLUMNS = 80


def as_html(result: Result) -> str:
    from stream_eval.reports.html.markup import text
    from stream_eval.reports.html.page import opening, overview

    pairings = (text("h4", f"{p.device} against {p.reference}") + overview(p) for p in result.pairings)
    return "".join([*opening(result), *pairings])


def as_text(result: Result) -> str:
    from rich.console import Console

    from stream_eval.reports.scorecard import print_scorecard

    file = io.StringIO()
    print_scorecard(result, Console(file=file, width=TEXT_COLUMNS, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def report(result: Result, folder: str | PathLike[str]) -> Path:
    from stream_eval.reports.html.run import write_report

    return write_report(result, folder)[0]


def plot(result: Result, quantity: str | None, reference: str | None, axes: "Axes | None") -> "Axes":
    from stream_eval.reports import figures
    from stream_eval.reports.pictures import draw_curves

    choices = [(pairing, *each) for pairing in result.pairings for each in epochs.curves(pairing).items()]
    fitting = [
        each for each in choices if quantity in (None, each[1]) and reference in (None, each[0].reference)
    ]
    if not fitting:
        known = ", ".join(f"{name} against {pairing.reference}" for pairing, name, _ in choices)
        raise InputError(f"There is no such curve to plot. This result has: {known or 'none'}.")
    with figures.styled():
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(figsize=figures.WIDE, layout="constrained").add_subplot()
        draw_curves(axes, result, *fitting[0])
        if result.run.simulated:
            axes.set_title(w.SIMULATED.lower(), loc="right")
    return axes
