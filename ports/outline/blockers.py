"""Say what stays in Python: each statement, its kind, what it costs, and how to lift it."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ports import ops
from ports.facts import Executed
from ports.outline.observed import Observed, statements_holding
from ports.outline.scopes import with_blocks
from ports.port import Blocker, Declined
from ports.source import liveness
from ports.source.project import Project, SourceFile

_LESS_OFTEN = "Do it less often, as under `if step % 100 == 0`, or after the loop."
# For each kind of blocker, the smallest edit that lifts it.
EDITS = {
    "bug": "Please report it, with this line.",
    "plot": _LESS_OFTEN,
    "output": _LESS_OFTEN,
    "clock": "Read the clock outside the loop.",
    "progress-bar": "Wrap the outermost loop's `range` in the bar, and update it less often.",
    "random": "Draw the numbers as one array before the loop.",
    "numpy-function": "Call it once outside the loop, or write it with simpler NumPy operations.",
    "library-call": "Call it once on whole arrays outside the loop, or write its formula in NumPy.",
    "exception": "Test for the case with `if`, in place of catching it.",
    "global": "Pass the value in, and return the new one.",
    "generator": "Return a list or an array, or move its loop into the caller.",
    "recursion": "Write it as a loop.",
    "dict-or-set": "Number the keys, and keep the values in an array.",
    "text": "Turn the text into an array of numbers before the loop.",
    "object": "Keep the objects' numbers in arrays, one for each attribute.",
    "list": "Make a NumPy array of the full size before the loop, and assign its items.",
    "other": "Move it out of the loop, or write it with plain numbers and arrays.",
}
_EFFECTS = {
    "plot": "it draws, which Python does at its time",
    "output": "it prints or uses a file, which Python does at its time",
    "clock": "it reads the clock",
    "progress-bar": "it moves a progress bar",
}
_CALLS = {
    "plot": ("matplotlib.", "pylab.", "seaborn.", "plotly.", "pygame.", "cv2.imshow"),
    "output": (
        *("builtins.print", "builtins.open", "logging.", "warnings.", "sys.std", "pickle.dump"),
        *("numpy.save", "json.dump", "csv.", "h5py."),
    ),
    "clock": ("time.", "timeit.", "datetime."),
    "progress-bar": ("tqdm.", "rich.progress.", "progressbar."),
    "random": ("random.", "numpy.random."),
}
_VALUES = {
    "matplotlib": "plot",
    "_io": "output",
    "_gpubench_guest.capture.rebuild.WrittenText": "output",  # a file, in a replay
    "logging": "output",
    "tqdm": "progress-bar",
    "collections": "dict-or-set",
    "builtins.dict": "dict-or-set",
    "builtins.set": "dict-or-set",
    "builtins.str": "text",
    "builtins.list": "list",
}


class Blockers:
    """A loop that stays in Python shares its time out among the blockers in it."""

    def __init__(self, project: Project, observed: Observed) -> None:
        self._project, self._observed = project, observed
        self._found: dict[tuple[str, int], Blocker] = {}
        self.unsettled: list[tuple[str, int]] = []  # whose loop has not been charged to them yet

    @property
    def share(self) -> float:
        return sum(each.share for each in self._found.values())

    def ranked(self) -> tuple[Blocker, ...]:
        rounded = (replace(each, share=round(each.share, 3)) for each in self._found.values())
        return tuple(sorted(rounded, key=lambda each: (-each.share, each.file, each.line)))

    def note(self, declined: Declined) -> None:
        file, line, reason = declined.refusal.file, declined.refusal.line, declined.refusal.reason
        if (source := self._project.get(file)) is None:
            return
        holding, function = statements_holding(source, line), source.function_at(line)
        if holding:
            node, share = holding[-1], self._observed.own_share(file, holding[-1])
        elif function:
            node, share = function[1], self._observed.share(file, function[1].body)
        else:
            return
        if (file, node.lineno) not in self._found:
            executed = self._observed.of(file, node)
            kind, subject = ("bug", "") if declined.is_fault else _kind(source, node, executed)
            reason = _EFFECTS.get(kind, reason)
            code = source.lines[node.lineno - 1].strip()
            found = Blocker(file, node.lineno, reason, share, kind, subject, code, EDITS[kind])
            self._found[file, node.lineno] = found
            self.unsettled.append((file, node.lineno))

    def charge(self, first: int, share: float) -> None:
        """To those that are unsettled, from that position on."""
        places = self.unsettled[first:]
        for place in places:
            found = self._found[place]
            self._found[place] = replace(found, share=found.share + max(0.0, share) / len(places))
        del self.unsettled[first:]


def _kind(source: SourceFile, node: ast.stmt, executed: Executed | None) -> tuple[str, str]:
    """And the library's function, if one is the cause."""
    nodes = list(ast.walk(with_blocks(node, lambda _: [])))
    names = [source.dotted_name(each.func) for each in nodes if isinstance(each, ast.Call)]
    called = [name for name in names if name]
    for kind, prefixes in _CALLS.items():
        if name := next((each for each in called if each.startswith(prefixes)), None):
            return kind, name
    is_own = bool(executed and executed.callees)
    for name in called:
        if not (ops.find(name) or name.startswith("builtins.") or is_own):
            return "numpy-function" if name.startswith("numpy.") else "library-call", name
    return next(_plain_kinds(source, node, nodes, executed), "other"), ""


def _plain_kinds(
    source: SourceFile, node: ast.stmt, nodes: list[ast.AST], executed: Executed | None
) -> Iterator[str]:
    """The likeliest first."""
    if isinstance(node, ast.Try):
        yield "exception"
    if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes):
        yield "generator"
    if found := source.function_at(node.lineno):
        if executed and (source.path, found[1].lineno) in executed.callees:
            yield "recursion"
        if liveness.names_bound(node) & liveness.declared_outer(found[1].body):
            yield "global"
    if any(isinstance(each, ast.Dict | ast.DictComp | ast.Set | ast.SetComp) for each in nodes):
        yield "dict-or-set"
    named = {each.id for each in nodes if isinstance(each, ast.Name)}
    words = {each.attr for each in nodes if isinstance(each, ast.Attribute)}
    scope = [*executed.scopes.values()][-1] if executed and executed.scopes else {}
    values = [value for name, value in scope.items() if name in named]
    members = [item for value in values for key, item in value.items.items() if key in words]
    for types in _VALUES:
        if any(f"{value.type_name}.".startswith(f"{types}.") for value in [*members, *values]):
            yield _VALUES[types]
    if any(value.kind in ("object", "class") and value.items for value in values):
        yield "object"
