"""A recorder in a session of its own, which a hang-up of the user's terminal does not reach."""

import os
import signal
import subprocess
import sys
import termios
import threading
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from workbench.errors import WorkbenchError
from workbench.profile import output_relay
from workbench.profile.control import OLDER_OUTPUT_FILE, OUTPUT_FILE
from workbench.profile.options import LaunchOptions
from workbench.profile.recording import LocalRecording
from workbench.record.store import Run
from workbench.record.target import RunInfo

LOG_FILE = "output.recorder.log"
TERMINAL_SIZE = (24, 80)
# Our own import path, since the user's folder or PYTHONPATH may hold another `workbench`.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; from workbench.profile.detached import main; main()"
)


class DetachedRecording:
    def __init__(self, run: Run, options: LaunchOptions, lock: BinaryIO) -> None:
        self._run = run
        command = [sys.executable, "-I", "-c", _BOOT, str(run.folder), str(lock.fileno())]
        with lock, run.path(LOG_FILE).open("wb") as log:
            self._process = subprocess.Popen(
                [*command, *filter(None, sys.path)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        assert self._process.stdin is not None
        with self._process.stdin as pipe:
            # The paths among the options have done their job in `prepare`.
            plain = replace(options, out=None, cwd=None, env=dict(options.env))
            pipe.write(msgspec.json.encode(plain))
        threading.Thread(target=self._process.wait, daemon=True).start()  # leave no zombie

    def wait(self) -> RunInfo:
        self._process.wait()
        return self._run.info()

    def wait_for_exit(self) -> int | None:
        return self.wait().target.exit_code


def main() -> None:
    run, lock_fd = Run(Path(sys.argv[1])), int(sys.argv[2])
    os.set_inheritable(lock_fd, False)
    options = msgspec.json.decode(sys.stdin.buffer.read(), type=LaunchOptions)
    # A caller in the background ignores SIGINT, and the program would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    master, slave = terminal = _open_terminal()
    _start_relay(run, master)
    try:
        recording = LocalRecording(run, options, open(lock_fd, "wb"), terminal)  # noqa: SIM115
    except WorkbenchError as error:
        run.save_info(replace(run.info(), state="finished", notes=(str(error),)))
        return
    os.close(slave)
    recording.wait()


def _open_terminal() -> tuple[int, int]:
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, TERMINAL_SIZE)
    attributes = termios.tcgetattr(slave)
    attributes[1] &= ~termios.OPOST  # save the bytes as they were printed
    termios.tcsetattr(slave, termios.TCSANOW, attributes)
    return master, slave


def _start_relay(run: Run, master: int) -> None:
    files = [run.path(OUTPUT_FILE), run.path(OLDER_OUTPUT_FILE)]
    command = [sys.executable, "-I", "-S", output_relay.__file__, *map(str, files)]
    subprocess.Popen(command, stdin=master, start_new_session=True)
