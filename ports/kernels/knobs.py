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


BLOCK = Setting("BLOCK_THREADS", 256, (128, 256, 512, 1024), "Threads in a block, at most.")
STEP_BLOCK = Setting("STEP_THREADS", 1024, (256, 512, 1024), "Threads in a block that takes steps.")
BATCH = Setting("BATCH", 4, (2, 4, 8), "Elements of a map that a thread takes at once.")
AHEAD = Setting("AHEAD", 8, (4, 8, 16), "Iterations of a recurrence that are loaded at once.")
TOGETHER = Setting("TOGETHER", 4, (1, 2, 4, 8), "Iterations that share the loads of their rows.")
TILE = Setting("TILE", 1024, (256, 512, 1024, 2048), "Elements in a tile of shared memory.")
TILE_SIDE = Setting("TILE_SIDE", 32, (32, 44), "Elements along a tile of shared memory.")
UNROLL = Setting("UNROLL", 8, (2, 4, 8), "Terms of a reduction that a thread loads at once.")

# Those that matter most come first.
SETTINGS = {s.name: s for s in (TILE, TILE_SIDE, TOGETHER, STEP_BLOCK, BATCH, AHEAD, BLOCK, UNROLL)}
