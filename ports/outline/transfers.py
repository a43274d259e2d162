"""Say before each host statement of a GPU port what it uses, so that only that is brought back.

The text alone tells what a statement does with each operand: it moves a reference, reads, or may
change it. What the operands are is left to `ports.runtime.reach`, as the port runs.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from ports import ops
from ports.ops.row import Access
from ports.outline.scopes import Block
from ports.source import liveness
from ports.source.project import SourceFile

Role = Literal["moves", "reads", "changes"]

# Beside the op table's, these change none of their arguments, but for a file that they write to.
_ONLY_READING = frozenset({
    "numpy.save", "numpy.savetxt", "numpy.savez", "numpy.savez_compressed", "numpy.allclose",
    "numpy.array_equal", "numpy.array", "builtins.print", "builtins.format", "builtins.repr",
    "builtins.str", "builtins.float", "builtins.int", "builtins.range", "builtins.round",
    "builtins.min", "builtins.max", "builtins.isinstance",
})  # fmt: skip
_READING_METHODS = frozenset({
    "write", "format", "info", "debug", "warning", "set_description", "set_postfix", "tofile",
    "tolist", "tobytes", "item", "writerow",
})  # fmt: skip
_HARMLESS_KEYWORDS = frozenset({"axis", "dtype", "keepdims", "ord", "ddof"})
_STEPPING = frozenset({
    "builtins.enumerate", "builtins.zip", "builtins.reversed", "tqdm.tqdm", "tqdm.auto.tqdm",
})  # fmt: skip
_SCOPES = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.NamedExpr
_UNFOLLOWED = ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef | ast.Match
_TRUE = ast.Constant(True)
_IN_INDEX = ast.BinOp | ast.UnaryOp | ast.Slice | ast.Tuple


class Transfers:
    """For the statements of one file. `port` is what host code calls its `DeviceHostCode`."""

    def __init__(self, source: SourceFile, port: str) -> None:
        self.source, self.port = source, port
        self._rebound = _bound_in(list(ast.walk(source.tree)))
        # Of each line of host code: the operands that it reads or changes, or None for any.
        self.operands: dict[int, list[str] | None] = {}

    def library_name(self, node: ast.expr) -> str:
        is_rebound = liveness.names_read(node) & self._rebound
        return "" if is_rebound else self.source.dotted_name(node) or ""

    def before_loop(self, loop: ast.stmt) -> Block:
        """One guard for all its rounds, which have no island or helper in them."""
        return self._statement(loop, _Operands(self).of_everything([loop]))

    def guarded(self, node: Any) -> Block:
        """`node` is a copy, and so is its header. Its blocks are guarded already."""
        uses = _Operands(self)
        match node:
            case ast.If():
                first, node.test = self._test(node.test)
                return [*self._statement(node, first), node]
            case ast.While():
                first, test = self._test(node.test)
                node.test = self._before(first, test, node.lineno)
                return [node]
            case ast.For():
                self._for(node, uses)
            case ast.With(items):
                header = [ast.With(items, [ast.Pass()])]
                plain = len(items) == 1 and isinstance(items[0].optional_vars, ast.Name | None)
                uses.add(items[0].context_expr, "moves") if plain else uses.of_everything(header)
                for item in items:
                    item.context_expr = self._call("managed", item.context_expr)
            case ast.Assign(targets, value):
                node.value = self._assigned(node, targets, value, uses)
            case ast.AnnAssign(target, _, ast.expr() as value):
                node.value = self._assigned(node, [target], value, uses)
            case ast.AugAssign(target, _, value):
                uses.add(target, "changes").add(value, "reads")
                if isinstance(target, ast.Attribute) and uses.is_path(target):
                    uses.assign(target, None)
            case ast.Expr(ast.Call(ast.Attribute(attr="append") as method, [item], [])) if (
                uses.is_path(method) and not isinstance(item, ast.Starred)
            ):
                uses.add(method, "moves").add(item, "moves")
            case ast.Expr(value) | ast.Return(ast.expr() as value):
                uses.add(value, "moves")
            case ast.Assert() | ast.Raise():
                for part in ast.iter_child_nodes(node):
                    uses.add(part, "reads")
            case ast.Delete(targets):
                uses.anything = not all(isinstance(target, ast.Name) for target in targets)
            case ast.FunctionDef(args=args, decorator_list=decorators):
                parts = (part for each in (args, node.returns) if each for part in ast.walk(each))
                uses.anything = bool(decorators) or any(isinstance(p, ast.Call) for p in parts)
            case ast.Try() | ast.Return() | ast.AnnAssign() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                uses.anything = not isinstance(node, ast.Pass | ast.Break | ast.Continue)
        if not uses.listed["sets"] and uses.ends_with_helper(getattr(node, "value", None)):
            uses.helpers = []
        if uses.binds_names:
            bare = {"body": [ast.Pass()], "orelse": []} if hasattr(node, "body") else {}
            uses = _Operands(self).of_everything([type(node)(**vars(node) | bare)])
        return [*self._statement(node, uses), node]

    def stepping(self, loop: ast.For) -> ast.Call | None:
        """The `port.each(...)` that a guarded loop runs over, if it needed one."""
        is_ours = ast.unparse(loop.iter).startswith(f"{self.port}.each(")
        return loop.iter if is_ours and isinstance(loop.iter, ast.Call) else None

    def _test(self, test: ast.expr) -> tuple["_Operands", ast.expr]:
        """In `step % 100 == 0 and u.max() > 9`, the array travels only every 100 steps."""
        parts = list(test.values) if isinstance(test, ast.BoolOp) else [test]
        costly = (at for at, part in enumerate(parts) if _has(part, ast.Call | ast.Subscript))
        count = max(1, next(costly, len(parts)))
        first = self._read(ast.Tuple(parts[:count], ast.Load()))
        if isinstance(test, ast.BoolOp):
            test.values[count:] = (
                self._before(self._read(part), part, test.lineno) for part in parts[count:]
            )
        return first, test

    def _read(self, node: ast.expr) -> "_Operands":
        uses = _Operands(self).add(node, "reads")
        return _Operands(self).of_everything([ast.Expr(node)]) if uses.binds_names else uses

    def _for(self, node: ast.For, uses: "_Operands") -> None:
        uses.stepped(node.iter)
        if _has(node.target, ast.Attribute | ast.Subscript):  # its stores may run any code
            node.iter = self._call("each", node.iter, ast.Constant("anything"))
        elif not isinstance(node.target, ast.Name):
            node.iter = self._call("each", node.iter, _nesting(node.target))
        elif self.library_name(getattr(node.iter, "func", node.target)) != "builtins.range":
            node.iter = self._call("each", node.iter)

    def _assigned(
        self, node: ast.stmt, targets: Sequence[ast.expr], value: ast.expr, uses: "_Operands"
    ) -> ast.expr:
        leaves = [leaf for target in targets for leaf in _leaves(target)]
        spelled = [ast.unparse(leaf) for leaf in leaves]
        in_turn = any(other.startswith(f"{one}.") for one in spelled for other in spelled)
        uses.binds_names = bool(leaves[1:]) and (in_turn or any("[" in each for each in spelled))
        match targets, value:
            case [ast.Tuple(names)], ast.Tuple(items) if (
                names == leaves
                and len(names) == len(items)
                and not _has(ast.Tuple([*names, *items]), ast.Starred)
            ):
                for name, item in zip(names, items, strict=True):
                    uses.assign(name, item)
            case [ast.Name() | ast.Attribute() | ast.Subscript() as target], _:
                uses.assign(target, value)
            case _:
                uses.add(value, "moves")
                for leaf in leaves:
                    uses.assign(leaf, None)
                if leaves != targets:
                    return self._call("unpacked", value, _nesting(*targets))
        return value

    def _statement(self, node: ast.stmt, uses: "_Operands") -> Block:
        guard = self._guard(uses, node.lineno)
        return [ast.Expr(guard)] if guard else []

    def _before(self, uses: "_Operands", test: ast.expr, line: int) -> ast.expr:
        guard = self._guard(uses, line)
        return ast.BoolOp(ast.And(), [guard, test]) if guard else test

    def _guard(self, uses: "_Operands", line: int) -> ast.expr | None:
        lists = {role: items for role, items in uses.listed.items() if items}
        if (noted := self.operands.setdefault(line, [])) is not None:
            noted += [*lists.get("reads", ()), *lists.get("changes", ()), *uses.stored_in]
        needs_result = any(role != "moves" for _, role in uses.helpers)
        if not (lists or uses.anything or needs_result):
            return None
        for lookup, role in uses.helpers:
            lookup.keywords = [
                ast.keyword("then", ast.Constant("anything" if uses.anything else role))
            ]
        if uses.anything:
            self.operands[line] = None
            return self._call("uses_anything")
        options: dict[str, ast.expr] = {
            role: ast.parse(f"lambda: ({', '.join(items)},)", mode="eval").body
            for role, items in lists.items()
        }
        return self._call("uses", **options, **({"calls_helper": _TRUE} if uses.helpers else {}))

    def _call(self, method: str, *args: ast.expr, **options: ast.expr) -> ast.expr:
        function = ast.Attribute(ast.Name(self.port, ast.Load()), method, ast.Load())
        return ast.Call(function, list(args), [ast.keyword(*item) for item in options.items()])


class _Operands:
    """Of one statement, as the source of a path from a variable to each."""

    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers
        self.listed: dict[str, dict[str, None]] = {
            role: {} for role in ("reads", "changes", "moves", "sets")
        }
        self.helpers: list[tuple[ast.Call, Role]] = []  # each lookup, and its result's role
        self.stored_in: list[str] = []  # the targets among "sets" that may be parts of arrays
        self.anything = False
        self.binds_names = False  # on the way, so a path may not lead where it does beforehand

    def is_path(self, node: ast.AST) -> bool:
        match node:
            case ast.Attribute(owner):
                return self.is_path(owner)
            case ast.Subscript(owner, index):
                return self.is_path(owner) and self._is_index(index)
        return isinstance(node, ast.Name)

    def _is_index(self, node: ast.AST) -> bool:
        if not isinstance(node, _IN_INDEX):
            return isinstance(node, ast.Constant) or self.is_path(node)
        parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        return all(map(self._is_index, parts))

    def add(self, node: ast.AST, role: Role) -> "_Operands":
        """A result may be a view of its operands, so they may be changed if it may."""
        consumed: Role = "changes" if role == "changes" else "reads"
        match node:
            case ast.Name() if role == "moves":
                pass
            case ast.expr() if self.is_path(node):
                self.listed[role][ast.unparse(node)] = None
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self.add(item, role)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self.add(key or value, consumed).add(value, role)
            case ast.IfExp(test, chosen, otherwise):
                self.add(test, "reads").add(chosen, role).add(otherwise, role)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                self.add(left, "moves").add(right, "moves")
            case ast.Call():
                self._call(node, role, consumed)
            case _:
                self.binds_names |= isinstance(node, _SCOPES)
                for part in ast.iter_child_nodes(node):
                    self.add(part, "reads" if isinstance(node, ast.JoinedStr) else consumed)
        return self

    def _call(self, node: ast.Call, role: Role, consumed: Role) -> None:
        arguments: list[ast.AST] = [*node.args, *node.keywords]
        if lookup := self._lookup(node):
            self.helpers.append((lookup, role))
            callee = [each for each in lookup.args if not ast.unparse(each).startswith("super().")]
            for part in (*callee, *arguments):
                self.add(
                    part.value if isinstance(part, ast.keyword) and part.arg else part, "moves"
                )
        elif self._transfers.library_name(node.func) == "builtins.len" and len(arguments) == 1:
            self._protocol(node.func, arguments[0], "__len__")
        else:
            for part in (node.func, *arguments):
                self.add(part, consumed if self._only_reads(node) else "changes")

    def ends_with_helper(self, value: ast.expr | None) -> bool:
        """Whether a call to one is the last thing evaluated, and its result is only moved."""
        return value is not None and self.helpers == [(self._lookup(value), "moves")]

    def _lookup(self, node: ast.AST) -> ast.Call | None:
        """The `port.outlined(f)` of a call to a helper's copy."""
        match node:
            case ast.Call(ast.Call(ast.Attribute(ast.Name(owner), "outlined")) as lookup):
                return lookup if owner == self._transfers.port else None
        return None

    def _protocol(self, function: ast.expr, operand: ast.AST, method: str) -> None:
        self.add(function, "reads")
        if isinstance(operand, ast.expr) and self.is_path(operand):
            self.add(ast.Attribute(operand, method, ast.Load()), "moves")
        else:
            self.stepped(operand, "reads")

    def _only_reads(self, call: ast.Call) -> bool:
        """A second array may be an `out`, and an option may allow it to overwrite the first."""
        name, method = self._transfers.library_name(call.func), getattr(call.func, "attr", "")
        if name in _ONLY_READING or method in _READING_METHODS:
            return True
        row = ops.find(name) if name else ops.array_method(method)
        is_plain = len(call.args) <= bool(name) and not _has(ast.Tuple(call.args), ast.Starred)
        is_plain = is_plain and "random" not in name  # which shuffles
        is_plain = is_plain and {keyword.arg for keyword in call.keywords} <= _HARMLESS_KEYWORDS
        return is_plain and row is not None and row.access not in (Access.WRITES, Access.CALLS_BACK)

    def stepped(self, node: ast.AST, role: Role = "moves") -> None:
        """What a loop runs over. `DeviceHostCode.each` sees to its items."""
        match node:
            case ast.Call(ast.Attribute(attr="items" | "keys" | "values") as method, [], []) if (
                role == "moves" and self.is_path(method)
            ):
                self.add(method, "moves")
            case ast.Call(function, args, keywords) if (
                role == "moves" and self._transfers.library_name(function) in _STEPPING
            ):
                for argument in args:
                    self._protocol(function, argument, "__iter__")
                for part in (function, *keywords):
                    self.add(part, "reads")
            case _:
                self.add(node, role)

    def assign(self, target: ast.expr, value: ast.expr | None) -> None:
        """A list or an object takes the reference, and an array takes the values."""
        is_item = isinstance(target, ast.Subscript)
        if isinstance(target, ast.Subscript) and not self._is_index(target.slice):
            self.add(target.slice, "reads")
            target = ast.Subscript(target.value, ast.Constant(...), ast.Load())
        passed = (
            [value] if value and is_item and self.is_path(target) and self.is_path(value) else []
        )
        if value and not passed:
            self.add(value, "reads" if is_item else "moves")
        if isinstance(target, ast.Name):
            return
        if self.is_path(target):
            self.stored_in += [ast.unparse(target)] * is_item
            self.listed["sets"][f"({', '.join(map(ast.unparse, [target, *passed]))},)"] = None
        else:
            self.anything |= not is_item
            self.add(target, "changes")

    def of_everything(self, statements: Sequence[ast.stmt]) -> "_Operands":
        """All that the code can get hold of comes from these, whatever it binds on the way."""
        nodes = [node for statement in statements for node in ast.walk(statement)]
        self.helpers = [(lookup, "changes") for node in nodes if (lookup := self._lookup(node))]
        self.anything = bool(self.helpers) or any(isinstance(n, _UNFOLLOWED) for n in nodes)
        bound = _bound_in(nodes)
        live = liveness.live_before(statements) - {self._transfers.port}
        role = "changes" if any(map(self._may_write, nodes)) else "reads"
        for statement in statements:
            for root, path in _dotted_paths(statement):
                if root in live:
                    self.listed[role][root if root in bound else path] = None
        return self

    def _may_write(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return not self._only_reads(node)
        is_stored = not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return isinstance(node, ast.AugAssign) or (is_stored and hasattr(node, "value"))


def _bound_in(nodes: Sequence[ast.AST]) -> set[str]:
    """In any scope, and other than by an import."""
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return bound | {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}


def _dotted_paths(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The longest chains of attributes, each after its variable."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name):
        yield root.id, ast.unparse(node)
    else:
        for part in ast.iter_child_nodes(root):
            yield from _dotted_paths(part)


def _leaves(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _leaves(item)
    else:
        yield from _leaves(target.value) if isinstance(target, ast.Starred) else [target]


def _nesting(*targets: ast.expr) -> ast.expr:
    inner = (item for target in targets for item in getattr(target, "elts", ()))
    return ast.Constant(
        "nested" if any(_has(item, ast.Tuple | ast.List) for item in inner) else "flat"
    )


def _has(node: ast.AST, kinds: Any) -> bool:
    return any(isinstance(part, kinds) for part in ast.walk(node))
