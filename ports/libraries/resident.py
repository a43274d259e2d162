"""Fuse code that is already in CuPy. The compiler reads it as the NumPy code that it mirrors."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ports.facts import RegionFacts, Value
from ports.libraries.rewrite import Compiler, with_imports
from ports.port import Declined, Port
from ports.source.project import Project

# The entry's guard and its runner, for arrays that stay where they are.
RESIDENT = {"is_array": "is_device_array", "run_on_device": "run_resident"}
RUNTIME_IMPORT = f"from ports.runtime.resident import {', '.join(RESIDENT.values())}"
HOST_CALL = re.compile(rf"\b({'|'.join(RESIDENT)})(?=\()")


def generate(project: Project, facts: RegionFacts, compiler: Compiler) -> Port | None:
    """None if the region does not use CuPy."""
    if not uses_cupy(facts):
        return None
    calls = tuple(replace(call, scope=_as_numpy(call.scope)) for call in facts.calls)
    # An element of a CuPy array is an array, to which NumPy 1's rules for scalars do not apply.
    versions = facts.versions | {"numpy": "{}.{}".format(*max(facts.numpy_version, (2, 0)))}
    port = compiler(project, replace(facts, calls=calls, versions=versions))
    if port.device != "gpu":
        raise Declined(facts.region.file, facts.region.first_line, "its arrays are on the GPU")
    body = HOST_CALL.sub(lambda called: RESIDENT[called[1]], port.body)
    return replace(port, body=with_imports(body, RUNTIME_IMPORT))


def uses_cupy(facts: RegionFacts) -> bool:
    """Whether it is given CuPy's arrays, or has none but those that it makes with CuPy."""
    types = {found.type_name for call in facts.calls for found in _all_values(call.scope)}
    names_cupy = any(value.reference == "cupy" for value in facts.calls[0].scope.values())
    return "cupy.ndarray" in types or (names_cupy and "numpy.ndarray" not in types)


def _all_values(scope: dict[str, Value]) -> Iterator[Value]:
    for value in scope.values():
        yield value
        yield from _all_values(value.items)


def _as_numpy(scope: dict[str, Value]) -> dict[str, Value]:
    return {name: _mirrored(value) for name, value in scope.items()}


def _mirrored(value: Value) -> Value:
    if value.type_name == "cupy.ndarray":
        return replace(value, kind="array", type_name="numpy.ndarray")
    if value.kind == "module" and value.reference in ("cupy", "cupy.linalg", "cupy.fft"):
        return replace(value, reference=value.reference.replace("cupy", "numpy"))
    return replace(value, items=_as_numpy(value.items))
