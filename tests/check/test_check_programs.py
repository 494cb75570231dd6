"""`cunest check` on programs with one known fault each, and on the same programs corrected."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checking import PAIRS, run_check
from compilers import skip_without_headers
from support import needs_cpu, needs_gpu

from cunest.compile.cuda import nvcc

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("programs_by_folder/*/expect.json"))
each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.path.stem)


@needs_cpu
@each_pair
def test_the_first_fault_is_the_known_one(pair):
    skip_without_headers(pair.path)
    outcome = run_check(pair.path.name, "-DFAULT", cwd=pair.path.parent)
    assert outcome.status == 1, outcome.stderr
    assert outcome.faults[0] in pair.places, outcome.stderr
    for words in pair.notes("says"):
        assert words in outcome.stderr


@needs_cpu
@each_pair
def test_a_correct_program_prints_its_output_and_nothing_else(pair):
    skip_without_headers(pair.path)
    outcome = run_check(pair.path.name, cwd=pair.path.parent)
    assert (outcome.status, outcome.stderr, outcome.stdout) == (0, "", pair.output)
    assert outcome.document == {"faults": [], "exit_code": 0}


@needs_cpu
@pytest.mark.parametrize("expect", FOLDERS, ids=lambda path: path.parent.name)
def test_programs_in_other_styles(expect):
    expected = json.loads(expect.read_text())
    outcomes = {}
    for side in ("bad", "good"):
        files = sorted((expect.parent / side).glob("*.c*"))
        skip_without_headers(*files)
        outcomes[side] = run_check(*(file.name for file in files), cwd=expect.parent / side)
    lines = expected.get("lines", [expected["line"]])
    assert outcomes["bad"].faults[0] in [(expected["kind"], expected["file"], n) for n in lines]
    good = outcomes["good"]
    assert (good.status, good.stderr, good.stdout) == (0, "", expected["stdout"])


def output_on_gpu(source, folder):
    program = folder / source.stem
    command = [nvcc.find(), "-arch=native", "-rdc=true", "-w", source, "-lcudadevrt", "-o", program]
    subprocess.run(command, check=True)
    return subprocess.run([program], capture_output=True, text=True, timeout=120).stdout


needs_nvcc = pytest.mark.skipif(nvcc.find() is None, reason="needs nvcc")


@needs_gpu
@needs_nvcc
def test_the_correct_programs_print_the_same_on_a_gpu(tmp_path):
    pairs = [pair for pair in PAIRS if not pair.notes("needs")]
    with ThreadPoolExecutor(16) as pool:
        outputs = pool.map(lambda pair: output_on_gpu(pair.path, tmp_path), pairs)
    printed = {pair.path.name: output for pair, output in zip(pairs, outputs, strict=True)}
    assert printed == {pair.path.name: pair.output for pair in pairs}


def test_refused_calls_return_what_cuda_returns():
    """The expected text is the program's output on an H200 with CUDA 13.0."""
    outcome = run_check("return_codes.cu", cwd=HERE)
    assert outcome.stdout == (HERE / "return_codes.txt").read_text()
