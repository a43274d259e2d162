"""A loop over `np.ndindex`, `product` or their like, as the nested loops that it stands for."""

import ast

from ports.front import syntax
from ports.front.snippets import Body, name, parsed
from ports.source.project import SourceFile


def nest_for(source: SourceFile, loop: ast.For) -> Body | None:
    if not (isinstance(loop.iter, ast.Call) and isinstance(loop.target, ast.Tuple)):
        return None
    parts: dict[str, ast.expr] = {f"arg{at}": arg for at, arg in enumerate(loop.iter.args)}
    place = f"{loop.iter.lineno} {loop.iter.col_offset}"  # a comprehension has several on a line
    counters = [
        name(f"<{syntax.label(target)} {place} {at} 1>", loop)
        for at, target in enumerate(loop.target.elts)
    ]
    parts |= {f"target{at}": counter for at, counter in enumerate(counters)}
    for word in ("first", "second", *(f"items{at}" for at in range(len(loop.iter.args)))):
        parts[word] = name(f"<{word} {place}>", loop)
    lines = _lines(source.dotted_name(loop.iter.func), loop.iter, loop.target.elts)
    if lines is None:
        return None
    text, depth = "", 0
    for line in (*lines, "pass"):
        text += " " * depth + line + "\n"
        depth += line.endswith(":")
    nest = parsed(text, loop, **parts)
    *_, innermost = (node for node in ast.walk(nest[-1]) if isinstance(node, ast.For))
    innermost.body.pop()
    for target, item in zip(loop.target.elts, counters, strict=True):  # which the body may assign
        innermost.body += parsed("target = item", loop, target=target, item=item)
    innermost.body += loop.body
    return nest


def _lines(function: str | None, call: ast.Call, targets: list[ast.expr]) -> list[str] | None:
    """Each line that ends in a colon holds all those after it."""
    count, keywords = len(targets), {keyword.arg: keyword.value for keyword in call.keywords}
    match function, call.args, keywords.pop("repeat", ast.Constant(1)), len(keywords):
        case "numpy.ndindex", [ast.Attribute(attr="shape")], _, 0:
            return [f"for target{at} in range(arg0[{at}]):" for at in range(count)]
        case "numpy.ndindex", args, _, 0 if len(args) == count:
            held = [f"items{at} = range(arg{at})" for at in range(count)]
            return held + [f"for target{at} in items{at}:" for at in range(count)]
        case "numpy.ndenumerate", [ast.Name()], _, 0 if (
            len(getattr(targets[0], "elts", ())) == count == 2
        ):
            loops = [
                "for first in range(arg0.shape[0]):",
                "for second in range(arg0.shape[1]):",
            ]
            return [*loops, "target0, target1 = (first, second), arg0[first, second]"]
        case "itertools.product", args, ast.Constant(int(times)), 0 if len(args) * times == count:
            makers = ("" if _is_range(arg) else "list" for arg in args)
            held = [f"items{at} = {maker}(arg{at})" for at, maker in enumerate(makers)]
            return held + [f"for target{at} in items{at % len(args)}:" for at in range(count)]
        case "itertools.combinations", [items, ast.Constant(2)], _, 0 if count == 2:
            if _is_range(items) and len(getattr(items, "args", ())) == 1:
                return [
                    "items0 = arg0",
                    "for target0 in items0:",
                    "for target1 in range(target0 + 1, len(items0)):",
                ]
            loops = [
                "for first in range(len(items0)):",
                "for second in range(first + 1, len(items0)):",
            ]
            return [
                "items0 = list(arg0)",
                *loops,
                "target0, target1 = items0[first], items0[second]",
            ]
    return None


def _is_range(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "range"
