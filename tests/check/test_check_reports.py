"""What `cunest check` writes: SARIF, the kinds left out, and its progress on a terminal."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pytest
from checking import check_text, run_check
from support import ROOT, needs_cpu

pytestmark = needs_cpu
CHECK = [sys.executable, "-m", "cunest.cli", "check"]

THREE_FAULTS = """\
__global__ void show(int* p) { printf("%d ", *p); }
int main() {
    int *freed, *half;
    cudaMalloc(&freed, 4);
    cudaFree(freed);
    show<<<1, 1>>>(freed);
    cudaMalloc(&half, 64);
    cudaMemset(half, 0, 16);
    show<<<1, 1>>>(half + 5);
    printf("[%s]", getenv("CUNEST_IGNORE"));
}
"""

UNTIL_A_KEY = """\
__global__ void poke(int* p) { p[1] = 1; }
int main() {
    int* p;
    cudaMalloc(&p, 4);
    for (int i = 0; i < 1200; ++i) poke<<<1, 1>>>(p);
    puts("ready");
    getchar();
    cudaFree(p);
}
"""


def line_of(location):
    return location["physicalLocation"]["region"]["startLine"]


def test_sarif_has_each_fault_with_its_rule_and_its_other_places(tmp_path):
    file = tmp_path / "my src" / "é#.cu"
    file.parent.mkdir()
    file.write_text(THREE_FAULTS)
    run_check(file, "--sarif", "out.sarif", cwd=tmp_path)
    document = json.loads((tmp_path / "out.sarif").read_text())
    (run,) = document["runs"]
    assert document["version"] == "2.1.0"
    assert run["invocations"][0]["executionSuccessful"]
    assert run["originalUriBaseIds"] == {"SRCROOT": {"uri": f"{tmp_path.as_uri()}/"}}
    places = {
        result["ruleId"]: list(map(line_of, result["locations"] + result["relatedLocations"]))
        for result in run["results"]
    }
    assert places == {"use-after-free": [1, 6, 4, 5], "uninit-read": [1, 9, 7, 8], "leak": [7]}
    artifact = run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]
    assert artifact == {"uri": "my%20src/%C3%A9%23.cu", "uriBaseId": "SRCROOT"}
    table = (ROOT / "docs/checking.md").read_text().partition("| Kind | Fault |")[2]
    documented = re.findall(r"(?m)^\| `([a-z-]+)` \|", table.partition("\n\n")[0])
    assert set(places) < set(documented) <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}


def test_sarif_says_why_nothing_ran_and_a_failed_write_loses_no_other_file(tmp_path):
    check_text(tmp_path, "int main() { oops; }", "--sarif", "out.sarif")
    (invocation,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"]
    assert "'oops'" in invocation["toolExecutionNotifications"][0]["message"]["text"]
    outcome = check_text(tmp_path, "int main() {}", "--sarif", "gone/out.sarif")
    assert (outcome.status, outcome.document["exit_code"]) == (2, 0)
    assert "could not write gone/out.sarif" in outcome.stderr


def test_ignored_kinds_are_left_out_and_the_program_is_told(tmp_path):
    some = check_text(tmp_path, THREE_FAULTS, "--ignore", "leak", "--ignore", "race,uninit-read")
    assert (some.status, some.faults) == (1, [("use-after-free", "main.cu", 1)])
    assert "[leak,race,uninit-read]" in some.stdout
    every = check_text(tmp_path, THREE_FAULTS, "--ignore", "leak,uninit-read,use-after-free")
    assert (every.status, every.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.cu", "--ignore", "leaks"], "no kind is named 'leaks'; the kinds are host-deref, "),
        ([], "expected the program's files or --project"),
        (["a.cu", "--project", "."], "not both"),
        (["a.cu", "--target", "a"], "--target needs --project"),
    ],
)
def test_wrong_arguments_are_refused(arguments, words):
    done = subprocess.run([*CHECK, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert words in done.stderr


def read_until(terminal, words):
    text, deadline = b"", time.monotonic() + 120
    while words not in text:
        assert time.monotonic() < deadline, text
        if select.select([terminal], [], [], 1)[0]:
            text += os.read(terminal, 4096)
    return text


def test_a_terminal_shows_a_long_run_and_is_left_as_it_was(tmp_path):
    (tmp_path / "main.cu").write_text(UNTIL_A_KEY)
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(its_end, (30, 100))
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": its_end}
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*CHECK, "main.cu"], cwd=tmp_path, env=env, **streams) as process:
        during = read_until(
            terminal, b"1,200 launches, 1 fault (latest: out-of-bounds at main.cu:1)"
        )
        assert process.communicate(b"\n")[0] == b"ready\n"
    assert b"\x1b[1;29r" in during
    assert b"\x1b[r" in read_until(terminal, b"1,200 times")
    os.close(terminal)
    os.close(its_end)


def test_a_pipe_gets_no_progress(tmp_path):
    outcome = check_text(tmp_path, "#include <unistd.h>\nint main() { sleep(3); }")
    assert (outcome.status, outcome.stderr) == (0, "")


def test_the_files_are_written_when_ctrl_c_has_also_ended_the_reader(tmp_path):
    (tmp_path / "main.cu").write_text(UNTIL_A_KEY)
    command = ["env", "--default-signal", *CHECK, "main.cu", "--json", "out.json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.stderr.close()
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert json.loads((tmp_path / "out.json").read_text())["faults"][0]["kind"] == "out-of-bounds"


@pytest.mark.parametrize(
    "thread", ["$PPID", "$(ls /proc/$PPID/task | sort -n | tail -n 1)"], ids=["main", "other"]
)
def test_a_signal_during_the_build_starts_no_more_files(tmp_path, thread):
    names = [f"part{number}.c" for number in range(2 * os.cpu_count() + 2)]
    for name in names:
        (tmp_path / name).touch()
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\necho >> calls\nkill -TERM {thread}\nsleep 1\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    command = ["env", "--default-signal", f"CUNEST_CXX={compiler}", *CHECK, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (143, "cunest check: interrupted by SIGTERM\n")
    assert len((tmp_path / "calls").read_text()) <= os.cpu_count()
