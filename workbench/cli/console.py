"""Progress and messages on stderr, and results on stdout."""

import contextlib
import io
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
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
def stderr_progress(
    ongoing: Progress | None = None, reword: Callable[[str], str] = str
) -> Iterator[Progress]:
    """One moving line in a terminal, plain lines in a log. Both give the time left."""
    progress = ongoing or Progress()

    def time_left() -> str:
        return f" (about {math.ceil(left_s)} s left)" if (left_s := progress.left_s) else ""

    if not sys.stderr.isatty():
        progress.listen(lambda message: tell(reword(message) + time_left()), lambda message: None)
        yield progress
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    said, spinner = ["", ""], Spinner("line")

    def note_step(message: str) -> None:
        said[:] = reword(message), ""

    def note_detail(message: str) -> None:
        said[1] = f": {message}"

    def line() -> Spinner:
        spinner.update(text=Text(f"{''.join(said)}{time_left()}"))
        return spinner

    progress.listen(note_step, note_detail)
    with Live(console=Console(stderr=True), transient=True, get_renderable=line):
        yield progress
