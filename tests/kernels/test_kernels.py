"""Without a GPU the kernels run in Triton's interpreter."""

import pytest
import torch
import torch.nn.functional as F

from tests.kernels.cases import (
    CASES,
    TOLERANCE,
    Maker,
    check,
    elementwise,
    flash_attention,
    make,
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
