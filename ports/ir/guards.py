"""What the port's entry checks of the caller's values before it runs a program."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ports.ir.paths import Path
from ports.ir.program import Input, Program


@dataclass(frozen=True)
class Guard:
    path: Path
    test: Literal[
        "array",  # a plain ndarray; expects its dtype and rank
        "contiguous",
        "int",  # a Python integer that fits in 64 bits
        "builtin_type",  # expects the name of a built-in type
        "numpy_type",  # expects the name of one of NumPy's scalar types
        "type_name",  # expects the name of its class
        "sequence",  # expects that, and its length
        "none",
        "true",  # a test that is only checked
        "name",  # a function, class or module; expects its `__name__`
        "code",  # a lambda; expects the digest of its code
        "distinct",  # expects the path of another object
    ]
    expected: tuple[object, ...] = ()


def guards(program: Program) -> Iterator[Guard]:
    """The conditions under which the program means what the original does, in checking order."""
    for item in program.inputs:
        yield _of_input(item)
        if item.path in program.contiguous:
            yield Guard(item.path, "contiguous")
    objects = [
        item
        for item in program.inputs
        if item.facts.kind in ("object", "mapping")
        and not item.holder  # a generator may have two names
        and program.attributes
        and "_value_" not in item.facts.items
    ]
    for position, item in enumerate(objects):
        for other in objects[:position]:
            if other.facts.type_name == item.facts.type_name:
                yield Guard(item.path, "distinct", (other.path,))


def _of_input(item: Input) -> Guard:
    path, found = item.path, item.facts
    type_name = found.type_name.rpartition(".")[2]
    match found.kind:
        case "array":
            return Guard(path, "array", (found.dtype, len(found.shape or ())))
        case "scalar" if item.holder is None:
            return Guard(path, "true")
        case "scalar" if found.type_name == "builtins.int":
            return Guard(path, "int")
        case "scalar":
            return Guard(path, "numpy_type" if found.dtype else "builtin_type", (type_name,))
        case "sequence" if item.holder or item.extended:
            return Guard(path, "builtin_type", (type_name,))
        case "none":
            return Guard(path, "none")
        case "module":
            return Guard(path, "name", (found.reference or "",))
        case "function" if found.code:
            return Guard(path, "code", (found.code,))
        case "function" | "class":
            return Guard(path, "name", ((found.reference or "").rpartition(".")[2],))
        case "sequence" if found.shape:
            return Guard(path, "sequence", (type_name, found.shape[0]))
    return Guard(path, "type_name", (type_name,))
