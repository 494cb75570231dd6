// A kernel reads a node's link after it has deleted the node.
// prints: total 55
// says: freed by delete
#include <cstdio>

struct Node {
    int value;
    Node* next;
};
__device__ Node* top;

__global__ void push(int count) {
    for (int i = 1; i <= count; ++i) top = new Node{i, top};
}

__global__ void drain() {
    int total = 0;
    for (Node* node = top; node;) {
        Node* next = node->next;
        total += node->value;
        delete node;
#ifdef FAULT
        next = node->next;  // fault: use-after-free
#endif
        node = next;
    }
    printf("total %d\n", total);
}

int main() {
    push<<<1, 1>>>(10);
    drain<<<1, 1>>>();
    return cudaDeviceSynchronize();
}
