"""A made-up run on a GPU, for tests of what the screens draw."""

from dataclasses import replace
from types import SimpleNamespace

from panels.session import Session, Snapshot
from ports.advise.advice import Recommendation
from ports.facts import Call, Region, RegionFacts, Value
from ports.port import LineNote, Port, Refusal
from ports.source.project import Project
from workbench.record.check import Check, Judgement, ProgramSpeedup
from workbench.record.comparison import Comparison, HistogramBin, Mismatch
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Caller, Hotspot, TimeSplit
from workbench.record.measurement import Breakdown, KernelStats, Measurement, SweepPoint, Timing
from workbench.record.profile import (
    DeviceReading,
    Frame,
    Gap,
    GaugeReading,
    Profile,
    ThreadSamples,
    Window,
)
from workbench.record.target import FORMAT, RunInfo, Target
from workbench.record.trace import GpuTrace, Lane, Span, TraceFinding

SOURCE = """\
import numpy as np


def load(n):
    return np.random.default_rng(0).random((n, n))


def smooth(grid, steps):
    for i in range(steps):
        grid[1:-1] = (grid[2:] + grid[:-2]) / 2
        grid[i] = np.sqrt(grid[i])


smooth(load(2000), 100)
"""
PORT_SOURCE = """\
import cupy as cp


def smooth(grid, steps):
    on_device = cp.asarray(grid)
    for i in range(steps):
        on_device[1:-1] = (on_device[2:] + on_device[:-2]) / 2
        on_device[i] = cp.sqrt(on_device[i])
    on_device.get(out=grid)
"""
DIFF = """\
diff --git a/app.py b/app.py
--- a/app.py
+++ b/app.py
@@ -8,2 +8,3 @@
-def smooth(grid, steps):
+@ported
+def smooth(grid, steps, /):
     for i in range(steps):
diff --git a/fast.py b/fast.py
new file mode 100644
--- /dev/null
+++ b/fast.py
@@ -0,0 +1,1 @@
+import cupy as cp
"""

REGION = Region("app.py", "smooth", 8, 11, inputs=("grid", "steps"))
SMOOTH = Hotspot(
    "smooth", "app.py", 8, 11, 0.75, 15.0,
    TimeSplit(python_s=1.5, library_s={"numpy": 13.5}),
    line_s={10: 12.0, 11: 3.0},
    callers=(Caller("<module>", "app.py", 14, 15.0),),
)  # fmt: skip
LOAD = Hotspot("load", "app.py", 4, 5, 0.2, 4.0, TimeSplit(library_s={"numpy": 4.0}), {5: 4.0})
SCOPE = {
    "grid": Value("array", "numpy.ndarray", "float64", (2000, 2000), (16000, 8)),
    "steps": Value("scalar", "builtins.int"),
}

KEPT = Check(
    SMOOTH.location,
    "cupy",
    REGION,
    Judgement(
        "keep",
        "Same answer, and the program gains.",
        None,
        None,
        50.0,
        ProgramSpeedup(2.9),
        1,
        2_000_000,
    ),
    Port("cupy", PORT_SOURCE, "smooth", notes=(LineNote("app.py", 10, "parallel", "one kernel"),)),
    "ports/smooth_cupy.py",
    comparison=Comparison(True, "All values agree.", 4, 16_000_000, planted_error_caught=True),
    measurement=Measurement(
        Timing(15.0, 14.8, 15.3, 7),
        Timing(0.3, 0.29, 0.31, 7),
        "gpu",
        Breakdown(
            "cupti", 1.6, 0.06, 32_000_000, 1, 0.5, 0.15, 200, 0.06, 32_000_000, 1, 0.5, 1, 0.03
        ),
        (KernelStats("smooth_0", 200, 0.15, 32, 0, 1.0, 2400.0, 200.0, "memory", 30000.0),),
        peak_gb_per_s=3000.0,
        peak_gflop_per_s=30000.0,
        sweep=(SweepPoint(320_000, 0.01, 0.05), SweepPoint(32_000_000, 15.0, 0.3)),
    ),
)
MISMATCH = Mismatch(
    "call 1", "grid", "values differ", "0.5", "0.25", 3, 100, 0.25, 0.5,
    (HistogramBin("exact", 97), HistogramBin("1e-1", 3)),
)  # fmt: skip
REJECTED = Check(
    SMOOTH.location,
    "user",
    REGION,
    Judgement("reject", "The answer differs.", "Mend the port."),
    Port("user", PORT_SOURCE, "smooth", mode="user", device=None),
    "ports/smooth_user.py",
    comparison=Comparison(False, "grid differs.", 1, 100, mismatches=(MISMATCH,)),
)
DECLINED = Check(
    SMOOTH.location,
    "cuda",
    REGION,
    Judgement("unverified", "Declined."),
    declined=Refusal("app.py", 11, "grid[i] carries a value to the next step"),
)

TRACE = GpuTrace(
    (
        Lane("NVTX", "nvtx", 1, (Span("solve", 5.0, 20.0),)),
        Lane("kernels", "kernel", 1, (Span("add", 10.0, 20.0),)),
    ),
    (
        TraceFinding(
            "copy-in-loop", "A copy in a loop", "app.py", 11, 2.0, "100 copies", "Hoist it."
        ),
    ),
    launches=200,
    busy_s=5.0,
    active_s=10.0,
)


def device(second):
    busy = 90.0 if second > 10 else 10.0
    return DeviceReading(
        "GPU-0", "Test GPU", (10 + second) * 10**9, 80 * 10**9, second * 10**9, busy, busy - 10, 1,
        unknown={"power_w": "not supported"},
    )  # fmt: skip


def profile(gpu=True):
    frames = [
        Frame("<module>", "app.py", 14),
        Frame("load", "app.py", 5),
        Frame("smooth", "app.py", 11),
        Frame("random", "numpy/random.py", 3, "numpy"),
        Frame("_fill", "numpy/random.py", 9, "numpy"),
    ]
    windows = [
        Window(second, second + 1, (ThreadSamples(7, "MainThread", {int(second > 3): 1.0}),))
        for second in range(19)
    ]
    gauges = [
        GaugeReading(
            second, (device(second),) * gpu, None if gpu else "no driver", second * 10**7, 100.0
        )
        for second in range(20)
    ]
    return Profile(frames, [(0, 1, 3, 4), (0, 2)], windows, gauges, [Gap(19, 20, "disk full")], 20)


def snapshot(*, gpu=True, checks=(KEPT, REJECTED, DECLINED), **changes):
    options = (
        Recommendation("cupy", "port", "Whole-array work.", ("90% is in NumPy",), 4.0),
        Recommendation("cuda", "port", "One fused kernel."),
    )
    hotspots = (
        Finding(SMOOTH, options, RegionFacts(REGION, (Call(SCOPE),), 1, True), checks),
        Finding(LOAD, (Recommendation("cpu", "stay", "Random numbers must stay the same."),)),
    )
    target = Target(("app.py",), "python", "/project", "/project", 7, 0, 20.0)
    findings = Findings(RunInfo(FORMAT, target, "2026-01-01", "finished"), profile(gpu), hotspots)
    return replace(
        Snapshot(findings, Project({"app.py": SOURCE}.get), b"step 1\nstep 2\n"), **changes
    )


class StillSession(Session):
    """Shows one snapshot, with no run behind it."""

    def __init__(self, shown):
        self.shown, self.during, self.live_checks = shown, None, None

    def read(self):
        return replace(self.shown, during=self.during)

    def examine_interpreter(self):
        return False

    def port_source(self, name):
        return PORT_SOURCE

    def patch(self, selection):
        advice = ("It needs cupy.",)
        return SimpleNamespace(diff=DIFF.encode(), diff_to_read=DIFF.encode(), advice=advice)

    def shareable(self, text, file_name):
        return text
