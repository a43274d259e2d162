"""A guess at the type of each name, before any capture: a number, an array, a frame ..."""

import ast
import copy
import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Self

from ports.advise.survey.counts import FEW, is_tiny_array
from ports.advise.survey.steps import Step, called_name, find_helper
from ports.advise.survey.vocabulary import (
    ARRAY_PACKAGES,
    CONTAINER_CALLS,
    FRAMEWORKS,
    PANDAS_METHODS,
    Work,
    is_array_method,
    is_kind,
    package_work,
)
from ports.facts import Value
from ports.ops.row import Kind
from ports.source.project import FunctionNode, Project, SourceFile


class Type(Enum):
    """Strongest first: an array times a number is an array."""

    ARRAY = auto()
    CONTAINER = auto()  # a dict or a set
    TINY_ARRAY = auto()  # a few numbers, such as the state of an ODE
    NUMBER = auto()


# A framework's own objects are named by its work. None is a constant, or unknown.
Guess = Type | Work | None

PASSES = 3  # enough for a value to go from a caller through a helper and back
RESULT = "return"
NUMBER_CALLS = ("math.", "cmath.", "random.", "builtins.range", "builtins.float", "builtins.int")
MODEL_MAKERS = ("clone", "_pipeline", "_transformer", "_union")  # sklearn's others give arrays
ONE_DRAW = dict.fromkeys(("random", "rand", "randn", "random_sample", "standard_normal"), 0)
ONE_DRAW |= dict.fromkeys(("choice", "exponential", "geometric", "poisson"), 1)
ONE_DRAW |= dict.fromkeys(("uniform", "normal", "randint", "integers", "binomial", "lognormal"), 2)


class TypeGuesses:
    """One guess for each name in each function. Attributes are told apart by name alone."""

    def __init__(self, project: Project, steps: list[Step]) -> None:
        self._project = project
        self._guesses: dict[tuple[SourceFile, FunctionNode | None, str], Guess] = {}
        self._learn(steps)

    def for_region(self, steps: list[Step], captured: Iterable[tuple[str, Guess]]) -> Self:
        """These guesses, corrected by a capture and carried into helpers in other files."""
        region, own = copy.copy(self), steps[0]
        seen = {(own.source, own.function, name): guess for name, guess in captured}
        if Type.TINY_ARRAY in seen.values():  # all that was inferred from these may be too large
            stale = {(step.source, step.function) for step in steps if step.function}
            region._guesses = {k: v for k, v in self._guesses.items() if k[:2] not in stale} | seen
            region._learn(steps)
        else:
            region._guesses = self._guesses | seen
            region._learn([step for step in steps if step.source is not own.source])
        return region

    def _learn(self, steps: list[Step]) -> None:
        # An operand that stays unknown is taken to be an array, but only once all else is learnt.
        for assumed in (None, Type.ARRAY):
            self._unknown = assumed
            for _ in range(PASSES):
                before = dict(self._guesses)
                for step in steps:
                    self._learn_from(step)
                if self._guesses == before:
                    break

    def of(self, step: Step, node: ast.AST) -> Guess:
        match node:
            case ast.Name(id=name):
                return self._named(step, name)
            case ast.Attribute(attr="shape" | "size" | "ndim"):
                return None
            case ast.Attribute(value=owner, attr=name):
                guessed = self.of(step, owner)
                is_fitted = guessed is Work.SKLEARN and name.endswith("s_")  # labels_, centers_
                if is_fitted or (guessed in (Work.PANDAS, Work.XARRAY) and name == "values"):
                    return Type.ARRAY
                return self._guesses.get((step.source, None, f".{name}"), guessed)
            case ast.Subscript():
                return self._item(step, node)
            case ast.Call():
                return self._result(step, node)
            case ast.Dict() | ast.Set() | ast.DictComp() | ast.SetComp():
                return Type.CONTAINER
            case ast.BinOp(op=ast.MatMult()):
                return self._of_array_operands(step, [node.left, node.right])
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.IfExp() | ast.Tuple():
                return strongest(self.of(step, operand) for operand in _operands(node))
        return None

    def _of_array_operands(self, step: Step, operands: list[ast.expr]) -> Guess:
        """What a whole-array operation gives: an array, which is tiny if its operands are."""
        guessed = [self.of(step, node) for node in operands if not isinstance(node, ast.Constant)]
        known = strongest(guess or self._unknown for guess in guessed)
        return Type.ARRAY if known in (Type.NUMBER, Type.CONTAINER) or not guessed else known

    def _named(self, step: Step, name: str) -> Guess:
        local = self._guesses.get((step.source, step.function, name))
        if local or is_parameter(step, name):
            return local
        return self._guesses.get((step.source, None, name))

    def _item(self, step: Step, node: ast.Subscript) -> Guess:
        owner = self.of(step, node.value)
        if owner in FRAMEWORKS or owner is Type.TINY_ARRAY:
            return owner
        if owner is Type.CONTAINER:
            return None
        sliced = any(isinstance(part, ast.Slice) for part in ast.walk(node.slice))
        if sliced and (owner is Type.ARRAY or uses_numpy(step.source)):
            return Type.ARRAY
        index = self.of(step, node.slice)
        return index if index in (Type.ARRAY, Type.NUMBER) else None

    def _result(self, step: Step, call: ast.Call) -> Guess:
        if helper := find_helper(self._project, step.source, call.func):
            return self._guesses.get((*helper, RESULT))
        dotted = step.source.dotted_name(call.func) or ""
        name, package = called_name(call), dotted.partition(".")[0]
        arguments = strongest(self.of(step, argument) for argument in call.args)
        if (framework := package_work(package)) in FRAMEWORKS:
            makes_model = name[0].isupper() or name.endswith(MODEL_MAKERS)
            return Type.ARRAY if framework is Work.SKLEARN and not makes_model else framework
        if dotted in CONTAINER_CALLS:
            return Type.CONTAINER
        if dotted.startswith(NUMBER_CALLS) or name == "item" or draws_one_number(call):
            return Type.NUMBER
        if package == "builtins":
            return None if name == "len" else arguments
        if name in PANDAS_METHODS and "pandas" in imported_packages(step.source):
            return Work.PANDAS
        owner = None if dotted else self.of(step, call.func)
        if owner in FRAMEWORKS:
            is_answer = owner is Work.SKLEARN and name not in ("fit", "partial_fit", "set_params")
            return Type.ARRAY if is_answer or name in ("to_numpy", "numpy") else owner
        if package in ARRAY_PACKAGES and is_kind(name, Kind.ELEMENTWISE):
            return arguments
        if (
            package in ARRAY_PACKAGES
            or owner in (Type.ARRAY, Type.TINY_ARRAY)
            or is_array_method(name)
        ):
            return self._array_result(step, call, is_method=not dotted)
        return None

    def _array_result(self, step: Step, call: ast.Call, is_method: bool) -> Guess:
        name, operands = called_name(call), [*call.args, *[call.func] * is_method]
        if is_kind(name, Kind.LOOKUP) and call.args and self.of(step, call.args[0]) is Type.NUMBER:
            return Type.NUMBER
        if is_tiny_array(step.source, call):
            items = getattr(call.args[0], "elts", []) if call.args else []
            return strongest([Type.TINY_ARRAY, *(self.of(step, item) for item in items)])
        if is_kind(name, Kind.REDUCTION) and not call.keywords and len(operands) == 1:
            return Type.NUMBER
        return self._of_array_operands(step, operands)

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
                self._bind_target(step, node.target, whole if whole in FRAMEWORKS else Type.NUMBER)
            elif isinstance(node, ast.Call):
                self._pass_arguments(step, node)

    def _assign(self, step: Step, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for one_target, one_value in zip(target.elts, value.elts, strict=False):
                self._assign(step, one_target, one_value)
            return
        is_number = isinstance(value, ast.Constant) and type(value.value) in (int, float, complex)
        is_local = isinstance(target, ast.Name) and step.function
        stores = _store_counts(step.function if is_local else step.source.tree)
        starts_state = is_number and stores[ast.unparse(target)] > 1
        self._bind_target(step, target, Type.NUMBER if starts_state else self.of(step, value))

    def _bind_target(self, step: Step, target: ast.expr, guess: Guess) -> None:
        match target:
            case ast.Name(id=name) if guess is not Type.TINY_ARRAY or not is_parameter(step, name):
                self._bind((step.source, step.function, name), guess)
            case ast.Attribute(attr=name):
                self._bind((step.source, None, f".{name}"), guess)
            case ast.Tuple(elts=targets):
                for one in targets:
                    self._bind_target(step, one, guess)

    def _pass_arguments(self, step: Step, call: ast.Call) -> None:
        if call.args and self.of(step, call.func) is Work.PANDAS:  # as in `frame.apply(function)`
            source, applied = find_helper(self._project, step.source, call.args[0]) or (None, None)
            if source and applied and applied.args.args:
                self._bind((source, applied, applied.args.args[0].arg), Work.PANDAS)
        if helper := find_helper(self._project, step.source, call.func):
            names = [arg.arg for arg in helper[1].args.args if arg.arg not in ("self", "cls")]
            keywords = [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
            for name, argument in [*zip(names, call.args, strict=False), *keywords]:
                self._bind((*helper, name), self.of(step, argument))

    def _bind(self, key: tuple[SourceFile, FunctionNode | None, str], guess: Guess) -> None:
        if merged := strongest([guess, self._guesses.get(key)]):
            self._guesses[key] = merged


@functools.lru_cache(maxsize=1024)
def _store_counts(scope: ast.AST) -> Counter[str]:
    places = (node for node in ast.walk(scope) if isinstance(node, ast.Name | ast.Attribute))
    return Counter(ast.unparse(place) for place in places if isinstance(place.ctx, ast.Store))


def is_parameter(step: Step, name: str) -> bool:
    return step.function is not None and any(arg.arg == name for arg in step.function.args.args)


def strongest(types: Iterable[Guess]) -> Guess:
    """What an operation on all of these gives: a frame times an array is a frame, and so on."""
    found = set(types)
    return next((guess for guess in (*FRAMEWORKS, *Type) if guess in found), None)


def work_on(guess: Guess) -> Work | None:
    """What operating on such a value amounts to."""
    if not isinstance(guess, Type):
        return guess
    return {Type.ARRAY: Work.ARRAYS, Type.CONTAINER: Work.OBJECTS}.get(guess, Work.LOOPS)


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    """A long sum's terms, found without recursion: generated formulas have thousands."""
    pending = list(ast.iter_child_nodes(node))
    while pending:
        part = pending.pop()
        if isinstance(part, ast.BinOp) and not isinstance(part.op, ast.MatMult):
            pending += [part.left, part.right]
        else:
            yield part


def draws_one_number(call: ast.Call) -> bool:
    """Whether this asks a random generator for a single number, as `rng.normal(0, 1)` does."""
    sized = any(keyword.arg == "size" for keyword in call.keywords)
    return not sized and len(call.args) <= ONE_DRAW.get(called_name(call), -1)


def imported_packages(source: SourceFile) -> set[str]:
    return {dotted.partition(".")[0] for dotted in source.imports.values()}


def uses_numpy(source: SourceFile) -> bool:
    return not ARRAY_PACKAGES.isdisjoint(imported_packages(source))


def values_in(scope: dict[str, Value], prefix: str = "") -> Iterator[tuple[str, Value]]:
    """Captured values by name, with what their objects and containers hold."""
    for name, value in scope.items():
        yield prefix + name, value
        if value.kind in ("object", "sequence", "mapping", "function"):
            yield from values_in(value.items, f"{prefix}{name}.")


def captured_type(value: Value) -> Guess:
    if (work := package_work(value.type_name.partition(".")[0])) in FRAMEWORKS:
        return work
    if value.kind == "array" and math.prod(value.shape or ()) < FEW:
        return Type.TINY_ARRAY
    kinds = {"array": Type.ARRAY, "sparse": Type.ARRAY, "mapping": Type.CONTAINER}
    return kinds.get(value.kind)
