"""The host's side of a port: checks on sizes, library calls and kernel launches."""

from collections.abc import Sequence

from ports import ir, ops
from ports.emit.python import PythonPrinter, helper_module, numpy_type
from ports.emit.target import Target
from ports.emit.text import ATOM, PRODUCT, UNARY, Code, call, infix, stands_for_host
from ports.ir import walk
from ports.ir.nodes import Op
from ports.ir.program import Program
from ports.ir.sizes import SIZE_LIMIT
from ports.ops.random import MANY, POSITIONS, PYTHON, SEEDED, STATE

_GUARDS, _LISTS = "kernel_guards", "kernel_lists"
_NUMBER_TYPES = {ir.BOOL: "bool", ir.INT: "int", ir.FLOAT: "float", ir.COMPLEX: "complex"}
_WITHOUT_CUPY = ("", "asarray", "ascontiguousarray")  # what any device's arrays offer
# The runtime's functions that host code may call, each with its module.
_SUPPORT = {
    "library_result": _GUARDS,
    "require_elements": _GUARDS,
    "recursion_room": _GUARDS,
    "require_numpy": "numpy_version",
    **dict.fromkeys(("over_all_rows", "rows_in_all"), "slabs"),
    "chunk_count": "kernel_cpu",
    "fft_on_threads": "kernel_fft",
    "points_by_cell": "kernel_cells",
    "Factored": "factored",
    "Launches": "launch_lengths",
    "as_list": _LISTS,
    **dict.fromkeys(("all_distances", "pair_distances"), "distances"),
    **dict.fromkeys(("kronrod_nodes", "multistep_methods", "eighth_order_pair"), "solver_tables"),
    "extreme_modes": "sparse_modes",
    "Objects": "kernel_objects",
    "ListPool": "list_pool",
    "Spellings": "spellings",
    **dict.fromkeys(("pixels_of", "require_one_image", "require_other_images"), "kernel_images"),
    **dict.fromkeys(
        ("cholesky_factor", "gram_matrix", "matrix_product", "solve_together"), "kernel_linalg"
    ),
    **dict.fromkeys(("to_columns", "from_columns", "key_grid", "stacked"), "kernel_tables"),
    **dict.fromkeys(("flat_columns", "as_dict", "require_set_order"), "kernel_tables"),
    **dict.fromkeys(("random_module", "drawn_by", "normal_factor"), "kernel_draws"),
    **dict.fromkeys(("require_known_draws", "require_shared_generator"), "kernel_draws"),
    **dict.fromkeys(("generator_from_pool", "generator_from_words"), "kernel_draws"),
    **dict.fromkeys(("sampling_tables", "set_twister", "twister_state"), "kernel_draws"),
    "seeding_tables": "seeded_streams",
    **dict.fromkeys(("word_column", "changed_cells"), "frame_columns"),
    "drawn_on_device": "device_draws",
}


class HostPrinter(PythonPrinter):
    """Prints one program as a function of its numbers and arrays, and collects its kernels."""

    def __init__(self, target: Target) -> None:
        super().__init__(target.imports)
        self.target = target
        self.module = target.array_module()
        self.kernels: list[str] = []
        self.kernels_may_fail = False

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.imports.use(_GUARDS, "HOST_FAULT")

    def helper(self, name: str) -> str:
        return self.imports.use(helper_module(name), name)

    def expr(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Span(start, stop):
                return Code(":".join(self.expr(end).text if end else "" for end in (start, stop)))
            case ir.Subscript(array, picks):
                return Code(f"{self._owner(array)}[{self._listed(picks)}]")
            case ir.Compress(array, mask):
                return Code(f"{self._owner(array)}[{self.expr(mask).text}]")
            case ir.Transpose(array, axes):
                return Code(f"{self._owner(array)}.transpose({axes})")
            case ir.Reshape(array, shape):
                return call(f"{self._owner(array)}.reshape", self.expr(ir.Pack(shape)))
            case ir.MatMul(left, right) if self.target.options.precision == "half":
                half_product = self.imports.use("tensor_cores", "half_product")
                return call(half_product, self.expr(left), self.expr(right))
            case ir.MatMul(left, right):
                return infix(self.expr(left), "@", self.expr(right), PRODUCT)
            case ir.Symbol(module, name):
                return Code(self._symbol(module, name))
            case ir.Keyword(name, value):
                return Code(f"{name}={self.expr(value).text}")
            case ir.Call(module, name, args, keywords):
                return call(self._symbol(module, name), self._listed(args + keywords))
            case ir.MethodCall(owner, name, args, keywords):
                return call(f"{self._owner(owner)}.{name}", self._listed(args + keywords))
            case ir.Draw(_, kind, method, args) if method == SEEDED:
                made = ir.Call("runtime", "generator_from_words", (ir.Object(kind), *args))
                return self.expr(made)
            case ir.Draw(source, _, method, args) if method == STATE:
                return self.expr(ir.Call("runtime", "twister_state", (source, *args)))
            case ir.Draw(source, kind, method, args, shape) if method.startswith(MANY):
                given = ir.Symbol("runtime", f"{kind}_{method}"), source, ir.Pack(shape), *args
                return call(self.imports.use("streams", "drawn_at_once"), self._listed(given))
            case ir.Draw(source, _, method, args, shape):
                size = ir.Pack(shape) if shape else ir.NONE
                there = bool(shape) and self.target.on_gpu and self.target.draws_on_device
                function = "drawn_on_device" if there else "drawn_by"
                drawn = ir.Call("runtime", function, (source, ir.Object(method), size, *args))
                is_sent = self.target.on_gpu and (method in POSITIONS or (shape and not there))
                return self.expr(ir.Call("xp", "asarray", (drawn,)) if is_sent else drawn)
            case ir.Pack(items, "tuple"):
                return Code(f"({self._listed(items)}{',' * (len(items) == 1)})")
            case ir.Pack(items, "list"):
                return Code(f"[{self._listed(items)}]")
            case ir.Pack(items, "dict"):
                texts = [self.expr(item).text for item in items]
                return Code(f"{{{', '.join(map('{}: {}'.format, texts[::2], texts[1::2]))}}}")
            case ir.Box(value, python, type_code):
                kind = _NUMBER_TYPES[value.dtype] if python else numpy_type(value.dtype)
                if type_code:
                    kinds = ", ".join([*_NUMBER_TYPES.values(), kind])
                    kind = f"({kinds})[{self.expr(type_code).text}]"
                return call(kind, self.expr(value))
        return super().expr(expr)

    def _owner(self, expr: ir.Expr) -> str:
        return self.expr(expr).within(ATOM)

    def _listed(self, exprs: Sequence[ir.Expr]) -> str:
        return ", ".join(self.expr(expr).text for expr in exprs)

    def _symbol(self, module: ir.Module, name: str) -> str:
        if module == "runtime":
            samplers = "python_samplers" if name.startswith(PYTHON) else "numpy_samplers"
            return self.imports.use(_SUPPORT.get(name, samplers), name)
        if self.target.arrays_in and module == "xp" and name not in _WITHOUT_CUPY:
            return f"{self.module}.on_host({self._symbol('np', name)})"
        if name.startswith("scipy."):
            return self._scipy_function(name, on_gpu=self.target.on_gpu and module == "xp")
        if self.target.uses_cupy and name.startswith("linalg."):
            self.imports.lines.add("import cupyx")  # for `computing_like_numpy`
        prefix = {"xp": self.module, "np": "np", "builtins": ""}[module]
        return ".".join(filter(None, [prefix, name]))

    def _scipy_function(self, name: str, on_gpu: bool) -> str:
        row = ops.find(name)
        if on_gpu and row and row.gpu_helper:
            return self.imports.use(_SUPPORT[row.gpu_helper], row.gpu_helper)
        name = f"cupyx.{name}" if on_gpu else name
        self.imports.lines.add(f"import {name.rpartition('.')[0]}")
        return name

    def constant(self, constant: ir.Const) -> Code:
        if constant.dtype == ir.INT and abs(constant.value) == SIZE_LIMIT:
            return Code(f"{'-' * (constant.value.real < 0)}2**{SIZE_LIMIT.bit_length() - 1}", UNARY)
        return super().constant(constant)

    def load(self, load: ir.Load) -> Code:
        if not self.target.on_gpu:
            return super().load(load)
        element = self.imports.use("kernel_device", "element")
        return call(element, load.buffer.name, *map(self.expr, load.index))

    def operation(self, op: Op, args: list[Code]) -> Code:
        # NumPy's rules hold even for Python's floats, which raise or turn complex in these.
        if op.dtype == ir.FLOAT and _needs_numpy(op):
            args = [self.cast(args[0], op.dtype), args[1]]
        return super().operation(op, args)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Alloc(buffer, None) if buffer.is_reserve and self.module == "np":
                shape = ", ".join(self.expr(size).text for size in buffer.shape)
                reserve = self.imports.use(_LISTS, "reserve")
                self.call_line(reserve, [numpy_type(buffer.dtype), shape], f"{buffer.name} = ")
            case ir.Alloc(buffer, fill):
                self.allocate(buffer, fill, self.module)
            case ir.Require(condition, reason):
                self._require(self.expr(condition).text, reason)
            case ir.Kernel(body=body):
                if self.target.on_gpu and walk.draws(body) and not self.target.seeds_on_device:
                    raise NotImplementedError("its kernels cannot seed a generator; try `cuda`")
                printed = self.target.print_kernel(statement, self.expr(statement.width).text)
                self.kernels.append(printed.definition)
                outputs = ", ".join(var.name for var in statement.returned)
                self.call_line(
                    printed.function, printed.arguments, f"{outputs} = " if outputs else ""
                )
                for var in statement.outputs:  # Numba hands back Python's own numbers
                    if var.dtype not in _NUMBER_TYPES:
                        self.out.add(f"{var.name} = {numpy_type(var.dtype)}({var.name})")
                if not self.target.on_gpu and stands_for_host(statement) and walk.has_checks(body):
                    self._stop_on_fault()
            case ir.While():
                super().statement(statement)
                with self.out.indented():
                    self._stop_on_fault()
            case _:
                super().statement(statement)

    def _require(self, condition: str, reason: str) -> None:
        start = f"{self.imports.use(_GUARDS, 'require')}({condition}, "
        if self.out.fits(whole := f"{start}{reason!r})"):
            self.out.add(whole)
        else:
            self.out.wrap(start)
            self.out.add(f"    {reason!r})")

    def _stop_on_fault(self) -> None:
        if self.kernels_may_fail:
            self.out.add(f"{self.imports.use(_GUARDS, 'raise_fault')}(fault[0])")

    def print_function(self, program: Program, name: str, parameters: Sequence[str]) -> str:
        kernels = walk.find(program.body, ir.Kernel)
        self.kernels_may_fail = any(walk.has_checks(kernel.body) for kernel in kernels)
        self.call_line(name, list(parameters), "def ", ":")
        with self.out.indented():
            if self.target.on_gpu:
                how = "C-ordered CuPy arrays, with no transfers"
                how = how if self.target.uses_cupy else "arrays that are sent when first used"
                self.out.add(f'"""The work itself, on {how}."""')
            for statement in program.prologue:
                self.statement(statement)
            if self.kernels_may_fail:
                self.out.add(f"fault = {self.module}.zeros(1, np.int32)")
            for statement in program.body:
                self.statement(statement)
            self._stop_on_fault()
            self.out.add(
                "return " + ", ".join(self.expr(output).text for output in program.outputs)
            )
        return self.out.text()


def _needs_numpy(op: Op) -> bool:
    match op.name, op.args:
        case "floor_divide" | "remainder", (_, Op("non_zero")):
            return False
        case "divide" | "floor_divide" | "remainder", (_, divisor):
            return not (isinstance(divisor, ir.Const) and divisor.value)
    return op.name == "power"
