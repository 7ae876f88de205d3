"""What recording and packing cost, on simulated data in chunks as small as live ones.

    python benchmarks/run.py recording [SCALE]

Each load is written as fast as the recorder takes it. SCALE shortens the runs, for example 0.1.
"""

import sys
import tempfile
import time

import numpy as np

from stream_eval.datasets.open import open_recorded
from stream_eval.events import Chunk, Packets, Settings, Stream
from stream_eval.formats.emotibit.tags import LSL_TAGS
from stream_eval.recording.recorder import Recorder
from stream_eval.results import Result, RunInfo, StreamSummary

T0 = 1_750_000_000.0
EMOTIBIT = [(tag.stream("emotibit"), 1, 10) for tag in LSL_TAGS.values() if tag.rate_hz]


def amplifier(name, rate_hz, channels):
    return Stream(name, "eeg", rate_hz=rate_hz, stamps="arrival"), channels, 25


LOADS = {  # seconds; and each stream with its channels and its chunks a second
    "EmotiBit and Cyton": (3600, [*EMOTIBIT, amplifier("cyton", 250.0, 8)]),
    "64 channels at 10 kHz": (60, [*EMOTIBIT, amplifier("amplifier", 10_000.0, 64)]),
    "16 references": (300, [*EMOTIBIT, *(amplifier(f"ecg{n}", 250.0, 1) for n in range(16))]),
}


def one_second(streams, second, rng):
    events = []
    for stream, channels, pieces in streams:
        rows = int(stream.rate_hz)
        t = second + np.arange(rows) / rows + rng.uniform(0, 1e-3)
        v = rng.normal(5000, 300, (rows, channels)).astype(np.float32)
        whole = Chunk(stream, T0 + t, v if stream.signal == "eeg" else v.round().astype(float), t)
        for piece in range(pieces):
            events.append(part := whole[piece * rows // pieces : (piece + 1) * rows // pieces])
            if stream.device == "emotibit":
                values = ",".join(f"{value:.0f}" for value in part.v[:, 0].tolist())
                head = f"{second * 1000 + piece * 100},{len(events)},{len(part.t)},{stream.origin},1,100"
                events.append(Packets("emotibit", f"{head},{values}\n".encode()))
    return events


def values_in(events):
    return sum(event.v.size for event in events if isinstance(event, Chunk) and event.stream.signal == "eeg")


def measure(name, seconds, streams, folder):
    recorder, rng = Recorder(folder, Settings(), RunInfo(simulated=True)), np.random.default_rng(0)
    sent, making_s, start_s = 0, 0.0, time.process_time()
    for second in range(seconds):
        before_s = time.thread_time()
        events = one_second(streams, second, rng)
        sent += values_in(events)
        making_s += time.thread_time() - before_s
        recorder.write(events)
        while recorder.backlog_bytes > 32 << 20 and not recorder.error:
            time.sleep(0.01)
    recorder.close()
    share = (time.process_time() - start_s - making_s) / seconds
    journal_mb = (recorder.directory / "run.journal").stat().st_size / 1e6
    start, start_s = time.perf_counter(), time.process_time()
    zips = recorder.pack(
        Result(pairings=[], streams=[StreamSummary(device="emotibit", signal="ppg_ir")], notices=[])
    )
    pack_s, pack_cpu_s = time.perf_counter() - start, time.process_time() - start_s
    zips_mb = sum(path.stat().st_size for path in zips) / 1e6
    lost = sent - sum(values_in(open_recorded(path).feeds[0]()) for path in zips)
    print(
        f"{name}, {seconds} s: recording takes {share:.1%} of a core, journal {journal_mb:.0f} MB; packing "
        f"{pack_s:.1f} s ({pack_cpu_s:.1f} s of CPU), zips {zips_mb:.0f} MB; "
        f"{lost} values lost"
    )


if __name__ == "__main__":
    for name, (seconds, streams) in LOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(name, round(seconds * float(sys.argv[1] if sys.argv[1:] else 1)), streams, folder)
