"""Runs the stages of a plan, each as far as its inputs have come, and keeps what they give."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from stream_eval.algorithms.registry import StageSpec
from stream_eval.evaluator.channel import Channel
from stream_eval.evaluator.offers import Node
from stream_eval.streams.series import RecentSeries, Samples, Series, Spill

MAX_PUSH_S = 600.0  # a stage that starts late catches up in pieces, which bounds its memory
SHOWN_S = 10.0  # this much of a fast waveform is kept for the dashboard


class Reader:
    """One stage's place in one series."""

    def __init__(self, series: Series, channels: Sequence[Channel]) -> None:
        self.series, self._channels = series, channels
        self._read = series.forgotten

    @property
    def stalled(self) -> bool:
        return any(channel.stalled for channel in self._channels)

    def next_t(self) -> float:
        index = max(0, self._read - self.series.forgotten)
        return self.series.t.item(index) if index < len(self.series.t) else math.inf

    def take(self, until: float) -> Samples:
        series = self.series
        rows = slice(max(0, self._read - series.forgotten), int(series.t.searchsorted(until, "right")))
        self._read = max(self._read, series.forgotten + rows.stop)
        return Samples(series.t[rows], series.v[rows])


class _Running:
    def __init__(self, spec: StageSpec, inputs: Mapping[str, Sequence[Reader]], spill: Spill | None) -> None:
        self._stage, self._inputs = spec.make(), inputs
        self.readers = [reader for parts in inputs.values() for reader in parts]
        self._optional = [reader for name in spec.optional for reader in inputs.get(name, ())]
        self.outputs = {name: Series(spill) for name in spec.outputs}
        for series in self.outputs.values():
            series.lookahead_s = self._stage.lookahead_s + max(r.series.lookahead_s for r in self.readers)
            series.rebuilt, series.holes = self.readers[0].series.rebuilt, self.readers[0].series.holes
        self._until = -math.inf

    def advance(self) -> None:
        # A stage goes on without an optional input that has fallen silent.
        until = min(r.series.frontier for r in self.readers if not (r in self._optional and r.stalled))
        if until <= self._until:
            return
        while (first := min(reader.next_t() for reader in self.readers)) + MAX_PUSH_S < until:
            self._push(first + MAX_PUSH_S)
        if until < math.inf:
            self._push(until)
        else:
            self._keep(self._stage.flush())
            self._until = until
        for series in self.outputs.values():
            series.frontier = max(series.frontier, self._stage.frontier if until < math.inf else until)

    def _push(self, until: float) -> None:
        inputs = {}
        for name, readers in self._inputs.items():
            t, v = _joined([reader.take(until) for reader in readers])
            too_late = int(t.searchsorted(self._until))
            inputs[name] = Samples(t[too_late:], v[too_late:])
        self._until = max(self._until, until)
        self._keep(self._stage.push(inputs, self._until))

    def _keep(self, outputs: Mapping[str, Samples]) -> None:
        for name, series in self.outputs.items():
            if name in outputs:
                series.extend(*outputs[name])


def _joined(parts: list[Samples]) -> Samples:
    """Puts parts that lie on one grid side by side, at the times that they all have."""
    if len(parts) == 1:
        return parts[0]
    t = reduce(np.intersect1d, [part.t for part in parts])
    if not len(t):
        return Samples(t, np.empty((0, len(parts))))
    return Samples(t, np.column_stack([part.v[part.t.searchsorted(t)] for part in parts]))


class Stages:
    def __init__(self, channels: Mapping[str, Channel], spill: Spill | None) -> None:
        self._channels, self._spill = channels, spill
        self._known: dict[object, _Running] = {}
        self._planned: dict[str, dict[object, _Running]] = {}
        self._awake: set[str] = set()

    def run(self, nodes: Iterable[Node]) -> None:
        """Works for these nodes from now on. A stage that drops out is kept, in case it comes back."""
        self._planned = {}
        for node in nodes:
            self._start(node)
        self._awake.update(self._planned)

    def adopt(self, finished: "Stages", device: str) -> None:
        """Takes over the stages that have been run to their end on one device's streams."""
        self._known |= finished._planned.get(device, {})

    def _start(self, node: Node) -> None:
        use, planned = (node.spec, node.inputs), self._planned.setdefault(node.stream.device, {})
        if node.spec is None or use in planned:
            return
        for _, parts in node.inputs:
            for part in parts:
                self._start(part)
        if use not in self._known:
            inputs = {name: [self._reader(part) for part in parts] for name, parts in node.inputs}
            self._known[use] = _Running(node.spec, inputs, self._spill)
        planned[use] = self._known[use]  # after its inputs, so that one pass brings all up to date

    def _reader(self, node: Node) -> Reader:
        return Reader(self.series(node), [self._channels[stream.name] for stream in node.streams()])

    def series(self, node: Node) -> Series:
        if node.spec is None:
            return self._channels[node.stream.name].series
        return self._known[node.spec, node.inputs].outputs[node.signal]

    def wake(self, device: str) -> None:
        """Notes that one of this device's streams has moved on."""
        self._awake.add(device)

    def advance(self) -> None:
        awake, self._awake = self._awake, set()
        for device in awake:
            running = self._planned.get(device, {}).values()
            for stage in running:
                stage.advance()
            unread: dict[RecentSeries, float] = {}
            for reader in (reader for stage in running for reader in stage.readers):
                if isinstance(series := reader.series, RecentSeries) and len(series.t):
                    unread[series] = min(unread.get(series, series.t.item(-1) - SHOWN_S), reader.next_t())
            for series, needed in unread.items():
                series.forget(needed)
