"""Put a port's entry function together: the ported definitions, the guards, then the work."""

import ast
import textwrap
from collections.abc import Iterator

import libcst as cst

from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.interpreter import defaults, is_literal
from ports.analysis.arrays.needs import Needs
from ports.analysis.arrays.splitting import Split
from ports.analysis.arrays.state import Analysis
from ports.analysis.arrays.values import Array, Function, Given, Known, Library, Tuple
from ports.facts import MODULE_LEVEL, RegionFacts
from ports.libraries.cupy import layout
from ports.libraries.cupy.bindings import Bindings
from ports.libraries.cupy.naming import Names, bound_anywhere
from ports.libraries.cupy.options import CupyOptions
from ports.libraries.cupy.placement import PrintContext
from ports.libraries.cupy.prediction import peak_formula
from ports.libraries.cupy.print_code import CodePrinter
from ports.libraries.splicing import Replaced
from ports.source import liveness
from ports.source.project import Project, SourceFile
from ports.source.regions import region_statements

METHOD_DECORATORS = {"builtins.property": "property", "builtins.staticmethod": "staticmethod"}
_FORMULA_WIDTH = 92


class Entry:
    def __init__(
        self,
        project: Project,
        facts: RegionFacts,
        analysis: Analysis,
        options: CupyOptions,
        split: Split | None,
    ) -> None:
        region = facts.region
        self.region, self.analysis, self.split = region, analysis, split
        self.project, self.facts = project, facts
        self.source = project[region.file]
        self.body = region_statements(self.source, region)
        self.is_span = region.kind == "span"
        self.span_names = liveness.names_bound(*self.body) if self.is_span else frozenset()
        self.names = Names(self._local_names(), [*self.span_names, *_builtins_used(analysis)])
        needs = Needs(analysis, self.body, is_function=not self.is_span)
        self.bindings = Bindings(region, analysis, self.names, needs)
        reductions = split.reductions if split else {}
        self.context = PrintContext(
            analysis,
            self.names,
            options,
            self.bindings.outer_name,
            reductions,
            facts.numpy_version < (2, 0),
        )

    def text(self, name: str, call_class: str) -> str:
        """`call_class` is `DeviceCall`, or its subclass for work that splits."""
        own, work = self._span() if self.is_span else self._function()
        cut = [self.analysis.arguments[name] for name in self.split.arguments] if self.split else []
        # Printing a function finds more inputs, and the guard of an input finds more functions.
        earlier: tuple[list[str], list[str]] | None = None
        while (latest := (self.bindings.lines(cut), self._definitions())) != earlier:
            earlier = latest
        guards, helpers = latest
        options = ", ".join([f'"{self.region.function}"', *self._options()])
        opening = f"    with {self.names.helper(call_class)}({options}) as {self.names.call}:"
        head = f"def {name}({', '.join(self.bindings.parameters.values())}):\n"
        if self.context.options.precision == "tf32":
            head = f"@{self.names.helper('tf32_products')}()\n{head}"
        # Work that splits finds its peak by a trial on a few rows.
        lines = guards if self.split else [*self._prediction(), *guards]
        block = [opening, *(textwrap.indent(line, " " * 8) for line in lines), work]
        return head + "\n\n".join([*helpers, *own, "\n".join(block)])

    def _prediction(self) -> list[str]:
        variables = liveness.names_bound(*self.body)
        formula = peak_formula(self.project, self.facts, self.bindings.parameters, variables)
        return textwrap.wrap(
            f"{self.names.call}.needs(lambda: {formula})" if formula else "",
            _FORMULA_WIDTH,
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )

    def _local_names(self) -> set[str]:
        inner = [part for node in self.analysis.functions for part in ast.iter_child_nodes(node)]
        parameters = () if self.is_span else self.region.inputs
        return bound_anywhere([*self.body, *inner]).union(parameters)

    def _options(self) -> Iterator[str]:
        if self.context.old_numpy:
            yield 'numpy="<2.0"'
        for option in ("halo", "passes", "row_results") if self.split else ():
            if (value := getattr(self.split, option)) != getattr(Split(()), option):
                yield f"{option}={value}"

    def _function(self) -> tuple[list[str], str]:
        found = self.source.function_at(self.region.first_line)
        assert found and isinstance(found[1], ast.FunctionDef)
        node, inputs = found[1], self.region.inputs
        dropped: Replaced = dict.fromkeys(defaults(node).values(), "None")
        (definition,) = self._parsed(self.source, node, dropped)
        name = self.names.name("region", node.name)
        text = layout.printed([layout.renamed(definition, name, inputs)], 1)
        arguments = ", ".join(self.bindings.parameters[parameter] for parameter in inputs)
        if self.split:
            return [text], self._return("run", f"{name}, {arguments}")
        return [text], self._return("finish", f"{name}({arguments})")

    def _span(self) -> tuple[list[str], str]:
        statements = [part for node in self.body for part in self._parsed(self.source, node, {})]
        outputs = self.region.outputs
        result = f"({', '.join(outputs)}{',' * (len(outputs) == 1)})"
        return [], f"\n{layout.printed(statements, 2)}\n\n{self._return('finish', result)}"

    def _return(self, method: str, arguments: str) -> str:
        order = _memory_order(self.analysis.result)
        keyword = f', order="{order}"' if order.strip("K") else ""
        return f"        return {self.names.call}.{method}({arguments}{keyword})\n"

    def _definitions(self) -> list[str]:
        bindings = self.bindings
        functions = [
            layout.printed([self._helper(function, bindings.function_name(function))], 1)
            for function in list(bindings.helpers.values())
        ]
        return functions + [self._class(*item) for item in bindings.classes.items()]

    def _class(self, type_name: str, members: dict[str, Given]) -> str:
        methods = []
        for name, member in members.items():
            assert isinstance(member.value, Function)
            decorator = METHOD_DECORATORS.get(member.variants[0].type_name)
            text = layout.printed([self._helper(member.value, name)], 2)
            methods.append(f"        @{decorator}\n{text}" if decorator else text)
        return f"    class {self.bindings.class_name(type_name)}:\n" + "\n\n".join(methods)

    def _helper(self, function: Function, name: str) -> cst.BaseStatement:
        node, namespace = function.node, function.namespace
        assert isinstance(node, ast.FunctionDef) and namespace.path
        if node not in self.analysis.functions:
            self.bindings.decline(f"`{node.name}` is used, but no call of it could be followed")
        computed: Replaced = {
            value: self.bindings.looked_up("default_value", namespace.path, parameter)
            for parameter, value in defaults(node).items()
            if not is_literal(value)
        }
        return layout.renamed(self._parsed(namespace.source, node, computed)[0], name)

    def _parsed(
        self, source: SourceFile, node: ast.stmt, replaced: Replaced
    ) -> list[cst.BaseStatement]:
        printer = CodePrinter(self.context, source)
        if source is self.source and self.region.function == MODULE_LEVEL:
            printer.shared_names = self.span_names
        return layout.parse_block(printer.lines(node, replaced), printer.indent(node))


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
