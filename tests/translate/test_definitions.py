"""Kernels in a notebook, on a Dask worker, with no source, and in a second process."""

import textwrap

import pytest
from support import run_isolated, run_python

KERNEL = """
from dataclasses import dataclass
import cunest as cn

@dataclass
class Cell:
    names: list[str]

def label(i):
    return f"#{i}"

@cn.kernel
def fill(cells: list[Cell]) -> None:
    cells[cn.index()].names.append(label(cn.index()))
    print("filled", cn.index() / 2, None, [1, 2])

def run(kernel):
    with cn.zeros(Cell, 1) as cells:
        kernel.forall(1)(cells)
        return cells.to_host()[0].names
"""


def test_a_kernel_in_ipython_runs_and_prints():
    pytest.importorskip("IPython")
    printed = run_isolated(f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in ({KERNEL!r}, "print(run(fill))"):
            shell.run_cell(cell, store_history=True).raise_error()
    """)
    assert sorted(printed.splitlines()) == ["['#0']", "filled 0.0 None [1, 2]"]


def test_a_kernel_runs_on_a_dask_worker_that_lacks_its_source(tmp_path):
    pytest.importorskip("distributed")
    script = tmp_path / "job.py"
    script.write_text(
        KERNEL
        + textwrap.dedent("""
        if __name__ == "__main__":
            import os
            from distributed import Client

            with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
                fill.source
                os.remove(__file__)
                print(client.submit(run, fill).result())
        """)
    )
    assert "['#0']" in run_python(script)


def test_a_function_with_no_source_says_so():
    printed = run_isolated(f"""
        exec({KERNEL!r})
        try:
            run(fill)
        except cn.CompileError as error:
            print(error)
    """)
    assert "Python has no source for fill" in printed


def test_a_second_process_needs_no_compiler(tmp_path):
    script = tmp_path / "twice.py"
    script.write_text(KERNEL + "print(run(fill))")
    cache = tmp_path / "cache"
    run_python(script, env={"CUNEST_CACHE_DIR": str(cache), "PYTHONHASHSEED": "1"})
    before = sorted(cache.rglob("*"))
    assert "['#0']" in run_python(
        script, env={"CUNEST_CACHE_DIR": str(cache), "PYTHONHASHSEED": "2"}
    )
    assert sorted(cache.rglob("*")) == before != []
