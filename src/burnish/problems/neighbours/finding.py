"""Follows a file's imports to the modules that lie beside it, without running any of them."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from burnish.problems.neighbours.text import parse, read_source

_NEVER_TRUE = {"__name__ == '__main__'", "'__main__' == __name__", "TYPE_CHECKING", "typing.TYPE_CHECKING"}


@dataclass
class Module:
    source: str
    tree: ast.Module
    links: dict[ast.alias | ast.ImportFrom | ast.Constant, Path] = field(default_factory=dict)
    """Each place that names a neighbour, and that neighbour's path without a suffix."""

    @property
    def file_names(self) -> list[ast.Name]:
        return [node for node in _live(self.tree) if isinstance(node, ast.Name) and node.id == "__file__"]


class Neighbourhood:
    """Imports resolve as if the file ran as a script, or else as a module of the package that holds it."""

    def __init__(self, source: str, path: Path) -> None:
        self.main = Module(source, parse(source, path))
        self.path = path.resolve()
        self.modules: dict[Path, Module] = {}
        self._top = self.path.parent
        while (self._top / "__init__.py").is_file() and self._top != self._top.parent:
            self._top = self._top.parent
        self._pending = [(self.path, self.main)]
        while self._pending:
            self._follow(*self._pending.pop())

    def _follow(self, path: Path, module: Module) -> None:
        for node in _live(module.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    if target := self._absolute(alias.name, path):
                        module.links[alias] = target
            elif isinstance(node, ast.ImportFrom):
                name = node.module or ""
                target = self._relative(name, node.level, path) if node.level else self._absolute(name, path)
                if target:
                    module.links[node] = target
                    for member in self._members(node, target):
                        self._add(target / member)
            elif (named := _imported_by_name(node)) and (target := self._absolute(str(named.value), path)):
                module.links[named] = target

    def _absolute(self, name: str, importer: Path) -> Path | None:
        first = name.partition(".")[0]
        if not first.isidentifier() or first in sys.builtin_module_names:
            return None
        for folder in dict.fromkeys((self.path.parent, self._top)):
            file = _file(folder / first)
            if not file and not (folder / first).is_dir():
                continue
            # A bare folder, a package's own `types.py` and a file named after its library all give way.
            yields = not file or file == importer or folder != self._top
            if not (yields and _is_installed(first, folder)):
                return self._descend(folder, name)
        return None

    def _relative(self, name: str, level: int, importer: Path) -> Path | None:
        if level > len(importer.parents):
            return None
        package = importer.parents[level - 1]
        self._add_file(package / "__init__.py")
        return self._descend(package, name)

    def _descend(self, folder: Path, name: str) -> Path:
        for part in filter(None, name.split(".")):
            self._add(folder := folder / part)
        return folder

    def _members(self, node: ast.ImportFrom, package: Path) -> list[str]:
        """The names that may be submodules. For a star, those are among the strings of `__all__`."""
        if node.names[0].name != "*":
            return [alias.name for alias in node.names]
        init = self.modules.get(package / "__init__.py")
        values = [x.value for x in ast.walk(init.tree) if isinstance(x, ast.Constant)] if init else []
        return [value for value in values if isinstance(value, str) and value.isidentifier()]

    def _add(self, stem: Path) -> None:
        if file := _file(stem):
            self._add_file(file)

    def _add_file(self, file: Path) -> None:
        if file not in self.modules and file.is_file():
            source = read_source(file, "neighbouring")
            self.modules[file] = Module(source, parse(source, file))
            self._pending.append((file, self.modules[file]))


def _file(stem: Path) -> Path | None:
    return next((file for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()), None)


def _is_installed(name: str, beside: Path) -> bool:
    """The current folder may be on the driver's path, and finding the neighbour there does not count."""
    if name in sys.stdlib_module_names:
        return True
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() != _file(beside / name))


def _imported_by_name(node: ast.AST) -> ast.Constant | None:
    match node:
        case ast.Call(
            ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant() as name]
        ):
            return name
    return None


def _live(tree: ast.AST) -> Iterator[ast.AST]:
    """Leaves out a `__main__` block, which may import a whole training program."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        dead = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE
        pending += node.orelse if isinstance(node, ast.If) and dead else ast.iter_child_nodes(node)
