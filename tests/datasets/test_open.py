import json
import zipfile

import numpy as np
import pytest

from stream_eval.datasets.dataset import ReadOptions
from stream_eval.datasets.open import open_dataset, read_file
from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.recording.names import ReleaseName, parse_release_name, release_name
from tests.formats.reading import T0, lines, openbci, packets, parsed, read, saved


def rates(start, count=5):
    return lines("time,hr", [(start + i, 60 + i) for i in range(count)])


def packed(folder, files, name="sit_v1.2.3_strap.zip"):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return folder / name


def test_release_names():
    name = ReleaseName("sit_stand", "1.20.3", "polar_h10")
    assert parse_release_name(release_name(name.procedure, name.version, name.reference)) == name
    assert parse_release_name("sit_stand_v1.20.3_polar_h10 (1).ZIP") == name
    assert parse_release_name("sit_v1.0.0") == ReleaseName("sit", "1.0.0")
    assert parse_release_name("sit_v1.0_cyton.zip") is None


def test_a_loose_release(tmp_path):
    files = {
        "top/emotibit-data/EmotiBit.csv": packets(),
        "top/emotibit-data/EmotiBit_PI.csv": parsed("PI", [1, 2]),
        "top/Strap-Data/log1.csv": rates(T0 + 4),
        "top/Strap-Data/log2.csv": rates(T0),
        "top/Strap-Data/diary.txt": "felt fine",
        "__MACOSX/top/._log1.csv": "\0",
    }
    got = read(packed(tmp_path / "sub-03" / "ses-b", files))
    dataset = got.dataset
    assert (dataset.device, dataset.references, dataset.named_reference) == ("emotibit", ("strap",), "strap")
    assert (dataset.info.procedure, dataset.info.subject, dataset.info.session) == ("sit", "03", "b")
    assert len(got["ppg_ir"].t) == 300 and (got["strap/hr"].t - T0).tolist() == list(range(9))
    for said in ("EmotiBit_PI.csv", "diary.txt", "1 sample(s) of a time that an earlier file covers"):
        assert said in got.notices
    assert "MACOSX" not in got.notices and dataset.progress() == 1
    for feed in dataset.feeds:
        assert not len(next(event for event in feed() if isinstance(event, Chunk)).t)


def test_a_flat_release_names_its_other_device(tmp_path):
    got = read(packed(tmp_path, {"my-data/EmotiBit.csv": packets(), "my-data/export.csv": rates(T0)}))
    assert got.dataset.references == ("strap",)


def test_doubt_about_the_device_lists_the_choices(tmp_path):
    for name in ("test_watch.csv", "test_strap.csv"):
        saved(tmp_path, rates(T0), name)
    with pytest.raises(InputError, match=r"test_strap, test_watch.*--device"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, ReadOptions(device="Watch")).references == ("test_strap",)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"emotibit-data/a.csv": packets(), "strap-data/b.csv": "x,y\n1,2\n"},
            "b.csv has no column of times",
        ),
        ({"one/strap-data/a.csv": rates(T0), "two/strap-data/a.csv": rates(T0)}, "different runs"),
        ({"readme.md": "nothing"}, "no recording"),
    ],
)
def test_refusals(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(packed(tmp_path, files))


def test_the_zone_comes_from_the_user_then_the_data_then_utc(tmp_path):
    def hours_from_utc(files, **options):
        got = read(packed(tmp_path, {"EmotiBit.csv": packets()} | files), **options)
        return round((T0 - got["ppg_ir"].t[0]) / 3600, 2)

    cyton = {"cyton.txt": openbci(np.ones((30, 8)), zone_h=-3.5)}
    assert hours_from_utc({}) == 0
    assert hours_from_utc(cyton) == -3.5
    assert hours_from_utc(cyton, timezone="Asia/Tokyo") == 9
    with pytest.raises(InputError, match="no such zone"):
        hours_from_utc({}, timezone="Mars/Olympus")


def test_annotations_and_times_of_day_are_placed_by_the_device(tmp_path):
    files = {
        "emotibit-data/a_PI.csv": parsed("PI", [1, 2, 3]),
        "emotibit-data/a_annotations.json": json.dumps(
            {"states": [{"label": "sit", "start_time": 2, "end_time": 9}]}
        ),
        "oximeter-data/log.csv": "time,spo2\n23:59:59,97\n00:53:21,98\n",
    }
    got = read(packed(tmp_path, files))
    labels = got["operator/labels"]
    assert (labels.t - T0).tolist() == [2, 9] and labels.stream.clock == "shared"
    assert (got["spo2"].t - T0).tolist() == [-3201, 1]


def test_predictions_count_from_the_first_sample(tmp_path):
    dataset = open_dataset(packed(tmp_path, {"a_PI.csv": parsed("PI", [1, 2, 3]), "b.csv": rates(T0 - 50)}))
    for text in (rates(0), rates(T0)):
        feed = read_file(saved(tmp_path, text), "emotibit", algorithm="mine", beside=dataset)
        (hr,) = [event for event in feed() if isinstance(event, Chunk) and len(event.t)]
        assert (hr.stream.name, hr.stream.clock, hr.t[0]) == ("emotibit/mine/hr", "unix", T0)


def test_a_pulse_and_an_ecg_in_one_file_are_the_two_sides(tmp_path):
    saved(tmp_path, lines("time,ECG,Pleth", [(i / 125, i, -i) for i in range(50)]), "bed.csv")
    got = read(tmp_path, any_device=False)
    assert (got.dataset.device, got.dataset.references) == ("bed", ("ecg",))
    assert got["ecg/ecg"].stream.clock == "shared" and got["bed/ppg_ir"].t.tolist() == got["ecg"].t.tolist()
    assert got["ppg_ir"].stream.channels == ("Pleth",)  # which tells that it rises with the pulse
    saved(tmp_path, rates(0), "strap.csv")
    assert set(read(tmp_path, device="bed").streams) == {"bed/ecg", "bed/ppg_ir", "strap/hr"}


@pytest.mark.parametrize(
    ("columns", "more"),
    [
        ("hr,eeg", set()),
        ("hr,eda", {"emotibit/eda", "emotibit/scr_amplitude", "lab/eda"}),
        ("hr,temp", {"emotibit/temperature", "lab/temperature"}),
    ],
)
def test_a_signal_that_was_not_asked_for_is_read_if_two_devices_have_it(tmp_path, columns, more):
    skin = "".join(f"21900,{99 + i},1,{tag},1,100,1.5\n" for i, tag in enumerate(("EA", "SA", "T1", "GX")))
    reference = lines(f"time,{columns}", [(T0 + i, 60, 30) for i in range(5)])
    files = {"emotibit-data/a.csv": packets() + skin, "lab-data/b.csv": reference}
    got = read(packed(tmp_path, files), signals=frozenset({"ppg_ir"}))
    assert set(got.streams) == {"emotibit/ppg_ir", "lab/hr"} | more
