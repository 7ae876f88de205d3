"""Two tables that lead into the timeline: the worst epochs, and how the error goes with motion."""

from typing import NamedTuple

import numpy as np

from stream_eval.events import Floats
from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.reports.html.markup import table, text
from stream_eval.reports.tables import TextGrid
from stream_eval.results import Pairing
from stream_eval.scorers.stats import spearman
from stream_eval.signals import signal_named
from stream_eval.timeline import MatchedEvents, Timeline

WORST = 10
APART_EPOCHS = 3  # or one bad stretch would fill the list
MIN_EPOCHS_FOR_QUARTERS = 12
MOTION = "motion"
_QUARTERS = ("stillest quarter", "second", "third", "quarter with most motion")


class Errors(NamedTuple):
    """The scored epochs of the headline quantity."""

    quantity: str
    t: Floats
    end: Floats
    device: Floats
    reference: Floats
    motion: Floats
    """The device's mean motion is NaN where it is not known."""

    @property
    def size(self) -> Floats:
        return np.abs(self.device - self.reference)


def errors_of(pairing: Pairing, timeline: Timeline) -> Errors | None:
    for quantity, rows in epochs.curves(pairing).items():
        if (kept := rows.scored).any():
            t, end = rows.edges[:-1][kept], rows.edges[1:][kept]
            return Errors(
                quantity, t, end, rows.device[kept], rows.reference[kept], _motion(timeline, t, end)
            )
    return None


def _motion(timeline: Timeline, starts: Floats, ends: Floats) -> Floats:
    curve = next((each for each in timeline.curves if each.signal == MOTION), None)
    if curve is None:
        return np.full(len(starts), np.nan)
    known = np.isfinite(curve.v)
    sums = np.append(0.0, np.cumsum(curve.v[known], dtype=float))
    first, last = np.searchsorted(curve.t[known], [starts, ends])
    return np.where(last > first, (sums[last] - sums[first]) / np.maximum(last - first, 1), np.nan)


def _worst(errors: Errors) -> list[int]:
    chosen: list[int] = []
    size, apart_s = errors.size, (APART_EPOCHS - 0.5) * np.median(errors.end - errors.t)
    for index in np.argsort(-size, kind="stable").tolist():
        if len(chosen) == WORST or size[index] == 0:
            break
        if all(abs(errors.t[index] - errors.t[other]) > apart_s for other in chosen):
            chosen.append(index)
    return chosen


def worst_epochs(pairing: Pairing, errors: Errors, timeline: Timeline, origin: float) -> str:
    source = getattr(pairing.scores.get("beats"), "scored", None)
    beats = next((each for each in timeline.events if (each.signal, each.source) == ("beats", source)), None)
    usual_motion = np.nanmedian(errors.motion) if np.isfinite(errors.motion).any() else 0.0
    rows, buttons = [], []
    for start, end, device, reference, motion in np.array(errors[1:]).T[_worst(errors)].tolist():
        at = w.clock(round(start - origin))
        rows.append(
            [
                at,
                epochs.step_labels(np.array([(start + end) / 2]), pairing.steps)[0],
                *(w.amount(device), w.amount(reference), w.signed(device - reference)),
                _beat_counts(beats, start, end) if beats else "",
                f"{motion / usual_motion:.1f} × the median" if usual_motion > 0 and motion >= 0 else "",
            ]
        )
        buttons.append(text("button", at, start=f"{start - origin:.3f}", end=f"{end - origin:.3f}"))
    sides = epochs.scored_by(pairing, errors.quantity, pairing.device), pairing.reference
    note = "The largest errors, without the neighbours of a larger one. Choose one to see it in the timeline."
    title, header = (
        f"Worst epochs: {w.with_unit(errors.quantity)}",
        ["at", "step", *sides, "error", "beats", "motion"],
    )
    return table(TextGrid(title, header, rows, note), first_cells=buttons)


def _beat_counts(beats: MatchedEvents, start: float, end: float) -> str:
    t = np.fmin(beats.reference_t, beats.device_t)
    inside = (t >= start) & (t < end)
    missed, false = (np.isnan(times[inside]).sum() for times in (beats.device_t, beats.reference_t))
    return f"{inside.sum() - missed - false} matched, {missed} missed, {false} false" if inside.any() else ""


def against_motion(errors: Errors) -> TextGrid | None:
    """Gives the error in each quarter of the epochs, from the stillest on, if the motion varied at all."""
    known = np.isfinite(errors.motion)
    motion, size = errors.motion[known], errors.size[known]
    if len(motion) < MIN_EPOCHS_FOR_QUARTERS or not np.ptp(motion):
        return None
    unit = signal_named(errors.quantity).unit
    rows = [
        [name, f"{motion[own[0]]:.3g} to {motion[own[-1]]:.3g}", w.amount(size[own].mean(), unit)]
        for name, own in zip(_QUARTERS, np.array_split(np.argsort(motion, kind="stable"), 4), strict=True)
    ]
    note = (
        "Motion is the change in the device's acceleration, in the sensor's units. Its rank correlation with "
        f"the size of the error is {w.number(spearman(motion, size))}. Each point leads to the timeline."
    )
    return TextGrid("Error against motion", ["epochs", "motion", "MAE"], rows, note)
