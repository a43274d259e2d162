"""Run a port under one of NVIDIA's command-line tools."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.check.job import Candidate, Job
from workbench.check.timing.sides import setup_for
from workbench.errors import WorkbenchError
from workbench.guest.messages.wire import encode
from workbench.guest_command import guest_command
from workbench.worker import CANCEL_POLL_S


class ToolFailed(WorkbenchError):
    """The tool is missing, or gave no result."""


@dataclass(frozen=True)
class ToolOutput:
    log: str  # the tool's own
    output: str  # the port's
    port_ended_well: bool = True


def run_under(
    tool: Sequence[str], job: Job, candidate: Candidate, calls: Sequence[int], timeout_s: float
) -> ToolOutput:
    """`tool` is a program's name and its options."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which(tool[0]) or shutil.which(tool[0], path=toolkit)
    if program is None:
        raise ToolFailed(
            f"{tool[0]} is not installed. It comes with the CUDA Toolkit: "
            "put that on PATH, or set CUDA_HOME."
        )
    folder = Path(tempfile.mkdtemp(prefix="tool-", dir=job.scratch))
    log, output = folder / "tool.log", folder / "output.log"
    arguments = encode(setup_for(job, candidate))
    port = guest_command(job.options.python, "timing.once", arguments, *map(str, calls))
    log.touch()
    with output.open("wb") as sink, job.sandbox() as sandbox:
        process = subprocess.Popen(
            sandbox.command([program, "--log-file", log.name, *tool[1:], *port]),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        if not _ends_in_time(process, job, timeout_s):
            raise ToolFailed(f"{tool[0]} did not finish within {timeout_s:.0f} s. Raise --budget.")
    texts = (log.read_text(errors="replace"), output.read_text(errors="replace"))
    return ToolOutput(*texts, port_ended_well=process.returncode == 0)


def _ends_in_time(process: subprocess.Popen[bytes], job: Job, timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    try:
        while process.poll() is None and time.monotonic() < deadline:
            job.progress.raise_if_cancelled()
            time.sleep(CANCEL_POLL_S)
        return process.returncode is not None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
