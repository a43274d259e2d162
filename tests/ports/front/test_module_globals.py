"""Globals that helpers assign, and lists of the caller's that grow while they are read."""

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module, scope_of

COUNTED = """
import numpy as np
calls, field = 0, np.ones(3)

def counted(x):
    global calls
    calls += 1
    return x * calls

def level():
    return field.sum() + calls

def work(x):
    total = calls + counted(1) + calls
    for value in x:
        field[0] += counted(value)
        total += 1 / int(level() - 100)
    return total
"""


def _outcome(module, function, names, x):
    module.calls, module.field = 5, np.ones(3)
    scope = scope_of(module.work, x)
    return function(*map(scope.get, names)), module.calls, module.field.tolist()


def test_helpers_share_a_global_with_each_other_and_the_region(tmp_path):
    module, x = load_module(tmp_path / "counted.py", COUNTED), np.arange(4.0)
    port = Compiled(tmp_path, module.work, "cpu", (x,)).interpret()
    entry = getattr(port.module, port.port.entry), port.port.arguments
    assert _outcome(module, *entry, x) == _outcome(module, module.work, ["x"], x)
    with pytest.raises(port.module.Fallback):
        _outcome(module, *entry, np.array([90 / 7]))
    assert (module.calls, module.field.tolist()) == (5, [1, 1, 1])


GROWING = """
def work(xs, ys, n):
    for i in range(n):
        xs.append(xs[-1] + xs[-2] / 2)
        ys.append(ys[i] + xs[-1])
"""


def test_a_list_that_grows_is_read_too(tmp_path):
    work = load_module(tmp_path / "growing.py", GROWING).work
    port = Compiled(tmp_path, work, "cpu", ([1.0, 2.0], [0.5], 3)).interpret()
    assert "from_list(xs[-2:]" in port.port.body
    assert port.agrees_on([9.0, 1.0, 2.0], [0.5, 4.0], 6) and port.agrees_on([1.0, 2.0], [0.5], 0)
    assert not port.agrees_on([1.0], [0.5], 2)
    assert not port.agrees_on(both := [1.0, 2.0], both, 3)


def test_a_growing_list_that_a_helper_reads_is_declined_on_a_gpu(tmp_path):
    source = GROWING.replace("xs, ys", "ys").replace("ys[i] +", "last() +")
    source += "xs = [1.0, 2.0]\ndef last(): return xs[-1]\n"
    with pytest.raises(Declined, match="`xs` is appended to"):
        Compiled(tmp_path, load_module(tmp_path / "read.py", source).work, "cuda", ([0.5], 3))
