"""Uploads, launches, view writes, exports, pickling and closes in any order, against a model."""

import copy
import pickle

import numpy as np
import probes
import pytest
from heap_validator import validate
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    invariant,
    rule,
    run_state_machine_as_test,
)
from shapes import Trace, assert_same
from support import ON_GPU, new_stream

import cunest as cn

SOURCE = """
using Traces = cunest::vector<Trace>;

__global__ void push(Traces& traces, int count) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= traces.size()) return;
    for (int k = 0; k < count; ++k) traces[i].peaks.push_back(traces[i].id + k);
}
__global__ void drop_last(Traces& traces) {
    if (!traces.empty()) traces.pop_back();
}
__global__ void take_peaks(Traces& to, Traces& from) {
    if (to.empty() || from.empty()) return;
    to[0].peaks = cunest::move(from[0].peaks);
}
"""

numbers = st.integers(-1000, 1000)
lengths = st.one_of(st.integers(0, 40), st.sampled_from([5000, 70_000]))
samples = lengths.map(lambda n: np.arange(n, dtype=np.float32))
traces = st.builds(Trace, numbers, samples, st.lists(numbers, max_size=9))
positions = st.integers(0, 100)


def read_export(export):
    if ON_GPU:
        return pytest.importorskip("cupy").from_dlpack(export)
    return np.from_dlpack(export)


class Pair:
    def __init__(self, nest, model):
        self.nest, self.model, self.view = nest, copy.deepcopy(model), nest.root

    def pick(self, position):
        i = position % len(self.model)
        return self.view[i], self.model[i]


class Machine(RuleBasedStateMachine):
    pairs = Bundle("pairs")

    def __init__(self, kernels, streams):
        super().__init__()
        self.kernels, self.streams = kernels, streams
        self.start, self.open, self.exports = cn.memory_in_use(), [], []
        cn.trim()
        self.committed, self.most_live = probes.committed_bytes(), 0

    def add(self, nest, model):
        self.open.append(Pair(nest, model))
        return self.open[-1]

    @rule(target=pairs, value=st.lists(traces, max_size=6), stream=st.integers(0, 2))
    def upload(self, value, stream):
        return self.add(cn.to_device(value, list[Trace], stream=self.streams[stream]), value)

    @rule(pair=pairs, count=st.sampled_from([1, 7, 300, 20_000]), stream=st.integers(0, 2))
    def push(self, pair, count, stream):
        self.kernels.push.forall(len(pair.model), self.streams[stream])(pair.nest, count)
        for trace in pair.model:
            trace.peaks += range(trace.id, trace.id + count)

    @rule(pair=pairs)
    def drop_last(self, pair):
        self.kernels.drop_last[1, 1](pair.nest)
        del pair.model[-1:]

    @rule(to=pairs, source=pairs)
    def move_between_nests(self, to, source):
        if to is not source:
            self.kernels.take_peaks[1, 1](to.nest, source.nest)
            if to.model and source.model:
                to.model[0].peaks, source.model[0].peaks = source.model[0].peaks, []

    @rule(
        pair=pairs,
        position=positions,
        new=traces,
        field=st.sampled_from(["id", "samples", "peaks"]),
    )
    def assign(self, pair, position, new, field):
        if pair.model:
            for target in pair.pick(position):
                setattr(target, field, copy.deepcopy(getattr(new, field)))

    @rule(pair=pairs, new=st.lists(traces, max_size=3))
    def extend(self, pair, new):
        pair.view.extend(new)
        pair.model.extend(copy.deepcopy(new))

    @rule(pair=pairs, position=positions, value=numbers)
    def append(self, pair, position, value):
        if pair.model:
            for target in pair.pick(position):
                target.peaks.append(value)

    @rule(pair=pairs, size=st.integers(0, 8))
    def resize(self, pair, size):
        pair.view.resize(size)
        del pair.model[size:]
        pair.model += [Trace(0, np.empty(0, np.float32)) for _ in range(size - len(pair.model))]

    @rule(pair=pairs)
    def flatten(self, pair):
        offsets, values = (read_export(part).tolist() for part in pair.view.flatten("peaks"))
        assert values == [peak for trace in pair.model for peak in trace.peaks]
        assert np.diff(offsets).tolist() == [len(trace.peaks) for trace in pair.model]

    @rule(target=pairs, pair=pairs)
    def clone(self, pair):
        return self.add(pickle.loads(pickle.dumps(pair.nest, 5)), pair.model)

    @rule(pair=pairs, nbytes=st.sampled_from([0, 1 << 20]))
    def reserve_and_trim(self, pair, nbytes):
        pair.nest.reserve(nbytes)
        cn.trim()

    @rule(pair=pairs, position=positions, new=traces, times=st.sampled_from([1, 60]))
    def replace(self, pair, position, new, times):
        if pair.model:
            for _ in range(times):
                pair.view[position % len(pair.model)] = new
            pair.model[position % len(pair.model)] = copy.deepcopy(new)

    @rule(pair=pairs, position=positions, value=numbers)
    def fill(self, pair, position, value):
        if pair.model:
            for target in pair.pick(position):
                target.samples[1:-1] = value

    @rule(pair=pairs, new=traces)
    def fail_an_edit(self, pair, new):
        with pytest.raises(cn.DataError):
            pair.view.extend([new, Trace(0, [], ["no number"])])

    @rule(target=pairs, pair=pairs)
    def copy_by_view(self, pair):
        return self.add(cn.to_device(pair.view), pair.model)

    @invariant()
    def agrees_and_is_bounded(self):
        for pair in self.open:
            self.compare(pair)
        live = sum(pair.nest.stats().live_bytes for pair in self.open)
        nests = len(self.open) + len(self.exports)
        # Kernels tie up a slab for each size and multiprocessor, and the pool grows in steps.
        self.most_live = max(self.most_live, 4 * live + nests * (4 << 20))
        assert probes.committed_bytes() - self.committed <= self.most_live + (20 << 20)

    def compare(self, pair):
        assert_same(pair.nest.to_host(), pair.model)
        assert pair.nest.leaks() == []
        validate(pair.nest)

    @rule(pair=consumes(pairs), position=positions)
    def export_and_close(self, pair, position):
        if pair.model:
            view, model = pair.pick(position)
            self.exports.append((read_export(view.samples), model.samples))
        pair.nest.close()
        self.open.remove(pair)

    def teardown(self):
        for pair in self.open:
            pair.nest.close()
        assert all(export.tolist() == expected.tolist() for export, expected in self.exports)
        self.exports.clear()
        assert cn.memory_in_use() == self.start


def test_any_mix_of_calls_matches_a_python_model(each_device):
    kernels, streams = cn.Module(SOURCE, types=[Trace]).kernels, [None, new_stream(), new_stream()]
    run_state_machine_as_test(
        lambda: Machine(kernels, streams),
        settings=settings(max_examples=25, stateful_step_count=30),
    )
