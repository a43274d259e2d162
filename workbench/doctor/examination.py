"""Examine the machine and one interpreter."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement

from workbench.doctor import machine
from workbench.doctor.diagnosis import Diagnosis, Finding
from workbench.doctor.environment import Environment, ask, conflicts, read_environment
from workbench.doctor.libraries import PROBES, examine_compiler, examine_cupti, examine_library
from workbench.guest.messages import doctor as messages
from workbench.progress import Progress

CONCURRENT_JOBS = 4
# GPU libraries pin these narrowly, and pip lets a later install break the pin.
PINNED = ("numpy", "numba", "pandas", "llvmlite", "numba-cuda", "cuda-bindings")


def examine(python: str, progress: Progress) -> Diagnosis:
    environment = read_environment(python)
    modules = sorted({module for probe in PROBES for module in probe.modules})
    missing = set(ask(python, messages.missing_modules(modules)))
    with ThreadPoolExecutor(CONCURRENT_JOBS) as pool:
        try:
            cupti = pool.submit(examine_cupti, environment, missing, progress)
            libraries = tuple(
                pool.map(lambda p: examine_library(environment, p, missing, progress), PROBES)
            )
        except KeyboardInterrupt:
            progress.cancel()
            raise
    basics = (machine.examine_driver, machine.examine_nvml, machine.examine_sampler)
    return Diagnosis(
        python,
        environment.python_version,
        environment.cuda_major,
        machine=(
            *(examine_one(environment) for examine_one in basics),
            cupti.result(),
            machine.examine_containment(),
        ),
        conflicts=tuple(_conflicts(environment)),
        libraries=(libraries[0], examine_compiler(environment), *libraries[1:]),
    )


def _conflicts(environment: Environment) -> Iterator[Finding]:
    for module in ("cupy", "numba_cuda"):
        for problem in conflicts(environment, [module]):
            yield Finding(module.replace("_", "-"), "broken", problem.what, remedy=problem.remedy)
    ours = [name for probe in PROBES for name in environment.named(probe.distribution)]
    declared = ask(environment.python, messages.requirements(list(dict.fromkeys(ours))))
    for owner, lines in declared.items():
        for pin in map(Requirement, lines):
            installed = environment.distributions.get(pin.name)
            applies = pin.name in PINNED and pin.marker is None
            if applies and installed and not pin.specifier.contains(installed, prereleases=True):
                detail = f"{owner} needs {pin}, but {pin.name} is {installed}"
                yield Finding(
                    pin.name, "broken", detail, installed, environment.pip("install", str(pin))
                )
