"""The statements that a hotspot runs, through the user's helpers, with the loops around each."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from ports.advise.survey.vocabulary import REPORTING_METHODS, REPORTING_PACKAGES
from ports.facts import Region
from ports.source.project import ADOPTED, FunctionNode, Project, SourceFile, is_docstring, last_line

CACHED_NAMES = 2**16
MAX_HELPER_DEPTH = 4
MAX_STEPS = 300  # beyond this, helpers are no longer followed

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
LoopNode = ast.For | ast.AsyncFor | ast.While | ast.comprehension


@dataclass(frozen=True)
class Loop:
    source: SourceFile
    node: LoopNode
    whole: ast.AST  # the statement, or the comprehension that `node` is a clause of


@dataclass(frozen=True, eq=False)
class Step:
    """A simple statement, or the header of a compound one."""

    source: SourceFile
    function: FunctionNode | None
    statement: ast.stmt
    loops: tuple[Loop, ...]  # outermost first, those around the calls that lead here included
    origin: ast.stmt  # the region's own statement that leads here

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for part in own_parts(self.statement) for node in ast.walk(part)]

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def callees(self) -> list[str]:
        """For each call, the dotted name where the imports tell, else the bare name."""
        return [self.source.dotted_name(call.func) or called_name(call) for call in self.calls]

    @cached_property
    def reports(self) -> bool:
        """Whether it only plots, prints or logs."""
        if not isinstance(self.statement, ast.Expr) or not self.calls:
            return False
        name = self.callees[0]
        package = name.partition(".")[0]
        return (
            name == "builtins.print" or name in REPORTING_METHODS or package in REPORTING_PACKAGES
        )

    @property
    def location(self) -> str:
        return f"{self.source.path}:{self.statement.lineno}"


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def own_parts(statement: ast.stmt) -> list[ast.AST]:
    """What a statement evaluates itself, without the blocks under it."""
    if isinstance(statement, FunctionNode | ast.ClassDef | ast.Try | ast.TryStar):
        return []
    if isinstance(statement, ast.Match):
        return [statement.subject]
    if hasattr(statement, "body"):
        return [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt)]
    return [statement]


@lru_cache(maxsize=CACHED_NAMES)
def own_lines(statement: ast.stmt) -> range:
    ends = [getattr(part, "end_lineno", 0) for part in own_parts(statement)]
    return range(statement.lineno, max([statement.lineno, *ends]) + 1)


def block_steps(
    source: SourceFile,
    function: FunctionNode | None,
    block: list[ast.stmt],
    loops: tuple[Loop, ...] = (),
    origin: ast.stmt | None = None,
) -> Iterator[Step]:
    """The steps of one block, without following calls."""
    for statement in block:
        if isinstance(statement, FunctionNode | ast.ClassDef) or is_docstring(statement):
            continue
        inside = loops
        if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
            inside = (*loops, Loop(source, statement, statement))
        generators = (
            Loop(source, clause, node)
            for part in own_parts(statement)
            for node in ast.walk(part)
            if isinstance(node, Comprehension)
            for clause in node.generators
        )
        yield Step(source, function, statement, (*inside, *generators), origin or statement)
        yield from block_steps(source, function, _inner_statements(statement), inside, origin)


def file_steps(source: SourceFile) -> list[Step]:
    """Every step of a file, module level first."""
    steps = list(block_steps(source, None, source.tree.body))
    for _, function in source.functions:
        steps += block_steps(source, function, function.body)
    return steps


def region_steps(project: Project, region: Region) -> list[Step]:
    """The region's steps, each followed by those of the helpers that it names."""
    source = project[region.file]
    holder = source.function_at(region.first_line)
    function = holder[1] if holder else None
    if region.kind == "function" and function:
        own = block_steps(source, function, function.body)
    else:
        around = function.body if function else source.tree.body
        own = (
            step
            for step in block_steps(source, function, around)
            if region.first_line <= step.statement.lineno
            and last_line(step.statement) <= region.last_line
        )
    return with_helpers(project, own)


def with_helpers(project: Project, own: Iterable[Step]) -> list[Step]:
    steps: list[Step] = []
    for step in own:
        _follow(project, step, (step.function,), steps)
    return steps


@lru_cache(maxsize=CACHED_NAMES)
def find_helper(
    project: Project, source: SourceFile, name: ast.expr
) -> tuple[SourceFile, FunctionNode] | None:
    """The user's function that `name` most likely refers to. Methods are matched by name alone."""
    if not isinstance(name, ast.Name | ast.Attribute):
        return None
    dotted = source.dotted_name(name)
    if dotted and not dotted.startswith("builtins."):
        module, _, function_name = dotted.rpartition(".")
        home = project_module(project, source, module)
        return _defined_in(home, function_name, method=False) if home else None
    if isinstance(name, ast.Name):
        return _defined_in(source, name.id, method=False)
    return _defined_in(source, name.attr, method=True)


@lru_cache(maxsize=CACHED_NAMES)
def project_module(project: Project, importer: SourceFile, module: str) -> SourceFile | None:
    """The user's file behind a module name, from the root or a folder above the importer."""
    if not module:
        return None
    path = PurePosixPath(*module.split("."))
    adopted = PurePosixPath(ADOPTED, path.parts[0])
    for folder in (PurePosixPath(), *PurePosixPath(importer.path).parents, adopted):
        for file in (f"{folder / path}.py", f"{folder / path}/__init__.py"):
            if found := project.get(file):
                return found
    return None


def _defined_in(
    source: SourceFile, name: str, method: bool
) -> tuple[SourceFile, FunctionNode] | None:
    for qualified, function in source.functions:
        if qualified == f"{name}.__init__":
            return source, function
        if function.name == name and method == (
            "." in qualified and not qualified.endswith(f"<locals>.{name}")
        ):
            return source, function
    return None


def _follow(
    project: Project, step: Step, stack: tuple[FunctionNode | None, ...], steps: list[Step]
) -> None:
    steps.append(step)
    if len(stack) > MAX_HELPER_DEPTH or len(steps) > MAX_STEPS:
        return
    # A function that is passed on, as to `map` or `apply`, runs under this step too.
    names = [name for call in step.calls for name in (call.func, *call.args)]
    for source, helper in filter(None, (find_helper(project, step.source, n) for n in names)):
        if helper not in stack:
            for inner in block_steps(source, helper, helper.body, step.loops, step.origin):
                _follow(project, inner, (*stack, helper), steps)


def _inner_statements(node: ast.AST) -> list[ast.stmt]:
    inner: list[ast.stmt] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            inner.append(child)
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            inner += child.body
    return inner
