import hashlib
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Notice, Stream, chunk
from stream_eval.recording import journal, signal_files
from stream_eval.recording.manifest import read_manifest, read_result
from stream_eval.recording.pack import pack, unrecovered
from stream_eval.results import Alignment, Pairing, Result, RunInfo, StreamSummary
from stream_eval.streams.timing.arrivals import Retimer
from tests.recording.journalled import (
    ECG,
    INFO,
    LINES,
    NOTES,
    PPG,
    T0,
    every_kind,
    exact,
    interrupted,
    replayed,
    table,
)


def result_of(**models):
    def alignment(model):
        if not model:
            return Alignment(state="searching")
        return Alignment(state="locked", basis="motion", offset_s=model[0][1], model=model)

    return Result(
        pairings=[
            Pairing(device="emotibit", reference=name, alignment=alignment(model), scores={}, live_scores={})
            for name, model in models.items()
        ],
        streams=[StreamSummary(device=name, signal="hr") for name in models],
        notices=[Notice(f"about {name}", device=name) for name in models],
    )


def names(paths):
    return [path.name for path in paths]


def test_the_layout_and_the_manifest(tmp_path):
    directory = interrupted(tmp_path, every_kind())
    zips = pack(directory, result_of(cyton=[(T0, 5 - T0)]))
    assert names(zips) == ["sit_v1.2.3_cyton.zip", "sit_v1.2.3_polar.zip"]
    assert sorted(directory.iterdir()) == zips
    with zipfile.ZipFile(zips[0]) as archive:
        assert archive.testzip() is None
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files.pop("run.json"))
    assert manifest["checksums"] == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert sorted(files) == [
        "algorithms/mine_hr.csv",
        "cyton-data/cyton_ecg.csv",
        "emotibit-data/EmotiBit.csv",
        "emotibit-data/EmotiBit_PI.csv",
        "journal/events.journal",
        "operator-data/operator_notes.csv",
    ]
    assert files["emotibit-data/EmotiBit.csv"] == LINES
    wanted = {"format_version": 2, "run_id": "run-1", "subject": "s1", "simulated": True, "complete": True}
    assert manifest.items() >= wanted.items()
    assert manifest["clock"]["synchronised"] and manifest["clock"]["model"] == [[T0, 5 - T0]]
    assert "Never synchronised" in read_manifest(zips[1]).clock.note
    assert read_result(zips[0]).pairings == result_of(cyton=[(T0, 5 - T0)]).pairings
    assert read_result(zips[0]).run == INFO


def test_the_tables_load_in_pandas(tmp_path):
    path = pack(interrupted(tmp_path, every_kind()), result_of(cyton=[(T0, 5 - T0)]))[0]
    ppg = table(path, "emotibit-data/EmotiBit_PI.csv")
    assert ",".join(ppg) == (
        "LocalTimestamp,EmotiBitTimestamp,PacketNumber,DataLength,TypeTag,ProtocolVersion,DataReliability,PI"
    )
    assert ppg.dropna(axis=1).values.tolist() == [[T0, 59960, "PI", 140000], [T0 + 0.04, 60000, "PI", 140001]]
    ecg = table(path, "cyton-data/cyton_ecg.csv")
    assert list(ecg) == ["LocalTimestamp", "ReceivedTimestamp", "lead", "spare"]
    np.testing.assert_array_equal(ecg, [[T0, 5, 0.1, -2], [T0 + 0.004, 5.004, np.nan, 1e-30]])
    assert table(path, "algorithms/mine_hr.csv")["hr"].tolist() == [1 / 3]
    assert table(path, "operator-data/operator_notes.csv")["notes"].tolist() == [
        "'=1+1",
        'said "ow", then 笑',
    ]


def test_a_zip_holds_nothing_of_the_other_references(tmp_path):
    events = every_kind()
    zips = pack(interrupted(tmp_path, events), result_of(cyton=[], polar=[], notes=[]))
    for path, own, other in zip(zips, ["cyton", "polar"], ["polar", "cyton"], strict=True):
        assert exact(replayed(path)) == exact(e for e in events if other not in repr(e))
        assert [pairing.reference for pairing in read_result(path).pairings] == [own, "notes"]
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                assert other.encode() not in name.encode() + archive.read(name)
            with archive.open("journal/events.journal") as file:
                assert other not in repr([frame for frame, _ in journal.Reader(file, "").frames()])


@pytest.mark.parametrize("step_s", [0, -3, 3])
def test_reference_times_are_moved_to_the_device_clock(tmp_path, step_s):
    """The device's clock is stepped after 500 s, and the reference's drifts by 1,000 ppm."""
    true = np.delete(np.arange(0.0, 1000), slice(495, 505))
    device_t, reference_t = T0 + true + step_s * (true > 500), 40 + true * 1.001
    model = [(device_t[i], reference_t[i] - device_t[i]) for i in (0, 494, 495, -1)]
    directory = interrupted(tmp_path, [chunk(ECG, reference_t, true)])
    found = table(pack(directory, result_of(cyton=model))[0], "cyton-data/cyton_ecg.csv")
    np.testing.assert_allclose(found["LocalTimestamp"], device_t, rtol=0, atol=2e-6)
    np.testing.assert_array_equal(found["ReceivedTimestamp"], reference_t)


def test_bursts_are_retimed_and_keep_their_own_stamps(tmp_path, monkeypatch):
    monkeypatch.setattr(signal_files, "HELD_BYTES", 1)
    monkeypatch.setattr(journal, "FULL_BYTES", 5000)
    stream = Stream("polar", "ecg", rate_hz=130.0, stamps="arrival")
    count = np.arange(73.0 * 100)
    t = T0 + (count // 73 * 73 + 72) / 130
    whole = Chunk(stream, t, count[:, None], t - T0)
    events = [chunk(stream), *(whole[start : start + 73] for start in range(0, len(t), 73))]
    found = table(pack(interrupted(tmp_path, events), result_of(polar=[]))[0], "polar-data/polar_ecg.csv")
    retimer = Retimer(stream)
    expected = np.concatenate([retimer.push(t, whole.v)[0], retimer.flush()[0]])
    np.testing.assert_allclose(found["LocalTimestamp"], expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(found["LocalTimestamp"], T0 + count / 130, rtol=0, atol=0.01)
    np.testing.assert_array_equal(found[["ReceivedTimestamp", "ecg"]], np.c_[t - T0, count])


def test_a_wild_stamp_moves_no_other_sample(tmp_path):
    true = T0 + np.arange(2500) / 250
    stamps = np.where(np.arange(2500) == 1000, 0.0, true)
    events = [chunk(Stream("cyton", "ecg", rate_hz=250.0, stamps="arrival"), stamps, true)]
    found = table(pack(interrupted(tmp_path, events), result_of(cyton=[]))[0], "cyton-data/cyton_ecg.csv")
    np.testing.assert_allclose(found[["LocalTimestamp", "ecg"]], np.c_[true, true], rtol=0, atol=0.005)


def test_every_sample_reaches_a_table_whatever_it_is(tmp_path):
    stream = Stream("x", "ibi", stamps="arrival")
    events = [chunk(stream, [1, np.nan, 2, 3, 0], [800, 801, np.nan, 803, 804])]
    for dtype in ("f2", "i8", "?"):
        events.append(Chunk(Stream("x", dtype), np.ones(1), np.ones((1, 2), dtype)))
    path = pack(interrupted(tmp_path, events), result_of(x=[]))[0]
    assert sorted(len(table(path, name)) for name in read_manifest(path).files) == [1, 1, 1, 5]


@pytest.mark.parametrize(
    ("result", "reference"),
    [
        (None, "no-reference"),
        (result_of(), "no-reference"),
        (result_of(operator=[], oximeter=[]), "oximeter"),
    ],
)
def test_with_no_reference_device_the_data_is_kept(tmp_path, result, reference):
    events = [chunk(PPG, [1], [2]), chunk(NOTES, [1], ["97"])]
    (path,) = pack(interrupted(tmp_path, events, info=RunInfo()), result)
    assert path.name == f"freeform_v0.0.0_{reference}.zip"
    assert exact(replayed(path)) == exact(events)
    assert (read_result(path) is None) == (result is None)


def test_names_are_harmless_and_never_collide(tmp_path):
    devices = ["../../up", "a/b", "a:b", "A-B", "con"]
    titles = ("=cmd()", "v", "v", "LocalTimestamp")
    events = [
        chunk(Stream(device, signal, channels=titles), [1], [[1, 2, 3, 4]])
        for device in devices
        for signal in ("x/y", "X:Y")
    ]
    zips = pack(interrupted(tmp_path, events, info=RunInfo(procedure="../p", version="1/2", subject="../s")))
    assert [read_manifest(path).reference for path in zips] == devices
    assert len({path.name.lower() for path in zips}) == 5
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(zips)
    for path in zips:
        files = read_manifest(path).files
        assert len({name.lower() for name in files}) == 2
        for name in files:
            assert len(Path(name).parts) == 2 and ".." not in Path(name).parts
            assert list(table(path, name))[2:] == ["'=cmd()", "v", "v-2", "LocalTimestamp-2"]


def test_packing_again_overwrites_nothing_and_doubles_nothing(tmp_path):
    directory = interrupted(tmp_path, every_kind())
    loose = (directory / "run.journal").read_bytes()
    (directory / "sit_v1.2.3_polar.zip").write_text("someone's file")
    first = pack(directory)
    assert names(first) == ["sit_v1.2.3_cyton.zip", "sit_v1.2.3_polar-2.zip"]
    before = {path: path.read_bytes() for path in directory.iterdir()}
    (directory / "run.journal").write_bytes(loose)
    assert pack(directory, result_of(cyton=[])) == first
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
    with pytest.raises(InputError, match="packed or moved"):
        pack(directory)


def test_a_zip_of_less_data_does_not_stand_for_the_journal(tmp_path):
    directory = interrupted(tmp_path, [chunk(ECG, [1], [1])])
    pack(directory)
    longer = interrupted(tmp_path, [chunk(ECG, [1, 2], [1, 2])])
    (longer / "run.journal").rename(directory / "run.journal")
    (path,) = pack(directory)
    assert path.name == "sit_v1.2.3_cyton-2.zip" and len(replayed(path)[0].t) == 2


def test_a_zip_that_reads_back_wrong_leaves_the_journal(tmp_path, monkeypatch):
    def spoil(file):
        file.seek(60)  # in the first file, just after its header
        file.write(b"spoilt")

    directory = interrupted(tmp_path, every_kind())
    monkeypatch.setattr("stream_eval.recording.pack.sync", spoil)
    with pytest.raises(InputError, match="journal is kept"):
        pack(directory)
    assert unrecovered(tmp_path) == [directory] and not list(directory.glob("*.zip"))


def test_a_damaged_journal_is_salvaged_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FULL_BYTES", 100)
    directory = interrupted(tmp_path, [chunk(ECG, [n], [n]) for n in range(10)])
    data = bytearray((directory / "run.journal").read_bytes())
    data[len(data) // 2] ^= 1
    (directory / "run.journal").write_bytes(data)
    (path,) = pack(directory)
    assert sorted(type(event).__name__ for event in replayed(path)) == ["Chunk"] * 9 + ["Notice"]
    assert not read_manifest(path).complete
    assert (directory / "damaged.journal").read_bytes() == data and not unrecovered(tmp_path)


def test_memory_does_not_grow_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(signal_files, "HELD_BYTES", 1 << 20)
    # Threads read in blocks, and how many they hold at once is chance.
    monkeypatch.setattr("stream_eval.formats.files.BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("stream_eval.formats.inflate.PIECE_BYTES", 1 << 16)
    noise = np.random.default_rng(0).normal(size=(5000, 4))

    def peak(chunks):
        directory = interrupted(tmp_path, [chunk(ECG, np.arange(5000.0), noise)] * chunks)
        tracemalloc.start()
        pack(directory)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(1)  # the first run also imports
    short = peak(40)
    assert peak(160) < 1.4 * short
