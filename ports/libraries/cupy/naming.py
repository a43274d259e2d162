"""The names in a port: the user's own wherever they can be, and never two things under one."""

import ast
from collections.abc import Hashable, Iterable
from itertools import count

RUNTIME_MODULES = {
    "device_call": "DeviceCall",
    "guards": """
        AnyData AppendedList ArrayOf ItemsOf NamedFunction ObjectOf RandomState SparseMatrix
        default_value outer_value
    """,
    "axis_reductions": "along_axis",
    "sparse_modes": "extreme_modes",
    "cluster": "ClusterCall",
    "distances": "all_distances pair_distances",
    "distributions": "normal_cdf normal_pdf",
    "slabs": "over_all_rows",
    "streaming": "StreamedCall",
    "tensor_cores": "half_product tf32_products",
    "like_numpy": """
        as_scalar cast_like_numpy checked each_item finite floor_divide for_products in_double
        not_empty on_device on_host remainder stored_where
    """,
}
RUNTIME_HOMES = {name: home for home, names in RUNTIME_MODULES.items() for name in names.split()}
# Guards are written with these, so no variable of the entry function may hide one.
GUARD_BUILTINS = ("bool", "complex", "dict", "float", "int", "list", "object", "str", "tuple")
ALIASES = {"cupy": "cp", "numpy": "np"}


class Names:
    def __init__(self, local_names: Iterable[str], reserved: Iterable[str]) -> None:
        self._locals = set(local_names)  # bound anywhere in the user's code
        self._taken = {*reserved, *GUARD_BUILTINS}  # in the entry function or the module
        self._given: dict[Hashable, str] = {}
        self.imports: set[str] = set()
        self.aliases: dict[str, str] = {}  # for helpers whose own name the user's code has taken

    def name(self, thing: Hashable, wish: str, *, users_own: bool = False) -> str:
        """`users_own` if the user's code calls it that already, so no local is in the way."""
        if thing not in self._given:
            avoided = self._taken if users_own else self._taken | self._locals
            if wish in avoided:
                others = (f"{wish}_{number}" for number in count(2))
                wish = next(name for name in others if name not in self._taken | self._locals)
            self._given[thing] = wish
            self._taken.add(wish)
        return self._given[thing]

    @property
    def call(self) -> str:
        """The port's `DeviceCall`."""
        return self.name("call", "gpu")

    def helper(self, name: str) -> str:
        """One of `ports.runtime`'s names."""
        self.imports.add(f"from ports.runtime.{RUNTIME_HOMES[name]} import {name}")
        if (chosen := self.name(("helper", name), name)) != name:
            self.aliases[chosen] = name
        return chosen

    def library(self, dotted: str) -> str:
        """An expression for a library's name, such as `cp.fft.rfft` or `cu_ndimage.label`."""
        module, _, rest = dotted.partition(".")
        if module == "builtins":
            return rest
        wish = ALIASES.get(module, module)
        if module == "cupyx":
            module, _, rest = dotted.rpartition(".")
            wish = "_".join(["cu", *module.split(".")[2:]])
        chosen = self.name(("module", module), wish)
        self.imports.add(f"import {module}" + f" as {chosen}" * (chosen != module))
        return f"{chosen}.{rest}" if rest else chosen

    def import_lines(self) -> list[str]:
        from_runtime: dict[str, list[str]] = {}
        others = []
        for line in sorted(self.imports):
            module, _, name = line.partition(" import ")
            if module.startswith("from ports.runtime."):
                from_runtime.setdefault(module, []).append(name)
            else:
                others.append(line)
        others.sort(key=lambda line: line.startswith("from"))
        runtime = [f"{module} import {', '.join(names)}" for module, names in from_runtime.items()]
        return [*others, "", *runtime] if others else runtime


def bound_anywhere(nodes: Iterable[ast.AST]) -> set[str]:
    """Variables, parameters and inner functions, in any scope below the nodes."""
    names = set()
    for part in (part for node in nodes for part in ast.walk(node)):
        match part:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                names.add(name)
    return names
