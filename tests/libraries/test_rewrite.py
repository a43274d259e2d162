"""Edits to the user's own text."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ports.libraries.rewrite import RegionText, Rewriter
from ports.port import Declined
from ports.source.project import SourceFile
from tests.support.porting import facts_for

EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "größe", "'é#'", "old(x)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["old({}, {})", "old({},  # é\n {})", "f({} + {})", "[{},\n\n{}]"]),
        inner,
        inner,
    ),
    max_leaves=8,
)


class Unwrapper(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        is_old = node.func.id == "old"
        return ast.Call(ast.Name("new", ast.Load()), node.args[:1], []) if is_old else node


@given(EXPRESSIONS)
def test_nested_edits_change_only_their_nodes_and_keep_every_line_number(expression):
    source = SourceFile("app.py", f"é = {expression}  # kept\nlast = 1\n")
    rewriter = Rewriter(source)
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Call) and node.func.id == "old":
            rewriter.replace(node, "new(", node.args[0], ")")
    lines = rewriter.lines(1, len(source.lines))
    assert len(lines) == len(source.lines) and lines[-2].endswith("# kept")
    expected = Unwrapper().visit(ast.parse(source.text))
    assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(expected)


@pytest.mark.parametrize(
    "source",
    [
        "def hot(x): return x + 1\n",
        "if True:\n\tdef hot(x):\n\t\tif x:\n\t\t\treturn '''a\n\t\tb'''\n",
        "def hot(hot):\n  # why\n  return (hot +\n1)\n",
    ],
    ids=["one line", "tabs and a long string", "a parameter of the same name"],
)
def test_the_regions_function_behaves_as_the_original(define, source):
    hot, namespace = define(source).hot, {}
    text = RegionText(*facts_for(hot, (1,)))
    exec(text.function(text.name), namespace)
    assert text.name not in text.arguments and namespace[text.name](1) == hot(1)


@pytest.mark.parametrize("line", ["global total", "yield x", "super().run(x)", "x.__hidden"])
def test_code_that_depends_on_where_it_stands_is_declined(define, line):
    with pytest.raises(Declined, match=r":2: .* its place in the program"):
        RegionText(*facts_for(define(f"def hot(x):\n    {line}\n").hot, (1,)))
