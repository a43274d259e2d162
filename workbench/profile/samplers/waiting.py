"""Corrects the two cases in which a thread's state misleads about whether it computes."""

import re

from workbench.profile.samplers.interface import RawStack, SampledThread

_STANDARD_FILE = re.compile(r".*/lib(?:64)?/python\d\.\d+t?/(?!(?:site|dist)-packages/)(.+)")
_BLOCKING_FUNCTIONS = {
    "concurrent/futures/thread.py": {"_worker"},
    "multiprocessing/connection.py": {"_recv"},
    "multiprocessing/pool.py": {"_handle_tasks", "worker"},
    "multiprocessing/popen_fork.py": {"poll"},
    "multiprocessing/resource_tracker.py": {"main"},
    "multiprocessing/synchronize.py": {"__enter__"},
    "socket.py": {"accept", "create_connection", "readinto"},
    "ssl.py": {"read"},
    "subprocess.py": {"_try_wait", "_wait", "communicate"},
    "threading.py": {"_shutdown", "_wait_for_tstate_lock"},
}


def mark_blocking_calls(thread: SampledThread) -> None:
    """On Python 3.10 py-spy sees every thread as computing, so go by the function that it is in."""
    for stack in [stack for stack in thread.busy_s if _is_blocking(stack)]:
        thread.waiting_s[stack] = thread.waiting_s.get(stack, 0.0) + thread.busy_s.pop(stack)


def mark_native_threads(threads: list[SampledThread], process_cpu_s: float) -> None:
    """A main thread that sleeps while a library's own threads use the CPU is computing."""
    own = [thread for thread in threads if thread.role != "child"]
    unexplained_s = process_cpu_s - sum(sum(thread.busy_s.values()) for thread in own)
    for main in (thread for thread in own if thread.role == "main"):
        stacks = [stack for stack in main.waiting_s if _standard_file(stack) is None]
        if unexplained_s > sum(main.waiting_s[stack] for stack in stacks) / 2:
            for stack in stacks:
                main.busy_s[stack] = main.busy_s.get(stack, 0.0) + main.waiting_s.pop(stack)


def _is_blocking(stack: RawStack) -> bool:
    file = _standard_file(stack)
    return file is not None and stack[-1][0].rpartition(".")[2] in _BLOCKING_FUNCTIONS.get(file, ())


def _standard_file(stack: RawStack) -> str | None:
    """The file of the standard library that the stack ends in."""
    standard = _STANDARD_FILE.fullmatch(stack[-1][1]) if stack else None
    return standard[1] if standard else None
