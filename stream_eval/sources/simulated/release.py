"""A simulated run as the files that the real programs would have saved."""

import json
import zipfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.formats.emotibit.write import Encoder, Timekeeping
from stream_eval.sources.simulated.cyton import NOMINAL_HZ, CytonRows
from stream_eval.sources.simulated.scenario import DEVICE, REFERENCE, Truth

RAILED_UV = -187500.02  # what an input with nothing on it reads
SKIN_COLUMNS = {"eda": "EDA (uS)", "temperature": "Temperature (degC)"}
MEMBER_DATE = (2025, 1, 1, 0, 0, 0)  # fixed, so that a scenario always gives the same bytes
ABOUT = """SIMULATED DATA. No person and no device was recorded.

stream-eval's simulator made these files. The EmotiBit's time syncs are in UTC.

{scenario}
"""


def write(
    path: Path, device: Sequence[Chunk], reference: Sequence[Chunk], rows: CytonRows, truth: Truth
) -> None:
    scenario = truth.scenario
    timekeeping = Timekeeping(
        scenario.counter_error, scenario.first_sync_s, scenario.sync_every, scenario.sync_delay_s
    )
    encoder = Encoder(timekeeping=timekeeping)
    for chunk in device:
        encoder.push(chunk)
    members: dict[str, str | bytes] = {
        "SIMULATED.md": ABOUT.format(scenario=scenario),
        f"{DEVICE}-data/EmotiBit.csv": b"".join(batch.lines for batch in encoder.flush()),
        f"{REFERENCE}-data/{REFERENCE}.txt": _openbci_text(rows),
    }
    for chunk in device:
        if chunk.stream.signal == "labels":
            table = pl.DataFrame({"timestamp": chunk.t, "label": chunk.v[:, 0].tolist()})
            members[f"{DEVICE}-data/activity.csv"] = table.write_csv(float_precision=3)
            members[f"{REFERENCE}-data/posture_annotations.json"] = _annotations(truth)
    for chunk in reference:
        if column := SKIN_COLUMNS.get(chunk.stream.signal):
            table = pl.DataFrame({"timestamp": chunk.t, column: chunk.v[:, 0]})
            members[f"{REFERENCE}-data/{chunk.stream.signal}.csv"] = table.write_csv(float_precision=4)
    try:
        with zipfile.ZipFile(path, "x") as archive:
            for name, content in members.items():
                member = zipfile.ZipInfo(name, MEMBER_DATE)
                member.external_attr = 0o644 << 16
                archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def _openbci_text(rows: CytonRows) -> str:
    """The rows are written as version 5 of the OpenBCI GUI does. Only channel 0 has electrodes."""
    stamp = pl.Series(np.round(rows.t * 1e6).astype(np.int64)).cast(pl.Datetime("us"))
    columns: list[tuple[str, pl.Series | pl.Expr]] = [
        ("Sample Index", pl.Series(rows.index % 256.0)),
        ("EXG Channel 0", pl.Series(rows.ecg_uv)),
        *((f"EXG Channel {i}", pl.lit(RAILED_UV)) for i in range(1, 8)),
        *((f"Accel Channel {i}", pl.Series(rows.acc_g[:, i])) for i in range(3)),
        ("Other", pl.lit(192.0)),
        *[("Other", pl.lit(0.0))] * 6,
        *((f"Analog Channel {i}", pl.lit(0.0)) for i in range(3)),
        ("Timestamp", pl.Series(rows.t.round(6))),
        ("Other", pl.lit(0.0)),
        ("Timestamp (Formatted)", stamp.dt.to_string("%Y-%m-%d %H:%M:%S%.3f")),
    ]
    table = pl.select(values.alias(str(place)) for place, (_, values) in enumerate(columns))
    return (
        f"%OpenBCI Raw EXG Data\n%Number of channels = 8\n%Sample Rate = {NOMINAL_HZ:g} Hz\n"
        "%Board = OpenBCI_GUI$BoardCytonSerial\n"
        + ", ".join(name for name, _ in columns)
        + "\n"
        + table.write_csv(include_header=False).replace(",", ", ")
    )


def _annotations(truth: Truth) -> str:
    """The postures are written in Unix seconds on the reference's clock."""
    edges = truth.labels().t.round(3).tolist()
    states = [
        {"label": label, "start_time": start, "end_time": end}
        for (_, label), (start, end) in zip(truth.postures, pairwise(edges), strict=True)
    ]
    return json.dumps({"description": "Simulated postures", "states": states}, indent=1)
