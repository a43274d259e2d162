"""What CuPy has of NumPy and SciPy, from the table that tools/cupy_names.py writes."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("cupy_names.json")


@dataclass(frozen=True)
class Parameters:
    """The arguments that mean the same to CuPy's function as to the original."""

    positional: tuple[str, ...]  # ends in "*" if there may be any number
    keywords: frozenset[str]  # holds "**" if there may be any


def cupy_name(dotted: str) -> str | None:
    """CuPy's name for, say, "scipy.fft.rfft", or None if CuPy has no such thing."""
    return counterpart(dotted) if dotted in _table() else None


def cupy_parameters(dotted: str) -> Parameters | None:
    """None where CuPy does not publish a signature."""
    if (entry := _table().get(dotted)) is None:
        return None
    positional, _, others = entry.partition(";")
    return Parameters(tuple(positional.split()), frozenset(f"{positional} {others}".split()))


def argument_obstacle(dotted: str, positional: int, keywords: list[str]) -> str | None:
    """Why CuPy's function does not take so many positional arguments, or those keywords."""
    accepted = cupy_parameters(dotted)
    if accepted is None:
        return None
    if "*" not in accepted.positional and positional > len(accepted.positional):
        return "CuPy's takes other positional arguments"
    missing = [name for name in keywords if name not in accepted.keywords]
    if missing and "**" not in accepted.keywords:
        return f"CuPy's has no `{missing[0]}`"
    return None


def counterpart(dotted: str) -> str:
    """Where CuPy would keep a NumPy or SciPy name."""
    package, dot, rest = dotted.partition(".")
    return {"numpy": "cupy", "scipy": "cupyx.scipy"}[package] + dot + rest


@cache
def _table() -> dict[str, str | None]:
    return json.loads(TABLE.read_text())["names"]
