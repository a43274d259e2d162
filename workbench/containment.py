"""Run the user's code again, contained by the kernel: see docs/internals/containment.md."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from workbench.disk import require_room
from workbench.errors import WorkbenchError
from workbench.guest.messages.sandbox import (
    DENIED_FILE,
    PID_FILE,
    REPORT_FILE,
    Effects,
    Means,
    Settings,
)
from workbench.guest_command import guest_command
from workbench.scratch import scratch_folder

SCHEDULER_VARIABLE = "DASK_SCHEDULER_ADDRESS"
PROBE_TIMEOUT_S = 60.0
# Each writes a file, and ends well only if that went as its means promises.
_PROBES: dict[Means, str] = {
    "redirect": 'echo x > "$0" && test -s "$0" && ls "${0%/*}" | grep -q "${0##*/}"',
    "deny": '! (echo x > "$0")',
}
UNCOMPARED: dict[Means, str] = {
    "deny": "This machine can only deny writes and the network, so neither was compared.",
    "none": "It ran uncontained, so the files that it writes were not compared.",
}


class NotContained(WorkbenchError):
    def __init__(self) -> None:
        super().__init__(
            "Checking runs your code again, and this machine cannot contain that: it allows "
            "neither ptrace with seccomp nor Landlock. The code's writes, commands and network "
            "calls would really happen again, many times. If that is harmless, as on a copy of "
            "the data, give --allow-uncontained."
        )


@dataclass(frozen=True)
class Permissions:
    """What the user has allowed a second run."""

    effects: bool = False  # the network, devices and signals
    uncontained: bool = False  # everything, where writes cannot be redirected

    def means(self) -> Means:
        """Raises `NotContained` if the code may not run."""
        if (offered := offered_means()) == "redirect":
            return offered
        if offered == "none" and not self.uncontained:
            raise NotContained
        return "none" if self.uncontained else offered


@functools.cache
def offered_means() -> Means:
    """The best that is seen to work here."""
    for means, script in _PROBES.items():
        with scratch_folder() as folder, Sandbox(folder, Permissions(), means=means) as sandbox:
            command = sandbox.command(["/bin/sh", "-c", script, str(target := folder / "probe")])
            with contextlib.suppress(subprocess.SubprocessError):
                quiet = subprocess.DEVNULL
                subprocess.run(
                    command, stdin=quiet, capture_output=True, timeout=PROBE_TIMEOUT_S, check=True
                )
                if not target.exists():
                    return means
            require_room(folder)  # or a full disk would pass for a kernel that offers nothing
    return "none"


class Sandbox:
    """For one command, as a context manager. What that writes is kept under `parent` until exit.

    Only the `direct` folders are written in place.
    """

    def __init__(
        self,
        parent: Path,
        permissions: Permissions,
        direct: Sequence[Path] = (),
        *,
        means: Means | None = None,
    ) -> None:
        self.means = means or permissions.means()
        _make_gpu_devices()
        with contextlib.ExitStack() as stack:
            self.folder = stack.enter_context(scratch_folder(parent))
            self._control = stack.enter_context(scratch_folder())
            self._cleanup = stack.pop_all()
        self._settings = Settings(
            self.means,
            parent=os.getpid(),
            direct=[str(path.resolve()) for path in (self.folder, *direct)],
            scratch=str(self.folder),
            control=str(self._control),
            allow_effects=permissions.effects,
            endpoints=_scheduler_endpoints(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def as_second_run(self, first_run: tuple[float, float], hides: bool, linger_s: float) -> None:
        self._settings = replace(
            self._settings, first_run=first_run, hides_leftovers=hides, linger_s=linger_s
        )

    def command(self, command: Sequence[str]) -> list[str]:
        """Start it from a thread that outlives it: the kernel ends it when that thread does."""
        settings = msgspec.json.encode(self._settings).decode()
        python, *launch = guest_command(sys.executable, "sandbox.launch", settings, *command)
        return [python, "-IS", *launch]

    def program_pid(self) -> int | None:
        """Under a supervisor, the program is not the process that was started."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self._control / PID_FILE).read_bytes())
        return None

    def denied(self) -> list[str]:
        """So far. Each completes "it ..."."""
        with contextlib.suppress(FileNotFoundError):
            return (self._control / DENIED_FILE).read_text(errors="replace").splitlines()
        return []

    def effects(self) -> Effects | None:
        """Once the program has ended under a supervisor."""
        with contextlib.suppress(FileNotFoundError):
            return Effects(**json.loads((self._control / REPORT_FILE).read_bytes()))
        return None


def _scheduler_endpoints() -> list[tuple[str, int]]:
    """Naming a Dask cluster with --scheduler is the user's word that ports may reach it."""
    address = os.environ.get(SCHEDULER_VARIABLE, "")
    with contextlib.suppress(OSError, ValueError):
        url = urllib.parse.urlsplit(address if "//" in address else f"//{address}")
        if url.hostname and url.port:
            return [(str(found[4][0]), url.port) for found in socket.getaddrinfo(url.hostname, 0)]
    return []


@functools.cache
def _make_gpu_devices() -> None:
    """After a restart, CUDA has a setuid helper do this, which no contained process can run."""
    is_missing = os.path.exists("/dev/nvidiactl") and not os.path.exists("/dev/nvidia-uvm")
    if is_missing and (helper := shutil.which("nvidia-modprobe")):
        subprocess.run([helper, "--unified-memory", "-c=0"], capture_output=True, check=False)
