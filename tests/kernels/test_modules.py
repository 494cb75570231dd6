"""Sources, linking, templates and a module's variables."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray
from support import ROOT, needs_cpu

import cunest as cn

KERNELS = ROOT / "tests/sources"


def result_of(kernel, type=cn.i32):
    with cn.zeros(type) as out:
        kernel[1, 1](out)
        return out.to_host()


def test_a_source_may_use_all_64_kib_of_constant_memory():
    module = cn.Module(
        """__constant__ int table[16384];
           __global__ void last(cunest::vector<int>& out) { out.push_back(table[16383]); }"""
    )
    module.globals.table = range(16384)
    assert result_of(module.kernels.last, list[cn.i32]) == [16383]


class Wide(enum.Enum):
    LOW = -(2**63)
    HIGH = 2**63 - 1


@dataclass
class Leaf:
    Wide: Wide
    half: cn.f16


@dataclass
class Everything:
    flag: bool
    leaf: Leaf
    corner: tuple[cn.f32, cn.f32, cn.f32]
    pairs: list[tuple[cn.i8, cn.i8]]
    found: cn.Bag[Leaf]
    image: Annotated[NDArray[np.uint8], cn.ndim(2)]
    name: str
    blob: bytes
    first: cn.Ref[Leaf]
    next: "Everything | None" = None
    children: list["Everything"] = field(default_factory=list)


EVERYTHING = """
__global__ void change(Everything& e) {
    e.flag = e.leaf.Wide == Wide::LOW;
    e.first->Wide = Wide::HIGH;
    e.corner[2] = __half2float(e.leaf.half) + e.pairs[0][1] + e.image(1, 0) + e.blob[0];
    e.found.push(e.leaf);
    e.name += '!';
    e.next = &e;
    e.children.resize(1);
    e.children[0].first = e.first;
    e.children[0].leaf = e.leaf;
}"""


def test_every_row_of_the_types_table_reaches_a_kernel():
    module = cn.Module(EVERYTHING, types=[Everything])
    leaf = Leaf(Wide.LOW, 0.5)
    value = Everything(False, leaf, (0, 0, 0), [(1, 2)], [], [[0], [10]], "hi", b"d", leaf)
    with cn.to_device(value) as nest:
        module.kernels.change[1, 1](nest)
        back = nest.to_host()
    assert (back.flag, back.corner, back.name) == (True, (0, 0, 112.5), "hi!")
    assert back.found == [Leaf(Wide.HIGH, 0.5)]
    assert back.next is back
    assert back.children[0].first is back.leaf
    assert module.structs.Leaf is Leaf


def test_a_compile_error_is_at_the_users_own_line(tmp_path):
    source = "// one\n__global__ void k(Leaf* leaf) {\n    leaf->missing = 1;\n}\n"
    with pytest.raises(cn.CompileError, match=r"<source>:3:.*missing"):
        cn.Module(source, types=[Leaf])
    (tmp_path / "bad.cuh").write_text("\nint int x;\n")
    (tmp_path / "main.cu").write_text('#include "bad.cuh"\n')
    with pytest.raises(cn.CompileError, match=r"bad\.cuh:2:"):
        cn.Module(tmp_path / "main.cu")


@pytest.mark.parametrize(
    ("sources", "options", "error", "words"),
    [
        ((), {}, cn.ArgumentError, "needs a source"),
        ((b"",), {}, cn.ArgumentError, "a str or a Path"),
        (("solver.cu",), {}, cn.CompileError, r"pass Path\('solver\.cu'\)"),
        ((Path("no such.cu"),), {}, cn.CompileError, r"no such\.cu: No such file"),
        (("\n\0",), {}, cn.CompileError, ":2: .*NUL"),
        (("",), {"types": Leaf}, cn.ArgumentError, "types must be a list"),
        (("",), {"options": "-DX"}, cn.ArgumentError, "options must be a list"),
        (("",), {"options": ["-DX\nint y;"]}, cn.ArgumentError, "needs a name"),
        (("",), {"compiler": "clang"}, cn.ArgumentError, "'auto', 'nvrtc' or 'nvcc'"),
    ],
)
def test_bad_arguments_are_refused(sources, options, error, words):
    with pytest.raises(error, match=words):
        cn.Module(*sources, **options)


def test_odd_paths_encodings_and_macros_stay_text(tmp_path):
    folder = tmp_path / 'it\'s a "$(folder)", `too`'
    (folder / "more").mkdir(parents=True)
    (folder / "near.h").write_bytes(b"// caf\xe9\r\n#define NEAR 1\r\n")
    (folder / "more/far.h").write_text("#define FAR 20\n")
    (folder / "a b.cu").write_bytes(
        b'\xef\xbb\xbf#include "near.h" // \xe9\r\n#include <far.h>\r\n'
        b"__global__ void k(T* out) { *out = NEAR + FAR + N + sizeof(WORD); }"
    )
    options = ["-DN=300", "-D", "T=int", '-DWORD="$(a) b"', "-I", str(folder / "more"), "-O3"]
    assert result_of(cn.Module(folder / "a b.cu", options=options).kernels.k) == 328


def test_the_common_c_headers_work():
    assert result_of(cn.Module(KERNELS / "c_headers.cu").kernels.count_truths) == 8


def test_a_whole_program_loads_and_its_host_code_never_runs(capfd):
    module = cn.Module(KERNELS / "whole_program.cu")
    with cn.to_device([1, 2], list[cn.i32]) as nest:
        module.kernels["scale<int>"][1, 2](nest, 3)
        assert nest.to_host() == [3, 6]
    assert list(module.globals) == ["launches"]
    del module
    assert "host code ran" not in "".join(capfd.readouterr())


LINKED = (
    """
    __device__ int shared_count = 5;
    static __device__ int own() { return 1; }
    __device__ int* make() { return new int(own()); }
    template <int N> __global__ void first(int* out) { *out = N + shared_count; }
    """,
    """
    extern __device__ int shared_count;
    __device__ int* make();
    static __device__ int own() { return 20; }
    struct OnlyHere { short a, b; };
    __global__ void use(int* out) { int* p = make(); *out = *p + own() + shared_count++; delete p; }
    template <int N> __global__ void second(int* out) { *out = N - shared_count; }
    """,
)


def test_linked_sources_share_functions_variables_and_the_heap():
    module = cn.Module(*LINKED)
    assert result_of(module.kernels.use) == 26
    assert result_of(module.kernels["second<100>"]) == 94
    assert result_of(module.kernels["first<100>"]) == 106
    assert module.structs.OnlyHere(b=2).a == 0


UNLINKABLE = {
    "function": ["__device__ int lost(); __global__ void k(int* p) { *p = lost(); }"],
    "variable": ["extern __device__ int lost; __global__ void k(int* p) { *p = lost; }"],
    "across": ["__device__ int lost(); __global__ void k(int* p) { *p = lost(); }", ""],
    "twice": ["__device__ int lost() { return 1; }"] * 2,
    "variable twice": ["__device__ int lost = 1;"] * 2,
}


@pytest.mark.parametrize("case", UNLINKABLE)
def test_an_undefined_or_duplicate_symbol_is_a_compile_error(case):
    with pytest.raises(cn.CompileError, match="lost"):
        cn.Module(*UNLINKABLE[case])


@pytest.fixture
def named():
    return cn.Module(KERNELS / "names.cu")


def test_kernels_go_by_as_much_of_their_name_as_is_needed(named):
    kernels = named.kernels
    assert kernels.alone is kernels["outer::inner::alone"]
    assert result_of(kernels["left::same"]) == 1
    assert result_of(kernels["overloaded(float *)"], cn.f32) == 2
    assert "outer::inner::alone" in kernels
    with pytest.raises(KeyError, match=r"more than one.*'left::same\(int\*\)'"):
        kernels["same"]
    with pytest.raises(AttributeError, match=r"no kernel 'lonely'.*alone"):
        _ = kernels.lonely


def test_a_template_is_instantiated_by_name(named):
    with cn.to_device([1.0, 2.0]) as nest:
        named.kernels["ns::scale< double >"][1, 2](nest, 1.5)
        assert nest.to_host() == [1.5, 3]
    assert named.kernels["ns::scale<double>"].signature.endswith("(double* values, double by)")
    with pytest.raises(cn.CompileError):
        named.kernels["ns::scale<Nothing>"]
    with pytest.raises(KeyError):
        named.kernels["ns::scale<int>; int x = f<int>"]


@needs_cpu
def test_a_late_template_never_resets_static_variables_of_one_name():
    count = "static __device__ int calls; __global__ void {}(int* out) {{ *out = ++calls; }}"
    templates = """
    namespace ns { template <int N> __global__ void k(int* out) { *out = -N; } }
    template __global__ void ns::k<1>(int*);
    template <int N> __global__ void k(int* out) { *out = N; }
    """
    kernels = cn.Module(count.format("a") + templates, count.format("b")).kernels
    assert result_of(kernels["::k<1>"]) == 1
    assert (result_of(kernels.a), result_of(kernels.b)) == (1, 1)
    with pytest.raises(cn.CompileError, match=r"k<2> .* 'calls'; name it before"):
        kernels["k<2>"]
    assert (result_of(kernels.a), result_of(kernels.b)) == (2, 2)


def test_a_late_template_shares_the_variables_of_earlier_kernels(named):
    tick, weights = named.kernels.tick, named.globals.weights
    named.globals.weights = (1, 2, 10)
    named.globals.history = named.structs.History(calls=[-1])
    tick[1, 1]()
    add = named.kernels["add_weight<2>"]
    weights[2] += 20
    add[1, 1]()
    tick[1, 1]()
    assert named.globals.ticks == 32
    assert list(named.globals.history.calls) == [-1, 1, 2]


def test_variables_are_read_and_assigned_like_fields(named):
    variables = named.globals
    assert (variables.ticks, variables["ns::limit"], list(variables.weights)) == (0, 9, [0, 0, 0])
    variables.settings.gain = 2
    variables.settings.table = [5, 6, 7]
    variables.weights[1] = 0.5
    assert result_of(named.kernels.read_settings, cn.f32) == 14.5
    assert variables.settings.to_host().table.tolist() == [5, 6, 7]
    assert named.heap.stats().live_bytes == 12
    with pytest.raises(cn.DataError, match="ticks"):
        variables.ticks = 0.5
    with pytest.raises(cn.ArgumentError, match="const"):
        variables.limit = 1
    with pytest.raises(AttributeError, match="no variable 'tics'"):
        variables.tics = 1


def test_two_modules_of_one_source_have_their_own_variables_and_the_same_classes(named):
    twin = cn.Module(KERNELS / "names.cu")
    named.globals.ticks = 5
    assert twin.globals.ticks == 0
    assert twin.structs.Settings is named.structs.Settings
