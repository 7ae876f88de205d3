import os
import subprocess
import sys

import pytest

from stream_eval.errors import InputError
from stream_eval.network import liblsl


def test_a_missing_configuration_is_refused_rather_than_ignored(monkeypatch, tmp_path):
    monkeypatch.setenv("LSLAPICFG", str(tmp_path / "absent.cfg"))
    with pytest.raises(InputError, match=r"absent\.cfg"):
        liblsl.load()


def test_a_labs_own_configuration_is_honoured_and_its_logging_kept_off_the_screen(tmp_path):
    loud = liblsl.LOOPBACK_CONFIG.read_text().replace("level = -3", "level = 0")
    (config := tmp_path / "lab.cfg").write_text(loud + "[lab]\nSessionID = our-lab\n")
    script = """
import os, sys
from stream_eval.network import liblsl
with liblsl.quiet():
    lsl = liblsl.load()
    print(lsl.StreamOutlet(lsl.StreamInfo("a", "b", source_id="c")).get_info().session_id(), file=sys.stderr)
os.write(2, b"after")
"""
    environment = os.environ | {"LSLAPICFG": str(config)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stderr.split() == ["our-lab", "after"]
