"""Nothing public breaks, and nothing becomes public by accident."""

import re
from pathlib import Path

import pytest

from tests.surface import record

RECORDED = record.parsed(record.FILE.read_text(encoding="utf-8"))
NOT_OURS = {"eval_results.json": "KernelBench's format", "recheck.json": "of a script in benchmarks/"}


@pytest.fixture(scope="module")
def current():
    pytest.importorskip("gymnasium", reason="a public class needs it, and `make test` installs it")
    from tests.surface.listing import surface

    return surface()


def refuse(findings, advice):
    if lines := list(findings):
        pytest.fail("\n".join([*lines, "", advice]), pytrace=False)


def test_nothing_public_is_removed_or_changed(current):
    advice = "That breaks the public surface. Keep the old name or default working, beside any new one."
    refuse(record.breaks(RECORDED, current), advice)


def test_every_addition_is_recorded(current):
    advice = (
        "What is public stays for good. If that is meant, run `.venv/bin/python -m tests.surface` and commit "
        "tests/surface/surface.txt. A new stored key or setting also needs a new format (docs/formats.md)."
    )
    refuse(record.additions(RECORDED, current), advice)


def test_every_json_output_is_listed(current):
    docs = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parents[2].glob("docs/*.md"))
    outputs = {f"{command} --json" for command, flags in current.items() if "--json" in flags}
    outputs |= set(re.findall(r"[`/]([a-z_]+\.jsonl?)`", docs)) - set(NOT_OURS)
    assert "result.json" in outputs
    unlisted = (name for name in sorted(outputs) if not any(name in section for section in current))
    refuse(unlisted, "Name the dataclass of each in WRITTEN, in tests/surface/listing.py.")


BEFORE = """
[tool]
--mode: "a" | "b"; default "a"
f: function
f(x): position 1 | keyword; required
"""


@pytest.mark.parametrize(
    ("old", "new", "broken", "added"),
    [
        ("", "", None, None),
        ("[tool]", "[other]", "[tool] was removed", "[other] is new"),
        ("--mode", "--kind", "--mode was removed", "--kind is new"),
        (' | "b"', "", "--mode changed", None),
        ('"b"', '"b" | "c"', None, "--mode grew"),
        ('"a" | "b"', '"b" | "a"', None, None),
        ('default "a"', 'default "b"', "--mode changed", None),
        ('default "a"', "required", "--mode changed", None),
        ("position 1", "position 2", "f(x) changed", None),
        ("required", "default 1", None, "f(x) grew"),
        ("f: ", "f(y): keyword; default 1\nf: ", None, "f(y) is new"),
        ("f: ", "f(y): keyword; required\nf: ", "f(y) is new and required", "f(y) is new"),
        ("f: ", "--key: text; required\nf: ", "--key is new and required", "--key is new"),
        ("f: ", "g: function\ng(y): keyword; required\nf: ", None, "g is new"),
    ],
)
def test_a_break_is_told_from_an_addition(old, new, broken, added):
    before, after = record.parsed(BEFORE), record.parsed(BEFORE.replace(old, new))
    assert record.parsed(record.written(after)) == after
    for compare, wanted in ((record.breaks, broken), (record.additions, added)):
        found = "\n".join(compare(before, after))
        assert wanted in found if wanted else not found
