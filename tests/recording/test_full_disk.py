"""The disk fills, and the run ends before there is room again."""

import errno
import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

from stream_eval.cli.running import stopping
from stream_eval.events import Gap, Notice, Packets, chunk
from stream_eval.recording import recorder as module
from stream_eval.recording import run_folder
from stream_eval.recording.manifest import read_manifest
from stream_eval.recording.pack import pack, unrecovered
from tests.recording.journalled import ECG, LINES, PPG, Watched, exact, replayed

NOISE = np.random.default_rng(0).random(12_251)
START = [chunk(ECG, np.arange(250) / 250, NOISE[:250])]
END = [
    chunk(ECG, 1 + np.arange(12_251) / 250, NOISE),
    chunk(PPG, 1 + np.arange(26) / 25, NOISE[:26]),
    Packets("emotibit", LINES * 3),
]
CAUSE = "Missing from the recording, as the disk failed before the end of the run (No space left on device)"
LOST = [
    Notice(f"{CAUSE}: 49.0 s (12,251 samples) of cyton.", "error", "cyton", "recording-lost"),
    Notice(
        f"{CAUSE}: 1.0 s (26 samples) and 3 raw packets of emotibit.", "error", "emotibit", "recording-lost"
    ),
]


@pytest.fixture
def disk():
    return SimpleNamespace(full=False)


@pytest.fixture
def recorder(tmp_path, monkeypatch, disk):
    """`START` is on its disk and `END` found no room. Deleting the reserve makes room for that many bytes."""
    write = run_folder._write_all

    def write_if_room(file, data):
        reserve = recorder.directory / "run.reserve"
        if disk.full and (reserve.exists() or len(data) > run_folder.RESERVE_BYTES):
            write(file, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, data)

    monkeypatch.setattr(run_folder, "_write_all", write_if_room)
    monkeypatch.setattr(module, "RETRY_S", 0.01)
    monkeypatch.setattr(module, "ROOM_WAIT_S", 60.0)
    recorder = Watched(tmp_path / "runs")
    recorder.write(START)
    recorder.until(lambda: not recorder.backlog_bytes)
    disk.full = True
    recorder.write(END)
    recorder.until(lambda: "No space left" in recorder.error)
    return recorder


def assert_the_loss_is_recorded(recorder):
    assert unrecovered(recorder.directory) == [recorder.directory]
    (path,) = pack(recorder.directory)
    assert exact(replayed(path)) == exact([*START, Gap(ECG, 12_251), Gap(PPG, 26), *LOST])
    assert not read_manifest(path).complete


def test_nothing_is_lost_when_another_place_has_room(recorder, tmp_path, other_places):
    other_places += [tmp_path / "missing", tmp_path / "home"]
    (tmp_path / "home").mkdir()
    first, said = recorder.directory, []
    (path,) = recorder.pack(None, said.append)
    assert path.parent.parent == tmp_path / "home" and str(path.parent) in said[0]
    assert exact(replayed(path)) == exact(START + END) and read_manifest(path).complete
    assert str(path.parent) in (first / "saved-elsewhere.txt").read_text()
    assert not unrecovered(tmp_path) and not recorder.error


def test_the_end_is_saved_alone_when_the_start_cannot_be_copied(
    recorder, tmp_path, other_places, monkeypatch
):
    def unreadable(self):
        raise OSError(errno.EIO, "Input/output error")
        yield

    monkeypatch.setattr(run_folder.JournalFile, "content", unreadable)
    other_places.append(tmp_path)
    first, said = recorder.directory, []
    (path,) = recorder.pack(None, said.append)
    notice, *events = replayed(path)
    assert notice.code == "recording-split" and exact(events) == exact(END)
    assert not read_manifest(path).complete and f'recover "{first}"' in said[0]
    assert exact(replayed(pack(first)[0])[:-1]) == exact(START)


def test_nothing_is_lost_when_room_is_made_during_the_wait(recorder, disk):
    said = []

    def make_room(text):
        said.append(text)
        disk.full = False

    recorder.stop_waiting()  # the Ctrl-C that ended the run must not end the wait too
    (path,) = recorder.pack(None, make_room)
    assert "only in memory" in said[0] and said[1:] == ["The end of the run is saved."]
    assert exact(replayed(path)) == exact(START + END) and read_manifest(path).complete


def test_with_no_room_anywhere_the_loss_is_stated_exactly(recorder, monkeypatch):
    monkeypatch.setattr(module, "ROOM_WAIT_S", 0.05)
    recorder.close((said := []).append)
    assert said[1:] == [notice.text for notice in LOST]
    assert_the_loss_is_recorded(recorder)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("in_a_command", [True, False])
def test_ctrl_c_ends_the_wait_and_the_loss_is_still_stated(recorder, request, in_a_command):
    for number, handler in ((signal.SIGHUP, signal.SIG_DFL), (signal.SIGINT, signal.default_int_handler)):
        before = signal.signal(number, handler)
        request.addfinalizer(lambda number=number, before=before: signal.signal(number, before))
    said = []

    def press_ctrl_c(text):
        said.append(text)
        if "Ctrl-C" in text:
            signal.raise_signal(signal.SIGINT)

    engine, began = SimpleNamespace(stop=lambda: None, recorder=recorder), time.monotonic()
    with stopping(engine) if in_a_command else pytest.raises(KeyboardInterrupt):
        recorder.close(press_ctrl_c)
    assert time.monotonic() - began < module.ROOM_WAIT_S
    assert said[1:] == [notice.text for notice in LOST]
    assert_the_loss_is_recorded(recorder)
