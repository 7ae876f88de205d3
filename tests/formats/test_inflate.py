import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.formats.files import members

DIGITS = np.random.default_rng(0).integers(48, 52, 300_000, np.uint8).tobytes()
WITHOUT_ISAL = """import pathlib, sys
sys.modules["isal"] = None
from stream_eval.formats.files import members
from stream_eval.recording.archive import Member, write_zip
folder = pathlib.Path(sys.argv[1])
member = Member("both.csv", folder / "scratch")
for file in members(folder / "a.zip"):
    member.append(file.read(10**6))
with (folder / "b.zip").open("wb") as file:
    write_zip(file, [member])"""


def zipped(**contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("content", [b"", b"1", DIGITS, bytes(300_000)], ids=len)
@pytest.mark.parametrize("size", [1000, 4097, 2**22])
def test_a_member_comes_whole_in_reads_of_any_size(tmp_path, content, size):
    (tmp_path / "a.zip").write_bytes(zipped(a=content))
    with members(tmp_path / "a.zip")[0].open() as stream:
        assert b"".join(iter(lambda: stream.read1(size), b"")) == content


@pytest.mark.parametrize("at", [0, 35, 5000, 60_000])
def test_a_damaged_member_is_refused(tmp_path, at):
    packed = bytearray(zipped(a=DIGITS))
    packed[at] ^= 0x55
    (tmp_path / "a.zip").write_bytes(packed)
    with pytest.raises(InputError, match="a cannot be read"):
        members(tmp_path / "a.zip")[0].read(10**6)


def test_zips_are_read_and_written_where_isal_is_not_installed(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(**{"1.csv": DIGITS, "2.csv.gz": gzip.compress(b"end")}))
    subprocess.run([sys.executable, "-c", WITHOUT_ISAL, tmp_path], check=True)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        assert archive.read("both.csv") == DIGITS + b"end"
