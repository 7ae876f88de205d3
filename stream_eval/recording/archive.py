"""Writes a zip from files that were deflated and hashed as they grew.

An hour's CSV files are 330 MB of text, and a seventh of that deflated. Packing never writes the text to the
disk, and deflates a file once however many zips it goes into.
"""

import hashlib
import shutil
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path
from stat import S_IFREG
from typing import IO

from stream_eval.formats.inflate import zlib

ZIP64_FROM_BYTES = 1 << 30  # `zipfile` needs Zip64 from 2 GiB, and deflating may enlarge a file
DEFLATE_LEVEL = 1
PLAIN_FILE = S_IFREG | 0o644
LAST_BLOCK = b"\x03\x00"  # this empty block ends a deflated stream
EARLIEST_DATE = (1980, 1, 1, 0, 0, 0)  # a zip has no earlier date, but an unset clock may give one


class Member:
    """A file that grows at `path`, and will go into a zip as `name`."""

    def __init__(self, name: str, path: Path, deflated: bool = True) -> None:
        self.name, self.path, self.deflated = name, path, deflated
        self.size, self.crc, self.sha256 = 0, 0, hashlib.sha256()
        path.write_bytes(b"")

    def append(self, data: bytes) -> None:
        self.size, self.crc = self.size + len(data), zlib.crc32(data, self.crc)
        self.sha256.update(data)
        if self.deflated:  # each piece ends on a whole byte, so the pieces can simply follow each other
            deflater = zlib.compressobj(DEFLATE_LEVEL, wbits=-zlib.MAX_WBITS)
            data = deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH)
        with self.path.open("ab") as file:
            file.write(data)


def write_zip(file: IO[bytes], members: Iterable[Member]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for member in members:
            entry = zipfile.ZipInfo(member.name, max(time.localtime()[:6], EARLIEST_DATE))
            entry.external_attr = PLAIN_FILE << 16
            large = member.size >= ZIP64_FROM_BYTES  # some programs cannot open Zip64
            with member.path.open("rb") as source, archive.open(entry, "w", force_zip64=large) as target:
                shutil.copyfileobj(source, target)
                target.write(LAST_BLOCK if member.deflated else b"")
            if member.deflated:
                # `zipfile` cannot take bytes that are deflated already. So they went in as a stored file,
                # and its header is now written again to say what they are.
                entry.compress_type = zipfile.ZIP_DEFLATED
                entry.file_size, entry.CRC = member.size, member.crc
                end = file.tell()
                file.seek(entry.header_offset)
                file.write(entry.FileHeader(large))
                file.seek(end)
