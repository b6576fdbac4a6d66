import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from burnish.cli import app
from burnish.core.errors import UsageError
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings, Settings
from burnish.learn import Reward
from burnish.learn.train.samples import read_samples
from burnish.learn.train.split import family, is_held_out
from burnish.problems.cuda import read_kernel
from burnish.runs.run import Run
from tests.learn.train.material import HONEST, PROBLEM, PYTORCH_ONLY, WRONG, in_c, write_samples
from tests.sources import problem_source

pytestmark = pytest.mark.usefixtures("one_fork_server")

EXAMPLES = Path(__file__).parents[3] / "examples"
AGENDA = {"subtasks": [{"name": "fuse", "purpose": "One loop for all three."}]}
SLOW = {"status": "slow", "bottleneck": "memory", "change": "Unroll it.", "route": "optimize"}


def burnish(*arguments, exit_code=0):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == exit_code, done.output
    return done.stderr if exit_code else done.stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A real search, whose Coder is wrong, then wrong again, then right, and then drops its kernel."""
    folder = tmp_path_factory.mktemp("collect")
    for number, reply in enumerate([WRONG, in_c("return kernel(x)", "y[i] = v;"), HONEST, PYTORCH_ONLY], 1):
        (folder / f"stitch-i{number:02}-code").write_text(reply)
    (folder / "planner").write_text(json.dumps(AGENDA))
    (folder / "verifier").write_text(json.dumps(SLOW))
    (folder / "affine.py").write_text(PROBLEM)
    spec = f"command:cd {folder}; cat $BURNISH_QUERY 2>/dev/null || cat $BURNISH_ROLE"
    flags = "--device cpu --baselines eager --no-rules --strategy stitch --precision fp16"
    sets = ["stitch.iterations=4", "stitch.replans=0", "feedback.profiler=off", "feedback.debugger=off"]
    given = [folder / "affine.py", "-o", folder / "run", "--llm", spec, *flags.split()]
    burnish("optimize", *given, *(f"--set={one}" for one in sets))
    return folder / "run"


def collected(*runs, out, flags=("--test-share", 0)):
    return json.loads(burnish("train", "collect", *runs, "-o", out, *flags, "--json"))


def test_a_run_gives_its_first_draft_and_the_improvements_that_were_correct(run, tmp_path):
    before = (run / "journal.db").read_bytes()
    found = collected(run, out=tmp_path / "samples")
    assert found["train"] == {"problems": 1, "generate": 1, "improve": 2, "replies": 1}
    assert (run / "journal.db").read_bytes() == before

    samples = read_samples(tmp_path / "samples")
    draft, repair, retreat = samples.train
    assert "One loop for all three" in draft.prompt[0].content and draft.reply == ""
    assert "y[i] = v; " in repair.prompt[0].content and repair.reply == HONEST
    assert "Unroll it" in retreat.prompt[0].content and retreat.reply == ""
    assert samples.subjects[draft.problem].precision == "fp16"
    with Reward(tmp_path / "samples", kind="no-rubric") as reward:
        assert reward([None], [repair.reply], id=[draft.id])[0] > 0.3


def test_copies_count_once_and_runs_with_nothing_to_give_are_named(run, tmp_path):
    shutil.copytree(run, tmp_path / "bench" / "copy")
    loose = Settings(judge=JudgeSettings(protocol="pike"))
    for name, settings in (("rules", Settings()), ("loose", loose)):
        Run.create(tmp_path / "bench" / name, Problem(name, PROBLEM), settings).close()
    found = collected(run, tmp_path / "bench", out=tmp_path / "samples")
    assert (found["runs"], found["train"]["generate"]) == (2, 1)
    assert "No LLM" in found["left_out"][str(tmp_path / "bench" / "rules")]
    assert "--protocol contract" in found["left_out"][str(tmp_path / "bench" / "loose")]


def test_mistakes_get_one_message_and_write_nothing(run, tmp_path):
    Run.create(tmp_path / "rules", Problem("rules", PROBLEM), Settings()).close()
    for arguments, message in [
        ([tmp_path / "absent"], "does not exist"),
        ([EXAMPLES], "is no Run, and holds none"),
        ([tmp_path / "rules"], "No Run gives a sample"),
        ([run, "--test-share", 1], "below 1"),
        ([run, "--test-share", 0.999999], "Every Problem is held out"),
    ]:
        assert message in burnish("train", "collect", *arguments, "-o", tmp_path / "out", exit_code=2)
        assert not (tmp_path / "out").exists()
    assert "occupied" in burnish("train", "collect", run, "-o", tmp_path, exit_code=2)


def test_one_model_stays_on_one_side_whatever_its_name_comments_and_sizes():
    model = Problem("a", problem_source("return self.linear(x) * 2", "self.linear = nn.Linear(24, 8)"))
    body = '"""Twice."""\nreturn self.linear(x)*3.5  # Scaled.'
    twin = Problem(
        "b", problem_source(body, "self.linear = nn.Linear(9, 4)", "torch.rand(5, 9)", "N = 9"), seed=3
    )
    sides = [is_held_out(model, 0.2, seed) for seed in range(300)]
    assert sides == [is_held_out(twin, 0.2, seed) for seed in range(300)]
    assert 40 < sum(sides) < 80
    assert family(model) != family(replace(model, source=model.source.replace("* 2", "+ 2")))


def test_a_kernel_is_known_by_its_own_code(tmp_path):
    shutil.copytree(EXAMPLES / "cuda", tmp_path, dirs_exist_ok=True)
    original, text = family(read_kernel(tmp_path / "softmax.toml")), (tmp_path / "softmax.cu").read_text()
    (tmp_path / "softmax.cu").write_text(f"/* Mine. */\n{text.replace('    ', '  ')}")
    assert family(read_kernel(tmp_path / "softmax.toml")) == original
    (tmp_path / "softmax.cu").write_text(text.replace("expf", "exp2f"))
    assert family(read_kernel(tmp_path / "softmax.toml")) != original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda train, test: train + test, "other side of the split"),
        (lambda train, test: train + train, "repeats the id 's0'"),
        (lambda train, test: train + train[:40], r"Line 2 of .* is no sample"),
        (lambda train, test: train.replace('"seen"', '"other"'), "names the Problem 'other'"),
    ],
)
def test_an_edited_file_is_checked(tmp_path, change, message):
    train, test = write_samples(tmp_path) / "train.jsonl", tmp_path / "test.jsonl"
    train.write_text(change(train.read_text(), test.read_text()))
    with pytest.raises(UsageError, match=message):
        read_samples(tmp_path)


def test_a_file_from_windows_is_read_and_a_newer_format_is_refused(tmp_path):
    before, train = read_samples(write_samples(tmp_path, 2)), tmp_path / "train.jsonl"
    train.write_bytes(b"\xef\xbb\xbf" + train.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_samples(tmp_path) == before
    (tmp_path / "samples.json").write_text('{"format": 2}')
    with pytest.raises(UsageError, match="Upgrade Burnish"):
        read_samples(tmp_path)


def test_the_example_makes_samples_whose_replies_earn_a_reward(tmp_path):
    script = [sys.executable, str(EXAMPLES / "learn" / "chains.py")]
    subprocess.run([*script, "write", tmp_path / "chains", "1"], check=True)
    llm = ["--llm", f"command:{' '.join(script)} reply", "--config", EXAMPLES / "learn" / "chains.toml"]
    burnish("bench", tmp_path / "chains", "-o", tmp_path / "runs", *llm)
    assert collected(tmp_path / "runs", out=tmp_path / "samples")["train"]["replies"] == 1
    subprocess.run([*script, "shorten", tmp_path / "samples"], check=True)
    (sample,) = read_samples(tmp_path / "samples").train
    assert "class Model" in sample.prompt[0].content and "# Tools" not in sample.prompt[0].content
