"""The loop IR. Every expression has one NumPy dtype, and casts and checks are explicit.

Names are unique in a program. Loops count upwards in steps of one. Buffers are indexed in bounds:
an index that could not be proved so is wrapped in a check.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

INT, FLOAT, COMPLEX, BOOL = "int64", "float64", "complex128", "bool"
OBJECT = "object"  # the dtype of what only the host can hold
# "xp" is the library that holds the port's arrays, NumPy or CuPy. "runtime" is `ports.runtime`.
Module = Literal["xp", "np", "builtins", "runtime"]
ListItems = Literal["python", "numpy"] | None

# Operations that can fail where Python would raise, or would leave 64 bits. A failure sets the
# port's fault flag and gives a harmless value; the call is then handed back to the original.
CHECKS = frozenset({
    "checked_add", "checked_subtract", "checked_multiply", "checked_power", "checked_index",
    "checked_int", "ensure", "in_range", "non_zero", "non_negative", "positive", "not_infinite",
    "not_nan", "real_power",
})  # fmt: skip


@dataclass(frozen=True)
class Const:
    value: bool | int | float | complex
    dtype: str = INT


@dataclass(frozen=True)
class Var:
    name: str
    dtype: str = INT


@dataclass(eq=False)
class Buffer:
    name: str
    dtype: str
    shape: tuple[Expr, ...]
    list_of: ListItems = None  # set if it stands for a list of numbers
    # On a GPU: in its main memory, in a block's shared memory, or in a thread's registers.
    home: Literal["device", "block", "thread"] = "device"
    is_reserve: bool = False  # room for far more items than are likely to come


@dataclass(frozen=True)
class Load:
    buffer: Buffer
    index: tuple[Expr, ...]

    @property
    def dtype(self) -> str:
        return self.buffer.dtype


@dataclass(frozen=True)
class Op:
    """Named as NumPy's ufuncs are. `select`, `and` and `or` evaluate only what they need."""

    name: str
    args: tuple[Expr, ...]
    dtype: str
    # What gives the original's last digit, if not an instruction or the C library's namesake.
    rounded_by: Literal["pow", "numpy", "blas"] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Reduce:
    """`body` folded with `op` over `indices`, each from zero to its extent, in any order."""

    op: str
    indices: tuple[Var, ...]
    extents: tuple[Expr, ...]
    body: Expr
    dtype: str


@dataclass(frozen=True)
class HostExpr:
    """An expression that only the host can evaluate, so never part of a kernel.

    Its operands are those of its fields that are expressions or tuples of them.
    """

    @property
    def dtype(self) -> str:
        return BOOL if isinstance(self, Distinct) else INT if isinstance(self, Size) else OBJECT


@dataclass(frozen=True)
class Whole(HostExpr):
    """A buffer as an array object."""

    buffer: Buffer


@dataclass(frozen=True)
class Size(HostExpr):
    """An array's length along one axis."""

    array: Whole
    axis: int


@dataclass(frozen=True)
class Span(HostExpr):
    """`start:stop` among a subscript's picks."""

    start: Expr | None = None
    stop: Expr | None = None


@dataclass(frozen=True)
class Subscript(HostExpr):
    """A view. Each pick is an integer, a `Span`, or `NONE` for a new axis."""

    array: Expr
    picks: tuple[Expr, ...]


@dataclass(frozen=True)
class Transpose(HostExpr):
    array: Expr
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reshape(HostExpr):
    array: Expr
    shape: tuple[Expr, ...]


@dataclass(frozen=True)
class Compress(HostExpr):
    """`array[mask]`: a new array, whose length depends on the data."""

    array: Expr
    mask: Expr


@dataclass(frozen=True)
class MatMul(HostExpr):
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Symbol(HostExpr):
    """A member of a module, such as `np.random`. With no name, the module itself."""

    module: Module
    name: str = ""


@dataclass(frozen=True)
class Keyword(HostExpr):
    """`name=value` among a call's arguments."""

    name: str
    value: Expr


@dataclass(frozen=True)
class Call(HostExpr):
    """A library's function. `name` may be dotted, as in "linalg.solve" or "scipy.fft.dct"."""

    module: Module
    name: str
    args: tuple[Expr, ...] = ()
    keywords: tuple[Keyword, ...] = ()


@dataclass(frozen=True)
class MethodCall(HostExpr):
    owner: Expr
    name: str
    args: tuple[Expr, ...] = ()
    keywords: tuple[Keyword, ...] = ()


@dataclass(frozen=True)
class Draw(HostExpr):
    """Random numbers from the generator `source`. It is always the whole value of a `Host`.

    So the passes keep it in its place. Of the host's expressions, a CPU's kernel can hold this one.
    An argument is a number, or a `Whole` with a value for each of the numbers in `shape`.
    """

    source: Expr
    kind: str  # of generator; with `method`, it names a sampler
    method: str
    args: tuple[Expr, ...] = ()
    shape: tuple[Expr, ...] = ()
    is_own: bool = False  # one round of a loop has seeded the generator, and no other uses it


@dataclass(frozen=True)
class Pack(HostExpr):
    """A new tuple, list or dict. A dict's items are its keys and values in turn."""

    items: tuple[Expr, ...] = ()
    kind: Literal["tuple", "list", "dict"] = "tuple"


@dataclass(frozen=True)
class Box(HostExpr):
    """A number as an object of Python's own type, or else of NumPy's.

    If its type depends on the path taken, `type_code` picks among bool, int, float, complex and
    that type.
    """

    value: Expr
    python: bool
    type_code: Expr | None = None


@dataclass(frozen=True)
class Object(HostExpr):
    """A constant that is not a kernel's number: None, a string, or a tuple of constants."""

    value: object


@dataclass(frozen=True)
class Distinct(HostExpr):
    """`left is not right`."""

    left: Expr
    right: Expr


Expr = Const | Var | Load | Op | Reduce | HostExpr
Index = tuple[Expr, ...]
ZERO, ONE = Const(0), Const(1)
TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
NONE, XP = Object(None), Symbol("xp")


@dataclass(frozen=True, order=True)
class Origin:
    file: str
    line: int


@dataclass(frozen=True)
class Statement:
    origin: Origin = field(kw_only=True, compare=False)


Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Let(Statement):
    """Declares a variable for the rest of its block."""

    var: Var
    value: Expr


@dataclass(frozen=True)
class Assign(Statement):
    var: Var
    value: Expr


@dataclass(frozen=True)
class Store(Statement):
    buffer: Buffer
    index: Index
    value: Expr

    @property
    def place(self) -> Load:
        return Load(self.buffer, self.index)


@dataclass(frozen=True)
class Atomic(Statement):
    """Folds `value` into an element that other threads may be updating too."""

    op: str
    buffer: Buffer
    index: Index
    value: Expr

    @property
    def place(self) -> Load:
        return Load(self.buffer, self.index)


@dataclass(frozen=True)
class Alloc(Statement):
    buffer: Buffer
    fill: Const | None = None


@dataclass(frozen=True)
class Carried:
    """How a parallel loop's iterations combine into a variable that is declared outside it.

    `op` is a fold such as "add"; or "last" for the value that the last iteration to set it left;
    or "lowest" or "highest" for a record, as in argmin; or "with" for what is set with that `key`.
    """

    var: Var
    op: str
    key: Var | None = None


@dataclass(frozen=True)
class Tiling:
    """Marks a loop of rounds that is the body of parallel loops over a grid.

    Each round after the first reads, at every point, what the one before would have stored. Only
    the last one's stores are made. With no round, the arrays are copied.
    """

    arrays: tuple[tuple[str, str], ...]  # the names of one that is read, and of its successor
    rounds: int  # at most
    sides: tuple[int, ...]  # of a tile
    threads: int  # in the block that takes it
    slices: int = 0  # if a tile streams along the grid's first axis: through how many
    ahead: int = 0  # and how many of them are loaded before they are needed

    @property
    def rows(self) -> int:
        """The points that one thread has."""
        return math.prod(self.sides) // self.threads


@dataclass(frozen=True)
class For(Statement):
    var: Var
    start: Expr
    stop: Expr
    body: Block
    parallel: bool = False
    carried: tuple[Carried, ...] = ()
    implicit: bool = False  # it stands for an array operation, not for a loop of the user's
    note: str = ""  # why it is sequential, or how it was made parallel
    by_blocks: bool = False  # each iteration belongs to one block of GPU threads
    unrolled: bool = False
    step: Expr = ONE  # other than one only once the iterations are shared among threads
    tiling: Tiling | None = None


@dataclass(frozen=True)
class While(Statement):
    condition: Expr
    body: Block


@dataclass(frozen=True)
class If(Statement):
    condition: Expr
    body: Block
    orelse: Block = ()


@dataclass(frozen=True)
class Break(Statement):
    pass


@dataclass(frozen=True)
class Continue(Statement):
    pass


@dataclass(frozen=True)
class Require(Statement):
    """Hands the call back to the original unless `condition` holds."""

    condition: Expr
    reason: str


@dataclass(frozen=True)
class Host(Statement):
    """`targets = value` in host code: a library call, or arrays that change names."""

    targets: tuple[Var | Buffer, ...]
    value: HostExpr
    library: str = ""  # what it calls, in words for the user


@dataclass(frozen=True)
class Product:
    """What decides how a matrix product is best computed."""

    sides: tuple[int, int, int]  # in the captured call: rows, terms in each sum, and columns
    # Of the larger operand:
    is_input: bool
    is_stored: bool  # the library can read it where it is


@dataclass(frozen=True)
class Choice(Statement):
    """Two ways to fill a buffer that the same block has allocated, of which a pass keeps one."""

    buffer: Buffer
    body: Block  # by loops, which can join the code around them
    orelse: Block  # by the library, which makes an array of its own
    product: Product | None = None


@dataclass(frozen=True)
class Evaluate(Statement):
    """An operation that is run for its effect, such as a barrier."""

    value: Op


@dataclass(frozen=True)
class Kernel(Statement):
    """Statements that run as one compiled function, where the host would have run them."""

    name: str
    body: Block
    outputs: tuple[Var, ...]  # variables of the host that it assigns
    width: Expr  # about how many iterations can run at once
    work: Expr  # about how many there are in all
    sizes: tuple[Var, ...] = ()  # those whose values it is worth compiling for
    chunk: Var | None = None  # set by the launch, to another number in each thread
    block_sums: Buffer | None = None  # whose atomic sums each block first gathers by itself
    rebound: tuple[Buffer, ...] = ()  # on a CPU: the host's names that it gives other arrays
    threads: int = 0  # in a block, if its code counts on that

    @property
    def returned(self) -> tuple[Var | Buffer, ...]:
        return (*self.outputs, *self.rebound)
