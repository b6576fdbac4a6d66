import pytest

from burnish.core.query import Reply
from burnish.llm.code import find_code, without_reference
from burnish.llm.prose import items

GOOD = "import torch\n\n\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return x\n"
DRAFT = GOOD.replace("return x", "return 0")
OUTLINE = "class ModelNew:\n    ...\n"
REFERENCE = "import torch\n\n\nclass Model(torch.nn.Module):\n    pass\n"


def block(code, language="python"):
    return f"```{language}\n{code}```\n"


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        block(GOOD),
        block(GOOD, ""),
        block(GOOD, "Python title='model.py'"),
        f"~~~py\n{GOOD}~~~",
        f"Here it is: {block(GOOD)}",
        f"I put it in ```python fences:\n{block(GOOD)}",
        f"```python\n{GOOD}",
        f"```python\n{GOOD.rstrip()}```\nEnjoy.",
        f"```python\n{DRAFT}{block(GOOD)}",
        "\ufeff" + block(GOOD).replace("\n", "\r\n"),
        "1. The file:\n" + "".join(f"   {line}\n" for line in block(GOOD).splitlines()),
        f"Sure, here you are.\n\n{GOOD}\nThis is faster.\n\nIt's also shorter!",
        block(DRAFT) + "Better:\n" + block(GOOD),
        block("pip install torch\n", "bash") + block(GOOD) + block("model = ModelNew()\nmodel(x)\n"),
        block(GOOD) + "In short:\n" + block(OUTLINE),
        block(GOOD) + "Or:\n```python\nclass ModelNew(torch.nn.Module):\n    def forward(self,",
        f"<think>\n{block(DRAFT)}</think>\n{block(GOOD)}",
        f"<think>Hm.</think>{block(GOOD)}",
        f"{block(GOOD)}<reasoning>\n{block(DRAFT)}</reasoning>",
        f"Perhaps\n```python\nx = (\n</think>\n{GOOD}",
    ],
)
def test_the_program_is_found(text):
    code = find_code(Reply(text), REFERENCE)
    assert (code.source, code.cut_off, code.elided) == (GOOD, False, False)


@pytest.mark.parametrize(
    "text", ["", " \n", "I cannot help.", "```", block(""), block("ls\n", "bash"), f"<think>\n{block(DRAFT)}"]
)
def test_a_reply_may_hold_no_program(text):
    assert find_code(Reply(text, finish_reason="length"), REFERENCE) is None


@pytest.mark.parametrize("source", [GOOD.replace("x):", "x)"), GOOD.replace("ModelNew", "Faster")])
def test_a_broken_program_is_kept_for_the_fixer(source):
    assert find_code(Reply(block(source))).source == source


def test_a_fence_in_a_docstring_does_not_end_the_block():
    source = GOOD.replace("        return", '        """\n        ```\n        """\n        return')
    assert find_code(Reply(block(source))).source == find_code(Reply(source)).source == source


def test_a_cut_off_program_is_marked():
    assert find_code(Reply("```python\n" + GOOD[:-12], finish_reason="length")).cut_off
    assert not find_code(Reply(block(GOOD) + "This is", finish_reason="length")).cut_off


@pytest.mark.parametrize("gap", ["...", "# ... existing layers ...", "# Rest of the code", "# init omitted"])
def test_an_elided_program_is_marked(gap):
    assert find_code(Reply(block(GOOD.replace("    def", f"    {gap}\n    def")))).elided


def test_a_file_in_several_blocks_is_joined():
    parts = ["import math\n", "unused = 1 / 0\n", "def root(x):\n    return math.sqrt(x)\n"]
    parts.append("class ModelNew:\n    def forward(self, x):\n        return root(x)\n")
    names = {}
    exec(find_code(Reply("Next:\n".join(map(block, parts)))).source, names)
    assert names["ModelNew"]().forward(9) == 3


def test_the_reference_is_pasted_above_a_program_that_uses_it():
    own = "class ModelNew(Model):\n    pass\n"
    source = find_code(Reply(block(own)), REFERENCE).source
    assert source == f"{REFERENCE}\n\n{own}"
    assert without_reference(source, REFERENCE) == own
    future = "from __future__ import annotations\n"
    assert find_code(Reply(block(future + own)), REFERENCE).source == future + source


@pytest.mark.parametrize(
    "text",
    [
        "Ideas:\n1. Fuse it.\n2) Fold it.\n3. Fuse it.",
        "**1.** Fuse it.\n\n### Idea 2: Fold it.",
        "<think>\n1. Hm.\n</think>\n- Fuse it.\n* Fold it.",
        "  1. Fuse it.\n  2. Fold it.",
        'See [1] and ["this: ["Fuse it.", "Fold it."]. Good luck!',
        '```json\n{"ideas": [{"plan": "Fuse it."}, {"plan": "Fold it."}]}\n```',
    ],
)
def test_a_list_is_found(text):
    assert items(text) == ["Fuse it.", "Fold it."]


def test_an_entry_keeps_its_details_and_prose_is_no_list():
    assert items("1. Fuse:\n   1. this\n   - that\n2. Fold") == ["Fuse:\n   1. this\n   - that", "Fold"]
    assert items("It is 1.5 times as fast.") == []


@pytest.mark.parametrize("stutter", ["~", "`", " ", "\n", "(", '["', '[{"a":', "<think>", "```\n"])
def test_a_model_stuck_in_a_loop_does_not_hang_the_parser(stutter):
    text = f"1. Fuse it.\n2. {block(GOOD + '#' + ' ' * 100_000 + chr(10))}{stutter * 100_000}`"
    assert find_code(Reply(text)).source.startswith(GOOD)
    assert items(text)[0] == "Fuse it."
    assert items(stutter * 100_000) == []
