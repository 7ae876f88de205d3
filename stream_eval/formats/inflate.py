"""Compressed bytes as a stream.

ISA-L inflates three times as fast as `zipfile`, and deflates five times as fast. On a platform for which it
is not built, such as Windows on Arm, the standard library's modules of the same interface stand in.
"""

import io
import zipfile
from collections.abc import Generator
from copy import copy
from typing import IO, TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import gzip
    import zlib
else:
    try:
        from isal import igzip as gzip
        from isal import isal_zlib as zlib
    except ImportError:
        import gzip
        import zlib

__all__ = ["Pieces", "as_stored", "gunzipped", "open_member", "stream_of", "zlib"]

PIECE_BYTES = 2**22
FIRST_PIECE_BYTES = 2**16  # most readers want only the first lines, to recognise a format

Pieces = Generator[bytes, None, None]


class _Joined(io.BufferedIOBase):
    """Pieces of bytes, read as one file."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        while not (data := self._piece.read(size)) and size:
            if (piece := next(self._pieces, None)) is None:
                break
            self._piece = io.BytesIO(piece)
        return data

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], -1 if size is None else size
        while left and (piece := self.read1(left)):
            parts.append(piece)
            left -= len(piece)
        return b"".join(parts)

    def close(self) -> None:
        self._pieces.close()
        super().close()


def stream_of(pieces: Pieces) -> IO[bytes]:
    """Make a file of the pieces, to read from start to end. It cannot seek."""
    return cast(IO[bytes], _Joined(pieces))


def as_stored(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member's bytes as they lie in the zip, neither inflated nor checked."""
    plain: Any = copy(entry)
    plain.compress_type, plain.file_size, plain.CRC = zipfile.ZIP_STORED, entry.compress_size, None
    try:
        return archive.open(plain)
    except NotImplementedError as error:
        raise zipfile.BadZipFile(str(error)) from error


def _unzipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Pieces:
    """Read a stored or deflated member, and check it against the size and CRC in the zip's directory."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS) if entry.compress_type == zipfile.ZIP_DEFLATED else None
    done, crc, wanted = 0, 0, FIRST_PIECE_BYTES
    with as_stored(archive, entry) as stored:
        while done < entry.file_size:
            if inflater:
                # Input that is left over gets copied, so about twice what a piece needs is enough to read.
                enough = min(wanted, 2 * wanted * entry.compress_size // entry.file_size + 1)
                packed = inflater.unconsumed_tail
                packed += stored.read(max(0, enough - len(packed)))
                piece = inflater.decompress(packed, wanted)
            else:
                piece = packed = stored.read(wanted)
            if not piece and (not packed or (inflater and inflater.eof)):
                raise EOFError("it is cut short")
            done, crc, wanted = done + len(piece), zlib.crc32(piece, crc), min(2 * wanted, PIECE_BYTES)
            if done >= entry.file_size and (done, crc) != (entry.file_size, entry.CRC):
                raise zipfile.BadZipFile("its checksum is wrong")
            yield piece


def open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    return stream_of(_unzipped(archive, entry))


def gunzipped(packed: IO[bytes]) -> Pieces:
    with packed, gzip.open(packed) as stream:
        size = FIRST_PIECE_BYTES
        while piece := stream.read(size):
            yield piece
            size = min(2 * size, PIECE_BYTES)
