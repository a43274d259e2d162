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
from ports.ops.random import PYTHON
from ports.schedule import chunks, passes

_LONGEST_ON_STACK = 32


class _KernelPrinter(PythonPrinter):
    def __init__(self, imports: Imports, body: ir.Block) -> None:
        super().__init__(imports)
        self.whole = walk.host_buffers(walk.expressions(body))  # those that samplers take
        self.unordered: set[ir.Var] = set()  # totals of NumPy's reductions
        self.leaving = ""  # if set, what follows a failed check is not safe to run

    def function(self, op: ir.Op, args: list[text.Code]) -> text.Code:
        if op.name.startswith("scipy_"):
            self.imports.compiled.add(op.name.replace("_", ".special.", 1))
        if op.name.startswith("simd_"):
            return text.call(self.imports.use("kernel_elementary", op.name), *args)
        return super().function(op, args)

    def loop_comment(self, loop: ir.For) -> str:
        is_chunked = chunks.CHUNK in walk.variables(loop.start)
        return super().loop_comment(loop) if is_chunked or not loop.parallel else ""

    def counting(self, loop: ir.For) -> str:
        is_innermost = not walk.contains(loop.body, ir.For, ir.While, ir.Alloc)
        if loop.parallel and is_innermost and walk.written_buffers(loop.body):
            return self.imports.use("kernel_vectors", "simd_range")
        return "range"

    def allocate(self, buffer: ir.Buffer, fill: ir.Const | None, module: str) -> None:
        is_plain = buffer.dtype != ir.BOOL and buffer not in self.whole
        match buffer.shape:
            case (ir.Const(int(length)),) if is_plain and 0 < length <= _LONGEST_ON_STACK:
                value = self.constant(fill or folds.number(0, buffer.dtype)).text
                make = self.imports.use("kernel_vectors", "small_array")
                self.call_line(make, [str(length), value], f"{buffer.name} = ")
            case _:
                super().allocate(buffer, fill, module)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.For(implicit=True, carried=carried):
                self.unordered |= {item.var for item in carried}
            case ir.Assign(var, ir.Op("add" | "maximum" | "minimum" as op, (total, term))) if (
                total == var and var in self.unordered and folds.is_real(var.dtype)
            ):
                fold = self.imports.use("kernel_vectors", f"any_order_{op}")
                self.call_line(fold, [var.name, self.expr(term).text], f"{var.name} = ")
                return
            case ir.Host((target,), ir.Draw(source, _, _, args) as draw):
                given = [
                    arg.buffer.name if isinstance(arg, ir.Whole) else self.expr(arg).text
                    for arg in (source, *args)
                ]
                self.call_line(_sampler(self.imports, draw), given, f"{target.name} = ")
                return
        super().statement(statement)
        if isinstance(statement, ir.Require) and self.leaving:
            self.out.add(f"    {self.leaving}")


def _sampler(imports: Imports, draw: ir.Draw) -> str:
    module = "python_samplers" if draw.kind == PYTHON else "numpy_samplers"
    return imports.use(module, f"{draw.kind}_{draw.method}")


class CpuTarget(Target):
    on_gpu = False
    threads = passes.CPU_CHUNKS
    title = "Numba on the CPU"
    requires = ("numba",)

    def preamble(self) -> str:
        lines = [compiled_helpers(self.imports)]
        if ufuncs := ", ".join(sorted(self.imports.ufuncs)):
            lines.append(f"{self.imports.use('kernel_rounding', 'link_loops')}({ufuncs})")
        return "\n".join(filter(None, lines))

    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        refuse_slow_numba(kernel, next(self.numbers))
        taken = [*kernel.rebound, *text.parameters(kernel.body)]
        outputs = ", ".join(each.name for each in kernel.returned)
        own = [chunks.CHUNK, chunks.CHUNKS] if chunks.CHUNKS in taken else []
        draws = [draw for draw in walk.draws(kernel.body) if draw.source in taken]
        sources = [item.name for item in taken if any(draw.source == item for draw in draws)]
        args = [item.name for item in taken if item not in own and item.name not in sources]
        args += fault_parameter(kernel)
        printer, name = _KernelPrinter(self.imports, kernel.body), kernel.name
        twists = any(draw.kind == PYTHON for draw in draws)
        compiler = ("streams", "twister_kernel") if twists else ("kernel_cpu", "cpu_kernel")
        printer.out.add(f"@{self.imports.use(*compiler)}")
        # A flag of the thread's own stays in a register, where it does not hinder vectors.
        is_private = walk.has_checks(kernel.body)
        names = [*args[:-1], "_fault"] if is_private else args
        printer.call_line(name, [var.name for var in own] + sources + names, "def ", ":")
        if is_private:
            small = self.imports.use("kernel_vectors", "small_array")
            printer.out.add(f"    fault = {small}(1, _fault[0])")
        if text.stands_for_host(kernel):  # which would have stopped at a guard on a size
            printer.leaving = f"_fault[0] = fault[0]; return {outputs}".rstrip()
        printer.suite(kernel.body)
        if is_private:
            printer.out.lines += ["    if fault[0]:", "        _fault[0] = fault[0]"]
        if not own:
            returned = f"\n    return {outputs}" if outputs else ""
            if draws:
                samplers = sorted({_sampler(self.imports, draw) for draw in draws})
                args = [name, *(f"[{', '.join(each)}]" for each in (samplers, sources)), *args]
                name = self.imports.use("streams", "run_drawing")
            return PrintedKernel(printer.out.text() + returned, name, args)
        printer.out.lines += ["", "", "@cpu_kernel"]
        printer.call_line(f"{name}_threads", ["thread_rows", "*args"], "def ", ":")
        spread = self.imports.use("kernel_threads", "on_threads")
        printer.out.add(f"    {spread}(thread_rows, {name}, args)")
        run = self.imports.use("kernel_cpu", "run_chunks")
        return PrintedKernel(printer.out.text(), run, [name, f"{name}_threads", "chunks", *args])
