"""A `cpu-objects` port: the region, and the functions that it may reach, as one module of C."""

import ast
import builtins
import copy
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from ports.bundle import GENERATED_BANNER
from ports.emit.python import Imports
from ports.facts import Region, RegionFacts
from ports.native import scoping
from ports.native.code import Tables, Untranslatable
from ports.native.functions import Definition, FunctionWriter
from ports.native.identities import require_no_identities
from ports.outline.host_functions import HostFunctions, helper_origin
from ports.outline.scopes import HostScope
from ports.port import Declined, LineNote, Port
from ports.source import liveness
from ports.source.origins import local_names
from ports.source.project import Project, SourceFile, first_line, last_line

LIBRARY = "cpu-objects"
PYTHONS = ("3.11", "3.12", "3.13")  # whose layouts the support code knows
MOST_LINES = 14_000  # of C, which take one core some twenty seconds to compile
_ALSO_NUMPYS = frozenset({"sum", "min", "max", "any", "all", "abs", "round"})
_BUILTINS = _ALSO_NUMPYS | {
    "range", "enumerate", "zip", "len", "int", "float", "list", "tuple", "set", "sorted",
    "isinstance", "super", "str", "dict", "reversed", "type", "ord", "chr",
}  # fmt: skip
_SELDOM_CALLED = ("__repr__", "__str__", "__del__", "__new__", "__getattr__")


def generate(project: Project, facts: RegionFacts) -> Port:
    region, version = facts.region, facts.versions.get("python", PYTHONS[0])
    if ".".join(version.split(".")[:2]) not in PYTHONS:
        reason = f"it needs Python {PYTHONS[0]} to {PYTHONS[-1]}, and the program runs on {version}"
        raise Declined(region.file, region.first_line, reason)
    scope = HostScope(project[region.file], region)
    scope.require_enterable(facts, may_recurse=True)
    host, module = HostFunctions(scope, {}), _Module(project, facts, scope)
    holder = host.printed(host.holder, [*scope.body], scope.fresh("port"))
    try:
        module.translate(_region_definition(project, scope, holder), 0)
    except Untranslatable as refusal:
        raise Declined(region.file, refusal.line, str(refusal)) from None
    module.add_helpers(scope)
    imports = Imports()
    helpers = _lines(f"{imports.use('native', 'Helper')}{helper!r}" for helper in module.helpers)
    translation = [
        f'r"""\n{module.text()}\n"""',
        _lines(repr(text) for _, text in module.tables.constants.values()),
        repr([text for text, _ in module.tables.names]),
        repr(module.builtins),
    ]
    outputs = [repr(region.outputs)] * (scope.function is None)
    making = f"{imports.use('native', 'Compiled')}({region.file!r}, {region.first_line}"
    parts = [
        host.entry_text(imports.use("native", "NativeHostCode"), "COMPILED", *outputs),
        holder,
        f"# These are compiled too, from their text in the program.\nHELPERS = {helpers}",
        f"{GENERATED_BANNER}\nTRANSLATION = {_lines(translation)}",
        f"COMPILED = {making}, HELPERS, *TRANSLATION)",
    ]
    return Port(
        LIBRARY,
        host.module_text("translated to C that works on Python's own objects", imports, parts),
        host.entry,
        host.arguments,
        device="cpu",
        notes=(_note(scope, "compiled"), *module.notes),
        parts={"region": repr([{}]), **module.parts},
    )


def _lines(items: Iterable[str]) -> str:
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def _note(scope: HostScope, how: str, line: int = 0) -> LineNote:
    file, line = scope.region.file, line or scope.region.first_line
    if how == "compiled":
        return LineNote(file, line, "sequential", "in C, on Python's own objects", "cpu")
    return LineNote(file, line, "host", how, "python")


def _region_definition(project: Project, scope: HostScope, holder: str) -> Definition:
    """The function in `holder`, with the statements that know their lines."""
    node: Any = [n for n in ast.walk(ast.parse(holder)) if isinstance(n, ast.FunctionDef)][1]
    is_top_level = scope.function is None
    opening = node.body[:1] if is_top_level and liveness.names_bound(*scope.body) else []
    ending = node.body[len(opening) + len(scope.body) :]
    for each in opening + ending:
        each.lineno = scope.region.first_line
    node.body, node.lineno = [*opening, *scope.body, *ending], scope.region.first_line
    node, free = scoping.mangled(node, scope.class_name), scoping.innermost_code(holder).co_freevars
    definition = Definition(node, scope.region.function, free, _assumed(project, scope.source))
    if is_top_level:
        node.body.pop()  # its outputs are read from the globals, once they are all there
        return replace(definition, borrows=_private_globals(scope))
    return definition


def _private_globals(scope: HostScope) -> frozenset[str]:
    nodes = [*ast.walk(scope.source.tree)]
    if liveness.names_read(scope.source.tree) & (liveness.REFLECTION | {"vars"}):
        return frozenset()
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    shared |= {getattr(n, "id", "") for n in nodes if isinstance(getattr(n, "ctx", 0), ast.Del)}
    shared |= {node.name or "" for node in nodes if isinstance(node, ast.ExceptHandler)}
    return liveness.names_bound(*scope.body) - shared - scope.seen_elsewhere - {*dir(builtins)}


@lru_cache(64)
def _assumed(project: Project, source: SourceFile, depth: int = 0) -> frozenset[str]:
    """The builtins that the file does not seem to hide. The port makes sure of it."""
    nodes = [*ast.walk(source.tree)]
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    names = _BUILTINS - liveness.names_bound(*source.tree.body) - declared
    starred = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.names[0].name == "*"}
    for module in starred - (sys.stdlib_module_names - {"operator"}):
        own = depth < 4 and project.get(str(PurePosixPath(source.path).with_name(f"{module}.py")))
        names &= _assumed(project, own, depth + 1) if own else _BUILTINS - _ALSO_NUMPYS
    return names


@dataclass(frozen=True)
class _Function:
    scope: HostScope
    node: ast.FunctionDef
    number: int


class _Module:
    def __init__(self, project: Project, facts: RegionFacts, region: HostScope) -> None:
        self._project, self._facts, self.tables = project, facts, Tables()
        self._files = [*self._sources(region.source)]
        found = (each for source in self._files for each in _functions(source, region.region))
        self._functions = [_Function(*each, at) for at, each in enumerate(found, 1)]
        self._texts = [""] * (1 + len(self._functions))
        self._note_meanings()
        self.helpers: list[tuple[object, ...]] = []
        self.builtins = {region.source.path: sorted(_assumed(project, region.source))}
        self.parts: dict[str, str] = {}
        self.notes: list[LineNote] = []

    def _note_meanings(self) -> None:
        tables, counts = self.tables, Counter(each.node.name for each in self._functions)
        for source in self._files:
            imports = (node for node in ast.walk(source.tree) if isinstance(node, ast.Import))
            tables.modules |= liveness.names_bound(*imports)
        for each in self._functions:
            node = scoping.mangled(each.node, each.scope.class_name)
            if "property" in map(ast.unparse, node.decorator_list):
                tables.computed.add(node.name)
            has_cells = "<locals>" in each.scope.region.function or each.scope.uses_class
            is_even = _parameters(node) == liveness.parameters(node)
            if counts[node.name] == 1 and is_even and not has_cells:
                tables.small[node.name] = (
                    each.number,
                    node,
                    _assumed(self._project, each.scope.source),
                )

    def text(self) -> str:
        """Each of its paragraphs can be compiled apart."""
        numbers = [f"function_{at}" if text else "NULL" for at, text in enumerate(self._texts)]
        sizes = f"V K[{len(self.tables.constants) + 1}];\nName N[{len(self.tables.names) + 1}];"
        sizes += f"\nSite S[{self.tables.sites + 1}];\nPyObject *CODES[{len(numbers)}];"
        declared = "".join(
            f"V {name}(PyObject *, V *, int);\n" for name in numbers if name != "NULL"
        )
        table = f"const Function FUNCTIONS[] = {{{', '.join(numbers)}}};"
        return "\n\n".join([f"{sizes}\n{declared}{table}", *filter(None, self._texts)])

    def translate(self, definition: Definition, number: int) -> None:
        text = FunctionWriter(definition, self.tables, self._inner).text(number)
        self._texts[number] = f"// {definition.name}\n{text}"

    def _inner(self, definition: Definition) -> int:
        self._texts.append("")
        try:
            self.translate(definition, number := len(self._texts) - 1)
        except Untranslatable:
            return -1
        return number

    def add_helpers(self, region: HostScope) -> None:
        """Any function whose name is used may be called. The nearest are taken first."""
        sources, waiting = self._files, [*self._functions]
        for source in sources:
            require_no_identities(source)
        aliases = {a: name.rpartition(".")[2] for s in sources for a, name in s.imports.items()}
        words = _words(*region.body) | {*_names_held(self._facts)}
        nodes = [node for source in sources for node in ast.walk(source.tree)]
        callees = {node.func for node in nodes if isinstance(node, ast.Call)}
        callbacks = {n.id for n in nodes if isinstance(n, ast.Name) and n not in callees}
        while sum(text.count("\n") for text in self._texts) < MOST_LINES:
            words |= {aliases[word] for word in words & aliases.keys()}
            reached = [each for each in waiting if each.node.name in words]
            reached = reached or [each for each in waiting if _is_special(each.node.name)]
            reached = reached or [each for each in waiting if each.node.name in callbacks]
            if not reached:
                return
            waiting.remove(reached[0])
            words |= _words(*reached[0].node.body)
            if not _only_draws(reached[0].node):
                self._add_helper(reached[0], region.region)

    def _add_helper(self, function: _Function, region: Region) -> None:
        scope, source, number = function.scope, function.scope.source, function.number
        node = scoping.mangled(function.node, scope.class_name)
        outer = [f for _, f in source.functions if f.lineno < node.lineno <= last_line(f)]
        around = local_names(source, outer[-1].lineno) if outer else set()
        around |= {"__class__"} if scope.class_name else set()
        # Under another name, or the text that this compiles would bind its own.
        unnamed = copy.copy(node)
        unnamed.name = scope.fresh("function")
        free, assumed = scoping.free_variables(unnamed, around), _assumed(self._project, source)
        try:
            scope.require_copyable()
            self.translate(Definition(node, scope.region.function, free, assumed), number)
        except (Declined, Untranslatable) as refusal:
            why = refusal.refusal.reason if isinstance(refusal, Declined) else str(refusal)
            self.notes.append(_note(scope, why, getattr(refusal, "line", 0)))
            return
        place = source.path, scope.region.function, _parameters(node), free
        is_region = (region.file, region.first_line) == (source.path, node.lineno)
        namesakes = (f for name, f in source.functions if name == scope.region.function)
        lines = [first_line(f) for f in namesakes if _parameters(f) == _parameters(node)]
        self.helpers.append((number, *place, is_region, first_line(node), lines))
        self.builtins[source.path] = sorted(assumed)
        self.parts[f"function_{number}"] = repr([helper_origin(scope)])
        self.notes.append(_note(scope, "compiled"))

    def _sources(self, first: SourceFile) -> Iterator[SourceFile]:
        """The files of the captured values' classes and functions, and all that they import."""
        files = [first.path, *sorted({value.file or "" for value in self._facts.values} - {""})]
        seen = set()
        for file in files:
            if file in seen or (source := self._project.get(file)) is None:
                continue
            seen.add(file)
            yield source
            homes = dict.fromkeys(PurePosixPath(each).parent for each in (file, first.path, "."))
            paths = [home / path for path in _imported(source) for home in homes]
            files += [f"{path}{end}" for path in paths for end in (".py", "/__init__.py")]


def _imported(source: SourceFile) -> Iterator[str]:
    """What may be modules, as paths."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = (getattr(node, "module", None) or ".").replace(".", "/").strip("/") or "."
            yield from (package, *(f"{package}/{a.name.replace('.', '/')}" for a in node.names))


def _parameters(node: ast.FunctionDef | ast.AsyncFunctionDef) -> tuple[str, ...]:
    return tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args))


def _functions(source: SourceFile, region: Region) -> Iterator[tuple[HostScope, ast.FunctionDef]]:
    """But for those in the region, which are translated with it."""
    for name, node in source.functions:
        is_within = region.first_line < node.lineno <= region.last_line
        if isinstance(node, ast.FunctionDef) and not (is_within and source.path == region.file):
            whole = Region(source.path, name, node.lineno, last_line(node))
            yield HostScope(source, replace(whole, inputs=liveness.parameters(node))), node


def _only_draws(node: ast.FunctionDef) -> bool:
    """Then compiling it would only cost time."""
    has_loop = any(isinstance(part, liveness.Loop | ast.comprehension) for part in ast.walk(node))
    return not has_loop and not {"plt", "ax", "sns"}.isdisjoint(_words(*node.body))


def _is_special(name: str) -> bool:
    return name[:2] == name[-2:] == "__" and name not in _SELDOM_CALLED


def _words(*nodes: ast.AST) -> set[str]:
    """Strings too, for `getattr`."""
    parts = (part for node in nodes for part in ast.walk(node))
    found = (getattr(part, field, None) for part in parts for field in ("id", "attr", "value"))
    return {word for word in found if isinstance(word, str)}


def _names_held(facts: RegionFacts) -> Iterator[str]:
    """Of the functions that variables, fields and containers hold under other names."""
    held = [value for call in facts.calls for value in call.scope.values()]
    for value in facts.values:
        is_class = value.kind in ("object", "class", "module")
        held += [each for name, each in value.items.items() if not is_class or name in value.own]
    return ((each.reference or "").rpartition(".")[2] for each in held if each.kind == "function")
