"""Each device's export, written here as its program writes it, and the real ones where they are at hand."""

import json
from datetime import date, time

import edfio
import numpy as np
import pytest
import wfdb

from stream_eval.errors import InputError
from stream_eval.events import Packets
from tests.formats.reading import T0, heartbeat, lines, openbci, packets, parsed, read, saved

RAILED = -187500.02


def test_openbci_ecg_is_found_among_railed_and_floating_channels(tmp_path):
    exg = np.full((1500, 8), RAILED)
    exg[:, 1], exg[:, 5] = np.random.default_rng(0).normal(0, 3000, 1500), -heartbeat(6)
    exg[0] = 0
    path = saved(tmp_path, openbci(exg))
    got = read(path)
    assert got["ecg"].v[:, 0].tolist() == exg[1:, 5].round(2).tolist() and got["eeg"].v.shape == (1499, 8)
    assert (got["ecg"].stream.stamps, got["ecg"].stream.rate_hz) == ("arrival", 250)
    assert got["markers"].v.tolist() == [["3"]]
    assert read(path, {"ecg": "1"})["ecg"].stream.channels == ("EXG 1",)
    assert read(path, signals=frozenset({"acc"})).signals == {"acc", "markers"}


def test_one_live_channel_of_eeg_is_no_ecg(tmp_path):
    exg = np.full((2500, 8), RAILED)
    exg[:, 0] = 30 * np.sin(np.arange(2500) / 4) + np.random.default_rng(0).normal(0, 10, 2500)
    got = read(saved(tmp_path, openbci(exg)))
    assert "ecg" not in got.signals and "--read ecg=N" in got.notices


def test_the_old_openbci_layout_has_motion_in_one_row_of_ten(tmp_path):
    rows = [
        (i, *range(1, 9), *[0.5 * (i % 10 == 0)] * 3, f"00:53:20.{4 * i:03}", round(T0 * 1000) + 4 * i)
        for i in range(100)
    ]
    got = read(saved(tmp_path, lines("%OpenBCI Raw EEG Data\n%Number of channels = 8", rows, ", ")))
    np.testing.assert_allclose(got["acc"].t - T0, 0.04 * np.arange(10), atol=1e-6)
    assert len(got["eeg"].t) == 100


def test_brainflow(tmp_path):
    def stamp(i, rate_hz):
        return f"{T0 + i / rate_hz:.6f}"

    cyton = [
        (i % 256, v, *[RAILED] * 7, 0, 0, 1, *[0] * 10, stamp(i, 250), 0) for i, v in enumerate(heartbeat(5))
    ]
    saved(tmp_path, lines("", cyton, "\t"), "board.csv")
    presets = {
        "default": [(i, *range(1, 10), stamp(i, 25), 0) for i in range(50)],
        "auxiliary": [(i, 150_000, 90_000, 7000, stamp(i, 25), 0) for i in range(50)],
        "anc": [(i, 0.03, 33.1, 32.5, stamp(i, 15), 0, 4.1, 90) for i in range(50)],
    }
    for name, rows in presets.items():
        saved(tmp_path, lines("", rows, "\t"), f"{name}.csv")
    got = read(tmp_path)
    assert (got.dataset.device, got.dataset.references) == ("emotibit", ("cyton",))
    firsts = [got[f"emotibit/{name}"].v[0, 0] for name in ("ppg_red", "gyro/x", "eda", "temperature")]
    assert firsts == [90_000, 4, 0.03, 33.1] and len(got["ecg"].t) == 1250


def test_polar_sensor_logger_tells_two_sensors_apart(tmp_path):
    ecg = [(f"2025-03-15T01:53:20.{8 * i:03}", 599636646177065964 + i, 8.0 * i, i) for i in range(100)]
    files = {
        "Polar_H10_1_ECG.txt": lines(
            "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]", ecg, ";"
        ),
        "Polar_H10_1_RR.txt": "Phone timestamp;RR-interval [ms]\n"
        "01:53:21.5;790\n01:53:21.5;810\n01:53:22.5;800\n",
        "Polar_Sense_2_HR.txt": "Phone timestamp;HR [bpm]\n"
        "2025-03-15T01:53:20.000;0\n2025-03-15T01:53:21.000;66\n",
    }
    for name, text in files.items():
        saved(tmp_path, text, name)
    got = read(tmp_path, timezone="Europe/Berlin")
    assert {name: each.t[0] - T0 for name, each in got.streams.items()} == {
        "polar_h10/ecg": 0,
        "polar_h10/ibi": 1.5,
        "polar_sense/hr": 0,
    }
    assert got["ecg"].stream.unit == "uV" and got["ibi"].stream.stamps == "arrival"


def test_polar_flow_and_hrm(tmp_path):
    flow = "Name,Sport,Date,Start time\nA,RUNNING,15-03-2025,00:53:20\nSample rate,Time,HR (bpm),Cadence,\n"
    hr = read(saved(tmp_path, flow + "1,00:00:00,98,,\n,00:00:01,99,,\n,00:00:02,97,,\n"))["hr"]
    assert (hr.t - T0).tolist() == [0, 1, 2]
    hrm = "[Params]\r\nDate=20250315\r\nStartTime=00:53:20.0\r\nInterval={}\r\n\r\n[HRData]\r\n{}\r\n{}\r\n"
    assert (read(saved(tmp_path, hrm.format(238, 750, 1000), "a.hrm"))["ibi"].t - T0).tolist() == [0.75, 1.75]
    assert (read(saved(tmp_path, hrm.format(5, "70\t9", "71\t9"), "a.HRM"))["hr"].t - T0).tolist() == [0, 5]


def test_phyphox_skips_its_pauses(tmp_path):
    header = ",".join(['"Time (s)"', *(f'"Acceleration {axis} (m/s^2)"' for axis in "xyz")])
    saved(tmp_path, lines(header, [(f"{i / 2:E}", 1, 2, 9) for i in range(4)]), "Raw Data.csv")
    starts = f'"START",0,{T0}\n"PAUSE",0.9,{T0 + 0.9}\n"START",0.9,{T0 + 10.9}\n'
    saved(tmp_path, '"event","experiment time","system time"\n' + starts, "meta/time.csv")
    saved(tmp_path, '"property","value"\n"version","1.1"\n', "meta/device.csv")
    got = read(tmp_path)
    assert (got["phone/acc"].t - T0).tolist() == [0, 0.5, 11, 11.5] and not got.notices


def test_sensor_logger_names_its_sensor_in_the_file_name(tmp_path):
    text = lines(
        "time,seconds_elapsed,z,y,x", [(int(T0) * 10**9 + i * 10**7, i / 100, 3, 2, 1) for i in range(9)]
    )
    for name in ("Accelerometer", "AccelerometerUncalibrated", "Gyroscope"):
        saved(tmp_path, text, f"{name}.csv")
    got = read(tmp_path)
    assert got.signals == {"acc", "gyro", "acc_accelerometeruncalibrated"}
    assert got["acc"].v[0].tolist() == [1, 2, 3] and got["acc"].t[0] == T0


@pytest.mark.parametrize("separator", [",", ";", ", "])
def test_raw_emotibit_with_a_cut_last_line(tmp_path, separator):
    got = read(saved(tmp_path, packets().replace(",", separator) + "99999,7,1,PI,1,100,15"), packets=True)
    assert got["emotibit/ppg_ir"].v[:, 0].tolist() == list(range(150_000, 150_300))
    assert got["ppg_ir"].t[4] == pytest.approx(T0, abs=0.001) and "last line" in got.notices
    (feed,) = got.dataset.feeds
    assert b"".join(event.lines for event in feed() if isinstance(event, Packets)) == packets().encode()


def test_parsed_emotibit(tmp_path):
    saved(tmp_path, parsed("HR", [61, 62, 63], step_s=1), "run_HR.csv")
    saved(tmp_path, parsed("UN", ["2025-03-15_00-53-20-000000,97"]), "run_UN.csv")
    saved(tmp_path, parsed("EM", ["RS,RB"]), "run_EM.csv")
    got = read(tmp_path)
    assert got["hr"].stream.per_beat and got["notes"].v.tolist() == [["97"]] and "run_EM.csv" in got.notices


def test_states_in_each_form(tmp_path):
    states = [("sit", 5, 10), ("stand", 10, 20), ("sit", 25, 30)]
    keys = ("label", "start_time", "end_time")
    forms = {
        "a.json": json.dumps({"states": [dict(zip(keys, state, strict=True)) for state in states[::-1]]}),
        "b.csv": lines("Label,Start,End", states),
        "c.tsv": lines("onset\tduration\ttrial_type", [(a, b - a, label) for label, a, b in states], "\t"),
    }
    for name, text in forms.items():
        labels = read(saved(tmp_path, text, name))["labels"]
        assert labels.t.tolist() == [5, 10, 20, 25, 30]
        assert labels.v[:, 0].tolist() == ["sit", "stand", "", "sit", ""]
    with pytest.raises(InputError, match=r"'b' starts at 4\.0, before 'a' ends"):
        read(saved(tmp_path, "label,start,end\na,0,5\nb,4,9\n"))


def test_wfdb_beats_are_the_reference(tmp_path):
    signal = heartbeat(4, 360)[:, None] / 1000
    wfdb.wrsamp("r1", 360, ["mV"], ["V5"], signal, fmt=["16"], write_dir=str(tmp_path))
    wfdb.wrann("r1", "atr", np.array([10, 144, 432]), ["+", "N", "V"], write_dir=str(tmp_path))
    for path in (tmp_path, tmp_path / "r1.hea", tmp_path / "r1.dat"):
        got = read(path, any_device=False)
        assert got.dataset.device == "r1" and not got.notices
        np.testing.assert_allclose(got["ecg"].v, signal, atol=1e-4)
        assert got["beats"].t.tolist() == [0.4, 1.2]
        assert got["beats"].stream.annotated and got["beats"].stream.clock == "shared"
    saved(tmp_path, packets(), "EmotiBit.csv")
    assert read(tmp_path)["beats"].stream.clock == "own"


def test_edf(tmp_path):
    signals = [
        edfio.EdfSignal(heartbeat(130), 250, label="ECG II", physical_dimension="uV"),
        edfio.EdfSignal(np.arange(130) % 3 + 96.0, 1, label="SpO2", physical_dimension="%"),
    ]
    recording, marks = edfio.Recording(startdate=date(2025, 3, 15)), [edfio.EdfAnnotation(2, None, "stand")]
    edfio.Edf(signals, recording=recording, starttime=time(0, 53, 20), annotations=marks).write(
        tmp_path / "a.edf"
    )
    got = read(tmp_path / "a.edf")
    np.testing.assert_allclose(got["ecg"].v[:, 0], heartbeat(130), atol=0.02)
    assert (got["spo2"].t - T0).tolist() == list(range(130)) and got["markers"].t.tolist() == [T0 + 2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openbci_gui/OpenBCI-sampleData-1-blinks-jawClench-alpha.txt", {"eeg": 5000, "acc": 499}),
        ("openbci_gui/OpenBCI_GUI-v5-blinks-jawClench-alpha.txt", {"eeg": 5001, "acc": 5001}),
        ("openbci_gui/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", {"eeg": 5001, "acc": 5001}),
        ("polar_hrm_rr/exercise_rri.hrm", {"ibi": 4117}),
        ("polar_hrm_rr/rest_rri.txt", {"ibi": 910}),
        (
            "polar_sensor_logger_verity",
            {"acc": 26526, "ppg_green": 28143, "hr": 548, "ibi": 421, "markers": 2},
        ),
        ("sensor_logger", {"acc": 2714}),
        ("wearablehrv/test_vu.txt", {"ibi": 3040}),
        ("wearablehrv/test_events.csv", {"labels": 16}),
        ("xdf_examples/clock_resets.xdf", {"eeg": 27815, "markers": 175}),
    ],
)
def test_real_exports(data, name, expected):
    streams = read(data / "devices" / name).streams.values()
    assert {each.stream.signal: len(each.t) for each in streams} == expected


@pytest.mark.parametrize(
    ("values", "rate_hz", "device", "signals"),
    [
        ((3000, 150_000, 90_000), 64, "muse", {"ppg_ir"}),
        ((3000, 150_000, 90_000), 100, "emotibit", {"ppg_ir", "ppg_red", "ppg_green"}),
        (range(1, 10), 256, "data", {f"column_{i}" for i in (*range(1, 11), 12)}),
    ],
)
def test_a_brainflow_board_is_told_by_its_rate_too(tmp_path, values, rate_hz, device, signals):
    rows = [(i, *values, f"{T0 + i / rate_hz:.6f}", 0) for i in range(200)]
    got = read(saved(tmp_path, lines("", rows, "\t")))
    assert (got.dataset.device, got.signals) == (device, signals)


def test_a_muse_is_not_scored_on_ambient_light(tmp_path):
    saved(tmp_path, lines("timestamps,PPG1,PPG2,PPG3", [(T0 + i / 64, 1, 2, 3) for i in range(9)]), "PPG.csv")
    saved(
        tmp_path, lines("timestamps,X,Y,Z", [(T0 + i / 52, 0, 0, 1) for i in range(9)]), "ACC_recording_1.csv"
    )
    firsts = {name: each.v[0].tolist() for name, each in read(tmp_path).streams.items()}
    assert firsts == {"muse/ppg_ir": [2], "muse/ppg_red": [3], "muse/acc": [0, 0, 1]}


def test_openbci_of_2017_states_neither_channels_nor_date(tmp_path):
    rows = [
        (i % 256, v, *[RAILED] * 7, 0, 0, 0, f"00:53:{20 + i / 250:.3f}") for i, v in enumerate(heartbeat(6))
    ]
    text = lines("%OpenBCI Raw EEG Data\n%\n%Sample Rate = 250.0 Hz", rows, ", ")
    got = read(saved(tmp_path, text, "OpenBCI-RAW-2025-03-15_00-53-18.txt"))
    assert got["eeg"].v.shape == (1500, 8) and got["ecg"].t[0] == T0


def test_an_edf_label_is_a_type_and_a_detail(tmp_path):
    labels = ("ECG V5", "ECG Rate", "Temp rectal", "SaO2 finger", "Resp chest")
    edfio.Edf([edfio.EdfSignal(np.arange(10.0) + 90, 10, label=each) for each in labels]).write(
        tmp_path / "a.edf"
    )
    assert read(tmp_path / "a.edf").signals == {"ecg", "ecg_rate", "temperature", "spo2", "resp_chest"}


def test_wfdb_samples_to_a_frame_and_start(tmp_path):
    header = "r 2 10 20 00:53:20 15/03/2025\nr.dat 16x25 1/mV 16 0 0 0 0 V5\nr.dat 16 1/mV 16 0 0 0 0 EMG\n"
    frames = np.column_stack((np.arange(500).reshape(20, 25), -np.arange(20)))
    saved(tmp_path, frames.astype("<i2").tobytes(), "r.dat")
    got = read(saved(tmp_path, header, "r.hea"))
    assert got["ecg"].v[:, 0].tolist() == list(range(500)) and got["emg"].stream.rate_hz == 10
    np.testing.assert_allclose(got["ecg"].t - T0, np.arange(500) / 250, atol=1e-6)


def test_wfdb_segments_keep_their_gap_and_their_channels(tmp_path):
    def signal(file, name):
        return f"{file} 16 1/mV 16 0 0 0 0 {name}\n"

    saved(tmp_path, "m/4 2 100 30\na_layout 0\na_1 10\n~ 10\na_2 10\n", "m.hea")
    saved(tmp_path, "a_layout 2 100 0\n" + signal("~", "II") + signal("~", "RESP"), "a_layout.hea")
    saved(tmp_path, "a_1 1 100 10\n" + signal("a_1.dat", "II"), "a_1.hea")
    saved(tmp_path, "a_2 2 100 10\n" + signal("a_2.dat", "RESP") + signal("a_2.dat", "II"), "a_2.hea")
    saved(tmp_path, np.full(10, 1, "<i2").tobytes(), "a_1.dat")
    saved(tmp_path, np.tile(np.array([7, 2], "<i2"), 10).tobytes(), "a_2.dat")
    for path in (tmp_path, tmp_path / "m.hea"):
        got = read(path, any_device=False)
        assert got["m/ecg"].v[:, 0].tolist() == [1] * 10 + [2] * 10
        assert [each.code for each in got.dataset.notices] == ["columns-unknown"]
        np.testing.assert_allclose(got["ecg"].t, np.r_[0:10, 20:30] / 100)
        assert got["resp"].v[:, 0].tolist() == [7] * 10


def test_a_parsed_file_with_its_columns_reversed_is_not_taken_for_raw_packets(tmp_path):
    rows = [line.split(",")[::-1] for line in parsed("PI", range(150_000, 150_020)).splitlines()]
    got = read(saved(tmp_path, lines("", rows), "e_PI.csv"))["ppg_ir"]
    assert got.v[:, 0].tolist() == list(range(150_000, 150_020)) and got.t[0] == T0


@pytest.mark.parametrize(("wraps_at", "missing"), [(256, 0), (250, 0), (250, 3), (256, 3)])
def test_a_boards_count_shows_loss_wherever_it_starts_again(tmp_path, wraps_at, missing):
    head, rows = np.split(openbci(np.ones((1000, 8))).splitlines(), [4])
    rows = [f"{i % wraps_at},{row.partition(',')[2]}" for i, row in enumerate(rows)]
    del rows[600 : 600 + missing]
    values = read(saved(tmp_path, "\n".join([*head, *rows])))["eeg"].v[:, 0]
    assert (len(values), np.isnan(values).sum()) == (1000, missing)
