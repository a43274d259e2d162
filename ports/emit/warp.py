"""The `warp` target: `@wp.kernel` functions on CuPy's arrays."""

import math

from ports import ir
from ports.emit import text
from ports.emit.strict import FAULT, StrictPrinter, StrictTarget
from ports.emit.target import PrintedKernel, fault_parameter
from ports.emit.text import Code, call, infix
from ports.ir import folds
from ports.ir.nodes import Const, Op
from ports.schedule.chunks import CHUNK

_RUNTIME = "kernel_warp"
_MOST_DIMENSIONS = 4
_FUNCTIONS = {
    name: name.replace("arc", "a")
    for name in """sqrt cbrt exp log log2 log10 sin cos tan arcsin arccos arctan arctan2 sinh cosh
    tanh floor ceil trunc rint erf erfc isnan isinf isfinite copysign""".split()  # noqa: SIM905
} | {"power": "pow", "absolute": "abs", "invert": "invert"}


class _KernelPrinter(StrictPrinter):
    title = "Warp"

    def type_name(self, dtype: str) -> str:
        return f"wp.{dtype}"

    def helper(self, name: str) -> str:
        return self.imports.use(_RUNTIME, f"wp_{name}")

    def constant(self, constant: Const) -> Code:
        value = constant.value
        assert not isinstance(value, complex)
        spelled = (
            repr(value)
            if math.isfinite(value)
            else repr(value).replace("inf", "wp.inf").replace("nan", "wp.nan")
        )
        return call(self.type_name(constant.dtype), spelled)

    def cast(self, code: Code, dtype: str) -> Code:
        return call(self.type_name(dtype), code)

    def library_call(self, op: Op, args: list[Code]) -> Code | None:
        if op.name == "quotient":  # of numbers that are not negative
            return infix(args[0], "//", args[1], text.PRODUCT)
        if op.name in ("hypot", "fma") and op.dtype == ir.FLOAT:
            return call(self.helper(op.name), *args)
        if op.name in _FUNCTIONS and (op.name != "power" or folds.is_real(op.dtype)):
            return call(f"wp.{_FUNCTIONS[op.name]}", *args)
        return None

    def atomic(self, statement: ir.Atomic) -> None:
        args = [self.expr(arg).text for arg in (*statement.index, statement.value)]
        function = f"wp.atomic_{statement.op.removeprefix('wrapping_')}"
        self.call_line(function, [statement.buffer.name, *args])

    def declaration(self, item: ir.Buffer | ir.Var) -> str:
        if isinstance(item, ir.Var):
            return f"{item.name}: {self.type_name(item.dtype)}"
        if len(item.shape) > _MOST_DIMENSIONS:
            raise NotImplementedError(f"Warp's arrays have at most {_MOST_DIMENSIONS} dimensions")
        rank = f"{len(item.shape)}d" if item.shape[1:] else ""
        return f"{item.name}: wp.array{rank}[{self.type_name(item.dtype)}]"


class WarpTarget(StrictTarget):
    title = "Warp kernels"
    requires = ("warp", "cupy")

    def preamble(self) -> str:
        return f"{self.imports.use(_RUNTIME, 'configure_warp')}(__name__)"

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        self.imports.lines.add("import warp as wp")
        needed = text.parameters(kernel.body)
        taken = [item for item in needed if item != CHUNK] + [FAULT] * len(fault_parameter(kernel))
        printer = _KernelPrinter(self.imports)
        printer.out.add("@wp.kernel")
        printer.call_line(kernel.name, list(map(printer.declaration, taken)), "def ", ":")
        if CHUNK in needed:
            printer.out.add(f"    {CHUNK.name} = wp.int64(wp.tid())")
        printer.suite(kernel.body)
        launch = self.imports.use(_RUNTIME, "launch_warp")
        args = [kernel.name, width, *(item.name for item in taken)]
        return PrintedKernel(printer.out.text(), launch, args)
