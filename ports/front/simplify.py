"""Rewrites the user's code in fewer forms: no `return`, no comprehension, and few `continue`s."""

import ast
import copy
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ports.front import handlers, list_methods, nests, searches
from ports.front.growing_arrays import JoinAfterwards
from ports.front.snippets import Body, name, parsed
from ports.front.syntax import Loop, appended, shared_names
from ports.source.liveness import Names, in_scope, names_bound, names_read, parameters
from ports.source.project import SourceFile
from ports.source.regions import jumps_out

MADE_BY = {f"<{each}>": f"builtins.{each}" for each in ("set", "dict", "format")}  # never hidden
_IN_BINARY = re.compile(r"\{0?:(\d*b)\}")


def _returns(body: Iterable[ast.AST]) -> list[ast.Return]:
    return [node for node in in_scope(body) if isinstance(node, ast.Return)]


def without_returns(body: Body) -> tuple[Body, ast.expr | None]:
    """A function's statements with no `return` among them, and the expression for its result."""
    returns = _returns(body := handlers.without_handlers(body))
    if not returns or returns == [body[-1]]:
        return (body[:-1], returns[0].value) if returns else (body, None)
    if any(node.value for node in returns) and _may_run_off(body):
        body = [*body, ast.copy_location(ast.Return(), body[-1])]
        returns = _returns(body)
    values = [node.value for node in returns]
    counts = {len(value.elts) if isinstance(value, ast.Tuple) else 0 for value in values}
    # A loop's body that has become a function also sets the names of the function round it.
    taken = names_bound(*body)
    own = next(str(at) for at in itertools.count(1) if f"<returned {at}>" not in taken)
    result: ast.expr = _one_name(values) or name(f"<result {own}>", body[-1])
    if len(counts) == 1 and counts.pop():
        columns = zip(
            *(value.elts for value in values if isinstance(value, ast.Tuple)), strict=True
        )
        changing = names_bound(*returns) | shared_names(ast.Module(body, []))  # by a later item
        parts = [
            _one_name(each, changing) or name(f"<result {own} {at}>", body[-1])
            for at, each in enumerate(columns)
        ]
        result = ast.copy_location(ast.Tuple([*parts], ast.Load()), body[-1])
    kept, flag = result if any(values) else None, f"<returned {own}>"
    if isinstance(body[-1], ast.If) and any(each[0] != "<" for each in names_read(kept)):
        body = [*body, ast.copy_location(ast.Raise(), body[-1])]  # None is not that variable
    start = parsed("flag = False", body[0], flag=name(flag, body[0]))
    return start + _structured(body, kept, flag, False), kept


def _may_run_off(body: Body) -> bool:
    """A last `if` and `elif` that return are taken to cover all cases, or else it falls back."""
    match body[-1]:
        case ast.If(_, chosen, otherwise) if otherwise:
            is_last_case = isinstance(otherwise[0], ast.If) and not otherwise[0].orelse
            rest = otherwise[0].body if is_last_case and not otherwise[1:] else otherwise  # type: ignore[attr-defined]
            return _may_run_off(chosen) or _may_run_off(rest)
        case ast.While(ast.Constant(test), inside) if test:
            return jumps_out(*inside, kinds=ast.Break)
    return not _ends(body)


def _one_name(values: Sequence[ast.expr | None], but: Names = frozenset()) -> ast.Name | None:
    """A variable that every `return` gives still has that value when the function ends."""
    names = {v.id if isinstance(v, ast.Name) and v.id not in but else None for v in values}
    return (
        name(only, values[0]) if len(names) == 1 and (only := names.pop()) and values[0] else None
    )


def _structured(body: Body, result: ast.expr | None, returned: str, in_loop: bool) -> Body:
    """Each `return` assigns `result` and sets a flag, under which the rest is skipped."""
    for position, node in enumerate(body):
        if not _returns([node]):
            continue
        before, rest, flag = body[:position], body[position + 1 :], name(returned, node)
        if isinstance(node, ast.Return):
            return before + _leave(node, result, flag, in_loop)
        node = copy.copy(node)
        if isinstance(node, ast.If) and not in_loop and (_ends(node.body) or _ends(node.orelse)):
            node.body = _structured(node.body + rest, result, returned, False)
            node.orelse = _structured(node.orelse + rest, result, returned, False)
            return [*before, node]
        for field in ("body", "orelse"):
            inner = in_loop or (isinstance(node, Loop) and field == "body")
            if hasattr(node, field):
                setattr(node, field, _structured(getattr(node, field), result, returned, inner))
        rest = _structured(rest, result, returned, in_loop)
        if in_loop:
            stop = parsed("if flag: break", node, flag=flag) if isinstance(node, Loop) else []
            return [*before, node, *stop, *rest]
        (otherwise,) = parsed("if not flag: pass", node, flag=flag)
        otherwise.body = rest  # type: ignore[attr-defined]
        return [*before, node, otherwise]
    return body


def _leave(node: ast.Return, result: ast.expr | None, flag: ast.expr, in_loop: bool) -> Body:
    leave = parsed("flag = True" + "\nbreak" * in_loop, node, flag=flag)
    pairs = [(result, node.value or ast.copy_location(ast.Constant(None), node))]
    if isinstance(result, ast.Tuple) and isinstance(node.value, ast.Tuple):
        pairs = list(zip(result.elts, node.value.elts, strict=True))
    made_up = [(to, value) for to, value in pairs if isinstance(to, ast.Name) and to.id[0] == "<"]
    return [
        new for to, value in made_up for new in parsed("to = value", node, to=to, value=value)
    ] + leave


def _ends(body: Body) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise)


def _without_continues(body: Body) -> Body:
    """`if c: continue` before the rest of a loop's body, as `if not c:` around it."""
    for position, node in enumerate(body):
        if isinstance(node, ast.Continue):
            return body[:position]
        if isinstance(node, ast.If) and node.body and isinstance(node.body[-1], ast.Continue):
            branch = copy.copy(node)
            branch.body = _without_continues(node.body)
            branch.orelse = _without_continues(node.orelse + body[position + 1 :])
            return [*body[:position], branch]
    return body


def _with_memo(function: ast.FunctionDef) -> Body:
    own = {word: name(f"<{word} {function.lineno}>", function) for word in ("memo", "found")}
    given = [name(f"<given {each}>", function) for each in parameters(function)]
    key = ast.copy_location(ast.Tuple([*given], ast.Load()), function)

    class Noted(ast.NodeTransformer):
        def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
            return node

        def visit_Return(self, node: ast.Return) -> Body:
            value = node.value or ast.copy_location(ast.Constant(None), node)
            return parsed(
                "memo[key] = found = value\nreturn found", node, key=key, value=value, **own
            )

    last = [] if not _may_run_off(function.body) else [ast.copy_location(ast.Return(), function)]
    body = Noted().visit(ast.Module(function.body + last, [])).body
    pairs = zip(given, parameters(function), strict=True)
    first = [s for to, x in pairs for s in parsed("to = x", function, to=to, x=name(x, function))]
    function.body = (
        first + parsed("if key in memo: return memo[key]", function, key=key, **own) + body
    )
    function.decorator_list = []
    return [*parsed("memo = {}", function, **own), function]


class _Simplify(ast.NodeTransformer):
    def __init__(self, source: SourceFile) -> None:
        self.source = source

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef | Body:
        """It is simplified when it is called. A cache with no limit becomes a dict."""
        match node.decorator_list:
            case [
                ast.Call(cache, [ast.Constant(None)], [])
                | ast.Call(cache, [], [ast.keyword("maxsize", ast.Constant(None))])
            ]:
                is_cached = self.source.dotted_name(cache) == "functools.lru_cache"
            case [cache]:
                is_cached = self.source.dotted_name(cache) == "functools.cache"
            case _:
                is_cached = False
        is_plain = is_cached and not node.args.defaults and not self._shows_spelling(node)
        return _with_memo(node) if is_plain else node

    def _shows_spelling(self, cached: ast.FunctionDef) -> bool:
        """A cache has `f(1)` and `f(x=1)` under two keys, which a function with effects shows."""
        calls = (each for each in ast.walk(self.source.tree) if isinstance(each, ast.Call))
        own = (call for call in calls if getattr(call.func, "id", "") == cached.name)
        pure = cached.name, "min", "max", "abs", "sum", "len", "range", "float", "int"
        return len({tuple(each.arg for each in call.keywords) for call in own}) > 1 and any(
            isinstance(each, ast.Global | ast.Nonlocal)
            or (isinstance(each, ast.Attribute | ast.Subscript) and type(each.ctx) is not ast.Load)
            or (isinstance(each, ast.Call) and getattr(each.func, "id", "") not in pure)
            for each in in_scope(cached.body)
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """A private name, as Python spells it in the innermost class."""
        if node.attr.startswith("__") and not node.attr.endswith("__"):
            classes = (each for each in ast.walk(self.source.tree) if type(each) is ast.ClassDef)
            around = [c.name for c in classes if c.lineno <= node.lineno <= (c.end_lineno or 0)]
            if around and (owner := around[-1].lstrip("_")):
                node.attr = f"_{owner}{node.attr}"
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.If | Body:
        """If both sides end by appending to one list, that happens once, after them."""
        self.generic_visit(node)
        first, second = (appended(side[-1]) if side else None for side in (node.body, node.orelse))
        if not (first and second and isinstance(first[0], ast.Name)):
            return node
        if first[0].id != getattr(second[0], "id", None):
            return node
        item = name(f"<item {node.lineno}>", node)
        for side, (_, value) in ((node.body, first), (node.orelse, second)):
            side[-1:] = parsed("item = value", side[-1], item=item, value=value)
        return [node, *parsed("items.append(item)", node, items=first[0], item=item)]

    def visit_While(self, node: Loop) -> Loop:
        self.generic_visit(node)
        node.body = _without_continues(node.body)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(
                ast.Attribute(ast.Call(ast.Name("bin"), [number]), "count"), [ast.Constant("1")]
            ) if self.source.dotted_name(name("bin", node)) == "builtins.bin":
                (statement,) = parsed("int(number).bit_count()", node, number=number)
                return next(ast.iter_child_nodes(statement))
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "format"), [number], []) if (
                found := _IN_BINARY.fullmatch(text)
            ):
                return self._made("<format>", node, number, ast.Constant(found[1]))
            case ast.Call(ast.Name(called)):
                node.args = [self._as_memo(called, each) for each in node.args]
                for keyword in node.keywords:
                    keyword.value = self._as_memo(called, keyword.value)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        match node.values:
            case [ast.FormattedValue(number, -1, ast.JoinedStr([ast.Constant(str(end))]))] if (
                end.endswith("b")
            ):
                return self._made("<format>", node, number, ast.Constant(end))
        return self.generic_visit(node)

    def _as_memo(self, called: str, argument: Any) -> Any:
        """The `{}` of `ways(n, {})` has no name by which to learn that it needs a table."""
        if not isinstance(argument, ast.Dict) or argument.keys:
            return argument
        if any(
            f.name == called and called in names_read(*f.body) for _, f in self.source.functions
        ):
            return self._made("<dict>", argument, ast.Tuple([], ast.Load()))
        return argument

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(_, [ast.In() | ast.NotIn()], [ast.Set(items)]):
                node.comparators = [ast.copy_location(ast.Tuple(items, ast.Load()), node)]
        return self.generic_visit(node)

    def visit_Set(self, node: ast.Set) -> ast.AST:
        return self._made("<set>", node, ast.Tuple(node.elts, ast.Load()))

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        return self._made("<set>", node, ast.ListComp(node.elt, node.generators))

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        pair = ast.Tuple([node.key, node.value], ast.Load())
        return self._made("<dict>", node, ast.ListComp(pair, node.generators))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        if None in node.keys or all(isinstance(key, ast.Constant) for key in node.keys):
            return self.generic_visit(node)
        pairs = zip(filter(None, node.keys), node.values, strict=True)
        items: list[ast.expr] = [ast.Tuple([*pair], ast.Load()) for pair in pairs]
        return self._made("<dict>", node, ast.Tuple(items, ast.Load()))

    def _made(self, maker: str, node: ast.expr, *args: ast.expr) -> ast.AST:
        call = ast.copy_location(ast.Call(name(maker, node), [*args], []), node)
        return self.generic_visit(ast.fix_missing_locations(call))

    def visit_For(self, node: ast.For) -> Body:
        before = searches.without_none_tests(node, shared_names(self.source.tree))
        self.visit_While(node)
        breaks = any(isinstance(inner, ast.Break) for inner in in_scope(node.body))
        if breaks or node.orelse or names_read(node.iter) & names_bound(node):
            return [*before, node]
        return before + (nests.nest_for(self.source, node) or [node])


def simplified(
    source: SourceFile, body: Body, result: ast.expr | None
) -> tuple[Body, ast.expr | None]:
    simplify = _Simplify(source).visit
    body, result = copy.deepcopy((handlers.without_handlers(body), result))
    body = JoinAfterwards(source).visit(ast.Module(body, [])).body
    code = ast.Module([*body, ast.Expr(result or ast.Constant(None))], [])
    restate = list_methods.Restate(source, code).visit
    result = result and restate(result)
    return simplify(restate(ast.Module(body, []))).body, result and simplify(result)


def as_loop(
    source: ast.ListComp | ast.GeneratorExp, start: str, step: str, **parts: ast.expr
) -> tuple[Body, ast.expr]:
    """A comprehension as statements and a result. `step` folds `item` into `total`."""
    comprehension = copy.deepcopy(source)
    own = names_bound(*(clause.target for clause in comprehension.generators))
    _rename(comprehension, own, comprehension)
    total = name(f"<total {source.lineno} {source.col_offset}>", source)
    last = name(f"<last {source.lineno} {source.col_offset}>", source)
    body = parsed(step, source, total=total, last=last, item=comprehension.elt, **parts)
    for clause in reversed(comprehension.generators):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), source)]
        body = [ast.copy_location(ast.For(clause.target, clause.iter, body, []), source)]
    if "last" in step:  # all the items were infinite, or else there were none and it falls back
        body += parsed(f"if total == {start}: total = last", source, total=total, last=last)
    return parsed(f"total = {start}", source, total=total) + body, total


def _rename(node: ast.AST, own: Names, comprehension: ast.ListComp | ast.GeneratorExp) -> None:
    """Gives its `own` variables names that nothing else has. Its first iterable is outside it."""
    if isinstance(node, ast.Name) and node.id in own:
        word = node.id.strip("<>").split()[0]
        node.id = f"<{word} {comprehension.lineno} {comprehension.col_offset} 0>"
    for part in ast.iter_child_nodes(node):
        hidden = parameters(node) if isinstance(node, ast.Lambda) and part is node.body else ()
        if part is not comprehension.generators[0].iter:
            _rename(part, own.difference(hidden), comprehension)


def as_branch(choice: ast.IfExp) -> tuple[Body, ast.expr]:
    result = name(f"<choice {choice.lineno} {choice.col_offset}>", choice)
    parts = {"result": result, "test": choice.test, "one": choice.body, "two": choice.orelse}
    return parsed("if test:\n result = one\nelse:\n result = two", choice, **parts), result
