import io
import struct
import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from stream_eval import events as ev
from stream_eval.errors import InputError
from stream_eval.recording import journal, records
from stream_eval.results import RunInfo
from tests.recording.journalled import ECG, INFO, NOTES, SETTINGS, every_kind, exact

OPENING = journal.opening(SETTINGS, INFO)
CLOSING = journal.closing(whole=True)
FLOATS, COUNTS = st.floats(), st.integers(0, 2**62)
STREAMS = st.builds(
    ev.Stream,
    channels=st.lists(st.text(), max_size=3).map(tuple),
    rate_hz=st.floats(0, 1e6),
    **dict.fromkeys(["part", "unit", "stamps", "clock", "per_beat", "annotated", "algorithm", "origin"], ...),
)


@st.composite
def chunks(draw):
    rows, width = draw(st.integers(0, 4)), draw(st.integers(0, 3))
    dtype = draw(st.sampled_from([*records.ITEM_BYTES, object]))
    v = draw(arrays.arrays(dtype, (rows, width), elements=st.text() if dtype is object else None))
    times = arrays.arrays(np.float64, rows)
    return ev.Chunk(draw(STREAMS), draw(times), np.asfortranarray(v), draw(st.none() | times))


EVENTS = st.one_of(
    chunks(),
    st.builds(ev.Gap, STREAMS, COUNTS),
    st.builds(ev.Progress, STREAMS, FLOATS),
    st.builds(ev.End, STREAMS),
    st.builds(ev.Mark, STREAMS, value=FLOATS),
    st.builds(ev.Tick),
    st.builds(ev.Notice, level=..., device=...),
    st.builds(ev.Packets),
    st.builds(ev.Cost, calls=COUNTS, failures=COUNTS),
)


def frames(events):
    encoder = journal.Framer()
    for event in events:
        encoder.add(event)
    return b"".join(batch.frame() for batch in encoder.take())


def read(data):
    reader = journal.Reader(io.BytesIO(data), "run.journal")
    return list(reader.events()), reader


def raw_frame(payload, length=None):
    """Built from the description in the manual."""
    head = b"\xf5SEJ" + struct.pack("<II", length or len(payload), zlib.crc32(payload))
    return head + struct.pack("<I", zlib.crc32(head)) + payload


@given(st.lists(st.lists(EVENTS, max_size=8), max_size=3))
def test_every_event_comes_back_bit_for_bit(groups):
    events, reader = read(OPENING + b"".join(map(frames, groups)) + CLOSING)
    assert exact(events) == exact(event for group in groups for event in group)
    assert reader.whole


@given(
    st.builds(ev.Settings, **dict.fromkeys(ev.Settings.__slots__, ...)).filter(
        lambda s: "nan" not in repr(s)
    ),
    st.builds(RunInfo, **dict.fromkeys(RunInfo.__struct_fields__, ...)),
)
def test_the_header_comes_back(settings, info):
    _, reader = read(journal.opening(settings, info))
    assert (reader.read_settings(), reader.info) == (settings, info)


def test_a_journal_that_lost_its_header_is_refused():
    with pytest.raises(InputError, match="header"):
        read(OPENING[:24] + frames(every_kind()) + CLOSING)


def test_a_cut_at_any_byte_loses_only_the_tail():
    events = every_kind()
    pieces = [OPENING, *(frames([event]) for event in events)]
    ends, data = np.cumsum([len(piece) for piece in pieces]), b"".join(pieces)
    for cut in range(len(OPENING)):
        with pytest.raises(InputError, match=r"run\.journal"):
            read(data[:cut])
    for cut in range(len(OPENING), len(data) + 1):
        for zeros in (b"", bytes(600)):
            (*found, notice), reader = read(data[:cut] + zeros)
            kept = sum((data[:cut] + zeros).startswith(data[:end]) for end in ends[1:])
            assert exact(found) == exact(events[:kept])
            assert "interrupted" in notice.text
            assert not reader.whole and not reader.damaged_bytes


def test_a_changed_byte_anywhere_costs_one_frame_and_is_told():
    events = every_kind()[3:7]
    pieces = [frames([event]) for event in events]
    for index, piece in enumerate(pieces):
        for at in range(len(piece)):
            spoilt = piece[:at] + bytes([piece[at] ^ 0x41]) + piece[at + 1 :]
            found, reader = read(b"".join([OPENING, *pieces[:index], spoilt, *pieces[index + 1 :], CLOSING]))
            assert "damaged from byte" in found.pop(index).text
            assert exact(found) == exact(events[:index] + events[index + 1 :])
            assert reader.damaged_bytes == len(piece) and not reader.whole


def test_an_end_overwritten_with_other_data_is_damage():
    events, reader = read(OPENING + frames([ev.Tick(1.0)]) + b"something else entirely" * 9)
    assert events[0] == ev.Tick(1.0) and reader.damaged_bytes == 23 * 9


def test_large_events_are_stored_in_pieces():
    t = np.arange(1_500_000.0)
    lines = b"1,2,1,PI,1,100,5\n" * 600_000
    events, _ = read(OPENING + frames([ev.chunk(ECG, t, -t), ev.Packets("emotibit", lines)]) + CLOSING)
    pieces = [event for event in events if isinstance(event, ev.Chunk)]
    assert np.array_equal(np.concatenate([piece.v[:, 0] for piece in pieces]), -t)
    packets = [event.lines for event in events[len(pieces) :]]
    assert b"".join(packets) == lines and all(each.endswith(b"\n") for each in packets)


def test_odd_but_usable_values_are_stored():
    odd = [
        ev.chunk(NOTES, [1], ["caf\udce9"]),
        ev.Gap(ECG, np.int64(2)),
        ev.Chunk(ECG, np.array([1]), np.array([[2.5]], ">f4")),
    ]
    (note, gap, samples), _ = read(OPENING + frames(odd) + CLOSING)
    assert (note.v[0, 0], gap.lost, samples.t[0], samples.v[0, 0]) == ("caf\\udce9", 2, 1.0, 2.5)


def test_a_newer_version_is_refused():
    with pytest.raises(InputError, match=r"format 3.*newer release"):
        read(b"stream-eval journal\n" + struct.pack("<I", 3) + b"anything")


def packed(document):
    return raw_frame(zlib.compress(msgspec.msgpack.encode(document)))


def of_stream(*record):
    return packed({"streams": [{"device": "a", "signal": "b"}], "records": [record]})


def test_a_frame_made_from_the_manual_is_read():
    (found,), _ = read(
        OPENING + of_stream("chunk", 0, "<i2", 1, struct.pack("<d", 7), b"\1\1", None) + CLOSING
    )
    assert (found.stream, found.t.tolist(), found.v.tolist()) == (ev.Stream("a", "b"), [7.0], [[257]])


@pytest.mark.parametrize(
    "frame",
    [
        raw_frame(b"", length=2**32 - 1),
        raw_frame(b"not deflated"),
        packed({"records": [["packets", "a", bytes(journal.MAX_FRAME_BYTES)]]}),
        raw_frame(zlib.compress(b"\x81\xa1x" + b"\x91" * 100_000)),
        raw_frame(zlib.compress(b"\x81\xa7records\xdd\xff\xff\xff\xff")),
        packed({"records": [["pickle", b""]]}),
        of_stream("end", 1),
        of_stream("end", -1),
        of_stream("chunk", 0, "|O", 1, bytes(8), bytes(8), None),
        of_stream("chunk", 0, "<f8", 2, bytes(8), bytes(8), None),
        of_stream("chunk", 0, "<f8", 1, bytes(8), bytes(8), bytes(16)),
        of_stream("chunk", 0, "<f8", 2**40, b"", b"", None),
    ],
    ids=lambda _: "",
)
def test_a_senseless_frame_is_damage(frame):
    (notice, tick), reader = read(OPENING + frame + frames([ev.Tick(1.0)]) + CLOSING)
    assert notice.level == "error" and tick == ev.Tick(1.0) and not reader.whole


def test_a_file_of_false_starts_is_refused():
    with pytest.raises(InputError, match="places"):
        read(OPENING + journal.MARKER * 200_000)
