"""What NumPy shares and what it copies, where a later write shows the difference."""

import textwrap

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

AGREEING = {
    "a path that starts as its point": """
        point = x[0].copy()
        path = point
        for row in x:
            point += row
            path = np.vstack((path, point))
        return path""",
    "a path that outlives a return": """
        def walk():
            nonlocal path
            for row in x:
                path = np.append(path, row[0])
                if row[0] > 3:
                    return
        path = np.zeros(1)
        walk()
        return path""",
    "a conversion to the same type": """
        for _ in range(2):
            same, other = np.float64(x), np.float32(x)
            same += 1
            other += 1""",
    "a diagonal through flat": """
        for _ in range(2):
            before = x.flat[::4]
            x.flat[::4] += 1
            x[0] += before""",
    "a ravelled row, and a column that is used at once": """
        for i in range(2):
            row = x[i].ravel()
            row += x[:, i].ravel() + np.median(x[:, 0])""",
}
X = np.arange(9.0).reshape(3, 3)


def compiled(folder, body):
    source = f"import numpy as np\ndef work(x):{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    work = load_module(folder / "views.py", source).work
    return Compiled(folder, work, "cpu", (X.copy(),), bundled=False).interpret()


@pytest.mark.parametrize("body", AGREEING.values(), ids=AGREEING)
def test_it_agrees(tmp_path, body):
    assert compiled(tmp_path, body).agrees_on(X)


def test_a_path_falls_back_if_its_start_changes_under_another_name(tmp_path):
    body = """
        path = np.asarray(x[0])
        for i in range(3):
            path = np.vstack((path, x[i]))
            x[0] *= x[2, 2]
        return path"""
    port = compiled(tmp_path, body)
    assert port.agrees_on(np.eye(3))
    assert not port.agrees_on(X)


@pytest.mark.parametrize("view", ["x[:, 0]", "x[:, :1]", "x[0, ::-1]"])
def test_a_ravelled_view_with_gaps_is_not_written_through(tmp_path, view):
    body = f"""
        for _ in range(2):
            line = {view}.ravel()
            line += 1"""
    with pytest.raises(Declined, match="share memory"):
        compiled(tmp_path, body)
