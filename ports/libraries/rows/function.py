"""Turn a function of one row into a function of plain numbers.

Text never reaches the kernel. An expression on a text column, such as `RATES[row["kind"]]`, becomes
a column of its own, which the host works out once for each distinct value.
"""

import ast
import builtins
import copy
import keyword
import re
from collections import Counter
from dataclasses import dataclass

from ports.analysis.source import SourceFile
from ports.facts import Value
from ports.libraries.rewrite import Rewriter, nodes_in, root_name, stored_names
from ports.libraries.rows.number_types import NumberTypes
from ports.port import Declined
from ports.survey.vocabulary import words

TEXT_TESTS = words("startswith endswith isdigit isalpha isupper islower")
TEXT_METHODS = TEXT_TESTS | words("lower upper strip split replace count")
SERIES = None  # the label of the one column in `Series.apply`

Label = str | None


@dataclass(frozen=True)
class Column:
    """One array that the kernel reads."""

    name: str
    dtype: str
    labels: tuple[Label, ...]
    derivation: str | None = None  # a lambda over those labels' values; None: the column itself


class RowFunction:
    def __init__(
        self,
        source: SourceFile,
        node: ast.FunctionDef,
        outer: dict[str, Value],
        frame: Value | None,
        of_series: bool,
    ) -> None:
        """`frame` is the captured frame or series, where the region was given it."""
        self.rewriter = Rewriter(source)
        self.columns: dict[str, Column] = {}  # by the text of the expression that each replaces
        self._node, self._outer, self._frame, self._of_series = node, outer, frame, of_series
        self._row = node.args.args[0].arg
        self._taken = {*outer, *(n.id for n in ast.walk(node) if isinstance(n, ast.Name))}
        self._aliases = self._find_aliases()
        self._text_labels = self._find_text_labels()
        self._types = NumberTypes(source, node, outer)
        for statement in node.body:
            self._rewrite(statement)
        self.categories = self._code_text_results()
        self.result_types = {"int"} if self.categories else self._types.of_results()

    def declined(self, node: ast.expr | ast.stmt, reason: str) -> Declined:
        return Declined(self.rewriter.source.path, node.lineno, reason)

    def _label(self, node: ast.AST) -> tuple[Label] | None:
        """The column that `node` reads, if it is `row["x"]`, `row.x` or a series' value."""
        match node:
            case ast.Name(id=self._row) if self._of_series:
                return (SERIES,)
            case ast.Subscript(ast.Name(id=self._row), ast.Constant(value=str(label))) | ast.Attribute(
                ast.Name(id=self._row), attr=label
            ) if not self._of_series:
                return (label,)
        return None

    def _find_aliases(self) -> dict[str, ast.expr]:
        """Locals that are set once, as `kind = row["kind"]` or `base, rate = TARIFF[kind]` are."""
        names = [n for n in ast.walk(self._node) if isinstance(n, ast.Name)]
        stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        aliases = {}
        for statement in self._node.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    aliases[name] = value
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
                    for index, target in enumerate(targets):
                        item = ast.Subscript(value, ast.Constant(index), ast.Load())
                        is_tuple = isinstance(value, ast.Tuple)
                        aliases[ast.unparse(target)] = value.elts[index] if is_tuple else item  # type: ignore[attr-defined]
        return {name: value for name, value in aliases.items() if stores[name] == 1}

    def _inlined(self, node: ast.expr) -> ast.expr:
        function = self

        class Inliner(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                alias = function._aliases.get(name.id)
                return function._inlined(alias) if alias else name

        return Inliner().visit(copy.deepcopy(node))

    def _find_text_labels(self) -> set[Label]:
        """The columns that hold text, or that are used as a dict's keys."""
        found: set[Label] = set()
        for node in nodes_in(self._node.body):
            suspects: list[ast.expr] = []
            match node:
                case ast.Compare() if any(_is_text(part) for part in ast.walk(node) if not self._is_label(node, part)):
                    suspects = [node.left, *node.comparators]
                case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table]) | ast.Subscript(
                    value=table, slice=key
                ) | ast.Call(func=ast.Attribute(table, attr="get"), args=[key, *_]) if self._is_table(table):
                    suspects = getattr(key, "elts", [key])
                case ast.Attribute(value=owner, attr=method) if method in TEXT_METHODS:
                    suspects = [owner]
                case ast.expr() if (label := self._label(node)) and self._dtype(*label) is None:
                    suspects = [node]
            for suspect in suspects:
                found.update(self._label(self._inlined(suspect)) or ())
        return found

    def _is_label(self, within: ast.AST, part: ast.AST) -> bool:
        return any(isinstance(n, ast.Subscript) and n.slice is part for n in ast.walk(within))

    def _is_table(self, node: ast.expr) -> bool:
        value = self._outer.get(root_name(node) or "")
        return isinstance(node, ast.Dict) or bool(value and value.kind in ("mapping", "sequence", "object"))

    def _dtype(self, label: Label) -> str | None:
        """The type in which the function sees a column's numbers. None for anything else."""
        frame = self._frame
        column = frame if frame is None or label is SERIES else frame.items.get(repr(label))
        if frame is None or column is None:
            return "unknown"
        dtypes = {re.sub(r"\d+", "", item.dtype or "") for item in frame.items.values()}
        own = re.sub(r"\d+", "", column.dtype or "")
        if dtypes == {"int", "float"}:  # pandas casts such a row to float
            return "float64"
        return {"float": "float64", "int": "int64", "bool": "bool"}.get(own)

    def _rewrite(self, node: ast.AST) -> None:
        if isinstance(node, ast.Assign) and self._only_names_a_lookup(node):
            self.rewriter.replace(node, "pass")
        elif isinstance(node, ast.expr) and (labels := self._lookup_labels(node)):
            self._add_column(node, labels, derived=True)
        elif isinstance(node, ast.expr) and (label := self._label(node)):
            self._add_column(node, label, derived=False)
        elif isinstance(node, ast.Name) and node.id == self._row:
            raise self.declined(node, f"`{self._row}` is used whole, not through named columns")
        else:
            for child in ast.iter_child_nodes(node):
                self._rewrite(child)

    def _only_names_a_lookup(self, statement: ast.Assign) -> bool:
        names = stored_names(statement.targets)
        return names <= self._aliases.keys() and all(
            self._lookup_labels(self._aliases[name]) for name in names
        )

    def _lookup_labels(self, node: ast.expr) -> tuple[Label, ...] | None:
        """The text columns that `node` is a function of, if it depends on nothing else that varies."""
        if isinstance(node, ast.Tuple | ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp):
            return None  # the kernel can do these itself
        labels: list[Label] = []
        is_lookup = self._collect_labels(self._inlined(node), labels)
        return tuple(dict.fromkeys(labels)) if is_lookup and labels else None

    def _collect_labels(self, node: ast.AST, labels: list[Label]) -> bool:
        if label := self._label(node):
            labels += label
            return label[0] in self._text_labels
        match node:
            case ast.Name(id=name):
                return name != self._row and name not in stored_names(self._node.body)
            case ast.Call(func=callee) if ast.unparse(callee).rpartition(".")[2] not in {*TEXT_METHODS, "get", "len"}:
                return False
        return all(self._collect_labels(child, labels) for child in ast.iter_child_nodes(node))

    def _add_column(self, node: ast.expr, labels: tuple[Label, ...], derived: bool) -> None:
        expression = self._inlined(node)
        key = ast.unparse(expression)
        dtype = self._derived_dtype(expression, labels) if derived else self._dtype(labels[0])
        if dtype is None:
            raise self.declined(node, f"`{key}` is not a number, a comparison or a table lookup")
        if key not in self.columns:
            is_plain = not derived or self._label(expression) is not None
            stem = "_".join(label or self._row for label in labels)
            suffix = "" if is_plain else "_test" if dtype == "bool" else "_value"
            self.columns[key] = Column(
                self._fresh(stem + suffix),
                "float64" if dtype == "unknown" else dtype,
                labels,
                None if is_plain else f"lambda {self._row}: {key}",
            )
        self._types.note(node, dtype)
        self.rewriter.replace(node, self.columns[key].name)

    def _derived_dtype(self, expression: ast.expr, labels: tuple[Label, ...]) -> str | None:
        if self._label(expression):
            return self._dtype(labels[0])
        method = getattr(getattr(expression, "func", None), "attr", None)
        if isinstance(expression, ast.Compare) or method in TEXT_TESTS:
            return "bool"
        table = expression.func if isinstance(expression, ast.Call) else expression
        leaves = _leaf_types(self._outer.get(root_name(table) or ""))
        defaults = {type(getattr(a, "value", 0.0)).__name__ for a in getattr(expression, "args", [])[1:]}
        return {"int": "int64", "float": "float64", "bool": "bool"}.get(" ".join(leaves | defaults), "unknown")

    def _code_text_results(self) -> list[str]:
        """If the function returns fixed strings, have it return their positions in this list."""
        results = [leaf for n in ast.walk(self._node) if isinstance(n, ast.Return) for leaf in _branches(n.value)]
        texts = [leaf for leaf in results if isinstance(leaf, ast.Constant) and _is_text(leaf)]
        if len(texts) < len(results):
            return []
        categories = list(dict.fromkeys(str(text.value) for text in texts))
        for text in texts:
            self.rewriter.replace(text, str(categories.index(str(text.value))))
        return categories

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", wanted)
        while name in self._taken or keyword.iskeyword(name) or hasattr(builtins, name):
            name += "_"
        self._taken.add(name)
        return name


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _branches(node: ast.expr | None) -> list[ast.expr | None]:
    return [*_branches(node.body), *_branches(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def _leaf_types(value: Value | None) -> set[str]:
    if value is None or not value.items:
        return {value.type_name.removeprefix("builtins.") if value else "unknown"}
    return set().union(*map(_leaf_types, value.items.values()))
