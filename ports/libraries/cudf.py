"""pandas on the GPU, through cudf.pandas."""

from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import PANDAS_METHODS, Work
from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project


def advise(survey: Survey) -> Iterator[Recommendation]:
    reason = "cudf.pandas runs the unedited pandas code on the GPU."
    if works_row_by_row(survey):
        reason += " Row-by-row Python may fall back to the CPU, so a kernel races it."
    calls = survey.calls_named(*PANDAS_METHODS, "apply")
    yield Recommendation("cudf", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))


def works_row_by_row(survey: Survey) -> bool:
    row_calls = survey.calls_named("apply", "map", "iterrows", "itertuples")
    return bool(row_calls) or survey.callers.driver is Work.PANDAS


def generate(project: Project, facts: RegionFacts) -> Port:
    return launcher("cudf", "cudf.pandas", facts.region.file, "accelerate_pandas", ("cudf",))
