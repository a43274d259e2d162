import sys
import textwrap

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled
from tests.trace.twins import CUPY, TORCH, TWINS
from workbench.profile.launch import LaunchOptions, prepare, start
from workbench.trace.findings import read_trace

pytestmark = pytest.mark.gpu


def traced(folder, preamble, body):
    """The program's trace, and the number of its line marked `# here`."""
    source = preamble + textwrap.dedent(body)
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(source)
    options = LaunchOptions(
        (str(folder / "app.py"),), sys.executable, folder / "run", gpu_trace=True
    )
    run = prepare(options)
    assert start(run, options).wait().target.exit_code == 0
    trace = read_trace(run)
    assert trace.launches is not None, trace.notes
    return trace, source.partition("# here")[0].count("\n") + 1


@pytest.mark.parametrize("name", TWINS)
def test_a_fault_is_found_at_its_line_and_not_in_its_mended_twin(tmp_path, name):
    kind, preamble, faulty, mended = TWINS[name]
    if preamble is TORCH:
        pytest.importorskip("torch")
    trace, line = traced(tmp_path / "faulty", preamble, faulty)
    assert (kind, "app.py", line) in [(each.kind, each.file, each.line) for each in trace.findings]
    trace, _ = traced(tmp_path / "mended", preamble, mended)
    assert kind not in [finding.kind for finding in trace.findings]


def test_work_is_tied_to_its_line_and_innermost_range(tmp_path):
    body = """
        import nvtx
        with nvtx.annotate("outer"):
            cp.cuda.nvtx.RangePush("inner")
            y = cp.exp(x)  # here
            cp.cuda.nvtx.RangePop()
            y.get()
    """
    trace, line = traced(tmp_path, CUPY, body)
    spans = {lane.kind: lane.spans for lane in trace.lanes}
    kernel, copy = spans["kernel"][-1], spans["d2h"][-1]
    assert (kernel.line, kernel.nvtx_range) == (line, "inner")
    assert (copy.line, copy.nvtx_range, copy.size_bytes) == (line + 2, "outer", 8 << 22)
    outer = spans["nvtx"][0]
    assert 0 < outer.start_s < kernel.start_s < copy.start_s < outer.end_s


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_and_threads_are_traced(tmp_path, method):
    body = f"""
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        import cupy as cp

        def step(size):
            return float(cp.arange(size + 1)[-1])  # here

        def worker():
            list(ThreadPoolExecutor(4).map(step, range(500)))

        if __name__ == "__main__":
            child = multiprocessing.get_context({method!r}).Process(target=worker)
            child.start()
            child.join()
            raise SystemExit(child.exitcode)
    """
    trace, line = traced(tmp_path, "", body)
    lines = [span.line for lane in trace.lanes if lane.kind == "kernel" for span in lane.spans]
    assert lines == [line] * 500


def test_a_loop_that_tests_its_result_is_told_to_decide_on_the_device(tmp_path):
    body = """
        y = cp.ones(1000)
        while y.max() > 1e-9:  # here
            y *= 0.99
    """
    trace, line = traced(tmp_path, CUPY, body)
    found = [(each.title, each.line) for each in trace.findings]
    assert ("Each launch waits for a result", line) in found


def test_a_ports_region_and_transfers_are_ranges(tmp_path):
    Compiled(tmp_path, doubled, "cuda", (np.ones(9000),)).path.rename(tmp_path / "port.py")
    trace, _ = traced(tmp_path, "", "import numpy, port; port.doubled_cuda(numpy.ones(9000))")
    ranges = {lane.kind: lane.spans[-1].nvtx_range for lane in trace.lanes}
    wanted = {"h2d": "send", "kernel": "doubled_cuda", "d2h": "bring back"}
    assert wanted.items() <= ranges.items()


def doubled(values):
    return 2 * values
