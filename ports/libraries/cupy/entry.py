"""Put a port's entry function together: the ported definitions, the guards, then the work."""

import ast
import textwrap
from collections.abc import Iterator, Mapping

import libcst as cst

from ports.analysis import liveness
from ports.analysis.arrays.inputs import Given, Path, all_givens, short_name
from ports.analysis.arrays.interpreter import defaults, is_literal
from ports.analysis.arrays.needs import Needs
from ports.analysis.arrays.splitting import Split
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Array, Function, Instance, Known, Library, Sparse, Tuple
from ports.analysis.regions import region_statements
from ports.analysis.source import Project, SourceFile
from ports.facts import MODULE_LEVEL, Region
from ports.libraries.cupy import layout
from ports.libraries.cupy.expectations import Expectations, plain_type
from ports.libraries.cupy.naming import Names, bound_anywhere
from ports.libraries.cupy.placement import Printing, Replacement
from ports.libraries.cupy.print_code import CodePrinter
from ports.libraries.cupy.splicing import Replaced
from ports.port import Declined

METHOD_DECORATORS = {"builtins.property": "property", "builtins.staticmethod": "staticmethod"}
RANDOM_MODULES = ("numpy.random", "random")


class Entry:
    def __init__(
        self,
        project: Project,
        region: Region,
        analysis: Analysis,
        replacements: Mapping[str, Replacement],
        split: Split | None,
        call_class: str,
    ) -> None:
        self.split, self.call_class = split, call_class
        self.region, self.analysis, self.source = region, analysis, project[region.file]
        self.body = region_statements(self.source, region)
        self.is_span = region.kind == "span"
        self.span_names = liveness.names_bound(*self.body) if self.is_span else frozenset()
        self.names = Names(self._local_names(), [*self.span_names, *_builtins_used(analysis)])
        reductions = split.reductions if split else {}
        self.printing = Printing(analysis, self.names, replacements, self._outer_name, reductions)
        self.needs = Needs(analysis, self.body, not self.is_span)
        self.expectations = Expectations(
            self.names, self.needs, self._function_name, self._class_name
        )
        self.parameters: dict[str, str] = {}  # the entry's own name for each name of the scope
        self.variables: dict[Given, str] = {}  # inputs, under their names in the entry
        self.helpers: dict[ast.AST, Function] = {}
        self.classes: dict[str, dict[str, Given]] = {}  # the methods used, by class

    def text(self, name: str) -> str:
        self._name_arguments()
        for given in self.analysis.references.values():
            if isinstance(given.value, Library):  # printed by its own name, but to be checked
                self._outer_name(given)
        definitions, work = self._span() if self.is_span else self._function()
        # Printing a function finds more inputs, and the guard of an input finds more functions.
        earlier: tuple[list[str], list[str]] | None = None
        while (latest := (self._guards(), self._definitions())) != earlier:
            earlier = latest
        guards, helpers = latest
        options = ", ".join([f'"{self.region.function}"', *self._split_options()])
        call = f"{self.names.helper(self.call_class)}({options})"
        block = f"    with {call} as {self._call}:\n" + textwrap.indent("\n".join(guards), " " * 8)
        sections = [*helpers, *definitions, f"{block}\n{work}"]
        return f"def {name}({', '.join(self.parameters.values())}):\n" + "\n\n".join(sections)

    @property
    def _call(self) -> str:
        return self.names.name("call", "gpu")

    def _split_options(self) -> Iterator[str]:
        if self.split:
            for option in ("halo", "passes", "row_results"):
                if (value := getattr(self.split, option)) != getattr(Split(()), option):
                    yield f"{option}={value}"

    def _local_names(self) -> set[str]:
        inner = [part for node in self.analysis.functions for part in ast.iter_child_nodes(node)]
        return bound_anywhere([*self.body, *inner]) | set(
            self.region.inputs if not self.is_span else ()
        )

    def _name_arguments(self) -> None:
        arguments = self.analysis.arguments
        for name in arguments if self.is_span else self.region.inputs:
            own = (
                name if self.is_span else self.names.name(("argument", name), name, users_own=True)
            )
            self.parameters[name] = own
            if name in arguments:
                self.variables[arguments[name]] = own

    def _printer(self, source: SourceFile) -> CodePrinter:
        printer = CodePrinter(self.printing, source)
        if source is self.source and self.region.function == MODULE_LEVEL:
            printer.shared_names = self.span_names
        return printer

    def _function(self) -> tuple[list[str], str]:
        found = self.source.function_at(self.region.first_line)
        assert found and isinstance(found[1], ast.FunctionDef)
        node = found[1]
        dropped: Replaced = dict.fromkeys(defaults(node).values(), "None")
        (definition,) = self._parsed(self.source, node, dropped)
        name = self.names.name("region", node.name)
        text = layout.printed([layout.renamed(definition, name, self.region.inputs)], 1)
        arguments = ", ".join(self.parameters[parameter] for parameter in self.region.inputs)
        if self.split:
            return [text], self._finish(f"{name}, {arguments}", "run")
        return [text], self._finish(f"{name}({arguments})")

    def _span(self) -> tuple[list[str], str]:
        statements = [part for node in self.body for part in self._parsed(self.source, node, {})]
        outputs = self.region.outputs
        result = f"({', '.join(outputs)}{',' * (len(outputs) == 1)})"
        return [], f"\n{layout.printed(statements, 2)}\n\n{self._finish(result)}"

    def _parsed(
        self, source: SourceFile, node: ast.stmt, replaced: Replaced
    ) -> list[cst.BaseStatement]:
        printer = self._printer(source)
        return layout.parse_block(printer.lines(node, replaced), printer.indent(node))

    def _finish(self, result: str, method: str = "finish") -> str:
        order = _memory_order(self.analysis.result)
        keyword = f', order="{order}"' if order.strip("K") else ""
        return f"        return {self._call}.{method}({result}{keyword})\n"

    def _outer_name(self, given: Given) -> str:
        """The port's name for something from outside the region, which it now has to provide."""
        value = given.value
        if isinstance(value, Function) and getattr(value.node, "name", None) == given.path.name:
            return self._function_name(value)
        if given.variants[0].kind == "module" and isinstance(value, Instance):
            self._decline(f"the module `{given.path}` is passed around as a value")
        if given not in self.variables:
            name = given.path.name
            self.variables[given] = self.names.name(given, name, users_own=self._is_spelled(given))
            if given.path.parent is None:
                self.parameters[name] = self.variables[given]
        return self.variables[given]

    def _is_spelled(self, given: Given) -> bool:
        """Whether all the code that uses it calls it by its own name."""
        uses = [node for node, found in self.analysis.references.items() if found is given]
        return all(isinstance(node, ast.Name) for node in uses)

    def _function_name(self, function: Function) -> str:
        node = function.node
        assert isinstance(node, ast.FunctionDef)
        self.helpers[node] = function
        return self.names.name(node, node.name)

    def _class_name(self, given: Given) -> str | None:
        """The class of ported methods for an object's twin, if any are used."""
        type_name = given.variants[0].reference or given.variants[0].type_name
        for name, member in given.members.items():
            if member.path.step == "method":
                self.classes.setdefault(type_name, {})[str(name)] = member
        return self._twin_class(type_name) if type_name in self.classes else None

    def _definitions(self) -> list[str]:
        functions = [
            layout.printed([self._helper(function, self._function_name(function))], 1)
            for function in list(self.helpers.values())
        ]
        return functions + [self._class(name, methods) for name, methods in self.classes.items()]

    def _class(self, type_name: str, members: dict[str, Given]) -> str:
        methods = []
        for name, member in members.items():
            assert isinstance(member.value, Function)
            decorator = METHOD_DECORATORS.get(member.variants[0].type_name)
            text = layout.printed([self._helper(member.value, name)], 2)
            methods.append(f"        @{decorator}\n{text}" if decorator else text)
        return f"    class {self._twin_class(type_name)}:\n" + "\n\n".join(methods)

    def _twin_class(self, type_name: str) -> str:
        return self.names.name(("class", type_name), f"Device{short_name(type_name)}")

    def _helper(self, function: Function, name: str) -> cst.BaseStatement:
        node, namespace = function.node, function.namespace
        assert isinstance(node, ast.FunctionDef) and namespace.path
        if node not in self.analysis.functions:
            self._decline(f"`{node.name}` is used, but never called where that could be followed")
        computed: Replaced = {
            value: self._looked_up("default_value", namespace.path, parameter)
            for parameter, value in defaults(node).items()
            if not is_literal(value)
        }
        return layout.renamed(self._parsed(namespace.source, node, computed)[0], name)

    def _reach(self, path: Path) -> str:
        """An expression for the program's own value, before any is replaced by its twin."""
        if path.parent is None:
            if path.name not in self.parameters:
                self.parameters[path.name] = self.names.name(path, f"original_{path.name}")
            return self.parameters[path.name]
        if path.step == "outer":
            return self._looked_up("outer_value", path.parent, path.name)
        parent = self._reach(path.parent)
        if path.step == "item":
            return f"{parent}[{path.name.replace(':', '0')}]"
        return (
            f"{parent}.__class__.{path.name}" if path.step == "method" else f"{parent}.{path.name}"
        )

    def _looked_up(self, helper: str, function: Path, name: str) -> str:
        return f'{self.names.helper(helper)}({self._reach(function)}, "{name}")'

    def _guards(self) -> list[str]:
        variables = list(self.variables.items())
        lines = [
            f"{name} = {self._reach(given.path)}" for given, name in variables if given.path.parent
        ]
        lines += self._rebindings()
        plain: dict[str, list[str]] = {}
        sends = []
        for given, name in variables:
            self._refuse_changed_sparse(given)
            if kind := plain_type(given):
                plain.setdefault(kind, []).append(name)
            else:
                method = "rows" if self._is_cut(given) else "send"
                sends.append(
                    f"{name} = {self._call}.{method}({name}, {self.expectations.of(given)})"
                )
        lines += [
            f"{self._call}.expect({kind}, {', '.join(names)})" for kind, names in plain.items()
        ]
        drawn = [module for module in RANDOM_MODULES if module in self.analysis.changed]
        return (
            lines
            + sends
            + [f"{self._call}.draws_from({self.names.library(name)})" for name in drawn]
        )

    def _is_cut(self, given: Given) -> bool:
        cut = self.split.arguments if self.split else ()
        return any(self.analysis.arguments[name] is given for name in cut)

    def _rebindings(self) -> list[str]:
        modules: dict[str, tuple[Path, list[str]]] = {}
        for (file, name), (given, function) in self.analysis.rebound.items():
            modules.setdefault(file, (function, []))[1].append(
                f'"{name}": {self._outer_name(given)}'
            )
        return [
            f"{self._call}.assigns_globals({self._reach(function)}, lambda: {{{', '.join(pairs)}}})"
            for function, pairs in modules.values()
        ]

    def _refuse_changed_sparse(self, given: Given) -> None:
        for part in all_givens(given):
            if isinstance(part.value, Sparse) and self.needs.is_changed(part):
                self._decline(f"the sparse matrix `{part.path}` may be changed in place")

    def _decline(self, reason: str) -> None:
        raise Declined(self.region.file, self.region.first_line, reason)


def _builtins_used(analysis: Analysis) -> Iterator[str]:
    for value in analysis.types.values():
        if isinstance(value, Library) and value.name.startswith("builtins."):
            yield short_name(value.name)


def _memory_order(result: Known) -> str:
    """NumPy's order for the result, or for each item of a tuple. "K" leaves it as it is."""
    items = result.items if isinstance(result, Tuple) and len(result.items) > 1 else [result]
    return "".join(
        "CF"[item.fortran] if isinstance(item, Array) and (item.ndim or 0) > 1 else "K"
        for item in items
    )
