"""Nearest neighbours and top-k similarity on the GPU, through cuVS.

The search itself moves, and the code around it, which handles k numbers a query, stays NumPy.
"""

import ast
from collections.abc import Iterator

from ports.advice import Recommendation
from ports.analysis.source import Project
from ports.facts import RegionFacts
from ports.libraries.rewrite import RegionText, module_text
from ports.port import LineNote, Port
from ports.survey.steps import called_name
from ports.survey.survey import Site, Survey

APPROXIMATE = "cuvs-approximate"
PAIRWISE_CALLS = ("dot", "matmul", "einsum", "inner", "cdist", "norm", "distance_matrix")
TREES = ("scipy.spatial.KDTree", "scipy.spatial.cKDTree")
CDIST_METRICS = ("euclidean", "sqeuclidean")


def advise(survey: Survey) -> Iterator[Recommendation]:
    if site := selection(survey):
        reason = "This is a nearest-neighbour search. cuVS does it without storing every score."
        yield Recommendation("cuvs", "port", reason, (f"Picks the best few with {site}",))


def advise_approximate(survey: Survey) -> Iterator[Recommendation]:
    if selection(survey):
        reason = "A CAGRA graph searches a large corpus faster, and may miss a few neighbours."
        yield Recommendation(APPROXIMATE, "port", reason)


def advise_estimator(survey: Survey) -> Iterator[Recommendation]:
    if sites := survey.calls_named("kneighbors"):
        reason = "For the search alone, cuvs.neighbors also has approximate indexes (CAGRA, IVF)."
        yield Recommendation("cuvs", "advice", reason, (f"Calls {sites[0]}",))


def selection(survey: Survey) -> Site | None:
    """The call that picks each query's best few from all pairwise scores, or asks a k-d tree."""
    if "scipy" in survey.imported and (queries := survey.calls_named("query")):
        return queries[0]
    if survey.calls_named("eig", "eigh", "eigsh", "svd"):
        return None  # what it sorts are eigenvalues
    nodes = [node for step in survey.steps for node in step.nodes]
    scores_pairs = survey.calls_named(*PAIRWISE_CALLS) or any(
        isinstance(node, ast.MatMult | ast.Pow) for node in nodes
    )
    sorts = [site for site in survey.calls_named("argsort") if _is_cut_short(site, nodes)]
    picks = [*survey.calls_named("argpartition", "partition"), *sorts]
    return picks[0] if picks and scores_pairs else None


def generate(project: Project, facts: RegionFacts, library: str) -> Port:
    text = RegionText(project, facts)
    if changes := text.changes_to_inputs():
        raise text.declined(changes[0], "it changes an input, which a fallback could not undo")
    searches = [*_replace_trees(text), *_replace_score_matrices(text)]
    if not searches:
        raise text.declined(
            None,
            "no search was found in a form that cuVS takes: a KDTree, or `q @ c.T` or cdist "
            "followed by argpartition or argsort and `[:, :k]`",
        )
    approximate, entry = library == APPROXIMATE, f"{text.name}_cuvs"
    begin = f"    cuvs_search = NeighbourSearch(approximate={approximate}, timings=SEARCH_TIMINGS)"
    body = module_text(
        f"{facts.region.function}, with its neighbour search on the GPU by cuVS.",
        ["from ports.runtime.neighbours import NeighbourSearch"],
        "SEARCH_TIMINGS = {}",
        text.function(entry, [begin, *text.block(text.statements)]),
        "def observations():\n"
        '    return [f"{step} took {took_s:.4f} s" for step, took_s in SEARCH_TIMINGS.items()]',
    )
    return Port(
        library,
        body,
        entry,
        text.arguments,
        requires=("cuvs", "cupy"),
        rules=("recall" if approximate else "top-k-ties",),
        notes=tuple(LineNote(facts.region.file, n.lineno, "library", "cuVS") for n in searches),
    )


def _is_cut_short(sort: Site, nodes: list[ast.AST]) -> bool:
    """Whether only one end of the order is kept, as in `argsort(d)[:, :k]`."""
    names = {ast.unparse(target) for target in getattr(sort.step.statement, "targets", ())}
    return any(
        (sort.call in ast.walk(node.value) or ast.unparse(node.value) in names)
        and any(isinstance(p, ast.Slice) and (p.lower or p.upper) for p in ast.walk(node.slice))
        for node in nodes
        if isinstance(node, ast.Subscript)
    )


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
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if _replace_pairs(
                text, value
            ):
                _replace_uses(text, name)
                yield value
            case ast.Subscript() if (picked := _picked_from(node)) and _replace_pairs(
                text, picked[0]
            ):
                _replace_pick(text, node)
                yield node


def _replace_pairs(text: RegionText, node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left=queries, op=ast.MatMult(), right=ast.Attribute(corpus, attr="T")):
            metric = "inner_product"
        case ast.Call(args=[queries, ast.Attribute(corpus, attr="T")], keywords=[]) if text.callee(
            node
        ) in ("numpy.dot", "numpy.matmul"):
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
    """The scores in `argsort(-scores, axis=1)[:, :k]` and its like, and whether they are negated."""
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
