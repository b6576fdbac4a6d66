"""A wasteful Problem, and a shell command that plays an LLM for it."""

import shlex
import subprocess
import sys
from pathlib import Path

from burnish.api.config import settings_from
from tests.sources import problem_source, program_source

_LINEAR = "self.linear = nn.Linear(24, 8)"
_WASTE = "return self.linear(x.repeat({}, 1, 1)).tanh().mean(0)"
"""In a few large ops, since the time that a trace takes grows with their number."""
PROBLEM = problem_source(_WASTE.format(512), _LINEAR)
MANY_OPS = problem_source("return sum(self.linear(x).tanh() for _ in range(64)) / 64", _LINEAR)
"""The same function, wasteful on a GPU too."""
BROKEN = program_source("return self.linear(x)", _LINEAR)
FAST = program_source("return self.linear(x.view(12, 24)).tanh()", _LINEAR)
"""Works on the Problem's batch size only."""
SLOW = program_source(_WASTE.format(3072), _LINEAR)

_SCRIPT = """
cd "$(dirname "$0")"
echo "$BURNISH_QUERY" >> asked
while [ -e "hold-$BURNISH_ROLE" ]; do sleep 0.05; done
cat "$BURNISH_ROLE.md"
"""


class Scripted:
    """Its optimizer writes `first`, and its fixer writes `FAST`."""

    def __init__(self, folder: Path, first: str = BROKEN, device: str = "cpu") -> None:
        self.folder, self.problem, self.run = folder, folder / "wasteful.py", folder / "run"
        self.problem.write_text(PROBLEM if device == "cpu" else MANY_OPS)
        self.replies = {
            "brainstormer": "1. Compute the layer once.\n2. Drop the average.\n",
            "optimizer": f"Here it is.\n\n```python\n{first}```\n",
            "fixer": f"The tanh was missing.\n\n```python\n{FAST}```\n",
        }
        for role, text in self.replies.items():
            (folder / f"{role}.md").write_text(text)
        (folder / "llm.sh").write_text(_SCRIPT)
        (folder / "asked").touch()
        self.spec = f"command:sh {shlex.quote(str(folder / 'llm.sh'))}"

    @property
    def asked(self) -> list[str]:
        return (self.folder / "asked").read_text().split()

    def hold(self, role: str) -> Path:
        """The role does not answer until the returned file is removed."""
        (path := self.folder / f"hold-{role}").touch()
        return path

    def settings(self, spec=None, **budget):
        return settings_from(
            {
                "judge": {"device": "cpu", "baselines": ["eager"]},
                "search": {"rules": False},
                "llm": {"spec": spec or self.spec},
                "pike": {"candidates": 2},
                "budget": {"max_queries": 5, **budget},
            }
        )

    def optimize_arguments(self, spec=None, max_queries=5) -> list:
        flags = (
            f"--device cpu --baselines eager --no-rules --set pike.candidates=2 --max-queries {max_queries}"
        )
        return ["optimize", self.problem, "-o", self.run, "--llm", spec or self.spec, *flags.split()]


def command(*arguments) -> list[str]:
    return [sys.executable, "-m", "burnish", *map(str, arguments)]


def burnish(*arguments, **options) -> subprocess.CompletedProcess:
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
