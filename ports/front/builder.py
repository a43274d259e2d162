"""Collects statements, and turns what they take for granted into guards or checks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ports import ir
from ports.facts import NEWEST_NUMPY
from ports.front.sharing import SHARED, Sharing
from ports.front.values import Array, Unsupported
from ports.ir import paths, polyhedra, sizes, walk
from ports.ir.names import Names
from ports.ir.nodes import Expr, Var
from ports.ir.program import Program
from ports.ir.sizes import SIZE_LIMIT

PROLOGUE, TOP_LEVEL = 0, 1
_OVERFLOWS = {"checked_add", "checked_subtract", "checked_multiply"}


@dataclass
class Scope:
    statements: list[ir.Statement] = field(default_factory=list)
    facts: list[Expr] = field(default_factory=list)  # what holds inside
    counter: Var | None = None
    repeats: bool = False
    is_doubtful: bool = False  # more than its facts decides whether what follows is reached
    first_write: int = 0  # how many came before it
    sizes: dict[Expr, Var] = field(default_factory=dict)  # that already have a variable


class Builder:
    def __init__(self, origin: ir.Origin, parameters: tuple[str, ...]) -> None:
        self.program = Program(Names())
        self.origin = origin
        self.parameters = {paths.Name(name) for name in parameters}
        self.numpy_version = NEWEST_NUMPY
        self.on_cpu = False  # where one thread goes through an array as quickly as a library
        self.in_library = False  # what is being lowered stands for one of NumPy's functions
        self.scopes = [Scope(), Scope()]
        self.symbols: dict[Var, int] = {}  # integers that never change, by their scope's depth
        self.magnitudes: dict[Var, int] = {}
        self.region_file = origin.file
        self.rebound_globals: set[str] = set()
        self.objects: Callable[[], Var]  # the host's `Objects`, which the heap provides
        self.has_wide_characters = False
        self.strings: dict[Var, ir.Buffer] = {}  # their code points
        self.input_columns: set[ir.Buffer] = set()  # of the caller's lists
        self.draws = 0  # how many random draws have been lowered
        self.unnamed: set[ir.Buffer] = set()
        self._outermost: set[Var | ir.Buffer] = set()  # declared outside all loops and branches
        self._unguardable: set[Var] = set()
        self.mutable: set[Var] = set()
        self.sharing = Sharing(self.program)
        self.has_unrolled = False  # one of the caller's lists is taken item by item
        self.has_lists = False
        self.has_copies = False  # some name is given its arrays by copying
        self.renewed: set[ir.Buffer] = set()  # each stands for one name, whose values it is given
        self.equal_sizes: dict[Var, Expr] = {}  # what the prologue's guards establish

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @property
    def in_loop(self) -> bool:
        return self.loops > 0

    @property
    def loops(self) -> int:
        return sum(scope.repeats for scope in self.scopes)

    def emit(self, kind: type[ir.Statement], *fields: object, depth: int = -1) -> None:
        statement = kind(*fields, origin=self.origin)
        self.scopes[depth].statements.append(statement)
        if isinstance(statement, ir.Break | ir.Continue):
            next(s for s in reversed(self.scopes) if s.repeats).is_doubtful = True
        if isinstance(statement, ir.Let | ir.Host) and depth % len(self.scopes) <= TOP_LEVEL:
            self._outermost |= walk.declared([statement])

    def extend(self, block: ir.Block) -> None:
        self.scopes[-1].statements += block

    @contextmanager
    def nested(
        self, *facts: Expr, counter: Var | None = None, repeats: bool = False
    ) -> Iterator[list[ir.Statement]]:
        if counter is not None:
            self.symbols[counter] = self.depth + 1
        known = [fact for fact in polyhedra.affine_parts(facts) if self.is_affine(fact)]
        is_doubtful = not all(map(self.is_affine, facts)) and counter is None
        is_doubtful |= repeats and not counter
        self.scopes.append(
            Scope([], known, counter, repeats, is_doubtful, len(self.sharing.writes))
        )
        try:
            yield self.scopes[-1].statements
        finally:
            self.scopes.pop()

    def let(self, name: str, value: Expr, depth: int = -1, suffix: str = "") -> Var:
        var = self.program.variable(name, value.dtype, suffix)
        self.emit(ir.Let, var, value, depth=depth)
        return var

    def host_object(self, name: str, code: ir.HostExpr, depth: int = -1) -> Var:
        var = self.program.variable(name, ir.OBJECT)
        self.emit(ir.Host, (var,), code, depth=depth)
        return var

    def data_symbol(self, name: str, length: Expr) -> Var:
        """A symbol for a length that a kernel reads, so that no guard can be put on it."""
        var = self.let(name, length)
        self.symbols[var], self.magnitudes[var] = self.depth, SIZE_LIMIT
        self._unguardable.add(var)
        return var

    def note_rows(self, rows: Iterable[Array]) -> None:
        """Lists that are copied into a list. One that is another's row, or the caller's, stays."""
        given = {item.holder for item in self.program.inputs} | self.input_columns
        self.sharing.has_copied_rows |= any(
            source in given or len(source.shape) > row.rank
            for row in rows
            for source in self.sharing.stands_for(row)
        )

    def freeze(self, buffer: ir.Buffer) -> None:
        """It may not change from here on, nor where an earlier line of a loop runs again."""
        self.sharing.frozen.add(buffer)
        for depth, loop in enumerate(self.scopes):
            written = self.sharing.originals([buffer]) & {*self.sharing.writes[loop.first_write :]}
            so_far = (each for scope in self.scopes[depth:] for each in scope.statements)
            if loop.repeats and written and written - walk.declared(so_far):
                raise Unsupported(SHARED)

    def snapshot(self, name: str, value: Expr) -> Expr:
        """`value` as it is now, whatever is assigned or stored later."""
        steady = isinstance(value, ir.Const | Var) and value not in self.mutable
        return value if steady or self.is_affine(value) else self.let(name, value)

    def buffer(self, name: str, dtype: str, shape: ir.Index) -> ir.Buffer:
        return self.program.buffer(name, dtype, shape)

    def suggest_name(self, buffer: ir.Buffer | None, name: str) -> None:
        """An array that was made without a name takes the first that the user gives it."""
        if buffer in self.unnamed:
            self.unnamed.remove(buffer)
            buffer.name = self.program.names.fresh(name)

    def is_fresh(self, buffer: ir.Buffer) -> bool:
        """Whether it was made in this round of the loop that we are in, and has no other owner."""
        innermost = max([TOP_LEVEL, *(at for at, scope in enumerate(self.scopes) if scope.repeats)])
        statements = (s for scope in self.scopes[innermost:] for s in scope.statements)
        is_new = any(isinstance(s, ir.Alloc) and s.buffer is buffer for s in statements)
        is_held = buffer in self.program.aliases or buffer in self.renewed
        return is_new and not (is_held or self.sharing.is_shared(buffer))

    def host_buffer(self, name: str, dtype: str, hints: list[int | None], depth: int) -> ir.Buffer:
        """A buffer whose shape is known only once host code has it. `read_shape` then reads it."""
        name = self.program.names.fresh(name)
        axes = {1: ["len"], 2: ["rows", "cols"]}.get(len(hints), map(str, range(len(hints))))
        shape = tuple(self.program.variable(f"{name}_{axis}") for axis in axes)
        for size, hint in zip(shape, hints, strict=True):
            self.symbols[size], self.magnitudes[size] = depth, SIZE_LIMIT
            if hint is not None:
                self.program.hints[size] = hint
        return ir.Buffer(name, dtype, shape)

    def read_shape(self, buffer: ir.Buffer, depth: int = -1) -> None:
        for axis, size in enumerate(buffer.shape):
            self.emit(ir.Let, size, ir.Size(ir.Whole(buffer), axis), depth=depth)

    def may_alias(self, *buffers: ir.Buffer) -> None:
        group = frozenset(self.program.with_aliases(set(buffers)))
        self.program.aliases.update(dict.fromkeys(group, group))

    def estimate(self, size: Expr) -> int:
        return self.program.estimate(size)

    def is_affine(self, expr: Expr) -> bool:
        return polyhedra.is_affine(expr) and all(v in self.symbols for v in walk.variables(expr))

    def limit_sizes(self, expr: Expr) -> None:
        """Guard the symbols of an affine expression, so that arithmetic on them is safe."""
        for var in sorted(walk.variables(expr) - self.magnitudes.keys(), key=str):
            self.magnitudes[var] = SIZE_LIMIT
            small = sizes.at_most(ir.Op("absolute", (var,), ir.INT), ir.Const(SIZE_LIMIT))
            self.emit(ir.Require, small, f"{var.name} is too large", depth=self.symbols[var])

    def size(self, name: str, value: Expr) -> Expr:
        """An int64 that is to be a length or a loop bound, in a form that `sizes` can use."""
        if not self.is_affine(value) and (self.depth == TOP_LEVEL or self._can_come_first(value)):
            value = self._named_size(name, value, TOP_LEVEL)
            self.symbols[value] = TOP_LEVEL
        if self.is_affine(value):
            self.limit_sizes(value)
            return value
        if any(value in scope.sizes.values() for scope in self.scopes):
            return value
        limits = ir.Const(-SIZE_LIMIT), ir.Const(SIZE_LIMIT)
        return self._named_size(name, ir.Op("in_range", (value, *limits), ir.INT))

    def _can_come_first(self, value: Expr) -> bool:
        """Whether it can be computed before all the loops, and then only fails by overflowing."""
        used = walk.variables(value)
        checks = {part.name for part in walk.parts(value) if isinstance(part, ir.Op)} & ir.CHECKS
        known = all(var in self._outermost or self.from_caller(var) for var in used)
        return known and checks <= _OVERFLOWS and not (used & self.mutable or walk.loads(value))

    def _named_size(self, name: str, value: Expr, depth: int = -1) -> Var:
        """One variable for one value, so that shapes that are equal also look equal."""
        for scope in self.scopes[: depth % len(self.scopes) + 1]:
            if value in scope.sizes:
                return scope.sizes[value]
        if walk.loads(value) or walk.variables(value) & self.mutable:
            return self.let(name, value)
        var = value if isinstance(value, Var) else self.let(name, value, depth)
        self.scopes[depth].sizes[value] = var
        return var

    def canonical(self, expr: Expr) -> Expr:
        return sizes.substitute(expr, self.equal_sizes)

    def facts(self) -> list[Expr]:
        return [self.canonical(fact) for scope in self.scopes for fact in scope.facts]

    def proves(self, condition: Expr) -> bool:
        condition = self.canonical(condition)
        if isinstance(condition, ir.Const):
            return bool(condition.value)
        opposite = sizes.negate(condition)
        return self.is_affine(condition) and not polyhedra.possible([*self.facts(), opposite])

    def held_in_capture(self, condition: Expr, usual: Expr) -> bool:
        """A guess, which takes each integer whose value is unknown to be of the `usual` size."""
        facts = [*self.facts(), sizes.negate(self.canonical(condition))]
        given = walk.variables(*facts) - {scope.counter for scope in self.scopes}
        guessed = {v: ir.Const(self.program.hints.get(v, self.estimate(usual))) for v in given}
        return not polyhedra.possible(sizes.substitute(fact, guessed) for fact in facts)

    def is_likely(self, condition: Expr, usual: Expr) -> bool:
        """Whether to guard it. The data may keep this code away from just where it would fail."""
        is_sure = not any(scope.is_doubtful for scope in self.scopes)
        return is_sure or self.proves(condition) or self.held_in_capture(condition, usual)

    def assume(self, condition: Expr, reason: str, insist: bool = False) -> bool:
        """Make `condition` hold here, by a proof or by a guard outside the loops, if possible.

        Unless we `insist`, a guard that ordinary sizes would fail does not count.
        """
        if self.proves(condition):
            return True
        if not self.is_affine(condition):
            return False
        condition, facts = self.canonical(condition), self.facts()
        counters = [scope.counter for scope in self.scopes if scope.counter]
        if walk.variables(condition) & self._unguardable:
            return False
        facts = [fact for fact in facts if not walk.variables(fact) & self._unguardable]
        outer = walk.variables(condition, *facts) - set(counters)
        depth = max((self.symbols[var] for var in outer), default=PROLOGUE)
        inner = [counter for counter in counters if self.symbols[counter] > depth]
        loops = [self.canonical(fact) for s in self.scopes if s.counter for fact in s.facts]
        loops = [fact for fact in loops if fact in facts]
        guard, plausible = polyhedra.guard_for(condition, facts, inner, loops)
        if guard == ir.FALSE or not (plausible or insist) or self._fails_in_capture(guard):
            return False
        for part in polyhedra.conjuncts(guard):
            self._guard(part, f"{reason} at line {self.origin.line}", depth)
        return True

    def _fails_in_capture(self, guard: Expr) -> bool:
        """Then the data must keep the code from where it fails, which only a kernel can see."""
        if not (self.program.was_captured(guard) and self.in_loop):
            return False
        captured = {var: ir.Const(self.estimate(var)) for var in walk.variables(guard)}
        return not polyhedra.possible([sizes.substitute(guard, captured)])

    def _guard(self, condition: Expr, reason: str, depth: int) -> None:
        guard = ir.Require(condition, reason, origin=self.origin)
        earlier = [s.condition for s in self.scopes[depth].statements if isinstance(s, ir.Require)]
        if condition not in earlier and condition != ir.TRUE:
            self.scopes[depth].statements.append(guard)

    def require(self, condition: Expr, reason: str, insist: bool = True) -> None:
        """For what only decides whether the answer counts: a kernel may run on after it fails."""
        named = {*self.symbols, *(var for scope in self.scopes for var in scope.sizes.values())}
        steady = not walk.loads(condition) and walk.variables(condition) <= named
        earlier = (
            s for scope in self.scopes for s in scope.statements if isinstance(s, ir.Require)
        )
        if steady and any(s.condition == condition for s in earlier):
            return
        if not self.assume(condition, reason, insist):
            self.emit(ir.Require, condition, f"{reason} at line {self.origin.line}")

    def checked_size(self, size: Expr, condition: Expr, reason: str) -> Expr:
        """`size`, which is only safe to loop over if `condition` holds. Otherwise it is zero."""
        if self.assume(condition, reason, insist=True):
            return size
        return self._named_size("count", ir.Op("ensure", (size, condition), ir.INT))

    def same_size(self, size: Expr, other: Expr) -> Expr:
        reason = "array shapes differ"
        gap = sizes.terms(self.canonical(sizes.subtract(size, other)))
        entry = all(atom == ir.ONE or self.from_caller(atom) for atom in gap)
        unconditional = all(scope.counter for scope in self.scopes[TOP_LEVEL + 1 :])
        solvable = [atom for atom, count in gap.items() if abs(count) == 1 and atom != ir.ONE]
        if not (entry and unconditional and solvable):
            checked = self.checked_size(size, sizes.equal(size, other), reason)
            match size:
                case ir.Op("min", (Var() as count, limit)) if (
                    checked != size and count not in self.symbols and self.is_affine(limit)
                ):
                    return sizes.smaller(checked, limit)  # a batch keeps its limit
            return checked
        # From here on the two are one size, which lets loops over either be fused.
        sides = ({k: n * sign for k, n in gap.items() if n * sign > 0} for sign in (1, -1))
        self._guard(
            sizes.equal(*map(sizes.from_terms, sides)),
            f"{reason} at line {self.origin.line}",
            PROLOGUE,
        )
        var = max(solvable, key=lambda atom: (atom in self.program.hints, self._age(atom)))
        assert isinstance(var, Var)
        rest = {atom: -count * gap[var] for atom, count in gap.items() if atom != var}
        solved = {var: sizes.from_terms(rest)}
        known = {old: sizes.substitute(new, solved) for old, new in self.equal_sizes.items()}
        self.equal_sizes = known | solved
        return size

    def from_caller(self, atom: Expr) -> bool:
        return isinstance(atom, Var) and self.symbols.get(atom) == PROLOGUE

    def _age(self, symbol: Expr) -> int:
        return [*self.symbols].index(symbol)  # type: ignore[arg-type]
