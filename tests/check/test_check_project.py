"""`cunest check --project`: real CMake projects, and compile commands from other tools."""

import json
import shutil
import subprocess
import textwrap

import pytest
from checking import run_check
from compilers import needs_nvcc
from support import needs_cpu

from cunest.compile.cuda import nvcc

pytestmark = needs_cpu
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
GENERATORS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}"))
    for name, tool in [("Ninja", "ninja"), ("Unix Makefiles", "make")]
]

CUDA_PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(fills C CXX CUDA)
        add_subdirectory(lib)
        add_executable(good good.cu)
        add_executable(bad.one bad.cpp)
        set_target_properties(good PROPERTIES OUTPUT_NAME "all good" CUDA_SEPARABLE_COMPILATION ON)
        target_compile_definitions(good PRIVATE COUNT=4)
        target_compile_definitions(bad.one PRIVATE COUNT=5)
        target_link_libraries(good fill)
        target_link_libraries(bad.one fill)""",
    "lib/CMakeLists.txt": """
        add_library(fill STATIC fill.cu "a name.c")
        set_target_properties(fill PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_include_directories(fill PUBLIC "../my headers")
        target_include_directories(fill SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
        target_compile_definitions(fill PRIVATE "NAME=\\"a b,c\\"")""",
    "my headers/fill.h": """
        #include <cstdio>
        #include <cuda_runtime.h>
        extern "C" const char* name();
        void fill(int count);""",
    "lib/a name.c": "const char* name(void) { return NAME; }",
    "lib/fill.cu": """
        #include <fill.h>
        __global__ void each(int* p) { p[threadIdx.x] = 1; }
        __device__ int twice(int x) { return 2 * x; }
        void fill(int count) {
            int* p;
            cudaMalloc(&p, 16);
            each<<<1, count>>>(p);
            cudaFree(p);
        }""",
    "good.cu": """
        #include <fill.h>
        __device__ int twice(int);
        __global__ void say() { printf("good %d\\n", twice(COUNT)); }
        int main() { fill(COUNT); say<<<1, 1>>>(); }""",
    "bad.cpp": """
        #include <fill.h>
        int main(int, char** argv) { fill(COUNT); printf("%s %s\\n", name(), argv[1]); }""",
}

LIBRARIES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(libraries CXX)
        add_library(inner STATIC inner.cpp spare_main.cpp)
        add_library(plugins STATIC plugin.cpp)
        add_library(parts OBJECT part.cpp)
        add_library(outer SHARED outer.cpp)
        set_target_properties(outer PROPERTIES VERSION 1.2 SOVERSION 1)
        target_link_libraries(outer PRIVATE inner)
        add_executable(broken broken.cpp)
        add_executable(plain plain.cpp)
        target_link_libraries(plain inner plugins)
        add_executable(whole whole.cpp)
        target_precompile_headers(whole PRIVATE <cstdio>)
        target_link_libraries(whole parts outer ${CMAKE_SOURCE_DIR}/libready.so
                              -Wl,--whole-archive plugins -Wl,--no-whole-archive)""",
    "inner.cpp": "int inner() { return 1; }",
    "spare_main.cpp": "int main() { return 9; }",
    "plugin.cpp": '#include <cstdio>\nint said = puts("plugin");',
    "part.cpp": "int part() { return 20; }",
    "outer.cpp": "int inner(); int outer() { return inner() + 300; }",
    "ready.cpp": "int ready() { return 4000; }",
    "broken.cpp": "int main() { return oops; }",
    "plain.cpp": '#include <cstdio>\nint inner(); int main() { printf("%d\\n", inner()); }',
    "whole.cpp": """
        int part(), outer(), ready();
        int main() { printf("%d", part() + outer() + ready()); }""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n") + "\n")
    return folder


def configure(folder, generator, *options):
    command = ["cmake", "-B", "the build", "-G", generator, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    done = subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_cmake
@needs_nvcc
@pytest.mark.parametrize("generator", GENERATORS)
def test_a_library_and_two_executables(tmp_path, generator):
    root, compiler = write(tmp_path / "my project", CUDA_PROJECT), nvcc.find()
    libraries = f"-DCMAKE_CUDA_FLAGS=-L{compiler.parent.parent}/lib"
    configure(root, generator, f"-DCMAKE_CUDA_COMPILER={compiler}", libraries)

    both = run_check("--project", "the build", "--", "word", cwd=root)
    assert (both.status, both.stdout) == (1, "a b,c word\ngood 8\n"), both.stderr
    assert both.faults == [("out-of-bounds", "lib/fill.cu", 2)]
    assert both.document["faults"][0]["target"] == "bad.one"
    assert both.stderr.endswith("target bad.one: 1 fault\ncunest check: target good: no faults\n")

    one = run_check("--project", "the build", "--target", "good", "-DCOUNT=3", cwd=root)
    assert (one.status, one.stdout) == (0, "good 6\n")
    assert one.document["targets"] == [{"name": "good", "exit_code": 0}]

    for name, words in [("gone", "no such target"), ("fill", "that is a library")]:
        wrong = run_check("--project", "the build", "--target", name, cwd=root)
        assert wrong.status == 2
        assert f"{words}; the executables are bad.one, good" in wrong.stderr


@needs_cmake
@pytest.mark.parametrize("generator", GENERATORS)
def test_each_sort_of_library_and_a_target_that_does_not_build(tmp_path, generator):
    write(tmp_path, LIBRARIES)
    command = ["g++", "-shared", "-fPIC", "ready.cpp", "-o", "libready.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    configure(tmp_path, generator)
    (tmp_path / "compile_commands.json").symlink_to("the build/compile_commands.json")
    outcome = run_check("--project", ".", cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (2, "1\nplugin\n4321"), outcome.stderr
    assert outcome.document["error"].startswith("target broken: broken.cpp")
    codes = {target["name"]: target["exit_code"] for target in outcome.document["targets"]}
    assert codes == {"broken": None, "plain": 0, "whole": 0}

    database = tmp_path / "the build/compile_commands.json"
    entries = json.loads(database.read_text())
    database.write_text(json.dumps([e for e in entries if not e["file"].endswith("plain.cpp")]))
    stale = run_check("--project", database, "--target", "plain", cwd=tmp_path)
    assert "does not say how the build/CMakeFiles/plain.dir/plain.cpp.o is made" in stale.stderr


def test_each_file_has_its_own_options_in_any_form(tmp_path):
    files = {
        "src/main.cpp": """
            #include <cstdio>
            #include <first.h>
            #include <second.h>
            #include <system.h>
            #include <cuda_runtime.h>
            extern "C" int from_c();
            __global__ void say() {
                printf("%d %d %d %s %ld\\n", A + B, FORCED, HOST, TEXT, __cplusplus);
            }
            #ifndef GONE
            int main() { say<<<1, 1>>>(); return from_c(); }
            #endif""",
        "src/other.c": """
            #include "quoted.h"
            int from_c(void) { return __STDC_VERSION__ % 100 + A; }""",
        "one/first.h": "",
        "two/second.h": "",
        "sys tem/system.h": "",
        "quoted/quoted.h": "",
        "toolkit/cuda_runtime.h": "#error not this one",
        "build/forced.h": "#define FORCED (A * 7)",
        "build/outer.rsp": "--include-path ../one,../two -I../toolkit -optf=inner.rsp",
        "build/inner.rsp": '--system-include="../sys tem"\r\n-DA=1,B=2',
        "build/c.rsp": "-iquote ../quoted",
    }
    write(tmp_path, files)
    command = (
        "ccache /opt/bin/nvcc --pre-include forced.h --options-file outer.rsp -x cu --std c++20 "
        r"""-D GONE --undefine-macro=GONE -Xcompiler -Wall,-DHOST=5 '-DTEXT="x, y"' """
        "../src/main.cpp"
    )
    arguments = ["gcc", "@c.rsp", "-std=c99", "-stdlib=libc++", "-DA=40", "-c", "../src/other.c"]
    entries = [
        {"directory": str(tmp_path / "build"), "file": "../src/main.cpp", "command": command},
        {"directory": ".", "file": "../src/other.c", "arguments": arguments},
    ]
    text = json.dumps(entries, indent=1).replace("\n", "\r\n")
    (tmp_path / "build/compile_commands.json").write_text(text, encoding="utf-8-sig")
    outcome = run_check("--project", "build", cwd=tmp_path)
    assert outcome.stdout == "3 7 5 x, y 202002\n", outcome.stderr
    assert outcome.document["exit_code"] == 41


def commands(*lines):
    entries = [{"directory": ".", "file": line.split()[-1], "command": line} for line in lines]
    return json.dumps(entries).encode()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"),
        (b'[{"directory": ', "compile_commands.json is not valid JSON"),
        ("[]".encode("utf-16"), "not UTF-16"),
        (b"{}", "expected a list"),
        (b"[]", "lists no C, C++ or CUDA file"),
        (b'[{"directory": ".", "file": "a.cu", "arguments": [1]}]', "entry 1 needs"),
        (commands("nvcc '-DX a.cu"), "no closing quotation"),
        (commands("nvcc @gone.rsp a.cu"), "could not read gone.rsp"),
        (commands("nvcc @loop.rsp a.cu"), "loop.rsp: this file of options names itself"),
        (commands("nvcc gone.cu"), "gone.cu: no such file"),
        (commands("nvcc a.cu", "nvcc b.cu"), "main is in a.cu, b.cu"),
    ],
)
def test_what_is_wrong_with_a_project_is_named(tmp_path, data, words):
    write(tmp_path, {"a.cu": "int main() {}", "b.cu": "int main() {}", "loop.rsp": "@loop.rsp"})
    if data:
        (tmp_path / "compile_commands.json").write_bytes(data)
    outcome = run_check("--project", ".", cwd=tmp_path)
    assert (outcome.status, outcome.document["exit_code"]) == (2, None)
    assert words in outcome.stderr
