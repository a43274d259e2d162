"""The IR as text for people: the same program always gives the same text, and nothing reads it."""

import ast
from collections.abc import Callable, Iterator

from ports import ir
from ports.ir import walk
from ports.ir.names import Names
from ports.ir.program import Program

_ARITHMETIC: dict[str, ast.operator] = {
    "add": ast.Add(), "subtract": ast.Sub(), "multiply": ast.Mult(), "divide": ast.Div(),
    "floor_divide": ast.FloorDiv(), "remainder": ast.Mod(), "bitwise_and": ast.BitAnd(),
    "bitwise_or": ast.BitOr(), "bitwise_xor": ast.BitXor(), "left_shift": ast.LShift(),
    "right_shift": ast.RShift(),
}  # fmt: skip
_COMPARISONS: dict[str, ast.cmpop] = {
    "less": ast.Lt(), "less_equal": ast.LtE(), "greater": ast.Gt(), "greater_equal": ast.GtE(),
    "equal": ast.Eq(), "not_equal": ast.NotEq(),
}  # fmt: skip


def dump(item: Program | ir.Block | ir.Statement | ir.Expr) -> str:
    if isinstance(item, Program):
        return "\n".join(_program(item))
    if isinstance(item, ir.Expr):
        return ast.unparse(_tree(item, str))
    return "\n".join(_block(item if isinstance(item, tuple) else (item,), ""))


def source_like(expr: ir.Expr, names: Names) -> str:
    """An expression for a note to the user: in their names, without casts and checks."""

    def plain(part: ir.Expr) -> ir.Expr:
        match part:
            case ir.Op("cast" | "checked_index" | "checked_int" | "in_range" | "non_zero", args):
                return args[0]
            case ir.Op(name, args, dtype):
                name = {"quotient": "floor_divide", "modulo": "remainder"}.get(name, name)
                return ir.Op(name.removeprefix("checked_").removeprefix("wrapping_"), args, dtype)
        return part

    return ast.unparse(_tree(walk.rewrite(expr, plain), names.spoken))


def _program(program: Program) -> Iterator[str]:
    for item in program.inputs:
        held = _declaration(item.holder) if item.holder else f"_: {item.facts.type_name}"
        yield f"input {held} from {item.path}"
    yield from _block(program.prologue + program.body, "")
    for path, value in program.attributes.items():
        yield f"output {path} = {dump(value)}"
    yield f"return {dump(program.result)}"


def _declaration(item: ir.Var | ir.Buffer) -> str:
    shape = f"[{_listed(item.shape)}]" if isinstance(item, ir.Buffer) else ""
    return f"{item.name}: {item.dtype}{shape}"


def _listed(exprs: ir.Index) -> str:
    return ", ".join(map(dump, exprs))


def _block(block: ir.Block, indent: str) -> Iterator[str]:
    for statement in block:
        yield indent + _header(statement)
        for position, inner in enumerate(walk.blocks(statement)):
            yield from [f"{indent}else:"] * bool(position and inner)
            yield from _block(inner, f"{indent}    ")


def _header(statement: ir.Statement) -> str:
    match statement:
        case ir.Let(var, value):
            return f"let {_declaration(var)} = {dump(value)}"
        case ir.Assign(var, value):
            return f"{var.name} = {dump(value)}"
        case ir.Store(buffer, index, value):
            return f"{dump(ir.Load(buffer, index))} = {dump(value)}"
        case ir.Atomic(op, buffer, index, value):
            return f"atomic {op} {dump(ir.Load(buffer, index))}, {dump(value)}"
        case ir.Alloc(buffer, fill):
            home = f" in each {buffer.home}" * (buffer.home != "device")
            return f"alloc {_declaration(buffer)}{home}{f' = {dump(fill)}' if fill else ''}"
        case ir.For(var, start, stop):
            flags = ("parallel", "by_blocks", "unrolled", "implicit", "tiling")
            kind = "".join(f"{flag} " for flag in flags if getattr(statement, flag))
            ends = (start, stop) if statement.step == ir.ONE else (start, stop, statement.step)
            carried = "".join(f", {item.op} {item.var.name}" for item in statement.carried)
            note = f": {statement.note}" if statement.note else ""
            line = statement.origin.line
            return f"{kind}for {var.name} in range({_listed(ends)}){carried}:  # line {line}{note}"
        case ir.While(condition) | ir.If(condition):
            return f"{type(statement).__name__.lower()} {dump(condition)}:"
        case ir.Require(condition, reason):
            return f"require {dump(condition)}  # else {reason}"
        case ir.Host(targets, value):
            return (
                f"host {', '.join(map(_declaration, targets))}{' = ' * bool(targets)}{dump(value)}"
            )
        case ir.Choice(buffer):
            return f"choose for {buffer.name}:"
        case ir.Evaluate(value):
            return dump(value)
        case ir.Kernel(name, _, outputs, width):
            sets = f", sets {_listed(outputs)}" if outputs else ""
            return f"kernel {name}, width {dump(width)}{sets}:"
    return type(statement).__name__.lower()


def _tree(root: ir.Expr, named: Callable[[str], str]) -> ast.expr:
    """As a Python expression, so that `ast` places the brackets."""

    def call(name: str, *args: object) -> ast.expr:
        return ast.Call(ast.Name(name), [tree(arg) for arg in args], [])

    def tree(item: object) -> ast.expr:
        match item:
            case ir.Const(value, ir.INT | ir.FLOAT | ir.BOOL | ir.COMPLEX) | ir.Object(value):
                return tree(value)
            case ir.Const(value, dtype):
                return call(dtype, value)
            case ir.Var(name) | ir.Whole(ir.Buffer(name)):
                return ast.Name(named(name))
            case ir.Load(buffer, index):
                return tree(ir.Subscript(ir.Whole(buffer), index))
            case ir.Op(name, (left, right)) if name in _ARITHMETIC:
                return ast.BinOp(tree(left), _ARITHMETIC[name], tree(right))
            case ir.Op(name, (left, right)) if name in _COMPARISONS:
                return ast.Compare(tree(left), [_COMPARISONS[name]], [tree(right)])
            case ir.Op("and" | "or" as name, args):
                return ast.BoolOp(ast.And() if name == "and" else ast.Or(), [*map(tree, args)])
            case ir.Op("negative" | "logical_not" as name, (operand,)):
                return ast.UnaryOp(ast.USub() if name == "negative" else ast.Not(), tree(operand))
            case ir.Op("select", (test, chosen, otherwise)):
                return ast.IfExp(tree(test), tree(chosen), tree(otherwise))
            case ir.Op(name, args, dtype):
                return call(dtype if name == "cast" else name, *args)
            case ir.Reduce(op, indices, extents, body):
                ranges = zip(map(tree, indices), (call("range", n) for n in extents), strict=True)
                loops = [ast.comprehension(index, extent, [], 0) for index, extent in ranges]
                return ast.Call(ast.Name(f"reduce_{op}"), [ast.ListComp(tree(body), loops)], [])
            case ir.Subscript(array, picks):
                return ast.Subscript(tree(array), tree(picks[0] if len(picks) == 1 else picks))
            case ir.Span(start, stop):
                return ast.Slice(*(tree(end) if end else None for end in (start, stop)))
            case ir.Symbol(module, name):
                return ast.Name(f"{module}.{name}" if name else module)
            case ir.Call(module, name, args, keywords):
                return call(f"{module}.{name}", *args, *keywords)
            case ir.Pack(items, "tuple"):
                return tree(items)
            case ir.HostExpr():
                return call(type(item).__name__, *vars(item).values())
            case tuple():
                return ast.Tuple([*map(tree, item)])
        return ast.Name(repr(item))

    return tree(root)
