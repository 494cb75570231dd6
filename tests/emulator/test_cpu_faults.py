"""On the CPU a kernel's fault is an exception with a line. A checked module sees more faults."""

import os
import platform
import threading

import numpy as np
import pytest
from support import ROOT, needs_cpu, run_isolated

import cunest as cn
from cunest.compile.cpu import tools

pytestmark = needs_cpu

SOURCE = ROOT / "tests/sources/faults.cu"


def line_of(word):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {word}"))


@pytest.fixture(scope="module")
def plain():
    return cn.Module(SOURCE).kernels


@pytest.fixture(scope="module")
def checked():
    return cn.Module(SOURCE, checked=True).kernels


@pytest.fixture
def out():
    with cn.to_device(np.zeros(5, "i4")) as nest:
        yield nest


def fault_of(launch, *args, **options):
    launch(*args, **options)
    with pytest.raises(cn.KernelError) as caught:
        cn.synchronize()
    return caught.value


def assert_at(error, kind, word):
    assert (error.kind, error.file, error.line) == (kind, str(SOURCE), line_of(word)), error
    assert f"{SOURCE}:{error.line}" in str(error)


def test_a_fault_names_its_kind_and_line_and_the_module_works_on(plain, out):
    assert_at(fault_of(plain.store[9, 64], 8), "null-deref", "store")
    assert_at(fault_of(plain.store[1, 1], 1 << 40), "invalid-access", "store")
    assert_at(fault_of(plain.store[1, 1], 1 << 63), "invalid-access", "store")
    assert_at(fault_of(plain.recurse[1, 1], out), "stack-overflow", "descend")
    assert_at(fault_of(plain.mismatched_barriers[1, 32]), "deadlock", "mismatched")
    plain.count[7, 33](out)
    assert out.to_host()[0] == 7 * 33


def test_a_failed_assertion_names_the_thread(plain):
    error = fault_of(plain.insist[1, 64], 41)
    assert_at(error, "assert", "insist")
    assert "threadIdx.x < limit" in str(error)
    assert "thread (41, 0, 0) of block (0, 0, 0)" in str(error)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors do not trap")
def test_a_division_by_zero_is_a_fault(plain, out):
    assert_at(fault_of(plain.divide[1, 1], out, 0), "arithmetic", "divide")


def test_a_trap_ends_the_threads_that_wait_for_it(plain, out, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_THREADS", "4")
    assert_at(fault_of(plain.trap_while_others_spin[4, 64], out), "trap", "trap")


def test_python_threads_launch_at_once_and_keep_their_faults_apart(plain):
    totals, kinds = [], []

    def work():
        with cn.zeros(cn.i32) as total, cn.zeros(cn.i32) as owner:
            for _ in range(50):
                plain.count[8, 64](total)
            plain.store[8, 64](0, owner=owner)
            with pytest.raises(cn.KernelError) as caught:
                owner.synchronize()
            kinds.append(caught.value.kind)
            totals.append(total.to_host())

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (totals, kinds) == ([50 * 8 * 64] * 4, ["null-deref"] * 4)


def test_the_child_of_a_fork_has_workers_of_its_own():
    code = f"""
        import os, pathlib, cunest as cn
        def count():
            with cn.zeros(cn.i32) as total:
                cn.Module(pathlib.Path({str(SOURCE)!r})).kernels.count[64, 64](total)
                return total.to_host()
        count()
        if os.fork() == 0:
            os._exit(count() // 1024)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_isolated(code, env={"CUNEST_CPU_THREADS": "3"}) == "4\n"


def test_idle_workers_end_before_a_fork_and_start_again():
    code = f"""
        import os, pathlib, probes, cunest as cn
        def workers():
            return len(probes.threads_named("cunest-cpu"))
        kernels = cn.Module(pathlib.Path({str(SOURCE)!r})).kernels
        with cn.zeros(cn.i32) as total:
            for _ in range(20):
                while workers() < 3:  # A new thread names itself.
                    kernels.count[64, 64](total)
                if os.fork() == 0:
                    os._exit(0)
                print(workers(), end="")
                os.wait()
    """
    assert run_isolated(code, env={"CUNEST_CPU_THREADS": "4"}) == "0" * 20


def test_a_fork_does_not_disturb_the_launches_of_other_threads():
    code = f"""
        import os, pathlib, threading, warnings, cunest as cn
        warnings.simplefilter("ignore", DeprecationWarning)
        kernels = cn.Module(pathlib.Path({str(SOURCE)!r})).kernels
        done, wrong = threading.Event(), []
        def work():
            with cn.zeros(cn.i32) as total:
                launches = 0
                while not done.is_set():
                    kernels.count[16, 64](total)
                    launches += 1
                wrong.append(total.to_host() - launches * 16 * 64)
        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(30):
            if os.fork() == 0:
                os._exit(0)
            assert os.wait()[1] == 0
        done.set()
        for thread in threads:
            thread.join()
        print(wrong)
    """
    assert run_isolated(code, env={"CUNEST_CPU_THREADS": "3"}) == "[0, 0]\n"


def test_a_bad_number_of_workers_is_refused(plain, out, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_THREADS", "many")
    with pytest.raises(cn.ArgumentError, match="CUNEST_CPU_THREADS"):
        plain.count[1, 1](out)


def test_checks_know_the_exact_size_of_uploaded_and_allocated_blocks(checked, out):
    checked.read_at[1, 1](out, 4, out)
    checked.write_fresh[1, 1](4, owner=out)
    error = fault_of(checked.read_at[1, 1], out, 5, out)
    assert_at(error, "out-of-bounds", "read_at")
    assert "offset 20 of a block of 20 bytes" in str(error)
    error = fault_of(checked.write_fresh[1, 1], 5, owner=out)
    assert_at(error, "out-of-bounds", "write_fresh")
    assert f"allocated at {SOURCE}:{line_of('fresh')}" in str(error)
    assert_at(fault_of(checked.copy_over[1, 1], out, out, 21), "out-of-bounds", "copy_over")


def test_a_use_after_free_says_where_the_block_was_freed(checked, out):
    error = fault_of(checked.read_freed[1, 1], out)
    assert_at(error, "use-after-free", "read_freed")
    assert f"allocated at {SOURCE}:{line_of('calloc')}" in str(error)
    assert f"freed at {SOURCE}:{line_of('free')}" in str(error)


def test_a_read_of_unwritten_memory_is_a_fault(checked, out):
    checked.read_unwritten[1, 1](0, out)
    assert out.to_host()[0] == 7
    assert_at(fault_of(checked.read_unwritten[1, 1], 1, out), "uninit-read", "read_unwritten")


def test_shared_and_constant_memory_are_checked(checked, out):
    checked.use_shared[3, 1](7, 7, out)
    checked.use_dynamic[1, 1, None, 16](3)
    checked.look_up[1, 1](2, out)
    assert out.to_host()[0] == 3
    assert_at(fault_of(checked.use_shared[1, 1], 8, 0, out), "out-of-bounds", "write_shared")
    assert_at(fault_of(checked.use_dynamic[1, 1, None, 16], 4), "out-of-bounds", "use_dynamic")
    assert_at(fault_of(checked.look_up[1, 1], -1, out), "out-of-bounds", "look_up")


def test_a_block_does_not_inherit_shared_memory(checked, out, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_THREADS", "1")
    error = fault_of(checked.use_shared[2, 1], 0, 1, out)
    assert_at(error, "uninit-read", "read_shared")
    assert "block (1, 0, 0)" in str(error)


@pytest.mark.parametrize("warps", ["", "gather"])
def test_correct_use_of_the_heap_is_no_fault(checked, out, warps, monkeypatch):
    monkeypatch.setenv("CUNEST_CPU_WARPS", warps)
    checked.churn[16, 64](out)
    assert out.to_host()[0] == 16 * 64 * (2 * 0xCB + sum(range(40)) + 40)


def test_leaks_have_lines_when_checked(plain, checked, out):
    checked.lose[1, 1](owner=out)
    places = {(leak.file, leak.line) for leak in out.leaks()}
    assert places == {(str(SOURCE), line_of(word)) for word in ("lose_vector", "lose_elements")}
    with cn.zeros(cn.i32) as other:
        plain.lose[1, 1](owner=other)
        assert [leak.line for leak in other.leaks()] == [None, None]


def test_the_environment_turns_checks_on(out, monkeypatch):
    monkeypatch.setenv("CUNEST_CHECK", "1")
    kernels = cn.Module(SOURCE).kernels
    assert_at(fault_of(kernels.read_at[1, 1], out, 5, out), "out-of-bounds", "read_at")


def test_checks_work_in_a_process_that_has_a_real_address_sanitizer():
    names = ("libasan.so", "libstdc++.so")
    paths = [tools.run([tools.compiler(), f"-print-file-name={name}"]).strip() for name in names]
    if not all(map(os.path.isabs, paths)):
        pytest.skip("needs libasan")
    code = f"""
        import pathlib, cunest as cn
        module = cn.Module(pathlib.Path({str(SOURCE)!r}), checked=True)
        module.kernels.write_fresh[1, 1](5)
        try:
            cn.synchronize()
        except cn.KernelError as error:
            print(error.kind)
    """
    env = {"LD_PRELOAD": " ".join(paths), "ASAN_OPTIONS": "detect_leaks=0"}
    assert run_isolated(code, env=env) == "out-of-bounds\n"
