"""Code that is already in CuPy. The compiler reads it as the NumPy code that it mirrors."""

from dataclasses import replace

from ports.facts import RegionFacts, Value


def as_numpy(facts: RegionFacts) -> RegionFacts:
    calls = tuple(replace(call, scope=_as_numpy(call.scope)) for call in facts.calls)
    # An element of a CuPy array is an array, to which NumPy 1's rules for scalars do not apply.
    versions = facts.versions | {"numpy": "{}.{}".format(*max(facts.numpy_version, (2, 0)))}
    return replace(facts, calls=calls, versions=versions)


def uses_cupy(facts: RegionFacts) -> bool:
    """Whether it is given CuPy's arrays, or has none but those that it makes with CuPy."""
    types = {value.type_name for value in facts.values}
    names_cupy = any(value.reference == "cupy" for value in facts.calls[0].scope.values())
    return "cupy.ndarray" in types or (names_cupy and "numpy.ndarray" not in types)


def _as_numpy(scope: dict[str, Value]) -> dict[str, Value]:
    return {name: _mirrored(value) for name, value in scope.items()}


def _mirrored(value: Value) -> Value:
    if value.type_name == "cupy.ndarray":
        return replace(value, kind="array", type_name="numpy.ndarray")
    if value.kind == "module" and value.reference in ("cupy", "cupy.linalg", "cupy.fft"):
        return replace(value, reference=value.reference.replace("cupy", "numpy"))
    return replace(value, items=_as_numpy(value.items))
