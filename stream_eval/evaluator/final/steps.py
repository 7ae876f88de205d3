"""Figures of each step as a whole, and how they change from one step to the next."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.variability import intervals_near
from stream_eval.evaluator.run import LabelledSpan, Stretch
from stream_eval.events import Floats
from stream_eval.results import AgreementScore, Change, CountScore, Scores, Sides, Step
from stream_eval.scorers.hrv import CLEAN, band_powers, time_domain
from stream_eval.streams.series import Samples, Series

MIN_HRV_STEP_S = 60.0
TIMING_ALLOWANCE_S = 1.0  # a step that was planned as a minute may come out a little shorter


def figures(
    span: LabelledSpan, scores: Scores, variability: Comparison[Series] | None, stretches: Sequence[Stretch]
) -> dict[str, Sides]:
    found: dict[str, Sides] = {}
    for name in ("hr", "eda"):
        if isinstance(level := scores.get(name), AgreementScore):
            found[name] = Sides(level.device_mean, level.reference_mean)
    known = [(np.array(each[:2]), each.segment) for each in stretches if span.start <= each.start < span.end]
    spans = [(edges, segment.to_reference(edges)) for edges, segment in known if segment]
    length_s = sum(edges[1] - edges[0] for edges, _ in spans) + TIMING_ALLOWANCE_S
    if variability and variability.has("intervals") and length_s >= MIN_HRV_STEP_S:
        device_spans, true_spans = zip(*spans, strict=True)
        device = _variability(variability.device["intervals"], device_spans, variability.cleaning, length_s)
        true = _variability(variability.reference["intervals"], true_spans, variability.cleaning, length_s)
        found |= {name: Sides(device.get(name), value) for name, value in true.items()}
    if isinstance(responses := scores.get("scr"), CountScore):
        found["scr_rate"] = Sides(responses.device_per_min, responses.reference_per_min)
        if responses.tp:
            found["scr_amplitude"] = Sides(responses.device_amplitude, responses.reference_amplitude)
    return found


def _variability(
    series: Series, spans: Sequence[Floats], cleaning: bool, length_s: float
) -> Mapping[str, float]:
    t, v = intervals_near(series, np.concatenate(spans), cleaning)
    inside = np.concatenate(spans).searchsorted(t) % 2 == 1
    # What lies in a pause counts as not clean, so that no difference is taken across it.
    v[~inside, CLEAN] = 0
    return time_domain(v, length_s) | band_powers(Samples(t, v), length_s)


def changes(steps: Sequence[Step]) -> Iterator[Change]:
    for before, after in pairwise(step for step in steps if step.figures):
        for name, now in after.figures.items():
            then = before.figures.get(name, Sides(None, None))
            values = np.array([(now.device, now.reference), (then.device, then.reference)], float)
            if np.isfinite(values).all():
                device, reference = (values[0] - values[1]).tolist()
                same_way = bool(np.sign(device) == np.sign(reference))
                yield Change(name, before.label, after.label, device, reference, same_way)
