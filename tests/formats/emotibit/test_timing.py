import tracemalloc
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest

from stream_eval.events import Chunk, Notice
from stream_eval.formats.base import Context
from stream_eval.formats.emotibit import files
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.files import disk_file
from tests.formats.emotibit.packets import NEW_YORK, T0, Decoded, device, rows_of

live_and_file = pytest.mark.parametrize("as_file", [False, True], ids=["live", "file"])


def counter(error):
    """The true time at each second of a counter that is off by this share."""
    return lambda s: T0 + s / (1 + error)


def errors_s(got, true):
    return got.t["PI"] - true(got.v["PI"] / 1000)


def data_parser(lines):
    """Its line, through the quickest sync of the first quarter and of the last."""
    syncs, request, answer = [], None, None
    for ms, number, _, tag, _, _, *payload in (line.strip().split(",") for line in lines):
        if tag == "RD":
            request, answer = (int(ms), number), None
        elif tag == "TL":
            answer = (int(ms), datetime.strptime(payload[0], "%Y-%m-%d_%H-%M-%S-%f").replace(tzinfo=UTC))
        elif tag == "AK" and request and answer and payload[0] == request[1]:
            trip_s = (answer[0] - request[0]) / 1000
            syncs.append((trip_s, answer[0] / 1000, answer[1].timestamp() + trip_s / 2))
            request = None
    n = len(syncs)
    ends = (min(syncs[: n // 4]), min(syncs[3 * n // 4 :])) if n >= 4 else (syncs[0], syncs[-1])
    (trip0, device0, host0), (trip1, device1, host1) = ends
    assert max(trip0, trip1) < 1
    return lambda device_s: host0 + (device_s - device0) * (host1 - host0) / (device1 - device0)


@pytest.mark.parametrize("seed", range(40))
def test_any_steady_rate_is_followed_with_few_late_and_slow_syncs(seed):
    rng = np.random.default_rng(seed)
    true = counter(rng.uniform(-0.05, 0.05) if seed % 4 else rng.normal(0, 50e-6))
    trips = [None] * 28
    for place in rng.choice(range(rng.integers(12), 28), rng.choice([4, 6, 15]), replace=False):
        trips[place] = int(rng.choice([8, 12, 22, 30, 48, 90, 5118]))
    lines = device(136, trips=trips, host=true, always_asks=True)
    whole, live = Decoded(lines, as_file=True), Decoded(lines)
    assert np.abs(errors_s(whole, true)).max() < 0.2
    assert np.abs(errors_s(live, true)).max() < 0.3
    for got in (whole, live):
        assert (len(got.t["PI"]), got.stream["PI"].clock) == (3400, "unix")
        assert got.warnings <= {"sync-sparse"}
        assert np.abs(np.diff(errors_s(got, true))).max() < 0.04 * 0.01


@pytest.mark.parametrize("name", ["emotibit-slow-counter.csv", "EmotiBit.csv"])
def test_real_files_with_most_syncs_taken_out_agree_with_the_data_parser(data, name):
    if name == "EmotiBit.csv":
        with zipfile.ZipFile(data / "emotibit" / "sit-stand-sit_v0.0.0_ip900ap.zip") as archive:
            text = archive.read(name).decode()
    else:
        text = (data / "field" / name).read_text()
    wanted = ("PI", "RD", "TL", "AK")
    lines = [line for line in text.splitlines(True) if line.count(",") > 5 and line.split(",")[3] in wanted]
    parser, requests = data_parser(lines), rows_of(lines, "RD")
    rng = np.random.default_rng(0)
    for kept, within_s in [(len(requests), 0.04), *[(4, 0.25)] * 8]:
        gone = set(rng.permutation(requests)[kept:].tolist())
        got = Decoded([line for row, line in enumerate(lines) if row not in gone], as_file=True)
        assert np.abs(got.t["PI"] - parser(got.raw_t["PI"])).max() < within_s
        assert got.warnings <= {"sync-sparse"}


@live_and_file
def test_a_slow_counter_is_named(as_file):
    got = Decoded(device(30, host=counter(-0.031)), as_file=as_file)
    assert got.codes == {"counter-rate": "info"}
    assert "3.1% slow" in got.notices


@live_and_file
@pytest.mark.parametrize(("before", "after"), [(0, -0.03), (-0.011, -0.032), (-0.03, 0), (0, -0.011)])
@pytest.mark.parametrize("trips", [(8,), (22, 48, 8, 5118), (12, None, None, None)])
def test_a_change_of_rate_is_no_step(as_file, before, after, trips):
    true = lambda s: T0 + np.minimum(s, 103) / (1 + before) + np.maximum(s - 103, 0) / (1 + after)  # noqa: E731
    got = Decoded(device(400, trips=trips, host=true), as_file=as_file)
    assert "host-clock-step" not in got.codes
    assert np.abs(errors_s(got, true)).max() < (0.3 if as_file else 1.5)
    assert as_file is False or abs(errors_s(got, true)[-1]) < 0.03


@live_and_file
@pytest.mark.parametrize("error", [0, -0.03])
@pytest.mark.parametrize("trips", [(8,), (30, None, 5118, None, 12), (5118,)])
@pytest.mark.parametrize("step_s", [-3600, -2, 30])
def test_time_carries_on_when_the_hosts_clock_is_set(as_file, error, trips, step_s):
    true = counter(error)
    got = Decoded(device(120, trips=trips, host=lambda s: true(s) + step_s * (s > 60)), as_file=as_file)
    assert np.abs(errors_s(got, true)).max() < (1e-3 if trips == (8,) else 0.1)
    assert got.warnings == {"host-clock-step"}
    assert f"moved by {step_s:+.1f} s" in got.notices


@live_and_file
@pytest.mark.parametrize("which", [0, 1, 4, 11])
@pytest.mark.parametrize("off_s", [-2, 86_400])
def test_one_stray_sync_is_ignored(as_file, which, off_s):
    true = counter(-0.02)
    got = Decoded(device(60, host=lambda s: true(s) + off_s * (s // 5 == which)), as_file=as_file)
    assert np.abs(errors_s(got, true)).max() < 1e-3
    assert not got.warnings


@live_and_file
def test_one_sync_dates_a_recording_and_warns_that_the_rate_is_unknown(as_file):
    got = Decoded(device(200, trips=(8, *[None] * 40)), as_file=as_file)
    assert np.abs(got.error_s()).max() < 1e-4
    assert got.warnings == {"sync-sparse"}


@live_and_file
def test_with_no_sync_the_clock_stays_the_devices_own(as_file):
    got = Decoded(device(70, trips=(None,)), as_file=as_file)
    assert (got.stream["PI"].clock, got.warnings) == ("own", {"sync-missing"})
    np.testing.assert_array_equal(got.t["PI"], got.raw_t["PI"])


def test_a_live_stream_says_why_it_waits_and_does_not_wait_for_ever():
    decoder, lines = Decoder("emotibit", None), device(70, trips=(None,))
    (waiting,) = decoder.feed("".join(lines[:300]).encode())
    assert (type(waiting), waiting.code) == (Notice, "sync-awaited")
    assert any(isinstance(e, Chunk) for e in decoder.feed("".join(lines[300:]).encode()))


def test_live_syncs_that_come_after_the_wait_set_the_rate_and_tell_the_date():
    true = counter(-0.03)
    got = Decoded(device(240, trips=[None] * 16 + [8] * 32, host=true))
    assert (len(got.t["PI"]), got.stream["PI"].clock) == (6000, "own")
    assert "sync-late" in got.warnings
    origin = -errors_s(got, true)[-1000:]
    assert np.ptp(origin) < 0.001
    assert f"count from {datetime.fromtimestamp(round(origin[0]), UTC):%F %T}" in got.notices


@pytest.mark.parametrize("answered", [range(200, 240), [0, 1, 238, 239], range(40), [100, 230]], ids=str)
def test_a_file_is_dated_from_its_first_sample_however_far_off_its_syncs_are(answered, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**15)
    true = counter(-0.02)
    trips = [8 if place in answered else None for place in range(240)]
    got = Decoded(device(1200, uptime_ms=2**32 - 700_000, trips=trips, host=true), as_file=True)
    assert len(got.t["PI"]) == 30_000
    assert np.abs(errors_s(got, true)).max() < 0.005


def test_syncs_beyond_a_restart_do_not_date_what_came_before_it(monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**15)
    lines = device(800, trips=[8] * 4 + [None] * 156) + device(900, 850, 5_000, trips=[None] * 170 + [8] * 10)
    got = Decoded(lines, as_file=True)
    assert np.abs(got.error_s()).max() < 0.001
    assert "host-clock-step" not in got.codes


@pytest.mark.parametrize("seed", range(8))
def test_damaged_syncs_and_a_cut_end_lose_no_sample_of_a_file(seed, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**14)
    rng, true = np.random.default_rng(seed), counter(-0.03)
    lines = device(500, trips=[None] * 80 + [8] * 20, host=true)
    for row in rng.choice(rows_of(lines, "TL"), 3, replace=False):
        place = rng.integers(len(lines[row]) - 27, len(lines[row]) - 8)
        lines[row] = f"{lines[row][:place]}{rng.integers(10)}{lines[row][place + 1 :]}"
    got = Decoded([*lines[: len(lines) - seed % 2 * 2000], "999999,1,2,AK,1,100,5"], as_file=True)
    assert np.all(np.diff(got.v["PI"]) == 40)
    assert "host-clock-step" not in got.codes
    if seed % 2:
        assert got.warnings == {"sync-missing", "last-line-cut"}
    else:
        assert np.abs(errors_s(got, true)).max() < 0.01


def test_reading_far_ahead_takes_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**16)

    def peak(seconds):
        lines = device(seconds, period_ms=20, trips=[None] * (seconds // 5 - 4) + [8] * 4)
        (path := tmp_path / f"{seconds}.csv").write_text("".join(lines))
        (reading,) = files.read_raw(disk_file(path), Context())
        tracemalloc.start()
        assert all(e.stream.clock == "unix" for e in reading.events() if isinstance(e, Chunk))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(700) * 1.2 > peak(2800)


@pytest.mark.parametrize("trips", [(5118, 8), (90, 60, 8), (8, 5118, 90, None, 70), (5118,)])
def test_slow_syncs_count_for_little(trips):
    assert np.abs(Decoded(device(120, trips=trips)).error_s()).max() < 0.002


@pytest.mark.parametrize("ppm", [-300, 40, 1000])
def test_drift_is_followed_without_a_jump(ppm):
    got = Decoded(device(300, host=lambda s: T0 + s * (1 + ppm * 1e-6)))
    error_s = got.error_s() - got.v["PI"] / 1000 * ppm * 1e-6
    assert np.abs(error_s[len(error_s) // 2 :]).max() < 0.001
    np.testing.assert_allclose(np.diff(got.t["PI"]), 0.04, atol=1e-4)


@pytest.mark.parametrize("uptime_ms", [9_000, 80_000])
def test_no_sample_is_lost_when_the_hosts_clock_goes_back_while_the_device_is_away(uptime_ms):
    got = Decoded(device(20) + device(20, 60, uptime_ms, host=lambda s: T0 + s - 3600))
    assert len(got.t["PI"]) == 1000
    assert "clock moved" in got.notices


@pytest.mark.parametrize("change", ["2025-11-02T06:00Z", "2025-03-09T07:00Z"])
def test_daylight_saving_in_a_named_zone_is_no_step(change):
    start = datetime.fromisoformat(change).timestamp() - 20
    got = Decoded(device(60, host=lambda s: start + s, zone=NEW_YORK), NEW_YORK)
    assert np.abs(got.error_s(start)).max() < 1e-4
    assert got.notices == ""
