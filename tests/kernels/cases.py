"""Calls of every kernel at odd sizes and strides, for the interpreter, the compiler and a GPU."""

import math
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_map_only

from burnish.kernels.attention import flash_attention, flash_attention_twin
from burnish.kernels.by_taps import convolution_by_taps
from burnish.kernels.convolution import convolution, convolution_twin
from burnish.kernels.depthwise import depthwise, depthwise_twin
from burnish.kernels.elementwise import elementwise, elementwise_twin
from burnish.kernels.embedding import embedding, embedding_twin
from burnish.kernels.large_linear import large_linear
from burnish.kernels.matmul import matmul, matmul_twin
from burnish.kernels.norm import as_hops, layer_norm, layer_norm_twin
from burnish.kernels.packed import convolution_packed
from burnish.kernels.pooling import mean, mean_twin, pooling, pooling_twin
from burnish.kernels.product import round_to_tf32
from burnish.kernels.rotary import rotary, rotary_twin
from burnish.kernels.scan import scan, scan_twin
from burnish.kernels.small_linear import small_linear, small_linear_twin
from burnish.kernels.steps import TWINS
from burnish.kernels.table import RESULTS

TWIN = {
    flash_attention: flash_attention_twin,
    convolution: convolution_twin,
    convolution_by_taps: convolution_twin,
    convolution_packed: convolution_twin,
    depthwise: depthwise_twin,
    elementwise: elementwise_twin,
    embedding: embedding_twin,
    rotary: rotary_twin,
    scan: scan_twin,
    large_linear: matmul_twin,
    matmul: matmul_twin,
    layer_norm: layer_norm_twin,
    mean: mean_twin,
    pooling: pooling_twin,
    small_linear: small_linear_twin,
}
TOLERANCE = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2.5e-2}
_BINARY = ("add", "sub", "mul", "div", "subtract_from", "at_least", "at_most", "leaky_relu")
RELU = ["relu"]


@dataclass
class Maker:
    device: str
    dtype: torch.dtype

    def __call__(self, *shape, order=None, dtype=None, gaps=False, scale=1.0):
        """`order` lists the dimensions from outermost to innermost. With `gaps` it is a slice of more."""
        order = order or range(len(shape))
        sizes = [shape[d] + 3 * gaps for d in order]
        x = (torch.randn(sizes) * scale).to(self.device, dtype or self.dtype)
        x = x.permute([list(order).index(d) for d in range(len(shape))])
        return x[tuple(slice(int(gaps), gaps + size) for size in shape)]

    def last(self, *shape, **options):
        return self(*shape, order=[0, *range(2, len(shape)), 1], **options)

    def weight(self, *shape, last=False):
        return (self.last if last else self)(*shape, scale=math.prod(shape[1:]) ** -0.5)

    def integers(self, end, *shape, dtype=torch.int64):
        return torch.randint(end, shape).to(self.device, dtype)

    def shuffled(self, first, *shape):
        return (torch.randperm(math.prod(shape)) + first).view(shape).to(self.device, torch.int32)

    def padding(self, keys, *spans):
        """[batch, 1, 1, keys], with ones in each row's span."""
        rows = [[start <= key < stop for key in range(keys)] for start, stop in spans]
        return torch.tensor(rows, dtype=torch.int64, device=self.device)[:, None, None]

    def affine(self, *shape):
        return [["mul", self(*shape, dtype=torch.float32)], ["add", self(*shape, dtype=torch.float32)], RELU]


def call(function, *args, **kwargs):
    return function, args, kwargs


def window(stride, padding, dilation=1, dims=2):
    return [[number] * dims for number in (stride, padding, dilation)]


F32 = {"dtype": torch.float32}
CASES = {
    "convolution 3x3 with a residual": lambda t: call(
        convolution,
        *(t.last(2, 24, 7, 9), t.weight(40, 24, 3, 3, last=True), t.last(2, 40, 7, 9), window(1, 1)),
        after=[["add", t(40, 1, 1)], ["add", t(2, 40, 7, 9)], RELU],
    ),
    "convolution of a float32 image, read by column": lambda t: call(
        convolution,
        *(t(2, 3, 15, 13, **F32), t.weight(10, 3, 7, 7), t.last(2, 10, 8, 7, gaps=True), window(2, 3)),
        tile=(64, 16, 32, 4, 2, 1, 1),
    ),
    "convolution with a prologue, into float32": lambda t: call(
        convolution,
        *(t.last(1, 19, 9, 8, gaps=True), t.weight(5, 19, 3, 2, last=True), t(1, 5, 9, 5, **F32)),
        [[1, 2], [2, 1], [2, 1]],
        before=t.affine(19, 1, 1),
    ),
    "convolution in groups, split": lambda t: call(
        convolution,
        *(t.last(2, 48, 5, 5), t.weight(21, 16, 3, 3, last=True), t.last(2, 21, 5, 5), window(1, 1)),
        after=[["add", t(21, 1, 1)], RELU],
        tile=(32, 16, 32, 4, 3, 4, 0),
    ),
    "convolution 1x1, staged": lambda t: call(
        convolution,
        *(t(2, 96, 5, 7, **F32), t.weight(33, 96, 1, 1, last=True), t.last(2, 33, 5, 7), window(1, 0)),
        before=[["mul", t(2, 96, 1, 1)]],
        staged=True,
    ),
    "convolution then max pooling": lambda t: call(
        convolution,
        *(t(2, 2, 11, 12), t.weight(6, 2, 5, 5), t(2, 6, 3, 4), window(1, 0)),
        after=[["add", t(6, 1, 1)], RELU],
        pool=["max", [2, 2]],
    ),
    "convolution in three dimensions then average pooling": lambda t: call(
        convolution,
        *(t.last(1, 4, 4, 5, 6), t.weight(9, 4, 3, 3, 3, last=True), t(1, 9, 2, 2, 3), window(1, 1, dims=3)),
        after=[["mul", t(1, 9, 4, 5, 6)]],
        pool=["avg", [2, 2, 2]],
    ),
    "convolution in one dimension": lambda t: call(
        convolution, t(3, 14, 17), t.weight(14, 7, 1), t(3, 14, 17, order=[2, 0, 1]), window(1, 0, dims=1)
    ),
    "convolution two lines at a time": lambda t: call(
        convolution,
        *(t.last(2, 16, 6, 9), t.weight(10, 8, 3, 2, last=True), t(2, 10, 6, 5, gaps=True)),
        [[1, 2], [1, 1], [1, 1]],
        after=[["add", t(10, 1, 1)], ["mul", t(2, 10, 6, 5)]],
        lines=2,
    ),
    "convolution four lines at a time": lambda t: call(
        convolution, t(2, 5, 16), t.weight(7, 5, 5), t(2, 7, 12), window(1, 0, dims=1), lines=4
    ),
    "convolution by taps": lambda t: call(
        convolution_by_taps,
        *(t.last(2, 80, 5, 7, gaps=True), t.weight(6, 80, 3, 2, last=True), t.last(2, 6, 3, 7, gaps=True)),
        [[2, 1], [1, 1], [1, 2]],
        before=t.affine(80, 1, 1),
        after=[["add", t(6, 1, 1)], RELU],
    ),
    "convolution by taps, staged": lambda t: call(
        convolution_by_taps,
        *(t(1, 48, 9, **F32), t.weight(5, 48, 3, last=True), t(1, 5, 9), window(1, 1, dims=1)),
        before=t.affine(48, 1),
        staged=True,
    ),
    "linear": lambda t: call(
        matmul,
        *(t(3, 23, 112, **F32), t.weight(37, 112), t(3, 23, 37), "abk,nk->abn"),
        after=[["add", t(37)], ["gelu"], ["add", t(3, 23, 37, order=[1, 0, 2])]],
    ),
    "large linear": lambda t: call(
        large_linear,
        *(t(2, 35, 40), t.weight(131, 40), t(2, 35, 131, gaps=True, **F32), "abk,nk->abn"),
        after=[["add", t(131)], ["silu"], ["mul", t(2, 35, 131)]],
        tile=(64, 64, 32, 4, 3, 4),
    ),
    "einsum": lambda t: call(
        matmul,
        *(t(2, 9, 3, 11, gaps=True), t(3, 2, 5, 9, 4, scale=0.3), t(2, 5, 3, 11, 4), "bshp,hblsz->blhpz"),
        before=[["mul", t(9, 1, 1)]],
        tile=(16, 16, 16, 2, 2, 1, 0),
    ),
    "depthwise 3x3": lambda t: call(
        depthwise,
        *(t.last(2, 40, 7, 9), t.weight(40, 1, 3, 3), t.last(2, 40, 7, 9), window(1, 1)),
        after=[["add", t(40, 1, 1)], ["at_least", 0], ["at_most", 6]],
    ),
    "depthwise 7x5 with a prologue": lambda t: call(
        depthwise,
        *(t(1, 5, 12, 11, **F32), t.weight(5, 1, 7, 5), t.last(1, 5, 6, 7, gaps=True), window(2, 3)),
        before=t.affine(5, 1, 1),
    ),
    "convolution of a packed image": lambda t: call(
        convolution_packed,
        *(t(2, 3, 15, 13, **F32), t.weight(10, 3, 7, 7), t.last(2, 10, 8, 7, gaps=True), window(2, 3)),
        before=t.affine(3, 1, 1),
    ),
    "convolution of a packed volume, dilated, then pooling": lambda t: call(
        convolution_packed,
        *(
            t.last(1, 5, 4, 5, 9),
            t.weight(6, 5, 1, 2, 3),
            t(1, 6, 2, 3, 3),
            [[1, 1, 1], [0, 1, 1], [1, 1, 2]],
        ),
        pool=["max", [2, 2, 2]],
    ),
    "convolution of a packed signal, dilated": lambda t: call(
        convolution_packed, t(2, 1, 24), t.weight(6, 1, 3), t(2, 6, 7), window(3, 1, 3, dims=1)
    ),
    "convolution that sweeps its columns": lambda t: call(
        convolution,
        *(t(2, 24, 5, 7, **F32), t.weight(72, 24, 1, 1, last=True), t.last(2, 72, 5, 7), window(1, 0)),
        before=t.affine(24, 1, 1),
        after=[["add", t(72, 1, 1)], ["add", t(2, 72, 5, 7)], RELU],
        tile=(64, 16, 32, 4, 2, 1, 0, 3),
    ),
    "depthwise 5x3, three lines at a time": lambda t: call(
        depthwise,
        *(t.last(2, 20, 11, 9), t.weight(20, 1, 5, 3), t(2, 20, 6, 5, gaps=True), [[2, 2], [2, 1], [1, 1]]),
        before=t.affine(20, 1, 1),
        after=[["add", t(20, 1, 1)], ["mul", t(2, 20, 6, 5)]],
        lines=3,
    ),
    "max pooling that overhangs, four lines at a time": lambda t: call(
        pooling, t(2, 5, 8, 10), t.last(2, 5, 4, 5), "max", [[3, 3], *window(2, 0)], lines=4
    ),
    "average pooling in one dimension, two lines at a time": lambda t: call(
        pooling, t(2, 3, 12), t(2, 3, 12), "avg", [[5], *window(1, 2, dims=1)], lines=2
    ),
    "max pooling that overhangs": lambda t: call(
        pooling, t.last(2, 20, 8, 10), t.last(2, 20, 4, 5), "max", [[3, 3], *window(2, 0)]
    ),
    "pooling of a single line, with a prologue": lambda t: call(
        pooling, t(2, 4, 1, 8), t(2, 4, 1, 8), "max", [[3, 3], *window(1, 1)], before=t.affine(4, 1, 1)
    ),
    "max pooling, padded": lambda t: call(
        pooling, t(1, 7, 9, 6, **F32), t(1, 7, 9, 6), "max", [[3, 3], *window(1, 1)], before=[["sub", 5]]
    ),
    "average pooling with a prologue": lambda t: call(
        pooling,
        *(t(2, 9, 7, 9, **F32), t.last(2, 9, 4, 5), "avg", [[3, 3], *window(2, 1)]),
        before=t.affine(9, 1, 1),
    ),
    "average pooling that does not count padding": lambda t: call(
        pooling, t(2, 3, 11), t(2, 3, 6), "avg_inside", [[5], *window(2, 2, dims=1)], after=[RELU]
    ),
    "mean over pixels, split": lambda t: call(
        mean,
        *(t.last(2, 37, 9, 11), t(2, 37, 1, 1), [2, 3]),
        before=t.affine(37, 1, 1),
        after=[["add", t(37, 1, 1)]],
        tile=(16, 32, 4, 4),
    ),
    "mean over a middle dimension": lambda t: call(mean, t(3, 70, 5, gaps=True), t(3, 5, **F32), [1]),
    "mean of everything": lambda t: call(mean, t(9, 31), t(1, 1), [0, 1]),
    "layer norm of a kept sum": lambda t: call(
        layer_norm,
        *(t(3, 7, 50), t(3, 7, 50), 1, 1e-5),
        before=[["add", t(3, 7, 50, order=[2, 0, 1], **F32)]],
        after=t.affine(50),
        keep=t(3, 7, 50),
        tile=(4, 4),
    ),
    "layer norm in both widths": lambda t: call(
        layer_norm,
        *(t(9, 50, **F32), t(9, 50), 1, 1e-5),
        before=[["add", t(9, 50)]],
        after=t.affine(50),
        unrounded=t(9, 50, gaps=True, **F32),
        tile=(4, 4),
    ),
    "layer norm over two dimensions": lambda t: call(
        layer_norm, t(5, 6, 7, gaps=True), t(5, 6, 7, **F32), 2, 1e-3, after=[["add", t(5, 6, 7)]]
    ),
    "rms norm of a kept sum": lambda t: call(
        layer_norm,
        *(t(9, 50), t(9, 50), 1, 1e-6),
        before=[["add", t(9, 50)], ["add", 1]],
        after=[["mul", t(50)]],
        keep=t(9, 50),
        rms=True,
    ),
    "layer norm of a kept sum, written into padded windows": lambda t: call(
        layer_norm,
        *(t(2, 5, 24, order=[1, 0, 2]), t(3, 4, 24, gaps=True), 1, 1e-5),
        before=[["add", t(2, 5, 24)]],
        after=[["mul", t(24)], ["add", t(24)], ["add", t(2, 5, 24)]],
        keep=t(2, 5, 24),
        unrounded=t(2, 5, 24),
        hops=as_hops(t.shuffled(-2, 3, 4).clamp_min(-1), 10),
        tile=(8, 2),
    ),
    "layer norm of rows that are joined from a table": lambda t: call(
        layer_norm,
        *(t(29, 24, gaps=True), t(2, 5, 72), 1, 1e-5),
        before=[["add", t(5, 72)]],
        keep=t(2, 5, 72),
        ids=t.shuffled(-1, 2, 5, 3),
        tile=(16, 4),
    ),
    "layer norm of long rows, moved on the way in and out": lambda t: call(
        layer_norm,
        *(t(7, 520, **F32), t(6, 520), 1, 1e-5),
        after=t.affine(520),
        ids=t.shuffled(0, 7, 1),
        hops=as_hops(t.shuffled(-1, 6), 7),
    ),
    "rows with padding between them": lambda t: call(
        embedding, t.shuffled(-1, 3, 4), t(11, 40), t(3, 4, 40), after=[["add", t(40)]], padded=True
    ),
    "embedding with positions": lambda t: call(
        embedding, t.integers(11, 7, 3).T, t(11, 40, gaps=True), t(3, 7, 40), after=[["add", t(7, 40)]]
    ),
    "embedding of one id": lambda t: call(
        embedding, t.integers(5, dtype=torch.int32), t(5, 70, order=[1, 0]), t(70, **F32), tile=(32, 1)
    ),
    "rotary": lambda t: call(
        rotary,
        t(2, 3, 9, 12, order=[0, 2, 1, 3], gaps=True),
        t(2, 3, 9, 12),
        [t(9, 12), t(2, 1, 9, 12, **F32)],
    ),
    "scan": lambda t: call(
        scan,
        *(t(11, 1, 5, scale=0.5), t(11, 3, 5, order=[1, 0, 2], gaps=True), t(5, **F32), t(11, 3, 5)),
        tile=(4, 8, 1),
    ),
    "small linear": lambda t: call(
        small_linear,
        *(t(3, 100, **F32), t.weight(37, 100), t(3, 37), 1),
        before=[RELU],
        after=[["add", t(37)], ["tanh"], ["add", t(3, 37)]],
    ),
    "small linear chain over channels": lambda t: call(
        small_linear,
        *(t(2, 45, 1, 2), t.weight(21, 11), t.last(2, 21, 1, 2), 1),
        first=t.weight(11, 45),
        between=[["add", t(11, 1, 1)], ["sigmoid"]],
    ),
    "softmax attention with a bias": lambda t: call(
        flash_attention,
        *(t(2, 3, 21, 24), t(2, 3, 49, 24), t(2, 3, 49, 10), t(2, 3, 21, 10, order=[0, 2, 1, 3])),
        *(t(3, 21, 49), False, 0.2, "softmax"),
    ),
    "cosine attention in windows, whose bias repeats": lambda t: call(
        flash_attention,
        *(t(4, 3, 49, 32, order=[0, 2, 1, 3]), t(4, 3, 49, 32), t(4, 3, 49, 32), t(4, 3, 49, 32)),
        *(t(2, 3, 49, 56), False, 1.0, "softmax"),
        cosine=[1e-12, 1e-12],
        gain=t(3, 1, 1, scale=5, **F32),
        tile=(64, 64, 4, 3),
    ),
    "causal cosine attention with a least length": lambda t: call(
        flash_attention,
        *(t(37, 9), t(37, 9), t(37, 5), t(37, 5), None, True, 4.0, "softmax"),
        cosine=[3, 0],
        tile=(16, 16, 2, 2),
    ),
    "causal softmax attention": lambda t: call(
        flash_attention,
        *(t(2, 75, 16), t(2, 75, 16, gaps=True), t(2, 75, 16), t(2, 75, 16), None, True, 0.25, "softmax"),
        tile=(32, 16, 2, 2),
    ),
    "a decoder's attention, padded on either side": lambda t: call(
        flash_attention,
        *(t(2, 4, 41, 16, order=[0, 2, 1, 3]), t(2, 2, 41, 16), t(2, 2, 41, 8, gaps=True), t(2, 4, 41, 8)),
        *(None, True, 1.0, "softmax"),
        visible=t.padding(41, (0, 30), (35, 41)),
        angles=[t(41, 16, scale=0.3), t(41, 16, scale=0.3)],
        keep_k=t(2, 2, 41, 16, **F32),
        keep_v=t(2, 2, 41, 8),
        tile=(32, 16, 2, 2),
    ),
    "attention with a boolean for each score": lambda t: call(
        flash_attention,
        *(t(2, 9, 8), t(2, 64, 8), t(2, 64, 8), t(2, 9, 8), None, False, 0.5, "softmax"),
        visible=t.integers(2, 9, 64, dtype=torch.bool),
    ),
    "attention with one boolean for all keys": lambda t: call(
        flash_attention,
        *(t(4, 1, 8), t(4, 40, 8), t(4, 40, 8), t(4, 1, 8), None, False, 0.5, "softmax"),
        visible=t.padding(4, (1, 3)).view(4, 1, 1).bool(),
    ),
    "causal relu attention": lambda t: call(
        flash_attention, t(70, 32), t(90, 32), t(90, 32), t(70, 32, **F32), None, True, 0.1, "relu"
    ),
    "sigmoid attention": lambda t: call(
        flash_attention, t(9, 8), t(40, 8), t(40, 8), t(9, 8), None, False, 0.5, "sigmoid"
    ),
    "a change of layout and dtype": lambda t: call(elementwise, t(2, 37, 5, 7, **F32), t.last(2, 37, 5, 7)),
    "a broadcast copy into a slice": lambda t: call(elementwise, t(5, 1), t(3, 5, 4, gaps=True)),
    "one element": lambda t: call(elementwise, t(1), t(1), after=[["mul", t(1)]]),
} | {
    f"the step {name}": lambda t, name=name: call(
        elementwise, t(9, 33, scale=3), t(9, 33), after=[[name, *[0.7] * (name in _BINARY)]]
    )
    for name in TWINS
}


def make(name, device, dtype):
    torch.manual_seed(0)
    return CASES[name](Maker(device, dtype))


def with_tf32(device):
    function, (x, weight, *rest), kwargs = make("convolution 3x3 with a residual", device, torch.float32)
    return function, (x, round_to_tf32(weight), *rest), kwargs | {"tf32": True}


def check(function, args, kwargs, tolerance):
    """The kernel agrees with its twin in float64, and writes nothing outside its results."""
    options = {key: item for key, item in kwargs.items() if key not in ("tile", "staged", "lines")}
    exact_args, exact_options = tree_map_only(
        torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, (args, options)
    )
    wanted = TWIN[function](*exact_args, **exact_options)
    out = args[next(i for i, item in enumerate(exact_args) if item is wanted)]
    whole = torch.empty(0, dtype=out.dtype, device=out.device).set_(out.untyped_storage()).fill_(math.nan)
    pairs = [(kwargs[name].fill_(math.nan), exact_options[name]) for name in RESULTS if name in kwargs]
    pairs += [(function(*args, **kwargs), wanted)]
    for got, exact in pairs:
        torch.testing.assert_close(got.double(), exact, rtol=0, atol=tolerance * float(exact.abs().max()))
    assert int((~whole.isnan()).sum()) == out.numel()


if __name__ == "__main__":  # For compute-sanitizer, which watches one whole process.
    for case in CASES:
        function, args, kwargs = make(case, "cuda", torch.float16)
        function(*args, **kwargs)
    torch.cuda.synchronize()
