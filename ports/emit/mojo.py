"""The `mojo` target: kernels and their `DeviceContext` launchers, built as a Python extension."""

import math
from dataclasses import replace

from ports import ir
from ports.emit import text
from ports.emit.python import Imports
from ports.emit.strict import FAULT, StrictPrinter, StrictTarget
from ports.emit.target import PrintedKernel, fault_parameter
from ports.emit.text import Code, call, infix
from ports.ir import folds, sizes
from ports.ir.nodes import BOOL, FLOAT, INT, Const, Expr, Op
from ports.schedule.chunks import CHUNK

_RUNTIME = "kernel_mojo"
_EXACT = ("sqrt", "floor", "ceil", "trunc", "copysign", "fma")
_TESTS = ("isnan", "isinf", "isfinite")
# Mojo's own are approximate or missing in float64 on NVIDIA's GPUs, so the support code has these.
_IN_SUPPORT = ("exp", "log", "sin", "cos", "hypot", "power")
_RESERVED = frozenset(
    """var fn struct trait alias comptime out ref mut read owned deinit raises self math args
    context threads array blocks abs round remainder power real_remainder""".split()  # noqa: SIM905
)

Parameter = ir.Buffer | ir.Var


def _name(item: Parameter) -> str:
    return f"{item.name}_" if item.name in _RESERVED else item.name


class _KernelPrinter(StrictPrinter):
    title = "Mojo"

    def __init__(self, imports: Imports) -> None:
        super().__init__(imports)
        self._declared: set[str] = set()

    def type_name(self, dtype: str) -> str:
        return dtype.capitalize().replace("Uint", "UInt")

    def helper(self, name: str) -> str:
        return name

    def expr(self, expr: Expr) -> Code:
        return Code(_name(expr)) if isinstance(expr, ir.Var) else super().expr(expr)

    def constant(self, constant: Const) -> Code:
        value, dtype = constant.value, constant.dtype
        assert not isinstance(value, complex)
        if math.isfinite(value):
            return Code(repr(value)) if dtype == BOOL else call(self.type_name(dtype), repr(value))
        special = f"math.{'nan' if math.isnan(value) else 'inf'}[DType.{dtype}]()"
        return Code(f"-{special}", text.UNARY) if value < 0 else Code(special)

    def cast(self, code: Code, dtype: str) -> Code:
        return call(self.type_name(dtype), code)

    def place(self, buffer: ir.Buffer, index: ir.Index) -> str:
        return f"{_name(buffer)}[unsafe_offset={self._offset(buffer, index)}]"

    def load(self, load: ir.Load) -> Code:
        code = super().load(load)
        return self.cast(code, BOOL) if load.dtype == BOOL else code

    def operation(self, op: Op, args: list[Code]) -> Code:
        if op.name == "cast" and op.args[0].dtype == BOOL:
            args = [call("Int", *args)]
        return super().operation(op, args)

    def library_call(self, op: Op, args: list[Code]) -> Code | None:
        name = op.name
        if name == "quotient":
            return infix(args[0], "//", args[1], text.PRODUCT)
        if name == "invert":
            return Code(f"~{args[0].within(text.ATOM)}", text.UNARY)
        if name in ("absolute", "rint"):
            return call("abs" if name == "absolute" else "round", *args)
        if name in _EXACT and op.dtype == FLOAT:
            return call(f"math.{name}", *args)
        if name in _TESTS:
            return self.cast(call(f"math.{name}", *args), BOOL)
        if name in (*_EXACT, *_IN_SUPPORT) and folds.is_real(op.dtype):
            wide = args if op.dtype == FLOAT else [self.cast(arg, FLOAT) for arg in args]
            code = call(f"math.{name}" if name in _EXACT else name, *wide)
            return code if op.dtype == FLOAT else self.cast(code, op.dtype)
        return None

    def atomic(self, statement: ir.Atomic) -> None:
        buffer = statement.buffer
        place = f"{_name(buffer)}.unsafe_offset(Int({self._offset(buffer, statement.index)}))"
        function = (
            f"Atomic.{statement.op}" if statement.op in ("min", "max") else "_ = Atomic.fetch_add"
        )
        self.call_line(function, [place, self.expr(statement.value).text])

    def suite(self, block: ir.Block) -> None:
        outside = set(self._declared)
        super().suite(block)
        self._declared = outside

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Let(var, value) if var.name not in self._declared:
                self._declared.add(var.name)
                self.line(f"var {_name(var)} = ", self.expr(value).text)
            case ir.Let(var, value) | ir.Assign(var, value):
                self.line(f"{_name(var)} = ", self.expr(value).text)
            case ir.Store(buffer, index, value) if buffer.dtype == BOOL:
                self.line(f"{self.place(buffer, index)} = ", f"Flag({self.expr(value).text})")
            case _:
                super().statement(statement)

    def _offset(self, buffer: ir.Buffer, index: ir.Index) -> str:
        return self.expr(sizes.flatten(index, buffer.shape)).text

    def declaration(self, item: Parameter) -> str:
        if isinstance(item, ir.Buffer):
            return f"{_name(item)}: Array[DType.{item.dtype}]"
        return f"{_name(item)}: {self.type_name(item.dtype)}"

    def from_python(self, item: Parameter, position: int) -> str:
        given = f"args[{position}]"
        if isinstance(item, ir.Buffer):
            return f"array[DType.{item.dtype}]({given})"
        return f"{self.type_name(item.dtype)}(py={given})"


class MojoTarget(StrictTarget):
    title = "Mojo kernels"
    requires = ("mojo", "cupy")

    def preamble(self) -> str:
        return f"mojo_extension = {self.imports.use(_RUNTIME, 'MojoExtension')}()"

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        needed = text.parameters(kernel.body, with_shapes=True)
        taken = [item for item in needed if item != CHUNK] + [FAULT] * len(fault_parameter(kernel))
        printer, name = _KernelPrinter(self.imports), kernel.name
        own = [f"{'var ' * isinstance(item, ir.Var)}{printer.declaration(item)}" for item in taken]
        printer.call_line(name, [printer.declaration(CHUNK), *own], "def ", ":")
        printer.suite(kernel.body)
        _print_launcher(printer, name, taken)
        definition = f'{name} = mojo_extension.kernel("{name}", """\n{printer.out.text()}\n""")'
        return PrintedKernel(definition, name, [width, *(item.name for item in taken)])


def _print_launcher(printer: _KernelPrinter, name: str, taken: list[Parameter]) -> None:
    """A bool crosses to the device as an integer."""
    crossing = [
        replace(i, dtype=INT) if isinstance(i, ir.Var) and i.dtype == BOOL else i for i in taken
    ]
    restored = [
        _name(item) if item is sent else f"{_name(item)} != 0"
        for item, sent in zip(taken, crossing, strict=True)
    ]
    out = printer.out
    out.add()
    printer.call_line(
        f"{name}_kernel", ["threads: Int64", *map(printer.declaration, crossing)], "def ", ":"
    )
    out.add("    if Int64(global_idx.x) < threads:")
    out.depth = 2
    printer.call_line(name, ["Int64(global_idx.x)", *restored])
    out.depth = 0
    out.add()
    out.add(f"def {name}_launch(args: PythonObject) raises:")
    with out.indented():
        out.add("var threads = Int64(py=args[1])")
        for position, item in enumerate(crossing, 2):
            out.add(f"var {_name(item)} = {printer.from_python(item, position)}")
        out.add("var context = DeviceContext(Int(py=args[0]))")
        shape = ["grid_dim=blocks(threads)", "block_dim=BLOCK"]
        printer.call_line(
            f"context.enqueue_function[{name}_kernel]", ["threads", *map(_name, crossing), *shape]
        )
        out.add("context.synchronize()")
