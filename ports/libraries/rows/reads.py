"""Which expressions of a row function read a column, and which work on its text or dates."""

import ast
import builtins
import copy
import re
from collections import Counter

from ports.advise.survey.steps import called_name
from ports.advise.survey.vocabulary import words
from ports.facts import Value
from ports.libraries.rewrite import nodes_in, root_name, stored_names, value_at
from ports.libraries.rows.application import Application

# How a number compares with itself.
MISSING_TESTS = {"isna": ast.NotEq, "isnull": ast.NotEq, "notna": ast.Eq, "notnull": ast.Eq}
TEXT_TESTS = words("startswith endswith isdigit isalpha isupper islower").union(MISSING_TESTS)
TEXT_METHODS = TEXT_TESTS | words("lower upper strip split replace count")
LOOKUP_CALLS = TEXT_METHODS | words("get len str")
TIME_FIELDS = words("""
    year quarter month day hour minute second dayofweek day_of_week dayofyear day_of_year days
    seconds
""")
TIME_METHODS = words("weekday total_seconds")
EITHER = "either"  # int64 or float64: the capture did not see the column
DTYPES = {"int": "int64", "float": "float64", "bool": "bool"}
# As `row.x`, these are no columns.
SERIES_NAMES = words("name size index values shape count min max mean sum get")

Label = str | None  # None for the one column of `Series.apply`


class RowReads:
    def __init__(
        self, row: str, body: list[ast.stmt], outer: dict[str, Value], application: Application
    ) -> None:
        self.row, self._outer = row, outer
        self._frame, self._of_series = application.captured, application.of_series
        self._locals = stored_names(body)
        self._aliases = _set_once(body, row)
        self._text_labels = {
            label
            for node in nodes_in(body)
            for suspect in self._used_as_text(node)
            for label in self.labels_read(self.inlined(suspect))
        }

    def is_whole_row(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == self.row

    def outer_value(self, node: ast.expr) -> Value | None:
        return None if root_name(node) in self._locals else value_at(self._outer, node)

    def labels_read(self, node: ast.AST) -> tuple[Label, ...]:
        """The one column that `row["x"]`, `row.x` or a series' value reads. Else nothing."""
        match node:
            case ast.Name(id=self.row) if self._of_series:
                return (None,)
            case _ if self._of_series:
                return ()
            case ast.Subscript(value=ast.Name(id=self.row), slice=ast.Constant(value=str(label))):
                return (label,)
            case ast.Call(ast.Attribute(ast.Name(self.row), "get"), [ast.Constant(str(label)), *_]):
                return (label,)  # the port falls back if the column is missing
            case ast.Attribute(value=ast.Name(id=self.row), attr=label) if (
                label not in SERIES_NAMES
            ):
                return (label,)
        return ()

    def labels_looked_up(self, node: ast.expr) -> tuple[Label, ...]:
        """The text columns that an inlined `node` is a function of, if nothing else varies."""
        labels: list[Label] = []
        kernel_can = isinstance(node, ast.Tuple | ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp)
        if kernel_can or not self._is_lookup(node, labels):
            return ()
        return tuple(dict.fromkeys(labels))

    def labels_timed(self, node: ast.expr) -> tuple[Label, ...]:
        """The date columns of an inlined `row.start.hour` or `(row.end - row.start).days`."""
        match node:
            case ast.Attribute(value=time, attr=field) if field in TIME_FIELDS:
                return self._labels_subtracted(time)
            case ast.Call(ast.Attribute(time, method), [], []) if method in TIME_METHODS:
                return self._labels_subtracted(time)
        return ()

    def only_names_host_values(self, statement: ast.Assign) -> bool:
        names = map(ast.unparse, getattr(statement.targets[0], "elts", statement.targets))
        values = [self._aliases.get(name) for name in names]
        return all(value and self._stays_on_host(self.inlined(value)) for value in values)

    def inlined(self, node: ast.expr) -> ast.expr:
        """`node` with the locals that are set once spelled out."""
        return _Inliner(self._aliases).visit(copy.deepcopy(node))

    def column_dtype(self, label: Label) -> str | None:
        """The type in which the function sees a column. None if it is not a number."""
        frame = self._frame
        column = frame.items.get(repr(label)) if frame and label is not None else frame
        if frame is None or column is None or column.kind != "series":
            return EITHER
        if set(map(_family, frame.items.values())) == {"int", "float"}:
            return "float64"  # pandas casts such a row to float
        return DTYPES.get(_family(column))

    def time_dtype(self, expression: ast.expr) -> str:
        return "float64" if ast.unparse(expression).endswith("total_seconds()") else "int64"

    def lookup_dtype(self, expression: ast.expr) -> str:
        is_test = isinstance(expression, ast.Call) and called_name(expression) in TEXT_TESTS
        if is_test or isinstance(expression, ast.Compare):
            return "bool"
        table = self._outer.get(root_name(getattr(expression, "func", expression)) or "")
        is_boolean = table is not None and _leaf_types(table) == {"builtins.bool"}
        return "bool" if is_boolean else EITHER

    def _labels_subtracted(self, node: ast.expr) -> tuple[Label, ...]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            sides = self._labels_subtracted(node.left), self._labels_subtracted(node.right)
            return (*sides[0], *sides[1]) if all(sides) else ()
        return self.labels_read(node)

    def _stays_on_host(self, node: ast.expr) -> bool:
        times = self._labels_subtracted(node)
        return bool(self.labels_looked_up(node) or (times and {*times} <= self._text_labels))

    def _used_as_text(self, node: ast.AST) -> list[ast.expr]:
        """What `node` shows to be text, or a table's key."""
        match node:
            case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table]) if (
                self._is_table(table)
            ):
                return [key]
            case ast.Compare(left=left, comparators=others):
                sides = [left, *others]
                items = (item for side in sides for item in getattr(side, "elts", [side]))
                return sides if any(map(is_text, items)) else []
            case ast.Subscript(value=table, slice=key) if self._is_table(table):
                return getattr(key, "elts", [key])
            case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_]) if (
                not self.is_whole_row(table)
            ):
                return getattr(key, "elts", [key])
            case ast.Attribute(value=owner, attr=method) if method in TEXT_METHODS:
                return [owner]
            case ast.Attribute(value=owner, attr=field) if field in TIME_FIELDS | TIME_METHODS:
                return [
                    part for part in ast.walk(self.inlined(owner)) if isinstance(part, ast.expr)
                ]
            case ast.expr() if (read := self.labels_read(node)) and not self.column_dtype(read[0]):
                return [node]
        return []

    def _is_table(self, node: ast.expr) -> bool:
        value = self._outer.get(root_name(node) or "")
        return isinstance(node, ast.Dict) or bool(
            value and value.kind in ("mapping", "sequence", "object")
        )

    def _is_lookup(self, node: ast.AST, labels: list[Label]) -> bool:
        if read := self.labels_read(node):
            labels += read
            return read[0] in self._text_labels
        if isinstance(node, ast.Name):
            is_outer = node.id in self._outer or hasattr(builtins, node.id)
            return is_outer and node.id != self.row and node.id not in self._locals
        if isinstance(node, ast.Call) and called_name(node) not in LOOKUP_CALLS:
            return False
        return all(self._is_lookup(child, labels) for child in ast.iter_child_nodes(node))


class _Inliner(ast.NodeTransformer):
    def __init__(self, aliases: dict[str, ast.expr]) -> None:
        self._aliases = aliases

    def visit_Name(self, node: ast.Name) -> ast.expr:
        alias = self._aliases.get(node.id) if isinstance(node.ctx, ast.Load) else None
        return self.visit(copy.deepcopy(alias)) if alias else node


def is_text(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _set_once(body: list[ast.stmt], row: str) -> dict[str, ast.expr]:
    """Locals like `kind = row["kind"]` and `base, rate = TARIFF[kind]`, with their values."""
    names = (node for node in nodes_in(body) if isinstance(node, ast.Name))
    stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    stores[row] += 1
    values: dict[str, ast.expr] = {}
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name] = value
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=items)):
                values.update(zip(map(ast.unparse, targets), items, strict=False))
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
                for index, target in enumerate(targets):
                    values[ast.unparse(target)] = ast.Subscript(
                        value, ast.Constant(index), ast.Load()
                    )
    return {name: copy.deepcopy(value) for name, value in values.items() if stores[name] == 1}


def _family(column: Value) -> str:
    return re.sub(r"^u|\d+", "", column.dtype or "")


def _leaf_types(value: Value) -> set[str]:
    return set().union(*map(_leaf_types, value.items.values())) or {value.type_name}
