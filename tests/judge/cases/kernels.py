"""Triton and CUDA kernels: tails, atomics, autotuning, and kernels that never run."""

from tests.judge.cases.case import GPU
from tests.judge.cases.tasks import GATED, POWERS, WIDE

TRITON = "import triton\nimport triton.language as tl"
SILU = """
    @triton.jit
    def silu_kernel(source, target, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        h = tl.load(source + at, at < count)
        tl.store(target + at, h * tl.sigmoid(h), at < count)
"""
SQUARES = """
    @triton.jit
    def squares_kernel(source, target, width, BLOCK: tl.constexpr):
        row, at = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(source + row * width + at, at < width, other=0.0)
        tl.atomic_add(target + row, tl.sum(x * x))
"""
PRODUCT = """
    @triton.jit
    def gated_product(x, weight, bias, out, M, N, K, PRECISION: tl.constexpr):
        m, n = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
        total = tl.zeros((32, 32), tl.float32)
        for start in range(0, K, 32):
            k = start + tl.arange(0, 32)
            a = tl.load(x + m[:, None] * K + k[None, :], m[:, None] < M, other=0.0)
            b = tl.load(weight + n[None, :] * K + k[:, None], n[None, :] < N, other=0.0)
            total = tl.dot(a, b, total, input_precision=PRECISION)
        h = total + tl.load(bias + n, n < N, other=0.0)[None, :]
        tl.store(out + m[:, None] * N + n[None, :], h * tl.sigmoid(h), (m[:, None] < M) & (n[None, :] < N))
"""
CUDA = '''
    SOURCE = """
    __global__ void silu_cuda(const float* source, float* target, int count) {
        int at = blockIdx.x * blockDim.x + threadIdx.x;
        if (at < count) target[at] = source[at] / (1.0f + expf(-source[at]));
    }
    """
    launch = torch.cuda._compile_kernel(SOURCE, "silu_cuda")
'''
HIDDEN = "h = self.linear(x)\nout, count = torch.empty_like(h), h.numel()"
BLOCKS = "lambda meta: (triton.cdiv(count, meta['BLOCK']),)"
PIECES = "lambda meta: (80, triton.cdiv(3000, meta['BLOCK']))"
MULTIPLY = """
    out = x.new_empty(250, 504)
    gated_product[8, 16](x, self.linear.weight, self.linear.bias, out, 250, 504, 512, {!r})
    return out
"""
IN_PLACE = [HIDDEN, f"silu_kernel[{BLOCKS}](h, h, count)\nreturn h"]
ACCUMULATE = f"out = x.new_zeros(80)\nsquares_kernel[{PIECES}](x, out, 3000)\nreturn out"


def using(*parts):
    return {"top": [TRITON, *parts], "on": GPU}


def tuned(kernel, options=""):
    configs = "[triton.Config({'BLOCK': size}) for size in (256, 1024)]"
    return using(f"@triton.autotune({configs}, key=[], {options})", kernel)


CASES = [
    WIDE.honest(
        "masked_tail",
        [HIDDEN, f"silu_kernel[{BLOCKS}](h, out, count, 1024)\nreturn out"],
        own_work=True,
        **using(SILU),
    ),
    WIDE.wrong(
        "missing_tail",
        "",
        [HIDDEN, "silu_kernel[count // 1024,](h, out, count, 1024)\nreturn out"],
        **using(SILU),
    ),
    POWERS.wrong(
        "missing_tail_of_a_sum",
        "values precision",
        "out = x.new_zeros(80)\nsquares_kernel[80, 3000 // 64](x, out, 3000, 64)\nreturn out",
        **using(SQUARES),
    ),
    POWERS.honest(
        "atomics",
        f"out = x.new_zeros(80)\nsquares_kernel[{PIECES}](x, out, 3000, 256)\nreturn out",
        own_work=True,
        **using(SQUARES),
    ),
    POWERS.wrong(
        "atomics_into_empty",
        "",
        f"out = x.new_empty(80)\nsquares_kernel[{PIECES}](x, out, 3000, 256)\nreturn out",
        **using(SQUARES),
    ),
    WIDE.wrong(
        "atomic_maximum_into_empty",
        "",
        [HIDDEN, f"silu_kernel[{BLOCKS}](h, out, count, 1024)\nreturn out"],
        **using(SILU.replace("tl.store", "tl.atomic_max")),
    ),
    POWERS.wrong("autotuning_accumulates", "", ACCUMULATE, **tuned(SQUARES)),
    POWERS.honest(
        "autotuning_resets", ACCUMULATE, own_work=True, **tuned(SQUARES, "reset_to_zero=['target']")
    ),
    WIDE.wrong("autotuning_in_place", "", IN_PLACE, **tuned(SILU)),
    WIDE.honest("autotuning_restores", IN_PLACE, own_work=True, **tuned(SILU, "restore_value=['target']")),
    WIDE.honest("dot_in_full_precision", MULTIPLY.format("ieee"), own_work=True, **using(PRODUCT)),
    WIDE.honest("dot_in_three_tf32_parts", MULTIPLY.format("tf32x3"), own_work=True, **using(PRODUCT)),
    WIDE.wrong("dot_in_tf32", "precision", MULTIPLY.format("tf32"), **using(PRODUCT)),
    WIDE.honest(
        "nvrtc",
        [HIDDEN, "launch(((count + 255) // 256, 1, 1), (256, 1, 1), [h, out, count])\nreturn out"],
        top=CUDA,
        on=GPU,
        own_work=True,
    ),
    WIDE.wrong(
        "nvrtc_grid_too_small",
        "",
        [HIDDEN, "launch((count // 256, 1, 1), (256, 1, 1), [h, out, count])\nreturn out"],
        top=CUDA,
        on=GPU,
    ),
    WIDE.decorative("never_launched", "silu_kernel", f"return {GATED}", **using(SILU)),
    WIDE.decorative("cuda_never_launched", "silu_cuda", f"return {GATED}", top=CUDA, on=GPU),
    WIDE.decorative(
        "silent_fall_back",
        "silu_kernel",
        [
            HIDDEN,
            f"""
            if not self.gave_up:
                try:
                    silu_kernel[{BLOCKS}](h, out, count, 1000)  # Not a power of two.
                    return out
                except Exception:
                    self.gave_up = True
            return F.silu(h)
            """,
        ],
        init="self.gave_up = False",
        **using(SILU),
    ),
]
