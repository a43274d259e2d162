"""A region as the front end leaves it, for one combination of types."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ports import ir
from ports.facts import Value
from ports.ir import sizes, walk
from ports.ir.names import Names
from ports.ir.paths import Path


@dataclass(frozen=True)
class Input:
    """A value that the port reads from its arguments, and what it must turn out to be."""

    path: Path
    facts: Value
    holder: ir.Var | ir.Buffer | None = None  # None for what is only checked
    extended: bool = False  # a list that is only appended to


@dataclass
class Program:
    names: Names
    inputs: list[Input] = field(default_factory=list)
    prologue: ir.Block = ()  # sizes and guards, which come before anything is changed
    body: ir.Block = ()
    result: ir.Expr = ir.NONE
    attributes: dict[Path, ir.Expr] = field(default_factory=dict)  # to assign afterwards
    hints: dict[ir.Var, int] = field(default_factory=dict)  # captured sizes
    has_effects: bool = False  # it draws random numbers
    task_streams: bool = False  # those need not be the original's, only distributed alike
    parts_from_list: bool = False  # an array that the caller has is in a list too, as a copy
    parts_from_input: bool = False  # a result is a copy of what may have been a view of an input
    loses_view: bool = False  # and an attribute is left with it, as after `layer.input = rows[i]`
    parted: set[tuple[str, str]] = field(default_factory=set)  # see `Sharing.parted`
    counts_in_lists: bool = False  # with no check, so their integers have to be far from overflow
    # Large integers that a variable holds as floats, such as `sys.maxsize`, by those floats.
    sentinels: dict[float, int] = field(default_factory=dict)
    has_pool: bool = False  # for lists
    resized: Path | None = None  # leads to a list that is taken whole, and may grow
    contiguous: set[Path] = field(default_factory=set)  # inputs whose reshape has to be a view
    # Buffers that may be the same array at some time, because a loop or a branch rebinds a name.
    aliases: dict[ir.Buffer, frozenset[ir.Buffer]] = field(default_factory=dict)

    @property
    def outputs(self) -> list[ir.Expr]:
        return [self.result, *self.attributes.values()]

    def with_aliases(self, buffers: set[ir.Buffer]) -> set[ir.Buffer]:
        return buffers.union(*(self.aliases.get(buffer, ()) for buffer in buffers))

    def changed_inputs(self) -> list[Input]:
        """A buffer that host code never rebinds stays one array, whatever its aliases are."""
        rebound = {target for call in walk.find(self.body, ir.Host) for target in call.targets}
        written = walk.written_buffers(self.body)
        written |= self.with_aliases(written & rebound)
        return [item for item in self.inputs if item.holder in written]

    def estimate(self, size: ir.Expr) -> int:
        return sizes.estimate(size, self.hints)

    def elements(self, buffer: ir.Buffer) -> int:
        """About how many it had in the captured call."""
        return self.estimate(sizes.product(buffer.shape))

    def was_captured(self, *exprs: ir.Expr) -> bool:
        """Whether estimates of these rest on the captured call alone, and on no guess."""
        return walk.variables(*exprs) <= self.hints.keys()

    def variable(self, name: str, dtype: str = ir.INT, suffix: str = "") -> ir.Var:
        return ir.Var(self.names.fresh(name, suffix), dtype)

    def another(self, like: ir.Var, suffix: str = "") -> ir.Var:
        """A new variable that is named after an old one."""
        return self.variable(self.names.wanted[like.name] + suffix, like.dtype)

    def buffer(self, name: str, dtype: str, shape: ir.Index) -> ir.Buffer:
        return ir.Buffer(self.names.fresh(name), dtype, shape)

    def filling(
        self, buffer: ir.Buffer, at: Callable[[ir.Index], ir.Expr], origin: ir.Origin
    ) -> ir.Block:
        """Parallel loops that give each element of a buffer its value."""
        index = self.indices(buffer.shape)
        store = ir.Store(buffer, index, at(index), origin=origin)
        return walk.array_loops(index, buffer.shape, (store,), origin)

    def refilling(self, made: ir.Alloc) -> ir.Block:
        """What is left of an allocation whose array is already there."""
        fill = made.fill
        return self.filling(made.buffer, lambda _: fill, made.origin) if fill else ()

    def let(
        self, block: list[ir.Statement], origin: ir.Origin, name: str, value: ir.Expr
    ) -> ir.Var:
        """Declares a new variable at the end of `block`."""
        block.append(ir.Let(var := self.variable(name, value.dtype), value, origin=origin))
        return var

    def escaping(self, block: ir.Block) -> set[ir.Buffer]:
        """The buffers that have to exist whole, because the host takes or rebinds them."""
        taken = (walk.summary(statement).whole for statement in block)
        return walk.host_buffers(self.outputs).union(self.aliases, *taken)

    def indices(self, shape: ir.Index) -> ir.Index:
        """New loop variables for the axes of an array."""
        letters = "ijklmnpq"
        return tuple(
            ir.ZERO if size == ir.ONE else self.variable(letters[axis % len(letters)])
            for axis, size in enumerate(shape)
        )
