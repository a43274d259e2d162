"""What is legal at each stage of a program.

At every stage:
- A variable or buffer is declared before it is used, by an input, a `Let`, a `For`, an `Alloc`, a
  `Host` or a `Reduce`, and is in scope until the end of the block that declares it.
- No two things in scope have one name. Only `Host` gives a buffer in scope another array.
- A value has the dtype of what it is stored in. Indices, sizes and bounds are int64, conditions
  are bool, and the operands of arithmetic, a comparison or a `select` have one dtype.
- An access has one index for each axis of its buffer.
- `Break` and `Continue` are inside a loop, no parallel loop has a `Break` of its own, and a loop's
  counter is never assigned.
- A parallel loop lists, as `carried`, every outer variable that it assigns.
- A `Kernel` needs the host only for a `Draw` or to name arrays, holds no other `Kernel`, and lists
  every outer variable that it assigns as an output.

And `Stage` says where the other nodes may stand.
"""

from enum import IntEnum

from ports import ir
from ports.ir import knobs, sizes, walk
from ports.ir.dump import dump
from ports.ir.program import Program

_Scope = dict[str, ir.Var | ir.Buffer]
_SAME_DTYPE = ("add", "subtract", "multiply", "divide", "min", "max", "and", "or")


class Stage(IntEnum):
    LOWERED = 0  # as the front end leaves it
    LOOPS = 1  # no `Reduce` and no `Choice` is left
    KERNELS = 2  # `Kernel` appears, and every parallel loop is inside one
    # A kernel's body is the code of one thread. Only now are there loops with a step, barriers,
    # and buffers in a block's or a thread's own memory. The rules on `carried` and on outputs no
    # longer apply, a kernel may reuse the name of what it does not take from the host, and the host
    # may declare a variable anew for each launch.
    THREADS = 3


class InvalidIR(Exception):
    """A fault in the compiler, never in the user's code."""


def verify(program: Program, stage: Stage = Stage.LOWERED) -> None:
    _Verifier(stage).program(program)


class _Verifier:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.around: list[ir.Statement] = []  # the present statement, and those that hold it

    def check(self, holds: object, problem: str) -> None:
        if not holds:
            where = "".join(f" in `{dump(s).splitlines()[0]}`" for s in self.around[-1:])
            raise InvalidIR(problem + where)

    def inside(self, *kinds: type) -> bool:
        return any(isinstance(statement, kinds) for statement in self.around[:-1])

    def program(self, program: Program) -> None:
        scope: _Scope = {}
        tunable = [setting.var for setting in knobs.SETTINGS.values()]
        for holder in [*(item.holder for item in program.inputs), *tunable]:
            if holder:
                self.declare(holder, scope)
        scope = self.block(program.prologue + program.body, scope)
        for output in program.outputs:
            self.expr(output, scope)

    def declare(self, item: ir.Var | ir.Buffer, scope: _Scope) -> None:
        self.check(item.name not in scope, f"{item.name} is declared twice")
        scope[item.name] = item

    def use(self, item: ir.Var | ir.Buffer, scope: _Scope) -> None:
        self.check(scope.get(item.name) == item, f"{item.name}: {item.dtype} is not declared")

    def typed(self, expr: ir.Expr, dtype: str) -> None:
        if expr.dtype != dtype:
            self.check(False, f"{dump(expr)} is {expr.dtype}, not {dtype},")

    def block(self, block: ir.Block, outer: _Scope) -> _Scope:
        scope = dict(outer)
        for statement in block:
            self.around.append(statement)
            self.statement(statement, scope)
            self.around.pop()
        return scope

    def statement(self, statement: ir.Statement, scope: _Scope) -> None:
        for expr in walk.own_expressions(statement):
            self.expr(expr, scope)
        inner, threads = dict(scope) if walk.blocks(statement) else scope, Stage.THREADS
        match statement:
            case ir.Let(var, value):
                # What a call of the host's returns is known only by where it goes.
                self.typed(value, ir.OBJECT if isinstance(value, ir.Call) else var.dtype)
                if self.stage < threads or self.inside(ir.Kernel) or scope.get(var.name) != var:
                    self.declare(var, scope)
            case ir.Assign(var, value):
                self.use(var, scope)
                self.typed(value, var.dtype)
                counters = [loop.var for loop in self.around if isinstance(loop, ir.For)]
                self.check(var not in counters, "a loop's counter is assigned")
            case ir.Store(buffer, index, value) | ir.Atomic(_, buffer, index, value):
                self.access(ir.Load(buffer, index), scope)
                self.typed(value, buffer.dtype)
            case ir.Alloc(buffer, fill):
                self.check(
                    buffer.home == "device" or self.stage == threads, "local memory too early"
                )
                for size in buffer.shape:
                    self.typed(size, ir.INT)
                if fill:
                    self.typed(fill, buffer.dtype)
                self.declare(buffer, scope)
            case ir.Host(targets):
                for target in targets:
                    if scope.get(target.name) is not target:
                        self.declare(target, scope)
            case ir.For():
                self.loop(statement, inner)
            case ir.While(condition) | ir.If(condition) | ir.Require(condition):
                self.typed(condition, ir.BOOL)
            case ir.Break() | ir.Continue():
                self.check(self.inside(ir.For, ir.While), "a jump is outside any loop")
            case ir.Choice(buffer):
                self.check(self.stage == Stage.LOWERED, "a Choice is left undecided")
                self.use(buffer, scope)
            case ir.Evaluate():
                self.check(self.stage == threads, "a barrier comes before there are threads")
            case ir.Kernel():
                self.kernel(statement, inner)
        for block in walk.blocks(statement):
            self.block(block, inner)

    def kernel(self, kernel: ir.Kernel, scope: _Scope) -> None:
        self.check(self.stage >= Stage.KERNELS, "a kernel comes before the partition")
        self.check(not self.inside(ir.Kernel), "a kernel is inside another")
        self.check(not walk.calls_python(kernel.body), "a kernel holds host code")
        if self.stage < Stage.THREADS:
            unlisted = {*walk.outer_assigned(kernel.body)} - {*kernel.outputs}
            self.check(not unlisted, "a kernel assigns what is not among its outputs")
            return
        for item in walk.declared(kernel.body):
            if item not in kernel.rebound:
                scope.pop(item.name, None)
        if kernel.chunk:
            self.declare(kernel.chunk, scope)

    def loop(self, loop: ir.For, scope: _Scope) -> None:
        for end in (loop.var, loop.start, loop.stop, loop.step):
            self.typed(end, ir.INT)
        self.declare(loop.var, scope)
        if self.stage == Stage.THREADS:
            return
        self.check(loop.step == ir.ONE, "a loop has a step before there are threads")
        if loop.parallel:
            placed = self.stage < Stage.KERNELS or self.inside(ir.Kernel)
            self.check(placed, "a parallel loop is outside the kernels")
            self.check(not walk.leaves_loop(loop.body, ir.Break), "a parallel loop has a break")
            outer = {*walk.outer_assigned(loop.body)}
            listed = {item.var for item in loop.carried}
            self.check(outer <= listed, "a parallel loop assigns what it does not carry")

    def access(self, place: ir.Load, scope: _Scope) -> None:
        buffer = place.buffer
        self.use(buffer, scope)
        self.check(len(place.index) == len(buffer.shape), f"{buffer.name} has another rank")
        for index in place.index:
            self.typed(index, ir.INT)

    def expr(self, expr: ir.Expr, scope: _Scope) -> None:
        match expr:
            case ir.Var():
                self.use(expr, scope)
            case ir.Whole(buffer):
                self.use(buffer, scope)
            case ir.Load():
                self.access(expr, scope)
            case ir.Reduce(_, indices, _, body, dtype):
                self.check(self.stage == Stage.LOWERED, "a Reduce is left after it became loops")
                self.typed(body, dtype)
                scope = dict(scope)
                for index in indices:
                    self.declare(index, scope)
            case ir.Op("select", (test, chosen, otherwise), dtype) if dtype != ir.OBJECT:
                for operand, wanted in (test, ir.BOOL), (chosen, dtype), (otherwise, dtype):
                    self.typed(operand, wanted)
            case ir.Op(name, (left, right)) if name in sizes.COMPARISONS:
                self.typed(expr, ir.BOOL)
                self.typed(right, left.dtype)
            case ir.Op(name, args, dtype) if name in _SAME_DTYPE:
                for operand in args:
                    self.typed(operand, dtype)
        for operand in walk.operands(expr):
            self.expr(operand, scope)
