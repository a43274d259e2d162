"""NVML is faked at its own functions; all of ours above them is real."""

from types import SimpleNamespace

import pynvml
import pytest

from tests.support.profiling import begin, read, record, wait_until
from workbench.errors import WorkbenchError
from workbench.gauges import nvml
from workbench.gauges.selection import device_environment

GB = 1 << 30
OWN, OTHER = 100, 200


def failing(code):
    def query(*arguments):
        raise pynvml.NVMLError(code)

    return query


def process(pid, used):
    return SimpleNamespace(pid=pid, usedGpuMemory=used)


def sample(pid, time, percent):
    return SimpleNamespace(pid=pid, timeStamp=time, smUtil=percent)


@pytest.fixture
def driver(monkeypatch):
    """Two GPUs, each of whose handles is its UUID. Returns a function that changes an answer."""

    def answer(**queries):
        for name, query in queries.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", query)

    answer(
        SystemGetDriverVersion=lambda: "580.1",
        SystemGetCudaDriverVersion=lambda: 13020,
        DeviceGetCount=lambda: 2,
        DeviceGetHandleByIndex=lambda index: ["GPU-aa11", "GPU-ab22"][index],
        DeviceGetUUID=lambda handle: handle,
        DeviceGetName=lambda handle: "Fake",
        DeviceGetMigMode=failing(pynvml.NVML_ERROR_NOT_SUPPORTED),
        DeviceGetMemoryInfo=lambda handle, version: SimpleNamespace(used=5 * GB, total=8 * GB),
        DeviceGetUtilizationRates=lambda handle: SimpleNamespace(gpu=90),
        DeviceGetComputeRunningProcesses=lambda handle: [process(OWN, GB), process(OTHER, 4 * GB)],
        DeviceGetProcessUtilization=lambda *_: [
            sample(OWN, 2, 30),
            sample(OWN, 1, 5),
            sample(OTHER, 2, 60),
        ],
        DeviceGetPowerUsage=lambda handle: 250_500,
        DeviceGetTemperature=lambda handle, sensor: 61,
        DeviceGetClockInfo=lambda handle, clock: 1400,
        DeviceGetPcieThroughput=lambda handle, counter: 2000,
    )
    monkeypatch.setattr(nvml, "_initialise", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return answer


def test_the_programs_share_is_set_apart(driver):
    reading = nvml.read_devices({OWN})[0]
    assert (reading.used_bytes, reading.own_used_bytes, reading.other_processes) == (5 * GB, GB, 1)
    assert (reading.utilisation_percent, reading.own_utilisation_percent) == (90, 30)
    assert (reading.power_w, reading.pcie_tx_bytes_per_s, reading.unknown) == (250.5, 2e6, {})
    assert nvml.describe_driver() == {"gpu": "2 x Fake", "driver": "580.1", "cuda": "13.2"}


def test_a_failed_query_spoils_only_its_field(driver):
    driver(DeviceGetPowerUsage=failing(pynvml.NVML_ERROR_NOT_SUPPORTED))
    reading = nvml.read_devices({OWN})[0]
    assert (reading.power_w, reading.temperature_c) == (None, 61)
    assert reading.unknown == {"power_w": "not supported"}


@pytest.mark.parametrize(("uses_gpu", "own_used_bytes"), [(True, None), (False, 0)])
def test_in_a_container_an_unlisted_gpu_user_is_unknown(
    driver, monkeypatch, uses_gpu, own_used_bytes
):
    monkeypatch.setattr(nvml, "_in_pid_namespace", lambda: True)
    monkeypatch.setattr(nvml, "_has_gpu_open", lambda pid: uses_gpu)
    reading = nvml.read_devices({7})[0]
    assert (reading.own_used_bytes, reading.used_bytes) == (own_used_bytes, 5 * GB)
    assert ("container" in reading.unknown.get("own_used_bytes", "")) == uses_gpu


def test_mig_instances_are_devices_of_their_own(driver):
    def instance(gpu, slot):
        return "MIG-cc33" if slot == 1 else failing(pynvml.NVML_ERROR_NOT_FOUND)()

    driver(
        DeviceGetCount=lambda: 1,
        DeviceGetMigMode=lambda handle: [pynvml.NVML_DEVICE_MIG_ENABLE] * 2,
        DeviceGetMaxMigDeviceCount=lambda handle: 7,
        DeviceGetMigDeviceHandleByIndex=instance,
        DeviceGetUtilizationRates=failing(pynvml.NVML_ERROR_NOT_SUPPORTED),
    )
    _, mig = nvml.read_devices({OWN})
    assert (mig.uuid, mig.own_used_bytes) == ("MIG-cc33", GB)
    assert mig.unknown == {"utilisation_percent": "not supported on a MIG instance"}
    assert device_environment("MIG-cc") == {"CUDA_VISIBLE_DEVICES": "MIG-cc33"}


def test_no_driver_is_an_ordinary_case(monkeypatch):
    monkeypatch.setattr(nvml, "_initialise", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert not nvml.has_gpu() and nvml.describe_driver() == {}
    with pytest.raises(WorkbenchError, match="no NVIDIA driver"):
        device_environment("0")


@pytest.mark.parametrize(
    ("visible", "choice", "chosen"),
    [
        (None, "1", "GPU-ab22"),
        (None, "GPU-aa", "GPU-aa11"),
        (None, "ab22", "GPU-ab22"),
        ("1,0", "0", "GPU-ab22"),
        ("GPU-ab", "0", "GPU-ab22"),
        (None, "2", None),
        (None, "GPU-a", None),
        ("1", "GPU-aa11", None),
        ("", "0", None),
    ],
)
def test_a_device_is_chosen_among_the_visible_ones(driver, monkeypatch, visible, choice, chosen):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    if chosen:
        assert device_environment(choice) == {"CUDA_VISIBLE_DEVICES": chosen}
    else:
        with pytest.raises(WorkbenchError, match="does not name one GPU"):
            device_environment(choice)


def test_when_nvml_fails_midway_the_program_runs_on_and_the_gap_is_marked(driver, tmp_path):
    program = """
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-ab22"
        while not os.path.exists("go"):
            time.sleep(0.05)
        """
    run, recording = begin(tmp_path, program, device="1")
    wait_until(lambda: read(run.folder).profile.gauges)
    driver(DeviceGetCount=failing(pynvml.NVML_ERROR_GPU_IS_LOST))
    wait_until(lambda: any("GPU is lost" in gap.reason for gap in read(run.folder).profile.gaps))
    (tmp_path / "go").touch()
    assert recording.wait().target.exit_code == 0
    first, *_, last = read(run.folder).profile.gauges
    assert len(first.devices) == 2 and "GPU is lost" in last.no_devices


@pytest.mark.gpu
def test_a_real_gpu_shows_the_memory_that_the_program_takes(tmp_path):
    recorded = record(tmp_path, "import cupy\nheld = cupy.ones(1 << 30, 'u1')\nrest()", device="0")
    readings = [device for gauge in recorded.profile.gauges for device in gauge.devices]
    fullest = max(readings, key=lambda device: (device.own_used_bytes or 0, device.used_bytes))
    assert fullest.used_bytes > GB and fullest.power_w > 0
    assert "own_used_bytes" in fullest.unknown or fullest.own_used_bytes > GB
