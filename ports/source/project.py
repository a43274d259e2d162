"""The user's source files, parsed once, and what the names in them refer to."""

import ast
import builtins
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import PurePosixPath

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
ADOPTED = ".gpubench/installed"  # copies of installed packages, each in a folder of its own


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path  # relative to the project
        self.text = text  # with "\n" line ends

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text, self.path)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(): a form feed does not end a line of Python.
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def functions(self) -> list[tuple[str, FunctionNode]]:
        """Every function with its qualified name, outer ones first."""
        return list(_named_functions(self.tree, ""))

    def function_at(self, line: int) -> tuple[str, FunctionNode] | None:
        """The innermost function that holds `line`, counting its decorators."""
        holding = [
            (name, node)
            for name, node in self.functions
            if first_line(node) <= line <= last_line(node)
        ]
        return holding[-1] if holding else None

    def statements(self, first: int, last: int) -> list[ast.stmt]:
        """The outermost statements that lie wholly within those lines."""
        return list(_statements_within(self.tree, first, last))

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name behind each name that an import binds, anywhere in the file."""
        package = PurePosixPath(name_in_package(self.path) or self.path).parent.parts
        bound = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    bound[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                base = list(package[: len(package) - node.level + 1]) if node.level else []
                base += [node.module] if node.module else []
                for alias in node.names:
                    bound[alias.asname or alias.name] = ".".join([*base, alias.name])
        return bound

    @cached_property
    def _defined(self) -> set[str]:
        """Not methods, nor what stands in for an import that fails."""
        bodies = [self.tree.body, *(node.body for _, node in self.functions)]
        return {node.name for body in bodies for node in body if isinstance(node, ast.FunctionDef)}

    def dotted_name(self, node: ast.expr) -> str | None:
        """`np.fft.rfft` as "numpy.fft.rfft", from the imports alone.

        This is evidence for advice. It sees no shadowing but a `def`'s, so generators resolve names
        from captured facts instead.
        """
        if isinstance(node, ast.Attribute):
            owner = self.dotted_name(node.value)
            return owner and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name) and node.id not in self._defined:
            builtin = f"builtins.{node.id}" if hasattr(builtins, node.id) else None
            return self.imports.get(node.id, builtin)
        return None


class Project:
    """The user's files by relative path. `read` gives a file's text, or None if there is none."""

    def __init__(self, read: Callable[[str], str | None]) -> None:
        self._read = read
        self._files: dict[str, SourceFile] = {}

    def get(self, path: str) -> SourceFile | None:
        if path not in self._files and (text := self._read(path)) is not None:
            self._files[path] = SourceFile(path, text)
        return self._files.get(path)

    def __getitem__(self, path: str) -> SourceFile:
        if (source := self.get(path)) is None:
            raise KeyError(path)
        return source


def adopted_name(package: str, file: str) -> str:
    return f"{ADOPTED}/{package}/{file}"


def name_in_package(file: str) -> str | None:
    """The way back from `adopted_name`. None for a file that is really the user's."""
    return file.split("/", 3)[3] if file.startswith(f"{ADOPTED}/") else None


def first_line(node: ast.stmt) -> int:
    """A statement's first line, counting its decorators."""
    return min([node.lineno, *(item.lineno for item in getattr(node, "decorator_list", ()))])


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _named_functions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, FunctionNode]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, FunctionNode):
            yield prefix + node.name, node
            yield from _named_functions(node, f"{prefix}{node.name}.<locals>.")
        elif isinstance(node, ast.ClassDef):
            yield from _named_functions(node, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _named_functions(node, prefix)


def _statements_within(parent: ast.AST, first: int, last: int) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt) and first <= node.lineno and last_line(node) <= last:
            yield node
        elif not isinstance(node, ast.expr):
            yield from _statements_within(node, first, last)
