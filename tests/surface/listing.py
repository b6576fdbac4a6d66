"""The public surface as the code has it. It holds no wording of Python's, typer's or torch's own."""

import dataclasses
import inspect
import json
import re
import types
import typing
from pathlib import Path

import typer

import burnish
import burnish.learn
from burnish.api import backend
from burnish.cli import app
from burnish.cli.exits import EXIT_FOR_RUN, Exit
from burnish.cli.report import Written
from burnish.core.attribution import Attribution, Estimate
from burnish.core.audit import AuditReport
from burnish.core.plain import to_plain
from burnish.core.problem import Environment
from burnish.core.profile import Profile
from burnish.core.result import Result
from burnish.core.settings import JudgeSettings, LlmSettings, Settings
from burnish.core.verdict import Ratio, Verdict
from burnish.learn.env import catalog, gym
from burnish.learn.env.actions import KINDS
from burnish.learn.env.reporter import AgentEpisodeReport
from burnish.learn.env.summary import Summary
from burnish.learn.train.collect import Collected
from burnish.learn.train.record import Training
from burnish.learn.train.samples import Manifest, Sample
from burnish.learn.train.scores import Score
from burnish.learn.train.settings import TrainSettings
from burnish.llm.endpoint import ROLES, Endpoint
from burnish.llm.providers import SPECS
from burnish.problems.cuda.spec import Spec
from burnish.report.checkup import Checkup
from burnish.studies.attribution.settings import StudySettings
from burnish.studies.comparison.results import Comparison
from burnish.studies.kernelbench.results import Evaluation
from burnish.studies.results import Results
from tests.surface.record import REQUIRED, Entry

READ = {
    Settings: "the config file",
    JudgeSettings: "the judge's settings",
    LlmSettings: "an LLM's settings",
    StudySettings: "the config file of burnish attribute",
    TrainSettings: "the config file of burnish train grpo",
    Spec: "a CUDA kernel's TOML",
    catalog._File: "a scenario's TOML",
}
WRITTEN = {
    Result: "result.json, burnish optimize --json, burnish resume --json",
    Verdict: "burnish check --json",
    AuditReport: "burnish audit --json",
    Profile: "burnish profile --json",
    Results: "results.json, burnish bench --json",
    Comparison: "comparison.json, burnish bench --compare --json",
    Evaluation: "results.json, burnish bench --programs --json",
    Written: "burnish report --json",
    Attribution: "attribution.json, burnish attribute --json",
    Summary: "summary.json, burnish play --json",
    AgentEpisodeReport: "episodes/ID.json",
    Checkup: "burnish doctor --json",
    Collected: "burnish train collect --json",
    Manifest: "samples.json",
    Sample: "a line of train.jsonl or test.jsonl",
    Training: "training.json, burnish train grpo --json",
    Score: "a rollout's score",
    Ratio: "a speedup",
    Estimate: "a study's figure",
    Environment: "an environment",
}
_TITLES = READ | WRITTEN
_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "text", Path: "path", type(None): "null"}
_DUNDERS = ("__call__", "__enter__", "__exit__")


def surface():
    found = dict(_commands("burnish", typer.main.get_command(app)))
    found["exit codes"] = {str(int(code)): Entry((code.name.lower(),)) for code in Exit} | {
        f"a Run that is {status}": Entry((str(int(code)),)) for status, code in EXIT_FOR_RUN.items()
    }
    found["names"] = {
        "LLM providers": Entry(tuple(SPECS.values())),
        "LLM roles": Entry(ROLES),
        "options of the torch.compile backend": Entry(backend._OPTIONS),
        "actions of the environment": Entry(KINDS),
        "Gymnasium id": Entry((f"{gym.__name__}:{gym.ID}",)),
    }
    found |= {title: dict(_keys(kind, "", kind in READ)) for kind, title in _TITLES.items()}
    # An LLM setting that is not given is null, so that a role can inherit it. These apply in the end.
    found["defaults of an LLM's settings"] = {
        field.name: Entry(terms=_default(field))
        for field in dataclasses.fields(Endpoint)
        if field.default not in (None, dataclasses.MISSING)
    }
    for package in (burnish, burnish.learn):
        for name in package.__all__:
            found[f"{package.__name__}.{name}"] = dict(_python(name, getattr(package, name)))
    return found


def _commands(name, command):
    """typer gives the tree and the spellings. Types and defaults come from our own function."""
    declared = inspect.signature(command.callback).parameters if command.callback else {}
    entries, position = {}, 0
    for parameter in command.params:
        own = declared[parameter.name]
        kind = _without_null(typing.get_args(own.annotation)[0])
        is_list = typing.get_origin(kind) is list
        kinds = (_SCALARS[typing.get_args(kind)[0] if is_list else kind],)
        terms = ", ".join(["repeatable"] * is_list + [_default(own)] * (own.default is not None))
        metavar = typing.get_args(own.annotation)[1].metavar or ""
        if parameter.param_type_name == "argument":
            position += 1
            entries[f"argument {position}"] = Entry(kinds, terms)
        else:
            choices = tuple(map(json.dumps, metavar.split("|"))) if "|" in metavar else kinds
            entries |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], Entry(choices, terms))
    entries |= dict.fromkeys(command.context_settings.get("help_option_names", ()), Entry())
    yield name, entries
    for child, below in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(f"{name} {child}", below)


def _without_null(kind):
    (only,) = (x for x in _members(kind) if x is not type(None))
    return only


def _members(kind):
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _keys(kind, prefix, with_defaults):
    """By dotted path, so that a class may be renamed. `[]` is any item of a list, and `*` any key."""
    hints = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        terms = _default(field) if with_defaults and not dataclasses.is_dataclass(hints[field.name]) else ""
        yield from _value(hints[field.name], prefix + field.name, with_defaults, terms)


def _value(kind, path, with_defaults, terms=""):
    kinds, inside = [], []
    for member in _members(kind):
        origin, arguments = typing.get_origin(member), typing.get_args(member)
        if origin is typing.Literal:
            kinds += map(json.dumps, arguments)
        elif origin in (tuple, list):
            kinds.append("list")
            inside += _value(arguments[0], f"{path}[]", with_defaults)
        elif origin is dict:
            kinds.append("table")
            inside += _value(arguments[1], f"{path}.*", with_defaults)
        elif member in _TITLES:
            kinds.append(f"as in [{_TITLES[member]}]")
        elif dataclasses.is_dataclass(member):
            kinds.append("table")
            inside += _keys(member, f"{path}.", with_defaults)
        else:
            kinds.append("any" if member is typing.Any else _SCALARS[member])
    if kinds != ["table"] or terms:  # Else its keys say all.
        yield path, Entry(tuple(sorted(kinds, key="null".__eq__)), terms)
    yield from inside


def _python(name, thing):
    if not inspect.isclass(thing):
        yield from _callable(name, thing, "function")
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("burnish.")]
    members = {key: member for base in reversed(ours) for key, member in vars(base).items()}
    entries = {name: Entry(("exception" if issubclass(thing, Exception) else "class",))}
    if "__init__" in members:
        entries |= _callable(name, members["__init__"], "class", is_bound=True)
    for key in (attributes := _attributes(thing, ours)):
        line = f"{name}({key})" if f"{name}({key})" in entries else f"{name}.{key}"
        known = entries.get(line, Entry())
        entries[line] = known._replace(kinds=(*known.kinds, "attribute"))
    yield from entries.items()
    for key, member in sorted(members.items()):
        if key in attributes or (key.startswith("_") and key not in _DUNDERS):
            continue
        if inspect.isroutine(member) and not hasattr(member, "attrname"):  # A cached_property has that.
            is_bound = inspect.isfunction(member)
            yield from _callable(f"{name}.{key}", getattr(thing, key), "method", is_bound)
        else:
            yield f"{name}.{key}", Entry(("attribute",))


def _attributes(kind, bases):
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    sources = (inspect.getsource(base.__init__) for base in bases if "__init__" in vars(base))
    return list(dict.fromkeys(re.findall(r"\bself\.([a-z]\w*)(?::[^=\n]+)? = ", "".join(sources))))


def _callable(name, function, what, is_bound=False):
    yield name, Entry((what,))
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[is_bound:], 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name}({'*' if parameter.kind is parameter.VAR_POSITIONAL else '**'})", Entry()
            continue
        ways = [f"position {position}"] * (parameter.kind is not parameter.KEYWORD_ONLY)
        ways += ["keyword"] * (parameter.kind is not parameter.POSITIONAL_ONLY)
        yield f"{name}({parameter.name})", Entry(tuple(ways), _default(parameter))


def _default(declared):
    """Of a dataclass's field or a function's parameter."""
    value = declared.default
    if getattr(declared, "default_factory", dataclasses.MISSING) is not dataclasses.MISSING:
        value = declared.default_factory()
    if value is dataclasses.MISSING or value is inspect.Parameter.empty:
        return REQUIRED
    if declared.name == "format" or repr(value) == "<factory>":  # A format's number is meant to rise.
        return "optional"
    return f"default {json.dumps(to_plain(value), default=str)}"
