// A managed struct whose member points to ordinary host memory.
// prints: name Jello
// needs: managed memory
#include <cstdio>
#include <cstring>

struct Record {
    int length;
    char* name;
};

__global__ void rename_record(Record& record) {
    record.name[0] = 'J';  // fault: device-deref
}

int main() {
    Record* record;
    cudaMallocManaged(&record, sizeof(Record));
#ifdef FAULT
    record->name = new char[6];
#else
    cudaMallocManaged(&record->name, 6);
#endif
    strcpy(record->name, "Hello");
    rename_record<<<1, 1>>>(*record);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    printf("name %s\n", record->name);
    cudaFree(record->name);
    cudaFree(record);
}
