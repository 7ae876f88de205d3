"""Finds the lag that pairs each beat of the device with the same beat in the reference.

A heart is nearly periodic, so cross-correlating two trains of beats gives a row of almost equal peaks, one
beat apart. Those are the candidates. At the true one, the reference foretells the time of each device beat
to within a few milliseconds. At the others, the heart's own variation is left over.

A candidate's evidence is a log likelihood ratio, summed over beats: how much better it foretells the
device's beats than the device's own earlier intervals do.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.align.correlation import Finding, borne_out
from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.streams.filters import hann, peaks, smooth
from stream_eval.streams.series import median, nearest

MIN_BEATS = 9
MAX_BEATS = 600  # This much history is enough for the steadiest hearts that can be aligned at all.
BLOCK_BEATS = 20  # Over this many beats, 1,500 ppm of drift moves a lag by only 25 ms.
BIN_S = 0.02
APART_BINS = 12  # Candidates are at least 0.24 s apart, which is one beat at 250 bpm.
EDGE_S = 0.75  # Candidates this far outside the range compete, but cannot win.
SAME_LAG_S = 0.09  # Posture moves the pulse by less than this, so a lag further off is another lag.
COVERED_S = 0.75  # With no beat this close, the reference has nothing to say of a device's beat.
AGREEING_SHARE = 0.6  # This share of some beats must have one lag for it to count as theirs.
LEVEL_BEATS = 12  # A beat's lag is foretold from the mean lag of this many before it.
MAX_ORDER = 8  # This bounds the autoregression that takes breathing out of the errors.
STIFFNESS = 3.0  # This keeps that autoregression from also taking out a lag that wanders off.
STRAY_SHARE = 0.03  # This share of beats is taken to be simply wrong.
FINEST_S = 5e-4  # No beat is timed better than this.

MIN_SUPPORT = 14.0  # A lock needs this much evidence against there being no relation at all.
FEW_BEATS = 120.0  # It needs more if the reference covers only a few of the beats.
MIN_LEAD = 6.0  # It must lead every other candidate by this much.
BREATHING_PER_BEAT = 0.1  # Breathing can favour a neighbouring beat by up to this much per beat.
MIN_LEAD_Z = 1.7  # The lead must also be this many standard errors, so that no few beats decide.

_KERNEL = hann(9)
Table = NDArray[Any]
"""A table has a row for each candidate, and a column for each beat."""


class _Paired(NamedTuple):
    partner: Table
    """The reference beat that each device beat is paired with."""
    covered: Table
    """A beat is covered if the reference has any beat near it."""
    centres_s: Table
    """The lag of the block that each beat is in."""


def find_lag(
    device: Floats,
    reference: Floats,
    ranges: Sequence[Interval],
    *,
    alone: bool = False,
    caution: float = 0.0,
) -> Finding | None:
    """Finds the lag within `ranges` that best explains the device's latest beats.

    With `alone`, lags outside the ranges do not compete. `caution` is further evidence to ask for.
    """
    device = device[-MAX_BEATS:]
    if min(len(device), len(reference)) < MIN_BEATS:
        return None
    lags = np.concatenate([_propose(device[-BLOCK_BEATS:], reference, *span) for span in ranges])
    paired = _pair(device, reference, lags)
    lags = paired.centres_s[:, -1]
    inside = np.any([(low <= lags) & (lags <= high) for low, high in ranges], axis=0)
    usable = (paired.covered.sum(axis=1) >= MIN_BEATS) & (inside | (not alone))
    if not usable.any():
        return None
    paired = _Paired(*(table[usable] for table in paired))
    gains = _gains(device, reference, paired)
    best = int(gains.sum(axis=1).argmax())
    index, covered, centres_s = (table[best] for table in paired)
    scatter_s = scatter((reference[index] - device)[covered])
    # Two lags are compared only on the beats for which both have a reference.
    shared = (paired.covered & covered)[:, 1:]
    rivals = ((paired.partner == index).mean(axis=1) < 0.5) & (shared.sum(axis=1) >= MIN_BEATS // 2)
    leads = ((gains[best] - gains) * shared)[rivals]
    per_beat = _bias_per_beat(reference[index[covered]], scatter_s)
    by_size = leads.sum(axis=1) / (MIN_LEAD + per_beat * shared[rivals].sum(axis=1))
    by_spread = leads.sum(axis=1) / np.sqrt(leads.var(axis=1) * leads.shape[1] + 1e-9) / MIN_LEAD_Z
    few_beats = float(FEW_BEATS * (1 / covered.mean() - 1) / covered.sum())
    since, until = borne_out(gains[best], covered[1:])
    return Finding(
        lag_s=float(centres_s[until]),
        sd_s=scatter_s,
        span=(device.item(since), device.item(until)),
        over_chance=float(gains[best].sum()) / (MIN_SUPPORT + caution + few_beats),
        over_rivals=float(np.minimum(by_size, by_spread).min(initial=math.inf)),
        at_edge=not inside[usable][best],
    )


def scatter(lags_s: Floats) -> float:
    """Gives a standard deviation that neither drift nor a stray beat disturbs."""
    return 1.05 * median(np.abs(lags_s[1:] - lags_s[:-1]))


def _bias_per_beat(true_t: Floats, scatter_s: float) -> float:
    """Gives by how much per beat the device's errors could favour a neighbouring lag, however many agree.

    Motion can spoil beats in step with the heart. Breathing moves the pulse in step with it too, which
    matters where that masks the heart's own variation.
    """
    intervals = np.diff(true_t)
    masking = min(1.0, scatter_s / (2 * scatter(intervals) + FINEST_S)) ** 2
    return scatter_s / max(median(intervals), FINEST_S) + BREATHING_PER_BEAT * masking


def _propose(device: Floats, reference: Floats, low: float, high: float) -> Floats:
    """Gives the peaks of the cross-correlation of the two smoothed trains of beats."""
    low -= EDGE_S
    bins = round((high + EDGE_S - low) / BIN_S)
    first, last = reference.searchsorted([device[0] + low, device[-1] + low + bins * BIN_S])
    at = (reference[first:last] - device[:, None] - low).ravel() / BIN_S
    counts = np.bincount(at[(at >= 0) & (at < bins)].astype(int), minlength=bins)
    found, shift = peaks(smooth(counts.astype(float), _KERNEL), APART_BINS)
    return low + (found + APART_BINS + shift + 0.5) * BIN_S


def _pair(device: Floats, reference: Floats, lags: Floats) -> _Paired:
    """Follows each lag back through time, block by block, so that drift cannot slip it."""
    shape = len(lags), len(device)
    paired = _Paired(np.empty(shape, np.intp), np.empty(shape, bool), np.empty(shape))
    for end in range(len(device), 0, -BLOCK_BEATS):
        block = slice(max(0, end - BLOCK_BEATS), end)
        expected = device[block] + lags[:, None]
        paired.partner[:, block] = partner = nearest(reference, expected)
        miss = reference[partner] - expected
        within = (expected > reference[0] - SAME_LAG_S) & (expected < reference[-1] + SAME_LAG_S)
        paired.covered[:, block] = near = within & (np.abs(miss) < COVERED_S)
        centre = _medians(miss, near)
        agreeing = (np.abs(miss - centre) < SAME_LAG_S).sum(axis=1)
        agreed = agreeing > np.maximum(near.sum(axis=1) * AGREEING_SHARE, MIN_BEATS // 2)
        lags = lags + np.where(agreed, centre[:, 0], 0)
        paired.centres_s[:, block] = lags[:, None]
    return paired


def _gains(device: Floats, reference: Floats, paired: _Paired) -> Table:
    """Gives each candidate's evidence from each beat after the first."""
    valid = paired.covered[:, 1:] & paired.covered[:, :-1]
    errors = _unforeseen(_lag_errors(reference[paired.partner] - device, paired), valid, STIFFNESS)
    own = np.diff(device)[None]
    surprise = _unforeseen(own - np.median(own), np.ones(own.shape, bool))
    gains = _likelihood(errors, valid) - _likelihood(np.broadcast_to(surprise, valid.shape), valid)
    # Any lag explains the long interval that a missed beat leaves, so that earns nothing.
    return np.where(np.diff(paired.partner, axis=1) == 1, gains, np.minimum(gains, 0)) * valid


def _lag_errors(lags_s: Table, paired: _Paired) -> Table:
    """Gives how far each beat's lag is from the mean of those before it, leaving strays out of the mean."""
    sound = paired.covered & (np.abs(lags_s - paired.centres_s) < SAME_LAG_S)
    running = np.cumsum([lags_s * sound, sound], axis=2)
    running[..., LEVEL_BEATS:] -= running[..., :-LEVEL_BEATS].copy()
    sums, counts = running
    means_s = np.where(counts > 0, sums / np.maximum(counts, 1), paired.centres_s)
    return np.asarray(lags_s[:, 1:] - means_s[:, :-1])


def _medians(x: Table, valid: Table) -> Table:
    ordered = np.sort(np.where(valid, x, 1.0e3), axis=1)
    return np.asarray(ordered[np.arange(len(x)), valid.sum(axis=1) // 2][:, None])


def _unforeseen(x: Table, valid: Table, stiffness: float = 0.0) -> Table:
    """Gives what each row's own past does not foresee, by an autoregression that ignores outliers.

    `stiffness` pulls the sum of its coefficients to zero, so that it cannot foresee a slow wander.
    """
    order, size = min(max(x.shape[1] // LEVEL_BEATS, 1), MAX_ORDER), np.abs(x)
    padded = np.zeros((len(x), order + x.shape[1]))
    padded[:, order:] = now = np.where(valid & (size < 6 * (_medians(size, valid) + 2 * FINEST_S)), x, 0)
    past = np.stack([padded[:, k : k - order] for k in range(order)], axis=1)
    gram = past @ past.transpose(0, 2, 1)
    # With few values, the coefficients are kept small.
    shrinkage = np.eye(order) * (order + 2) / np.maximum(valid.sum(axis=1), 1)[:, None, None]
    gram += (gram[:, :1, :1] + 1e-9) * (shrinkage + stiffness)
    return np.asarray(x - (np.linalg.solve(gram, past @ now[..., None]).transpose(0, 2, 1) @ past)[:, 0])


def _likelihood(error: Table, valid: Table) -> Table:
    """Gives the log density under Student's t (3 degrees of freedom), scaled to each row, plus strays."""
    squared = error * error
    scale2 = _medians(squared, valid) / 0.765**2 + FINEST_S**2
    weighted = np.where(valid, 4 * squared / (3 + squared / scale2), 0).sum(axis=1, keepdims=True)
    scale2 = weighted / np.maximum(valid.sum(axis=1, keepdims=True), 1) + FINEST_S**2
    density = 0.3676 / np.sqrt(scale2) / (1 + squared / (3 * scale2)) ** 2
    return np.asarray(np.log((1 - STRAY_SHARE) * density + STRAY_SHARE))
