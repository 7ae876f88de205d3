"""Ways to write an algorithm. Try: stream-eval replay DATASET --algorithm heart_rate.py:spectral"""

import numpy as np

from stream_eval import algorithm


def spectral(window):
    """The strongest frequency of the last 10 s. A plain function needs nothing more than this."""
    ppg = window["ppg"]
    slope = np.diff(ppg.v)
    power = np.abs(np.fft.rfft((slope - slope.mean()) * np.hanning(len(slope)), 4096))
    bpm = 60 * np.fft.rfftfreq(4096, 1 / ppg.rate_hz)
    return {"hr": bpm[np.argmax(power * ((bpm > 40) & (bpm < 200)) / (bpm + 1))]}


@algorithm(signals=["ppg"], window_s=4, step_s=1)
def steepest(window):
    """Beats at the steepest falls of the light. Heart rate is then scored from these beats too."""
    ppg = window["ppg"]
    fall = np.convolve(-np.diff(ppg.v), [1, 2, 1], "same")
    top = (fall[1:-1] > fall[:-2]) & (fall[1:-1] >= fall[2:]) & (fall[1:-1] > 0.6 * fall.max())
    times = ppg.t[1:-2][top]
    return {"beats": times[times < window.end - 0.3]}


class Smoothed:
    """Keeps state between calls, and is fed by another algorithm: give both with --algorithm."""

    signals = ("spectral.hr",)
    window_s = step_s = 1.0

    def __init__(self):
        self.rate = None

    def __call__(self, window):
        for value in window["spectral.hr"].v:
            self.rate = value if self.rate is None else 0.7 * self.rate + 0.3 * value
        return {"hr": self.rate}
