"""Nearest neighbours and top-k similarity on the GPU, through cuVS."""

import ast
from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Site, Survey

REASON = "This is a nearest-neighbour search. cuVS does it without storing every score."
PAIRWISE_CALLS = ("dot", "matmul", "einsum", "inner", "cdist", "norm", "distance_matrix")


def advise(survey: Survey) -> Iterator[Recommendation]:
    if site := selection(survey):
        yield Recommendation("cuvs", "port", REASON, (f"Picks the best few with {site}",))


def advise_estimator(survey: Survey) -> Iterator[Recommendation]:
    if sites := survey.calls_named("kneighbors"):
        reason = "For the search alone, cuvs.neighbors also has approximate indexes (CAGRA, IVF)."
        yield Recommendation("cuvs", "advice", reason, (f"Calls {sites[0]}",))


def selection(survey: Survey) -> Site | None:
    """The call that picks each query's best few from all pairwise scores, or asks a k-d tree."""
    imports = survey.source.imports.values()
    if any(name.startswith("scipy.spatial") or name == "scipy" for name in imports):
        if queries := survey.calls_named("query"):
            return queries[0]
    nodes = [node for step in survey.steps for node in step.nodes]
    scores_pairs = survey.calls_named(*PAIRWISE_CALLS) or any(
        isinstance(node, ast.MatMult | ast.Pow) for node in nodes
    )
    sorts = [site for site in survey.calls_named("argsort") if _is_cut_short(site, nodes)]
    picks = [*survey.calls_named("argpartition", "partition"), *sorts]
    return picks[0] if picks and scores_pairs else None


def _is_cut_short(sort: Site, nodes: list[ast.AST]) -> bool:
    """Whether only one end of the order is kept, as in `argsort(d)[:, :k]`."""
    names = {ast.unparse(target) for target in getattr(sort.step.statement, "targets", ())}
    return any(
        isinstance(node, ast.Subscript)
        and any(
            isinstance(part, ast.Slice) and (part.lower or part.upper)
            for part in ast.walk(node.slice)
        )
        and (sort.call in ast.walk(node.value) or ast.unparse(node.value) in names)
        for node in nodes
    )
