"""Which libraries' ports cannot run here, told without running any of them."""

from ports.registry import LIBRARIES
from workbench.doctor.environment import Problem, ask, driver_problem, read_environment
from workbench.doctor.libraries import PROBES, Probe
from workbench.gauges.nvml import has_gpu
from workbench.guest.messages import doctor as messages

NO_GPU = Problem("No NVIDIA GPU is here", "use a machine with one")


def unready_libraries(python: str | None) -> dict[str, Problem]:
    """By library. With no interpreter to ask, only the lack of a GPU is known."""
    probes = {name: probe for name in LIBRARIES if (probe := _probe_for(name))}
    on_gpu = [name for name, probe in probes.items() if probe.name != "cpu"]
    if python is None:
        return {} if has_gpu() else dict.fromkeys(on_gpu, NO_GPU)
    environment = read_environment(python)
    modules = [module for probe in PROBES for module in probe.modules]
    missing = set(ask(python, messages.missing_modules(modules)))
    problems = {
        name: Problem(f"{lacking[0]} is not installed", environment.install(lacking))
        for name, probe in probes.items()
        if (lacking := [module for module in probe.modules if module in missing])
    }
    no_driver = driver_problem(environment.driver)
    return problems | (dict.fromkeys(on_gpu, no_driver) if no_driver else {})


def _probe_for(library: str) -> Probe | None:
    """A variant, such as `cuda-tf32`, needs what its library does."""
    fitting = (probe for probe in PROBES if f"{library}-".startswith(f"{probe.name}-"))
    return max(fitting, key=lambda probe: len(probe.name), default=None)
