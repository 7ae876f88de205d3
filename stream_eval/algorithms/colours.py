"""One PPG from all the colours of light that a device has.

Which colour shows the pulse best depends on the skin and the site, and a faint pulse is clearer in their sum
than in any one. So each colour is weighted by how strongly it has lately shown the pulse, over its noise. The
weights apply to the changes from sample to sample, so that new weights make no jump in the light.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms.stage import NO_SAMPLES, Stage, joined, since
from stream_eval.events import Floats
from stream_eval.streams.series import Samples, nearest

INPUTS = ("ppg", "second_colour", "third_colour")
SAME_SAMPLE_S = 0.02  # two colours' samples that are stamped this close were taken together
RATE_HZ, BLOCK = 25, 128  # the weights hold for a block of this many samples
MEMORY = 4  # they come from this many blocks before it
BAND_HZ = (0.7, 4.0)
VOTES = (1.5, 1.0, 1.0)  # the first colour breaks a tie

# A lamp's flicker aliases to a steady rate. It adds the same counts to every colour, whereas a pulse depends
# on the colour. And since the colours are sampled in turn, it reaches each in another phase.
FLICKER_POWER_SHARE = 0.6  # the weakest colour has at least this much of the strongest one's power
FLICKER_IN_PHASE = 0.3  # their sum has at most this much of the power that it would have in phase

_BLOCK_S = BLOCK / RATE_HZ
_BINS = np.arange(math.ceil(BAND_HZ[0] * _BLOCK_S), math.floor(BAND_HZ[1] * _BLOCK_S) + 1)
_TAPER = np.hanning(BLOCK)
_TINY = 1e-100


class MixedColours(Stage):
    """Gives `ppg` at the first colour's sample times. A colour that is missing adds nothing."""

    lookahead_s = SAME_SAMPLE_S

    def __init__(self) -> None:
        self._unmixed = dict.fromkeys(INPUTS, NO_SAMPLES)
        self._recent = NO_SAMPLES  # the colours side by side, as far back as the weights look
        self._level = math.nan

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        self.frontier = until - SAME_SAMPLE_S
        new = self._side_by_side(inputs)
        if not len(new.t):
            return {}
        if not len(self._recent.t):
            self._recent, self._level = Samples(new.t[:1] - 1, new.v[:1]), np.nan_to_num(new.v[0, 0])
        t, light = joined([self._recent, new])
        blocks = (new.t // _BLOCK_S).astype(np.int64)
        weights = _weights(t, light, blocks[0], blocks[-1])[blocks - blocks[0]]
        changes = sum((np.diff(light[-len(blocks) - 1 :], axis=0) * weights).T)
        mixed = np.cumsum(np.concatenate([[self._level], np.nan_to_num(changes)]))[1:]
        self._recent, self._level = since(Samples(t, light), (blocks[-1] - MEMORY) * _BLOCK_S, 2), mixed[-1]
        return {"ppg": Samples(new.t, mixed)}

    def _side_by_side(self, inputs: Mapping[str, Samples]) -> Samples:
        """Gives the first colour's new samples up to the frontier, each with the other colours' nearest."""
        known = {name: joined([old, inputs.get(name, NO_SAMPLES)]) for name, old in self._unmixed.items()}
        ready = int(known["ppg"].t.searchsorted(self.frontier, "right"))
        at = known["ppg"].t[:ready]
        light = np.zeros((ready, len(INPUTS)))
        for column, (name, (t, v)) in zip(light.T, known.items(), strict=True):
            if np.array_equal(t[:ready], at):
                column[:] = v[:ready]
            elif len(t):
                rows = nearest(t, at)
                rows -= t[rows] > at + SAME_SAMPLE_S
                column[:] = np.where(rows >= 0, v[rows], 0)
            # The first colour's samples are used once, but another's last one may yet be the nearest.
            self._unmixed[name] = since(known[name], math.nextafter(self.frontier, math.inf), name != "ppg")
        return Samples(at, light)


def _weights(t: Floats, light: Floats, first: int, last: int) -> Floats:
    """Gives the colours' weights from block `first` to `last`, with shape (blocks, colours).

    They make the pulse as high as it is in its strongest colour, or they are 0 if only flicker shows.
    """
    at = np.arange((first - MEMORY) * BLOCK - 1, last * BLOCK) / RATE_HZ
    slopes = np.nan_to_num(np.diff([np.interp(at, t, colour) for colour in light.T]))
    spectra = np.fft.rfft(slopes.reshape(len(slopes), -1, BLOCK) * _TAPER)[..., _BINS].transpose(1, 2, 0)
    # Drift makes the light's spectrum fall, and white noise makes its slope's rise. This lies between them.
    products = spectra[..., None] * spectra[..., None, :].conj() / _BINS[:, None, None]
    cross = np.sum([products.real[k : len(products) - MEMORY + 1 + k] for k in range(MEMORY)], axis=0)
    power = cross.diagonal(axis1=2, axis2=3)
    noise = np.sort(power, axis=1)[:, len(_BINS) // 2] + _TINY

    rows, contrast = np.arange(len(power)), power / noise[:, None]
    peak = contrast.sum(axis=2).argmax(axis=1)
    cross, best = cross[rows, peak], contrast[rows, peak].argmax(axis=1)
    pulse = cross[rows, best]  # this is in proportion to the pulse's height in each colour
    # A colour can show the pulse upside down. The colours vote on its sign, and any that loses is left out.
    votes = (pulse / np.sqrt(power[rows, peak] + _TINY) * VOTES).sum(axis=1, keepdims=True)
    pulse = np.maximum(pulse * np.sign(votes), 0)
    pulse[:, 0] += _TINY  # with nothing to go by, the first colour stands alone
    weights = pulse / noise
    weights *= (pulse.max(axis=1) / (weights * pulse).sum(axis=1))[:, None]
    return np.where(_is_flicker(cross)[:, None], 0.0, weights)


def _is_flicker(cross: Floats) -> NDArray[np.bool_]:
    """`cross` holds the colours' products with each other at the peak: shape (blocks, colours, colours)."""
    power = cross.diagonal(axis1=1, axis2=2)
    equal = power.min(axis=1) > FLICKER_POWER_SHARE * power.max(axis=1)
    return np.asarray(equal & (cross.sum(axis=(1, 2)) < FLICKER_IN_PHASE * len(INPUTS) * power.sum(axis=1)))
