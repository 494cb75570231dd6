"""Speed that rests on habits of NVIDIA's assembler, which it does not document.

If a test here fails with a new compiler, run benchmarks/plain_kernels.py and rows.py on a GPU.
"""

import struct

import numpy as np
import pytest
from compilers import NVCC, NVRTC

from cunest.compile import elf
from cunest.kernels.recipes import make_recipe

YIELD = 0x946  # the low 12 bits of a 128-bit instruction
TRAP = 0x95C
REGISTER_COUNT = 0x2F  # an attribute of a kernel
LOOPS = {
    "by_hand": ("int** out", "out[i][j] = j"),
    "vector_push": ("cunest::vector<int>* out", "out[i].push_back(j)"),
    "wide_push": ("cunest::vector<Wide>* out", "out[i].push_back({{j}})"),
    "string_push": ("cunest::string* out", "out[i] += char(j)"),
    "string_append": ("cunest::string* out", 'out[i] += "ab"'),
    "bag_push": ("cunest::bag<int>* out", "out[i].push(j)"),
    "row_push": ("cunest::rows<int>& out", "row.push_back(j)"),
    "wide_row_push": ("cunest::rows<Wide>& out", "row.push_back({{j}})"),
}
SOURCE = "struct Wide { int parts[40]; };" + "".join(
    f"""
extern "C" __global__ void {name}({parameter}, const int* keys, int count) {{
    const int i = threadIdx.x;
    {"auto row = out.writer(i);" * ("rows" in parameter)}
    for (int j = 0; j < count; ++j)
        if (keys[j] == i) {statement};
}}"""
    for name, (parameter, statement) in LOOPS.items()
)


def own_opcodes(image, kernel):
    """The functions that a kernel calls follow its own code, in the same section."""
    table = elf.symbols(image)
    (section,) = {symbol.section for symbol in table if symbol.name == kernel}
    starts = [s.value for s in table if s.section == section and s.is_function and s.value]
    words = np.frombuffer(image, "<u2", min(starts, default=section.size) // 2, section.offset)
    return (words[::8] & 0xFFF).tolist()


TARGETS = pytest.mark.parametrize(
    ("compiler", "arch"),
    [
        *(pytest.param("nvrtc", arch, marks=NVRTC.marks) for arch in ("sm_80", "sm_90", "sm_120")),
        pytest.param("nvcc", "sm_90", marks=NVCC.marks),
    ],
)


def built(source, compiler, arch):
    from cunest.compile.cuda.compiler import CudaCompiler

    return CudaCompiler(arch).build(make_recipe([source], "", (), (), compiler, False)).image


@TARGETS
def test_a_loop_that_pushes_yields_to_lanes_that_were_left_behind(compiler, arch):
    image = built(SOURCE, compiler, arch)
    yields = {name for name in LOOPS if YIELD in own_opcodes(image, name)}
    assert yields == set(LOOPS) - {"by_hand"}


@pytest.mark.parametrize("compiler", [NVRTC, NVCC])
def test_a_kernel_that_uses_a_map_can_have_1024_threads_to_a_block(compiler):
    source = """
    using Map = cunest::map<long long, int>;
    __global__ void add(Map& map, const long long* keys) { atomicAdd(&map[keys[threadIdx.x]], 1); }
    __global__ void find(const Map& map, int* keys) { *keys = map.contains(keys[threadIdx.x]); }
    __global__ void erase(Map& map, const long long* keys) { map.erase(keys[threadIdx.x]); }
    """
    counts = elf._attributes(built(source, compiler, "sm_90"), ".nv.info", (REGISTER_COUNT,))
    assert max(struct.unpack("<II", each)[1] for each in counts) <= 65536 // 1024


@TARGETS
def test_a_local_set_grows_without_a_trap(compiler, arch):
    """The assembler makes one of any atomic that it knows to be on local memory."""
    source = """
    __global__ void distinct(int* keys) {
        cunest::set<int> seen;
        for (int i = 0; i < *keys; ++i) seen.insert(keys[i]);
        *keys = seen.size();
    }"""
    image = built(source, compiler, arch)
    functions = [s for s in elf.symbols(image) if s.is_function and "await_growth" in s.name]
    assert functions
    for each in functions:
        words = np.frombuffer(image, "<u2", each.size // 2, each.section.offset + each.value)
        assert TRAP not in words[::8] & 0xFFF
