import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ports.port import Declined
from ports.source.project import Project
from ports.source.regions import inner_regions, region_at, span_region, straight_run, wider_regions


def project_of(source):
    text = textwrap.dedent(source).lstrip("\n")
    return Project({"app.py": text}.get)


def lines(regions):
    return [(region.first_line, region.last_line) for region in regions]


def test_a_line_in_a_decorated_nested_function_gives_that_function():
    project = project_of("""
        class Grid:
            def step(self):
                @cache
                def inner(a, /, b, *rest, c, **more):
                    return a
    """)
    region = region_at(project, "app.py", 3)
    assert (region.function, region.first_line) == ("Grid.step.<locals>.inner", 4)
    assert region.inputs == ("a", "b", "rest", "c", "more")


def test_a_blank_line_has_no_region():
    with pytest.raises(Declined, match="no statement"):
        region_at(project_of("x = 1\n\ny = 2\n"), "app.py", 2)


@pytest.mark.parametrize(
    ("after", "outputs"),
    [
        ("pass", ()),
        ("print(x)", ("x",)),
        ("x = 0\nprint(x)", ()),
        ("for i in data: print(i)", ()),
        ("for i in data: pass\nprint(i)", ("i",)),
        ("print([x for x in data])", ()),
        ("def show(): return x", ("x",)),
        ("def show(x): return x", ()),
        ("print(globals())", ("i", "x")),
        ("try:\n  x = f()\nexcept E:\n  print(x)", ("x",)),
    ],
)
def test_a_loop_gives_out_only_what_may_be_read(after, outputs):
    project = project_of(f"import math\ndata = []\nfor i in data:\n    x = math.sin(i)\n{after}\n")
    region = region_at(project, "app.py", 4)
    assert (region.inputs, region.outputs) == (("data",), outputs)


def test_what_a_loop_may_leave_unchanged_flows_through_it():
    project = project_of("found = None\nfor i in range(9):\n    if f(i): found = i\nprint(found)\n")
    region = region_at(project, "app.py", 2)
    assert region.inputs == region.outputs == ("found",)


CALLERS = """
    def work(a): return a
    def main(a):
        for block in range(4):
            for step in range(9):
                a = work(a)
        rows = [work(k) for k in a]
        for k in a:
            if work(k): return k
        with Pool() as pool:
            results = pool.map(work, a)
        return results
"""


@pytest.mark.parametrize(
    ("line", "spans"), [(5, [(4, 5), (3, 5), (9, 10)]), (6, [(6, 6), (9, 10)]), (8, [(9, 10)])]
)
def test_wider_regions_are_the_callers_that_can_stand_alone(line, spans):
    project = project_of(CALLERS)
    assert (
        lines(wider_regions(project, region_at(project, "app.py", 1), [("app.py", line)])) == spans
    )


def test_inner_regions_are_the_loops_that_hold_the_time():
    project = project_of(CALLERS)
    main = region_at(project, "app.py", 2)
    assert lines(inner_regions(project, main, {5: 9.0, 6: 1.0})) == [(3, 5), (4, 5)]


NAMES = st.sampled_from("abcd")
SIMPLE = st.builds("{} {} {} + 1".format, NAMES, st.sampled_from(["=", "+="]), NAMES)


def indent(block):
    return textwrap.indent(block, "  ")


def compound(inner):
    block = st.lists(inner, min_size=1, max_size=3).map("\n".join).map(indent)
    return st.one_of(
        st.builds("if {} % 2:\n{}\nelse:\n{}".format, NAMES, block, block),
        st.builds("for {} in range({} % 3):\n{}".format, NAMES, NAMES, block),
        st.builds(
            "for _ in range(2):\n{}\n  if {} % 2: break\nelse:\n{}".format, block, NAMES, block
        ),
        st.builds(
            "try:\n{}\n  1 // ({} % 2)\n{}\nexcept Exception:\n{}".format,
            block,
            NAMES,
            block,
            block,
        ),
    )


STATEMENT = st.recursive(SIMPLE, compound, max_leaves=6)


@given(STATEMENT, STATEMENT, NAMES, st.tuples(*[st.integers(0, 5)] * 4))
def test_inputs_and_outputs_are_enough_to_lift_a_span_out(span, after, shown, start):
    source = project_of(f"a, b, c, d = {start}\n{span}\n{after}\nresult = {shown}\n")["app.py"]
    region = span_region(source, source.tree.body[1])
    whole = {}
    exec(source.text, whole)

    outside = dict(zip("abcd", start, strict=True))
    inside = {name: outside[name] for name in region.inputs}
    exec(span, inside)
    outside.update({name: inside[name] for name in region.outputs})
    exec(f"{after}\nresult = {shown}", outside)
    assert outside["result"] == whole["result"]


def test_array_statements_at_module_level_form_a_run():
    lines = ["import numpy as np", "x = np.load('x.npy')", "y = np.exp(x)", "y -= y.mean()"]
    lines += ["total = sum(y)", "print(total)", "z = y * 2"]
    project = project_of("\n".join(lines))
    runs = [straight_run(project, region_at(project, "app.py", line)) for line in (2, 4, 7)]
    assert [(run.first_line, run.last_line) for run in runs] == [(2, 2), (3, 5), (7, 7)]
    assert (runs[1].inputs, runs[1].outputs) == (("x",), ("total", "y"))
