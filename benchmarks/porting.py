"""Ports one of a benchmark's own functions, with no profile and no check."""

import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ports import registry
from ports.bundle import standalone
from ports.facts import Call, RegionFacts, Value
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.guest.facts import describe_scope, outer_values


def ported(original: Any, target: str, given: tuple[Any, ...], path: Path) -> Callable[..., Any]:
    own = Path(original.__code__.co_filename)
    project, outer = Project({own.name: own.read_text()}.get), outer_values(original)
    region = region_at(project, own.name, original.__code__.co_firstlineno)
    arguments = inspect.signature(original).bind(*given).arguments
    scope = describe_scope(outer | arguments, str(own.parent))
    call = Call(msgspec.convert(scope, dict[str, Value]))
    port = registry.generate(target, project, RegionFacts(region, (call,), 1, True))
    path.write_text(standalone(port.body))
    sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    entry = getattr(importlib.import_module(path.stem), port.entry)
    return lambda *args: entry(*args, *(outer[name] for name in port.arguments[len(args) :]))
