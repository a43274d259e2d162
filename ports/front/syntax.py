"""The user's statements made simpler, and which names are still wanted after each of them."""

import ast
import copy
from collections.abc import Iterable, Iterator

import numpy as np

from ports import ops
from ports.front import nests, searches
from ports.front.snippets import Body, name, parsed
from ports.ops.row import Access
from ports.source.project import SourceFile

Loop = ast.For | ast.While

RESULT, RETURNED = "<result>", "<returned>"


def label(target: ast.expr) -> str:
    """A name for what is assigned to `target`."""
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name | ast.Attribute)]
    return (names[0].id if isinstance(names[0], ast.Name) else names[0].attr) if names else "value"


def brief(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return text if len(text) <= 50 else text[:47] + "..."


def may_write(source: SourceFile, node: ast.expr) -> bool:
    """Whether it calls something that may change an array or an attribute."""
    calls = [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]
    for call in calls:
        known = source.dotted_name(call.func) or ""
        ufunc = getattr(np, known.removeprefix("numpy."), None)
        with_out = isinstance(ufunc, np.ufunc) and len(call.args) > ufunc.nin
        pure = known.startswith(("numpy.", "math.", "cmath.", "builtins."))
        member = getattr(call.func, "attr", "")
        row = ops.find(known) if pure else ops.array_method(member)
        writes = with_out or (row is not None and row.access is Access.WRITES)
        is_known = pure or hasattr(np.ndarray, member)
        if writes or not is_known or any(k.arg == "out" for k in call.keywords):
            return True
    return False


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but not into nested functions."""
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from own_nodes(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in own_nodes(nodes):
        match node:
            case ast.Name(bound, ast.Store()) | ast.FunctionDef(bound):
                names.add(bound)
            case ast.alias(imported, alias):
                names.add(alias or imported.partition(".")[0])
    return names


def local_names(body: Body, result: ast.expr | None) -> set[str]:
    """A function's own variables. Those of a comprehension are renamed when it is lowered."""
    nodes = list(own_nodes([*body, *filter(None, [result])]))
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    hidden = {
        n for node in nodes if isinstance(node, ast.comprehension) for n in ast.walk(node.target)
    }
    binders = [n for n in nodes if isinstance(n, ast.Name | ast.FunctionDef | ast.alias)]
    return bound_names(node for node in binders if node not in hidden) - declared


def named_lambda(source: SourceFile, name: str, line: int) -> ast.Lambda | None:
    """For `name = lambda ...` on that line of a module, if nothing else there binds the name."""
    binders = [n for n in ast.walk(source.tree) if isinstance(n, ast.Name) and n.id == name]
    only = sum(isinstance(node.ctx, ast.Store) for node in binders) == 1
    for statement in source.tree.body:
        match statement:
            case ast.Assign([ast.Name(bound)], ast.Lambda() as found) if bound == name and only:
                return found if found.lineno == line else None
    return None


def only_augmented(nodes: Iterable[ast.AST]) -> set[str]:
    """Names that change only as in `x += y`, which leaves an array the same object."""
    found = list(own_nodes(nodes))
    targets = {node.target for node in found if isinstance(node, ast.AugAssign)}
    plain = [node for node in found if isinstance(node, ast.Name) and node not in targets]
    return bound_names(targets) - bound_names(plain)


def _returns(body: Iterable[ast.AST]) -> list[ast.Return]:
    return [node for node in own_nodes(body) if isinstance(node, ast.Return)]


def without_returns(body: Body) -> tuple[Body, ast.expr | None]:
    """A function's statements with no `return` among them, and the expression for its result."""
    returns = _returns(body)
    if not returns or returns == [body[-1]]:
        return (body[:-1], returns[0].value) if returns else (body, None)
    values = [node.value for node in returns]
    counts = {len(value.elts) if isinstance(value, ast.Tuple) else 0 for value in values}
    result: ast.expr = name(RESULT, body[-1])
    if len(counts) == 1 and (count := counts.pop()):
        parts = [name(f"<result {at}>", body[-1]) for at in range(count)]
        result = ast.copy_location(ast.Tuple([*parts], ast.Load()), body[-1])
    start = parsed("flag = False", body[0], flag=name(RETURNED, body[0]))
    return start + _structured(body, result, False), result if any(values) else None


def _structured(body: Body, result: ast.expr, in_loop: bool) -> Body:
    for position, node in enumerate(body):
        if not _returns([node]):
            continue
        before, rest, flag = body[:position], body[position + 1 :], name(RETURNED, node)
        if isinstance(node, ast.Return):
            return before + _leave(node, result, in_loop)
        node = copy.copy(node)
        if isinstance(node, ast.If) and not in_loop and (_ends(node.body) or _ends(node.orelse)):
            node.body = _structured(node.body + rest, result, False)
            node.orelse = _structured(node.orelse + rest, result, False)
            return [*before, node]
        for field in ("body", "orelse"):
            inner = in_loop or (isinstance(node, Loop) and field == "body")
            if hasattr(node, field):
                setattr(node, field, _structured(getattr(node, field), result, inner))
        rest = _structured(rest, result, in_loop)
        if in_loop:
            stop = parsed("if flag: break", node, flag=flag) if isinstance(node, Loop) else []
            return [*before, node, *stop, *rest]
        (otherwise,) = parsed("if not flag: pass", node, flag=flag)
        otherwise.body = rest  # type: ignore[attr-defined]
        return [*before, node, otherwise]
    return body


def _leave(node: ast.Return, result: ast.expr, in_loop: bool) -> Body:
    leave = parsed("flag = True" + "\nbreak" * in_loop, node, flag=name(RETURNED, node))
    if node.value is None:
        return leave
    target = copy.deepcopy(result)
    for part in ast.walk(target):
        if isinstance(part, ast.Name):
            part.ctx = ast.Store()
    return [ast.copy_location(ast.Assign([target], node.value), node), *leave]


def _ends(body: Body) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise)


def without_continues(body: Body) -> Body:
    """`if c: continue` before the rest of a loop's body, as `if not c:` around it."""
    for position, node in enumerate(body):
        if isinstance(node, ast.Continue):
            return body[:position]
        if isinstance(node, ast.If) and node.body and isinstance(node.body[-1], ast.Continue):
            branch = copy.copy(node)
            branch.body = without_continues(node.body)
            branch.orelse = without_continues(node.orelse + body[position + 1 :])
            return [*body[:position], branch]
    return body


class _Simplify(ast.NodeTransformer):
    def __init__(self, source: SourceFile) -> None:
        self.source = source

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node  # it is simplified when it is called

    def visit_If(self, node: ast.If) -> ast.If | Body:
        """If both sides end by appending to one list, that happens once, after them."""
        self.generic_visit(node)
        first, second = (appended(side[-1]) if side else None for side in (node.body, node.orelse))
        if not (first and second and isinstance(first[0], ast.Name)) or ast.dump(
            first[0]
        ) != ast.dump(second[0]):
            return node
        item = name(f"<item {node.lineno}>", node)
        for side, (_, value) in ((node.body, first), (node.orelse, second)):
            side[-1:] = parsed("item = value", side[-1], item=item, value=value)
        return [node, *parsed("items.append(item)", node, items=first[0], item=item)]

    def visit_While(self, node: Loop) -> Loop:
        self.generic_visit(node)
        node.body = without_continues(node.body)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(
                ast.Attribute(ast.Call(ast.Name("bin"), [number]), "count"), [ast.Constant("1")]
            ):
                (statement,) = parsed("int(number).bit_count()", node, number=number)
                return next(ast.iter_child_nodes(statement))
        return node

    def visit_For(self, node: ast.For) -> Body:
        before = searches.without_none_tests(node)
        self.visit_While(node)
        breaks = any(isinstance(inner, ast.Break) for inner in own_nodes(node.body))
        if breaks or node.orelse or uses(node.iter) & bound_names([node]):
            return [*before, node]
        return before + (nests.nest_for(self.source, node) or [node])


def simplified(
    source: SourceFile, body: Body, result: ast.expr | None
) -> tuple[Body, ast.expr | None]:
    simplify = _Simplify(source).visit
    return simplify(ast.Module(copy.deepcopy(body), [])).body, result and simplify(
        copy.deepcopy(result)
    )


def uses(*nodes: ast.AST) -> set[str]:
    used: set[str] = set()
    for node in nodes:
        inner = uses(*ast.iter_child_nodes(node))
        match node:
            case ast.Name(read, ast.Load()):
                inner = {read}
            case ast.ListComp(_, clauses) | ast.GeneratorExp(_, clauses):
                inner -= bound_names(clause.target for clause in clauses)
                inner |= uses(clauses[0].iter)
        used |= inner
    return used


class Liveness:
    """For each loop and branch, the names whose values may be read after it or in its next round.

    A `for` is taken to run at least once. If it does not, reading what it failed to set falls back.
    """

    def __init__(self) -> None:
        self.live: dict[ast.stmt, set[str]] = {}
        # Set by an inner search before they are read, and kept between rounds only if that fails.
        self.searched_for: dict[ast.stmt, set[str]] = {}
        self._read_first: dict[Loop, set[str]] = {}

    def _exposed(self, loop: Loop) -> set[str]:
        """The names that an iteration may read before it assigns them."""
        if loop not in self._read_first:
            self._read_first[loop] = self.before(loop.body, set(), (set(), set()))
        return self._read_first[loop]

    def before(self, body: Body, live: set[str], exits: tuple[set[str], ...] = ()) -> set[str]:
        """`exits` holds what is live where `break` goes, and where `continue` goes."""
        for node in reversed(body):
            live = self._before(node, live, exits)
        return live

    def _before(self, node: ast.stmt, live: set[str], exits: tuple[set[str], ...]) -> set[str]:
        match node:
            case ast.Break() | ast.Continue() if exits:
                return exits[isinstance(node, ast.Continue)]
            case ast.If():
                self.live[node] = live.union(*exits) if _jumps(node) else live
                branches = self.before(node.body, live, exits) | self.before(
                    node.orelse, live, exits
                )
                return uses(node.test) | branches
            case ast.For() | ast.While():
                return self._before_loop(node, live, exits)
            case ast.With():
                return self.before(node.body, live, exits)
            case ast.AugAssign():
                return live | uses(node) | bound_names([node.target])
            case ast.Assign():
                return live - bound_names(node.targets) | uses(node)
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                return live - bound_names([node]) | uses(node)
            case ast.AnnAssign(value=ast.expr()):
                return live - bound_names([node.target]) | uses(node)
        return live | uses(node)

    def _before_loop(self, node: Loop, live: set[str], exits: tuple[set[str], ...]) -> set[str]:
        counted = isinstance(node, ast.For)
        targets = bound_names([node.target]) if isinstance(node, ast.For) else set()
        header = uses(node.iter if isinstance(node, ast.For) else node.test)
        done = self.before(node.orelse, live, exits)
        again = (self._exposed(node) - targets) | done | (set() if counted else header)
        self.live[node] = again | live
        self.searched_for[node] = _set_by_inner_loop(node.body) - live - done
        first = self.before(node.body, again, (live, again)) - targets
        return header | (first if counted else again | first)


def _set_by_inner_loop(body: Body) -> set[str]:
    found: set[str] = set()
    seen: set[str] = set()
    for node in body:
        if isinstance(node, Loop):
            found |= bound_names([node]) - uses(node) - seen - only_augmented([node])
        seen |= uses(node) | bound_names([node])
    return found


def jumps_out(body: Iterable[ast.AST]) -> bool:
    """Whether a `break` or `continue` belongs to the loop whose body this is."""
    return any(
        isinstance(node, ast.Break | ast.Continue)
        or jumps_out(node.orelse if isinstance(node, Loop) else ast.iter_child_nodes(node))
        for node in body
    )


def _jumps(node: ast.If) -> bool:
    return any(isinstance(inner, ast.Break | ast.Continue) for inner in own_nodes([node]))


def as_loop(
    source: ast.ListComp | ast.GeneratorExp, start: str, step: str
) -> tuple[Body, ast.expr]:
    """A comprehension as statements and a result. `step` folds `item` into `total`."""
    comprehension = copy.deepcopy(source)
    own = bound_names(clause.target for clause in comprehension.generators)
    for node in ast.walk(comprehension):
        if isinstance(node, ast.Name) and node.id in own:
            node.id = f"<{node.id}>"
    total = name(f"<total {source.lineno} {source.col_offset}>", source)
    body = parsed(step, source, total=total, item=comprehension.elt)
    for clause in reversed(comprehension.generators):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), source)]
        body = [ast.copy_location(ast.For(clause.target, clause.iter, body, []), source)]
    return parsed(f"total = {start}", source, total=total) + body, total


def as_branch(choice: ast.IfExp) -> tuple[Body, ast.expr]:
    result = name(f"<choice {choice.lineno} {choice.col_offset}>", choice)
    parts = {"result": result, "test": choice.test, "one": choice.body, "two": choice.orelse}
    return parsed("if test:\n result = one\nelse:\n result = two", choice, **parts), result


def appended(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The list and the item of a statement that appends."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(items, "append"), [item], [])):
            return items, item
    return None


def is_new_list(node: ast.expr) -> bool:
    """Whether nothing else refers to its value, if that is a list."""
    match node:
        case ast.Call(ast.Name("list" | "sorted") | ast.Attribute(attr="copy")):
            return True
        case ast.Subscript(slice=ast.Slice()):
            return True
    return isinstance(node, ast.List | ast.ListComp | ast.BinOp)


def may_make_list(statement: ast.stmt) -> bool:
    """Whether it is an assignment that spells out a list, as `a = [0] * n` and `a = list(b)` do."""
    return isinstance(statement, ast.Assign | ast.AnnAssign) and any(
        isinstance(node, ast.List | ast.ListComp) or getattr(node, "id", "") in ("list", "sorted")
        for node in ast.walk(statement)
    )


def growing_lists(body: Body) -> list[dict[str, bool]]:
    """For each statement, the lists that it appends to, each with whether it reads it too.

    Only those count that were made in this block, and that no other name can refer to.
    """
    own: set[str] = set()
    found = []
    for statement in body:
        reads, others = _mentions(statement)
        own -= others
        lists = (pair[0] for pair in map(appended, own_nodes([statement])) if pair)
        names = (node.id for node in lists if isinstance(node, ast.Name))
        found.append({name: name in reads for name in names if name in own})
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                own |= {name for name, item in _assigned_pairs(target, value) if is_new_list(item)}
    return found


def _assigned_pairs(target: ast.expr, value: ast.expr) -> list[tuple[str, ast.expr]]:
    """Each name that an assignment plainly gives the value of one expression."""
    match target, value:
        case ast.Name(name), _:
            return [(name, value)]
        case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values):
            return [
                pair for both in zip(names, values, strict=True) for pair in _assigned_pairs(*both)
            ]
    return []


def _mentions(statement: ast.AST) -> tuple[set[str], set[str]]:
    """The names whose items or length are read, and those with other uses than that and appends."""
    reads, others, explained = set(), set(), set()
    for node in ast.walk(statement):  # a node comes before its children
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as listed, "append"), [_], [])):
                explained.add(listed)
            case ast.Subscript(_, ast.Slice()):
                pass
            case ast.Subscript(ast.Name() as listed, _, ast.Load()) | ast.Call(
                ast.Name("len"), [ast.Name() as listed]
            ):
                explained.add(listed)
                reads.add(listed.id)
            case ast.Name(name) if node not in explained:
                others.add(name)
    return reads, others


def is_fixed(item: ast.expr, target: ast.expr) -> bool:
    """Whether a comprehension makes a new and equal item each time, as with `[0.0] * n`."""
    calls = {ast.unparse(node.func) for node in ast.walk(item) if isinstance(node, ast.Call)}
    fresh = isinstance(item, ast.Constant | ast.BinOp | ast.ListComp)
    return fresh and calls <= {"len", "range", "float"} and not uses(item) & bound_names([target])
