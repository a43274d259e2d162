"""Digests of code that stay the same under other comments, docstrings, layout and Python versions.

This file is also copied into patches, so it runs on Python 3.10 with the standard library alone.
"""

import ast
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_DIGITS = 16
_SPELLING = ("ctx", "kind", "type_comment", "simple")  # fields that do not change the meaning


def digest(*parts: ast.AST | str) -> str:
    return hashlib.sha256(ascii(_normal(list(parts))).encode()).hexdigest()[:_DIGITS]


def definitions_at(tree: ast.AST, name: str, line: int) -> Sequence[Definition]:
    """The function whose code has that name and first line. Lambdas can share both."""
    if name == "<lambda>":
        return [n for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == line]
    return [node for node in _functions(tree) if node.name == name and node.lineno >= line][:1]


@functools.lru_cache(16)  # a patch asks for each helper as it starts
def _functions(tree: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    found = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    return sorted(found, key=lambda node: node.lineno)


def file_digest(tree: ast.Module) -> str:
    """Of all that a file defines and imports, in any order. Its other statements do not count."""
    return digest(*sorted({*map(digest, _defining(tree.body))}))


def bindings(tree: ast.Module) -> dict[str, str]:
    """What binds each global name, in words such as "def", "=" or "import math.exp"."""
    found: dict[str, list[str]] = {}
    for name, how in _bindings(tree.body):
        if how not in found.setdefault(name, []) or how == "def":
            found[name].append(how)
    return {name: ", ".join(sorted(ways)) for name, ways in found.items()}


def unused_special_methods(kind: str) -> set[str]:
    """Those that cannot change what code does with a "class", or with an "instance" of it."""
    words = "repr str format del reduce reduce_ex getstate setstate init_subclass annotate_func"
    making = " init post_init new" if kind == "instance" else ""
    return {f"__{word}__" for word in (words + making).split()}


def _bindings(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, "def"
            case ast.Assign([ast.Name(name)], ast.Lambda()):
                yield name, "def"
            case ast.Import(names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    yield alias.asname or top, f"import {alias.name if alias.asname else top}"
            case ast.ImportFrom(module, names, level):
                start = "." * level + (f"{module}." if module else "")
                yield from ((a.asname or a.name, f"import {start}{a.name}") for a in names)
            case ast.Name(name, ast.Store()):
                yield name, "="
            case _ if not isinstance(node, ast.Lambda | ast.comprehension):
                yield from _bindings(ast.iter_child_nodes(node))


def _defining(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        if isinstance(node, Definition | ast.ClassDef):
            yield node
        elif isinstance(node, ast.Import):
            yield from node.names
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        else:
            yield from _defining(ast.iter_child_nodes(node))


def _normal(node: object) -> object:
    """Plain lists. Empty fields are left out, since each version of Python adds some."""
    match node:
        case list():
            return [_normal(item) for item in node if not _does_nothing(item)]
        case ast.Constant(value):
            return ["Constant", ascii(value)]
        case ast.JoinedStr(parts):
            return ["JoinedStr", *_joined(parts)]
        case ast.Delete([ast.Tuple(targets)]):  # formatters drop these brackets
            return _normal(ast.Delete(targets))
        case ast.AST():
            fields = [(k, _normal(v)) for k, v in ast.iter_fields(node) if k not in _SPELLING]
            return [type(node).__name__, *sorted(f for f in fields if f[1] not in (None, []))]
    return node


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def _joined(parts: list[ast.expr]) -> Iterator[object]:
    """Versions of Python cut the text of an f-string differently."""
    text = ""
    for part in parts:
        if isinstance(part, ast.Constant):
            text += str(part.value)
        else:
            yield from (text, _normal(part))
            text = ""
    yield text
