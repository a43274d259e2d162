"""A port runs only while the code that it was made from is unchanged.

The ports here answer "ported", so that what is printed shows which code ran.
"""

import ast
import glob
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ports.source.digests import digest
from ports.source.regions import inner_regions
from tests.support.applying import changes, edit, output, patched_project

PORT = "def port(*_): return 'ported'"
FILES = {
    "deep.py": """
        from math import exp
        import math as maths
        from random import Random
        SOURCE = Random(1)
        def d9(x): return exp(x) + maths.sqrt(abs(x))
        def d3(x): return d9(x)
        def d2(x): return d3(x)
        def d1(x, by=2, *, mode="a"): return d2(x) * by
    """,
    "lib.py": '''
        import collections
        import functools
        import deep
        SCALE = 0.5
        Pair = collections.namedtuple("Pair", "low high")
        square = lambda v: v * v

        def unused(v):
            return v + 1

        @functools.cache
        def cached(v):
            return v + 7

        def half(v):
            return v / 2

        def scaled_by(inner):
            def scaled(v):
                return inner(v) * 3
            return scaled

        def third(v):
            return v / 3

        class Base:
            def force(self, r):
                return r ** self.power

        class Model(Base):
            power = 2
            def __init__(self):
                self.made = 1
            def __len__(self):
                return 4
            @property
            def mass(self):
                return 10
            @staticmethod
            def unit():
                return 1.5
            def report(self):
                return "report"

        class Part:
            __slots__ = ("size",)
            def __add__(self, other):
                return Part()
            def area(self):
                return six()

        def six():
            return 6

        def work(model, parts, pair, f, table):
            """Doc."""
            total = deep.d1(SCALE) + model.force(2) + model.mass + model.unit() + len(model)
            total += sum(part.area() for part in parts) + pair.low + square(2) + cached(1)
            return f"{total + f(1) + table['g'](1):.3f}"
    ''',
    "app.py": """
        import lib
        def call(**other):
            given = dict(model=lib.Model(), parts=[lib.Part(), lib.Part()], pair=lib.Pair(1, 2))
            given |= dict(f=lib.half, table={"g": lib.scaled_by(lib.third)})
            return lib.work(**given | other)
        if __name__ == "__main__":
            print(call())
    """,
}


def assert_stale(project):
    printed, said = output(project)
    assert printed and "ported" not in printed
    assert said.count("\n") == 1 and "`gpubench ports --refresh`" in said


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = patched_project(tmp_path_factory.mktemp("made"), FILES, ("def work", "lib.py", PORT))
    assert "whole files" not in (project / "fast_ports/__init__.py").read_text()
    return project


@pytest.fixture
def project(made, tmp_path):
    return shutil.copytree(made, tmp_path / "a clone")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("lib.py", "square(2)", "square(3)"),
        ("lib.py", ":.3f", ":.4f"),
        ("lib.py", '"""Doc."""', "f = third"),
        ("lib.py", "v / 2", "v / 4"),
        ("lib.py", "v / 2", "v / 2.0"),
        ("lib.py", "v / 3", "v / 5"),
        ("lib.py", "inner(v) * 3", "inner(v) * 4"),
        ("lib.py", "v * v", "v + v + 1"),
        ("lib.py", "v + 7", "v + 8"),
        ("lib.py", "@functools.cache\n", ""),
        ("lib.py", "r ** self.power", "r * self.power + 1"),
        ("lib.py", "return 10", "return 11"),
        ("lib.py", "return 1.5", "return 2.5"),
        ("lib.py", "return 4", "return 5"),
        ("lib.py", "return 6", "return 7"),
        ("lib.py", "SCALE = 0.5", "SCALE = 0.5\ndef sum(values): return 0"),
        ("lib.py", "class Part:", "def square(v): return 0\nclass Part:"),
        ("deep.py", "import exp", "import cos as exp"),
        ("deep.py", "import math as", "import cmath as"),
        ("deep.py", "exp(x) +", "exp(x) -"),
        ("deep.py", "by=2", "by=3"),
        ("deep.py", 'mode="a"', 'mode="b"'),
        ("deep.py", "def d2", "import functools\n@functools.cache\ndef d2"),
    ],
)
def test_an_edit_makes_the_port_stale(project, file, old, new):
    edit(project, file, old, new)
    assert_stale(project)
    assert changes(project) != [None]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"low high"', '"high low"'),
        ("    power = 2\n", "    power = property(lambda self: 3)\n"),
        ("    power = 2\n", "    power = 2\n    def __getattr__(self, name): return 0\n"),
        ("    power = 2\n", "    power = 2\n    def force(self, r): return 0\n"),
    ],
)
def test_an_edit_to_the_shape_of_a_class_makes_it_stale(project, old, new):
    edit(project, "lib.py", old, new)
    assert_stale(project)


def test_deleting_what_the_port_reads_does_not_break_the_program(project):
    edit(project, "lib.py", "SCALE = 0.5\n", "")
    edit(project, "lib.py", "(SCALE)", "(0.5)")
    assert_stale(project)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"""Doc."""', '"""Other words."""  # and a comment'),
        ("    return v / 2", '    """Half."""\n    return (\n        v/2\n    )'),
        ("import collections", "\n\n# moved down\nimport collections"),
        ("    ", "\t"),
        ("\n", "\r\n"),
        ("SCALE = 0.5", "SCALE = 0.75"),
        ("power = 2", "power = 3"),
        ("v + 1", "v + 2"),
        ('return "report"', 'return "\\d"'),
        ("self.made = 1", "self.made = 2\n    def __repr__(self): return 'a model'"),
    ],
)
def test_other_edits_do_not(project, old, new):
    edit(project, "lib.py", old, new)
    printed, said = output(project, "-W", "always", "app.py")
    assert (
        printed == "ported" and said.count("Warning: ") == new.count("\\d") and "stale" not in said
    )
    assert changes(project) == [None]


def test_a_formatter_changes_nothing(project):
    subprocess.run(
        [sys.executable, "-m", "ruff", "format", "-q", "--line-length=40", project], check=True
    )
    assert output(project) == ("ported", "")
    assert changes(project) == [None]


def other_pythons():
    found = glob.glob(os.path.expanduser("~/.pyenv/versions/3.1?.*/bin/python"))
    return [path for path in sorted(found) if f"/3.{sys.version_info.minor}." not in path]


@pytest.mark.parametrize("python", other_pythons(), ids=lambda path: path.split("/")[-3])
def test_nor_does_another_version_of_python(project, made_of_spans, python):
    assert output(made_of_spans, python=python) == ("ported ported", "")
    assert output(project, python=python) == ("ported", "")
    edit(project, "deep.py", "exp(x) +", "exp(x) -")
    assert output(project, python=python)[0] != "ported"


AT_RUN_TIME = """
    import functools, math, types, warnings
    from unittest import mock
    import numpy as np
    import app, deep, lib

    def shown(name, context=None, **other):
        assert app.call() == "ported", name
        with context or mock.patch("os.sep", "/"):
            print(name) if app.call(**other) == "ported" else None

    class Model(lib.Model):
        def force(self, r): return 0
    class Part(lib.Part):
        def area(self): return 0
    overridden = lib.Model()
    overridden.force = lambda r: 0
    rebound = {}
    exec("def d3(x): return 0", rebound)
    class Raising(warnings.catch_warnings):
        def __init__(self, action, category):
            super().__init__()
            self.rule = action, category
        def __enter__(self):
            super().__enter__()
            warnings.simplefilter(*self.rule)

    shown("wrapper", f=functools.wraps(lib.half)(lambda v: 0))
    shown("other callback", f=lib.third)
    shown("library callback", f=math.sin)
    shown("other closure", table={"g": lib.scaled_by(lib.half)})
    shown("namesake", model=Model())
    shown("override", model=overridden)
    shown("the last of many", parts=[*[lib.Part()] * 500, Part()])
    shown("rebound", mock.patch("deep.d3", rebound["d3"]))
    shown("method", mock.patch("lib.Base.force", lambda self, r: 0))
    shown("renamed", f=types.FunctionType(lib.third.__code__, {}, "half"))
    shown("import", mock.patch("deep.exp", math.cos))
    shown("library", mock.patch("math.sqrt", math.cos))
    shown("mock", mock.patch("math.sqrt", return_value=1))
    shown("builtin", mock.patch("builtins.abs", lambda x: x))
    shown("errors", Raising("error", Warning))
    shown("float errors", Raising("error", RuntimeWarning))
    for action in ("raise", "call", "log", "print"):
        shown(action, np.errstate(over=action))
    shown("ignored", Raising("ignore", Warning))
    shown("other errors", Raising("error", ResourceWarning))
    shown("more parts", parts=[lib.Part()] * 500)
    deep.d1.__defaults__ = (3,)
    assert app.call() != "ported"
"""


def test_code_is_known_by_what_it_is(project):
    ported, _ = output(project, "-c", textwrap.dedent(AT_RUN_TIME))
    assert ported.split("\n") == ["ignored", "other errors", "more parts"]
    assert output(project, "-W", "error", "app.py")[0] != "ported"


def test_a_call_with_another_callback_is_no_cause_for_a_message(project):
    printed, said = output(project, "-c", "import app; print(app.call(f=lambda v: 0))")
    assert printed != "ported" and not said


def test_what_counts_is_the_code_that_is_running(project):
    rewriting = (
        "import app, pathlib; p = pathlib.Path('lib.py'); p.write_text(p.read_text().replace({}))\n"
    )
    assert (
        output(project, "-c", rewriting.format("'v / 2', 'v / 4'") + "print(app.call())")[0]
        == "ported"
    )
    assert (
        output(project, "-c", rewriting.format("'v / 4', 'v / 2'") + "print(app.call())")[0]
        != "ported"
    )
    reloading = "app.call(); import importlib; importlib.reload(app.lib); print(app.call())"
    assert output(project, "-c", rewriting.format("'v / 2', 'v / 4'") + reloading)[0] != "ported"


SPANS = """
    def step(k):
        return k + 1
    def work(n):
        total = 0
        for k in range(n):
            last = step(k)
            total += last
        return total
    count = 0
    for turn in range(3):
        count += step(turn)
    print(work(4), count)
"""


def loop_in(run, region):
    return inner_regions(run.project(), region, {region.first_line + 3: 1.0})[0]


@pytest.fixture(scope="module")
def made_of_spans(tmp_path_factory):
    body = "def port(*_): return ('ported',)"
    ports = [("def work", "app.py", body, loop_in), ("count +=", "app.py", body)]
    return patched_project(tmp_path_factory.mktemp("spans"), {"app.py": SPANS}, *ports)


@pytest.mark.parametrize(
    ("old", "new", "printed"),
    [
        ("total = 0", "total = 1  # before the loop", "ported ported"),
        ("print(", "for turn in range(2): count += str(turn)\nprint(", "ported ported01"),
        ("total += last", "total -= last", "-10 ported"),
        ("total += last", "total += last\n        total *= 2", "20 ported"),
        ("return total", "return last", "4 ported"),
        ("total = 0", "total, step = 0, abs", "6 ported"),
        ("range(3)", "range(2)", "ported 3"),
        ("count)", "turn)", "ported 2"),
        ("k + 1", "k + 2", "14 9"),
    ],
)
def test_loops_in_functions_and_at_the_top(made_of_spans, tmp_path, old, new, printed):
    project = shutil.copytree(made_of_spans, tmp_path / "clone")
    (project / "app.py").write_text(new.join((project / "app.py").read_text().rsplit(old, 1)))
    result, said = output(project)
    assert result == printed
    stale = 2 - printed.count("ported")
    assert said.count("\n") == stale == len([*filter(None, changes(project))])


@pytest.mark.slow
def test_a_port_inside_a_helper_is_no_change(tmp_path):
    source = """
        from numba import njit
        @njit
        def compiled(k): return k
        def helper(k): return k
        def work(k): return compiled(k) - len([helper(k)])
        print(work(1), helper(1), compiled(1))
    """
    ports = [(f"def {name}", "app.py", PORT) for name in ("work", "helper", "compiled")]
    project = patched_project(tmp_path, {"app.py": source}, *ports)
    assert output(project) == ("ported ported ported", "")
    edit(project, "app.py", "def compiled(k): return k", "def compiled(k): return -k")
    assert output(project)[0] == "-2 ported -1"


@pytest.mark.parametrize(
    "source",
    [
        "import functools\ndef twice(f):\n    return functools.wraps(f)(lambda: f() * 2)\n"
        "@twice\ndef helper(): return 1\ndef work(): return helper()",
        "class A:\n    def get(self): return 1 * 2\n"
        "class B(A):\n    def get(self): return super().get()\ndef work(b=B()): return b.get()",
        "class A:\n    def get(self): return 1 * 2\ndef work(get=A().get): return get()",
        "import functools\ndef helper(k): return k * 2\n"
        "def work(f=functools.partial(helper, 1)): return f()",
        "def inner(): return 1 * 2\ndef helper(f=inner): return f()\ndef work(): return helper()",
        "def work():\n    from other import helper\n    return helper()",
        "class A:\n    def get(self): return 1 * 2\ndef work(s={A()}): return [a.get() for a in s]",
        "import string\nclass A(string.Formatter):\n    def get_value(self, *_): return 1 * 2\n"
        "def work(a=A()): return a.format('{}')",
    ],
)
@pytest.mark.slow
def test_code_that_the_facts_do_not_lead_to_is_guarded_too(tmp_path, source):
    files = {
        "app.py": f"N = 1\n{source}\nprint(work())\n",
        "other.py": "def helper(): return 1 * 2",
    }
    project = patched_project(tmp_path, files, ("def work", "app.py", PORT), mode="user")
    edit(project, "app.py", "N = 1", "N = 2")
    assert output(project) == ("ported", "")
    edit(project, "app.py" if "* 2" in source else "other.py", "* 2", "* 3")
    assert_stale(project)


@pytest.mark.slow
def test_workers_that_are_sent_the_code_use_the_port_and_only_one_says_it_is_stale(tmp_path):
    source = """
        from joblib import Parallel, delayed
        def helper(k): return k + 1
        def work(k): return helper(k)
        work(0)
        print(*Parallel(2)(delayed(work)(k) for k in range(3)))
    """
    project = patched_project(tmp_path, {"app.py": source}, ("def work", "app.py", PORT))
    assert output(project) == ("ported ported ported", "")
    edit(project, "app.py", "k + 1", "k + 2")
    printed, said = output(project)
    assert (printed, said.count("\n")) == ("2 3 4", 1)


def test_a_variable_that_a_loop_does_not_hand_back_keeps_no_older_value(made_of_spans):
    code = "import runpy; print('turn' in runpy.run_path('app.py', {'turn': 7}))"
    assert output(made_of_spans, "-c", code)[0] == "ported ported\nFalse"


def test_the_order_of_unlike_objects_counts(tmp_path):
    source = """
        class Up:
            def of(self, x): return x + 1
        class Twice:
            def of(self, x): return x * 2
        def work(steps): return steps[1].of(steps[0].of(1))
        print(work([Up(), Twice()]))
    """
    project = patched_project(tmp_path, {"app.py": source}, ("def work", "app.py", PORT))
    assert output(project)[0] == "ported"
    edit(project, "app.py", "[Up(), Twice()]", "[Twice(), Up()]")
    assert output(project)[0] == "3"


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "1", "1.0", "True", "'1'", "b'1'", "None", "-0.0", "0.0", "()"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} + {})", "({} - {})", "[{}, {}]", "f({}, k={})", "f({}, {})", "{{{}: {}}}"]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None)
@given(EXPRESSIONS, EXPRESSIONS)
def test_digests_agree_exactly_where_the_code_does(one, other):
    spaced = "# note\n'Doc.'\nx = (\n{})".format(other.replace(", ", " ,  # note\n"))
    assert (digest(ast.parse(f"x = {one}")) == digest(ast.parse(spaced))) == (one == other)
    assert digest(ast.parse(f"x = {other}")) == digest(ast.parse(spaced))
