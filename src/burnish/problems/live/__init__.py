"""Turns a module that lives in this process into a Problem: readable source, with its tensors beside it."""

from burnish.problems.live.staging import Staged, stage, write_problem

__all__ = ["Staged", "stage", "write_problem"]
