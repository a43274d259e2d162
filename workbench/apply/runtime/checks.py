"""Whether a port may take a call: its source is unchanged, and no warning is to be raised."""

import functools
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from ports.source.digests import definitions_at, digest, file_digest
from workbench.apply.runtime.identity import (
    Saved,
    Scope,
    Unlike,
    any_passes,
    once_each,
    own_packages,
)
from workbench.apply.runtime.running import Origin, region_change, source_in, source_of

_CURRENT_FILTERS = getattr(warnings, "_get_filters", None)  # from Python 3.14, by context
_QUIET = {"ignore", "warn"}
_ABOUT_DATA = (
    RuntimeWarning,
    UserWarning,
)  # what numeric libraries say of an overflow and its like


class Checks:
    def __init__(self, port: str, origin: Origin, saved: Saved) -> None:
        self._port, self._origin, self._saved = port, origin, saved
        installed = (file.split("/")[1] for file in saved if file.startswith("site-packages/"))
        own_packages.update(name.removesuffix(".py") for name in installed)
        self._check_names = _name_check(origin["calls"], saved)
        self._parts = {
            name: _name_check(calls, saved) for name, calls in origin.get("parts", {}).items()
        }
        self._region_change = once_each(self._examine)
        self._filters: list[Any] | None = None

    def obstacle(
        self, code: CodeType, own: Mapping[str, Any], outer: Mapping[str, Any]
    ) -> Unlike | None:
        return self._first_obstacle(self._check_region, code, own, outer)

    def obstacle_to(
        self, part: str, own: Mapping[str, Any], outer: Mapping[str, Any]
    ) -> Unlike | None:
        """Host code may have made or replaced anything since the region began."""
        return self._first_obstacle(self._parts[part], own, outer)

    def _check_region(
        self, code: CodeType, own: Mapping[str, Any], outer: Mapping[str, Any]
    ) -> None:
        if change := self._region_change(code):
            raise Unlike(change, True)
        self._check_names(own, outer)

    def _first_obstacle(self, check: Callable[..., None], *arguments: Any) -> Unlike | None:
        try:
            check(*arguments)
        except Unlike as unlike:
            return unlike.with_traceback(None)
        except Exception as error:  # such as from an object that answers oddly
            return Unlike(f"its source could not be checked ({type(error).__name__}: {error})")
        return self._wants_errors()

    def _examine(self, code: CodeType) -> str | None:
        origin = self._origin
        if (source := source_of(code, self._saved.values())) is None:
            return f"the source of {origin['title']} is not as it is running"
        holder: list[Any] = [*definitions_at(source.tree, code.co_name, code.co_firstlineno)] or [
            source.tree
        ]
        here = [s for s in source.sites if s.port == self._port and source.holder_of(s) in holder]
        changes = [region_change(source, site, origin) for site in here]
        is_attached = "in package" in origin and digest(*holder) == origin["digest"]
        changes += [] if here or is_attached else [f"{origin['title']} has changed"]
        changes += [
            f"`{name}` is now a local variable"
            for name in code.co_freevars
            if name in origin["outer"]
        ]
        for file, expected in origin.get("whole files", {}).items():
            text = importlib.util.decode_source(self._saved.get(file, b""))
            if file_digest(source_in(text).tree) != expected:
                changes.append(f"{file} has changed")
        return next(filter(None, changes), None)

    def _wants_errors(self) -> Unlike | None:
        """A port goes on where NumPy would warn, so it cannot raise, call back or log there."""
        geterr = getattr(sys.modules.get("numpy"), "geterr", None)
        if geterr and not _QUIET.issuperset(geterr().values()):
            return Unlike("NumPy is set to act on float errors")
        filters = _CURRENT_FILTERS() if _CURRENT_FILTERS else warnings.filters
        if filters != self._filters:
            if any(_raises(filters, category) for category in _ABOUT_DATA):
                return Unlike("warnings are errors")
            self._filters = list(filters)
        return None


def _name_check(calls: Sequence[Origin], saved: Saved) -> Callable[..., None]:
    scopes = [Scope(each, saved).check_names for each in calls]
    return functools.partial(any_passes, scopes) if scopes[1:] else scopes[0]


def _raises(filters: Any, category: type[Warning]) -> bool:
    for action, message, kind, module, line in filters:
        if action == "error" and (issubclass(category, kind) or issubclass(kind, category)):
            return True
        if issubclass(category, kind) and not (message or module or line):
            return False
    return False
