"""Progress and messages on stderr, and results on stdout."""

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

from workbench.progress import Progress

if TYPE_CHECKING:
    from workbench.report.blocks import Block


def make_streams_safe() -> None:
    """A stream that is closed, or an encoding that lacks a letter, must not cost the result."""
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show(blocks: Iterable["Block"], stream: TextIO | None = None) -> None:
    """Print a result: in colour and at the terminal's width, or plainly into a file or pipe."""
    from rich.console import Console

    from workbench.report.text import plain_text, print_blocks

    stream = stream or sys.stdout
    if stream.isatty():
        print_blocks(blocks, Console(file=stream))
    else:
        stream.write(plain_text(blocks))


def tell(message: str) -> None:
    with contextlib.suppress(OSError):  # a log on a full disk must not cost the work
        print(f"gpubench: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def stderr_progress() -> Iterator[Progress]:
    """A moving bar in a terminal, plain lines in a log."""
    if not sys.stderr.isatty():
        yield Progress(tell)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(bar_width=12),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as display:
        task = display.add_task("", total=None)
        yield Progress(lambda message: display.update(task, description=message))
