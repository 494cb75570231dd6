"""Runs each case of sources/, as one program that is built for the back end in use."""

import fcntl
import re
from pathlib import Path

import pytest
from building import execute, needs_nvcc, output_of, write
from command import cunest
from support import ON_GPU, UNDER_ASAN, needs_cpu

from cunest.compile.cuda import nvcc

SOURCES = Path(__file__).with_name("sources")
FILES = sorted(SOURCES.glob("*.c*"))
CLEAN = ["unions.cu", "maps.cu"]
"""The others make mistakes on purpose."""
CASES = {
    name: notes
    for file in FILES
    for notes, name in re.findall(r"(?m)^((?://.*\n)*)CASE\((\w+)\)", file.read_text())
    if ON_GPU or not name.startswith("on_a_gpu")
}


@pytest.fixture(scope="module")
def program(tmp_path_factory, worker_id):
    """nvcc takes minutes over it, so a run's workers share one build."""
    own = tmp_path_factory.getbasetemp()
    path = (own if worker_id == "master" else own.parent) / "cases"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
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
    others = [file for file in FILES if file.name not in CLEAN]  # the next test compiles those
    output_of(cunest("build", *others, "-o", tmp_path / "cases", env={"CUNEST_BACKEND": "cuda"}))


@needs_nvcc
@pytest.mark.parametrize("file", CLEAN)
def test_host_code_draws_no_warning_from_nvcc(tmp_path, file):
    flags = output_of(cunest("config", "--cflags")).split()
    flags += ["-std=c++17", "-arch=sm_90", "-Werror=all-warnings", "-c"]
    flags += ["-Xptxas=-suppress-stack-size-warning"]  # some of the kernels recurse
    output_of(execute(nvcc.find(), *flags, SOURCES / file, "-o", tmp_path / "cases.o"))


@needs_nvcc
@pytest.mark.parametrize("rdc", ["true", "false"])
def test_two_files_with_maps_and_sets_link_with_no_warning_from_nvcc(tmp_path, rdc):
    text = """
        #include <cunest/map.cuh>
        #include <cunest/set.cuh>
        using Words = cunest::map<cunest::string, int>;
        static __global__ void use(Words& words, cunest::set<short>& ids) {
            words.reserve(9), ++words["a"], words.insert("b", words.at("a")), words.erase("a");
            for (auto& [word, count] : words) ids.insert(count + word.size());
            for (short id : ids) words["c"] += *ids.find(id) + ids.contains(1) + ids.erase(2);
            words = cunest::clone(words), ids = {1, 2};
            if (words.slot(0) && ids.slot(ids.slots() - 1)) words.clear();
        }
        int NAME() { return cudaFuncSetCacheConfig(use, cudaFuncCachePreferL1); }
        """
    files = [write(tmp_path / f"{name}.cu", text.replace("NAME", name)) for name in ("main", "too")]
    flags = output_of(cunest("config", "--cflags")).split()
    flags += ["-std=c++17", "-arch=sm_90", "-Werror=all-warnings", f"-rdc={rdc}", *files]
    flags += output_of(cunest("config", "--libs")).split()
    done = execute(nvcc.find(), *flags, "-o", tmp_path / "main")
    assert (done.returncode, done.stderr) == (0, "")


@needs_cpu
@pytest.mark.skipif(UNDER_ASAN, reason="the checker and ASan both replace free")
@pytest.mark.parametrize("file", CLEAN)
def test_the_cases_are_clean_under_check(tmp_path, file):
    main = write(
        tmp_path / "main.cpp",
        """
        #include "cases.hpp"
        int main() {
            for (const auto& [name, run] : cases()) run();
        }
        """,
    )
    done = cunest("check", f"-I{SOURCES}", SOURCES / file, main)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_host_is_told_of_a_member_that_is_not_there(tmp_path):
    source = write(
        tmp_path / "main.cu",
        """
        #include <cunest/host.cuh>
        int main(int, char** words) {
            cunest::variant<int, float> number = 1.5f;
            if (words[1][0] == 'e') return cunest::optional<int>().value();
            if (words[1][0] == 'o') return number.get<int>();
            reinterpret_cast<char*>(&number)[4] = 7;
            return number == number;
        }
        """,
    )
    output_of(cunest("build", source, "-o", tmp_path / "main"))
    for way, words in [
        ("empty", "used the value of an empty optional"),
        ("other", "asked for member 0 of a variant that holds member 1"),
        ("tag", "found the tag 7 in a variant of 2 members"),
    ]:
        done = execute(tmp_path / "main", way)
        assert done.returncode != 0
        assert f"cunest: the host {words}" in done.stderr


MISUSES = {
    "to_device(Owner())": "not trivially copyable",
    "to_device(Virtual())": "virtual functions",
    "to_device(Untyped())": "a void* has no size",
    "to_device((float*)0)": "to_device(pointer) has no length",
    "to_device(std::vector<bool>())": "std::vector<bool> holds bits",
    "to_device(Halves())": "takes an integer or cunest::whole_block",
    "to_device(Both())": "several bases",
    "to_device(std::pair<int, std::string>())": "use std::tuple",
    "to_device(std::tuple<>())": "1 to 12 items",
    "to_device(std::optional<const int>())": "cannot be const",
    "to_device(std::complex<long double>())": "use std::complex<double>",
    "to_device(Maybe())": "use cunest::optional",
    "zeros<cunest::optional<cunest::string[2]>>().to_host()": "std::array for a C array",
    "to_device(std::map<float, int>())": "a float cannot be a key",
    "zeros<cunest::set<cunest::tuple<int, double>>>()": "round it to an integer",
    "to_device(std::set<int*>())": "a key cannot be a pointer",
    "to_device(std::set<std::string_view>())": "use an index, an id or a std::string",
    "to_device(std::map<Padded, int>())": "with no padding",
    "to_device(std::multimap<int, int>())": "no multimap",
    "to_device(std::map<int, const int>())": "a map's value cannot be const",
    "zeros<cunest::set<int[2]>>().to_host()": "no C array; use std::array",
    "zeros<int>().launch(kernel, 1, 1)": "one argument for each",
    'zeros<int>().launch(kernel, 1, 1, "text")': "does not convert",
}


# In thirds, since a build stops after ten errors. After one, nvcc leaves some templates alone.
PARTS = len(MISUSES) if ON_GPU else 3


@pytest.mark.parametrize("calls", [[*MISUSES][first::PARTS] for first in range(PARTS)])
def test_misuse_is_one_short_message_each(tmp_path, calls):
    source = tmp_path / "misuse.cu"
    source.write_text(
        """
        #include <complex>
        #include <cunest/host.cuh>
        struct Owner { std::vector<int> items; };
        struct Virtual { virtual void f() {} };
        struct Untyped { void* p; };
        template <class V> void cunest_fields(Untyped& u, V& visit) { visit(u.p, 1); }
        struct Halves { float* p; };
        template <class V> void cunest_fields(Halves& h, V& visit) { visit(h.p, 0.5); }
        struct Both : Untyped, Halves {};
        struct Maybe { std::optional<float*> p; };
        template <class V> void cunest_fields(Maybe& m, V& visit) { visit(m.p); }
        struct Padded { char tag; int id; };
        __global__ void kernel(int*) {}
        int main() {"""
        + "".join(f"cunest::{call};\n" for call in calls)
        + "}"
    )
    done = cunest("build", source, "-o", tmp_path / "misuse")
    errors = [line for line in done.stderr.splitlines() if "error: " in line]
    assert done.returncode == 2
    assert len(errors) == len(calls), done.stderr
    for call in calls:
        assert any(MISUSES[call] in line for line in errors), done.stderr
