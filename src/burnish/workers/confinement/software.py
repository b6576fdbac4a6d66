"""Runs in a worker: where the system, the compilers and Python's packages lie, without the user's secrets."""

import contextlib
import glob
import json
import os
import re
import shutil
import sys
import urllib.parse
from collections.abc import Iterator, Sequence

_SYSTEM = (
    "/sys /proc /usr/share /usr/local/share /usr/local/cuda* /usr/local/nvidia /run/nvidia/driver "
    "/opt/nvidia /opt/rh /opt/intel /nix/store /gnu/store /run/opengl-driver"
)
_IN_ETC = re.compile(
    r"ld\.so\..*|passwd|group|nsswitch\.conf|hosts|localtime|timezone|locale\.alias|mime\.types"
    r"|.*[-_](release|version)|python3.*|nvidia.*|crypto-policies|lib(ibverbs|nl).*"
)
_CERTIFICATES = ("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/pki/tls/openssl.cnf")
_IN_PREFIX = re.compile(
    r"s?bin|lib(32|64|x32|exec)?|include|targets|nvvm|extras|compat|compute-sanitizer|nsight.*"
    r"|.*-linux-gnu|pyvenv\.cfg"
)
_IN_WHEELS = ("bin", "lib", "include", "nvvm")
"""NVIDIA's wheels have these and no package, wherever they are installed."""
_PREFIX_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDNN_HOME", "CONDA_PREFIX", "VIRTUAL_ENV")
_SEARCH_VARIABLE = re.compile(r"C?PATH|.*_(PATH|LIBRARY|INCLUDE_DIR|LIB_DIR)|LD_PRELOAD")
_TOOL_HOME = re.compile(r"(?i).*?/(nvidia-)?(nsight|compute-sanitizer)[^/]*(?=/)")
_INSTALLED = ("site-packages", "dist-packages")
_CODE = re.compile(r".+\.(pyc?|so(\.\d+)*|a|h|hpp|cuh)|__pycache__|.+\.(dist-info|egg-info|libs)")
_PRIVATE = re.compile(r"journal\.db|.*\.env|\.env.*|\.(git|netrc|pypirc|secrets?|aws|ssh)")
_NAMESPACE_DEPTH = 3
_MOST_ENTRIES = 2000
"""A folder with more holds data. Every worker lists them anew, since a Run may have appeared in one."""


def readable(tools: Sequence[str]) -> list[str]:
    """`tools` are further programs, which need the rest of their installations."""
    whole = [path for pattern in _SYSTEM.split() for path in glob.glob(pattern)]
    whole += [*_CERTIFICATES, *(entry.path for entry in _entries("/etc") if _IN_ETC.fullmatch(entry.name))]
    for prefix in _prefixes(tools):
        whole += [entry.path for entry in _entries(prefix) if _IN_PREFIX.fullmatch(entry.name)]
    whole += [
        os.path.join(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("share", "ssl")
    ]
    whole += [found[0] for tool in tools if (found := _TOOL_HOME.match(os.path.realpath(tool)))]
    for folder in filter(_is_installed, sys.path):
        whole += [folder, *(entry.path for entry in _entries(folder) if entry.is_symlink())]
    covered = tuple(os.path.join(os.path.realpath(path), "") for path in whole)
    for path in dict.fromkeys(map(os.path.realpath, [*import_folders(), *_searched()])):
        if os.path.join(path, "").startswith(covered):
            continue
        if os.path.isfile(path):
            whole.append(path)
        elif _IN_PREFIX.fullmatch(os.path.basename(path)):
            whole += _package(path)
        else:
            whole += _code_in(path, _NAMESPACE_DEPTH)
    return whole


def import_folders() -> list[str]:
    """With the projects of those editable installs that add a finder, and no path."""
    folders = [os.path.abspath(path) for path in sys.path]
    for site in filter(_is_installed, sys.path):
        for record in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
            with contextlib.suppress(OSError, ValueError, KeyError), open(record, "rb") as file:
                origin = json.load(file)
                project = urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path)
                if origin["dir_info"]["editable"] and not {project, f"{project}/src"} & set(folders):
                    folders.append(project)
    return folders


def _is_installed(folder: str) -> bool:
    return os.path.basename(folder) in _INSTALLED


def _prefixes(tools: Sequence[str]) -> set[str]:
    """Folders laid out as /usr is. Only their usual parts are opened: /usr/src/app may be the project."""
    compilers = [os.environ.get("CC", "gcc"), os.environ.get("CXX", "g++"), "nvcc", "ninja", "as", "ld"]
    programs = [sys.executable, *filter(None, map(shutil.which, compilers)), *tools]
    folders = [os.path.dirname(path) for program in programs for path in (program, os.path.realpath(program))]
    prefixes = {os.path.dirname(folder) for folder in folders if os.path.basename(folder) == "bin"}
    prefixes |= {os.environ[name] for name in _PREFIX_VARIABLES if os.environ.get(name)}
    return prefixes | {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}


def _searched() -> Iterator[str]:
    """What PATH, LD_LIBRARY_PATH, TRITON_PTXAS_PATH and their like name, and compilers by absolute path."""
    for name, value in os.environ.items():
        if _SEARCH_VARIABLE.fullmatch(name) or name in ("CC", "CXX"):
            yield from filter(os.path.isabs, value.split(os.pathsep))


def _code_in(folder: str, depth: int) -> Iterator[str]:
    """Modules, programs and packages. The rest of a project's folder is none of a Program's business."""
    entries = _entries(folder)
    if len(entries) > _MOST_ENTRIES and depth < _NAMESPACE_DEPTH:
        return
    is_run = any(entry.name == "journal.db" for entry in entries)
    for entry in entries:
        if entry.name.startswith(".") or (is_run and entry.name == "model.py"):
            continue
        if _CODE.fullmatch(entry.name):
            yield entry.path
        elif not os.path.isdir(entry):
            if depth == _NAMESPACE_DEPTH and "." not in entry.name and os.access(entry, os.X_OK):
                yield entry.path
        elif entry.name in _IN_WHEELS or os.path.exists(os.path.join(entry, "__init__.py")):
            yield from _package(entry.path)
        elif entry.name.isidentifier() and depth and not is_run:
            yield from _code_in(entry.path, depth - 1)


def _package(folder: str) -> list[str]:
    """The folder itself if nothing private lies below it, or else the parts of it that are not private."""
    entries = _entries(folder)
    if any(entry.name == "journal.db" for entry in entries):
        return [entry.path for entry in entries if _CODE.fullmatch(entry.name)]
    parts = []
    for entry in entries:
        if not _PRIVATE.fullmatch(entry.name):
            is_plain = entry.name == "__pycache__" or not entry.is_dir(follow_symlinks=False)
            parts += [entry.path] if is_plain else _package(entry.path)
    return [folder] if parts == [entry.path for entry in entries] else parts


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
