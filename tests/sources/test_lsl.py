import asyncio
import time

import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.events import Mark
from stream_eval.formats.emotibit.tags import LSL_TAGS
from stream_eval.network import liblsl
from stream_eval.sources.address import open_source
from stream_eval.sources.lsl import inlet as lsl_inlet
from stream_eval.sources.lsl import source as lsl
from tests.emulated import lost
from tests.transports import PATIENCE_S, listen, outlet, unique


async def test_all_of_the_oscilloscopes_outlets_need_no_configuration():
    source_id = "MD-V5-0000410"
    outlets = [
        outlet(name, tag.lsl_type, 1, tag.rate_hz, source_id=source_id) for name, tag in LSL_TAGS.items()
    ]
    async with listen(f"lsl://?source_id={source_id}") as heard:
        await heard.until(lambda: len(heard.streams) == 19)  # announced while still silent
        before, stamp = time.time(), liblsl.load().local_clock()
        after = time.time()
        for each in outlets:
            each.push_sample([7], stamp)
        await heard.until(lambda: all(heard.values(name) == [7] for name in heard.streams))
    await asyncio.gather(*(asyncio.to_thread(outlets.pop) for _ in range(19)))
    assert {"d/ppg_ir", "d/acc/z", "d/temperature/thermopile"} < set(heard.streams)
    assert heard.streams["d/hr"].per_beat and heard.streams["d/ppg_ir"].stamps == "arrival"
    (t,), (mark,) = heard.t("d/ppg_ir"), [m for m in heard.of(Mark) if m.stream.name == "d/ppg_ir"]
    assert before - 0.01 < t < after + 0.01
    assert heard.raw_t("d/ppg_ir") == [stamp] and t == stamp + mark.value


async def test_a_mapping_picks_channels_and_the_rest_is_kept():
    board = outlet(name := f"obci {unique()}", "EEG", 4, 250, source_id="openbcigui")
    async with listen(f"lsl://{name}?ecg=2") as heard, listen(f"lsl://{name}?ecg=4") as wrong:
        await heard.until(lambda: heard.streams)
        await wrong.until(lambda: wrong.streams)
        board.push_sample([0, 1, 2, 3])
        await heard.until(lambda: heard.values("d/ecg") == [2])
    assert heard.values("d/" + name.replace(" ", "_")) == [0, 1, 3]
    assert wrong.said("no channel 4, only 0 to 3") and "d/ecg" not in wrong.streams


async def test_a_mapping_that_fits_several_streams_is_refused():
    source_id = unique()
    address = f"lsl://?source_id={source_id}&ecg=0"
    series = outlet("series", "EEG", 8, 250, source_id=source_id)
    async with listen(address) as heard:
        await heard.until(lambda: "d/ecg" in heard.streams)
        motion = outlet("motion", "EEG", 3, 25, source_id=source_id)
        await heard.until(lambda: heard.coded("lsl-mapping"))
    assert [each.origin for each in heard.streams.values() if each.signal == "ecg"] == ["series"]
    with pytest.raises(InputError, match="motion or series"):
        open_source(address, "d")
    del series, motion


async def test_each_signal_has_its_channels_unit_and_no_event_has_an_address():
    lsl_, source_id = liblsl.load(), unique()
    info = lsl_.StreamInfo("Amp 00:55:DA:B0:0B:61", "EEG", 2, 250, "float32", source_id)
    info.set_channel_units(["mV", "nS"])
    amplifier = lsl_.StreamOutlet(info)
    async with listen("lsl://Amp 00:55:DA:B0:0B:61?eda=1") as heard:
        await heard.until(lambda: heard.streams)
        del amplifier
        await heard.until(lambda: heard.coded("link-lost"))
    assert {name: each.unit for name, each in heard.streams.items()} == {"d/eda": "nS", "d/amp": "mV"}
    assert "0b:61" not in repr(heard.events).lower()


async def test_unix_stamps_are_left_alone_and_a_strange_clock_is_flagged():
    source_id, now = unique(), time.time()
    muse, odd = (outlet("Muse", kind, 1, 52, source_id=source_id) for kind in ("ACC", "GYRO"))
    async with listen(f"lsl://?source_id={source_id}") as heard:
        await heard.until(lambda: len(heard.streams) == 2)
        muse.push_sample([1], now)
        odd.push_sample([1], liblsl.load().local_clock() + 7200)
        await heard.until(lambda: heard.values("d/acc") and heard.values("d/gyro"))
    assert heard.t("d/acc") == [now]
    assert len(heard.said("from this machine's clock")) == 1


async def test_text_need_not_be_utf8_and_names_stay_unique():
    source_id = unique()
    words = outlet("cues", "Markers", form="string", source_id=source_id)
    codes = outlet("codes", "Markers", form="int32", source_id=source_id)
    async with listen(f"lsl://?source_id={source_id}") as heard:
        await heard.until(lambda: len(heard.streams) == 2)
        words.push_chunk([["Bein ü"], [b"a\xff"]])
        codes.push_sample([12345678])
        await heard.until(lambda: sum(len(heard.t(name)) for name in heard.streams) == 3)
    texts = {stream.origin: heard.values(name) for name, stream in heard.streams.items()}
    assert texts == {"cues": ["Bein ü", "a\ufffd"], "codes": ["12345678"]}


async def test_an_outlet_that_is_late_vanishes_and_returns(monkeypatch):
    monkeypatch.setattr(lsl, "WAITING_S", 0)
    name = f"Ann's {unique()}"
    async with listen(f"lsl://{name}") as heard:
        await heard.until(lambda: heard.said("Waiting for"))
        for run in (1, 2):
            strap = outlet(name, "ECG", 1, 130, source_id="myuid2424")
            await heard.until(lambda run=run: len(heard.said("Reading")) == run)
            assert set(heard.standing) == {"link-up"}
            strap.push_sample([run])
            await heard.until(lambda run=run: run in heard.values("d/ecg"))
            del strap
            await heard.until(lambda run=run: len(heard.said("Lost")) == run)
    assert heard.values("d/ecg") == [1, 2] and len(heard.streams) == 1
    assert lost(heard, "d/ecg") == round(130 * np.ptp(heard.t("d/ecg")) - 1) > 0
    assert not heard.said("second") and not heard.said("cannot be opened")


async def test_a_namesake_is_never_adopted():
    name = unique()
    mine = outlet(name, "ECG", 1, 130, source_id="myuid2424")
    async with listen(f"lsl://{name}") as heard:
        await heard.until(lambda: heard.streams)
        theirs = outlet(name, "ECG", 1, 130, source_id="myuid2424")
        while not heard.said("Ignoring a second"):
            count = len(heard.t("d/ecg"))
            mine.push_sample([1])
            theirs.push_sample([2])
            await heard.until(lambda count=count: len(heard.t("d/ecg")) > count)
        del mine
        await heard.until(lambda: heard.said("Lost"))
        back = outlet(name, "ECG", 1, 130, source_id="myuid2424")
        await heard.until(lambda: len(heard.said("Reading")) == 2)
        theirs.push_sample([2])
        back.push_sample([3])
        await heard.until(lambda: 3 in heard.values("d/ecg"))
    assert set(heard.values("d/ecg")) == {1, 3}


async def test_a_stalled_link_is_renewed(monkeypatch):
    monkeypatch.setattr(lsl, "DEAD_LINK_S", 0.2)
    strap = outlet(name := unique(), "ECG", 1, 130)
    async with listen(f"lsl://{name}") as heard:
        for run in (1, 2):
            await heard.until(lambda run=run: len(heard.said("Reading")) == run)
            strap.push_sample([run])
        await heard.until(lambda: heard.values("d/ecg") == [1, 2])


async def test_a_wide_fast_stream_loses_nothing():
    amplifier = outlet(name := unique(), "EEG", 64, 10_000)
    sent = np.random.default_rng(0).normal(size=(30_000, 64)).astype(np.float32)
    async with listen(f"lsl://{name}") as heard:
        await heard.until(lambda: heard.streams)
        amplifier.push_chunk(sent)
        await heard.until(lambda: len(heard.t("d/eeg")) == len(sent))
    np.testing.assert_array_equal(heard.v("d/eeg"), sent)


def open_inlet(correction):
    """A real link, with the clock probes of a sender on another machine."""
    sender = outlet(name := unique(), "ECG", 1, 1000)
    inlet = lsl_inlet.Inlet(liblsl.load().resolve_byprop("name", name, timeout=PATIENCE_S)[0])
    inlet.roles = lsl.roles(inlet.info, "d", {})
    inlet._inlet.time_correction = correction
    return sender, inlet


def relay(sender, inlet, stamps):
    sender.push_chunk(np.zeros(len(stamps)), stamps.tolist())
    events = []
    while sum(len(getattr(event, "t", ())) for event in events) < len(stamps):
        events += inlet.pull(hurry=True)
    return events


def test_a_changed_correction_is_marked_and_never_turns_time_back(monkeypatch):
    monkeypatch.setattr(lsl_inlet, "CORRECTION_EVERY_S", 0)
    correction_s = 5.0
    sender, inlet = open_inlet(lambda timeout: correction_s)
    stamps = liblsl.load().local_clock() - 5 + np.arange(2000) / 1000
    events = relay(sender, inlet, stamps[:100])
    correction_s = 4.99
    events += relay(sender, inlet, stamps[100:])
    t = np.concatenate([event.t for event in events if hasattr(event, "t")])
    added_s = [event.value for event in events if isinstance(event, Mark)]
    assert np.subtract(added_s, liblsl.unix_minus_lsl_s()) == pytest.approx([5.0, 4.99], abs=1e-6)
    assert np.diff(t).min() > 0.00098 and t[-1] == pytest.approx(stamps[-1] + added_s[1], abs=1e-6)


def test_data_flows_when_clock_probes_go_unanswered():
    def blocked(timeout):
        raise liblsl.load().util.TimeoutError

    sender, inlet = open_inlet(blocked)
    before = time.time()
    notice, *_, block = relay(sender, inlet, np.array([12.0]))
    assert "no clock probes" in notice.text and before - 0.01 < block.t[0] < time.time() + 0.01
