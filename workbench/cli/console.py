"""Progress and messages on stderr, and results on stdout."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.progress import Progress


def tell(message: str) -> None:
    print(f"gpubench: {message}", file=sys.stderr, flush=True)


@contextmanager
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
