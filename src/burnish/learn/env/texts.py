"""Renders observations and the player's prompt from the Jinja files in `prompts/`."""

import functools
from typing import Any

import jinja2

from burnish.agents.fitting import fitted
from burnish.agents.prompts import library
from burnish.learn.env import course, payout
from burnish.learn.env.stages import Stage


def written(name: str, **values: Any) -> str:
    """Within the prompt limit."""
    return fitted(_library().get_template(f"{name}.md.jinja").generate(**values))


@functools.cache
def _library() -> jinja2.Environment:
    templates = library("burnish.learn.env", "prompts")
    templates.keep_trailing_newline = False
    templates.globals.update(limits=course, pay=payout, Stage=Stage)
    return templates
