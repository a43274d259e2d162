"""The host's side of a port: guards, transfers, library calls and kernel launches."""

import ast
import re
from collections.abc import Iterator, Sequence

from ports import ir
from ports.emit.python import Imports, PythonPrinter
from ports.emit.target import Target
from ports.emit.text import UNARY, Code, call
from ports.facts import Region
from ports.front.builder import SIZE_LIMIT
from ports.ir import walk
from ports.ir.nodes import Op
from ports.ir.program import Input, Program

_GUARDS, _LISTS = "kernel_guards", "kernel_lists"
# The runtime's functions that host code may call, each with its module.
_SUPPORT = {
    "library_result": _GUARDS,
    "chunk_count": "kernel_cpu",
    "as_list": _LISTS,
    **dict.fromkeys(
        ("cholesky_factor", "gram_matrix", "matrix_product", "solve_together"), "kernel_linalg"
    ),
    **dict.fromkeys(("outer_value", "default_value"), "guards"),
    **dict.fromkeys(("to_columns", "from_columns", "stacked", "ItemsOfList"), "kernel_tables"),
    **dict.fromkeys(
        ("python_random", "drawn_numbers", "foreseen_numbers", "skip_draws"), "kernel_draws"
    ),
}


def _import_support(imports: Imports, code: str) -> None:
    for name, module in _SUPPORT.items():
        if f"{name}(" in code:
            imports.use(module, name)


class HostPrinter(PythonPrinter):
    """Prints one program as a function of its numbers and arrays, and collects its kernels."""

    def __init__(self, target: Target) -> None:
        super().__init__(target.imports)
        self.target = target
        self.module = "cp" if target.on_gpu else "np"
        self.kernels: list[str] = []
        self.kernels_may_fail = False

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.imports.use(_GUARDS, "HOST_FAULT")

    def helper(self, name: str) -> str:
        return self.imports.use("kernel_math", name)

    def expr(self, expr: ir.Expr) -> Code:
        if not isinstance(expr, ir.Py):
            return super().expr(expr)
        _import_support(self.imports, expr.template)
        args = [
            arg.name if isinstance(arg, ir.Buffer) else self.expr(arg).text for arg in expr.args
        ]
        return Code(expr.template.format(*args, xp=self.module))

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
        if (
            op.name in ("power", "divide")
            and op.dtype == ir.FLOAT
            and not isinstance(op.args[1], ir.Const)
        ):
            args = [
                self.cast(args[0], op.dtype),
                args[1],
            ]  # NumPy's rules, whatever the value's type
        return super().operation(op, args)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Alloc(buffer, fill):
                self.allocate(buffer, fill, self.module)
            case ir.Require(condition, reason):
                self._require(self.expr(condition).text, reason)
            case ir.Host(targets, value):
                names = ", ".join(target.name for target in targets)
                self.out.add(f"{names}{' = ' * bool(names)}{self.expr(value).text}")
            case ir.Kernel():
                printed = self.target.print_kernel(statement, self.expr(statement.width).text)
                self.kernels.append(printed.definition)
                outputs = ", ".join(var.name for var in statement.outputs)
                self.call_line(
                    printed.function, printed.arguments, f"{outputs} = " if outputs else ""
                )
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
        kernels = [s for s in walk.statements(program.body) if isinstance(s, ir.Kernel)]
        self.kernels_may_fail = any(walk.has_checks(kernel.body) for kernel in kernels)
        self.call_line(name, list(parameters), "def ", ":")
        with self.out.indented():
            if self.target.on_gpu:
                self.out.add('"""The work itself, on C-ordered CuPy arrays, with no transfers."""')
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


def port_arguments(region: Region, programs: Sequence[Program]) -> tuple[str, ...]:
    """A function's parameters, and then the other names that the port reads."""
    paths = [item.path for program in programs for item in program.inputs]
    paths += [path for program in programs for path in program.attributes]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path))]
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    used = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return tuple(dict.fromkeys([*(region.inputs if region.kind == "function" else ()), *used]))


def inner_arguments(program: Program, arguments: Sequence[str]) -> dict[str, str]:
    """The parameters of a program's own function, each with the entry's expression for it."""
    held = {item.path: item.holder.name for item in program.inputs if item.holder}
    looked_into = {re.split(r"[.\[]", item.path)[0] for item in program.inputs if not item.holder}
    helpers = {name for name in arguments if any(f"_value({name}" in path for path in held)}
    plain = [name for name in arguments if name in held or name not in looked_into | helpers]
    return {
        held.get(path) or program.names.fresh(path): path for path in dict.fromkeys([*plain, *held])
    }


def guards(program: Program, target: Target) -> Iterator[str]:
    """Conditions under which the program means what the original does."""
    for path in (*(item.path for item in program.inputs), *program.attributes):
        _import_support(target.imports, path)
    for item in program.inputs:
        yield _guard(item, target)
        if item.path in program.contiguous:
            yield f"{item.path}.flags.c_contiguous"
    objects = [
        item
        for item in program.inputs
        if item.facts.kind == "object" and program.attributes and "_value_" not in item.facts.items
    ]
    for position, item in enumerate(objects):
        alike = [
            other for other in objects[:position] if other.facts.type_name == item.facts.type_name
        ]
        yield from (f"{item.path} is not {other.path}" for other in alike)


def _guard(item: Input, target: Target) -> str:
    path, found = item.path, item.facts
    own_name = found.type_name.rpartition(".")[2]
    match found.kind:
        case "array":
            test = target.imports.use(_GUARDS, "is_array")
            return f'{test}({path}, "{found.dtype}", {len(found.shape or ())})'
        case "scalar" if found.type_name == "builtins.int":
            return f"{target.imports.use(_GUARDS, 'is_int')}({path})"
        case "scalar":
            return f"type({path}) is {'np.' if found.dtype else ''}{own_name}"
        case "sequence" if item.holder or item.extended:
            return f"type({path}) is list"
        case "none":
            return f"{path} is None"
        case "function" | "class" | "module":
            name = found.reference or ""
            name = name if found.kind == "module" else name.rpartition(".")[2]
            return f"{path}.__name__ == {name!r}"
    length = (
        f" and len({path}) == {found.shape[0]}" if found.kind == "sequence" and found.shape else ""
    )
    return f"type({path}).__name__ == {own_name!r}{length}"


class EntryPrinter(PythonPrinter):
    """Prints the function that the program calls, which picks the version made for the types."""

    def __init__(self, target: Target, name: str, arguments: Sequence[str]) -> None:
        super().__init__(target.imports)
        self.target = target
        self.out.add(f"@{self.imports.use(_GUARDS, 'falls_back')}")
        self.call_line(name, list(arguments), "def ", ":")
        self.out.depth = 1

    def add_version(self, program: Program, function: str, paths: Sequence[str], plan: str) -> None:
        """`plan` names the function that plans a call on a GPU."""
        conditions = list(guards(program, self.target)) or ["True"]
        if self.out.fits(line := f"if {' and '.join(conditions)}:"):
            self.out.add(line)
        else:
            self.out.add("if (")
            for position, condition in enumerate(conditions):
                self.out.add(f"    {'and ' * bool(position)}{condition}")
            self.out.add("):")
        with self.out.indented():
            self._run(program, function, paths, plan)

    def _run(self, program: Program, function: str, paths: Sequence[str], plan: str) -> None:
        changed = [item.path for item in program.changed_inputs()]
        arrays = self._convert_lists(program, changed)
        given, written = (", ".join(arrays.get(p, p) for p in group) for group in (paths, changed))
        args = [function, f"[{given}]", f"changed=[{written}]"]
        if self.target.on_gpu:
            run = self.imports.use("kernel_device", "run_on_device")
            args.append(f"plan={plan}")
        else:
            run = self.imports.use("kernel_cpu", "run_in_place")
            may_fail = walk.has_checks(program.body) or walk.contains(program.body, ir.Host)
            args.append(f"may_fail={may_fail or any(map(walk.can_fail, program.outputs))}")
        if program.has_effects:
            own = [
                item.path for item in program.inputs if item.facts.kind == "object" and item.holder
            ]
            args[0] = call(
                self.imports.use("kernel_effects", "all_or_nothing"), function, *own
            ).text
        changed_lists = [path for path in changed if path in arrays]
        if not (program.attributes or changed_lists):
            self.call_line(run, args, "return ")
            return
        self.call_line(run, args, f"{', '.join(['port_result', *program.attributes])} = ")
        for path in changed_lists:
            self.out.add(f"{self.imports.use(_LISTS, 'into_list')}({path}, {arrays[path]})")
        self.out.add("return port_result")

    def _convert_lists(self, program: Program, changed: Sequence[str]) -> dict[str, str]:
        """The name of an array for each list."""
        held = {
            i.path: i.holder
            for i in program.inputs
            if isinstance(i.holder, ir.Buffer) and i.holder.list_of
        }
        arrays = {
            path: program.names.fresh(f"{buffer.name}_array") for path, buffer in held.items()
        }
        for path, buffer in held.items():
            args = [path, buffer.dtype.removesuffix("64"), str(len(buffer.shape))]
            self.call_line(self.imports.use(_LISTS, "from_list"), args, f"{arrays[path]} = ")
        # Any other list counts as one row: its items are replaced or added to, or are only read.
        others = [i.path for i in program.inputs if i.facts.type_name == "builtins.list"]
        ranks = dict.fromkeys(others, 1) | {path: len(held[path].shape) for path in held}
        if held.keys() & changed or (len(ranks) > 1 and program.attributes):
            pairs = [f"({path}, {rank})" for path, rank in ranks.items()]
            self.call_line(self.imports.use(_LISTS, "require_own_rows"), pairs)
        return arrays

    def text(self) -> str:
        fallback = self.imports.use("fallback", "Fallback")
        self.out.add(f'raise {fallback}("the port was not made for values of these types")')
        return self.out.text()
