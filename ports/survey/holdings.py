"""A guess at what each name holds, before any capture: a number, an array, a frame ..."""

import ast
import copy
import functools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Self

from ports.analysis.source import FunctionNode, Project, SourceFile
from ports.facts import Value
from ports.survey.counts import FEW, is_tiny_array
from ports.survey.steps import Step, called_name, find_helper
from ports.survey.vocabulary import (
    ARRAY_METHODS,
    ARRAY_PACKAGES,
    CONTAINER_CALLS,
    ELEMENTWISE,
    FRAMEWORKS,
    PANDAS_METHODS,
    REDUCTIONS,
    TABLE_LOOKUPS,
    Work,
    package_work,
)

# A value is named for the work that operating on it would be: LOOPS for one number, ARRAYS for an
# array, OBJECTS for a dict or set, or its framework. None is a constant, or unknown.
Holding = Work | None
TINY = Work.RECURRENCE  # an array of a few numbers, such as the state of an ODE

PASSES = 3  # enough for a value to go from a caller through a helper and back
RESULT = "return"
NUMBER_CALLS = ("math.", "cmath.", "random.", "builtins.range", "builtins.float", "builtins.int")
ONE_DRAW = {"random": 0, "rand": 0, "randn": 0, "standard_normal": 0, "exponential": 1}
ONE_DRAW |= dict.fromkeys(("uniform", "normal", "randint", "integers"), 2)


class Holdings:
    """One guess for each name in each function. Attributes are told apart by name alone."""

    def __init__(self, project: Project, steps: list[Step]) -> None:
        self._project = project
        self._held: dict[tuple[SourceFile, FunctionNode | None, str], Work] = {}
        # An operand that stays unknown is taken to be an array, but only once all else is learnt.
        for self._unknown in [None] * PASSES + [Work.ARRAYS]:
            for step in steps:
                self._learn_from(step)

    def with_captured(self, step: Step, captured: Iterable[tuple[str, Work]]) -> Self:
        """These guesses, corrected by what a capture saw in the function of `step`."""
        corrected = copy.copy(self)
        corrected._held = self._held | {
            (step.source, step.function, name): holding for name, holding in captured
        }
        return corrected

    def of(self, step: Step, node: ast.AST) -> Holding:
        match node:
            case ast.Name(id=name):
                return self._named(step, name)
            case ast.Attribute(attr="shape" | "size" | "ndim"):
                return None
            case ast.Attribute(value=owner, attr=name):
                held = self.of(step, owner)
                if held is Work.PANDAS and name == "values":
                    return Work.ARRAYS
                return self._held.get((step.source, None, f".{name}"), held)
            case ast.Subscript():
                return self._item(step, node)
            case ast.Call():
                return self._result(step, node)
            case ast.Dict() | ast.Set() | ast.DictComp() | ast.SetComp():
                return Work.OBJECTS
            case ast.BinOp(op=ast.MatMult()):
                return self._of_array_operands(step, [node.left, node.right])
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.IfExp() | ast.Tuple():
                return strongest(self._of_children(step, node))
        return None

    def _of_children(self, step: Step, node: ast.AST) -> list[Holding]:
        return [self.of(step, child) for child in ast.iter_child_nodes(node)]

    def _of_array_operands(self, step: Step, operands: list[ast.expr]) -> Holding:
        """What a whole-array operation gives: an array, which is tiny if its operands are."""
        held = [self.of(step, node) for node in operands if not isinstance(node, ast.Constant)]
        known = strongest(holding or self._unknown for holding in held)
        return Work.ARRAYS if known in (Work.LOOPS, Work.OBJECTS) or not held else known

    def _named(self, step: Step, name: str) -> Holding:
        local = self._held.get((step.source, step.function, name))
        if local or _is_parameter(step, name):
            return local
        return self._held.get((step.source, None, name))

    def _item(self, step: Step, node: ast.Subscript) -> Holding:
        owner = self.of(step, node.value)
        if owner in FRAMEWORKS or owner is TINY:
            return owner
        if owner is Work.OBJECTS:
            return None
        sliced = any(isinstance(part, ast.Slice) for part in ast.walk(node.slice))
        if sliced and (owner is Work.ARRAYS or uses_numpy(step.source)):
            return Work.ARRAYS
        index = self.of(step, node.slice)
        return index if index in (Work.ARRAYS, Work.LOOPS) else None

    def _result(self, step: Step, call: ast.Call) -> Holding:
        if helper := find_helper(self._project, step.source, call.func):
            return self._held.get((*helper, RESULT))
        dotted = step.source.dotted_name(call.func) or ""
        name, package = called_name(call), dotted.partition(".")[0]
        arguments = strongest(self.of(step, argument) for argument in call.args)
        if (framework := package_work(package)) in FRAMEWORKS:
            return framework
        if dotted in CONTAINER_CALLS:
            return Work.OBJECTS
        if dotted.startswith(NUMBER_CALLS) or name == "item" or draws_one_number(call):
            return Work.LOOPS
        if package == "builtins":
            return None if name == "len" else arguments
        if name in PANDAS_METHODS and "pandas" in imported_packages(step.source):
            return Work.PANDAS
        owner = None if dotted else self.of(step, call.func)
        if owner in FRAMEWORKS:
            return Work.ARRAYS if name in ("to_numpy", "numpy") else owner
        if package in ARRAY_PACKAGES and name in ELEMENTWISE:
            return arguments
        if name in TABLE_LOOKUPS and call.args and self.of(step, call.args[0]) is Work.LOOPS:
            return Work.LOOPS
        if is_tiny_array(step.source, call):
            items = getattr(call.args[0], "elts", [])
            return strongest([TINY, *(self.of(step, item) for item in items)])
        if package in ARRAY_PACKAGES or owner in (Work.ARRAYS, TINY) or name in ARRAY_METHODS:
            operands = [*call.args, *([] if dotted else [call.func])]
            if name in REDUCTIONS and not call.keywords and len(operands) == 1:
                return Work.LOOPS
            return self._of_array_operands(step, operands)
        return None

    def _learn_from(self, step: Step) -> None:
        match step.statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(step, target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(step, target, value)
            case ast.AugAssign(target=ast.Name() as target, value=value):
                self._assign(step, target, value)
            case ast.Return(value=ast.expr() as value):
                self._bind((step.source, step.function, RESULT), self.of(step, value))
        for node in (step.statement, *step.nodes):
            if isinstance(node, ast.For | ast.comprehension):
                whole = self.of(step, node.iter)
                self._bind_target(step, node.target, whole if whole in FRAMEWORKS else Work.LOOPS)
            elif isinstance(node, ast.Call):
                self._pass_arguments(step, node)

    def _assign(self, step: Step, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for one_target, one_value in zip(target.elts, value.elts, strict=False):
                self._assign(step, one_target, one_value)
            return
        is_counter = isinstance(value, ast.Constant) and type(value.value) in (int, float, complex)
        is_counter = (
            is_counter and _store_counts(step.function or step.source.tree)[ast.unparse(target)] > 1
        )
        self._bind_target(step, target, Work.LOOPS if is_counter else self.of(step, value))

    def _bind_target(self, step: Step, target: ast.expr, holding: Holding) -> None:
        match target:
            case ast.Name(id=name) if holding is not TINY or not _is_parameter(step, name):
                self._bind((step.source, step.function, name), holding)
            case ast.Attribute(attr=name):
                self._bind((step.source, None, f".{name}"), holding)
            case ast.Tuple(elts=targets):
                for one in targets:
                    self._bind_target(step, one, holding)

    def _pass_arguments(self, step: Step, call: ast.Call) -> None:
        for argument in call.args[:1] if self.of(step, call.func) is Work.PANDAS else ():
            if (applied := find_helper(self._project, step.source, argument)) and applied[
                1
            ].args.args:
                self._bind((*applied, applied[1].args.args[0].arg), Work.PANDAS)
        if helper := find_helper(self._project, step.source, call.func):
            names = [arg.arg for arg in helper[1].args.args if arg.arg not in ("self", "cls")]
            keywords = [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
            for name, argument in [*zip(names, call.args, strict=False), *keywords]:
                self._bind((*helper, name), self.of(step, argument))

    def _bind(self, key: tuple[SourceFile, FunctionNode | None, str], holding: Holding) -> None:
        if merged := strongest([holding, self._held.get(key)]):
            self._held[key] = merged


@functools.lru_cache(maxsize=1024)
def _store_counts(scope: ast.AST) -> Counter[str]:
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    return Counter(name.id for name in names if isinstance(name.ctx, ast.Store))


def _is_parameter(step: Step, name: str) -> bool:
    return step.function is not None and any(arg.arg == name for arg in step.function.args.args)


def strongest(holdings: Iterable[Holding]) -> Holding:
    """What an operation on all of these gives: a frame times an array is a frame, and so on."""
    found = set(holdings)
    order = (*FRAMEWORKS, Work.ARRAYS, Work.OBJECTS, TINY, Work.LOOPS)
    return next((work for work in order if work in found), None)


def draws_one_number(call: ast.Call) -> bool:
    """Whether this asks a random generator for a single number, as `rng.normal(0, 1)` does."""
    sized = any(keyword.arg == "size" for keyword in call.keywords)
    return not sized and len(call.args) <= ONE_DRAW.get(called_name(call), -1)


def imported_packages(source: SourceFile) -> set[str]:
    return {dotted.partition(".")[0] for dotted in source.imports.values()}


def uses_numpy(source: SourceFile) -> bool:
    return not ARRAY_PACKAGES.isdisjoint(imported_packages(source))


def captured_holding(value: Value) -> Holding:
    if value.kind in ("tensor", "frame", "series"):
        return package_work(value.type_name.partition(".")[0])
    if value.kind == "array" and math.prod(value.shape or ()) < FEW:
        return TINY
    kinds = {"array": Work.ARRAYS, "sparse": Work.ARRAYS, "mapping": Work.OBJECTS}
    return kinds.get(value.kind)
