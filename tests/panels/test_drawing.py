from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from panels.drawing import flame, gauges, source
from panels.drawing.charts import area
from panels.drawing.evidence import break_even, roofline_plot
from panels.drawing.output import output_lines
from panels.drawing.text import Part, one_line, stacked_bar
from ports.source.project import SourceFile
from tests.panels import records
from workbench.record.profile import Frame, GaugeReading, Profile, ThreadSamples, Window
from workbench.report.flame import call_tree


def plain(lines):
    return [line.plain for line in lines]


def tree_of(seconds_by_stack):
    frames = [Frame(name, "app.py", 1) for name in "abcd"]
    samples = ThreadSamples(1, "main", dict(enumerate(seconds_by_stack.values())))
    return call_tree(Profile(frames, list(seconds_by_stack), [Window(0, 1, (samples,))]))


stacks = st.lists(st.integers(0, 3), min_size=1, max_size=5).map(tuple)


@given(st.dictionaries(stacks, st.floats(0.01, 100), min_size=1), st.integers(1, 200))
def test_flame_blocks_lie_under_their_callers_and_never_overlap(seconds_by_stack, width):
    rows = flame.layout(tree_of(seconds_by_stack), (), width)
    blocks = {block.path: block for row in rows for block in row}
    for row in rows[1:]:
        reached = 0
        for block in row:
            caller = blocks[block.path[:-1]]
            assert max(reached, caller.left) <= block.left
            reached = block.left + block.width
            assert reached <= caller.left + caller.width


def test_recursion_is_counted_once():
    outer, inner = flame.functions(tree_of({(0, 1, 1, 1): 2.0, (0,): 1.0}))
    assert (outer.total_s, outer.self_s, inner.total_s, inner.self_s) == (3, 1, 2, 2)
    assert inner.callers == {outer.key: 2.0}


@given(st.lists(st.floats(0.001, 1000), min_size=1, max_size=6), st.integers(1, 200))
def test_a_stacked_bar_fills_its_width(amounts, width):
    assert stacked_bar([Part("", amount) for amount in amounts], width).cell_len == width


def test_a_missing_reading_does_not_look_like_zero():
    assert plain(area([None, 0, 100], 100, 1, "green")) == ["·▁█"]
    readings = [GaugeReading(time_s, host_cpu_percent=50.0) for time_s in (0, 19)]
    profile = Profile(gauges=readings, elapsed_s=20)
    assert gauges.columns_of(gauges.HOST_GAUGES[0], profile, 4) == [50, None, None, 50]


@pytest.mark.parametrize(
    ("tail", "lines"),
    [
        (b"", []),
        (b"a\r\nb\r\nc\r\n", ["b", "c"]),
        (b"\x1b[1;31mred\x1b[0m\x1b(B [bold]", ["red [bold]"]),
        (b"\x1b]52;c;aGk=\x07after", ["after"]),
        (b"1%\r2%\r3%\r", ["3%"]),
        (b"caf\xc3\xa9 \xff", ["café \ufffd"]),
    ],
)
def test_output_is_plain_lines(tail, lines):
    assert plain(output_lines(tail, 2)) == lines


@given(st.text())
def test_no_control_character_is_drawn(text):
    assert not any(ord(one) < 32 or 127 <= ord(one) < 160 for one in one_line(text))


@pytest.mark.parametrize("odd", ["", "\f", "\x0b", "\x1c", "\u2028"])
def test_heat_stays_on_its_line(odd):
    code = f"def f():\n\t'{odd}'\n\n\treturn 1\n"
    hotspot = replace(records.SMOOTH, line=1, last_line=4, line_s={4: 1.0})
    last = plain(source.heat(SourceFile("app.py", code), hotspot, 80))[-1]
    assert last.split() == ["100%", "████", "4", "return", "1"]


def test_a_long_line_in_a_diff_is_folded_and_not_cut():
    line = "x = " + "1234567890" * 8
    drawn = plain(source.split_diff(f"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\r\n+{line}\r\n", 80))
    assert "".join(row.partition("│ ")[2][2:].rstrip() for row in drawn) == line


def test_the_plots_put_each_point_in_its_place():
    measurement = records.KEPT.measurement
    sweep = plain(break_even(records.KEPT.judgement, measurement.sweep, 60))
    assert sweep[2].startswith("      15 s") and sweep[2].endswith("o")
    assert sweep[-4].startswith("     10 ms │o")
    roof = plain(roofline_plot(measurement, 60))
    assert roof[0].startswith("   30 TF/s") and roof[-4].startswith("  200 GF/s │●")
    assert roofline_plot(replace(measurement, peak_gb_per_s=None), 60) == []


@pytest.mark.parametrize(
    ("own", "other_processes", "figure", "others"),
    [(0, 3, "max 0 B", "░ others 9 GB"), (8e9, 0, "max 9 GB", ""), (None, None, "-", "░ all 9 GB")],
)
def test_gpu_memory_is_the_programs_only_where_that_is_known(own, other_processes, figure, others):
    device = replace(
        records.device(0), used_bytes=9e9, own_used_bytes=own, other_processes=other_processes
    )
    profile = Profile(gauges=[GaugeReading(0, (device,))], elapsed_s=1)
    plot = gauges.Plot(gauges.device_gauges(device.uuid)[1], profile, 10)
    assert (plot.figure, plot.others.plain) == (figure, others)
