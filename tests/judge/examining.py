"""Runs an examiner in the test's own process."""

import contextlib

import torch

from burnish.core.plain import to_plain
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings


@contextlib.contextmanager
def examined(examiner, source, folder, lean=False, **settings):
    with contextlib.chdir(folder), torch.no_grad():
        examiner.load(to_plain(Problem("test", source)), to_plain(JudgeSettings(**settings)), "cpu")
        yield examiner.prepare(0 if lean else None)
