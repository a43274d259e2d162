"""How the rest of the program calls a hot function: from which loops, or through which library."""

import ast
from dataclasses import dataclass, field

from ports.advise.survey.counts import has_few_items
from ports.advise.survey.loops import loop_variables, names_in
from ports.advise.survey.steps import Loop, Step, called_name, find_helper
from ports.advise.survey.vocabulary import SOLVER_PREFIXES, Work, words
from ports.source.project import FunctionNode, Project

LEVELS = 3
MAPPERS = words("map imap imap_unordered starmap vectorize frompyfunc")
PANDAS_MAPPERS = words("apply applymap transform agg")


@dataclass
class Callers:
    loops: list[Loop] = field(default_factory=list)  # that call it for one item after another
    mapped: bool = False  # it is handed to `map` or the like, for many items
    driver: Work | None = None  # the library that calls it back
    is_applied: bool = False  # by pandas' `apply`, and not by `agg` or `transform`


def find_callers(project: Project, steps: list[Step], function: FunctionNode) -> Callers:
    """What `steps`, those of the files around it, do with `function` and with its callers."""
    callers, level = Callers(), {function}
    for _ in range(LEVELS):
        above = set()
        for step in steps:
            if step.function not in level and _note_uses(project, step, level, callers):
                above.add(step.function)
        level = set(filter(None, above))
    return callers


def _note_uses(project: Project, step: Step, level: set[FunctionNode], callers: Callers) -> bool:
    def is_ours(name: ast.expr) -> bool:
        helper = find_helper(project, step.source, name)
        return helper is not None and helper[1] in level

    used = False
    for call in step.calls:
        if is_ours(call.func):
            used = True
            callers.loops += [loop for loop in step.loops if not _reports_each_item(loop)]
        passed = [*call.args, *(keyword.value for keyword in call.keywords)]
        lambdas = [node.body for node in passed if isinstance(node, ast.Lambda)]
        if any(map(is_ours, [*passed, *(getattr(body, "func", body) for body in lambdas)])):
            if (step.source.dotted_name(call.func) or "").startswith(SOLVER_PREFIXES):
                callers.driver = Work.SOLVER
            elif called_name(call) in PANDAS_MAPPERS:
                callers.driver = Work.PANDAS
                callers.is_applied |= called_name(call) == "apply"
            elif called_name(call) in MAPPERS:
                callers.mapped |= not any(has_few_items(step.source, i) for i in call.args[1:])
    return used


def _reports_each_item(loop: Loop) -> bool:
    """A loop that prints every time round, or only repeats a call, is not a batch of items."""
    body = getattr(loop.node, "body", [])
    prints = any(isinstance(line, ast.Expr) and "print" in names_in(line) for line in body)
    named = set().union(*map(names_in, body))
    only_repeats = (
        len(body) == 1 and isinstance(body[0], ast.Assign) and "_" in loop_variables(loop)
    )
    return prints or (only_repeats and "_" not in named)
