"""The host cannot make an object that needs a pointer to code, or a reference."""

import numpy as np
import pytest

import cunest as cn

SOURCE = """
#include <new>
struct Shape { int r; __device__ virtual int area() const { return r * r; } };
struct Circle : Shape { int centre; };
struct Joined : virtual Shape { int id; };
struct Alias { int& target; };
struct Scene { Shape one; Shape pair[2]; };
struct Index { Shape* best; cunest::vector<Shape> all; };
__global__ void others(Circle*, Joined*, Alias*, Scene*) {}
__global__ void place(Shape* raw, int* area) {
    Shape* shape = new (raw + 1) Shape();
    shape->r = 2;
    *area = shape->area();
}
__global__ void build(Index& index, int* area) {
    index.best = new Shape();
    index.best->r = 3;
    *area = index.best->area();
}"""


@pytest.fixture(scope="module")
def module():
    return cn.Module(SOURCE)


@pytest.mark.parametrize(
    "make",
    [
        lambda s: s.Shape(r=2),
        lambda s: [s.Circle(r=2)],
        lambda s: s.Joined(id=1),
        lambda s: s.Scene(),
        lambda s: s.Scene(one=None, pair=None),
        lambda s: s.Index(best=s.Shape()),
        lambda s: s.Index(all=[None]),
    ],
)
def test_an_object_with_a_virtual_table_is_not_uploaded(module, make):
    with pytest.raises(cn.SchemaError, match=r"virtual table cannot be copied.*in a kernel"):
        cn.to_device(make(module.structs))


def test_nor_is_a_reference(module):
    with pytest.raises(cn.SchemaError, match="reference cannot be copied"):
        cn.to_device(module.structs.Alias())


def test_nor_do_arrow_columns_make_one(module):
    pa = pytest.importorskip("pyarrow")
    with pytest.raises(cn.SchemaError, match="virtual table cannot be copied"):
        cn.to_device(pa.table({"r": [1]}), list[module.structs.Shape])


def test_a_kernel_constructs_one_in_zeroed_memory(module):
    with cn.zeros(module.structs.Shape, 2) as raw, cn.to_device(np.zeros(1, "i4")) as area:
        module.kernels.place[1, 1](raw, area)
        assert area.root[0] == 4


def test_a_kernel_builds_one_and_a_view_edits_its_fields(module):
    with cn.to_device(module.structs.Index()) as index, cn.to_device(np.zeros(1, "i4")) as area:
        module.kernels.build[1, 1](index, area)
        assert area.root[0] == 9
        index.root.best.r += 1
        with pytest.raises(cn.SchemaError, match="virtual table"):
            index.root.best = module.structs.Shape(r=1)
        assert index.root.best.r == 4
