import zipfile
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.events import Stream, chunk
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.emotibit.lines import looks_raw
from stream_eval.formats.emotibit.tags import LSL_TAGS, TAGS, tags_of
from stream_eval.formats.emotibit.write import Encoder
from tests.formats.emotibit.packets import JUNE, NEW_YORK, T0, Decoded, device, rows_of, stamp


def test_a_clean_run_is_timed_exactly_from_its_first_sample():
    got = Decoded(device(20))
    assert got.v["PI"].tolist() == list(range(0, 20_000, 40))
    assert np.abs(got.error_s()).max() < 1e-5
    np.testing.assert_allclose(got.raw_t["PI"], 20 + got.v["PI"] / 1000)
    assert got.stream["PI"] == TAGS["PI"].stream("emotibit")
    assert got.stream["HR"].per_beat
    assert (got.notices, got.lost) == ("", {})


@pytest.mark.parametrize("as_file", [False, True])
def test_agrees_with_the_data_parser(data, as_file):
    got = Decoded((data / "emotibit" / f"{JUNE}.csv").read_bytes(), NEW_YORK, as_file=as_file)
    for tag in ("PI", "PR", "PG", "AX", "AY", "AZ", "EA", "T1", "HR", "BI"):
        parsed = pl.read_csv(data / "emotibit" / "parsed" / f"{JUNE}_{tag}.csv")
        np.testing.assert_array_equal(got.v[tag], parsed[tag])
        spread = parsed["DataLength"][0] - 1  # the parser gives the first packet's samples one time
        np.testing.assert_allclose(got.t[tag][spread:], parsed["LocalTimestamp"][spread:], rtol=0, atol=0.002)
    np.testing.assert_allclose(
        np.diff(got.t["LM"]), 0.5, atol=0.05
    )  # as they were sent, not as they were logged
    assert (got.notices, got.lost) == ("", {})


def test_a_real_file_with_slow_syncs_and_a_counter_wrap(data):
    with zipfile.ZipFile(data / "emotibit" / "sit-stand-sit_v0.0.0_ip900ap.zip") as archive:
        got = Decoded(archive.read("EmotiBit.csv"), as_file=True)
    assert np.ptp(got.t["PI"] - got.raw_t["PI"]) < 0.02
    assert len(got.v["UN"]) == 236
    assert (got.notices, got.lost) == ("", {})


def test_samples_come_out_as_soon_as_two_good_syncs_have():
    decoder, lines = Decoder("emotibit", None), device(8)
    synced = rows_of(lines, "AK")[1]
    first = rows_of(lines)[4]  # A few packets must bear each other out.
    assert [each.code for each in decoder.feed("".join(lines[:first]).encode())] == ["sync-awaited"]
    assert [(each.stream.signal, each.v[0, 0]) for each in decoder.held()] == [("ppg_ir", 0)]
    assert decoder.feed("".join(lines[first:synced]).encode()) == []
    withdrawal, samples, *_ = decoder.feed(lines[synced].encode())
    assert (withdrawal.withdraws, samples.v[0, 0], decoder.held()) == (("sync-awaited",), 0, [])
    assert decoder.feed(lines[synced + 1].encode())[0].v[:, 0].tolist() == [6120, 6160]


def test_signals_leaves_out_only_raw_sensors():
    assert set(Decoded(device(3), signals=frozenset({"acc"})).t) == {"HR"}


@pytest.mark.parametrize(("period_ms", "rate_hz"), [(10, 100), (39, 25), (20, 50), (80, 12.5)])
def test_the_rate_is_read_from_the_packets(period_ms, rate_hz):
    got = Decoded(device(5, period_ms=period_ms))
    assert (got.stream["PI"].rate_hz, got.lost) == (rate_hz, {})
    assert np.abs(got.error_s()).max() < 1e-5


def test_a_stale_answer_is_not_paired_with_a_fresh_acknowledgement():
    lines = device(20)
    answer = rows_of(lines, "TL")[0]
    lines[answer - 1 : answer + 1] = [f"20999,9,1,TL,1,100,{stamp(T0 - 4)}\n", lines[answer - 1]]
    assert np.abs(Decoded(lines).error_s()).max() < 1e-4


def test_wraps_of_both_counters_change_nothing():
    got = Decoded(device(30, uptime_ms=2**32 - 12_345, number=65_400))
    assert len(got.t["PI"]) == 750
    assert np.abs(got.error_s()).max() < 1e-5
    assert (got.notices, got.lost) == ("", {})


@pytest.mark.parametrize("packets", [1, 2, 30, 400])
def test_a_gap_stays_a_gap_and_is_counted(packets):
    lines = device(60)
    gone = rows_of(lines)[100 : 100 + packets]
    got = Decoded(lines[: gone[0]] + lines[gone[-1] + 1 :])
    assert got.lost == {"PI": [1500 - len(got.t["PI"])]}
    assert np.abs(got.error_s()).max() < 1e-4


@pytest.mark.parametrize("uptime_ms", [9_000, 70_000], ids=["seen", "hidden by a longer uptime"])
def test_a_reboot_is_dated_by_the_next_sync(uptime_ms):
    got = Decoded(device(20) + device(20, since_s=100, uptime_ms=uptime_ms))
    assert len(got.t["PI"]) == 1000
    assert np.abs(got.error_s()).max() < 1e-4
    assert got.lost == {"PI": [2000]}


def test_a_reboot_with_a_late_sync_is_guessed_and_then_put_right():
    got = Decoded(device(20) + device(40, 100, 9_000, trips=(None, None, None, None, 8)))
    assert len(got.t["PI"]) == 1500
    assert np.abs(got.error_s()[-300:]).max() < 1e-4
    assert "how long the device was off is unknown" in got.notices


@pytest.mark.parametrize("again", [5, 60, 300])
def test_redelivered_lines_are_read_once(again):
    lines = device(60)
    got = Decoded(lines[:400] + lines[400 - again :])
    assert got.v["PI"].tolist() == list(range(0, 60_000, 40))
    assert np.abs(got.error_s()).max() < 1e-4
    assert len(got.t["HR"]) == 60


def test_a_packet_that_comes_too_late_is_a_warning_and_a_repeated_one_is_not():
    lines = device(20)
    row = rows_of(lines, "HR")[8]
    assert Decoded([*lines, lines[row]]).codes == {"packets-repeated": "info"}
    assert Decoded([*lines[:row], *lines[row + 1 :], lines[row]]).codes == {"packets-misplaced": "warning"}


def test_reordering_on_the_wire_is_undone():
    lines = device(20)
    rows = rows_of(lines)
    for a, b in [(0, 1), (50, 51), (70, 73), (198, 199)]:
        lines[rows[a]], lines[rows[b]] = lines[rows[b]], lines[rows[a]]
    got = Decoded(lines)
    assert got.v["PI"].tolist() == list(range(0, 20_000, 40))
    assert (got.notices, got.lost) == ("", {})


@pytest.mark.parametrize("tag", ["PI", "HR"])
@pytest.mark.parametrize("which", [0, 12, -1])
@pytest.mark.parametrize("off_ms", [-100_000, 30_000, 3_000_000_000])
def test_one_wild_timestamp_costs_only_its_packet(tag, which, off_ms):
    lines = device(20, uptime_ms=200_000)
    row = rows_of(lines, tag)[which]
    ms, rest = lines[row].split(",", 1)
    got = Decoded([*lines[:row], f"{int(ms) + off_ms},{rest}", *lines[row + 1 :]])
    without = Decoded(lines[:row] + lines[row + 1 :])
    for name in ("PI", "HR"):
        np.testing.assert_array_equal(got.t[name], without.t[name])
    assert f"the first at line {row + 1}." in got.notices


def test_a_timestamp_a_second_ahead_does_not_block_the_packets_behind_it():
    lines = device(20)
    row = rows_of(lines)[80]
    ms, rest = lines[row].split(",", 1)
    got = Decoded([*lines[:row], f"{int(ms) + 1510},{rest}", *lines[row + 1 :]])
    assert got.lost == {"PI": [3]}
    assert np.abs(got.error_s()).max() < 1e-4


@pytest.mark.parametrize(
    "bad",
    [
        b"28080,88,3,PI,1,100,8000,8040\n",
        b"28080,88,3,PI,1,100,8000,8040,80\x19\n",
        b"28080,88,3,PI,1,100,8000,8040,80\x19",
        b"28080,88,3,PI,1,100,8000,nan,8080\n",
        b"28080,88,3,PI,1,100,8000,\xff\xfe,8080\n",
        b"28080,88,3,PI,1,100,8000,8040,8028160,89,2,PR,1,100,8120,8160\n",
        b",88,3,PI,1,100,8000,8040,8080\n",
        b"28080,88,-3,PI,1,100,8000,8040,8080\n",
        b"28080,88,1e30,PI,1,100,8000,8040,8080\n",
        b"28080,88,3\n",
        b"\x00" * 100 + b"\n",
    ],
)
def test_a_damaged_line_is_skipped_and_counted(bad):
    lines = [line.encode() for line in device(20)]
    row = rows_of(device(20))[80]
    got = Decoded(b"".join([*lines[:row], bad, *lines[row + 1 :]]))
    assert got.lost == {"PI": [3]}
    assert np.abs(got.error_s()).max() < 1e-4
    assert f"Damaged lines skipped: 1, the first at line {row + 1}." in got.notices


def test_many_damaged_lines_make_two_notices():
    decoder = Decoder("emotibit", None)
    events = [event for _ in range(50) for event in decoder.feed(b"junk\n")] + decoder.flush()
    assert [event.level for event in events] == ["warning", "warning"]
    assert "50" in events[1].text


def test_a_cut_last_line_gives_no_wrong_value():
    got = Decoded("".join(device(20)[:-1])[:-3].encode())
    assert got.v["PI"][-1] == 19_880
    assert "last line" in got.notices


@pytest.mark.parametrize(
    "save",
    [
        lambda fields: ",".join(fields) + ",,,,\r\n,,,,,,,,\r\n",
        lambda fields: ";".join(fields).replace(".", ",") + ";;\n",
        lambda fields: "\t".join(fields) + "\n",
        lambda fields: ", ".join(fields) + "\n",
        lambda fields: '"' + '","'.join(fields) + '"\r\n',
    ],
)
def test_a_file_saved_by_a_spreadsheet_reads_the_same(save):
    lines = [*device(10), "29990,999,2,ea,1,100,0.5,0.25\n"]
    saved = ("\ufeff" + "".join(save(line.strip().split(",")) for line in lines)).encode()
    got = Decoded(saved, as_file=True)
    np.testing.assert_array_equal(got.t["PI"], Decoded(lines).t["PI"])
    assert (got.v["EA"].tolist(), got.notices) == ([0.5, 0.25], "")


def test_overflow_and_clipping_are_reported():
    got = Decoded([*device(3), "23000,1,2,DO,2,100,PI,12\n", "23000,2,2,DC,1,100,AX,AX\n"])
    assert "overflowed and lost samples: 1." in got.notices
    assert "limit of its range: 1." in got.notices


def test_notes_and_markers_keep_their_text_and_the_hosts_time():
    note = f"23400,900,2,UN,1,100,{stamp(T0 + 3.123456, NEW_YORK)},stood up, then sat\n"
    marker = "23500,901,8,LM,1,100,LR,70.25,LM,9.5,LC,70.3,LD,go,\n"
    tie = f"23510,902,4,TX,1,100,TL,{stamp(T0 + 3.3, NEW_YORK)},LC,70.3,\n"
    got = Decoded([*device(3, zone=NEW_YORK), note, note, marker, tie, marker], NEW_YORK)
    assert (got.v["UN"].tolist(), got.v["LM"].tolist()) == (["stood up, then sat"], ["go"])
    assert (got.stream["UN"].signal, got.stream["LM"].signal) == ("notes", "markers")
    np.testing.assert_allclose([got.t["UN"][0] - T0, got.t["LM"][0] - T0], [3.123456, 3.25], atol=1e-5)


@given(st.randoms(use_true_random=True), st.sampled_from([(8,), (90, 5118, 30, 8), (None,)]))
def test_any_split_of_a_troubled_stream_gives_the_same_samples(random, trips):
    host = lambda s: T0 + s * 1.0002  # noqa: E731
    lines = device(25, trips=trips, host=host) + device(
        20, 60, random.choice([3_000, 80_000]), trips=trips, host=host
    )
    for _ in range(random.randrange(40)):
        row = random.randrange(len(lines) - 8)
        line = lines.pop(row)
        ms, rest = line.split(",", 1) if line[0].isdigit() and "," in line else ("0", line)
        wild = f"{int(ms) + random.choice([700, 1900, 9000, 10**6])},{rest}"
        for again in random.choice([[], [line], [line, line], [wild], [line[: len(line) // 2] + "\n"]]):
            lines.insert(row + random.randrange(7), again)
    data = "".join(lines).encode()
    whole = Decoded(data)
    parts = Decoded(data, cuts=random.choices(range(len(data)), k=random.choice([1, 20, 400])))
    assert (parts.stream, parts.lost, parts.notices) == (whole.stream, whole.lost, whole.notices)
    for tag in whole.t:
        np.testing.assert_array_equal(parts.t[tag], whole.t[tag])
        np.testing.assert_array_equal(parts.v[tag], whole.v[tag])


@given(
    st.lists(st.tuples(st.integers(0, 3000), st.binary(max_size=4) | st.sampled_from([b",", b"\n", b"9"])))
)
def test_corrupted_bytes_never_raise_or_give_a_time_that_is_no_number(edits):
    data = bytearray("".join(device(8)).encode())
    for at, new in edits:
        data[at : at + 1] = new
    assert all(np.isfinite(t).all() for t in Decoded(bytes(data)).t.values())


def test_looks_raw():
    assert looks_raw("".join(device(1)).encode()[:200])
    assert looks_raw(b"21360,816,1,B%,1,100,80")
    for other in (
        b"",
        b"1,2,3,4,5,6,7\n",
        b"LocalTimestamp,PI\n1750000000.1,21360.000,816,1,PI,1,100,145606\n",
    ):
        assert not looks_raw(other)


def test_tags():
    assert len(LSL_TAGS) == 19
    assert len({tag.stream("e").name for tag in TAGS.values()}) == len(TAGS)
    assert all(tags_of(tag.stream("e")) == [tag] for tag in TAGS.values())
    assert [tag.code for tag in tags_of(Stream("phone", "acc"), channels=3)] == ["AX", "AY", "AZ"]
    assert tags_of(Stream("cyton", "ecg")) == []


def any_device(rate_hz, start):
    t = start + np.arange(0, 30, 1 / rate_hz)
    t = t[(t < start + 7.03) | (t > start + 9.51)]
    rng = np.random.default_rng(0)
    return [
        chunk(Stream("watch", "ppg_green", rate_hz=rate_hz), t, rng.normal(size=len(t))),
        chunk(Stream("watch", "acc", rate_hz=rate_hz), t, rng.normal(size=(len(t), 3))),
        chunk(Stream("watch", "ibi"), start + np.array([1.2345, 2.0, 2.04, 29.5]), [800, 765.5, 40, 1000]),
        chunk(Stream("watch", "notes"), [start + 4.5678], ["97, é\nnext"]),
        chunk(Stream("watch", "markers"), [start + 5.25, start + 5.26], ["a", "b"]),
        chunk(Stream("watch", "ecg", rate_hz=rate_hz), t),
    ]


@pytest.mark.parametrize(("rate_hz", "start"), [(24.7, T0 + 0.3), (64, T0), (200, 0.0), (7.5, T0)])
def test_decoding_gives_back_what_was_encoded(rate_hz, start):
    ppg, acc, ibi, note, markers, _ = chunks = any_device(rate_hz, start)
    encoder = Encoder(NEW_YORK, uptime_s=2**32 / 1000 - 10)
    for each in chunks:
        encoder.push(each)
    got = Decoded(b"".join(batch.lines for batch in encoder.flush()), NEW_YORK)
    assert set(got.t) == {"PG", "AX", "AY", "AZ", "BI", "UN", "LM"}
    for tag, sent, column in [("PG", ppg, 0), ("AZ", acc, 2), ("BI", ibi, 0), ("LM", markers, 0)]:
        np.testing.assert_allclose(got.t[tag], sent.t, rtol=0, atol=0.001)
        np.testing.assert_array_equal(got.v[tag], sent.v[:, column])
    assert (got.t["UN"][0], got.v["UN"][0]) == (pytest.approx(note.t[0], abs=1e-5), "97, é next")
    assert got.notices == ""


@given(st.lists(st.floats(0, 30), max_size=8))
def test_encoding_as_it_comes_gives_the_same_batches(cuts):
    chunks, whole, streaming, batches = any_device(25, T0), Encoder(), Encoder(), []
    for each in chunks:
        whole.push(each)
    for since, until in pairwise([-1, *sorted(cuts), 30]):
        for each in chunks:
            streaming.push(each[(each.t > T0 + since) & (each.t <= T0 + until)])
        batches += (drained := streaming.drain(T0 + until))
        assert all(batch.due <= T0 + until for batch in drained)
    expected = whole.flush()
    assert (batches + streaming.flush())[: len(expected)] == expected


def test_the_encoder_passes_over_a_long_silence():
    encoder = Encoder()
    t = T0 + np.array([0.0, 1, 86_400, 86_401])
    encoder.push(chunk(Stream("watch", "hr"), t, [60, 61, 62, 63]))
    batches = encoder.flush()
    assert len(batches) < 1000
    np.testing.assert_allclose(Decoded(b"".join(b.lines for b in batches)).t["HR"], t, rtol=0, atol=0.001)
