"""Code in a framework stays in it: an accelerator mode, or the framework's own GPU support."""

import re
from collections.abc import Iterator

from ports.advise import coverage
from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import PANDAS_METHODS

LAZY_ENDING = re.compile(r"collect|collect_all|sink_\w+")
CELL_INDEXERS = ("loc", "iloc", "at", "iat")
LAZY_SHARE = 0.2  # of the time in Polars


def cudf(survey: Survey) -> Iterator[Recommendation]:
    reason = "cudf.pandas runs the unedited pandas code on the GPU."
    if works_row_by_row(survey):
        reason += " Row-by-row Python may fall back to the CPU, so a kernel races it."
    calls = survey.calls_named(*PANDAS_METHODS, "apply")
    yield Recommendation("cudf", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))


def works_row_by_row(survey: Survey) -> bool:
    row_calls = survey.calls_named("apply", "map", "iterrows", "itertuples")
    in_loops = (node for step in survey.steps if step.loops for node in step.nodes)
    takes_cells = any(getattr(node, "attr", "") in CELL_INDEXERS for node in in_loops)
    return bool(row_calls) or takes_cells or survey.callers.is_applied


def polars(survey: Survey) -> Iterator[Recommendation]:
    queries = [site for site in survey.sites if LAZY_ENDING.fullmatch(site.name.rpartition(".")[2])]
    sampled = {n: s for n, s in survey.evidence.library_call_s.items() if n.startswith("polars.")}
    lazy_s = sum(s for name, s in sampled.items() if LAZY_ENDING.fullmatch(name.rpartition(".")[2]))
    if lazy_s > LAZY_SHARE * sum(sampled.values()) if sampled else queries:
        evidence = [f"Calls {site}" for site in queries[:1]]
        callbacks = survey.calls_named("map_elements", "map_batches", "map_groups")
        evidence += [f"A query with {site} stays on the CPU" for site in callbacks[:1]]
        reason = "Polars' GPU engine runs the unedited lazy queries, and lists any that fall back."
        yield Recommendation("polars", "port", reason, tuple(evidence))
    else:
        reason = (
            "Polars' GPU engine takes only lazy queries. Start these with .lazy() or a scan_ "
            "function, end them with .collect(), and run gpubench again."
        )
        yield Recommendation("polars", "advice", reason)


def cugraph(survey: Survey) -> Iterator[Recommendation]:
    calls = survey.calls_into("networkx.")
    sampled = [name for name in survey.evidence.library_call_s if ".algorithms." in name]
    if not calls and not sampled:
        reason = "It walks or builds the graph in Python. nx-cugraph speeds up only nx algorithms."
        yield Recommendation("cpu", "stay", reason)
        return
    reason = "The nx-cugraph back end runs the unedited NetworkX algorithms on the GPU."
    yield Recommendation("cugraph", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))


def cucim(survey: Survey) -> Iterator[Recommendation]:
    calls = survey.calls_into("skimage.")
    evidence = [f"Calls {site}" for site in calls[:1]]
    if lacking := sorted({site.name for site in calls} - coverage.cucim_functions()):
        evidence.append(f"These stay on the CPU: {', '.join(lacking)}")
    reason = "cuCIM has scikit-image's functions on the GPU, so the image can stay there."
    yield Recommendation("cucim", "port", reason, tuple(evidence))


def torch(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation("torch", "port", "Stay in PyTorch, with the tensors on the GPU.")
    reason = "The same under torch.compile, which fuses operations but is slow to start."
    yield Recommendation("torch-compile", "port", reason)
    if survey.calls_named("no_grad", "inference_mode", "eval", "generate"):
        server = "vLLM" if survey.calls_named("generate") else "TensorRT"
        reason = f"If this is inference, look at {server} too, which is built for it."
        yield Recommendation("torch", "advice", reason)


def jax(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation("jax", "port", "Stay in JAX, on the GPU and under jax.jit.")
    yield Recommendation(
        "jax-eager", "port", "The same without jit, so with nothing to compile first."
    )
