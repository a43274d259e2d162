"""The names that a port's entry function binds for the ported code, and the lines that do so."""

import ast
from collections.abc import Iterator
from typing import NoReturn

from ports.analysis.arrays.inputs import all_givens, short_name
from ports.analysis.arrays.needs import Needs
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Function, Given, Instance, Library, Path, Sparse
from ports.facts import Region
from ports.libraries.cupy.naming import Names
from ports.libraries.cupy.print_guards import GuardPrinter, plain_type
from ports.port import Declined

RANDOM_MODULES = ("numpy.random", "random")


class Bindings:
    """Grows as the printers ask for the names of things from outside the region."""

    def __init__(self, region: Region, analysis: Analysis, names: Names, needs: Needs) -> None:
        self.region, self.analysis, self.names, self.needs = region, analysis, names, needs
        self.parameters: dict[str, str] = {}  # the entry's own name for each name of the scope
        self.variables: dict[Given, str] = {}  # inputs, under their names in the entry
        self.helpers: dict[ast.AST, Function] = {}
        self.classes: dict[str, dict[str, Given]] = {}  # the methods used, by class
        self._guards = GuardPrinter(names, needs, self.function_name, self._methods_class)

        if region.kind == "span":
            self.parameters = {name: name for name in analysis.arguments}
        else:
            for name in region.inputs:
                self.parameters[name] = names.name(("argument", name), name, users_own=True)
        for name, given in analysis.arguments.items():
            self.variables[given] = self.parameters[name]
        for given in analysis.references.values():
            if isinstance(given.value, Library):  # printed by its own name, but to be checked
                self.outer_name(given)

    def outer_name(self, given: Given) -> str:
        if isinstance(given.value, Function) and given.is_definition:
            return self.function_name(given.value)
        if isinstance(given.value, Instance) and given.variants[0].kind == "module":
            self.decline(f"the module `{given.path}` is passed around as a value")
        if given not in self.variables:
            name = given.path.name
            uses = (node for node, found in self.analysis.references.items() if found is given)
            by_name_alone = all(isinstance(node, ast.Name) for node in uses)
            self.variables[given] = self.names.name(given, name, users_own=by_name_alone)
            if given.path.parent is None:
                self.parameters[name] = self.variables[given]
        return self.variables[given]

    def function_name(self, function: Function) -> str:
        assert isinstance(function.node, ast.FunctionDef)
        self.helpers[function.node] = function
        return self.names.name(function.node, function.node.name)

    def class_name(self, type_name: str) -> str:
        return self.names.name(("class", type_name), f"Device{short_name(type_name)}")

    def looked_up(self, helper: str, function: Path, name: str) -> str:
        return f'{self.names.helper(helper)}({self._reach(function)}, "{name}")'

    def lines(self, cut: list[Given]) -> list[str]:
        """Fetch, check and send every input. Those that are `cut` may go in slabs."""
        call, variables = self.names.call, list(self.variables.items())
        fetches = [f"{name} = {self._reach(g.path)}" for g, name in variables if g.path.parent]
        plain: dict[str, list[str]] = {}
        sends = []
        for given, name in variables:
            self._refuse_changed_sparse(given)
            if kind := plain_type(given):
                plain.setdefault(kind, []).append(name)
            else:
                method = "rows" if given in cut else "send"
                sends.append(f"{name} = {call}.{method}({name}, {self._guards.of(given)})")
        checks = [f"{call}.expect({kind}, {', '.join(names)})" for kind, names in plain.items()]
        drawn = (module for module in RANDOM_MODULES if module in self.analysis.changed)
        draws = [f"{call}.draws_from({self.names.library(module)})" for module in drawn]
        return [*fetches, *self._rebindings(), *checks, *sends, *draws]

    def decline(self, reason: str) -> NoReturn:
        raise Declined(self.region.file, self.region.first_line, reason)

    def _methods_class(self, given: Given) -> str | None:
        """The class of ported methods for an object's twin, if any are used."""
        type_name = given.variants[0].reference or given.variants[0].type_name
        for name, member in given.members.items():
            if member.path.step == "method":
                self.classes.setdefault(type_name, {})[str(name)] = member
        return self.class_name(type_name) if type_name in self.classes else None

    def _reach(self, path: Path) -> str:
        """An expression for the program's own value, before any is replaced by its twin."""
        if path.parent is None:
            if path.name not in self.parameters:
                self.parameters[path.name] = self.names.name(path, f"original_{path.name}")
            return self.parameters[path.name]
        match path.step:
            case "outer":
                return self.looked_up("outer_value", path.parent, path.name)
            case "item":
                return f"{self._reach(path.parent)}[{0 if path.name == ':' else path.name}]"
            case "method":
                return f"{self._reach(path.parent)}.__class__.{path.name}"
        return f"{self._reach(path.parent)}.{path.name}"

    def _rebindings(self) -> Iterator[str]:
        modules: dict[str, tuple[Path, list[str]]] = {}
        for (file, name), (given, function) in self.analysis.rebound.items():
            _, entries = modules.setdefault(file, (function, []))
            entries.append(f'"{name}": {self.outer_name(given)}')
        for function, entries in modules.values():
            values = f"lambda: {{{', '.join(entries)}}}"
            yield f"{self.names.call}.assigns_globals({self._reach(function)}, {values})"

    def _refuse_changed_sparse(self, given: Given) -> None:
        for part in all_givens(given):
            if isinstance(part.value, Sparse) and self.needs.is_changed(part):
                self.decline(f"the sparse matrix `{part.path}` may be changed in place")
