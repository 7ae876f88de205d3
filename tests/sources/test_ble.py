import asyncio
import contextlib
import struct
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.network.address import parse
from stream_eval.network.mqtt import free_port
from stream_eval.sources.address import search_all
from stream_eval.sources.ble import polar, standard
from stream_eval.sources.ble import source as ble
from tests.emulated import eventually, lost, wearer
from tests.transports import Heard, listen

bleak = pytest.importorskip("bleak")
bluetooth = pytest.importorskip("stream_eval.publish.emulators.bluetooth")
Measurement = bluetooth.HeartRateService.HeartRateMeasurement


@given(
    st.integers(1, 300),
    st.sampled_from([None, True]),
    st.none() | st.integers(0, 65535),
    st.none() | st.lists(st.integers(200, 3000), max_size=8),
)
def test_heart_rate_as_bumble_encodes_it(rate, contact, energy, counts):
    sent = Measurement(rate, contact, energy, counts and [count / 1024 for count in counts])
    heard = Heard(standard.HeartRate("d").read(bytes(sent), 5.0))
    assert heard.values("d/hr") == [rate]
    assert heard.values("d/ibi") == pytest.approx([count / 1.024 for count in counts or []])


def test_a_strap_that_is_off_the_skin_gives_no_readings_and_a_dropout_is_counted():
    strap, heard = standard.HeartRate("d"), Heard()
    for second in (0, 1, 2, 13, 14, 15):
        if second == 13:
            strap.interrupt()
        heard.events += strap.read(bytes(Measurement(120, second < 14, None, [0.5, 0.5])), second)
    assert heard.t("d/hr").tolist() == [0, 1, 2, 13] and len(heard.coded("no-contact")) == 1
    assert (lost(heard, "d/hr"), lost(heard, "d/ibi")) == (10, 20)
    heard.events += strap.read(bytes(Measurement(120, True)), 20)
    assert heard.standing == ["contact-back"] and heard.said("no skin contact for 6 s")


@pytest.mark.parametrize(
    ("data", "spo2", "pulse"),
    [
        ("00 6100 4800", [97], [72]),
        ("00 cff3 d5f2", [97.5], [72.5]),
        ("00 ff07 4800", [], [72]),
        ("05 6100 4800 0080 0080 8000", [97], [72]),
        ("07 6100 4800 6100 4800 6100 4800 0080", [], []),
    ],
)
def test_oximeter(data, spo2, pulse):
    heard = Heard(standard.Oximeter("d").read(bytes.fromhex(data), 5.0))
    assert (heard.values("d/spo2"), heard.values("d/hr")) == (spo2, pulse)


def ecg_frame(last_s):
    return struct.pack("<BQB", 0, round(last_s * 1e9), 0) + bytes.fromhex("feffff 000080 ffff7f") + bytes(210)


def test_polar_samples_follow_the_sensors_clock_through_loss_and_a_reset():
    assert polar.ECG.start() == bytes.fromhex("02 00 00 01 82 00 01 01 0E 00")
    frames, heard, frame_s = polar.Frames("d"), Heard(), 73 / 130.17
    delays = np.random.default_rng(0).exponential(0.2, 40)
    for number in (*range(10), *range(13, 20)):
        heard.events += frames.read(
            ecg_frame(6e8 + number * frame_s), 1000 + number * frame_s + delays[number]
        )
    assert heard.values("d/ecg")[:3] == [-2, -(2**23), 2**23 - 1] and lost(heard, "d/ecg") == 3 * 73
    np.testing.assert_allclose(np.diff(heard.t("d/ecg")[73:730]), 1 / 130.17, atol=1e-6)
    frames.interrupt()
    gap, block = frames.read(ecg_frame(6e8 + 15), 1100)
    assert block.t[-1] == 1100 and gap.lost == pytest.approx((100 - 20 * frame_s) * 130.17, abs=73)


@pytest.mark.parametrize(("reply", "status"), [("f0020000 0000", 0), ("f000010a", 10), ("f0030200 00", None)])
def test_a_reply_is_matched_to_its_command(reply, status):
    assert polar.status_of(bytes.fromhex(reply), polar.ECG.start()) == status


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(ble, "SCAN_S", 0.5)
    monkeypatch.setattr(bluetooth, "RATE_EVERY_S", 0.3)
    monkeypatch.setattr(bluetooth, "SLOW_START_S", 0.3)


@contextlib.asynccontextmanager
async def on_air(*makers):
    virtual = bluetooth.VirtualLink()
    virtual.peripherals += [make(virtual.link) for make in makers]
    async with virtual.serving(0) as port:
        yield f"?virtual={port}", *virtual.peripherals


async def test_an_h10_through_a_dropout_and_its_streams_are_stopped(quick):
    person = wearer()
    started = time.time() - person.now()
    async with on_air(lambda link: bluetooth.H10(link, person)) as (option, h10):
        async with listen(f"ble://h10{option}") as heard:
            await heard.until(lambda: all(heard.values(f"d/{name}") for name in ("ecg", "acc", "hr", "ibi")))
            h10.in_range = False
            await heard.until(lambda: heard.coded("no-answer"))
            h10.in_range = True
            await heard.until(lambda: lost(heard, "d/ecg"))
            assert len(h10.streams) == 2
        assert not h10.streams and heard.standing == ["link-up", "link-up"]
    stamps = heard.raw_t("d/ecg") - bluetooth.UNSET_CLOCK_S
    assert np.median(np.abs(heard.v("d/ecg")[:, 0] - person.ecg_uv(stamps))) < 3
    assert np.ptp(heard.t("d/ecg") - stamps) < 1e-3 and 0 < heard.t("d/ecg")[0] - started - stamps[0] < 2
    assert len(stamps) + lost(heard, "d/ecg") == pytest.approx(np.ptp(stamps) * 130.13 + 1, abs=2)
    assert np.median(np.linalg.norm(heard.v("d/acc"), axis=1)) == pytest.approx(1, abs=0.05)
    assert all(np.abs(1000 * np.diff(person.beats) - ms).min() < 1 for ms in heard.values("d/ibi"))
    assert all(each.unit for each in heard.streams.values())


@pytest.mark.parametrize("reply_s", [30, 0.2])
async def test_a_slow_h10_is_waited_for_and_what_was_said_meanwhile_is_withdrawn(quick, monkeypatch, reply_s):
    assert ble.REPLY_S > 30
    monkeypatch.setattr(bluetooth, "SLOW_START_S", 1.5)
    monkeypatch.setattr(ble, "REPLY_S", reply_s)
    async with on_air(lambda air: bluetooth.H10(air, wearer())) as (option, h10):
        async with listen(f"ble://F0:00:00:00:00:10{option}") as heard:
            await heard.until(lambda: heard.coded("ecg-awaited"))
            assert "d/acc" in heard.streams and not heard.values("d/acc")
            await heard.until(lambda: heard.values("d/ecg") and heard.values("d/acc"))
            assert heard.standing == ["link-up"] and bool(heard.coded("no-ecg")) == (reply_s < 1.5)
        assert not h10.streams


async def test_an_h10_that_has_not_started_yet_is_stopped_quickly_or_found_again(quick, monkeypatch):
    monkeypatch.setattr(bluetooth, "SLOW_START_S", 60)
    async with on_air(lambda air: bluetooth.H10(air, wearer())) as (option, h10):
        async with listen(f"ble://F0:00:00:00:00:10{option}") as heard:
            await eventually(lambda: h10.streams)
            h10.in_range = False
            await heard.until(lambda: heard.coded("link-lost"))
            h10.in_range = True
            await heard.until(lambda: len(heard.coded("ecg-awaited")) == 2)
            stopping = time.monotonic()
        assert time.monotonic() - stopping < 3 and not h10.streams
    assert heard.standing == ["link-up", "link-up"]


async def test_two_straps_share_the_one_scan_that_bluez_allows(quick):
    person = wearer()
    makers = [
        lambda air, n=n: bluetooth.H10(air, person, f"Strap {n}", f"F0:00:00:00:00:0{n}") for n in (1, 2)
    ]
    async with (
        on_air(*makers) as (option, *_),
        listen(f"ble://Strap 1{option}") as one,
        listen(f"ble://Strap 2{option}") as other,
    ):
        await eventually(lambda: one.values("d/hr") and other.values("d/hr"))
    assert not one.said("Cannot use d: there is no") and not other.said("Cannot use d: there is no")
    assert not one.coded("link-lost") and not other.coded("link-lost")


@pytest.mark.parametrize("wanted", ["H10", "F0:00:00:00:00:10"])
async def test_a_strap_that_this_computer_is_connected_to_is_found(quick, wanted):
    async with on_air(lambda air: bluetooth.H10(air, wearer())) as (option, h10):
        await eventually(lambda: h10.device.is_advertising)
        earlier = ble.Radio(parse(f"ble://{option}", ["ble"]))
        (found,) = await earlier.scan(lambda _: True)
        await earlier.client(found.device, lambda: None, pair=False).connect()
        assert not h10.device.is_advertising
        async with listen(f"ble://{wanted}{option}") as heard:
            await heard.until(lambda: heard.values("d/hr"))


async def test_a_muse_s_is_offered_as_both_boards_that_it_may_be(quick):
    def make(air):
        return bluetooth.Peripheral(
            air, "MuseS-1A2B", "F0:00:00:00:00:04", [bluetooth.gatt.Service("FE8D", [])]
        )

    async with on_air(make) as (option, muse):
        await eventually(lambda: muse.device.is_advertising)
        found, _ = await search_all([f"ble://{option}"])
    assert [each.name for each in found] == ["muse-s", "muse-s-athena"]


async def test_a_name_that_fits_two_straps_connects_to_neither(quick, monkeypatch):
    monkeypatch.setattr(ble, "SCAN_S", 1.0)
    person = wearer()
    makers = [
        lambda link, n=n: bluetooth.H10(link, person, "Polar H10", f"F0:00:00:00:00:0{n}") for n in (1, 2)
    ]
    async with on_air(*makers) as (option, first, second):
        await eventually(lambda: first.device.is_advertising and second.device.is_advertising)
        async with listen(f"ble://Polar H10{option}") as heard:
            await heard.until(lambda: heard.coded("ambiguous"))
        assert not heard.streams
        found, _ = await search_all([f"ble://{option}"])
        assert sorted(each.address for each in found) == [
            f"ble://F0:00:00:00:00:0{n}{option}" for n in (1, 2)
        ]
        async with listen(f"ble://f0:00:00:00:00:02{option}&ecg=off") as heard:
            await heard.until(lambda: heard.values("d/hr"))
            assert second.device.connections and not first.device.connections and not second.streams


async def test_an_oximeter_whose_damaged_measurements_are_counted(quick):
    gatt = bluetooth.gatt
    reading = gatt.Characteristic("2A5F", gatt.Characteristic.Properties.NOTIFY, "READABLE", b"")

    class Oximeter(bluetooth.Peripheral):
        async def send(self):
            for data in ("00 6100 4800", "00 61"):
                await self.device.notify_subscribers(reading, bytes.fromhex(data))

    def make(link):
        return Oximeter(link, "Finger", "F0:00:00:00:00:03", [gatt.Service("1822", [reading])])

    async with on_air(make) as (option, _), listen(f"ble://Finger{option}") as heard:
        await heard.until(lambda: heard.values("d/spo2") and heard.coded("malformed"))
    assert set(heard.values("d/spo2")) == {97}


async def test_the_emulator_ends_though_a_library_swallows_its_cancellation():
    async with asyncio.timeout(30), on_air(lambda link: bluetooth.H10(link, wearer())) as (_, h10):
        waiting = asyncio.Event()

        async def swallow():
            waiting.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(60)

        h10.device.stop_advertising, h10.in_range = swallow, False
        await waiting.wait()


async def test_an_h10_that_wants_pairing_still_gives_its_heart_rate(quick):
    async with on_air(lambda link: bluetooth.H10(link, wearer())) as (option, h10):
        h10.control.permissions |= h10.control.Permissions.READ_REQUIRES_AUTHENTICATION
        async with listen(f"ble://H10{option}") as heard:
            await heard.until(lambda: heard.said("pair=on") and heard.values("d/hr"))


@pytest.fixture
def no_system_adapter(monkeypatch):
    async def get(**_):
        raise NotImplementedError

    monkeypatch.setattr(bleak.BleakAdapter, "get", get)


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("NO_BLUETOOTH", "no-adapter"),
        ("POWERED_OFF", "bluetooth-off"),
        ("DENIED_BY_USER", "bluetooth-denied"),
    ],
)
async def test_why_the_radio_cannot_be_used(no_system_adapter, monkeypatch, reason, code):
    def scanner(*_, **__):
        raise bleak.exc.BleakBluetoothNotAvailableError(
            "", bleak.exc.BleakBluetoothNotAvailableReason[reason]
        )

    monkeypatch.setattr(bleak, "BleakScanner", scanner)
    async with listen("ble://H10") as heard:
        await heard.until(lambda: heard.coded(code))


async def test_an_unforeseen_error_is_outlived_and_its_text_is_not_recorded(no_system_adapter, monkeypatch):
    attempts = []

    def scanner(*_, **__):
        attempts.append(1)
        raise KeyError("A0:9E:1A:00:00:01")

    monkeypatch.setattr(bleak, "BleakScanner", scanner)
    async with listen("ble://H10") as heard:
        await eventually(lambda: len(attempts) > 1)
    assert len(heard.said("KeyError")) == 1 and not heard.said("A0:9E")


async def test_an_absent_emulator_is_named():
    async with listen(f"ble://H10?virtual={free_port()}") as heard:
        await heard.until(lambda: heard.said("stream-eval emulate"))
