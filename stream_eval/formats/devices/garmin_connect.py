"""Garmin Connect's JSON: the heart rates of a day, of a night, or of an activity."""

import re
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from stream_eval.events import Floats
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices import logged
from stream_eval.formats.files import File, Unrecognised
from stream_eval.signals import SIGNALS, Kind

DEVICE = "garmin"
HEART_PACE_MS = 120_000  # a night's stress, body battery and HRV look the same, but come every 3 or 5 min
_KEYS = re.compile(r'"(heartRateValues|sleepHeartRate|dailySleepDTO|directHeartRate|startGMT)"')


class _Sample(msgspec.Struct, gc=False):
    t: float = msgspec.field(name="startGMT")
    value: float | None = None


class _Pair(msgspec.Struct, array_like=True, gc=False):
    t: float
    value: float | None


class _Metric(msgspec.Struct, rename="camel"):
    key: str
    metrics_index: int


class _Row(msgspec.Struct):
    metrics: list[float | None]


class _Document(msgspec.Struct, rename="camel"):
    heart_rate_values: list[_Pair] | None = None
    sleep_heart_rate: list[_Sample] | None = None
    metric_descriptors: list[_Metric] = []
    activity_detail_metrics: list[_Row] = []


def read(file: File, context: Context) -> list[Reading] | None:
    if not (key := _KEYS.search(head := logged.json_head(file))):
        return None
    signal = "hr"
    pairs: Sequence[_Pair | _Sample]
    is_list = head.lstrip().startswith("[")
    if is_list and key[1] == "startGMT" and re.search(r'"startGMT"\s*:\s*"?\d{13}', head):
        pairs = logged.document(file, list[_Sample])
        signal = _signal_of_list(file, np.array([each.t for each in pairs]), context)
    elif is_list:
        pairs = [pair for each in logged.document(file, list[_Document]) for pair in _pairs(each)]
    else:
        pairs = _pairs(logged.document(file, _Document))
    t_ms = np.array([each.t for each in pairs], dtype=np.float64)
    values = np.array([each.value for each in pairs], dtype=np.float64)
    during = partial(logged.reading, file, DEVICE, {signal: (t_ms / 1000, values)}, context, all_day=True)
    if not (values > 0).any():
        raise Unrecognised(f"{file.name} is from Garmin Connect, but has no heart rates. Use the FIT file.")
    return during(None) if key[1] == "directHeartRate" else [logged.all_day(DEVICE, during)]


def _pairs(document: _Document) -> list[_Pair | _Sample]:
    pairs: list[_Pair | _Sample] = [*(document.heart_rate_values or ()), *(document.sleep_heart_rate or ())]
    index = {each.key: each.metrics_index for each in document.metric_descriptors}
    for row in document.activity_detail_metrics:
        cells = dict(enumerate(row.metrics))
        if t := cells.get(index.get("directTimestamp", -1)):
            pairs.append(_Pair(t, cells.get(index.get("directHeartRate", -1))))
    return pairs


def _signal_of_list(file: File, t_ms: Floats, context: Context) -> str:
    """A list that was cut out of a night's document no longer says what it is of."""
    if (told := context.named("value")) in SIGNALS and SIGNALS[told].kind is Kind.READING:
        return told
    named = re.search(r"(?i)heart|pulse(?!.?ox)|puls\b|bpm|(^|[^a-z])hr($|[^a-z])", file.path.stem)
    paced = len(t_ms) > 2 and np.median(np.diff(np.sort(t_ms))) == HEART_PACE_MS
    if told or not (named or paced):
        raise Unrecognised(
            f"{file.name} is a list from Garmin Connect that does not say what its values are. If they are "
            f"heart rates, give {file.answer('value', 'hr')}."
        )
    return "hr"
