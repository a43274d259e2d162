"""The rules on made-up records. `test_trace_gpu.py` runs them on real programs."""

import json
import sys
from dataclasses import asdict
from datetime import datetime

import pytest

from tests.trace.test_occupancy import H100
from workbench.errors import WorkbenchError
from workbench.profile.launch import LaunchOptions, prepare, start
from workbench.record.store import Run
from workbench.record.target import FORMAT, RunInfo, Target
from workbench.record.trace import TRACE_FOLDER
from workbench.trace.findings import read_trace

STARTED = "2026-01-01T00:00:00+00:00"
MEGABYTES = 8 << 20


class Timeline:
    """Writes what the guest would. Each step follows the last, and site `n` is line `n`."""

    def __init__(self):
        self.now = int(datetime.fromisoformat(STARTED).timestamp() + 1) * 10**9
        self.device = {"shapes": [], "launches": [], "copies": [], "migrations": []}
        self.calls, self.markers, self.samples = [], [], []

    def call(self, line, kind, microseconds=1, failed=False, detail=0):
        self.calls.append(
            [*self.span(microseconds), kind, len(self.calls), line, 1, failed, detail]
        )
        return len(self.calls) - 1

    def span(self, microseconds):
        began, self.now = self.now, self.now + microseconds * 1000
        return began, self.now

    def kernel(self, line, microseconds=500, blocks=9999, name="step", graph=False):
        asked, shapes = self.call(line, "launch"), self.device["shapes"]
        shapes.append([name, name, blocks, 256, 32, 0])
        self.device["launches"].append([*self.span(microseconds), 7, asked, len(shapes) - 1, graph])

    def copy(self, line, way, size, contents=0, pageable=False):
        asked = self.call(line, "upload" if way == "h2d" else "download", detail=contents)
        self.device["copies"].append(
            [*self.span(2 + size // 20_000), 7, asked, way, size, pageable]
        )

    def kernel_with_faults(self, line, to_device=True):
        self.kernel(line, 1000)
        self.device["migrations"].append([self.now - 900_000, self.now, to_device, MEGABYTES])

    def host(self, line, milliseconds):
        began, ended = self.span(round(milliseconds * 1000))
        self.samples += [(time, line) for time in range(began + 10**6, ended, 10**7)]

    def mark(self, range_id, name=None):
        self.markers.append([self.span(1)[0], range_id, 1, name])

    def save(self, folder):
        run = Run.create(folder / "run")
        run.save_info(RunInfo(FORMAT, Target(("app.py",), "python", ".", "."), STARTED))
        batch = {"device": self.device, "calls": self.calls, "markers": self.markers}
        batch |= {"host_samples": self.samples, "limits": asdict(H100)}
        batch["sites"] = [("app.py", line) for line in range(10)]
        run.path(TRACE_FOLDER).mkdir()
        run.path(TRACE_FOLDER, "42.jsonl").write_text(json.dumps(batch) + "\n")
        return run


def item(t, i):
    t.kernel(1), t.copy(2, "d2h", 8), t.host(3, 0.05)


def same_upload(t, i):
    t.copy(2, "h2d", MEGABYTES, contents=7), t.kernel(1, 20)


def detour(t, i):
    t.kernel(1, 20), t.copy(3, "d2h", MEGABYTES), t.copy(2, "h2d", MEGABYTES)


def stream_of_pieces(t, i):
    t.copy(2, "h2d", MEGABYTES, contents=i + 1), t.kernel(1, 20), t.copy(3, "d2h", MEGABYTES)


def staged_upload(t, i):
    t.call(2, "inspect"), t.host(2, 2), t.copy(2, "h2d", MEGABYTES)


def churn(t, i):
    t.call(2, "allocate", 100, detail=MEGABYTES), t.kernel(1), t.call(3, "free", 100)


def eviction(t, i):
    t.call(2, "free", 100), t.call(2, "allocate", 100, detail=MEGABYTES + i), t.kernel(1)


STEPS = [
    ("copy-in-loop", item),
    ("page-migration", lambda t, i: t.kernel_with_faults(2)),
    ("round-trip", same_upload),
    ("round-trip", detour),
    (None, stream_of_pieces),
    ("pageable-copy", lambda t, i: t.copy(2, "h2d", MEGABYTES, pageable=True)),
    ("pageable-copy", staged_upload),
    ("no-overlap", lambda t, i: (t.copy(2, "h2d", MEGABYTES), t.kernel(1))),
    ("tiny-kernels", lambda t, i: (t.kernel(2, 3), t.host(3, 0.01))),
    (None, lambda t, i: t.kernel(2, 3, graph=True)),
    ("idle-gpu", lambda t, i: (t.kernel(1), t.host(2, 30))),
    (None, lambda t, i: (t.kernel(1, name=f"compiled {i}"), t.host(2, 30))),
    (None, lambda t, i: (t.kernel(1), t.host(2, 200 if i == 5 else 0))),
    ("allocation-churn", churn),
    ("pool-pressure", eviction),
    ("pool-pressure", lambda t, i: (t.call(2, "allocate", 100, failed=i == 9), t.kernel(1))),
    (None, lambda t, i: (t.call(2, "allocate", 100, detail=MEGABYTES), t.kernel(1))),
    ("low-occupancy", lambda t, i: t.kernel(2, blocks=4)),
    (None, lambda t, i: t.kernel(2, blocks=132, name="sm90_gemm")),
    (None, lambda t, i: t.kernel(2)),
]


@pytest.mark.parametrize(("kind", "step"), STEPS)
def test_a_loop_raises_its_own_finding_and_no_other(tmp_path, kind, step):
    timeline = Timeline()
    for index in range(300):
        step(timeline, index)
    found = [(each.kind, each.line) for each in read_trace(timeline.save(tmp_path)).findings]
    assert found == ([(kind, 2)] if kind else [])


def only_finding(folder, step):
    timeline = Timeline()
    for index in range(100):
        step(timeline, index)
    (found,) = read_trace(timeline.save(folder)).findings
    return found


@pytest.mark.parametrize(
    ("kernel_us", "size", "is_bound"), [(15, 8, True), (500, 8, False), (15, 8000, False)]
)
def test_launches_that_wait_for_a_number_are_told_to_decide_on_the_device(
    tmp_path, kernel_us, size, is_bound
):
    def step(t, i):
        t.kernel(1, kernel_us), t.copy(2, "d2h", size), t.host(3, 0.05)

    assert ("conditional WHILE node" in only_finding(tmp_path, step).remedy) == is_bound


@pytest.mark.parametrize(("every", "words"), [(1, "cudaMemPrefetchAsync"), (2, "back and forth")])
def test_pages_that_come_back_get_another_remedy(tmp_path, every, words):
    found = only_finding(tmp_path, lambda t, i: t.kernel_with_faults(2, i % every == 0))
    assert words in found.remedy and found.cost_s == pytest.approx(0.09)


def test_findings_are_ranked_by_cost_and_trifles_are_left_out(tmp_path):
    timeline = Timeline()
    for line, microseconds in ((1, 100_000), (2, 400_000), (3, 2000)):
        timeline.kernel(line, microseconds, blocks=1)
    findings = read_trace(timeline.save(tmp_path)).findings
    assert [finding.line for finding in findings] == [2, 1]
    assert findings[0].cost_s == pytest.approx(0.4, rel=0.01)


def test_lanes_carry_lines_and_innermost_ranges(tmp_path):
    timeline = Timeline()
    timeline.mark(1, "outer"), timeline.mark(2, "inner"), timeline.kernel(4)
    timeline.mark(2), timeline.copy(5, "d2h", 8), timeline.mark(1), timeline.call(6, "sync")
    lanes = read_trace(timeline.save(tmp_path)).lanes
    assert [(lane.kind, lane.spans[0].line, lane.spans[0].nvtx_range) for lane in lanes] == [
        ("nvtx", None, None),
        ("kernel", 4, "inner"),
        ("d2h", 5, "outer"),
        ("sync", 6, None),
    ]
    assert lanes[1].spans[0].start_s == pytest.approx(1.000003, abs=1e-6)


def test_a_half_written_batch_waits_and_a_damaged_one_is_reported(tmp_path):
    timeline = Timeline()
    timeline.kernel(1)
    run = timeline.save(tmp_path)
    with run.path(TRACE_FOLDER, "42.jsonl").open("a", buffering=1) as file:
        print('{"calls": [[1,', end="", file=file, flush=True)
        assert read_trace(run).launches == 1
        print(file=file)
    with pytest.raises(WorkbenchError, match=r"42\.jsonl"):
        read_trace(run)


@pytest.mark.parametrize("gpu_trace", [False, True])
def test_a_program_with_no_gpu_work_runs_on_and_the_trace_says_so(tmp_path, gpu_trace):
    (tmp_path / "app.py").write_text("import nvtx\n")
    options = LaunchOptions(
        ("app.py",), sys.executable, tmp_path / "run", cwd=tmp_path, gpu_trace=gpu_trace
    )
    run = prepare(options)
    assert start(run, options).wait().target.exit_code == 0
    trace = read_trace(run)
    assert (trace.launches is None and "No GPU" in trace.notes[0]) if gpu_trace else trace is None
