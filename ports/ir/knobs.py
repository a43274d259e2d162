"""The constants of a `cuda` port that may be tuned. Kernels and host code both read them."""

from dataclasses import dataclass

from ports import ir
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


TILE = Setting("TILE", 1024, (512, 1024, 2048), "Elements in a tile of shared memory.")
TILE_SIDE = Setting("TILE_SIDE", 44, (32, 44), "Elements along a square tile of shared memory.")
ONE_BLOCK = Setting("ONE_BLOCK", 4096, (1024, 4096, 16384), "Steps this small get one block.")
AHEAD = Setting("AHEAD", 8, (4, 8, 16), "Iterations of a recurrence that are loaded at once.")
BATCH = Setting("BATCH", 4, (2, 4, 8), "Elements of a map that a thread takes at once.")
STEP_BLOCK = Setting("STEP_THREADS", 1024, (256, 512, 1024), "Threads in a block that takes steps.")
BLOCK = Setting("BLOCK_THREADS", 256, (128, 256, 512, 1024), "Threads in a block, at most.")
UNROLL = Setting("UNROLL", 8, (2, 4, 8), "Terms of a reduction that a thread loads at once.")

# Those that matter most come first.
_ALL = TILE, TILE_SIDE, ONE_BLOCK, AHEAD, BATCH, STEP_BLOCK, BLOCK, UNROLL
SETTINGS = {setting.name: setting for setting in _ALL}
