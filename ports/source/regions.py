"""Choose the source that is captured, ported and patched for a hotspot."""

import ast
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from types import UnionType
from typing import Literal

from ports.facts import MODULE_LEVEL, Region
from ports.port import Declined
from ports.source import liveness
from ports.source.liveness import Comprehension, Loop, Names, names_bound
from ports.source.project import FunctionNode, Project, SourceFile, first_line, last_line

MAPPING_CALLS = frozenset(
    {"map", "imap", "imap_unordered", "starmap", "map_async", "apply_async", "submit", "delayed"}
)
INNER_LOOP_SHARE = 0.5  # of the region's time, for a loop in it to be worth porting alone
_CLOCKS = ("time.time", "time.perf_", "time.process_", "time.monotonic", "timeit.", "datetime.")

_SEEDING = re.compile(r"(numpy\.)?random\.(seed|default_rng|PCG64|Random|RandomState)")
_COMPUTING = re.compile(
    r"(numpy|scipy|math)\.(?!load|genfrom|fromfile|memmap|io\.).*"
    r"|(builtins\.)?(abs|all|any|float|int|len|max|min|round|sum)"
    r"|(\w+\.)?(argm..|astype|copy|cumsum|dot|flatten|max|mean|min|ravel|reshape|std|sum|var)"
    r"|(\w+\.)?(integers|normal|random|standard_normal|uniform)"
)
_Definition = FunctionNode | ast.ClassDef | ast.Import | ast.ImportFrom


def region_at(project: Project, file: str, line: int) -> Region:
    """The function that holds `line`. At module level, the outermost loop, else the statement."""
    source = project[file]
    if found := source.function_at(line):
        name, node = found
        inputs = liveness.parameters(node)
        return Region(file, name, node.lineno, last_line(node), "function", inputs)
    holding = _statements_holding(source.tree.body, line)
    if not holding:
        raise Declined(file, line, "there is no statement on this line")
    loops = [statement for statement in holding if isinstance(statement, Loop)]
    return span_region(source, loops[0] if loops else holding[-1])


def wider_regions(project: Project, region: Region, callers: list[tuple[str, int]]) -> list[Region]:
    """Spans that enter `region` many times: calling loops and pool maps, nearest first."""
    places = [(project[file], line) for file, line in callers if project.get(file)]
    spans = [(source, span) for source, line in places for span in _repeating(source, line)]
    holders = [found[0] for source, line in places if (found := source.function_at(line))]
    called = {name.rpartition(".")[2] for name in (region.function, *holders)}
    for source in dict.fromkeys([project[region.file], *(source for source, _ in places)]):
        spans += [(source, span) for span in _pool_maps(source, called)]
    return _distinct_spans(spans, region)


def entering_regions(
    project: Project, region: Region, callers: list[tuple[str, int]]
) -> list[Region]:
    """For a function that calls itself: where it is first called, and its memo is mostly made."""
    own = range(region.first_line, region.last_line + 1)
    outside = [
        (f, line)
        for f, line in callers
        if project.get(f) and not (f == region.file and line in own)
    ]
    source, name = project[region.file], region.function.rpartition(".")[2]
    calls = (
        n for n in liveness.in_scope(region_statements(source, region)) if isinstance(n, ast.Call)
    )
    is_recursive = region.kind == "function" and any(_tail(call.func) == name for call in calls)
    return [region_at(project, *place) for place in outside[:1] if is_recursive]


def straight_run(project: Project, region: Region) -> Region:
    """A statement at module level, with the assignments round it that only compute on arrays."""
    source = project[region.file]
    own = region_statements(source, region)
    if region.function != MODULE_LEVEL or not all(_only_computes(source, each) for each in own):
        return region
    holders = (source.tree, *_statements_holding(source.tree.body, region.first_line))
    block: list[ast.stmt] = next((h.body for h in holders if own[0] in getattr(h, "body", ())), own)  # type: ignore[attr-defined]
    runs = ([*run] for _, run in groupby(block, functools.partial(_only_computes, source)))
    run = next(run for run in runs if own[0] in run)
    return span_region(source, run[0], run[-1])


def _only_computes(source: SourceFile, statement: ast.stmt) -> bool:
    """As far as its calls show. A method may be any object's, which outlining will tell."""
    calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return isinstance(statement, ast.Assign | ast.AugAssign) and all(
        _COMPUTING.fullmatch(source.dotted_name(called) or _tail(called) or "") for called in calls
    )


@functools.lru_cache(maxsize=1024)  # asked for each sampled line, all through a live run
def repeating_regions(project: Project, file: str, line: int) -> list[Region]:
    """The loops round a line, outermost first. One that cannot be lifted out gives its function."""
    source, found = project[file], []
    for loop in reversed(_repeating(source, line)):
        if _stands_alone(source, loop):
            found.append(span_region(source, loop))
        elif source.function_at(line):
            found.append(region_at(project, file, line))
    return list(dict.fromkeys(found))


def seeds_generator(source: SourceFile, region: Region) -> bool:
    """Then the rounds of a loop that enters it may well be independent."""
    return any(map(_SEEDING.fullmatch, _called(source, region)))


def reads_clock(source: SourceFile, region: Region) -> bool:
    """Then no two runs of it may print the same."""
    return any(name.startswith(_CLOCKS) for name in _called(source, region))


def _called(source: SourceFile, region: Region) -> Iterator[str]:
    nodes = liveness.in_scope(region_statements(source, region))
    return (source.dotted_name(node.func) or "" for node in nodes if isinstance(node, ast.Call))


def inner_regions(project: Project, region: Region, line_s: Mapping[int, float]) -> list[Region]:
    """Loops inside `region` that take most of its time, outermost first."""
    source = project[region.file]
    enough_s = INNER_LOOP_SHARE * sum(line_s.values())
    loops = [
        (source, node)
        for node in liveness.in_scope(region_statements(source, region))
        if isinstance(node, Loop)
        and sum(s for line, s in line_s.items() if node.lineno <= line <= last_line(node))
        > enough_s
    ]
    return _distinct_spans(loops, region)


def region_statements(source: SourceFile, region: Region) -> list[ast.stmt]:
    """A span's statements, or a function's body."""
    if region.kind == "span":
        return source.statements(region.first_line, region.last_line)
    return _scope_at(source, region.first_line)[1].body


def numba_use(source: SourceFile, region: Region) -> Literal["jit", "other"] | None:
    """How Numba takes the region's function: under a plain `@jit` or `@njit`, or in another way."""

    def numba_name(node: ast.expr) -> str | None:
        while isinstance(node, ast.Call):
            node = node.func
        name = source.dotted_name(node)
        return name if name and name.startswith("numba.") else None

    if (found := source.function_at(region.first_line)) is None:
        return None
    decorators = [numba_name(decorator) for decorator in found[1].decorator_list]
    if decorators[-1:] in (["numba.jit"], ["numba.njit"]) and region.kind == "function":
        return "jit"
    calls = (n for n in ast.walk(source.tree) if isinstance(n, ast.Call) and numba_name(n))
    is_passed = any(_tail(argument) == found[1].name for call in calls for argument in call.args)
    return "other" if is_passed or any(decorators) else None


@functools.lru_cache(maxsize=256)  # a live run asks again every second
def span_region(source: SourceFile, statement: ast.stmt, end: ast.stmt | None = None) -> Region:
    """`statement` or all up to `end`, with what shares their lines, and live-ins and live-outs."""
    first, last = first_line(statement), last_line(end or statement)
    span = source.statements(first, last)
    name, scope = _scope_at(source, first)
    outputs = names_bound(*span) & _needed_after(span, scope)
    inputs = liveness.live_before(span, outputs) & _variables_set_before(source, span, scope)
    return Region(
        source.path, name, first, last, "span", tuple(sorted(inputs)), tuple(sorted(outputs))
    )


def _scope_at(source: SourceFile, line: int) -> tuple[str, FunctionNode | ast.Module]:
    return source.function_at(line) or (MODULE_LEVEL, source.tree)


def _needed_after(span: list[ast.stmt], scope: FunctionNode | ast.Module) -> Names:
    needed = liveness.needed_after(span, scope.body)
    if isinstance(scope, ast.Module):
        # Another module may import what the span accumulates, though this one never reads it.
        return needed | (liveness.live_before(span) & names_bound(*_before(span, scope)))
    return needed


def _before(span: list[ast.stmt], scope: FunctionNode | ast.Module) -> list[ast.AST]:
    """The nodes that can bind a variable before the span starts, in this or an earlier round."""
    start = first_line(span[0])
    loops = [
        statement
        for statement in _statements_holding(scope.body, start)
        if isinstance(statement, Loop) and statement.lineno < start
    ]
    end = last_line(loops[0]) if loops else start - 1
    comprehended = {
        id(name)
        for node in liveness.in_scope(scope.body)
        if isinstance(node, ast.comprehension)
        for name in ast.walk(node.target)
    }
    return [
        node
        for node in liveness.in_scope(scope.body)
        if isinstance(node, ast.Name | _Definition)
        and node.lineno <= end
        and id(node) not in comprehended
    ]


def _variables_set_before(
    source: SourceFile, span: list[ast.stmt], scope: FunctionNode | ast.Module
) -> Names:
    earlier = _before(span, scope)
    if isinstance(scope, ast.Module):
        assigned = names_bound(*(node for node in earlier if isinstance(node, ast.Name)))
        return assigned.union(*(liveness.declared_outer(f.body) for _, f in source.functions))
    around = [f for _, f in source.functions if f.lineno <= scope.lineno <= last_line(f)]
    given = {name for function in around for name in liveness.parameters(function)}
    enclosed = (statement for function in around[:-1] for statement in function.body)
    return names_bound(*earlier, *enclosed) | given


def _statements_holding(body: Sequence[ast.stmt], line: int) -> list[ast.stmt]:
    """The statements of one scope that hold `line`, outermost first."""
    return [
        node
        for node in liveness.in_scope(body)
        if isinstance(node, ast.stmt) and first_line(node) <= line <= last_line(node)
    ]


def _repeating(source: SourceFile, line: int) -> list[ast.stmt]:
    """The loops around a call on `line`, or its statement if that is a comprehension."""
    holding = _statements_holding(_scope_at(source, line)[1].body, line)
    spans: list[ast.stmt] = [node for node in reversed(holding) if isinstance(node, Loop)]
    is_simple = holding and not hasattr(holding[-1], "body")
    if is_simple and any(isinstance(node, Comprehension) for node in ast.walk(holding[-1])):
        spans.insert(0, holding[-1])
    return spans


def _pool_maps(source: SourceFile, functions: set[str]) -> Iterator[ast.stmt]:
    """Statements that map one of `functions`, each grown to the `with` that makes its pool."""
    for call in ast.walk(source.tree):
        if not (isinstance(call, ast.Call) and call.args and _tail(call.func) in MAPPING_CALLS):
            continue
        if any(_tail(node) in functions for node in ast.walk(call.args[0])):
            holding = _statements_holding(_scope_at(source, call.lineno)[1].body, call.lineno)
            used = liveness.names_read(holding[-1])
            makers = [
                s for s in holding if isinstance(s, ast.With) and names_bound(*s.items) & used
            ]
            yield makers[-1] if makers else holding[-1]


def _tail(node: ast.AST) -> str | None:
    """`map` for both `map` and `pool.map`."""
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _distinct_spans(spans: Sequence[tuple[SourceFile, ast.stmt]], region: Region) -> list[Region]:
    found = (span_region(source, node) for source, node in spans if _stands_alone(source, node))
    return [span for span in dict.fromkeys(found) if span != region]


@functools.lru_cache(maxsize=256)
def _stands_alone(source: SourceFile, statement: ast.stmt) -> bool:
    """Whether the statement does the same when it is lifted out into a function of its own."""
    if source.statements(statement.lineno, last_line(statement)) != [statement]:
        return False
    for node in liveness.in_scope([statement]):
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Await | ast.AsyncFor):
            return False
        name = _tail(node) or ""
        if name == "super" or (name.startswith("__") and not name.endswith("__")):
            return False  # these mean something only inside their class
    if jumps_out(statement):
        return False
    scope = _scope_at(source, statement.lineno)[1]
    if isinstance(scope, ast.Module):
        return True
    inside = set(ast.walk(statement))
    closures = (node for node in liveness.in_scope(scope.body) if node not in inside)
    shared = liveness.names_read(*(n for n in closures if isinstance(n, FunctionNode | ast.Lambda)))
    return not names_bound(statement) & (shared | liveness.declared_outer(scope.body))


def jumps_out(*nodes: ast.AST, kinds: type | UnionType = ast.Break | ast.Continue) -> bool:
    """Whether a `break` or `continue` in them belongs to a loop round them."""
    for node in nodes:
        children = node.orelse if isinstance(node, Loop) else ast.iter_child_nodes(node)
        if isinstance(node, kinds) or jumps_out(*children, kinds=kinds):
            return True
    return False
