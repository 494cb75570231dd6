"""Host code that uses OpenMP runs with real threads."""

import subprocess

import pytest
from checking import check_text
from compilers import needs_nvcc
from support import needs_cpu, run_python

pytestmark = needs_cpu


def test_each_thread_launches_its_share_and_its_faults_are_found(tmp_path):
    (tmp_path / "team.c").write_text(
        """
        int team(void) {
            int size = 0;
        #pragma omp parallel num_threads(3) reduction(+ : size)
            size += 1;
            return size;
        }"""
    )
    text = """
        #include <omp.h>
        extern "C" int team();
        __global__ void square(int* p, int at, int x) { p[at] = x * x; }
        int main(int argc, char**) {
            int sum = 0;
            omp_set_num_threads(4);
        #pragma omp parallel
            {
                int id = omp_get_thread_num(), *p, result = 0;
                cudaMalloc(&p, sizeof(int));
                square<<<1, 1>>>(p, argc > 1 && id == 3, id + 1);
                cudaMemcpy(&result, p, sizeof(int), cudaMemcpyDeviceToHost);
                cudaFree(p);
        #pragma omp atomic
                sum += result;
            }
            printf("%d %d", sum, team());
        }
    """
    good = check_text(tmp_path, text, "team.c")
    assert (good.stderr, good.stdout) == ("", "30 3")
    bad = check_text(tmp_path, text, "team.c", "--", "overrun")
    assert bad.faults == [("out-of-bounds", "main.cu", 3)]
    assert "launched at main.cu:11" in bad.stderr


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=needs_nvcc)])
def test_cunest_build_takes_openmp_too(tmp_path, backend):
    (tmp_path / "main.cu").write_text(
        """
        #include <omp.h>
        int main() {
            int sum = 0;
        #pragma omp parallel num_threads(4) reduction(+ : sum)
            sum += omp_get_thread_num();
            return sum;
        }"""
    )
    command = ["-m", "cunest.cli", "build", tmp_path / "main.cu", "-o", tmp_path / "app"]
    run_python(*command, env={"CUNEST_BACKEND": backend})
    assert subprocess.run([tmp_path / "app"]).returncode == 6
