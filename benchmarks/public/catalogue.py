"""The lists of public programs, and the only edits made to them: sizes, seeds and windows."""

import ast
import shutil
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

Size = Literal["small", "full"]
Setting = bool | int | float | str  # a string is an expression
Edit = tuple[ast.expr | ast.stmt, str]
LISTS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
SEED = 1


class Program(msgspec.Struct, forbid_unknown_fields=True):
    """A setting's name is a variable, a keyword or a parameter; `f(0)` is `f`'s first argument."""

    subject: str
    repository: str
    commit: str
    path: str
    sizes: dict[str, tuple[Setting, Setting]]  # small, and full
    settings: dict[str, Setting] = {}  # its own switches for windows and seeds
    seeds: list[Literal["random", "numpy.random"]] = []  # that it leaves unseeded
    arguments: list[str] = []
    sized_in: str | None = None  # the file with the settings, if that is not `path`
    timing: str | None = None  # how a line starts in which it prints its own time

    @property
    def argv(self) -> list[str]:
        return [Path(self.path).name, *self.arguments]

    def working_folder(self, checkout: Path) -> Path:
        return (checkout / self.path).parent

    def copy(self, checkout: Path, target: Path, size: Size) -> None:
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(checkout, target)
        values = {name: both[size == "full"] for name, both in self.sizes.items()} | self.settings
        sized, script = target / (self.sized_in or self.path), target / self.path
        tree = _parse(sized)
        _edit(sized, [(n, str(value)) for name, value in values.items() for n in _set(tree, name)])
        _edit(script, list(_saved_windows(_parse(script))))
        _seed(script, self.seeds)


def read_list(name: str) -> dict[str, Program]:
    return msgspec.toml.decode(LISTS[name].read_bytes(), type=dict[str, Program])


def _text(path: Path) -> str:
    with tokenize.open(path) as source:
        return source.read()


def _parse(path: Path) -> ast.Module:
    return ast.parse(_text(path))


def _set(tree: ast.Module, name: str) -> list[ast.expr]:
    """Wherever the name is given a constant, or else where it is first given anything."""
    given = [value for node in ast.walk(tree) for key, value in _bindings(node) if key == name]
    if not given:
        raise ValueError(f"`{name}` is never set. Is this the listed commit?")
    constant = [v for v in given if not any(isinstance(n, ast.Name) for n in ast.walk(v))]
    return constant or [min(given, key=lambda value: value.lineno)]


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(map(ast.unparse, targets), values, strict=True)
        case ast.Assign(targets, value):
            yield from ((ast.unparse(target), value) for target in targets)
        case ast.AnnAssign(target, _, ast.expr() as value):
            yield ast.unparse(target), value
        case ast.keyword(str(name), value):
            yield name, value
        case ast.arguments(args=parameters, defaults=defaults):
            yield from zip((p.arg for p in parameters[::-1]), defaults[::-1], strict=False)
        case ast.Call(function, arguments):
            yield from ((f"{ast.unparse(function)}({at})", a) for at, a in enumerate(arguments))


def _saved_windows(tree: ast.Module) -> Iterator[Edit]:
    """What would be shown is saved instead, so that it is drawn and can be compared."""
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    aliases = (alias for node in imports for alias in node.names)
    plotting = {a.asname or a.name for a in aliases if a.name.endswith(("pyplot", "pylab"))}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name(owner), "show")):
                save = f"{owner}.savefig" if owner in plotting else f"{owner}.save"
                close = f"; {owner}.close('all')" * (owner in plotting)
                yield node, f"{save}('window_{node.lineno}.png'){close}"


def _seed(script: Path, modules: list[Literal["random", "numpy.random"]]) -> None:
    """On the line of the first import, so that line numbers stay those of the repository."""
    imports = (n for n in _parse(script).body if isinstance(n, ast.Import | ast.ImportFrom))
    for first in (n for n in imports if modules and getattr(n, "module", "") != "__future__"):
        seeding = "".join(f"import {module}; {module}.seed({SEED}); " for module in modules)
        _edit(script, [(first, seeding + ast.unparse(first))])
        return


def _edit(path: Path, edits: list[Edit]) -> None:
    lines = [line.encode() for line in _text(path).split("\n")]
    for node, new in sorted(edits, key=lambda edit: (-edit[0].lineno, -edit[0].col_offset)):
        first, last = node.lineno - 1, node.end_lineno or node.lineno
        before, after = lines[first][: node.col_offset], lines[last - 1][node.end_col_offset :]
        lines[first:last] = [before + new.encode() + after, *[b""] * (last - first - 1)]
    path.write_bytes(b"\n".join(lines))
