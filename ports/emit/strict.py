"""What Warp and Mojo share: Python's syntax, with a type on every constant and no widening."""

from abc import ABC, abstractmethod
from dataclasses import replace

from ports import ir
from ports.emit import text
from ports.emit.python import PythonPrinter
from ports.emit.target import Target
from ports.emit.text import Code, call, infix
from ports.ir import folds, sizes, walk
from ports.ir.nodes import BOOL, INT, Op
from ports.schedule import passes

# Both targets' support code has these, with the meaning that they have in `kernel_math`.
_ON_INTEGERS = {
    "checked_add", "checked_subtract", "checked_multiply", "checked_power", "checked_index",
    "in_range", "ensure", "int_power", "slice_bound", "floor_divide", "remainder",
}  # fmt: skip
_ON_FLOATS = {"checked_int", "real_power", "round_exactly"}
_ON_ANY = {"min": "python_min", "max": "python_max", "minimum": "minimum", "maximum": "maximum"}
_ON_ANY |= {
    name: name for name in ("non_zero", "non_negative", "positive", "not_infinite", "not_nan")
}
_SPELLED_AS_IN_PYTHON = ("select", "and", "or", "logical_not", "negative", "cast")


class StrictPrinter(PythonPrinter, ABC):
    title: str

    @abstractmethod
    def type_name(self, dtype: str) -> str: ...

    @abstractmethod
    def library_call(self, op: Op, args: list[Code]) -> Code | None:
        """The target's own spelling of a mathematical function, if it has one."""

    @abstractmethod
    def atomic(self, statement: ir.Atomic) -> None: ...

    def operation(self, op: Op, args: list[Code]) -> Code:
        name = op.name.removeprefix("wrapping_")
        if name in _SPELLED_AS_IN_PYTHON:
            return super().operation(op, args)
        if name == "square":
            return infix(args[0], "*", args[0], text.PRODUCT)
        if name == "no_fault":
            return self.expr(sizes.equal(ir.Load(FAULT, (ir.ZERO,)), ir.Const(0, FAULT.dtype)))
        if op.dtype == BOOL and name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            logical = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "not_equal"}[name]
            return self.operation(replace(op, name=logical), args)
        if name in text.INFIX:
            return infix(args[0], text.INFIX[name][0], args[1], text.INFIX[name][1])
        if code := self.library_call(op, args) or self._support_call(op, args):
            return code
        raise NotImplementedError(f"{self.title} kernels have no {name} for {op.args[0].dtype}")

    def _support_call(self, op: Op, args: list[Code]) -> Code | None:
        name, given = op.name, op.args[0].dtype
        fault = [self.fault] * (name in ir.CHECKS)
        if name in _ON_ANY and given != BOOL:
            return call(self.helper(_ON_ANY[name]), *args, *fault)
        if name == "remainder" and given == ir.FLOAT:
            return call(self.helper("real_remainder"), *args)
        if name in _ON_FLOATS and folds.is_real(given):
            wide = ir.FLOAT
        elif name in _ON_INTEGERS and folds.is_integer(given) and given != "uint64":
            wide = INT
        else:
            return None
        widened = (
            code if arg.dtype in (wide, BOOL) else self.cast(code, wide)
            for code, arg in zip(args, op.args, strict=True)
        )
        code = call(self.helper(name), *widened, *fault)
        return code if op.dtype in (INT, ir.FLOAT) else self.cast(code, op.dtype)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.For():
                self._loop(statement)
            case ir.Atomic(buffer=buffer) if buffer.dtype.endswith((BOOL, "int8", "int16")):
                raise NotImplementedError(f"{self.title} has no atomic update of {buffer.dtype}")
            case ir.Atomic():
                self.atomic(statement)
            case ir.Require(condition, reason, origin=origin):
                self.comment(f"Fall back if {reason}.")
                flag = ir.Store(FAULT, (ir.ZERO,), BAD_ASSUMPTION, origin=origin)
                self.branch(ir.If(sizes.negate(condition), (flag,), origin=origin), "if ")
            case _:
                super().statement(statement)

    def _loop(self, loop: ir.For) -> None:
        """As a `while`, since neither target's `range` counts in 64 bits everywhere."""
        origin, var = loop.origin, loop.var
        advance = ir.Assign(var, Op("add", (var, loop.step), INT), origin=origin)

        def before_continue(block: ir.Block) -> ir.Block:
            done: list[ir.Statement] = []
            for statement in block:
                done += [advance] if isinstance(statement, ir.Continue) else []
                is_branch = isinstance(statement, ir.If)
                done.append(
                    walk.with_blocks(statement, before_continue) if is_branch else statement
                )
            return tuple(done)

        self.comment(text.loop_comment(loop))
        self.statement(ir.Let(var, loop.start, origin=origin))
        condition = Op("less", (var, loop.stop), BOOL)
        self.statement(ir.While(condition, (*before_continue(loop.body), advance), origin=origin))


FAULT = ir.Buffer("fault", "int32", (ir.ONE,))
BAD_ASSUMPTION = ir.Const(4, FAULT.dtype)


class StrictTarget(Target):
    on_gpu = True
    threads = passes.GPU_LAUNCHES
