"""Speed that rests on habits of NVIDIA's assembler, which it does not document.

If a test here fails with a new compiler, run benchmarks/plain_kernels.py and rows.py on a GPU.
"""

import numpy as np
import pytest
from compilers import NVCC, NVRTC

from cunest.compile import elf
from cunest.kernels.recipes import make_recipe

YIELD = 0x946  # the low 12 bits of a 128-bit instruction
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


@pytest.mark.parametrize(
    ("compiler", "arch"),
    [
        *(pytest.param("nvrtc", arch, marks=NVRTC.marks) for arch in ("sm_80", "sm_90", "sm_120")),
        pytest.param("nvcc", "sm_90", marks=NVCC.marks),
    ],
)
def test_a_loop_that_pushes_yields_to_lanes_that_were_left_behind(compiler, arch):
    from cunest.compile.cuda.compiler import CudaCompiler

    image = CudaCompiler(arch).build(make_recipe([SOURCE], "", (), (), compiler, False)).image
    yields = {name for name in LOOPS if YIELD in own_opcodes(image, name)}
    assert yields == set(LOOPS) - {"by_hand"}
