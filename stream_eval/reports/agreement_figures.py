"""The Bland-Altman plot and the scatter plot, of one run or of a study."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from stream_eval.events import Floats
from stream_eval.reports import wording as w
from stream_eval.reports.figures import BACKING, BLUE, GREY, ORANGE, OTHERS, RED, SQUARE, fitted, legend, plot
from stream_eval.results import Interval

CLOUD_COLOURS = (BLUE, ORANGE, *OTHERS[:3])
MAX_LARGE_DOTS = 500  # more would hide each other
MAX_VECTOR_DOTS = 1_500  # beyond this the dots are a bitmap inside an SVG, which stays small


class Cloud(NamedTuple):
    """Pairs of values that share a colour. With a label, they are in the legend."""

    device: Floats
    reference: Floats
    label: str = ""


class PairedValues(NamedTuple):
    device_name: str
    reference_name: str
    clouds: Sequence[Cloud]
    unit: str = ""
    means: Cloud | None = None
    """These are drawn over the clouds, as diamonds."""
    links: Sequence[str | None] = ()
    """In an SVG, each diamond leads to one of these addresses."""


def _draw_pairs(
    axes: Axes, pairs: PairedValues, place: Callable[[Cloud], tuple[Floats, Floats]]
) -> list[Artist]:
    """Gives the legend's entries."""
    count = sum(len(cloud.device) for cloud in pairs.clouds)
    size, alpha = (4.5, 0.6) if count < MAX_LARGE_DOTS else (2.8, 0.4)
    looks: dict[str, Any] = {"ms": size, "alpha": alpha, "mew": 0, "rasterized": count > MAX_VECTOR_DOTS}
    entries: list[Artist] = []
    for cloud, colour in zip(pairs.clouds, CLOUD_COLOURS, strict=False):
        dots = axes.plot(*place(cloud), "o", color=colour, label=cloud.label, **looks)
        if cloud.label:
            entries += dots
    if means := pairs.means:
        diamonds = axes.scatter(*place(means), 28, "white", marker="D", edgecolors="black", zorder=4)
        diamonds.set(label=means.label, urls=pairs.links or [None])
        entries.append(diamonds)
    return entries


@plot(SQUARE)
def scatter(axes: Axes, pairs: PairedValues, note: str, line: tuple[float, float] | None = None) -> None:
    """`line` is the regression's slope and intercept."""
    entries = _draw_pairs(axes, pairs, lambda cloud: (cloud.reference, cloud.device))
    reach, both = np.array(axes.dataLim.intervalx), (*axes.get_xlim(), *axes.get_ylim())
    ends = min(both), max(both)
    axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1, zorder=1)
    if line:
        slope, intercept = line
        label = f"slope {slope:.3f}, intercept {w.amount(intercept)}"
        entries += axes.plot(reach, slope * reach + intercept, color=RED, label=label)
    # The note goes in the corner that the points are further from.
    if sum((cloud.device - cloud.reference).sum() for cloud in pairs.clouds) >= 0:
        axes.text(0.97, 0.03, note, transform=axes.transAxes, ha="right", size=8.5, bbox=BACKING)
    else:
        axes.text(0.03, 0.97, note, transform=axes.transAxes, va="top", size=8.5, bbox=BACKING)
    axes.set(xlim=ends, ylim=ends)
    axes.set_xlabel(fitted(w.in_unit(pairs.reference_name, pairs.unit), lines=2))
    axes.set_ylabel(fitted(w.in_unit(pairs.device_name, pairs.unit), lines=2))
    legend(axes, entries)


@plot(SQUARE)
def bland_altman(
    axes: Axes,
    pairs: PairedValues,
    bias: float,
    limits: Interval | None,
    intervals: Sequence[Interval | None] = (),
) -> None:
    """`intervals` belong to the three lines, and become bars beside the plot."""
    entries = _draw_pairs(
        axes, pairs, lambda cloud: ((cloud.device + cloud.reference) / 2, cloud.device - cloud.reference)
    )
    axes.axhline(0, color=GREY, linewidth=0.8)  # which also keeps rounding errors from filling the plot
    _level(axes, "bias", bias, "-", side="right")
    if limits:
        _level(axes, "lower limit", limits[0], "--", above=False)
        _level(axes, "upper limit", limits[1], "--")
    axes.margins(y=0.12)
    shown = axes.set_ylim(axes.get_ylim())  # an interval from few subjects must not flatten the dots
    for k, interval in enumerate(filter(None, intervals)):
        x = 1.008 + 0.016 * k  # side by side, since they may overlap
        axes.plot(
            [x, x], np.clip(interval, *shown), color=RED, transform=axes.get_yaxis_transform(), clip_on=False
        )
    axes.set_xlabel(w.in_unit("Mean of the two", pairs.unit))
    axes.set_ylabel(fitted(w.in_unit(f"{pairs.device_name} − {pairs.reference_name}", pairs.unit), lines=2))
    legend(axes, entries)


def _level(axes: Axes, name: str, value: float, style: str, side: str = "left", above: bool = True) -> None:
    axes.axhline(value, color=RED, linestyle=style, linewidth=1.1)
    axes.annotate(
        f"{name} {w.amount(value)}",
        xy=(0.01 if side == "left" else 0.99, value),
        xycoords=axes.get_yaxis_transform(),
        xytext=(0, 3 if above else -3),
        textcoords="offset points",
        ha=side,
        va="bottom" if above else "top",
        size=8.5,
        bbox=BACKING,
        zorder=5,
    )
