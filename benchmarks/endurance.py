"""A simulated live run of a day over bad links, as fast as it can be scored and recorded.

An EmotiBit's raw packets and a Cyton's JSON messages go through the reader that MQTT and UDP use, the
engine, the evaluator and the recorder. Only the sockets and the wall clock are simulated.
"""

import argparse
import heapq
import itertools
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_eval.datasets.open import open_recorded
from stream_eval.engine import Engine, run_loop
from stream_eval.events import Chunk, Settings, Tick
from stream_eval.formats.emotibit.tags import TAGS
from stream_eval.formats.emotibit.write import Encoder
from stream_eval.formats.messages.reader import Message, MessageReader
from stream_eval.formats.messages.shapes import MessageLayout, Writer
from stream_eval.recording.manifest import read_result
from stream_eval.recording.recorder import Recorder
from stream_eval.results import RunInfo
from stream_eval.sources.simulated import Scenario, simulate
from stream_eval.sources.simulated.scenario import DEVICE, REFERENCE

FAULT_SHARE = 0.005  # of messages are lost, as many come twice, and as many are overtaken
OVERTAKEN_S = 0.25
STALL_S, OUTAGE_S = 8, 30  # longer than the wait for late data, and than the decoder's for a dropout
FAULTS_AT = {DEVICE: (0.15, 0.3), REFERENCE: (0.5, 0.65)}  # each hour's stall and outage, as shares of it
CALM_S = 5  # at both ends, since nothing can show a loss before the first message or after the last
MESSAGES_A_SECOND = 10
COUNT_ERROR = 0.02  # losses are estimated, from a gap's length or from the mean size of a message
WRONG_CLOCK_S = 0.1
BLOCK_S = 60  # encoded at a time


class Account(NamedTuple):
    """The samples of one stream."""

    sent: int
    dropped: int
    """By the link."""
    recorded: int
    counted_lost: int
    regular: bool
    """Nothing shows that a packet of an irregular stream, such as a heartbeat's, is missing."""

    @property
    def unaccounted(self):
        return self.sent - self.recorded - self.counted_lost

    @property
    def balances(self):
        """A packet that comes too late to be put in order is left out, and counts as lost too."""
        expected = 0 if self.regular else self.dropped
        return (
            self.recorded <= self.sent - self.dropped
            and abs(self.unaccounted - expected) <= COUNT_ERROR * self.dropped
        )


class Link:
    def __init__(self, device, scenario, hour_s):
        self.dropped = Counter()
        self._device, self._scenario, self._hour_s = device, scenario, hour_s
        self._chance, self._in_flight = random.Random(device), []

    def send(self, due, payload):
        elapsed_s = due - self._scenario.start
        stalled_s, out_s = (elapsed_s % self._hour_s - at * self._hour_s for at in FAULTS_AT[self._device])
        calm = not CALM_S < elapsed_s < self._scenario.duration_s - CALM_S
        fault = None if calm else int(self._chance.random() / FAULT_SHARE)
        if fault == 0 or 0 <= out_s < OUTAGE_S:
            self._drop(payload)
            return
        arrival = due + (STALL_S - stalled_s if 0 <= stalled_s < STALL_S else 0)
        for delay_s in {1: (0, OVERTAKEN_S), 2: (OVERTAKEN_S,)}.get(fault, (0,)):
            heapq.heappush(self._in_flight, (round(arrival + delay_s, 3), due, payload))

    def arrived(self, wall):
        messages = []
        while self._in_flight and self._in_flight[0][0] <= wall:
            arrival, _, payload = heapq.heappop(self._in_flight)
            messages.append(Message(arrival, self._device, payload))
        return messages

    def _drop(self, payload):
        if self._device == REFERENCE:
            message = json.loads(payload)
            self.dropped[f"{REFERENCE}/{message['signal']}"] += len(message["t"])
            return
        for _, _, length, code, *_ in (line.split(",") for line in payload.decode().splitlines()):
            if code in TAGS:
                self.dropped[TAGS[code].stream(DEVICE).name] += int(length)


def between(whole, edges):
    return [whole[first:end] for first, end in itertools.pairwise(whole.t.searchsorted(edges))]


def emotibit_messages(simulation, reboot_s):
    scenario = simulation.truth.scenario
    for on_s, off_s in ((0, reboot_s), (reboot_s, scenario.duration_s + 1)):
        encoder, edges = Encoder(uptime_s=20), scenario.start + np.r_[on_s:off_s:BLOCK_S, off_s]
        for until, *blocks in zip(edges[1:], *(between(w, edges) for w in simulation.device), strict=True):
            for block in blocks:
                encoder.push(block)
            yield from ((batch.due, batch.lines) for batch in encoder.drain(until - 1))
        yield from ((batch.due, batch.lines) for batch in encoder.flush())


def cyton_messages(simulation):
    scenario, writer = simulation.truth.scenario, Writer()
    for second in range(-1, int(scenario.duration_s) + 1):
        dues = scenario.start + second + np.arange(MESSAGES_A_SECOND + 1) / MESSAGES_A_SECOND
        edges = dues + simulation.truth.offset_s(dues)
        for due, *blocks in zip(dues[1:], *(between(w, edges) for w in simulation.reference), strict=True):
            yield from ((float(due), message) for block in blocks for message in writer.messages(block))


def send(pipe, scenario, hour_s):
    """In a process of its own, so that its time and memory are not measured."""
    simulation = simulate(scenario)
    # Halfway through the run, near the end of an outage.
    reboot_s = (scenario.duration_s / hour_s // 2 + FAULTS_AT[DEVICE][1]) * hour_s + OUTAGE_S - 1
    senders = {DEVICE: emotibit_messages(simulation, reboot_s), REFERENCE: cyton_messages(simulation)}
    links = {device: Link(device, scenario, hour_s) for device in senders}
    for wall in (scenario.start + np.arange(1, scenario.duration_s + 3)).tolist():
        for device, messages in senders.items():
            for due, payload in messages:
                links[device].send(due, payload)
                if due > wall:
                    break
        pipe.send((wall, {device: link.arrived(wall) for device, link in links.items()}))
    pipe.send(None)
    dropped = sum((link.dropped for link in links.values()), Counter())
    wholes = (*simulation.device, *simulation.reference)
    pipe.send({whole.stream: (len(whole.t), dropped[whole.stream.name]) for whole in wholes})


class Arrivals:
    """A source that gives a second's messages and then a tick."""

    def __init__(self, pipe, hour_s, hourly):
        self._pipe, self._hour_s, self._hourly = pipe, hour_s, hourly
        self._readers = {
            device: MessageReader(device, None, MessageLayout()) for device in (DEVICE, REFERENCE)
        }

    async def events(self):
        for second, (wall, arrived) in enumerate(iter(self._pipe.recv, None), start=1):
            for device, messages in arrived.items():
                yield self._readers[device].feed(messages)
            yield [Tick(wall)]
            if second % self._hour_s == 0:
                self._hourly()

    def flush(self):
        return [event for reader in self._readers.values() for event in reader.flush()]


def endure(folder, hours, hour_s=3600, hourly=lambda: None):
    """Returns the scenario, the result in the packed zip, and each stream's account by name."""
    scenario = Scenario(duration_s=hours * hour_s, labels=False, skin_reference=True)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    sender = context.Process(target=send, args=(theirs, scenario, hour_s), daemon=True)
    sender.start()
    theirs.close()
    recorder = Recorder(folder, Settings(), RunInfo(simulated=True))
    result = run_loop(Engine(Settings(), [Arrivals(ours, hour_s, hourly)], recorder=recorder).run())
    sent = ours.recv()
    sender.join()
    [path] = recorder.pack(result)

    result, recorded = read_result(path), Counter()
    for event in open_recorded(path).feeds[0]():
        if isinstance(event, Chunk):
            recorded[event.stream.name] += len(event.t)
    lost = {(each.device, each.signal, each.part): each.lost for each in result.streams}
    accounts = {
        s.name: Account(*counts, recorded[s.name], lost.get((s.device, s.signal, s.part), 0), s.rate_hz > 0)
        for s, counts in sent.items()
    }
    return scenario, result, accounts


def main():
    import psutil

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24)
    hours, used = parser.parse_args().hours, [time.process_time()]

    def hourly():
        used.append(time.process_time())
        memory = psutil.Process().memory_info()
        print(
            f"hour {len(used) - 1:2}: {used[-1] - used[-2]:.1f} s of CPU, {memory.rss / 1e6:.0f} MB, "
            f"{(memory.rss - memory.shared) / 1e6:.0f} MB without mapped files"
        )

    with tempfile.TemporaryDirectory() as folder:
        scenario, result, accounts = endure(folder, hours, hourly=hourly)
    print(f"final scores, packing and reading back: {time.process_time() - used[-1]:.0f} s of CPU")
    print(f"{'stream':32}" + "".join(f"{title:>14}" for title in (*Account._fields[:4], "unaccounted")))
    for name, each in accounts.items():
        print(f"{name:32}" + "".join(f"{count:14,}" for count in (*each[:4], each.unaccounted)))
    [pairing] = result.pairings
    t, offset_s = np.array(pairing.alignment.model).T
    error_s = np.abs(offset_s - scenario.offset_after(t - scenario.start)).max()
    print(f"clock within {error_s * 1000:.0f} ms of the truth; {pairing.scores['hr'].coverage:.1%} scored")
    return error_s < WRONG_CLOCK_S and all(each.balances for each in accounts.values())


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
