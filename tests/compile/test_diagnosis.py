"""A build that fails names the cause and the remedy, whichever compiler runs."""

import enum
import functools
import sys
from dataclasses import dataclass, make_dataclass

import pytest
from compilers import NVCC, NVRTC, kernels_for_gpu, needs_nvcc, needs_nvrtc
from support import needs_cpu

import cunest as cn
from cunest.compile.cpu import headers

EMPTY = "__global__ void k() {}"


@dataclass
class Particle:
    mass: cn.f32


class Phase(enum.Enum):
    GAS = 1


@pytest.fixture(params=["here", NVRTC, NVCC])
def build(request):
    here = request.param == "here"
    return cn.Module if here else functools.partial(kernels_for_gpu, request.param)


def holding(name, annotation=int):
    return make_dataclass("S", [("a", int), (name, annotation), ("z", int)])


@pytest.mark.parametrize(
    ("cls", "path"),
    [
        (holding("INT_MAX"), "S.INT_MAX"),
        (enum.Enum("Limit", ["NONE", "INT_MAX"]), "Limit.INT_MAX"),
        (make_dataclass("min", [("x", int)]), "min"),
        (make_dataclass("float3", [("x", int)]), "float3"),
        (holding("kind", enum.Enum("y1", ["A"])), "y1"),
    ],
)
def test_a_name_that_is_taken_is_named(build, cls, path):
    with pytest.raises(cn.SchemaError, match=rf"^{path}: the name .* is taken in C\+\+.*rename it"):
        build(EMPTY, types=[cls])


@needs_cpu
@pytest.mark.parametrize(
    "cls",
    [
        holding("M_PI"),
        holding("BUFSIZ"),
        enum.Enum("Order", ["BIG_ENDIAN"]),
        make_dataclass("time", [("x", int)]),
        make_dataclass("index", [("x", int)]),
    ],
)
def test_so_are_those_of_the_c_library(cls):
    with pytest.raises(cn.SchemaError, match=r"'(M_PI|BUFSIZ|BIG_ENDIAN|time|index)' is taken"):
        cn.Module(EMPTY, types=[cls])


def test_a_field_may_be_called_main_or_time_or_after_its_class():
    cls = make_dataclass("S", [("main", cn.i32), ("time", cn.i32), ("S", cn.i32)])
    own = "struct Own { int main; __device__ Own(int); }; __device__ Own::Own(int n) : main(n) {}"
    source = own + "__global__ void k(S& s) { s.main = Own(s.time).main + s.S; }"
    with cn.to_device(cls(0, 1, 2)) as nest:
        cn.Module(source, types=[cls]).kernels.k[1, 1](nest)
        assert nest.root.main == 3


@pytest.mark.parametrize(
    ("source", "missing"),
    [
        ("__global__ void k(cunest::vector<Particle>& all) {}", "Particle"),
        ("__global__ void k(int* p) {\n*p = int(Phase::GAS);\n}", "Phase"),
    ],
)
def test_a_forgotten_type_is_named(build, source, missing):
    with pytest.raises(cn.CompileError, match=rf"pass types=\[{missing}\]"):
        build(source)


def test_a_misspelt_variable_gets_no_such_advice():
    with pytest.raises(cn.CompileError, match="Massive") as caught:
        cn.Module("__global__ void k(int* p) { *p = Massive; }")
    assert "types=" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_utf16_header_is_named(build, tmp_path, encoding):
    (tmp_path / "wide.h").write_text("#define N 1\nstruct A { int x; };\n", encoding)
    source = '#include "wide.h"\n__global__ void k(A* a) { a->x = N; }'
    with pytest.raises(cn.CompileError, match=r"wide\.h:1: .*UTF-16.*save it as UTF-8"):
        build(source, include_dirs=[tmp_path])


def test_a_folder_on_sys_path_that_cannot_be_searched_is_skipped(monkeypatch):
    found = headers.find_cccl()
    # Root may enter any folder, but this one fails for everyone.
    monkeypatch.setattr(sys, "path", ["/" + "x" * 300, *sys.path])
    assert headers.find_cccl() == found
    assert list(cn.Module(EMPTY).kernels) == ["k"]


@needs_cpu
@needs_nvcc
def test_also_build_refuses_what_a_gpu_build_would(monkeypatch):
    source = "#include <algorithm>\n__global__ void k(int* p) { std::sort(p, p + 2); }"
    assert list(cn.Module(source).kernels) == ["k"]
    monkeypatch.setenv("CUNEST_ALSO_BUILD", "sm_90")
    with pytest.raises(cn.CompileError, match=r"(?s)<source>:2: .*sort.*but not for sm_90"):
        cn.Module(source)


@needs_cpu
@needs_nvrtc
def test_also_build_takes_several_gpus_and_the_module_still_runs(monkeypatch):
    source = "__global__ void k(int& n) { n = __reduce_add_sync(1, n) + 1; }"
    monkeypatch.setenv("CUNEST_ALSO_BUILD", "sm_80,sm_90")
    with cn.to_device(1, cn.i32) as nest:
        cn.Module(source).kernels.k[1, 1](nest)
        assert nest.to_host() == 2
    monkeypatch.setenv("CUNEST_ALSO_BUILD", "sm_90,sm_75")
    with pytest.raises(cn.CompileError, match="but not for sm_75"):
        cn.Module(source)


@needs_cpu
def test_also_build_needs_the_name_of_a_gpu(monkeypatch):
    monkeypatch.setenv("CUNEST_ALSO_BUILD", "1")
    with pytest.raises(cn.ArgumentError, match="as in sm_80,sm_90, not '1'"):
        cn.Module(EMPTY)
