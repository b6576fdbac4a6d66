import random

from burnish.feedback.analyzer import analyze
from burnish.feedback.listing import Listing
from burnish.problems.cuda import read_kernel
from tests.feedback.samples import listing, planted
from tests.problems.cuda.kernels import EXAMPLES

TILED = '''\
SOURCE = r"""
#define TILE 16
__device__ float total(const float* p, int n) { float s = 0; while (n--) s += p[n]; return s; }
template <int N>
__global__ void __launch_bounds__(256) tiled(const float* __restrict__ a, float* c, int* count, int k) {
    __shared__ float tile[TILE];
    const float* row = a + blockIdx.x * k;  // for (;;) in a comment
    for (int t = 0; t < k; t += TILE) {
        float4 v = *reinterpret_cast<const float4*>(&row[t]);
        if (t > 0) tile[threadIdx.x] = __ldg(row + t) + ((const float2*)a)[t].x;
        __syncthreads();
        #pragma unroll 4
        for (int i = 0; i < TILE; ++i)
            if (tile[i] > 0) atomicAdd(&count[i], 1); else c[i] += 1;
        row += TILE;
    }
    do { reinterpret_cast<float4*>(c)[k] = zero; } while (--k);
}
"""
'''


def lines(source):
    return analyze(listing(source)).text.split("\n")[2:]


def test_cuda_loops():
    assert lines(TILED) == [
        "CUDA kernel tiled (line 5): loops nest 2 deep",
        "  line 8, depth 1: t from 0 to k, step TILE; 1 barrier, 3 global loads, 1 shared store",
        "    line 13, depth 2: i from 0 to TILE, step 1 (16 trips), unroll by 4; "
        "1 atomic, 1 global load, 1 global store, 1 shared load",
        "  line 17, depth 1: do ... while (--k); 1 global store",
        "",
        "Device function total (line 3): loops nest 1 deep",
        "  line 3, depth 1: while (n--); 1 pointer load",
    ]


def test_formatted_source_reads_the_same():
    doubled = TILED.replace("{", "{{").replace("}", "}}")
    assert lines(doubled) == lines(doubled.replace('r"""', 'f"""')) == lines(TILED)


def test_triton_loops():
    source = planted("clean").replace("in range(0, N, 32)", "in tl.range(0, N, 32, num_stages=3)")
    source = source.replace(
        "        inner = k", "        for j in tl.static_range(4): tl.atomic_add(c, j)\n        inner = k"
    )
    assert lines(source)[:3] == [
        "Triton function product (line 15): loops nest 2 deep; outside them 1 global store",
        "  line 19, depth 1: k from 0 to N, step 32, num_stages=3; 1 dot, 2 global loads",
        "    line 20, depth 2: j from 0 to 4, step 1 (4 trips), fully unrolled; 1 atomic",
    ]


def test_a_cuda_problems_own_kernel():
    problem = read_kernel(EXAMPLES / "softmax.toml")
    text = (EXAMPLES / "softmax.cu").read_text()
    line = text.count("\n", 0, text.index("__global__")) + 1
    assert (
        f"CUDA kernel softmax (line {line}): loops nest 1 deep"
        in analyze(Listing(problem, problem.source)).text
    )


def test_source_without_kernels_gives_nothing():
    for source in (planted("problem"), "def (", "\0", "", 'S = "__global__ void f(int);"'):
        assert analyze(listing(source)).text == ""


def test_damaged_source_never_fails():
    chance, kernel = random.Random(0), TILED.split('"""')[1]
    texts = ["__global__ void f() {" + "for (;;) " * 2000, "__global__ void f() { do"]
    for _ in range(300):
        start = chance.randrange(len(kernel))
        filler = chance.choice(["", "(", "}", "{", '"', "/*", "for (", "do", "else", ";", "="])
        texts.append(kernel[:start] + filler + kernel[start + chance.randrange(60) :])
    assert sum("CUDA kernel" in analyze(listing(f"S = {text!r}")).text for text in texts) > 200
