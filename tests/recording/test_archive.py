import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from stream_eval.recording import archive
from stream_eval.recording.archive import Member, write_zip

CONTENT = {
    "table/é.csv": b"1,2\n" * 1000,
    "empty": b"",
    "noise": np.random.default_rng(0).bytes(5000),
    "stored": b"as it is",
}


@pytest.mark.parametrize(("zip64_from", "versions"), [(1 << 30, [20] * 4), (4500, [20, 20, 45, 20])])
def test_other_programs_open_the_zip(tmp_path, monkeypatch, zip64_from, versions):
    monkeypatch.setattr(archive, "ZIP64_FROM_BYTES", zip64_from)
    members = [Member(name, tmp_path / str(n), name != "stored") for n, name in enumerate(CONTENT)]
    for member in members:
        member.append(CONTENT[member.name])
    with (path := tmp_path / "made.zip").open("wb") as file:
        write_zip(file, members)
    with zipfile.ZipFile(path) as made:
        assert {name: made.read(name) for name in made.namelist()} == CONTENT
        assert [entry.extract_version for entry in made.infolist()] == versions
    if shutil.which("unzip"):
        subprocess.run(["unzip", "-tq", path], check=True)
