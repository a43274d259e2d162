"""Regenerate cupy_names.json from CuPy: `python -m tools.cupy_names`.

It needs SciPy and CuPy's CUDA libraries (`cupy-cuda13x[ctk]`), but no GPU.
"""

import importlib
import inspect
import json
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ports.ops.cupy_names import TABLE, counterpart

MODULES = """
    numpy numpy.fft numpy.linalg numpy.lib.stride_tricks scipy.fft scipy.fftpack scipy.interpolate
    scipy.linalg scipy.ndimage scipy.signal scipy.signal.windows scipy.sparse scipy.sparse.csgraph
    scipy.sparse.linalg scipy.spatial scipy.spatial.distance scipy.special scipy.stats
""".split()  # noqa: SIM905
CLASSES = ("numpy.ndarray", "numpy.ufunc", "scipy.sparse.csr_matrix")


def shared_names(dotted: str, original: Any, ported: Any) -> Iterator[tuple[str, str | None]]:
    for name in dir(original):
        if not name.startswith("_") and hasattr(ported, name):
            theirs, ours = getattr(original, name), getattr(ported, name)
            # What CuPy merely re-exports, such as dtypes and constants, is no GPU code.
            if ours is not theirs and not inspect.ismodule(theirs):
                yield f"{dotted}.{name}", shared_parameters(theirs, ours)


def shared_parameters(original: Any, ported: Any) -> str | None:
    """The positional parameters that line up, a semicolon, then CuPy's other keywords."""
    if hasattr(ported, "nin") and isinstance(ported.nin, int):
        inputs = [f"x{index + 1}" for index in range(ported.nin)]
        return " ".join([*inputs, *["out"] * ported.nout]) + ";casting dtype"
    try:
        theirs, ours = (_parameters(function) for function in (original, ported))
    except (TypeError, ValueError):
        return None
    pairs = zip(_positional(theirs), _positional(ours), strict=False)
    lined_up = [pair[1] for pair in takewhile(lambda pair: _same_role(*pair), pairs)]
    positional = ["*" if item.kind is item.VAR_POSITIONAL else item.name for item in lined_up]
    others = [
        "**" if item.kind is item.VAR_KEYWORD else item.name
        for item in ours
        if item not in lined_up and item.kind is not item.VAR_POSITIONAL
    ]
    return " ".join(positional) + ";" + " ".join(others)


def _parameters(function: Any) -> list[inspect.Parameter]:
    return [item for item in inspect.signature(function).parameters.values() if item.name != "self"]


def _positional(parameters: list[inspect.Parameter]) -> list[inspect.Parameter]:
    return [item for item in parameters if item.kind <= item.VAR_POSITIONAL]


def _same_role(theirs: inspect.Parameter, ours: inspect.Parameter) -> bool:
    """Required parameters are often just named differently; optional ones must match."""
    return theirs.name == ours.name or theirs.empty in (theirs.default, ours.default)


def _load(dotted: str) -> Any:
    if dotted in CLASSES or dotted in map(counterpart, CLASSES):
        module, _, name = dotted.rpartition(".")
        return getattr(importlib.import_module(module), name)
    return importlib.import_module(dotted)


def main() -> None:
    names: dict[str, str | None] = {}
    for dotted in (*MODULES, *CLASSES):
        names.update(shared_names(dotted, _load(dotted), _load(counterpart(dotted))))
    versions = {name: _load(name).__version__ for name in ("cupy", "numpy", "scipy")}
    TABLE.write_text(json.dumps({"versions": versions, "names": names}, indent=0) + "\n")


if __name__ == "__main__":
    main()
