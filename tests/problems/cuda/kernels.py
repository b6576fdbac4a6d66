"""A small kernel and its TOML, to be edited by each test."""

from pathlib import Path

from burnish.problems.cuda import read_kernel

EXAMPLES = Path(__file__).parents[3] / "examples" / "cuda"
CUDA = """\
__global__ void scale(const float* in, float* out, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * by;
}
"""
TOML = """\
source = "scale.cu"
kernel = "scale"
grid = "(n + 63) / 64"
block = 64
arguments = [
    { name = "in", dtype = "float32", shape = ["n"] },
    { name = "out", dtype = "float32", shape = "n", role = "output" },
    { name = "by", type = "float", value = "1 / 4" },
    { name = "n", type = "int" },
]

[sizes]
half = 50
n = "2 * half"
"""


def saved(folder, *edits, cuda=CUDA, name="scale.toml"):
    """Each edit is a pair: some text of `TOML`, and what replaces it."""
    toml = TOML
    for old, new in edits:
        assert old in toml
        toml = toml.replace(old, new, 1)
    (folder / "scale.cu").write_text(cuda)
    (folder / name).write_text(toml)
    return folder / name


def problem(folder, *edits, **more):
    return read_kernel(saved(folder, *edits, **more))


def executed(source):
    names = {}
    exec(source, names)
    return names
