"""The CPU's compiler: the syntax that it must find its way through, its options and its cache."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs_cpu

import cunest as cn
from cunest.compile.cpu import prelude
from cunest.compile.cpu.parameters import parameters
from cunest.compile.cpu.rewrite import rewrite_launches
from cunest.compile.cpu.source import Source
from cunest.program import run

MARKER = '# 1 "a.cu"\n'
GAPS = st.sampled_from([" ", "\n", '\n# 9 "a.cu"\n'])
DECLARATIONS = [
    *("int @", "unsigned long long @", "const Pair* __restrict__ @", "struct node* @"),
    *("float @[][4]", "int (*@)(int a, int b)", "void (Shape::*@)()", "const ::ns::Box& @"),
    *("std::pair<int, Box<(1 > 2)>> @", "typename T::template Of<int>::type @", "Args... @"),
    *("decltype(a + b) @", "[[maybe_unused]] T @", "int @ = f(1, 2)", "Pair @ = {1, 2}"),
]


@given(st.lists(st.tuples(st.sampled_from(DECLARATIONS), st.booleans()), max_size=5), GAPS)
def test_parameters_are_named_or_given_a_place_for_a_name(chosen, gap):
    texts = [text.replace("@", "name" * named) for text, named in chosen]
    source = Source(MARKER + "(" + f",{gap}".join(texts) + ")")
    found = parameters(source, (len(MARKER), len(source.text) - 1))
    assert [p.name for p in found] == ["name" if named else None for _, named in chosen]
    for parameter, (text, _) in zip(found, chosen, strict=True):
        before = source.one_line(parameter.start, parameter.gap)
        assert before.strip() == text.partition("@")[0].strip()


@given(
    st.sampled_from(["", "if (a)", "else", "x = '\"';", 'f("<<<", R"x(")x");', "n = 1'000;"]),
    st.sampled_from(["k", "::k", "a::b<c<d>>::k<1>", "(*p)", "t[i].k", "p->template k<T>", "f()"]),
    st.sampled_from(["1, 2", "n >> 1, dim3{1, 2}", "f<g<h<int>>>::n, 1"]),
    GAPS,
)
def test_a_launch_is_rewritten_and_no_line_moves(before, callee, shape, gap):
    text = f"{MARKER}{{ {before}{gap}{callee}{gap}<<<{shape}{gap}>>>{gap}(a, (b)); }}"
    source = Source(text)
    rewrite_launches(source, "shape")
    edited = source.edited()
    assert edited.count("\n") == text.count("\n")
    expected = f"{{ {before} (shape({shape}), {callee}(a, (b))); }}"
    assert "".join(Source(edited).one_line(len(MARKER), len(edited)).split()) == "".join(
        expected.split()
    )


@needs_cpu
def test_parameters_may_hide_their_types_and_macros_may_have_any_name():
    source = """
        struct graph { int size; };
        template <class... More>
        __global__ void sum(graph* graph, More... more) { graph->size = T + (more + ...); }
        __global__ void quiet(int*) { assert(false); }
    """
    module = cn.Module(source, options=["-DT=100", "--define-macro", "NDEBUG", "--use_fast_math"])
    with cn.to_device(module.structs.graph(size=0)) as nest, cn.zeros(cn.i32) as other:
        module.kernels["sum<char, double>"][1, 1](nest, 2, 30.0)
        module.kernels.quiet[1, 1](other)
        assert (nest.to_host().size, other.to_host()) == (132, 0)


@needs_cpu
def test_inline_ptx_is_refused_at_its_line():
    with pytest.raises(cn.CompileError, match=r":2: error: inline PTX .*%laneid"):
        cn.Module('__global__ void k(int* p) {\n asm("mov.u32 %0, %%laneid;" : "=r"(*p)); }')


@needs_cpu
def test_a_launch_from_a_kernel_is_refused_at_its_line():
    with pytest.raises(cn.CompileError, match=r":2: error: .* cannot launch another"):
        cn.Module("__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }")


@needs_cpu
def test_a_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CUNEST_CXX", "no-such-compiler")
    with pytest.raises(cn.CompileError, match=r"no-such-compiler.*apt install g\+\+"):
        cn.Module("__global__ void k() {}")


@needs_cpu
def test_a_damaged_precompiled_header_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CUNEST_CACHE_DIR", str(tmp_path))
    for value in (1, 2):
        module = cn.Module(f"__global__ void put(int* p) {{ *p = {value}; }}")
        with cn.to_device(np.zeros(1, "i4")) as nest:
            module.kernels.put[1, 1](nest)
            assert nest.to_host()[0] == value
        products = list(tmp_path.glob("cpu-prelude/*/prelude.[ho]*"))
        assert products
        for path in products:
            path.write_bytes(path.read_bytes()[::-1])


@needs_cpu
@pytest.mark.parametrize("built", ["module", "program"])
def test_the_cache_may_be_deleted_in_the_middle_of_a_build(tmp_path, monkeypatch, built):
    monkeypatch.setenv("CUNEST_CACHE_DIR", str(cache := tmp_path / "cache"))
    product = prelude._product

    def then_deleted(*args):
        product(*args)
        found = product(*args)  # from the cache
        shutil.rmtree(cache / "cpu-prelude", ignore_errors=True)
        return found

    monkeypatch.setattr(prelude, "_product", then_deleted)
    text = "__global__ void put(int* p) { *p = 7; }\n"
    if built == "module":
        with cn.to_device(np.zeros(1, "i4")) as nest:
            cn.Module(text).kernels.put[1, 1](nest)
            assert nest.to_host()[0] == 7
    else:
        source, program = tmp_path / "main.cu", tmp_path / "main"
        main = "int main() { int* p; cudaMallocHost(&p, 4); put<<<1, 1>>>(p); "
        source.write_text(text + main + "cudaDeviceSynchronize(); return *p; }")
        run.build([source], [], program)
        assert subprocess.run([program]).returncode == 7
