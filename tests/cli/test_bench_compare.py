"""`bench --compare` on the real judge, with a scripted LLM."""

import json

import pytest
from typer.testing import CliRunner

from burnish.cli import app
from tests.api.scripted import FAST, PROBLEM, Scripted

pytestmark = pytest.mark.usefixtures("one_fork_server")

FLAGS = "--device cpu --baselines eager --no-rules --strategy pike-b --set pike.candidates=1"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "wasteful.py").write_text(PROBLEM)
    shared = ["bench", "suite", "-o", "out", *FLAGS.split(), "--set", "pike.brainstorm=false"]
    return lambda *flags: CliRunner().invoke(app, [*shared, *flags])


def test_the_fixer_is_found_to_help_a_model_whose_first_drafts_are_broken(bench, tmp_path):
    llm = Scripted(tmp_path)
    flags = ["--compare", "no-fixer: pike.repairs=0", "--compare", "fixer:", "--repeats", "3"]
    flags += ["--llm", llm.spec, "--max-queries", "2"]
    done = bench(*flags, "--json")
    assert done.exit_code == 0, done.stderr
    found = json.loads(done.stdout)
    assert found == json.loads((tmp_path / "out" / "comparison.json").read_text())
    without, with_fixer = found["variants"]
    assert without["geomean"]["eager"] == {"ratio": 1, "low": 1, "high": 1}
    assert [point["speedup"]["ratio"] > 2 for point in with_fixer["by_queries"]] == [False, False, True]
    assert found["pairs"][0]["finding"] == "faster"
    assert without["spent"]["queries"] == with_fixer["spent"]["queries"] == 6

    again = bench(*flags)
    assert "0 to run, 6 kept" in again.stderr and "fixer over no-fixer" in again.stdout
    assert len(llm.asked) == 12


def test_the_same_command_takes_up_reply_files(bench, tmp_path):
    flags = ["--repeats", "1", "--llm", "files", "--max-queries", "1"]
    done = bench(*flags)
    assert done.exit_code == 3 and "nothing to compare yet" in done.stdout
    (prompt,) = tmp_path.glob("out/pike-b/seed-0/wasteful/exchange/*.prompt.md")
    prompt.with_name(prompt.name.replace("prompt", "reply")).write_text(f"```python\n{FAST}```")
    done = bench(*flags, "--json")
    assert done.exit_code == 0, done.stderr
    assert [run["status"] for run in json.loads(done.stdout)["runs"]] == ["improved"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--compare", "pike-o"], "In the variant pike-o: The strategy pike-o needs a language model"),
        (["--programs", "suite", "--repeats", "3"], "no use for --repeats"),
    ],
)
def test_bad_usage_is_one_message_and_no_folder(bench, tmp_path, flags, message):
    done = bench(*flags)
    assert done.exit_code == 2 and message in done.stderr
    assert not (tmp_path / "out").exists()
