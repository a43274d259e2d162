"""Turn a function of one row into a function of plain numbers.

Text never reaches the kernel. An expression on a text column, such as `RATES[row["kind"]]`, becomes
a column of its own, which the host works out once for each distinct value.
"""

import ast
import builtins
import keyword
import re
from dataclasses import dataclass

from ports.analysis.source import SourceFile
from ports.facts import Value
from ports.libraries.rewrite import Rewriter
from ports.libraries.rows.number_types import NumberTypes
from ports.libraries.rows.reads import MISSING_TESTS, Label, RowReads, is_text
from ports.port import Declined
from ports.survey.loops import names_in
from ports.survey.steps import called_name

OWN_NAMES = ("all_rows", "results", "row_number", "row_function", "numpy")  # in the generated code


@dataclass(frozen=True)
class Column:
    """One array that the kernel reads."""

    name: str
    dtype: str
    labels: tuple[Label, ...]
    derivation: ast.expr | None  # of the row; None for the column itself


class RowFunction:
    def __init__(
        self, source: SourceFile, node: ast.FunctionDef, outer: dict[str, Value], reads: RowReads
    ) -> None:
        self.rewriter = Rewriter(source)
        self.reads = reads
        self._columns: dict[str, Column] = {}  # by the text of the expression that each replaces
        self._taken = {*OWN_NAMES, *outer, *names_in(node)}
        self._types = NumberTypes(source, node, outer)
        for statement in node.body:
            self._rewrite(statement)
        self.categories = self._code_text_results(node)
        self.result_types = {"int"} if self.categories else self._types.of_results()

    @property
    def columns(self) -> list[Column]:
        return list(self._columns.values())

    def declined(self, node: ast.expr | ast.stmt, reason: str) -> Declined:
        return Declined(self.rewriter.source.path, node.lineno, reason)

    def _rewrite(self, node: ast.AST) -> None:
        reads = self.reads
        if isinstance(node, ast.Assign) and reads.only_names_lookups(node):
            self.rewriter.replace(node, "pass")
        elif isinstance(node, ast.expr) and (
            labels := reads.labels_read(node) or reads.labels_looked_up(node)
        ):
            self._read_from_column(node, labels)
        elif isinstance(node, ast.Call) and called_name(node) in MISSING_TESTS and node.args:
            number = node.args[0]
            self._rewrite(number)
            self._types.note(node, "bool")
            comparison = f") {MISSING_TESTS[called_name(node)]} ("
            self.rewriter.replace(node, "((", number, comparison, number, "))")
        elif isinstance(node, ast.Name) and node.id == reads.row:
            raise self.declined(node, f"`{reads.row}` is used whole, not through named columns")
        else:
            for child in ast.iter_child_nodes(node):
                self._rewrite(child)

    def _read_from_column(self, node: ast.expr, labels: tuple[Label, ...]) -> None:
        expression = self.reads.inlined(node)
        key, dtype = ast.unparse(expression), self.reads.dtype(expression)
        if dtype is None:
            raise self.declined(node, f"`{key}` is not a number, a comparison or a table lookup")
        if key not in self._columns:
            derivation = None if self.reads.labels_read(expression) else expression
            suffix = "" if derivation is None else "_test" if dtype == "bool" else "_value"
            name = self._fresh("_".join(label or self.reads.row for label in labels) + suffix)
            self._columns[key] = Column(name, dtype, labels, derivation)
        self._types.note(node, dtype)
        self.rewriter.replace(node, self._columns[key].name)

    def _code_text_results(self, function: ast.FunctionDef) -> list[str]:
        """If the function returns fixed strings, have it return their positions in this list."""
        returns = (node for node in ast.walk(function) if isinstance(node, ast.Return))
        results = [branch for node in returns for branch in _branches(node.value or node)]
        if not all(map(is_text, results)):
            return []
        categories = list(dict.fromkeys(map(ast.literal_eval, results)))
        for result in results:
            self.rewriter.replace(result, str(categories.index(ast.literal_eval(result))))
        return categories

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        while name in self._taken or keyword.iskeyword(name) or hasattr(builtins, name):
            name += "_"
        self._taken.add(name)
        return name


def _branches(node: ast.expr | ast.stmt) -> list[ast.expr | ast.stmt]:
    if isinstance(node, ast.IfExp):
        return [*_branches(node.body), *_branches(node.orelse)]
    return [node]
