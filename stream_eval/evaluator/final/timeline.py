"""Puts the series behind a pairing's scores on the device's clock."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from stream_eval.align.model import on_device_clock, points
from stream_eval.align.motion import RATE_HZ, motion
from stream_eval.evaluator.final.aligned import Aligned
from stream_eval.evaluator.final.scores import Scored
from stream_eval.evaluator.offers import Node
from stream_eval.evaluator.plan import PairingPlan
from stream_eval.events import Floats
from stream_eval.signals import SIGNALS
from stream_eval.streams.series import Series
from stream_eval.timeline import Curve, MatchedEvents, Timeline

MOTION_PIECE_S = 3600
MAX_MOTION_S = 7 * 86400


def timeline(
    aligned: Aligned,
    scored: Sequence[Scored],
    plan: PairingPlan,
    extras: Iterable[Node],
    series_of: Callable[[Node], Series],
) -> Timeline:
    """`extras` are the traces and motion of every device, and all that algorithms returned."""
    device, reference, others = aligned.device, aligned.reference, {node: series_of(node) for node in extras}
    drawn: dict[Series, tuple[Node, str]] = {}
    for comparison in plan.comparisons:
        if comparison.method in ("readings", "skin"):
            for node in (comparison.device["values"], comparison.reference["values"]):
                drawn.setdefault(series_of(node), (node, comparison.quantity))
    for node, series in others.items():
        returned = node.stream.algorithm and node.signal not in ("beats", "scr") and series.v.dtype != object
        if node.stream.device in (device, reference) and (node.signal == "trace" or returned):
            drawn.setdefault(series, (node, node.stream.signal))
    curves = [
        Curve(
            node.stream.device,
            signal,
            (SIGNALS[signal].unit if signal in SIGNALS else "") or node.stream.unit,
            node.title,
            series.t if node.stream.device == device else on_device_clock(series.t, points(aligned.segments)),
            series.v,
        )
        for series, (node, signal) in drawn.items()
        if len(series.t)
    ]
    motions = (s for node, s in others.items() if (node.signal, node.stream.device) == ("motion", device))
    if moved := [series for series in motions if len(series.t)]:
        curves.append(Curve(device, "motion", "", "device", *_motion_by_second(moved)))
    return Timeline(device, reference, curves, matched_events(scored))


def _motion_by_second(parts: list[Series]) -> tuple[Floats, Floats]:
    first = int(min(part.t[0] for part in parts))
    end = min(int(max(part.t[-1] for part in parts)) + 1, first + MAX_MOTION_S)
    sizes = []
    for start in range(first, end, MOTION_PIECE_S):
        piece = motion(parts, start * RATE_HZ, min(MOTION_PIECE_S, end - start) * RATE_HZ)
        sizes.append(piece.reshape(-1, RATE_HZ).mean(axis=1))
    return np.arange(first, end, dtype=np.float64), np.concatenate(sizes)


def matched_events(scored: Sequence[Scored]) -> list[MatchedEvents]:
    found = []
    for each in scored:
        if columns := dict(each.table.matches):
            times = columns.pop("reference_t"), columns.pop("device_t")
            found.append(MatchedEvents(each.quantity, each.epochs.scored, *times, columns))
    return found
