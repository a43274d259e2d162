"""The `opencl` target: OpenCL C 1.2, compiled and launched through pyopencl."""

import re

from ports import ir
from ports.emit import text
from ports.emit.c import CPrinter, Parameter
from ports.emit.groups import GroupTarget
from ports.emit.text import Code, call
from ports.ir import folds, knobs
from ports.ir.nodes import BOOL, INT, Const, Op

# Its keywords and types, and names in the style of its macros.
_TAKEN = re.compile(
    r"kernel|global|local|constant|generic|pipe|restrict|(read|write)_(only|write)|vec_step|barrier"
    r"|(u?(char|short|int|long)|half|float|double|bool|quad)(\d+(x\d+)?)?|\w+_t|imaginary|uniform"
    r"|(CL|CLK|M|FLT|DBL|HALF|FP|HUGE|U?(CHAR|SHRT|INT|LONG))_\w+|MAXFLOAT|Fault|unless|linux|unix"
)
_COMPLEX_OPERATORS = ("add", "subtract", "multiply", "divide", "negative", "equal", "not_equal")


class OpenClPrinter(CPrinter):
    language = "OpenCL"
    types = {  # noqa: RUF012 - `int8` and its like are vectors here
        **CPrinter.types, BOOL: "uchar", "int8": "char", "uint8": "uchar", "int16": "short",
        "uint16": "ushort", "int32": "int", "uint32": "uint",
    }  # fmt: skip
    suffixes = {"float32": "f", INT: "L", "uint64": "UL"}  # noqa: RUF012
    special = {"gamma": "tgamma"}  # noqa: RUF012
    shared, restrict, on_device = "__local", "restrict", "__global"
    unrolling = str(knobs.UNROLL.default)  # not every compiler expands a macro there
    head = "__attribute__((reqd_work_group_size(THREADS, 1, 1)))", "__kernel void"

    def name(self, item: Parameter) -> str:
        return item.name + "_" * bool(_TAKEN.fullmatch(item.name))

    def parameter(self, item: Parameter) -> str:
        return "Fault fault" if item.name == "fault" else super().parameter(item)

    def cast(self, code: Code, dtype: str) -> Code:
        if dtype == BOOL:
            return Code(f"{code.within(text.SUM)} != 0", text.COMPARISON)
        return Code(f"({self.type_name(dtype)}){code.within(text.ATOM)}", text.UNARY)

    def complex(self, real: Code, imag: Code, dtype: str) -> Code:
        return call(f"complex_of_{self.type_name(folds.PART_TYPES[dtype])}", real, imag)

    def operation(self, op: Op) -> Code:
        if not op.args:
            return super().operation(op)
        first, has_complex = op.args[0], folds.is_complex(op.args[0].dtype)
        if op.name == "cast" and folds.is_complex(op.dtype):
            part = folds.PART_TYPES.get(first.dtype, "")
            pair = [Op(name, op.args, part) for name in ("real", "imag")] if part else [first]
            return self.complex(
                self.expr(pair[0]), self.expr(pair[1] if part else ir.ZERO), op.dtype
            )
        if has_complex and op.name in _COMPLEX_OPERATORS:
            return call(f"complex_{op.name}", *map(self.expr, op.args))
        if has_complex and op.name == "non_zero":
            size = Op("absolute", op.args, folds.PART_TYPES[op.dtype])
            return Code(
                f"({self.expr(Op(op.name, (size,), size.dtype)).text}, {self.expr(first).text})"
            )
        return super().operation(op)

    def arguments(self, op: Op) -> list[Code]:
        """C takes a comparison, or a choice between narrow integers, for an `int`."""
        given = super().arguments(op)
        for at, arg in enumerate(op.args):
            is_narrow = arg.dtype == BOOL or arg.dtype.endswith(("int8", "int16"))
            if is_narrow and isinstance(arg, Op | Const):
                given[at] = Code(f"({self.type_name(arg.dtype)}){given[at].within(text.ATOM)}")
        return given

    def atomic(self, update: ir.Atomic) -> str:
        dtype = update.buffer.dtype
        if folds.is_real(dtype) and update.op in folds.SUMS:
            return "block_add" if update.buffer.home == "block" else "global_add"
        if not dtype.endswith(("int32", "int64")):
            raise NotImplementedError(f"OpenCL has no atomic {update.op} of {dtype}")
        return "atom_add" if update.op in folds.SUMS else f"atom_{update.op}"


class OpenClTarget(GroupTarget):
    title = "OpenCL kernels"
    requires = ("pyopencl",)
    printer = OpenClPrinter
    launcher = arrays_in = "kernel_opencl", "ocl"

    def support(self, kernel: ir.Kernel) -> list[str]:
        basics = self.imports.use("kernel_opencl_source", "OPENCL_BASICS")
        return [basics, *self.arithmetic(kernel)]
