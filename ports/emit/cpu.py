"""The `cpu` target: Numba functions, with threads for the chunks of a parallel loop."""

from ports import ir
from ports.emit import text
from ports.emit.python import Imports, PythonPrinter
from ports.emit.target import (
    PrintedKernel,
    Target,
    compiled_helpers,
    fault_parameter,
    refuse_slow_numba,
)
from ports.ir import folds, walk
from ports.schedule import chunks, passes


class _KernelPrinter(PythonPrinter):
    def __init__(self, imports: Imports) -> None:
        super().__init__(imports)
        self.unordered: set[ir.Var] = set()  # totals of NumPy's reductions

    def loop_comment(self, loop: ir.For) -> str:
        is_chunked = chunks.CHUNK in walk.variables(loop.start)
        return super().loop_comment(loop) if is_chunked or not loop.parallel else ""

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.For(implicit=True, carried=carried):
                self.unordered |= {item.var for item in carried}
            case ir.Assign(var, ir.Op("add", (total, term))) if (
                total in self.unordered and folds.is_real(var.dtype)
            ):
                add = self.imports.use("kernel_cpu", "any_order_add")
                self.call_line(add, [var.name, self.expr(term).text], f"{var.name} = ")
                return
        super().statement(statement)


class CpuTarget(Target):
    on_gpu = False
    threads = passes.CPU_CHUNKS
    title = "Numba on the CPU"
    requires = ("numba",)

    def preamble(self) -> str:
        return compiled_helpers(self.imports)

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        refuse_slow_numba(kernel, next(self.numbers))
        taken = text.parameters(kernel.body)
        own = [chunks.CHUNK, chunks.CHUNKS] if chunks.CHUNKS in taken else []
        args = [item.name for item in taken if item not in own] + fault_parameter(kernel)
        printer, name = _KernelPrinter(self.imports), kernel.name
        printer.out.add(f"@{self.imports.use('kernel_cpu', 'cpu_kernel')}")
        printer.call_line(name, [var.name for var in own] + args, "def ", ":")
        printer.suite(kernel.body)
        if not own:
            outputs = ", ".join(var.name for var in kernel.outputs)
            returned = f"\n    return {outputs}" if outputs else ""
            return PrintedKernel(printer.out.text() + returned, name, args)
        printer.out.lines += ["", "", "@cpu_kernel"]
        printer.call_line(f"{name}_threads", ["thread_rows", "*args"], "def ", ":")
        spread = self.imports.use("kernel_threads", "on_threads")
        printer.out.add(f"    {spread}(thread_rows, {name}, args)")
        run = self.imports.use("kernel_cpu", "run_chunks")
        return PrintedKernel(printer.out.text(), run, [name, f"{name}_threads", "chunks", *args])
