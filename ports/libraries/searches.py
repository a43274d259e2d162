"""Rewrite NumPy's and SciPy's spellings of a neighbour search as calls to `cuvs_search`."""

import ast
from collections.abc import Iterator

from ports.libraries.rewrite import RegionText
from ports.survey.steps import called_name

TREES = ("scipy.spatial.KDTree", "scipy.spatial.cKDTree")
CDIST_METRICS = ("euclidean", "sqeuclidean")
PRODUCTS = ("numpy.dot", "numpy.matmul")


def replace_searches(text: RegionText) -> list[ast.expr]:
    """Returns the searches that it found."""
    return [*_replace_trees(text), *_replace_score_matrices(text)]


def _replace_trees(text: RegionText) -> Iterator[ast.expr]:
    for node in text.nodes:
        if isinstance(node, ast.Call) and text.callee(node) in TREES and node.args:
            if any(keyword.arg == "boxsize" for keyword in node.keywords):
                raise text.declined(node, "cuVS has no periodic distances")
            text.replace(node, "cuvs_search.tree(", node.args[0], ")")
            yield node


def _replace_score_matrices(text: RegionText) -> Iterator[ast.expr]:
    """Each matrix of scores becomes an object that answers the two things asked of it."""
    for node in text.nodes:
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            if _replace_pairs(text, node.value):
                _replace_uses(text, target.id)
                yield node.value
        elif isinstance(node, ast.Subscript):
            picked = _picked_from(node)
            if picked and _replace_pairs(text, picked[0]):
                _replace_pick(text, node)
                yield node


def _replace_pairs(text: RegionText, node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left=queries, op=ast.MatMult(), right=ast.Attribute(corpus, attr="T")):
            metric = "inner_product"
        case ast.Call(args=[queries, ast.Attribute(corpus, attr="T")], keywords=[]):
            if text.callee(node) not in PRODUCTS:
                return False
            metric = "inner_product"
        case ast.Call(args=[queries, corpus, *rest]) if called_name(node) == "cdist":
            options = [*rest, *(keyword.value for keyword in node.keywords)]
            metric = getattr(options[0], "value", "") if options else "euclidean"
            if metric not in CDIST_METRICS or len(options) > 1:
                raise text.declined(node, "only Euclidean cdist is ported to cuVS")
        case _:
            return False
    text.replace(node, "cuvs_search.scores(", queries, ", ", corpus, f', "{metric}")')
    return True


def _replace_uses(text: RegionText, name: str) -> None:
    uses = {
        node
        for node in text.nodes
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
    }
    for node in text.nodes:
        match node:
            case ast.Subscript() if (picked := _picked_from(node)) and picked[0] in uses:
                _replace_pick(text, node)
                uses.remove(picked[0])
            case ast.Call(args=[ast.Name() as scores, chosen, *_]) if (
                scores in uses and called_name(node) == "take_along_axis" and _along_rows(node, 2)
            ):
                text.replace(node, scores, ".at(", chosen, ")")
                uses.remove(scores)
    if uses or name in text.region.outputs:
        first = min(uses, key=lambda use: use.lineno, default=None)
        raise text.declined(first, f"all of `{name}` is needed, and cuVS keeps only the best few")


def _picked_from(node: ast.Subscript) -> tuple[ast.expr, bool] | None:
    """The scores in `argsort(-scores, axis=1)[:, :k]` and its like, and if they are negated."""
    match node:
        case ast.Subscript(
            value=ast.Call() as call,
            slice=ast.Tuple(elts=[ast.Slice(None, None, None), ast.Slice(step=None)]),
        ) if called_name(call) in ("argsort", "argpartition") and call.args:
            if _along_rows(call, 1 if called_name(call) == "argsort" else 2):
                scores = call.args[0]
                if isinstance(scores, ast.UnaryOp) and isinstance(scores.op, ast.USub):
                    return scores.operand, True
                return scores, False
    return None


def _replace_pick(text: RegionText, node: ast.Subscript) -> None:
    picked = _picked_from(node)
    assert picked is not None and isinstance(node.slice, ast.Tuple)
    scores, negated = picked
    match node.slice.elts[1]:
        case ast.Slice(lower=None, upper=ast.expr() as count):
            text.replace(node, scores, ".largest(" if negated else ".smallest(", count, ")")
        case ast.Slice(lower=ast.expr() as skipped, upper=ast.expr() as count):
            method = ".largest(" if negated else ".smallest("
            text.replace(node, scores, method, count, ")[:, ", skipped, ":]")
        case ast.Slice(lower=ast.UnaryOp(op=ast.USub(), operand=count), upper=None):
            method = ".smallest(" if negated else ".largest("
            text.replace(node, scores, method, count, ")[:, ::-1]")
        case _:
            raise text.declined(node, "it keeps more than one end of the order")


def _along_rows(call: ast.Call, position: int) -> bool:
    axes = [
        *call.args[position : position + 1],
        *(k.value for k in call.keywords if k.arg == "axis"),
    ]
    return all(ast.unparse(axis) in ("1", "-1") for axis in axes)
