"""One-to-one matching of beats, as in ANSI/AAMI EC57."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_eval.events import Floats
from stream_eval.scorers.fscore import FScore
from stream_eval.streams.series import nearest

TOLERANCE_S = 0.15  # EC57's match window


def partners(reference: Floats, device: Floats, tolerance_s: float = TOLERANCE_S) -> NDArray[np.intp]:
    """Gives the index of each reference beat's device beat, or -1. The closest pairs are made first."""
    found, taken = np.full(len(reference), -1), np.zeros(len(device), bool)
    left, right = np.arange(len(reference)), np.arange(len(device))
    while len(left) and len(right):
        r, d = reference[left], device[right]
        partner = nearest(d, r)
        near = np.abs(d[partner] - r) < tolerance_s
        mutual = near & (nearest(r, d)[partner] == np.arange(len(r)))
        found[left[mutual]] = chosen = right[partner[mutual]]
        taken[chosen] = True
        left, right = left[near & ~mutual], right[~taken[right]]
    return found


def score_beats(reference: ArrayLike, device: ArrayLike, tolerance_s: float = TOLERANCE_S) -> FScore:
    """Matches two lists of beat times in seconds.

    >>> score_beats([1.0, 2.0, 3.0], [1.05, 2.4, 2.9])
    FScore(tp=2, fp=1, fn=1)
    """
    reference, device = np.sort(np.asarray(reference, float)), np.sort(np.asarray(device, float))
    hits = int(np.count_nonzero(partners(reference, device, tolerance_s) >= 0))
    return FScore(hits, len(device) - hits, len(reference) - hits)
