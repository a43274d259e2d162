"""Code that may be copied into a port as host code: a region, or a helper that it calls."""

import ast
import builtins
import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ports.facts import MODULE_LEVEL, Region, RegionFacts
from ports.port import Declined
from ports.source import liveness
from ports.source.liveness import Loop, Names, names_bound, names_read
from ports.source.origins import local_names
from ports.source.project import SourceFile, first_line, last_line
from ports.source.regions import numba_use, region_statements

# These see the variables of the code that calls them, among which a copy has some of its own.
_INSPECTING = frozenset({"eval", "exec", "locals", "vars", "dir", "breakpoint"})
_FRAME_WORDS = frozenset({"_getframe", "currentframe", "set_trace"})
# As in numexpr and pandas, these read their caller's variables by the names in a string.
_EVALUATING = frozenset({"evaluate", "eval", "query"})
_ASKING_IF_SET = _INSPECTING | {"NameError", "UnboundLocalError"}
_CATCH_CTRL_C = frozenset({"KeyboardInterrupt", "BaseException"})
_CHANGING_METHODS = ("append", "extend", "insert", "pop", "remove", "sort", "reverse", "fill")
_CHANGING_FUNCTIONS = ("shuffle", "copyto", "put", "fill_diagonal", "at", "heappush", "heappop")

Block = list[ast.stmt]


@dataclass(frozen=True, eq=False)
class HostScope:
    source: SourceFile
    region: Region  # for a helper, its whole function

    @cached_property
    def function(self) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        """That is, or holds, the code."""
        found = self.source.function_at(self.region.first_line)
        return found[1] if found and self.region.function != MODULE_LEVEL else None

    @cached_property
    def body(self) -> list[ast.stmt]:
        return region_statements(self.source, self.region)

    @cached_property
    def variables(self) -> Names:
        """The names that are not simply the module's globals, or that the code assigns."""
        return names_bound(*self.body) | local_names(self.source, self.region.first_line)

    @cached_property
    def class_name(self) -> str | None:
        line = self.region.first_line
        classes = (node for node in ast.walk(self.source.tree) if isinstance(node, ast.ClassDef))
        return next((c.name for c in [*classes][::-1] if c.lineno <= line <= last_line(c)), None)

    @cached_property
    def free_variables(self) -> tuple[str, ...]:
        """What a function shares with those around it."""
        if self.function is None or self.region.kind == "span":
            return ()
        own = names_bound(*self.body) | {*self.region.inputs}
        outer = names_read(*self.body) - own | liveness.declared_outer(self.body)
        return tuple(sorted(outer & local_names(self.source, self.region.first_line)))

    @property
    def uses_class(self) -> bool:
        return bool(self.class_name and names_read(*self.body) & {"super", "__class__"})

    @cached_property
    def seen_elsewhere(self) -> Names:
        """The variables that other code may read at any time."""
        around = self._around
        lazy = (node for node in liveness.in_scope(around) if isinstance(node, ast.GeneratorExp))
        shared = liveness.names_read_later(around) | liveness.declared_outer(around)
        return shared | names_read(*lazy) | {*_words_evaluated(around)}

    def needed_after(self, statements: Sequence[ast.stmt]) -> tuple[str, ...]:
        always = self.seen_elsewhere | {*self.region.outputs}
        needed = liveness.needed_after(statements, self._around) | always
        return tuple(sorted(names_bound(*statements) & needed))

    def needed_by_rounds(self, loop: Loop) -> Names:
        return liveness.live_before([loop]) | liveness.live_after(loop.body[-1], self._around)

    def changed_after(self, run: Sequence[ast.stmt], exits: Block, words: set[str]) -> set[str]:
        """Which of them may be changed in place after the run, or by a caller that is given it."""
        later, own = _from_then_on(run, self._around), {*liveness.in_scope(run)}
        found = self._changed({*liveness.in_scope(exits)} | later - own) & words
        found |= self._changed(later & own) & words - names_bound(*run)
        returned = names_read(*(n for n in later if isinstance(n, ast.Return))) | {"return"}
        name = self.function and words & returned and self.function.name
        for caller in (self.source.tree, *(f for _, f in self.source.functions)) if name else ():
            for node in liveness.in_scope(caller.body):
                if isinstance(node, ast.Assign) and _word(getattr(node.value, "func", 0)) == name:
                    theirs = words | names_bound(node) | names_read(node)
                    found |= theirs & self._changed(_from_then_on([node], caller.body))
        return found

    def _changed(self, nodes: set[ast.AST], calls: int = 3) -> set[str]:
        """By their last words: `rows` stands for `self.rows[i]` too."""
        found = set()
        for node in nodes:
            match node:
                case ast.Subscript(it, _, ast.Store()) | ast.AugAssign(it) | ast.keyword("out", it):
                    found.add(_word(it))
                case ast.Call(ast.Attribute(it, method)) if method in _CHANGING_METHODS:
                    found.add(_word(it))
                case ast.Call(called, [it, *_]) if _word(called) in _CHANGING_FUNCTIONS:
                    found.add(_word(it))
                case ast.Call(called, args) if calls:
                    for helper in (f for _, f in self.source.functions if f.name == _word(called)):
                        inside = self._changed({*liveness.in_scope(helper.body)}, calls - 1)
                        own = [name for name in liveness.parameters(helper) if name != "self"]
                        found |= {_word(a) for n, a in zip(own, args, strict=False) if n in inside}
                        found |= inside - {*own} - names_bound(*helper.body)
        naming = (n for n in nodes if isinstance(n, ast.Assign) and names_bound(n) & found)
        return found | {_word(node.value) for node in naming}

    def fresh(self, name: str) -> str:
        """A name that means nothing else in the file."""
        return self.fresh(f"{name}_") if name in self._words else name

    @cached_property
    def _words(self) -> set[str]:
        fields = (
            field for node in ast.walk(self.source.tree) for _, field in ast.iter_fields(node)
        )
        listed = (field if isinstance(field, list) else [field] for field in fields)
        return {word for words in listed for word in words if isinstance(word, str)}

    def hides_builtin(self, names: Names) -> bool:
        return any(hasattr(builtins, name) for name in names & self.variables)

    @cached_property
    def interruptible_loops(self) -> set[ast.stmt]:
        """Those that the user stops with Ctrl-C, and then expects the finished rounds of."""
        tries = (node for node in ast.walk(self.source.tree) if isinstance(node, ast.Try))
        catching = (node for node in tries if any(map(_catches_ctrl_c, node.handlers)))
        return {loop for node in catching for loop in _outermost_loops(node.body)}

    @property
    def _around(self) -> list[ast.stmt]:
        return (self.function or self.source.tree).body

    def require_copyable(self) -> None:
        if numba_use(self.source, self.region):
            raise self._declined("Numba compiles it already")
        nodes = list(liveness.in_scope(self.body))
        pauses = any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) for node in nodes)
        if pauses or isinstance(self.function, ast.AsyncFunctionDef):
            raise self._declined("it is a generator or a coroutine")
        words = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        if seeing := (names_read(*self.body) - self.variables) & _INSPECTING | words & _FRAME_WORDS:
            raise self._declined(f"`{min(seeing)}` would see the variables of a copy of this code")

    def require_enterable(self, facts: RegionFacts, may_recurse: bool = False) -> None:
        """A region is given the values of its variables, and not the variables themselves."""
        self.require_copyable()
        region, function = self.region, self.function
        if function is None:
            return
        given = {*region.inputs, *self.free_variables}
        outermost = next(f for _, f in self.source.functions if _holds(f, region.first_line))
        rebinding = (node for node in ast.walk(outermost) if isinstance(node, ast.Nonlocal))
        shared = given if region.kind == "span" else {*self.free_variables}
        if changed := shared & {name for node in rebinding for name in node.names}:
            raise self._declined(f"`{min(changed)}` is assigned through `nonlocal`")
        if unset := {name for call in facts.calls for name in given - call.scope.keys()}:
            raise self._declined(f"`{min(unset)}` has no value where this starts")
        if region.kind == "function":
            by_name = self.class_name is None and function.name in names_read(*self.body)
            if (by_name or _calls_own_method(function)) and not may_recurse:
                raise self._declined("it is recursive, and the switch would deepen each level")
        elif unsure := self._may_be_missed({*region.outputs} - given):
            raise self._declined(f"`{min(unsure)}` may have no value where this ends")
        elif liveness.is_seen_midway(self.body, function.body):
            raise self._declined("its variables can be seen before it has ended")

    def _may_be_missed(self, unset: set[str]) -> Names:
        """The outputs for which a stand-in, should they have no value, would not do."""
        asks = names_read(*self._around) & _ASKING_IF_SET
        return _deleted(self.body) & {*self.region.outputs} | (unset if asks else set())

    def _declined(self, reason: str) -> Declined:
        return Declined(self.region.file, self.region.first_line, reason)


def with_blocks(node: ast.stmt, change: Callable[[Block], Block]) -> ast.stmt:
    """A copy with each list of statements directly in it changed. A definition has none."""

    def changed(part: Any) -> Any:
        part = copy.copy(part)
        for field, items in ast.iter_fields(part):
            if field in ("handlers", "cases"):
                setattr(part, field, list(map(changed, items)))
            elif field in ("body", "orelse", "finalbody") and items:
                setattr(part, field, change(items))
        return part

    is_definition = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    return node if is_definition else changed(node)


def blocks_of(node: ast.stmt) -> list[Block]:
    found: list[Block] = []

    def note(block: Block) -> Block:
        found.append(block)
        return block

    with_blocks(node, note)
    return found


def _from_then_on(run: Sequence[ast.stmt], body: Block) -> set[ast.AST]:
    loops = (n for n in liveness.in_scope(body) if isinstance(n, Loop) and n is not run[0])
    first = next((n.lineno for n in loops if run[0] in ast.walk(n)), last_line(run[-1]) + 1)
    return {node for node in liveness.in_scope(body) if getattr(node, "lineno", 0) >= first}


def _word(node: Any) -> str:
    named = getattr(node, "attr", getattr(node, "id", ""))
    return _word(node.value) if isinstance(node, ast.Subscript) else named


def _holds(node: ast.stmt, line: int) -> bool:
    return first_line(node) <= line <= last_line(node)


def _calls_own_method(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    receivers = liveness.parameters(function)[:1]
    return any(
        isinstance(node, ast.Attribute)
        and node.attr == function.name
        and getattr(node.value, "id", None) in receivers
        for node in ast.walk(function)
    )


def _deleted(body: Sequence[ast.stmt]) -> Names:
    kinds = ast.Delete | ast.ExceptHandler
    deleting = [node for node in liveness.in_scope(body) if isinstance(node, kinds)]
    named = {node.name for node in deleting if isinstance(node, ast.ExceptHandler) and node.name}
    return names_bound(*(node for node in deleting if isinstance(node, ast.Delete))) | named


def _words_evaluated(body: Sequence[ast.stmt]) -> Iterator[str]:
    nodes = list(liveness.in_scope(body))
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    if any(getattr(each, "attr", getattr(each, "id", "")) in _EVALUATING for each in called):
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield from re.findall(r"\w+", node.value)


def _catches_ctrl_c(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(names_read(handler.type) & _CATCH_CTRL_C)


def _outermost_loops(nodes: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    for node in nodes:
        if isinstance(node, Loop):
            yield node
        else:
            yield from _outermost_loops(list(ast.iter_child_nodes(node)))
