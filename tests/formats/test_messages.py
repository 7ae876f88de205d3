import json
from datetime import UTC

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.events import Chunk, Gap, Packets, Stream, chunk
from stream_eval.formats.messages.reader import MAX_STREAMS, Message, MessageReader
from stream_eval.formats.messages.shapes import Writer
from stream_eval.network.address import parse
from stream_eval.sources.messages import read_layout
from tests.transports import Heard

T0 = 1_750_000_000.0


def read(*payloads, query="", senders=None, together=False):
    reader = MessageReader("d", UTC, read_layout(parse(f"mqtt://127.0.0.1/t?{query}", ["mqtt"])))
    messages = [
        Message(
            T0 + 100 + n,
            senders[n] if senders else "t",
            p if isinstance(p, bytes) else json.dumps(p).encode(),
        )
        for n, p in enumerate(payloads)
    ]
    batches = [messages] if together else [[message] for message in messages]
    return Heard([*(event for batch in batches for event in reader.feed(batch)), *reader.flush()])


def ecg(seq, start=T0):
    return {"signal": "ecg", "seq": seq, "t": [start + seq, start + seq + 0.5], "v": [seq, seq]}


def lost(heard):
    return sum(gap.lost for gap in heard.of(Gap))


def test_a_batch_is_one_chunk_per_stream_in_time_order():
    heard = read(ecg(0), ecg(2), {"signal": "HR", "t": T0, "v": "61"}, ecg(1), together=True)
    assert len(heard.of(Chunk)) == 2
    assert (heard.values("d/ecg"), heard.values("d/hr"), lost(heard)) == ([0, 0, 1, 1, 2, 2], [61], 0)


@given(st.sets(st.integers(1, 58)), st.randoms(use_true_random=False), st.booleans())
def test_every_sample_is_delivered_once_or_counted_as_lost(missing, random, together):
    sent = [seq for seq in range(1, 60) if seq not in missing]
    sent = sorted(sent + random.choices(sent, k=10), key=lambda seq: seq + random.uniform(0, 6))
    heard = read(*map(ecg, [0, *sent]), together=together)
    assert sorted(heard.values("d/ecg")) == sorted(2 * [0, *set(sent)])
    assert lost(heard) == 2 * len(missing)


def test_many_losses_of_uneven_messages_add_up_to_their_mean_size():
    def acc(seq, count):
        return {"signal": "acc", "seq": seq, "t": [T0 + seq + k / 4 for k in range(count)], "v": [1] * count}

    arrived = [seq for seq in range(1000) if seq % 10 != 5]
    heard = read(*(acc(seq, 3 if n % 4 == 0 else 2) for n, seq in enumerate(arrived)))
    assert lost(heard) == pytest.approx(100 * 2.25, abs=2)


def test_a_restarted_counter_is_neither_a_repeat_nor_a_loss():
    heard = read(*map(ecg, range(5)), *(ecg(seq, T0 + 50) for seq in range(5)))
    assert (len(heard.t("d/ecg")), lost(heard)) == (20, 0)


def test_equal_predictions_without_times_are_all_kept_unless_numbered_alike():
    left = {"signal": "labels", "v": "left"}
    assert read(left, left).t("d/labels").tolist() == [T0 + 100, T0 + 101]
    assert len(read(left | {"seq": 1}, left | {"seq": 1}, left | {"seq": 2}).t("d/labels")) == 2


@pytest.mark.parametrize("scale", [1, 1e3, 1e6, 1e9])
def test_a_unix_time_shows_its_unit(scale):
    assert read({"signal": "hr", "t": T0 * scale, "v": 60}).t("d/hr") == pytest.approx([T0], abs=1e-5)


@given(st.integers(1, 5), st.integers(1, 400))
def test_written_chunks_come_back_exactly_and_fit_a_datagram(width, count):
    stream = Stream(
        "d", "acc", "left", tuple("abcde"[:width]), "g", 50.0, "arrival", "shared", algorithm="mine"
    )
    values = np.random.default_rng(count).normal(size=(count, width)) * 1e-100
    values[0, 0] = np.nan
    block = chunk(stream, T0 + np.arange(count) / 49.7, values)
    messages = list(Writer().messages(block))
    heard = read(*messages)
    assert heard.streams == {stream.name: stream} and max(map(len, messages)) < 9216
    np.testing.assert_array_equal(heard.t(stream.name), block.t)
    np.testing.assert_array_equal(heard.v(stream.name), values)


def test_statements_are_one_record_as_text():
    record = {"record": "r1", "conclusions": ["2.1.1"]}
    heard = read(
        record, {"signal": "statements", "v": record}, {"signal": "statements", "v": json.dumps(record)}
    )
    assert [json.loads(text) for text in heard.values("d/statements")] == [record] * 3


def test_a_nan_costs_one_sample_and_a_counter_may_be_text():
    heard = read({"signal": "hr", "seq": "7", "unit": 'a " NaN', "t": [T0, T0 + 1], "v": [np.nan, 60]})
    np.testing.assert_array_equal(heard.values("d/hr"), [np.nan, 60])
    assert heard.streams["d/hr"].unit == 'a " NaN'


def test_bare_values():
    assert read(b"left\n", "ü".encode(), b"2", query="signal=labels").values("d/labels") == ["left", "ü", "2"]
    assert read(b"\xef\xbb\xbf72.5\r\n", query="signal=hr").values("d/hr") == [72.5]


def test_sensor_logger():
    def push(number, phone="a"):
        ns = int(T0 + number) * 10**9
        payload = [
            {"name": "accelerometer", "time": ns, "values": {"z": 3, "y": 2, "x": 1}},
            {"name": "barometer", "time": ns, "values": {"pressure": 990.5}},
            {"name": "network", "time": ns, "values": {"type": "wifi"}},
        ]
        return {"messageId": number, "sessionId": "s", "deviceId": phone, "payload": payload}

    heard = read(push(0), push(2), push(1), push(1), push(4), push(5, "b"), together=True)
    assert heard.t("d/acc") == pytest.approx(T0 + np.array([0, 1, 2, 4]), abs=1e-5)
    assert heard.v("d/acc")[0].tolist() == [1, 2, 3] and heard.streams["d/acc"].unit == "m/s^2"
    assert heard.values("d/barometer") == [990.5] * 4
    assert lost(heard) == 1 and heard.said("second sender")


def test_sensor_loggers_first_accelerometer_is_acc_and_the_two_never_mix():
    def push(number, *names):
        axes = {"totalacceleration": {"x": 0, "y": 0, "z": 9.8}, "accelerometer": {"x": 0, "y": 0, "z": 0}}
        payload = [{"name": name, "time": int(T0 + number) * 10**9, "values": axes[name]} for name in names]
        return {"messageId": number, "sessionId": "s", "deviceId": "a", "payload": payload}

    heard = read(push(0, "totalacceleration"), push(1, "accelerometer", "totalacceleration"))
    assert heard.v("d/acc")[:, 2].tolist() == [9.8, 9.8] and heard.streams["d/acc"].unit == "m/s^2"
    assert heard.v("d/accelerometer").tolist() == [[0, 0, 0]]


def test_mapped_arrays_end_at_their_stamp_and_never_overlap():
    def message(stamp):
        return {"timestamp": stamp, "sensors": {"skintemp": 33.1, "ppg": [1, 2, 3, 4]}}

    query = "ppg_green=sensors.ppg&ppg_green.rate=2&other.skin=sensors.skintemp&time=timestamp"
    heard = read(message(T0), message(T0 + 1), message(0), query=query)
    expected = [-1.5, -1, -0.5, 0, 0.25, 0.5, 0.75, 1, 100.5, 101, 101.5, 102]  # 0: the board had no time
    assert (heard.t("d/ppg_green") - T0).tolist() == expected
    assert heard.streams["d/ppg_green"].stamps == "arrival" and heard.values("d/skin") == [33.1] * 3


def test_mapped_numbers_may_be_strings_and_channels_separate():
    message = {"DeviceData": {"Timestamp": "1750000000"}, "R": {"HR": "71.5", "AX": "1", "AY": "2"}}
    heard = read(message, query="hr=R.HR&acc=R.AX,R.AY&time=DeviceData.Timestamp")
    assert (heard.t("d/hr").tolist(), heard.values("d/hr"), heard.v("d/acc").tolist()) == (
        [T0],
        [71.5],
        [[1, 2]],
    )


def test_the_unit_of_a_boards_own_clock_is_never_guessed():
    message = {"millis": 5000, "bpm": 60}
    assert read(message, query="hr=bpm&time=millis").said("Add time_unit=")
    heard = read(message, query="hr=bpm&time=millis&time_unit=ms")
    assert heard.t("d/hr") == [5.0] and heard.streams["d/hr"].clock == "own"


def test_two_boards_under_one_wildcard_are_not_mixed():
    lines = [b"1000,1,1,PI,1,100,5", b"1000,1,1,PI,1,100,6", b"1000,2,1,PR,1,100,7"]
    heard = read(*lines, senders=["lab/a/PI", "lab/b/PI", "lab/a/PR"])
    assert b"".join(each.lines for each in heard.of(Packets)) == lines[0] + b"\n" + lines[2] + b"\n"
    assert heard.said("second sender") and not heard.said("lab/")


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "neither"),
        (b"72", "signal=NAME"),
        (b'{"signal": "ecg", "t": [1', "truncated"),
        (b'{"a":' * 100_000, "recursion"),
        ({"pulse": 60}, "Its keys: pulse"),
        ({"signal": 5, "v": 1}, "signal"),
        ({"signal": "ecg", "t": [T0]}, "no values"),
        ({"signal": "ecg", "t": [T0], "v": [1, 2]}, "1 times and 2 values"),
        ({"signal": "ecg", "t": [None], "v": [1]}, "time is missing"),
        ({"signal": "ecg", "t": [T0], "v": ["high"]}, "float"),
        ({"signal": "ecg", "t": [T0], "v": [[1, 2]]}, "had 1 channels"),
        ({"signal": "ecg", "t": [T0, T0], "v": [[1, 2], [3]]}, "same number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_message_is_named_and_costs_no_other(payload, cause):
    heard = read(ecg(0), payload, ecg(1), together=True)
    assert heard.values("d/ecg") == [0, 0, 1, 1]
    assert cause in heard.said("Malformed")[0]


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.sampled_from(["ecg", "labels"])
)
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=5)


@pytest.mark.parametrize("query", ["", "ecg=v&labels=seq,v&time=t"])
@given(
    st.lists(st.fixed_dictionaries({"signal": scalars}, optional=dict.fromkeys(["t", "v", "seq"], anything)))
)
def test_any_json_gives_well_formed_chunks(query, documents):
    for each in read(*documents, query=query, together=True).of(Chunk):
        assert each.v.ndim == 2 and len(each.v) == len(each.t) and np.isfinite(each.t).all()


def test_streams_and_notices_are_bounded():
    heard = read(*({"signal": f"s{n}", "v": 1} for n in range(MAX_STREAMS + 500)), together=True)
    assert len(heard.streams) == MAX_STREAMS
    assert [text.split(".")[0].split(": ")[1] for text in heard.said("Malformed")] == [
        "1 so far", "10 so far", "100 so far", "500 in all",
    ]  # fmt: skip
