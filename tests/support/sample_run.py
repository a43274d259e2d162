"""A run with a hand-made snapshot, for the renderers."""

from ports.advise.advice import Recommendation
from ports.facts import Region
from ports.port import Port, Refusal
from workbench.record.check import Check, Judgement, ProgramSpeedup
from workbench.record.comparison import Comparison, HistogramBin, Mismatch
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot, TimeSplit
from workbench.record.measurement import Breakdown, Measurement, SweepPoint, Timing
from workbench.record.profile import (
    DeviceReading,
    Frame,
    GaugeReading,
    Profile,
    ThreadSamples,
    Window,
)
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import Run
from workbench.record.target import FORMAT, RunInfo, Target

REGION = Region("app.py", "work", 1, 2, inputs=("x",))


def timed_check(verdict="revise", port_s=0.01, spread=0.01, library="cupy"):
    measurement = Measurement(
        original=Timing(0.5, 0.49, 0.51, 9),
        port=Timing(port_s, port_s * (1 - spread), port_s * (1 + spread), 9),
        ran_on="gpu",
        breakdown=Breakdown("cupti", 1.5, h2d_s=0.002, h2d_bytes=8_000_000, kernel_s=0.005),
        sweep=(SweepPoint(1000, 1e-5, 1e-4), SweepPoint(8_000_000, 0.5, port_s)),
    )
    judgement = Judgement(
        verdict, "Timed.", speedup=0.5 / port_s, program_speedup=ProgramSpeedup(1.02)
    )
    port = Port(library, "def work(x):\n    return x\n", "work", ("x",))
    comparison = Comparison(True, "All agreed.")
    return Check(
        "app.py:1", library, REGION, judgement, port, "ports/w.py", None, comparison, measurement
    )


def sample_run(folder, text="plain", checks=None, wall_s=2.0):
    """(findings, run), with `text` wherever a user's own text can turn up."""
    run = Run.create(folder)
    target = Target(("app.py", text), "python", "/project", "/project", 7, 0, wall_s)
    info = RunInfo(FORMAT, target, "2026-01-01T00:00:00+00:00", "finished", notes=(text,))
    run.save_info(info)
    remember_environment(run, is_first=True)
    run.save_source("app.py", f"def work(x):\n    return x[i], {text!r}\n".encode())

    device = DeviceReading("GPU-1", "Test GPU", used_bytes=10**9, total_bytes=8 * 10**9)
    profile = Profile(
        frames=[Frame("work", "app.py", 2), Frame(text, "numpy/fft.py", 9, "numpy")],
        stacks=[(0,), (0, 1)],
        windows=[
            Window(at, at + 1, (ThreadSamples(7, text, {0: 0.25, 1: 0.75}),)) for at in (0, 1)
        ],
        gauges=[GaugeReading(at, (device,), host_rss_bytes=10**8 * (at + 1)) for at in (0, 1, 2)],
        elapsed_s=wall_s,
    )
    mismatch = Mismatch(
        "call 1", "stdout", "differs", text, "", 1, 9, 0.5, 0.1, (HistogramBin("1e-1", 1),)
    )
    wrong = Comparison(False, "It differs.", mismatches=(mismatch,), detail=text)
    refusal = Refusal("app.py", 2, text)
    usual = (
        timed_check(),
        Check("app.py:1", "cuda", REGION, Judgement("reject", text), comparison=wrong),
        Check("app.py:1", "cpu", REGION, Judgement("unverified", text), declined=refusal),
    )
    hotspot = Hotspot("work", "app.py", 1, 2, 0.9, 1.8, TimeSplit(0.45, {"numpy": 1.35}), {2: 1.8})
    advice = (Recommendation("cupy", "port", text, (text,), 10.0),)
    finding = Finding(hotspot, advice, checks=usual if checks is None else tuple(checks))
    return Findings(info, profile, (finding,)), run
