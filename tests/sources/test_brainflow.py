import os
import sys
import time

import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.publish.emulators.lab import TRUE_HZ, Cyton
from stream_eval.sources import brainflow as link
from stream_eval.sources.address import open_source
from stream_eval.sources.brainflow import BOARDS, PresetReader
from stream_eval.streams.intake import Intake
from tests.emulated import eventually, lost, wearer
from tests.transports import Heard, listen

api = pytest.importorskip("brainflow.board_shim")


def timed(heard, name):
    """Gives the times that the judge of time makes of a stream, and its summary."""
    intake = Intake(heard.streams[name])
    parts = [intake.push(Chunk(intake.stream, heard.t(name), heard.v(name))), intake.flush()]
    return np.concatenate([part.t for part in parts]), intake.summary()


@pytest.mark.parametrize(
    ("name", "preset", "burst_s"),
    [("cyton", 0, 0.48), ("cyton-daisy", 0, 0.02), ("ganglion", 0, 0.1), ("muse-s", 0, 0.1)],
)
def test_time_and_loss_come_from_the_counter(name, preset, burst_s):
    board, rng = BOARDS[name], np.random.default_rng(0)
    description = api.BoardShim.get_board_descr(api.BoardIds[board.brainflow_name].value, preset)
    counter, true_hz = board.counters[preset], description["sampling_rate"] * 1.003
    number = np.arange(round(90 * true_hz))
    packet = number // counter.samples_per_packet
    packet_s = packet * counter.samples_per_packet / true_hz
    # Single packets are lost, then more than the counter can count; later the computer stalls for 3 s.
    kept = (packet % 97 != 50) & ~((packet_s > 40) & (packet_s < 47.3))
    taken = 1000 + number / true_hz
    burst = np.ceil((packet_s + (counter.samples_per_packet - 1) / true_hz) / burst_s).astype(int)
    sent = 1000 + burst * burst_s + rng.exponential(0.002, burst.max() + 1)[burst]
    rows = np.zeros((description["num_rows"], len(number)))
    rows[0] = packet * counter.increment % counter.wraps_at
    rows[description["timestamp_channel"]] = np.where((sent > 1070) & (sent < 1073), 1073, sent)
    rows = rows[:, kept]

    table, heard = PresetReader("d", board, preset, description, 0), Heard()
    polls = np.flatnonzero(np.diff(rows[description["timestamp_channel"]] // 0.05)) + 1
    for block in np.split(rows, polls, axis=1):
        heard.events += table.read(block)
    t, summary = timed(heard, "d/ecg")
    error_s = t - taken[kept]
    assert summary.lost == pytest.approx(np.sum(~kept[: np.flatnonzero(kept)[-1]]), rel=0.01)
    assert np.diff(t).min() > 0
    assert np.abs(error_s).max() < 0.1 and np.ptp(error_s[len(error_s) // 2 :]) < 0.03


def muse_rows(pulse, lights):
    """The PPG table as BrainFlow's driver fills it: all of a packet whenever two lights have sent."""
    packet, sent, packets, last_s = np.zeros((6, 6)), set(), [], 1000.0
    for number, samples in enumerate(pulse.reshape(-1, 6), 1):
        for light in lights:
            packet[1 + light] = samples + 10_000 * (light - 1)
            sent.add(light)
            if len(sent) == 2:
                now_s = 1000 + number * 6 / 64 + 0.002 * light
                packet[4] = np.linspace(last_s, now_s, 7)[1:]
                packets.append(packet.copy())
                sent, last_s = set(), now_s
    return np.hstack(packets)


@pytest.mark.parametrize("lights", [(0, 1, 2), (1, 2, 0), (2, 0, 1), (0, 1)])
def test_a_muses_pulse_comes_once_and_at_its_time(lights):
    pulse = np.random.default_rng(0).integers(200_000, 201_000, 64 * 30).astype(float)
    description = api.BoardShim.get_board_descr(api.BoardIds.MUSE_2_BOARD.value, 2)
    table, heard = PresetReader("d", BOARDS["muse-2"], 2, description, None), Heard()
    rows = muse_rows(pulse, lights)
    rows = rows[:, rows[2] > 0]  # Before the middle light has sent, its row is zeros.
    for block in np.array_split(rows, 700, axis=1):
        heard.events += table.read(block)
    assert heard.values("d/ppg_ir") == pulse.tolist() and not lost(heard, "d/ppg_ir")
    assert np.abs(timed(heard, "d/ppg_ir")[0] - 1000 - np.arange(1, len(pulse) + 1) / 64).max() < 0.1


class Headset(api.BoardShim):
    """Stands in for the radio boards' drivers, with the habits that BrainFlow's source shows."""

    commands, number = (), 0

    def prepare_session(self):
        self.began = time.time()

    def config_board(self, command):
        self.commands += (command,)

    def start_stream(self):
        pass

    def get_board_data(self, preset):
        description = self.get_board_descr(self.board_id, preset)
        rows = np.zeros((description["num_rows"], 20))
        rows[description["timestamp_channel"]] = time.time()
        is_ganglion = description["name"] == "Ganglion"
        if is_ganglion:
            rows[0], self.number = (self.number + np.arange(20)) // 2 % 100, self.number + 20
        misread = is_ganglion and self.input_json.count(b"fw:auto") == 0  # This one has firmware 2.
        rows[description.get("eeg_channels", [])] = -1e5 if misread else 40
        rows[description.get("accel_channels", [])[2:]] = "n" in self.commands or not is_ganglion
        return rows


async def test_an_older_ganglion_is_decoded_and_its_accelerometer_is_on(monkeypatch):
    monkeypatch.setattr(api, "BoardShim", Headset)
    async with listen("brainflow://ganglion?ecg=0") as heard:
        await heard.until(lambda: heard.values("d/acc"))
    assert set(heard.values("d/ecg")) == {40} and heard.values("d/acc")[:3] == [0, 0, 1]


async def test_an_athena_is_a_board_of_its_own(monkeypatch):
    monkeypatch.setattr(api, "BoardShim", Headset)
    async with listen("brainflow://muse-s-athena") as heard:
        await heard.until(lambda: heard.values("d/optics"))
    assert set(heard.streams) == {"d/eeg", "d/acc", "d/gyro", "d/optics"}
    assert heard.source._shim.board_id == api.BoardIds.MUSE_S_ATHENA_BOARD and not heard.source._shim.commands


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
async def test_brainflow_reads_a_cyton_through_a_dropout(monkeypatch):
    monkeypatch.setattr(link, "SILENT_S", 1.0)
    board = Cyton(person := wearer())
    started = time.time() - person.now()
    async with board.serving() as address:
        async with listen(address) as heard:
            await heard.until(lambda: len(heard.t("d/ecg")) > 50)
            first = board._started
            board.is_streaming = False  # as after a brown-out
            await heard.until(
                lambda: np.diff(heard.t("d/ecg")).max() > 1 and len(heard.coded("link-up")) == 2
            )
        await eventually(lambda: not board.is_streaming)
    t, summary = timed(heard, "d/ecg")
    t -= started
    np.testing.assert_allclose(
        heard.values("d/ecg")[:50], person.ecg_uv(first + np.arange(50) / TRUE_HZ), atol=0.1
    )
    assert 0 < t[0] - first + 0.01 < 1 and len(t) + summary.lost == pytest.approx(np.ptp(t) * 250, rel=0.01)
    assert np.linalg.norm(heard.v("d/acc")[1]) == pytest.approx(1, abs=0.3)
    assert heard.v("d/eeg").shape[1] == 7 and all(each.unit for each in heard.streams.values())


async def test_a_missing_or_forbidden_port_has_its_way_out(tmp_path, monkeypatch):
    address = f"brainflow://cyton?port={tmp_path / 'dongle'}"
    async with listen(address) as heard:
        await heard.until(lambda: heard.coded("no-port"))
    assert not heard.said(str(tmp_path))
    monkeypatch.setattr(os, "access", lambda _, mode: mode == os.F_OK)  # root may open anything
    if sys.platform != "win32":
        with pytest.raises(InputError, match="usermod -aG dialout"):
            open_source(address, "d")
