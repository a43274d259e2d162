"""Ports one of a benchmark's own functions, with no profile and no check."""

import importlib
import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from ports import registry
from ports.bundle import standalone
from ports.facts import Call, RegionFacts, Value
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.guest.facts import describe_scope, outer_values


@dataclass(frozen=True)
class Ported:
    module: ModuleType
    entry: str
    arguments: Sequence[str]
    outer: dict[str, Any]  # the values of those that are not the function's own

    def __call__(self, *args: Any) -> Any:
        others = (self.outer[name] for name in self.arguments[len(args) :])
        return getattr(self.module, self.entry)(*args, *others)


def ported(original: Any, target: str, given: tuple[Any, ...], path: Path) -> Ported:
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
    return Ported(importlib.import_module(path.stem), port.entry, port.arguments, outer)
