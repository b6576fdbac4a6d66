"""StitchCUDA through the command line, with the real judge, tools and documents."""

import json

from tests.api.scripted import BROKEN, FAST, Scripted, burnish

AGENDA = {"subtasks": [{"name": "once", "purpose": "Compute the layer once."}]}
GOOD = {"status": "good", "bottleneck": "none", "route": "next"}


def test_a_wrong_program_is_repaired_though_the_verifier_calls_it_good(tmp_path):
    scripted = Scripted(tmp_path)
    replies = {
        "i01-plan": json.dumps(AGENDA),
        "i01-code": f"```python\n{BROKEN}```",
        "i01-verify": json.dumps(GOOD),
        "i02-code": f"```python\n{FAST}```",
        "i02-verify": json.dumps(GOOD),
    }
    for name, text in replies.items():
        (tmp_path / f"stitch-{name}.md").write_text(text)
    (tmp_path / "llm.sh").write_text(
        'cd "$(dirname "$0")"; cat > "$BURNISH_QUERY.prompt"; cat "$BURNISH_QUERY.md"'
    )
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "ours.txt").write_text("A Linear layer that is repeated can be hoisted.")

    arguments = scripted.optimize_arguments(max_queries=20)
    done = burnish(*arguments, "--strategy", "stitch", "--docs", tmp_path / "docs", "--json")

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["queries"]) == ("improved", len(replies))
    assert "can be hoisted" in (tmp_path / "stitch-i01-plan.prompt").read_text()
    assert "The Program is wrong" in (tmp_path / "stitch-i02-code.prompt").read_text()
