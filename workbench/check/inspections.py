"""The tools that a port can be inspected with, and what each looks for."""

NSIGHT = "ncu"  # Nsight Compute. The others are compute-sanitizer's.
INSPECTIONS = {
    "memcheck": "bad memory accesses",
    "racecheck": "races in shared memory",
    "initcheck": "reads of device memory that nothing wrote",
    "synccheck": "misused barriers",
    NSIGHT: "poor warp efficiency and coalescing",
}
