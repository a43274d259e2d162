"""The logs are in the forms that the tools of CUDA 13.0 write."""

import pytest

from workbench.check.inspect_tools import summarise_counters, summarise_sanitizer
from workbench.check.timing import nsight
from workbench.check.timing.nvidia_tools import ToolFailed, ToolOutput

BAD_WRITE = """\
========= Invalid __global__ write of size 8 bytes
=========     at scale+0xf0
=========     by thread ({0},0,0) in block (0,0,0)
=========     Access to 0x7fb56c12000{0} is out of bounds
=========
"""
RACE = """\
========= Error: Race reported between Write access at scale+0x100
=========     and Read access at scale+0x110 [2048 hazards]
=========
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
"""
CLEAN = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"


def test_errors_at_one_place_are_counted_together():
    log = BAD_WRITE.format(0) + BAD_WRITE.format(1) + "========= ERROR SUMMARY: 2 errors\n"
    assert summarise_sanitizer("memcheck", ToolOutput(log, "")).splitlines() == [
        "memcheck found bad memory accesses: 2 errors",
        "  2 x Invalid __global__ write of size 8 bytes at scale",
    ]


def test_a_race_names_both_accesses():
    summary = summarise_sanitizer("racecheck", ToolOutput(RACE, ""))
    assert "Write access at scale and Read access at scale" in summary


def test_a_clean_result_says_if_the_port_raised():
    summary = summarise_sanitizer("memcheck", ToolOutput(CLEAN, "Call 2 raised KeyError: 1\n"))
    assert summary.startswith("memcheck found no bad")
    assert summary.endswith("Call 2 raised KeyError: 1")


@pytest.mark.parametrize(
    ("log", "output", "why"),
    [
        ("========= Error: Device not supported\n" + CLEAN, "", "Device not supported"),
        ("", "ImportError: no cupy\n", "no cupy"),
        (CLEAN, "Traceback (most recent call last):\nSyntaxError: oops\n", "oops"),
    ],
)
def test_a_check_that_did_not_happen_is_not_a_clean_one(log, output, why):
    with pytest.raises(ToolFailed, match=why):
        summarise_sanitizer("memcheck", ToolOutput(log, output, port_ended_well=False))


def counters_log(**values):
    columns = {"ID": "0", "Kernel Name": "scale(double *, int)"}
    columns |= dict.fromkeys(nsight.METRICS, "0") | values
    rows = (columns, [""] * len(columns), columns.values())
    return "==PROF== Connected\n" + "".join('"' + '","'.join(row) + '"\n' for row in rows)


def test_counters_become_rates_and_advice():
    values = {
        nsight.DURATION: "2,000,000",
        nsight.BYTES: "1,500",
        nsight.OPERATIONS.format("d", "fma"): "10",
        nsight.ACTIVE_THREADS: "32",
        nsight.PERCENTAGES["stores"]: "25",
        f"sm__pipe_fp64_cycles_active{nsight.OF_PEAK}": "80",
        f"sm__inst_executed_pipe_fp64{nsight.OF_PEAK}": "40",
    }
    kernels = nsight.parse_counters(counters_log(**values))
    (counters,) = kernels.values()
    assert (counters.seconds, counters.memory_bytes, counters.flops_64) == (0.002, 1500, 20)
    summary = summarise_counters(kernels)
    assert "of their peaks: float64 arithmetic 80%" in summary
    assert "Accesses are scattered" in summary
    assert "different paths" not in summary


@pytest.mark.parametrize(
    ("log", "why"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", "administrators"),
        ("==WARNING== No kernels were profiled.", "launched none"),
        (counters_log(**{nsight.DURATION: "n/a"}), "lacks a counter"),
    ],
)
def test_missing_counters_are_explained(log, why):
    with pytest.raises(ToolFailed, match=why):
        nsight.parse_counters(log)
