"""Events to record, and ways to compare what comes back."""

import dataclasses
import io
import queue
import zipfile

import numpy as np

from stream_eval.datasets.dataset import ReadOptions
from stream_eval.datasets.open import open_recorded
from stream_eval.events import (
    OPERATOR,
    Chunk,
    Cost,
    End,
    Gap,
    Mark,
    Notice,
    Packets,
    Progress,
    Settings,
    Stream,
    Tick,
    chunk,
)
from stream_eval.recording.recorder import Recorder
from stream_eval.results import RunInfo

T0 = 1_750_000_000.0
INFO = RunInfo(run_id="run-1", procedure="sit", version="1.2.3", subject="s1", zone="UTC", simulated=True)
SETTINGS = Settings()
PPG = Stream("emotibit", "ppg_ir", unit="counts", rate_hz=25.0, origin="PI")
ECG = Stream("cyton", "ecg", channels=("lead", "spare"), unit="uV", rate_hz=250.0, clock="own")
STRAP = Stream("polar", "hr", unit="bpm", stamps="arrival", per_beat=True, origin="HR")
MINE = Stream("emotibit", "hr", algorithm="mine")
NOTES = Stream(OPERATOR, "notes", clock="shared")
LINES = b"60000,1,2,PI,1,100,140000,140001\n"


class Watched(Recorder):
    """Lets a test wait for the writer."""

    def __init__(self, folder):
        self._rounds = queue.Queue()
        super().__init__(folder, SETTINGS, INFO)

    def _save(self):
        super()._save()
        self._rounds.put(None)

    def until(self, condition):
        for _ in range(100):
            if condition():
                return
            self._rounds.get(timeout=60)
        raise AssertionError(self.error)


def every_kind():
    """One of each event, of a device and two references. The format's fixture holds exactly these."""
    return [
        chunk(ECG),
        Tick(T0),
        Packets("emotibit", LINES),
        Chunk(PPG, T0 + np.array([0.0, 0.04]), np.array([[140000.0], [140001.0]]), np.array([59.96, 60.0])),
        Chunk(ECG, np.array([5.0, 5.004]), np.array([[0.1, -2], [np.nan, 1e-30]], np.float32)),
        chunk(STRAP, [T0 + 1], [61.5]),
        Notice("polar reconnected", "warning", "polar"),
        Packets("polar", b"polar\n"),
        chunk(NOTES, [T0 + 1, T0 + 2], ["=1+1", 'said "ow",\nthen 笑']),
        Gap(ECG, 3),
        Mark(ECG, "stalled"),
        Mark(STRAP, "correction", -0.25),
        Progress(PPG, T0 + 2),
        chunk(MINE, [T0 + 2], [1 / 3]),
        Cost("mine", 0.5, 2, 1),
        Notice("about the run"),
        End(STRAP),
    ]


def exact(events):
    """Comparable bit for bit."""

    def plain(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()
        return repr(value)

    return [(type(e), *(plain(getattr(e, f.name)) for f in dataclasses.fields(e))) for e in events]


def interrupted(folder, events, settings=SETTINGS, info=INFO):
    """A run's folder with its loose journal."""
    recorder = Recorder(folder, settings, info)
    recorder.write(events)
    recorder.close()
    assert not recorder.error
    return recorder.directory


def replayed(path, **options):
    (feed,) = open_recorded(path, ReadOptions(packets=True, **options)).feeds
    return list(feed())


def table(path, name):
    import pandas as pd

    with zipfile.ZipFile(path) as archive:
        return pd.read_csv(io.BytesIO(archive.read(name)), float_precision="round_trip")
