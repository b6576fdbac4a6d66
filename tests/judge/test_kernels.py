import pytest

from burnish.core.profile import KernelTime
from burnish.judge.kernels import Call, launches_of

SOURCE = '''
import triton

@triton.jit
def halve(x):
    return x / 2

@triton.autotune(configs=[], key=[])
@triton.jit(do_not_specialize=["n"])
def fused(pointer, n):
    halve(pointer)

@triton.jit
def spare(pointer):
    pass

CUDA = """
template <typename T> __global__ void __launch_bounds__(256, 2) scale(T* x) {}
extern "C" __global__ void
reduce_kernel (float* x) {}
"""
'''


def launched(*names, on_gpu=True):
    kernels = tuple(KernelTime(name, 1, 1.0, 1 / len(names)) for name in names)
    return launches_of(Call(kernels, 0.0), SOURCE, on_gpu)


@pytest.mark.parametrize(
    ("name", "maker"),
    [
        ("fused", "program"),
        ("void (anonymous namespace)::scale<float>(float*)", "program"),
        ("reduce_kernel(float*)", "program"),
        ("void at::native::reduce_kernel<512, 1>(int)", "library"),
        ("triton_poi_fused_add_0", "compiler"),
        ("sm90_xmma_gemm_f32f32", "library"),
        ("Memcpy DtoD (Device -> Device)", "library"),
    ],
)
def test_a_kernel_has_its_maker(name, maker):
    assert [kernel.maker for kernel in launched(name).kernels] == [maker]


def test_a_function_that_a_kernel_calls_is_not_idle():
    found = launched("fused", "sm90_xmma_gemm_f32f32")
    assert (found.own_share, found.idle, found.notes) == (0.5, ("reduce_kernel", "scale", "spare"), [])


def test_kernels_that_are_only_for_show_get_a_note():
    found = launched("void at::native::reduce_kernel<512, 1>(int)")
    assert found.own_share == 0 and "reduce_kernel" in found.idle
    assert "None of the Program's own kernels ran" in found.notes[0]


def test_a_cpu_has_ops_and_no_share():
    found = launched("aten::linear", on_gpu=False)
    assert (found.kernels[0].name, found.own_share, found.idle) == ("aten::linear", None, ())
