"""Random types and values, and random graphs, survive a round trip and a pickle."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Annotated

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.typing import NDArray
from shapes import Colour, Graph, Vertex, assert_same
from support import dump

import cunest as cn
from cunest.interop import image

QUICK = settings(max_examples=120)
DTYPES = [np.dtype(code) for code in "?bhilBHILefd"]
NUMBERS = itertools.count()


def scalar(dtype):
    return dtype.type, arrays.from_dtype(dtype).map(lambda value: value.item())


def array(dtype, ndim):
    shapes = arrays.array_shapes(min_dims=ndim, max_dims=ndim, min_side=0, max_side=4)
    return Annotated[NDArray[dtype.type], cn.ndim(ndim)], arrays.arrays(dtype, shapes)


def sequence(kind, inner):
    return kind[inner[0]], st.lists(inner[1], max_size=4)


def fixed(inner, length):
    return tuple[(inner[0],) * length], st.tuples(*[inner[1]] * length)


def record(fields, slots, optional):
    named = [(f"field{i}", annotation) for i, (annotation, _) in enumerate(fields)]
    cls = dataclasses.make_dataclass(f"Record{next(NUMBERS)}", named, slots=slots)
    values = st.builds(cls, *(values for _, values in fields))
    return (cls | None, st.none() | values) if optional else (cls, values)


TYPES = st.recursive(
    st.builds(scalar, st.sampled_from(DTYPES))
    | st.builds(array, st.sampled_from(DTYPES), st.integers(1, 3))
    | st.sampled_from([(str, st.text()), (bytes, st.binary()), (Colour, st.sampled_from(Colour))]),
    lambda inner: (
        st.builds(sequence, st.sampled_from([list, cn.Bag]), inner)
        | st.builds(fixed, inner, st.integers(1, 3))
        | st.builds(record, st.lists(inner, max_size=4), st.booleans(), st.booleans())
    ),
    max_leaves=8,
)


def assert_survives(value, annotation):
    with cn.to_device(value, annotation) as nest, image.load(*dump(nest)) as loaded:
        assert_same(nest.to_host(), value)
        assert_same(loaded.to_host(), value)
        assert nest.leaks() == loaded.leaks() == []
        assert nest.stats().live_bytes == loaded.stats().live_bytes


@QUICK
@given(st.data())
def test_random_values_survive(data):
    annotation, values = data.draw(TYPES)
    assert_survives(data.draw(values), annotation)


@QUICK
@given(st.data())
def test_random_graphs_keep_their_shape(data):
    vertices = [Vertex(i) for i in range(data.draw(st.integers(1, 12)))]
    any_vertex = st.sampled_from(vertices)
    for vertex in vertices:
        vertex.edges = data.draw(st.lists(any_vertex, max_size=3))
    homes = [data.draw(st.sampled_from(["vertices", "spare", "alone"])) for _ in vertices]
    held = {home: [v for v, h in zip(vertices, homes, strict=True) if h == home] for home in homes}
    start = data.draw(st.none() | any_vertex)
    assert_survives(Graph(start, held.get("vertices", []), held.get("spare", [])), Graph)
