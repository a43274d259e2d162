"""What the host printer needs of a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from sys import maxsize

from ports import ir
from ports.emit.python import Imports
from ports.ir import walk
from ports.port import Knob, Precision
from ports.schedule import passes
from ports.schedule.device import CPU, GPU, Device

LONGEST_NUMBA_KERNEL, MOST_NUMBA_KERNELS = 1000, 200


@dataclass(frozen=True)
class PrintedKernel:
    definition: str  # goes at the top level of the port
    function: str  # what the host calls
    arguments: list[str]  # host code for its arguments


@dataclass(frozen=True)
class Options:
    """What any GPU target can be asked for."""

    resident: bool = False  # the program's arrays are CuPy's, and stay where they are
    precision: Precision = "full"
    on_cluster: bool = False  # its slabs of rows are Dask's tasks


class Target(ABC):
    on_gpu: bool
    threads: Sequence[passes.Pass]  # those that share a kernel's work among its threads
    title: str
    requires: tuple[str, ...]
    # On a GPU without CuPy: the runtime's module and `GroupDevice` that hold the arrays.
    arrays_in: tuple[str, str] | None = None
    draws_on_device = True  # where it is a GPU
    seeds_on_device = False  # its threads can have generators of their own

    def __init__(self, imports: Imports, options: Options) -> None:
        self.imports, self.options = imports, options
        self.knobs: list[Knob] = []  # those that the kernels printed so far depend on
        self.numbers = count()  # for the kernels, as they are printed

    @property
    def uses_cupy(self) -> bool:
        return self.on_gpu and not self.arrays_in

    @property
    def device(self) -> Device:
        if self.arrays_in:
            return replace(GPU, has_cupy=False, stream_from=maxsize)
        device = GPU if self.on_gpu else CPU
        return replace(device, stream_from=0) if self.options.on_cluster else device

    def array_module(self) -> str:
        """What host code makes its arrays with."""
        if self.arrays_in:
            return self.imports.use(*self.arrays_in)
        return "cp" if self.on_gpu else "np"

    @abstractmethod
    def print_kernel(self, kernel: ir.Kernel, width: str) -> PrintedKernel:
        """`width` is host code for how many iterations can run at once."""

    def preamble(self) -> str:
        """Code that has to run once, before the kernels are defined."""
        return ""


class GpuTarget(Target):
    on_gpu = True
    threads: Sequence[passes.Pass] = passes.GPU_TEAMS


class TooLong(NotImplementedError):
    def __init__(self, reason: str, kernel: ir.Kernel) -> None:
        super().__init__(reason)
        self.origin = kernel.origin


def refuse_slow_numba(kernel: ir.Kernel, kernels_before: int) -> None:
    """Numba's time to compile grows faster than a kernel's length: half a minute at this limit."""
    if sum(1 for _ in walk.statements(kernel.body)) > LONGEST_NUMBA_KERNEL:
        what = f"line {kernel.origin.line}'s loop is longer than {LONGEST_NUMBA_KERNEL} statements"
    elif kernels_before >= MOST_NUMBA_KERNELS:
        what = f"it has more than {MOST_NUMBA_KERNELS} kernels"
    else:
        return
    raise TooLong(f"{what}, which Numba is too slow to compile; split it, or try `cuda`", kernel)


def fault_parameter(kernel: ir.Kernel) -> list[str]:
    return ["fault"] if walk.has_checks(kernel.body) else []


def compiled_helpers(
    imports: Imports, module: str = "kernel_jit", register: str = "compile_with_kernels"
) -> str:
    if not imports.compiled:
        return ""
    return f"{imports.use(module, register)}({', '.join(sorted(imports.compiled))})"
