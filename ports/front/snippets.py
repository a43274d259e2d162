"""Makes the bits of Python that stand in for the user's."""

import ast
import copy

Body = list[ast.stmt]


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
    return Fill().visit(tree).body


def name(text: str, at: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(text, ast.Load()), at)
