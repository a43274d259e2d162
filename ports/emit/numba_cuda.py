"""The `numba-cuda` target: `@cuda.jit` kernels on CuPy's arrays."""

from ports import ir
from ports.emit import text
from ports.emit.python import PythonPrinter
from ports.emit.target import (
    GpuTarget,
    PrintedKernel,
    compiled_helpers,
    fault_parameter,
    refuse_slow_numba,
)
from ports.emit.text import Code, call
from ports.ir import folds
from ports.ir.nodes import BOOL, FLOAT, INT, Op

_RUNTIME = "kernel_numba_cuda"
_FOLDS = {
    "add": "ADD", "wrapping_add": "ADD", "multiply": "MULTIPLY", "wrapping_multiply": "MULTIPLY",
    "min": "MIN", "minimum": "MIN", "max": "MAX", "maximum": "MAX", "and": "AND", "or": "OR",
    "bitwise_and": "AND", "bitwise_or": "OR", "bitwise_xor": "XOR",
}  # fmt: skip


class _KernelPrinter(PythonPrinter):
    def operation(self, op: Op, args: list[Code]) -> Code:
        use = self.imports.use
        match op.name:
            case "multiply" | "square" if not folds.is_integer(op.dtype):
                product = use(
                    _RUNTIME, "complex_product" if folds.is_complex(op.dtype) else "product"
                )
                return self.narrowed(call(product, args[0], args[-1]), op.dtype)
            case "fused_multiply":
                return self.narrowed(call(use(_RUNTIME, "fused_product"), *args), op.dtype)
            case "min" | "max":  # from 0.66, Numba's own CUDA target cannot compile the built-ins
                return call(self.helper(f"python_{op.name}"), *args)
            case "fma":
                return call("cuda.fma", *args)
            case "thread_rank" | "thread_count":
                return Code(
                    "np.int64(cuda.grid(1))"
                    if op.name == "thread_rank"
                    else "np.int64(cuda.gridsize(1))"
                )
            case "team_sync" | "team_lanes":
                return call(use(_RUNTIME, op.name), *args)
            case name if name.startswith("team_"):
                return self._team_fold(name.removeprefix("team_"), args[0], args[1], op.dtype)
        return super().operation(op, args)

    def _team_fold(self, op: str, size: Code, value: Code, dtype: str) -> Code:
        if folds.is_complex(dtype) and op == "add":
            parts = (
                self._team_fold(op, size, Code(f"{value.within(text.ATOM)}.{p}"), FLOAT)
                for p in ("real", "imag")
            )
            return self.narrowed(call("complex", *parts), dtype)
        if folds.is_complex(dtype) or (dtype == "uint64" and op in ("min", "max")):
            raise NotImplementedError(f"Numba's CUDA kernels have no {op} over many {dtype} values")
        kind, wide = ("reals", FLOAT) if folds.is_real(dtype) else ("ints", INT)
        how = self.imports.use(_RUNTIME, f"FOLD_{_FOLDS[op]}")
        given = value if dtype == wide else self.cast(value, wide)
        folded = call(self.imports.use(_RUNTIME, f"fold_{kind}"), how, size, given, f"block_{kind}")
        return self.cast(folded, BOOL) if dtype == BOOL else self.narrowed(folded, dtype)

    def function(self, op: Op, args: list[Code]) -> Code:
        if op.name == "rint":
            return self.narrowed(
                call(self.helper("round_even"), self.cast(args[0], FLOAT)), op.dtype
            )
        if op.name.startswith("scipy_"):
            raise NotImplementedError(f"Numba's CUDA kernels have no {op.name.partition('_')[2]}")
        module = "cmath" if folds.is_complex(op.dtype) else "math"
        self.imports.lines.add(f"import {module}")
        code = call(f"{module}.{op.name.replace('arc', 'a')}", *args)
        return self.cast(code, op.dtype) if op.name in ("floor", "ceil", "trunc") else code

    def statement(self, statement: ir.Statement) -> None:
        if not isinstance(statement, ir.Atomic):
            return super().statement(statement)
        index = ", ".join(self.expr(at).text for at in statement.index)
        place = f"({index})" if statement.index[1:] else index
        function = f"cuda.atomic.{statement.op.removeprefix('wrapping_')}"
        return self.call_line(
            function, [statement.buffer.name, place, self.expr(statement.value).text]
        )


class NumbaCudaTarget(GpuTarget):
    title = "Numba's CUDA kernels"
    requires: tuple[str, ...] = ("cupy", "numba", "numba_cuda")
    package = "numba"  # whose `cuda` compiles the kernels, and their support code too

    def preamble(self) -> str:
        return compiled_helpers(self.imports)

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        refuse_slow_numba(kernel, next(self.numbers))
        self.imports.lines.add(f"from {self.package} import cuda")
        args = [item.name for item in text.parameters(kernel.body)] + fault_parameter(kernel)
        options = text.launch_options(kernel.body)
        printer = _KernelPrinter(self.imports)
        printer.out.add("@cuda.jit(cache=True)")
        printer.call_line(
            kernel.name, args + ["block_reals", "block_ints"] * bool(options), "def ", ":"
        )
        printer.suite(kernel.body)
        launch = self.imports.use(_RUNTIME, "launch")
        return PrintedKernel(printer.out.text(), launch, [kernel.name, width, *args, *options])


class NumbaMlirTarget(NumbaCudaTarget):
    """The same kernels, for numba-cuda's successor."""

    requires = ("numba_cuda_mlir", "cupy")
    package = "numba_cuda_mlir"

    def preamble(self) -> str:
        return compiled_helpers(self.imports, "numba_mlir", "compile_with_mlir")
