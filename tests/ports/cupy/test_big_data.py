"""Work that splits goes through a small GPU in slabs, or over a Dask cluster."""

import textwrap

import numpy as np
import pytest

from ports.libraries.kernel import generate_for_dask
from ports.port import Declined
from tests.support import cupy_stand_in
from tests.support.cupy_ports import Ported, program, room_for
from tests.support.device_stand_in import streaming_any_size

HEADER = """
import numpy as np, scipy.special
TABLE = np.linspace(0, 1, 9)
def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)
def work(a, b, code, w):
"""
# Bodies of `work`: two matrices and a vector of integers with many rows, and a small square matrix.
SPLITS = {
    "map": "return np.where(a > b, np.sqrt(a), b) * w[0] + TABLE[code][:, None], code + 1",
    "along rows": "return unit(a) @ w, np.fft.rfft(b, axis=1).real.max(1), a.shape[1]",
    "library": "return np.interp(a, TABLE, TABLE**2), scipy.special.digamma(b + 1)",
    "in place": "a *= b; a[a > 0.5] = 0; b[:] = 1; return a",
    "rounds": "z = np.zeros((len(a), 8))\nfor k in range(3):\n    z = z * a + k\nreturn z",
    "stencil": "return a[2:] - 2 * a[1:-1] + a[:-2], np.diff(b, axis=0)",
    "stencil in place": """
        b[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:]
        b[0] = b[1]
        b[-1, :] = 0
        a[1:-1] += b[2:] - b[:-2]
    """,
    "reductions": """
        return (
            float(np.sqrt((a * b).mean())),
            a.max(axis=0),
            (code > 3).sum(),
            a.T @ b,
            (b < 0).any(),
        )
    """,
    "histogram": "return np.histogram(a + b, bins=TABLE)[0], np.histogram(a, 4, (0, 1))[0]",
    "spread": "return (a - a.mean(axis=0)) / a.std(axis=0), b.var(), len(a) * b",
    "totals steer": "if a.max() > 0.5: a *= 2\nreturn np.histogram(a, 4)[0], np.sort(b, axis=1)",
    "three passes": "a -= a.mean(axis=0); scale = np.abs(a).max(); return a / scale, scale",
}  # fmt: skip
DOES_NOT_SPLIT = [
    "return np.cumsum(a, axis=0)",
    "return np.sort(code)",
    "return a * 2 + a[0]",
    "return a[::2] * 2",
    "return a[:100] * 2",
    "return a[code] * 2",
    "return (a * 2).T",
    "return a @ a.T",
    "return a * 2, len(a)",
    "return a[a > 0.5] * 2",
    "return a.sum(1) * code[:, None]",
    "return (a[1:] - a[:-1]).sum()",
    "return a + np.random.rand()",
    "a[0] = a[-1] * 2",
    "a[-1] = b[0]; return a * 2",
    "w += a.sum()",
    "print(w); return a * 2",
    "c = a * 2; return c, c",
    "for _ in range(3): a[1:] += a[:-1]",
    "for _ in range(3): a = a / a.sum()\nreturn a",
]


def arguments(rows):
    rng = np.random.default_rng(0)
    return *rng.random((2, rows, 8)), rng.integers(0, 9, rows), rng.random((8, 8))


def work_with(folder, body):
    return program(folder, HEADER + textwrap.indent(textwrap.dedent(body), "    ") + "\n").work


@pytest.fixture
def streams_any_size(monkeypatch, device):
    streaming_any_size(monkeypatch, on_stand_in=device == "stand-in")


@pytest.mark.parametrize("case", SPLITS)
def test_it_agrees_whole_and_in_a_quarter_of_the_room(case, tmp_path, device, streams_any_size):
    given = arguments(4001 if "stencil" in case else 1001)  # for the halo
    ported = Ported(work_with(tmp_path, SPLITS[case]), given)
    ported.agrees_on(*given)
    with room_for(given[0].nbytes // 4):
        ported.agrees_on(*given)
    assert ported.switch.parts == ["in_slabs"]


def test_a_late_failure_changes_nothing(tmp_path, device, streams_any_size):
    a, b, code, w = arguments(1001)
    ported = Ported(work_with(tmp_path, "a += TABLE[code][:, None]"), (a, b, code, w))
    code[-1], before = 9, a.copy()
    with room_for(a.nbytes // 4), pytest.raises(IndexError):
        ported(a, b, code, w)
    assert np.array_equal(a, before)


def test_overlapping_arguments_are_not_streamed(tmp_path, device, streams_any_size):
    a, b, code, w = arguments(1001)
    ported = Ported(work_with(tmp_path, "b[1:] = a[:-1] * 2"), (a, b, code, w))
    with room_for(a.nbytes // 4):
        ported.agrees_on(a, a, code, w, on_gpu=False)
    assert "shares memory" in ported.switch.reasons[0]


def test_work_that_neither_fits_nor_splits_falls_back(tmp_path, device, streams_any_size):
    given = arguments(1001)
    ported = Ported(work_with(tmp_path, DOES_NOT_SPLIT[0]), given)
    with room_for(given[0].nbytes // 4):
        ported.agrees_on(*given, on_gpu=False)
    assert "of memory" in ported.switch.reasons[0]


@pytest.mark.parametrize("body", DOES_NOT_SPLIT)
def test_dask_declines_what_does_not_split(body, tmp_path):
    with pytest.raises(Declined, match=r"shared among GPUs|no counterpart|one GPU thread"):
        Ported(work_with(tmp_path, body), arguments(50), generator=generate_for_dask)


def test_a_cluster_of_worker_processes_agrees(tmp_path, device, streams_any_size):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", local_directory=tmp_path, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        dask.config.set({"scheduler-address": cluster.scheduler_address}),
    ):
        if device == "stand-in":
            client.run(cupy_stand_in.install_for_good)
        for case in ("map", "stencil in place", "three passes"):
            given = arguments(1001)
            work = work_with(tmp_path, SPLITS[case])
            ported = Ported(work, given, generator=generate_for_dask)
            ported.agrees_on(*given)
            ported.module._cluster_client().close()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(executed) == 2 and all(executed.values())
