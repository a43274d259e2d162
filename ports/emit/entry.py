"""The function that the user's program calls. It checks the guards and fetches the inputs."""

from collections.abc import Sequence
from itertools import dropwhile

from ports import ir
from ports.emit.python import PythonPrinter
from ports.emit.target import Target
from ports.emit.text import call
from ports.facts import Region
from ports.ir import paths, walk
from ports.ir.guards import Guard, guards
from ports.ir.paths import Path
from ports.ir.program import Program
from ports.port import OTHER_TYPES
from ports.schedule.rebinding import renamings

_GUARDS, _LISTS = "kernel_guards", "kernel_lists"
# The runtime's functions that paths are fetched with, each after its module.
_ACCESSORS = {
    paths.OuterVariable: ("outer_values", "outer_value"),
    paths.Global: ("outer_values", "globals_of"),
    paths.Default: ("outer_values", "default_value"),
    paths.Column: ("kernel_tables", "ItemsOfList"),
    paths.Entries: ("kernel_tables", "EntriesOf"),
    paths.Fields: ("kernel_objects", "FieldsOfObjects"),
    paths.ClassUnder: ("kernel_objects", "class_under"),
    paths.Pixels: ("kernel_images", "PixelsOfImage"),
}
_GPU_RUNNERS = {False: ("kernel_device", "run_on_device"), True: ("resident", "run_resident")}
# For each kind of guard: its code, with the value first and then what is expected of it.
_TESTS = {
    "array": 'is_array({}, "{}", {})',
    "device_array": 'is_device_array({}, "{}", {})',
    "contiguous": "{}.flags.c_contiguous",
    "int": "is_int({})",
    "builtin_type": "type({}) is {}",
    "numpy_type": "type({}) is np.{}",
    "type_name": "type({}).__name__ == {!r}",
    "sequence": "type({0}).__name__ == {1!r} and len({0}) == {2}",
    "none": "{} is None",
    "true": "{}",
    "name": "{}.__name__ == {!r}",
    "code": "code_digest({}.__code__) == {!r}",
    "distinct": "{} is not {}",
}


def port_arguments(region: Region, programs: Sequence[Program]) -> tuple[str, ...]:
    """A function's parameters, and then the other names that the port reads."""
    reached = [item.path for program in programs for item in program.inputs]
    reached += [path for program in programs for path in program.attributes]
    used = [p.name for path in reached for p in paths.parts(path) if isinstance(p, paths.Name)]
    return tuple(dict.fromkeys([*(region.inputs if region.kind == "function" else ()), *used]))


def inner_arguments(program: Program, arguments: Sequence[str]) -> dict[str, Path | None]:
    """The parameters of a program's own function, each with the value that the entry gives it.

    An argument that the program never reads keeps its place, and is given None.
    """
    held = {item.path: item.holder.name for item in program.inputs if item.holder}
    looked_into = {paths.root(item.path) for item in program.inputs if not item.holder}
    looked_into |= {
        paths.root(part.function)
        for path in held
        for part in paths.parts(path)
        if isinstance(part, paths.OuterVariable | paths.Default)
    }
    plain = [path for path in map(paths.Name, arguments) if path in held or path not in looked_into]
    return {
        held.get(path) or program.names.fresh(str(path)): path if path in held else None
        for path in dict.fromkeys([*plain, *held])
    }


def _only_renames(host: ir.Host) -> bool:
    return 0 < len(renamings(host)) == len(host.targets)


def may_fail_midway(program: Program) -> bool:
    """Whether a check can fail once an input has changed. A kernel's is only read at the end."""
    body, holders = program.body, (item.holder for item in program.changed_inputs())
    changed = program.with_aliases({holder for holder in holders if isinstance(holder, ir.Buffer)})
    rest = tuple(dropwhile(lambda each: not walk.written_buffers([each]) & changed, body))
    checked = (*rest, *walk.find(body, ir.Kernel))
    calls = (host for host in walk.find(body, ir.Host) if not _only_renames(host))
    fails = walk.has_checks(checked) or any(calls)
    return fails or any(map(walk.can_fail, program.outputs))


class EntryPrinter(PythonPrinter):
    """Prints the function that the program calls, which picks the version made for the types."""

    def __init__(self, target: Target, name: str, arguments: Sequence[str]) -> None:
        super().__init__(target.imports)
        self.target, self.name, self.arguments = target, name, arguments
        self.out.add(f"@{self.imports.use(_GUARDS, 'falls_back')}")
        if target.options.precision == "tf32":  # innermost, so that a failure falls back
            self.out.add(f"@{self.imports.use('tensor_cores', 'tf32_products')}()")
        self.call_line(name, list(arguments), "def ", ":")
        self.out.depth = 1

    def _fetch(self, path: Path) -> str:
        for part in paths.parts(path):
            if accessor := _ACCESSORS.get(type(part)):
                self.imports.use(*accessor)
            elif isinstance(part, paths.OfFrame):
                self.imports.use("frame_columns", part.function)
        return paths.spelled(path, as_code=True)

    def _condition(self, guard: Guard) -> str:
        test: str = guard.test
        if test == "array" and self.target.options.resident:
            test = "device_array"
            self.imports.use("resident", "is_device_array")
        elif test in ("array", "int"):
            self.imports.use(_GUARDS, f"is_{test}")
        elif test == "code":
            self.imports.use(_GUARDS, "code_digest")
        expected = (self._fetch(e) if isinstance(e, Path) else e for e in guard.expected)
        return _TESTS[test].format(self._fetch(guard.path), *expected)

    def add_version(
        self, program: Program, function: str, given: Sequence[Path | None], plan: str
    ) -> None:
        """`plan` names the function that plans a call on a GPU."""
        conditions = list(map(self._condition, guards(program))) or ["True"]
        if self.out.fits(line := f"if {' and '.join(conditions)}:"):
            self.out.add(line)
        else:
            self.out.add("if (")
            for position, condition in enumerate(conditions):
                self.out.add(f"    {'and ' * bool(position)}{condition}")
            self.out.add("):")
        with self.out.indented():
            self._run(program, function, given, plan)

    def _run(
        self, program: Program, function: str, given: Sequence[Path | None], plan: str
    ) -> None:
        changed = [item.path for item in program.changed_inputs()]
        arrays = self._convert_lists(program, changed)
        passed, written = (
            ", ".join(arrays.get(path) or self._fetch(path) if path else "None" for path in group)
            for group in (given, changed)
        )
        run, option = self.runner(program, plan)
        args = [function, f"[{passed}]", f"changed=[{written}]", option]
        if program.has_effects:
            own = [
                self._fetch(item.path)
                for item in program.inputs
                if item.facts.kind == "object" and item.holder
            ]
            args[0] = call(self.imports.use("rewind", "rewinding"), function, *own).text
        changed_lists = [path for path in changed if path in arrays]
        if not (program.attributes or changed_lists):
            self.call_line(run, args, "return ")
            return
        targets = ["port_result", *map(self._fetch, program.attributes)]
        self.call_line(run, args, f"{', '.join(targets)} = ")
        for path in changed_lists:
            values = self.up_to_date(arrays[path])
            self.out.add(
                call(self.imports.use(_LISTS, "into_list"), self._fetch(path), values).text
            )
        self.out.add("return port_result")

    def up_to_date(self, array: str) -> str:
        """An array that the call has changed, for the entry's own reading."""
        return array

    def runner(self, program: Program, plan: str) -> tuple[str, str]:
        """The runtime's function that makes a call a transaction, and its last argument."""
        if self.target.options.on_cluster:
            return self.imports.use("cluster", "run_on_cluster"), f"plan={plan}"
        if self.target.arrays_in:
            return f"{self.target.array_module()}.run", f"plan={plan}"
        if self.target.on_gpu:
            return self.imports.use(*_GPU_RUNNERS[self.target.options.resident]), f"plan={plan}"
        may_fail = may_fail_midway(program)
        return self.imports.use("kernel_cpu", "run_in_place"), f"may_fail={may_fail}"

    def _convert_lists(self, program: Program, changed: Sequence[Path]) -> dict[Path, str]:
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
            args = [self._fetch(path), buffer.dtype.removesuffix("64"), str(len(buffer.shape))]
            args += ["counts=False"] * (buffer.dtype == ir.INT and not program.counts_in_lists)
            self.call_line(self.imports.use(_LISTS, "from_list"), args, f"{arrays[path]} = ")
        # Any other list counts as one row: its items are replaced or added to, or are only read.
        others = [i for i in program.inputs if i.facts.type_name == "builtins.list"]
        ranks = {i.path: int(not i.extended) for i in others}
        ranks |= {path: len(held[path].shape) for path in held}
        if held.keys() & changed or (len(ranks) > 1 and program.attributes):
            pairs = [f"({self._fetch(path)}, {rank})" for path, rank in ranks.items()]
            self.call_line(self.imports.use(_LISTS, "require_own_rows"), pairs)
        return arrays

    def text(self) -> str:
        fallback = self.imports.use("fallback", "Fallback")
        self.out.add(f'raise {fallback}("{OTHER_TYPES}")')
        return self.out.text()


def _uses_host_elements(program: Program) -> bool:
    """Whether the entry itself reads or writes elements, as of a data frame or an image."""
    read = (part for item in program.inputs for part in paths.parts(item.path))
    by_reference = paths.Name | paths.Attribute | paths.Item | paths.Global | paths.Tail
    is_stored = all(isinstance(path, by_reference) for path in program.attributes)
    return not is_stored or any(isinstance(part, paths.OfFrame | paths.Pixels) for part in read)


class IslandEntryPrinter(EntryPrinter):
    """A batch is undone even at Ctrl-C, since its variables would lag many rounds behind."""

    def __init__(self, target: Target, name: str, arguments: Sequence[str], is_batch: bool) -> None:
        super().__init__(target, name, arguments)
        self._is_batch = is_batch

    def keeps_rows(self, program: Program) -> bool:
        """Whether a call on a CPU first copies what it will write."""
        return bool(program.changed_inputs()) and (self._is_batch or may_fail_midway(program))

    def add_version(
        self, program: Program, function: str, given: Sequence[Path | None], plan: str
    ) -> None:
        if self.target.uses_cupy and _uses_host_elements(program):
            self.out.add(f"{self.imports.use('device_islands', 'bring_all_back')}()")
        super().add_version(program, function, given, plan)

    def runner(self, program: Program, plan: str) -> tuple[str, str]:
        if self.target.arrays_in or (self.target.on_gpu and _uses_host_elements(program)):
            return super().runner(program, plan)
        if self.target.on_gpu:
            return self.imports.use("device_islands", "run_island"), f"plan={plan}"
        if not self.keeps_rows(program):
            return super().runner(program, plan)
        return self.imports.use("islands", "run_or_undo"), f"rows={plan}"

    def up_to_date(self, array: str) -> str:
        if not self.target.uses_cupy:
            return array
        return call(self.imports.use("device_islands", "brought_back"), array).text
