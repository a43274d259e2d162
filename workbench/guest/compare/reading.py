"""What the original's own code says: the names that it uses, and the values it compares with."""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import linecache
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..capture.rebuild import nested_code
from ..facts import project_path
from ..messages.compare import Trait

MAX_THRESHOLDS = 16
# These treat some values apart from others, with no `if` to show for it.
BRANCHING_NAMES = {"abs", "absolute", "fabs", "sign", "copysign", "where", "select", "clip"}
BRANCHING_NAMES |= {"max", "min", "maximum", "minimum", "fmax", "fmin", "heaviside", "arctan2"}
BRANCHING_NAMES |= {"floor", "ceil", "trunc", "round", "rint", "mod", "fmod", "divmod", "atan2"}
# Their answer can hang on whether two values are equal.
SELECTING = re.compile(
    r"(nan|a)?(arg)?(min|max|sort|partition|median|percentile|quantile)\w*|sorted|lexsort|topk"
    r"|searchsorted|digitize|histogram\w*|bisect\w*|heap\w+|unique\w*|isin|int|astype|rank\w*|set"
)
NAN_TESTS = re.compile(
    r"nan(arg|cum)?(sum|prod|mean|std|var|min|max|median|percentile|quantile)|nan_to_num"
    r"|is(nan|finite|inf|na|null)|not(na|null)|(drop|fill)na|masked_invalid"
)
# They promise no order among equal values, unless a stable sort is asked for.
UNSTABLE_NAMES = {"argsort", "argpartition", "topk", "kneighbors", "query", "sort_values"}
PYTHON_SORTS = re.compile(r"sort(ed)?|bisect\w*|insort\w*|heap\w+|n(small|larg)est")
ACCUMULATING_NAMES = {"at", "bincount", "unique", "reduceat", "Counter"}
MAX_LISTED = 64
BRANCHING_OPERATORS = {"%", "//", "%=", "//="}


class Reading:
    """Covers the function and the user's helpers, classes and modules that it can reach."""

    def __init__(self, function: Any, scope: Mapping[str, Any], project: str) -> None:
        self.names: set[str] = set()
        self._scope = scope
        self._project = project
        self._code: dict[types.CodeType, dict[str, Any]] = {}  # with the globals that it names
        self._owners: dict[int, Any] = {}
        # A loop at the top level leaves its variables behind, but only where the original has run.
        steps = dis.get_instructions(function)
        self._left_behind = {step.argval for step in steps if step.opname == "STORE_NAME"}
        for value in (function, *scope.values()):
            self._follow(value)
        while self._follow_attributes():
            pass

    def has_branches(self) -> bool:
        """Whether values outside the captured range may take a way that the others do not."""
        steps = (step for code in self._code for step in dis.get_instructions(code))
        wraps = any(step.argrepr in BRANCHING_OPERATORS for step in steps)
        return bool(wraps or self.names & BRANCHING_NAMES or self.thresholds())

    def traits(self) -> tuple[Trait, ...]:
        nodes, constants = self._nodes(), [c for code in self._code for c in code.co_consts]
        comparisons = [node for node in nodes if isinstance(node, ast.Compare)]
        is_stable = any(word in constants for word in ("stable", "mergesort", ("stable",)))
        holds: dict[Trait, object] = {
            "compares": comparisons or self.has_branches() or self._names_any(SELECTING),
            "tests for NaN": self._names_any(NAN_TESTS)
            or any(ast.dump(one.left) == ast.dump(one.comparators[0]) for one in comparisons),
            "leaves ties open": self.names & UNSTABLE_NAMES and not is_stable,
            "sorts": self._names_any(PYTHON_SORTS),
            "rounds to even": self.names & {"rint", "round", "around"},
            "accumulates": self.names & ACCUMULATING_NAMES or any(map(_updates_elements, nodes)),
        }
        return tuple(trait for trait, evidence in holds.items() if evidence)

    def numbers(self) -> list[float]:
        """Its constants, and the numbers and short lists of numbers in its variables."""
        values = list(self._scope.values())
        for code, outer in self._code.items():
            values += [*code.co_consts, *map(outer.get, code.co_names)]
        for value in list(values):
            if isinstance(value, (list, tuple)) and len(value) <= MAX_LISTED:
                values += value
        plain = (value for value in values if type(value) is int or isinstance(value, float))
        return list(dict.fromkeys(float(value) for value in plain if abs(value) < 1e300))

    def _names_any(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, self.names))

    def _nodes(self) -> list[ast.AST]:
        """Of the lines that the code was compiled from."""
        lines: dict[str, set[int | None]] = {}
        for code in self._code:
            lines.setdefault(code.co_filename, set()).update(n for _, _, n in code.co_lines())
        nodes = []
        for file, numbers in lines.items():
            with contextlib.suppress(SyntaxError):  # edited since
                tree = ast.parse("".join(linecache.getlines(file)))
                nodes += [node for node in ast.walk(tree) if getattr(node, "lineno", -1) in numbers]
        return nodes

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
            named = (name for name in inner.co_names if name not in self._left_behind)
            outer = {n: function.__globals__[n] for n in named if n in function.__globals__}
            self._code[inner] = outer
            self.names.update(inner.co_names)
            for value in outer.values():
                self._follow(value)

    def _follow_attributes(self) -> bool:
        """Follow the methods and module members that the code names. False when none was new."""
        known = len(self._code)
        for owner in list(self._owners.values()):
            for name in self.names & vars(owner).keys():
                self._follow(vars(owner)[name])
        return len(self._code) > known


def _updates_elements(node: ast.AST) -> bool:
    """A loop that reads an element which it also writes, as `total[k] += w` does."""
    if not isinstance(node, (ast.For, ast.While)):
        return False
    inside = list(ast.walk(node))
    if any(isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Subscript) for n in inside):
        return True
    uses = {(ast.unparse(n), type(n.ctx)) for n in inside if isinstance(n, ast.Subscript)}
    return any((element, ast.Load) in uses for element, use in uses if use is ast.Store)
