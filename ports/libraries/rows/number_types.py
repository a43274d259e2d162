"""Whether a row function returns ints, floats or bools, from which pandas picks the dtype."""

import ast
from collections.abc import Iterable, Iterator

from ports.advise.survey.steps import called_name
from ports.facts import Value
from ports.libraries.rows.application import LOCAL_NUMBER
from ports.libraries.rows.function import RowProgram
from ports.source.liveness import in_scope, names_bound
from ports.source.project import SourceFile

EITHER = frozenset({"int", "float"})
INTEGER_CALLS = ("builtins.int", "builtins.len", "math.floor", "math.ceil", "math.trunc")
PASSES = 3


class NumberTypes:
    """The Python types that each expression may have, whichever branches are taken."""

    def __init__(
        self, source: SourceFile, body: list[ast.stmt], outer: dict[str, Value], program: RowProgram
    ) -> None:
        self._source, self._program = source, program
        self._names = {
            name: frozenset([value.type_name.removeprefix("builtins.")])
            for name, value in outer.items()
            if value.type_name in ("builtins.int", "builtins.float", "builtins.bool")
            and value is not LOCAL_NUMBER
        }
        for column in program.columns:
            known = frozenset([column.dtype.removesuffix("64")])
            self._names[column.name] = EITHER if column.dtype == "either" else known
        for node in list(_in_order(body)) * PASSES:
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._bind(target, value)
                case ast.AugAssign(target=target, op=op, value=value):
                    self._bind(target, ast.BinOp(target, op, value))
                case ast.For(target=target, iter=items):
                    counts = isinstance(items, ast.Call) and called_name(items) == "range"
                    self._bind(target, ast.Constant(0) if counts else None)

    def of_any(self, values: Iterable[ast.expr]) -> set[str]:
        return set().union(*map(self._of, values))

    def _bind(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._bind(*pair)
            return
        types = self._of(value) if value and isinstance(target, ast.Name) else EITHER
        for name in names_bound(target):
            self._names[name] = self._names.get(name, frozenset()) | types

    def _of(self, node: ast.expr) -> frozenset[str]:
        match node:
            case ast.Constant(value=value):
                return frozenset([type(value).__name__])
            case ast.Name(id=name):
                return self._names.get(name, EITHER)
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return frozenset(["bool"])
            case ast.BoolOp(values=options):
                return frozenset().union(*map(self._of, options))
            case ast.IfExp(body=body, orelse=orelse):
                return self._of(body) | self._of(orelse)
            case ast.UnaryOp(operand=operand):
                return self._of_arithmetic(operand, operand)
            case ast.Tuple() | ast.List() | ast.Dict() | ast.JoinedStr():
                return frozenset(["object"])
            case ast.BinOp(op=ast.Div()):
                return frozenset(["float"])
            case ast.BinOp(left=left, op=op, right=right):
                types = self._of_arithmetic(left, right)
                return types | {"float"} if isinstance(op, ast.Pow) else types  # 2 ** -1
            case ast.Call():
                return self._of_call(node)
        return EITHER

    def _of_arithmetic(self, left: ast.expr, right: ast.expr) -> frozenset[str]:
        pairs = ((one, other) for one in self._of(left) for other in self._of(right))
        return frozenset("float" if "float" in pair else "int" for pair in pairs)

    def _of_call(self, call: ast.Call) -> frozenset[str]:
        if helper := self._program.helper_called(call):
            body = helper.node.body
            inside = NumberTypes(self._source, body, helper.facts.items, self._program)
            returns = (node for node in _in_order(body) if isinstance(node, ast.Return))
            return frozenset(inside.of_any(node.value or ast.Constant(None) for node in returns))
        dotted = self._source.dotted_name(call.func) or ""
        if dotted in INTEGER_CALLS or (dotted == "builtins.round" and len(call.args) == 1):
            return frozenset(["int"])
        if dotted in ("builtins.min", "builtins.max"):
            return frozenset().union(*map(self._of, call.args))
        if dotted in ("builtins.abs", "builtins.round"):
            return self._of_arithmetic(call.args[0], call.args[0])
        if dotted in ("builtins.bool", "math.isnan", "math.isinf", "math.isfinite", "numpy.isnan"):
            return frozenset(["bool"])
        return frozenset(["float"]) if dotted == "builtins.float" else EITHER


def _in_order(body: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for node in in_scope(body) if isinstance(node, ast.stmt))
