"""Boxes, curves and traces as lines of the screen.

A box or a curve is drawn again only when its content changes. The traces of the last seconds change in every
frame, so they are drawn in braille dots with a few array operations, and not by the plotting library.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
import plotext
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.segment import Segment
from rich.text import Text

from stream_eval.events import Floats
from stream_eval.reports import wording as w
from stream_eval.reports.tables import plain
from stream_eval.signals import PPG_SIGNALS, SIGNALS
from stream_eval.sinks import checks
from stream_eval.snapshot import Snapshot, StreamView

Lines: TypeAlias = list[list[Segment]]
Cell: TypeAlias = tuple[str, str]
"""A cell is a text and its style."""
Row: TypeAlias = tuple[Cell, ...]

DEVICE_COLOUR, REFERENCE_COLOUR = 39, 214  # colour-blind people can tell this blue from this orange
MIN_PLOT_SPAN_S = 60.0
HALF_MINUTE_TICKS_S = 150.0  # over a longer span their labels would crowd
MIN_PLOT_RANGE = 0.05  # a plot spans this share of its level, so that noise does not fill it
FRAME_COLUMNS, FRAME_ROWS = 4, 2
ROOMY_COLUMNS = 60
_cached = lru_cache(maxsize=32)
TRACED = ("ecg", "ppg", "eda")  # they get room in this order
DOTS_PER_S, MIN_TRACE_S = 20, 3.0  # single beats stay apart, and there are always a few
MIN_EDA_RANGE_US = 0.05  # a smaller range would make noise look like responses
MIN_TRACE_ROWS = 3  # a trace needs a title and two rows of dots
GAP_S = 0.5  # samples further apart than this are not joined
_BLANK = 0x2800
_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


class Curves(NamedTuple):
    title: str
    names: tuple[str, str]
    """The device's name comes first, and then the reference's."""
    t: tuple[float, ...]
    values: tuple[tuple[float | None, ...], ...]


def beside(left: Lines, right: Lines) -> Lines:
    return [a + b for a, b in zip(left, right, strict=True)]


def styled(row: Row) -> Text:
    return Text.assemble(*(plain(*cell) for cell in row))


def panel(console: Console, title: Row, content: Iterable[RenderableType], width: int, height: int) -> Lines:
    """Draws a box around lines, which are cut to the room there is."""
    heading = styled(title)
    heading.stylize_before("default")  # or it would take the border's colour
    box = Panel(Group(*content), title=heading, title_align="left", border_style="bright_black")
    options = console.options.update(width=width, height=height, no_wrap=True, overflow="ellipsis")
    return console.render_lines(box, options)


@_cached
def bar(console: Console, left: Row, right: Row, width: int, style: str = "", rows: int = 1) -> Lines:
    """Draws `left`, which may wrap to `rows` rows, with `right` flush right in the first."""
    tail = styled(((" ", ""), *right) if right else ())
    room = max(width - tail.cell_len, 1)
    body = styled(left)
    wrapped = list(body.wrap(console, max(room - 1, 1))) if rows > 1 and body else [body]
    if len(wrapped) > rows:
        wrapped[rows - 1 :] = [Text(" ").join(wrapped[rows - 1 :])]
    wrapped[1:] = [Text(" ") + line for line in wrapped[1:]]  # this is the margin that the first line has
    for line in wrapped:
        line.truncate(room, overflow="ellipsis", pad=True)
    wrapped[0] = Text.assemble(wrapped[0], tail)
    options = console.options.update(width=width, no_wrap=True)
    return console.render_lines(Text("\n").join(wrapped), options, style=console.get_style(style or "none"))


@_cached
def table(console: Console, title: str, rows: tuple[Row, ...], width: int, height: int) -> Lines:
    """Draws a box of rows. The first column takes the room that the others, set flush right, leave."""
    gap = 2 if width >= ROOMY_COLUMNS else 1
    columns = max(map(len, rows), default=0)
    widths = [max(cell_len(row[i][0]) for row in rows if len(row) > i) + gap for i in range(1, columns)]
    lines = []
    for first, *others in rows:
        line = styled((first,))
        if others:
            line.truncate(max(width - FRAME_COLUMNS - sum(widths), 1), overflow="ellipsis", pad=True)
        for (text, style), size in zip(others, widths, strict=False):
            line.append_text(plain(" " * (size - cell_len(text)) + text, style))
        lines.append(line)
    return panel(console, ((title, "bold"),), lines, width, height)


@_cached
def plot(console: Console, curves: Curves, width: int, height: int) -> Lines:
    # Without colour, the marks alone must tell the curves apart.
    marks = ("braille", "+" if console.no_color else "braille")
    colours = (DEVICE_COLOUR, REFERENCE_COLOUR)
    title: Row = ((curves.title, "bold"),)
    for name, mark, colour in zip(curves.names, marks, colours, strict=True):
        title += ((f"  {'++' if mark == '+' else '⠒⠒'} {name}", f"color({colour})"),)
    known = [value for values in curves.values for value in values if value is not None]
    if not known or height - FRAME_ROWS < 2:
        return panel(console, title, [plain("" if known else "Waiting for data…", "dim")], width, height)

    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(width - FRAME_COLUMNS, height - FRAME_ROWS).theme("colorless").axes(False)
    for values, mark, colour in reversed(list(zip(curves.values, marks, colours, strict=True))):
        kept = [i for i, value in enumerate(values) if value is not None]
        if kept:
            ago = [curves.t[i] - curves.t[-1] for i in kept]
            signal = figure.signal(ago, [values[i] for i in kept], marker=plotext.marker(mark, colour))
            for position, i in enumerate(kept):
                signal.line(position, i > 0 and values[i - 1] is not None)  # a gap stays a gap
            figure.draw(signal)
    span_s = max(curves.t[-1] - curves.t[0], MIN_PLOT_SPAN_S)
    tick_s = 30 if span_s <= HALF_MINUTE_TICKS_S else 60
    times = [-float(second) for second in range(0, int(span_s) + 1, tick_s)]
    figure.ruler("x").lim(-span_s, 0).ticks(times, [f"-{w.clock(-t)}" if t else "latest" for t in times])
    levels = _levels(min(known), max(known), min(max(height // 3, 2), 6))
    figure.ruler("y").lim(levels[0], levels[-1]).ticks(levels, [f"{level:g} " for level in levels])
    return panel(console, title, [Text.from_ansi(figure.build().string().rstrip("\n"))], width, height)


def _levels(low: float, high: float, count: int) -> list[float]:
    """Gives about `count` round values, from one at or below `low` to one at or above `high`."""
    rough = (max(high - low, MIN_PLOT_RANGE * max(abs(low), abs(high))) or 1.0) / count
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.8)
    first = math.floor(low / gap)
    return [index * gap for index in range(first, max(math.ceil(high / gap), first + 2) + 1)]


def braille(t: Floats, v: Floats, span_s: float, min_range: float, columns: int, rows: int) -> list[str]:
    """Draws the last `span_s`. A column reaches from its least value to its greatest, so no peak is lost."""
    across, down = 2 * columns, 4 * rows
    shown = (t > t[-1] - span_s) & np.isfinite(v)
    x, v = (t[shown] - t[-1] + span_s) / span_s * across, v[shown]
    if not len(x):
        return [" " * columns] * rows
    low, high = np.full(across, np.inf), np.full(across, -np.inf)
    edges = np.arange(1, across)
    after = x.searchsorted(edges).clip(max=len(x) - 1)
    crossed = edges[(edges > x[0]) & (x[after] - x[after - 1] <= GAP_S / span_s * across)]
    at_edges = np.interp(crossed, x, v)
    column = np.concatenate([x.astype(int).clip(0, across - 1), crossed - 1, crossed])
    values = np.concatenate([v, at_edges, at_edges])
    extent = max(float(np.ptp(v)), min_range) or 1.0
    level = np.rint((down - 1) * (0.5 + ((v.max() + v.min()) / 2 - values) / extent))
    np.minimum.at(low, column, level)
    np.maximum.at(high, column, level)
    depth = np.arange(down)[:, None]
    dots = ((depth >= low) & (depth <= high)).reshape(rows, 4, columns, 2)
    codes = (dots * _DOT_BITS[:, None, :]).sum(axis=(1, 3))
    return ["".join(chr(_BLANK + code) if code else " " for code in row) for row in codes.tolist()]


def _traced(snapshot: Snapshot) -> list[StreamView]:
    """Picks one stream for each sensor. For a PPG that is the first of its lights in `PPG_SIGNALS`."""
    views = [
        view
        for view in checks.sensors(snapshot)
        if checks.family(view) in TRACED and view.trace is not None and len(view.trace[0]) > 1
    ]
    order = ("ecg", *PPG_SIGNALS, "eda")
    best: dict[tuple[str, str], StreamView] = {}
    for view in sorted(views, key=lambda view: order.index(view.summary.signal)):
        best.setdefault((view.summary.device, checks.family(view)), view)
    return list(best.values())


def _drawn(view: StreamView, colour: int, columns: int, rows: int) -> list[Text]:
    assert view.trace is not None
    (t, v), family = view.trace, checks.family(view)
    span_s = max(float(t[-1] - t[0]), MIN_TRACE_S)
    min_range = 0.0
    if family == "eda":
        remark, min_range = f"{v[-1]:.2f} {SIGNALS['eda'].unit} now", MIN_EDA_RANGE_US
    else:
        span_s = min(span_s, max(2 * columns / DOTS_PER_S, MIN_TRACE_S))
        remark = f"last {span_s:.0f} s"
    name = (f"{view.summary.device} {family.upper()}  ", "bold")
    if view.stalled:  # a trace that stands still must not pass for a good signal
        return [styled((name, ("silent", "bold red"))), *[Text()] * (rows - 1)]
    dots = braille(t, v, span_s, min_range, columns, rows - 1)
    return [styled((name, (remark, "dim"))), Text("\n".join(dots), f"color({colour})")]


def traces(console: Console, snapshot: Snapshot, width: int, height: int) -> Lines:
    room, columns, views = height - FRAME_ROWS, max(width - FRAME_COLUMNS, 1), _traced(snapshot)
    lines = [] if views else [plain("No ECG, PPG or EDA yet", "dim")]
    views = views[: max(room // MIN_TRACE_ROWS, 0)]
    for index, view in enumerate(views):
        colour = DEVICE_COLOUR if view.summary.device == snapshot.device else REFERENCE_COLOUR
        rows = (room + len(views) - 1 - index) // len(views)
        lines += _drawn(view, colour, columns, rows)
    return panel(console, (("Traces", "bold"),), lines, width, height)
