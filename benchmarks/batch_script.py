"""The peer of `replay`: what one would write with pandas, sleepecg and scipy for this one pair of devices.

    python benchmarks/batch_script.py DATASET.zip

It reads only the columns it needs and finds one lag for the whole run: no drift, no checks, no intervals.
"""

import sys
import zipfile

import numpy as np
import pandas as pd
from scipy import signal, stats
from sleepecg import detect_heartbeats

ECG_HZ, GRID_HZ, MAX_LAG_S, EPOCH, MATCH_S = 250, 50, 30, "5s", 0.15


def emotibit_rate(file):
    """A value for each beat, indexed by Unix time."""
    columns = {0: "ms", 3: "tag", 6: "value"}
    packets = pd.read_csv(file, header=None, usecols=list(columns), dtype={3: "category", 6: str})
    packets = packets.rename(columns=columns)
    prompt = packets.tag.shift() == "RD"  # other answers to a time request have lain unread for seconds
    syncs, beats = packets[prompt & (packets.tag == "TL")], packets[packets.tag == "HR"]
    host = pd.to_datetime(syncs.value, format="%Y-%m-%d_%H-%M-%S-%f") - pd.Timestamp(0)
    clock = stats.linregress(syncs.ms, host.dt.total_seconds())
    return pd.Series(beats.value.to_numpy(float), clock.intercept + clock.slope * beats.ms.to_numpy())


def cyton_beats(file):
    table = pd.read_csv(file, skiprows=4, skipinitialspace=True, usecols=["EXG Channel 0", "Timestamp"])
    return table["Timestamp"].to_numpy()[detect_heartbeats(table["EXG Channel 0"].to_numpy(), ECG_HZ)]


def best_lag(ours, theirs):
    bins = np.arange(min(ours[0], theirs[0]), max(ours[-1], theirs[-1]), 1 / GRID_HZ)
    bell = signal.windows.gaussian(15, 2.5)
    a, b = (np.convolve(np.histogram(beats, bins)[0], bell, "same") for beats in (theirs, ours))
    lags = signal.correlation_lags(len(a), len(b)) / GRID_HZ
    return lags[np.where(np.abs(lags) <= MAX_LAG_S, signal.correlate(a, b), 0).argmax()]


def by_epoch(values, t):
    return pd.Series(values, pd.to_datetime(t, unit="s")).resample(EPOCH).mean()


with zipfile.ZipFile(sys.argv[1]) as archive:
    rate = emotibit_rate(archive.open("emotibit-data/EmotiBit.csv"))
    peaks = cyton_beats(archive.open("cyton-data/cyton.txt"))
pulses = rate.index.to_numpy()
peaks = peaks - (lag_s := best_lag(pulses, peaks))
pairs = pd.DataFrame(
    {"device": by_epoch(rate.to_numpy(), pulses), "ecg": by_epoch(60 / np.diff(peaks), peaks[1:])}
).dropna()
error = pairs.device - pairs.ecg
found = (pulses.searchsorted(peaks + MATCH_S) > pulses.searchsorted(peaks - MATCH_S)).sum()
print(
    f"lag {lag_s:.2f} s, MAE {error.abs().mean():.2f}, bias {error.mean():.2f} ± {1.96 * error.std():.2f}, "
    f"r {stats.pearsonr(pairs.device, pairs.ecg).statistic:.3f}, "
    f"beat F1 {2 * found / (len(pulses) + len(peaks)):.3f}"
)
