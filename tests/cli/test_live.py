import json
import os
import signal
import subprocess
import sys
import time

import pytest

from stream_eval.cli.live import _discover
from stream_eval.datasets.setup import Setup
from stream_eval.publish.serving import free_udp_ports
from tests.cli.test_replay import SAMPLE
from tests.sources.test_discover import emotibit, found


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_however_a_run_ends_its_zip_replays(cli, tmp_path, ending):
    port = free_udp_ports(3)
    (tmp_path / "run.toml").write_text(
        f'device = "udp://127.0.0.1:{port}"\nsubject = "07"\nepoch = 8\n'
        f'[references]\ncyton = "udp://127.0.0.1:{port + 1}"\n'
    )
    command = [sys.executable, "-m", "stream_eval", "live", "--config", "run.toml", "--json"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as live:
        try:
            assert any("recording to" in line for line in live.stderr)
            cli("publish", SAMPLE, "--to", f"udp://127.0.0.1:{port}", "--speed", 50, "--wait", 0)
            live.send_signal(getattr(signal, ending))
            printed, _ = live.communicate(timeout=60)
        finally:
            live.kill()
    if ending == "SIGKILL":
        reminder = cli("live", "--device", f"udp://127.0.0.1:{port}", "--duration", 0.1, status=2).stderr
        assert "stream-eval recover" in reminder
        cli("recover", "recordings")
    (made,) = tmp_path.glob("recordings/*/freeform_v0.0.0_cyton.zip")
    replayed = json.loads(cli("replay", made, "--json").stdout)
    assert replayed["run"]["subject"] == "07" and replayed["pairings"][0]["scores"]["beats"]["f1"] > 0.95
    if printed:
        assert replayed["pairings"] == json.loads(printed)["pairings"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_enter_starts_the_steps_and_a_closed_terminal_still_gives_the_zip_and_the_report(cli, tmp_path):
    port, (master, slave) = free_udp_ports(3), os.openpty()
    sources = ["--device", f"udp://127.0.0.1:{port}", "--reference", f"cyton=udp://127.0.0.1:{port + 1}"]
    with subprocess.Popen(
        [sys.executable, "-m", "stream_eval", "live", *sources, "--procedure", "sit-stand-sit"],
        cwd=tmp_path, stdin=slave, stdout=slave, stderr=slave, env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as live:  # fmt: skip
        try:
            os.close(slave)
            for words, key in ((b"press Enter", b"\r"), (b"Step 1 of 5", b"")):
                seen = b""
                while words not in seen:
                    seen += os.read(master, 65536)
                os.write(master, key)
            cli("publish", SAMPLE, "--to", f"udp://127.0.0.1:{port}", "--speed", 50, "--wait", 0)
            os.close(master)
            live.send_signal(signal.SIGHUP)
            assert live.wait(timeout=120) == 0
        finally:
            live.kill()
    (run,) = tmp_path.glob("recordings/*")
    assert (run / "sit-stand-sit_v1.0.0_cyton.zip").exists() and (run / "report.html").exists()
    result = json.loads((run / "result.json").read_text(encoding="utf-8"))
    score = result["pairings"][0]["scores"]["hr"]
    assert "procedure" in (score["withheld"] or score["no_pass"])
    assert not [notice for notice in result["notices"] if notice["level"] == "error"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--reference", "udp://127.0.0.1:1"], "NAME=SOURCE"),
        (["--reference", "wearable=udp://127.0.0.1:1"], "taken"),
        (["--procedure", "nothing"], "no procedure"),
        (["--algorithm", "nowhere.py:f"], "no file"),
        (["--max-lag", "0"], "--max-lag"),
    ],
)
def test_a_bad_set_up_is_refused_before_anything_is_recorded(cli, tmp_path, options, words):
    assert words in cli("live", "--device", f"udp://127.0.0.1:{free_udp_ports(1)}", *options, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_device_that_never_sends_is_named(cli):
    port = free_udp_ports(2)
    sources = ["--device", f"udp://127.0.0.1:{port}", "--reference", f"polar=udp://127.0.0.1:{port + 1}"]
    assert "Nothing came from polar" in cli("live", *sources, "--duration", 0.1, status=2).stderr


def test_a_bad_procedure_is_refused_before_the_search_for_streams(cli):
    refusal = cli("live", "--procedure", "nothing", status=2).stderr
    assert "no procedure" in refusal and "LSL" not in refusal


def test_the_references_that_were_given_stand_when_the_device_is_sought(monkeypatch):
    streams = [*emotibit(), found("obci_eeg1", "EEG", "openbcigui", 8)]
    monkeypatch.setattr("stream_eval.sources.lsl.discover.survey", lambda: streams)
    setup = _discover(Setup(references={"cyton": "lsl://obci_eeg1?ecg=3"}))
    assert setup.addresses() == {
        "emotibit": ["lsl://?source_id=MD-V5-0000410"],
        "cyton": ["lsl://obci_eeg1?ecg=3"],
    }


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_ctrl_c_ends_the_question_about_the_set_up():
    script = (
        "import polars\n"
        "from stream_eval.sources.lsl.discover import Choice\n"
        "from stream_eval.cli.live import _asked\n"
        "_asked('Which?', [Choice('lsl://a')])"
    )
    master, slave = os.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stdin=slave, stdout=slave, stderr=slave) as asking:
        try:
            seen = b""
            while b"Number" not in seen:
                seen += os.read(master, 65536)
            time.sleep(0.2)  # so that the signal finds it reading
            asking.send_signal(signal.SIGINT)
            assert asking.wait(timeout=30) != 0
        finally:
            asking.kill()
            os.close(master)
            os.close(slave)
