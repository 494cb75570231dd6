// Kernels that go wrong. A test finds each fault's line by the word in its comment.

__global__ void count(int* total) { atomicAdd(total, 1); }

__global__ void store(unsigned long long address) {
    *(int*)address = 1;  // store
}

__global__ void divide(int* out, int by) {
    *out = 100 / by;  // divide
}

__global__ void insist(int limit) {
    assert(threadIdx.x < limit);  // insist
}

__global__ void trap_while_others_spin(int* flag) {
    if (blockIdx.x == 1 && threadIdx.x == 40) __trap();  // trap
    while (atomicAdd(flag, 0) == 0) __nanosleep(100);
}

__global__ void mismatched_barriers() {
    if (threadIdx.x == 0) __syncthreads(); else __syncwarp();  // mismatched
}

__device__ int descend(int depth) { volatile int frame[64] = {depth}; return depth < 0 ? 0 : descend(depth + 1) + frame[0]; }  // descend
__global__ void recurse(int* out) { *out = descend(0); }

__global__ void read_at(const int* values, int index, int* out) {
    *out = values[index];  // read_at
}

__global__ void write_fresh(int index) {
    int* block = new int[5];  // fresh
    block[index] = 1;         // write_fresh
    delete[] block;
}

__global__ void read_freed(int* out) {
    int* block = (int*)calloc(4, sizeof(int));  // calloc
    free(block);                                // free
    *out = block[1];                            // read_freed
}

__global__ void read_unwritten(int index, int* out) {
    int* block = (int*)malloc(8);
    block[0] = 7;
    *out = block[index];  // read_unwritten
    free(block);
}

__global__ void use_shared(int written, int read, int* out) {
    __shared__ int tile[8];
    if (blockIdx.x == 0) tile[1] = 0;
    tile[written] = 1;  // write_shared
    *out = tile[read];  // read_shared
}

__global__ void use_dynamic(int index) {
    extern __shared__ float row[];
    row[index] = 1;  // use_dynamic
}

__constant__ int table[3] = {1, 2, 3};

__global__ void look_up(int index, int* out) {
    *out = table[index];  // look_up
}

__global__ void copy_over(int* to, const int* from, int bytes) {
    memcpy(to, from, bytes);  // copy_over
}

__global__ void lose() {
    cunest::vector<int>* numbers = new cunest::vector<int>;  // lose_vector
    numbers->push_back(1);                                   // lose_elements
}

// Correct, though it moves padding, spare capacity and bytes that equal the checker's filler.
struct Padded {
    char tag;
    double value;
};

__global__ void churn(int* total) {
    cunest::vector<Padded> items;
    for (int i = 0; i < 40; ++i) items.push_back({char(0xcb), double(i)});
    unsigned char* bytes = (unsigned char*)malloc(5);
    for (int i = 0; i < 5; ++i) bytes[i] = 0xcb;
    int sum = bytes[0];
    bytes[1] = 1;
    bytes = (unsigned char*)realloc(bytes, 100);
    sum += bytes[0];
    for (const Padded& item : items) sum += item.value + (item.tag == char(0xcb));
    atomicAdd(total, sum);
    free(bytes);
}
