"""The saved runs of a working folder: list them, remove them, pack one to share."""

import shutil
import zipfile
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.record.samples import SAMPLES_FILE
from workbench.record.store import FACTS_FILE, INFO_FILE, RUNS_FOLDER, Run

SHARED_FOLDERS = ("sources", "ports", "checks", "named", "gpu-trace")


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


def pack(run: Run, archive: Path) -> None:
    """Zip the run without its captured data or the program's input and output."""
    try:
        with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
            for path in run_files(run):
                inside = path.relative_to(run.folder)
                if path != archive.resolve() and _is_shareable(inside):
                    packed.write(path, Path(archive.stem) / inside)
    except OSError as error:
        raise WorkbenchError(f"Cannot write {archive}: {error}. Choose another -o.") from error


def _is_shareable(inside: Path) -> bool:
    match inside.parts:
        case ("captures", _, name):
            return name == FACTS_FILE
        case (name,) | ("ranks", _, name):
            return name in (INFO_FILE, SAMPLES_FILE)
    return inside.parts[0] in SHARED_FOLDERS and "__pycache__" not in inside.parts
