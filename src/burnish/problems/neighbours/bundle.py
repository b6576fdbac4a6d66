"""Puts a file's neighbours above it, as text, under a package name that no other source has."""

import ast
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from traceback import FrameSummary

import jinja2

from burnish.problems.neighbours.finding import Module, Neighbourhood

_OWN_TEXT = "# The file itself starts on the next line.\n"
_BUNDLED_FILE = re.compile(r"/_neighbours_[0-9a-f]+/(.+)")
_FROM = re.compile(rb"from\b.*?\bimport\b", re.DOTALL)

Edit = tuple[int, int, str]


def bundled(source: str, path: Path) -> str:
    """`source` itself, if it imports no neighbour and does not ask where it lies."""
    found = Neighbourhood(source, path)
    everything = [found.main, *found.modules.values()]
    reads_files = any(module.file_names for module in everything)
    if not (found.main.links or reads_files):
        return source
    targets = [target for module in everything for target in module.links.values()]
    folders = [(x.parent if x.name == "__init__.py" else x).parent for x in (*found.modules, *targets)]
    root = Path(os.path.commonpath([found.path.parent, *folders]))
    files = {file.relative_to(root).as_posix(): module for file, module in sorted(found.modules.items())}
    places = {x for stem in (root, *targets, *found.modules) for x in (stem, *stem.parents)}
    packages = sorted(x.relative_to(root) for x in places if x.is_relative_to(root) and x.is_dir())
    # The machine's path goes into the source only where the source needs it.
    home = str(root) if reads_files else ""
    identity = repr([home, packages, *((name, module.source) for name, module in files.items())])
    key = hashlib.sha256(identity.encode()).hexdigest()[:10]

    def dotted(stem: Path) -> str:
        return ".".join([f"_neighbours_{key}", *map(_identifier, stem.relative_to(root).parts)])

    top = _template().render(
        key=key,
        links=bool(found.main.links),
        home=home and repr(home),
        own_file=found.main.file_names and repr(found.path.relative_to(root).as_posix()),
        modules=[
            (
                dotted(root / name.removesuffix(".py").removesuffix("/__init__")),
                repr(name),
                _quoted(_edited(module, list(_import_edits(module, dotted)))),
            )
            for name, module in files.items()
        ],
        packages=[dotted(root / package) for package in packages],
    )
    main = found.main
    futures = [x for x in main.tree.body if isinstance(x, ast.ImportFrom) and x.module == "__future__"]
    edits = [
        *_import_edits(main, dotted),
        *((*_span(main, node), f"_file_{key}") for node in main.file_names),
        *((*_span(main, x), "pass" + "\n" * ((x.end_lineno or 0) - x.lineno)) for x in futures),
    ]
    return "".join([*(f"{ast.unparse(x)}\n" for x in futures), top, "\n\n", _OWN_TEXT, _edited(main, edits)])


def place(source: str, path: str, frames: Sequence[FrameSummary]) -> str:
    """The user's last line among `frames`, such as "line 3 of layers.py". `source` was run from `path`."""
    above, marker, _ = source.rpartition(_OWN_TEXT)
    offset = (above + marker).count("\n")
    for frame in reversed(frames):
        if neighbour := _BUNDLED_FILE.fullmatch(frame.filename):
            return f"line {frame.lineno} of {neighbour[1]}"
        if frame.filename == path and (frame.lineno or 0) > offset:
            return f"line {(frame.lineno or 0) - offset}"
    return ""


def _import_edits(module: Module, dotted: Callable[[Path], str]) -> Iterator[Edit]:
    """Each stays within its own lines, so that line numbers hold."""
    for node, target in module.links.items():
        start, end = _span(module, node)
        if isinstance(node, ast.Constant):
            quote = module.source.encode()[end - 1 : end].decode()
            yield start, end, f"{quote}{dotted(target)}{quote}"
        elif isinstance(node, ast.ImportFrom):
            match = _FROM.match(module.source.encode(), start)
            assert match is not None
            yield start, match.end(), f"from {dotted(target)} " + "\\\n" * match[0].count(b"\n") + "import"
        elif node.asname or "." not in node.name:
            yield start, end, f"{dotted(target)} as {node.asname or node.name}"
        else:  # `import a.b` binds `a`.
            first, *rest = node.name.split(".")
            yield (
                start,
                end,
                f"{dotted(target)} as {first}, {dotted(target.parents[len(rest) - 1])} as {first}",
            )


def _span(module: Module, node: ast.alias | ast.stmt | ast.expr) -> tuple[int, int]:
    """In bytes, as the parser counts columns."""
    starts = [0, *itertools.accumulate(len(line) + 1 for line in module.source.encode().split(b"\n"))]
    return starts[node.lineno - 1] + node.col_offset, starts[(node.end_lineno or 1) - 1] + (
        node.end_col_offset or 0
    )


def _edited(module: Module, edits: list[Edit]) -> str:
    data = module.source.encode()
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode() + data[end:]
    return data.decode()


def _identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name)


def _quoted(source: str) -> str:
    """A literal that reads as the file does."""
    escaped = source.removesuffix("\n").replace("\\", "\\\\").replace("'''", r"\'\'\'")
    return f"'''\\\n{escaped}\n'''"


def _template() -> jinja2.Template:
    text = Path(__file__).with_name("bundle.py.jinja").read_text()
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True)
