"""What the targets with C's syntax share. A language is a subclass that holds its spellings."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from ports import ir
from ports.emit import text
from ports.emit.python import PythonPrinter
from ports.emit.target import GpuTarget, PrintedKernel, fault_parameter
from ports.emit.text import Code, Lines, call, infix
from ports.ir import folds, knobs, sizes, walk
from ports.ir.nodes import BOOL, INT, Const, Expr, Op
from ports.schedule.teams import BLOCK_SIZE

_FUNCTIONS = {"power": "pow", "min": "python_min", "max": "python_max"}
_ON_REALS = {"absolute": "fabs", "floor_divide": "real_floor_divide", "remainder": "real_mod"}
_ON_INTEGERS = {"absolute": "int_abs", "remainder": "floor_mod"}
_ON_COMPLEX = {"absolute", "conjugate", "exp", "fused_multiply", "log", "power", "sqrt", "square"}
INFIX = text.INFIX | {
    "quotient": ("/", text.PRODUCT),
    "and": ("&&", text.AND),
    "or": ("||", text.OR),
}
_ARITHMETIC = {
    "absolute", "floor_divide", "remainder", "int_power", "multiply_mod", "slice_bound",
    "x86_int32", "x86_int64", "round_exactly",
}  # fmt: skip
_FEW_OPERATIONS = 8  # different ones
FAULT = ir.Buffer("fault", "int32", (ir.ONE,))

Parameter = ir.Buffer | ir.Var


class CPrinter:
    """Prints one kernel, in CUDA C++ unless a subclass says otherwise."""

    language = "CUDA"
    # The support code defines NumPy's other names.
    types: ClassVar[Mapping[str, str]] = {"float32": "float", "float64": "double"}
    suffixes: ClassVar[Mapping[str, str]] = {"float32": "f", INT: "LL", "uint64": "ULL"}
    special: ClassVar[Mapping[str, str]] = {  # SciPy's functions; a variable may be called `y0`
        **{name: f"::{name}" for name in ("erfcx", "erfinv", "erfcinv", "j0", "j1", "y0", "y1")},
        "ndtri": "::normcdfinv", "gamma": "::tgamma",
        "i0": "::cyl_bessel_i0", "i1": "::cyl_bessel_i1",
    }  # fmt: skip
    shared, restrict, on_device = "__shared__", "__restrict__", ""
    unrolling = knobs.UNROLL.name
    next = "++{}"
    head = 'extern "C" __launch_bounds__(BOUNDS)', "__global__ void"

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel, self.out = kernel, Lines()
        self.written = walk.written_buffers(kernel.body) | {FAULT}
        self.waits = text.waits(kernel.body)
        used = text.parameters(kernel.body, with_shapes=True)
        plain = [p for p in used if p.name not in knobs.SETTINGS and p not in kernel.sizes]
        # The sizes that may be compiled in come last.
        self.parameters = [*plain, *[FAULT] * len(fault_parameter(kernel)), *kernel.sizes]

    def source(self) -> str:
        declared = ", ".join(map(self.parameter, self.parameters))
        self.out.add(self.head[0])
        first = ["KNOWN_SIZES;"] if self.kernel.sizes else []
        self.braces(f"{self.head[1]} {self.kernel.name}({declared})", self.kernel.body, first)
        return self.out.text()

    def parameter(self, item: Parameter) -> str:
        kind, name = self.type_name(item.dtype), self.name(item)
        if isinstance(item, ir.Var):
            return f"{kind} {name}"
        is_written = item in self.written
        # `restrict` would let the compiler move an access across a barrier.
        is_plain = item is FAULT or (is_written and self.waits)
        words = (
            self.on_device,
            "const" * (not is_written),
            f"{kind}*",
            self.restrict * (not is_plain),
        )
        return " ".join(filter(None, [*words, name]))

    def type_name(self, dtype: str) -> str:
        return self.types.get(dtype, dtype)

    def name(self, item: Parameter) -> str:
        return item.name

    def cast(self, code: Code, dtype: str) -> Code:
        return call(self.type_name(dtype), code)

    def complex(self, real: Code, imag: Code, dtype: str) -> Code:
        return call(dtype, real, imag)

    def constant(self, constant: Const) -> Code:
        value, dtype = constant.value, constant.dtype
        if isinstance(value, complex):
            parts = (Const(part, folds.PART_TYPES[dtype]) for part in (value.real, value.imag))
            real, imag = map(self.constant, parts)
            return self.complex(real, imag, dtype)
        if dtype == BOOL:
            return Code(str(value).lower())
        if math.isnan(value) or math.isinf(value):
            word = "NOT_A_NUMBER" if math.isnan(value) else "-" * (value < 0) + "INFINITE"
            return self.cast(Code(word), dtype)
        if folds.is_integer(dtype) and (dtype != INT or value == -(2**63)):
            digits = (
                str(value) if abs(value) < 2**31 else f"{value % 2**64}{self.suffixes['uint64']}"
            )
            return self.cast(Code(digits), dtype)
        spelled = repr(value) + self.suffixes.get(dtype, "")
        return Code(spelled, text.UNARY if spelled.startswith("-") else text.ATOM)

    def expr(self, expr: Expr) -> Code:
        match expr:
            case Const():
                return self.constant(expr)
            case ir.Var():
                return Code(self.name(expr))
            case ir.Load(buffer, index):
                return Code(self.place(buffer, index))
            case Op():
                return self.operation(expr)
        raise TypeError(f"a kernel cannot hold {expr}")

    def bare(self, expr: Expr) -> Code:
        """Where the language widens an integer by itself, it needs no suffix."""
        code = self.expr(expr)
        if sizes.constant(expr) is None:
            return code
        return Code(code.text.removesuffix(self.suffixes[INT]), code.precedence)

    def position(self, buffer: ir.Buffer, index: ir.Index) -> Code:
        flat = index[0]
        for at, size in zip(index[1:], buffer.shape[1:], strict=True):
            scaled = (
                flat if size == ir.ONE or flat == ir.ZERO else Op("multiply", (flat, size), INT)
            )
            flat = (
                at
                if scaled == ir.ZERO
                else scaled
                if at == ir.ZERO
                else Op("add", (scaled, at), INT)
            )
        return self.bare(flat)

    def place(self, buffer: ir.Buffer, index: ir.Index) -> str:
        return f"{self.name(buffer)}[{self.position(buffer, index).text}]"

    def narrowed(self, code: Code, dtype: str) -> Code:
        """C computes with `int` at least, and the support code with 64 bits."""
        return self.cast(code, dtype) if folds.is_integer(dtype) and dtype != INT else code

    def operation(self, op: Op) -> Code:
        name, dtype = op.name, op.dtype
        if name in INFIX:
            symbol, precedence = INFIX[name]
            is_typed = name == "left_shift" or isinstance(op.args[1], Const)
            left = self.expr(op.args[0]) if is_typed else self.bare(op.args[0])
            code = infix(left, symbol, self.bare(op.args[1]), precedence)
            is_flag = dtype == BOOL and precedence == text.BITS
            return self.cast(code, BOOL) if is_flag else self.narrowed(code, dtype)
        match name:
            case "cast":
                return self.cast(self.expr(op.args[0]), dtype)
            case "complex":
                return self.complex(self.expr(op.args[0]), self.expr(op.args[1]), dtype)
            case "select":
                test, chosen, otherwise = (self.expr(arg).within(text.OR) for arg in op.args)
                return Code(f"{test} ? {chosen} : {otherwise}", text.CHOICE)
            case "negative" | "logical_not" | "invert":
                symbol = {"negative": "-", "logical_not": "!", "invert": "~"}[name]
                operand = self.expr(op.args[0]).within(text.ATOM)
                return self.narrowed(Code(symbol + operand, text.UNARY), dtype)
            case "real" | "imag":
                return Code(f"{self.expr(op.args[0]).within(text.ATOM)}.{name}")
            case "no_fault":
                return Code("!*fault", text.UNARY)
            case "square" if folds.is_integer(dtype):
                return self.operation(Op("wrapping_multiply", op.args * 2, dtype))
        if name.startswith("team_") and (fold := name.removeprefix("team_")) in folds.FOLDS:
            result = self.expr(folds.fold(fold, ir.Var("a", dtype), ir.Var("b", dtype))).text
            how = f"[](auto a, auto b) {{ return {result}; }}"
            return call("team_fold", *map(self.expr, (*op.args, folds.identity(fold, dtype))), how)
        return self.narrowed(call(self.function(op), *self.arguments(op)), dtype)

    def function(self, op: Op) -> str:
        if (name := op.name.removeprefix("scipy_")) != op.name:
            if name not in self.special:
                raise NotImplementedError(f"{self.language} kernels have no {name}")
            return self.special[name]
        if name in _ON_COMPLEX and folds.is_complex(op.args[0].dtype):
            return f"complex_{name}"
        by_type = _ON_INTEGERS if folds.is_integer(op.dtype) else _ON_REALS
        return by_type.get(name) or _FUNCTIONS.get(name) or name.replace("arc", "a")

    def arguments(self, op: Op) -> list[Code]:
        return [*map(self.expr, op.args), *[Code(FAULT.name)] * (op.name in ir.CHECKS)]

    def braces(self, head: str, block: ir.Block, first: Sequence[str] = ()) -> None:
        self.out.wrap(f"{head} {{")
        with self.out.indented():
            for line in first:
                self.out.add(line)
            for statement in block:
                self.statement(statement)
        self.out.add("}")

    def declaration(self, var: ir.Var) -> str:
        return f"{self.type_name(var.dtype)} {self.name(var)}"

    def unroll(self, loop: ir.For) -> None:
        if loop.unrolled:
            self.out.add("#pragma unroll")
        elif only_folds(loop):
            self.out.add(f"#pragma unroll {self.unrolling}")

    def loop(self, loop: ir.For) -> None:
        name = self.name(loop.var)
        self.out.wrap(text.loop_comment(loop), first="// ", later="// ")
        self.unroll(loop)
        start = f"{self.declaration(loop.var)} = {self.bare(loop.start).text}"
        test = f"{name} < {self.bare(loop.stop).within(text.SUM)}"
        step = (
            self.next.format(name)
            if loop.step == ir.ONE
            else f"{name} += {self.bare(loop.step).text}"
        )
        self.braces(f"for ({start}; {test}; {step})", loop.body)

    def atomic(self, update: ir.Atomic) -> str:
        """The function that makes it."""
        adds = "block_add" if update.buffer.home == "block" else "atomic_add"
        return {"min": "atomicMin", "max": "atomicMax"}.get(update.op, adds)

    def allocate(self, buffer: ir.Buffer) -> None:
        home = f"{self.shared} " * (buffer.home == "block")
        size = sizes.product(buffer.shape)
        count = "THREADS" if size == BLOCK_SIZE else self.bare(size).text
        self.out.add(f"{home}{self.type_name(buffer.dtype)} {self.name(buffer)}[{count}];")

    def fail_if(self, condition: str) -> str:
        return f"if ({condition}) *fault = BAD_ASSUMPTION;"

    def statement(self, statement: ir.Statement) -> None:
        out = self.out
        match statement:
            case ir.Let(var, value):
                out.wrap(f"{self.declaration(var)} = {self.bare(value).text};")
            case ir.Assign(var, value):
                out.wrap(f"{self.name(var)} = {self.bare(value).text};")
            case ir.Store(buffer, index, value):
                out.wrap(f"{self.place(buffer, index)} = {self.bare(value).text};")
            case ir.Atomic(_, buffer, index, value):
                place = f"&{self.place(buffer, index)}"
                out.wrap(f"{call(self.atomic(statement), place, self.expr(value)).text};")
            case ir.Alloc(buffer):
                self.allocate(buffer)
            case ir.For():
                self.loop(statement)
            case ir.While(condition, body):
                self.braces(f"while ({self.expr(condition).text})", body)
            case ir.If(condition, body, orelse):
                self.braces(f"if ({self.expr(condition).text})", body)
                if orelse:
                    out.lines.pop()
                    self.braces("} else", orelse)
            case ir.Break() | ir.Continue():
                out.add(f"{type(statement).__name__.lower()};")
            case ir.Require(condition, reason):
                out.wrap(f"Fall back if {reason}.", first="// ", later="// ")
                out.wrap(self.fail_if(self.expr(sizes.negate(condition)).text))
            case ir.Evaluate(value):
                out.add(f"{self.expr(value).text};")
            case ir.Host((ir.Var() as var,), ir.Draw(is_own=True) as draw):
                out.wrap(self.draw(var, draw))
            case _:
                raise TypeError(f"this target cannot print {statement}")

    def draw(self, target: ir.Var, draw: ir.Draw) -> str:
        """From a generator that the thread seeds, which is an object with its samplers."""
        args = [*map(self.expr, draw.args)]
        if isinstance(draw.source, ir.Whole):
            made = call(self.name(target), self.name(draw.source.buffer), *args)
            return f"{draw.kind}_{draw.method} {made.text};"
        drawn = call(f"{self.expr(draw.source).text}.{draw.method}", *args, FAULT.name)
        return f"{self.declaration(target)} = {drawn.text};"


def only_folds(loop: ir.For) -> bool:
    """Whether it is a plain reduction, which does little but wait for its loads."""
    inside = list(walk.statements(loop.body))
    plain = all(isinstance(statement, ir.Let | ir.Assign | ir.If) for statement in inside)
    return bool(loop.carried) and plain and len(walk.operations(loop.body)) <= _FEW_OPERATIONS


def printed_parts(kernel: ir.Kernel) -> list[Expr]:
    """Every expression that is printed, with the lengths of the arrays that are indexed."""
    lengths = (size for buffer in walk.used_buffers(kernel.body) for size in buffer.shape[1:])
    return [
        part for expr in (*walk.expressions(kernel.body), *lengths) for part in walk.parts(expr)
    ]


def dtypes_in(kernel: ir.Kernel) -> set[str]:
    held = *walk.used_buffers(kernel.body), *walk.declared(kernel.body)
    return {part.dtype for part in printed_parts(kernel)} | {item.dtype for item in held}


def has_complex(kernel: ir.Kernel) -> bool:
    return any(map(folds.is_complex, dtypes_in(kernel)))


def settings_read(printer: CPrinter) -> list[str]:
    kernel = printer.kernel
    read = {part.name for part in printed_parts(kernel) if isinstance(part, ir.Var)}
    loops = (loop for loop in walk.find(kernel.body, ir.For) if not loop.unrolled)
    read.update([printer.unrolling] * any(map(only_folds, loops)))
    return [name for name in knobs.SETTINGS if name in read]


class CTarget(GpuTarget):
    """Each kernel is a function of the port's, which holds its source and launches it."""

    printer: ClassVar[type[CPrinter]] = CPrinter
    seeds_on_device = True

    @abstractmethod
    def support(self, kernel: ir.Kernel) -> list[str]:
        """The parts of the support code that a kernel needs, in order."""

    @abstractmethod
    def launch(self, printer: CPrinter) -> tuple[str, list[str]]:
        """The function that launches it, and the options that say on how many threads."""

    def use_setting(self, setting: knobs.Setting) -> str:
        used = {setting.name, *(knob.name for knob in self.knobs)}
        self.knobs = [each.knob for name, each in knobs.SETTINGS.items() if name in used]
        return setting.name

    def arithmetic(self, kernel: ir.Kernel) -> list[str]:
        checks = walk.has_checks(kernel.body)
        needed = {
            "C_NUMBERS": True,
            "C_COMPLEX": has_complex(kernel),
            "C_ARITHMETIC": checks or walk.operations(kernel.body) & _ARITHMETIC,
            "C_CHECKS": checks,
        }
        parts = [self.imports.use("kernel_c_source", name) for name, used in needed.items() if used]
        drawing = ("CUDA_PCG64", "CUDA_SAMPLERS") if walk.draws(kernel.body) else ()
        return [*parts, *(self.imports.use("device_draws_source", name) for name in drawing)]

    def preamble(self) -> str:
        settings = [knobs.SETTINGS[knob.name] for knob in self.knobs]
        return "\n".join(f"{s.name} = {s.default}  # {s.meaning}" for s in settings)

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        printer, host = self.printer(kernel), PythonPrinter(self.imports)
        source = printer.source()
        launch, options = self.launch(printer)
        options += ["sizes=sizes"] * bool(kernel.sizes)
        options += [f"{n}={self.use_setting(knobs.SETTINGS[n])}" for n in settings_read(printer)]
        host.out.add(f"def {kernel.name}(width, *args):")
        with host.out.indented():
            host.out.add(f'kernel = """\n{source}\n"""')
            host.out.add(f"source = {', '.join(self.support(kernel))}, kernel")
            if kernel.sizes:
                host.out.wrap(f"sizes = {[printer.name(size) for size in kernel.sizes]}")
            host.call_line(launch, ["source", "width", "args", *options])
        arguments = [width, *(item.name for item in printer.parameters)]
        return PrintedKernel(host.out.text(), kernel.name, arguments)
