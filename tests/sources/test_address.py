import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.datasets.setup import Setup
from stream_eval.errors import InputError
from stream_eval.network.address import live_command, parse, redact
from stream_eval.sources.address import SOURCES, open_source


def test_mqtt_wildcards_and_the_user_survive():
    address = parse(" MQTT://ann@127.0.0.1/lab/+/a%20b/#?hr=a+b ", SOURCES)
    assert (address.endpoint(1883), address.user) == (("127.0.0.1", 1883), "ann")
    assert (address.path, address.query) == ("lab/+/a b/#", {"hr": "a+b"})


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("obci_eeg1", "Start it with lsl://"),
        ("tcp://127.0.0.1", "Start it with lsl://"),
        ("lsl://", "lsl://NAME"),
        ("lsl://a?ekg=0", "unknown option 'ekg'"),
        ("lsl://a?ecg", "ecg=VALUE"),
        ("lsl://a?ecg=0&ecg=1", "once"),
        ("lsl://a?stamps=soon", "one of sample, arrival"),
        ("mqtt://127.0.0.1:1883", "give a topic"),
        ("mqtt://127.0.0.1/a/#/b", "only last"),
        ("mqtt://127.0.0.1:99999/a", "1 to 65535"),
        ("mqtt://127.0.0.1/a?ca=ca.pem", "mqtts://"),
        ("mqtts://127.0.0.1/a?ca=absent.pem", "PEM files"),
        ("mqtt://127.0.0.1/a?time=ts", "go with mapped fields"),
        ("mqtt://127.0.0.1/a?hr=x&hr.rate=fast", "number above 0"),
        ("mqtt://127.0.0.1/a?hr=x&signal=hr", "cannot go with"),
        ("lsl://obci_eeg1,obci_eeg2?ecg=0&acc=0,1,2", "obci_eeg1 or obci_eeg2. Give each stream an address"),
        ("emotibit://", "--search emotibit"),
        ("emotibit://127.0.0.1?card=maybe", "one of on, off"),
        ("ble://", "--search ble"),
        ("ble://H10?virtual=70000", "1 to 65535"),
        ("brainflow://crown", "the boards are cyton"),
        ("brainflow://cyton", "port=COM3"),
        ("brainflow://cyton?port=absent&ecg=8", "one of 0, 1"),
        ("udp://127.0.0.1:port", "1 to 65535"),
        ("udp://" + "a" * 5000, "at most"),
    ],
)
def test_a_bad_address_names_its_cause(address, cause):
    with pytest.raises(InputError, match=cause):
        open_source(address, "d")


@given(st.text("@/:?#&%= ab1", max_size=8))
@pytest.mark.parametrize(
    "form", ["mqtt://ann:{}@127.0.0.1/t", "ann:{}@127.0.0.1/t", "mqtts://127.0.0.1/t?Password={}"]
)
def test_a_password_is_refused_and_never_shown(form, middle):
    address = form.format(f"HEAD{middle}TAIL")
    with pytest.raises(InputError, match="STREAM_EVAL_MQTT_PASSWORD") as refusal:
        open_source(address, "d")
    for shown in (str(refusal.value), redact(address)):
        assert "HEAD" not in shown and "TAIL" not in shown


def test_an_address_with_no_password_is_shown_whole():
    assert redact("mqtt://ann@127.0.0.1:1883/lab/#") == "mqtt://ann@127.0.0.1:1883/lab/#"


@pytest.mark.parametrize("address", ["lsl://a,b?x=1&y=2", "mqtt://127.0.0.1/$SYS/#", "ble://Polar H10"])
def test_a_printed_command_gives_its_addresses_back(address):
    command = live_command(address, {})
    assert shlex.split(command)[-1] == address
    assert command.endswith("'") == ("$" in address and sys.platform != "win32")


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("emotibit://192.168.1.20", "emotibit"),
        ("lsl://?source_id=MD-V5-0000410", "emotibit"),
        ("mqtt://127.0.0.1/lab/EmotiBit/#", "emotibit"),
        ("udp://127.0.0.1:12346", "emotibit"),
        ("udp://127.0.0.1:12346?hr=bpm", "wearable"),
        ("udp://127.0.0.1:5000", "wearable"),
        ("ble://Forerunner", "wearable"),
        ("mqtt://127.0.0.1/lab/watch", "wearable"),
        ("ring=ble://Ring", "ring"),
    ],
)
def test_a_device_is_called_emotibit_only_if_its_address_shows_that(address, name):
    assert list(Setup(device=address).addresses()) == [name]


def test_a_printed_command_names_the_device_where_its_address_does_not():
    assert live_command("udp://127.0.0.1:5000", {}, "emotibit").endswith(" emotibit=udp://127.0.0.1:5000")
    assert live_command("udp://127.0.0.1:12346", {}, "emotibit").endswith(" udp://127.0.0.1:12346")
