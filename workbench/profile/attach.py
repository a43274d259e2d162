"""Describes a Python program that is already running."""

import itertools
import os
from pathlib import Path

import psutil

from workbench.errors import WorkbenchError
from workbench.profile.program import main_file
from workbench.profile.project import find_project
from workbench.profile.ptrace import yama_scope
from workbench.profile.samplers.pyspy import why_unreadable
from workbench.record.target import Target


def attached_target(pid: int) -> Target:
    try:
        process = psutil.Process(pid)
        python, cwd, command = process.exe(), Path(process.cwd()), process.cmdline()
    except (psutil.NoSuchProcess, ValueError, OverflowError) as error:
        raise WorkbenchError(
            f"There is no process {pid}. `pgrep -a python` lists yours."
        ) from error
    except psutil.AccessDenied as error:
        raise WorkbenchError(
            f"Process {pid} is not yours to read. Attach as its owner, or as root."
        ) from error
    if reason := why_unreadable(pid):
        remedy = "Check that it is the Python process itself, and not a shell around it."
        if "permission" in reason.lower():
            scope = yama_scope()
            reason += f", and kernel.yama.ptrace_scope is {scope}" if scope else ""
            remedy = "Attach as root, or start the program with gpubench, which needs no privilege."
        raise WorkbenchError(f"Cannot attach to process {pid}: {reason}. {remedy}")
    argv = _program_arguments(command)
    project = find_project(main_file(argv, cwd) if argv else None, cwd)
    if os.path.isabs(command[0]) and os.path.isfile(command[0]):
        python = command[0]  # a venv's link, where `exe` is the interpreter behind it
    return Target(argv or ("-",), python, str(cwd), str(project), pid, attached=True)


def _program_arguments(command: list[str]) -> tuple[str, ...]:
    """What follows the interpreter's own options."""
    words = iter(command[1:])
    for word in words:
        if word in ("-W", "-X"):
            next(words, None)
        elif word in ("-m", "-c") or not word.startswith("-"):
            return tuple(itertools.chain([word], words))
    return ()
