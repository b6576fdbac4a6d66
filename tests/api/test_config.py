import pytest

from burnish.api.config import read_overrides, resumed_settings, settings_from
from burnish.core.errors import UsageError
from burnish.core.settings import Budget, LlmSettings, Settings

CONFIG = """\
[budget]
max_queries = 10
max_cost = 1
max_time = 60

[roles.fixer]
spec = "command:réparer"
"""


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "burnish.toml"
    path.write_text(CONFIG, encoding="utf-8")
    return path


def test_nothing_given_is_no_override():
    assert read_overrides(None, [], {"judge.device": None}) == {}
    assert settings_from({}) == Settings()


def test_flags_override_the_file_and_assignments_override_flags(config):
    flags = {"budget.max_queries": 0, "budget.max_cost": 2.0, "budget.max_time": None}
    settings = settings_from(read_overrides(config, ["budget.max_cost=3", "roles.fixer.timeout=5"], flags))
    assert settings.budget == Budget(max_queries=0, max_cost=3.0, max_time=60.0)
    assert settings.roles == {"fixer": LlmSettings("command:réparer", timeout=5.0)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(config, encoding):
    expected = read_overrides(config, [], {})
    config.write_bytes(CONFIG.replace("\n", "\r\n").encode(encoding))
    assert read_overrides(config, [], {}) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4", 4),
        (" 1e-3 ", 1e-3),
        ("false", False),
        ('"4"', "4"),
        ('["eager", "tuned"]', ["eager", "tuned"]),
        ("openai:some-model", "openai:some-model"),
        ("command:ask --mode=fast", "command:ask --mode=fast"),
        ("1\nother = 2", "1\nother = 2"),
    ],
)
def test_an_assignments_value_is_toml_or_else_text(text, value):
    assert read_overrides(None, [f"a.b={text}"], {}) == {"a": {"b": value}}


@pytest.mark.parametrize("assignment", ["pike.seeds", "seeds=4", "pike.=4", "pike.seeds=", "=4"])
def test_a_malformed_assignment_is_refused(assignment):
    with pytest.raises(UsageError, match=r"SECTION\.KEY=VALUE"):
        read_overrides(None, [assignment], {})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[budget\n", "not valid TOML.*line 1"),
        (b"[budget]\nmax_querys = 3\n", "did you mean max_queries"),
        (b"[budget]\nmax_cost = -1\n", "max_cost must be 0 or more"),
        (CONFIG.encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(config, content, message):
    config.write_bytes(content)
    with pytest.raises(UsageError, match=rf"burnish\.toml.*{message}"):
        read_overrides(config, [], {})


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.toml: No such file"):
        read_overrides(tmp_path / "absent.toml", [], {})


def test_overrides_change_only_their_own_keys_of_the_base():
    base = Settings(budget=Budget(5, 1.0, 9.0), roles={"fixer": LlmSettings("files")})
    overrides = {"budget": {"max_queries": 50, "max_time": None}, "roles": {"fixer": {"max_tokens": 7}}}
    assert settings_from(overrides, base) == Settings(
        budget=Budget(50, 1.0, None), roles={"fixer": LlmSettings("files", max_tokens=7)}
    )


def test_an_unknown_key_is_refused_without_its_value():
    with pytest.raises(UsageError, match=r"unknown key llm\.api_key") as caught:
        settings_from(read_overrides(None, ["llm.api_key=hush"], {}))
    assert "hush" not in str(caught.value)


LOCAL = {"spec": "openai:a", "url": "http://127.0.0.1:1/v1", "key_env": "K", "input_price": 0, "retries": 2}


@pytest.mark.parametrize(
    ("given", "lost"),
    [
        ({}, []),
        ({"spec": "openai:a", "url": LOCAL["url"]}, []),
        ({"spec": "openai:b"}, ["input_price"]),
        ({"url": "http://127.0.0.1:2/v1"}, ["key_env", "input_price"]),
        ({"url": ""}, ["url", "key_env", "input_price"]),
        ({"spec": "anthropic:b"}, ["url", "key_env", "input_price"]),
        ({"spec": "files"}, ["url", "key_env", "input_price"]),
    ],
)
def test_on_resume_a_url_key_or_price_stays_with_its_model(given, lost):
    wanted = LlmSettings(**LOCAL | given | dict.fromkeys(lost))
    assert resumed_settings({"llm": given}, settings_from({"llm": LOCAL})).llm == wanted


def test_on_resume_a_roles_own_model_stays_on_its_server():
    stored = settings_from({"llm": LOCAL, "roles": {"fixer": {"spec": "openai:c", "input_price": 1}}})
    fixer = resumed_settings({"llm": {"spec": "anthropic:b"}}, stored).roles["fixer"]
    assert fixer == LlmSettings("openai:c", LOCAL["url"], "K", input_price=1)
    assert resumed_settings({"roles": {"fixer": {"spec": "files"}}}, stored).roles["fixer"] == LlmSettings(
        "files"
    )


def test_a_seed_must_fit():
    with pytest.raises(UsageError, match=r"search\.seed"):
        settings_from({"search": {"seed": 10**23}})
