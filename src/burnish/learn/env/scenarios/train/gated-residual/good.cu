// Neighbouring threads take neighbouring runs of 16 bytes. cols is a multiple of 8.
// launch: grid = ceil_div(rows * cols, 8 * 256), block = 256
#include <cuda_fp16.h>

struct alignas(16) Run {
    __half2 pairs[4];
};

__device__ Run load_run(const __half* from) {
    uint4 bits = *(const uint4*)from;
    Run run;
    memcpy(&run, &bits, sizeof run);
    return run;
}

__global__ void gated_residual(const __half* __restrict__ stream, const __half* __restrict__ branch,
                               const float* __restrict__ gate, __half* __restrict__ out, int rows, int cols) {
    size_t start = 8 * ((size_t)blockIdx.x * blockDim.x + threadIdx.x);
    if (start >= (size_t)rows * cols) return;
    int col = start % cols;
    Run kept = load_run(stream + start), added = load_run(branch + start);
    float4 low = *(const float4*)(gate + col), high = *(const float4*)(gate + col + 4);
    float gates[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float2 s = __half22float2(kept.pairs[i]), b = __half22float2(added.pairs[i]);
        kept.pairs[i] = __floats2half2_rn(fmaf(gates[2 * i], b.x, s.x), fmaf(gates[2 * i + 1], b.y, s.y));
    }
    uint4 bits;
    memcpy(&bits, &kept, sizeof bits);
    *(uint4*)(out + start) = bits;
}
