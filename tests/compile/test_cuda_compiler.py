"""The CUDA path compiles and links for sm_90, on any machine. Nothing here is run."""

import struct
from importlib.util import find_spec

import pytest
from support import ROOT
from test_launches import Colour, Point, Trace
from test_modules import EVERYTHING, KERNELS, LINKED, UNLINKABLE, Everything

import cunest as cn
from cunest import _native
from cunest.compile import elf
from cunest.compile.cuda import installation
from cunest.compile.recipe import LIBRARY_DIR
from cunest.devices import select
from cunest.kernels.description import Description
from cunest.kernels.recipes import make_recipe
from cunest.schema.annotations import types_of
from cunest.schema.render import named_types, render

if not (find_spec("cuda") and find_spec("cuda.bindings")):
    pytest.skip("needs the cu12 or cu13 extra", allow_module_level=True)

from cunest.compile.cuda import nvcc, nvrtc
from cunest.compile.cuda.compiler import CudaCompiler
from cunest.compile.cuda.link import link

needs_nvcc = pytest.mark.skipif(not nvcc.find(), reason="needs nvcc")
both_compilers = pytest.mark.parametrize(
    "compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)]
)

EM_CUDA = 190


def describe(*sources, types=(), options=(), compiler="auto", checked=False, instances=()):
    layouts = types_of(types)
    recipe = make_recipe(sources, render(layouts), options, (), compiler, checked)
    recipe = type(recipe)(**vars(recipe) | {"instances": instances})
    description = Description(CudaCompiler("sm_90"), recipe, named_types(layouts))
    assert struct.unpack_from("<H", description.build.binary.image, 18) == (EM_CUDA,)
    assert len(description.kernels) == len(description.build.binary.kernels)
    return description


def declarations(entries):
    return {entry.declaration for entry in entries}


@both_compilers
def test_only_a_kernel_that_recurses_needs_a_larger_stack(compiler):
    source = """__device__ __noinline__ int f(int n) { volatile int a[9] = {n}; return %s + a[n]; }
        __global__ void k(int* p) { *p = f(*p); }"""
    images = [
        describe(source % call, compiler=compiler).build.binary.image
        for call in ("0", "(n ? f(n - 1) : 0)")
    ]
    assert [elf.has_unbounded_stack(image) for image in images] == [False, True]


def test_the_kernel_that_sizes_a_grid_compiles():
    assert declarations(describe(LIBRARY_DIR / "grid.cu").kernels) == {"size_grid"}


@both_compilers
def test_a_table_that_fills_constant_memory_compiles(compiler):
    source = """__constant__ int table[16384];
        __global__ void pick(int** out, int i) { *out = new int(table[i]); }"""
    assert "table" in declarations(describe(source, compiler=compiler).variables)


@both_compilers
@pytest.mark.parametrize("checked", [False, True])
def test_generated_types_pass_their_assertions(compiler, checked):
    description = describe(EVERYTHING, types=[Everything], compiler=compiler, checked=checked)
    assert declarations(description.kernels) == {"change(Everything&)"}


def test_no_allocation_is_left_to_cudas_own_heap():
    description = describe(KERNELS / "launches.cu", types=[Trace, Point, Colour], compiler="nvrtc")
    undefined = {s.name for s in elf.symbols(description.build.binary.image) if not s.section}
    assert not undefined & {"malloc", "free"}


@both_compilers
def test_generic_lambdas_compile_with_no_other_compiler_to_fall_back_on(compiler):
    source = """#include <cunest/python.cuh>
    __global__ void k(cunest::optional<cunest::string>& name, int* size) {
        const auto size_of = [](const auto& text) { return text.size(); };
        *size = size_of(name.value_or("none")), name.reset();
        *size += py::math(PY_MATH(sqrt), 2.0, false, PY_HERE);
    }"""
    assert len(describe(source, compiler=compiler).kernels) == 1
    with pytest.raises(cn.CompileError, match="host"):
        describe("int on_host(int* a) { return a[0] < 3; }\n" + source, compiler="nvrtc")


@both_compilers
def test_a_struct_that_starts_with_a_byte_may_hold_containers(compiler):
    """CUDA 13.0 crashes where it asks which memory such a struct is in."""
    source = """#include <cunest/python.cuh>
    struct S { bool flag; int count; cunest::vector<int> items; cunest::set<int> keys; };
    __global__ void k(S* first, S* last, S& kept) {
        S own[2]{};
        for (S* at = first; at != last; ++at) {
            at->items = cunest::move(own[at->flag].items), at->keys = cunest::move(kept.keys);
            own[at->count % 2].items.push_back(py::atomic_add(at->count, 1));
            kept.items.push_back(1), py::reduce_add(at->count, 1);
        }
    }"""
    assert len(describe(source, compiler=compiler).kernels) == 1


def test_nvrtc_takes_the_common_c_headers():
    assert declarations(describe(KERNELS / "c_headers.cu", compiler="nvrtc").kernels)


def test_nvrtc_takes_cudas_own_headers():
    source = """
    #include <cooperative_groups.h>
    #include <cuda/std/array>
    #include <cuda_bf16.h>
    __global__ void k(cuda::std::array<int, 2>*) { cooperative_groups::this_thread_block().sync(); }
    """
    assert declarations(describe(source, compiler="nvrtc").kernels)


@needs_nvcc
def test_host_code_falls_back_to_nvcc():
    description = describe(KERNELS / "whole_program.cu", instances=("scale<int>",))
    assert declarations(description.kernels) == {
        "void scale<float>(float*, float)",
        "void scale<int>(int*, int)",
    }
    assert "scale<int>" in elf.demangle(description.build.binary.instances["scale<int>"])
    assert declarations(description.variables) == {"launches"}


@needs_nvcc
def test_units_with_and_without_host_code_agree_on_64_bit_integers():
    shared = "#include <stdint.h>\nstruct S { int a; }; __device__ uint64_t mix(uint64_t);\n"
    plain = "__device__ uint64_t mix(uint64_t x) { return x; } __global__ void a(int64_t*, S*) {}"
    host = "__global__ void b(uint64_t* p) { *p = mix(*p); } int main() {}"
    for _ in ("built", "cached"):
        description = describe(shared + plain, shared + host)
        assert declarations(description.kernels) == {"a(long*, S*)", "b(unsigned long*)"}
        assert description.find_type("S")


@both_compilers
def test_a_makefiles_options_are_taken(compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "system").mkdir()
    (tmp_path / "system/item.h").write_text("typedef short Item;")
    (tmp_path / "first.h").write_text("#include <item.h>\n#ifdef GONE\n#error\n#endif")
    options = "-std c++14 -arch sm_90 -maxrregcount 64 -rdc=true -dc -DGONE=1 -UGONE"
    options += " -isystem system -include first.h"
    description = describe(
        "__global__ void k(Item*) {}", compiler=compiler, options=options.split()
    )
    assert declarations(description.kernels) == {"k(short*)"}
    assert {"first.h", "item.h"} <= {path.name for path in description.build.binary.headers}


def test_host_code_without_nvcc_says_what_to_install(monkeypatch):
    monkeypatch.setattr(nvcc, "find", lambda: None)
    with pytest.raises(cn.CompileError, match=r"(?s)<source>:1:.*cunest\[nvcc\]"):
        describe("#include <vector> // with no nvcc")


@both_compilers
def test_an_error_is_at_the_users_own_line(compiler, tmp_path):
    folder = tmp_path / 'it\'s a "$(folder)", `too`'
    folder.mkdir()
    (folder / "bad.cuh").write_bytes(b"// caf\xe9\n__device__ int x = WORD + missing;\n")
    (folder / "main.cu").write_text('#include "bad.cuh"\n__device__ int y = absent;\n')
    with pytest.raises(cn.CompileError) as caught:
        describe(folder / "main.cu", compiler=compiler, options=['-DWORD=sizeof("$(a)")'])
    assert f'{folder}/bad.cuh:2: error: identifier "missing"' in str(caught.value)
    assert f'{folder}/main.cu:2: error: identifier "absent"' in str(caught.value)


@both_compilers
def test_sources_link_with_each_instance_in_its_own_unit(compiler):
    description = describe(*LINKED, compiler=compiler, instances=("second<1>", "first<2>"))
    assert len(description.kernels) == 3
    assert declarations(description.variables) == {"shared_count"}
    defined = {s.name for s in elf.symbols(description.build.binary.image) if s.section}
    assert {"cunest_context", *description.build.binary.instances.values()} <= defined


@pytest.mark.parametrize("case", UNLINKABLE)
def test_an_undefined_or_duplicate_symbol_is_a_compile_error(case):
    with pytest.raises(cn.CompileError, match="lost"):
        describe(*UNLINKABLE[case])


@both_compilers
def test_variables_that_can_change_are_known(compiler):
    description = describe(KERNELS / "names.cu", compiler=compiler)
    assert {v.declaration for v in description.variables if v.const} == {"ns::limit"}
    changing = {"weights", "settings", "ticks", "counter", "history", "tick()::calls"}
    assert changing <= dict(description.state).keys()


def test_the_linked_example_compiles():
    folder = ROOT / "examples/existing_code"
    description = describe(folder / "array_make.cu", folder / "array_show.cu", compiler="nvrtc")
    assert folder / "array.cuh" in description.build.binary.headers


@both_compilers
def test_a_single_unit_may_declare_extern_variables(compiler):
    source = "extern __device__ int unused, here;\n__device__ int here = 1;"
    assert declarations(describe(source, compiler=compiler).variables) == {"here"}


@both_compilers
def test_awkward_paths_compile(compiler, tmp_path):
    folder = tmp_path / 'caf\u00e9 "$(folder)", \\ `too`'
    folder.mkdir()
    (folder / "k.cuh").write_text("__global__ void k(int* p) { *p = 1; }")
    (folder / "a 'b'.cu").write_text('#include "k.cuh"\n__global__ void j(int* p) { *p = 2; }')
    assert len(describe(folder / "a 'b'.cu", compiler=compiler).kernels) == 2


@pytest.mark.parametrize(
    ("arch", "advice"), [("sm_30", r"cunest\[cu12\]"), ("sm_990", r"-U .*cuda-toolkit\[nvrtc")]
)
def test_a_gpu_that_nvrtc_does_not_know_says_what_to_install(arch, advice):
    recipe = make_recipe(["__global__ void k() {}"], "", (), (), "nvrtc", False)
    with pytest.raises(cn.CompileError, match=f"{arch}.*{advice}"):
        CudaCompiler(arch).build(recipe)


def test_an_architecture_that_the_linker_refuses_is_a_compile_error():
    with pytest.raises(cn.CompileError, match="-arch=native"):
        link("native", [])


@pytest.mark.parametrize(("behind", "usable"), [(-1, True), (0, True), (1, False)])
def test_nvrtc_may_be_no_later_in_its_major_version_than_the_driver(behind, usable):
    major = int(nvrtc.version().partition(".")[0])
    assert installation.has_cuda_extra(1000 * (major - behind)) == usable


@pytest.mark.parametrize(("gpus", "extra"), [([90, 70], "cu12"), ([61, 75], "cu13")])
def test_volta_needs_cuda_12_under_any_driver(monkeypatch, gpus, extra):
    monkeypatch.setattr(_native, "gpus", lambda: [("GPU", 0, each) for each in gpus])
    assert extra in installation.install_command(13000)


def test_the_capabilities_are_those_of_the_gpus():
    if cn.backend() == "cuda":
        assert select.get_device().capability in {each for *_, each in _native.gpus()}
    else:
        assert bool(_native.gpus()) == bool(_native.driver_version())
