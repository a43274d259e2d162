"""The IR as Python that Numba can compile. The host and each Numba target refine it."""

import math
import re

from ports import ir
from ports.emit import text
from ports.emit.text import NO_BREAK, Code, Lines, call, infix
from ports.ir import folds
from ports.ir.nodes import BOOL, INT, Const, Expr, Op

_OWN_TYPES = (INT, BOOL, ir.FLOAT, ir.COMPLEX)  # what Python's literals are to Numba
_HELPERS = {
    *ir.CHECKS, "int_power", "multiply_mod", "slice_bound", "x86_int32", "x86_int64", "minimum",
    "maximum", "square", "round_exactly", "fma", "fused_multiply",
}  # fmt: skip
_HELPERS_USE = {
    "multiply_mod": ("short_multiply_mod",),
    "short_multiply_mod": ("wrapping_multiply", "wrapping_subtract"),
    "slice_bound": ("python_min", "python_max"),
    "int_power": ("wrapping_multiply",),
    "round_exactly": ("round_even",),
    "fused_multiply": ("fma",),
    **dict.fromkeys(("ensure", "non_zero", "non_negative", "positive"), ("flag_if",)),
    **dict.fromkeys(("not_infinite", "not_nan", "real_power"), ("flag_if",)),
    "more_room": ("new_list",),
    "new_list": ("collect_lists",),
    "collect_lists": ("mark_list",),
}
_OF_POOL = ("more_room", "new_list", "collect_lists", "mark_list", "word_at_top")
_STRING = re.compile(r"""(['"])(?:\\.|(?!\1).)*\1""")
_DIVISIONS = {"floor_divide": "//", "quotient": "//", "remainder": "%"}


def helper_module(name: str) -> str:
    own = "spellings" if name == "word_at_top" else "list_pool"
    return own if name in _OF_POOL else "kernel_math"


def numpy_type(dtype: str) -> str:
    return "np.bool_" if dtype == BOOL else f"np.{dtype}"


class Imports:
    """What a port's text has come to use."""

    def __init__(self) -> None:
        self.lines = {"import numpy as np"}
        self.runtime: dict[str, set[str]] = {}
        self.compiled: set[str] = set()  # functions of `kernel_math` that kernels call
        self.ufuncs: set[str] = set()  # whose own loops they call

    def use(self, module: str, name: str) -> str:
        self.runtime.setdefault(module, set()).add(name)
        return name

    def text(self) -> str:
        lines = sorted(self.lines, key=lambda line: (line.startswith("from"), line))
        for module, names in sorted(self.runtime.items()):
            lines.append(f"from ports.runtime.{module} import {', '.join(sorted(names))}")
        return "\n".join(lines)


class PythonPrinter:
    fault = "fault"

    def __init__(self, imports: Imports) -> None:
        self.imports = imports
        self.out = Lines()

    def helper(self, name: str) -> str:
        self.imports.compiled.add(name)
        for used in _HELPERS_USE.get(name, ()):
            self.helper(used)
        return self.imports.use(helper_module(name), name)

    def expr(self, expr: Expr) -> Code:
        match expr:
            case Const():
                return self.constant(expr)
            case ir.Var(name):
                return Code(name)
            case ir.Load():
                return self.load(expr)
            case Op(name, (ir.Load(pool), *args)) if name in _OF_POOL:
                return call(self.helper(name), pool.name, *map(self.expr, args))
            case Op():
                return self.operation(expr, [self.expr(arg) for arg in expr.args])
            case ir.Whole(buffer):
                return Code(buffer.name)
            case ir.Size(array, axis):
                return Code(f"{array.buffer.name}.shape[{axis}]")
            case ir.Distinct(left, right):
                return infix(self.expr(left), "is not", self.expr(right), text.COMPARISON)
            case ir.Object(value):
                return Code(repr(value))
        raise TypeError(f"a kernel cannot hold {expr}")

    def constant(self, constant: Const) -> Code:
        value = constant.value
        if isinstance(value, complex):
            parts = (self.constant(Const(part, ir.FLOAT)) for part in (value.real, value.imag))
            code = call("complex", *parts)
        else:
            spelled = (
                repr(value) if math.isfinite(value) else re.sub("([a-z]+)", r"np.\1", repr(value))
            )
            code = Code(spelled, text.UNARY if spelled.startswith("-") else text.ATOM)
        return self.narrowed(code, constant.dtype)

    def cast(self, code: Code, dtype: str) -> Code:
        return call(numpy_type(dtype), code)

    def narrowed(self, code: Code, dtype: str) -> Code:
        """Numba widens what NumPy keeps narrow."""
        return code if dtype in _OWN_TYPES else self.cast(code, dtype)

    def place(self, buffer: ir.Buffer, index: ir.Index) -> str:
        return f"{buffer.name}[{', '.join(self.expr(at).text for at in index)}]"

    def load(self, load: ir.Load) -> Code:
        return Code(self.place(load.buffer, load.index))

    def operation(self, op: Op, args: list[Code]) -> Code:
        name, dtype = op.name, op.dtype
        if name.startswith("wrapping_"):
            if dtype == INT:
                return call(self.helper(name), *args)
            name = name.removeprefix("wrapping_")
        if name in text.INFIX or name in _DIVISIONS:
            symbol, precedence = text.INFIX.get(name) or (_DIVISIONS[name], text.PRODUCT)
            code = infix(args[0], symbol, args[1], precedence)
            return self.narrowed(code, dtype) if folds.is_integer(dtype) else code
        if name in _HELPERS:
            code = call(self.helper(name), *args, *[self.fault] * (name in ir.CHECKS))
            return code if folds.is_real(dtype) else self.narrowed(code, dtype)
        match name:
            case "cast":
                return self.cast(args[0], dtype)
            case "select":
                test, chosen, otherwise = (arg.within(text.OR) for arg in args)
                return Code(f"{chosen} if {test} else {otherwise}", text.CHOICE)
            case "and" | "or":
                return infix(args[0], name, args[1], text.AND if name == "and" else text.OR)
            case "logical_not":
                return Code(f"not {args[0].within(text.COMPARISON)}", text.NOT)
            case "negative":
                return Code(f"-{args[0].within(text.ATOM)}", text.UNARY)
            case "invert":
                return self.narrowed(Code(f"~{args[0].within(text.ATOM)}", text.UNARY), dtype)
            case "power":
                return Code(
                    f"{args[0].within(text.ATOM)} ** {args[1].within(text.ATOM)}", text.UNARY
                )
            case "min" | "max":
                return call(self.helper(f"python_{name}") if folds.is_real(dtype) else name, *args)
            case "real" | "imag":
                return Code(f"{args[0].within(text.ATOM)}.{name}")
            case "conjugate":
                return Code(f"{args[0].within(text.ATOM)}.conjugate()")
            case "absolute":
                return self.narrowed(call("abs", *args), dtype)
            case "complex":
                return call("complex", *args)
            case "no_fault":
                return Code("fault[0] == 0", text.COMPARISON)
        return self.function(op, args)

    def function(self, op: Op, args: list[Code]) -> Code:
        if op.name == "by_pow":
            self.imports.ufuncs.add("np.float_power")
        if op.name in ("by_pow", "by_blas"):
            return call(self.imports.use("kernel_rounding", op.name), *args)
        if op.name.startswith("numpy_"):
            self.imports.ufuncs.add(ufunc := op.name.replace("numpy_", "np."))
            operands = f"({', '.join(arg.text for arg in args)}{',' * (len(args) == 1)})"
            return call(self.imports.use("kernel_rounding", "by_numpy"), ufunc, operands)
        if op.name in ("erf", "erfc", "lgamma"):
            self.imports.lines.add("import math")
            return call(f"math.{op.name}", *args)
        if op.name.startswith("scipy_"):
            self.imports.lines.add("import scipy.special")
            return call(op.name.replace("_", ".special.", 1), *args)
        return call(f"np.{op.name}", *args)

    def line(self, start: str, value: str, end: str = "") -> None:
        """`start value end`, with the value in brackets over several lines if it is long."""
        if self.out.fits(start + value + end):
            self.out.add(start + value + end)
            return
        self.out.add(f"{start}(")
        self.out.wrap(_STRING.sub(lambda text: text[0].replace(" ", NO_BREAK), value), "    ")
        self.out.add(f"){end}")

    def call_line(self, function: str, args: list[str], start: str = "", end: str = "") -> None:
        listed = ", ".join(args)
        if self.out.fits(whole := f"{start}{function}({listed}){end}"):
            self.out.add(whole)
        else:
            self.line(start + function, listed + " " * text.WIDTH, end)

    def comment(self, comment: str) -> None:
        self.out.wrap(comment, first="# ", later="# ")

    def loop_comment(self, loop: ir.For) -> str:
        return text.loop_comment(loop)

    def counting(self, loop: ir.For) -> str:
        return "range"

    def suite(self, block: ir.Block) -> None:
        with self.out.indented():
            for statement in block:
                self.statement(statement)
            if not block:
                self.out.add("pass")

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Let(var, value) | ir.Assign(var, value):
                self.line(f"{var.name} = ", self.expr(value).text)
            case ir.Store(buffer, index, value):
                self.line(f"{self.place(buffer, index)} = ", self.expr(value).text)
            case ir.Alloc(buffer, fill):
                self.allocate(buffer, fill, "np")
            case ir.For(var, start, stop, body):
                self.comment(self.loop_comment(statement))
                ends = (
                    [start, stop, statement.step]
                    if statement.step != ir.ONE
                    else [start, stop][start == ir.ZERO :]
                )
                given = [self.expr(end).text for end in ends]
                self.call_line(self.counting(statement), given, f"for {var.name} in ", ":")
                self.suite(body)
            case ir.While(condition, body):
                self.line("while ", self.expr(condition).text, ":")
                self.suite(body)
            case ir.If():
                self.branch(statement, "if ")
            case ir.Break() | ir.Continue():
                self.out.add(type(statement).__name__.lower())
            case ir.Require(condition, reason):
                self.comment(f"Fall back if {reason}.")
                self.line("if not ", self.expr(condition).within(text.COMPARISON), ":")
                self.out.add(f"    fault[0] = {self.imports.use('kernel_math', 'BAD_ASSUMPTION')}")
            case ir.Host(targets, value):
                names = ", ".join(target.name for target in targets)
                parts = value.items if isinstance(value, ir.Pack) and targets[1:] else (value,)
                code = ", ".join(self.expr(part).text for part in parts)
                self.out.add(f"{names}{' = ' * bool(names)}{code}")
            case ir.Evaluate(value):
                self.out.add(self.expr(value).text)
            case _:
                raise TypeError(f"this target cannot print {statement}")

    def branch(self, branch: ir.If, keyword: str) -> None:
        self.line(keyword, self.expr(branch.condition).text, ":")
        self.suite(branch.body)
        if len(branch.orelse) == 1 and isinstance(branch.orelse[0], ir.If):
            self.branch(branch.orelse[0], "elif ")
        elif branch.orelse:
            self.out.add("else:")
            self.suite(branch.orelse)

    def allocate(self, buffer: ir.Buffer, fill: Const | None, module: str) -> None:
        lengths = [self.expr(size).text for size in buffer.shape]
        shape = f"({', '.join(lengths)})" if lengths[1:] else lengths[0]
        dtype = numpy_type(buffer.dtype)
        if fill is None or repr(fill) == repr(folds.number(0, buffer.dtype)):
            function, args = "zeros" if fill else "empty", [shape, dtype]
        else:
            function, args = "full", [shape, self.constant(fill).text, dtype]
        self.call_line(f"{module}.{function}", args, f"{buffer.name} = ")
