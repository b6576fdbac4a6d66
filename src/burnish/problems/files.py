"""Reads Problems and Programs from disk. Runs none of their code."""

import ast
import importlib.util
import re
import warnings
from pathlib import Path

from burnish.core.errors import ProblemError, UsageError
from burnish.core.problem import Problem

_CODING = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


def read_source(path: Path, what: str) -> str:
    """Decodes as Python itself would: a BOM, a coding line and CRLF all work."""
    try:
        # Every copy that Burnish writes, `model.py` included, is UTF-8.
        return _CODING.sub(r"\1utf-8", importlib.util.decode_source(path.read_bytes()))
    except FileNotFoundError:
        raise UsageError(f"The {what} file {path} does not exist. Check the path.") from None
    except OSError as error:
        raise UsageError(f"The {what} {path} cannot be read: {error.strerror}. Name a Python file.") from None
    except (SyntaxError, UnicodeDecodeError, LookupError):
        raise UsageError(f"The {what} file {path} is not Python source in UTF-8. Save it as UTF-8.") from None


def read_problem(path: Path) -> Problem:
    source = read_source(path, "problem")
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError) as error:
        place = f", line {line}" if (line := getattr(error, "lineno", None)) else ""
        cause = getattr(error, "msg", error)
        raise ProblemError(f"{path}{place} has a syntax error: {cause}. Fix the file.") from None
    return Problem(name=path.stem, source=source, made_from=path.name)
