"""How much of the device a kernel's launch shape can fill, and what stops it filling more."""

import math
from dataclasses import dataclass
from typing import Literal

from workbench.guest.messages.trace import DeviceLimits, KernelShape

LOW_OCCUPANCY = 0.25
WARP_THREADS = 32
REGISTER_UNIT = 256  # a warp is given registers in multiples of this
SHARED_UNIT_BYTES = 128
SCHEDULERS = 4  # each has a quarter of a multiprocessor's registers

Limiter = Literal["grid size", "block size", "registers", "shared memory"]


@dataclass(frozen=True)
class Occupancy:
    fraction: float
    limiter: Limiter


def occupancy(shape: KernelShape, limits: DeviceLimits) -> Occupancy:
    warps = math.ceil(shape.block_threads / WARP_THREADS)
    warp_registers = _round_up(max(1, shape.registers) * WARP_THREADS, REGISTER_UNIT)
    warps_by_registers = limits.registers // SCHEDULERS // warp_registers * SCHEDULERS
    shared = _round_up(shape.shared_bytes + limits.reserved_shared_bytes, SHARED_UNIT_BYTES)
    resident_blocks: dict[Limiter, float] = {
        "block size": min(limits.blocks, limits.threads // (warps * WARP_THREADS)),
        "registers": warps_by_registers // warps,
        "shared memory": limits.shared_bytes // max(1, shared),
        "grid size": shape.blocks / limits.multiprocessors,
    }
    limiter = min(resident_blocks, key=resident_blocks.__getitem__)
    return Occupancy(resident_blocks[limiter] * warps * WARP_THREADS / limits.threads, limiter)


def _round_up(size: int, unit: int) -> int:
    return math.ceil(size / unit) * unit
