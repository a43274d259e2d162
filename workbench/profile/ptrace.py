"""Whether this machine lets py-spy read another process of ours."""

import ctypes
import os
from pathlib import Path

YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
CAP_SYS_PTRACE = 19


def yama_scope() -> int:
    """0: any process of ours; 1: descendants, or by consent; 2: privileged only; 3: nobody."""
    scope = int(YAMA_SCOPE.read_text()) if YAMA_SCOPE.exists() else 0
    return 0 if scope < 3 and _is_privileged() else scope


def ptrace_obstacle() -> str | None:
    """Why py-spy cannot read even a program that consents, with the remedy."""
    if (scope := yama_scope()) >= 2:
        return f"kernel.yama.ptrace_scope is {scope}; an administrator can set it to 1"
    if not _can_read_memory():
        return "process_vm_readv is denied; start the container with --cap-add SYS_PTRACE"
    return None


def _is_privileged() -> bool:
    status = Path("/proc/self/status").read_bytes()
    capabilities = int(status.partition(b"CapEff:")[2].split()[0], 16)
    return bool(capabilities >> CAP_SYS_PTRACE & 1)


def _can_read_memory() -> bool:
    """A seccomp filter refuses even an empty read of our own memory."""
    empty = ctypes.c_ulong(0)
    return ctypes.CDLL(None).process_vm_readv(os.getpid(), None, empty, None, empty, empty) == 0
