"""C and C++ structs go to the device and back as they are."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import round_trip
from support import ROOT, run_python

import cunest as cn

COUNTS = {
    "Counted.data": "n",
    "geo::Box.items": "n",
    "Table.cells": ("rows", "cols"),
    "Table.many": ...,
    "Table.some": "rows - 1",
}


@pytest.fixture(scope="module")
def module():
    return cn.Module(ROOT / "tests/sources/structs.cu", counts=COUNTS)


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("inner_arrays", "rows[3].values is [30 31 32 33]"),
        ("indices", "[6, 0, 40, 0, 11]"),
        ("across_files", "array 1: 0 0 0 0 0"),
        ("class_member", "12.5"),
        ("matrix", "[2. 3. 4.]"),
        ("cells", "[25.0, 2.0, 5.0"),
    ],
)
def test_example(name, output):
    assert output in run_python(ROOT / f"examples/existing_code/{name}.py")


def test_a_kernel_reads_a_class_that_the_host_built(module):
    structs = module.structs
    derived = structs.Derived(
        n=2,
        data=[0.5, 0.25],
        side_=structs["geo::Side"].left,
        grid=((1, 2, 3), (4, 5, 600)),
        to=70,
        box=structs["geo::Box<double>"](items=[1000, 2000], n=2),
        label="AB",
    )
    with cn.to_device(derived) as nest, cn.zeros(float) as out:
        module.kernels.total[1, 1](nest, out)
        assert out.to_host() == -1 + 600 + 70 + ord("B") + 0.75 + 3000
        back = nest.to_host()
    assert type(back) is structs.Derived
    assert dataclasses.is_dataclass(back)
    assert (back.label, back.first_, back.side_.name, back.from_) == ("AB", None, "left", 0)


def test_each_kind_of_count_comes_back(module):
    Particle = module.structs.Particle
    many = [Particle(id=i) for i in range(3)]
    table = module.structs.Table(3, 2, np.arange(6).reshape(3, 2).tolist(), many, many[1])
    table.some = [many[2], None]
    back = round_trip(table)
    assert np.array(back.cells).tolist() == [[0, 1], [2, 3], [4, 5]]
    assert [particle.id for particle in back.many] == [0, 1, 2]
    assert back.one is back.many[1]
    assert back.some[0] is back.many[2]
    assert back.some[1] is None


def test_a_count_that_disagrees_with_the_upload_is_refused(module):
    with pytest.raises(cn.DataError, match=r"cells\[1\]"):
        cn.to_device(module.structs.Table(2, 2, [[1, 2], [3]], some=[None]))


def test_a_count_that_runs_past_its_block_is_refused(module):
    with cn.to_device(module.structs.Counted(2, [1, 2])) as nest:
        nest.root.n = 2**31 - 1
        with pytest.raises(cn.PointerError, match="data"):
            nest.to_host()


@pytest.mark.parametrize(
    ("name", "reason"), [("Tagged", "union"), ("Bits", "bit-field"), ("Shape", "virtual")]
)
def test_what_cannot_be_copied_is_refused_when_a_copy_needs_it(module, name, reason):
    with pytest.raises(cn.SchemaError, match=reason):
        round_trip(module.structs[name]())


def test_what_cannot_be_copied_is_no_obstacle_otherwise(module):
    with cn.zeros(module.structs.Tagged) as tagged, cn.zeros(cn.i32) as out:
        tagged.root.kind = 7
        module.kernels.kind_of[1, 1](tagged, out)
        assert out.to_host() == 307
    assert round_trip(module.structs.Handles()) == module.structs.Handles(None, None, None)


def test_by_value_structs_keep_their_packing_and_alignment(module):
    structs = module.structs
    with cn.zeros(float, 5) as out:
        launch = module.kernels.by_value[1, 1]
        launch(1, structs.Packed(2, 3.5), structs.Wide(4), structs.float4(w=5), out)
        assert list(out.to_host()) == [1, 2, 3.5, 4, 5]


def test_a_struct_with_a_destructor_is_not_passed_by_value(module):
    with pytest.raises(cn.ArgumentError, match=r"'guard' .*not trivially copyable"):
        module.kernels.guarded[1, 1](module.structs.Guard())


def test_a_subclass_keeps_the_layout(module):
    class Vector(module.structs.Counted):
        def total(self):
            return self.data.sum()

    assert round_trip(Vector(2, [3, 4])).total() == 7


def test_host_values_are_pickled_with_their_classes(module, tmp_path):
    value = module.structs.Derived(side_=module.structs["geo::Side"].right, label="x")
    value.first_ = module.structs.Link()
    value.first_.next = value.first_
    back = pickle.loads(pickle.dumps(value))
    assert (type(back), back.side_) == (type(value), value.side_)
    assert back.first_.next is back.first_
    (tmp_path / "value").write_bytes(pickle.dumps(value))
    code = "import pickle, sys; print(repr(pickle.load(open(sys.argv[1], 'rb')).side_))"
    assert run_python("-c", code, tmp_path / "value") == "<Side.right: 2>\n"


def test_an_unknown_struct_lists_the_known(module):
    with pytest.raises(AttributeError, match=r"no struct 'Tabel'.*Table"):
        _ = module.structs.Tabel
    with pytest.raises(cn.SchemaError, match="cannot define it again"):
        cn.Module("", types=[module.structs.Table])


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ({"data": "n"}, "such as 'Matrix.data'"),
        ({"Missing.data": "n"}, "no struct Missing"),
        ({"Counted.items": "n"}, "no field 'items'"),
        ({"Counted.n": "n"}, "not a pointer"),
        ({"Counted.data": ("n", "n")}, "1 level"),
        ({"Counted.data": "length"}, "'length' is not an integer field"),
        ({"Counted.data": "data"}, "'data' is not an integer field"),
        ({"Counted.data": "n / 2"}, "not a count"),
        ({"Counted.data": "print(n)"}, "not a count"),
        ({"Counted.data": 1.5}, "not a count"),
    ],
)
def test_a_bad_count_is_refused_at_once(counts, words):
    with pytest.raises(cn.SchemaError, match=words):
        cn.Module(ROOT / "tests/sources/structs.cu", counts=counts)


def test_a_complex_field_is_no_count():
    source = "struct Wave { cunest::complex<float> z; int* data; }; __global__ void use(Wave*) {}"
    with pytest.raises(cn.SchemaError, match="'z' is not an integer field"):
        cn.Module(source, counts={"Wave.data": "z"})


# ---- Random structs, against a checksum that a kernel makes of their fields ----------------------

NUMBERS = {
    "bool": st.booleans(),
    "signed char": st.integers(-128, 127),
    "uint16_t": st.integers(0, 2**16 - 1),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "unsigned long long": st.integers(0, 2**64 - 1),
    "float": st.integers(-(2**24), 2**24).map(float),
    "double": st.integers(-(2**53), 2**53).map(float),
}
STRUCTS = 5


@st.composite
def definitions(draw):
    """Each struct's attribute and fields. A field is a form and a type that comes earlier."""
    structs = {}
    for number in range(STRUCTS):
        types = st.sampled_from(list(NUMBERS)) | st.sampled_from([*structs] or ["int"])
        forms = st.sampled_from(["value", "array", "counted", "pointer"])
        fields = draw(st.lists(st.tuples(forms, types), min_size=1, max_size=5))
        fields = [("counted" if f == "pointer" and t in NUMBERS else f, t) for f, t in fields]
        attributes = ["", "alignas(32)"] + ["packed"] * all(t in NUMBERS for _, t in fields)
        structs[f"S{number}"] = draw(st.sampled_from(attributes)), fields
    return structs


def source_of(structs):
    lines = ["#include <stdint.h>", "using Sum = unsigned long long;"]
    lines += [
        f"__device__ Sum mix(Sum h, {t} x) {{ return h * 31 + (long long)x; }}" for t in NUMBERS
    ]
    for name, (attribute, fields) in structs.items():
        members, steps = [], []
        for i, (form, type) in enumerate(fields):
            member, step = {
                "value": (f"{type} f{i};", f"h = mix(h, s.f{i});"),
                "array": (f"{type} f{i}[2];", f"h = mix(mix(h, s.f{i}[0]), s.f{i}[1]);"),
                "pointer": (f"{type}* f{i};", f"if (s.f{i}) h = mix(h, *s.f{i});"),
                "counted": (
                    f"char n{i}; {type}* f{i};",
                    f"for (int k = 0; k < s.n{i}; ++k) h = mix(h, s.f{i}[k]);",
                ),
            }[form]
            members.append(member)
            steps.append(step)
        packed = attribute == "packed"
        lines += [
            "#pragma pack(push, 1)" * packed,
            f"struct {'' if packed else attribute} {name} {{ {' '.join(members)} }};",
            "#pragma pack(pop)" * packed,
            f"__device__ Sum mix(Sum h, const {name}& s) {{ {' '.join(steps)} return h; }}",
            f"__global__ void sum_{name}(const {name}* s, Sum* out) {{ *out = mix(1, *s); }}",
        ]
    return "\n".join(lines)


def draw_value(draw, module, structs, type):
    if type in NUMBERS:
        return draw(NUMBERS[type])
    values = {}
    for i, (form, inner) in enumerate(structs[type][1]):
        count = {"value": 1, "array": 2}.get(form) or draw(st.integers(0, 1 + (form == "counted")))
        items = [draw_value(draw, module, structs, inner) for _ in range(count)]
        if form == "counted":
            values[f"n{i}"] = count
        values[f"f{i}"] = items if form in ("array", "counted") else next(iter(items), None)
    return module.structs[type](**values)


def checksum(h, value):
    if dataclasses.is_dataclass(value):
        value = [held for name, held in vars(value).items() if name.startswith("f")]
    if isinstance(value, list | tuple | np.ndarray):
        for item in value:
            h = checksum(h, item)
        return h
    return h if value is None else (h * 31 + int(value)) % 2**64


@settings(max_examples=8)
@given(definitions(), st.data())
def test_a_kernel_and_the_host_agree_on_random_structs(structs, data):
    counts = {
        f"{name}.f{i}": f"n{i}"
        for name, (_, fields) in structs.items()
        for i, (form, _) in enumerate(fields)
        if form == "counted"
    }
    module = cn.Module(source_of(structs), counts=counts)
    for name in structs:
        value = draw_value(data.draw, module, structs, name)
        with cn.to_device(value) as nest, cn.zeros(cn.u64) as out:
            module.kernels[f"sum_{name}"][1, 1](nest, out)
            assert out.to_host() == checksum(1, value) == checksum(1, nest.to_host())
