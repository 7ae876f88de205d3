"""Whatever a file holds, reading it gives a result or an InputError."""

import contextlib
import zipfile

import msgspec
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stream_eval.errors import InputError
from stream_eval.formats import limits
from stream_eval.formats.documents import read_json, read_toml
from stream_eval.streams.intake import Intake
from tests.formats.reading import T0, lines, openbci, packets, parsed, read, saved

SAMPLES = {
    "a.csv": "time,hr,rr,label,marker\n"
    + "".join(f"2025-03-15T10:00:0{i}Z,6{i},80{i},sit,{i}\n" for i in range(6)),
    "b.csv": "Date;Time;ECG [mV]\n" + "".join(f"15.03.2025;23:59:59,{i};0,{i}\n" for i in range(6)),
    "c.txt": "800\n810\n790\n",
    "d.txt": openbci(np.ones((12, 8))),
    "e_PI.csv": parsed("PI", [1, 2, 3]),
    "f.csv": packets(1),
    "g.hrm": "Date=20250315\nStartTime=00:53:20.0\nInterval=238\n[HRData]\n800\n",
    "h_annotations.json": '{"states": [{"label": "a", "start_time": 1, "end_time": 2}]}',
    "i.csv": "label,start,end\na,10:00:00,10:00:05\nb,10:00:05,10:00:09\n",
    "j.csv": "Name,Date,Start time\nA,15-03-2025,00:53:20\n"
    "Sample rate,Time,HR (bpm)\n1,00:00:00,98\n,00:00:01,99\n",
    "k.csv": lines("", [(i, 150_000, 90_000, 7000, T0 + i / 25, 0) for i in range(5)], "\t"),
    "m.csv": "time,type,value,unit\n"
    + "Mon Mar 10 03:00:00 PDT 2025,hr,60,bpm\nMon Mar 10 03:00:01 PDT 2025,eda,2,uS\n" * 2,
    "n.csv": "# Sample rate: 9 Hz\n# Start: 2025-03-15 10:00:00\ntime,ecg\n"
    + "".join(f",1\n,2\n{i / 3},3\n" for i in range(4)),
    "l.csv": "time,condition,edge\n10:00:00,a,start\n10:00:05,a,end\n",
}
PIECES = [
    b"",
    b",",
    b";",
    b"\n",
    b"\r",
    b'"',
    b"\x00",
    b"\xff\xfe",
    b"nan",
    b"inf",
    b"-",
    b"1e308",
    b"9" * 30,
    b"#",
    b":",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 25), st.sampled_from(PIECES) | st.binary(max_size=6)),
    max_size=5,
)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(edits=EDITS)
@example(edits=[(0.625, 15, b""), (0.65625, 18, b"")])  # in a.csv, this leaves the hour 100
@example(edits=[(0.625, 16, b""), (0.65234375, 17, b":")])  # and this a readable time that is 9 hours early
def test_damaged_files(tmp_path_factory, name, edits):
    content = bytearray(SAMPLES[name].encode())
    for where, length, piece in edits:
        at = int(where * len(content))
        content[at : at + length] = piece
    with contextlib.suppress(InputError) if edits else contextlib.nullcontext():
        got = read(saved(tmp_path_factory.mktemp("damaged"), bytes(content), name), ordered=not edits)
        assert got.streams or edits
        for each in got.streams.values():
            if each.stream.stamps != "arrival":
                # A wrong stamp that is readable keeps its place, with a notice, and the intake judges it.
                assert np.all(np.diff(each.t) >= 0) or "its clock goes back" in got.notices
                intake = Intake(each.stream)
                assert np.all(np.diff(np.append(intake.push(each).t, intake.flush().t)) >= 0)


@pytest.mark.parametrize("stamp", ["2025-03-15T100:00:02Z", "2025-03-15 25:00:02", "15.03.2025 99:00 pm"])
def test_an_hour_that_no_day_has_is_no_time(tmp_path, stamp):
    stamps = [stamp if i == 2 else f"2025-03-15T10:00:0{i}Z" for i in range(5)]
    got = read(saved(tmp_path, lines("time,hr", [(each, 60 + i) for i, each in enumerate(stamps)])))
    assert got["hr"].v[:, 0].tolist() == [60, 61, 63, 64]
    assert "1 row(s) with no readable time (first on line 4)" in got.notices


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", "time,hr\n", "no rows"),
        ("a.csv", bytes(range(256)) * 9, "not text"),
        ("a.csv", "apples,pears\n1,2\n", "no column of times.*'apples'"),
        ("a.csv", "time,hr\n1,5,60,5\n2,5,61,5\n", "decimal commas"),
        ("a.csv", "time,hr\n" + "1" * 300_000, "line of over"),
        ("a.csv", "time" + ",c" * 2000 + "\n1" + ",1" * 2000, "over 1,024 columns"),
        ("a.csv", "time" + ",c" * 900 + "\n1" + ",1" * 900 + "\n" * 200_000, "nearly empty"),
        ("a.csv", lines("time,hr", [(T0 + i * 86400, 60) for i in range(200)]), "spans over"),
        ("a.xlsx", b"PK", "not a readable workbook"),
        ("a.xdf", b"nonsense", "not a readable XDF"),
        ("a.edf", b"nonsense", "not a readable EDF"),
        ("a.hea", b"? ?", "not a readable WFDB"),
        ("a.zip", b"nonsense", "not a zip"),
        ("a.zip", b"PK\x03\x04", "cut short"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(saved(tmp_path, content, name))


@pytest.mark.parametrize(
    ("count", "size", "method", "cause"),
    [
        (0, 0, zipfile.ZIP_STORED, "is empty"),
        (1, 2**26, zipfile.ZIP_DEFLATED, "expands to"),
        (limits.MAX_FILES + 1, 0, zipfile.ZIP_STORED, "over 5,000 files"),
        (1, 10, zipfile.ZIP_BZIP2, "rare way"),
    ],
)
def test_zips_past_a_limit(tmp_path, count, size, method, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for i in range(count):
            archive.writestr(f"{i}.csv", bytes(size))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize("at", [0, 40, 70, 150])
def test_a_damaged_deflated_member(tmp_path, at):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hr.csv", lines("time,hr", [(i, 60 + i % 13) for i in range(99)]))
    content = bytearray((tmp_path / "a.zip").read_bytes())
    content[at] ^= 0x55
    with pytest.raises(InputError, match=r"hr\.csv cannot be read"):
        read(saved(tmp_path, bytes(content), "b.zip"))


def test_a_damaged_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("hr.csv", "time,hr\n1,60\n2,61\n")
    with pytest.raises(InputError, match=r"hr\.csv cannot be read"):
        read(saved(tmp_path, (tmp_path / "a.zip").read_bytes().replace(b"61", b"71"), "b.zip"))


class Run(msgspec.Struct):
    name: str
    seconds: float


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_documents_in_any_encoding(encoding):
    assert read_json('{"name": "Büro",\r\n"seconds": "5"}'.encode(encoding), Run) == Run("Büro", 5)
    assert read_toml('name = "Büro"\rseconds = 5'.encode(encoding), Run) == Run("Büro", 5)


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_json, b'{"name": "a",\n}', "line 2"),
        (read_json, b'{"name": "[[["}', "seconds"),
        (read_json, b"[" * 100_000, "nested"),
        (read_toml, b"a = " + b"[" * 100_000, "nested"),
        (read_toml, b"name = a", "line 1"),
    ],
    ids=range(5),
)
def test_bad_documents(reader, content, cause):
    with pytest.raises(InputError, match=f"run.*{cause}"):
        reader(content, Run, "run")
