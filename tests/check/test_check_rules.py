"""Each form of a mistake, side by side in one program. A comment marks each faulty line."""

import pytest
from checking import assert_marked_faults, check_text, run_check
from support import needs_cpu

from cunest.compile.cpu.headers import find_cccl

pytestmark = needs_cpu


def test_an_atomic_reads_unless_it_only_exchanges(tmp_path):
    text = """
        __global__ void update(float* f, int* i, unsigned* u) {
            atomicAdd(f, 1);      // uninit-read
            atomicMin(i, 1);      // uninit-read
            atomicMax(i + 1, 1);  // uninit-read
            atomicInc(u, 9);      // uninit-read
            atomicExch(u + 1, 0);
            atomicDec(u + 1, 9);
        }
        int main() {
            int* p;
            cudaMalloc(&p, 20);
            update<<<1, 1>>>((float*)p, p + 1, (unsigned*)p + 3);
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_no_copy_may_pass_an_array_on_the_hosts_stack(tmp_path):
    text = """
        __device__ int table[8];
        __attribute__((noinline)) void download(int* to, int* from, size_t bytes) {
            cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
        }
        __attribute__((noinline)) void download_too_much(int* to, int* from) {
            cudaMemcpy(to, from, 4096, cudaMemcpyDefault);               // out-of-bounds
        }
        int main() {
            int few[7] = {}, all[8], *p;
            cudaMalloc(&p, 4096);
            download(all, p, sizeof all);
            download_too_much(all, p);
            cudaMemcpyToSymbol(table, few, 32);                          // out-of-bounds
            cudaMemcpyFromSymbolAsync(few, table, 32);                   // out-of-bounds
            cudaMemcpy2D(few, 16, p, 64, 16, 2, cudaMemcpyDefault);      // out-of-bounds
            cudaMemcpyFromSymbol(all, table, 32);
            cudaMemcpy2DAsync(p, 64, all, 16, 16, 2, cudaMemcpyDefault);
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_input_and_output_may_not_use_device_memory(tmp_path):
    text = r"""
        #include <sstream>
        __global__ void show(const char* text) {
            printf("%.2s", text);
            printf("%s", text);                           // out-of-bounds
        }
        int main() {
            char *text, word[4];
            int *device, *managed;
            cudaMalloc(&text, 2);
            cudaMalloc(&device, 4);
            cudaMallocManaged(&managed, 8);
            cudaMemcpy(text, "ab", 2, cudaMemcpyDefault);
            show<<<1, 1>>>(text);
            cudaDeviceSynchronize();
            std::stringstream stream("1 2 345");
            sscanf("]% 7 8", "%[]]%% %*d %d", word, managed);
            stream >> managed[1];
            printf(" %d %d", managed[0], managed[1]);
            sscanf("a 7", "%[^ ] %d", word, device);      // host-deref
            stream >> *device;                            // host-deref
            stream.read(text, 2);                         // host-deref
            stream.write(text, 2);                        // host-deref
            fgets(text, 2, stdin);                        // host-deref
            fputs(text, tmpfile());                       // host-deref
            cudaMalloc((void**)nullptr, 4);               // null-deref
            cudaFree(text), cudaFree(device), cudaFree(managed);
        }
    """
    assert assert_marked_faults(tmp_path, text).stdout == "abab 8 1"


def test_a_kernel_may_not_index_past_a_local_array(tmp_path):
    text = """
        __global__ void use(int n) {
            int rows[2][3], few[4] = {};
            for (int i = 0; i < 6; ++i) rows[0][i] = i;
            few[0] = rows[1][n];                      // out-of-bounds
            for (int i = 0; i < 99; ++i) few[i] = n;  // out-of-bounds
            printf("%d", few[n]);
        }
        int main() { use<<<1, 1>>>(3); }
    """
    assert_marked_faults(tmp_path, text)


@pytest.mark.parametrize(("name", "line"), [("keys", 3), ("values", 4)])
def test_a_null_is_traced_to_its_own_allocation(tmp_path, name, line):
    text = f"""
        struct Table {{ int *keys, *values; }};
        __global__ void make(Table* t) {{
            t->keys = (int*)malloc(1 << 24);
            t[0].values = new int[1 << 24];
        }}
        __global__ void use(Table* t) {{ t->{name}[0] = 1; }}
        int main() {{
            Table* t;
            cudaMalloc(&t, sizeof(Table));
            make<<<1, 1>>>(t);
            use<<<1, 1>>>(t);
        }}
    """
    outcome = check_text(tmp_path, text)
    assert outcome.faults == [("heap-exhausted", "main.cu", line)]
    assert "used at main.cu:6" in outcome.stderr


@pytest.mark.skipif(find_cccl() is None, reason="needs Thrust's headers")
def test_thrust_takes_plain_pointers_for_the_hosts(tmp_path):
    text = """
        #include <thrust/device_ptr.h>
        #include <thrust/copy.h>
        #include <thrust/execution_policy.h>
        #include <thrust/fill.h>
        #include <thrust/reduce.h>
        int main() {
            int *p, host[4] = {};
            cudaMalloc(&p, 16);
            thrust::copy(host, host + 4, thrust::device_pointer_cast(p));
            thrust::fill(thrust::device, p, p + 4, thrust::reduce(host, host + 4));
            thrust::reduce(p, p + 4);   // host-deref
            thrust::fill(p, p + 4, 1);  // host-deref
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_c_files_have_the_vector_types_and_the_same_checks(tmp_path):
    text = """#include <stdio.h>
        #include <cuda_runtime.h>
        int main(void) {
            dim3 grid = {1, 2, 3};
            float4 one = make_float4(1, 2, 3, grid.y), *p;
            cudaMalloc((void**)&p, 32);
            cudaMemcpy(p, &one, 32, cudaMemcpyHostToDevice);
            printf("%g %zu", one.w, _Alignof(float4));
            return cudaFree(p);
        }
    """
    (tmp_path / "main.c").write_text(text)
    outcome = run_check("main.c", cwd=tmp_path)
    assert (outcome.faults, outcome.stdout) == ([("out-of-bounds", "main.c", 7)], "2 16")


def test_a_warp_reduces_through_volatile_memory_which_is_a_race(tmp_path):
    text = """
        volatile char host_text[] = "a";
        constexpr int shadowing() {
            int host_text[1] = {};
            while (host_text[0] < 3) host_text[0] += 1;
            return host_text[0];
        }
        static_assert(shadowing() == 3);
        __global__ void total() {
            extern __shared__ int parts[];
            int t = threadIdx.x, sum = parts[t] = t;
            __syncthreads();
            if (t >= 32) return;
            volatile int* s = parts;
            for (int half = 32; half; half /= 2) s[t] = sum = sum + s[t + half];  // race
            if (t == 0) printf("%d", sum);
        }
        int main() {
            while (host_text[0] != 'b') host_text[0] += 1;
            while (int more = host_text[0] - 'b') return more;
            total<<<1, 64, 256>>>();
        }
    """
    assert assert_marked_faults(tmp_path, text).stdout == str(sum(range(64)))


def test_a_static_destructor_may_launch_a_kernel(tmp_path):
    text = """
        #include <cstdio>
        __global__ void say(int n) { printf("%d\\n", n); }
        struct Last {
            ~Last() { say<<<1, 1>>>(2); }
        } last;
        int main() { say<<<1, 1>>>(1); }
    """
    outcome = check_text(tmp_path, text)
    assert (outcome.status, outcome.stdout) == (0, "1\n2\n"), outcome.stderr


@pytest.mark.parametrize(
    ("step", "call", "who"),
    [
        ("", "deep<<<4, 64>>>();", "kernel deep"),
        ("free(malloc(8));", "deep<<<1, 1>>>();", "kernel deep"),
        ("", "wide<<<1, 2>>>();", "kernel wide"),
        ("", "descend(1);", "host code"),
        ("", "std::thread(descend, 1).join();", "host code"),
        ("cudaFree(0);", "descend(1);", "host code"),
    ],
)
def test_a_stack_overflow_is_named(tmp_path, step, call, who):
    text = f"""
        #include <thread>
        __host__ __device__ int descend(int n) {{ volatile int a[64]; a[0] = n; STEP return n ? descend(n + 1) + a[0] : 0; }}
        __global__ void deep() {{ __syncthreads(); descend(1); }}
        __global__ void wide() {{ volatile int a[300000]; a[0] = 1; __syncthreads(); a[1] = a[0]; }}
        int main() {{ {call} }}
    """  # noqa: E501
    outcome = check_text(tmp_path, text, f"-DSTEP={step}", "--timeout", "60")
    assert outcome.faults == [("stack-overflow", "main.cu", 4 if "wide" in call else 2)]
    assert f"{who} overflowed its stack" in outcome.stderr
    assert "still running" not in outcome.stderr
