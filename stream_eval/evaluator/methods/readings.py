"""Readings, such as a heart rate: each stands until the next, and both sides are averaged over each epoch."""

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.held import Held, held, paired_means
from stream_eval.evaluator.table import Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.streams.series import Series
from stream_eval.units import converter


def curves(comparison: Comparison[Series], edges: Floats, timing: Timing) -> tuple[Held, Held]:
    """Gives the device's values and the reference's, both on the reference's clock and in one unit."""
    device = held(comparison.device["values"], edges, comparison.signal, timing)
    reference = held(comparison.reference["values"], timing.lined_up(edges), comparison.signal, timing)
    if comparison.reference_unit and (convert := converter(comparison.reference_unit, comparison.unit)):
        reference = reference._replace(v=convert(reference.v))
    return device.lined_up(timing), reference


def cut(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    means = paired_means(timing.lined_up(edges), *curves(comparison, edges, timing))
    return Table(rows_of(edges, **means._asdict()), {})
