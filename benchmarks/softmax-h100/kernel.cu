// launch: grid = ceil_div(rows, 4), block = 128, shared = 0
// One warp a row. Fast path for cols == 1024, general path for other sizes.
#include <cuda_runtime.h>
#include <math.h>

static __device__ __forceinline__ float warp_max(float v) {
#pragma unroll
    for (int o = 16; o > 0; o >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, o));
    return v;
}

static __device__ __forceinline__ float warp_sum(float v) {
#pragma unroll
    for (int o = 16; o > 0; o >>= 1) v += __shfl_xor_sync(0xffffffffu, v, o);
    return v;
}

__global__ void __launch_bounds__(128, 8) softmax(const float* x, float* y, int rows, int cols) {
    const int lane = threadIdx.x & 31;
    const int row = blockIdx.x * 4 + (threadIdx.x >> 5);
    if (row >= rows) return;

    if (cols == 1024) {
        const float4* in = reinterpret_cast<const float4*>(x) + (size_t)row * 256 + lane;
        float4* out = reinterpret_cast<float4*>(y) + (size_t)row * 256 + lane;

        float4 v[8];
#pragma unroll
        for (int i = 0; i < 8; i++) v[i] = __ldcs(in + 32 * i);

        float m = -INFINITY;
#pragma unroll
        for (int i = 0; i < 8; i++)
            m = fmaxf(m, fmaxf(fmaxf(v[i].x, v[i].y), fmaxf(v[i].z, v[i].w)));
        m = warp_max(m);

        float s = 0.0f;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            v[i].x = expf(v[i].x - m);
            v[i].y = expf(v[i].y - m);
            v[i].z = expf(v[i].z - m);
            v[i].w = expf(v[i].w - m);
            s += (v[i].x + v[i].y) + (v[i].z + v[i].w);
        }
        const float r = 1.0f / warp_sum(s);

#pragma unroll
        for (int i = 0; i < 8; i++)
            out[32 * i] = make_float4(v[i].x * r, v[i].y * r, v[i].z * r, v[i].w * r);
        return;
    }

    const float* in = x + (size_t)row * cols;
    float* out = y + (size_t)row * cols;
    float m = -INFINITY;
    for (int i = lane; i < cols; i += 32) m = fmaxf(m, in[i]);
    m = warp_max(m);
    float s = 0.0f;
    for (int i = lane; i < cols; i += 32) s += expf(in[i] - m);
    const float r = 1.0f / warp_sum(s);
    for (int i = lane; i < cols; i += 32) out[i] = expf(in[i] - m) * r;
}
