"""The doctor, on small environments that are made for each test. Only the driver is faked."""

import importlib.metadata
import json
import os
import shlex
import subprocess
import sys
import venv
from dataclasses import replace

import numpy
import pytest
from packaging.requirements import Requirement

from ports.registry import MAJOR_FLOORS
from workbench.doctor import environment as environments
from workbench.doctor.environment import Environment, conflicts, driver_problem, obstacle
from workbench.doctor.examination import examine
from workbench.errors import WorkbenchError
from workbench.guest.messages.doctor import Driver
from workbench.progress import Progress

CUDA_12, CUDA_13 = Driver((12, 4), None), Driver((13, 0), None)


class Interpreter:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = str(folder / "bin" / "python")
        (self.site,) = folder.glob("lib/*/site-packages")

    def install(self, name, version, module=None, source="", requires=()):
        info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        fields = [
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {r}" for r in requires),
        ]
        (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *fields]))
        if module:
            (self.site / f"{module}.py").write_text(source)


@pytest.fixture
def interpreter(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return Interpreter(tmp_path / "my env")


@pytest.fixture
def driver(monkeypatch):
    def pretend(found):
        real = environments.ask
        monkeypatch.setattr(
            environments,
            "ask",
            lambda python, job: found if job.name == "doctor.driver" else real(python, job),
        )

    return pretend


def described(found, **distributions):
    named = {name.replace("_", "-"): version for name, version in distributions.items()}
    return Environment("python", "3.12.0", {"pip": "25", **named}, found)


def by_name(findings):
    return {finding.name: finding for finding in findings}


def test_a_networkx_without_backend_settings_is_upgraded():
    (problem,) = conflicts(described(CUDA_12, networkx="3.2.1"), ["nx_cugraph"])
    assert "networkx>=3.4" in problem.remedy
    assert not conflicts(described(CUDA_12, networkx="3.10"), ["nx_cugraph"])


def test_a_cupy_for_a_newer_cuda_is_swapped_for_the_drivers():
    (problem,) = conflicts(described(CUDA_12, cupy_cuda13x="14.2"), ["cupy"])
    assert problem.what == "cupy-cuda13x is built for CUDA 13, but the driver runs 12.4"
    assert problem.remedy == (
        "python -m pip uninstall -y cupy-cuda13x && python -m pip install 'cupy-cuda12x[ctk]'"
    )


def test_an_older_cupy_is_fine_and_sets_the_cuda_of_what_is_added():
    environment = described(CUDA_13, cupy_cuda12x="14.2")
    assert conflicts(environment, ["cupy"]) == []
    assert environment.install(["cudf"]).endswith("cudf-cu12")


def test_a_cupy_that_cannot_compile_for_the_card_is_swapped():
    environment = described(replace(CUDA_13, capability=(7, 0)), cupy_cuda13x="14.2")
    (problem,) = conflicts(environment, ["cupy"])
    assert "compute capability 7.0" in problem.what and "cupy-cuda12x" in problem.remedy


def test_torch_and_warp_are_installed_for_the_drivers_cuda():
    wanted = ["torch", "warp"]
    assert described(CUDA_12).install(wanted).endswith("'torch>=2.6,<2.11' 'warp-lang<1.18'")
    assert described(CUDA_13).install(wanted).endswith("install torch warp-lang")


def test_a_remedy_says_when_it_moves_numpy_or_pandas_by_a_major_version():
    remedy = described(CUDA_13, numpy="1.26.4", pandas="2.2.3").install(["cudf"])
    assert shlex.split(remedy, comments=True)[-1] == "cudf-cu13"
    assert "numpy 1.26.4 with 2 and pandas 2.2.3 with 3" in remedy and "venv" in remedy
    assert "#" not in described(CUDA_13, numpy="2.0.0", pandas="2.2.3").install(["cupy"])


@pytest.mark.parametrize(("module", "distribution"), [("cupy", "cupy-cuda13x"), ("jax", "jax")])
def test_the_floors_are_those_that_the_libraries_declare(module, distribution):
    pytest.importorskip(module)
    declared = map(Requirement, importlib.metadata.requires(distribution))
    numpy = next(pin for pin in declared if pin.name == "numpy")
    assert MAJOR_FLOORS[module] == {"numpy": 2} and "1.26.4" not in numpy.specifier


def test_install_commands_suit_the_cuda_and_the_shell():
    command = replace(described(CUDA_13), python="/my env/python").install(
        ["cupy", "cupyx", "cudf"]
    )
    assert command == "'/my env/python' -m pip install 'cupy-cuda13x[ctk]' cudf-cu13"
    bare = Environment("py", "3.12.0", {}, Driver(None))
    assert bare.install(["cuml"]) == "uv pip install --python py cuml-cu12"


def test_two_cupy_builds_are_both_removed():
    (problem,) = conflicts(described(CUDA_13, cupy="13.0", cupy_cuda13x="14.2"), ["cupy"])
    assert "uninstall -y cupy cupy-cuda13x &&" in problem.remedy


@pytest.mark.parametrize(
    ("numpy", "broken"), [("2.4.6", False), ("2.5.0rc1", True), ("2.10", True)]
)
def test_numba_cuda_needs_a_numpy_with_row_stack(numpy, broken):
    environment = described(CUDA_13, numba_cuda="0.30.4", numpy=numpy)
    assert bool(conflicts(environment, ["numba_cuda"])) == broken


@pytest.mark.parametrize(
    ("found", "visible", "remedy"),
    [
        (Driver(None, None), None, "--gpus all"),
        (Driver((11, 8), None), None, "r525"),
        (replace(CUDA_13, error="CUDA_ERROR_NO_DEVICE"), "", "unset CUDA_VISIBLE_DEVICES"),
        (replace(CUDA_13, error="CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"), None, "restart"),
    ],
)
def test_each_driver_fault_has_its_remedy(monkeypatch, found, visible, remedy):
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert remedy in driver_problem(found).remedy


def test_a_missing_module_is_an_obstacle_until_it_is_installed(interpreter, driver):
    driver(CUDA_13)
    command = f"uv pip install --python '{interpreter.python}' numpy cudf-cu13"
    assert obstacle(["cudf"], True, interpreter.python).endswith(command)
    interpreter.install("cudf-cu13", "26.10", "cudf")
    assert "lacks numpy" in obstacle(
        ["cudf"], True, interpreter.python
    )  # on which the comparison runs
    interpreter.install("numpy", "2.4.6", "numpy")
    assert obstacle(["cudf"], True, interpreter.python) is None


def test_only_a_gpu_port_needs_a_driver(interpreter, driver):
    driver(Driver(None, None))
    interpreter.install("numpy", "2.4.6", "numpy")
    assert "no NVIDIA driver" in obstacle([], True, interpreter.python)
    assert obstacle([], False, interpreter.python) is None


def test_a_library_is_judged_by_its_job_and_a_crash_costs_only_that(interpreter, driver):
    driver(CUDA_13)
    wrong = "def arange(n, device): return 3"
    interpreter.install("torch", "2.11", "torch", wrong)
    interpreter.install("cudf-cu13", "26.10", "cudf", "import os; os.abort()", ["numpy<2"])
    interpreter.install("numpy", "2.4.6")
    diagnosis = examine(interpreter.python, Progress())
    libraries = by_name(diagnosis.libraries)
    assert libraries["torch"].state == "broken" and "it gave 6" in libraries["torch"].detail
    assert libraries["cudf"].state == "broken" and "SIGABRT" in libraries["cudf"].detail
    assert libraries["cuml"].state == "missing" and libraries["cuml"].remedy.endswith("cuml-cu13")
    (conflict,) = diagnosis.conflicts
    assert conflict.detail == "cudf-cu13 needs numpy<2, but numpy is 2.4.6"


def test_cuda_is_broken_if_a_real_port_fails_though_a_plain_kernel_would_run(interpreter, driver):
    driver(CUDA_13)
    interpreter.install("cupy-cuda13x", "12.0", "cupy", "cuda = RawKernel = print")
    (interpreter.site / "numpy").symlink_to(numpy.__path__[0])
    found = by_name(examine(interpreter.python, Progress()).libraries)["cuda"]
    assert found.state == "broken" and "Fallback" in found.detail and "--upgrade" in found.remedy


def test_a_program_that_is_not_python_is_refused():
    with pytest.raises(WorkbenchError, match="cannot be inspected"):
        examine("/bin/true", Progress())


def test_the_command_prints_json_and_never_installs_gpubench_by_name(interpreter):
    command = [sys.executable, "-m", "gpubench", "doctor", "--python", interpreter.python]
    report = json.loads(subprocess.check_output([*command, "--format", "json"]))
    names = [item["name"] for item in report["machine"]]
    assert names == ["driver", "nvml", "py-spy", "cupti", "containment"]
    assert {item["state"] for item in report["libraries"]} == {"missing"}
    assert not any(
        "gpubench" in item["remedy"].rpartition("python")[2] for item in report["libraries"]
    )


@pytest.mark.gpu
def test_kernels_really_run():
    diagnosis = examine(sys.executable, Progress())
    found = by_name((*diagnosis.machine, *diagnosis.libraries))
    assert {found[name].state for name in ("driver", "nvml", "cupti", "cupy", "cuda")} == {"ok"}
