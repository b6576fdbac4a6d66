"""Without a GPU the kernels run in Triton's interpreter."""

import pytest
import torch
import torch.nn.functional as F

from burnish.kernels.library import cublas_linear, cudnn_convolution
from tests.kernels.cases import (
    CASES,
    TOLERANCE,
    Maker,
    check,
    convolution_twin,
    elementwise,
    embedding,
    flash_attention,
    make,
    matmul,
    matmul_twin,
    pooling,
    window,
    with_tf32,
)

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
pytestmark = [pytest.mark.gpu] if ON_GPU else []
# The interpreter's products are wrong in bf16.
DTYPES = [torch.float32, torch.float16, *[torch.bfloat16] * ON_GPU]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_agrees_with_its_twin(name, dtype):
    check(*make(name, DEVICE, dtype), TOLERANCE[dtype])


def test_tf32_products_keep_eleven_bits():
    check(*with_tf32(DEVICE), 1e-3)


def test_relu_and_max_pooling_pass_a_nan_on():
    t = Maker(DEVICE, torch.float32)
    x = t(1, 1, 4, 4)
    x[0, 0, 0, 1] = torch.nan
    assert elementwise(x, t(1, 1, 4, 4), [["relu"]]).isnan().equal(x.isnan())
    pooled = pooling(x, t(1, 1, 2, 2), "max", [[2, 2], *window(2, 0)])
    assert pooled.isnan().flatten().tolist() == [True, False, False, False]


def test_a_row_that_is_all_masked_gets_what_fused_attention_gives():
    t = Maker(DEVICE, torch.float32)
    q, k, v, bias = t(4, 16), t(40, 16), t(40, 16), t(4, 40)
    bias[0], bias[1], bias[2, :35] = -torch.inf, torch.finfo(torch.float32).min, -torch.inf
    wanted = F.scaled_dot_product_attention(*(x.cpu() for x in (q, k, v, bias)))
    got = flash_attention(q, k, v, t(4, 16), bias, False, 0.25, "softmax")
    torch.testing.assert_close(got.cpu(), wanted)


def test_tanh_keeps_its_digits_near_zero():
    x = torch.logspace(-9, 1, 300, device=DEVICE)
    torch.testing.assert_close(elementwise(x, torch.empty_like(x), [["tanh"]]), x.tanh(), rtol=5e-6, atol=0)


def test_gelu_is_as_exact_as_float32():
    x = torch.cat([torch.linspace(0, 25, 4000), torch.logspace(-9, 30, 300)]).to(DEVICE)
    x = torch.cat([x, -x])
    got = elementwise(x, torch.empty_like(x), [["gelu"]])
    assert ((got - F.gelu(x.double())).abs() <= 3e-7 * x.abs().clamp_max(got.abs() + 6)).all()
    assert elementwise(x[:1] / 0, x[:1], [["gelu"]]).isnan()


def test_an_id_outside_the_table_gives_nan():
    t = Maker(DEVICE, torch.float32)
    got = embedding(torch.tensor([-1, 0, 4, 5, 2**32], device=DEVICE), t(5, 8), t(5, 8))
    assert got.isnan().all(1).tolist() == [True, False, False, True, True]


def test_programs_go_down_the_rows_first_beside_a_large_weight():
    t = Maker(DEVICE, torch.float32)
    weight = t.weight(1, 2100, 16, 1).expand(2, -1, -1, 128)
    args = t(2, 20, 16, 128, scale=0.1), weight, t(2, 20, 2100), "bmjk,bnjk->bmn"
    check(matmul, args, {"tile": (16, 64, 64, 4, 2, 1, 0) if ON_GPU else (16, 1024, 1024, 4, 2, 1, 0)}, 1e-4)


@pytest.mark.parametrize("fused", [0, 1])
def test_cublas_leaves_ragged_columns_to_a_kernel(fused):
    t = Maker(DEVICE, torch.float16)
    args = t(2, 9, 32), t.weight(19, 32), t(2, 9, 19, dtype=torch.float32), "amk,nk->amn"
    after = [["add", t(19)], ["mul", t(9, 1)], ["add", t(2, 9, 19)], ["mul", 2]]
    got = cublas_linear(*args, after=after, fused=fused, ragged=3).clone()
    torch.testing.assert_close(got, matmul_twin(*args, after=after), rtol=1e-2, atol=2e-2)


def test_cudnn_takes_one_dimension_as_two():
    t = Maker(DEVICE, torch.float16)
    args = t(2, 8, 21), t.weight(6, 4, 3, last=True), t.last(2, 6, 10), window(2, 1, 2, dims=1)
    got = cudnn_convolution(*args, staged=True).clone()
    torch.testing.assert_close(got, convolution_twin(*args), rtol=1e-2, atol=1e-2)
