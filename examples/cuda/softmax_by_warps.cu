// The same softmax with one warp a row, so that neighbouring threads read neighbouring elements.
// launch: grid = ceil_div(rows, 4), block = (32, 4)
#include <cuda_runtime.h>
#include <math.h>

__global__ void softmax(const float* __restrict__ x, float* __restrict__ y, int rows, int cols) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    const float* in = x + (size_t)row * cols;
    float* out = y + (size_t)row * cols;

    float largest = -INFINITY;
#pragma unroll 8
    for (int i = threadIdx.x; i < cols; i += 32) largest = fmaxf(largest, in[i]);
    for (int step = 16; step; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, step));

    float sum = 0.0f;
#pragma unroll 8
    for (int i = threadIdx.x; i < cols; i += 32) sum += expf(in[i] - largest);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);

    float scale = 1.0f / sum;
#pragma unroll 8
    for (int i = threadIdx.x; i < cols; i += 32) out[i] = expf(in[i] - largest) * scale;
}
