"""`cunest run`, `build` and `config`, and builds by plain nvcc and by CMake."""

import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from building import execute, needs_nvcc, output_of, write
from command import cunest
from compilers import skip_without_headers
from support import ON_GPU, ROOT, needs_cpu

from cunest.compile.cuda import nvcc

EXAMPLES = ROOT / "examples" / "cpp"
ACROSS_FILES = sorted((EXAMPLES / "across_files").glob("*.c*"))
LAST_SQUARE = f"the last square is {3_999_999**2}\n"
GOOD = sorted((ROOT / "tests/check/programs_by_folder").glob("*/good"))
ARCH = "-arch=native" if ON_GPU else "-arch=sm_90"


@pytest.mark.parametrize(
    ("files", "output"),
    [
        ([EXAMPLES / "inner_arrays.cu"], "27 takes 111 steps, and peaks at 9232\n"),
        ([EXAMPLES / "matrix.cu"], "2 4 6\n8 10 12\n"),
        ([EXAMPLES / "class_member.cu"], "10 20 30 2 2.5 \n"),
        (ACROSS_FILES, LAST_SQUARE),
    ],
    ids=["inner_arrays", "matrix", "class_member", "across_files"],
)
def test_the_examples(files, output):
    done = cunest("run", *files)
    assert (output_of(done), done.stderr) == (output, "")


@pytest.mark.parametrize("folder", GOOD, ids=lambda folder: folder.parent.name)
def test_programs_that_never_heard_of_cunest(folder):
    expected = json.loads((folder.parent / "expect.json").read_text())["stdout"]
    skip_without_headers(*(files := sorted(folder.glob("*.c*"))))
    done = cunest("run", *files)
    assert (output_of(done), done.stderr) == (expected, "")


@pytest.mark.parametrize(("name", "printed"), [("graph_edge", 1007), ("captured_branches", 9)])
def test_a_program_may_launch_graphs(name, printed):
    source = ROOT / "tests" / "check" / "programs" / f"{name}.cu"
    assert output_of(cunest("run", source)) == f"{printed}\n"


ECHO = """
    #include <csignal>
    #include <cstdio>
    #include <unistd.h>
    #include <cunest/host.cuh>
    #include "near.h"
    #include <far.h>
    int main(int count, char** words) {
        std::printf("%s %d %d %d %s\\n", TEXT, N, NEAR, FAR, words[count - 1]);
        std::fflush(stdout);
        if (words[1][0] == 'w') sleep(100);
        if (words[1][0] == 's') raise(SIGUSR1);
        return 7;
    }"""


@pytest.fixture
def echo(tmp_path):
    """Its names and macros would mean something to a shell, or to nvcc."""
    folder = tmp_path / "a b,$(touch x)'é"
    write(folder / "near.h", "#define NEAR 2")
    write(folder / "in,c `x`" / "far.h", "#define FAR 3")
    source = write(folder / "-ma$in.cu", ECHO)
    return [source, "-I", folder / "in,c `x`", '-DTEXT="a,b $HOME"', "-DN=1"]


def test_run_passes_text_on_as_it_is_and_gives_the_status(echo):
    done = cunest("run", *echo, "--", "x", "--last one")
    assert (done.returncode, done.stdout) == (7, "a,b $HOME 1 2 3 --last one\n"), done.stderr


@needs_cpu
def test_run_ends_as_the_program_does(echo):
    assert cunest("run", *echo, "--", "signal").returncode == -signal.SIGUSR1
    done = cunest("run", *echo, "--timeout", "0.5", "--", "wait")
    assert (done.returncode, "still running after 0.5 s" in done.stderr) == (124, True)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=needs_nvcc)])
def test_a_built_program_needs_nothing_from_its_environment(echo, tmp_path, backend):
    output_of(cunest("build", *echo, "-o", "a pp", cwd=tmp_path, env={"CUNEST_BACKEND": backend}))
    assert not (tmp_path / "x").exists(), "a shell ran the folder's name"
    kept = [
        f"{name}={os.environ[name]}"
        for name in ("LD_PRELOAD", "ASAN_OPTIONS")
        if name in os.environ
    ]
    done = execute("env", "-i", *kept, tmp_path / "a pp", "x")
    assert (done.returncode, done.stdout) == (7, "a,b $HOME 1 2 3 x\n"), done.stderr


def test_a_build_that_fails_says_why_and_writes_nothing(tmp_path):
    source = write(tmp_path / "main.cu", "int main() {\n return missing; }")
    for arguments, words in [
        ([source], "missing"),
        ([tmp_path / "none.cu"], "no such file"),
        ([source, "-o", source], "that is a source"),
        ([source, "-o", tmp_path], "that is a folder"),
    ]:
        done = cunest("build", *arguments, cwd=tmp_path)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["main.cu"]
    assert "missing" in source.read_text()


@needs_cpu
def test_a_fault_on_the_cpu_is_one_line_and_an_error_code(tmp_path):
    text = """
        __global__ void stray(int* p) { *p = 1; }
        int main() { stray<<<1, 1>>>(nullptr); return cudaDeviceSynchronize() != cudaSuccess; }"""
    done = cunest("run", write(tmp_path / "main.cu", text))
    line = "cunest: kernel stray used a null pointer; `cunest check` finds the line\n"
    assert (done.returncode, done.stderr) == (1, line)


def run_on_a_gpu(program):
    """Without one, the program starts, and CUDA's calls fail."""
    done = execute(program)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == (LAST_SQUARE if ON_GPU else "the last square is 0\n")


def config(option):
    return shlex.split(output_of(cunest("config", option)))


@needs_nvcc
@pytest.mark.parametrize("flags", [[], ["-rdc=true"], ["--default-stream=per-thread"]], ids=str)
def test_one_nvcc_line(tmp_path, flags):
    compiler = nvcc.find()
    command = [compiler, ARCH, *flags, f"-L{compiler.parent.parent}/lib", *config("--cflags")]
    done = execute(*command, *ACROSS_FILES, *config("--libs"), "-o", tmp_path / "app")
    assert output_of(done) + done.stderr == ""
    run_on_a_gpu(tmp_path / "app")


@needs_nvcc
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_package(tmp_path):
    compiler = nvcc.find()
    options = [f"-Dcunest_DIR={output_of(cunest('config', '--cmake-dir')).strip()}"]
    options += [
        f"-DCMAKE_CUDA_COMPILER={compiler}",
        f"-DCMAKE_CUDA_FLAGS=-L{compiler.parent.parent}/lib",
    ]
    output_of(execute("cmake", "-S", EXAMPLES / "across_files", "-B", tmp_path, *options))
    output_of(execute("cmake", "--build", tmp_path, "-j2"))
    run_on_a_gpu(tmp_path / "across_files")


@needs_nvcc
def test_files_that_call_each_other_get_relocatable_code(tmp_path):
    write(tmp_path / "make.cu", "__device__ int* make() { return new int(7); }")
    text = """
        __device__ int* make();
        __device__ int found;
        __global__ void use() { int* p = make(); found = *p; delete p; }
        int main() {
            int value = 0;
            use<<<1, 1>>>();
            cudaMemcpyFromSymbol(&value, found, sizeof value);
            return value;
        }"""
    files = [tmp_path / "make.cu", write(tmp_path / "main.cu", text)]
    output_of(cunest("build", *files, "-o", tmp_path / "app", env={"CUNEST_BACKEND": "cuda"}))
    assert execute(tmp_path / "app").returncode == 7 * ON_GPU


@needs_nvcc
def test_a_file_that_was_built_without_cunest_keeps_its_own_blocks(tmp_path):
    plain = """
        __global__ void make(int** slot) { *slot = new int(7); }
        void make_on_cudas_heap(int** slot) { make<<<1, 1>>>(slot); }"""
    text = """
        void make_on_cudas_heap(int** slot);
        __global__ void use(int** slot) { delete *slot; slot[1] = (int*)size_t(**slot); }
        int main() {
            int** slot = nullptr;
            size_t value = 0;
            cudaMalloc(&slot, 16);
            make_on_cudas_heap(slot);
            use<<<1, 1>>>(slot);
            cudaMemcpy(&value, slot + 1, sizeof value, cudaMemcpyDeviceToHost);
            return value;
        }"""
    compiler = nvcc.find()
    command = [compiler, ARCH, f"-L{compiler.parent.parent}/lib"]
    output_of(execute(*command, "-c", write(tmp_path / "plain.cu", plain), cwd=tmp_path))
    files = [write(tmp_path / "main.cu", text), "plain.o"]
    output_of(execute(*command, *config("--cflags"), *files, *config("--libs"), cwd=tmp_path))
    done = execute(tmp_path / "a.out")
    assert (done.returncode, "was left alone" in done.stderr) == (7 * ON_GPU, ON_GPU)


def test_every_wrapped_call_has_its_wrapper():
    folder = Path(config("--cflags")[0].removeprefix("-I"), "cunest", "program")
    defined = re.findall(
        r"(?m)^CUNEST_\w+\((?:\w+, (?=\w))?(\w+), \(", (folder / "wrappers.hpp").read_text()
    )
    assert sorted(defined) == sorted((folder / "wrapped.txt").read_text().split())
