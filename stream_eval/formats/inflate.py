"""Compressed bytes as a stream.

ISA-L inflates twice as fast as zlib and deflates five times as fast. On a platform for which it is not
built, such as Windows on Arm, the standard library's modules of the same interface stand in.
"""

import io
import zipfile
from collections.abc import Generator
from typing import IO, TYPE_CHECKING, cast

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

__all__ = ["Pieces", "gunzipped", "open_member", "stream_of", "zlib"]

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
    """A file to read from start to end. It cannot seek."""
    return cast(IO[bytes], _Joined(pieces))


def open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        stream = archive.open(entry)
    except NotImplementedError as error:
        raise zipfile.BadZipFile(str(error)) from error
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        # `zipfile` has no public way to choose its inflater. Were this name to change, it would use its own.
        vars(stream)["_decompressor"] = zlib.decompressobj(-zlib.MAX_WBITS)
    return stream


def gunzipped(packed: IO[bytes]) -> Pieces:
    with packed, gzip.open(packed) as stream:
        size = FIRST_PIECE_BYTES
        while piece := stream.read(size):
            yield piece
            size = min(2 * size, PIECE_BYTES)
