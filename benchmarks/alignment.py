"""Alignment as the run goes and in hindsight, beside plain cross-correlation and nearest-advocate.

    python benchmarks/run.py alignment [FOLDER | --bami DIR --mitdb DIR]

With no FOLDER the runs are simulated: see known_clocks.py. The peers are asked every 10 s, and are given the
built-in detectors' beats, the same history and the same ±30 s range.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from nearest_advocate import nearest_advocate
from scipy import ndimage, signal

from benchmarks.detectors import bami
from benchmarks.known_clocks import aligned, recorded, simulated
from stream_eval.algorithms.beats import ECG, PPG, detect_beats
from stream_eval.align.intervals import MAX_BEATS
from stream_eval.datasets.open import open_dataset
from stream_eval.events import Chunk, Stream, chunk
from stream_eval.signals import PPG_SIGNALS

MAX_LAG_S, EVERY_S, BIN_S, WRONG_S = 30.0, 10.0, 0.01, 0.25
FAR_S = (45.0, -400.0)  # offsets beyond the range of the live search
STEPS_S = (1.7, -3600.0, 180.0)  # of the reference's clock, each in a run of its own
LATE_S = 60.0  # a second run starts this late, which on a treadmill leaves out the rest
UNIX_S = 1.7e9
STRANGERS = (1, 2, 3)  # each device is paired with the references this many runs on


def beats_of(wholes):
    by_signal = {whole.stream.signal: whole for whole in wholes}
    for name, shape in (("ecg", ECG), *((name, PPG) for name in PPG_SIGNALS)):
        if name in by_signal:
            return detect_beats(shape, by_signal[name].t, by_signal[name].v[:, 0])
    return by_signal["ibi"].t if "ibi" in by_signal else None


def cross_correlation(device, reference):
    grid = np.arange(device[0] - MAX_LAG_S, MAX_LAG_S + 1, BIN_S)
    a, b = (ndimage.gaussian_filter1d(np.histogram(x, grid)[0].astype(float), 3) for x in (reference, device))
    lags = signal.correlation_lags(len(a), len(b)) * BIN_S
    inside = np.abs(lags) <= MAX_LAG_S
    return lags[inside][signal.correlate(a, b)[inside].argmax()]


def advocate(device, reference):
    device, reference = device.astype(np.float32), reference.astype(np.float32)
    table = nearest_advocate(reference, device, td_min=-MAX_LAG_S, td_max=MAX_LAG_S, sps=1 / BIN_S)
    return -table[table[:, 1].argmin(), 0]


def peer_errors(run, peer):
    device, reference = beats_of(run.device), beats_of(run.reference)
    if device is None or abs(run.offset_s(device[0])) > MAX_LAG_S:
        return
    for t in np.arange(max(device[0], reference[0] - MAX_LAG_S) + EVERY_S, device[-1], EVERY_S):
        recent = device[device <= t][-MAX_BEATS:]
        nearby = reference[(reference > recent[0] - MAX_LAG_S) & (reference <= t + MAX_LAG_S + 1)]
        yield peer(recent - t, nearby - t) - run.offset_s(t)


def in_hindsight(found, offset_s):
    if found is None or found.offset_s is None:
        return "no lock"
    t, model_s = np.array(found.model).T
    return "right" if np.abs(model_s - offset_s(t)).max() <= WRONG_S else "wrong"


def moved(wholes, by_s):
    return [Chunk(whole.stream, whole.t + by_s, whole.v) for whole in wholes]


def stepped(run, size_s, share):
    """Whether a step that far into the reference's recording is found, and nothing else."""
    t = np.quantile(max(run.reference, key=lambda whole: len(whole.t)).t, share)
    found = aligned(run.device, [Chunk(w.stream, w.t + size_s * (w.t > t), w.v) for w in run.reference])
    if found is None or found.offset_s is None:
        return "no lock"
    sizes_s = [found_s for _, found_s in found.clock_steps]
    if not sizes_s:
        return "missed"
    return "right" if len(sizes_s) == 1 and abs(sizes_s[0] - size_s) <= WRONG_S else "wrong"


def tally(outcomes):
    return ", ".join(f"{outcomes.count(each)} {each}" for each in sorted(set(outcomes), reverse=True))


def row(group, runs):
    total_s = known_s = wrong_s = 0.0
    spreads, firsts, near, late, far, steps = [], [], [], [], [], []
    for run in runs:
        found = aligned(run.device, run.reference)
        t, offsets_s = np.array([(entry.t, entry.offset_s) for entry in found.track], float).T
        start, errors = min(whole.t[0] for whole in run.device), offsets_s - run.offset_s(t)
        seconds, right = np.diff(t, append=t[-1]), errors[np.abs(errors) <= WRONG_S]
        total_s += t[-1] - start
        known_s += seconds[np.isfinite(errors)].sum()
        wrong_s += seconds[np.abs(errors) > WRONG_S].sum()
        if len(right):
            spreads.append(np.quantile(np.abs(right - np.median(right)), 0.95))
            firsts.append(t[np.isfinite(errors)][0] - start)
        near.append(in_hindsight(found, run.offset_s))
        late.append(
            in_hindsight(aligned([w[w.t > start + LATE_S] for w in run.device], run.reference), run.offset_s)
        )
        steps += [stepped(run, size_s, (k + 1) / (len(STEPS_S) + 1)) for k, size_s in enumerate(STEPS_S)]
        for far_s in FAR_S:
            by_s = far_s - run.offset_s(start)
            found = aligned(run.device, moved(run.reference, by_s))
            far.append(in_hindsight(found, lambda t, run=run, by_s=by_s: run.offset_s(t) + by_s))
    peers = [
        [error for run in runs for error in peer_errors(run, each)] for each in (cross_correlation, advocate)
    ]
    return (
        group,
        len(runs),
        f"{known_s / total_s:.0%}",
        f"{wrong_s / (known_s or 1):.1%}",
        *(f"{np.mean(np.abs(errors) > WRONG_S):.0%}" if errors else "" for errors in peers),
        f"{np.median(spreads) * 1e3:.0f} ms",
        f"{np.median(firsts):.0f} s",
        *map(tally, (near, late, far, steps)),
    )


def strangers(runs):
    """Tries to align different people."""
    pairs = [
        (a, runs[(k + on) % len(runs)]) for k, a in enumerate(runs) for on in STRANGERS if on < len(runs)
    ]
    return locked([(a.device, b.reference) for a, b in pairs])


def other_times(runs):
    """Tries to align one person's first half with their second, both ways round."""
    pairs = []
    for run in runs:
        start, middle = np.quantile(max(run.device, key=lambda whole: len(whole.t)).t, [0, 0.5])
        true_middle = middle + run.offset_s(middle)
        first, second = [w[w.t < middle] for w in run.device], [w[w.t >= middle] for w in run.device]
        pairs.append((first, moved([w[w.t >= true_middle] for w in run.reference], start - middle)))
        pairs.append((second, moved([w[w.t < true_middle] for w in run.reference], middle - start)))
    return locked(pairs)


def locked(pairs):
    """The number of pairs, of those that were locked at any moment, and of those that ended locked."""
    found = list(filter(None, (aligned(*pair) for pair in pairs)))
    ever = sum(any(e.offset_s is not None for e in (each, *each.track)) for each in found)
    return len(pairs), ever, sum(each.offset_s is not None for each in found)


def two_devices(folder):
    """BAMI-I's two devices were started by hand, so its live offsets can only be held against hindsight."""
    total_s = known_s = other_s = locks = 0
    for path in sorted(folder.glob("*.mat")):
        wrist, chest = (
            [chunk(Stream(name, signal), *samples) for signal, samples in signals.items()]
            for name, signals in zip(("wrist", "chest"), bami(path), strict=True)
        )
        found = aligned(wrist, chest)
        t, offsets_s = np.array([(entry.t, entry.offset_s) for entry in found.track], float).T
        seconds, total_s = np.diff(t, append=t[-1]), total_s + t[-1]
        known_s += seconds[np.isfinite(offsets_s)].sum()
        if found.model:
            locks += 1
            other_s += seconds[np.abs(offsets_s - np.interp(t, *np.array(found.model).T)) > WRONG_S].sum()
    print(f"BAMI-I: {locks} locked, {known_s / total_s:.0%} known, {other_s / known_s:.1%} against hindsight")


def one_heart(folder):
    """Three pairs of different five minutes of each MIT-BIH record's annotated beats."""
    pairs = []
    for path in sorted(folder.glob("*.atr")):
        streams = (each for feed in open_dataset(path.with_suffix(".hea")).feeds for each in feed())
        t = np.concatenate([x.t for x in streams if isinstance(x, Chunk) and x.stream.signal == "beats"])
        parts = [UNIX_S + t[(t - t[0]) // 300 == k] - 300 * k for k in range(6)]
        pairs += [
            ([chunk(Stream("a", "beats"), parts[a])], [chunk(Stream("b", "beats"), parts[b])])
            for a, b in ((0, 1), (2, 4), (5, 3))
        ]
    print("MIT-BIH: of {} pairs, {} ever locked, {} at the end".format(*locked(pairs)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--bami", type=Path)
    parser.add_argument("--mitdb", type=Path)
    given = parser.parse_args()
    if given.bami or given.mitdb:
        for measure, folder in ((two_devices, given.bami), (one_heart, given.mitdb)):
            if folder:
                measure(folder)
        return
    groups = defaultdict(list)
    for run in recorded(given.folder) if given.folder else simulated():
        groups[run.group].append(run)
    print("Group | Runs | Known | Wrong | Cross-correlation | nearest-advocate | Spread | First lock", end="")
    print(" | Hindsight | Begun late | Far out | A step")
    for group, runs in groups.items():
        print(*row(group, runs), sep=" | ")
    for group, runs in groups.items():
        for what in (strangers, other_times):
            print(
                "{}, {}: of {} pairs, {} ever locked, {} at the end".format(group, what.__name__, *what(runs))
            )


if __name__ == "__main__":
    main()
