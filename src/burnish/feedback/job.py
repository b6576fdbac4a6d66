"""What the driver and a watched process tell each other, through files in that process's folder."""

from dataclasses import dataclass
from typing import Literal

from burnish.core.problem import Problem

Purpose = Literal["check", "measure", "trace"]
"""`check` watches the first call and the others a warm one. Only `trace` lets the rules' graph run."""

JOB, READY, GO, FAILURE = "job.json", "ready", "go", "failure.txt"
OUTPUT, ENDED = "tool.log", "ended"
UNITS = "units"
"""A folder with each CUDA source as it was compiled, as NUMBER/NAME."""
BUILD_LOG = "build.log"
"""What the compilers printed."""
STAND_INS = "--stand-ins"
"""The subject's flag for answering library ops with zeros."""
HOME = "BURNISH_HOME"
"""The variable with the user's home, since a tool is given another."""
ONE_GROUP = "BURNISH_ONE_GROUP"
"""Set if the subject must keep its children in its process group, which its tool is free to leave."""
CALL = "burnish.call"
"""The NVTX range around the call that counts."""


@dataclass(frozen=True)
class Job:
    problem: Problem
    source: str
    device: str
    purpose: Purpose
