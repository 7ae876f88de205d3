"""Whatever a device's file holds, reading it gives a result or an InputError."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.errors import InputError
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES
from tests.formats.devices import exports
from tests.formats.reading import T0, lines, read, saved

PIECES = [b"", b",", b"\t", b"\n", b'"', b"<", b"\x00", b"\xff\xff", b"nan", b"-", b"0", b"1e308", b"9" * 30]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=4)),
    max_size=4,
)
SIDECAR = json.dumps({"SamplingFrequency": 50, "StartTime": -2, "Columns": ["cardiac", "eda"]})
PHYSIO = {"sub-1_physio.json": SIDECAR, "sub-1_physio.tsv": "1.5\t4\n2.5\t4\n"}
SHIMMER = {
    "Timestamp_Unix_CAL": ("ms", T0 * 1000 + np.arange(4)),
    "GSR_Skin_Conductance_CAL": ("uS", [4] * 4),
}
POINTS = {"dataset": [{"time": "10:00:00", "value": 60}]}
SAMPLES = {
    "ACC.csv": f"{T0}, {T0}, {T0}\n32, 32, 32\n0,-32,64\n16,-32,64\n",
    "IBI.csv": f"{T0}, IBI\n1.5,0.75\n2.25,0.75\n",
    "tags.csv": f"{T0}\n{T0 + 9}\n",
    "shimmer.csv": exports.shimmer(SHIMMER),
    "plux.txt": exports.opensignals(
        [exports.board(["ECG", "TEMP"], "biosignalsplux")], [(i, 0, 500, 30_000) for i in range(5)]
    ),
    "biopac.txt": exports.biopac_text(
        [("ECG", "mV")], [(0.5,)] * 4, above="Recording on: 2025-03-15 10:00:00\n"
    ),
    "a.acq": exports.acq([("ECG", "mV", 1, range(8)), ("EDA", "uS", 2, range(4))]),
    "ECG-2025_03_15-00_53_20.csv": lines("Timestamp,Sample", [(T0 + i / 200, i) for i in range(5)]),
    "HR-2025_03_15-00_53_20.csv": "Average,RRData\n70.5,800\n70.6,900\n",
    "a.fit": exports.fit(exports.activity(np.arange(8) * 0.8, np.ones(8, bool), 7)),
    "garmin.json": json.dumps({"heartRateValues": [[T0 * 1000, 60], [T0 * 1000 + 120_000, 61]]}),
    "pulse.json": json.dumps([{"startGMT": int(T0) * 1000, "value": 60}]),
    "heart_rate-2025-03-15.json": exports.fitbit([T0, T0 + 5]),
    "api.json": json.dumps(
        {"activities-heart": [{"dateTime": "2025-03-15"}], "activities-heart-intraday": POINTS}
    ),
    "export.xml": exports.apple_health(exports.records([T0, T0 + 5])),
    **PHYSIO,
}


def check(folder, name, edits):
    content = bytearray(SAMPLES[name] if isinstance(SAMPLES[name], bytes) else SAMPLES[name].encode())
    for where, length, piece in edits:
        at = int(where * len(content))
        # A binary file that changes in length is damaged from there on, which tries little.
        content[at : at + (len(piece) if isinstance(SAMPLES[name], bytes) else length)] = piece
    for other in PHYSIO if name in PHYSIO else ():
        saved(folder, PHYSIO[other], other)
    saved(folder, bytes(content), name)
    with contextlib.suppress(InputError) if edits else contextlib.nullcontext():
        assert read(folder).streams or edits


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=EDITS)
def test_damaged_files(tmp_path_factory, name, edits):
    check(tmp_path_factory.mktemp("damaged"), name, edits)


WIDE = exports.opensignals([exports.board(["RAW"] * 2000)], [(0, 1)])
MONTHS = json.dumps({"heartRateValues": [[(T0 + 86_400 * i) * 1000, 60] for i in range(200)]})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.fit", b"nonsense" * 9, "not a readable FIT"),
        ("a.fit", bytes(MAX_DOCUMENT_BYTES + 1), "over 32 MiB"),
        ("a.acq", b"nonsense" * 9, "not a readable Biopac"),
        ("a.acq", SAMPLES["a.acq"][:-100], "cut short"),
        ("a.acq", exports.acq([("ECG", "mV", 32_749, [1]), ("EDA", "uS", 32_719, [1])]), "never writes"),
        ("a.txt", SAMPLES["biopac.txt"].replace("5 msec", "0 msec"), "0 Hz"),
        ("a.txt", WIDE, "over 1,024"),
        ("a.json", MONTHS, "spans over"),
        ("a.json", '{"heartRateValues": ' + "[" * 100, "nested"),
        ("a.xml", SAMPLES["export.xml"][:-30], "cut short"),
        ("a.xml", "<HealthData><Record " + "a" * 300_000, "over 131,072 bytes in a tag"),
        ("a.xml", exports.apple_health(""), "no heart rates"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(saved(tmp_path, content, name))
