"""The constants of a `cuda` port that may be tuned. Kernels and host code both read them."""

from dataclasses import dataclass

from ports.kernels import ir
from ports.port import Knob


@dataclass(frozen=True)
class Setting:
    name: str
    default: int
    choices: tuple[int, ...]
    meaning: str

    @property
    def var(self) -> ir.Var:
        return ir.Var(self.name)

    @property
    def knob(self) -> Knob:
        return Knob(self.name, self.choices)


BLOCK = Setting("BLOCK_THREADS", 256, (64, 128, 256, 512, 1024), "Threads in a block, at most.")
STEP_BLOCK = Setting("STEP_THREADS", 1024, (128, 256, 512, 1024), "The same, for kernels in steps.")
BATCH = Setting("BATCH", 4, (1, 2, 4, 8), "Elements that a thread loads at once.")

SETTINGS = {setting.name: setting for setting in (BLOCK, STEP_BLOCK, BATCH)}
