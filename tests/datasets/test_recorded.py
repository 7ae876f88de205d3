import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from stream_eval.api import evaluate
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.datasets.open import open_recorded
from stream_eval.errors import InputError
from stream_eval.events import Cost, Notice, Packets, Settings, Stream, chunk
from stream_eval.recording import journal
from stream_eval.recording.manifest import read_manifest, read_result
from stream_eval.recording.pack import pack, unrecovered
from tests.recording.journalled import ECG, INFO, T0, every_kind, exact, interrupted, replayed

FIXTURES = Path(__file__).parent.parent / "fixtures" / "format-1"
CYTON = [event for event in every_kind() if "polar" not in repr(event)]
RATES = [
    chunk(Stream(name, "hr"), range(int(T0), int(T0) + 60), range(60, 120)) for name in ("emotibit", "cyton")
]
SETTINGS = Settings(offset_s=1.5, max_lag_s=9.0, notes="spo2", notes_reference="oximeter")


@pytest.fixture
def release(tmp_path):
    return pack(interrupted(tmp_path / "runs", CYTON, SETTINGS))[0]


@pytest.fixture
def unpacked(release, tmp_path):
    shutil.unpack_archive(release, tmp_path / "outer" / "unpacked")
    return tmp_path / "outer" / "unpacked"


def test_a_recording_opens_however_it_is_kept(release, unpacked, tmp_path):
    (unpacked.parent / "__MACOSX").mkdir()
    zipped_again = Path(shutil.make_archive(tmp_path / "again", "zip", unpacked.parent))
    loose = interrupted(tmp_path / "loose", CYTON, SETTINGS)
    for path in (release, unpacked, unpacked.parent, zipped_again, loose, loose / "run.journal"):
        dataset = open_recorded(path, ReadOptions(signals=frozenset()))
        assert (dataset.device, dataset.references, dataset.notices) == ("emotibit", ("cyton",), ())
        assert (dataset.recorded, dataset.info, dataset.progress()) == (SETTINGS, INFO, 0)
        assert exact(dataset.feeds[0]()) == exact(e for e in CYTON if not isinstance(e, Packets))
        assert dataset.progress() == 1
        assert exact(replayed(path)) == exact(CYTON)
    assert unrecovered(tmp_path) == [loose]


def test_a_finished_run_s_folder_is_replayed_from_its_zip(tmp_path):
    (packed,) = pack(interrupted(tmp_path, RATES, Settings(align="none")))
    result = evaluate(packed)
    result.report(packed.parent)
    (packed.parent / "link-1-emotibit.log").touch()
    assert evaluate(packed.parent).to_json() == result.to_json()
    shutil.copy(packed, packed.with_name("other.zip"))
    with pytest.raises(InputError, match=rf"several recordings: .*other\.zip.*{packed.name}.*Give one"):
        evaluate(packed.parent)


def test_a_zip_beside_a_device_s_files_does_not_stand_in_for_them(release):
    assert open_recorded(release.parent).recorded == SETTINGS
    (release.parent / "watch.csv").write_text("time,hr\n0,60\n", encoding="utf-8")
    assert open_recorded(release.parent) is None


def test_what_others_recorded_is_left_to_the_other_readers(tmp_path):
    (tmp_path / "run.json").write_text('{"theirs": 1}')
    with zipfile.ZipFile(tmp_path / "theirs.zip", "w") as archive:
        archive.writestr("run.json", "[]")
    for path in (tmp_path, *tmp_path.iterdir()):
        assert (open_recorded(path), read_manifest(path), read_result(path)) == (None, None, None)


def test_a_changed_table_is_pointed_out(unpacked):
    (unpacked / "cyton-data" / "cyton_ecg.csv").write_text("edited")
    (unpacked / "algorithms" / "mine_hr.csv").unlink()
    named = sorted(notice.text.split()[0] for notice in open_recorded(unpacked).notices)
    assert named == ["algorithms/mine_hr.csv", "cyton-data/cyton_ecg.csv"]


def test_a_damaged_zip_is_refused_unless_salvage_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FULL_BYTES", 100)
    (path,) = pack(interrupted(tmp_path, [chunk(ECG, [n], [n]) for n in range(10)]))
    data = bytearray(path.read_bytes())
    data[data.index(journal.MAGIC) + 600] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"checksum.*--read damaged=salvage"):
        open_recorded(path)
    events = replayed(path, hints={"damaged": "salvage"})
    assert sorted(type(event).__name__ for event in events) == ["Chunk"] * 9 + ["Notice"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format_version": 2', '"format_version": 3', "newer release"), ('"checksums"', "", "damaged")],
)
def test_a_manifest_that_cannot_be_followed_is_refused(unpacked, old, new, message):
    manifest = unpacked / "run.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_recorded(unpacked)


def test_a_recording_opens_whatever_its_stored_result_is(unpacked):
    manifest = unpacked / "run.json"
    manifest.write_text(manifest.read_text().replace('"result": null', '"result": {"pairings": 7}'))
    assert exact(replayed(unpacked)) == exact(CYTON)
    with pytest.raises(InputError, match="Replay it"):
        read_result(unpacked)


def test_another_device_can_be_put_under_test(release):
    dataset = open_recorded(release, ReadOptions(device="cyton"))
    assert (dataset.recorded.device, dataset.references) == ("cyton", ("emotibit",))
    with pytest.raises(InputError, match="one of: cyton, emotibit"):
        open_recorded(release, ReadOptions(device="muse"))


def test_format_1_opens_whole():
    """These files are never made again. If this fails, recordings that people have stored no longer open."""
    path = FIXTURES / "simulated_v1.0.0_cyton.zip"
    dataset, manifest = open_recorded(path), read_manifest(path)
    ranked = replace(SETTINGS, algorithms=("mine",))  # format 1 has them only in its cost records
    assert (dataset.recorded, dataset.notices, dataset.info.simulated) == (ranked, (), True)
    assert (manifest.format_version, manifest.run_id, manifest.complete) == (1, "run-1", True)
    assert exact(replayed(path)) == exact(CYTON + RATES)
    assert [pairing.reference for pairing in read_result(path).pairings] == ["cyton"]
    *events, notice = replayed(FIXTURES / "simulated-torn.journal")
    assert exact(events) == exact(every_kind()) and "interrupted" in notice.text


def test_bare_numbers_in_format_1_keep_the_reading_that_their_run_gave_them(tmp_path):
    """The first release made this zip with its defaults, under which it guessed what the numbers were."""
    path = FIXTURES.with_name("format-1-notes") / "simulated_v1.0.0_notes.zip"
    (stored,) = read_result(path).pairings
    with zipfile.ZipFile(path) as archive:
        (tmp_path / "run.journal").write_bytes(archive.read("journal/events.journal"))
    (repacked,) = pack(tmp_path)
    for each in (path, repacked):
        (pairing,) = evaluate(each).pairings
        assert pairing.reference == stored.reference == "notes"
        assert pairing.scores["hr"].mae == pytest.approx(stored.scores["hr"].mae)
    assert read_manifest(repacked).format_version == 2


def test_format_2_opens_whole():
    """This file is never made again either."""
    path = FIXTURES.with_name("format-2") / "simulated_v1.0.0_cyton.zip"
    dataset, manifest = open_recorded(path), read_manifest(path)
    settings = Settings(offset_s=1.5, max_lag_s=9.0, algorithms=("mine",), from_s=1.0, to_s=58.0, epoch_s=4.0)
    assert (dataset.recorded, dataset.recorded.notes, dataset.notices) == (settings, "auto", ())
    assert (manifest.format_version, manifest.run_id, manifest.complete) == (2, "run-1", True)
    coded = Notice("the link dropped", "warning", "cyton", "link-down")
    assert exact(replayed(path)) == exact([*CYTON, *RATES, coded])
    assert coded in read_result(path).notices


def test_a_torn_journal_of_format_2_opens_up_to_the_tear():
    path = FIXTURES.with_name("format-2") / "simulated-torn.journal"
    assert open_recorded(path).recorded == Settings(
        offsets_s=(("cyton", 1.5),), notes="spo2", algorithms=("mine",), from_s=1.0, to_s=58.0, epoch_s=4.0
    )
    *events, notice = replayed(path)
    coded = [Notice("the link dropped", "warning", "cyton", "link-down"), Cost("mine", 0.75, 3, 1, "1a2b3c4")]
    assert exact(events) == exact(every_kind() + coded) and notice.code == "run-interrupted"
