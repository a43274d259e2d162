"""Makes signals reach the program as if gpubench did not stand in front of it."""

import contextlib
import signal
import subprocess
from collections.abc import Iterator
from types import FrameType

from workbench.profile.process import Program

FORWARDED = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
)  # fmt: skip
WITNESS_WAIT_S = 0.2


@contextlib.contextmanager
def forwarding_signals(program: Program) -> Iterator[None]:
    """Pass on the signals that were sent to gpubench alone. Use it in the main thread.

    A terminal signals the whole process group, and then a second Ctrl-C from us would break into
    the program's clean-up. An idle child in the group is the witness that tells the two apart.
    """
    witnesses = [_start_witness()]

    def forward(number: int, frame: FrameType | None) -> None:
        witness = witnesses[-1]
        try:
            witness.wait(WITNESS_WAIT_S)
        except subprocess.TimeoutExpired:
            program.send_signal(number)
        else:
            witnesses.append(_start_witness())

    handled = [number for number in FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, forward) for number in handled}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for witness in witnesses:
            witness.communicate()


def _start_witness() -> "subprocess.Popen[bytes]":
    """`cat` ends when its pipe closes, so it never outlives us."""
    command = ["/bin/sh", "-c", "ulimit -c 0; exec /bin/cat"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
