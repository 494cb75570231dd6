// A matrix struct goes up, and comes back into the host's own array.
//
//     nvcc $(cunest config --cflags) matrix.cu $(cunest config --libs)
#include <cstdio>
#include <cunest/host.cuh>

struct Matrix {
    int rows, cols;
    float* data;
};

template <class Visit>
void cunest_fields(Matrix& m, Visit& visit) {
    visit(m.data, m.rows * m.cols);
}

__global__ void twice(Matrix* m) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < m->rows * m->cols) m->data[i] *= 2;
}

int main() {
    float data[] = {1, 2, 3, 4, 5, 6};
    Matrix matrix{2, 3, data};

    auto nest = cunest::to_device(matrix);
    twice<<<1, 256>>>(nest.get());
    nest.copy_to(matrix);

    std::printf("%g %g %g\n%g %g %g\n", data[0], data[1], data[2], data[3], data[4], data[5]);
}
