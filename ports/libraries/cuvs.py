"""Nearest neighbours and top-k similarity on the GPU, through cuVS.

The search itself moves, and the code around it, which handles k numbers a query, stays NumPy.
"""

import ast
from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Site, Survey
from ports.facts import RegionFacts
from ports.libraries.rewrite import RegionText, module_text
from ports.libraries.searches import replace_searches
from ports.port import LineNote, Port
from ports.source.project import Project

APPROXIMATE = "cuvs-approximate"
PAIRWISE_CALLS = ("dot", "matmul", "einsum", "inner", "cdist", "norm", "distance_matrix")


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
    searches = replace_searches(text)
    if not searches:
        raise text.declined(
            None,
            "no search was found in a form that cuVS takes: a KDTree, or products or distances "
            "of all pairs that go to argpartition or argsort",
        )
    approximate, entry = library == APPROXIMATE, f"{text.name}_cuvs"
    indexes = f"NeighbourIndexes(approximate={approximate}, timings=SEARCH_TIMINGS)"
    begin = f"    cuvs_search = PairSearch({indexes})"
    body = module_text(
        f"{facts.region.function}, with its neighbour search on the GPU by cuVS.",
        [
            "from ports.runtime.neighbours import NeighbourIndexes",
            "from ports.runtime.pair_scores import PairSearch",
        ],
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
