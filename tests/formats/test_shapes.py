"""The shapes in which tables come, each against the samples that were written into it."""

import gzip
import json
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from stream_eval.errors import InputError
from stream_eval.formats import files
from tests.formats.reading import T0, heartbeat, lines, read, saved

RANDOM = np.random.default_rng(4)
INTERVALS = (850 + 40 * np.sin(np.arange(600) / 0.7) + RANDOM.normal(0, 15, 600)).round()
BEATS = T0 + np.cumsum(INTERVALS) / 1000


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred rows cross as many blocks as a long file does."""
    monkeypatch.setattr(files.File.blocks, "__defaults__", (2**10,))
    monkeypatch.setattr(files, "HEAD_BYTES", 2**11)


@pytest.mark.parametrize(
    ("header", "scale"), [("", 1), ("RR", 1), ("RR (s)", 1e-3), ("value", 1e-3), ("ibi [us]", 1e3)]
)
def test_a_list_of_intervals(tmp_path, header, scale):
    ibi = read(saved(tmp_path, lines(header, zip((INTERVALS * scale).round(6)))))["ibi"]
    np.testing.assert_allclose(ibi.t, BEATS - T0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "header", "values"),
    [
        ("a.csv", "", 0.7 + 0.05 * np.sin(np.arange(900) / 40) + RANDOM.normal(0, 2e-4, 900)),
        ("a.csv", "", 512 + heartbeat(20) / 4),
        ("a.csv", "", 500 + 120 * np.sin(np.arange(2000) / 14) ** 9 + RANDOM.normal(0, 2, 2000)),
        ("a.csv", "", 30 + np.arange(200) / 100),
        ("a.csv", "", np.arange(200.0)),
        ("a.csv", "time", T0 + np.array([12.5, 40, 77, 101])),
        ("a.csv", "glucose", INTERVALS),
        ("left_gsr.csv", "", INTERVALS / 1000),
    ],
    ids=["skin", "ecg", "pulse", "warming", "counter", "button", "named", "file's name"],
)
def test_other_columns_are_no_heartbeats(tmp_path, name, header, values):
    with pytest.raises(InputError, match="does not show what they are"):
        read(saved(tmp_path, lines(header, zip(values.round(4))), name))


@pytest.mark.parametrize(
    ("signal", "step", "rate_hz"),
    [("ecg", 0.004, 250), ("ecg", 0.5, 2000), ("ppg", 40, 25), ("eda", 250, 4), ("hr", 5, 0.2)],
)
def test_the_unit_of_time_is_the_one_that_suits_the_signal(tmp_path, signal, step, rate_hz):
    got = read(saved(tmp_path, lines(f"time,{signal}", [(i * step, 60 + i % 9) for i in range(200)])))
    (samples,) = got.streams.values()
    np.testing.assert_allclose(np.diff(samples.t), 1 / rate_hz)


@pytest.mark.parametrize(
    "spelling",
    [
        "%a %b %d %H:%M:%S %Z %Y",
        "%Y-%m-%d %H:%M:%S %Z",
        "%Y-%m-%d %H:%M:%S %z %Z",
        "%Y-%m-%d %H:%M:%S America/Los_Angeles",
        "%Y-%m-%dT%H:%M:%S%z[America/Los_Angeles]",
        "%a %b %d %Y %H:%M:%S GMT%z (Pacific Time)",
        "%a, %d %b %Y %H:%M:%S %Z",
        "%B %d, %Y at %I:%M:%S %p %Z",
    ],
)
def test_dates_that_name_their_zone_cross_its_change(tmp_path, spelling):
    t = datetime(2025, 3, 9, 9, 59, tzinfo=UTC).timestamp() + 20 * np.arange(8)
    rows = [
        (datetime.fromtimestamp(each, ZoneInfo("America/Los_Angeles")).strftime(spelling), 60) for each in t
    ]
    got = read(saved(tmp_path, lines("time;hr", rows, ";")), timezone="Asia/Tokyo")
    assert got["hr"].t.tolist() == t.tolist()


@pytest.mark.parametrize("zone", [None, "+02:00", "Europe/Berlin"])
def test_the_repeated_hour_runs_on_with_or_without_a_zone(tmp_path, small_blocks, zone):
    t = datetime(2025, 10, 25, 23, 30, tzinfo=UTC).timestamp() + 30 * np.arange(360)
    rows = [(f"{datetime.fromtimestamp(each, ZoneInfo('Europe/Berlin')):%F %T}", 60) for each in t]
    got = read(saved(tmp_path, lines("time,hr", rows)), timezone=zone)
    assert got["hr"].t.tolist() == (t + (0 if zone else 7200)).tolist()


@pytest.mark.parametrize("back_s", [5, 45, 3600, 20_000])
@pytest.mark.parametrize("row", [50, 301, 333, 580])
def test_a_clock_that_is_set_back_keeps_the_order_of_the_file(tmp_path, small_blocks, row, back_s):
    t = (BEATS - back_s * (np.arange(600) >= row)).round(3)
    got = read(saved(tmp_path, lines("time,rr", zip(t, INTERVALS, strict=True))), ordered=False)
    assert got["ibi"].t.tolist() == t.tolist() and got["ibi"].stream.stamps == "sample"
    assert "goes back 1 time" in got.notices


@pytest.mark.parametrize(
    "order",
    [
        np.r_[300:600, 0:300],
        np.r_[0:400, 200:600],
        np.r_[0:100, 200:300, 100:200, 300:600],
        np.r_[0:9, 10, 9, 11:600],
    ],
    ids=["halves swapped", "parts overlap", "block moved", "rows swapped"],
)
def test_rows_that_are_only_out_of_place_are_sorted(tmp_path, order):
    got = read(saved(tmp_path, lines("time,rr", zip(BEATS[order].round(3), INTERVALS[order], strict=True))))
    assert got["ibi"].v[:, 0].tolist() == INTERVALS.tolist()


def test_a_burst_of_wild_stamps_is_not_sorted_away_from_its_place(tmp_path):
    t = T0 + np.arange(3000) / 100
    wild = np.isin(np.arange(3000), range(1000, 1200))
    got = read(
        saved(tmp_path, lines("time,ecg", zip(t + 200_000 * wild, range(3000), strict=True))), ordered=False
    )
    assert got["ecg"].v[:, 0].tolist() == list(range(3000))


@pytest.mark.parametrize("stamped", [0, 12], ids=["first", "last"])
def test_one_stamp_for_each_packet_keeps_a_dropout(tmp_path, small_blocks, stamped):
    index = np.delete(np.arange(1300), range(650, 780))
    rows = [(f"{T0 + i / 130:.6f}" if i % 13 == stamped else "", i) for i in index]
    ecg = read(saved(tmp_path, lines("time,ecg", rows)))["ecg"]
    assert ecg.v[:, 0].tolist() == index.tolist() and ecg.stream.stamps == "arrival"
    np.testing.assert_allclose(ecg.t - T0, index / 130, atol=1e-4)


def test_a_packet_in_each_row(tmp_path):
    header = ",".join(["time", *(f"ecg_{i}" for i in range(50))])
    ecg = read(saved(tmp_path, lines(header, [(T0 + i / 2, *range(50 * i, 50 * i + 50)) for i in range(9)])))[
        "ecg"
    ]
    assert ecg.v.tolist() == [[i] for i in range(450)] and ecg.stream.stamps == "arrival"


def test_packets_a_second_apart_are_not_rounded_times(tmp_path):
    rows = [(f"{T0 + 0.37 + i // 25 * 1.001:.3f}", i) for i in range(500)]
    ppg = read(saved(tmp_path, lines("time,ppg", rows)))["ppg_green"]
    assert len(ppg.t) == 500 and ppg.stream.stamps == "arrival"


@pytest.mark.parametrize("grouped", [False, True])
def test_a_long_table(tmp_path, small_blocks, grouped):
    kinds = (("Heart Rate", "bpm", 60), ("skin_temp", "°F", 90), ("steps", "", 3), ("acc_x", "g", 1))
    rows = [(T0 + 60 * i, 7, kind, base + i % 5, unit) for i in range(150) for kind, unit, base in kinds]
    rows.sort(key=lambda row: row[2] if grouped else "")
    rows = [(*row[:2], row[2].upper(), *row[3:]) if row[0] == T0 + 6000 else row for row in rows]
    got = read(saved(tmp_path, lines("time,user,type,value,unit", rows).encode("utf-8-sig")))
    assert got.signals == {"hr", "temperature", "steps", "acc"} and got["temperature"].stream.unit == "degF"
    for name, (_, _, base) in zip(("hr", "temperature", "steps", "acc/x"), kinds, strict=True):
        assert got[name].v[:, 0].tolist() == [base + i % 5 for i in range(150)]
        assert got[name].t.tolist() == [T0 + 60 * i for i in range(150)]


@pytest.mark.parametrize(
    "header",
    [
        "time,EDA (nS),Temp [°F],resp_rate (1/min)",
        "time,eda_nS,temp_degF,resp_rate [bpm]",
        '"sep=,"\ntime,GSR,Temp,Resp rate\nms,nS,degF,bpm',
        "time,GSR,Temp,Resp rate\nCAL,CAL,CAL,CAL\n(ms),(nS),(°F),(bpm)",
    ],
)
def test_units_reach_the_streams_as_stated(tmp_path, header):
    got = read(saved(tmp_path, lines(header, [(T0 * 1000 + 250 * i, 3000 + i, 90, 14) for i in range(9)])))
    units = {each.stream.signal: each.stream.unit for each in got.streams.values()}
    assert units == {"eda": "nS", "temperature": "degF", "resp_rate": "1/min"}
    assert got["eda"].v[0, 0] == 3000 and got["eda"].t[0] == T0


def test_what_describes_a_row_is_no_quantity(tmp_path):
    path = saved(
        tmp_path, lines("time,hr,user,Trial No,latitude", [(i, 60, 7, i // 3, 52.5) for i in range(9)])
    )
    assert read(path).signals == {"hr"}
    assert read(path, {"trial no": "keep"}).signals == {"hr", "trial_no"}


@pytest.mark.parametrize(
    ("above", "beside"),
    [
        ("# Sampling rate: 250 Hz\n# Start time: 2025-03-15T00:53:20Z\n# Unit: mV\nECG", None),
        ("Sample Rate,250\nDate,15.03.2025\nStart time,00:53:20\nECG [mV]", None),
        ("", {"fs": 250, "start": T0, "columns": ["ecg"], "units": {"ecg": "mV"}}),
    ],
)
def test_what_a_file_states_is_used(tmp_path, above, beside):
    saved(tmp_path, lines(above, zip(heartbeat(1).round(3))), "a.csv")
    if beside:
        saved(tmp_path, json.dumps(beside), "a.json")
    got = read(tmp_path)
    np.testing.assert_allclose(got["ecg"].t - T0, np.arange(250) / 250, atol=1e-6)
    assert got["ecg"].stream.unit == "mV" and "Not read" not in got.notices


def test_gzip_and_its_limit(tmp_path):
    text = lines("time,rr", zip(BEATS, INTERVALS, strict=True)).encode()
    assert (
        read(saved(tmp_path, gzip.compress(text), "a.csv.gz"))["a/ibi"].v[:, 0].tolist() == INTERVALS.tolist()
    )
    with pytest.raises(InputError, match=r"a\.csv\.gz cannot be read"):
        read(saved(tmp_path, gzip.compress(text)[:-99], "a.csv.gz"))
    with pytest.raises(InputError, match="expands to"):
        read(
            saved(
                tmp_path, gzip.compress(text) + gzip.compress((b" " * 2**16 + b"\n") * 2**6) * 16, "a.csv.gz"
            )
        )


def test_parquet(tmp_path):
    t = [datetime.fromtimestamp(T0 + i / 4, ZoneInfo("Asia/Kolkata")) for i in range(9)]
    values = {"EDA (S)": 3.123456789e-6 + np.arange(9) * 1e-9, "label": ["a,\nb"] * 9, "nested": [[1]] * 9}
    pl.DataFrame({"time": t} | values).write_parquet(tmp_path / "a[1].parquet")
    got = read(tmp_path / "a[1].parquet")
    assert (got["eda"].t - T0).tolist() == [i / 4 for i in range(9)] and got["eda"].stream.unit == "S"
    assert got["eda"].v[:, 0].tolist() == values["EDA (S)"].tolist() and got["labels"].v[0, 0] == "a, b"
    pl.DataFrame({"time": [timedelta(seconds=5), timedelta(seconds=7)], "hr": [60, 61]}).write_parquet(
        tmp_path / "b.parquet"
    )
    assert read(tmp_path / "b.parquet")["hr"].t.tolist() == [5, 7]


def test_each_sheet_of_a_workbook_is_a_file(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        watch, strap, _, notes = map(book.add_worksheet, ("Watch", "Strap", "Empty", "Notes"))
        watch.write("B1", "Session 3")
        watch.write_row("B3", ["Time", "HR", "EDA (S)"])
        strap.write_row("A1", ["Time", "Pulse"])
        notes.write("A1", "felt fine")
        for i in range(5):
            moment = datetime(2025, 3, 15, 0, 53, 20 + i, 250_000)
            watch.write_row(3 + i, 1, [moment, "n/a" if i == 2 else 60.5 + i, 3.123456789e-6])
            strap.write_row(1 + i, 0, [time(0, 53, 20 + i), 70 + i])
    got = read(tmp_path / "a.xlsx")
    assert (got["watch/hr"].t - T0).tolist() == [0.25, 1.25, 3.25, 4.25] and "Notes" in got.notices
    assert got["watch/hr"].v[:, 0].tolist() == [60.5, 61.5, 63.5, 64.5]
    assert got["eda"].v[0, 0] == 3.123456789e-6 and (got["strap/hr"].t - T0).tolist() == [0, 1, 2, 3, 4]


def test_a_workbook_with_a_far_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "time")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="past the limit"):
        read(tmp_path / "a.xlsx")


def test_a_start_and_a_rate_that_every_row_repeats(tmp_path):
    got = read(
        saved(tmp_path, lines("EDA,start_time_unix,sampling_rate", [(i, T0, 4.0) for i in range(1, 9)]))
    )
    assert got.signals == {"eda"} and (got["eda"].t - T0).tolist() == [i / 4 for i in range(8)]
