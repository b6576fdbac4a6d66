// The softmax of each row of a matrix, written the obvious way: one thread a row.
#include <cuda_runtime.h>
#include <math.h>

__global__ void softmax(const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const float* in = x + (size_t)row * cols;
    float* out = y + (size_t)row * cols;

    float largest = -INFINITY;
    for (int i = 0; i < cols; i++) largest = fmaxf(largest, in[i]);
    float sum = 0.0f;
    for (int i = 0; i < cols; i++) sum += expf(in[i] - largest);
    for (int i = 0; i < cols; i++) out[i] = expf(in[i] - largest) / sum;
}
