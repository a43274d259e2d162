"""What a call leaves behind, as plain values by their paths, and where two such differ."""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

Outcome = dict[str, Any]


def leaves(value: Any, path: str, seen: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    if id(value) in seen or isinstance(value, type | ModuleType):
        return
    yield f"the type of {path}", type(value).__name__
    if hasattr(value, "detach"):  # a tensor
        value = value.detach().cpu().numpy()
    elif hasattr(value, "tocsr"):
        rows = value.tocsr().sorted_indices()
        value = [rows.shape, rows.data, rows.indices, rows.indptr]
    elif hasattr(value, "columns") and hasattr(value, "iloc"):
        value = dict(value.items())
    elif hasattr(value, "to_numpy") and hasattr(value, "index"):
        value = [value.to_numpy(), np.asarray(value.index)]
    elif isinstance(value, np.random.Generator):
        value = value.bit_generator.state
    elif hasattr(value, "getstate") or isinstance(value, np.random.RandomState):
        value = (getattr(value, "getstate", None) or value.get_state)()
    if isinstance(value, np.ndarray) and (value.dtype.hasobject or value.dtype.names):
        value = value.tolist()
    if isinstance(value, np.ndarray | np.generic | float | complex):
        yield path, np.array(value)
    elif isinstance(value, int | str | bytes | None):
        yield path, value
    for step, item in _parts(value):
        yield from leaves(item, path + step, (*seen, id(value)))


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, set | frozenset):
        yield "", sorted(map(repr, value))
    elif isinstance(value, list | tuple) or type(value).__name__ == "deque":
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif not callable(value) or not hasattr(value, "__name__"):
        slots = (name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ()))
        names = [*getattr(value, "__dict__", ()), *slots]
        is_drawing = type(value).__module__.partition(".")[0] in ("matplotlib", "tqdm")
        yield from ((f".{n}", getattr(value, n, None)) for n in names if not is_drawing)


def differences(one: Outcome, other: Outcome, rtol: float, atol: float) -> dict[str, str]:
    """Floats may differ by `rtol` of their size plus the median size, and by `atol`."""
    found = {}
    for path in {**one, **other}:
        a, b = one.get(path, "nothing"), other.get(path, "nothing")
        are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
        if not are_arrays:
            if type(a) is not type(b) or a != b:
                found[path] = f"{a!r:.60} against {b!r:.60}"
        elif (a.dtype, a.shape) != (b.dtype, b.shape):
            found[path] = f"{a.dtype}{list(a.shape)} against {b.dtype}{list(b.shape)}"
        elif (wrong := np.atleast_1d(_unlike(a, b, rtol, atol))).any():
            first = np.atleast_1d(a)[wrong][0], np.atleast_1d(b)[wrong][0]
            found[path] = f"{wrong.sum()} of {a.size} differ, first {first[0]} against {first[1]}"
    return found


def _unlike(a: Any, b: Any, rtol: float, atol: float) -> Any:
    if a.dtype.kind not in "fc":
        return (a != b) & ((a == a) | (b == b))  # NaT is like itself
    sizes = np.abs(a[np.isfinite(a)])
    typical = float(np.median(sizes)) if sizes.size else 0.0
    return ~np.isclose(b, a, rtol, atol + rtol * typical, equal_nan=True)
