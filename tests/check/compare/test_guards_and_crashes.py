"""Generated ports meet inputs that they were not made for. A port that dies costs one check."""

import pytest

from tests.support.comparing import assert_verdict, captured, each_of, right, untold, wrong
from workbench.check.comparison import sides

LOOKUP = """
    def work(out, x, table, code):
        for i in range(1, len(x)):
            out[i] = x[i - 1] + table[code[i]]
    for size in (256, 512):
        work(np.zeros(size), rng.normal(size=size), rng.normal(size=10), rng.integers(0, 10, size))
"""
PORT = """
    def work(out, x, table, code):
        {first}
        if {guard}:
            raise Fallback("guard")
        out[1:{end}] = ({x}[:-1] + table.take(code[1:], mode="wrap"))[:{end} - 1]
"""
OVERLAP, RANGE = "np.may_share_memory(out, x)", "code.max() >= len(table)"
GUARDS = f"{OVERLAP} or {RANGE}"


def port(guard=GUARDS, first="pass", end="len(x)", x="x"):
    return PORT.format(guard=guard, first=first, end=end, x=x)


PAIRS = [
    right("guarded", LOOKUP, port(), quick=True),
    wrong("no_overlap_guard", LOOKUP, port(guard=RANGE), "passed twice", quick=True),
    wrong("no_range_guard", LOOKUP, port(guard=OVERLAP), "out of range"),
    wrong("no_dtype_guard", LOOKUP, port(first="out = out.view('f8')"), "another dtype"),
    wrong("whole_blocks_only", LOOKUP, port(end="len(x) // 64 * 64"), "another size"),
    right(
        "some_calls_handed_back", LOOKUP, port(guard=f"{GUARDS} or len(x) > 300"), "call 2: guard"
    ),
    untold("every_call_handed_back", LOOKUP, port(guard="True"), "every call", quick=True),
    wrong("changes_before_handing_back", LOOKUP, port(first="out[1] = 7"), "changed out"),
    wrong(
        "segfault", LOOKUP, port(first="__import__('ctypes').string_at(0)"), "SIGSEGV", quick=True
    ),
    wrong("exits", LOOKUP, port(first="__import__('os')._exit(5)"), "status 5"),
    wrong("out_of_memory", LOOKUP, port(first="np.ones(1 << 50)"), "MemoryError"),
    wrong("raises", LOOKUP, port(first="1 / 0"), "ZeroDivisionError"),
    untold("missing_library", LOOKUP, port(first="import no_such_library"), "no_such_library"),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory, generated=True)


@pytest.mark.slow
def test_a_port_that_hangs_is_ended(tmp_path_factory, monkeypatch):
    program = captured(LOOKUP, tmp_path_factory)
    monkeypatch.setitem(sides.COMPILING_S, "user", 0.0)
    found = program.compare("__import__('time').sleep(600)")
    assert (found.correct, found.crashed) == (False, True)
    assert "no answer within" in found.summary
