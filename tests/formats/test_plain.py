import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.formats.base import Context
from stream_eval.formats.table import streams
from stream_eval.formats.table.streams import read_columns
from tests.formats.reading import T0, lines, read, saved

TIMES = T0 + 1.25 * np.arange(40)
RATES = 60.5 + np.arange(40) % 7
LABELS = ["Stehen über" if i % 2 else "sit" for i in range(40)]


def written(spelling, zone=UTC):
    return lambda t: datetime.fromtimestamp(t, zone).strftime(spelling)


SPELLINGS = [
    "{:.3f}".format,
    "{:.12E}".format,
    lambda t: str(round(t * 1e3)),
    lambda t: str(round(t * 1e6)),
    lambda t: str(round(t * 1e3) * 10**6),
    lambda t: f"{t / 86400 + 25569:.10f}",
    lambda t: datetime.fromtimestamp(t, timezone(timedelta(hours=-5.5))).isoformat(),
    written("%Y-%m-%dT%H:%M:%S.%fZ"),
    written("%Y/%m/%d %H:%M:%S.%f%z", ZoneInfo("Asia/Tokyo")),
    written("%d.%m.%Y %H:%M:%S.%f"),
    written("%m/%d/%y %I:%M:%S.%f %p"),
    written("%d %b %Y %H:%M:%S.%f"),
    written("%H:%M:%S.%f %d/%m/%Y"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=8)
@given(
    separator=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    header=st.sampled_from([("time", "hr", "label"), (" Timestamp ", "Heart Rate (bpm)", "ACTIVITY")]),
    title=st.sampled_from([[], ["Session 3", ""], ["# exported, by hand"], ["Subject;7", "Date;2025-01-02"]]),
    quirks=st.sets(st.sampled_from(["comma", "quoted", "blank", "twice", "shuffled", "newest", "trailing"])),
)
def test_any_saving_gives_the_clean_result(
    tmp_path_factory, spelling, separator, end, encoding, header, title, quirks
):
    rows = [[spelling(t), str(rate), label] for t, rate, label in zip(TIMES, RATES, LABELS, strict=True)]
    if "comma" in quirks and (separator != "," or "quoted" in quirks):
        rows = [[time, rate.replace(".", ","), label] for time, rate, label in rows]
    rows += rows[5:9] * ("twice" in quirks)
    if "shuffled" in quirks:
        random.Random(0).shuffle(rows)
    rows = rows[:: -1 if "newest" in quirks else 1]
    cell = '"{}"'.format if "quoted" in quirks else str
    text = [separator.join(map(cell, row)) + separator * ("trailing" in quirks) for row in [header, *rows]]
    text[7:7] = ["", separator * 2, "# paused"] * ("blank" in quirks)
    got = read(saved(tmp_path_factory.mktemp("table"), end.join(title + text).encode(encoding)))
    np.testing.assert_allclose(got["hr"].t - T0, TIMES - T0, atol=1e-5)
    assert got["hr"].v[:, 0].tolist() == RATES.tolist()
    assert got["labels"].v[:, 0].tolist() == LABELS
    assert got["hr"].stream.clock == "unix" and "left out" not in got.notices


@pytest.mark.parametrize(
    ("text", "cause", "hints", "first"),
    [
        (
            "time,hr\n03/04/2025 00:00:00,60\n03/04/2025 00:00:01,61\n",
            "date_order",
            {"date_order": "dmy"},
            1743638400,
        ),
        ("time,hr,pulse\n1,60,70\n2,61,71\n", "could each be hr", {"pulse": "hr"}, 1),
        ("time,timestamp,hr\n1,50,60\n2,51,61\n", "could each be the time", {"time": "Timestamp"}, 50),
        ("time,hr\n12:30,60\n12:31,61\n", "minutes and seconds", {"time_unit": "mm:ss"}, 750),
        ("time,hr\n5000,60\n10000,61\n", "name no unit", {"time_unit": "ms"}, 5),
        ("time;rr\n1;1,045\n2;1,100\n", "thousands", {"decimal": "comma"}, 1),
        ("time,ecg\n1.74E+09,1\n1.74E+09,2\n1.74E+09,3\n", "spreadsheet", {"rate": "250"}, 0),
        ("time,ecg\n" + "1742000000,1\n" * 9 + "1742000001,2\n" * 9, "spreadsheet", {"rate": "9"}, T0),
        ("ecg\n1\n5\n2\n", "rate=HZ", {"rate": "250"}, 0),
        ("beats\n360\n650\n940\n", "sample numbers", {"time_unit": "360Hz"}, 1),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(tmp_path, text, cause, hints, first):
    path = saved(tmp_path, text)
    with pytest.raises(InputError, match=cause) as refusal:
        read(path)
    assert "data.csv" in str(refusal.value) and "--read" in str(refusal.value)
    assert {each.t[0] for each in read(path, hints).streams.values()} == {first}


def test_time_of_day_crosses_midnight(tmp_path):
    path = saved(tmp_path, "time,spo2\n23:59:58,97\n23:59:59,98\n00:00:00,97\n00:00:01,96\n")
    assert np.diff(read(path)["spo2"].t).tolist() == [1, 1, 1]
    dated = read(path, {"date": "2025-03-14"}, timezone="Europe/Berlin")["spo2"]
    assert dated.t[0] == datetime(2025, 3, 14, 22, 59, 58, tzinfo=UTC).timestamp()


def test_the_hour_that_autumn_repeats_stays_in_order(tmp_path):
    t = datetime(2025, 10, 25, 23, tzinfo=UTC).timestamp() + 300 * np.arange(48)
    local = written("%Y-%m-%d,%H:%M:%S", ZoneInfo("Europe/Berlin"))
    path = saved(tmp_path, lines("Date,Time,HR", [(local(each), 60) for each in t]))
    assert read(path, timezone="Europe/Berlin")["hr"].t.tolist() == t.tolist()


def test_bad_rows_are_left_out_and_named(tmp_path):
    rows = [[t, rate] for t, rate in zip(TIMES, RATES, strict=True)]
    rows[3][1], rows[5][1], rows[6][1], rows[7][1] = "ca. 60", "NaN", "inf", 0
    rows[9][0], rows[11][0], rows[13][1] = 9e18, "later", '6"1'
    got = read(saved(tmp_path, lines("time,hr", rows)))
    assert got["hr"].t.tolist() == np.delete(TIMES, [3, 5, 6, 9, 11, 13]).tolist()
    for said in ("line 5: 'ca. 60'", "wild time (first on line 11)", "no readable time (first on line 13)"):
        assert said in got.notices


INTERVALS = 800 + 40 * np.sin(np.arange(60)).round(2)
BEATS = T0 + np.cumsum(INTERVALS) / 1000


@pytest.mark.parametrize("stamps", [BEATS, BEATS - INTERVALS / 1000], ids=["at the end", "at the start"])
def test_intervals_and_rates_are_stamped_at_the_beat_that_ends_them(tmp_path, stamps):
    rows = zip(stamps, INTERVALS / 1000, 60_000 / INTERVALS, strict=True)
    got = read(saved(tmp_path, lines("time,RR,HR", rows)))
    for signal in ("ibi", "hr"):
        np.testing.assert_allclose(got[signal].t - T0, BEATS - T0, atol=1e-5)
    np.testing.assert_allclose(got["ibi"].v[:, 0], INTERVALS)
    assert got["hr"].stream.per_beat and got["ibi"].stream.stamps == "sample"


def test_a_log_by_the_second_is_no_list_of_beats(tmp_path):
    got = read(saved(tmp_path, lines("time,hr,rr", [(T0 + i, 60, 700 + i) for i in range(30)])))
    assert not got["hr"].stream.per_beat and "ibi" not in got.signals and "fixed rate" in got.notices


def test_one_column_is_intervals_or_beat_times(tmp_path):
    ibi = read(saved(tmp_path, "0,812\n0,790\n1,005\n0,8\n"))["ibi"]
    assert ibi.t.tolist() == [0.812, 1.602, 2.607, 3.407] and ibi.stream.clock == "own"
    assert read(saved(tmp_path, lines("", zip(BEATS))))["beats"].t.tolist() == BEATS.tolist()


def test_bursts_keep_their_order_and_their_duplicates(tmp_path):
    rows = [(T0 + i // 73 * 0.56, i % 50) for i in range(730)]
    ecg = read(saved(tmp_path, lines("time,ecg", rows)))["ecg"]
    assert ecg.stream.stamps == "arrival" and ecg.v[:, 0].tolist() == [v for _, v in rows]


def test_columns_are_grouped_and_the_unknown_can_be_named(tmp_path):
    path = saved(tmp_path, "t,accel_z,accel_x,accel_y,Marker,ch1,RR\n0,3,1,2,0,9,14\n0.02,3,1,2,2.0,8,15\n")
    got = read(path)
    assert got.signals == {"acc", "markers", "ch1", "resp_rate"} and "'ch1'" in got.notices
    assert got["acc"].v[0].tolist() == [1, 2, 3] and got["markers"].v.tolist() == [["2"]]
    assert read(path, {"CH1": "ecg"}, signals=frozenset({"ecg"})).signals == {"ecg", "markers", "resp_rate"}
    assert "no column of that name" in read(path, {"ch2": "ecg"}).notices
    assert "ecg" not in read(path, {"other.csv:ch1": "ecg"}).signals


def test_a_long_file_streams_and_reports_rows_far_out_of_place(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "WINDOW_BLOCKS", 1)
    t = np.arange(600_000) / 256
    path = saved(tmp_path, lines("time,ecg", zip([*t[:5], *t[6:], t[5]], range(len(t)), strict=True)))
    got = read(path, ordered=False)
    assert got["ecg"].t[:-1].tolist() == np.delete(t, 5).tolist() and "sort=all" in got.notices
    assert read(path, {"sort": "all"})["ecg"].t.tolist() == t.tolist()


def test_two_columns_by_name(tmp_path):
    path = saved(tmp_path, ",Timestamp,HR (bpm)\n0,2.5,61\n1,1.5,60\n2,3.5,\n")
    assert np.array(read_columns(path, "timestamp", "HR", Context())[:2]).tolist() == [[1.5, 2.5], [60, 61]]
    with pytest.raises(InputError, match=r"no column 'SpO2'.*'Timestamp'"):
        read_columns(path, "Timestamp", "SpO2", Context())


def test_the_streams_of_one_file_come_in_step(tmp_path):
    rows = [(i / 250, i, "" if i % 250 else 60) for i in range(50_000)]
    (feed,) = read(saved(tmp_path, lines("time,ecg,hr", rows))).dataset.feeds
    starts = [event.t[0] for event in feed() if isinstance(event, Chunk) and len(event.t)]
    assert starts == [0, 0, 80, 160]
