"""A writable layer over the whole file system, so that the user's files are read but never changed.

A *path* is a name as the program knows it, and *real* is where its content is. The layer is a
table from the one to the other. What has no entry lies under its folder's real place.
"""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..messages.sandbox import Backdrop, Settings
from .first_run import FirstRun
from .places import is_device, is_within, temporary_folders
from .tracee import Refused

MOST_LINKS = 40
FREE_DISK_SHARE = 0.5  # that one copy may take


class Found(NamedTuple):
    path: str  # with no links, `.` or `..`
    real: str
    status: os.stat_result | None  # None if nothing is there
    is_plain: bool = True  # the kernel finds the same by itself

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Overlay:
    def __init__(self, settings: Settings, first_run: FirstRun | None) -> None:
        self.first_run = first_run
        self.entries: dict[str, str | None] = {}  # None: deleted
        self.before: dict[str, str | None] = {}  # as the present call began
        self._outside_call: dict[str, str | None] = {}
        self.copied_at: dict[str, tuple[str, int]] = {}  # each copy's source and modification time
        self.private = f"{settings.control}/files"  # temporary files, which outlast a call
        self._settings = settings
        self._temporary_folders = temporary_folders()
        self._numbers = itertools.count()
        self._names: dict[str, dict[str, None]] = defaultdict(dict)  # that lead to an entry
        self._paths: dict[str, str] = {}  # the entries, the other way round
        self._folders: dict[str, Found] = {}  # that were resolved since a folder or link changed
        self._root = Found("", "", os.stat("/"))
        self._between_calls = self._layer = self._new_layer()
        os.makedirs(self.private)

    def resolve(self, path: str, follow: bool = True, tid: int | None = None) -> Found:
        """What an absolute path names for the thread `tid`. Raises if its folder is not there."""
        folder, _, name = path.rstrip("/").rpartition("/")
        if (parent := self._folders.get(folder)) is None:
            parent, by_process = self._walk(self._root, folder, True, tid)
            if parent.is_folder and not by_process:
                self._folders[folder] = parent
        found = self._walk(parent, name, follow, tid)[0]
        return found if found.path else found._replace(path="/", real="/")

    def _walk(self, at: Found, rest: str, follow: bool, tid: int | None) -> tuple[Found, bool]:
        """Also says whether the way led through /proc, where each process sees its own."""
        names, links, by_process = rest.split("/")[::-1], 0, False
        while names:
            if not at.is_folder:
                raise failure(errno.ENOTDIR if at.status else errno.ENOENT)
            if (name := names.pop()) in ("", "."):
                continue
            if name == "..":
                above = self._walk(self._root, at.path.rpartition("/")[0], True, tid)[0]
                at = above._replace(is_plain=at.is_plain and above.is_plain)
                continue
            in_proc = is_within(at.path, "/proc")
            by_process |= in_proc
            if at.path == "/proc" and name in ("self", "thread-self") and (names or follow):
                name = str(tid)
            found = self._child(at, name)
            if not (found.status and stat.S_ISLNK(found.status.st_mode) and (names or follow)):
                at = found
                continue
            if (links := links + 1) > MOST_LINKS:
                raise failure(errno.ELOOP)
            target = os.readlink(found.real)
            if in_proc and not os.path.lexists(os.path.join(at.real, target)):
                return found, True  # an open pipe, or a file that has no name any more
            names += (self.visible(target) if in_proc else target).split("/")[::-1]
            at = (self._root if target.startswith("/") else at)._replace(is_plain=found.is_plain)
        return at, by_process

    def _child(self, folder: Found, name: str) -> Found:
        path = f"{folder.path}/{name}"
        real = self.entries.get(path, f"{folder.real}/{name}")
        if real is None:
            return Found(path, path, None, False)
        try:
            status = os.lstat(real)
        except FileNotFoundError:
            return Found(path, real, None, folder.is_plain and real == path)
        if self._is_hidden(path, real, status):
            return Found(path, real, None, False)
        return Found(path, real, status, folder.is_plain and real == path)

    def _is_hidden(self, path: str, real: str, status: os.stat_result) -> bool:
        first_run = self.first_run
        if not first_run or not first_run.hides(real, status) or self.is_ours(real):
            return False
        first_run.hidden[path] = None
        return True

    def visible(self, real: str) -> str:
        """The name that the program knows a real place by."""
        above = real
        while self._paths and above:
            if (path := self._paths.get(above)) and self.entries.get(path) == above:
                return path + real[len(above) :]
            above = above.rpartition("/")[0]
        return real

    def is_ours(self, real: str) -> bool:
        """Whether it may be changed where it is."""
        settings = self._settings
        if is_within(real, f"{settings.scratch}/files"):
            return is_within(real, self._layer)
        folders = (settings.control, *settings.direct)
        return is_device(real) or any(is_within(real, folder) for folder in folders)

    def is_made_here(self, real: str) -> bool:
        """By the program, in any call."""
        return self.is_ours(real) or is_within(real, self._settings.scratch)

    def is_merged(self, folder: Found) -> bool:
        """Whether the kernel's listing of it would be wrong."""
        if folder.path.rstrip("/") in self._names:
            return True
        return bool(self.first_run and folder.status and self.first_run.touched(folder.status))

    def listing(self, folder: Found) -> Iterator[Found]:
        folder = folder._replace(path=folder.path.rstrip("/"), real=folder.real.rstrip("/"))
        hidden = dict(self.first_run.hidden) if self.first_run else {}
        names = dict.fromkeys([*os.listdir(folder.real or "/"), *self._names.get(folder.path, ())])
        children = [self._child(folder, name) for name in names]
        if self.first_run:  # passing over a file is not looking for it
            self.first_run.hidden = hidden
        return (child for child in children if child.status)

    def create(self, found: Found, *, is_unique: bool = False, is_private: bool = False) -> str:
        """Where the kernel should make it. `is_unique`: it is made the way `mkstemp` does."""
        folder, name = os.path.split(found.path)
        parent = self.resolve(folder)
        if is_device(found.path) or is_within(found.path, "/proc"):
            return found.path
        if not os.access(parent.real, os.W_OK | os.X_OK):
            raise failure(errno.EACCES)
        is_private |= is_unique and folder in self._temporary_folders
        if self.is_ours(parent.real) and not is_private:
            self.entries.pop(found.path, None)
            return f"{parent.real}/{name}"
        return self._enter(found.path, self._slot(name, is_private))

    def for_changing(self, found: Found, *, is_emptied: bool = False) -> str:
        """Where a file that is there can be changed."""
        assert found.status
        if self.is_ours(found.real):
            return found.real
        size, copy = found.status.st_size, self._slot(os.path.basename(found.path))
        if is_emptied:
            with open(copy, "wb"):
                shutil.copymode(found.real, copy)
        elif size > FREE_DISK_SHARE * shutil.disk_usage(self._layer).free:
            raise Refused(f"changes {found.path}, and the run's disk has no room for a copy of it")
        else:
            shutil.copy2(found.real, copy, follow_symlinks=False)
            self.copied_at[copy] = found.real, found.status.st_mtime_ns
        return self._enter(found.path, copy)

    def link(self, real: str, target: Found) -> None:
        is_temporary = is_within(real, self.private)
        name = self.create(target, is_unique=is_temporary)
        try:  # with a descriptor Python calls `linkat`, which can follow /proc to a nameless file
            os.link(real, name, src_dir_fd=0, follow_symlinks=is_within(real, "/proc"))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.copy2(real, name)

    def new_file(self, name: str, content: bytes) -> str:
        with open(real := self._slot(name), "wb") as file:
            file.write(content)
        return real

    def remove(self, found: Found, *, as_folder: bool) -> None:
        if found.status is None:
            raise failure(errno.ENOENT)
        if found.is_folder != as_folder:
            raise failure(errno.ENOTDIR if as_folder else errno.EISDIR)
        if as_folder and next(self.listing(found), None):
            raise failure(errno.ENOTEMPTY)
        self._require_removable(found)
        if self.is_ours(found.real):
            (os.rmdir if as_folder else os.unlink)(found.real)
        self._forget(found)

    def rename(self, source: Found, target: Found) -> None:
        if source.status is None:
            raise failure(errno.ENOENT)
        if is_within(target.path, source.path):
            if target.path == source.path:
                return
            raise failure(errno.EINVAL)
        self._require_removable(source)
        self._require_removable(target)
        is_ours = self.is_ours(source.real)
        if is_ours and target.status and not target.is_folder and self.is_ours(target.real):
            real = target.real  # in one step, since a reader may be on its way there
        else:
            if target.status:
                self.remove(target, as_folder=source.is_folder)
            real = self.create(target) if is_ours else self._enter(target.path, source.real)
        if is_ours:
            _move(source.real, real)
        for path in list(self._entries_under(target.path)):
            del self.entries[path]
        for path in list(self._entries_under(source.path)):
            self._enter(target.path + path[len(source.path) :], self.entries.pop(path))
        self._forget(source)
        self._folders.clear()

    def _entries_under(self, folder: str) -> Iterator[str]:
        if folder in self._names:
            for name in self._names[folder]:
                if (path := f"{folder}/{name}") in self.entries:
                    yield path
                yield from self._entries_under(path)

    def begin_call(self, backdrop: Backdrop | None) -> None:
        """Start from the files of a captured call. What the last call wrote is removed."""
        self.end_call()
        shutil.rmtree(f"{self._settings.scratch}/files/call", ignore_errors=True)
        self._outside_call, self._layer = dict(self.entries), self._new_layer("call/")
        if backdrop:
            if backdrop.project_then != backdrop.project_now:
                self._show(backdrop.project_then, backdrop.project_now)
            self._show_folder(backdrop.cwd)
            for folder, _, names in os.walk(backdrop.saved):
                self._show_folder(path := folder[len(backdrop.saved) :])
                for name in names:
                    self._enter(f"{path}/{name}", f"{folder}/{name}")
        self.before = dict(self.entries)

    def end_call(self) -> None:
        if self._layer != self._between_calls:
            kept = {p: r for p, r in self.entries.items() if r and is_within(r, self.private)}
            self.entries, self.before = self._outside_call | kept, {}
            self._paths = {real: path for path, real in self.entries.items() if real}
            self._layer = self._between_calls
            self._folders.clear()
            self.copied_at.clear()

    def existed(self, path: str) -> bool:
        """As the present call, or else the program, began."""
        above = path
        while above and above not in self.before:
            above = above.rpartition("/")[0]
        if (start := self.before.get(above, "")) is None:
            return False
        real = start + path[len(above) :]
        return os.path.lexists(real) and not self._is_hidden(path, real, os.lstat(real))

    def _show(self, path: str, real: str) -> None:
        self._show_folder(os.path.dirname(path))
        self._enter(path, real)
        self._folders.clear()

    def _show_folder(self, path: str) -> None:
        if path.strip("/"):
            self._show_folder(os.path.dirname(path))
            if (found := self.resolve(path)).status is None:
                os.mkdir(self._enter(found.path, self._slot(os.path.basename(path))))

    def _require_removable(self, found: Found) -> None:
        if not os.access(self.resolve(os.path.dirname(found.path)).real, os.W_OK):
            raise failure(errno.EACCES)

    def _forget(self, found: Found) -> None:
        if found.path in self.entries or not self.is_ours(found.real):
            self._enter(found.path, None)
        if not (found.status and stat.S_ISREG(found.status.st_mode)):
            self._folders.clear()

    def _enter(self, path: str, real: str | None) -> str:
        self.entries[path] = real
        if real:
            self._paths[real] = path
        while path:
            path, _, name = path.rpartition("/")
            self._names[path][name] = None
        return real or ""

    def _slot(self, name: str, is_private: bool = False) -> str:
        """A new real place, which keeps the file's own name."""
        folder = f"{self.private if is_private else self._layer}/{next(self._numbers)}"
        os.mkdir(folder)
        return f"{folder}/{name}"

    def _new_layer(self, prefix: str = "") -> str:
        layer = f"{self._settings.scratch}/files/{prefix}{next(self._numbers)}"
        os.makedirs(layer)
        return layer


def _move(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # temporary files may be on another disk
            raise
        shutil.move(source, target)
