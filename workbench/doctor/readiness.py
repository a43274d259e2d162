"""Which libraries' ports cannot run here, told without running any of them."""

from ports.registry import LIBRARIES, OTHER_VENDORS
from workbench.doctor.environment import Problem, ask, driver_problem, read_environment
from workbench.doctor.libraries import modules_of, needs_gpu
from workbench.gauges.nvml import has_gpu
from workbench.guest.messages import doctor as messages

NO_GPU = Problem("No NVIDIA GPU is here", "use a machine with one")


def unready_libraries(python: str | None) -> dict[str, Problem]:
    """By library. With no interpreter to ask, only the lack of a GPU is known."""
    on_gpu = [name for name in LIBRARIES if needs_gpu(name) and name not in OTHER_VENDORS]
    if python is None:
        return {} if has_gpu() else dict.fromkeys(on_gpu, NO_GPU)
    environment = read_environment(python)
    modules = [module for name in LIBRARIES for module in modules_of(name)]
    missing = set(ask(python, messages.missing_modules(modules)))
    problems = {
        name: Problem(f"{lacking[0]} is not installed", environment.install(lacking))
        for name in LIBRARIES
        if (lacking := [module for module in modules_of(name) if module in missing])
    }
    no_driver = driver_problem(environment.driver)
    return problems | (dict.fromkeys(on_gpu, no_driver) if no_driver else {})
