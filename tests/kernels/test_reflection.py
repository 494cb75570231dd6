"""Each compiler's debug information gives the same types. None of this needs a GPU."""

from importlib.util import find_spec

import pytest
from support import ROOT

from cunest.compile.cpu.compiler import CpuCompiler
from cunest.kernels import symbols
from cunest.kernels.catalogue import Catalogue
from cunest.kernels.description import Description
from cunest.kernels.parameters import parameter
from cunest.kernels.recipes import make_recipe
from cunest.schema.model import Count, Opaque
from cunest.schema.names import cpp_name

COUNTS = {
    "Counted.data": "n",
    "geo::Box.items": "2 * (n + 1) - 2 - n",
    "Table.cells": ("rows", "cols"),
    "Table.many": ...,
    "Table.some": "rows",
    "left::Run.data": "3 * n",
    "Sized.data": "size",
    "Halved.data": "2 * n",
}


def compiler_for(name):
    if name == "g++":
        return CpuCompiler()
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        pytest.skip("needs the cu12 or cu13 extra")
    from cunest.compile.cuda import compiler, nvcc

    if name == "nvcc" and not nvcc.find():
        pytest.skip("needs nvcc")
    return compiler.CudaCompiler("sm_90")


@pytest.fixture(scope="module", params=["g++", "nvrtc", "nvcc"])
def description(request):
    choice = "auto" if request.param == "g++" else request.param
    recipe = make_recipe((ROOT / "tests/sources/structs.cu",), "", (), (), choice, False)
    return Description(compiler_for(request.param), recipe, {})


@pytest.fixture(scope="module")
def catalogue(description):
    return Catalogue(description, {}, COUNTS)


@pytest.fixture(scope="module")
def reached(description, catalogue):
    """The targets of the parameters of a kernel that uses none of them."""
    (kernel,) = [k for k in description.kernels if k.declaration.startswith("untouched")]
    graph = description.graphs[0]
    types = [catalogue.type_at(graph, graph[index].inner) for _, index in kernel.parameters]
    return {type.name.partition("<")[0]: type for type in types}


def members(struct):
    return [(cpp_name(field.type, field.name), field.offset) for field in struct.fields]


def field(struct, name):
    return next(field.type for field in struct.fields if field.name == name)


def test_every_kernel_is_found_with_its_signature(description, catalogue):
    signatures = {
        (symbols.split(kernel.declaration)[0], len(kernel.parameters)): ", ".join(
            parameter(catalogue, description.graphs[0], *each).declaration
            for each in kernel.parameters
        )
        for kernel in description.kernels
    }
    assert len(signatures) == 9
    assert signatures["unnamed", 1] == "long long"
    assert signatures["twice", 1] == "int"
    assert signatures["twice", 2] == "float, float"
    assert signatures["plain", 1] == "Box<char>* box"
    assert signatures["total", 2] == "const Derived& derived, double* out"


def test_a_class_is_flattened_with_its_bases_and_private_members(reached):
    assert members(reached["Derived"]) == [
        ("int n", 0),
        ("float* data", 8),
        ("Link* first_", 16),
        ("Side side_", 24),
        ("int grid[2][3]", 28),
        ("unsigned char from_", 52),
        ("unsigned char to", 53),
        ("Flags flags", 56),
        ("Box<double> box", 64),
        ("signed char* label", 80),
    ]
    assert reached["Derived"].size == 88


def test_private_and_namespaced_targets_are_complete(reached):
    link = field(reached["Derived"], "first_").target
    assert field(link, "next").target is link
    assert members(field(link, "hidden").target) == [("int deep", 0)]


def test_enums_have_their_values(reached):
    side, flags = field(reached["Derived"], "side_"), field(reached["Derived"], "flags")
    assert {m.name: m.value for m in side.cls} == {"left": -1, "right": 2}
    assert {m.name: m.value for m in flags.cls} == {"none": 0, "top": 1 << 31}
    assert (side.base.dtype, flags.base.dtype) == ("int16", "uint32")


def test_counts_reach_derived_classes_and_template_instances(reached):
    derived, table = reached["Derived"], reached["Table"]
    assert field(derived, "data").extent == Count("n", ((1, ("n",)),))
    assert field(field(derived, "box"), "items").extent.terms == ((1, ("n",)),)
    assert field(derived, "label").extent == "c-string"
    cells, some = field(table, "cells"), field(table, "some")
    assert (cells.extent.text, cells.target.extent.text) == ("rows", "cols")
    assert (some.extent.text, some.target.extent) == ("rows", "one")
    assert (field(table, "many").extent, field(table, "one").extent) == ("block", "one")


def test_a_count_reaches_its_own_struct_and_means_that_structs_fields(reached):
    extents = {
        name: field(field(reached["Family"], name), "data").extent
        for name in ("left", "right", "hiding", "leaf", "halved", "counted")
    }
    assert extents.pop("right") == "block"
    assert {name: count.terms for name, count in extents.items()} == {
        "left": ((3, ("n",)),),
        "hiding": ((1, ("n_",)),),
        "leaf": ((1, ("size",)),),
        "halved": ((2, ("n",)),),
        "counted": ((1, ("n",)),),
    }


def test_an_enum_has_the_sign_of_its_base(reached):
    level, id, mask = (field(reached["Family"], name) for name in ("level", "id", "mask"))
    assert (level.base.dtype, id.dtype, mask.base.dtype) == ("uint8", "uint32", "uint64")
    assert mask.cls.every == 2**64 - 1


def test_a_dollar_in_a_name_becomes_an_underscore():
    source = "struct S { int old$style; }; __global__ void k(S*) {}"
    description = Description(CpuCompiler(), make_recipe((source,), "", (), (), "auto", False), {})
    assert members(Catalogue(description, {}, {}).named("S")) == [("int old_style", 0)]


def test_a_struct_that_an_array_stands_in_for_has_its_true_alignment(reached):
    assert reached["float2"].align == 8


def test_containers_are_told_from_structs_of_the_same_name(reached):
    assert members(reached["Owner"]) == [
        ("cunest::vector<Packed> list", 0),
        ("cunest::bag<Hidden*> bag", 24),
        ("cunest::string name", 32),
        ("cunest::ndarray<short, 3> cube", 56),
        ("cunest::span<double, 2> window", 96),
        ("cunest::rows<Packed> found", 136),
    ]
    assert members(field(reached["Owner"], "list").item) == [("signed char c", 0), ("double d", 1)]
    assert members(reached["vector"]) == [("float x", 0), ("float y", 4)]


def test_what_cannot_be_copied_is_opaque(reached):
    assert members(reached["Tagged"]) == [("int kind", 0), ("union value", 4)]
    assert members(reached["Bits"]) == [
        ("int whole", 0),
        ("bit-field low", 4),
        ("bit-field high", 4),
    ]
    assert members(reached["Shape"]) == [("virtual table _vptr", 0), ("int sides", 8)]
    targets = [each.type.target for each in reached["Handles"].fields]
    assert all(isinstance(target, Opaque) for target in targets)
    assert [target.name for target in targets] == ["void", "Declared", "function"]


def test_by_value_parameters_have_their_true_alignment(description, catalogue):
    (kernel,) = [k for k in description.kernels if k.declaration.startswith("by_value")]
    parameters = [parameter(catalogue, description.graphs[0], *p) for p in kernel.parameters]
    assert [each.align for each in parameters] == [1, 1, 64, 16, 8]
    # On sm_90 the parameters start 16 bytes past a multiple of 64.
    assert description.offsets(kernel.declaration) in ([], [0, 1, 48, 112, 128])


def test_a_type_is_found_by_any_of_its_names(catalogue):
    assert members(catalogue.named("geo::Unused")) == [("signed char tag", 0), ("double weight", 8)]
    particle = catalogue.named("Alias")
    assert members(particle) == [("int id", 0), ("float3 at", 4), ("float4 colour", 16)]
    assert particle.cls.__name__ == "Particle"
    assert particle.cls is field(catalogue.named("Table"), "one").target.cls
    assert catalogue.named("Hidden").size == 4
    assert catalogue.named("Roomy").align == 32
    assert catalogue.named("Run") is None
    assert catalogue.named("geo::Box<short>").size == 16
    assert catalogue.named("Declared") is None
    assert catalogue.named("int>(void*); int x<") is None


def test_variables_are_found_in_any_scope(description, catalogue):
    found = {
        variable.declaration: cpp_name(catalogue.type_at(description.graphs[0], variable.type))
        for variable in description.variables
    }
    assert found.items() >= {"weights": "float[3]", "geo::boxed": "Box<int>"}.items()
    assert {"weights", "geo::boxed"} <= dict(description.state).keys()
