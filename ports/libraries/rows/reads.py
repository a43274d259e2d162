"""Which expressions of a row function read a column, and which are lookups on its text."""

import ast
import copy
import re
from collections import Counter

from ports.facts import Value
from ports.libraries.rewrite import nodes_in, root_name, stored_names
from ports.survey.steps import called_name
from ports.survey.vocabulary import words

MISSING_TESTS = {"isna": "!=", "isnull": "!=", "notna": "==", "notnull": "=="}  # of x with x
TEXT_TESTS = words("startswith endswith isdigit isalpha isupper islower").union(MISSING_TESTS)
TEXT_METHODS = TEXT_TESTS | words("lower upper strip split replace count")
LOOKUP_CALLS = TEXT_METHODS | words("get len")
EITHER = "either"  # int64 or float64: the capture did not see the column
DTYPES = {"int": "int64", "float": "float64", "bool": "bool"}
SERIES_NAMES = words(
    "name size index values shape count min max mean sum"
)  # not columns, as `row.x`

Label = str | None  # None for the one column of `Series.apply`


class RowReads:
    def __init__(
        self,
        function: ast.FunctionDef,
        outer: dict[str, Value],
        frame: Value | None,
        of_series: bool,
    ) -> None:
        """`frame` is the captured frame or series, where the region was given it."""
        self.row = function.args.args[0].arg
        self._outer, self._frame, self._of_series = outer, frame, of_series
        self._locals = stored_names(function.body)
        self._aliases = _set_once(function)
        self._text_labels = {
            label
            for node in nodes_in(function.body)
            for suspect in self._used_as_text(node)
            for label in self.labels_read(self.inlined(suspect))
        }

    def labels_read(self, node: ast.AST) -> tuple[Label, ...]:
        """The one column that `row["x"]`, `row.x` or a series' value reads. Else nothing."""
        match node:
            case ast.Name(id=self.row) if self._of_series:
                return (None,)
            case _ if self._of_series:
                return ()
            case ast.Subscript(value=ast.Name(id=self.row), slice=ast.Constant(value=str(label))):
                return (label,)
            case ast.Attribute(value=ast.Name(id=self.row), attr=label) if (
                label not in SERIES_NAMES
            ):
                return (label,)
        return ()

    def labels_looked_up(self, node: ast.expr) -> tuple[Label, ...]:
        """The text columns that `node` is a function of, if nothing else in it varies."""
        labels: list[Label] = []
        kernel_can = isinstance(node, ast.Tuple | ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp)
        if kernel_can or not self._is_lookup(self.inlined(node), labels):
            return ()
        return tuple(dict.fromkeys(labels))

    def only_names_lookups(self, statement: ast.Assign) -> bool:
        return all(
            name in self._aliases and self.labels_looked_up(self._aliases[name])
            for name in map(ast.unparse, getattr(statement.targets[0], "elts", statement.targets))
        )

    def inlined(self, node: ast.expr) -> ast.expr:
        """`node` with the locals that are set once spelled out."""
        return _Inliner(self._aliases).visit(copy.deepcopy(node))

    def dtype(self, expression: ast.expr) -> str | None:
        """The type in which the function sees an inlined read or lookup. None if not a number."""
        if labels := self.labels_read(expression):
            return self._column_dtype(labels[0])
        is_test = isinstance(expression, ast.Call) and called_name(expression) in TEXT_TESTS
        if is_test or isinstance(expression, ast.Compare):
            return "bool"
        table = self._outer.get(root_name(getattr(expression, "func", expression)) or "")
        is_boolean = table is not None and _leaf_types(table) == {"builtins.bool"}
        return "bool" if is_boolean else EITHER

    def _column_dtype(self, label: Label) -> str | None:
        frame = self._frame
        column = frame.items.get(repr(label)) if frame and label is not None else frame
        if frame is None or column is None:
            return EITHER
        if set(map(_family, frame.items.values())) == {"int", "float"}:
            return "float64"  # pandas casts such a row to float
        return DTYPES.get(_family(column))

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
            case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_]):
                return getattr(key, "elts", [key])
            case ast.Attribute(value=owner, attr=method) if method in TEXT_METHODS:
                return [owner]
            case ast.expr() if self.labels_read(node) and self.dtype(node) is None:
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
            return node.id != self.row and node.id not in self._locals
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


def _set_once(function: ast.FunctionDef) -> dict[str, ast.expr]:
    """Locals like `kind = row["kind"]` and `base, rate = TARIFF[kind]`, with their values."""
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    stores[function.args.args[0].arg] += 1
    values: dict[str, ast.expr] = {}
    for statement in function.body:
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
    return {name: value for name, value in values.items() if stores[name] == 1}


def _family(column: Value) -> str:
    return re.sub(r"^u|\d+", "", column.dtype or "")


def _leaf_types(value: Value) -> set[str]:
    return set().union(*map(_leaf_types, value.items.values())) or {value.type_name}
