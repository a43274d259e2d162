"""Choose the islands: the longest runs of statements that compile, and that are worth a call."""

import ast
import copy
import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import replace

from ports import ir
from ports.emit.entry import may_fail_midway
from ports.facts import Executed, Observation, RegionFacts
from ports.front.syntax import label
from ports.ir import paths, sizes
from ports.ir.names import Names
from ports.outline.batches import Batch, as_batch, output_of
from ports.outline.blockers import Blockers
from ports.outline.compiling import RARE, Island, IslandCompiler, Passed, items_in
from ports.outline.observed import Observed, Statements
from ports.outline.scopes import HostScope, blocks_of, with_blocks
from ports.port import Blocker, Declined
from ports.schedule.device import CPU, Device
from ports.schedule.traffic import find_traffic
from ports.source import liveness
from ports.source.project import Project, first_line, last_line
from ports.source.regions import jumps_out, region_at

LEAST_SHARE = 0.01  # of the region's time. Each island is compiled, and loaded at every start
GPU_GAIN = 10  # over a CPU port's, which makes smaller shares matter
LEAST_GAIN = 2.0  # the statements' time in Python, over what it costs just to enter their island
BRIEF_S = 2e-3  # in Python. Work this short may be thrown away now and then, at an exit
LONGEST_SILENCE_S = 0.05  # a round in Python, for which what it prints may wait
SELDOM = 0.005  # of a loop's rounds. What is printed on no more of them is left to an exit
CPU_CALL_S, GPU_CALL_S = 12e-6, 40e-6  # the guards, and the launch
DRAWS_S = 12e-6  # keeping the states of the random generators
POOL_S = 300e-6  # setting room aside for lists, and the first touch of its pages
FRAME_INPUT_S, FRAME_ROW_S = 50e-6, 10e-9  # asking pandas for something; assigning a column
ARRAY_ELEMENT_S, LIST_ITEM_S = 1.5e-9, 80e-9  # keeping an array for an undo; converting a list
QUICKEST_ROUND_S = 30e-9  # of a loop in Python
MOST_CPU_S = 10.0  # for trying to compile runs, after which the rest stays on the host
# Where the whole region fell back, loops run in batches to this depth, as an image's rows and
# columns do, also in helpers that are so many calls away. Python has only the rounds that fail.
BATCHED_DEPTH, DEEPEST_CALLS = 2, 4
LONGEST_TRIMMED = 8  # statements. A longer run that is refused as a whole is halved


class Outliner:
    """Goes through a region, and through the helpers that its host code calls."""

    def __init__(
        self, project: Project, facts: RegionFacts, observation: Observation, device: Device = CPU
    ) -> None:
        self._project, self._facts, self._device = project, facts, device
        self.region = HostScope(project[facts.region.file], facts.region)
        self._observed = Observed(project, observation, facts.region.file, self.region.body)
        self._compiler = IslandCompiler(project, facts, self._observed, observation.files, device)
        self._call_s = GPU_CALL_S if device.is_gpu else CPU_CALL_S
        self._batched_depth = BATCHED_DEPTH * facts.falls_back
        self._free_entries = 0  # a run that is entered no more often is worth it, however brief

    def run(self) -> None:
        self._choose()
        if self._device.is_gpu and self.islands:
            # Between those islands, host code that touches an array would bring it back.
            entries = (self._observed.entries(i.region.file, n) for n, i in self.islands.items())
            self._free_entries = max(entries)
            self._choose()

    def _choose(self) -> None:
        self.islands: dict[ast.stmt, Island] = {}  # by their first statements
        self.batches: dict[ast.stmt, Island] = {}  # by their loops, which stay in the host code
        self.helpers: dict[str, HostScope] = {}  # that are copied, by qualified name
        self.calls: dict[ast.stmt, set[str]] = {}  # by what names a host statement calls those
        self._names, self._deadline = Names(), time.thread_time() + MOST_CPU_S
        self._blockers = Blockers(self._project, self._observed)
        self._refusals: dict[ast.stmt, Declined] = {}  # of each statement, with all its blocks
        self._weight = 1.0  # the part of a statement's entries that the host makes
        self._depth = 0  # how many of the host's loops we are in
        self._visited: dict[tuple[str, int], HostScope | None] = {}
        region = self._facts.region
        if region.kind == "function":
            self._visited[region.file, region.first_line] = None
        self._block(self.region, self.region.body)

    @property
    def all_islands(self) -> list[Island]:
        return [*self.islands.values(), *self.batches.values()]

    @property
    def compiled_share(self) -> float:
        return sum(island.share for island in self.all_islands)

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        return self._blockers.ranked()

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
        file, blockers = scope.source.path, self._blockers
        if (executed := self._observed.of(file, node)) is None:
            return False
        weight, first = self._weight, len(blockers.unsettled)
        explained = self.compiled_share + blockers.share
        if batch := self._batch(scope, node, executed):
            self.batches[node] = batch
            if batch.leaves_last:
                return True  # an island in that round would hand back copies too
            self._weight *= (
                1 if self._depth + 1 < self._batched_depth else self._left_to_host(batch)
            )
        else:
            self._explain(scope, node, executed)
        helpers = [found for callee in executed.callees if (found := self._helper(*callee))]
        if helpers:
            self.calls[node] = {name for helper in helpers for name in _names_for(helper, executed)}
        self._depth += isinstance(node, liveness.Loop)
        inside = [self._block(scope, block) for block in blocks_of(node)]
        self._depth -= isinstance(node, liveness.Loop)
        self._weight = weight
        if isinstance(node, liveness.Loop):
            if not (batch or blockers.unsettled[first:]) and node in self._refusals:
                self._note(self._refusals[node])  # no one statement of it is refused alone
            explained = self.compiled_share + blockers.share - explained
            blockers.charge(first, self._share(scope, [node]) - explained)
        return bool(batch or helpers) or any(inside)

    def _helper(self, file: str, line: int) -> HostScope | None:
        if (file, line) not in self._visited:
            self._visited[file, line] = None
            scope = HostScope(self._project[file], region_at(self._project, file, line))
            if scope.region.function in self.helpers:  # a namesake, in another file
                return None
            try:
                scope.require_copyable()
            except Declined as declined:
                self._note(declined)
                return None
            # On a GPU, only a copy can tell which arrays it needs back.
            if self._block(scope, scope.body) or self._device.is_gpu:
                self._visited[file, line] = self.helpers[scope.region.function] = scope
        return self._visited[file, line]

    def _longest_island(self, scope: HostScope, rest: Statements) -> Island | None:
        if not self._has_time():
            return None
        run = list(itertools.takewhile(lambda node: self._may_compile(scope, node), rest))
        while run and self._has_time() and self._is_worth(scope, run, self._call_s):
            try:
                return self._island(scope, run)
            except Declined as declined:
                position = _position_of(declined, scope.source.path, run)
                if declined.is_fault:
                    self._note(declined)
                elif declined.within or not run[1:]:  # else where the run ends may be the cause
                    self._refusals[run[position]] = declined
                del run[position:]
        return None

    def _may_compile(self, scope: HostScope, node: ast.stmt) -> bool:
        """A list keeps the very array that is appended to it, which an island would copy."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(attr="append"))):
                return False
        if self._depth < self._batched_depth and self._runs_a_loop(scope.source.path, [node]):
            return False
        is_interruptible = not scope.interruptible_loops.isdisjoint(liveness.in_scope([node]))
        return bool(self._observed.entries(scope.source.path, node)) and not is_interruptible

    def _runs_a_loop(self, file: str, run: Statements, calls: int = DEEPEST_CALLS) -> bool:
        nodes = [node for node in liveness.in_scope(run) if isinstance(node, ast.stmt)]
        seen = filter(None, (self._observed.of(file, node) for node in nodes))
        callees = {callee for executed in seen for callee in executed.callees if calls}
        return any(isinstance(node, liveness.Loop) for node in nodes) or any(
            self._runs_a_loop(home, found[1].body, calls - 1)
            for home, line in callees
            if (found := self._project[home].function_at(line))
        )

    def _batch(self, scope: HostScope, node: ast.stmt, executed: Executed) -> Island | None:
        batch = as_batch(scope, node, executed)
        if batch is None or not (self._has_time() and self._is_worth(scope, [node], self._call_s)):
            return None
        rounds = self._observed.entries(scope.source.path, batch.loop.body[0])
        round_s = max(executed.seconds / max(rounds, 1), QUICKEST_ROUND_S)
        # A handler for Ctrl-C would find the variables ahead of what has been written.
        may_wait = round_s <= LONGEST_SILENCE_S and not scope.interruptible_loops
        # As an exit, a `print` on every tenth round would leave a tenth of the work to Python.
        often = [min(max(SELDOM * rounds, 1), RARE * rounds), RARE * rounds] * may_wait
        outputs = [output_of(scope, node, self._observed, least) for least in often] or [None]
        for output in {len(each.lines) if each else 0: each for each in outputs}.values():
            try:
                island = self._island(scope, [node], replace(batch, output=output))
            except Declined as declined:
                self._refusals[node] = declined
                continue
            entry_rounds = 2.0 ** round(math.log2(self._entry_cost_s(island) / round_s))
            return replace(island, entry_rounds=entry_rounds)
        return None

    def _left_to_host(self, island: Island) -> float:
        """The part of the rounds that may reach an exit, given how few of them were seen."""
        assert island.batch is not None
        exits = [each for each in island.exits if not each.is_fatal]
        rounds = self._observed.entries(island.region.file, island.batch.loop.body[0])
        # One that takes time but was not seen may run on every round, once a burn-in is over.
        unseen = sum(self._observed.share(e.file, e.block) for e in exits if not e.entries)
        seen = (sum(each.entries for each in exits) + bool(exits)) / (rounds + 1)
        return min(1.0, max(seen, unseen))

    def _island(self, scope: HostScope, run: Statements, batch: Batch | None = None) -> Island:
        file, observed = scope.source.path, self._observed
        name = _name_for(scope, run, batch)
        is_brief = observed.seconds(file, run) <= BRIEF_S * observed.entries(file, run[0])
        unique = copy.deepcopy(self._names).fresh(name)
        island = self._compiler.island(scope, run, unique, batch, is_brief)
        # Each exit from a batch costs a few entries: before it, at it, and after it.
        exits = sum(each.entries for each in island.exits) * bool(batch)
        entries = 1 + 3 * exits / observed.entries(file, run[0])
        if not self._is_worth(scope, run, entries * self._entry_cost_s(island)):
            raise Passed(file, island.region.last_line, "it is too brief to be worth a call")
        self._names.fresh(name)
        left_out = sum(observed.share(each.file, each.block) for each in island.exits)
        for line in batch.output.lines if batch and batch.output else ():
            left_out += observed.own_share(file, line.original)
        return replace(island, share=max(0.0, self._share(scope, run) - self._weight * left_out))

    def _explain(self, scope: HostScope, node: ast.stmt, executed: Executed) -> None:
        """Note what the compiler says to this statement alone, without the blocks in it."""
        share = self._observed.share(scope.source.path, [node])
        is_seldom = executed.entries == 1 or self._weight < 1 or not self._has_time()
        if is_seldom and share < LEAST_SHARE:
            return
        alone = node
        if isinstance(node, ast.Return) or (jumps_out(node) and not blocks_of(node)):
            value = getattr(node, "value", None) or ast.Constant(0)
            alone = ast.copy_location(ast.Expr(value), node)
        header = with_blocks(alone, lambda block: [ast.copy_location(ast.Pass(), n) for n in block])
        if declined := self._compiler.refusal_of(scope, header, node):
            self._note(declined)

    def _note(self, declined: Declined) -> None:
        if not isinstance(declined, Passed):
            self._blockers.note(declined)

    def _share(self, scope: HostScope, run: Statements) -> float:
        return self._weight * self._observed.share(scope.source.path, run)

    def _has_time(self) -> bool:
        return time.thread_time() < self._deadline

    def _is_worth(self, scope: HostScope, run: Statements, cost_s: float) -> bool:
        file = scope.source.path
        entries = self._observed.entries(file, run[0])
        is_long = self._observed.seconds(file, run) >= LEAST_GAIN * cost_s * entries
        least = LEAST_SHARE / (GPU_GAIN if self._device.is_gpu else 1)
        pays = is_long and self._share(scope, run) >= least
        return pays or entries <= self._free_entries

    def _entry_cost_s(self, island: Island) -> float:
        program = island.programs[0]
        cost_s = self._call_s + DRAWS_S * program.has_effects + POOL_S * program.has_pool
        written = find_traffic(program).written
        is_copied = not self._device.is_gpu and (island.batch or may_fail_midway(program))
        for item in program.changed_inputs() if is_copied else ():
            assert isinstance(item.holder, ir.Buffer)
            shape = item.holder.shape
            if box := written.get(item.holder):
                shape = (sizes.subtract(box[0][1], box[0][0]), *shape[1:])
            cost_s += ARRAY_ELEMENT_S * max(0, program.estimate(sizes.product(shape)))
        for item in program.inputs:
            cost_s += FRAME_INPUT_S * isinstance(item.path, paths.OfFrame)
            if paths.OfFrame(item.path, "CellsOfFrame") in program.attributes:
                cost_s += 4 * FRAME_INPUT_S + FRAME_ROW_S * (item.facts.shape or (0,))[0]
        lists = (item for item in program.inputs if item.holder and item.facts.kind == "sequence")
        return cost_s + LIST_ITEM_S * sum(items_in(item.facts) for item in lists)


def _position_of(declined: Declined, file: str, run: Statements) -> int:
    """Of the statement that holds the refusal, or calls the helper that does."""
    for place in (*declined.within[::-1], (declined.refusal.file, declined.refusal.line)):
        for position, node in enumerate(run):
            if place[0] == file and node.lineno <= place[1] <= last_line(node):
                return position
    return len(run) - 1 if len(run) <= LONGEST_TRIMMED else len(run) // 2


def _name_for(scope: HostScope, run: Statements, batch: Batch | None) -> str:
    """After its function, and the first thing that it assigns or calls."""
    holder = scope.function.name if scope.function else "loop"
    stored = (n for n in liveness.in_scope(run) if isinstance(getattr(n, "ctx", None), ast.Store))
    counters = {node.target for node in liveness.in_scope(run) if isinstance(node, ast.For)}
    target = next((node for node in stored if node not in counters), None)
    if not batch and isinstance(target, ast.expr):
        return f"{holder}_update_{label(target)}"
    called = (label(node.func) for node in liveness.in_scope(run) if isinstance(node, ast.Call))
    return f"{holder}_{'rounds' if batch else next(called, 'result')}"


def _names_for(helper: HostScope, executed: Executed) -> Iterator[str]:
    """Its own, and those of the variables that held it."""
    assert helper.function is not None
    yield helper.function.name
    for name, value in (item for scope in executed.scopes.values() for item in scope.items()):
        if value.file == helper.source.path and value.line == first_line(helper.function):
            yield name
