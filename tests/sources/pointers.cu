// Structs with raw pointers, and kernels that spoil them.
struct Matrix {
    int rows, cols;
    float* data;
};

struct Table {
    int rows, cols;
    short** cells;
};

struct Tree {
    int count;
    Tree* children;
};

enum Mode { kOff, kOn = 4 };

struct Record {
    char* name;
    int* values;
    Record* next;
    void* handle;
    float3 position;
    char code[4];
    Mode mode;
};

struct __attribute__((packed)) Tight {
    char tag;
    int* values;
};

struct alignas(128) Wide {
    int value;
    Wide* next;
};

struct Mixed {
    union {
        int whole;
        float real;
    } number;
};

__global__ void free_values(Record* record) { free(record->values); }

__global__ void allocate_values(Record* record, int count) {
    record->values = new int[count];
    for (int i = 0; i < count; ++i) record->values[i] = i * i;
}

__global__ void skip_values(Record* record, int count) { record->values += count; }

__global__ void unterminate(Record* record, int length) { record->name[length] = 33; }

__global__ void adopt_ancestor(Tree* root) { root->children[0] = *root; }
