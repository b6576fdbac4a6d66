import dataclasses

import pytest

from burnish.agents import optimizer, processor
from burnish.core.settings import JudgeSettings
from tests.agents.test_prompts import CPU, FACTS, TASK, every_query

ON_CPU = dataclasses.replace(TASK, facts=dataclasses.replace(FACTS, environment=CPU))
NARROW = "vmx flags\t: ept\nflags\t\t: sse2 fma f16c avx2\n"


@pytest.fixture
def info(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "_CPU_INFO", path := tmp_path / "cpuinfo")
    return path


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (NARROW, "x86-64 with AVX2, FMA, F16C; no AVX-512,"),
        ("flags : avx2 avx512f avx512_bf16\n", "x86-64 with AVX2, AVX-512, AVX-512 BF16; no FMA"),
        ("flags : sse2\n", "x86-64; no AVX2"),
        ("Features\t: fp asimd sve\n", "AArch64 with NEON, SVE; no"),
    ],
)
def test_every_role_is_told_what_the_cpu_has_and_lacks(info, text, said):
    info.write_text(text)
    assert all(f"\n- Instruction set: {said}" in query.prompt for query in every_query(ON_CPU))


def test_this_hosts_cpu_does_not_stand_for_a_clusters_or_a_gpu(info):
    info.write_text(NARROW)
    remote = dataclasses.replace(ON_CPU, judge=JudgeSettings(cluster="tcp://127.0.0.1:8786"))
    assert "Instruction set: unknown" in optimizer.query("q", remote).prompt
    assert "Instruction set" not in optimizer.query("q", TASK).prompt


def test_a_system_that_does_not_say_leaves_it_to_the_compiler(info):
    prompt = optimizer.query("q", ON_CPU).prompt
    assert "Instruction set: unknown" in prompt and "-march=native" in prompt
