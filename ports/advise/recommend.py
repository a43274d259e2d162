"""Rank what could be done about a hotspot, least disruptive first."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ports.advise.advice import Evidence, Recommendation
from ports.advise.rules import advice_only, arrays, estimators, frameworks, kernels, stay, video
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import FRAMEWORKS, Work
from ports.source.project import Project

Rule = Callable[[Survey], Iterator[Recommendation]]

# In each row: stay in the framework, an accelerator mode, a native API, then a custom kernel.
RULES: dict[Work, tuple[Rule, ...]] = {
    Work.ARRAYS: (
        arrays.cuvs,
        arrays.raft,
        arrays.kvikio,
        arrays.cupy,
        kernels.fusion,
        arrays.cuvs_approximate,
    ),
    Work.LOOPS: (kernels.loops,),
    Work.PANDAS: (frameworks.cudf, kernels.rows),
    Work.POLARS: (frameworks.polars,),
    Work.XARRAY: (advice_only.xarray,),
    Work.SKLEARN: (estimators.cuml, estimators.cuvs),
    Work.NETWORKX: (frameworks.cugraph,),
    Work.SKIMAGE: (frameworks.cucim,),
    Work.TORCH: (frameworks.torch,),
    Work.JAX: (frameworks.jax,),
    Work.TENSORFLOW: (advice_only.tensorflow,),
    Work.CUPY: (arrays.tune_cupy,),
    Work.DASK: (advice_only.dask,),
    Work.PHYSICS: (advice_only.newton,),
    Work.RECURRENCE: (stay.recurrence,),
    Work.TINY: (stay.tiny,),
    Work.SOLVER: (stay.solver,),
    Work.OBJECTS: (stay.objects,),
    Work.WAITING: (stay.waiting,),
    Work.IMPORTS: (stay.imports,),
    Work.OTHER_LIBRARY: (stay.other_library,),
}
MAY_COMPILE = (Work.ARRAYS, Work.OBJECTS, Work.OTHER_LIBRARY, Work.PANDAS)
WORTH_OFFERING = 0.1  # of the hotspot's time
# A framework's objects run through the code around its calls, so it decides how that is ported.
# An estimator takes and gives plain arrays, and so does not.
PULLS = dict.fromkeys(FRAMEWORKS.keys() - {Work.SKLEARN}, 3.0)
GPU_STARTUP_S = 1.5  # importing a GPU library and making a context, roughly
MAX_BOUND = 1000.0  # sampling cannot tell a smaller remainder from none
SHOWN_ITEMS = 3


def recommend(project: Project, evidence: Evidence) -> list[Recommendation]:
    """Never empty. Light enough to call for every hotspot while the program runs."""
    survey = Survey(project, evidence)
    ranked: dict[tuple[str, str], Recommendation] = {}
    for position, work in enumerate(_leading_works(survey)):
        for rule in RULES[work]:
            for found in rule(survey):
                if position == 0 or found.action != "stay":
                    ranked.setdefault((found.library, found.action), _backed(found, survey, work))
    first = _leading_works(survey)[0]
    if first in MAY_COMPILE and ("cpu", "port") not in ranked:
        for found in kernels.python_in_loops(survey):
            ranked.setdefault((found.library, found.action), _backed(found, survey, first))
    ports = [found for found in ranked.values() if found.action == "port"]
    # With nothing to port, the encoder is the one thing that a GPU can take over.
    encoder = [*video.nvenc(survey)]
    ordered = [*ranked.values(), *encoder] if ports else [*encoder, *ranked.values()]
    return [*ordered, *advice_only.retired(survey)]


def _leading_works(survey: Survey) -> list[Work]:
    shares = survey.shares or {Work.OBJECTS: 1.0}
    first, *others = sorted(shares, key=lambda work: -shares[work] * PULLS.get(work, 1))
    return [first, *(work for work in others if shares[work] >= WORTH_OFFERING)]


def _backed(found: Recommendation, survey: Survey, work: Work) -> Recommendation:
    """`found` with the evidence that every rule shares, and the Amdahl bound."""
    evidence = survey.evidence
    lines = [*_time_evidence(survey, work), *found.evidence, *_shape_evidence(survey)]
    if found.action == "port" and work in (Work.ARRAYS, Work.LOOPS, Work.RECURRENCE):
        lines += _reporting_evidence(survey)
    if not evidence.share:
        return replace(found, evidence=tuple(lines))
    share = max(evidence.share, evidence.total_share)  # a port takes the helpers in
    bound = 1 / max(1 - share, 1 / MAX_BOUND)
    hotspot_s = share * evidence.wall_s
    if found.action == "port" and found.library != "cpu" and hotspot_s < 2 * GPU_STARTUP_S:
        lines.append(
            f"It takes {hotspot_s:.1f} s in all, and GPU start-up costs an estimated "
            f"{GPU_STARTUP_S} s: expect a gain only on a longer run"
        )
    return replace(found, evidence=tuple(lines), amdahl_bound=bound)


def _time_evidence(survey: Survey, work: Work) -> Iterator[str]:
    hottest = survey.hottest(work)
    where = f", led by {hottest.location}" if hottest else ""
    if not survey.evidence.share:
        yield f"Not sampled; by its source, the time is {work}{where}"
        return
    yield f"About {survey.shares.get(work, 1.0):.0%} of its time is {work}{where}"
    calls = sorted(survey.evidence.library_call_s.items(), key=lambda item: -item[1])
    if calls:
        shown = ", ".join(f"{name} {time_s:.2f} s" for name, time_s in calls[:SHOWN_ITEMS])
        yield f"Sampled in {shown}"


def _reporting_evidence(survey: Survey) -> Iterator[str]:
    if step := next((step for step in survey.steps if step.reports and step.loops), None):
        yield f"The output at {step.location} can stay in Python, with the rest ported around it"


def _shape_evidence(survey: Survey) -> Iterator[str]:
    shapes = [
        f"{name} {array.dtype or array.kind}{list(array.shape or ())}"
        for name, array in survey.captured_arrays().items()
    ]
    if shapes:
        yield f"Captured {', '.join(shapes[:SHOWN_ITEMS])}"
