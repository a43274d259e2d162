"""What the host printer needs of a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ports import ir
from ports.emit.python import Imports
from ports.ir import walk
from ports.port import Knob
from ports.schedule import passes


@dataclass(frozen=True)
class PrintedKernel:
    definition: str  # goes at the top level of the port
    function: str  # what the host calls
    arguments: list[str]  # host code for its arguments


class Target(ABC):
    on_gpu: bool
    threads: Sequence[passes.Pass]  # those that share a kernel's work among its threads
    title: str
    requires: tuple[str, ...]

    def __init__(self, imports: Imports) -> None:
        self.imports = imports
        self.knobs: list[Knob] = []  # those that the kernels printed so far depend on

    @abstractmethod
    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        """`width` is host code for how many iterations can run at once."""

    def preamble(self) -> str:
        """Code that has to run once, before the kernels are defined."""
        return ""


class GpuTarget(Target):
    on_gpu = True
    threads: Sequence[passes.Pass] = passes.GPU_TEAMS


def fault_parameter(kernel: ir.Kernel) -> list[str]:
    return ["fault"] if walk.has_checks(kernel.body) else []


def compiled_helpers(imports: Imports) -> str:
    if not imports.compiled:
        return ""
    register = imports.use("kernel_jit", "compile_with_kernels")
    return f"{register}({', '.join(sorted(imports.compiled))})"
