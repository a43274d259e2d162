"""Code that CuPy cannot run stays with Python, and the rest of the region still goes to the GPU."""

import textwrap
from fractions import Fraction

import numpy as np
import pytest

from ports.libraries.arrays import generate
from ports.port import Declined
from tests.support.cupy_ports import Ported, program
from tests.support.porting import facts_for

HEADER = """\
import functools, io, logging
import numpy as np
from multiprocessing.pool import ThreadPool
from scipy import optimize, spatial
@functools.cache
def cached(n): return np.ones(n)
def noisy(row): return row.sum() + np.random.rand()
def bump(row): row += 1
class Box:
    def __init__(self, a): self.a = a
    def __len__(self): return int(self.a[0, 1])
    def __format__(self, form): return str(self.a)
    def __radd__(self, other): return self.a.sum() + other
def work(a, i):
    a = a * 2 + i
"""
ON_THE_HOST = [
    "return np.argsort(i % 2), (a > 0).argsort()",
    "file = io.BytesIO(); np.save(file, a); return file.getvalue()",
    "logging.getLogger('quiet').debug('%s', a); return a.tolist(), a.tobytes()",
    "np.random.shuffle(a); np.random.default_rng(0).shuffle(a); return a + 1",
    "np.put(a, i, 0); a.put(i, 5); return a + np.take(a, i + 20, mode='clip')",
    "np.mod(a, 1, out=a, where=a > 0); return a",
    "np.add(a, 1.5, out=(b := i * a.astype(int)), casting='unsafe'); return b",
    "return a.T.ravel(order='K'), np.ma.masked_less(a, 1).sum(), a.astype(object).tolist()",
    "return np.apply_along_axis(noisy, 0, a), optimize.brentq(lambda x: x - a[0, 0], -9, 9)",
    "return spatial.cKDTree(a).query(a + 0.1), a * cached(3)",
    "with ThreadPool(1) as pool: pool.map(bump, a); return pool.map(noisy, a), a",
    "a[1:], a[:-1] = a[:-1], a[1:]; return a",
    "box = Box(a); a += 1; return not box, f'{box}', 1 + box, box in [box], a == None",
    "s = np.array(2.0); s += a.sum(); np.nan_to_num(a, False); return s, a * s, '%s' % a",
]  # fmt: skip


@pytest.mark.parametrize("body", ON_THE_HOST)
def test_it_agrees_all_the_same(body, tmp_path, device):
    work = program(tmp_path, HEADER + textwrap.indent(body, "    ") + "\n").work
    ported = Ported(work, given := (np.eye(3), np.arange(3)))
    ported.agrees_on(*given, on_gpu=False)
    assert ported.switch.has_run


@pytest.mark.parametrize(
    "argument",
    [np.ma.masked_less(np.arange(3.0), 1), np.array([Fraction(1, 3)]), np.ones(3, np.longdouble)],
)
def test_data_that_a_gpu_array_cannot_stand_for_stays_with_numpy(argument, tmp_path, device):
    ported = Ported(program(tmp_path, "def work(x):\n    return repr(x * 2)\n").work, (np.ones(2),))
    ported.agrees_on(argument, on_gpu=False)
    assert not ported.switch.has_run


@pytest.mark.parametrize(
    ("body", "argument", "reason"),
    [
        ("return eval('a')", np.eye(2), "eval"),
        ("yield a", np.eye(2), "generator"),
        ("return a * 2", 2.0, "no work on whole arrays"),
        ("for x in range(2):\n  for y in range(2):\n    a[x, y] += 1", np.eye(2), "one at a time"),
    ],
)
def test_it_declines_with_a_reason(body, argument, reason, tmp_path):
    work = program(tmp_path, f"def work(a):\n{textwrap.indent(body, '    ')}\n").work
    with pytest.raises(Declined, match=reason):
        generate(*facts_for(work, (argument,)))
