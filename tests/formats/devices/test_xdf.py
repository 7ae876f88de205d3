import struct

import numpy as np
import pytest

from tests.formats.reading import T0, heartbeat, read, saved

RAILED = -187500.0
T = np.arange(500) / 25
ONES = np.ones((500, 1))


def xdf(streams, dated=False, offset_s=0.0, labels=()):
    """Its clock offsets are measured as LabRecorder does, from 5 s after a start at 100 s."""

    def part(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    date = "<datetime>2025-03-15T01:53:20+0100</datetime>" if dated else ""
    out = b"XDF:" + part(1, f"<info><version>1.0</version>{date}</info>".encode())
    for number, (name, kind, source, rate_hz, t, v) in enumerate(streams):
        channels = "".join(f"<channel><label>{label}</label></channel>" for label in labels)
        fields = {"name": name, "type": kind, "source_id": source, "nominal_srate": rate_hz}
        fields |= {"channel_count": v.shape[1], "channel_format": "double64"}
        fields |= {"desc": f"<channels>{channels}</channels>"}
        header = "<info>" + "".join(f"<{key}>{value}</{key}>" for key, value in fields.items()) + "</info>"
        samples = b"".join(b"\x08" + row.tobytes() for row in np.column_stack((t, v)))
        out += part(2, struct.pack("<I", number) + header.encode())
        out += part(3, struct.pack("<IBI", number, 4, len(t)) + samples)
        for at in (105, 110, 115):
            out += part(4, struct.pack("<Idd", number, at - offset_s, offset_s))
    return out


def opened(folder, *streams, **options):
    return read(saved(folder, xdf(streams, **options), "a.xdf"))


def test_xdf_holds_both_devices_and_keeps_a_dropout(tmp_path):
    t = 100 + np.delete(np.arange(500), range(200, 300)) / 25
    exg = np.column_stack((np.full(2500, RAILED), heartbeat(10)))
    streams = [
        ("PPG_IR", "PPGInfrared", "MD-V5-0000410", 25, t, np.ones((400, 1))),
        ("obci_eeg1", "EEG", "openbcigui", 250, 100 + np.arange(2500) / 250, exg),
    ]
    got = read(saved(tmp_path, xdf(streams), "both.xdf"), any_device=False)
    assert (got.dataset.device, got.dataset.references) == ("emotibit", ("openbci",))
    np.testing.assert_allclose(got["ppg_ir"].t, t)
    assert got["ecg"].v[:, 0].tolist() == exg[:, 1].tolist()


@pytest.mark.parametrize(
    ("first", "dated", "expected", "clock"),
    [
        (T0 + 3, True, T0 + 3, "unix"),
        (100 - 70, False, 100, "own"),
        (100 - 70, True, T0, "unix"),
        (130 - 70, True, T0 + 30, "unix"),
        (5000, True, 5000, "own"),
    ],
    ids=["unix", "lsl", "lsl, dated", "lsl, dated, begun late", "its own origin"],
)
def test_offsets_and_the_date_apply_only_to_stamps_on_the_clock_of_lsl(
    tmp_path, first, dated, expected, clock
):
    ecg = opened(tmp_path, ("strap", "ECG", "a", 25, first + T, ONES), dated=dated, offset_s=70)["ecg"]
    np.testing.assert_allclose(ecg.t, expected + T, rtol=0, atol=1e-3)
    assert ecg.stream.clock == clock


def test_a_restarted_outlet_is_one_stream_and_a_namesake_is_another_device(tmp_path):
    before, after = (("strap", "ECG", "a", 25, start + T, ONES) for start in (100, 124))
    got = opened(tmp_path, after, before, ("strap", "ECG", "b", 25, 100 + T, ONES))
    assert {name: len(each.t) for name, each in got.streams.items()} == {
        "strap/ecg": 1000,
        "strap_2/ecg": 500,
    }


def test_the_outlets_of_one_bridge_are_one_device(tmp_path):
    kinds = (("bvp", "BVP"), ("gsr", "GSR"), ("tmp", "Temp"))
    streams = [(name, kind, f"{kind}-e4", 25, 100 + T, ONES) for name, kind in kinds]
    got = opened(tmp_path, *streams, ("strap", "ECG", "myuid", 25, 100 + T, ONES))
    assert got.streams.keys() == {"e4/ppg_green", "e4/eda", "e4/temperature", "strap/ecg"}


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [
        ("PPG", ("Green", "Red", "IR"), {"ppg_green": [0], "ppg_red": [1], "ppg_ir": [2]}),
        ("EEG", ("Cz", "ECG", "Pz"), {"eeg": [0, 2], "ecg": [1]}),
        ("PPG", ("Pulse", "a", "b"), {"ppg_green": [0, 1, 2]}),
        ("Accelerometer", ("X", "Y", "Z"), {"acc": [0, 1, 2]}),
    ],
)
def test_channels_are_known_by_their_labels(tmp_path, kind, labels, expected):
    got = opened(tmp_path, ("a", kind, "a", 25, 100 + T, ONES * [0, 1, 2]), labels=labels)
    assert {each.stream.signal: each.v[0].tolist() for each in got.streams.values()} == expected


@pytest.mark.parametrize(
    ("labels", "growth", "found"), [((), 1.5, True), (("AF7",), 1.5, False), ((), 2.5, False)]
)
def test_spikes_on_the_scalp_or_of_unlike_sizes_are_no_heart(tmp_path, labels, growth, found):
    t = np.arange(10_000) / 250
    spikes = heartbeat(40) * np.where(t // 2 % 2, growth, 1)
    got = opened(tmp_path, ("cap", "EEG", "a", 250, 100 + t, spikes[:, None]), labels=labels)
    assert ("ecg" in got.signals) == found
