"""`cunest check` on programs that include <cunest/host.cuh>, and its advice to others."""

import pytest
from checking import check_text, run_check
from support import ROOT, UNDER_ASAN, needs_cpu

pytestmark = needs_cpu
loads_the_core = pytest.mark.skipif(UNDER_ASAN, reason="the checker and ASan both replace free")

PROGRAM = """
    #include <cunest/host.cuh>
    struct Row { int length; float* values; };
    template <class V> void cunest_fields(Row& row, V& visit) { visit(row.values, row.length); }
    __global__ void poke(Row* row, int at) { row->values[at] += 1; }  // poke
    __global__ void renew(Row* row) { row->values = new float[row->length]; }  // renew
    __global__ void drop(Row* row) { delete[] row->values; }  // drop
    __global__ void item(cunest::vector<int>* items, int at) { (*items)[at] = 1; }  // item
    int main(int, char** words) {
        float values[3] = {};
        auto nest = cunest::to_device(Row{3, values});
        Row* row = nest.get();
        switch (words[1][0]) {
            case 'p': poke<<<1, 1>>>(row, 3); break;
            case 'c': nest = {}; poke<<<1, 1>>>(row, 0); break;
            case 'h': return row->length - 3;  // host
            case 'l': renew<<<1, 1>>>(row); break;
            case 'u': nest.launch(renew, 1, 1, nest); poke<<<1, 1>>>(row, 0); break;
            case 't': drop<<<1, 1>>>(row); drop<<<1, 1>>>(row); break;
            case 'i': item<<<1, 1>>>(cunest::to_device(std::vector<int>(2)).get(), 2); break;
            case 'm': cudaMemcpy(new Row[2], row, 20, cudaMemcpyDeviceToHost); break;  // copy
            default: nest.launch(renew, 1, 1, nest); drop<<<1, 1>>>(row); renew<<<1, 1>>>(row);
                Row found; cudaMemcpy(&found, row, sizeof found, cudaMemcpyDeviceToHost);
                cudaMemset(found.values, 0, 12); poke<<<1, 1>>>(row, 2); cudaFree(found.values);
        }
    }"""


@loads_the_core
@pytest.mark.parametrize(
    ("way", "kind", "mark"),
    [
        ("past the end", "out-of-bounds", "poke"),
        ("closed", "use-after-free", "poke"),
        ("host", "host-deref", "host"),
        ("leak", "leak", "renew"),
        ("unwritten", "uninit-read", "poke"),
        ("twice", "double-free", "drop"),
        ("index", "out-of-bounds", "item"),
        ("memcpy", "out-of-bounds", "copy"),
    ],
)
def test_a_fault_in_a_nest_has_its_line(tmp_path, way, kind, mark):
    line = next(n for n, text in enumerate(PROGRAM.splitlines()) if text.endswith(f"// {mark}"))
    outcome = check_text(tmp_path, PROGRAM, "--", way)
    assert outcome.faults[:1] == [(kind, "main.cu", line)], outcome.stderr


@loads_the_core
def test_correct_programs_are_clean(tmp_path):
    outcome = check_text(tmp_path, PROGRAM, "--", "right")
    assert (outcome.status, outcome.stderr) == (0, "")
    outcome = run_check("class_member.cu", cwd=ROOT / "examples" / "cpp")
    assert (outcome.status, outcome.stderr, outcome.stdout) == (0, "", "10 20 30 2 2.5 \n")


@pytest.mark.parametrize(
    ("body", "cure"),
    [
        ("make<<<1, 1>>>(slot, 9 << 20);", "`cunest run`"),
        (
            "make<<<1, 1>>>(slot, 8); cudaMemcpy(&p, read(slot), 8, cudaMemcpyDefault);",
            "`cunest run`",
        ),
        ("make<<<1, 1>>>(slot, 8); cudaFree(read(slot));", "`cunest run`"),
        ("cudaMemcpy(slot, &p, 8, cudaMemcpyDefault); use<<<1, 1>>>(slot);", "cunest::to_device"),
        ("make<<<1, 1>>>(slot, 8);", "cunest::to_device"),
    ],
    ids=["full heap", "copy from the heap", "cudaFree", "shallow copy", "inner blocks"],
)
def test_the_advice_names_the_cure(tmp_path, body, cure):
    text = """
        __global__ void make(char** slot, int bytes) { *(*slot = (char*)malloc(bytes)) = 1; }
        __global__ void use(char** slot) { **slot = 1; }
        char* read(char** slot) { char* p; cudaMemcpy(&p, slot, 8, cudaMemcpyDefault); return p; }
        int main() { char **slot, *p = new char; cudaMalloc(&slot, 8); BODY cudaFree(slot); }"""
    outcome = check_text(tmp_path, text.replace("BODY", body))
    assert outcome.status == 1
    assert cure in " ".join(outcome.stderr.split())
