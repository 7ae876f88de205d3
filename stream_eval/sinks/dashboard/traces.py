"""The last seconds of each ECG, PPG and EDA, in braille dots.

They change in every frame, so they are drawn with a few array operations and not by the plotting library.
"""

import numpy as np
from rich.color import Color
from rich.console import Console
from rich.segment import Segment
from rich.style import Style

from stream_eval.events import Floats
from stream_eval.reports.tables import plain
from stream_eval.results import Snapshot, StreamView
from stream_eval.signals import PPG_SIGNALS, SIGNALS
from stream_eval.sinks import checks
from stream_eval.sinks.dashboard.draw import (
    DEVICE_COLOUR,
    FRAME_COLUMNS,
    FRAME_ROWS,
    REFERENCE_COLOUR,
    Lines,
    panel,
    segments,
    styled,
)

FAMILIES = ("ecg", "ppg", "eda")  # they get room in this order
DOTS_PER_S, MIN_SPAN_S = 20, 3.0  # single beats stay apart, and there are always a few
MIN_EDA_RANGE_US = 0.05  # a smaller range would make noise look like responses
MIN_ROWS = 3  # a trace needs a title and two rows of dots
GAP_S = 0.5  # samples further apart than this are not joined
_BLANK = 0x2800
_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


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
        if checks.family(view) in FAMILIES and view.trace is not None and len(view.trace[0]) > 1
    ]
    order = ("ecg", *PPG_SIGNALS, "eda")
    best: dict[tuple[str, str], StreamView] = {}
    for view in sorted(views, key=lambda view: order.index(view.summary.signal)):
        best.setdefault((view.summary.device, checks.family(view)), view)
    return list(best.values())


def _drawn(console: Console, view: StreamView, colour: int, columns: int, rows: int) -> Lines:
    assert view.trace is not None
    (t, v), family = view.trace, checks.family(view)
    span_s = max(float(t[-1] - t[0]), MIN_SPAN_S)
    min_range = 0.0
    if family == "eda":
        remark, min_range = f"{v[-1]:.2f} {SIGNALS['eda'].unit} now", MIN_EDA_RANGE_US
    else:
        span_s = min(span_s, max(2 * columns / DOTS_PER_S, MIN_SPAN_S))
        remark = f"last {span_s:.0f} s"
    name = (f"{view.summary.device} {family.upper()}  ", "bold")
    if view.stalled:  # a trace that stands still must not pass for a good signal
        title, dots = (name, ("silent", "bold red")), [" " * columns] * (rows - 1)
    else:
        title = (name, (remark, "dim"))
        dots = braille(t, v, span_s, min_range, columns, rows - 1)
    style = Style(color=Color.from_ansi(colour))
    return [segments(console, styled(title), columns), *([Segment(row, style)] for row in dots)]


def traces(console: Console, snapshot: Snapshot, width: int, height: int) -> Lines:
    room, columns, views = height - FRAME_ROWS, max(width - FRAME_COLUMNS, 1), _traced(snapshot)
    lines = [] if views else [segments(console, plain("No ECG, PPG or EDA yet", "dim"), columns)]
    views = views[: max(room // MIN_ROWS, 0)]
    for index, view in enumerate(views):
        colour = DEVICE_COLOUR if view.summary.device == snapshot.device else REFERENCE_COLOUR
        rows = (room + len(views) - 1 - index) // len(views)
        lines += _drawn(console, view, colour, columns, rows)
    return panel(console, plain("Traces", "bold"), lines, width, height)
