"""Runs each case of sources/, as one program that is built for the back end in use."""

import re
from pathlib import Path

import pytest
from building import cunest, execute, needs_nvcc, output_of
from support import ON_GPU, needs_cpu

FILES = sorted(Path(__file__).with_name("sources").glob("*.c*"))
CASES = {
    name: notes
    for file in FILES
    for notes, name in re.findall(r"(?m)^((?://.*\n)*)CASE\((\w+)\)", file.read_text())
    if ON_GPU or not name.startswith("on_a_gpu")
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "cases"
    output_of(cunest("build", *FILES, "-o", path))
    return path


@pytest.mark.parametrize("name", CASES)
def test_case(program, name):
    done = execute(program, name)
    assert output_of(done).splitlines() == re.findall("// prints: (.*)", CASES[name])
    said = [line for line in done.stderr.splitlines() if line.startswith("cunest: ")]
    expected = re.findall("// says: (.*)", CASES[name])
    assert len(said) == len(expected), done.stderr
    for line, words in zip(said, expected, strict=True):
        assert words in line


@needs_cpu
@needs_nvcc
def test_the_cases_build_with_nvcc(tmp_path):
    output_of(cunest("build", *FILES, "-o", tmp_path / "cases", env={"CUNEST_BACKEND": "cuda"}))


MISUSES = {
    "to_device(Owner())": "not trivially copyable",
    "to_device(Virtual())": "virtual functions",
    "to_device(Untyped())": "a void* has no size",
    "to_device((float*)0)": "to_device(pointer) has no length",
    "to_device(std::vector<bool>())": "std::vector<bool> holds bits",
    "to_device(Halves())": "takes an integer or cunest::whole_block",
    "to_device(Both())": "several bases",
    "zeros<int>().launch(kernel, 1, 1)": "one argument for each",
    'zeros<int>().launch(kernel, 1, 1, "text")': "does not convert",
}


def test_misuse_is_one_short_message_each(tmp_path):
    source = tmp_path / "misuse.cu"
    source.write_text(
        """
        #include <cunest/host.cuh>
        struct Owner { std::vector<int> items; };
        struct Virtual { virtual void f() {} };
        struct Untyped { void* p; };
        template <class V> void cunest_fields(Untyped& u, V& visit) { visit(u.p, 1); }
        struct Halves { float* p; };
        template <class V> void cunest_fields(Halves& h, V& visit) { visit(h.p, 0.5); }
        struct Both : Untyped, Halves {};
        __global__ void kernel(int*) {}
        int main() {"""
        + "".join(f"cunest::{call};\n" for call in MISUSES)
        + "}"
    )
    done = cunest("build", source, "-o", tmp_path / "misuse")
    errors = [line for line in done.stderr.splitlines() if "error: " in line]
    assert done.returncode == 2
    assert len(errors) == len(MISUSES), done.stderr
    for words in MISUSES.values():
        assert any(words in line for line in errors), done.stderr
