"""The `cunest` command: its arguments, its exit status, and the programs that it takes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from checking import PAIRS, check_text, run_check
from support import needs_cpu, run_python

import cunest as cn

OVERRUN = """
    __global__ void fill(int* p) {
        p[blockIdx.x * blockDim.x + threadIdx.x] = 1;
    }
    int main() {
        int* p;
        cudaMalloc(&p, 20000 * sizeof(int));
        for (int i = 0; i < 3; ++i) fill<<<100, 256>>>(p);
        cudaFree(p);
        return 7;
    }
"""


def test_info_names_the_back_end_the_compiler_and_the_cache(tmp_path):
    env = {"CUNEST_CACHE_DIR": str(tmp_path), "CUNEST_CXX": "no-such-compiler"}
    lines = run_python("-m", "cunest.cli", "info", env=env).splitlines()
    values = {line[:12].strip(): line[12:] for line in lines}
    assert values["back end"] == cn.backend()
    assert values["cache"].startswith(str(tmp_path))
    assert "apt install g++" in values["g++"]


@needs_cpu
def test_repeats_are_folded_and_the_first_is_the_lowest_thread(tmp_path):
    outcome = check_text(tmp_path, OVERRUN)
    assert (outcome.status, outcome.document["exit_code"]) == (1, 7)
    assert outcome.faults == [("out-of-bounds", "main.cu", 2)]
    assert f"{3 * (100 * 256 - 20000):,} times" in outcome.stderr
    assert "thread (32, 0, 0) of block (78, 0, 0)" in outcome.stderr
    assert "allocated by cudaMalloc at main.cu:6" in outcome.stderr
    assert "\x1b" not in outcome.stderr


@needs_cpu
def test_a_terminal_gets_colour(tmp_path):
    (tmp_path / "main.cu").write_text(OVERRUN)
    reader, writer = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [sys.executable, "-m", "cunest.cli", "check", "main.cu"]
    subprocess.run(command, cwd=tmp_path, stderr=writer, env=env | {"TERM": "xterm"}, timeout=120)
    os.close(writer)
    assert b"\x1b[1;31mout-of-bounds" in os.read(reader, 4096)
    os.close(reader)


@needs_cpu
def test_several_languages_options_arguments_and_input(tmp_path):
    files = {
        "include/kernels.h": "void scale(int* values, int n);",
        "kernels.cu": """
            #include <kernels.h>
            extern __device__ int offset;
            __device__ int times(int x);
            __global__ void each(int* v) { v[threadIdx.x] = times(v[threadIdx.x]) + offset; }
            void scale(int* values, int n) { each<<<1, n>>>(values); }""",
        "device.cu": """
            __device__ int offset = 1;
            __device__ int times(int x) { return x * FACTOR; }""",
        "read.c": """
            #include <stdio.h>
            #include <cuda_runtime.h>
            int* read_one(void) {
                int new, *p;
                scanf("%d", &new);
                cudaMalloc((void**)&p, sizeof new);
                cudaMemcpy(p, &new, sizeof new, cudaMemcpyHostToDevice);
                return p;
            }""",
        "main.cpp": """
            #include <cuda_runtime.h>
            #include <iostream>
            #include <thread>
            #include "kernels.h"
            extern "C" int* read_one();
            int main(int, char** argv) {
                int *p = read_one(), result;
                std::thread(scale, p, 1).join();
                cudaMemcpy(&result, p, sizeof result, cudaMemcpyDeviceToHost);
                std::cout << result << argv[1] << argv[2];
                std::cerr << "own words";
                return cudaFree(p);
            }""",
    }
    (tmp_path / "include").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = [*list(files)[1:], "-I", "include", "-DFACTOR=6", "--", " a b", "--json"]
    outcome = run_check(*arguments, cwd=tmp_path, stdin="7")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "43 a b--json", "own words")


@needs_cpu
def test_every_form_of_launch_and_parameter(tmp_path):
    text = r"""
        #include <cstdio>
        #include <utility>
        struct Pair { int a, b; };
        struct Counted {
            static inline int copies = 0, ends = 0;
            Counted() = default;
            Counted(const Counted&) { ++copies; }
            ~Counted() { ++ends; }
            int value = 5;
        };
        template <class T> struct Box { using type = T; };
        template <class T> void operator<<(int, Box<T>) {}
        template void operator<<<int>(int, Box<int>);
        __device__ int total;
        __global__ void add(int n) { total += n; }
        __global__ void add(Pair p) { total += p.a * p.b; }
        __global__ void counted(Counted c) { atomicAdd(&total, c.value++); }
        __global__ void unnamed(unsigned long, const Pair*, Box<int>::type, float[], int (*)(int),
                                struct Pair Pair, std::pair<int, int>* = 0) { total += 100; }
        namespace a::b {
        template <int N, class T, class... Rest>
        __global__ void sum(typename Box<T>::type first, Rest... rest) {
            total += N + first + (0 + ... + rest);
        }
        }
        template <class T> auto choose() { return static_cast<void (*)(T)>(add); }
        struct Table { void (*kernel)(int) = add; } table, *pointer = &table;
        __global__ void finish() { printf("%s %d '<<<' %c\n", __func__, total, '"'); }
        int main() {
            add<<<1, 1>>>(1'000);
            add << < 4 >> 2, dim3{1, 1} >> > ({2, 3});
            if (false) {} else add<<<1,
                1>>>(
                    10);
            counted<<<1, 2>>>(Counted());
            Counted kept;
            counted<<<1, 2>>>(kept);
            unnamed<<<1, 1>>>(0, NULL, 0, nullptr, 0, {});
            a::b::sum<(2 > 1), Box<int>::type><<<1, sizeof(Box<Box<int>>)>>>(2, 3, 4L);
            choose<int>()<<<1, 1>>>(20000);
            pointer->kernel<<<1, 1>>>(300000);
            [] { finish<<<1, 1, 0, cudaStreamPerThread>>>(); }();
            printf("%d %d\n", Counted::copies, Counted::ends);
        }
    """
    outcome = check_text(tmp_path, text)
    assert (outcome.stderr, outcome.stdout) == ("", "1 2\nfinish 321146 '<<<' \"\n")


@needs_cpu
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "int main() {\n cudaIpcCloseMemHandle(0); }",
            "not supported by cunest check: cudaIpcCloseMemHandle",
        ),
        ("#include <mma.h>\nint main() {}", "not supported by cunest check: mma.h"),
        ('__global__ void k() {\n asm volatile("exit;"); }', "main.cu:2: error: inline PTX"),
        ("int main() {\n return oops; }", "main.cu:2: error: 'oops'"),
        ("void f();\nint main() { f(); }", "main.cu:2: undefined reference to `f()'"),
        ("int main() {\n abort(); }", "main.cu:2: the program ended with SIGABRT"),
        ("int f() {}\nint main() { f(); }", "main.cu:1: this function must return a value"),
        ("int main() { for (;;) clock(); }", "still running after 1 s"),
    ],
)
def test_what_cannot_be_checked_gives_status_2_and_the_reason(tmp_path, text, words):
    outcome = check_text(tmp_path, text, "--timeout", "1" if "for" in text else "60")
    assert (outcome.status, outcome.faults) == (2, [])
    assert words in outcome.stderr
    assert words in outcome.document["error"]


@needs_cpu
@pytest.mark.parametrize(("name", "words"), [("gone.cu", "no such file"), ("a.txt", "ends in .cu")])
def test_a_wrong_file_is_refused(tmp_path, name, words):
    (tmp_path / "a.txt").touch()
    outcome = run_check(name, cwd=tmp_path)
    assert (outcome.status, outcome.document["exit_code"]) == (2, None)
    assert words in outcome.stderr


@needs_cpu
def test_a_reset_frees_everything_and_a_failed_free_is_not_also_a_leak(tmp_path):
    text = """
        int main() {
            int *forgotten, *late, *wrong;
            cudaMalloc(&forgotten, 4);
            cudaMalloc(&late, 4);
            cudaMalloc(&wrong, 4);
            cudaFreeHost(wrong);
            cudaDeviceReset();
            cudaFree(late);
        }
    """
    faults = [(kind, line) for kind, _, line in check_text(tmp_path, text).faults]
    assert faults == [("invalid-free", 6), ("leak", 3), ("double-free", 8)]


@needs_cpu
def test_faults_before_a_hang_or_a_crash_are_kept(tmp_path):
    text = """
        int main(int argc, char**) {
            int *p, *volatile none = nullptr;
            cudaMalloc(&p, 4);
            *p = 1;
            while (argc > 1) clock();
            return *none;
        }
    """
    hung = check_text(tmp_path, text, "--timeout", "2", "--", "hang")
    assert (hung.status, hung.faults) == (1, [("host-deref", "main.cu", 4)])
    crashed = check_text(tmp_path, text)
    assert crashed.faults == [("host-deref", "main.cu", 4), ("null-deref", "main.cu", 6)]
    assert crashed.document["exit_code"] == -11


@needs_cpu
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("make(p); read<<<1, 1>>>(p);", "make takes 'p' by value"),
        (
            "cudaMalloc(&p, 64); cudaMemset(p, 0, 16); read<<<1, 1>>>(p + 5);",
            "multiply it by sizeof (4)",
        ),
        (
            "int** t; cudaMalloc(&t, 8); grow<<<1, 1>>>(t); cudaFree(t);",
            "The block that held the pointer was freed at main.cu:6",
        ),
    ],
)
def test_the_likely_cause_is_named(tmp_path, body, cause):
    text = f"""
        __global__ void read(int* p) {{ printf("%d", *p); }}
        __global__ void grow(int** t) {{ *t = new int; }}
        void make(int* p) {{
            cudaMalloc((void**)&p, 4); }}
        int main() {{
            int* p = nullptr; {body} }}
    """
    assert cause in check_text(tmp_path, text).document["faults"][0]["message"]


@needs_cpu
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("crlf.cu", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
        ('a b/it\'s "x" $y; é\\.cu', lambda data: data.replace(b"// fault", b"// caf\xe9's")),
        ("@options.cu", lambda data: data.rstrip()),
    ],
)
def test_encodings_and_odd_names_change_nothing(tmp_path, name, change):
    pair = next(pair for pair in PAIRS if pair.path.stem == "mirrored_array")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(change(pair.path.read_bytes()))
    outcome = run_check(name, "-D", "FAULT", cwd=tmp_path)
    kind, _, line = pair.fault
    assert outcome.faults[0] == (kind, name, line)
    assert "array[0] = 5;" in outcome.stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@needs_cpu
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_ends_the_program_and_keeps_the_report(tmp_path, name):
    (tmp_path / "main.cu").write_text(
        r"""#include <unistd.h>
        __global__ void copy(int* p) { p[1] = p[0]; }
        int main() {
            int* p;
            cudaMalloc(&p, 8);
            copy<<<1, 1>>>(p);
            printf("%d\n", getpid());
            for (;;) pause();
        }"""
    )
    number, scratch = signal.Signals[name], tmp_path / "scratch"
    scratch.mkdir()
    # A test run in the background may have inherited these signals as ignored.
    command = ["env", "--default-signal", f"TMPDIR={scratch}", sys.executable, "-m", "cunest.cli"]
    command += ["check", "main.cu", "--json", "out.json", "--sarif", "out.sarif"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as process:
        program = int(process.stdout.readline())
        # A terminal sends Ctrl-C to the program too.
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, number)
        _, report = process.communicate(timeout=60)
    deadline = time.monotonic() + 10
    while is_running(program) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(program)
    if name != "SIGKILL":
        document = json.loads((tmp_path / "out.json").read_text())
        assert [fault["kind"] for fault in document["faults"]] == ["uninit-read"]
        assert (process.returncode, document["error"]) == (128 + number, f"interrupted by {name}")
        assert "main.cu:2: uninit-read" in report
        (run,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
        assert [result["ruleId"] for result in run["results"]] == ["uninit-read"]
        assert not run["invocations"][0]["executionSuccessful"]
        assert list(scratch.iterdir()) == []


@needs_cpu
@pytest.mark.parametrize(("size", "most"), [(16, 1500), (2000, 6500)])
def test_many_small_blocks_take_little_memory_and_are_still_checked(tmp_path, size, most):
    text = """
        #include <cstdio>
        #include <vector>
        __global__ void poke(char* p) { p[SIZE + 60] = 1; }
        int main() {
            std::vector<char*> blocks(100000);
            for (auto& p : blocks) cudaMalloc(&p, SIZE);
            poke<<<1, 1>>>(blocks[50000]);
            for (auto p : blocks) cudaFree(p);
            long peak = 0;  // not ru_maxrss, which starts from that of the parent
            char line[200];
            for (FILE* f = fopen("/proc/self/status", "r"); fgets(line, sizeof line, f);)
                sscanf(line, "VmHWM: %ld", &peak);
            printf("%ld", peak * 1024 / blocks.size());
        }
    """
    outcome = check_text(tmp_path, text, f"-DSIZE={size}")
    assert outcome.faults == [("out-of-bounds", "main.cu", 3)]
    assert f"offset {size + 60:,} of a device block" in outcome.stderr
    assert size < int(outcome.stdout) < most


@needs_cpu
def test_the_child_of_a_fork_answers_only_for_itself(tmp_path):
    text = """
        #include <sys/wait.h>
        #include <unistd.h>
        __global__ void say() { printf("once"); }
        int main() {
            int *p, *own;
            cudaMalloc(&p, 4);
            say<<<1, 1>>>();
            if (!fork()) cudaMalloc(&own, 4), exit(0);
            wait(0);
            *p = 1;
            cudaFree(p);
        }
    """
    outcome = check_text(tmp_path, text)
    assert sorted(outcome.faults) == [("host-deref", "main.cu", 10), ("leak", "main.cu", 8)]
    assert outcome.stdout == "once"


@needs_cpu
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["main.cu", "wide.h"])
def test_utf_16_is_named(tmp_path, name, encoding):
    (tmp_path / "main.cu").write_text('#include "wide.h"\n')
    (tmp_path / name).write_text("#include <cstdio>\nint main() {}\n", encoding=encoding)
    outcome = run_check("main.cu", cwd=tmp_path)
    assert outcome.status == 2
    assert re.search(rf"{name}:1: .*UTF-16.*save it as UTF-8", outcome.stderr), outcome.stderr
