"""The real compilers, where they are installed. Neither needs a GPU."""

import pytest

from burnish.problems.cuda.runtime.compiling import NoCompiler
from burnish.problems.cuda.runtime.nvcc import find_nvcc
from burnish.problems.cuda.runtime.nvrtc import find_nvrtc
from tests.problems.cuda.kernels import CUDA, executed, problem

TEMPLATE = (
    f"namespace ops {{\ntemplate <class T, int N>\nstatic {CUDA.replace('float*', 'T* __restrict__')}}}\n"
)
HOST = "#include <vector>\nint main() { ops::scale<float, 1><<<1, 1>>>(0, 0, 1, 1); }\n"
INSTANCE = ('"scale"', '"ops::scale<float, 4>"')
needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def without_nvcc(tmp_path):
    def compiled(*edits, **more):
        names = executed(problem(tmp_path, *edits, **more).source)
        names["find_nvcc"] = lambda: None
        try:
            find_nvrtc((names["torch"].version.cuda or "13").partition(".")[0])
        except NoCompiler:
            pytest.skip("needs NVRTC")
        return names["ORIGINAL"].compile("sm_90a")

    return compiled


@needs_nvcc
def test_nvcc_takes_host_code_instantiates_a_template_and_runs_once(tmp_path):
    names = executed(problem(tmp_path, INSTANCE, cuda=TEMPLATE + HOST).source)
    symbol, cubin = names["ORIGINAL"].compile("sm_90a")
    assert b"5scaleIfLi4E" in symbol and symbol in cubin and b"burnish" not in cubin
    names["run_nvcc"] = lambda *_: (b"again", b"")
    assert names["ORIGINAL"].compile("sm_90a") == (symbol, cubin)
    (kept,) = (tmp_path / "burnish" / "cubins").iterdir()
    kept.write_bytes(kept.read_bytes()[:-1])
    assert names["ORIGINAL"].compile("sm_90a")[0] == b"again"


@needs_nvcc
def test_nvcc_gives_the_users_line_after_a_header(tmp_path):
    (tmp_path / "a.h").write_text("\n" * 9)
    source = problem(tmp_path, cuda='#include "a.h"\n' + CUDA.replace("* by;", "* bye;")).source
    with pytest.raises(RuntimeError, match=r'^nvcc cannot compile scale.cu: scale.cu\(4\): error: .*"bye"'):
        executed(source)["ORIGINAL"].compile("sm_90a")


def test_nvrtc_takes_the_usual_headers_and_every_kind_of_name(without_nvcc):
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdint", "float", "cuda_runtime"))
    symbol, cubin = without_nvcc(INSTANCE, cuda=f"{headers}constexpr int64_t a = 1;\n{TEMPLATE}")
    assert b"5scaleIfLi4E" in symbol and symbol in cubin and cubin.startswith(b"\x7fELF")
    assert without_nvcc(cuda=f'extern "C" {CUDA}')[0] == b"scale"


@pytest.mark.parametrize(
    ("edit", "cuda", "message"),
    [
        (("", ""), CUDA.replace("* by;", "* bye;"), r'scale.cu\(3\): error: .*"bye"'),
        (('"scale"', '"scal"'), CUDA, "scal must name one __global__ function"),
        (('"int"', '"float"'), CUDA, "parameter 4 of the kernel must be a float, as the argument n is"),
        (INSTANCE, TEMPLATE + HOST, "host headers need nvcc.*nvcc was not found"),
    ],
)
def test_the_first_line_of_an_error_has_the_cause(without_nvcc, edit, cuda, message):
    with pytest.raises(RuntimeError, match=f"^NVRTC cannot compile .*{message}"):
        without_nvcc(edit, cuda=cuda)
