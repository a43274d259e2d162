"""All that a hotspot's source tells. It is cached, because a live run asks again every second."""

import functools
import math
from dataclasses import dataclass

from ports.advise.advice import Evidence
from ports.advise.survey.callers import Callers, find_callers
from ports.advise.survey.classify import Classifier
from ports.advise.survey.counts import FEW
from ports.advise.survey.steps import Step, file_steps, region_steps
from ports.advise.survey.type_guesses import Guess, TypeGuesses, captured_type, values_in
from ports.advise.survey.vocabulary import Work
from ports.facts import Region, RegionFacts
from ports.source.project import Project, SourceFile

BRIEF_CALL_S = 1e-3  # too brief to have made large arrays of its own, or looped for long


@dataclass(frozen=True)
class SourceAnalysis:
    steps: list[Step]
    works: dict[Step, Work]
    callers: Callers
    all_tiny: bool = False


def analyse_source(project: Project, evidence: Evidence) -> SourceAnalysis:
    facts = evidence.facts
    scope = facts.calls[0].scope if facts and facts.calls else {}
    captured = tuple(
        (name, guess) for name, value in scope.items() if (guess := captured_type(value))
    )
    seldom_called = bool(facts and facts.saw_every_call and facts.calls_seen < FEW)
    caller_files = tuple(sorted({*evidence.caller_files}))
    all_tiny = facts is not None and _all_tiny(facts)
    return _read(project, evidence.region, caller_files, captured, seldom_called, all_tiny)


def _all_tiny(facts: RegionFacts) -> bool:
    values = [value for call in facts.calls for _, value in values_in(call.scope)]
    sizes = [math.prod(value.shape) for value in values if value.shape is not None]
    has_arrays = any(value.kind == "array" for value in values)
    # The quickest call, since a first one is slow with imports and cold caches.
    quickest_s = min((call.elapsed_s or math.inf for call in facts.calls), default=math.inf)
    mean_s = facts.calls_s / facts.calls_seen if facts.calls_s and facts.calls_seen else quickest_s
    return has_arrays and max(sizes) < FEW and mean_s < BRIEF_CALL_S


@functools.lru_cache(maxsize=256)
def _read(
    project: Project,
    region: Region,
    caller_files: tuple[str, ...],
    captured: tuple[tuple[str, Guess], ...],
    seldom_called: bool,
    all_tiny: bool,
) -> SourceAnalysis:
    steps = region_steps(project, region)
    if not steps:
        return SourceAnalysis([], {}, Callers())
    files = [steps[0].source, *filter(None, map(project.get, caller_files))]
    around, types = _read_files(project, tuple(dict.fromkeys(files)))
    function, callers = steps[0].function, Callers()
    if function and region.kind == "function":
        callers = find_callers(project, around, function)
    if seldom_called:
        callers = Callers(driver=callers.driver)
    classifier = Classifier(project, types.for_region(steps, captured), callers, all_tiny)
    return SourceAnalysis(steps, classifier.classify(steps), callers, all_tiny)


@functools.lru_cache(maxsize=32)
def _read_files(project: Project, files: tuple[SourceFile, ...]) -> tuple[list[Step], TypeGuesses]:
    steps = [step for source in files for step in file_steps(source)]
    return steps, TypeGuesses(project, steps)
