import shutil
import sys
import textwrap
import traceback

import pytest

from burnish.core.errors import ProblemError
from burnish.graph.linking import avoid_clashes, split_future
from burnish.problems.files import read_problem, read_program
from burnish.problems.neighbours.bundle import place

LIBRARY = {
    "utils.py": "import model\nONE = 1\ndef two(): return model.TWO\n",
    "model.py": "import utils\nTWO = 2\ndef one(): return utils.ONE",
    "net/__init__.py": "from .layers import THREE\n__all__ = ['THREE', 'extra']\n",
    "net/layers.py": "from . import base\nfrom utils import ONE\nTHREE = base.TWO + ONE\n",
    "net/base.py": "TWO = 2\n",
    "net/extra.py": "FOUR = 4\n",
    "bare/deep/leaf.py": "from .. import other\nFIVE = other.FIVE\n",
    "bare/other.py": "FIVE = 5\n",
    "quotes.py": "TEXT = '''\\n''' + \"\"\"'\"\"\" + r'\\d caf\xe9' + ''''a'''",
    "torch/notes.txt": "A folder of data does not hide a library.",
    "train.py": "SECRET = 'never imported'\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")


def run(source, file="/elsewhere/model.py"):
    exec(compile(source, str(file), "exec"), scope := {"__name__": "shipped", "__file__": str(file)})
    return scope


@pytest.fixture(autouse=True)
def importers(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield
    for name in [name for name in sys.modules if name.startswith("_neighbours_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("import os, utils, model as m\nx = utils.two(), m.one(), os.sep", (2, 1, "/")),
        ("from utils import (\n    ONE as x,\n)", 1),
        ("from \\\n  utils import ONE as x", 1),
        ("'\xe9'; import net.extra\nx = net.THREE, net.extra.FOUR", (3, 4)),
        ("import net.extra as e\nx = e.FOUR", 4),
        ("from net import *\nx = THREE, extra.FOUR", (3, 4)),
        ("from bare.deep import leaf\nx = leaf.FIVE", 5),
        ("from .net import extra\nfrom . import utils\nx = extra.FOUR, utils.ONE", (4, 1)),
        ("def f():\n    from utils import ONE\n    return ONE\nx = f()", 1),
        ("import importlib\nx = importlib.import_module('net.extra').FOUR", 4),
        ("from quotes import TEXT as x", "\n'\\d caf\xe9'a"),
        ('"""Text."""\nfrom __future__ import annotations\nimport utils\nx: Unknown = utils.ONE', 1),
        ("import torch, utils\nx = torch.Size([utils.ONE])", (1,)),
        ("from utils import ONE as x\nif __name__ == '__main__':\n    import train", 1),
    ],
)
def test_the_source_runs_without_the_folder(tmp_path, text, value):
    write(folder := tmp_path / "my caf\xe9", LIBRARY | {"problem.py": text})
    source = read_problem(folder / "problem.py").source
    shutil.rmtree(folder)
    assert run(source)["x"] == run(source)["x"] == value
    assert run("".join(split_future(source)) + "\n" + avoid_clashes("x = 0", source))["x"] == value
    assert not {"utils", "model", "net"} & sys.modules.keys()
    assert "SECRET" not in source and str(tmp_path) not in source


def test_a_file_without_neighbours_is_left_as_it_is(tmp_path):
    write(tmp_path, LIBRARY | {"json.py": (text := "import json\nimport torch.nn\n")})
    assert read_problem(tmp_path / "json.py").source == text


def test_a_problem_inside_a_package(tmp_path):
    problem = (
        "import types, near\nfrom lib.base import A\nfrom ..base import B\nx = A, B, near.C, types.NoneType"
    )
    files = {"lib/__init__.py": "", "lib/base.py": "A, B = 1, 2", "lib/nets/__init__.py": ""}
    write(tmp_path, files | {"lib/nets/p.py": problem, "lib/nets/near.py": "C = 3", "lib/nets/types.py": ""})
    assert run(read_problem(tmp_path / "lib/nets/p.py").source)["x"] == (1, 2, 3, type(None))


def test_two_problems_keep_their_own_neighbours(tmp_path):
    for n in "12":
        write(
            tmp_path / n, {"utils.py": f"N = {n}", "p.py": "def f():\n    import utils\n    return utils.N"}
        )
    scopes = [run(read_problem(tmp_path / n / "p.py").source) for n in "12"]
    assert [scope["f"]() for scope in scopes] == [1, 2]


def test_data_is_read_where_the_problem_was_or_else_beside_the_shipped_file(tmp_path):
    reading = "from pathlib import Path\nx = (Path(__file__).parent / 'data.txt').read_text()\n"
    problem = (
        f'{reading}import net.io, os\nx += net.io.x + open(f"{{os.path.dirname(__file__)}}/data.txt").read()'
    )
    write(tmp_path / "a", {"p.py": problem, "data.txt": "1", "net/io.py": reading, "net/data.txt": "2"})
    source = read_problem(tmp_path / "a/p.py").source
    assert run(source)["x"] == "121"
    (tmp_path / "a").rename(tmp_path / "run")
    for name in [name for name in sys.modules if name.startswith("_neighbours_")]:
        del sys.modules[name]
    assert run(source, tmp_path / "run/model.py")["x"] == "121"


def test_triton_finds_a_kernels_source(tmp_path):
    kernel = """
        import triton
        import triton.language as tl

        @triton.runtime.JITFunction
        def fill(x):
            tl.store(x, 7)
    """
    write(tmp_path, {"kernels.py": kernel, "p.py": "from kernels import fill"})
    source = read_problem(tmp_path / "p.py").source
    (tmp_path / "kernels.py").unlink()
    assert run(source)["fill"].src == "def fill(x):\n    tl.store(x, 7)\n"


@pytest.mark.parametrize(("call", "where"), [("1 / 0", "line 5"), ("f()", "line 3 of net/bad.py")])
def test_an_error_is_placed_on_the_users_own_line(tmp_path, call, where):
    problem = f"from __future__ import (\n    annotations,\n)\nfrom net.bad import f\n{call}\n"
    write(tmp_path, {"p.py": problem, "net/bad.py": "\ndef f():\n    1 / 0\n"})
    source = read_problem(tmp_path / "p.py").source
    with pytest.raises(ZeroDivisionError) as caught:
        run(source, "problem.py")
    assert place(source, "problem.py", traceback.extract_tb(caught.tb)) == where


def test_a_neighbours_syntax_error_names_its_file(tmp_path):
    write(tmp_path, {"p.py": "import utils\n", "utils.py": "\nclass (:\n"})
    with pytest.raises(ProblemError, match=r"utils\.py, line 2 has a syntax error"):
        read_problem(tmp_path / "p.py")
    assert read_program(tmp_path / "p.py") == "import utils\n"
