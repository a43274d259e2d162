"""The user's classes and their objects, wherever one captured call shows them.

The facts describe only the first items of a list, and nothing of what they have met already on the
way. So what is known of a class is gathered from the whole scope.
"""

import ast
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ports import facts
from ports.front import layouts
from ports.front.values import Outer, Unsupported
from ports.ir import paths
from ports.ir.paths import Path
from ports.source.project import Project


class Catalogue:
    def __init__(self, project: Project, file: str, scope: Mapping[str, facts.Value]) -> None:
        self._project, self._files = project, {file}
        self._fullest: dict[tuple[str, int | None], facts.Value] = {}
        self._code: dict[tuple[str, int | None], Outer] = {}  # by name and line, with their members
        self._samples: dict[str, list[facts.Value]] = defaultdict(list)
        self._homes: dict[str, Path] = {}  # under which an object of each type is to be found
        self._families: dict[str, layouts.Family] = {}
        self.longest_list: dict[str, int] = defaultdict(int)  # that holds objects of each type
        waiting: deque[tuple[Path, facts.Value, bool]] = deque()
        waiting += ((paths.Name(name), value, False) for name, value in scope.items())
        neighbours = []
        while waiting:
            path, value, is_listed = waiting.popleft()
            self._note(path, value, is_listed)
            is_listed = is_listed or value.kind == "sequence"
            if is_listed:  # which of its items holds what may be different in another call
                waiting += ((path, item, True) for item in value.items.values())
            else:
                waiting += ((*member, False) for member in _members(path, value))
            if value.kind == "sequence":
                neighbours.append(items := list(_innermost(value)))
                for name in {item.type_name for item in items}:
                    self.longest_list[name] = max(self.longest_list[name], *value.shape or (0,))
        for samples in self._samples.values():
            for name in {name for sample in samples for name in fields_of(sample)}:
                held = (fields_of(sample).get(name) for sample in samples)
                neighbours.append([item for value in held if value for item in _innermost(value)])
        for items in neighbours:
            self._relate(items)

    def _note(self, path: Path, value: facts.Value, is_listed: bool) -> None:
        self._files |= {value.file} if value.file else set()
        if value.kind in ("function", "class") and value.items:
            self._fullest.setdefault((value.reference or "", value.line), value)
        if value.kind == "class" and value.items and not is_listed:
            self._code.setdefault((value.reference or "", None), Outer(path, value))
        elif (
            value.items
            and value.kind != "class"
            and (value.kind == "object" or value.fields or value.type_name == layouts.DICT)
        ):
            self._samples[value.type_name].append(value)
            self._homes.setdefault(value.type_name, path)
            self._families.setdefault(value.type_name, (value.type_name,))

    def _relate(self, neighbours: list[facts.Value]) -> None:
        """Objects that share a list, or take turns in a field, are numbered together."""
        names = {
            value.type_name for value in neighbours if value.kind == "object"
        } & self._families.keys()
        family = tuple(sorted({n for name in names for n in self._families.get(name, (name,))}))
        self._families |= dict.fromkeys(family, family)

    def filled(self, value: facts.Value) -> facts.Value:
        """A function or a class with its members, if the facts have them elsewhere."""
        if value.items or "<" in (value.reference or "<"):  # a closure is not like its namesakes
            return value
        fullest = self._fullest.get((value.reference or "", value.line))
        return replace(value, items=fullest.items, truncated=False) if fullest else value

    def item_layout(self, value: facts.Value) -> layouts.Layout | None:
        """For an object, a dict or a named tuple."""
        if not (samples := self._samples.get(value.type_name)):
            return None
        if "_value_" in samples[0].items:  # a member of an enum
            return layouts.Word()
        is_plain = samples[0].kind != "object" or samples[0].bases
        return layouts.Reference(self._families[value.type_name]) if is_plain else None

    def samples(self, family: layouts.Family) -> list[facts.Value]:
        return [sample for name in family for sample in self._samples[name]]

    def meet_class(self, found: Outer) -> None:
        self._code.setdefault((found.facts.reference or "", None), found)

    def class_named(self, name: str) -> Outer:
        if known := self._code.get((name, None)):
            return known
        if not self._samples.get(name):
            raise Unsupported(f"the class {name.rpartition('.')[2]} was not captured")
        sample = self._samples[name][0]
        members = {key: item for key, item in sample.items.items() if key not in sample.own}
        described = facts.Value("class", "builtins.type", reference=name, bases=sample.bases)
        described = replace(described, items=members if sample.kind == "object" else {})
        path = paths.ClassUnder(self._homes[name], name.rpartition(".")[2])
        return Outer(path, self._fullest.get((name, None), described))

    def family_of(self, name: str) -> layouts.Family:
        return self._families.get(name, (name,))

    def has_identity(self, name: str, attributes: Collection[str]) -> bool:
        """Whether a copy may fail to stand for an object that the code makes."""
        try:
            self.require_values((name,), attributes)
        except Unsupported:
            return True
        return bool(self.longest_list.get(name))

    def require_values(self, classes: layouts.Family, names: Collection[str]) -> None:
        """A copy can stand for an object, if no code ever assigns to its attributes."""
        for source in filter(None, map(self._project.get, sorted(self._files))):
            for node in _later_stores(source.tree):
                if node.attr in names or (node.attr[:2] == "__" and node.attr in str(names)):
                    raise Unsupported(
                        f"a copy cannot stand for a {classes[0].rpartition('.')[2]}, since "
                        f"{source.path}:{node.lineno} assigns to `{node.attr}`"
                    )


def _later_stores(tree: ast.AST) -> Iterator[ast.Attribute]:
    """Assignments to attributes, but for those with which an object is set up."""
    setting_up = {
        node
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and function.name == "__init__"
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    }
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and node not in setting_up
        ):
            yield node


def fields_of(value: facts.Value) -> dict[str, facts.Value]:
    """An object's attributes, with those of its class, or a dict's items under their words."""
    if value.kind == "sequence":
        return dict(zip(value.fields, value.items.values(), strict=False))
    if value.kind == "mapping":
        return {key[1:-1]: item for key, item in value.items.items() if key[0] == "'"}
    return value.items


def _innermost(value: facts.Value) -> Iterator[facts.Value]:
    if value.kind != "sequence":
        yield value
    for item in value.items.values() if value.kind == "sequence" else ():
        yield from _innermost(item)


def _members(path: Path, value: facts.Value) -> Iterator[tuple[Path, facts.Value]]:
    for name, item in value.items.items():
        if value.kind == "function":
            yield paths.OuterVariable(path, name), item
        elif value.kind == "mapping" and name[0] == "'":
            yield paths.Item(path, ast.literal_eval(name)), item
        elif item.type_name == "builtins.property" and value.kind == "object":
            yield paths.Attribute(paths.TypeOf(path), name), item
        elif value.kind in ("object", "class", "module"):
            yield paths.Attribute(path, name), item
