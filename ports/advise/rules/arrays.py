"""Whole-array NumPy, SciPy and CuPy code: CuPy, and the libraries that do one job faster."""

import ast
from collections.abc import Iterator

from ports.advise import coverage
from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Site, Survey

PAIRWISE_CALLS = ("dot", "matmul", "einsum", "inner", "cdist", "norm", "distance_matrix")
HOT_SHARE = 0.2  # of the hotspot's time


def cupy(survey: Survey) -> Iterator[Recommendation]:
    if survey.calls_into("scipy."):
        reason = "CuPy and cupyx.scipy run these NumPy and SciPy calls on the GPU."
    else:
        reason = "It works on whole arrays, which CuPy does on the GPU with the same code."
    if survey.evidence.in_workers:
        reason += " One GPU process takes the place of the worker processes."
    calls = survey.calls_into("numpy.", "scipy.")
    yield Recommendation("cupy", "port", reason, tuple(f"Calls {site}" for site in calls[:1]))


def tune_cupy(survey: Survey) -> Iterator[Recommendation]:
    reason = "It is on the GPU already. Fusing its expressions saves launches and memory traffic."
    yield Recommendation("cuda", "port", reason)
    if any(step.loops for step in survey.steps):
        reason = "A CUDA graph replays its loop's launches with no Python between them."
        yield Recommendation("cupy", "port", reason)
    reason = "Record it with --gpu-trace to see the copies and synchronisations that cost it time."
    yield Recommendation("cupy", "advice", reason)


def cuvs(survey: Survey) -> Iterator[Recommendation]:
    if site := neighbour_search(survey):
        reason = "This is a nearest-neighbour search. cuVS does it without storing every score."
        yield Recommendation("cuvs", "port", reason, (f"Picks the best few with {site}",))


def cuvs_approximate(survey: Survey) -> Iterator[Recommendation]:
    if neighbour_search(survey):
        reason = "A CAGRA graph searches a large corpus faster, and may miss a few neighbours."
        yield Recommendation("cuvs-approximate", "port", reason)


def neighbour_search(survey: Survey) -> Site | None:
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


def _is_cut_short(sort: Site, nodes: list[ast.AST]) -> bool:
    """Whether only one end of the order is kept, as in `argsort(d)[:, :k]`."""
    names = {ast.unparse(target) for target in getattr(sort.step.statement, "targets", ())}
    return any(
        (sort.call in ast.walk(node.value) or ast.unparse(node.value) in names)
        and any(isinstance(p, ast.Slice) and (p.lower or p.upper) for p in ast.walk(node.slice))
        for node in nodes
        if isinstance(node, ast.Subscript)
    )


def raft(survey: Survey) -> Iterator[Recommendation]:
    if calls := [site for site in eigsh_calls(survey) if not coverage.is_beyond_raft(site.call)]:
        reason = "RAFT has eigsh's Lanczos method on the GPU. CuPy's version races it."
        yield Recommendation("raft", "port", reason, (f"Calls {calls[0]}",))


def eigsh_calls(survey: Survey) -> list[Site]:
    calls = survey.calls_named("eigsh")
    is_cold = survey.evidence.line_s and survey.weight_of(calls) < HOT_SHARE
    sampled = any("eigsh" in name for name in survey.evidence.library_call_s)
    return [] if is_cold and not sampled else calls


def kvikio(survey: Survey) -> Iterator[Recommendation]:
    reads = [site for site in survey.sites if site.name in coverage.KVIKIO_READERS]
    if survey.calls_named("read", "readinto", "read_bytes", "mmap"):
        reads += survey.calls_into("numpy.frombuffer") + survey.calls_named("readinto")
    if reads and not _iterates_on_what_it_read(survey, reads):
        reason = "It reads binary data for array code. KvikIO reads it into GPU memory for CuPy."
        yield Recommendation("kvikio", "port", reason, (f"Reads with {reads[0]}",))


def _iterates_on_what_it_read(survey: Survey, reads: list[Site]) -> bool:
    """Whether the time goes to a loop that runs on after the file was read whole."""
    hottest = max(survey.steps, key=survey.weights.__getitem__)
    is_mapped = survey.calls_named("memmap", "mmap") or any(
        keyword.arg == "mmap_mode" for site in reads for keyword in site.call.keywords
    )
    reading = {loop for site in reads for loop in site.step.loops}
    return bool(hottest.loops) and hottest.loops[0] not in reading and not is_mapped
