import ast
from pathlib import Path

import pytest

from ports.outline.comments import commented
from ports.source.project import SourceFile

TEXT = '''def f(x):
    """Doc

    string."""
    # first
    if x:  # why
        y = (1,  # inside

             2)  # type: tuple
    # other way
    elif x is None:
        y = "# no comment"

    try:
        pass
    except OSError:
        # rare
        raise
'''


def test_comments_stay_with_their_statements():
    source = SourceFile("f.py", TEXT)
    lines = [line.strip() for line in commented(source.tree.body[0], source).split("\n")]
    assert lines[4:] == [
        *("# first", "# why", "if x:", "# inside", "y = (1, 2)"),
        *("else:", "# other way", "if x is None:", "y = '# no comment'"),
        *("", "try:", "pass", "except OSError:", "# rare", "raise"),
    ]


@pytest.mark.parametrize("module", ["colorsys", "fractions", "heapq"])
def test_the_code_is_the_same(module):
    source = SourceFile(module, Path(__import__(module).__file__).read_text())
    assert ast.dump(ast.parse(commented(source.tree, source))) == ast.dump(source.tree)
