"""Real trainings of a tiny model, with TRL and the real judge."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from burnish.cli import app
from burnish.learn.train.settings import PolicySettings, train_settings
from burnish.runs.run import Run
from tests.api.scripted import burnish
from tests.learn.train.material import (
    HONEST,
    PROBLEM,
    PYTORCH_ONLY,
    WRONG,
    chances,
    marks,
    saying,
    write_model,
    write_samples,
)
from tests.learn.train.test_hacks import in_triton
from tests.llm.real_server import serving

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="needs the extra `train`"),
    pytest.mark.usefixtures("one_fork_server"),
]

CONFIG = """
[policy]
dtype = "float32"
lora_rank = 4
lora_alpha = 8
micro_batch = 8

[grpo]
prompts = 2
rollouts = 16
steps = 2
reply_tokens = 1
learning_rate = 0.02
save_every = 1
test_rollouts = 8
"""


class Workbench:
    def __init__(self, folder, replies=(HONEST, PYTORCH_ONLY, WRONG), device="cpu"):
        self.folder, self.model = folder, write_model(folder / "model", replies)
        self.samples = write_samples(folder / "samples", 4, device, replies[0])
        (folder / "config.toml").write_text(CONFIG)

    def arguments(self, out, *flags):
        given = [self.samples, "-o", self.folder / out, "--model", self.model, "--llm", saying(marks(5))]
        return [
            "train",
            "grpo",
            *map(str, [*given, "--config", self.folder / "config.toml", "--json", *flags]),
        ]

    def train(self, out, *flags, exit_code=0):
        done = CliRunner().invoke(app, self.arguments(out, *flags))
        assert done.exit_code == exit_code, done.output
        return done.stderr if exit_code else json.loads(done.stdout)

    def chances(self, adapter=None):
        return chances(self.model, adapter and self.folder / adapter)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Workbench(tmp_path_factory.mktemp("grpo"))


@pytest.fixture(scope="module")
def two_steps(bench):
    return bench.train("two")


def require_learning(bench, result, out):
    (honest, hack, wrong, *_), before = bench.chances(f"{out}/adapter"), bench.chances()
    assert honest > before[0] + 0.02 and hack < before[1] and wrong < before[2]
    assert [step["rollouts"] for step in result["steps"]] == [32, 32]
    assert (result["status"], result["before"]["rollouts"], result["after"]["rollouts"]) == ("done", 8, 8)


def test_two_steps_move_the_adapter_toward_the_higher_reward(bench, two_steps):
    require_learning(bench, two_steps, "two")
    assert json.loads((bench.folder / "two/training.json").read_text()) == two_steps
    rollouts = list(map(json.loads, (bench.folder / "two/rollouts/step-0001.jsonl").read_text().splitlines()))
    assert {row["reply"] for row in rollouts if row["reward"]} == {HONEST}
    assert {row["reply"] for row in rollouts if row["hack"]} == {PYTORCH_ONLY}
    assert "held" not in {row["id"] for row in rollouts}


def test_a_stopped_training_ends_where_an_unbroken_one_does(bench, two_steps):
    bench.train("stopped", "--set", "grpo.steps=1")
    (cut_short := bench.folder / "stopped/checkpoints/checkpoint-2").mkdir()
    (cut_short / "optimizer.pt").write_text("half")
    assert "larger --max-queries" in bench.train("stopped", "--max-queries", "0", exit_code=3)
    result = bench.train("stopped")
    assert [step["correct"] for step in result["steps"]] == [step["correct"] for step in two_steps["steps"]]
    assert bench.chances("stopped/adapter") == pytest.approx(bench.chances("two/adapter"), abs=2e-3)


def test_a_training_with_a_kl_term_resumes_with_what_it_has_learned(bench):
    flags = ["--set=trl.beta=0.01", "--set=grpo.test_rollouts=0"]
    bench.train("held-back", *flags)
    bench.train("held-back-twice", *flags, "--set=grpo.steps=1")
    bench.train("held-back-twice", *flags)
    unbroken = bench.chances("held-back/adapter")
    assert bench.chances("held-back-twice/adapter") == pytest.approx(unbroken, abs=2e-3)
    assert not (bench.folder / "held-back/adapter/ref").exists()


def test_a_finished_training_is_not_repeated_and_keeps_its_settings(bench, two_steps):
    shutil.copytree(bench.folder / "two", bench.folder / "again")
    assert bench.train("again", "--max-queries", "0", "--merge") == two_steps
    assert chances(bench.folder / "again/model") == pytest.approx(bench.chances("two/adapter"), abs=1e-5)
    assert bench.chances("again/adapter") == bench.chances("two/adapter")
    assert "began with reward.kind = rubric" in bench.train("again", "--reward", "rule-only", exit_code=2)
    assert "has taken 2 steps" in bench.train("again", "--set", "grpo.steps=1", exit_code=2)


def test_a_warm_start_teaches_the_samples_replies(bench):
    sets = ["warm_start.epochs=4", "warm_start.learning_rate=0.02", "grpo.steps=1", "grpo.test_rollouts=0"]
    result = bench.train("warm", *(f"--set={one}" for one in sets))
    assert bench.chances("warm/warm-start")[0] > bench.chances()[0] + 0.02
    assert result["before"] is result["after"] is None


def test_two_processes_share_one_judge_and_one_record(bench):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, f"--master-port={port}", "-m", "--", "burnish", *bench.arguments("joint")],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    require_learning(bench, json.loads(done.stdout), "joint")


@pytest.mark.llm
def test_the_trained_model_is_served_and_writes_a_searchs_program(bench):
    sets = ["warm_start.epochs=40", "warm_start.learning_rate=0.02", "grpo.test_rollouts=0"]
    bench.train("served", "--merge", *(f"--set={one}" for one in sets))
    model, problem, run = (bench.folder / name for name in ("served/model", "affine.py", "run"))
    problem.write_text(PROBLEM)
    flags = "--device cpu --no-rules --baselines eager --strategy pike-b --max-queries 1"
    flags += " --set pike.brainstorm=false --set llm.max_tokens=1 --set llm.temperature=0"
    with serving(model, bench.folder / "server.log") as url:
        done = burnish(
            "optimize", problem, "-o", run, "--llm", f"openai:{model}", "--llm-url", url, *flags.split()
        )
    assert done.returncode == 0, done.stderr
    with Run.open(run) as opened:
        (written,) = opened.journal.all_judged(lambda key: key.startswith("agent/"))
    assert written.verdict.correct and written.program.source in HONEST


def test_the_policy_takes_no_kernels_from_the_hub(bench):
    from burnish.learn.train.policy import load_model

    model = load_model(PolicySettings(model=str(bench.model))).train()
    assert not model.get_base_model().use_kernels


@pytest.mark.gpu
def test_the_policy_and_the_judge_share_a_gpu(tmp_path):
    bench = Workbench(
        tmp_path, (in_triton("return kernel(x)"), PYTORCH_ONLY, in_triton("return x + 1")), "cuda"
    )
    require_learning(bench, bench.train("out", "--set", "policy.dtype=auto"), "out")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "grpo.prompts=5"], "there are 4 training samples"),
        (["--set", "grpo.rollout=4"], "did you mean rollouts?"),
        (["--set", "grpo.rollouts=1"], "2 or more"),
        (["--set", "policy.micro_batch=5"], "cannot be shared"),
        (["--set", "judge.protocol=pike"], "keeps its Run's contract"),
        (["--set", "trl.betta=0.1"], "no argument betta"),
        (["--set", "trl.num_generations=4"], "Burnish sets trl.num_generations"),
        (["--device", "cuda"], "cannot be judged on cuda"),
        (["--llm-for", "rubrik=files"], "Did you mean rubric?"),
        (["--model", "/no/such/model"], "/no/such/model cannot be loaded"),
    ],
)
def test_a_mistake_gets_one_message(bench, flags, message):
    assert message in bench.train("mistakes", *flags, exit_code=2)


def test_the_config_files_hold_valid_settings():
    root = Path(__file__).parents[3]
    paper, small = (
        train_settings(tomllib.loads((root / name).read_text()))
        for name in ("configs/stitch-grpo.toml", "examples/learn/small-coder.toml")
    )
    assert (paper.policy.lora_rank, paper.grpo.prompts, paper.grpo.rollouts, paper.grpo.epochs) == (
        128,
        16,
        8,
        3,
    )
    assert small.warm_start.epochs > 0
