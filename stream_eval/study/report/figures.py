"""The figures of a study."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stream_eval.events import Floats
from stream_eval.reports import wording as w
from stream_eval.reports.agreement_figures import CLOUD_COLOURS, Cloud, PairedValues, bland_altman, scatter
from stream_eval.reports.figures import BLUE, GREY, ORANGE, OTHERS, SQUARE, WIDE, legend, plot, short, styled
from stream_eval.reports.files import distinct
from stream_eval.reports.html.markup import Picture
from stream_eval.study.findings import Findings
from stream_eval.study.groups import Member
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool
from stream_eval.study.report import words
from stream_eval.text import file_name, printable

MAX_DOTS = 30_000  # more would add ink and no information
MAX_CURVE_POINTS = 1200  # about what a row of panels can show
MAX_NAME_CHARS = 28
PANELS_ACROSS = 4


def _clouds(own: Sequence[Member]) -> list[Cloud]:
    """The scored epochs, thinned evenly if they are very many. By step, if each can have a colour."""
    every = math.ceil(sum(each.part.sums.n for each in own) / MAX_DOTS) or 1
    pairs, labels = [np.empty((2, 0))], [np.empty(0, object)]
    for each in own:
        table = each.output.table
        values = np.array([table.device, table.reference], float)
        shown = np.flatnonzero(np.isfinite(values).all(axis=0))[::every]
        pairs.append(values[:, shown])
        labels.append(np.array(table.step, object)[shown])
    (device, reference), steps = np.hstack(pairs), np.concatenate(labels)
    names = sorted(dict.fromkeys(steps.tolist()), key=lambda name: not name)
    if not 1 < len(names) <= len(CLOUD_COLOURS):
        return [Cloud(device, reference, "epoch")] if device.size else []
    return [Cloud(device[steps == name], reference[steps == name], name or "no step") for name in names]


def _paired_values(pool: Pool, own: Sequence[Member]) -> PairedValues | None:
    if not (pool.n and pool.kind.epoch_s and (clouds := _clouds(own))):
        return None
    device, reference = np.array(
        [(each.device_mean, each.reference_mean) for each in pool.by_subject if each.n], float
    ).T
    return PairedValues(
        "Device", "Reference", clouds, pool.kind.unit, Cloud(device, reference, "subject's mean")
    )


@plot(SQUARE)
def pooled_bland_altman(axes: Axes, pool: Pool, values: PairedValues) -> None:
    intervals = pool.upper_limit_ci, pool.bias_ci, pool.lower_limit_ci
    bland_altman.draw(axes, values, pool.bias or 0.0, pool.limits, intervals)


@plot(SQUARE)
def pooled_scatter(axes: Axes, pool: Pool, values: PairedValues) -> None:
    note = f"ICC {w.number(pool.icc, 'z.3f')}\nconcordance {w.number(pool.concordance, 'z.3f')}"
    scatter.draw(axes, values, note)


def _draw_subjects(axes: Axes, pools: Sequence[tuple[str, Pool]]) -> None:
    names = list(dict.fromkeys(each.subject for _, pool in pools for each in pool.by_subject))
    row = {name: k for k, name in enumerate(names)}
    colours = (BLUE, ORANGE, *OTHERS)
    entries: list[Artist] = []
    for k, (label, pool) in enumerate(pools):
        shift, colour = 0.5 * (k - (len(pools) - 1) / 2) / len(pools), colours[k % len(colours)]
        rows = [row[each.subject] + shift for each in pool.by_subject]
        scores = np.array([each.value for each in pool.by_subject], float)
        entries += axes.plot(scores, rows, "o", color=colour, clip_on=False, label=label)
        axes.plot([pool.mean or 0.0], [len(names) + shift], "D", color=colour, clip_on=False)
        if pool.ci:
            axes.plot(pool.ci, [len(names) + shift] * 2, color=colour)
    axes.axhline(len(names) - 0.5, color=GREY, linewidth=0.8)
    axes.set_yticks(
        range(len(names) + 1),
        [*(short(words.subject_name(n), MAX_NAME_CHARS) for n in names), "Mean, 95% CI"],
    )
    kind = pools[0][1].kind
    axes.set(ylim=(len(names) + 0.6, -0.6), xlabel=words.figure_heading(kind))
    axes.set_xlim(0, None if kind.figure in w.ERRORS else 1)
    if len(pools) > 1:
        legend(axes, entries)


@plot(WIDE)
def subjects(axes: Axes, pools: Sequence[tuple[str, Pool]]) -> None:
    """Each pool comes with its name in the legend."""
    _draw_subjects(axes, pools)
    figure = axes.figure.figure
    figure.set_figheight(min(1.3 + 0.22 * len(axes.get_yticks()), 100))
    figure.set_layout_engine("constrained")


@plot(WIDE)
def curves(axes: Axes, kind: ScoreKind, own: Sequence[Member]) -> None:
    """A panel for each run, on one scale. They share one `Axes`, since a hundred would take many seconds."""
    across = min(PANELS_ACROSS, math.ceil(math.sqrt(len(own))))
    down = math.ceil(len(own) / across)
    tables = [np.array([x.t, x.device, x.reference], float) for x in (each.output.table for each in own)]
    values = np.concatenate([epochs[1:].ravel() for epochs in tables])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    minutes = max((epochs[0, -1] - epochs[0, 0]) / 60 for epochs in tables) or 1.0
    locator = MaxNLocator(4)
    levels = [v for v in locator.tick_values(low, high) if low <= v <= high]
    times = [t for t in locator.tick_values(0, minutes) if t <= minutes]

    def x_of(panel: int, t: Any) -> Any:
        return panel % across + 0.03 + 0.92 * t / minutes

    def y_of(panel: int, value: Any) -> Any:
        return -(panel // across) + 0.05 + 0.75 * (value - low) / (high - low or 1)

    for k, (run, output, _) in enumerate(own):
        t, device, reference = _with_gaps(tables[k], kind.epoch_s, MAX_CURVE_POINTS // across)
        x = x_of(k, (t - t[0]) / 60)
        lines = axes.plot(x, y_of(k, reference), color=ORANGE, linewidth=1.8, label="reference")
        lines += axes.plot(x, y_of(k, device), color=BLUE, linewidth=0.8, label="device")
        name = run.subject if sum(each.run.subject == run.subject for each in own) == 1 else ""
        score = w.figure_value(kind.figure, getattr(output.score, kind.figure, None))
        axes.text(
            x_of(k, 0),
            y_of(k, high) + 0.03,
            f"{short(name or run.name, MAX_NAME_CHARS)}: {words.figure_name(kind)} {score}",
            size=8,
        )
    ticks = [(x_of(k, t), f"{t:g}") for k in range(across) for t in times]
    axes.set_xticks(*zip(*ticks, strict=True), size=8)
    ticks = [(y_of(k * across, level), f"{level:g}") for k in range(down) for level in levels]
    axes.set_yticks(*zip(*ticks, strict=True), size=8)
    axes.vlines(range(1, across), 1 - down, 1, color=GREY, linewidth=0.6)
    axes.hlines(range(0, 1 - down, -1), 0, across, color=GREY, linewidth=0.6)
    axes.set(
        xlim=(0, across), ylim=(1 - down, 1), xlabel="Minutes", ylabel=printable(w.with_unit(kind.quantity))
    )
    legend(axes, lines)
    figure, height = axes.figure.figure, 1.2 + 1.4 * down
    figure.set_figheight(height)
    figure.subplots_adjust(bottom=0.55 / height, top=1 - 0.65 / height)
    figure.suptitle(figure.get_suptitle(), x=0.01, y=1 - 0.1 / height, ha="left", weight="bold", size=10)


def _with_gaps(epochs: Floats, epoch_s: float | None, points: int) -> Floats:
    """Thinned to what a panel can show, with a break in the lines wherever epochs are absent."""
    every = math.ceil(epochs.shape[1] / points)
    epochs = epochs[:, ::every]
    gaps = np.flatnonzero(np.diff(epochs[0]) > 1.5 * every * (epoch_s or math.inf)) + 1
    return np.insert(epochs, gaps, np.nan, axis=1)


def _title(study: Findings, pool: Pool) -> str:
    """A figure travels without its page, so it says what it rests on."""
    basis = w.joined(
        w.counted(pool.subjects, "subject"),
        f"{w.counted(pool.left_out, 'run')} left out" if pool.left_out else None,
        "simulated" if pool.kind.simulated else None,
    )
    return f"{w.title(pool.quantity)} from {pool.source} ({basis})"


def pictures(study: Findings) -> dict[ScoreKind, list[Picture]]:
    drawn: dict[ScoreKind, list[Picture]] = {}
    files: list[str] = []
    for pool in study.filled_pools:
        stem = file_name(f"{pool.quantity}_{pool.source.removeprefix('the ')}")
        for picture in _of_pool(study, pool):
            files.append(distinct(f"{stem}_{picture.file}", files))
            drawn.setdefault(pool.kind, []).append(picture._replace(file=files[-1]))
    return drawn


def _of_pool(study: Findings, pool: Pool) -> Iterator[Picture]:
    title, kind = _title(study, pool), pool.kind
    own = study.members[kind]
    if values := _paired_values(pool, own):
        caption = _bland_altman_caption(pool, values)
        yield Picture("bland-altman.svg", caption, pooled_bland_altman.svg(title, pool, values))
        caption = "The same epochs. On the dashed line, device and reference agree."
        yield Picture("scatter.svg", caption, pooled_scatter.svg(title, pool, values))
    caption = f"Each subject's {words.figure_name(kind)} over the whole run, and the mean over subjects."
    yield Picture("subjects.svg", caption, subjects.svg(title, [("", pool)]), wide=True)
    if values:
        caption = "Every run in the pool, on one scale. A break in a line is time that it has no value for."
        yield Picture("runs.svg", caption, curves.svg(title, kind, own), wide=True)


def _bland_altman_caption(pool: Pool, values: PairedValues) -> str:
    errors = np.concatenate([cloud.device - cloud.reference for cloud in values.clouds])
    shown, total = len(errors), pool.n or 0
    which = f"all {shown:,}" if shown >= total else f"{shown:,}, evenly spaced, of the {total:,}"
    caption = f"Bland-Altman plot of {which} epochs."
    if pool.limits:
        inside = np.mean((pool.limits[0] <= errors) & (errors <= pool.limits[1]))
        caption += (
            f" {inside:.1%} of them lie between the limits of agreement, which allow for repeated measures."
        )
    if pool.bias_ci:
        caption += " Bars at the right are the lines' 95% intervals, cut off at the plot's edge."
    return caption


def subject_plots(study: Findings) -> dict[str, bytes]:
    """One PNG for each quantity, with all its sources side by side, by file name."""
    files = {}
    for quantity in dict.fromkeys(pool.quantity for pool in study.filled_pools):
        pools = [pool for pool in study.filled_pools if pool.quantity == quantity]
        named = [(pool.source, pool) for pool in pools]
        title = w.joined(w.title(quantity), "simulated" if study.simulated else None)
        title = title if len(pools) > 1 else _title(study, pools[0])
        files[f"comparison_{file_name(quantity)}.png"] = subjects(title, named)
    return files


def at_a_glance(study: Findings, pool: Pool) -> list[Axes]:
    """Through pyplot, so that a notebook shows it."""
    from matplotlib import pyplot

    values = _paired_values(pool, study.members[pool.kind])
    panels = 3 if values else 1
    with styled():
        figure = pyplot.figure(figsize=(SQUARE[0] * panels, SQUARE[1]), layout="constrained")
        figure.suptitle(printable(_title(study, pool)), weight="bold")
        axes = [figure.add_subplot(1, panels, k + 1) for k in range(panels)]
        if values:
            pooled_bland_altman.draw(axes[0], pool, values)
            pooled_scatter.draw(axes[1], pool, values)
        _draw_subjects(axes[-1], [("", pool)])
    return axes
