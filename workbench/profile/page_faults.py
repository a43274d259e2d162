"""Whether two runs of a program used their heap alike.

glibc gives the top of its heap back to the system whenever that is free. So a loop over large
temporaries faults them in again at each step, unless some small, lasting allocation happens to lie
above them. That accident can halve a program's time, and a hook can cause it or undo it.
"""

# glibc then keeps what is freed. Any setting freezes the mmap threshold, so give it its top value.
UNTRIMMED_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(1 << 40), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
FELT_FAULTS_PER_S = 50_000  # about a tenth of the time


def faulted_more(faults: int | None, than: int | None, wall_s: float | None) -> bool:
    """By enough to change the time of a program that takes `wall_s`. False if any is unknown."""
    if faults is None or than is None or wall_s is None:
        return False
    return faults - than > max(than, FELT_FAULTS_PER_S * max(wall_s, 1.0))
