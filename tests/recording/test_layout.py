"""The stored layout follows the classes in `events`, so this file keeps it from changing by accident.

To add a field, put it last in its class with a default that is right for recordings that lack it. Then add
its line here and its row to docs/reference/recording.md. Never change or remove a line.
"""

import inspect
from pathlib import Path

import pytest

from stream_eval.events import Settings, Stream
from stream_eval.recording import records
from stream_eval.recording.manifest import Manifest, Synchronisation
from stream_eval.results import RunInfo

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "recording.md"
MAPS = {
    Settings: [
        "device: str = 'emotibit'",
        "align: Literal['auto', 'none'] = 'auto'",
        "offset_s: float | None = None",
        "offsets_s: tuple[tuple[str, float], ...] = ()",
        "max_lag_s: float = 30.0",
        "notes: Literal['auto', 'readings', 'spo2', 'hr', 'text'] = 'auto'",
        "notes_reference: str = 'notes'",
        "algorithms: tuple[str, ...] = ()",
        "from_s: float | None = None",
        "to_s: float | None = None",
        "epoch_s: float | None = None",
        "hrv_window_s: float | None = None",
        "hrv_cleaning: bool = True",
    ],
    RunInfo: [
        "dataset: str = ''",
        "run_id: str = ''",
        "procedure: str = ''",
        "version: str = ''",
        "subject: str = ''",
        "session: str = ''",
        "zone: str = ''",
        "simulated: bool = False",
    ],
    Stream: [
        "device: str",
        "signal: str",
        "part: str = ''",
        "channels: tuple[str, ...] = ()",
        "unit: str = ''",
        "rate_hz: float = 0.0",
        "stamps: Literal['sample', 'arrival'] = 'sample'",
        "clock: Literal['unix', 'own', 'shared'] = 'unix'",
        "per_beat: bool = False",
        "annotated: bool = False",
        "algorithm: str = ''",
        "origin: str = ''",
        "window_s: float = 0.0",
        "all_day: bool = False",
    ],
}
STREAM = "stream: Annotated[int, msgspec.Meta(ge=0)]"
ARRAYS = {
    "chunk": [
        STREAM,
        "dtype: str",
        "channels: Annotated[int, msgspec.Meta(ge=0)]",
        "t: bytes",
        "v: bytes | list[str]",
        "raw_t: bytes | None",
    ],
    "gap": [STREAM, "lost: int"],
    "progress": [STREAM, "t: float"],
    "end": [STREAM],
    "tick": ["wall: float"],
    "notice": [
        "device: str",
        "level: Literal['info', 'warning', 'error']",
        "text: str",
        "code: str = ''",
        "withdraws: tuple[str, ...] = ()",
    ],
    "packets": ["device: str", "lines: bytes"],
    "mark": [STREAM, "kind: Literal['late', 'stalled', 'resumed', 'correction']", "value: float = 0.0"],
    "cost": ["algorithm: str", "compute_s: float", "calls: int", "failures: int", "code: str = ''"],
}


def layout(kind):
    return [str(field).replace("typing.", "") for field in inspect.signature(kind).parameters.values()]


def names(kind):
    return set(inspect.signature(kind).parameters)


@pytest.mark.parametrize("kind", MAPS)
def test_a_map_keeps_its_keys_types_and_defaults(kind):
    assert sorted(layout(kind)) == sorted(MAPS[kind])
    assert [name for name in names(kind) if f"`{name}`" not in MANUAL.read_text("utf-8")] == []


def test_a_record_keeps_its_tag_and_the_order_of_its_fields():
    kinds = [records.Chunk, *records.RECORD_TYPES.values()]
    assert {kind.__struct_config__.tag: layout(kind) for kind in kinds} == ARRAYS


def test_settings_and_the_run_share_the_header_without_a_clash():
    assert not names(Settings) & names(RunInfo)


def test_the_manifest_keeps_its_keys():
    assert names(Manifest) - names(RunInfo) == {
        *("format", "format_version", "software", "complete", "device", "reference", "devices"),
        *("clock", "files", "checksums", "result"),
    }
    assert names(Synchronisation) == {"synchronised", "note", "includes_beat_delay", "model"}
