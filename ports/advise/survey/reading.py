"""All that a hotspot's source tells. It is cached, because a live run asks again every second."""

import functools
from dataclasses import dataclass

from ports.advise.advice import Evidence
from ports.advise.survey.callers import Callers, find_callers
from ports.advise.survey.classify import Classifier
from ports.advise.survey.counts import FEW
from ports.advise.survey.holdings import Holding, Holdings, captured_holding
from ports.advise.survey.steps import Step, file_steps, region_steps
from ports.advise.survey.vocabulary import Work
from ports.facts import Region
from ports.source.project import Project, SourceFile


@dataclass(frozen=True)
class Reading:
    steps: list[Step]
    works: dict[Step, Work]
    callers: Callers


def read_region(project: Project, evidence: Evidence) -> Reading:
    facts = evidence.facts
    scope = facts.calls[0].scope if facts and facts.calls else {}
    captured = tuple(
        (name, holding) for name, value in scope.items() if (holding := captured_holding(value))
    )
    seldom_called = bool(facts and facts.saw_every_call and facts.calls_seen < FEW)
    caller_files = tuple(sorted({*evidence.caller_files}))
    return _read(project, evidence.region, caller_files, captured, seldom_called)


@functools.lru_cache(maxsize=256)
def _read(
    project: Project,
    region: Region,
    caller_files: tuple[str, ...],
    captured: tuple[tuple[str, Holding], ...],
    seldom_called: bool,
) -> Reading:
    steps = region_steps(project, region)
    if not steps:
        return Reading([], {}, Callers())
    files = [steps[0].source, *filter(None, map(project.get, caller_files))]
    around, holdings = _read_files(project, tuple(dict.fromkeys(files)))
    function, callers = steps[0].function, Callers()
    if function and region.kind == "function":
        callers = find_callers(project, around, function)
    if seldom_called:
        callers = Callers(driver=callers.driver)
    classifier = Classifier(project, holdings.for_region(steps, captured), callers)
    return Reading(steps, classifier.classify(steps), callers)


@functools.lru_cache(maxsize=32)
def _read_files(project: Project, files: tuple[SourceFile, ...]) -> tuple[list[Step], Holdings]:
    steps = [step for source in files for step in file_steps(source)]
    return steps, Holdings(project, steps)
