"""Lets a kernel make the generator that each round of a loop seeds, and draw from it.

    for i in range(n):
        rng = np.random.default_rng(seed + i)
        ...

The generator is then the round's own, like any variable of its body, so its draws tie it to no
other round. After `np.random.seed(i)` or `random.seed(i)`, the last round also hands its state to
the program's generator.
"""

from dataclasses import replace

from ports import ir
from ports.ir import sizes, walk
from ports.ops.random import (
    CONSTRUCTORS,
    GENERATOR,
    KINDS,
    LEGACY,
    ON_GPUS,
    POOLED,
    SEEDED,
    STATE,
)
from ports.runtime.rewind import TWISTER_WORDS
from ports.schedule import draws
from ports.schedule.device import DeviceProgram

FEWEST_ON_GPU = 256  # tasks; fewer do better one by one, each with all the threads
SHORT_DRAW = 4096  # numbers
_POOL_WORDS, _WORD = 4, 2**32


def with_own_generators(
    program: DeviceProgram, block: ir.Block, around: ir.Expr = ir.ONE
) -> ir.Block:
    """`around` is how often the block runs."""
    if program.task_streams:  # their check varies the seeds, where the host makes a generator
        return block
    done: list[ir.Statement] = []
    for statement in block:
        rounds, before, after = around, [], []
        if isinstance(statement, ir.For) and not statement.implicit:
            rounds = sizes.multiply(around, sizes.extent(statement))
            tasks = _Tasks(program, statement, rounds)
            statement, before, after = tasks.loop, tasks.before, tasks.after
        inner = walk.with_blocks(statement, lambda b: with_own_generators(program, b, rounds))  # noqa: B023
        done += [*before, inner, *after]
    return _tables_first(tuple(done))


def _tables_first(block: ir.Block) -> ir.Block:
    """They are the same in every round of a loop further out, which can then be a kernel too."""
    done: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.For):
            done += filter(_makes_tables, statement.body)
            rest = tuple(s for s in statement.body if not _makes_tables(s))
            statement = replace(statement, body=rest)
        done.append(statement)
    return tuple(done)


def _makes_tables(statement: ir.Statement) -> bool:
    value = statement.value if isinstance(statement, ir.Host) else None
    return isinstance(value, ir.Call) and value.name in ("seeding_tables", "sampling_tables")


def _integer(given: ir.Expr, only_pythons: bool) -> ir.Expr | None:
    match given:
        case ir.Const(int(), ir.INT):
            return given
        case ir.Box(value, python, None) if value.dtype == ir.INT and (python or not only_pythons):
            return value
        case ir.Box(value, False, None) if value.dtype in ("int32", "uint32") and not only_pythons:
            return ir.Op("cast", (value,), ir.INT)
    return None


def _seed_words(kind: str, making: ir.HostExpr) -> tuple[ir.Index, ir.Expr] | None:
    """What the kind's `seeded` takes, and when that stands for the user's seed."""
    if isinstance(making, ir.Call):
        return (*making.args, ir.ONE), ir.TRUE
    assert isinstance(making, ir.MethodCall)
    given = [*making.args, *(each.value for each in making.keywords if each.name == "seed")]
    if len(given) != 1 or len(making.args + making.keywords) != 1:
        return None
    is_list = kind == GENERATOR and isinstance(given[0], ir.Pack)
    parts = walk.operands(given[0]) if is_list else given
    words = [word for part in parts if (word := _integer(part, kind not in (GENERATOR, LEGACY)))]
    if not 0 < len(words) == len(parts) <= _POOL_WORDS:
        return None
    valid = [sizes.at_most(ir.ZERO, word) for word in words]
    if is_list or kind == LEGACY:
        valid += [sizes.below(word, ir.Const(_WORD)) for word in words]
    elif kind == GENERATOR:
        halves = ("bitwise_and", _WORD - 1), ("right_shift", 32)
        words = [ir.Op(name, (words[0], ir.Const(by)), ir.INT) for name, by in halves]
    padding = [ir.ZERO] * (_POOL_WORDS + 1 - len(words)) if kind == GENERATOR else []
    return (*words, *padding), sizes.all_of(*valid)


class _Tasks:
    def __init__(self, program: DeviceProgram, loop: ir.For, rounds: ir.Expr) -> None:
        self._program, self.loop, self._rounds = program, loop, rounds
        self.before: list[ir.Statement] = []
        self.after: list[ir.Statement] = []
        for statement in loop.body:
            match statement:
                case ir.Host((ir.Var() as made,), ir.MethodCall(name=name)) if name in CONSTRUCTORS:
                    self._take(statement, made, KINDS[CONSTRUCTORS[name]])
                case ir.Host((ir.Var() as made,), ir.Call("runtime", name)) if name == POOLED:
                    self._take(statement, made, GENERATOR)
                case ir.Host((), ir.MethodCall(ir.Var() as shared, "seed")):
                    kinds = [d.kind for d in walk.draws(loop.body) if d.source == shared]
                    if kinds and self._is_only_source(shared, kinds[0]):
                        self._take(statement, shared, kinds[0])

    def _is_only_source(self, shared: ir.Var, kind: str) -> bool:
        """Another name may stand for the same generator. And the last round has to end."""
        body = self.loop.body
        others = {d.source for d in walk.draws(body) if d.kind == kind and not d.is_own} - {shared}
        return not (others or walk.leaves_loop(body) or shared in walk.declared(body))

    def _take(self, seeding: ir.Host, source: ir.Var, kind: str) -> None:
        program, body, origin = self._program, self.loop.body, seeding.origin
        at = body.index(seeding)
        own = [draw for draw in walk.draws(body[at:]) if draw.source == source]
        uses = [s for s in walk.mentions(self.loop)[source] if s is not body[at]]
        words = _seed_words(kind, seeding.value)
        if not (own and words and len(own) == len(uses) and self._pays(own, seeding)):
            return
        stream = program.variable("stream", ir.OBJECT)
        tables = self._tables(kind, own, origin)

        def redirected(expr: ir.Expr) -> ir.Expr:
            is_ours = isinstance(expr, ir.Draw) and expr.source == source
            return replace(expr, source=stream, is_own=True) if is_ours else expr  # type: ignore[call-arg]

        seeded = ir.Draw(ir.Whole(tables), kind, SEEDED, words[0], is_own=True)
        start = (
            ir.Require(words[1], f"a seed is out of range at line {origin.line}", origin=origin),
            ir.Host((stream,), seeded, origin=origin),
        )
        rest = walk.map_expressions(body[at + 1 :], redirected)
        end = () if seeding.targets else (self._handing_back(stream, source, kind, origin),)
        if program.device.is_gpu:  # a thread's arrays are then seen, and counted
            rest = draws.one_at_a_time(program, rest, only_own=True)
        self.loop = replace(self.loop, body=(*body[:at], *start, *rest, *end))

    def _pays(self, own: list[ir.Draw], seeding: ir.Host) -> bool:
        program, body = self._program, self.loop.body
        if not program.device.is_gpu:
            return True
        drawn = [sizes.product(draw.shape) for draw in own]
        most, rounds = max(map(program.estimate, drawn)), program.estimate(self._rounds)
        if program.was_captured(self._rounds):
            is_many = rounds >= FEWEST_ON_GPU and rounds * most <= program.device.most_stored
        else:  # nothing is lost unless a task's own arrays could have kept the threads busy
            is_many = program.was_captured(*drawn) and most <= SHORT_DRAW
        return (
            program.device.has_cupy
            and is_many
            and not walk.needs_python(tuple(s for s in body if s is not seeding))
            and all(draw.method in ON_GPUS[draw.kind] for draw in own)
            and all(draw.is_own or draw in own for draw in walk.draws(body))
        )

    def _tables(self, kind: str, own: list[ir.Draw], origin: ir.Origin) -> ir.Buffer:
        """Making them also tries the kernel's samplers against the installed library."""
        program = self._program
        if program.device.is_gpu:
            made = ir.Call("runtime", "sampling_tables", (ir.XP, ir.Object(kind)))
        else:
            methods = [SEEDED, *sorted({draw.method for draw in own})]
            samplers = tuple(ir.Symbol("runtime", f"{kind}_{method}") for method in methods)
            made = ir.Call("runtime", "seeding_tables", samplers)
        dtype = ir.FLOAT if program.device.is_gpu else ir.INT
        tables = program.buffer("tables", dtype, (ir.ONE,))
        self.before.append(ir.Host((tables,), made, origin=origin))
        return tables

    def _handing_back(self, stream: ir.Var, shared: ir.Var, kind: str, origin: ir.Origin) -> ir.If:
        program, loop = self._program, self.loop
        length = ir.Const(TWISTER_WORDS + 2)  # with the position, and the spare normal
        state = program.buffer("last_state", ir.FLOAT, (length,))
        at, word = program.variable("i"), program.variable("word", ir.FLOAT)
        copying = (
            ir.Host((word,), ir.Draw(stream, kind, STATE, (at,), is_own=True), origin=origin),
            ir.Store(state, (at,), word, origin=origin),
        )
        putting = ir.Call("runtime", "set_twister", (shared, ir.Whole(state)))
        self.before.append(ir.Alloc(state, origin=origin))
        self.after += walk.guarded(
            sizes.below(loop.start, loop.stop), ir.Host((), putting, origin=origin)
        )
        each = ir.For(at, ir.ZERO, length, copying, implicit=True, origin=origin)
        return ir.If(sizes.equal(sizes.add(loop.var, ir.ONE), loop.stop), (each,), origin=origin)
