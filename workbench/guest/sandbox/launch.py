"""`launch SETTINGS COMMAND...` runs a command in containment, and ends as that ends."""

from __future__ import annotations

import glob
import json
import os
import resource
import signal
import sys
from typing import NoReturn

from ..messages.sandbox import PID_FILE, Settings
from ..messages.variables import CONTROL_FOLDER
from . import kernel, places

FAILED = 125


def main() -> None:
    settings, command = Settings(**json.loads(sys.argv[1])), sys.argv[2:]
    kernel.set_option(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != settings.parent:
        os._exit(FAILED)
    if settings.means == "redirect":
        _supervise(settings, command)
    _become(settings, command)


def _supervise(settings: Settings, command: list[str]) -> NoReturn:
    from .supervisor import Supervisor

    # Yama lets a process read only its descendants, which orphans must then stay.
    kernel.set_option(kernel.PR_SET_CHILD_SUBREAPER, 1)
    traced, tell_traced = os.pipe()
    if (pid := os.fork()) == 0:
        os.close(tell_traced)
        if not os.read(traced, 1):
            os._exit(FAILED)
        _become(settings, command)
    supervisor = Supervisor(settings, pid)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
        signal.signal(number, signal.SIG_IGN)  # the program may signal its whole group
    os.write(tell_traced, b".")
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # so that its pipes end with it
        if descriptor > 2:
            os.closerange(descriptor, descriptor + 1)
    code = os.waitstatus_to_exitcode(supervisor.run())
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


def _become(settings: Settings, command: list[str]) -> NoReturn:
    try:
        with open(f"{settings.control}/{PID_FILE}", "w") as file:
            file.write(str(os.getpid()))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        if settings.means != "none":
            _restrict(settings)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"Cannot start {command[0]}: {error}", file=sys.stderr, flush=True)
    os._exit(FAILED)


def _restrict(settings: Settings) -> None:
    resource.setrlimit(
        resource.RLIMIT_CORE, (0, 0)
    )  # the kernel would write it in the user's folder
    devices = [path for name in places.DEVICES for path in glob.glob(f"/dev/{name}")]
    writable = [*settings.direct, settings.control, "/proc", *devices]
    if settings.means == "deny":
        own = [folder for folder in places.Caches().folders if os.path.isdir(folder)]
        os.environ.update(dict.fromkeys(places.CACHE_VARIABLES, f"{settings.direct[-1]}/caches"))
        os.environ["TMPDIR"] = settings.control
        kernel.write_only_in([*writable, *own], signals_too=not settings.allow_effects)
        kernel.deny_what_landlock_misses(settings.allow_effects)
        return
    os.environ.update(CONTROL_FOLDER.holding(settings.control))
    # Under the supervisor Landlock is a second line, which no mistake in redirecting gets past.
    if kernel.landlock_version() and not settings.allow_effects:
        kernel.write_only_in(writable)
    kernel.stop_for_supervisor()
