"""Writes small Problems and Programs from their telling lines."""

import textwrap


def _body(lines):
    return textwrap.indent(textwrap.dedent(lines).strip("\n"), " " * 8)


def _module(name, forward, init, top):
    return f"""\
import torch
import torch.nn.functional as F
from torch import nn
{textwrap.dedent(top)}

class {name}(nn.Module):
    def __init__(self):
        super().__init__()
{_body(init)}

    def forward(self, x, y=None):
{_body(forward)}
"""


def problem_source(forward, init="", inputs="torch.randn(12, 24)", top=""):
    return _module("Model", forward, init, top) + f"\n\ndef get_inputs():\n    return [{inputs}]\n"


def program_source(forward, init="", top=""):
    return _module("ModelNew", forward, init, top)
