"""The `vulkan` target: WGSL, compiled and launched through wgpu, for float32 and integers."""

import math
from dataclasses import replace

from ports import ir
from ports.emit import text
from ports.emit.c import FAULT, INFIX, CPrinter, Parameter, dtypes_in
from ports.emit.groups import GROUP_TEAMS, GroupTarget
from ports.emit.text import Code, call
from ports.ir import folds, knobs, sizes, walk
from ports.ir.nodes import BOOL, INT, Const, Expr, Op
from ports.schedule import host_doubles, passes

_BUILT_IN = {
    **{name: name for name in ("sqrt", "exp", "exp2", "log", "log2", "floor", "ceil", "trunc")},
    "rint": "round", "absolute": "abs",
}  # fmt: skip
_ON_ANY = {"min", "max", "minimum", "maximum", "non_zero", "non_negative", "positive"}
_ON_FLOATS = {
    "isnan", "isinf", "isfinite", "copysign", "not_nan", "not_infinite", "checked_int",
    "x86_int32", "x86_int64",
}  # fmt: skip
_ON_INTEGERS = {
    "floor_divide", "remainder", "int_power", "slice_bound", "checked_index", "checked_add",
    "checked_subtract", "checked_multiply", "in_range", "ensure",
}  # fmt: skip
# These need more shared memory than Vulkan promises, its atomic floats, or C's macros.
_LEFT_OUT = ("time-tiles", "privatise-atomics", "atomics-in-shared-memory", "specialise-sizes")


class WgslPrinter(CPrinter):
    """Narrow integers are held in 32 bits, in arrays too, and so are the booleans of arrays."""

    language = "Vulkan"
    types = {  # noqa: RUF012
        "float32": "f32", INT: "i64", "uint64": "u64",
        **{f"{sign}int{bits}": f"{sign or 'i'}32" for sign in ("", "u") for bits in (8, 16, 32)},
    }  # fmt: skip
    suffixes = {"float32": "f", INT: "li", "uint64": "lu"}  # noqa: RUF012
    unrolling, next = "", "{} += 1"

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.atomics = {update.buffer for update in walk.find(kernel.body, ir.Atomic)}
        self.needed = "true"  # whether the expression being printed counts: `select` is not lazy

    def source(self) -> str:
        body, out = self.kernel.body, self.out
        if wide := sorted(dtypes_in(self.kernel) - {BOOL, *self.types}):
            raise NotImplementedError(
                f"Vulkan kernels take float32 and integers, and line {self.kernel.origin.line} "
                f"computes with {wide[0]}; try `opencl`"
            )
        arrays = [item for item in self.parameters if isinstance(item, ir.Buffer)]
        numbers = [item for item in self.parameters if isinstance(item, ir.Var)]
        declared = [
            "numbers: array<i64>",
            *(f"{self.name(a)}: array<{self.held(a)}>" for a in arrays),
        ]
        for at, array in enumerate(declared):
            out.add(f"@group(0) @binding({at}) var<storage, read_write> {array};")
        for room in walk.find(body, ir.Alloc):
            if room.buffer.home == "block":
                kind = f"array<{self.held(room.buffer)}, THREADS>"
                out.add(f"var<workgroup> {self.name(room.buffer)}: {kind};")
        first = ["place = vec3(lane.x, block.x, blocks.x);"]
        for at, var in enumerate(numbers):
            value = f"{self.type_name(var.dtype)}(numbers[{at}])"
            value = f"bitcast<f32>(u32(numbers[{at}]))" if var.dtype == "float32" else value
            first.append(f"{self.declaration(var)} = {value};")
        ids = {"local_invocation_id": "lane", "workgroup_id": "block", "num_workgroups": "blocks"}
        given = ", ".join(f"@builtin({what}) {name}: vec3u" for what, name in ids.items())
        out.add("@compute @workgroup_size(THREADS)")
        self.braces(f"fn {self.kernel.name}({given})", body, first)
        if FAULT in arrays:
            out.add("fn fail(why: i32) { fault_[0] = why; }")
        return out.text()

    def held(self, buffer: ir.Buffer) -> str:
        element = self.types.get(buffer.dtype, "u32")
        return f"atomic<{element}>" if buffer in self.atomics else element

    def name(self, item: Parameter) -> str:
        """WGSL reserves hundreds of everyday words."""
        return item.name + "_" * (item.name not in knobs.SETTINGS)

    def declaration(self, var: ir.Var) -> str:
        return f"var {self.name(var)}: {self.type_name(var.dtype)}"

    def cast(self, code: Code, dtype: str) -> Code:
        return self.narrowed(call(self.type_name(dtype), code), dtype)

    def narrowed(self, code: Code, dtype: str) -> Code:
        bits = dtype.rpartition("int")[2]
        return call("extractBits", code, "0u", f"{bits}u") if bits in ("8", "16") else code

    def constant(self, constant: Const) -> Code:
        value = constant.value.real
        if not math.isfinite(value):
            bits = "7fc" if math.isnan(value) else "7f8" if value > 0 else "ff8"
            return call("from_bits", f"0x{bits}00000u")
        if value == -(2**63):
            return Code(f"({1 - 2**63}li - 1li)")
        if constant.dtype == "uint64":
            return Code(f"{value}lu")
        if folds.is_integer(constant.dtype) and constant.dtype != INT:
            return call(self.type_name(constant.dtype), str(value))
        return super().constant(constant)

    def bare(self, expr: Expr) -> Code:
        return self.expr(expr)

    def place(self, buffer: ir.Buffer, index: ir.Index) -> str:
        return f"{self.name(buffer)}[short({self.position(buffer, index).text})]"

    def expr(self, expr: Expr) -> Code:
        code = super().expr(expr)
        if isinstance(expr, ir.Var) and expr.name in knobs.SETTINGS:
            return call("i64", code)
        if isinstance(expr, ir.Load):
            code = call("atomicLoad", f"&{code.text}") if expr.buffer in self.atomics else code
            return call("bool", code) if expr.dtype == BOOL else code
        return code

    def _where(self, condition: Code, expr: Expr) -> Code:
        before, self.needed = self.needed, f"{self.needed} && {condition.within(text.UNARY)}"
        self.needed = self.needed.removeprefix("true && ")
        try:
            return self.expr(expr)
        finally:
            self.needed = before

    def operation(self, op: Op) -> Code:
        name, args = op.name.removeprefix("wrapping_"), op.args
        if name == "select":
            test = self.expr(args[0])
            otherwise = self._where(Code(f"!{test.within(text.ATOM)}"), args[2])
            return call("select", otherwise, self._where(test, args[1]), test)
        if name in ("and", "or"):
            left = self.expr(args[0])
            right = self._where(Code("!" * (name == "or") + left.within(text.ATOM)), args[1])
            return Code(f"({left.within(text.UNARY)} {INFIX[name][0]} {right.within(text.UNARY)})")
        if name == "not_equal" or (name == "bitwise_xor" and op.dtype == BOOL):
            return Code(f"!{self.expr(replace(op, name='equal')).text}", text.UNARY)  # NaN too
        if name == "cast" and op.dtype.endswith("int64") and folds.is_integer(args[0].dtype):
            # The bits that widening adds would follow the sign of the new type, not of the old.
            wide = "uint64" if args[0].dtype.startswith("u") else INT
            code = self.cast(self.expr(args[0]), wide)
            return code if wide == op.dtype else self.cast(code, op.dtype)
        if name == "square":
            return self.operation(Op("multiply", args * 2, op.dtype))
        if name == "negative" and op.dtype.startswith("uint"):
            return self.operation(Op("subtract", (Const(0, op.dtype), *args), op.dtype))
        if name == "no_fault":
            return Code("(fault_[0] == 0)")
        if name in INFIX:
            left, right = map(self.expr, args)
            code = text.infix(
                left,
                INFIX[name][0],
                call("short", call("i64", right)) if "shift" in name else right,
                INFIX[name][1],
            )
            # Without brackets, `a < b, c > d` would be read as a template.
            is_loose = code.precedence in (text.COMPARISON, text.BITS)
            return self.narrowed(Code(f"({code.text})") if is_loose else code, op.dtype)
        if name in _ON_INTEGERS and args[0].dtype not in ("float32", "uint64"):
            longs = tuple(a if a.dtype in (INT, BOOL) else Op("cast", (a,), INT) for a in args)
            code = call(name, *self.arguments(replace(op, args=longs)))
            return code if op.dtype == INT else self.cast(code, op.dtype)
        return super().operation(op)

    def function(self, op: Op) -> str:
        if not op.args or op.name == "team_sync":
            return op.name
        name, dtype = op.name, op.args[0].dtype
        if name in _ON_ANY and dtype != BOOL:
            return f"{name}_{self.type_name(dtype)}"
        if (name in _BUILT_IN or name in _ON_FLOATS) and (dtype == "float32" or name == "absolute"):
            return _BUILT_IN.get(name, name)
        raise NotImplementedError(
            f"Vulkan has no {name} of {dtype} that is sure to be as exact as NumPy's; try `opencl`"
        )

    def arguments(self, op: Op) -> list[Code]:
        return [*map(self.expr, op.args), *[Code(self.needed)] * (op.name in ir.CHECKS)]

    def unroll(self, loop: ir.For) -> None:
        pass

    def atomic(self, update: ir.Atomic) -> str:
        is_sum, dtype = update.op in folds.SUMS, update.buffer.dtype
        if not dtype.endswith(("int32", "int64")) and not (is_sum and dtype == "float32"):
            raise NotImplementedError(f"Vulkan has no atomic {update.op} of {dtype}")
        return "atomicAdd" if is_sum else f"atomic{update.op.title()}"

    def allocate(self, buffer: ir.Buffer) -> None:
        if buffer.home != "block":
            count = CPrinter(self.kernel).bare(sizes.product(buffer.shape)).text
            self.out.add(f"var {self.name(buffer)}: array<{self.held(buffer)}, {count}>;")

    def fail_if(self, condition: str) -> str:
        return f"if ({condition}) {{ fail(BAD_ASSUMPTION); }}"

    def statement(self, statement: ir.Statement) -> None:
        if not isinstance(statement, ir.Store):
            return super().statement(statement)
        place, value = self.place(statement.buffer, statement.index), self.expr(statement.value)
        stored = (call("u32", value) if statement.buffer.dtype == BOOL else value).text
        is_atomic = statement.buffer in self.atomics
        self.out.wrap(f"atomicStore(&{place}, {stored});" if is_atomic else f"{place} = {stored};")


class VulkanTarget(GroupTarget):
    title = "Vulkan kernels"
    requires = ("wgpu",)
    printer = WgslPrinter
    launcher = arrays_in = "kernel_vulkan", "vk"
    threads = (
        *(step for step in GROUP_TEAMS[:-1] if step.name not in _LEFT_OUT),
        passes.Pass("host-doubles", passes._each_kernel(host_doubles.computed_on_host)),
        GROUP_TEAMS[-1],
    )

    def support(self, kernel: ir.Kernel) -> list[str]:
        names = ["WGSL_BASICS", *["WGSL_CHECKS"] * walk.has_checks(kernel.body)]
        return [self.imports.use("kernel_vulkan_source", name) for name in names]
