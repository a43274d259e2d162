"""Code in a framework stays in it: an accelerator mode, or the framework's own GPU support."""

from collections.abc import Iterator

from ports.advise import coverage
from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import PANDAS_METHODS, Work


def cudf(survey: Survey) -> Iterator[Recommendation]:
    reason = "cudf.pandas runs the unedited pandas code on the GPU."
    if works_row_by_row(survey):
        reason += " Row-by-row Python may fall back to the CPU, so a kernel races it."
    calls = survey.calls_named(*PANDAS_METHODS, "apply")
    yield Recommendation("cudf", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))


def works_row_by_row(survey: Survey) -> bool:
    row_calls = survey.calls_named("apply", "map", "iterrows", "itertuples")
    return bool(row_calls) or survey.callers.driver is Work.PANDAS


def cuml(survey: Survey) -> Iterator[Recommendation]:
    reason = "cuml.accel runs the unedited estimators on the GPU, and lists any that fall back."
    evidence = dict.fromkeys(note.text for note in coverage.cuml_notes(survey.steps))
    yield Recommendation("cuml", "port", reason, tuple(evidence))


def cuvs_for_estimator(survey: Survey) -> Iterator[Recommendation]:
    if sites := survey.calls_named("kneighbors"):
        reason = "For the search alone, cuvs.neighbors also has approximate indexes (CAGRA, IVF)."
        yield Recommendation("cuvs", "advice", reason, (f"Calls {sites[0]}",))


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
