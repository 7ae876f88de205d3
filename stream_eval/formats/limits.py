"""Limits on input. Each is well above real use: a week of OpenBCI text is 45 GB in one file."""

from stream_eval.errors import InputError

MAX_FILES = 5_000
MAX_PATH_CHARS = 1_024
MAX_EXPANDED_BYTES = 10**12
MAX_EXPANSION = 300  # recordings shrink 3 to 50 times in a zip; deflate's own ceiling is 1,032
EXPANSION_FREE_BYTES = 32 * 2**20  # so little is harmless, however well it packs
MAX_LINE_BYTES = 2**17
MAX_CHANNELS = 1_024
MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_NESTING = 64
MAX_SPAN_DAYS = 30
MAX_SPAN_S = MAX_SPAN_DAYS * 86_400
MAX_SORTED_VALUES = 30_000_000  # a file in no order is sorted in memory, which takes about 1 GB here
MAX_WORKBOOK_BYTES = 2**29  # this holds a full sheet of a million rows and ten columns
MAX_SHEET_CELLS = 20_000_000
MAX_LOADED_BYTES = 2 * 2**30  # this limits the formats whose library reads the whole file at once


def require_at_most(limit: int, count: int, things: str, name: object, way_out: str) -> None:
    if count > limit:
        raise InputError(f"{name} has over {limit:,} {things}, which is the limit. {way_out}")


def too_long(name: str, way_out: str) -> InputError:
    return InputError(f"{name} spans over {MAX_SPAN_DAYS} days, which is the limit. {way_out}")
