"""Choose the islands: the longest runs of statements that compile, and that are worth a call."""

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ports import ir
from ports.facts import MODULE_LEVEL, Call, Executed, Observation, Region, RegionFacts, Value
from ports.front.lower import lower
from ports.ir import sizes, walk
from ports.ir.guards import guards
from ports.ir.names import Names
from ports.outline import notes
from ports.outline.scopes import HostScope, blocks_of, with_blocks
from ports.outline.versions import distinct_calls
from ports.port import Blocker, Declined
from ports.schedule.device import CPU, DeviceProgram
from ports.schedule.passes import schedule
from ports.schedule.traffic import find_traffic
from ports.source import liveness
from ports.source.liveness import names_bound
from ports.source.origins import Origin, Tracer
from ports.source.project import Project, first_line, last_line
from ports.source.regions import jumps_out, region_at

LEAST_SHARE = 0.01  # of the region's time. Each island is compiled, and loaded at every start
LEAST_GAIN = 2.0  # the statements' time in Python, over what it costs just to enter their island
CALL_S, DRAWS_S = 25e-6, 100e-6  # the guards; and keeping the states of the random generators
ARRAY_ELEMENT_S, LIST_ITEM_S = 1.5e-9, 80e-9  # keeping an array for an undo; converting a list
MOST_ATTEMPTS = 300  # at compiling a run, after which the rest stays on the host

_HOST_ONLY = ast.Global | ast.Nonlocal | ast.Delete | ast.Import | ast.ImportFrom | ast.ClassDef
Statements = Sequence[ast.stmt]


@dataclass(frozen=True)
class Island:
    name: str
    statements: Statements
    region: Region
    programs: list[DeviceProgram]
    reads: tuple[str, ...]
    made_from: list[Origin]  # the code that it holds a copy of
    share: float

    @property
    def returns(self) -> bool:
        return _returns(self.statements)


class Outliner:
    """Goes through a region, and through the helpers that its host code calls."""

    def __init__(self, project: Project, facts: RegionFacts, observation: Observation) -> None:
        self._project, self._facts, self._observation = project, facts, observation
        self._executed = {(s.file, s.line, s.column): s for s in observation.statements}
        self._names, self._attempts = Names(), 0
        self._visited: dict[tuple[str, int], HostScope | None] = {}
        self._blockers: dict[tuple[str, int], Blocker] = {}
        self.region = HostScope(project[facts.region.file], facts.region)
        self.islands: dict[ast.stmt, Island] = {}  # by their first statements
        self.helpers: dict[str, HostScope] = {}  # with islands in or below them, by qualified name
        self.calls: dict[ast.stmt, set[str]] = {}  # by what names a host statement calls those
        self._total_s = self._seconds(self.region, self.region.body)

    def run(self) -> None:
        region = self._facts.region
        if region.kind == "function":
            self._visited[region.file, region.first_line] = None
        self._block(self.region, self.region.body)

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        return tuple(sorted(self._blockers.values(), key=lambda b: (-b.share, b.file, b.line)))

    def _block(self, scope: HostScope, body: Statements) -> bool:
        """Whether it has an island, at any depth."""
        found, position = False, 0
        while position < len(body):
            if island := self._longest_island(scope, body[position:]):
                self.islands[body[position]] = island
            found |= bool(island) or self._on_host(scope, body[position])
            position += len(island.statements) if island else 1
        return found

    def _on_host(self, scope: HostScope, node: ast.stmt) -> bool:
        if (executed := self._seen(scope, node)) is None:
            return False
        self._explain(scope, node, executed)
        helpers = [found for callee in executed.callees if (found := self._helper(*callee))]
        if helpers:
            self.calls[node] = {name for helper in helpers for name in _names_for(helper, executed)}
        inside = [self._block(scope, block) for block in blocks_of(node)]
        return bool(self.calls.get(node)) or any(inside)

    def _helper(self, file: str, line: int) -> HostScope | None:
        if (file, line) not in self._visited:
            self._visited[file, line] = None
            scope = HostScope(self._project[file], region_at(self._project, file, line))
            if scope.region.function in self.helpers:  # a namesake, in another file
                return None
            try:
                scope.require_copyable()
            except Declined as declined:
                self._note(declined, self._share(scope, scope.body))
                return None
            if self._block(scope, scope.body):
                self._visited[file, line] = self.helpers[scope.region.function] = scope
        return self._visited[file, line]

    def _longest_island(self, scope: HostScope, rest: Statements) -> Island | None:
        run = list(itertools.takewhile(lambda node: self._may_compile(scope, node), rest))
        while run and self._attempts < MOST_ATTEMPTS and self._is_worth(scope, run, CALL_S):
            ends_function = run[-1] is scope.body[-1] or isinstance(run[-1], ast.Return)
            if _returns(run) and not ends_function:
                run.pop()
                continue
            self._attempts += 1
            try:
                return self._island(scope, run)
            except Declined as declined:
                position = self._position_of(declined, scope, run)
                if position < len(run) - 1 or declined.is_fault:  # else its results may be why
                    self._note(declined)
                del run[position:]
        return None

    def _may_compile(self, scope: HostScope, node: ast.stmt) -> bool:
        """A list keeps the very array that is appended to it, which an island would copy."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(attr="append"))):
                return False
        barred = any(
            isinstance(inner, _HOST_ONLY) or inner in scope.interruptible_loops
            for inner in liveness.in_scope([node])
        )
        return not (barred or jumps_out(node) or self._seen(scope, node) is None)

    def _island(self, scope: HostScope, run: Statements) -> Island:
        region, calls = self._as_region(scope, run, scope.needed_after(run))
        lines = f"line_{region.first_line}" if not run[1:] else f"lines_{region.first_line}"
        lines += f"_{region.last_line}" * bool(run[1:])
        holder = scope.function.name if scope.function else "loop"
        name = copy.deepcopy(self._names).fresh(f"{holder}_{lines}")
        programs: dict[object, DeviceProgram] = {}
        scopes = []
        for call in calls:
            try:
                prefix = f"{name}_v{len(programs) + 1}" if programs else name
                program = self._compiled(region, run, call, prefix)
            except Declined:
                if call is calls[0]:
                    raise
            else:
                programs.setdefault(tuple(guards(program)), program)
                scopes.append(call.scope)
        first, *_ = programs.values()
        if not self._is_worth(scope, run, _entry_cost_s(first)):
            raise _Passed(region.file, region.last_line, "it is too brief to be worth a call")
        tracer = Tracer(self._project, self._observation.files, region, str)
        made_from = [{"file": region.file, **each} for each in tracer.calls(scopes)]
        if not tracer.is_complete:
            reason = "it reaches code that could be edited unnoticed"
            raise Declined(region.file, region.last_line, reason)
        name = self._names.fresh(f"{holder}_{lines}")
        reads, share = tuple(calls[0].scope), self._share(scope, run)
        return Island(name, run, region, [*programs.values()], reads, made_from, share)

    def _as_region(
        self, scope: HostScope, run: Statements, outputs: tuple[str, ...]
    ) -> tuple[Region, list[Call]]:
        """With its live-in values on each occasion that differs, the latest first."""
        live, bound = liveness.live_before(run, frozenset(outputs)), names_bound(*run)
        live |= {*outputs} if _returns(run) else set()  # which it may leave before it assigns
        seen = [executed for node in run if (executed := self._seen(scope, node))]
        calls = []
        for occasion in reversed(seen[0].scopes):
            values: dict[str, Value] = {}
            assigned: frozenset[str] = frozenset()
            for node, executed in zip(run, seen, strict=True):
                described = executed.scopes.get(occasion, {})
                values = {n: v for n, v in described.items() if n in live - assigned} | values
                assigned |= names_bound(node)
            calls.append(Call(dict(sorted(values.items()))))
        calls = calls or [Call({})]
        known = max((call.scope.keys() for call in calls), key=len)
        calls = distinct_calls([call for call in calls if call.scope.keys() == known])
        file, first, last = scope.source.path, run[0].lineno, last_line(run[-1])
        if scope.hides_builtin(live - known - bound):
            raise Declined(file, last, "a variable with no value yet has the name of a built-in")
        # As at module level, no helper may read what the island has assigned but not handed back.
        is_shared = scope.function is None or bound & scope.seen_elsewhere
        function = MODULE_LEVEL if is_shared else scope.region.function
        inputs = tuple(name for name in known if name in scope.variables)
        return Region(file, function, first, last, "span", inputs, outputs), calls

    def _compiled(self, region: Region, run: Statements, call: Call, prefix: str) -> DeviceProgram:
        try:
            lowered = lower(self._project, region, call, self._facts.numpy_version, run)
            for host in walk.find(lowered.body, ir.Host):
                if host.library == "print":
                    reason = "it prints, which has to happen at its time"
                    raise Declined(host.origin.file, host.origin.line, reason)
            if not prefix:
                return lowered  # type: ignore[return-value]
            _refuse_copied_containers(lowered.result, region, _returns(run) and not region.outputs)
            program = schedule(lowered, CPU, prefix)
            if not walk.contains(program.body, ir.Kernel):
                raise _Passed(region.file, region.first_line, "there is nothing to compile")
            notes.refuse_pointless(program, region)
        except Declined:
            raise
        except Exception as fault:  # one run's must not cost the other islands
            raise Declined.for_fault(region.file, region.last_line, fault) from fault
        return program

    def _position_of(self, declined: Declined, scope: HostScope, run: Statements) -> int:
        """Of the statement that holds the refusal, or calls the helper that does; else the last."""
        file, line = declined.refusal.file, declined.refusal.line
        holder = (source := self._project.get(file)) and source.function_at(line)
        for position, node in enumerate(run):
            if file == scope.source.path and node.lineno <= line <= last_line(node):
                return position
            if holder and (file, holder[1].lineno) in self._reached(scope.source.path, node, set()):
                return position
        return len(run) - 1

    def _reached(
        self, file: str, node: ast.AST, found: set[tuple[str, int]]
    ) -> set[tuple[str, int]]:
        for inner in ast.walk(node):
            key = isinstance(inner, ast.stmt) and (file, inner.lineno, inner.col_offset)
            for callee in self._executed[key].callees if key and key in self._executed else ():
                if callee not in found and (
                    held := self._project[callee[0]].function_at(callee[1])
                ):
                    found.add(callee)
                    self._reached(callee[0], held[1], found)
        return found

    def _explain(self, scope: HostScope, node: ast.stmt, executed: Executed) -> None:
        """Note what the compiler says to this statement alone, without the blocks in it."""
        if executed.entries == 1 and self._share(scope, [node]) < LEAST_SHARE:
            return
        if isinstance(node, ast.Return) or (jumps_out(node) and not blocks_of(node)):
            node = ast.copy_location(
                ast.Expr(getattr(node, "value", None) or ast.Constant(0)), node
            )
        header = with_blocks(node, lambda block: [ast.copy_location(ast.Pass(), n) for n in block])
        try:
            region, calls = self._as_region(scope, [header], ())
            self._compiled(region, [header], calls[0], "")
        except Declined as declined:
            self._note(declined)

    def _note(self, declined: Declined, share: float | None = None) -> None:
        file, line, reason = declined.refusal.file, declined.refusal.line, declined.refusal.reason
        if isinstance(declined, _Passed) or (source := self._project.get(file)) is None:
            return
        if share is None:
            holding = [s for s in ast.walk(source.tree) if isinstance(s, ast.stmt)]
            holding = [s for s in holding if s.lineno <= line <= last_line(s)]
            scope, node = HostScope(source, replace(self._facts.region, file=file)), holding[-1]
            inner = [each for block in blocks_of(node) for each in block]
            share = max(0.0, self._share(scope, [node]) - self._share(scope, inner))
        self._blockers.setdefault((file, line), Blocker(file, line, reason, round(share, 3)))

    def _seen(self, scope: HostScope, node: ast.stmt) -> Executed | None:
        return self._executed.get((scope.source.path, node.lineno, node.col_offset))

    def _seconds(self, scope: HostScope, run: Statements) -> float:
        return sum(executed.seconds for node in run if (executed := self._seen(scope, node)))

    def _share(self, scope: HostScope, run: Statements) -> float:
        """By the profile if there is one, since the replay cut the loops short."""
        if not (shares := self._observation.line_shares):
            return min(1.0, self._seconds(scope, run) / (self._total_s or 1.0))
        lines = {line for node in run for line in range(node.lineno, last_line(node) + 1)}
        return min(1.0, sum(shares.get((scope.source.path, line), 0.0) for line in lines))

    def _is_worth(self, scope: HostScope, run: Statements, cost_s: float) -> bool:
        first = self._seen(scope, run[0])
        assert first is not None
        is_long = self._seconds(scope, run) >= LEAST_GAIN * cost_s * first.entries
        return is_long and self._share(scope, run) >= LEAST_SHARE


class _Passed(Declined):
    """Nothing is wrong with the statements, but compiling them would gain nothing."""


def _returns(run: Statements) -> bool:
    return any(isinstance(node, ast.Return) for node in liveness.in_scope(run))


def _names_for(helper: HostScope, executed: Executed) -> Iterator[str]:
    """Its own, and those of the variables that held it."""
    assert helper.function is not None
    yield helper.function.name
    for name, value in (item for scope in executed.scopes.values() for item in scope.items()):
        if value.file == helper.source.path and value.line == first_line(helper.function):
            yield name


def _refuse_copied_containers(result: ir.Expr, region: Region, is_returned: bool) -> None:
    """A list comes back as a new one, so two names for one list would part ways."""
    if is_returned:
        return
    parts = list(_leaves(result))
    made = [part for part in parts if isinstance(part, ir.Call) and part.module == "runtime"]
    if made[1:] or any(isinstance(part, ir.Pack) for part in parts):
        reason = "it leaves lists or dicts that other names may refer to"
        raise _Passed(region.file, region.last_line, reason)


def _leaves(result: ir.Expr) -> Iterator[ir.Expr]:
    match result:
        case ir.Pack(items, "tuple") | ir.Op("select", (_, *items)):
            for item in items:
                yield from _leaves(item)
        case _:
            yield result


def _entry_cost_s(program: DeviceProgram) -> float:
    cost_s, written = CALL_S + DRAWS_S * program.has_effects, find_traffic(program).written
    for item in program.changed_inputs():
        assert isinstance(item.holder, ir.Buffer)
        shape = item.holder.shape
        if box := written.get(item.holder):
            shape = (sizes.subtract(box[0][1], box[0][0]), *shape[1:])
        cost_s += ARRAY_ELEMENT_S * max(0, program.estimate(sizes.product(shape)))
    lists = (item for item in program.inputs if item.holder and item.facts.kind == "sequence")
    return cost_s + LIST_ITEM_S * sum(_items_in(item.facts) for item in lists)


def _items_in(value: Value) -> float:
    """The facts describe only the first items of a long list."""
    inner = [_items_in(item) for item in value.items.values() if item.kind != "function"]
    if value.kind != "sequence":
        return max(1, sum(inner))
    return (value.shape or (0,))[0] * (sum(inner) / len(inner) if inner else 1)
