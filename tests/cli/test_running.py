"""A terminal that goes away costs nothing but what would have been printed."""

import os
import signal
import subprocess
import sys

import pytest

from tests.conftest import ROOT

SAMPLE = ROOT / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"
COMMAND = [sys.executable, "-m", "stream_eval", "replay", str(SAMPLE), "--require", "hr.mape<=10"]


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX terminal")
def test_a_closed_terminal_still_gets_the_report(tmp_path):
    ours, terminal = os.openpty()
    process = subprocess.Popen(
        [*COMMAND, "--out", "out"], cwd=tmp_path, stdout=terminal, stderr=terminal, start_new_session=True
    )
    os.close(terminal)
    try:
        os.read(ours, 1)  # the progress bar has begun
        os.close(ours)
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(120) == 0
    finally:
        process.kill()
    assert "differed from cyton" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "out" / "cyton_hr_curves.png").exists()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_does_not_change_the_exit_status(options):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *options], stdout=writing, stderr=subprocess.PIPE, timeout=120)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
