"""Races and missing synchronisation in corners that the pairs of `programs/` do not reach."""

from checking import assert_marked_faults, check_text
from support import needs_cpu

pytestmark = needs_cpu


def test_any_number_of_blocks_may_wait_for_one_flag(tmp_path):
    text = """
        __managed__ volatile int data[8];
        __managed__ int out[8], flags[2], arrived;
        __global__ void publish(volatile int* flag, int waiting) {
            if (blockIdx.x == 0) {
                while (atomicAdd(&arrived, 0) < waiting) {}
                for (int i = 0; i < 8; ++i) data[i] = i;
                __threadfence();
                *flag = 1;
                return;
            }
            int seen = *flag;
            if (blockIdx.x <= waiting) return (void)atomicAdd(&arrived, 1);
            do seen = *flag; while (!seen);
            if (blockIdx.x % 2) __threadfence();
            out[blockIdx.x] = data[blockIdx.x];
        }
        int main() {
            publish<<<8, 1>>>(flags, 0);
            // Here blocks read the flag before it is set.
            int *flag = flags + 1, waiting = 3;
            void* arguments[] = {&flag, &waiting};
            cudaLaunchCooperativeKernel((void*)publish, 8, 1, arguments);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_a_lock_may_be_released_by_a_plain_store_after_a_fence(tmp_path):
    text = """
        #include <cstdio>
        __managed__ int tickets, serving;
        __managed__ int total;
        __global__ void add(volatile int* turn) {
            const int ticket = atomicAdd(&tickets, 1);
            while (*turn != ticket) {}
            __threadfence();
            total += 1;
            __threadfence();
            *turn = ticket + 1;
        }
        __global__ void release_unfenced(int* lock) {
            while (atomicCAS(lock, 0, 1)) {}
            __threadfence();
            total = threadIdx.x;  // race
            atomicExch(lock, 0);
        }
        int main() {
            add<<<4, 64>>>(&serving);
            cudaDeviceSynchronize();
            printf("%d", total);
            tickets = 0, release_unfenced<<<1, 2>>>(&tickets);
        }
    """
    assert assert_marked_faults(tmp_path, text).stdout == "256"


def test_a_block_may_read_its_store_after_another_has_stored_the_same(tmp_path):
    text = """
        __managed__ int same;
        __managed__ int out[2], stored;
        // The atomics fix the order of the steps. With no fence, they order no memory.
        __global__ void repeat() {
            while (atomicAdd(&stored, 0) < blockIdx.x) {}
            same = 5;
            atomicAdd(&stored, 1);
            while (atomicAdd(&stored, 0) < 2) {}
            out[blockIdx.x] = same;
        }
        int main() { cudaLaunchCooperativeKernel((void*)repeat, 2, 1, nullptr); }
    """
    assert_marked_faults(tmp_path, text)


def test_a_store_races_with_that_of_a_thread_which_is_still_running(tmp_path):
    text = """
        __managed__ int cell;
        __managed__ int arrived;
        __global__ void overlap() {
            while (atomicAdd(&arrived, 0) < blockIdx.x) {}
            if (blockIdx.x) atomicAdd(&arrived, 1);
            cell = blockIdx.x + 1;  // race
            if (blockIdx.x) return;
            // Block 0's thread runs on until block 1 is at its store.
            while (atomicAdd(&arrived, 2) % 2 == 0) {}
            for (const long long end = clock64() + 200000; clock64() < end;) {}
        }
        int main() {
            // The checker's wait is limited, and a busy machine may outlast one.
            for (int i = 0; i < 5; ++i, cudaDeviceSynchronize(), arrived = 0)
                cudaLaunchCooperativeKernel((void*)overlap, 2, 1, nullptr);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_a_store_is_seen_many_loads_after_the_load_of_its_address(tmp_path):
    terms = " + ".join(f"w[{i}]" for i in range(27))
    text = f"""
        __managed__ int cell, weights[27] = {{1}};
        __global__ void update(int* p, const int* w) {{
            const int old = *p; *p = old + {terms};  // race
        }}
        int main() {{ update<<<1, 2>>>(&cell, weights); }}
    """
    assert_marked_faults(tmp_path, text)


def test_graphs_in_two_streams_are_not_ordered(tmp_path):
    text = """
        __managed__ int cell;
        __global__ void first() { cell = 1; }
        __global__ void after() { cell = 2; }
        __global__ void beside() { cell = 3; }  // missing-sync
        void launch_as_graph(void (*kernel)(), cudaStream_t stream) {
            cudaGraph_t graph;
            cudaGraphExec_t made;
            cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
            kernel<<<1, 1, 0, stream>>>();
            cudaStreamEndCapture(stream, &graph);
            cudaGraphInstantiate(&made, graph, 0);
            cudaGraphLaunch(made, stream);
        }
        int main() {
            cudaStream_t a, b;
            cudaStreamCreate(&a), cudaStreamCreate(&b);
            launch_as_graph(first, a), launch_as_graph(after, a), launch_as_graph(beside, b);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_one_unordered_stream_is_found_among_many_that_were_waited_for(tmp_path):
    text = """
        __device__ int parts[40], factor = 2;
        __global__ void fill(int part) { parts[part] = 1; }
        __global__ void scale(int* out) { out[blockIdx.x] = factor; }
        __global__ void sum(int* out) {
            for (int i = 0; i < 39; ++i) out[blockIdx.x] += parts[i];
            out[blockIdx.x] += parts[39];  // missing-sync
        }
        __global__ void change() { factor = 3; }  // missing-sync
        int main() {
            cudaStream_t streams[40], last;
            cudaEvent_t done;
            int* out;
            cudaMalloc(&out, 9 * sizeof(int)), cudaEventCreate(&done), cudaStreamCreate(&last);
            for (int i = 0; i < 40; ++i) {
                cudaStreamCreate(&streams[i]);
                fill<<<1, 1, 0, streams[i]>>>(i);
                if (i < 39) cudaEventRecord(done, streams[i]), cudaStreamWaitEvent(last, done);
            }
            scale<<<1, 1, 0, streams[39]>>>(out + 8);
            scale<<<8, 1, 0, last>>>(out);
            sum<<<8, 1, 0, last>>>(out);
            change<<<1, 1, 0, last>>>();
            cudaFree(out);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_checking_goes_on_when_its_clock_starts_again(tmp_path):
    """A stamp has 2**27 ticks, each warp operation takes one, and an era ends at half of them."""
    text = """
        __managed__ int cell;
        __managed__ int other;
        __global__ void idle(int ticks) { while (ticks--) __syncwarp(); }
        __global__ void rotate(int* p) {
            __shared__ int s[2];
            s[threadIdx.x] = p[threadIdx.x];
            __syncwarp();
            p[threadIdx.x] = s[1 - threadIdx.x] + cell;
            __syncthreads();
            if (threadIdx.x) cell = p[0] + 1;
        }
        __global__ void first() { other = 1; }
        __global__ void beside() { other = 2; }  // missing-sync
        __global__ void lanes() { __shared__ int s; s = threadIdx.x; }  // race
        int main() {
            int* p;
            cudaStream_t a, b;
            cudaEvent_t old;
            cudaMalloc(&p, 8), cudaMemset(p, 0, 8);
            cudaStreamCreate(&a), cudaStreamCreate(&b), cudaEventCreate(&old);
            idle<<<1, 1, 0, a>>>((1 << 26) - 1000);
            rotate<<<1, 2, 0, a>>>(p);
            idle<<<1, 1, 0, a>>>(1000);
            cudaEventRecord(old, a);
            rotate<<<1, 2, 0, a>>>(p);
            first<<<1, 1, 0, a>>>();
            cudaStreamWaitEvent(b, old);
            beside<<<1, 1, 0, b>>>();
            idle<<<1, 1>>>(1 << 27);  // It runs out of ticks.
            rotate<<<1, 2>>>(p);
            lanes<<<1, 2>>>();
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_the_records_of_freed_blocks_take_no_ram(tmp_path):
    text = """
        #include <cstdio>
        __global__ void bump(int* p) { p[threadIdx.x * 256] = 1, p[threadIdx.x * 256] += 1; }
        long peak() {
            long kib = 0;
            char line[256];
            FILE* status = fopen("/proc/self/status", "r");
            while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
            return fclose(status), kib;
        }
        void cycle(int times, int threads, int bytes) {
            for (int* p; times--; cudaFree(p)) cudaMalloc(&p, bytes), bump<<<1, threads>>>(p);
        }
        int main() {
            cycle(1, 1024, 2 << 20), cycle(300, 1, 4);
            const long before = peak();
            cycle(20, 1024, 2 << 20), cycle(5000, 1, 4);
            printf("%ld", peak() - before);
        }
    """
    outcome = check_text(tmp_path, text)
    assert outcome.status == 0, outcome.stderr
    assert int(outcome.stdout) < 12 << 10


def test_variables_are_watched_however_they_are_declared_and_used(tmp_path):
    text = """
        __device__ int first, *unused = nullptr, sizes[2] = {1, 2}, limit, place, last;
        __device__ int yes, no, mid, item, bits;
        __device__ int sum(int a, int b) { return a + b; }
        __global__ void store() { first = threadIdx.x; }  // race
        __global__ void less(int* p) { if (threadIdx.x) *p = 0 < limit; else limit = 1; }  // race
        __global__ void into(int* p) { if (threadIdx.x) p[place] = 0; else place = 1; }  // race
        __global__ void pass(int* p) { if (threadIdx.x) *p = sum(1, last); else last = 1; }  // race
        __global__ void then(int* p) { threadIdx.x ? *p = p ? yes : 0 : (yes = 1); }  // race
        __global__ void other(int* p) { threadIdx.x ? *p = !p ? 0 : no : no = 1; }  // race
        __global__ void amid(int* p) { threadIdx.x ? *p = sum(0, mid + 1) : mid = 1; }  // race
        __global__ void list(int2* p) { if (threadIdx.x) *p = {0, item}; else item = 1; }  // race
        __global__ void invert(int* p) { if (threadIdx.x) *p = ~bits; else bits = 1; }  // race
        __global__ void declare(int* p) {
            struct { int a : 2, yes : 2; } fields{};
            int a = fields.a, no, b = 0;
            for (int i = 0, mid = 1; i < mid; ++i) b = 1, no = b;
            item: p[threadIdx.x] = a + b + ::bits;
        }
        __global__ void shadow(int* p) {
            const auto [place, other] = int2{0, 1};
            int one = 1, last = 2;
            p[threadIdx.x] = sum(place + other + one, last) + sizes[1];
        }
        int main() {
            int* p;
            cudaMalloc(&p, 8);
            store<<<1, 2>>>(), less<<<1, 2>>>(p), into<<<1, 2>>>(p), pass<<<1, 2>>>(p);
            then<<<1, 2>>>(p), other<<<1, 2>>>(p), amid<<<1, 2>>>(p), list<<<1, 2>>>((int2*)p);
            invert<<<1, 2>>>(p), declare<<<1, 2>>>(p), shadow<<<1, 2>>>(p);
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)


def test_a_volatile_member_may_be_polled(tmp_path):
    text = """
        struct Gate { volatile int open; int* value; };
        __global__ void wait(Gate* gate) {
            if (threadIdx.x) return (void)(gate->open = 1);
            while (!gate->open) {}
        }
        __managed__ Gate gate;
        int main() { wait<<<1, 2>>>(&gate); }
    """
    assert_marked_faults(tmp_path, text)


def test_the_host_may_share_a_word_with_system_wide_atomics(tmp_path):
    text = """
        __global__ void shared(int* p) { atomicAdd_system(p, 1), p[1] = 5; }
        __global__ void own(int* p) { atomicAdd(p, 1); }
        int main() {
            int* p;
            cudaMallocManaged(&p, 8), p[0] = p[1] = 0;
            shared<<<1, 4>>>(p);
            for (int old; old = *p, !__sync_bool_compare_and_swap(p, old, old + 1);) {}
            p[1] = 6;  // missing-sync
            cudaDeviceSynchronize();
            own<<<1, 4>>>(p);
            *p = 0;  // missing-sync
            cudaFree(p);
        }
    """
    assert_marked_faults(tmp_path, text)
