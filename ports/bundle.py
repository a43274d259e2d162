"""Make a port stand alone, by pasting in the definitions that it uses from `ports.runtime`."""

import ast
import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

from ports.runtime.pasted import pasted
from ports.source.project import SourceFile, first_line, last_line

RUNTIME = "ports.runtime."
FUTURE_IMPORT = "from __future__ import annotations"
SUPPORT_BANNER = "# ---- Support code: the same in every port ----"
GENERATED_BANNER = "# ---- Translated from the program's own code, and not for reading ----"


class NameClash(Exception):
    """The port defines a name that its support code needs for something else."""


@dataclass(frozen=True)
class _Definition:
    """One top-level statement of a runtime module, with the comments above it."""

    module: str
    text: str
    binds: frozenset[str]
    uses: frozenset[str]
    is_import: bool


def standalone(body: str) -> str:
    """`body` with its support code, which goes last unless the port needs it while importing."""
    source = SourceFile("<port>", body)
    wanted = list(_runtime_imports(source.tree))
    if not wanted:
        return body
    support = _closure(wanted)
    _refuse_clashes(source, support)
    used_on_import = set(_names_used_on_import(source.tree))
    early = _closure([(module, name) for module, name in wanted if name in used_on_import])

    header, imports, code = _sections(source)
    imports += _imports_of(support, [source])
    before = [item.text for item in early if not item.is_import]
    after = [item.text for item in support if not item.is_import and item not in early]
    blocks = [*before, code, *([SUPPORT_BANNER, *after] if after else [])]
    return "\n\n".join(filter(None, [header, _join(imports, blocks)]))


def with_saved_support(body: str, saved: str) -> str:
    """`saved`, a port's standalone file, if that holds `body` with other support code than ours.

    So a port that was checked under another version keeps the code that it was checked with.
    """
    source = SourceFile("<port>", body)
    if not any(_runtime_imports(source.tree)) or _sections(source)[2] not in saved:
        return body
    try:
        ast.parse(saved)
    except (SyntaxError, ValueError):  # an edit that was left unfinished
        return body
    with contextlib.suppress(FileNotFoundError, NameClash):  # its support has moved since
        if standalone(body) == saved:
            return body
    return saved


def split_support(bodies: Sequence[str], module: str) -> tuple[str, list[str]]:
    """The support code that ports need between them, and the ports importing it from `module`."""
    sources = [SourceFile("<port>", body) for body in bodies]
    support = _closure([pair for source in sources for pair in _runtime_imports(source.tree)])
    imports = _imports_of(support, sources)
    blocks = [item.text for item in support if not item.is_import]
    return _offering(sources, imports, blocks), [_importing(each, module) for each in sources]


def split_generated(body: str, module: str) -> tuple[str, str]:
    """The data at the end of a port that are not for reading, and the port importing them."""
    own, _, data = body.partition(f"\n{GENERATED_BANNER}\n")
    if not data or SUPPORT_BANNER in data:
        return "", body
    names = ", ".join(sorted(_bound_names(ast.parse(data).body[0])))
    last = data.rpartition("\n\n\n")
    return f"{last[0]}\n", f"{own}\nfrom {module} import {names}  # noqa: E402\n{last[2]}"


def split_saved(body: str, saved: str, module: str) -> tuple[str, list[str]]:
    """The same for a port whose support code is in `saved`, its standalone file."""
    source = SourceFile("<port>", body)
    rest = saved.replace(_sections(source)[2], "", 1).replace(SUPPORT_BANNER, "")
    _, imports, code = _sections(SourceFile("<support>", rest))
    return _offering([source], imports, [code]), [_importing(source, module)]


def _offering(ports: Sequence[SourceFile], imports: list[str], blocks: list[str]) -> str:
    names = sorted({name for port in ports for _, name in _runtime_imports(port.tree)})
    return _join(imports, [f"__all__ = {names}", *blocks]) if names else ""


def _imports_of(support: Sequence[_Definition], ports: Sequence[SourceFile]) -> list[str]:
    """Where a port has `from numba_cuda_mlir import cuda`, its support code gets that too."""
    lines = [line for port in ports for line in _sections(port)[1] if line.startswith("from ")]
    own = {line.partition(" import ")[2]: line for line in lines}
    wanted = (item.text for item in support if item.is_import)
    return [own.get(line.partition(" import ")[2], line) for line in wanted]


def _importing(source: SourceFile, module: str) -> str:
    """The port, with one import from `module` in place of those from the runtime."""
    if not (names := sorted({name for _, name in _runtime_imports(source.tree)})):
        return source.text
    header, imports, code = _sections(source)
    line = f"from {module} import {', '.join(names)}"
    opening = "\n\n".join(filter(None, [header, _join(imports, []).rstrip(), line]))
    return f"{opening}\n\n\n{code}\n"


def _join(imports: Iterable[str], blocks: Iterable[str]) -> str:
    lines = sorted({*imports} - {FUTURE_IMPORT}, key=lambda text: (text[0] == "f", text))
    standard = [line for line in lines if _package_of(line) in sys.stdlib_module_names]
    groups = (standard, [line for line in lines if line not in standard])
    opening = "\n\n".join(filter(None, [FUTURE_IMPORT, *map(_merged, groups)]))
    return "\n\n\n".join([opening, *filter(None, blocks)]) + "\n"


def _package_of(statement: str) -> str:
    return statement.split()[1].partition(".")[0]


def _merged(imports: Iterable[str]) -> str:
    """Imports of one name each, with those from the same module on one line."""
    names_by_lead: dict[str, list[str]] = {}
    for line in imports:
        lead, _, name = line.rpartition(" import ") if line.startswith("from ") else (line, "", "")
        names_by_lead.setdefault(lead, []).append(name)
    return "\n".join(
        f"{lead} import {', '.join(names)}" if any(names) else lead
        for lead, names in names_by_lead.items()
    )


def _sections(source: SourceFile) -> tuple[str, list[str], str]:
    """A port's docstring, its leading imports, and the rest."""
    statements = list(source.tree.body)
    end = last_line(statements.pop(0)) if ast.get_docstring(source.tree) is not None else 0
    header = "\n".join(source.lines[:end])
    imports: list[str] = []
    for node in statements:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        end = last_line(node)
        if not _is_runtime_import(node):
            imports += [text for _, text in _single_imports(node)]
    return header, imports, _lines_from(source, end + 1)


def _lines_from(source: SourceFile, start: int) -> str:
    """The text from line `start` on, without its imports of the runtime."""
    dropped = {
        line
        for node in source.tree.body
        if _is_runtime_import(node)
        for line in range(node.lineno, last_line(node) + 1)
    }
    kept = (text for at, text in enumerate(source.lines, 1) if at >= start and at not in dropped)
    return "\n".join(kept).strip("\n")


def _is_runtime_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").startswith(RUNTIME)


def _runtime_imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and _is_runtime_import(node):
            for alias in node.names:
                yield (node.module or "").removeprefix(RUNTIME), alias.name


def _single_imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """(bound name, statement) for each name of an import."""
    for alias in node.names:
        single = (
            ast.Import([alias])
            if isinstance(node, ast.Import)
            else ast.ImportFrom(node.module, [alias], node.level)
        )
        yield alias.asname or alias.name.partition(".")[0], ast.unparse(single)


@cache
def _definitions(module: str) -> tuple[list[_Definition], dict[str, str]]:
    """A runtime module's statements, and the module behind each name that it borrows."""
    text = resources.files("ports.runtime").joinpath(f"{module}.py").read_text(encoding="utf-8")
    source = SourceFile(module, text)
    definitions = []
    for node in source.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if not _is_runtime_import(node):
                definitions += [
                    _Definition(module, line, frozenset([name]), frozenset(), True)
                    for name, line in _single_imports(node)
                ]
            continue
        start = first_line(node) - 1
        while start and source.lines[start - 1].startswith("#"):
            start -= 1
        text = "\n".join(source.lines[start : last_line(node)])
        uses = frozenset(name.id for name in ast.walk(node) if isinstance(name, ast.Name))
        match node:
            case ast.Assign([ast.Name(target)], ast.Call(ast.Name("pasted"), files)):
                content = pasted(*map(ast.literal_eval, files))
                text, uses = f'{target} = r"""{content}"""', frozenset()
        definitions.append(_Definition(module, text, frozenset(_bound_names(node)), uses, False))
    return definitions, {name: home for home, name in _runtime_imports(source.tree)}


def _closure(wanted: Iterable[tuple[str, str]]) -> list[_Definition]:
    """The wanted definitions and all that they use, each after what it uses."""
    seen: set[_Definition] = set()
    ordered: list[_Definition] = []

    def visit(module: str, name: str) -> None:
        definitions, borrowed = _definitions(module)
        if name in borrowed:
            visit(borrowed[name], name)
        for definition in definitions:
            if name in definition.binds and definition not in seen:
                seen.add(definition)
                for used in sorted(definition.uses):
                    visit(module, used)
                ordered.append(definition)

    for module, name in wanted:
        visit(module, name)
    return ordered


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from (name for name, _ in _single_imports(node))
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _names_used_on_import(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.FunctionDef):
        children = [*node.decorator_list, node.args]
    for child in children:
        yield from _names_used_on_import(child)


def _refuse_clashes(source: SourceFile, support: Sequence[_Definition]) -> None:
    own = {
        name
        for node in source.tree.body
        if not isinstance(node, ast.Import | ast.ImportFrom)
        for name in _bound_names(node)
    }
    if clashes := own & {name for item in support for name in item.binds}:
        raise NameClash(f"the port's support code needs the name {min(clashes)!r}: rename it")
