"""A run and its snapshot, built by hand, for the tests of what shows and steers it."""

import numpy as np
from msgspec.structs import replace

from stream_eval import results as r
from stream_eval.events import Notice
from stream_eval.sinks.base import Status
from stream_eval.snapshot import PairingView, Snapshot, StreamView

HOSTILE = "[/bold]<script>$\\x$|\x1b[2J"
FIGURES = {
    "temperature": {"mae": 0.4, "coverage": 1.0},
    "hr": {"mae": 2.21, "mape": 2.8, "bias": 0.7, "coverage": 0.98},
    "beats": {"f1": 0.967, "precision": 0.975, "recall": None},
    "spo2": {"rmse": 1.9, "mae": 1.5, "coverage": 0.9},
    "scr": {"f1": 0.8},
    **{name: {"mae": 12.5, "coverage": 0.9} for name in ("ibi", "rmssd", "sdnn", "eda")},
}


def stream(device, signal, part=""):
    t = np.arange(200) / 25
    summary = r.StreamSummary(device=device, signal=signal, part=part, samples=995, lost=5, rate_hz=25.0)
    trace = (t, 2 + np.sin(7 * t)) if signal.startswith(("ecg", "ppg", "eda")) else None
    return StreamView(summary, 0.2, False, 0.97 if signal in ("ppg_ir", "ecg") else None, trace)


def snapshot(references=("cyton",), name="sit"):
    streams = [stream("emotibit", signal, part) for signal in ("acc", "gyro", "mag") for part in "xyz"]
    singles = ("ppg_ir", "ppg_red", "ppg_green", "eda", "temperature", "hr", "ibi", "scr", "battery")
    streams += [stream("emotibit", signal) for signal in singles] + [stream(r, "ecg") for r in references]
    clock = r.TrackEntry(0.0, "locked", -2.5, 0.01, 3.0, "motion")
    t = 5.0 * np.arange(60)
    curve = r.Epochs(t.tolist(), (74 + 10 * np.sin(t / 35)).tolist(), (72 + 10 * np.sin(t / 35)).tolist())
    labels = r.LabelScore(
        classes=[name, "stand"], confusion=[[2, 1], [0, 2]], accuracy=0.8, balanced_accuracy=0.83,
        macro_f1=0.8, f1={}, kappa=None, chance=0.5,
    )  # fmt: skip
    update = r.Update(
        device="emotibit", reference="", clock=clock, convention="beats", scores=FIGURES, recent=FIGURES
    )
    view = PairingView(
        reference="", clock=clock, advice="", curves={"hr": curve}, labels=labels, update=update
    )
    pairings = [replace(view, reference=each, update=replace(update, reference=each)) for each in references]
    return Snapshot("emotibit", streams, pairings, [Notice(f"{name} went quiet", "warning")])


def changed(snapshot, signal, **changes):
    streams = [
        replace(view, **changes) if view.summary.signal == signal else view for view in snapshot.streams
    ]
    return replace(snapshot, streams=streams)


class Run:
    """Keeps what a sink asks of it."""

    def __init__(self, **status):
        self.status, self.asked, self.shown = Status(**status), [], snapshot()

    def snapshot(self):
        return self.shown

    def note(self, text, ago_s=0.0):
        self.asked.append(("note", text))
        self.ago_s = ago_s

    def label(self, text):
        self.asked.append(("label", text))

    def procedure(self, mark):
        self.asked.append(("mark", mark.name))

    def stop(self):
        self.asked.append(("stop", ""))
