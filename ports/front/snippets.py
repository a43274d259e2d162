"""Makes the bits of Python that stand in for the user's."""

import ast
import builtins
import copy

Body = list[ast.stmt]
BUILT_IN = "is_built_in"  # marks a name that means Python's own, whatever the user has bound to it


def parsed(text: str, at: ast.AST, /, **parts: ast.expr) -> Body:
    """Statements on the line of `at`, with `parts` in the places that bear their names."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            part = copy.copy(parts.get(node.id, node))
            if isinstance(part, ast.Name):
                part.ctx = node.ctx
            return part

    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, at)
        if isinstance(node, ast.Call) and hasattr(builtins, getattr(node.func, "id", "")):
            vars(node.func)[BUILT_IN] = True
    return Fill().visit(tree).body


def name(text: str, at: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(text, ast.Load()), at)


def unless_rebound(word: str, at: ast.AST) -> Body:
    """For code that is restated because it calls that name, which has to be the built-in."""
    vars(own := name(word, at))[BUILT_IN] = True
    return parsed(f"assert {word} is own", at, own=own)
