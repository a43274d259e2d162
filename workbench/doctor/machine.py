"""The driver, NVML, the sampler and containment."""

import subprocess
import sys

from workbench.containment import offered_means
from workbench.doctor.diagnosis import Finding, State
from workbench.doctor.environment import Environment, driver_problem, read_environment
from workbench.gauges import nvml
from workbench.gauges.cards import other_vendors
from workbench.profile.ptrace import ptrace_obstacle
from workbench.profile.samplers.pyspy import find_py_spy, why_unreadable

# A program that consents to being read, as a profiled one does (PR_SET_PTRACER).
PATIENT = """\
import ctypes, os, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(os.getppid()), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""
SELF_SAMPLING = "programs will sample themselves, which is coarser"


def examine_driver(environment: Environment) -> Finding:
    driver = environment.driver
    if problem := driver_problem(driver):
        state: State = "broken" if driver.cuda_version else "missing"
        return Finding("driver", state, problem.what, remedy=problem.remedy)
    runs = "runs CUDA up to {}.{}".format(*driver.cuda_version or ())
    return Finding("driver", "ok", runs, nvml.describe_driver().get("driver"))


def examine_nvml(environment: Environment) -> Finding:
    try:
        readings = nvml.read_devices(set())
    except nvml.NoDevices as reason:
        if environment.driver.cuda_version is None:
            also = f", for the {other_vendors()} GPU either" if other_vendors() else ""
            detail = f"It comes with NVIDIA's driver: there will be no gauges{also}"
            return Finding("nvml", "missing", detail)
        remedy = "in Docker, set NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        return Finding("nvml", "broken", str(reason), remedy=remedy)
    return Finding("nvml", "ok", f"read {', '.join(reading.name for reading in readings)}")


def examine_containment() -> Finding:
    remedy = "allow ptrace and seccomp filters, as Docker does by default"
    match offered_means():
        case "redirect":
            return Finding("containment", "ok", "sent a program's write to a scratch folder")
        case "deny":
            detail = "A second run's writes can only be denied, so the files are not compared"
            return Finding("containment", "broken", detail, remedy=remedy)
        case "none":
            detail = "A second run cannot be contained, so a check needs --allow-uncontained"
            return Finding("containment", "missing", detail, remedy=remedy)


def examine_sampler(environment: Environment) -> Finding:
    if find_py_spy() is None:
        remedy = read_environment(sys.executable).install(["py-spy"])
        return Finding("py-spy", "missing", f"Not installed: {SELF_SAMPLING}", remedy=remedy)
    if obstacle := ptrace_obstacle():
        cause, _, remedy = obstacle.partition("; ")
        return Finding("py-spy", "broken", f"{cause}: {SELF_SAMPLING}", remedy=remedy)
    command = [environment.python, "-S", "-c", PATIENT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as patient:
        assert patient.stdout is not None
        patient.stdout.readline()
        reason = why_unreadable(patient.pid)
    if reason:
        remedy = "in Docker, pass --cap-add SYS_PTRACE; for a new Python, upgrade py-spy"
        return Finding("py-spy", "broken", f"{reason}: {SELF_SAMPLING}", remedy=remedy)
    return Finding("py-spy", "ok", "read a running program's stack")
