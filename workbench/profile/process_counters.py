"""What the kernel has counted for a process, without its children. None once it is reaped."""

import os

# Places in /proc/PID/stat, after the command's name.
MINOR_FAULTS, USER_TICKS, SYSTEM_TICKS = 7, 11, 12


def page_faults(pid: int) -> int | None:
    return _total(pid, MINOR_FAULTS)


def cpu_s(pid: int) -> float | None:
    ticks = _total(pid, USER_TICKS, SYSTEM_TICKS)
    return None if ticks is None else ticks / os.sysconf("SC_CLK_TCK")


def _total(pid: int, *places: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
        return sum(int(fields[place]) for place in places)
    except (OSError, IndexError):
        return None
