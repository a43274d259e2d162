"""The kind of work that each step does."""

import ast
import functools
import itertools
from collections import defaultdict

from ports import ops
from ports.advise.survey import loops
from ports.advise.survey.callers import Callers
from ports.advise.survey.steps import Loop, Step, called_name, find_helper, project_module
from ports.advise.survey.type_guesses import (
    Type,
    TypeGuesses,
    draws_one_number,
    is_parameter,
    strongest,
    uses_numpy,
    work_on,
)
from ports.advise.survey.vocabulary import (
    ARRAY_PACKAGES,
    FRAMEWORKS,
    OBJECT_METHODS,
    SOLVER_PREFIXES,
    TEXT_CALLS,
    WAITING_CALLS,
    WAITING_METHODS,
    Work,
    is_array_method,
    is_kind,
    package_work,
)
from ports.ops.row import Kind
from ports.source.project import Project

# When one statement does several kinds of work, the earliest of these is taken to cost the most.
PRECEDENCE = (
    Work.WAITING, Work.SOLVER, *reversed(FRAMEWORKS), Work.OTHER_LIBRARY, Work.ARRAYS,
    Work.OBJECTS, Work.LOOPS,
)  # fmt: skip
LIGHT_SCIPY = ("scipy.special.", "scipy.stats.", "scipy.spatial.distance.")
OBJECT_LOOP_SHARE = 0.15  # of a loop's steps: its arithmetic is then only bookkeeping


class Classifier:
    """`all_tiny`: a capture has shown brief calls, given nothing larger than a few numbers."""

    def __init__(
        self, project: Project, types: TypeGuesses, callers: Callers, all_tiny: bool
    ) -> None:
        self._all_tiny = all_tiny
        self._project = project
        self._types = types
        self._callers = callers

    def classify(self, steps: list[Step]) -> dict[Step, Work]:
        """Steps that only count, branch or assign take after the loop that they are in."""
        by_loop: dict[tuple[Loop, ...], list[Step]] = defaultdict(list)
        for step in steps:
            by_loop[step.loops].append(step)
        works = {}
        for nest, members in by_loop.items():
            own = {step: self._own_work(step) for step in members}
            computing = {step: work for step, work in own.items() if not step.reports}
            has_arithmetic = not {Work.LOOPS, Work.ARRAYS}.isdisjoint(computing.values())
            shared = self._shared_work(nest, computing if has_arithmetic else own)
            for step, work in own.items():
                works[step] = work if work and work not in (Work.LOOPS, Work.ARRAYS) else shared
                if work is Work.ARRAYS and shared in (Work.OBJECTS, Work.PANDAS):
                    works[step] = work
        return works

    def _shared_work(self, nest: tuple[Loop, ...], own: dict[Step, Work | None]) -> Work:
        found, steps = list(own.values()), list(own)
        if self._callers.driver is Work.PANDAS or any(map(_goes_through_rows, nest)):
            return Work.PANDAS
        if Work.ARRAYS in found and not (self._all_tiny or self._picks_elements(nest, steps)):
            return Work.ARRAYS
        if self._callers.driver is Work.SOLVER and not nest:
            return Work.SOLVER
        if found.count(Work.OBJECTS) >= OBJECT_LOOP_SHARE * len(found):
            return Work.OBJECTS
        if self._all_tiny or (Work.ARRAYS not in found and self._is_on_tiny_arrays(nest, steps)):
            if not (self._callers.mapped or self._callers.loops):
                return Work.RECURRENCE if self._is_sequential(nest) else Work.TINY
            return Work.RECURRENCE if self._is_sequential(()) else Work.LOOPS
        if not nest and not self._callers.loops and uses_numpy(steps[0].source):
            return Work.LOOPS if self._callers.mapped else Work.ARRAYS
        if Work.LOOPS not in found and Work.ARRAYS not in found and not uses_numpy(steps[0].source):
            return Work.OBJECTS
        return Work.RECURRENCE if self._is_sequential(nest) else Work.LOOPS

    def _is_on_tiny_arrays(self, nest: tuple[Loop, ...], steps: list[Step]) -> bool:
        """With no long loop of its own that could make up for their size."""
        names = ((step, n) for step in steps for n in step.nodes if isinstance(n, ast.Name))
        types = {
            self._types.of(step, name) or (Type.ARRAY if is_parameter(step, name.id) else None)
            for step, name in names
        }
        return all(map(loops.is_short, nest)) and strongest(types) is Type.TINY_ARRAY

    def _is_sequential(self, nest: tuple[Loop, ...]) -> bool:
        long = [loop for loop in nest if not loops.is_short(loop)]
        around = [loop for loop in self._callers.loops if not loops.is_short(loop)]
        if self._callers.mapped or not all(map(loops.carried_name, long + around)):
            return False
        sweeps = any(loops.sweeps_table(*pair) for pair in itertools.pairwise(long))
        return bool(long or around) and not sweeps

    def _own_work(self, step: Step) -> Work | None:
        if isinstance(step.statement, ast.Import | ast.ImportFrom):
            return Work.IMPORTS
        if isinstance(step.statement, ast.Raise | ast.Assert) or "builtins.print" in step.callees:
            return None
        found = {self._node_work(step, node) for node in step.nodes}
        return next((work for work in PRECEDENCE if work in found), None)

    def _node_work(self, step: Step, node: ast.AST) -> Work | None:
        type_of = functools.partial(self._types.of, step)
        match node:
            case ast.Call():
                return self._call_work(step, node)
            case ast.Await():
                return Work.WAITING
            case ast.JoinedStr() | ast.DictComp() | ast.SetComp():
                return Work.OBJECTS
            case ast.Subscript(value=owner, slice=key) if type_of(owner) is Type.CONTAINER:
                # Inside a nest, a dict that is only read is a table of scores or rates.
                is_table = isinstance(node.ctx, ast.Load) and len(step.loops) > 1
                return None if is_table or isinstance(key, ast.Constant) else Work.OBJECTS
            case ast.Compare(left=item, comparators=[ast.Constant(value=str())]):
                return (
                    Work.OBJECTS if type_of(item) is Type.NUMBER else None
                )  # an item, not an option
            case ast.Subscript(value=owner, slice=ast.Slice()) if type_of(owner) is None:
                return None  # as likely a string or a list
            case ast.Subscript():
                return work_on(type_of(node))
            case ast.AugAssign(target=target, value=value):
                return work_on(strongest([type_of(target), type_of(value), Type.NUMBER]))
            case ast.BinOp(op=ast.MatMult()) | ast.Compare():
                return work_on(type_of(node) or Type.NUMBER)
            case ast.BinOp(left=left, right=right):  # an inner operation has its own turn
                sides = (type_of(side) for side in (left, right) if not isinstance(side, ast.BinOp))
                return work_on(strongest([*sides, Type.NUMBER]))
        return None

    def _call_work(self, step: Step, call: ast.Call) -> Work | None:
        if helper := find_helper(self._project, step.source, call.func):
            return Work.OBJECTS if helper[1] is step.function else None  # recursion
        dotted, name = step.source.dotted_name(call.func), called_name(call)
        if dotted is None:
            return self._method_work(step, call)
        package = dotted.partition(".")[0]
        if dotted in WAITING_CALLS:
            return Work.WAITING
        if dotted in TEXT_CALLS:
            return Work.OBJECTS
        if dotted.startswith(SOLVER_PREFIXES):
            return Work.SOLVER
        if package in ARRAY_PACKAGES:
            result = self._types.of(step, call)
            on_numbers = draws_one_number(call) or (
                is_kind(name, Kind.ELEMENTWISE, Kind.LOOKUP) and result is Type.NUMBER
            )
            operands = strongest(self._types.of(step, argument) for argument in call.args)
            is_tiny = result is Type.TINY_ARRAY or (
                result is Type.NUMBER and operands is Type.TINY_ARRAY
            )
            return Work.LOOPS if on_numbers or is_tiny else Work.ARRAYS
        if project_module(self._project, step.source, package):
            return None
        return package_work(package)

    def _method_work(self, step: Step, call: ast.Call) -> Work | None:
        name = called_name(call)
        owner = self._types.of(step, call.func)
        if framework := strongest({owner, self._types.of(step, call)} & FRAMEWORKS.keys()):
            return work_on(framework)
        if not isinstance(call.func, ast.Attribute) or draws_one_number(call):
            return None
        is_row_wise = name == "apply" and any(keyword.arg == "axis" for keyword in call.keywords)
        if is_row_wise:
            return Work.PANDAS
        if name in WAITING_METHODS:
            return Work.WAITING
        if name in OBJECT_METHODS or owner is Type.CONTAINER:
            return Work.OBJECTS
        if owner is Type.TINY_ARRAY:
            return Work.LOOPS
        return Work.ARRAYS if owner is Type.ARRAY or is_array_method(name) else None

    def _picks_elements(self, nest: tuple[Loop, ...], steps: list[Step]) -> bool:
        """Whether two loops pick out each piece, so that NumPy sees only a few numbers at once."""
        nodes = [(step, node) for step in steps for node in step.nodes]
        called = (name for step in steps for name in step.callees)
        reads = [
            n for _, n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Load)
        ]
        windowed = any(isinstance(n, ast.Slice) and n.lower and n.upper for _, n in nodes)
        uses_whole_array = any(
            isinstance(side, ast.Name) and self._types.of(step, side) is Type.ARRAY
            for step, node in nodes
            if isinstance(node, ast.BinOp)
            for side in (node.left, node.right)
            if not loops.is_assigned_in(nest, side)
        )
        is_heavy = any(map(_is_heavy, called))
        if is_heavy or (uses_whole_array and not windowed):
            return False
        indexes = set().union(*(loops.names_in(read.slice) for read in reads))
        return sum(loops.picks_items(loop, indexes) for loop in nest) >= 2


def _is_heavy(function: str) -> bool:
    row = ops.find(function)
    if function.startswith(LIGHT_SCIPY) and not function.endswith(("cdist", "pdist")):
        return False
    return function.startswith("scipy.") or (row is not None and row.kind is Kind.TRANSFORM)


def _goes_through_rows(loop: Loop) -> bool:
    items = getattr(loop.node, "iter", None)
    calls = (node for node in ast.walk(items) if isinstance(node, ast.Call)) if items else ()
    return any(called_name(call) in ("iterrows", "itertuples") for call in calls)
