"""Rewrite NumPy's and SciPy's ways to score all pairs as calls to `cuvs_search`.

What those calls give answers `argsort` and its like, so the rest of the search stays as written.
"""

import ast
from collections.abc import Iterator

from ports.advise.survey.steps import called_name
from ports.libraries.rewrite import RegionText, nodes_in, root_name
from ports.source.liveness import names_read
from ports.source.project import last_line

TREES = ("scipy.spatial.KDTree", "scipy.spatial.cKDTree")
CDIST_METRICS = ("euclidean", "sqeuclidean", "cosine")
PRODUCTS = ("numpy.dot", "numpy.matmul")
SORTS = ("argsort", "argpartition")
SCORE_READERS = (*SORTS, "take_along_axis", "fill_diagonal")

Parts = list[str | ast.expr]


def replace_searches(text: RegionText) -> list[ast.expr]:
    """Returns the searches that it found."""
    return [*_replace_trees(text), *_Searches(text).replace_scores()]


def _replace_trees(text: RegionText) -> Iterator[ast.expr]:
    for node in text.nodes:
        if isinstance(node, ast.Call) and text.callee(node) in TREES and node.args:
            if any(keyword.arg == "boxsize" for keyword in node.keywords):
                raise text.declined(node, "cuVS has no periodic distances")
            text.replace(node, "cuvs_search.tree(", node.args[0], ")")
            yield node


class _Searches:
    def __init__(self, text: RegionText) -> None:
        self._text = text
        self._parents = {c: node for node in text.nodes for c in ast.iter_child_nodes(node)}

    def replace_scores(self) -> Iterator[ast.expr]:
        calls = (node for node in self._text.nodes if isinstance(node, ast.Call))
        sorted_values = (self._receiver(call) for call in calls if called_name(call) in SORTS)
        for scores in dict.fromkeys(map(self._source_of, filter(None, sorted_values))):
            if parts := self._as_search(scores):
                self._require_only_searched(scores)
                self._require_steady_operands(scores)
                self._text.replace(scores, *parts)
                yield scores

    def _receiver(self, call: ast.Call) -> ast.expr | None:
        """The `x` of `np.f(x)` and of `x.f()`."""
        if self._text.callee(call):
            return call.args[0] if call.args else None
        return getattr(call.func, "value", None)

    def _source_of(self, node: ast.expr) -> ast.expr:
        """Past names, and steps that keep or reverse the order."""
        if inner := self._ordered_by(node):
            return self._source_of(inner)
        if isinstance(node, ast.Name):
            earlier = [one for one in self._assignments(node.id) if last_line(one) < node.lineno]
            if earlier:
                return self._source_of(max(earlier, key=last_line).value)
        return node

    def _ordered_by(self, node: ast.AST) -> ast.expr | None:
        match node:
            case ast.UnaryOp(ast.USub(), inner) | ast.BinOp(ast.Constant(), ast.Sub(), inner):
                return inner
            case ast.Call(args=[inner], keywords=[]) if self._text.callee(node) == "numpy.sqrt":
                return inner
            case ast.Call(args=[inner, ast.Constant(0)], keywords=[]):
                return inner if self._text.callee(node) == "numpy.maximum" else None
        return None

    def _as_search(self, node: ast.expr) -> Parts | None:
        if factors := self._factors(node):
            return _call("product", *factors)
        if isinstance(node, ast.BinOp):
            return self._as_expanded(node)
        if not isinstance(node, ast.Call):
            return None
        if called_name(node) == "cdist":
            options = [*node.args[2:], *(keyword.value for keyword in node.keywords)]
            if len(options) > 1 or any(
                getattr(o, "value", "") not in CDIST_METRICS for o in options
            ):
                raise self._text.declined(node, "only Euclidean and cosine cdist go to cuVS")
            return _call("cdist", *node.args[:2], *options)
        return self._as_gaps(node)

    def _factors(self, node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
        match node:
            case ast.BinOp(left, ast.MatMult(), right):
                return left, right
            case ast.Call(args=[left, right], keywords=[]) if self._text.callee(node) in PRODUCTS:
                return left, right
            case ast.Call(ast.Attribute(left, "dot"), [right], []):
                return left, right
        return None

    def _as_gaps(self, call: ast.Call) -> Parts | None:
        """`norm(a - b, axis=1)` and `((a - b) ** 2).sum(axis=1)`."""
        is_norm, inner = self._text.callee(call) == "numpy.linalg.norm", self._receiver(call)
        axes = [argument for argument in call.args if argument is not inner and not is_norm]
        axes += [keyword.value for keyword in call.keywords if keyword.arg == "axis"]
        if len(axes) != 1 or len(call.args) + len(call.keywords) != 1 + (inner in call.args):
            return None
        match inner:
            case ast.BinOp(one, ast.Sub(), other) if is_norm:
                return [*_call("squared_gaps", one, other, axes[0]), ".root()"]
            case ast.BinOp(ast.BinOp(one, ast.Sub(), other), ast.Pow(), ast.Constant(2)):
                is_sum = called_name(call) == "sum"
                return _call("squared_gaps", one, other, axes[0]) if is_sum else None
        return None

    def _as_expanded(self, node: ast.BinOp) -> Parts | None:
        """`q2 + c2 - 2 * q @ c.T`, in any order."""
        terms = list(_signed_terms(node, 1))
        for sign, term in terms if len(terms) == 3 else ():
            others = [other for other_sign, other in terms if other is not term and other_sign > 0]
            match term:
                case ast.BinOp(ast.BinOp(scale, ast.Mult(), left), ast.MatMult(), right):
                    factors: tuple[ast.expr, ast.expr] | None = (left, right)
                case ast.BinOp(scale, ast.Mult(), product):
                    factors = self._factors(product)
                case _:
                    continue
            twice = ("2", "2.0") if sign < 0 else ("-2", "-2.0")
            if factors and len(others) == 2 and ast.unparse(scale) in twice:
                return _call("expanded", *factors, *others)
        return None

    def _require_only_searched(self, value: ast.expr, is_order: bool = False) -> None:
        """Follow the scores, and then their order, to all that is done with them."""
        followers = self._followers(value, is_order)
        if followers is None:
            reason = f"all of `{ast.unparse(value)}` is needed, and cuVS keeps only the best few"
            raise self._text.declined(value, reason)
        for follower in followers:
            sorts = isinstance(follower, ast.Call) and called_name(follower) in SORTS
            self._require_only_searched(follower, is_order or sorts)

    def _followers(self, value: ast.expr, is_order: bool) -> list[ast.expr] | None:
        """What stands for all the scores, or all their order, next. None if they are needed."""
        user = self._parents[value]
        match self._parents[user] if isinstance(user, ast.Attribute) else user:
            case ast.Assign([ast.Name(name)]) as assigned if assigned.value is value:
                return None if name in self._text.region.outputs else self._uses(name, assigned)
            case ast.Subscript(owner, key) as cut if owner is value:
                last = getattr(key, "elts", [key])[-1]
                if is_order and ast.unparse(last) == "::-1":
                    return [cut]
                return [] if isinstance(last, ast.Slice) == is_order else None
            case ast.expr() as step if not is_order and self._ordered_by(step) is value:
                return [step]
            case ast.Call() as call if not is_order and self._is_read_by(call, value):
                return [call] if called_name(call) in SORTS else []
        return None

    def _is_read_by(self, call: ast.Call, scores: ast.AST) -> bool:
        is_plain = all(keyword.arg in ("axis", "kth", "indices") for keyword in call.keywords)
        return is_plain and called_name(call) in SCORE_READERS and self._receiver(call) is scores

    def _uses(self, name: str, assigned: ast.Assign) -> list[ast.expr]:
        """Up to the statement that sets the name anew."""
        again = (last_line(one) for one in self._assignments(name) if one.lineno > assigned.lineno)
        lines = range(last_line(assigned) + 1, min(again, default=self._text.region.last_line) + 1)
        return [
            node
            for node in self._text.nodes
            if isinstance(node, ast.Name) and node.id == name and node.lineno in lines
            if node not in getattr(self._parents[node], "targets", ())
        ]

    def _assignments(self, name: str) -> list[ast.Assign]:
        assignments = (node for node in self._text.nodes if isinstance(node, ast.Assign))
        return [node for node in assignments if [*map(ast.unparse, node.targets)] == [name]]

    def _require_steady_operands(self, scores: ast.expr) -> None:
        """An index is kept for as long as the corpus is the same array."""
        loops = (node for node in self._text.nodes if isinstance(node, ast.For | ast.While))
        for node in nodes_in(loop for loop in loops if scores in ast.walk(loop)):
            match node:
                case ast.AugAssign(target=changed) | ast.Subscript(changed, ctx=ast.Store()):
                    if (name := root_name(changed)) in names_read(scores):
                        raise self._text.declined(node, f"`{name}` changes between the searches")


def _signed_terms(node: ast.expr, sign: int) -> Iterator[tuple[int, ast.expr]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _signed_terms(node.left, sign)
        yield from _signed_terms(node.right, -sign if isinstance(node.op, ast.Sub) else sign)
    else:
        yield sign, node


def _call(method: str, first: ast.expr, *others: ast.expr) -> Parts:
    return [f"cuvs_search.{method}(", first, *(p for other in others for p in (", ", other)), ")"]
