"""A live run in a real Windows console, with `--json > file`. `.ci/wine` runs this under Wine."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from stream_eval.publish.emulators.lab import emulate
from stream_eval.publish.emulators.wearer import Wearer

TIMEOUT_S = 400
pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs a Windows console")


@pytest.mark.parametrize("ending", ["ctrl-c", "close"])
async def test_the_dashboard_takes_keys_and_every_ending_is_orderly(tmp_path, monkeypatch, ending):
    monkeypatch.setattr("stream_eval.publish.emulators.emotibit.SYNC_EVERY_S", 0.2)
    monkeypatch.setattr("stream_eval.publish.emulators.bluetooth.SLOW_START_S", 0)
    async with emulate(Wearer(TIMEOUT_S), ["h10"]) as lab:
        (_, device), (_, reference) = lab.addresses.items()
        command = [sys.executable, Path(__file__).with_name("console.py"), ending, "--json", "--align=none"]
        command += ["--device", device, "--reference", f"h10={reference}", "--procedure", "sit-stand-sit"]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=tmp_path, capture_output=True, errors="replace", timeout=TIMEOUT_S,
            creationflags=subprocess.CREATE_NO_WINDOW,  # it gets a console of its own, which is not shown
        )  # fmt: skip
        assert done.returncode == 0, done.stderr
        assert not lab.devices["emotibit"].recording and not lab.devices["h10"].streams
    seen = json.loads(done.stdout)
    assert "● REC" in seen["check"] and "█" in seen["check"] and "\x1b" not in seen["check"]
    assert "repeat “voilà”" in seen["step"] and "PAUSED" not in seen["step"]
    assert "Recorded" in seen["after"] and "● REC" not in seen["after"] and seen["keyboard_is_back"]
    assert seen["status"] == 0
    (run,) = tmp_path.glob("recordings/*")
    assert (run / "sit-stand-sit_v1.0.0_h10.zip").exists() and (run / "report.html").exists()
    assert json.loads((tmp_path / "result.json").read_bytes())["pairings"][0]["reference"] == "h10"
