"""State all the code that a port of a region may have been made from.

It comes from the captured facts and not from a generator, so it holds for every library's ports
and for hand-written ones. The result is plain data, which the patch checks as the program runs:

    {"is": "function", "name": "weight", "file": "lib.py", "digest": "9c1e...",
     "uses": {"exp": {"is": "library", "name": "math.exp", "type": "builtin_function_or_method"}}}
"""

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from ports.facts import Region, Value, all_values
from ports.source import liveness
from ports.source.digests import bindings, definitions_at, digest, unused_special_methods
from ports.source.project import FunctionNode, Project, SourceFile, first_line, last_line

Origin = dict[str, Any]
# With these, code reaches code that the facts do not lead to.
_INDIRECT = liveness.REFLECTION | {"super", "getattr", "vars", "__import__"}
_HIDING_CODE = (
    "builtins.method",
    "functools.partial",
    "functools.partialmethod",
    "functools.cached_property",
)
_LONGEST_UNROLLED = 64  # as many items as the facts hold
_PLAIN_BASES = ("builtins.", "abc.", "enum.", "typing.")
_MAKING = {"type", "__class__", "replace", "_replace"}  # ways to a new object from an old one


class Tracer:
    """Follows the names in a region's code through the facts of its calls.

    `is_complete` turns false at code that cannot be followed, such as a user's own decorator.
    `place` gives a project file's name in the patch.
    """

    def __init__(
        self, project: Project, files: Sequence[str], region: Region, place: Callable[[str], str]
    ) -> None:
        self._project, self._region, self._place = project, region, place
        self._own_modules = {part for f in files for part in PurePosixPath(f).with_suffix("").parts}
        self._own_modules.add("__main__")
        self._source = project[region.file]
        self._bindings = cache(lambda source: bindings(source.tree))
        self._words: set[str] = set()  # the attributes that the code names
        self._stored: set[str] = set()  # those that it assigns
        self._fullest: dict[tuple[str, int, str], Value] = {}
        self._with_source: dict[str | None, Value] = {}  # by name
        self._followed: set[tuple[str, int, str]] = set()
        self._described: set[str] = set()  # the types that the facts look into somewhere
        self._classes: set[str] = set()  # that were reached
        self._members: set[str] = set()  # of theirs, that are guarded
        self._all_files = files
        self.files = {region.file}
        self.is_complete = True

    def calls(self, scopes: Sequence[Mapping[str, Value]]) -> list[Origin]:
        """The code that the region reaches, for each call that differs in that."""
        for value in all_values(*scopes):
            if value.kind == "function" and value.file:
                self._with_source[value.reference] = value
                if value.items:
                    self._fullest.setdefault(_key(value), value)
            elif value.kind == "class" and value.items:
                self._with_source.setdefault(value.reference, value)
            self._described |= (
                {value.type_name} if value.kind == "object" and value.items else set()
            )
        self.is_complete &= bool(scopes)
        return _distinct(map(self._call, scopes or [{}]))

    def _call(self, scope: Mapping[str, Value]) -> Origin:
        code = region_code(self._source, self._region)
        while True:  # a method that is named may name others
            known = len(self._words) + len(self._stored)
            self._followed.clear()
            origin = self._scope(self._source, code, self._region.first_line, scope)
            if known == len(self._words) + len(self._stored):
                return origin

    def may_miss_methods(self) -> bool:
        """Whether a person could have read methods that the facts do not lead to.

        Those are methods of objects in a set, say, or those that a library's base class calls.
        """
        for source in map(self._project.__getitem__, self._all_files):
            for node in (n for n in ast.walk(source.tree) if isinstance(n, ast.ClassDef)):
                methods = {each.name for each in node.body if isinstance(each, FunctionNode)}
                bases = (source.dotted_name(base) or "__main__" for base in node.bases)
                is_called_back = node.name in self._classes and any(
                    not (self._is_own(base) or base.startswith(_PLAIN_BASES)) for base in bases
                )
                if is_called_back or methods & self._words - self._members:
                    return True
        return False

    def defined_in_file(self) -> Origin:
        """The plain functions and methods of the region's file, as far as they exist yet."""
        uses: Origin = {}
        for name, node in self._source.functions:
            owner, _, own = name.rpartition(".")
            if node.decorator_list or "." in owner or "<" in owner:
                continue
            file = self._place(self._source.path)
            origin = {"is": "function", "name": name, "file": file, "digest": digest(node)}
            if owner:
                holder = {"is": "class", "name": f"__main__.{owner}", "uses": {}}
                uses.setdefault(owner, holder).setdefault("uses", {})[own] = origin
            else:
                uses[own] = origin
        return {name: each | {"optional": True, "bound by": "def"} for name, each in uses.items()}

    def _scope(
        self, source: SourceFile, code: Sequence[ast.AST], line: int, values: Mapping[str, Value]
    ) -> Origin:
        nodes = [node for each in code for node in _running_nodes(each)]
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        self._note(source, nodes, named - ({"super"} & values.keys()))
        local = local_names(source, line)
        uses = {}
        for name in sorted(named & values.keys()):
            how = "" if name in local else self._bindings(source).get(name, "")
            if origin := self._of(values[name]) or _imported_object(values[name], how):
                if origin["is"] == "library module":
                    origin["calls"] = sorted(_calls_through(name, nodes))
                uses[name] = origin | ({"bound by": how} if how and "=" not in how else {})
        free = liveness.names_read(*code) & named - values.keys() - local
        of_python = [n for n in free - self._bindings(source).keys() if _is_builtin_function(n)]
        return _filled({"uses": uses, "builtins": sorted(of_python)})

    def _note(self, source: SourceFile, nodes: Sequence[ast.AST], named: set[str]) -> None:
        self._words |= named & _MAKING
        self.is_complete &= not named & _INDIRECT
        for node in nodes:
            match node:
                case ast.Attribute(_, name, context):
                    self._words.add(name)
                    self._stored |= set() if isinstance(context, ast.Load) else {name}
                case ast.Import(names):
                    self.is_complete &= not any(self._is_own(alias.name) for alias in names)
                case ast.ImportFrom(module, _, level):
                    self.is_complete &= not (level or self._is_own(module or ""))

    def _of(self, value: Value) -> Origin | None:
        """None for mere data."""
        if value.type_name in _HIDING_CODE and value.items:
            parts = {name: self._of(part) for name, part in value.items.items()}
            uses = {name: origin for name, origin in parts.items() if origin}
            return {"is": "parts", "name": _type_of(value), "uses": uses}
        self.is_complete &= value.type_name not in _HIDING_CODE
        match value.kind:
            case "function" if value.file:
                return self._function(value)
            # In a worker that it was sent to, one of the user's functions has no file.
            case "function" if (
                value.reference in self._with_source and "<" not in f"{value.reference}"
            ):
                return self._function(self._with_source[value.reference])
            case "module" if value.file:
                return self._module(value)
            case "module":
                return {"is": "library module", "name": value.reference}
            case "class" if value.reference in self._with_source:
                return self._class_once(value.reference or "")
            case "function" | "class":
                self.is_complete &= not self._is_own(value.reference or "")
                return {"is": "library", "name": value.reference, "type": _type_of(value)}
            case "object" if value.items:
                return self._class(value, "instance", value.type_name)
            case "object" if value.type_name not in self._described:
                self.is_complete &= not self._is_own(value.type_name)  # too deep for the capture
            case "sequence" | "mapping":
                return self._container(value)
        return None

    def _function(self, value: Value) -> Origin:
        file, line, _ = key = _key(value)
        name = (value.reference or "").rpartition(".")[2]
        source = self._project.get(file)
        # A wrapper has the name of what it wraps, and a property that of its getter.
        found = definitions_at(source.tree, name, line) if source else []
        if source is None or not found or not _starts_at(found[0], line):
            self.is_complete = False
            return {"is": "data", "name": _type_of(value)}
        self.files.add(file)
        qualified = next((n for n, node in source.functions if node is found[0]), name)
        origin: Origin = {"is": "function", "name": qualified, "file": self._place(file)}
        origin |= {"digest": digest(*found), **self._wrapping(source, found[0], value)}
        defaults = [*found[0].args.defaults, *filter(None, found[0].args.kw_defaults)]
        self.is_complete &= not self._names_own_code(source, defaults)
        # Its globals are the same wherever it turns up again, but its closure may not be.
        values = value.items or self._fullest.get(key, value).items
        if key in self._followed:
            closure = local_names(source, line)
            inner = self._scope(
                source, found, line, {n: v for n, v in value.items.items() if n in closure}
            )
            return origin | _filled({"uses": inner.get("uses")})
        self._followed.add(key)
        inner = self._scope(source, found, line, values)
        body = [node for node in _running_nodes(found[0]) if isinstance(node, ast.Name)]
        unseen = (
            liveness.names_read(*found) & {node.id for node in body} & self._bindings(source).keys()
        )
        self.is_complete &= bool(values) or not unseen  # as deep as the capture looked
        return origin | inner

    def _wrapping(self, source: SourceFile, definition: ast.AST, value: Value) -> Origin:
        kind, decorators = _type_of(value), getattr(definition, "decorator_list", [])
        if kind == "function" and not value.wrapped:
            return {}
        is_unexplained = kind == "function" and not decorators
        self.is_complete &= not (is_unexplained or self._names_own_code(source, decorators))
        has_setter = kind == "property" and getattr(definition, "name", "") in self._stored
        self.is_complete &= not has_setter
        return {"type": kind, "wrappers": max(1, len(decorators)) - (kind == "property")}

    def _module(self, value: Value) -> Origin | None:
        source = self._project.get(value.file or "")
        uses = {}
        for name in sorted(self._words & value.items.keys()):
            how = self._bindings(source).get(name, "") if source else ""
            member = value.items[name]
            if origin := self._of(member) or _imported_object(member, how):
                uses[name] = origin | ({"bound by": how} if how and "=" not in how else {})
        self.is_complete &= bool(value.items)
        self.files.add(value.file or "")
        return {
            "is": "module",
            "name": value.reference,
            "file": self._place(value.file or ""),
            "uses": uses,
        }

    def _class_once(self, name: str) -> Origin | None:
        """Its methods name it again, and the facts leave it empty there."""
        if (key := ("", 0, name)) in self._followed:
            return None
        self._followed.add(key)
        return self._class(self._with_source[name], "class", name)

    def _class(self, value: Value, kind: str, name: str) -> Origin:
        unused = unused_special_methods("class" if self._words & _MAKING else kind)
        uses, data = {}, []
        for key, member in sorted(value.items.items()):
            if key.startswith("__") and key.endswith("__"):
                is_used = bool(member.file) and (key in self._words or key not in unused)
            else:  # where an enumeration keeps its members depends on the version of Python
                is_used = key in self._words and bool(
                    member.file or "_member_map_" not in value.items
                )
            if is_used and (origin := self._of(member)):
                uses[key] = origin
            elif is_used:
                data.append(key)
        owners = [name, *((m.reference or "").rpartition(".")[0] for m in value.items.values())]
        self._classes |= {owner.rpartition(".")[2] for owner in owners}
        self._members |= uses.keys()
        details = {"fields": list(value.fields), "data": data, "uses": uses}
        return {"is": kind, "name": name, **_filled(details)}

    def _container(self, value: Value) -> Origin | None:
        found, followed = {}, self._followed
        for key, item in value.items.items():  # each in full, since a call may lack the others
            self._followed = set(followed)
            found[key] = self._of(item)
        self._followed = followed
        with_code = {key: origin for key, origin in found.items() if origin}
        if not (with_code or value.fields):
            return None
        # A port may unroll a short list, and so know which item has which code.
        plain = (value.items[key] for key in found.keys() - with_code.keys())
        types = sorted({_type_of(each) for each in plain if each.type_name not in self._described})
        origins = _distinct([*with_code.values(), *({"is": "data", "name": t} for t in types)])
        is_long = value.kind == "sequence" and (value.shape or (0,))[0] > _LONGEST_UNROLLED
        is_of_objects = all(
            each["is"] in ("instance", "items", "each") for each in with_code.values()
        )
        if is_of_objects and not value.fields and (is_long or len(origins) == 1):
            return {"is": "each", "uses": dict(enumerate(origins))}
        uses = {}
        for key, origin in with_code.items():
            try:
                uses[ast.literal_eval(key)] = origin
            except (ValueError, SyntaxError):
                self.is_complete = False
        return {
            "is": "items",
            "name": _type_of(value),
            **_filled({"fields": list(value.fields), "uses": uses}),
        }

    def _names_own_code(self, source: SourceFile, expressions: Iterable[ast.AST]) -> bool:
        ways = (self._bindings(source).get(name, "") for name in liveness.names_read(*expressions))
        return any(
            "def" in how.split(", ") or self._is_own(how.removeprefix("import ")) for how in ways
        )

    def _is_own(self, module: str) -> bool:
        return module.startswith(".") or module.partition(".")[0] in self._own_modules


def region_code(source: SourceFile, region: Region) -> list[ast.stmt]:
    """A span's statements, or the whole `def`."""
    found = source.function_at(region.first_line) if region.kind == "function" else None
    return [found[1]] if found else source.statements(region.first_line, region.last_line)


def local_names(source: SourceFile, line: int) -> set[str]:
    """The names that are, on that line, variables of a function or of one around it."""
    names: set[str] = set()
    for _, function in source.functions:
        if first_line(function) <= line <= last_line(function):
            names |= {*liveness.parameters(function), *liveness.names_bound(*function.body)}
            for node in liveness.in_scope(function.body):
                names -= {*node.names} if isinstance(node, ast.Global) else set()
    return names


def _running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All below `node`, but for what was done when the function was defined."""
    body = node.body if isinstance(node, FunctionNode) else [node]
    return (inner for each in body for inner in ast.walk(each))


def _calls_through(module: str, nodes: Iterable[ast.AST]) -> set[str]:
    """`linalg.norm` for `np.linalg.norm(x)`."""
    called = (ast.unparse(node.func).split(".") for node in nodes if isinstance(node, ast.Call))
    return {
        ".".join(parts)
        for top, *parts in called
        if top == module and parts and all(map(str.isidentifier, parts))
    }


def _imported_object(value: Value, how: str) -> Origin | None:
    """Such as a distribution of SciPy's, which a port knows by its type."""
    if value.kind == "object" and how.startswith("import ") and not value.items:
        return {
            "is": "library",
            "name": how.removeprefix("import "),
            "type": _type_of(value),
            "instance": True,
        }
    return None


def _key(function: Value) -> tuple[str, int, str]:
    return function.file or "", function.line or 0, function.reference or ""


def _starts_at(definition: ast.stmt | ast.expr, line: int) -> bool:
    return (
        first_line(definition) if isinstance(definition, ast.stmt) else definition.lineno
    ) == line


def _type_of(value: Value) -> str:
    return value.type_name.rpartition(".")[2]


def _is_builtin_function(name: str) -> bool:
    """Shells and `site` put their own in place of some, such as `input` and `exit`."""
    is_replaced = name in ("input", "open", "exit", "quit", "help")
    return callable(getattr(builtins, name, None)) and not is_replaced and not name.startswith("_")


def _distinct(origins: Iterable[Origin]) -> list[Origin]:
    return list({repr(origin): origin for origin in origins}.values())


def _filled(fields: Origin) -> Origin:
    return {key: value for key, value in fields.items() if value}
