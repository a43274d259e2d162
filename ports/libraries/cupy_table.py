"""The table of a `cupy` port: CuPy's counterpart of each library function that its code names."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ports import ops
from ports.emit.python import Imports
from ports.front.numpy_rules import widens_singles
from ports.ops.cupy_names import cupy_name, cupy_parameters
from ports.ops.row import Access, Needs, Row
from ports.source.project import SourceFile

_HOST_STREAM = "it draws from the host's random stream"
# CuPy has these, but they stay on the host. The first pattern that matches gives the reason.
_KEPT_ON_HOST = {
    "*.random*": _HOST_STREAM,
    "scipy.sparse.linalg.[a-z]*": "",
    "scipy.sparse.*": "SciPy builds sparse matrices",
    "scipy.*.[A-Z]*": "SciPy's objects are not ported",
    "scipy.spatial.distance.[cp]dist": "",
    "scipy.spatial.*": "CuPy's needs cuVS",
    "skimage.*": "the GPU's libraries do not have it",
    "numpy.from*": "it reads on the host",
    "numpy.*load*": "it reads on the host",
    "numpy.save*": "it writes on the host",
    "numpy.genfromtxt": "it reads on the host",
    "numpy.array[2_]str*": "it makes text",
    "numpy.array_repr": "it makes text",
    "numpy.asfortranarray": "it is about the host's memory",
    "numpy.put": "CuPy's wraps indices that are out of range",
    "numpy.*share*_memory": "it asks about the host's memory",
    "numpy.lib.*": "it views the host's memory",
    "numpy.testing.*": "it reports on the host",
    "numpy.byteswap": "CuPy has no such arrays",
    "numpy.to[fbl]*": "it gives the host's own kind of value",
    "numpy.dump*": "it gives the host's own kind of value",
    "numpy.item": "it gives the host's own kind of value",
    "numpy.resize": "it may change the size of the host's array",
}
# Where CuPy differs in these, the check allows for it.
_RECONCILED = ("argpartition", "partition", "polyval")
_MAKERS = ("zeros", "ones", "empty", "full", "eye", "identity")
_UFUNC_METHODS = ("outer", "reduce", "accumulate", "reduceat")  # it raises for those that it lacks
_NEEDS = {Needs.ELEMENTS: "elements", Needs.FINITE_ELEMENTS: "finite", Needs.FLOATS: "floats"}
# For functions of a module: the runtime's stand-in, and its parameters. `{}` is CuPy's function.
_STAND_IN_ROWS = (
    ("numpy.astype", "cast_like_numpy", "a dtype;order copy"),
    ("numpy.argsort", "stable_argsort", "a axis kind;stable"),
    ("numpy.sort", "any_sort", "a axis kind;stable"),
    ("numpy.take", "checked_take", "a indices axis"),
    ("numpy.take_along_axis", "checked_take_along_axis", "arr indices axis"),
    ("numpy.put_along_axis", "checked_put_along_axis", "arr indices values axis"),
    ("numpy.where", "{}", "condition x1 x2"),
    ("numpy.nan_to_num", "{}", "x;nan posinf neginf"),
    ("numpy.array asarray ascontiguousarray", "converting({})", "obj dtype"),
    ("numpy.allclose array_equal array_equiv", "as_bool({})", "a b;rtol atol equal_nan"),
    ("numpy.sum mean min max", "reducing({name!r})", "a axis;dtype keepdims"),
    ("numpy.ravel flatten reshape", "in_c_order({name!r})", "a *;order"),
    ("scipy.linalg.lu_solve", "with_narrow_pivots({})", "lu_and_piv b trans"),
    ("scipy.sparse.linalg.cg", "unless_solved({})", "A b x0;M atol callback maxiter rtol"),
    ("scipy.signal.convolve correlate", "convolving({})", "in1 in2 mode method"),
)
_STAND_INS = {
    f"{names.rpartition('.')[0]}.{name}": (form, parameters)
    for names, form, parameters in _STAND_IN_ROWS
    for name in names.rpartition(".")[2].split()
}
_LACKING = "CuPy does not have it"
_NOT_METHODS = frozenset({
    "T", "mT", "base", "data", "device", "dtype", "flags", "flat", "imag", "itemsize", "nbytes",
    "ndim", "real", "shape", "size", "strides",
})  # fmt: skip
_HELPER_MODULES = {
    "all_distances": "distances", "pair_distances": "distances", "extreme_modes": "sparse_modes",
}  # fmt: skip
_HELPER_PARAMETERS = {"remainder": "x1 x2 out", "floor_divide": "x1 x2 out"}


@dataclass(frozen=True)
class Replacement:
    """What a port calls in place of a library function. It is given arrays on the device."""

    expression: str
    imports: tuple[str, ...]
    reads_file: bool = False


def library_names(source: SourceFile, nodes: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    """Each dotted name that the code calls or passes on, with its line."""
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and (name := source.dotted_name(node)):
            yield name, node.lineno


def why_on_host(name: str) -> str | None:
    reason = next((why for form, why in _KEPT_ON_HOST.items() if fnmatchcase(name, form)), "")
    row, (owner, _, last_name) = ops.find(name), name.rpartition(".")
    if reason or name in _STAND_INS or (row and row.gpu_helper):
        return reason or None
    if row and row.access is Access.CALLS_BACK:
        return "it calls Python for every row or every element"
    if row and row.gpu_differs and last_name not in _RECONCILED:
        return row.gpu_differs
    is_of_ufunc = last_name in ("at", *_UFUNC_METHODS) and cupy_parameters(owner)
    return None if cupy_name(name) or is_of_ufunc else _LACKING


class Table:
    def __init__(self, imports: Imports, replacements: Mapping[str, Replacement]) -> None:
        self._imports, self._replacements = imports, replacements
        self.entries: dict[str, str] = {}  # the source of each key, and of its counterpart

    def add_function(self, name: str) -> bool:
        """Whether it runs on the GPU."""
        if replacement := self._replacements.get(name):
            self._imports.lines.update(replacement.imports)
            known = self._parameters(name) if name.startswith(("numpy.arg", "scipy.")) else "*;**"
            details = ["file *;**", "reads"] if replacement.reads_file else [known]
            self.entries[self._spelled(name)] = self._entry(replacement.expression, details)
        elif name.startswith(("numpy.", "scipy.")) and self._is_function(name):
            if why_on_host(name):
                return False
            self.entries[self._spelled(name)] = self._counterpart(name, ops.find(name))
        else:
            return False
        return True

    def add_method(self, method: str) -> bool:
        name, row = f"numpy.{method}", ops.array_method(method)
        if method in _NOT_METHODS or not cupy_name(f"numpy.ndarray.{method}"):
            return False
        if why_on_host(name) not in (None, _LACKING):
            return False
        if name in _STAND_INS and method != "sort":
            self.entries[repr(method)] = self._counterpart(name, row)
        else:
            own = method in ("clip", "copy", "transpose", "view", "fill") or not cupy_name(name)
            parameters = {"clip": "a min max out"}.get(method, "a *;order")
            call = f"{self._imports.use('cupy_functions', 'own_method')}({method!r})"
            details = [parameters if own else self._parameters(name), *self._facts(row)]
            self.entries[repr(method)] = self._entry(call, details)
        return True

    def _is_function(self, name: str) -> bool:
        """As opposed to a module, a constant or a type."""
        owner, _, last_name = name.rpartition(".")
        of_ufunc = last_name in ("at", *_UFUNC_METHODS) and cupy_parameters(owner)
        row = ops.find(name)
        return bool(
            of_ufunc or cupy_parameters(name) or name in _STAND_INS or (row and row.gpu_helper)
        )

    def _counterpart(self, name: str, row: Row | None) -> str:
        owner, _, last_name = name.rpartition(".")
        parameters, form = self._parameters(name), "{}"
        if name in _STAND_INS:
            form, parameters = _STAND_INS[name]
        elif row and row.gpu_helper:
            module = _HELPER_MODULES.get(row.gpu_helper, "cupy_functions")
            helper = self._imports.use(module, row.gpu_helper)
            parameters = _HELPER_PARAMETERS.get(helper, parameters)
            return self._entry(helper, [parameters, *self._facts(row)])
        elif last_name == "at":
            name, form, parameters = owner, "checked_at({})", "a indices b"
        elif last_name in _UFUNC_METHODS and cupy_parameters(owner):
            name, form = owner, f"{{}}.{last_name}"
            parameters = (
                "x1 x2"
                if last_name == "outer"
                else "a indices axis"
                if last_name == "reduceat"
                else "a axis dtype"
            )
        elif parameters.startswith(("x1 out", "x1 x2 out")):
            form, parameters = "elementwise({})", f"{parameters.partition(';')[0]};dtype where"
        elif widens_singles(name):
            form = "in_double({})"
        if (helper := form.partition("(")[0]).isidentifier():
            self._imports.use("cupy_functions", helper)
        function = self._spelled(cupy_name(name) or "") if "{}" in form else ""
        details = [parameters, *self._facts(row, makes=name.removeprefix("numpy.") in _MAKERS)]
        return self._entry(form.format(function, name=last_name), details)

    def _parameters(self, name: str) -> str:
        if (accepted := cupy_parameters(name)) is None:
            return "*;**"
        others = sorted(accepted.keywords.difference(accepted.positional))
        return f"{' '.join(accepted.positional)};{' '.join(others)}".rstrip(";")

    def _facts(self, row: Row | None, makes: bool = False) -> list[str]:
        access = (
            {Access.WRITES: "writes", Access.READS_SHAPE: "shape"}.get(row.access, "")
            if row
            else ""
        )
        return ["makes" if makes else access, _NEEDS.get(row.gpu_needs, "") if row else ""]

    def _entry(self, function: str, details: list[str]) -> str:
        while details and not details[-1]:
            details.pop()
        given = ", ".join([function, *(f'"{each}"' for each in details)])
        return f"{self._imports.use('cupy_calls', 'OnGpu')}({given})"

    def _spelled(self, name: str) -> str:
        """With the import of its module."""
        package, _, rest = name.partition(".")
        if package in ("numpy", "cupy"):
            short = {"numpy": "np", "cupy": "cp"}[package]
            self._imports.lines.add(f"import {package} as {short}")
            return f"{short}.{rest}"
        module = name.rpartition(".")[0].removesuffix(".norm")
        self._imports.lines.add(f"import {module}")
        return name
