import json
import shlex
import time
from dataclasses import replace

import numpy as np
import pytest

from stream_eval.cli.live import _asked
from stream_eval.datasets.setup import named_sources
from stream_eval.errors import InputError
from stream_eval.formats.emotibit.tags import LSL_TAGS
from stream_eval.formats.messages.lsl_roles import Info, roles
from stream_eval.sources.link import Sighting
from stream_eval.sources.lsl import discover
from stream_eval.sources.lsl.discover import Found, advise, choose
from tests.emulated import wearer
from tests.transports import outlet, unique


def found(name, kind, source_id, channels=1, rate_hz=0.0, text=False, host="lab", samples=10):
    info = Info(name, kind, source_id, host, channels, rate_hz, text, unique())
    return Found(info, tuple(role.stream.signal for role in roles(info, "", {})), samples)


def emotibit(source_id="MD-V5-0000410", samples=10):
    return [found(name, tag.lsl_type, source_id, samples=samples) for name, tag in LSL_TAGS.items()]


def sure(streams):
    question, (choice,) = choose(streams)
    assert not question
    return choice


POLAR = found("PolarBand", "ECG", "myuid2424", rate_hz=130)


@pytest.mark.parametrize(
    ("stream", "signals"),
    [
        (POLAR, ("ecg",)),
        (found("H10 A_acc", "Accelerometer", "H10 A_acc", 3, 200), ("acc",)),
        (found("RR H10", "Markers", "RR_markers_H10"), ("ibi",)),
        (found("HR H10", "Markers", "HR_markers_H10"), ("hr",)),
        (found("Muse", "PPG", "Muse00", 3, 64), ("ppg_ir", "ppg_red", "muse")),
        (found("obci_eeg1", "EEG", "openbcigui", 8, 250), ("obci_eeg1",)),
        (found("my pulse", "PPGInfrared", "MD-V5-0000410"), ("ppg_ir",)),
        (found("predictions", "Markers", "x", text=True), ("labels",)),
        (found("statements", "", "x", text=True), ("statements",)),
        (found("HR", "Events", "x", text=True), ("markers",)),
    ],
)
def test_roles(stream, signals):
    assert stream.signals == signals


def test_one_emotibit_and_its_references():
    straps = [found(f"{kind} H10", "Markers", f"{kind}_markers_H10") for kind in ("HR", "RR")]
    cues = found("cues", "Markers", "c", text=True)
    choice = sure([*emotibit(), *emotibit("MD-V5-0000001", samples=0), POLAR, *straps, cues])
    assert shlex.split(choice.command) == [
        "stream-eval", "live", "--device", "lsl://?source_id=MD-V5-0000410",
        "--reference", "polarband=lsl://PolarBand", "--reference", "h10=lsl://HR%20H10,RR%20H10",
    ]  # fmt: skip
    assert "cues" in choice.unused


def test_namesakes_are_told_apart_by_host_or_refused():
    choice = sure([*emotibit(), POLAR, found("PolarBand", "ECG", "myuid2424", host="other")])
    assert list(choice.references) == ["polarband", "polarband-2"]
    assert [address.rpartition("&")[2] for (address,) in choice.references.values()] == [
        "hostname=lab", "hostname=other",
    ]  # fmt: skip
    with pytest.raises(InputError, match="cannot be told apart"):
        choose([*emotibit(), POLAR, found("PolarBand", "ECG", "myuid2424")])


@pytest.mark.parametrize(
    ("streams", "question", "second"),
    [
        ([*emotibit(), *emotibit("MD-V5-2"), POLAR], "several EmotiBits", "source_id=MD-V5-2"),
        ([*emotibit(), found("obci_eeg1", "EEG", "openbcigui", 8)], "is the ECG", "lsl://obci_eeg1?ecg=1"),
        ([POLAR, found("HR", "HeartRate", "w")], "No EmotiBit", "--device lsl://HR --reference polarband="),
    ],
)
def test_doubt_comes_with_the_exact_commands(streams, question, second):
    asked, choices = choose(streams)
    with pytest.raises(InputError, match=question) as doubt:
        _asked(asked, choices)  # there is no terminal to ask on
    assert second in choices[1].command and choices[1].command in str(doubt.value)


def test_both_openbci_outlets_and_the_ecg_channel_are_found(monkeypatch):
    person, t = wearer(), 10 + np.arange(2125) / 250
    noise = np.random.default_rng(0).normal(0, 20, (len(t), 8))
    noise[:, 5] = person.ecg_uv(t)
    sent = {"obci_eeg1": person.acc_g(t), "obci_eeg2": noise, "obci_eeg3": np.full((len(t), 3), 512.0)}
    streams, sleep = [], time.sleep
    for name, values in sent.items():
        board = outlet(name, "EEG", values.shape[1], 250, source_id="openbcigui")

        def send_at_once(_, board=board, values=values):
            board.push_chunk(values.astype(np.float32))
            sleep(0.5)

        with monkeypatch.context() as patch:
            patch.setattr(time, "sleep", send_at_once)
            (offered,) = discover.liblsl.load().resolve_byprop("uid", board.get_info().uid(), timeout=30)
            streams.append(discover._listen(offered, 0))
    choice = sure([*emotibit(), *streams])
    assert choice.references == {"openbci": ["lsl://obci_eeg2?ecg=5", "lsl://obci_eeg1?acc=0,1,2"]}
    assert choice.unused == ("obci_eeg3",)
    assert named_sources(shlex.split(choice.command)[5::2]) == choice.references


def test_a_cyton_alone_on_lsl_is_offered_as_the_reference_of_an_emotibit_on_udp():
    board = replace(found("obci_eeg1", "EEG", "openbcigui", 8), signals=("ecg",), mapping="ecg=2")
    assert advise([board], [], searched=False)[1] == [
        'stream-eval live --device udp://127.0.0.1:12346 --reference "openbci=lsl://obci_eeg1?ecg=2"'
    ]


def test_an_accelerometer_is_never_offered_as_the_ecg():
    motion = replace(found("obci_eeg2", "EEG", "openbcigui", 3), signals=("acc",), mapping="acc=0,1,2")
    question, choices = choose([*emotibit(), found("obci_eeg1", "EEG", "openbcigui", 8), motion])
    assert question and [each.references["openbci"] for each in choices] == [
        [f"lsl://obci_eeg1?ecg={channel}", "lsl://obci_eeg2?acc=0,1,2"] for channel in range(8)
    ]


@pytest.mark.parametrize("title", ["Polar H10 B5C1D32A", "Polar H10 A0:9E:1A:B5:C1:D3"])
def test_a_reference_gets_a_name_that_live_takes_and_that_may_be_published(title):
    choice = sure([*emotibit(), found(f"RR {title}", "Markers", f"RR_markers_{title}")])
    assert list(named_sources(shlex.split(choice.command)[5::2])) == ["polar-h10"]


def test_devices_that_a_search_found_join_the_streams_on_lsl():
    seen = [
        Sighting("emotibit", "", "emotibit://10.0.0.2"),
        Sighting("emotibit", "", "emotibit://10.0.0.3", "It is held."),
        Sighting("h10", "", "ble://mine"),
        Sighting("h10", "", "ble://another"),
    ]
    start = "stream-eval live --device emotibit://10.0.0.2 --reference polarband=lsl://PolarBand --reference"
    assert advise([POLAR], seen, searched=True)[1] == [
        f"{start} h10=ble://mine",
        f"{start} h10=ble://another",
    ]
    assert "--search emotibit" in advise([], [], searched=False)[0]


def test_nothing_found_says_what_to_check():
    with pytest.raises(InputError, match="firewalls"):
        choose([])


def test_the_streams_command(cli):
    name = unique()
    outlets = [outlet("PPG_IR", "PPGInfrared", 1, 25, source_id=name), outlet(name, "ECG", 1, 130)]
    shown = json.loads(cli("streams", "--listen", 1, "--json").stdout)
    rows = {row["source_id"]: row for row in shown["streams"]}
    assert [rows[each.get_info().source_id()]["role"] for each in outlets] == ["ppg_ir", "ecg"]
    assert rows[name]["problem"] == "It is silent."
    assert any(f"source_id={name}" in line and f"{name}=lsl://{name}" in line for line in shown["commands"])
