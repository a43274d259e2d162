"""The saved runs of a working folder: list them and remove them."""

import shutil
from pathlib import Path

from workbench.record.store import INFO_FILE, RUNS_FOLDER, Run


def recent_runs() -> list[Run]:
    """The runs under `.gpubench/`, newest first."""
    found = Path(RUNS_FOLDER).glob(f"*/{INFO_FILE}")
    newest_first = sorted(found, key=lambda info: info.stat().st_mtime, reverse=True)
    return [Run(info.parent) for info in newest_first]


def run_files(run: Run) -> list[Path]:
    return sorted(
        path for path in run.folder.rglob("*") if path.is_file() and not path.is_symlink()
    )


def size_bytes(run: Run) -> int:
    return sum(path.stat().st_size for path in run_files(run))


def remove(run: Run) -> None:
    shutil.rmtree(run.folder)
