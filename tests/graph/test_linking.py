import pytest

from burnish.graph.linking import avoid_clashes, rename, split_future, unused_name


def run(source):
    exec(source, scope := {})
    return scope


@pytest.mark.parametrize(
    "source",
    [
        "a = 2\ndef ours(): return a",
        "def a(n=2): return a(n - 1) + 1 if n else 0\nours = a",
        "a = 2\ndef ours(a=a): return a",
        "a = 2\ndef ours(): return [a for a in range(3)], [a for _ in range(2)], (lambda a: a)(5)",
        "a = [1, 2]\ndef ours(): return [a for a in a]",
        "a = 2\ndef ours(): return dict(a=a), f'é{a} {a + 1:{a}}', 'é', a",
        "a = 2\ndef ours():\n    global a\n    a += 1\n    return a",
        "def ours():\n    global a\n    a = 5\n    return a",
        "a = 2\nclass C:\n    a = a + 1\n    b = a\n    def get(self): return a\n"
        "def ours(): return C.a, C.b, C().get()",
        "def a(f): return lambda: f() + 1\n@a\ndef ours(): return 1",
        "import math as a\ndef ours(): return a.pi",
        "from math import pi as a, tau\ndef ours(): return a, tau",
        "import os.path\ndef ours(): return os.path.sep",
        "import json\njson = 3\ndef ours(): return json",
        "a = 2\ndef ours():\n    try: 1 / 0\n    except Exception as a: return str(a)",
        "def ours(): return max(1, 2)",
        "min = 4\ndef ours(): return min",
        "import json\n\n\njson = 3\n\n\nimport json as b\ndef ours(): return json",
        "b = '''\n\n\nmax = 1\n\n\n'''\ndef ours(): return b, max(1, 2)",
        "if 0: a = 1\n\n\nelse: a = 2\ndef ours(): return a",
    ],
)
def test_linked_sources_keep_their_meanings(source):
    others = (
        "import json\na, os, max = 10, 11, 12\ndef theirs(): return a, os, max, min(1, 2), json.dumps(1)\n"
    )
    linked = avoid_clashes(source, others)
    for whole in (f"{others}\n{linked}", f"{linked}\n{others}"):
        scope = run(whole)
        assert scope["ours"]() == run(source)["ours"]()
        assert scope["theirs"]() == (10, 11, 12, 1, "1")


def test_the_same_import_is_no_clash():
    source = "import torch\nimport torch.nn.functional as F\nfrom math import *\n"
    assert (
        avoid_clashes(source, "import torch.nn\nfrom torch.nn import functional as F\nfrom os import *")
        == source
    )


def test_a_star_import_neither_hides_our_built_ins_nor_loses_its_names():
    others = "from math import *\ndef theirs(): return floor(2.5), pow(2, 3)\n"
    scope = run(others + avoid_clashes("floor = 5\ndef ours(): return pow(2, 3, floor)", others))
    assert (scope["ours"](), scope["theirs"]()) == (3, (2, 8.0))


def test_renaming_leaves_comments_strings_and_attributes():
    assert rename("a = x.a  # a\nprint('a',  a)", {"a": "b"}) == "b = x.a  # a\nprint('a',  b)"


def test_an_unused_name_is_not_in_the_text():
    assert unused_name("a", "a + a_ + ba__") == "a__"


def test_future_imports_are_split_off():
    source = '"""Text."""\nfrom __future__ import (\n    annotations,\n)\nx = 1\n'
    assert split_future(source) == ("from __future__ import annotations\n", '"""Text."""\nx = 1\n')
