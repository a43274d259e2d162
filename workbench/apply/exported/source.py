"""The project's code as it is now, without running the program.

Each of its modules is stood in for by one that runs a definition when that is first needed.
"""

import __future__

import ast
import builtins
import dis
import importlib
import json
import re
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

_IPYTHON_LINE = re.compile(r"^(\s*)(?:%time +|(?=%[%a-z]|![^=]|\w+ *= *[%!])(.*))", re.M)


class Module:
    def __init__(self, name: str, path: Path, package: str) -> None:
        self.path, self.tree = path, ast.parse(_text_of(path), str(path))
        self.module = sys.modules[name] = ModuleType(name)
        self.namespace = vars(self.module)
        self.namespace.update(
            __builtins__=builtins, __file__=str(path), __package__=package, __getattr__=self.value
        )
        self.namespace.update({"__path__": [str(path.parent)]} if path.stem == "__init__" else {})
        self.captured: set[str] = set()  # names that a call gives their values
        self._statements = {n: each for each in _definitions(self.tree.body) for n in _bound(each)}
        self._starred = [n for n in _definitions(self.tree.body) if "*" in _bound(n)]

    def value(self, name: str) -> Any:
        self.define(name)
        if name not in self.namespace:
            raise AttributeError(f"{self.path.name} no longer defines {name}")
        return self.namespace[name]

    def define(self, name: str) -> None:
        if name in self.namespace or name in self.captured or name.startswith("__"):
            return
        if statement := self._statements.pop(name, None):
            self.prepare([statement])
            self.run([statement], self.namespace)
            return
        for star in reversed(self._starred):
            source = importlib.import_module("." * star.level + (star.module or ""), self.package)
            if name in getattr(source, "__all__", [name]) and hasattr(source, name):
                self.namespace[name] = getattr(source, name)
                return

    @property
    def package(self) -> str:
        return self.namespace["__package__"]

    def prepare(self, statements: list[Any], *given: str) -> None:
        """Define the globals that the code uses."""
        for code in nested_code(self.compiled(statements)):
            for name in _globals_of(code, given):
                self.define(name)
                if isinstance(found := self.namespace.get(name), ModuleType):
                    for submodule in (f"{found.__name__}.{word}" for word in code.co_names):
                        self.define(submodule)

    def run(self, statements: list[Any], namespace: dict[str, Any]) -> None:
        FunctionType(self.compiled(statements), namespace)()

    def compiled(self, statements: list[Any]) -> CodeType:
        flags = __future__.annotations.compiler_flag
        is_postponed = "annotations" in self._statements or "annotations" in self.namespace
        module = ast.Module(statements, [])
        return compile(module, str(self.path), "exec", flags * is_postponed, dont_inherit=True)

    def definition(self, qualified: str) -> Any:
        node: Any = self.tree
        for name in qualified.replace("<locals>.", "").split(".") if qualified[0] != "<" else ():
            named = [n for n in _definitions(node.body) if getattr(n, "name", None) == name]
            if not named:
                raise LookupError(f"{self.path.name} no longer defines {qualified}")
            node = named[-1]
        return node

    def function(self, code: CodeType, variables: dict[str, Any]) -> FunctionType:
        """`variables` has those that it shares with a function around it."""
        for name in (name for inner in nested_code(code) for name in _globals_of(inner, ())):
            self.define(name)
        cells = [CellType(variables[n]) if n in variables else CellType() for n in code.co_freevars]
        return FunctionType(code, self.namespace, None, None, tuple(cells))

    def codes_named(self, name: str) -> list[CodeType]:
        return [c for c in nested_code(self.compiled(self.tree.body)) if c.co_name == name]


def named(module: str, qualified: str) -> Any:
    return reduce(getattr, filter(None, qualified.split(".")), importlib.import_module(module))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _globals_of(code: CodeType, given: tuple[str, ...]) -> Iterator[str]:
    steps = dis.get_instructions(code)
    loads = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return (name for name in loads if name not in given)


def _definitions(body: list[ast.stmt]) -> Iterator[Any]:
    """Also those under `if`, `try` and `with`. Of several for one name, the last counts."""
    for node in body:
        if isinstance(node, ast.If | ast.With | ast.For | ast.While):
            yield from _definitions([*getattr(node, "orelse", ()), *node.body])
        else:
            yield node


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
        yield node.name if "." in node.name else ""
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension | ast.Lambda | ast.AugAssign):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _text_of(path: Path) -> str | bytes:
    if path.suffix != ".ipynb":
        return path.read_bytes()
    texts = []
    for cell in json.loads(path.read_bytes())["cells"]:
        text = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        for python in (text, _IPYTHON_LINE.sub(lambda m: m[1] + "pass" * bool(m[2]), text)):
            try:
                ast.parse(python)
            except SyntaxError:
                continue
            texts.append(python)
            break
    return "\n".join(texts)
