"""What the user's interpreter has, found without importing any of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import re

from .cuda_choice import query_driver
from .messages import doctor as messages


@messages.inventory.handler
def inventory() -> messages.Inventory:
    distributions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        metadata = distribution.metadata
        if name := metadata["Name"]:
            distributions.setdefault(re.sub(r"[-_.]+", "-", name).lower(), metadata["Version"])
    return messages.Inventory(platform.python_version(), distributions)


@messages.requirements.handler
def requirements(names: list[str]) -> dict[str, list[str]]:
    return {name: importlib.metadata.requires(name) or [] for name in names}


@messages.missing_modules.handler
def missing_modules(modules: list[str]) -> list[str]:
    return [name for name in modules if not importlib.util.find_spec(name.partition(".")[0])]


@messages.driver.handler
def driver() -> messages.Driver:
    return query_driver()
