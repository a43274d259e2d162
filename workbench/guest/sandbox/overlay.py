"""A writable layer over the file system, so that the user's files are read but never changed.

All its state is in the scratch folder, so the processes of one program see each other's writes.
"""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Devices, and the caches of compilers, which native code reads back by their real paths.
SYSTEM_FOLDERS = ("/dev", "/proc", "/sys", "~/.cache", "~/.cupy", "~/.nv", "~/.triton")
CACHE_VARIABLES = ("CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME")

_temporary_names: set[str] = set()  # libraries keep theirs for longer than one overlay lasts


@dataclass(frozen=True)
class Backdrop:
    """The files around a captured call."""

    cwd: str
    saved: str  # copies of the files that it read, under their absolute paths
    project_then: str
    project_now: str


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Overlay:
    """Its methods take absolute paths as the program sees them, and use the real `os`."""

    def __init__(
        self, scratch: str, direct: tuple[str, ...] = (), since: float | None = None
    ) -> None:
        """`direct` folders are written in place. `since` is when the program's first run began."""
        self.scratch = os.path.realpath(scratch)
        self.upper = os.path.join(self.scratch, "files")
        self.backdrop: Backdrop | None = None
        self._changed = os.path.join(self.scratch, "changed")
        self._since = since
        self._temp = os.path.realpath(tempfile.gettempdir())
        chosen = (sys.pycache_prefix, *map(os.environ.get, CACHE_VARIABLES))
        caches = [*SYSTEM_FOLDERS, *filter(None, chosen)]
        folders = (os.path.realpath(os.path.expanduser(folder)) for folder in caches)
        cwd = os.getcwd()
        self._direct = [self.scratch, *direct, *(f for f in folders if not is_within(cwd, f))]
        for part in ("files", "deleted", "temporary"):
            os.makedirs(os.path.join(self.scratch, part), exist_ok=True)

    def is_blank(self) -> bool:
        """Whether no process has changed anything yet, so that the real files can be read."""
        return self.backdrop is None and not os.access(self._changed, os.F_OK)

    def visible(self, real: str) -> str:
        """The name that the program knows a real path by."""
        for layer in (self.upper, self.backdrop and self.backdrop.saved):
            if layer and is_within(real, layer):
                return real[len(layer) :] or "/"
        return real

    def resolve(self, path: str) -> str:
        """`path` without links, be they the user's or ones that the program made here."""
        if os.path.exists(os.path.join(self.scratch, "has_links")):
            path = self.visible(os.path.realpath(self.upper + os.path.normpath(path)))
        return self.visible(os.path.realpath(path))

    def symlink(self, target: str, path: str) -> None:
        if not self.is_direct(path):
            target = os.path.join(os.path.dirname(path), target)
            os.makedirs(os.path.join(self.scratch, "has_links"), exist_ok=True)
        os.symlink(target, self.for_making(path))

    def is_direct(self, path: str) -> bool:
        if "/__pycache__" in path or any(is_within(path, folder) for folder in self._direct):
            return True
        if not is_within(os.path.dirname(path), self._temp):
            return False
        name = os.path.relpath(path, self._temp).split("/")[0]
        # A compiler names its output after its temporary input, as in `tmp1x2.ptx.o`.
        stems = itertools.accumulate(name.split("."), "{}.{}".format)
        return name.startswith("torchinductor_") or any(map(self._is_temporary, stems))

    def _is_temporary(self, name: str) -> bool:
        link = os.path.join(self.scratch, "temporary", name)
        return name in _temporary_names or bool(name and os.path.lexists(link))

    def adopt_temporary(self, path: str) -> None:
        """A name that `tempfile` just made up is nobody's file, so it can be a real one."""
        folder, name = os.path.split(path)
        if os.path.realpath(folder) == self._temp:
            _temporary_names.add(name)
            os.symlink(path, os.path.join(self.scratch, "temporary", name))

    def temporary_paths(self) -> list[str]:
        return [os.readlink(link) for link in os.scandir(os.path.join(self.scratch, "temporary"))]

    def for_reading(self, path: str) -> str:
        if self.is_direct(path):
            return path
        upper = self.upper + path
        layers = [layer for layer in (upper, *self._lower(path)) if os.path.lexists(layer)]
        if not layers:
            return upper
        return (
            layers[-1] if os.path.isdir(layers[0]) and not os.path.islink(layers[0]) else layers[0]
        )

    def for_opening(self, path: str, flags: int) -> str:
        found = self.for_reading(path)
        is_special = os.path.exists(found) and not os.path.isfile(found)
        if not flags & WRITE_FLAGS or is_special or self.is_direct(path):
            return found
        upper = self._new_entry(path)
        if found != upper and not (flags & os.O_EXCL and self._is_leftover(found)):
            if flags & os.O_TRUNC:
                os.close(os.open(upper, os.O_CREAT, os.stat(found).st_mode))
            else:
                shutil.copy2(found, upper)
        return upper

    def for_changing(self, path: str) -> str:
        if os.path.isdir(self.for_reading(path)) and not self.is_direct(path):
            return self.mirror_folder(path)
        return self.for_opening(path, os.O_RDWR)

    def for_making(self, path: str) -> str:
        if self.is_direct(path):
            return path
        found = self.for_reading(path)
        if os.path.lexists(found) and not self._is_leftover(found):
            raise _error(errno.EEXIST, path)
        return self._new_entry(path)

    def mirror_folder(self, path: str) -> str:
        os.makedirs(self._changed, exist_ok=True)
        os.makedirs(self.upper + path, exist_ok=True)
        return self.upper + path

    def is_as_on_disk(self, folder: str) -> bool:
        """Whether the folder can be listed as it is, which is far quicker than merging layers."""
        if self.is_direct(folder):
            return True
        has_layers = self.backdrop or os.path.lexists(self.upper + folder)
        return not has_layers and not os.listdir(os.path.join(self.scratch, "deleted"))

    def names_in(self, path: str) -> list[str]:
        names = dict.fromkeys(os.listdir(self.for_reading(path)))
        if self.is_as_on_disk(path):
            return list(names)
        for layer in filter(os.path.isdir, (*self._lower(path), self.upper + path)):
            names.update(dict.fromkeys(os.listdir(layer)))
        return [n for n in names if os.path.lexists(self.for_reading(os.path.join(path, n)))]

    def remove(self, path: str) -> None:
        found = self.for_reading(path)
        os.lstat(found)
        if os.path.isdir(found) and not os.path.islink(found):
            raise _error(errno.EISDIR, path)
        if self.is_direct(path) or found == self.upper + path:
            os.remove(found)
        self._mark_deleted(path)

    def remove_folder(self, path: str) -> None:
        if self.names_in(path):
            raise _error(errno.ENOTEMPTY, path)
        if self.is_direct(path):
            os.rmdir(path)
        elif os.path.isdir(self.upper + path):
            os.rmdir(self.upper + path)
        self._mark_deleted(path)

    def rename(self, source: str, target: str) -> None:
        found = self.for_reading(source)
        os.lstat(found)
        if self.is_direct(source) and self.is_direct(target):
            os.replace(source, target)
        elif source == target:
            return
        elif os.path.isdir(found):
            destination = target if self.is_direct(target) else self._new_entry(target)
            os.makedirs(destination, exist_ok=True)
            for name in self.names_in(source):
                self.rename(os.path.join(source, name), os.path.join(target, name))
            self.remove_folder(source)
        else:
            destination = target if self.is_direct(target) else self._new_entry(target)
            is_ours = self.is_direct(source) or found == self.upper + source
            (shutil.move if is_ours else shutil.copy2)(found, destination)
            self._mark_deleted(source)

    def written(self) -> dict[str, str]:
        """Each file that was written, and where its content is."""
        files = (os.path.join(folder, n) for folder, _, names in os.walk(self.upper) for n in names)
        return {self.visible(file): file for file in sorted(files) if not os.path.islink(file)}

    def deleted(self) -> list[str]:
        """The files that were there before, and were deleted or renamed."""
        markers = os.scandir(os.path.join(self.scratch, "deleted"))
        paths = [os.readlink(marker.path) for marker in markers]
        return sorted(path for path in paths if not os.path.lexists(self.upper + path))

    def _lower(self, path: str) -> list[str]:
        if self._is_deleted(path):
            return []
        if (backdrop := self.backdrop) is None:
            return [path]
        if is_within(path, backdrop.project_then):
            return [
                backdrop.saved + path,
                backdrop.project_now + path[len(backdrop.project_then) :],
            ]
        return [backdrop.saved + path, path]

    def _new_entry(self, path: str) -> str:
        folder = os.path.dirname(path)
        if not os.path.isdir(self.for_reading(folder)):
            raise _error(errno.ENOENT, path)
        self.mirror_folder(folder)
        return self.upper + path

    def _is_leftover(self, real: str) -> bool:
        """The first run may have made this, and a rerun must be able to make it again."""
        if self._since is None or is_within(real, self.upper):
            return False
        return os.lstat(real).st_mtime >= self._since

    def _marker(self, path: str) -> str:
        return os.path.join(self.scratch, "deleted", hashlib.sha256(os.fsencode(path)).hexdigest())

    def _mark_deleted(self, path: str) -> None:
        if not self.is_direct(path) and any(map(os.path.lexists, self._lower(path))):
            os.makedirs(self._changed, exist_ok=True)
            os.symlink(path, self._marker(path))

    def _is_deleted(self, path: str) -> bool:
        # A folder is deleted only once all that it held has been, so its own marker is enough.
        return os.path.lexists(self._marker(path))
