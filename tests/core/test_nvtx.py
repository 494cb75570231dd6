"""The ranges that a profiler sees, through NVTX's own way of attaching one."""

import subprocess
import sysconfig
from pathlib import Path

import pytest
from support import run_isolated

FOLDERS = [Path(sysconfig.get_path("purelib"), "nvidia/cu13"), Path("/usr/local/cuda")]
HEADERS = next((each / "include" for each in FOLDERS if (each / "include/nvtx3").is_dir()), None)

PROGRAM = """
    import numpy as np
    import cunest as cn

    kernels = cn.Module('''
        __global__ void lengthen(cunest::vector<char>& list, size_t n) { list.resize(n); }
        extern "C" __global__ void f(cunest::vector<char>& list) {}
    ''').kernels
    with cn.to_device(np.zeros(3_000_000, np.int8)) as nest:
        kernels.lengthen[1, 1](nest, 5_000_000)
        with cn.Graph() as graph:
            kernels.f[1, 1](nest)
        graph.launch()
        kernels.f[1, 1](nest)
        nest.reserve(123_456)
        assert len(nest.to_host()) == 5_000_000
"""


@pytest.mark.skipif(HEADERS is None, reason="needs the nvidia-nvtx package")
def test_launches_copies_and_growth_have_ranges_that_all_end(tmp_path):
    source, tool = Path(__file__).with_name("nvtx_tool.cpp"), tmp_path / "tool.so"
    subprocess.run(["c++", "-shared", "-fPIC", "-I", HEADERS, source, "-o", tool], check=True)
    output = run_isolated(PROGRAM, env={"NVTX_INJECTION64_PATH": str(tool)})

    events = [line.split("\t") for line in output.splitlines()]
    starts = [event[1:] for event in events if event[0] == "start"]
    assert sorted(id for id, *_ in starts) == sorted(e[1] for e in events if e[0] == "end")
    assert {domain for _, domain, _, _ in starts} == {"cunest"}
    ranges = {(name, int(size)) for _, _, name, size in starts}
    assert ranges >= {
        ("upload", 0),
        ("copy to device", 3_000_000),
        ("launch lengthen(cunest::vector<char>&, unsigned long)", 0),
        ("launch graph", 0),
        ("launch f", 0),
        ("reserve", 123_456),
        ("download", 0),
    }
    assert any(name == "grow" and size >= 5_000_000 for name, size in ranges)
    assert any(name == "copy to host" and size >= 4_000_000 for name, size in ranges)
