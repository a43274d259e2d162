"""The `cuda` target: CUDA C++, compiled and launched through CuPy."""

import math
from collections.abc import Sequence

from ports import ir
from ports.emit import text
from ports.emit.python import PythonPrinter
from ports.emit.target import GpuTarget, PrintedKernel, fault_parameter
from ports.emit.text import Code, Lines, call, infix
from ports.ir import folds, knobs, sizes, walk
from ports.ir.nodes import BOOL, INT, Const, Expr, Op
from ports.schedule import passes

_TYPES = {"float32": "float", "float64": "double"}  # the support code defines NumPy's other names
_FUNCTIONS = {"power": "pow", "conjugate": "conj", "min": "python_min", "max": "python_max"}
_ON_REALS = {"absolute": "fabs", "floor_divide": "real_floor_divide", "remainder": "real_mod"}
_ON_INTEGERS = {"absolute": "int_abs", "remainder": "floor_mod"}
_INFIX = text.INFIX | {
    "quotient": ("/", text.PRODUCT),
    "and": ("&&", text.AND),
    "or": ("||", text.OR),
}
_ARITHMETIC = {
    "absolute", "floor_divide", "remainder", "int_power", "multiply_mod", "slice_bound",
    "x86_int32", "x86_int64", "round_exactly",
}  # fmt: skip
_SCIPY_SPECIAL = {
    **{name: name for name in ("erfcx", "erfinv", "erfcinv", "j0", "j1", "y0", "y1")},
    "ndtri": "normcdfinv", "gamma": "tgamma", "i0": "cyl_bessel_i0", "i1": "cyl_bessel_i1",
}  # fmt: skip
_FEW_OPERATIONS = 8  # different ones
_ATOMICS = {"min": "atomicMin", "max": "atomicMax"}


def _type(dtype: str) -> str:
    return _TYPES.get(dtype, dtype)


def _constant(constant: Const) -> Code:
    value, dtype = constant.value, constant.dtype
    if isinstance(value, complex):
        return call(dtype, *(_constant(Const(part, ir.FLOAT)) for part in (value.real, value.imag)))
    if dtype == BOOL:
        return Code(str(value).lower())
    if math.isnan(value) or math.isinf(value):
        return call(
            _type(dtype), "NOT_A_NUMBER" if math.isnan(value) else "-" * (value < 0) + "INFINITE"
        )
    if folds.is_integer(dtype) and (dtype != INT or value == -(2**63)):
        return call(dtype, str(value) if abs(value) < 2**31 else f"{value % 2**64}ULL")
    spelled = repr(value) + {"float32": "f", INT: "LL"}.get(dtype, "")
    return Code(spelled, text.UNARY if spelled.startswith("-") else text.ATOM)


def _expr(expr: Expr) -> Code:
    match expr:
        case Const():
            return _constant(expr)
        case ir.Var(name):
            return Code(name)
        case ir.Load(buffer, index):
            return Code(_place(buffer, index))
        case Op():
            return _operation(expr)
    raise TypeError(f"a kernel cannot hold {expr}")


def _bare(expr: Expr) -> Code:
    """Where C widens an integer by itself, it needs no suffix."""
    code = _expr(expr)
    return (
        Code(code.text.removesuffix("LL"), code.precedence)
        if sizes.constant(expr) is not None
        else code
    )


def _place(buffer: ir.Buffer, index: ir.Index) -> str:
    flat = index[0]
    for at, size in zip(index[1:], buffer.shape[1:], strict=True):
        scaled = flat if size == ir.ONE or flat == ir.ZERO else Op("multiply", (flat, size), INT)
        flat = (
            at if scaled == ir.ZERO else scaled if at == ir.ZERO else Op("add", (scaled, at), INT)
        )
    return f"{buffer.name}[{_bare(flat).text}]"


def _narrowed(code: Code, dtype: str) -> Code:
    """C computes with `int` at least, and the support code with 64 bits."""
    return call(dtype, code) if folds.is_integer(dtype) and dtype != INT else code


def _operation(op: Op) -> Code:
    name, dtype = op.name, op.dtype
    if name in _INFIX:
        symbol, precedence = _INFIX[name]
        left = (
            _expr(op.args[0])
            if name == "left_shift" or isinstance(op.args[1], Const)
            else _bare(op.args[0])
        )
        code = infix(left, symbol, _bare(op.args[1]), precedence)
        return (
            call("bool", code)
            if dtype == BOOL and precedence == text.BITS
            else _narrowed(code, dtype)
        )
    args = [_expr(arg) for arg in op.args]
    match name:
        case "cast" | "complex":
            return call(_type(dtype), *args)
        case "select":
            test, chosen, otherwise = (arg.within(text.OR) for arg in args)
            return Code(f"{test} ? {chosen} : {otherwise}", text.CHOICE)
        case "negative" | "logical_not" | "invert":
            symbol = {"negative": "-", "logical_not": "!", "invert": "~"}[name]
            return _narrowed(Code(symbol + args[0].within(text.ATOM), text.UNARY), dtype)
        case "real" | "imag":
            return Code(f"{args[0].within(text.ATOM)}.{name}")
        case "no_fault":
            return Code("!*fault", text.UNARY)
        case "square" if folds.is_integer(dtype):
            return _operation(Op("wrapping_multiply", op.args * 2, dtype))
    if name.startswith("team_") and (fold := name.removeprefix("team_")) in folds.FOLDS:
        a, b = ir.Var("a", dtype), ir.Var("b", dtype)
        result = _expr(folds.fold(fold, a, b)).text
        how = f"[](auto a, auto b) {{ return {result}; }}"
        return call("team_fold", *args, _constant(folds.identity(fold, dtype)), how)
    if name.startswith("scipy_"):
        if (function := _SCIPY_SPECIAL.get(name := name.removeprefix("scipy_"))) is None:
            raise NotImplementedError(f"CUDA kernels have no {name}")
        return call(f"::{function}", *args)  # a variable may be called `y0`
    special = _ON_INTEGERS if folds.is_integer(dtype) else _ON_REALS
    function = special.get(name) or _FUNCTIONS.get(name) or name.replace("arc", "a")
    return _narrowed(call(function, *args, *["fault"] * (name in ir.CHECKS)), dtype)


def _only_folds(loop: ir.For) -> bool:
    """Whether it is a plain reduction, which does little but wait for its loads."""
    inside = list(walk.statements(loop.body))
    plain = all(isinstance(statement, ir.Let | ir.Assign | ir.If) for statement in inside)
    return bool(loop.carried) and plain and len(walk.operations(loop.body)) <= _FEW_OPERATIONS


class _Body:
    def __init__(self, out: Lines) -> None:
        self.out = out

    def braces(self, head: str, block: ir.Block, first: Sequence[str] = ()) -> None:
        self.out.wrap(f"{head} {{")
        with self.out.indented():
            for line in first:
                self.out.add(line)
            for statement in block:
                self.statement(statement)
        self.out.add("}")

    def loop(self, loop: ir.For) -> None:
        name, out = loop.var.name, self.out
        out.wrap(text.loop_comment(loop), first="// ", later="// ")
        if loop.unrolled:
            out.add("#pragma unroll")
        elif _only_folds(loop):
            out.add(f"#pragma unroll {knobs.UNROLL.name}")
        step = f"++{name}" if loop.step == ir.ONE else f"{name} += {_bare(loop.step).text}"
        test = f"{name} < {_bare(loop.stop).within(text.SUM)}"
        self.braces(f"for (int64 {name} = {_bare(loop.start).text}; {test}; {step})", loop.body)

    def statement(self, statement: ir.Statement) -> None:
        out = self.out
        match statement:
            case ir.Let(var, value):
                out.wrap(f"{_type(var.dtype)} {var.name} = {_bare(value).text};")
            case ir.Assign(var, value):
                out.wrap(f"{var.name} = {_bare(value).text};")
            case ir.Store(buffer, index, value):
                out.wrap(f"{_place(buffer, index)} = {_bare(value).text};")
            case ir.Atomic(op, buffer, index, value):
                function = _ATOMICS.get(op, "block_add" if buffer.home == "block" else "atomic_add")
                out.wrap(f"{function}(&{_place(buffer, index)}, {_expr(value).text});")
            case ir.Alloc(buffer):
                home = "__shared__ " * (buffer.home == "block")
                count = _bare(sizes.product(buffer.shape)).text
                out.add(f"{home}{_type(buffer.dtype)} {buffer.name}[{count}];")
            case ir.For():
                self.loop(statement)
            case ir.While(condition, body):
                self.braces(f"while ({_expr(condition).text})", body)
            case ir.If(condition, body, orelse):
                self.braces(f"if ({_expr(condition).text})", body)
                if orelse:
                    out.lines.pop()
                    self.braces("} else", orelse)
            case ir.Break() | ir.Continue():
                out.add(f"{type(statement).__name__.lower()};")
            case ir.Require(condition, reason):
                out.wrap(f"Fall back if {reason}.", first="// ", later="// ")
                out.wrap(f"if ({_expr(sizes.negate(condition)).text}) *fault = BAD_ASSUMPTION;")
            case ir.Evaluate(value):
                out.add(f"{_expr(value).text};")
            case _:
                raise TypeError(f"this target cannot print {statement}")


class CudaTarget(GpuTarget):
    title = "CUDA C++ kernels"
    requires = ("cupy",)

    def preamble(self) -> str:
        settings = [knobs.SETTINGS[knob.name] for knob in self.knobs]
        return "\n".join(f"{s.name} = {s.default}  # {s.meaning}" for s in settings)

    threads = passes.CUDA_TEAMS

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        parameters = _parameters(kernel)
        source = _source(kernel, parameters)
        parts = [self.imports.use("kernel_cuda_source", name) for name in _support(kernel)]
        launch = self.imports.use("kernel_cuda", "launch_cuda")
        options, settings = _launch_options(kernel)
        options += ["flushes=True"] * self.options.resident
        used = {knob.name for knob in self.knobs} | settings
        self.knobs = [setting.knob for name, setting in knobs.SETTINGS.items() if name in used]
        host = PythonPrinter(self.imports)
        host.out.add(f"def {kernel.name}(width, *args):")
        with host.out.indented():
            host.out.add(f'kernel = """\n{source}\n"""')
            host.out.add(f"source = {', '.join(parts)}, kernel")
            if kernel.sizes:
                host.out.wrap(f"sizes = {[size.name for size in kernel.sizes]}")
            host.call_line(launch, ["source", "width", "args", *options])
        return PrintedKernel(host.out.text(), kernel.name, [width, *parameters])


def _parameters(kernel: ir.Kernel) -> dict[str, str]:
    """The C++ type of each, by name. The sizes that may be compiled in come last."""
    written, waits = walk.written_buffers(kernel.body), text.waits(kernel.body)

    def kind(item: ir.Buffer | ir.Var) -> str:
        if isinstance(item, ir.Var):
            return _type(item.dtype)
        if item not in written:
            return f"const {_type(item.dtype)}* __restrict__"
        # `__restrict__` would let the compiler move an access across a barrier.
        return f"{_type(item.dtype)}*{'' if waits else ' __restrict__'}"

    used = text.parameters(kernel.body, with_shapes=True)
    plain = [item for item in used if item.name not in knobs.SETTINGS and item not in kernel.sizes]
    return (
        {item.name: kind(item) for item in plain}
        | dict.fromkeys(fault_parameter(kernel), "int*")
        | {size.name: kind(size) for size in kernel.sizes}
    )


def _source(kernel: ir.Kernel, parameters: dict[str, str]) -> str:
    declared = ", ".join(f"{kind} {name}" for name, kind in parameters.items())
    out = Lines()
    out.add('extern "C" __launch_bounds__(BOUNDS)')
    first = ["KNOWN_SIZES;"] if kernel.sizes else []
    _Body(out).braces(f"__global__ void {kernel.name}({declared})", kernel.body, first)
    return out.text()


def _parts(kernel: ir.Kernel) -> list[Expr]:
    """Every expression that is printed, with the lengths of the arrays that are indexed."""
    lengths = (size for buffer in walk.used_buffers(kernel.body) for size in buffer.shape[1:])
    return [
        part for expr in (*walk.expressions(kernel.body), *lengths) for part in walk.parts(expr)
    ]


def _launch_options(kernel: ir.Kernel) -> tuple[list[str], set[str]]:
    """Those, and the names of the settings among them."""
    operations, steps = walk.operations(kernel.body), text.takes_steps(kernel.body)
    # Large blocks would make for few teams.
    block = knobs.STEP_BLOCK if steps and "team_lanes" not in operations else knobs.BLOCK
    options = [block.name, *["waits=True"] * text.waits(kernel.body)]
    if steps:  # a fold over the grid costs about as much again as its barrier
        has_fold = any(f"team_{fold}" in operations for fold in folds.FOLDS)
        options.append(f"one_block_up_to={'4 * ' * has_fold}{knobs.ONE_BLOCK.name}")
    options += ["sizes=sizes"] * bool(kernel.sizes)
    read = {part.name for part in _parts(kernel) if isinstance(part, ir.Var)}
    loops = (s for s in walk.statements(kernel.body) if isinstance(s, ir.For) and not s.unrolled)
    read.update([knobs.UNROLL.name] * any(map(_only_folds, loops)))
    options += [f"{name}={name}" for name in knobs.SETTINGS if name in read]
    return options, {*read, block.name, *[knobs.ONE_BLOCK.name] * steps} & knobs.SETTINGS.keys()


def _support(kernel: ir.Kernel) -> list[str]:
    """The parts of the support code that a kernel needs."""
    checks = walk.has_checks(kernel.body)
    typed: list[Expr | ir.Buffer] = [
        *_parts(kernel),
        *walk.used_buffers(kernel.body),
        *walk.declared(kernel.body),
    ]
    needed = {
        "CUDA_BASICS": True,
        "CUDA_COMPLEX": any(folds.is_complex(item.dtype) for item in typed),
        "CUDA_ARITHMETIC": checks or walk.operations(kernel.body) & _ARITHMETIC,
        "CUDA_CHECKS": checks,
        "CUDA_TEAMS": text.waits(kernel.body),
    }
    return [name for name, used in needed.items() if used]
