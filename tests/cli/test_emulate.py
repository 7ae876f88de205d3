import json
import shlex
import socket

import pytest

from stream_eval.cli import build
from stream_eval.errors import InputError


def emulate(*options):
    build()(["emulate", "--duration", "20", *options], standalone_mode=False)


def test_it_prints_the_command_that_connects(capfd, monkeypatch):
    async def at_once(_):
        pass

    monkeypatch.setattr("stream_eval.publish.emulators.lab.Lab.play", at_once)
    emulate("--emotibit-port", "0", "--ble-port", "0", "--json")
    shown = json.loads(capfd.readouterr().out)
    assert shown["device"].startswith("emotibit://127.0.0.1:")
    assert shlex.split(shown["command"]) == [
        "stream-eval", "live", "--device", shown["device"],
        "--reference", f"h10={shown['references']['h10']}",
    ]  # fmt: skip


def test_a_port_that_is_in_use_is_named():
    with socket.socket(type=socket.SOCK_DGRAM) as first:
        first.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="another emulator"):
            emulate("--emotibit-port", str(first.getsockname()[1]))
