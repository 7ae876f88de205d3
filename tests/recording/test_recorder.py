import errno
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Gap, Notice, Tick, chunk
from stream_eval.recording import recorder as module
from stream_eval.recording import run_folder
from stream_eval.recording.manifest import read_manifest
from stream_eval.recording.pack import pack, unrecovered
from stream_eval.recording.recorder import Recorder
from stream_eval.results import RunInfo
from tests.conftest import ROOT
from tests.recording.journalled import ECG, INFO, SETTINGS, Watched, every_kind, exact, replayed

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


@pytest.fixture
def disk_full(monkeypatch):
    full = threading.Event()

    def sync(file):
        if full.is_set():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(run_folder, "sync", sync)
    return full


def test_events_reach_the_disk_during_the_run(tmp_path):
    recorder = Watched(tmp_path)
    recorder.write(every_kind())
    recorder.until(lambda: not recorder.backlog_bytes)
    assert exact(replayed(recorder.directory)[:-1]) == exact(every_kind())
    assert len(recorder.pack(None)) == 2 and not recorder.error


def test_each_run_has_its_own_folder_and_id(tmp_path):
    recorders = [Recorder(tmp_path / "a" / "b", SETTINGS, RunInfo()) for _ in range(3)]
    zips = [recorder.pack(None)[0] for recorder in recorders]
    assert len(set(zips)) == len({read_manifest(path).run_id for path in zips}) == 3


def test_a_run_in_progress_is_left_alone(tmp_path):
    recorder = Recorder(tmp_path, SETTINGS, INFO)
    assert unrecovered(tmp_path) == []
    with pytest.raises(InputError, match="Another process"):
        pack(recorder.directory)
    recorder.close()
    assert unrecovered(tmp_path) == unrecovered(recorder.directory) == [recorder.directory]
    assert unrecovered(tmp_path / "missing") == []


def test_an_unusable_folder_is_found_before_the_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot record in .*file.*--out"):
        Recorder(tmp_path / "file" / "runs", SETTINGS, INFO)
    monkeypatch.setattr(module, "MIN_FREE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    with pytest.raises(InputError, match="MiB are free"):
        Recorder(tmp_path, SETTINGS, INFO)


def test_writing_does_not_wait_for_a_disk_that_hangs(tmp_path, monkeypatch):
    recorder, hanging, freed = Recorder(tmp_path, SETTINGS, INFO), threading.Event(), threading.Event()
    monkeypatch.setattr(run_folder, "sync", lambda file: (hanging.set(), freed.wait(60)))
    recorder.write([Tick(1.0)])
    assert hanging.wait(60)
    before = recorder.backlog_bytes
    recorder.write([Tick(2.0)])
    assert recorder.backlog_bytes > before > 0
    freed.set()
    assert replayed(recorder.pack(None)[0]) == [Tick(1.0), Tick(2.0)]


def test_a_malformed_event_costs_only_itself(tmp_path):
    recorder = Recorder(tmp_path, SETTINGS, INFO)
    recorder.write([Tick(1.0), Chunk(ECG, np.ones(2), np.ones((3, 1))), Notice("", "loud"), None, Tick(2.0)])
    assert "malformed Chunk" in recorder.error
    (path,) = recorder.pack(None, print)
    assert replayed(path) == [Tick(1.0), Notice(recorder.error, "error", code="event-malformed"), Tick(2.0)]
    assert not read_manifest(path).complete


def test_what_memory_cannot_hold_is_counted_as_lost(tmp_path, disk_full, monkeypatch):
    monkeypatch.setattr(module, "MAX_BACKLOG_BYTES", 10_000)
    recorder = Watched(tmp_path)
    disk_full.set()
    recorder.write([Tick(0.0)])
    recorder.until(lambda: "No space left" in recorder.error)
    recorder.write([chunk(ECG, np.arange(100.0))] * 50)
    assert recorder.backlog_bytes < 12_000 and "Missing" in recorder.error
    disk_full.clear()
    (path,) = recorder.pack(None, print)
    events = replayed(path)
    recorded = sum(len(event.t) for event in events if isinstance(event, Chunk))
    told = Notice(recorder.error, "error", "cyton", "recording-lost")
    assert recorded > 500 and events[-2:] == [Gap(ECG, 5000 - recorded), told]
    assert f"({5000 - recorded:,} samples) of cyton" in told.text
    assert not read_manifest(path).complete


@posix
def test_a_folder_deleted_during_the_run_is_written_again(tmp_path):
    recorder = Watched(tmp_path / "runs")
    recorder.write([Tick(1.0)])
    recorder.until(lambda: not recorder.backlog_bytes)
    (tmp_path / "runs").rename(tmp_path / "bin")
    shutil.rmtree(tmp_path / "bin")
    recorder.write([Tick(2.0)])
    recorder.until(lambda: not recorder.backlog_bytes)
    assert unrecovered(tmp_path) == []
    assert replayed(recorder.pack(None)[0]) == [Tick(1.0), Tick(2.0)]


def run_out_of_room(folder):
    """In a process of its own, since the system's limit on file size holds for the whole of one."""
    import resource

    module.other_places = list  # or a failure here would write in the real home folder

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    rng = np.random.default_rng(0)
    events = [chunk(ECG, rng.random(1000), rng.random(1000)) for _ in range(20)]
    recorder = Watched(folder)
    limit(50_000)
    recorder.write(events[:2])
    recorder.until(lambda: not recorder.backlog_bytes)
    recorder.write(events[2:10])
    recorder.until(lambda: os.strerror(errno.EFBIG) in recorder.error)
    assert exact(replayed(recorder.directory)[:-1]) == exact(events[:2])
    recorder.write(events[10:])
    limit(400_000)  # room for the journal, and not for its table
    recorder.until(lambda: not recorder.error)
    with pytest.raises(InputError, match=r"journal is kept.*stream-eval recover"):
        recorder.pack(None)
    assert sorted(path.name for path in recorder.directory.iterdir()) == ["run.journal", "run.lock"]
    limit(10**7)
    (path,) = pack(recorder.directory)
    assert exact(replayed(path)) == exact(events) and read_manifest(path).complete


@posix
def test_a_disk_that_fills_and_is_cleared_loses_nothing(tmp_path):
    code = "import sys, tests.recording.test_recorder as t; t.run_out_of_room(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
