"""The two ways in which an array's name comes through a loop or a branch that rebinds it.

In both, each name has one buffer, found by its key. A join point calls:

- `declare` on entry. `model` has the name, dtype and rank. If `shared`, other names hold `first`.
- `arrive` where a path ends. The names that are not rebound here hold the `others`.
- `current` for the array where paths have joined, and `close` at the end.
"""

from ports import ir
from ports.front import arrays
from ports.front.builder import Builder
from ports.front.values import Array, whole
from ports.ir import sizes, walk

LARGEST_CHOSEN = 2**20  # elements


class Reshaped(Exception):
    """The arrays that these keys get may have other shapes than the ones that they had."""


class NotCopyable(Exception):
    pass


def _has_shape_of(b: Builder, array: Array, buffer: ir.Buffer) -> bool:
    same = sizes.all_of(*map(sizes.equal, array.shape, buffer.shape))
    given = b.proves(same) or all(map(b.from_caller, walk.variables(same)))
    pairs = zip(array.shape, buffer.shape, strict=True)
    held = b.program.was_captured(same) and all(b.estimate(x) == b.estimate(y) for x, y in pairs)
    return given and b.assume(same, "an array changes its shape", insist=held)


class ByReference:
    """Host code rebinds the names, as the original does. No kernel can span that."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.buffers: dict[object, ir.Buffer] = {}
        self.reshaped: set[object] = set()

    def declare(
        self, key: object, model: ir.Buffer, first: Array | None, varies: bool, shared: bool
    ) -> None:
        b = self.b
        if first is None or varies:
            self.reshaped.add(key)
            buffer = b.host_buffer(model.name, model.dtype, [None] * len(model.shape), b.depth)
        else:
            buffer = b.buffer(model.name, model.dtype, first.shape)
        self.buffers[key], buffer.list_of = buffer, model.list_of
        if first is None:
            b.emit(ir.Host, (buffer,), ir.NONE)
        else:
            self._rebind({buffer: first})

    def arrive(self, values: dict[object, Array], others: set[ir.Buffer]) -> None:
        fixed = [key for key in values if key not in self.reshaped]
        if misfits := [k for k in fixed if not _has_shape_of(self.b, values[k], self.buffers[k])]:
            raise Reshaped(*misfits)
        self._rebind({self.buffers[key]: array for key, array in values.items()})

    def _rebind(self, values: dict[ir.Buffer, Array]) -> None:
        sources = {buffer: self._whole(buffer, array) for buffer, array in values.items()}
        sources = {buffer: source for buffer, source in sources.items() if source is not buffer}
        for buffer, source in sources.items():
            self.b.may_alias(buffer, source)
        if sources:
            held = tuple(map(ir.Whole, sources.values()))
            self.b.emit(ir.Host, tuple(sources), ir.Pack(held) if held[1:] else held[0])

    def _whole(self, buffer: ir.Buffer, array: Array) -> ir.Buffer:
        """For a view, a copy will do as long as neither is written."""
        b = self.b
        is_doubtful = array.maybe_view or b.sharing.is_borrowed(array.base)
        if array.base and array.whole and not is_doubtful:
            return array.base
        copy = arrays.materialise(b, b.program.names.wanted[buffer.name], array).base
        assert copy is not None
        b.sharing.copied(copy, {buffer, *arrays.sources(array)}, b.origin)
        return copy

    def current(self, key: object, name: str, sure: bool) -> Array:
        b, buffer = self.b, self.buffers[key]
        if not sure:
            is_set = ir.Distinct(ir.Whole(buffer), ir.NONE)
            b.emit(ir.Require, is_set, f"`{name}` was never assigned")
        if key not in self.reshaped:
            return whole(buffer)
        wanted = b.program.names.wanted[buffer.name]
        sized = b.host_buffer(wanted, buffer.dtype, [None] * len(buffer.shape), b.depth)
        sized.list_of = buffer.list_of
        self._rebind({sized: whole(buffer)})
        b.read_shape(sized)
        return whole(sized)

    def close(self) -> None:
        pass


class ByCopy:
    """Each name keeps one array, into which its new values are copied.

    That suits the vectors and rows inside an outer loop, which can then be one kernel.
    """

    def __init__(self, b: Builder, is_branch: bool) -> None:
        self.b, self.is_branch = b, is_branch
        self.buffers: dict[object, ir.Buffer] = {}
        self.depth = b.depth
        self.models: dict[object, ir.Buffer] = {}
        self.lenders: dict[ir.Buffer, set[ir.Buffer]] = {}  # what each may really be a view of
        self.first_write = len(b.sharing.writes)

    def declare(
        self, key: object, model: ir.Buffer, first: Array | None, varies: bool, shared: bool
    ) -> None:
        self.models[key] = model
        if first is not None:
            buffer = self._make(key, first)
            self.b.extend(arrays.stores(self.b, whole(buffer), first))
            self._note_source(buffer, first, shared)

    def _make(self, key: object, like: Array) -> ir.Buffer:
        b, model = self.b, self.models[key]
        known = all(
            b.symbols.get(var, b.depth + 1) <= self.depth for var in walk.variables(*like.shape)
        )
        small = like.rank == 1 or not walk.variables(*map(b.canonical, like.shape))
        # Each side of a branch can compute its result where the copy would go.
        is_modest = b.estimate(sizes.product(like.shape)) <= LARGEST_CHOSEN
        small |= self.is_branch and is_modest and b.program.was_captured(*like.shape)
        if not (known and small) or any(map(walk.loads, like.shape)):
            raise NotCopyable
        buffer = self.buffers[key] = b.buffer(model.name, model.dtype, like.shape)
        buffer.list_of = model.list_of
        b.emit(ir.Alloc, buffer, depth=self.depth)
        b.has_copies = True
        return buffer

    def _is_private(self, array: Array) -> bool:
        """Whether it was made in this iteration of the loop around it, or along this path."""
        scopes = self.b.scopes
        innermost = max(at for at, scope in enumerate(scopes[: self.depth + 1]) if scope.repeats)
        made = [
            s.buffer
            for scope in scopes[innermost:]
            for s in scope.statements
            if isinstance(s, ir.Alloc)
        ]
        alone = array.base not in self.b.program.aliases and not self.b.sharing.is_shared(
            array.base
        )
        return (
            array.whole
            and not array.maybe_view
            and alone
            and array.base in [*made, *self.b.renewed]
        )

    def _note_source(self, buffer: ir.Buffer, array: Array, shared: bool) -> None:
        if array.base and not shared and self._is_private(array):
            self.b.sharing.taken_over(buffer, array.base)
        else:
            self.lenders[buffer] = self.lenders.get(buffer, set()) | arrays.sources(array)

    def arrive(self, values: dict[object, Array], others: set[ir.Buffer]) -> None:
        b = self.b
        moves = {
            self.buffers.get(key) or self._make(key, array): array for key, array in values.items()
        }
        if not all(_has_shape_of(b, array, buffer) for buffer, array in moves.items()):
            raise NotCopyable
        bases = [array.base for array in moves.values()]
        moves = {to: array for to, array in moves.items() if not (array.whole and array.base is to)}
        for buffer, array in moves.items():
            self._note_source(buffer, array, array.base in others or bases.count(array.base) > 1)
        # As in a swap, a value may be in an array that is about to be overwritten.
        for buffer, array in moves.items():
            if arrays.sources(array) & moves.keys():
                moves[buffer] = arrays.materialise(b, "previous", array)
        for buffer, array in moves.items():
            b.extend(arrays.stores(b, whole(buffer), array))

    def current(self, key: object, name: str, sure: bool) -> Array:
        if not sure or key not in self.buffers:
            raise NotCopyable
        self.b.renewed.add(self.buffers[key])
        return whole(self.buffers[key])

    def close(self) -> None:
        b = self.b
        b.renewed -= {*self.buffers.values()}
        written = b.sharing.originals(b.sharing.writes[self.first_write :])
        for buffer, lenders in self.lenders.items():
            if written & {buffer, *b.sharing.originals(lenders)}:
                raise NotCopyable
        for buffer in self.buffers.values():
            lent = [self.lenders.get(each, set()) for each in b.sharing.originals([buffer])]
            if lenders := b.sharing.originals(set().union(*lent)) - {buffer}:
                b.sharing.borrowed(buffer, lenders, b.origin, b.loops)
