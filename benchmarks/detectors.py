"""The accuracy and cost of the built-in beat detectors and heart rate.

    python benchmarks/detectors.py [FOLDER] [--mitdb DIR] [--troika DIR] [--bami DIR]

FOLDER is as for alignment.py; without it, the runs at rest are simulated. The other folders hold those public
data sets as they are published. Every figure but NeuroKit2's is what the evaluator gives, with its alignment.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import stream_eval
from stream_eval import Evaluator, Settings, Stream, chunk
from stream_eval.algorithms import registry
from stream_eval.algorithms.beats import ECG, PPG, detect_beats
from stream_eval.algorithms.stage import joined
from stream_eval.datasets.open import open_dataset
from stream_eval.events import Chunk
from stream_eval.scorers.beats import score_beats
from stream_eval.sources.simulated import Scenario, simulate
from stream_eval.streams.series import Samples, nearest


def signals_of(dataset):
    """Each signal whole, by name."""
    parts = {}
    for event in (event for feed in dataset.feeds for event in feed()):
        if isinstance(event, Chunk) and len(event.t):
            parts.setdefault(event.stream, []).append(Samples(event.t, event.v))
    return {stream.signal: joined(pieces) for stream, pieces in parts.items()}


def heart_rate(wrist, chest):
    """The score of a wrist's signals against a chest's."""
    chunks = [
        chunk(Stream(device, signal), *samples)
        for device, signals in (("wrist", wrist), ("chest", chest))
        for signal, samples in signals.items()
    ]
    evaluator = Evaluator(Settings(device="wrist"), updates=False)
    for event in [*(chunk(each.stream) for each in chunks), *chunks]:
        evaluator.push(event)
    return evaluator.finish().pairings[0].scores["hr"]


def show_rates(title, scores):
    errors = np.array([np.nan if score.mae is None else score.mae for score in scores])
    availability = np.array([score.availability or 0 for score in scores])
    print(
        f"Heart rate, {title}, {len(scores)} runs: mean MAE {np.nanmean(errors):.2f} bpm (worst"
        f" {np.nanmax(errors):.2f}), availability {availability.mean():.3f} (worst {availability.min():.2f})"
    )


def in_exercise(title, runs):
    show_rates(title, [heart_rate(wrist, chest) for wrist, chest in runs])
    blind = [heart_rate({"ppg_green": wrist["ppg_green"]}, chest) for wrist, chest in runs]
    show_rates(f"{title}, no accelerometer", blind)


def troika(path):
    ecg, light, _, *acc = loadmat(path)["sig"]
    t = np.arange(len(ecg)) / 125
    return {"ppg_green": (t, light), "acc": (t, np.transpose(acc))}, {"ecg": (t, ecg)}


def bami(path):
    run = loadmat(path)
    t = np.arange(run["sigPPG"].shape[1]) / 50
    wrist = {"ppg_green": (t, run["sigPPG"][0] * 1.0), "acc": (t, run["sigAcc"].T * 1.0)}
    # The beats are noise in places, where the authors drew a rate by interpolation. Those are left out.
    beats, intervals_s = run["timeECG"].ravel()[1:], np.diff(run["timeECG"].ravel())
    kept = np.abs(run["bpmECG"].ravel()[1:] * intervals_s / 60 - 1) < 0.05
    return wrist, {"ibi": (beats[kept], 1e3 * intervals_s[kept])}


def f1(pulses, beats):
    """Pulses are matched with the ECG's beats once their median delay is removed."""
    pulses = pulses + np.median(beats[nearest(beats, pulses)] - pulses)
    low, high = max(pulses[0], beats[0]) - 0.2, min(pulses[-1], beats[-1]) + 0.2
    return score_beats(*(x[(x > low) & (x < high)] for x in (beats, pulses))).result().f1


def resting_runs(folder):
    """The PPG and the ECG of each run, on one clock."""
    if folder:
        for case in json.loads((folder / "cases.json").read_text()):
            if case["group"] == "steady-hearts":
                signals, clock = signals_of(open_dataset(folder / case["args"][1])), case["truth"]
                t, light = signals["ppg_ir"]
                t = t + clock["offset_s"] + (t - clock["t0"]) * clock["drift_ppm"] * 1e-6
                yield Samples(t, light), signals["ecg"]
        return
    for seed in range(6):
        signals = signals_of(simulate(Scenario(seed=seed, offset_s=0, jitter_s=0, noise=3)).dataset())
        yield signals["ppg_ir"], signals["ecg"]


def at_rest(folder):
    import neurokit2

    matches, rates = [], []
    for ppg, ecg in resting_runs(folder):
        peer = ppg.t[neurokit2.ppg_findpeaks(neurokit2.ppg_clean(-ppg.v[:, 0], 25), 25)["PPG_Peaks"]]
        matches.append([f1(pulses, detect_beats(ECG, *ecg)) for pulses in (detect_beats(PPG, *ppg), peer)])
        rates.append(heart_rate({"ppg_ir": ppg}, {"ecg": ecg}))
    for name, scores in zip(("built-in", "NeuroKit2"), np.array(matches).T, strict=True):
        print(
            f"PPG at 25 Hz, {len(scores)} runs, {name}: mean F1 {scores.mean():.3f}, worst {scores.min():.3f}"
        )
    show_rates("at rest", rates)


def arrhythmias(folder):
    records = sorted(path.with_suffix(".hea") for path in folder.glob("*.atr"))
    scores = {path.stem: stream_eval.evaluate(path).pairings[0].scores["beats"] for path in records}
    tp, fp, fn = np.sum([(score.tp, score.fp, score.fn) for score in scores.values()], axis=0)
    worst = min(scores, key=lambda name: scores[name].f1)
    print(
        f"ECG, {len(scores)} records: F1 {2 * tp / (2 * tp + fp + fn):.4f} ({tp} found, {fp} false,"
        f" {fn} missed), worst {scores[worst].f1:.3f} on {worst}"
    )


def output(spec, title=None, **inputs):
    """Runs one stage over whole inputs. With a title, it also prints the least CPU time of three runs."""
    times = []
    for _ in range(3):
        start, stage = time.process_time(), spec.make()
        parts = stage.push(inputs, np.inf), stage.flush()
        times.append(time.process_time() - start)
    if title:
        print(f"CPU for a simulated hour, {title}: {min(times):.3f} s")
    return joined([part[name] for part in parts for name in part])


def costs():
    for title, knobs in {"at rest": {}, "running": {"running": (0, 3600), "ppg_motion": 2}}.items():
        run = simulate(Scenario(duration_s=3600, jitter_s=0, other_sensors=False, **knobs))
        signals = {name: Samples(t, v.squeeze()) for name, (t, v) in signals_of(run.dataset()).items()}
        output(registry.BEATS_FROM["ecg"], f"ECG beats {title}", ecg=signals["ecg"])
        colours = {"second_colour": signals["ppg_green"], "third_colour": signals["ppg_red"]}
        ppg = output(registry.COLOURS, f"mixing colours {title}", ppg=signals["ppg_ir"], **colours)
        beats = output(registry.BEATS_FROM["ppg"], f"PPG beats {title}", ppg=ppg)
        motion = output(registry.MOTION, acc=signals["acc"])
        output(registry.PULSE_RATE, f"heart rate {title}", ppg=ppg, beats=beats, motion=motion)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path)
    for name in ("--mitdb", "--troika", "--bami"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    at_rest(given.folder)
    if given.mitdb:
        arrhythmias(given.mitdb)
    if given.troika:
        in_exercise("TROIKA (tuned on)", [troika(path) for path in sorted(given.troika.glob("DATA_*.mat"))])
    if given.bami:
        for first, title in ((1, "BAMI-I odd subjects (tuned on)"), (2, "BAMI-I even subjects (held out)")):
            in_exercise(title, [bami(given.bami / f"Subject_{n}.mat") for n in range(first, 25, 2)])
    costs()


if __name__ == "__main__":
    main()
