"""Where a copy stands in for an array that the original would share, and what that forbids."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ports import ir
from ports.front.values import Array, Unsupported
from ports.ir import paths, walk
from ports.ir.program import Program

SHARED = "this writes to an array that may or may not share memory with another"


@dataclass(frozen=True)
class _Copy:
    buffer: ir.Buffer
    sources: frozenset[ir.Buffer]
    origin: ir.Origin


@dataclass
class Sharing:
    program: Program
    frozen: set[ir.Buffer] = field(default_factory=set)  # may not change, nor may their aliases
    appended: set[ir.Buffer] = field(default_factory=set)  # of which a list has a copy
    lists_leave: bool = False  # the caller comes to have a list of arrays
    has_copied_rows: bool = False  # a list holds a copy of a list that may be reached otherwise
    rows_leave: bool = False  # the caller comes to have lists within a list
    kept_by_host: set[ir.Buffer] = field(default_factory=set)  # copies that outlive every loop
    integral: dict[object, ir.Expr] = field(default_factory=dict)  # see `Array.is_integral`
    latest: dict[object, object] = field(default_factory=dict)  # each own frame's sheet, by mark
    _copies: list[_Copy] = field(default_factory=list)
    # Copies that are not to be read once a source changes, each with the loops that it was made in.
    _borrowed: dict[_Copy, int] = field(default_factory=dict)
    _stale: set[ir.Buffer] = field(default_factory=set)
    # For a buffer, those whose contents it took over when nothing else referred to them.
    _taken_over: dict[ir.Buffer, set[ir.Buffer]] = field(default_factory=dict)
    writes: list[ir.Buffer] = field(default_factory=list)  # the user's own, in order

    def copied(self, buffer: ir.Buffer, sources: set[ir.Buffer], origin: ir.Origin) -> None:
        """`buffer` has the contents of `sources`, which is right while those stay the same."""
        self.frozen |= sources
        self._copies.append(_Copy(buffer, frozenset(sources), origin))

    def borrowed(
        self, buffer: ir.Buffer, sources: set[ir.Buffer], origin: ir.Origin, loops: int
    ) -> None:
        """The same, but the sources may change once the copy has been read for the last time."""
        self._borrowed[_Copy(buffer, frozenset(sources), origin)] = loops

    def is_shared(self, buffer: ir.Buffer | None) -> bool:
        """Whether the original may have another way to it, which the port does not."""
        return buffer in self.frozen or self.is_borrowed(buffer)

    def is_borrowed(self, buffer: ir.Buffer | None) -> bool:
        return any(copy.buffer is buffer for copy in self._borrowed)

    def taken_over(self, buffer: ir.Buffer, source: ir.Buffer) -> None:
        self._taken_over[buffer] = self._taken_over.get(buffer, set()) | {source}

    def originals(self, buffers: Iterable[ir.Buffer]) -> set[ir.Buffer]:
        """The buffers, and all those that the original might have in their place."""
        found = self.program.with_aliases(set(buffers))
        while True:
            more = {source for buffer in found for source in self._taken_over.get(buffer, ())}
            more |= {s for copy in self._borrowed if copy.buffer in found for s in copy.sources}
            if more <= found:
                return found
            found |= self.program.with_aliases(more)

    def stands_for(self, *held: Array) -> set[ir.Buffer]:
        found = self.originals(array.base for array in held if array.base)
        return found.union(*(copy.sources for copy in self._copies if copy.buffer in found))

    def note_write(self, buffer: ir.Buffer, loops: int) -> None:
        self.writes.append(buffer)
        written = self.originals([buffer])
        outdated = [copy for copy in self._borrowed if self.originals(copy.sources) & written]
        # In a loop that began after the copy was made, an earlier line may read it again.
        live = [copy for copy in outdated if copy.buffer not in self._stale]
        forbidden = any(map(self.is_shared, written)) or written & self.originals(self.frozen)
        if forbidden or any(loops > self._borrowed[copy] for copy in live):
            raise Unsupported(SHARED)
        self._stale |= {copy.buffer for copy in outdated}

    def note_read(self, buffer: ir.Buffer | None) -> None:
        if buffer in self._stale:
            raise Unsupported(
                "this reads an array that may or may not be a view of one that changed"
            )

    def parts_from_list(self) -> bool:
        """Whether the caller ends up with an array, and with a copy of it in a list."""
        given = {item.holder for item in self.program.inputs if isinstance(item.holder, ir.Buffer)}
        held = given | walk.host_buffers(self.program.outputs)
        return self.lists_leave and bool(self.originals(self.appended) & self.originals(held))

    @contextmanager
    def for_a_moment(self) -> Iterator[None]:
        """The copies that are made meanwhile are used up at once, so their sources may change."""
        frozen, copies, writes = {*self.frozen}, len(self._copies), len(self.writes)
        yield
        if len(self.writes) == writes:
            self.frozen &= frozen
            del self._copies[copies:]

    def parts_from_input(self, in_attribute: bool = False) -> bool:
        """Whether it hands back a copy, where the original may give a view of an input."""
        program, assigned = self.program, self.program.attributes if in_attribute else {}
        inputs = (item for item in program.inputs if item.path not in assigned)
        given = {item.holder for item in inputs if isinstance(item.holder, ir.Buffer)}
        kept = [value for path, value in assigned.items() if isinstance(path, paths.Attribute)]
        held = self.originals(walk.host_buffers(kept if in_attribute else program.outputs))
        copies = (copy for copy in (*self._copies, *self._borrowed) if copy.buffer in held)
        return any(self.originals(copy.sources) & given for copy in copies)

    def parted(self, outputs: Sequence[str]) -> set[tuple[str, str]]:
        """What is handed back as a copy, each with what it may share memory with in Python."""
        program, result = self.program, self.program.result
        values = result.items if outputs and isinstance(result, ir.Pack) else (result,)
        own = dict(zip((*outputs, "return"), values, strict=False))
        left = {str(p): v for p, v in program.attributes.items() if type(p) is paths.Attribute}
        left |= own
        held = [(name, self.originals(walk.host_buffers([value]))) for name, value in left.items()]
        given = [(str(i.path), {i.holder}) for i in program.inputs if type(i.holder) is ir.Buffer]
        listed = self.originals(self.appended)
        pairs = {(name, "") for name, buffers in held + given if buffers & listed}
        lists = {name for name, value in left.items() if getattr(value, "name", "") == "as_list"}
        pairs |= {(name, "") for name in lists if pairs}  # which may hold those
        for name, buffers in held:
            copies = (copy for copy in (*self._copies, *self._borrowed) if copy.buffer in buffers)
            lent = self.originals(source for copy in copies for source in copy.sources)
            pairs |= {(name, other) for other, its in given if its & lent and name in own}
            lent |= buffers if name in lists else set()
            pairs |= {(name, other) for other, its in held if its & lent and other != name}
        return pairs

    def overtaken_copy(self) -> ir.Origin | None:
        """Where a copy outlives an iteration of a loop, whose next one changes a source."""
        for loop in walk.statements(self.program.body):
            if not isinstance(loop, ir.For | ir.While) or not self._copies:
                continue
            written = walk.written_buffers(loop.body)
            made = {buffer for s in walk.statements(loop.body) for buffer in _new_arrays(s)}
            for copy in self._copies:
                outlives = (
                    copy.buffer not in made - self.kept_by_host
                    or copy.buffer in self.program.aliases
                )
                changed = self.originals(copy.sources) & (written - made) & {*self.writes}
                if copy.buffer in written and outlives and changed - {copy.buffer}:
                    return copy.origin
        return None


def _new_arrays(statement: ir.Statement) -> list[ir.Buffer]:
    """A library's result is new too. One that may be a view is borrowed, so it is never written."""
    match statement:
        case ir.Alloc(buffer):
            return [buffer]
        case ir.Host(targets, ir.Call("runtime", "library_result")):
            return [each for each in targets if isinstance(each, ir.Buffer)]
    return []
