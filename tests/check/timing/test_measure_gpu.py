import shutil

import pytest

from ports.bundle import standalone
from tests.support.timing import captured_job, port_of
from workbench.check.inspect_tools import inspect_port
from workbench.check.timing import measure
from workbench.check.verdict import judge
from workbench.record.comparison import Comparison

pytestmark = pytest.mark.gpu

SIZE = 4_000_000
PROGRAM = f"""
    import numpy as np

    def work(x):
        return np.sin(x) * 2

    work(np.linspace(0, 1, {SIZE}))
"""
SPIN = '''
import cupy as cp
spin = cp.RawKernel("""extern "C" __global__ void spin() {
    for (long long start = clock64(); clock64() - start < 60000000;) {} }""", "spin")
'''  # more than 20 ms at any clock below 3 GHz


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return captured_job(tmp_path_factory.mktemp("program"), PROGRAM)


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def test_cupti_counts_every_copy_and_kernel(job, tmp_path):
    port = """
        import cupy as cp

        def work(x):
            y = cp.sin(cp.asarray(x))
            hidden = float(y[0])
            cp.cuda.Device().synchronize()
            return (y * 2).get()
    """
    measured = measure(job, port_of(tmp_path, port), 10)
    parts = measured.breakdown
    assert (parts.method, measured.ran_on, parts.launches) == ("cupti", "gpu", 2)
    assert (parts.h2d_bytes, parts.d2h_bytes, parts.d2h_count) == (8 * SIZE, 8 * SIZE + 8, 2)
    assert parts.syncs >= 1
    assert min(parts.h2d_s, parts.kernel_s, parts.d2h_s, parts.startup_s) > 0
    assert measured.peak_device_bytes is None or measured.peak_device_bytes >= 2 * 8 * SIZE
    assert all(kernel.registers and 0 < kernel.occupancy <= 1 for kernel in measured.kernels)
    assert measured.peak_gb_per_s > parts.h2d_gb_per_s


@pytest.mark.parametrize("stream", ["cp.cuda.Stream.null", "cp.cuda.Stream(non_blocking=True)"])
def test_work_left_running_is_timed(job, tmp_path, stream):
    port = f"{SPIN}\nstream = {stream}\ndef work(x): spin((1,), (1,), (), stream=stream)"
    measured = measure(job, port_of(tmp_path, port), 3)
    assert measured.port.median_s > 0.02
    assert any("before the device has finished" in text for text in measured.warnings)


@pytest.mark.parametrize(
    ("on_device", "ran_on"), [("cp.asarray(x[:8])", "cpu"), ("cp.ones(8) + 1", "mixed")]
)
def test_a_port_that_computes_on_the_cpu_is_no_gpu_success(job, tmp_path, on_device, ran_on):
    port = f"""
        import cupy as cp, numpy as np

        def work(x):
            {on_device}
            return np.sin(x) * 2
    """
    candidate = port_of(tmp_path, port)
    measured = measure(job, candidate, 3)
    verdict = judge(candidate.port, Comparison(True, ""), measured, 90, 100, job.capture.facts)
    assert (measured.ran_on, verdict.limit) == (ran_on, "fallback")


@pytest.mark.parametrize(
    "port",
    [
        "import torch\ndef work(x): return (torch.from_numpy(x).cuda().sin() * 2).cpu().numpy()",
        """
        import math
        from numba import cuda

        @cuda.jit
        def kernel(x):
            i = cuda.grid(1)
            if i < x.size:
                x[i] = 2 * math.sin(x[i])

        def work(x):
            y = cuda.to_device(x)
            kernel[x.size // 256 + 1, 256](y)
            return y.copy_to_host()
        """,
        """
        import os
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax, numpy as np
        jax.config.update("jax_enable_x64", True)
        compiled = jax.jit(lambda x: jax.numpy.sin(x) * 2)

        def work(x):
            return np.asarray(compiled(x))
        """,
    ],
    ids=["torch", "numba", "jax"],
)
def test_other_libraries_are_seen_too(job, tmp_path, port, request):
    pytest.importorskip(request.node.callspec.id)
    measured = measure(job, port_of(tmp_path, port), 3)
    assert (measured.ran_on, measured.breakdown.h2d_bytes) == ("gpu", 8 * SIZE)


def test_kernels_in_a_graph_that_is_older_than_cupti_are_seen(job, tmp_path):
    port = f"""
        import cupy as cp
        y = cp.sin(cp.zeros({SIZE}))
        with cp.cuda.Stream() as stream:
            stream.begin_capture()
            for _ in range(5):
                cp.sin(y, out=y)
            graph = stream.end_capture()

        def work(x):
            y.set(x)
            graph.launch(stream)
            return y.get(stream)
    """
    measured = measure(job, port_of(tmp_path, port), 3)
    assert (measured.ran_on, measured.breakdown.launches) == ("gpu", 5)


def test_events_are_the_second_choice(job, tmp_path):
    body = standalone(
        "import sys\n"
        "import cupy as cp\n"
        "from ports.runtime.transfer import to_device, to_host\n"
        "def work(x):\n"
        "    __import__('_gpubench_guest.cupti.library')\n"
        "    sys.modules['_gpubench_guest.cupti.library'].WHEELS.clear()\n"
        "    return to_host(cp.sin(to_device(x)) * 2)\n"
    )
    measured = measure(job, port_of(tmp_path, body), 3)
    parts = measured.breakdown
    assert (parts.method, parts.h2d_bytes, parts.launches) == ("cuda-events", 8 * SIZE, None)
    assert parts.kernel_s > 0
    assert measured.ran_on is None
    assert any("CUDA events" in text for text in measured.warnings)


def raw_port(tmp_path, statements):
    port = f'''
        import cupy as cp
        kernel = cp.RawKernel("""extern "C" __global__ void kernel(double* x, int n) {{
            int i = blockIdx.x * 256 + threadIdx.x; {statements} }}""", "kernel")

        def work(x):
            y = cp.asarray(x)
            kernel((x.size // 256,), (256,), (y, x.size))
            return y.get()
    '''
    return port_of(tmp_path, port)


@needs("ncu")
def test_a_kernel_is_placed_against_the_measured_peak(job, tmp_path):
    port = raw_port(
        tmp_path, "double y = x[i]; for (int k = 0; k < 40000; k++) y = y * 0.5 + 1; x[i] = y;"
    )
    (kernel,) = measure(job, port, 120).kernels
    assert kernel.bound.startswith("float64 arithmetic")
    assert 0.6 < kernel.gflop_per_s / kernel.peak_gflop_per_s < 1.3


@needs("ncu")
def test_nsight_compute_shows_scattered_accesses(job, tmp_path):
    port = raw_port(tmp_path, "x[(i * 64LL) % n] = i;")
    assert "Accesses are scattered" in inspect_port(job, port, "ncu")


@needs("compute-sanitizer")
@pytest.mark.parametrize(
    ("tool", "statements", "expected"),
    [
        ("memcheck", "x[i] = 1;", "found no bad memory accesses"),
        ("memcheck", "if (i < 9) x[i + 64LL * n] = 1;", "Invalid __global__ write"),
        (
            "racecheck",
            "__shared__ double s[256]; if (i < 256) { s[i] = x[i]; x[i] = s[255 - i]; }",
            "Race reported",
        ),
    ],
)
def test_the_sanitizer_is_summarised(job, tmp_path, tool, statements, expected):
    assert expected in inspect_port(job, raw_port(tmp_path, statements), tool)
