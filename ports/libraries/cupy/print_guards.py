"""Print the guard for each input: what it was taken to be, and what the port needs of it."""

from collections.abc import Callable

from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.needs import Needs
from ports.analysis.arrays.values import (
    Array,
    Container,
    Function,
    Given,
    Instance,
    Known,
    Library,
    Many,
    Plain,
    RandomSource,
    RecordClass,
    Sparse,
    Tuple,
)
from ports.libraries.cupy.naming import Names

PLAIN_TYPES = {"b": "bool", "i": "int", "f": "float", "c": "complex", "str": "str", "none": "None"}
LINE_WIDTH = 80  # what is left of a line inside the entry's `with` block


class GuardPrinter:
    def __init__(
        self,
        names: Names,
        needs: Needs,
        function_name: Callable[[Function], str],
        class_name: Callable[[Given], str | None],
    ) -> None:
        self.names, self.needs = names, needs
        self.function_name, self.class_name = function_name, class_name

    def of(self, given: Given) -> str:
        value = given.value
        changed = ["changed=True"] * self.needs.is_changed(given)
        if (plain := plain_type(given)) is not None:
            return plain
        match value:
            case Array(_, ndim):
                dtypes = dict.fromkeys(f'"{variant.dtype}"' for variant in given.variants)
                unread = ["read=False"] * (not self.needs.is_read(given))
                return self._call(
                    "ArrayOf", *dtypes, *[f"ndim={ndim}"] * bool(ndim), *changed, *unread
                )
            case Sparse():
                return self._call("SparseMatrix")
            case RandomSource():
                return self._call("RandomState")
            case Tuple():
                items = [self.of(member) for member in given.members.values()]
                return f"({', '.join(items)}{',' * (len(items) == 1)})"
            case Container(False) if self.needs.is_only_appended_to(given):
                return self._call("AppendedList")
            case Container() | Many():
                return self._call("ItemsOf", given.type_name, self._items(given))
            case Instance():
                return self._object(given)
            case Function() | Library() | RecordClass():
                return self._function(given, value)
        return self._call("AnyData", *changed)

    def _items(self, given: Given) -> str:
        if ":" in given.members:
            return self.of(given.members[":"])
        entries = [f"{key}: {self.of(member)}" for key, member in given.members.items()]
        return _bracketed("{", entries, "}")

    def _object(self, given: Given) -> str:
        first = given.variants[0]
        name = short_name(first.reference or "") if first.kind == "class" else given.type_name
        attributes = [
            f"{attribute}={self.of(member)}"
            for attribute, member in given.members.items()
            if member.path.step == "attribute"
        ]
        return self._call(
            "ObjectOf", f'"{name}"', *filter(None, [self.class_name(given)]), *attributes
        )

    def _function(self, given: Given, value: Known) -> str:
        first = given.variants[0]
        if isinstance(value, Function):
            found = value.namespace.source.function_at(value.node.lineno)
            return self._call("NamedFunction", f'"{found and found[0]}"', self.function_name(value))
        reference = first.reference or ""
        name = reference if first.kind == "module" else short_name(reference)
        return self._call("NamedFunction", f'"{name}"')

    def _call(self, helper: str, *arguments: str) -> str:
        return _bracketed(f"{self.names.helper(helper)}(", list(arguments), ")")


def plain_type(given: Given) -> str | None:
    """The type to expect of an input that stays on the host as it is."""
    if isinstance(given.value, Plain):
        return PLAIN_TYPES.get(given.value.kind or "", "object")
    return "object" if given.variants and given.type_name == "range" else None


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    text = opening + ", ".join(items) + closing
    if len(text) <= LINE_WIDTH and "\n" not in text:
        return text
    lines = "".join(f"\n{item}," for item in items).replace("\n", "\n    ")
    return f"{opening}{lines}\n{closing}"
