import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
# Set before pylsl can load, here and in every process that a test starts.
os.environ["LSLAPICFG"] = str(ROOT / "stream_eval" / "network" / "loopback.cfg")

if sys.platform == "win32":  # the product runs on this loop too, since MQTT needs it
    asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Other people's recordings, which the project does not ship."""
    folder = Path(os.environ.get("STREAM_EVAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real recordings: set STREAM_EVAL_DATA to their folder")
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the command as a user would, in an empty folder, and checks its exit status."""

    def run(*args, status=0):
        command = [sys.executable, "-m", "stream_eval", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=180)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def cluster_can_start():
    if "WINEPREFIX" in os.environ and sys.platform == "win32":
        pytest.skip("Dask waits for ever for the coarse clock of Windows, which Wine does not have")
