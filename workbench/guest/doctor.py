"""What the user's interpreter has, found without importing any of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import re
from dataclasses import asdict
from typing import Any

from .cuda_choice import query_driver


def inventory() -> dict[str, Any]:
    """The interpreter's version, and its distributions' versions by normalised name."""
    distributions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        metadata = distribution.metadata
        if name := metadata["Name"]:
            distributions.setdefault(re.sub(r"[-_.]+", "-", name).lower(), metadata["Version"])
    return {"python_version": platform.python_version(), "distributions": distributions}


def requirements(names: list[str]) -> dict[str, list[str]]:
    return {name: importlib.metadata.requires(name) or [] for name in names}


def missing_modules(modules: list[str]) -> list[str]:
    return [name for name in modules if not importlib.util.find_spec(name.partition(".")[0])]


def driver() -> dict[str, Any]:
    return asdict(query_driver())
