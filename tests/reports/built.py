"""Results and runs built by hand, for the tests of what shows them."""

import numpy as np
from msgspec.structs import replace

from stream_eval import results as r
from stream_eval.events import Notice
from stream_eval.scorers.agreement import Agreement
from stream_eval.scorers.confusion import Confusion
from stream_eval.sinks.base import Status
from stream_eval.snapshot import PairingView, Snapshot, StreamView
from stream_eval.timeline import Curve, MatchedEvents, Timeline

START = 1_700_000_000.0
HOSTILE = "[/bold]<script>$\\x$|\x1b[2J"


def table(device, reference, causes=None, epoch_s=5.0, **about):
    """A table whose rows are whole: each has a cause, or was scored for all its length."""
    t = START + epoch_s * np.arange(len(device) + 1)
    causes = causes or [""] * len(device)

    def seconds(*counted):
        return [epoch_s * (cause in counted) for cause in causes]

    return r.Epochs(
        t[:-1].tolist(), list(device), list(reference), end=t[1:].tolist(), cause=causes, epoch_s=epoch_s,
        reference_s=seconds("", "stuck", "device"), answered_s=seconds(""),
        scored_s=seconds("", "stuck"), **about,
    )  # fmt: skip


def epochs(error=2.0, n=60, seed=0, level=72.0, swing=10.0, **causes):
    """Each keyword is a cause, with the range of rows that have it."""
    rng = np.random.default_rng(seed)
    reference = level + swing * np.sin(np.arange(n) / 7)
    device = reference + error * rng.choice([-1, 1], n)
    why = [next((cause for cause, rows in causes.items() if k in rows), "") for k in range(n)]
    return table(
        [x if cause in ("", "stuck") else None for x, cause in zip(device.tolist(), why, strict=True)],
        [x if cause != "reference" else None for x, cause in zip(reference.tolist(), why, strict=True)],
        why,
    )


def agreement(pairs, **changes):
    scorer = Agreement()
    scorer.update(np.array(pairs.device, float), np.array(pairs.reference, float))
    extent = {"scored": "device", "coverage": 0.98, "availability": 1.0, "duration_s": 5.0 * len(pairs.t)}
    return replace(scorer.result(), **{**extent, "unit": "bpm", "convention": "beats", **changes})


def labels(names=("sit", "stand")):
    scorer = Confusion()
    scorer.update(np.array(names, object)[[0, 0, 0, 1, 1]], np.array(names, object)[[0, 0, 1, 1, 1]])
    return replace(scorer.result(), scored="device", coverage=1.0)


def pairing(reference="cyton", error=2.0, seed=0, hr=None, **changes):
    pairs = epochs(error, seed=seed)
    score = agreement(
        pairs,
        **{"verdict": "within the 10% MAPE used by CTA-2065, on this recording", "latency_s": 1.75}
        | (hr or {}),
    )
    beats = r.CountScore(tp=745, fp=19, fn=31, precision=0.975, recall=0.96, f1=0.967, scored="device")
    track = [r.TrackEntry(START, "searching", None)]
    track += [r.TrackEntry(t, "locked", -2.5, 0.01, 3.0, "motion") for t in pairs.t[1:]]
    alignment = r.Alignment(
        state="locked", basis="motion", offset_s=-2.5, uncertainty_s=0.01, drift_ppm=3.0, beat_delay_s=0.74,
        track=track, model=[(START, -2.5), (START + 300, -2.499)],
    )  # fmt: skip
    fields = {
        "device": "emotibit",
        "reference": reference,
        "alignment": alignment,
        "scores": {"hr": score, "beats": beats},
        "live_scores": {"hr": replace(score, mae=9.87)},
        "epochs": {"hr": pairs},
    }
    return r.Pairing(**fields | changes)


def result(*pairings, notices=(), **run):
    return r.Result(
        pairings=list(pairings or [pairing()]),
        streams=[],
        notices=list(notices),
        run=r.RunInfo(**run),
        scoring=r.Scoring(rules=r.RULES),
    )


def full(name="mine"):
    """A result with one of everything, and `name` wherever a user's text can go."""
    base = pairing()
    hr, pairs = base.scores["hr"], epochs(1.0)
    own = {"hr": agreement(pairs, scored=name, lookahead_s=20.0)}
    oxygen = epochs(0.5, level=97, swing=0.5)
    return result(
        pairing(
            name,
            scores={
                **base.scores,
                "spo2": agreement(oxygen, unit="%", narrow_range=True),
                "labels": labels((name, "b")),
            },
            epochs={"hr": base.epochs["hr"], "spo2": oxygen},
            steps=[
                r.Step(name, START, START + 150, {"hr": hr}),
                r.Step("stand", START + 150, START + 300, {"hr": None}),
            ],
            algorithms=[
                r.AlgorithmResult(name="device", scores={"hr": hr}, epochs={"hr": base.epochs["hr"]}),
                r.AlgorithmResult(
                    name=name,
                    scores=own,
                    epochs={"hr": pairs},
                    compute_s=0.25,
                    failures=2,
                    differences={"hr": r.Difference("device", 60, -1.0, (-1.2, -0.8))},
                ),
            ],
        ),
        notices=[Notice(name, "warning")],
        dataset=name,
        subject=name,
        simulated=True,
    )


def with_timeline(name="mine", seconds=300):
    """A run whose device goes wrong from 200 to 205 s, where it misses a beat, adds one and moves most."""
    pairs = epochs(1.0, n=seconds // 5, reference=range(10, 12))
    pairs.device[40] = pairs.reference[40] + 30
    made = result(
        pairing(
            name,
            scores={"hr": agreement(pairs, epoch_s=5.0), "beats": pairing().scores["beats"]},
            epochs={"hr": pairs},
            steps=[r.Step(name, START, START + 150, {}), r.Step("stand", START + 150, START + seconds, {})],
            span=(START, START + seconds),
        )
    )

    def curve(device, signal, rate_hz, values, source="device"):
        t = np.arange(0, seconds, 1 / rate_hz)
        return Curve(device, signal, "", source, START + t, values(t).astype(np.float32))

    beats = START + np.arange(0.5, seconds, 1.0)
    reference_t, device_t = np.append(beats, np.nan), np.append(beats + 0.01, START + 203.0)
    device_t[201] = np.nan
    curves = [
        curve(name, "ecg", 125, lambda t: np.exp(-(((t % 1 - 0.5) / 0.02) ** 2))),
        curve("emotibit", "ppg_green", 50, lambda t: 1e4 + np.sin(2 * np.pi * t)),
        curve(name, "hr", 0.2, lambda t: np.array(pairs.reference, float)),
        curve("emotibit", "hr", 0.2, lambda t: np.array(pairs.device, float)),
        curve("emotibit", "motion", 1, lambda t: 1 + t / seconds + 9 * (t // 5 == 40)),
        curve("emotibit", name, 1, np.cos, source=name),
    ]
    made.timelines.append(
        Timeline("emotibit", name, curves, [MatchedEvents("beats", "device", reference_t, device_t)])
    )
    return made


def skin_and_variability():
    """A pairing with HRV, and with EDA at its three levels."""
    level, windows = epochs(0.5, level=5, swing=1, device=[0, 1, 2, 3, 8, 9]), epochs(4.0, n=5, level=40)
    cleaning = {"device_dropped": 0.12, "reference_dropped": 0.01, "uncleaned_mae": 69.0}
    means = {"device_mean": 44.0, "reference_mean": 40.0}
    scores = {
        "rmssd": agreement(
            windows, unit="ms", epoch_s=60.0, no_pass="the device was silent", **cleaning | means
        ),
        "eda": agreement(level, unit="µS", phasic_r=0.83, phasic_lag_s=0.25, scored="built-in EDA"),
        "scr": r.CountScore(
            tp=8,
            fp=1,
            fn=2,
            precision=8 / 9,
            recall=0.8,
            f1=16 / 19,
            device_per_min=1.8,
            reference_per_min=2.0,
            scored="built-in EDA",
            withheld="the reference was mostly bad",
        ),
        "temperature": agreement(epochs(0.1, level=33, swing=1), unit="°C", pace_s=300.0),
    }
    steps = [
        r.Step(
            "rest",
            START,
            START + 150,
            {},
            {"rmssd": r.Sides(50, 45), "lf": r.Sides(None, 800), "eda": r.Sides(4, 6)},
        ),
        r.Step("sums", START + 150, START + 300, {}, {"rmssd": r.Sides(30, 25), "eda": r.Sides(3.5, 7)}),
    ]
    changes = [
        r.Change("rmssd", "rest", "sums", -20, -20, True),
        r.Change("eda", "rest", "sums", -0.5, 1, False),
    ]
    return pairing(scores=scores, epochs={"eda": level}, steps=steps, changes=changes)


def snapshot(references=("cyton",), name="sit"):
    signals = [(s, p) for s in ("acc", "gyro", "mag") for p in "xyz"]
    singles = ("ppg_ir", "ppg_red", "ppg_green", "eda", "temperature", "hr", "ibi", "SA", "SF", "SR")
    rows = [("emotibit", *pair) for pair in signals + [(s, "") for s in singles]]
    streams = [
        StreamView(
            r.StreamSummary(device=device, signal=signal, part=part, samples=990, lost=10, rate_hz=25.0),
            0.2, False, 0.97 if signal in ("ppg_ir", "ecg") else None,
        )
        for device, signal, part in rows + [(each, "ecg", "") for each in references]
    ]  # fmt: skip
    clock = r.TrackEntry(START, "locked", -2.5, 0.01, 3.0, "motion")
    figures = {
        "hr": {"mae": 2.21, "mape": 2.8, "bias": 0.7, "coverage": 0.98},
        "beats": {"f1": 0.967, "precision": 0.975, "recall": None},
        "spo2": {"rmse": 1.9, "mae": 1.5, "coverage": 0.9},
    }
    pairings = [
        PairingView(
            reference=each,
            clock=clock,
            advice="",
            curves={"hr": epochs()},
            labels=labels((name, "stand")),
            update=r.Update(
                device="emotibit",
                reference=each,
                clock=clock,
                convention="beats",
                scores=figures,
                recent=figures,
            ),
        )
        for each in references
    ]
    return Snapshot("emotibit", streams, pairings, [Notice(f"{name} went quiet", "warning")])


class Run:
    """Keeps what a sink asks of it."""

    def __init__(self, **status):
        self.status, self.asked = Status(**status), []

    def snapshot(self):
        return snapshot()

    def note(self, text):
        self.asked.append(("note", text))

    def label(self, text):
        self.asked.append(("label", text))

    def procedure(self, finished):
        self.finished = finished

    def stop(self):
        self.asked.append(("stop", ""))
