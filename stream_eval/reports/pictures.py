"""Which figures a run's report has. Importing this loads matplotlib."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from stream_eval.errors import InputError
from stream_eval.reports import epochs, figures
from stream_eval.reports import wording as w
from stream_eval.reports.figures import Cloud, PairedValues, bland_altman, scatter
from stream_eval.reports.html.markup import Picture
from stream_eval.results import AgreementScore, LabelScore, Pairing, Result, Sides
from stream_eval.text import file_name

ALIGNMENT = ""  # in place of a quantity
# The figure of `Step.figures` that shows each quantity's change from step to step.
_STEP_FIGURE = {"rmssd": "rmssd", "eda": "eda", "scr": "scr_rate"}


def pictures(result: Result, pairing: Pairing) -> dict[str, list[Picture]]:
    """Gives the figures by quantity."""
    # A figure travels without its page, so it carries the caveats itself.
    caveat = w.joined(
        "simulated data" if result.run.simulated else None,
        "clocks not aligned" if w.never_locked(pairing.alignment) else None,
    )
    found = {quantity: list(_of_quantity(result, pairing, quantity, caveat)) for quantity in pairing.scores}
    if len(pairing.alignment.track) > 1 and pairing.alignment.state != "off":
        origin = epochs.origin(result, pairing)
        png = figures.alignment_history(w.joined("Clock offset", caveat), pairing.alignment, origin)
        caption = "The reference's clock minus the device's, through the run."
        found[ALIGNMENT] = [Picture("alignment.png", caption, png, wide=True)]
    return found


def _of_quantity(result: Result, pairing: Pairing, quantity: str, caveat: str) -> Iterator[Picture]:
    score, stem, names = pairing.scores[quantity], file_name(quantity), _names(pairing, quantity)
    title = w.joined(names.quantity, caveat)
    if isinstance(score, LabelScore):
        png = figures.confusion(title, score)
        yield Picture(f"{stem}_confusion.png", "What was predicted for each of the reference's labels.", png)
    elif (rows := epochs.rows(pairing, quantity)) and pairing.epochs[quantity].is_curve:
        png = figures.Plot(draw_curves, figures.WIDE)(title, result, pairing, quantity, rows)
        caption = (
            f"One value every {epochs.length_s(pairing, quantity):g} s. Minutes count from "
            f"the first sample of {pairing.device}."
        )
        yield Picture(f"{stem}_curves.png", caption, png, wide=True)
        if isinstance(score, AgreementScore) and rows.scored.any():
            cloud = Cloud(rows.device[rows.scored], rows.reference[rows.scored])
            yield from _agreement(stem, title, PairedValues(*names[:2], [cloud], score.unit), score)
    if quantity in _STEP_FIGURE:
        yield from _by_step(pairing, quantity, caveat)


def _names(pairing: Pairing, quantity: str) -> figures.AxisNames:
    source = epochs.scored_by(pairing, quantity, pairing.device)
    return figures.AxisNames(source, pairing.reference, w.with_unit(quantity))


def draw_curves(axes: Axes, result: Result, pairing: Pairing, quantity: str, rows: epochs.Rows) -> None:
    """Draws the reference, and everything that was scored against it."""
    names = _names(pairing, quantity)
    sources = (
        (epochs.scored_by(s, quantity, pairing.device), epochs.rows(s, quantity)) for s in pairing.algorithms
    )
    others = [(name, own) for name, own in sources if own and name != names.device]
    figures.curves.draw(axes, names, rows, epochs.origin(result, pairing), pairing.steps, others)


def _agreement(stem: str, title: str, values: PairedValues, score: AgreementScore) -> Iterator[Picture]:
    line = None if score.slope is None or score.intercept is None else (score.slope, score.intercept)
    note = f"r {w.number(score.pearson, '.3f')}\nconcordance {w.number(score.concordance, '.3f')}"
    caption = (
        f"The {w.counted(score.n, 'pair')} scored, with the regression line. The dashed line is equality."
    )
    yield Picture(f"{stem}_scatter.png", caption, scatter(title, values, note, line))
    png = bland_altman(title, values, score.bias, score.limits)
    yield Picture(f"{stem}_bland-altman.png", "Bland-Altman plot of the same pairs.", png)


def _by_step(pairing: Pairing, quantity: str, caveat: str) -> Iterator[Picture]:
    name = _STEP_FIGURE[quantity]
    if sum(name in step.figures for step in pairing.steps) < 2:
        return
    sides = [step.figures.get(name, Sides(None, None)) for step in pairing.steps]
    device, reference = np.array([(each.device, each.reference) for each in sides], float).T
    names = _names(pairing, quantity)._replace(quantity=w.STEP_FIGURES[name])
    labels = [step.label for step in pairing.steps]
    png = figures.by_step(w.joined(names.quantity, caveat), names, labels, device, reference)
    yield Picture(f"{file_name(quantity)}_steps.png", "Each step as a whole: do both move the same way?", png)


def in_notebook(result: Result, quantity: str | None, reference: str | None, axes: Axes | None) -> Axes:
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
