"""Fixtures that spare these tests the work that Python, PyTorch and Triton repeat for nothing."""

import dataclasses
import functools
import gc
import sys
import typing

import pytest
from torch._export import utils as exporting

_list_composite_ops = functools.cache(exporting._materialize_cpp_cia_ops)


@pytest.fixture(autouse=True)
def short_collections():
    """Each capture ends with a full collection. As in a worker, that skips what was there before."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000)
    yield
    gc.collect()
    gc.set_threshold(*thresholds)
    gc.unfreeze()


@pytest.fixture(autouse=True)
def short_exports(monkeypatch):
    """Each export looks up every composite op again, once for each namespace.

    It also evaluates one annotation 20,000 times, which `typing` caches and `collections.abc` does not.
    """
    monkeypatch.setattr("torch._ops.Callable", typing.Callable)
    monkeypatch.setattr(exporting, "_materialize_cpp_cia_ops", _list_composite_ops)


@pytest.fixture(autouse=True)
def short_interpretation(monkeypatch):
    """The interpreter patches the language anew for each call in a kernel, though once a launch will do.

    It also repeats integer arithmetic in 64 bits, for an assertion that it drops unless it is debugging.
    """
    if not (interpreter := sys.modules.get("triton.runtime.interpreter")):
        return
    patch, launch, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    def launch_afresh(*args, **kwargs):
        patched.clear()
        return launch(*args, **kwargs)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
    builder = interpreter.interpreter_builder
    options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)
    monkeypatch.setattr(builder, "options", options)
