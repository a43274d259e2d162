"""Whether a row function returns ints, floats or bools, from which pandas picks the dtype."""

import ast

from ports.analysis.source import SourceFile
from ports.facts import Value

EITHER = frozenset({"int", "float"})
INTEGER_CALLS = ("builtins.int", "builtins.len", "math.floor", "math.ceil", "math.trunc")
PASSES = 3


class NumberTypes:
    """The Python types that each expression may have, whichever branches are taken."""

    def __init__(
        self, source: SourceFile, function: ast.FunctionDef, outer: dict[str, Value]
    ) -> None:
        self._source, self._function = source, function
        self._columns: dict[ast.expr, frozenset[str]] = {}
        self._names = {
            name: frozenset([value.type_name.removeprefix("builtins.")])
            for name, value in outer.items()
            if value.type_name in ("builtins.int", "builtins.float", "builtins.bool")
        }

    def note(self, node: ast.expr, dtype: str) -> None:
        self._columns[node] = EITHER if dtype == "either" else frozenset([dtype.removesuffix("64")])

    def of_results(self) -> set[str]:
        nodes = list(ast.walk(self._function))
        for node in (
            sorted((n for n in nodes if isinstance(n, ast.stmt)), key=lambda n: n.lineno) * PASSES
        ):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._names[name] = self._names.get(name, frozenset()) | self._of(value)
                case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                    self._names[name] = self._of(target) | self._of(ast.BinOp(target, op, value))
        returned = (node.value for node in nodes if isinstance(node, ast.Return) and node.value)
        return set().union(*map(self._of, returned))

    def _of(self, node: ast.expr) -> frozenset[str]:
        if node in self._columns:
            return self._columns[node]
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
