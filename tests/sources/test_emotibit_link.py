import asyncio
import contextlib
import json
import socket
import sys
import time

import numpy as np
import pytest

from stream_eval.events import Packets
from stream_eval.publish.emulators import emotibit as emulator
from stream_eval.sources import emotibit as link
from tests.emulated import eventually, in_own_network, lost, wearer
from tests.transports import listen


@pytest.fixture
async def device(monkeypatch):
    monkeypatch.setattr(emulator, "SYNC_EVERY_S", 0.2)
    monkeypatch.setattr(link, "ASK_FOR_S", 0.5)
    emulated = emulator.EmotiBit(person := wearer())
    emulated.wearer = person
    async with emulated.serving(0) as emulated.address:
        yield emulated


async def test_samples_are_dated_copied_and_counted_through_a_dropout(device, monkeypatch):
    monkeypatch.setattr(link, "GIVE_UP_S", 1.0)
    started = time.time() - device.wearer.now()
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.values("d/ppg_ir") and heard.coded("card-recording"))
        first_file, device.in_range = device.recording, False
        await heard.until(lambda: heard.coded("link-lost"))
        heard.source.note("97, seated\nx")
        device.in_range = True
        await eventually(lambda: device.notes)
        await heard.until(lambda: lost(heard, "d/ppg_ir"))
        assert device.recording == first_file
    await eventually(lambda: device.host is None)
    assert device.notes == ["97, seated x"] and not device.recording and "d/notes" not in heard.streams
    assert not heard.said("again after 0 s")  # the silence before giving up counts too
    assert set(heard.standing) - {"sync-sparse"} == {"link-up", "card-recording"}

    (sent,) = (each for each in device.wearer.emotibit if each.stream.signal == "ppg_ir")
    t, values = heard.t("d/ppg_ir") - started, heard.values("d/ppg_ir")
    windows = np.lib.stride_tricks.sliding_window_view(sent.v[:, 0], 2)

    def place(pair, near):
        places = np.flatnonzero((windows == pair).all(axis=1))
        return places[np.abs(sent.t[places] - near).argmin()]

    first, last = place(values[:2], t[0]), place(values[-2:], t[-2]) + 1
    assert abs(t[0] - sent.t[first]) < 0.15 and abs(t[-1] - sent.t[last]) < 0.15
    assert lost(heard, "d/ppg_ir") == pytest.approx(last - first + 1 - len(t), abs=2)
    lines = b"".join(each.lines for each in heard.of(Packets)).splitlines()
    answered = [line.split(b",")[6] for line in lines if b",AK," in line]
    assert answered and len(set(answered)) == len(answered) and len(set(lines)) == len(lines)


async def test_it_is_left_as_it_was_found(device):
    device.power, device.recording = "ML", "theirs.csv"
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.values("d/ppg_ir"))
    await eventually(lambda: device.host is None)
    assert (device.power, device.recording) == ("ML", "theirs.csv")


async def test_a_held_device_is_reported_and_used_only_once_it_is_free(device):
    async with contextlib.AsyncExitStack() as stack:
        async with listen(f"{device.address}?card=off") as holder:
            await holder.until(lambda: holder.coded("link-up"))
            host = device.host
            second = await stack.enter_async_context(listen(device.address))
            await second.until(lambda: second.coded("emotibit-held"))
            assert device.host == host and not second.of(Packets) and not device.recording
        await second.until(lambda: second.coded("link-up"))


async def test_another_device_at_the_same_address_is_not_adopted(device, monkeypatch):
    monkeypatch.setattr(link, "CARD_S", 0)
    device.has_card = False
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.coded("card-not-recording"))
        device.device_id = "MD-V5-0000001"
        device._drop_host()
        await heard.until(lambda: heard.coded("other-device"))
    assert len(heard.coded("link-up")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
async def test_only_the_chosen_device_may_send(device):
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.coded("link-up"))
        with socket.socket(type=socket.SOCK_DGRAM) as neighbour:
            neighbour.bind(("127.0.0.2", 0))
            neighbour.sendto(b"61000,1,1,HR,1,100,199.25\n", device.host)
        count = len(heard.of(Packets))
        await heard.until(lambda: len(heard.of(Packets)) > count + 1)
    assert not any(b"199.25" in each.lines for each in heard.of(Packets))


@pytest.mark.parametrize(
    ("blocked", "words"),
    [("_on_hello", "no EmotiBit answers"), ("_attend", "cannot connect back"), ("_send", "no data arrives")],
)
async def test_each_failure_has_its_way_out(device, monkeypatch, blocked, words):
    monkeypatch.setattr(link, "INVITE_EVERY_S", 0.15)
    monkeypatch.setattr(link, "FIRST_STATUS_S", 0.1)
    device.in_range = blocked != "_on_hello"
    setattr(device, blocked, (lambda *_: asyncio.sleep(0)) if blocked == "_attend" else (lambda *_: None))
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.said(words))
    assert not heard.said("127.0.0.1") and not heard.coded("link-up")


async def test_samples_are_shown_and_the_wait_is_explained_before_the_first_sync(device, monkeypatch):
    monkeypatch.setattr(emulator, "SYNC_EVERY_S", 60)
    async with listen(device.address) as heard:
        await eventually(lambda: {"ppg_ir", "eda"} <= {each.stream.signal for each in heard.source.held()})
        shown = next(each for each in heard.source.held() if each.stream.signal == "ppg_ir")
        assert "sync-awaited" in heard.standing and not heard.streams
        assert not any(b",RD," in each.lines for each in heard.of(Packets))
        monkeypatch.setattr(emulator, "SYNC_EVERY_S", 0.2)
        await heard.until(lambda: heard.values("d/ppg_ir"))
        assert "sync-awaited" not in heard.standing and not heard.source.held()
    assert heard.values("d/ppg_ir")[0] == shown.v[0, 0]


@pytest.mark.parametrize("dial_s", [0.15, 0.8])  # The second outlasts both the invitations and a greeting.
async def test_behind_a_firewall_that_advice_stands_until_it_is_opened(device, monkeypatch, dial_s):
    assert link.INVITE_EVERY_S > emulator.DIAL_S
    monkeypatch.setattr(link, "INVITE_EVERY_S", 0.2)
    monkeypatch.setattr(emulator, "DIAL_S", dial_s)
    device.is_firewalled = True
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.coded("firewall"))
        await asyncio.sleep(1)
        assert heard.standing == ["firewall"] and not heard.coded("no-answer")
        device.is_firewalled = False
        await heard.until(lambda: heard.coded("link-up"))
    assert "firewall" not in heard.standing


async def test_the_goodbye_is_sent_at_once_and_a_device_that_is_out_of_reach_does_not_hold_it_up(device):
    device.power = "ML"
    async with listen(device.address) as heard:
        await heard.until(lambda: heard.coded("card-recording"))
        device._send = lambda _: None  # It still obeys, but nothing that it says arrives.
        stopping = time.monotonic()
        asyncio.get_running_loop().call_later(0.5, lambda: seen.append((device.power, device.recording)))
        seen = []
    assert seen == [("ML", "")] and time.monotonic() - stopping < 3
    assert heard.coded("card-still-recording")


def run_in_own_network(body):
    """With an emulator on the real port, which is free there."""
    script = f"""
import asyncio, json, sys
from stream_eval.publish.emulators.emotibit import EmotiBit
from stream_eval.publish.emulators.wearer import Wearer
async def main():
    device = EmotiBit(person := Wearer(60), "MD-V5-0000410")
{body}
asyncio.run(main())
"""
    done = in_own_network([sys.executable, "-c", script])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_broadcast_finds_a_device_and_its_id_connects_to_it():
    listed, codes = run_in_own_network("""
    from stream_eval.sources.address import open_source
    from stream_eval.sources import emotibit as link
    from stream_eval.sources.address import search_all
    link.ASK_FOR_S = 0.5
    async with device.serving(host="0.0.0.0"):
        found, _ = await search_all(["emotibit"])
        codes = []
        for number in ("0000999", "0000410"):
            async for events in open_source(f"emotibit://md-v5-{number}", "d").events():
                if said := {getattr(each, "code", "") for each in events} & {"no-answer", "link-up"}:
                    codes += said
                    break
        print(json.dumps([[each.address for each in found], codes]))
""")
    assert "emotibit://10.9.8.7" in listed and codes == ["no-answer", "link-up"]


def test_brainflows_driver_accepts_the_emulator():
    pytest.importorskip("brainflow")
    received, sent = run_in_own_network("""
    from brainflow.board_shim import BoardIds, BoardShim, BrainFlowInputParams
    options = BrainFlowInputParams()
    options.ip_address, options.serial_number = "127.0.0.1", "MD-V5-0000410"
    board = BoardShim(BoardIds.EMOTIBIT_BOARD, options)
    async with device.serving():
        await asyncio.to_thread(board.prepare_session)
        await asyncio.to_thread(board.start_stream)
        while board.get_board_data_count(1) < 10:
            await asyncio.sleep(0.05)
        rows = board.get_board_data(preset=1)
        await asyncio.to_thread(board.release_session)
    (sent,) = (each for each in person.emotibit if each.stream.signal == "ppg_ir")
    print(json.dumps([rows[1].tolist(), sent.v[:, 0].tolist()]))
""")
    remaining = iter(sent)
    assert len(received) >= 10 and all(value in remaining for value in received)  # in their order
