"""What a program does that limits how early its ports may start."""

import re
from dataclasses import dataclass
from typing import Self

from workbench.record.store import Run

# A thread that imports or holds CUDA is lost in a fork.
_FORKS = re.compile(
    r"multiprocessing|ProcessPool|\bfork|joblib|n_jobs|DataLoader|dask|mpi4py|pathos|\bray\b"
)
# Such a program must be the first to open a GPU.
_CHOOSES_DEVICE = re.compile(r"CUDA_VISIBLE_DEVICES|set_device|setDevice|select_device|\bDevice\(")


@dataclass(frozen=True)
class StartupLimits:
    forks: bool
    chooses_device: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        sources = [run.source_path(file).read_text(errors="replace") for file in run.source_files()]
        return cls(any(map(_FORKS.search, sources)), any(map(_CHOOSES_DEVICE.search, sources)))

    @property
    def allow_warming(self) -> bool:
        """Whether the patched program may load its ports while it does other work."""
        return not (self.forks or self.chooses_device)
