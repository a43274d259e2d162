"""Compile some statements as an island, leaving out the rare blocks that stand in the way."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ports import ir
from ports.facts import MODULE_LEVEL, Call, Region, RegionFacts, Value
from ports.front.exits import Exits, with_exits
from ports.front.lower import lower
from ports.ir import paths, walk
from ports.ir.guards import guards
from ports.ir.paths import Path
from ports.ir.program import Program
from ports.outline import notes
from ports.outline.batches import Batch
from ports.outline.observed import Exit, Observed, Statements
from ports.outline.scopes import HostScope
from ports.outline.versions import distinct_calls
from ports.port import Declined
from ports.runtime.batches import GIVEN
from ports.schedule.device import Device, DeviceProgram
from ports.schedule.passes import schedule
from ports.source import liveness
from ports.source.liveness import Names, names_bound
from ports.source.origins import Origin, Tracer
from ports.source.project import Project, last_line
from ports.source.regions import jumps_out

RARE = 0.15  # of an island's calls, or of a batch's rounds, may reach an exit
MOST_COPIES = 3  # entries that were seen, of an island that takes all of a growing list
STEADY_GROWTH = 0.5  # of the items in its lists, between the first entry seen and the last
_PYTHONS_NUMBERS = ("builtins.int", "builtins.float")
_HOST_ONLY = ast.Global | ast.Nonlocal | ast.Delete | ast.Import | ast.ImportFrom | ast.ClassDef


class Passed(Declined):
    """No island is made, for a reason that is not worth telling the user."""


@dataclass(frozen=True)
class Island:
    name: str
    statements: Statements  # the user's, which run if it falls back
    region: Region
    programs: list[DeviceProgram]
    reads: tuple[str, ...]  # the user's variables
    made_from: list[Origin]  # the code that it holds a copy of
    returns: bool
    exits: tuple[Exit, ...]
    batch: Batch | None = None
    share: float = 0.0
    entry_rounds: float = 0.0  # for a batch: how many rounds Python runs while it is entered

    @property
    def leaves_last(self) -> bool:
        """Whether Python runs the last round, so that the views it leaves behind are views."""
        return bool(self.batch) and any(each.parts_from_input for each in self.programs)


@dataclass(frozen=True)
class IslandCompiler:
    project: Project
    facts: RegionFacts
    observed: Observed
    files: Sequence[str]
    device: Device

    def island(
        self, scope: HostScope, run: Statements, name: str, batch: Batch | None, is_brief: bool
    ) -> Island:
        """Reaching an exit wastes the work before it. So only a batch or a brief run has any."""
        file, exits = scope.source.path, list[Exit]()
        occasions = self.observed.entries(file, batch.loop.body[0] if batch else run[0])
        while True:
            try:
                return self._island(scope, run, name, batch, tuple(exits))
            except Declined as declined:
                room = RARE * occasions - sum(each.entries for each in exits)
                found = [
                    each
                    for each in self._exits_for(declined, scope, batch.loop.body if batch else run)
                    if each not in exits
                    and (each.is_fatal or (each.entries <= room and (batch or is_brief)))
                ]
                if not found:
                    raise
                exits.append(min(found, key=lambda each: each.entries))

    def refusal_of(self, scope: HostScope, node: ast.stmt, seen_as: ast.stmt) -> Declined | None:
        """What the compiler says to one statement alone."""
        try:
            scopes = self._scopes(scope, [seen_as])
            region, calls = self._as_region(scope, [node], [node], (), scopes)
            version, pools = self.facts.numpy_version, not self.device.is_gpu
            lower(self.project, region, calls[0], version, [node], may_pool=pools)
        except Declined as declined:
            return declined
        except Exception as fault:
            return Declined.for_fault(scope.source.path, node.lineno, fault)
        return None

    def _exits_for(self, declined: Declined, scope: HostScope, run: Statements) -> Iterator[Exit]:
        inside, holder = set(liveness.in_scope(run)), scope.function or scope.source.tree
        outside = set(liveness.in_scope(holder.body)) - inside | {run[0]}
        for file, line in ((declined.refusal.file, declined.refusal.line), *declined.within):
            for found in self.observed.exits_round(file, line):
                if found.node not in outside:
                    yield found

    def _island(
        self,
        scope: HostScope,
        run: Statements,
        name: str,
        batch: Batch | None,
        exits: tuple[Exit, ...],
    ) -> Island:
        file, left_out = scope.source.path, frozenset(each.node for each in exits)
        code = with_exits(batch.loop.body if batch else list(run), left_out)
        _require_compilable(scope, run, code, batch)
        if batch is None:
            needed, scopes = {*scope.needed_after(run)}, self._scopes(scope, run)
        else:
            code, executed = batch.statements(code), self.observed.of(file, batch.loop)
            assert executed is not None
            needed = {*scope.needed_after(run), *scope.needed_by_rounds(batch.loop)}
            scopes = [batch.facts(each) for each in reversed(executed.rounds)]
        outputs = sorted(needed & names_bound(*code))
        outputs += batch.own_results if batch else []
        foreseen = [*scopes, _after_exits(scopes[0], exits)] if batch else scopes
        region, calls = self._as_region(scope, run, code, tuple(outputs), foreseen, batch)
        programs: dict[object, DeviceProgram] = {}
        compiled = []
        for call in calls:
            try:
                prefix = f"{name}_v{len(programs) + 1}" if programs else name
                program = self._scheduled(region, code, call, left_out, prefix)
                if batch is None:
                    notes.refuse_lost_view(program, region)
                _refuse_parted(scope, run, exits, program)
            except Declined:
                if call is calls[0]:
                    raise
            else:
                programs.setdefault(tuple(guards(program)), program)
                compiled.append(call.scope)
                if program.has_pool:  # slow to make, and it takes lists that were empty too
                    break
        is_repeated = bool(exits) if batch else self.observed.entries(file, run[0]) > MOST_COPIES
        if is_repeated and (grown := _copied_history(next(iter(programs.values())), scopes)):
            reason = f"all of `{grown}` would be copied again and again, as it grows"
            raise Declined(file, region.first_line, reason)
        tracer = Tracer(self.project, self.files, region, str)
        made_from = [{"file": file, **each} for each in tracer.calls(compiled)]
        if not tracer.is_complete:
            raise Declined(file, region.last_line, "it reaches code that could be edited unnoticed")
        reads = tuple(each for each in calls[0].scope if not (batch and each in GIVEN))
        returns, versions = _returns(code), [*programs.values()]
        return Island(name, run, region, versions, reads, made_from, returns, exits, batch)

    def _scopes(self, scope: HostScope, run: Statements) -> list[dict[str, Value]]:
        """What the run's names held before it, on each occasion that was seen, the latest first."""
        seen = [(node, self.observed.of(scope.source.path, node)) for node in run]
        scopes = []
        for occasion in reversed(seen[0][1].scopes if seen[0][1] else {}):
            values: dict[str, Value] = {}
            assigned = liveness.NO_NAMES
            for node, executed in seen:
                described = executed.scopes.get(occasion, {}) if executed else {}
                values = {n: v for n, v in described.items() if n not in assigned} | values
                assigned |= names_bound(node)
            scopes.append(values)
        return scopes or [{}]

    def _as_region(
        self,
        scope: HostScope,
        run: Statements,
        code: Statements,
        outputs: tuple[str, ...],
        scopes: list[dict[str, Value]],
        batch: Batch | None = None,
    ) -> tuple[Region, list[Call]]:
        """`code` is what is compiled for `run`. There is a call for each combination of types."""
        live, bound = _live_before(code, frozenset(outputs), batch), names_bound(*code)
        calls = [Call({name: each[name] for name in sorted(live & each.keys())}) for each in scopes]
        known = max((call.scope.keys() for call in calls), key=len)
        calls = distinct_calls([call for call in calls if call.scope.keys() == known])
        file, first, last = scope.source.path, run[0].lineno, last_line(run[-1])
        if scope.hides_builtin(live - known - bound):
            raise Declined(file, last, "a variable with no value yet has the name of a built-in")
        # As at module level, no helper may read what the island has assigned but not handed back.
        is_shared = scope.function is None or bound & scope.seen_elsewhere
        function = MODULE_LEVEL if is_shared else scope.region.function
        variables = scope.variables | {*(GIVEN if batch else ())}
        inputs = tuple(name for name in known if name in variables)
        return Region(file, function, first, last, "span", inputs, outputs), calls

    def _scheduled(
        self, region: Region, code: Statements, call: Call, exits: Exits, prefix: str
    ) -> DeviceProgram:
        try:
            version, streams = self.facts.numpy_version, self.facts.task_streams
            pools = not self.device.is_gpu
            lowered = lower(self.project, region, call, version, code, exits, streams, pools)
            if lowered.parts_from_list:
                reason = "a list keeps the very array that is appended, and not a copy; add .copy()"
                raise Declined(region.file, region.first_line, reason)
            if region.outputs or not _returns(code):
                _refuse_copied_containers(lowered.result, region)
            program = schedule(lowered, self.device, prefix)
            if walk.contains(program.body, ir.Kernel):
                notes.refuse_pointless(program, region)
            # On the host, even `u[0] = u[1]` would bring an array back from a GPU.
            elif not (self.device.is_gpu and walk.used_buffers(program.body)):
                raise Passed(region.file, region.first_line, "there is nothing to compile")
        except Declined:
            raise
        except Exception as fault:  # one run's must not cost the other islands
            raise Declined.for_fault(region.file, region.last_line, fault) from fault
        return program


def items_in(value: Value) -> float:
    """The facts describe only the first items of a long list."""
    inner = [items_in(item) for item in value.items.values() if item.kind != "function"]
    if value.kind not in ("sequence", "mapping"):
        return max(1, sum(inner))
    return (value.shape or (0,))[0] * (sum(inner) / len(inner) if inner else 1)


def _copied_history(program: Program, scopes: list[dict[str, Value]]) -> Path | None:
    """`scopes` has the latest first. A pooled list that is resized need not keep growing."""
    sizes = [sum(map(items_in, scope.values())) for scope in scopes]
    is_steady = len(sizes) > 1 and sizes[0] <= (1 + STEADY_GROWTH) * sizes[-1]
    extended = {item.path for item in program.inputs if item.extended}
    grown = [each.owner for each in program.attributes if isinstance(each, paths.Entries)]
    grown += (item.path for item in program.inputs if item.holder and item.path in extended)
    return next(iter(grown), None if is_steady else program.resized)


def _after_exits(before: dict[str, Value], exits: Sequence[Exit]) -> dict[str, Value]:
    """`error = 1` is likely to be one of NumPy's floats once a round has come to measure it."""
    blocks = (liveness.in_scope(each.block) for each in exits)
    assignments = (node for block in blocks for node in block if isinstance(node, ast.Assign))
    computed = names_bound(*(n for n in assignments if not isinstance(n.value, ast.Constant)))
    plain = (n for n in computed & before.keys() if before[n].type_name in _PYTHONS_NUMBERS)
    return before | dict.fromkeys(plain, Value("scalar", "numpy.float64", "float64"))


def _returns(code: Statements) -> bool:
    return any(isinstance(node, ast.Return) for node in liveness.in_scope(code))


def _require_compilable(
    scope: HostScope, run: Statements, code: Statements, batch: Batch | None
) -> None:
    """The compiler takes some statements for whole functions that it could not for a part."""
    file = scope.source.path
    for node in liveness.in_scope(code):
        if isinstance(node, _HOST_ONLY) or (batch and isinstance(node, ast.Return)):
            raise Passed(file, node.lineno, "only Python can run this here")
    if batch:
        return
    for node in code:
        for jump in ast.walk(node) if jumps_out(node) else ():
            if isinstance(jump, ast.Break | ast.Continue):
                raise Passed(file, jump.lineno, "it leaves a loop that stays in Python")
    if not (isinstance(code[-1], ast.Return) or run[-1] is scope.body[-1]):
        for node in liveness.in_scope(code):
            if isinstance(node, ast.Return):
                raise Passed(file, node.lineno, "it returns on some paths only")


def _live_before(code: Statements, outputs: Names, batch: Batch | None) -> Names:
    if _returns(code):  # it may leave before it assigns them
        return liveness.live_before(code, outputs) | outputs
    loop = code[-1]
    if batch and isinstance(loop, ast.For) and not jumps_out(*loop.body):
        # A batch has at least one round, so what each round sets need not have a value before.
        once = [*code[:-1], ast.Assign([loop.target], loop.iter), *loop.body]
        return liveness.live_before(once, outputs)
    return liveness.live_before(code, outputs)


def _refuse_parted(scope: HostScope, run: Statements, exits: Sequence[Exit], made: Program) -> None:
    """A copy for a second name, as after `best = rows[i]`, shows once either is changed."""
    nodes = {*liveness.in_scope(run)}
    nodes -= {*liveness.in_scope(node for node in nodes if isinstance(node, ast.If))}
    renewed = names_bound(*(node for node in nodes if isinstance(node, ast.Assign)))
    text = " ".join(f"{a} {b}" for a, b in made.parted if a != b or a not in renewed)
    text = text.replace(GIVEN[-1], ast.unparse(getattr(run[0], "iter", ast.Pass())))
    words, left = {*re.findall(r"\w+\b(?!\.)", text)}, [n for each in exits for n in each.block]
    if words and (changed := scope.changed_after(run, left, words)):
        reason = f"`{min(changed)}` is changed later, and may have a second name; add .copy()"
        raise Declined(scope.source.path, last_line(run[-1]), reason)


def _refuse_copied_containers(result: ir.Expr, region: Region) -> None:
    """A list comes back as a new one, so two names for one list would part ways."""
    parts = list(_leaves(result))
    made = [part for part in parts if isinstance(part, ir.Call) and part.module == "runtime"]
    if made[1:] or any(isinstance(part, ir.Pack) for part in parts):
        reason = "it leaves lists or dicts that other names may refer to"
        raise Declined(region.file, region.last_line, reason)


def _leaves(result: ir.Expr) -> Iterator[ir.Expr]:
    match result:
        case ir.Pack(items, "tuple") | ir.Op("select", (_, *items)):
            for item in items:
                yield from _leaves(item)
        case _:
            yield result
