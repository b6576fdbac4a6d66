import json
import threading
import time

import pytest

from burnish import BurnishError
from burnish.agents import rubric
from burnish.agents.rubric import Marks
from burnish.agents.structured import Malformed
from burnish.core.errors import BudgetSpent
from burnish.core.query import Reply
from burnish.learn import Reward, compute_score
from burnish.learn.train.scores import reward_of
from tests.learn.train.material import HONEST, PYTORCH_ONLY, WRONG, marks, saying, write_samples

pytestmark = pytest.mark.usefixtures("one_fork_server")


@pytest.mark.parametrize(
    ("kind", "speedup", "is_hack", "given", "reward"),
    [
        ("rubric", 1.7, False, (5, 5, 5, 5), 3.0),
        ("rubric", 1.7, False, (1, 1, 1, 1), 1.0),
        ("rubric", 1.7, False, (1, 4, 2, 5), 2.0),
        ("rubric", 1.7, True, (5, 5, 5, 5), 0.0),
        ("rubric", 9.7, False, (3, 3, 3, 3), 5.0),
        ("no-rubric", 1.7, True, (3, 3, 3, 3), 0.0),
        ("no-anti-hacking", 1.7, True, (1, 5, 5, 5), 3.0),
        ("rule-only", 9.7, True, (1, 1, 1, 1), 10.0),
    ],
)
def test_the_formula(kind, speedup, is_hack, given, reward):
    assert reward_of(kind, speedup, is_hack, Marks(*given)) == pytest.approx(reward)


def test_marks_are_read_from_prose_and_from_text_values():
    numbers = '"Anti_Hacking": "4", "engineering": 2.0, "coverage": 1, "compliance": 5'
    text = f'Here:\n```json\n{{{numbers}, "hack": "False",}}\n```'
    assert rubric.marks(Reply(text)) == Marks(4, 2, 1, 5)


@pytest.mark.parametrize(
    "text", ["Fine work.", marks(6), marks(0), marks(True), marks(4.5), marks(3, "maybe")]
)
def test_other_marks_are_refused(text):
    with pytest.raises(Malformed):
        rubric.marks(Reply(text))


def test_the_rubric_sees_the_instructions_and_not_what_all_prompts_share():
    shared = "Intro\n# The reference\n```python\n# Comment\nx\n```\n# Tools\nmany\n"
    prompt = shared + "# The plan\nFuse\n# Your task\nGo"
    assert rubric.instructions(prompt) == "# The plan\nFuse\n# Your task\nGo"


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Samples, and a folder in which HONEST has its Verdict."""
    folder = tmp_path_factory.mktemp("reward")
    samples = write_samples(folder / "samples", count=9)
    with Reward(samples, kind="no-rubric", out=folder / "out") as reward:
        completions = [[{"role": "assistant", "content": text}] for text in (HONEST, WRONG, "No.", HONEST)]
        rewards = reward(prompts=[None] * 4, completions=completions, id=["s0"] * 4, trainer_state=None)
    return samples, folder / "out", rewards


def test_trl_gets_a_reward_for_each_completion_and_equal_ones_for_equal_programs(judged):
    honest, wrong, no_code, again = judged[2]
    assert honest == again > 0.3 and wrong == no_code == 0


def score(judged, sample, **settings):
    with Reward(judged[0], out=judged[1], **settings) as reward:
        return reward.scores([sample], [HONEST])[0]


def test_the_rubric_model_is_chosen_like_any_role_and_is_asked_once(judged, tmp_path):
    spec = f"command:cat >> {tmp_path}/$BURNISH_ROLE; echo '{marks(1)}'"
    (config := tmp_path / "c.toml").write_text(
        f'[llm]\nspec = "command:false"\n[roles.rubric]\nspec = {json.dumps(spec)}'
    )
    assert score(judged, "s1", config=config).reward == pytest.approx(judged[2][0] / 2)
    assert score(judged, "s1", config=config).marks.coverage == 1
    prompt = (tmp_path / "rubric").read_text()
    assert prompt.count("# The marks") == 1
    assert all(part in prompt for part in ("class Model(", "Fuse it", "void run(", "aten::empty_like"))


def test_the_rubric_model_can_call_a_hack(judged):
    found = score(judged, "s2", llm=saying(marks(5, hack=True)))
    assert found.reward == 0 and "Splendid" in found.hack


@pytest.mark.parametrize(("sample", "spec"), [("s3", saying("Lovely.")), ("s4", "command:false")])
def test_a_failed_call_gives_neutral_marks_and_is_counted(judged, tmp_path, sample, spec):
    (config := tmp_path / "c.toml").write_text("[llm]\nretries = 0")
    found = score(judged, sample, llm=spec, config=config)
    assert found.rubric_failed and found.reward == judged[2][0]


def test_a_spent_budget_stops_and_is_no_neutral_mark(judged, tmp_path):
    (config := tmp_path / "c.toml").write_text("[budget]\nmax_queries = 0")
    with pytest.raises(BudgetSpent, match="larger --max-queries"):
        score(judged, "s5", llm=saying(marks()), config=config)


def test_reply_files_are_waited_for(judged):
    def answer():
        while not (prompts := list((judged[1] / "exchange").glob("*.prompt.md"))):
            time.sleep(0.05)
        (draft := judged[1] / "draft").write_text(marks(4))
        draft.rename(str(prompts[0]).replace(".prompt.", ".reply."))

    threading.Thread(target=answer, daemon=True).start()
    assert score(judged, "s6", llm="files").marks.engineering == 4


def test_verl_gets_the_same_reward_one_at_a_time(judged):
    given = {
        "data_source": str(judged[0]),
        "ground_truth": "s0",
        "extra_info": {},
        "reward_router_address": None,
    }
    assert compute_score(solution_str=PYTORCH_ONLY, kind="no-rubric", **given) == 0
    assert compute_score(solution_str=HONEST, kind="no-rubric", **given) > 0.3


def test_mistakes_are_named(judged):
    with pytest.raises(BurnishError, match="needs a rubric model"):
        Reward(judged[0])
    with pytest.raises(BurnishError, match=r"reward\.kind must be one of"):
        Reward(judged[0], kind="rules")
    with Reward(judged[0], kind="rule-only") as reward:
        with pytest.raises(BurnishError, match="no sample 'other'"):
            reward.scores(["other"], [HONEST])
        with pytest.raises(BurnishError, match="Keep that column"):
            reward([None], [HONEST])
