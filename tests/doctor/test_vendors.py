"""Other vendors' GPUs: how they are found, listed and recommended."""

import sys

import pynvml
import pytest

from ports.advise.advice import Recommendation
from ports.advise.rules.kernels import with_opencl
from ports.registry import race_order
from tests.support.vendors import devices, use_device
from workbench.doctor import libraries
from workbench.doctor.environment import obstacle, read_environment
from workbench.doctor.vendors import interface_for, why_no_device
from workbench.gauges import cards, nvml
from workbench.guest.messages.doctor import OtherDevice
from workbench.progress import Progress

POCL, RADEON = OtherDevice("pthread-AMD EPYC", False), OtherDevice("gfx1100", True)


@pytest.fixture
def card(tmp_path, monkeypatch):
    def plug_in(vendor):
        (folder := tmp_path / "renderD128" / "device").mkdir(parents=True)
        (folder / "vendor").write_text(f"{vendor}\n")
        cards.other_vendors.cache_clear()

    monkeypatch.setattr(cards, "CARDS", tmp_path)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    yield plug_in
    cards.other_vendors.cache_clear()


@pytest.mark.parametrize(
    ("wanted", "found", "why"),
    [
        ("", [POCL, RADEON], None),
        ("", [POCL], "OpenCL finds no GPU, only pthread-AMD EPYC (a CPU, not a GPU)"),
        ("cpu", [POCL], None),
        ("GFX", [POCL, RADEON], None),
        ("cpu", [RADEON], "GPUBENCH_DEVICE names none of OpenCL's devices (gfx1100)"),
    ],
)
def test_a_cpu_device_counts_only_on_request(monkeypatch, wanted, found, why):
    monkeypatch.setenv("GPUBENCH_DEVICE", wanted)
    assert (why_no_device(interface_for(["pyopencl"]), found) or [None])[0] == why


def test_opencl_needs_no_nvidia_driver(monkeypatch):
    use_device(monkeypatch, "pyopencl", "pip install pyopencl[pocl]")
    assert obstacle(["pyopencl"], True, sys.executable) is None


def test_the_doctor_lists_every_device_and_runs_a_port_on_each_gpu(monkeypatch):
    use_device(monkeypatch, "pyopencl", "pip install pyopencl[pocl]")
    (probe,) = (probe for probe in libraries.PROBES if probe.name == "opencl")

    def examined(*found):
        monkeypatch.setattr(libraries, "other_devices", lambda *_: found)
        return libraries.examine_library(read_environment(sys.executable), probe, set(), Progress())

    assert examined(POCL).state == "untried" and "a CPU, not a GPU" in examined(POCL).detail
    real = OtherDevice(devices("pyopencl")[0].name, True)
    assert examined(real).detail == f"compiled and ran a port on {real.name}"


@pytest.mark.parametrize(
    ("vendor", "name"), [("0x1002", "AMD"), ("0x8086", "Intel"), ("0x10de", "")]
)
def test_opencl_is_recommended_for_a_card_with_a_driver(card, tmp_path, vendor, name):
    card(vendor)
    assert cards.other_vendors() == name and not cards.has_opencl_gpu()
    (tmp_path / "some.icd").touch()
    assert cards.has_opencl_gpu() == bool(name)


def test_it_then_races_first_wherever_cuda_would():
    def order(*names):
        return race_order(with_opencl([Recommendation(name, "port", "") for name in names], "AMD"))

    assert (order("cuda", "cpu"), order("cudf")) == (["opencl", "cuda", "cpu"], ["cudf"])


def test_the_gauges_say_that_they_need_nvml(card, monkeypatch):
    def without_a_driver():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    card("0x1002")
    monkeypatch.setattr(nvml, "_initialise", without_a_driver)
    with pytest.raises(nvml.NoDevices, match="NVML, which cannot read the AMD GPU here"):
        nvml.read_devices(set())
