import pytest

from workbench.guest.messages.trace import DeviceLimits, KernelShape
from workbench.trace.occupancy import Occupancy, occupancy

H100 = DeviceLimits(132, 2048, 233_472, 65_536, 32, 1024)


@pytest.mark.parametrize(
    ("blocks", "threads", "registers", "shared", "expected"),
    [
        (9999, 256, 32, 0, Occupancy(1.0, "block size")),
        (9999, 32, 32, 0, Occupancy(0.5, "block size")),
        (9999, 256, 40, 0, Occupancy(0.75, "registers")),
        (9999, 256, 255, 0, Occupancy(0.125, "registers")),
        (9999, 128, 32, 48 << 10, Occupancy(0.25, "shared memory")),
        (66, 256, 32, 0, Occupancy(0.0625, "grid size")),
    ],
)
def test_the_scarcest_resource_limits(blocks, threads, registers, shared, expected):
    assert occupancy(KernelShape("k", "k", blocks, threads, registers, shared), H100) == expected
