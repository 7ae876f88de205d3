"""Shimmer, OpenSignals, Biopac, Movesense and BIDS."""

import gzip
import json
import zipfile

import numpy as np
import pytest

from stream_eval.errors import InputError
from tests.formats.devices.exports import acq, biopac_text, board, opensignals, shimmer
from tests.formats.reading import T0, lines, read, saved

STAMPS = ("ms", [f"{(T0 + i / 50) * 1000:.12E}" for i in range(6)])


def constant(unit, value):
    return unit, [value] * 6


@pytest.mark.parametrize("separator", ",;\t")
def test_shimmer_takes_the_bodys_channels_and_not_the_case_s(tmp_path, separator):
    columns = {
        "TimestampSync_Unix_CAL": STAMPS,
        **{f"Accel_WR_{axis}_CAL": constant("m/(s^2)", 1) for axis in "XYZ"},
        **{f"Accel_LN_{axis}_CAL": constant("m/(s^2)", i) for i, axis in enumerate("XYZ")},
        "ECG_EMG_Status1_CAL": constant("no_units", 128),
        "ECG_LA-RA_24BIT_CAL": constant("mV", 0.1),
        "ECG_LL-RA_24BIT_CAL": constant("mV", 0.2),
        "Event_Marker_CAL": ("no_units", [-1, 2, 2, -1, 4, 4]),
        "GSR_Skin_Resistance_CAL": constant("kOhms", 250),
        "GSR_Skin_Conductance_CAL": constant("uS", 4),
        "PPG_A13_CAL": constant("mV", 1500),
        "PPG_IBI_CAL": ("ms", [-1, -1, 812.5, -1, -1, -1]),
        "PPGtoHR_CAL": ("BPM", [-1, -1, 74, 74, 74, 74]),
        "Temperature_BMP280_CAL": constant("Degrees Celsius", 31),
    }
    path = saved(tmp_path, shimmer(columns, separator))
    found = read(path)
    assert found["ecg"].t == pytest.approx(T0 + np.arange(6) / 50, abs=1e-3)
    firsts = [found[each].v[0].tolist() for each in ("ecg", "eda", "ppg_green", "acc", "ibi", "hr")]
    assert firsts == [[0.2], [4], [1500], [0, 1, 2], [812.5], [-1]]
    assert len(found["ibi"].t) == 1 and found["markers"].v[:, 0].tolist() == ["2", "4"]
    assert "temperature" not in found.signals and "'Temperature_BMP280_CAL'" in found.notices
    for name in ("ECG_LA-RA_24BIT_CAL", "Shimmer_AB12_ECG_LA-RA_24BIT_CAL"):
        assert read(path, {name: "ecg"})["ecg"].v[0, 0] == 0.1


def test_shimmer_units_with_dates_for_times_and_resistance_for_conductance(tmp_path):
    dated = ("yyyy/mm/dd hh:mm:ss.000", [f"2025/03/15 01:53:20.{20 * i:03}" for i in range(6)])
    for unit in ("Left", "Right"):
        columns = {"Timestamp_FormattedUnix_CAL": dated, "GSR_Skin_Resistance_CAL": constant("kOhms", 250)}
        saved(tmp_path, shimmer(columns, unit=unit), f"Session1_{unit}_Calibrated_SD.csv")
    found = read(tmp_path, timezone="Europe/Berlin")
    assert set(found.streams) == {"shimmer_left/eda", "shimmer_right/eda"}
    assert found["shimmer_left/eda"].t[0] == T0 and found["shimmer_left/eda"].stream.unit == "kOhm"


def test_shimmers_uncalibrated_export_is_named(tmp_path):
    columns = {"Timestamp_UNCAL": ("ticks", range(6)), "GSR_UNCAL": constant("no_units", 900)}
    with pytest.raises(InputError, match="Export it as Calibrated"):
        read(saved(tmp_path, shimmer(columns)))


def test_opensignals_counts_become_units_and_lost_samples_leave_a_gap(tmp_path):
    kept = [i for i in range(40) if i not in (15, 16, 17)]
    rows = [(i % 16, 0, 0, 0, 0, 768, 256, 512, 7) for i in kept]
    path = saved(tmp_path, opensignals([board(["ECGBIT", "EDABITREV", "NTC", "RAW"])], rows), "a.txt")
    found = read(path)
    assert found["ecg"].t - T0 == pytest.approx(0.25 + np.array(kept) / 100, abs=1e-6)
    # A 10 kΩ thermistor has its nominal resistance at 25 °C.
    firsts = [found[each].v[0, 0] for each in ("ecg", "eda", "temperature", "a4")]
    assert firsts == pytest.approx([0.75, 6.25, 25, 7], abs=0.02)
    assert read(path, {"A4": "eda"})["eda"].v[0, 0] == pytest.approx(7 / 1024 * 25)


def test_opensignals_boards_share_their_rows_and_a_wrap_is_no_gap(tmp_path):
    boards = [
        board(["EDA"], "biosignalsplux", position=1, convertedValues=1),
        board(["XYZ"] * 3, "channeller"),
    ]
    rows = [((32_766 + i) % 32_768, 0, 33_000, 33_000, 38_000, i, 0, 4.5) for i in range(5)]
    found = read(saved(tmp_path, opensignals(boards, rows), "a.txt"))
    assert found["plux_0001/acc"].v[0] == pytest.approx([0, 0, 1]) and found["plux_0000/eda"].v[0, 0] == 4.5
    assert np.diff(found["eda"].t) == pytest.approx([0.01] * 4, abs=1e-6)


CHANNELS = [("ECG R-R", "Seconds"), ("ECG, X, RSPEC-R", "mV"), ("Trigger", ""), ("SKT100C", "deg F")]
CHANNELS += [("Pulse Rate", "BPM"), ("PPG100C", "Volts")]


@pytest.mark.parametrize(("separator", "time"), [("\t", "min"), (",", "sec"), ("\t", ""), (",", "")])
def test_biopac_text_is_timed_by_its_period_and_named_by_label_and_unit(tmp_path, separator, time):
    text = biopac_text(CHANNELS, [(0.8, i / 8, 0, 91.4, 75, 1.5) for i in range(9)], separator, time)
    found = read(saved(tmp_path, text, "a.txt"))
    assert found.signals == {"ecg_r_r", "ecg", "trigger", "temperature", "hr", "ppg_ir"}
    assert found["ecg"].t.tolist() == [i / 200 for i in range(9)] and found["ecg"].v[-1, 0] == 1
    assert found["temperature"].stream.unit == "degF" and found["ecg"].stream.clock == "shared"


def test_biopac_text_as_a_german_spreadsheet_saves_it(tmp_path):
    text = biopac_text([("ECG100C", "mV"), ("EDA100C", "microsiemens")], [(0.25, 4.5)] * 5, ";")
    padded = [line + ";" * (3 - line.count(";")) for line in text.replace("5 msec", "0.5 msec").splitlines()]
    found = read(saved(tmp_path, "\r\n".join(padded).replace(".", ","), "a.csv"))
    assert found["eda"].v[:, 0].tolist() == [4.5] * 5 and found["ecg"].stream.rate_hz == 2000


def test_biopac_student_lab_gives_the_start(tmp_path):
    above = "Graph Created on: 2025-03-14 09:00:00.000\nRecording on: 2025-03-15 02:53:20.500\n"
    text = biopac_text([("EDA", "microsiemens")], [(4.5,)] * 5, ",", above=above)
    assert read(saved(tmp_path, text, "a.txt"), timezone="+02:00")["eda"].t[0] == T0 + 0.5


@pytest.mark.parametrize("compressed", [False, True])
def test_acq_channels_keep_their_rates_and_segments_their_dates(tmp_path, compressed):
    channels = [("ECG100C", "mV", 1, np.arange(400)), ("EDA100C", "microsiemens", 4, np.arange(100))]
    markers = [(0, "apnd", "Segment 1", T0), (200, "apnd", "Segment 2", T0 + 60), (300, "flag", "stand", 0)]
    found = read(saved(tmp_path, acq(channels, markers, compressed), "a.acq"))
    assert found["ecg"].v[:, 0].tolist() == [i / 2 for i in range(400)]
    assert found["eda"].t[[0, 49, 50]] - T0 == pytest.approx([0, 0.98, 60], abs=1e-6)
    assert found["markers"].t.tolist() == [T0 + 60.5] and found["markers"].v.tolist() == [["stand"]]


def test_a_real_acq_files_amplifier_comes_before_what_was_calculated_from_it(data):
    bioread = pytest.importorskip("bioread")
    found, whole = read(data / "field/physio.acq"), bioread.read(str(data / "field/physio.acq"))
    for signal, label in (("eda", "EDA - GSR100C"), ("ecg", "EKG - ERS100C")):
        assert np.array_equal(found[signal].v[:, 0], whole.named_channels[label].data)


def test_movesense_intervals_start_at_the_time_in_the_name_in_the_zone_that_the_ecg_shows(tmp_path):
    ecg = lines("Timestamp,Sample", [(f"{T0 + 0.4 + i / 200:.4f}", i) for i in range(9)])
    saved(tmp_path, f"   ECG   15.03.2502.53.20200 \n{ecg}", "ECG-2025_03_15-02_53_20.csv")
    rates = lines("RRData,Average", [(800, 70.5), (900, 70.6), (700, 70.7)])
    saved(tmp_path, f"   HeartRate   15.03.2502.53.201 \n{rates}", "HR-2025_03_15-02_53_20.csv")
    found = read(tmp_path)
    assert found["movesense/ecg"].t[0] == T0 + 0.4 and found["hr"].v[:, 0].tolist() == [70.5, 70.6, 70.7]
    assert found["ibi"].t - T0 == pytest.approx([0.8, 1.7, 2.4], abs=1e-6)


def test_movesense_intervals_skip_the_pauses_that_the_app_noted(tmp_path):
    saved(
        tmp_path, lines("Average,RRData", [(70, 800), (70, 900), (70, 700)]), "123/HR-2025_03_15-02_53_20.csv"
    )
    noted = [(T0, "RecordingStart", ""), (T0 + 2, "RecordingPause", ""), (T0 + 62, "RecordingResume", "")]
    saved(tmp_path, lines("Timestamp,Type,Content", noted), "Annotations-2025_03_15-02_53_20.csv")
    found = read(tmp_path, any_device=False)
    assert found["123/ibi"].t - T0 == pytest.approx([0.8, 1.7, 62.4], abs=1e-6) and not found.notices


def test_shimmer_units_in_one_file_keep_their_own_times(tmp_path):
    header = "A_Timestamp_Unix_CAL,A_PPG_A13_CAL,B_Timestamp_Unix_CAL,B_ECG_LL-RA_24BIT_CAL\nms,mV,ms,mV"
    rows = [(T0 * 1000 + 20 * i, 900, T0 * 1000 + 5000 + 4 * i, 1) for i in range(5)]
    found = read(saved(tmp_path, lines(header, rows)))
    assert (found["shimmer_a/ppg_green"].t[0], found["shimmer_b/ecg"].t[0]) == (T0, T0 + 5)


def test_shimmer_capture_is_read_from_its_calibrated_columns(tmp_path):
    header = "S,S,S,S\nTimestamp,Timestamp,ECG LL-RA,ECG LL-RA\nRAW,CAL,RAW,CAL\nNo unit,mSecs,No unit,mVolts"
    ecg = read(saved(tmp_path, lines(header, [(128 * i, 4 * i, 9000, 0.5) for i in range(5)])))["ecg"]
    assert (ecg.t[1], ecg.v[1, 0], ecg.stream.unit) == (0.004, 0.5, "mV")


def test_movesense_showcase_counts_milliseconds_since_the_sensor_woke(tmp_path):
    rows = [(900_000 + 8 * i, 0, 0, 9.8, 1, 2, 3) for i in range(9)]
    name = "20250315T005320Z_123_imu_stream.csv"
    found = read(saved(tmp_path, lines("timestamp,x,y,z,gx,gy,gz", rows), name), timezone="Asia/Tokyo")
    assert found["acc"].t[:2] - T0 == pytest.approx([0, 0.008], abs=1e-6)
    assert found["gyro"].v[0].tolist() == [1, 2, 3]


PHYSIO = "sub-01/func/sub-01_task-rest_run-1_physio"


def test_bids_inherits_its_description_and_a_missing_value_shifts_nothing(tmp_path):
    shared = {"SamplingFrequency": 50, "StartTime": 0, "Columns": ["cardiac", "trigger"]}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("task-rest_physio.json", json.dumps(shared))
        archive.writestr(f"{PHYSIO}.json", '{"StartTime": -2}')
        archive.writestr(f"{PHYSIO}.tsv.gz", gzip.compress(b"1.5\t0\nn/a\tn/a\n2.5\t1\n3.5\t0\n"))
    found = read(tmp_path / "a.zip")
    assert found["ppg_ir"].t == pytest.approx([-2, -1.96, -1.94]) and "Not read" not in found.notices
    assert "cardiac=ecg" in found.notices and "ecg" in read(tmp_path / "a.zip", {"cardiac": "ecg"}).signals


def test_bids_units_in_one_list(tmp_path):
    said = {"SamplingFrequency": 50, "Columns": ["time", "EDA100C"], "Units": ["s", "nS"]}
    saved(tmp_path, json.dumps(said), f"{PHYSIO}.json")
    assert read(saved(tmp_path, "0\t3000\n0.02\t3001\n", f"{PHYSIO}.tsv"))["eda"].stream.unit == "nS"


def test_biopacs_counts_are_no_sample_however_they_are_spelt(tmp_path):
    header = "a.acq\n5 msec/sample\n1 channels\nECG\nmV\nsec\tCH1\n\t2.0E+00\n"
    assert read(saved(tmp_path, header + "0\t0.5\n0.005\t0.25\n"))["ecg"].v[:, 0].tolist() == [0.5, 0.25]


def test_bids_descriptions_are_used_and_needed(tmp_path):
    path = saved(tmp_path, gzip.compress(b"1.5\n2.5\n"), f"{PHYSIO}.tsv.gz")
    with pytest.raises(InputError, match=r"run-1_physio\.json beside it"):
        read(path)
    said = {
        "SamplingFrequency": 500,
        "Columns": ["cardiac"],
        "cardiac": {"Description": "ECG", "Units": "mV"},
    }
    saved(tmp_path, json.dumps(said), f"{PHYSIO}.json")
    assert read(path)["ecg"].stream.unit == "mV"
    saved(tmp_path, json.dumps(said | {"Columns": ["a", "b"]}), f"{PHYSIO}.json")
    with pytest.raises(InputError, match="has 1 columns, but"):
        read(path)
