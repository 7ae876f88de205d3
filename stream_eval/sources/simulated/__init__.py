"""A seeded experiment whose truth is known, as streams or as the files that real programs would save."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from stream_eval.datasets.dataset import Dataset
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Floats, Gap, Stream, chunk
from stream_eval.formats.emotibit.tags import TAGS, TEXT_TAGS
from stream_eval.formats.emotibit.write import BATCH_MS, Encoder, Timekeeping
from stream_eval.results import RunInfo
from stream_eval.sources.simulated import cyton, emotibit
from stream_eval.sources.simulated.person import Person, Skin, live, skin_of
from stream_eval.sources.simulated.scenario import DEVICE, REFERENCE, Responses, Scenario, Truth

__all__ = ["Responses", "Scenario", "Simulation", "Truth", "simulate"]

INFO = RunInfo(dataset="simulated", procedure="simulated-sit-stand", version="1.0.0", simulated=True)
BLOCK_S = 60.0  # a feed gives chunks of this length
STANDARD_GRAVITY = 9.80665
PREDICTION_LAG_S, PREDICTION_ERRORS = 1.0, 0.06  # the classifier is this late, and wrong this often
OXIMETER_EVERY_S, OXIMETER_LAG_S = 2.0, 3.0

RAILED_UV = -187500.02  # an input with nothing on it reads this
SKIN_COLUMNS = {"eda": "EDA (uS)", "temperature": "Temperature (degC)"}
MEMBER_DATE = (2025, 1, 1, 0, 0, 0)  # the date is fixed, so that a scenario always gives the same bytes
ABOUT = """SIMULATED DATA. No person and no device was recorded.

stream-eval's simulator made these files. The EmotiBit's time syncs are in UTC.

{scenario}
"""


@dataclass(frozen=True, slots=True, eq=False)
class Simulation:
    truth: Truth
    device: tuple[Chunk, ...]
    """Each of the EmotiBit's streams is one whole chunk."""
    reference: tuple[Chunk, ...]
    _gaps: tuple[Gap, ...]
    _rows: cyton.CytonRows

    def dataset(self) -> Dataset:
        """The dataset comes straight from the arrays, with no packets in between."""
        blocks = int(np.ceil(self.truth.scenario.duration_s / BLOCK_S))
        done = [0, 0]

        def feed(side: int, chunks: tuple[Chunk, ...], gaps: tuple[Gap, ...]) -> Iterator[Event]:
            start = min((whole.t[0] for whole in chunks if len(whole.t)), default=0.0)
            edges = [-np.inf, *(start + BLOCK_S * np.arange(1, blocks)), np.inf]
            cuts = [np.maximum.accumulate(whole.t).searchsorted(edges) for whole in chunks]
            for block in range(blocks):
                done[side] = block + 1
                yield from (
                    whole[cut[block] : cut[block + 1]] for whole, cut in zip(chunks, cuts, strict=True)
                )
            yield from gaps

        feeds = (partial(feed, 0, self.device, self._gaps), partial(feed, 1, self.reference, ()))
        return Dataset(DEVICE, (REFERENCE,), feeds, lambda: sum(done) / (2 * blocks), INFO, (), REFERENCE)

    def write(self, zip_path: Path | str) -> None:
        """Writes the run as a release zip. An existing file is never replaced."""
        scenario = self.truth.scenario
        timekeeping = Timekeeping(
            scenario.counter_error, scenario.first_sync_s, scenario.sync_every, scenario.sync_delay_s
        )
        encoder = Encoder(timekeeping=timekeeping)
        for each in self.device:
            encoder.push(each)
        members: dict[str, str | bytes] = {
            "SIMULATED.md": ABOUT.format(scenario=scenario),
            f"{DEVICE}-data/EmotiBit.csv": b"".join(batch.lines for batch in encoder.flush()),
            f"{REFERENCE}-data/{REFERENCE}.txt": _openbci_text(self._rows),
        }
        for each in self.device:
            if each.stream.signal == "labels":
                table = pl.DataFrame({"timestamp": each.t, "label": each.v[:, 0].tolist()})
                members[f"{DEVICE}-data/activity.csv"] = table.write_csv(float_precision=3)
                members[f"{REFERENCE}-data/posture_annotations.json"] = _annotations(self.truth)
        for each in self.reference:
            if column := SKIN_COLUMNS.get(each.stream.signal):
                table = pl.DataFrame({"timestamp": each.t, column: each.v[:, 0]})
                members[f"{REFERENCE}-data/{each.stream.signal}.csv"] = table.write_csv(float_precision=4)
        try:
            with zipfile.ZipFile(zip_path, "x") as archive:
                for name, content in members.items():
                    member = zipfile.ZipInfo(name, MEMBER_DATE)
                    member.external_attr = 0o644 << 16
                    archive.writestr(member, content, zipfile.ZIP_DEFLATED)
        except OSError as error:
            raise InputError(f"Cannot write {zip_path}: {error.strerror}. Choose another path.") from error


def simulate(scenario: Scenario | None = None) -> Simulation:
    scenario = scenario or Scenario()
    # Each part has a generator, so that turning one part off leaves the others as they were.
    generators = np.random.default_rng(scenario.seed).spawn(9)
    body, optics, motion, electrodes, link, labels, board, glands, laboratory = generators
    person = live(scenario, body)
    skin = skin_of(scenario, person, glands)
    ppg = emotibit.ppg(scenario, person, optics)
    beats = emotibit.heart_rate(*ppg["PI"])
    series: emotibit.Series = {}
    if scenario.pulse:
        series |= ppg
    if scenario.beats:
        series |= beats
    if scenario.motion:
        series |= emotibit.motion(scenario, person, motion)
    if scenario.other_sensors:
        series |= emotibit.skin_sensors(scenario, person, skin, electrodes)
        series |= emotibit.skin_responses(*series["EA"])
    device, gaps = _transmit(scenario, series, link)
    if scenario.oximeter:
        device.append(_oximeter(scenario, person))
    if scenario.labels:
        device.append(_predictions(scenario, person, labels))
    truth = _truth(scenario, person, skin, beats["BI"][0])
    rows = cyton.record(scenario, person, board)
    reference = _reference(truth, rows)
    if scenario.skin_reference:
        reference += cyton.skin_sensors(scenario, person, skin, laboratory)
    return Simulation(truth, tuple(device), tuple(reference), tuple(gaps), rows)


def _transmit(
    scenario: Scenario, series: emotibit.Series, rng: np.random.Generator
) -> tuple[list[Chunk], list[Gap]]:
    arrives = rng.random(int(scenario.duration_s * 1000 / BATCH_MS) + 2) >= scenario.device_loss
    chunks, gaps = [], []
    for code, (t, values) in series.items():
        stream = TAGS[code].stream(DEVICE)
        kept = np.flatnonzero(arrives[np.ceil(t * 1000 / BATCH_MS).astype(int)])
        chunks.append(chunk(stream, scenario.start + t[kept], values[kept]))
        if stream.rate_hz and (lost := int((np.diff(kept) - 1).sum())):
            gaps.append(Gap(stream, lost))
    return chunks, gaps


def _oximeter(scenario: Scenario, person: Person) -> Chunk:
    t = np.arange(OXIMETER_EVERY_S, scenario.duration_s, OXIMETER_EVERY_S, dtype=np.float64)
    readings = [f"{spo2:.0f}" for spo2 in person.at(t - OXIMETER_LAG_S, person.spo2)]
    return chunk(TEXT_TAGS["UN"].stream(DEVICE), scenario.start + t, readings)


def _predictions(scenario: Scenario, person: Person, rng: np.random.Generator) -> Chunk:
    """A classifier answers once a second, a little late, and now and then wrong."""
    t = np.arange(0.5, scenario.duration_s)
    changes, held = (np.array(column) for column in zip(*person.postures, strict=True))
    seen = held[changes[1:].searchsorted(t - PREDICTION_LAG_S)]
    mistaken = np.where(seen == "stand", "sit", "stand")
    predicted = np.where(rng.random(len(t)) < PREDICTION_ERRORS, mistaken, seen)
    return chunk(Stream(DEVICE, "labels"), scenario.start + t, predicted.tolist())


def _truth(scenario: Scenario, person: Person, skin: Skin, reported: Floats) -> Truth:
    delays = reported - person.beats[person.pulses.searchsorted(reported) - 1]
    inside = (person.beats >= 0) & (person.beats < scenario.duration_s)
    return Truth(
        scenario,
        beats=scenario.start + person.beats[inside],
        pulses=scenario.start + person.pulses[inside],
        reported_delay_s=float(np.median(delays)) if len(reported) else np.nan,
        taps=scenario.start + person.taps,
        postures=tuple((scenario.start + at, label) for at, label in person.postures),
        spo2_t=scenario.start + person.t,
        spo2=person.spo2,
        premature=person.premature[inside],
        steps=scenario.start + person.steps,
        responses=skin.reference.responses.shifted(scenario.start),
        device_responses=skin.device.responses.shifted(scenario.start),
        temperature_t=scenario.start + person.t,
        temperature_c=skin.temperature_c,
    )


def _reference(truth: Truth, rows: cyton.CytonRows) -> list[Chunk]:
    scenario = truth.scenario
    stream = partial(
        Stream, REFERENCE, stamps="arrival" if scenario.jitter_s or scenario.burst > 1 else "sample"
    )
    fresh = rows.index % cyton.ACC_EVERY == 0
    acc = stream("acc", channels=("x", "y", "z"), unit="m/s^2", rate_hz=cyton.NOMINAL_HZ / cyton.ACC_EVERY)
    chunks = [
        chunk(stream("ecg", unit="uV", rate_hz=cyton.NOMINAL_HZ), rows.t, rows.ecg_uv),
        chunk(acc, rows.t[fresh], rows.acc_g[fresh] * STANDARD_GRAVITY),
    ]
    if scenario.labels:
        chunks.append(truth.labels())
    return chunks


def _openbci_text(rows: cyton.CytonRows) -> str:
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
        f"%OpenBCI Raw EXG Data\n%Number of channels = 8\n%Sample Rate = {cyton.NOMINAL_HZ:g} Hz\n"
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
