"""The kinds of work that a GPU does not help, and what may help instead."""

from collections.abc import Iterator

from ports import ops
from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import SOLVER_PREFIXES, Work, package_work


def recurrence(survey: Survey) -> Iterator[Recommendation]:
    step = survey.hottest(Work.RECURRENCE)
    carried = survey.carried_name(step) if step else None
    yield _stay(
        "Each step needs the result of the one before, so a GPU has nothing to do in parallel.",
        *([f"`{carried}` carries over from one iteration to the next"] if carried else []),
    )
    yield Recommendation("cpu", "port", "Compiling the loop with Numba removes Python's overhead.")


def tiny(survey: Survey) -> Iterator[Recommendation]:
    yield _stay("Its arrays hold a few numbers each: less work than it takes to start a kernel.")
    yield Recommendation("cpu", "port", "Compiling it with Numba removes the cost of each call.")


def solver(survey: Survey) -> Iterator[Recommendation]:
    sites = survey.calls_into(*SOLVER_PREFIXES)
    evidence = tuple(f"Calls {site}" for site in sites[:1])
    is_inlined = any((row := ops.find(site.name)) and row.lowerings for site in sites)
    if is_inlined and (survey.callers.loops or any(step.loops for step in survey.steps)):
        reason = "Each solve, with the function that it calls, becomes one thread of a kernel."
        yield Recommendation("numba-cuda", "port", reason, evidence)
        yield Recommendation("cuda", "port", "The same kernel in CUDA C++, which starts up sooner.")
    else:
        reason = "The solver takes one small step after another, which a GPU cannot share out."
        yield _stay(reason, *evidence)
    what = "the solver with the function" if is_inlined else "the function"
    yield Recommendation(
        "cpu", "port", f"Compiling {what} that it calls removes Python's overhead."
    )


def objects(survey: Survey) -> Iterator[Recommendation]:
    yield _stay(
        "Strings, dicts and other Python objects cannot go to a GPU. "
        "If the records are independent, split them among processes."
    )


def waiting(survey: Survey) -> Iterator[Recommendation]:
    yield _stay(
        "It waits on a file, the network, a timer or another process, which no GPU shortens. "
        "Overlap the waits with threads or asyncio."
    )


def imports(survey: Survey) -> Iterator[Recommendation]:
    yield _stay("The time goes to imports, and GPU libraries would only add to them.")


def other_library(survey: Survey) -> Iterator[Recommendation]:
    called = [site.name.partition(".")[0] for site in survey.sites if "." in site.name]
    packages = dict.fromkeys([*survey.evidence.library_s, *called])
    names = [package for package in packages if package_work(package) is Work.OTHER_LIBRARY]
    yield _stay(f"The time is inside {', '.join(names[:3])}, for which gpubench has no GPU port.")


def _stay(reason: str, *evidence: str) -> Recommendation:
    return Recommendation("cpu", "stay", reason, evidence)
