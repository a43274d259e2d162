"""Restate a host loop as an island that runs a batch of its rounds.

    for step in tqdm(range(n)):            for step in range(batch_start, batch_stop):
        u = advance(u)          becomes        u = advance(u)

The host keeps the loop itself, and `ports.runtime.batches` chooses the batches.
"""

import ast
import copy
from dataclasses import dataclass

from ports.facts import ITEMS, Executed, Value
from ports.front.snippets import Body, parsed
from ports.outline.observed import Observed
from ports.outline.output import Output, as_line
from ports.outline.scopes import HostScope
from ports.runtime.batches import GIVEN
from ports.source import liveness
from ports.source.liveness import names_bound, names_read
from ports.source.regions import jumps_out

_INT = Value("scalar", "builtins.int")
_ERRORS = {"ArithmeticError", "OverflowError", "ValueError"}  # as from `"%d" % x`
_SEQUENCES = ("builtins.list", "numpy.ndarray")


@dataclass(frozen=True)
class Batch:
    loop: ast.For | ast.While
    header: Body  # it ends with the new loop, whose body opens each round
    ended: str | None  # a variable that tells whether the loop was left, if it can be
    sequences: list[str] | None  # as the runtime takes them
    output: Output | None = None

    def statements(self, body: Body) -> Body:
        *before, loop = self.header
        assert isinstance(loop, ast.For)
        loop = copy.copy(loop)
        if self.output:
            before, body = (
                [*parsed(f"{self.output.name} = []", loop), *before],
                self.output.noted_in(body),
            )
        loop.body = [*loop.body[:-1], *body]
        return [*before, loop]

    @property
    def own_results(self) -> list[str]:
        return [*filter(None, [self.ended, self.output.name if self.output else None])]

    def facts(self, at_round: dict[str, Value]) -> dict[str, Value]:
        return at_round | dict(zip(GIVEN, (_INT, _INT, _INT, at_round[ITEMS]), strict=True))


def as_batch(scope: HostScope, loop: ast.stmt, executed: Executed) -> Batch | None:
    """None unless its rounds can be reached by their numbers."""
    if not (isinstance(loop, ast.For | ast.While) and executed.rounds):
        return None
    if any(scope.fresh(name) != name for name in GIVEN):
        return None
    start, stop, step, items = GIVEN
    at, at_round = scope.fresh("batch_round"), executed.rounds[-1]
    counting = f"for {at} in range({start}, {stop}):"
    sequences: list[str] | None = None
    if isinstance(loop, ast.While):
        if loop.orelse:
            return None
        text, parts = f"{counting}\n if not test: break", {"test": loop.test}
    else:
        parts, iterable = {"target": loop.target}, _under_bar(scope, loop.iter)
        if at_round[ITEMS].type_name == "builtins.range":
            stride = _written_step(iterable) or step
            text = f"for target in range({start}, {stop}, {stride}):"
            text = text if stride == step else f"assert {step} == {stride}\n{text}"
        elif item := _item_at(scope, loop, iterable, at, at_round):
            text = f"{counting}\n target = {item}"
            is_whole = isinstance(iterable, ast.Name)
            sequences = [] if is_whole else sorted(names_read(ast.parse(item)) - {at})
        elif at_round[ITEMS].type_name in _SEQUENCES:
            text, sequences = f"{counting}\n target = {items}[{at}]", []
        else:
            return None
    text, ended = f"{text}\n pass", None
    if isinstance(loop, ast.While) or any(map(_breaks, loop.body)):
        ended = scope.fresh("batch_ended")
        text = f"{ended} = True\n{text}\nelse:\n {ended} = False"
    return Batch(loop, parsed(text, loop, **parts), ended, sequences)


def output_of(scope: HostScope, loop: ast.stmt, observed: Observed, least: float) -> Output | None:
    """Its statements that print or write, and were entered more than `least` times."""
    file, rebound = scope.source.path, _rebound_in(scope, loop)
    tries = (n for n in ast.walk(scope.source.tree) if isinstance(n, ast.Try))
    near = (n for n in tries if n.lineno > loop.lineno or names_read(*n.handlers) & _ERRORS)
    caught = {*liveness.in_scope(near)}  # a handler would be passed by, or find the loop ahead
    body = liveness.in_scope(getattr(loop, "body", ()))
    statements = (n for n in body if isinstance(n, ast.Expr) and n not in caught)
    seen = ((node, executed) for node in statements if (executed := observed.of(file, node)))
    lines = [line for each in seen if (line := as_line(scope, rebound, *each))]
    lines = [line for line in lines if observed.entries(file, line.original) > least]
    return Output(scope.fresh("batch_output"), lines) if lines else None


def _rebound_in(scope: HostScope, loop: ast.stmt) -> liveness.Names:
    functions = (function.body for _, function in scope.source.functions)
    return names_bound(loop).union(*map(liveness.declared_outer, functions))


def _breaks(node: ast.stmt) -> bool:
    has_break = any(isinstance(inner, ast.Break) for inner in ast.walk(node))
    return has_break and jumps_out(node)


def _under_bar(scope: HostScope, node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(function, [inner, *_]):
            name = scope.source.dotted_name(function) or ""
            return inner if name.startswith("tqdm.") and name.endswith(".tqdm") else node
    return node


def _written_step(iterable: ast.expr) -> int | None:
    """A guess, which the island checks. With a constant step, its indices can be analysed."""
    match iterable:
        case ast.Call(_, [_, _, ast.Constant(int(step))]):
            return step
        case ast.Call(_, [_, _, ast.UnaryOp(ast.USub(), ast.Constant(int(step)))]):
            return -step
        case ast.Call(_, [_, _, _]):
            return None
    return 1 if isinstance(iterable, ast.Call) else None


def _item_at(
    scope: HostScope, loop: ast.For, iterable: ast.expr, at: str, at_round: dict[str, Value]
) -> str | None:
    """Item `at` of a named sequence, or of an `enumerate` or a `zip` of such."""
    rebound = _rebound_in(scope, loop)

    def spelled(node: ast.expr) -> str | None:
        match _under_bar(scope, node):
            case ast.Name(name) if name in at_round and name not in rebound:
                return f"{name}[{at}]" if at_round[name].type_name in _SEQUENCES else None
            case ast.Call(ast.Name("enumerate" | "zip" as name), args, []) if name not in at_round:
                inner = [each for each in map(spelled, args) if each]
                if len(inner) == len(args) and (name == "zip" or len(args) == 1):
                    return f"({', '.join([at] * (name == 'enumerate') + inner)},)"
        return None

    return spelled(iterable)
