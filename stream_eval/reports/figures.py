"""The plots of a run or a study, and their look. They do without pyplot, which is slow to import."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.patches import Patch
from rich.cells import cell_len

from stream_eval.events import Floats
from stream_eval.reports import wording as w
from stream_eval.reports.epochs import CAUSES, Rows
from stream_eval.results import Alignment, Interval, LabelScore, LeftOut, Step
from stream_eval.text import printable

P = ParamSpec("P")

BLUE, ORANGE, GREY, RED = "#0072b2", "#e69f00", "#8a8f98", "#d55e00"  # safe for colour-blind readers
OTHERS = ("#009e73", "#cc79a7", "#56b4e9", "#000000")
WIDE, SQUARE = (9.0, 3.6), (4.8, 4.5)
DPI = 150
SVG_BITMAP_DPI = 200
MAX_TICK_INTERVALS = 6  # ticks are most of what a figure costs
CHARS_PER_INCH = 12
MAX_LABEL_CHARS = 44
MAX_TICK_CHARS = 20
MAX_NAMED_STEPS = 40  # more would be a smear
MAX_NUMBERED_CLASSES = 12
CLOUD_COLOURS = (BLUE, ORANGE, *OTHERS[:3])
MAX_LARGE_DOTS = 500  # more would hide each other
MAX_VECTOR_DOTS = 1_500  # beyond this the dots are a bitmap inside an SVG, which stays small
BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1}
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_CJK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Hiragino Sans",
    "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic",
)  # fmt: skip
_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # a user's "$" is a dollar
    "text.usetex": False,
    "font.size": 9.5,
    "font.family": ["sans-serif", *sorted(set(get_font_names()).intersection(_CJK_FONTS))],
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.borderaxespad": 0,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1,
    "legend.markerscale": 1.4,
    "agg.path.chunksize": 10_000,
    "svg.fonttype": "none",  # text stays text, which a journal can edit
}


class AxisNames(NamedTuple):
    device: str
    reference: str
    quantity: str
    """It includes the unit."""


def fitted(text: str, width: int = MAX_LABEL_CHARS, lines: int = 1) -> str:
    """Wraps text to a width in Latin letters. A long name loses its middle, which tells least."""
    text = printable(text)
    width = max(3, width * len(text) // max(cell_len(text), 1))  # a Chinese character is two letters wide
    if len(text) > width * lines:
        half = (width * lines - 1) // 2
        text = f"{text[:half]}…{text[-half:]}"
    return textwrap.fill(text, width)


@dataclass(frozen=True)
class Plot(Generic[P]):
    """Draws on axes. Called with a title and what `draw` takes after the axes, it gives a PNG."""

    draw: Callable[Concatenate[Axes, P], None]
    size: tuple[float, float]

    def __call__(self, title: str, /, *args: P.args, **kwargs: P.kwargs) -> bytes:
        return self._render(title, {"format": "png"}, lambda axes: self.draw(axes, *args, **kwargs))

    def svg(self, title: str, /, *args: P.args, **kwargs: P.kwargs) -> bytes:
        saving = {"format": "svg", "dpi": SVG_BITMAP_DPI, "metadata": {"Date": None}}
        return self._render(title, saving, lambda axes: self.draw(axes, *args, **kwargs))

    def _render(self, title: str, saving: dict[str, Any], draw: Callable[[Axes], None]) -> bytes:
        with styled():
            figure = Figure(self.size, DPI)
            axes = figure.add_subplot()
            axes.locator_params(nbins=MAX_TICK_INTERVALS)
            draw(axes)
            width, height = figure.get_size_inches()
            title = fitted(title, int(0.85 * CHARS_PER_INCH * width), 2)
            figure.suptitle(title, x=0.1 / width, y=1 - 0.08 / height, ha="left", weight="bold", size=10)
            # The margins are fitted once. A figure that had a layout engine would be drawn twice.
            TightLayoutEngine(pad=0.8).execute(figure)
            figure.savefig(file := io.BytesIO(), **saving)
        return file.getvalue()


def plot(size: tuple[float, float]) -> Callable[[Callable[Concatenate[Axes, P], None]], Plot[P]]:
    return lambda draw: Plot(draw, size)


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*layout not applied")
        yield


def legend(axes: Axes, handles: Sequence[Artist]) -> None:
    """Puts the legend above the plot, in as many columns as fit."""
    labels = [fitted(str(handle.get_label())) for handle in handles]
    widths = sorted((cell_len(label) + 5 for label in labels), reverse=True)
    columns = np.count_nonzero(np.cumsum(widths) <= CHARS_PER_INCH * axes.bbox.width / axes.figure.dpi * 1.25)
    if handles:
        axes.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=max(1, columns))


def _shade(
    axes: Axes, spans: Sequence[LeftOut], origin: float, looks: Mapping[str, tuple[str, str]]
) -> Iterator[Patch]:
    """Gives the legend's entries. `looks` has the words and the colour of each cause."""
    for cause, (label, colour) in looks.items():
        if bars := [((s.start - origin) / 60, (s.end - s.start) / 60) for s in spans if s.cause == cause]:
            axes.broken_barh(
                bars, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.2, lw=0
            )
            yield Patch(color=colour, alpha=0.2, label=label)


@plot(WIDE)
def curves(
    axes: Axes,
    names: AxisNames,
    rows: Rows,
    origin: float,
    steps: Sequence[Step] = (),
    others: Sequence[tuple[str, Rows]] = (),
) -> None:
    """Draws each value over its own row, and shades the rows that have a cause."""
    lines = [
        (names.reference, rows.edges, rows.reference, ORANGE),
        (names.device, rows.edges, rows.device, BLUE),
    ]
    lines += [(name, own.edges, own.device, OTHERS[k % len(OTHERS)]) for k, (name, own) in enumerate(others)]
    handles: list[Artist] = []
    for name, edges, values, colour in lines:
        x, width = np.repeat((edges - origin) / 60, 2)[1:-1], 2.2 if colour == ORANGE else 1.1
        handles += axes.plot(x, np.repeat(values, 2), color=colour, linewidth=width, label=name)
    handles += _shade(axes, rows.spans(), origin, CAUSES)
    axes.set(xlim=(rows.edges[[0, -1]] - origin) / 60, xlabel="Minutes", ylabel=fitted(names.quantity, 30, 2))
    if 0 < len(steps) <= MAX_NAMED_STEPS:
        _name_steps(axes, steps, origin)
    legend(axes, handles)


def _name_steps(axes: Axes, steps: Sequence[Step], origin: float) -> None:
    """Writes each label above the curves, or upright across them if its step is too narrow."""
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    axes.set_ylim(low, high + 0.25 * (high - low))
    looks: dict[str, Any] = {"ha": "center", "va": "top", "size": 8.5, "clip_on": True, "bbox": BACKING}
    for step in steps:
        start, end = max((step.start - origin) / 60, left), min((step.end - origin) / 60, right)
        if end > start:
            axes.vlines([start, end], 0, 1, transform=axes.get_xaxis_transform(), colors=GREY, lw=0.8, ls=":")
            room = int(CHARS_PER_INCH * WIDE[0] * (end - start) / (right - left))
            upright = room < cell_len(step.label) and (room < 10 or 2.5 * room < cell_len(step.label))
            label = fitted(step.label, 30, 1 + (room > 4)) if upright else fitted(step.label, room, 3)
            place = axes.get_xaxis_transform()
            axes.text((start + end) / 2, 0.98, label, transform=place, rotation=90 * upright, **looks)


@plot((WIDE[0], 2.9))
def alignment_history(axes: Axes, alignment: Alignment, origin: float) -> None:
    """The alignment's track must have two entries or more."""
    track = alignment.track
    t, offset_s, half_s = np.array([(e.t, e.offset_s, e.uncertainty_s or 0) for e in track], dtype=float).T
    minutes, offset_s = (t - origin) / 60, offset_s - alignment.zone_s
    axes.fill_between(minutes, offset_s - half_s, offset_s + half_s, color=BLUE, alpha=0.2, linewidth=0)
    handles: list[Artist] = [*axes.plot(minutes, offset_s, color=BLUE, label="as known then (95% band)")]
    if alignment.model:
        at, hindsight_s = np.array(alignment.model).T
        hindsight_s = np.interp(t, at, hindsight_s) - alignment.zone_s
        handles += axes.plot(minutes, hindsight_s, "k--", lw=1, label="in hindsight")
    states = Rows(t, offset_s, offset_s, np.array([entry.state for entry in track[:-1]], object))
    looks = {"searching": ("not yet known", GREY), "holding": ("no fresh evidence", ORANGE)}
    handles += _shade(axes, states.spans(), origin, looks)
    if alignment.offset_s is None:
        axes.set_yticks([])
    zone = f" beyond {alignment.zone_s / 3600:+g} h" if alignment.zone_s else ""
    axes.set(xlim=minutes[[0, -1]], xlabel="Minutes", ylabel=f"Offset{zone}, s")
    legend(axes, handles)


@plot(SQUARE)
def confusion(axes: Axes, score: LabelScore) -> None:
    counts = np.array(score.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [
        fitted(name, MAX_TICK_CHARS, 2 if len(counts) < 5 else 1) or "no answer" for name in score.classes
    ]
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    if len(names) <= MAX_NUMBERED_CLASSES:
        for row, column in np.ndindex(shares.shape):
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = f"{shares[row, column]:.0%}" if counts[row].any() else ""
            axes.text(column, row, text, ha="center", va="center", color=colour)
    axes.set(xlabel="Predicted", ylabel="Reference")
    axes.grid(False)


@plot(SQUARE)
def by_step(axes: Axes, names: AxisNames, labels: Sequence[str], device: Floats, reference: Floats) -> None:
    """The steps run downwards, so that long labels can be read."""
    places = range(len(labels))
    handles = axes.plot(reference, places, "o-", color=ORANGE, linewidth=2.2, label=names.reference)
    handles += axes.plot(device, places, "o-", color=BLUE, linewidth=1.1, label=names.device)
    if len(labels) <= MAX_NUMBERED_CLASSES:
        axes.set_yticks(places, [fitted(label, MAX_TICK_CHARS, 2) for label in labels], size=8.5)
    axes.set(xlabel=fitted(names.quantity), ylabel="Step", ylim=(len(labels) - 0.5, -0.5))
    legend(axes, handles)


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
