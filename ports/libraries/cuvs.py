"""Nearest neighbours and top-k similarity on the GPU, through cuVS.

The search itself moves, and the code around it, which handles k numbers a query, stays NumPy.
"""

from ports.facts import RegionFacts
from ports.libraries.rewrite import RegionText, module_text
from ports.libraries.searches import replace_searches
from ports.port import LineNote, Port
from ports.source.project import Project

APPROXIMATE = "cuvs-approximate"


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
