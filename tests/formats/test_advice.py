"""A refusal says what the file is, and its advice works when it is followed to the letter."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from stream_eval.datasets import dataset
from stream_eval.errors import InputError
from tests.formats.reading import T0, heartbeat, lines, read, saved

WAVE = heartbeat(2).round(2)


def said_of(path):
    try:
        return read(path).notices
    except InputError as refusal:
        return str(refusal)


def answers_in(message, **blanks):
    """As a shell hands them over, with the words in capitals filled in."""
    found = [shlex.split(each)[0] for each in re.findall(r'--read ("[^"]+"|[^\s,]*[^\s,.])', message)]
    return [re.sub(r"[A-Z]+$", lambda blank: blanks.get(blank[0], blank[0]), each) for each in found]


@pytest.mark.parametrize(
    ("text", "chosen", "signal", "t", "v"),
    [
        (lines("Finger: $left", zip(WAVE)), [2, 3], "ecg", 0.004, WAVE[1]),
        (lines("ecg", zip(WAVE)), [1], "ecg", 0.004, WAVE[1]),
        ("Herz\n800\n810\n790\n", [0], "ibi", 1.61, 810),
        ("R\n12.5\n14\n15.5\n", [1], "beats", 14, 1),
        ("Uhr,hr\n5,60\n6,61\n", [0], "hr", 6, 61),
        ("timer,ppg\n0,500\n4000,501\n8000,502\n", ["us"], "ppg_green", 0.004, 501),
        ("time,hr\n5000,60\n10000,61\n", [0], "hr", 10, 61),
        ("time,HR: wrist,hr,pulse\n1,1,60,70\n2,1,61,71\n", [0], "hr", 2, 61),
        ("time,time stamp,hr\n1,50,60\n2,51,61\n", [0], "hr", 2, 61),
        ("time,hr\n12:30,60\n12:31,61\n", [1], "hr", 751, 61),
        ("time;rr\n1;1,045\n2;1,100\n", [0], "ibi", 2, 1100),
        ("time,hr\n03/04/2025 00:00:00,60\n03/04/2025 00:00:01,61\n", [0], "hr", 1743638401, 61),
        ("time,ecg\n1.74E+09,1\n1.74E+09,2\n1.74E+09,3\n", [1], "ecg", 0.004, 2),
        ("time,Sample\n0,1\n0.004,7\n", [0], "ecg", 0.004, 7),
        ("time,posture\n1,sit\n2,stand\n", [0], "labels", 2, "stand"),
        ("time,GSR\n0,3000\n0.25,3001\n", [0], "eda", 0.25, 3001),
        ("time,subject,hr\n1,a,60\n2,a,61\n3,b,60\n4,b,60\n", [0], "hr", 2, 61),
        (lines("time,rr", [(T0 + i, 700 + i) for i in range(30)]), [0], "ibi", 1.401, 701),
    ],
    ids=range(18),
)
def test_an_answer_settles_its_own_file_and_no_other(tmp_path, text, chosen, signal, t, v):
    saved(tmp_path, text, "one-data/my file.csv")
    saved(tmp_path, "time,spo2\n0,97.125\n3,98.250\n", "two-data/b.csv")
    answers = answers_in(said_of(tmp_path), SIGNAL="ecg", HZ="250", COLUMN="Uhr")
    given = [answers[at] if isinstance(at, int) else answers[0].replace("=ms", f"={at}") for at in chosen]
    got = read(tmp_path, dataset.answers(given), device="two")
    assert (got[f"one/{signal}"].t[1], got[f"one/{signal}"].v[1, 0]) == (pytest.approx(t), v)
    assert got["two/spo2"].t.tolist() == [0, 3] and got["two/spo2"].v[0, 0] == 97.125


def test_a_zone_with_several_meanings_is_asked_for(tmp_path):
    path = saved(tmp_path, "time,hr\n2025-03-15 08:53:20 CST,60\n2025-03-15 08:53:21 CST,61\n")
    assert "--timezone" in said_of(path)
    assert read(path, timezone="Asia/Shanghai")["hr"].t[0] == T0


def test_a_start_time_never_becomes_a_sample(tmp_path):
    path = saved(tmp_path, lines("", zip([T0, 250, *WAVE])))
    with pytest.raises(InputError, match="start time") as refusal:
        read(path, {"column1": "ecg", "rate": "250"})
    above = "\n".join(re.findall(r"'(\w[\w ]*: [^']*)'", str(refusal.value)))
    ecg = read(saved(tmp_path, lines(above, zip(WAVE))), {"column1": "ecg"})["ecg"]
    assert ecg.v[:, 0].tolist() == WAVE.tolist() and ecg.stream.clock == "unix"


@pytest.mark.parametrize(
    ("column", "cause"), [("clock", "no such column.*'when'"), ("when", "'soon' in the column")]
)
def test_a_wrong_answer_is_not_asked_for_again(tmp_path, column, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, "when,hr\nsoon,60\nlater,61\n"), {"time": column})


def converted(path, kind, **blanks):
    """Runs the command that the refusal gives."""
    message = said_of(path)
    assert f"{path.name} is {kind}" in message
    command, _, target = message[message.index("python -c") :].partition(" > ")
    _, *words = shlex.split(command)
    blanks |= {"FILE": path.name, "FILE.vhdr": f"{path.stem}.vhdr"}
    arguments = [blanks.get(word, word) for word in words]
    done = subprocess.run([sys.executable, *arguments], cwd=path.parent, capture_output=True, check=True)
    if target:
        saved(path.parent, done.stdout, target)


TCX = """<?xml version="1.0"?><TrainingCenterDatabase
xmlns="http://www.garmin.com/xmlschemas/TrainingCenterDatabase/v2"><Track>{}</Track></TrainingCenterDatabase>"""
TCX_POINT = "<Trackpoint><Time>{}</Time><HeartRateBpm><Value>{}</Value></HeartRateBpm></Trackpoint>"
GPX = """<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"
xmlns:x="http://www.garmin.com/xmlschemas/TrackPointExtension/v1"><trk><trkseg>{}</trkseg></trk></gpx>"""
GPX_POINT = (
    '<trkpt lat="1" lon="2"><time>{}</time>'
    "<extensions><x:TrackPointExtension><x:hr>{}</x:hr></x:TrackPointExtension></extensions></trkpt>"
)


@pytest.mark.parametrize(
    ("name", "kind", "document", "point"),
    [("a.tcx", "a TCX activity", TCX, TCX_POINT), ("a.txt", "a GPX track", GPX, GPX_POINT)],
    ids=["tcx", "gpx"],
)
def test_tracks(tmp_path, name, kind, document, point):
    points = "".join(point.format(f"2025-03-15T00:53:2{i}Z", 70 + i) for i in range(3))
    converted(saved(tmp_path, document.format(points), name), kind)
    hr = read(tmp_path / "hr.csv")["hr"]
    assert (hr.t - T0).tolist() == [0, 1, 2] and hr.v[:, 0].tolist() == [70, 71, 72]


def test_brainvision(tmp_path):
    header = (
        "Brain Vision Data Exchange Header File Version 1.0\n"
        "[Common Infos]\nDataFile=a.eeg\nMarkerFile=a.vmrk\n"
        "DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=1\nSamplingInterval=4000\n"
        "[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\nCh1=ECG,,1,uV\n"
    )
    saved(tmp_path, header, "a.vhdr")
    saved(tmp_path, "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n", "a.vmrk")
    converted(saved(tmp_path, WAVE.astype("<f4").tobytes(), "a.eeg"), "part of a BrainVision recording")
    np.testing.assert_allclose(read(tmp_path / "recording.edf")["ecg"].v[:, 0], WAVE, atol=0.05)


@pytest.mark.parametrize(
    ("name", "start", "said"),
    [
        ("a.bin", b"Obj\x01\x04avro.codec", "EmbracePlus"),
        ("a.csv", b"com.samsung.shealth.tracker.heart_rate,6212007,3\nsource,tag_id\n,1\n", "Samsung Health"),
        ("a.csv", b"-- Data File Created By ActiGraph\nEpoch Period (hh:mm:ss) 00:00:15\n1,2,3\n", "counts"),
        ("a.json", b'{"hrvSummary": {}, "hrvReadings": []}', "Garmin"),
        ("a.dat", b"name,type\n" * 190 + b"x" * 500 + bytes(range(14, 27)) * 99, "is not text"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, start, said):
    message = said_of(saved(tmp_path, start, name))
    assert said in message and message.isprintable()
