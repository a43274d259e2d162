"""Open a run where it lies, as a folder or as the archive that `gpubench runs pack` made of it."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from workbench.errors import WorkbenchError
from workbench.record.store import INFO_FILE, Run
from workbench.scratch import scratch_folder

MAX_UNPACKED_BYTES = 2 * 10**9


def is_pack(path: Path) -> bool:
    """Python also runs an archive, if it has a `__main__.py`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "__main__.py" not in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return path.suffix == ".zip" and path.is_file()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Run]:
    """A pack is unpacked into a temporary folder, so it stays as it is."""
    if not is_pack(path):
        yield Run.open(path)
        return
    with scratch_folder() as scratch:
        try:
            with zipfile.ZipFile(path) as archive:
                folder = _unpack(archive, scratch / path.stem)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise WorkbenchError(f"Cannot unpack {path}: {error}. Copy it again.") from error
        yield Run.open(folder)


def _unpack(archive: zipfile.ZipFile, into: Path) -> Path:
    if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise WorkbenchError(
            f"{archive.filename} holds over {MAX_UNPACKED_BYTES // 10**9} GB. If you trust it, "
            "unzip it yourself and open the folder."
        )
    paths = map(PurePosixPath, archive.namelist())
    infos = [path for path in paths if path.name == INFO_FILE and len(path.parts) <= 2]
    if len(infos) != 1 or infos[0].parts[0] in ("..", "/"):
        raise WorkbenchError(
            f"{archive.filename} is not a packed run. `gpubench runs pack RUN` makes one."
        )
    archive.extractall(into)  # which makes no links, and keeps every name inside the folder
    return into / infos[0].parent
