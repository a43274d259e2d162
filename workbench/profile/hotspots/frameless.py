"""Names the compiled code that a line of the user's runs, which leaves no frame on the stack."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from ports.source.project import Project, SourceFile
from workbench.profile.hotspots.places import Place, function_place, parsed_source
from workbench.record.profile import Frame

UNNAMED_LIBRARY = "native code"
ARRAY_LIBRARIES = ("numpy", "torch", "cupy")  # their operators leave no frame
# These compute in threads that no sampler of Python sees, while their caller is blocked.
THREADED_LIBRARIES = (
    "polars", "duckdb", "datafusion", "pyarrow", "numexpr", "jax", "jaxlib", "tensorflow", "keras",
    "onnxruntime", "xgboost", "lightgbm", "catboost", "faiss", "tokenizers", "pyfftw", "scipy",
)  # fmt: skip
WAITING_CALLS = frozenset({"time.sleep", "builtins.input", "os.system", "os.wait", "os.waitpid"})
IO_CALLS = frozenset({"print", "open", "read", "readinto", "readlines", "write", "writelines"})
MPI_CALLS = re.compile(
    r"(all)?(gatherv?|reduce)|alltoall[vw]?|scatterv?|reduce_scatter|scan|bcast|barrier|fence|probe"
    r"|s?send|recv|sendrecv(_replace)?|wait(all|any|some)?",
    re.IGNORECASE,
)
DUCKDB_CALLS = re.compile(r"execute|sql|query|fetch\w+|df|pl|arrow")  # methods without a frame
NUMBA_DECORATORS = frozenset({"jit", "njit", "vectorize", "guvectorize", "stencil"})
MAX_IMPORT_HOPS = 3
NATIVE_GIL_SHARE = 0.6  # a line that holds the GIL for less of its time is in compiled code
PRIOR_S = 0.15  # with less evidence than this, a line is judged mostly by its function


@dataclass(frozen=True)
class LineCalls:
    """What a line's source shows of where its time can go."""

    jitted: Place | None = None  # one of the user's Numba functions
    waits: bool = False
    certain: str | None = None  # a library's dotted name
    if_native: str = UNNAMED_LIBRARY  # whose time it is, if the line ran without the GIL
    if_blocked: str | None = None  # whose threads it may be waiting for


class CallReader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._nodes: dict[str, dict[int, list[ast.expr]]] = {}
        self._lines: dict[Frame, LineCalls] = {}

    def line_calls(self, frame: Frame) -> LineCalls:
        if frame not in self._lines:
            self._lines[frame] = self._read(self._project[frame.file], frame.line)
        return self._lines[frame]

    def _read(self, source: SourceFile, line: int) -> LineCalls:
        if source.path not in self._nodes:
            self._nodes[source.path] = _expressions_by_line(source)
        nodes = self._nodes[source.path][line]
        callees = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = [name for callee in callees if (name := source.dotted_name(callee))]
        imported = {_package(name) for name in source.imports.values()}
        arrays = next((name for name in ARRAY_LIBRARIES if name in imported), None)

        certain = [name for name in names if self._is_third_party(source, name)]
        if "mpi4py" in imported:
            methods = (_last_name(callee) for callee in callees if _is_method(source, callee))
            certain[:0] = [f"mpi4py.MPI.{name}" for name in methods if MPI_CALLS.fullmatch(name)]
        if arrays and any(map(_is_array_syntax, nodes)):
            certain.append(arrays)
        standard = [name for name in names if _package(name) in sys.stdlib_module_names]
        likely = [name for name in standard if _package(name) not in ("builtins", "math")]
        likely += ["io" for callee in callees if _last_name(callee) in IO_CALLS]
        is_query = any(DUCKDB_CALLS.fullmatch(_last_name(callee)) for callee in callees)
        return LineCalls(
            jitted=next(filter(None, (self._jitted(source, callee) for callee in callees)), None),
            waits=not WAITING_CALLS.isdisjoint(names),
            certain=next(iter(certain), None),
            if_native=next(iter(likely), arrays or UNNAMED_LIBRARY),
            if_blocked="duckdb" if "duckdb" in imported and is_query else None,
        )

    def _is_third_party(self, source: SourceFile, name: str) -> bool:
        modules = [name.rsplit(".", count)[0] for count in range(name.count(".") + 1)]
        is_own = any(self._own_module(source, module) for module in modules)
        return not is_own and _package(name) not in sys.stdlib_module_names

    def _jitted(self, source: SourceFile, callee: ast.expr) -> Place | None:
        dotted = source.dotted_name(callee) or _last_name(callee)
        for _ in range(MAX_IMPORT_HOPS):
            module, _, name = dotted.rpartition(".")
            if (home := self._own_module(source, module) if module else source) is None:
                return None
            if name not in home.imports:
                return _numba_functions(home).get(name)
            source, dotted = home, home.imports[name]
        return None

    def _own_module(self, importer: SourceFile, module: str) -> SourceFile | None:
        path = module.replace(".", "/")
        folders = [*PurePosixPath(importer.path).parents, PurePosixPath("src")]
        files = (
            folder / name for folder in folders for name in (f"{path}.py", f"{path}/__init__.py")
        )
        return next(filter(None, (parsed_source(self._project, str(file)) for file in files)), None)


def native_lines(evidence: Mapping[Frame, tuple[float, float]]) -> set[Frame]:
    """The lines that ran mostly without the GIL, given their seconds busy and with the GIL."""
    busy_by_function: dict[tuple[str, str], float] = defaultdict(lambda: PRIOR_S)
    gil_by_function: dict[tuple[str, str], float] = defaultdict(lambda: PRIOR_S)
    for frame, (busy_s, gil_s) in evidence.items():
        busy_by_function[frame.file, frame.name] += busy_s
        gil_by_function[frame.file, frame.name] += gil_s
    native = set()
    for frame, (busy_s, gil_s) in evidence.items():
        usual = gil_by_function[frame.file, frame.name] / busy_by_function[frame.file, frame.name]
        # In a function that plainly interprets, a line needs strong evidence to count as native.
        prior_s = PRIOR_S if usual < NATIVE_GIL_SHARE else 4 * PRIOR_S
        if (gil_s + usual * prior_s) / (busy_s + prior_s) < NATIVE_GIL_SHARE:
            native.add(frame)
    return native


def _expressions_by_line(source: SourceFile) -> dict[int, list[ast.expr]]:
    """Outermost first. A call in a chain of methods runs on the line of its name."""
    by_line = defaultdict(list)
    for node in ast.walk(source.tree):
        if isinstance(node, ast.expr):
            line = node.func.end_lineno if isinstance(node, ast.Call) else None
            by_line[line or node.lineno].append(node)
    return by_line


def _numba_functions(source: SourceFile) -> dict[str, Place]:
    """By the name that they are called by: decorated, or bound as in `fast = njit(slow)`."""
    places = {node.name: function_place(source, name, node) for name, node in source.functions}
    jitted = {
        node.name: function_place(source, name, node)
        for name, node in source.functions
        if any(_is_numba(source, decorator) for decorator in node.decorator_list)
    }
    for alias, call in _assigned_calls(source):
        if call.args and _is_numba(source, call.func) and _last_name(call.args[0]) in places:
            jitted[alias] = places[_last_name(call.args[0])]
    return jitted


def _assigned_calls(source: SourceFile) -> Iterator[tuple[str, ast.Call]]:
    for node in source.tree.body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            yield _last_name(node.targets[0]), node.value


def _is_numba(source: SourceFile, decorator: ast.expr) -> bool:
    name = (
        source.dotted_name(decorator.func if isinstance(decorator, ast.Call) else decorator) or ""
    )
    return _package(name) == "numba" and name.rpartition(".")[2] in NUMBA_DECORATORS


def _is_method(source: SourceFile, callee: ast.expr) -> bool:
    """Of an object, or of something from mpi4py: not `np.add.reduce`."""
    owner = _package(source.dotted_name(callee) or "mpi4py")
    return isinstance(callee, ast.Attribute) and owner == "mpi4py"


def _is_array_syntax(node: ast.expr) -> bool:
    """`a @ b` and `a[1:, :]` work on nothing that is built into Python."""
    if isinstance(node, ast.Tuple):
        return any(isinstance(item, ast.Slice) for item in node.elts)
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _package(dotted: str) -> str:
    return dotted.partition(".")[0]
