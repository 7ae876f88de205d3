"""The figures of a study. In an SVG, whatever stands for a person or a run leads to that run's page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stream_eval.reports import wording as w
from stream_eval.reports.epochs import rows_of
from stream_eval.reports.figures import (
    BLUE,
    CLOUD_COLOURS,
    GREY,
    ORANGE,
    OTHERS,
    RED,
    SQUARE,
    WIDE,
    Cloud,
    PairedValues,
    bland_altman,
    fitted,
    legend,
    plot,
    scatter,
    styled,
)
from stream_eval.reports.files import distinct
from stream_eval.reports.html.markup import Picture
from stream_eval.study.findings import Findings
from stream_eval.study.groups import Member
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool
from stream_eval.study.report import words
from stream_eval.study.report.page import Drawn, subject_links, worst_first
from stream_eval.text import file_name, printable

MAX_DOTS = 10_000  # more would add ink and no information
MAX_NAME_CHARS = 26
MAX_NAMED_SUBJECTS = 40  # more would not fit on a sheet of paper
MAX_PANELS, PANELS_ACROSS = 12, 3


def _clouds(own: Sequence[Member]) -> list[Cloud]:
    """Gives the scored epochs, thinned if they are very many, and by step if each can have a colour."""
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


def _paired_values(pool: Pool, own: Sequence[Member], links: Mapping[str, str]) -> PairedValues | None:
    if not (pool.n and pool.kind.epoch_s and (clouds := _clouds(own))):
        return None
    people = [each for each in pool.by_subject if each.n]
    device, reference = np.array([(each.device_mean, each.reference_mean) for each in people], float).T
    names = pool.source.removeprefix("the "), w.listed(dict.fromkeys(x.output.reference for x in own), 2)
    urls = [links.get(words.subject_name(each.subject)) for each in people]
    return PairedValues(*names, clouds, pool.kind.unit, Cloud(device, reference, "subject's mean"), urls)


@plot(SQUARE)
def pooled_bland_altman(axes: Axes, pool: Pool, values: PairedValues) -> None:
    if sloping := pool.limits_by_level:
        axes.plot([each.level for each in sloping], [each.limits for each in sloping], ":", color=RED)
    intervals = pool.upper_limit_ci, pool.bias_ci, pool.lower_limit_ci
    bland_altman.draw(axes, values, pool.bias or 0.0, pool.limits, intervals)


@plot(SQUARE)
def pooled_scatter(axes: Axes, pool: Pool, values: PairedValues) -> None:
    note = f"ICC {w.number(pool.icc, 'z.3f')}\nconcordance {w.number(pool.concordance, 'z.3f')}"
    scatter.draw(axes, values, note)


def _draw_subjects(axes: Axes, pools: Sequence[Pool], links: Mapping[str, str]) -> None:
    names = list(dict.fromkeys(words.subject_name(x.subject) for pool in pools for x in pool.by_subject))
    row, colours = {name: k for k, name in enumerate(names)}, (BLUE, ORANGE, *OTHERS)
    gap = max(1, len(names) / MAX_NAMED_SUBJECTS)  # the mean stands this many rows below the subjects
    mean_row, entries = len(names) - 1 + gap, list[Artist]()
    for k, pool in enumerate(pools):
        shift, colour = 0.5 * gap * (k - (len(pools) - 1) / 2) / len(pools), colours[k % len(colours)]
        own = {words.subject_name(x.subject): x.value for x in pool.by_subject if x.value is not None}
        dots = axes.scatter(list(own.values()), [row[name] + shift for name in own], 30 / gap, colour)
        dots.set(clip_on=False, label=pool.source, urls=[links.get(name) for name in own])
        entries.append(dots)
        axes.plot([pool.mean or 0.0], [mean_row + shift], "D", color=colour, clip_on=False)
        if pool.ci:
            axes.plot(pool.ci, [mean_row + shift] * 2, color=colour)
    axes.axhline(mean_row - gap / 2, color=GREY, linewidth=0.8)
    named = names if len(names) <= MAX_NAMED_SUBJECTS else []
    axes.set_yticks(
        [*range(len(named)), mean_row], [*(fitted(x, MAX_NAME_CHARS) for x in named), "Mean, 95% CI"]
    )
    for label, name in zip(axes.get_yticklabels(), named, strict=False):
        label.set_url(links.get(name, ""))
    axes.set(ylim=(mean_row + 0.6 * gap, -0.6 * gap), xlabel=words.figure_heading(pools[0].kind))
    axes.set_xlim(0, None if pools[0].kind.figure in w.ERRORS else 1)
    if len(pools) > 1:
        legend(axes, entries)


@plot(WIDE)
def subjects(axes: Axes, pools: Sequence[Pool], links: Mapping[str, str]) -> None:
    _draw_subjects(axes, pools, links)
    axes.figure.figure.set_figheight(1.3 + 0.2 * min(axes.get_ylim()[0], MAX_NAMED_SUBJECTS))


@plot(WIDE)
def curves(axes: Axes, kind: ScoreKind, own: Sequence[Member], addresses: Mapping[str, str]) -> None:
    """Draws a panel for each run, on one scale. They share one `Axes`, which is several times as quick."""
    across = min(PANELS_ACROSS, len(own))
    down = math.ceil(len(own) / across)
    tables = [rows_of(each.output.table, kind.epoch_s or 0.0) for each in own]
    values = np.concatenate([side for rows in tables for side in (rows.device, rows.reference)])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    minutes = max(np.ptp(rows.edges) for rows in tables) / 60
    levels = [v for v in MaxNLocator(3).tick_values(low, high) if low <= v <= high]
    times = [t for t in MaxNLocator(4).tick_values(0, minutes) if t <= minutes]

    def x_of(panel: int, t: Any) -> Any:
        return panel % across + 0.03 + 0.92 * t / minutes

    def y_of(panel: int, value: Any) -> Any:
        return -(panel // across) + 0.05 + 0.75 * (value - low) / (high - low or 1)

    for k, ((run, _, part), rows) in enumerate(zip(own, tables, strict=True)):
        x = x_of(k, (np.repeat(rows.edges, 2)[1:-1] - rows.edges[0]) / 60)
        lines = axes.plot(x, y_of(k, np.repeat(rows.reference, 2)), color=ORANGE, lw=1.8, label="reference")
        lines += axes.plot(x, y_of(k, np.repeat(rows.device, 2)), color=BLUE, lw=0.8, label="device")
        score = words.estimate(kind, part.figures().get(kind.figure))
        name = f"{fitted(run.name, MAX_NAME_CHARS)}: {words.figure_name(kind)} {score}"
        axes.text(x_of(k, 0), y_of(k, high) + 0.03, name, size=8, url=addresses.get(run.name))
    ticks = [(x_of(k, t), f"{t:g}") for k in range(across) for t in times]
    axes.set_xticks(*zip(*ticks, strict=True), size=8)
    ticks = [(y_of(k * across, level), f"{level:g}") for k in range(down) for level in levels]
    axes.set_yticks([y for y, _ in ticks], [label for _, label in ticks], size=8)
    axes.vlines(range(1, across), 1 - down, 1, color=GREY, linewidth=0.6)
    axes.hlines(range(0, 1 - down, -1), 0, across, color=GREY, linewidth=0.6)
    axes.set(
        xlim=(0, across), ylim=(1 - down, 1), xlabel="Minutes", ylabel=fitted(w.with_unit(kind.quantity))
    )
    legend(axes, lines)
    axes.figure.figure.set_figheight(1.2 + 1.3 * down)


def _title(pool: Pool) -> str:
    """A figure travels without its page, so it says what it rests on."""
    basis = w.joined(
        w.counted(pool.subjects, "subject"),
        f"{w.counted(pool.left_out, 'run')} left out" if pool.left_out else None,
        "simulated" if pool.kind.simulated else None,
    )
    return f"{w.title(pool.quantity)} from {pool.source} ({basis})"


def drawn_for(study: Findings, addresses: Mapping[str, str]) -> Drawn:
    drawn, files = Drawn([], {}), list[str]()
    for pool in study.filled_pools:
        stem = file_name(f"{pool.quantity}_{pool.source.removeprefix('the ')}")
        drawn.by_pool.append([])
        for picture in _of_pool(study, pool, addresses):
            files.append(distinct(f"{stem}_{picture.file}", files))
            drawn.by_pool[-1].append(picture._replace(file=files[-1]))
    for quantity in dict.fromkeys(pool.quantity for pool in study.filled_pools):
        pools = [pool for pool in study.filled_pools if pool.quantity == quantity]
        title = w.joined(w.title(quantity), "simulated" if study.simulated else None)
        title = title if len(pools) > 1 else _title(pools[0])
        drawn.comparisons[f"comparison_{file_name(quantity)}.png"] = subjects(title, pools, {})
    return drawn


def _of_pool(study: Findings, pool: Pool, addresses: Mapping[str, str]) -> Iterator[Picture]:
    title, kind, own = _title(pool), pool.kind, study.members[pool.kind]
    links = subject_links(own, addresses)
    if values := _paired_values(pool, own, links):
        caption = _bland_altman_caption(pool, values)
        yield Picture("bland-altman.svg", caption, pooled_bland_altman.svg(title, pool, values))
        caption = "The same epochs. On the dashed line, device and reference agree."
        yield Picture("scatter.svg", caption, pooled_scatter.svg(title, pool, values))
    caption = f"Each subject's {words.figure_name(kind)} over the whole run, and the mean over subjects."
    yield Picture("subjects.svg", caption, subjects.svg(title, [pool], links), wide=True)
    if values:
        which = "Every run" if len(own) <= MAX_PANELS else f"The {MAX_PANELS} worst of the {len(own)} runs"
        caption = f"{which}, on one scale and the worst first. A break in a line is time with no value."
        svg = curves.svg(title, kind, worst_first(own)[:MAX_PANELS], addresses)
        yield Picture("runs.svg", caption, svg, wide=True)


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
    if pool.limits_by_level:
        caption += " The dotted limits follow the size of the value."
    if pool.bias_ci:
        caption += " Bars at the right are the lines' 95% intervals, cut off at the plot's edge."
    return caption


def at_a_glance(study: Findings, pool: Pool) -> list[Axes]:
    """Draws through pyplot, so that a notebook shows it."""
    from matplotlib import pyplot

    values = _paired_values(pool, study.members[pool.kind], {})
    panels = 3 if values else 1
    with styled():
        figure = pyplot.figure(figsize=(SQUARE[0] * panels, SQUARE[1]), layout="constrained")
        figure.suptitle(printable(_title(pool)), weight="bold")
        axes = [figure.add_subplot(1, panels, k + 1) for k in range(panels)]
        if values:
            pooled_bland_altman.draw(axes[0], pool, values)
            pooled_scatter.draw(axes[1], pool, values)
        _draw_subjects(axes[-1], [pool], {})
    return axes
