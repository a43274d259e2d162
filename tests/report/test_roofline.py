import json
import re
from dataclasses import replace

from tests.support.sample_run import sample_run, timed_check
from workbench.record.check import Tuning
from workbench.record.measurement import KernelStats
from workbench.report.formats import render
from workbench.report.roofline import roofline

KERNELS = (
    KernelStats("stencil", 4, 2e-3, 32, 0, 1.0, 2400, 600, "memory bandwidth", 30_000),
    KernelStats("pairs", 1, 1e-3, 64, 4096, 0.5, 3, 15_000, "arithmetic", 30_000),
    KernelStats("uncounted", 1, 1e-6),
)


def counted_check(kernels=KERNELS):
    check = timed_check()
    measurement = replace(check.measurement, kernels=kernels, peak_gb_per_s=3000)
    return replace(check, measurement=measurement, tuning=Tuning("Tried 4 other settings."))


def test_the_roof_bends_at_the_ridge_and_reaches_every_counted_kernel():
    found = roofline(counted_check().measurement)
    assert found.kernels == [(0.25, 600), (5000, 15_000)]
    assert found.roof == [(0.25, 750), (10, 30_000), (5000, 30_000)]
    assert roofline(counted_check(KERNELS[2:]).measurement) is None


def test_each_format_shows_the_limits_and_the_tuning(tmp_path):
    findings, run = sample_run(tmp_path / "run", checks=[counted_check()])
    text, html = render(findings, run, "text"), render(findings, run, "html")
    assert re.search(r"stencil .* 2,400 \(80%\) +600 \(2%\)", text)
    assert "Tried 4 other settings." in text and "Tried 4 other settings." in html
    assert re.search(r'dots" d="(.*)"', html)[1].count("M") == 2
    (check,) = json.loads(render(findings, run, "json"))["hotspots"][0]["checks"]
    assert check["tuning"]["summary"] == "Tried 4 other settings."
