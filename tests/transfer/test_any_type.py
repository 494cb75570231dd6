"""Random annotations from the whole table of types, through every way in and out."""

import dataclasses
import functools
import pickle

import pytest
from heap_validator import validate
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_types import importable, kinds, spelled

import cunest as cn

# The copies replace the originals, and a second set is made and destroyed.
SOURCE = """
template <class Holder>
__device__ void deep_copy(Holder& holder) {
    auto copy = cunest::clone(holder.items);
    for (const auto& item : holder.items) copy.push_back(item);
    holder.items = cunest::move(copy);
    auto spare = cunest::clone(holder);
}
"""


def holder_of(kind):
    fields = [("items", list[kind.annotation])]
    return importable(lambda name: dataclasses.make_dataclass(name, fields))


@settings(max_examples=300)
@given(kinds(), st.data())
def test_any_value_comes_back_from_a_nest_a_pickle_and_a_view(kind, data):
    values = data.draw(st.lists(kind.values, max_size=3))
    more = data.draw(kind.values)
    with cn.to_device(values, list[kind.annotation]) as nest:
        assert spelled(nest.to_host()) == spelled(values)
        with pickle.loads(pickle.dumps(nest)) as copy:
            assert spelled(copy.to_host()) == spelled(values)
        nest.root.insert(1, more)
        values.insert(1, more)
        assert spelled(nest.to_host()) == spelled(values)
        for item, value in zip(nest.root, values, strict=True):
            assert "Error" not in repr(item)
            assert spelled(item.to_host() if hasattr(item, "to_host") else item) == spelled(value)
        assert nest.leaks() == []
        assert spelled(nest.root.pop(0)) == spelled(values.pop(0))
        assert spelled(nest.to_host()) == spelled(values)
        validate(nest)


MODULES = 5


@functools.cache
def drawn():
    """For each module, 12 types and values of each. They are not shrunk: a compile takes long."""
    modules = []

    @settings(max_examples=MODULES, phases=[Phase.generate])
    @given(st.lists(kinds(), min_size=12, max_size=12), st.data())
    def draw(chosen, data):
        values = [data.draw(st.lists(kind.values, min_size=1, max_size=3)) for kind in chosen]
        modules.append((chosen, values))

    draw()
    return modules


@pytest.mark.parametrize("number", range(MODULES))
def test_any_value_survives_a_kernel_that_deep_copies_it(number):
    chosen, lists = drawn()[number]
    holders = [holder_of(kind) for kind in chosen]
    kernels = [
        f"__global__ void copy{at}({holder.__name__}& holder) {{ deep_copy(holder); }}\n"
        for at, holder in enumerate(holders)
    ]
    module = cn.Module(SOURCE + "".join(kernels), types=holders, checked=True)
    for at, (values, holder) in enumerate(zip(lists, holders, strict=True)):
        with cn.to_device(holder(values)) as nest:
            module.kernels[f"copy{at}"][1, 1](nest)
            with pickle.loads(pickle.dumps(nest)) as copy:
                assert spelled(copy.to_host()) == spelled(holder(values * 2))
            assert spelled(nest.to_host()) == spelled(holder(values * 2))
            assert nest.leaks() == []
            validate(nest)
