"""Each part of a statement is evaluated once, in Python's order, whatever a later one changes."""

import textwrap

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
class Agent:
    def __init__(self, wealth):
        self.wealth = wealth

    def gain(self, amount):
        self.wealth += amount

def work(agents, rows, table, totals, at):
    def change(n):
        {}
        return n
    for n in range(1, 6):
        {}
"""
UPDATES = {
    "agents[change(n) + at[0]].wealth += n": "at[0] += 1",
    "agents[0].wealth += change(n)": "agents[0], agents[n] = agents[n], agents[0]",
    "totals[at[0]] += change(n)": "at[0] = n",
    "rows[0][0] += change(n)": "rows[0], rows[1] = rows[1], rows[0]; rows[0].append(n)",
    "table[0][1] += change(n)": "table[n] = table[0]; table[0] = {1: n}",
    "agents[0].gain(change(n))": "agents[0], agents[n] = agents[n], agents[0]",
    "agents[change(n)].wealth = agents[0].wealth": "agents[0].wealth += n",
    "totals[0] += totals[at[0] : change(n) + 3].size": "at[0] = n",
    "totals[1] += any(change(k) > n for k in range(9))": "totals[0] += 1",
    "totals[1] += all(change(k) < n for k in range(9))": "rows[0].append(n)",
}


def port_of(tmp_path, change, statement):
    module = load_module(tmp_path / "program.py", PROGRAM.format(change, statement))
    agents = [*map(module.Agent, range(15))]
    given = agents, [[1], [2, 3]], {0: {1: 2}}, np.zeros(9), np.array([0])
    return Compiled(tmp_path, module.work, "cpu", given).interpret(), given


@pytest.mark.parametrize("update", UPDATES)
def test_an_update_goes_where_python_puts_it(tmp_path, update):
    port, given = port_of(tmp_path, UPDATES[update], update)
    assert port.agrees_on(*given)


@pytest.mark.parametrize("change", ["pass", "seen[n + 50] = 1"])
def test_a_view_that_a_helper_holds_is_never_out_of_date(tmp_path, change):
    body = f"""\
        def work(numbers):
            def count(keys):
                {change}
                return len(keys)
            seen, total = {{}}, 0
            for n in numbers:
                seen[n] = 1
                total += count(seen.keys())
            return total"""
    module = load_module(tmp_path / "program.py", textwrap.dedent(body))
    port = Compiled(tmp_path, module.work, "cpu", ([3, 1, 4],)).interpret()
    assert port.agrees_on([3, 1, 4, 1]) == (change == "pass")
