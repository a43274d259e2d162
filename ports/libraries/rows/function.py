"""Turn the functions that take a row into functions of plain numbers.

Text and dates never reach the kernel. An expression on them, such as `RATES[row["kind"]]` or
`row["start"].hour`, becomes a column of its own, which the host works out.
"""

import ast
import builtins
import copy
import keyword
import re
from dataclasses import dataclass
from typing import Any

from ports.advise.survey.loops import names_in
from ports.advise.survey.steps import called_name
from ports.facts import Value
from ports.libraries.rewrite import RegionText, nodes_in
from ports.libraries.rows.application import LOCAL_NUMBER, Application
from ports.libraries.rows.reads import MISSING_TESTS, Label, RowReads
from ports.port import Declined
from ports.source.liveness import names_bound, names_read, parameters
from ports.source.project import Project

OWN_NAMES = ("all_rows", "row_number", "numpy", "every_row")  # in the generated code

Place = tuple[str | None, int | None]  # a function's file and line


@dataclass(frozen=True)
class Column:
    """One array that the kernel reads."""

    name: str
    dtype: str
    fetch: str  # the call that gives it


@dataclass(frozen=True)
class Helper:
    """One of the user's functions, rewritten to take every column in the place of the row."""

    facts: Value
    node: ast.FunctionDef
    call: ast.Call


class RowProgram:
    def __init__(self, project: Project, text: RegionText, application: Application) -> None:
        self.project, self.application = project, application
        self.helpers: dict[Place, Helper] = {}
        self._columns: dict[str, Column] = {}  # by their calls
        self._taken = {*OWN_NAMES, *names_in(text.source.tree)}
        body: list[ast.stmt] = [
            ast.copy_location(ast.Return(application.result), application.result)
        ]
        paths = {name: name for name in application.outer}
        reads = RowReads(application.row, body, application.outer, application)
        self.result = _Rewrite(self, text.region.file, reads, paths).visit(
            copy.deepcopy(application.result)
        )
        for helper in self.helpers.values():
            helper.node.args.kwonlyargs += [ast.arg(column.name) for column in self.columns]
            helper.node.args.kw_defaults += [None] * len(self.columns)
            helper.call.keywords += [ast.keyword(c.name, _name(c.name)) for c in self.columns]

    @property
    def columns(self) -> list[Column]:
        return list(self._columns.values())

    @property
    def nodes(self) -> list[ast.AST]:
        return list(nodes_in([self.result, *(helper.node for helper in self.helpers.values())]))

    @property
    def local_numbers(self) -> list[str]:
        """Those that the region makes itself, and the row function reads."""
        scopes = [self.application.outer, *(helper.facts.items for helper in self.helpers.values())]
        return sorted({n for scope in scopes for n, v in scope.items() if v is LOCAL_NUMBER})

    def helper_called(self, node: ast.expr) -> Helper | None:
        return next((helper for helper in self.helpers.values() if node is helper.call), None)

    def column(self, wanted_name: str, dtype: str, fetch: str) -> Column:
        if fetch not in self._columns:
            self._columns[fetch] = Column(self.fresh(wanted_name), dtype, fetch)
        return self._columns[fetch]

    def fresh(self, wanted: str) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        while name in self._taken or keyword.iskeyword(name) or hasattr(builtins, name):
            name += "_"
        self._taken.add(name)
        return name


class _Rewrite(ast.NodeTransformer):
    """For one function. `paths` says how the port reaches each outer name that it uses."""

    def __init__(
        self, program: RowProgram, file: str, reads: RowReads, paths: dict[str, str]
    ) -> None:
        self._program, self._file, self._reads, self._paths = program, file, reads, paths

    def visit(self, node: ast.AST) -> Any:
        reads = self._reads
        if isinstance(node, ast.Assign) and reads.only_names_host_values(node):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.expr) and (column := self._column_for(reads.inlined(node), node)):
            return ast.copy_location(ast.Name(column.name, getattr(node, "ctx", ast.Load())), node)
        if isinstance(node, ast.Call) and called_name(node) in MISSING_TESTS and node.args:
            number = self.visit(node.args[0])
            return ast.Compare(number, [MISSING_TESTS[called_name(node)]()], [number])
        if isinstance(node, ast.Call) and any(map(reads.is_whole_row, node.args)):
            return self._call_with_columns(node)
        if reads.is_whole_row(node):
            raise self._declined(node, f"`{reads.row}` is used whole, not through named columns")
        return self.generic_visit(node)

    def _declined(self, node: ast.AST, reason: str) -> Declined:
        return Declined(self._file, getattr(node, "lineno", 1), reason)

    def _column_for(self, expression: ast.expr, written: ast.expr) -> Column | None:
        reads = self._reads
        is_stored = not isinstance(getattr(written, "ctx", ast.Load()), ast.Load)
        if is_stored and not reads.is_whole_row(written):  # a series' value may be set anew
            return None
        if labels := reads.labels_read(written):
            if (dtype := reads.column_dtype(labels[0])) is None:
                reason = f"`{ast.unparse(written)}` is not a number, a comparison or a table lookup"
                raise self._declined(written, reason)
            fetch = f"number_column(all_rows, {labels[0]!r}, {dtype!r})"
            return self._program.column(labels[0] or reads.row, dtype, fetch)
        if labels := reads.labels_timed(expression):
            return self._derived("time_column", labels, expression, reads.time_dtype(expression))
        if labels := reads.labels_looked_up(expression):
            dtype = reads.lookup_dtype(expression)
            return self._derived("derived_column", labels, expression, dtype)
        return None

    def _derived(
        self, fetcher: str, labels: tuple[Label, ...], expression: ast.expr, dtype: str
    ) -> Column:
        row = self._reads.row
        bound = [f"{n}={self._paths[n]}" for n in sorted(names_read(expression) & {*self._paths})]
        derive = f"lambda {', '.join([row, *bound])}: {ast.unparse(expression)}"
        name = "_".join(
            [*(label or row for label in labels), "test" if dtype == "bool" else "value"]
        )
        fetch = f"{fetcher}(all_rows, {list(labels)!r}, {dtype!r}, {derive})"
        return self._program.column(name, dtype, fetch)

    def _call_with_columns(self, call: ast.Call) -> ast.AST:
        facts = self._reads.outer_value(call.func)
        is_plain = facts and facts.kind == "function" and not facts.wrapped
        if not (facts and is_plain and facts.file and facts.line):
            return self.generic_visit(call)  # a series' value is a number, which any call may take
        _, definition = self._program.project[facts.file].function_at(facts.line) or (None, None)
        if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
            raise self._declined(call, f"`{ast.unparse(call.func)}` is not a plain function")
        given = self._arguments(call, definition)
        row = next(name for name, value in given.items() if self._reads.is_whole_row(value))
        if (facts.file, facts.line) in self._program.helpers:
            raise self._declined(call, f"`{definition.name}` is given the row in two places")
        helper = Helper(facts, copy.deepcopy(definition), call)
        self._program.helpers[facts.file, facts.line] = helper
        inside = self._inside(call, helper, row, given)
        helper.node.body = [inside.visit(statement) for statement in helper.node.body]
        self._pass_what_is_used(call, helper, given)
        return call

    def _arguments(self, call: ast.Call, definition: ast.FunctionDef) -> dict[str, ast.expr]:
        """By parameter. That of a method's own object is its owner."""
        owner = getattr(call.func, "value", None)
        is_method = owner and getattr(self._reads.outer_value(owner), "kind", "") == "object"
        positional = [*([owner] if owner and is_method else []), *call.args]
        given = dict(zip(parameters(definition), positional, strict=False))
        given |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
        if definition.args.vararg or not given.keys() <= set(parameters(definition)):
            raise self._declined(call, f"the arguments do not plainly match `{definition.name}`")
        return given

    def _inside(
        self, call: ast.Call, helper: Helper, row: str, given: dict[str, ast.expr]
    ) -> "_Rewrite":
        """A parameter that is given an outer value is as good as an outer name."""
        outer = dict(helper.facts.items)
        paths = {name: f"outer_value({self._path(call.func)}, {name!r})" for name in outer}
        for name, argument in given.items():
            value = self._reads.outer_value(argument)
            if value and name not in names_bound(*helper.node.body):
                outer[name], paths[name] = value, self._path(argument)
        reads = RowReads(row, helper.node.body, outer, self._program.application)
        return _Rewrite(self._program, helper.facts.file or "", reads, paths)

    def _path(self, node: ast.expr) -> str:
        root, dot, attributes = ast.unparse(node).partition(".")
        return self._paths[root] + dot + attributes

    def _pass_what_is_used(
        self, call: ast.Call, helper: Helper, given: dict[str, ast.expr]
    ) -> None:
        """All by keyword. The region's own numbers, which an inner function reads, go too."""
        declared, used = helper.node.args, names_read(*helper.node.body)
        owner = [
            name for name, value in given.items() if value is getattr(call.func, "value", None)
        ]
        passed = {n: self.visit(v) for n, v in given.items() if n in used and n not in owner}
        passed |= {n: _name(n) for n, v in helper.facts.items.items() if v is LOCAL_NUMBER}
        positional = [arg.arg for arg in (*declared.posonlyargs, *declared.args)]
        defaults = dict(zip(reversed(positional), reversed(declared.defaults), strict=False))
        named = zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
        defaults |= {arg.arg: default for arg, default in named if default}
        kept = {**{n: d for n, d in defaults.items() if n not in given}, **dict.fromkeys(passed)}
        helper.node.args = ast.arguments(
            [], [*map(ast.arg, owner)], None, [*map(ast.arg, kept)], [*kept.values()], None, []
        )
        call.args, call.keywords = [], [ast.keyword(name, value) for name, value in passed.items()]


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())
