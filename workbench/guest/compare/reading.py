"""What the original's own code says: the names that it uses, and the values it compares with."""

from __future__ import annotations

import dis
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..capture.rebuild import nested_code
from ..facts import project_path

MAX_THRESHOLDS = 16
# These treat some values apart from others, with no `if` to show for it.
BRANCHING_NAMES = {"abs", "absolute", "fabs", "sign", "copysign", "where", "select", "clip"}
BRANCHING_NAMES |= {"max", "min", "maximum", "minimum", "fmax", "fmin", "heaviside", "arctan2"}
BRANCHING_NAMES |= {"floor", "ceil", "trunc", "round", "rint", "mod", "fmod", "divmod", "atan2"}
GAP_HANDLERS = re.compile("nan(sum|mean|std|var|min|max|median|percentile|quantile)|(drop|fill)na")
BRANCHING_OPERATORS = {"%", "//", "%=", "//="}


class Reading:
    """Covers the function and the user's helpers, classes and modules that it can reach."""

    def __init__(self, function: Any, scope: Mapping[str, Any], project: str) -> None:
        self.names: set[str] = set()
        self._scope = scope
        self._project = project
        self._code: dict[types.CodeType, dict[str, Any]] = {}  # with its globals
        self._owners: dict[int, Any] = {}
        for value in (function, *scope.values()):
            self._follow(value)
        while self._follow_attributes():
            pass

    def has_branches(self) -> bool:
        """Whether values outside the captured range may take a way that the others do not."""
        steps = (step for code in self._code for step in dis.get_instructions(code))
        wraps = any(step.argrepr in BRANCHING_OPERATORS for step in steps)
        return bool(wraps or self.names & BRANCHING_NAMES or self.thresholds())

    def expects_gaps(self) -> bool:
        """Whether it calls something that is there only to deal with NaN."""
        return any(GAP_HANDLERS.fullmatch(name) for name in self.names)

    def thresholds(self) -> list[float]:
        """Numbers that stand on the right of a comparison."""
        found = (
            float(value)
            for code, outer in self._code.items()
            for value in self._compared_with(code, outer)
            if isinstance(value, (int, float))
            and not isinstance(value, bool)
            and abs(value) < 1e300
        )
        return list(dict.fromkeys(found))[:MAX_THRESHOLDS]

    def _compared_with(self, code: types.CodeType, outer: dict[str, Any]) -> Iterator[object]:
        steps = list(dis.get_instructions(code))
        for earlier, step, following in zip(steps, steps[1:], steps[2:], strict=False):
            if following.opname != "COMPARE_OP":
                continue
            if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                yield step.argval
                continue
            if step.opname == "LOAD_ATTR":
                owner = self._value_of(earlier, outer)
                value = getattr(owner, "__dict__", {}).get(step.argval)
            else:
                value = self._value_of(step, outer)
            if isinstance(value, float):  # a variable that holds an int is a size
                yield value

    def _value_of(self, step: dis.Instruction, outer: dict[str, Any]) -> object:
        name = step.argval[-1] if isinstance(step.argval, tuple) and step.argval else step.argval
        if not step.opname.startswith("LOAD_") or not isinstance(name, str):
            return None
        return self._scope.get(name, outer.get(name))

    def _follow(self, value: Any) -> None:
        if isinstance(value, (staticmethod, classmethod, types.MethodType)):
            value = value.__func__
        if inspect.isroutine(value) or isinstance(value, type):
            self.names.add(getattr(value, "__name__", ""))
        plain = inspect.unwrap(value) if callable(value) else value
        if isinstance(plain, types.FunctionType):
            self._read(plain)
        elif isinstance(value, types.ModuleType):
            if project_path(vars(value).get("__file__"), self._project):
                self._owners[id(value)] = value
        else:
            owners = value.__mro__ if isinstance(value, type) else type(value).__mro__
            self._owners.update({id(owner): owner for owner in owners})

    def _read(self, function: types.FunctionType) -> None:
        code = function.__code__
        if code in self._code or not project_path(code.co_filename, self._project):
            return
        for inner in nested_code(code):
            self._code[inner] = function.__globals__
            self.names.update(inner.co_names)
            for name in inner.co_names:
                if name in function.__globals__:
                    self._follow(function.__globals__[name])

    def _follow_attributes(self) -> bool:
        """Follow the methods and module members that the code names. False when none was new."""
        known = len(self._code)
        for owner in list(self._owners.values()):
            for name in self.names & vars(owner).keys():
                self._follow(vars(owner)[name])
        return len(self._code) > known
