"""Run the user's code a second time without a second set of consequences."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..boot import GUEST_PACKAGE
from ..serve import die_with
from . import calls
from .calls import absolute, real_files
from .overlay import WRITE_FLAGS, Backdrop, Overlay

SETTINGS_VARIABLE = "GPUBENCH_SANDBOX"
BLOCKED_FILE = "blocked.txt"
# These start commands only to ask about the machine, to compile, or to run the program's workers.
TOOLING_PACKAGES = frozenset(
    {"ctypes", "platform", "uuid", "multiprocessing", "joblib", "loky", "threadpoolctl", "psutil"}
    | {"numpy", "scipy", "sklearn", "matplotlib", "numba", "numba_cuda", "cuda", "cupy", "cupyx"}
    | {"torch", "triton", "jax", "warp", "mojo"}
)
_COMMAND_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_TEMPFILE_EVENTS = ("tempfile.mkstemp", "tempfile.mkdtemp")
_EVENTS = frozenset(("open", *_COMMAND_EVENTS, *_NETWORK_EVENTS, *_TEMPFILE_EVENTS))


class EffectBlocked(Exception):
    """The code tried something that cannot be sent to a scratch folder."""


class Sandbox(Overlay):
    allow_effects = False
    ends_program = False
    blocked: str | None = None

    def written(self) -> dict[str, str]:
        with real_files():
            return super().written()

    def deleted(self) -> list[str]:
        with real_files():
            return super().deleted()


_backdrop: Backdrop | None = None


@contextlib.contextmanager
def contained(scratch: str | os.PathLike[str], allow_effects: bool) -> Iterator[Sandbox]:
    """Send file writes to `scratch`. Raises `EffectBlocked` even if the code inside caught it."""
    with real_files():
        sandbox = Sandbox(os.fspath(scratch))
        cwd = os.getcwd()
    _enter(sandbox, allow_effects)
    try:
        show(_backdrop)
        yield sandbox
    finally:
        calls.overlays.remove(sandbox)
        with real_files():
            os.chdir(cwd)
    if sandbox.blocked:
        raise EffectBlocked(sandbox.blocked)


def show(backdrop: Backdrop | None) -> None:
    """Have contained code see the folder and the files that a captured call saw."""
    global _backdrop
    _backdrop = backdrop
    if backdrop and (overlay := calls.overlay_in_force()):
        overlay.backdrop = backdrop
        with real_files():  # so that native code, too, writes its relative paths to scratch
            os.chdir(overlay.mirror_folder(backdrop.cwd))


def install() -> None:
    """Contain this whole process: the hook for a rerun and its workers."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    sandbox = Sandbox(settings["scratch"], tuple(settings["direct"]), settings["since"])
    sandbox.ends_program = True
    if os.getppid() == settings["parent"]:
        die_with(settings["parent"])
    _enter(sandbox, settings["allow_effects"])


def _enter(sandbox: Sandbox, allow_effects: bool) -> None:
    sandbox.allow_effects = allow_effects
    calls.redirect_file_functions()
    _listen()
    calls.overlays.append(sandbox)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not isinstance(sandbox := calls.overlay_in_force(), Sandbox):
        return
    with real_files():
        if event in _TEMPFILE_EVENTS:
            sandbox.adopt_temporary(os.fsdecode(arguments[0]))
        elif not sandbox.allow_effects and (effect := _effect(sandbox, event, arguments)):
            sandbox.blocked = effect
            if sandbox.ends_program:
                with open(os.path.join(sandbox.scratch, BLOCKED_FILE), "w") as note:
                    note.write(effect)
                os._exit(1)
            raise EffectBlocked(effect)


def _effect(sandbox: Sandbox, event: str, arguments: tuple[Any, ...]) -> str | None:
    """What the audited step would do outside the sandbox, if anything."""
    if event in _COMMAND_EVENTS:
        command = arguments[event == "os.spawn"]
        is_tooling = _calling_package() in TOOLING_PACKAGES
        return None if is_tooling else f"runs the outside command `{os.fsdecode(command)}`"
    if event in _NETWORK_EVENTS:
        address = arguments[1]
        if isinstance(address, tuple):
            return f"uses the network ({address[0]}, port {address[1]})"
        is_own = address is None or _calling_package() == "multiprocessing"
        return None if is_own else f"connects to the socket {os.fsdecode(address)}"
    # What is left writes by a route that is not redirected, such as `io.FileIO`.
    if isinstance(arguments[0], int) or not arguments[2] & WRITE_FLAGS:
        return None
    path = absolute(sandbox, arguments[0])
    return None if sandbox.is_direct(path) else f"writes {path} in a way that cannot be redirected"


def _calling_package() -> str:
    frame: Any = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in (GUEST_PACKAGE, "subprocess", "os", "socket"):
            return package
        frame = frame.f_back
    return ""
