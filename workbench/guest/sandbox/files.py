"""Answer the system calls that name a file, from an `Overlay`."""

from __future__ import annotations

import errno
import itertools
import os
import stat
import struct
from collections.abc import Iterator

from . import syscalls
from .overlay import Found, Overlay, failure
from .places import is_device
from .syscalls import AT_FDCWD, Syscall
from .tracee import Answer, Denied, Rewrite, Tracee

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_RENAME_NOREPLACE = 1
_FIRST_CURSOR = 0x7A00_0000  # a position that every file system takes, and hardly any gives


class FileCall:
    """One call. Its methods are the actions of `syscalls.FILES`."""

    def __init__(self, files: Files, tracee: Tracee, syscall: Syscall) -> None:
        self._files, self._overlay, self._tracee = files, files.overlay, tracee
        self._letters = syscall.arguments
        self._places = [at for at, letter in enumerate(self._letters) if letter in "pl"]
        self._flags = self._given("f")
        self._is_folder_name = False

    def read(self) -> Answer:
        if not (self._overlay.entries or self._overlay.first_run):
            return None
        if (found := self._find()) is None or found.is_plain:
            return None
        return self._at(found.real) if found.status else -errno.ENOENT

    def open(self) -> Answer:
        flags = self._given("o", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        found = self._named(follow=not (flags & os.O_NOFOLLOW or is_exclusive))
        if is_exclusive and found.status and self._may_be_leftover(found):
            found = found._replace(status=None)
        if found.status is None:
            if not flags & os.O_CREAT:
                return -errno.ENOENT
            is_unique = self._given("m") & 0o777 == 0o600 or found.path.startswith("/dev/shm/")
            return self._at(self._overlay.create(found, is_unique=bool(is_exclusive and is_unique)))
        if is_exclusive:
            return -errno.EEXIST
        if flags & os.O_TMPFILE == os.O_TMPFILE and found.is_folder:
            return self._at(self._overlay.private)
        real = found.real if flags & os.O_PATH else self._for_opening(found, flags)
        return None if found.is_plain and real == found.real else self._at(real)

    def _for_opening(self, found: Found, flags: int) -> str:
        assert found.status
        overlay, mode = self._overlay, found.status.st_mode
        if stat.S_ISREG(mode):
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._files.note_read(found)
            if flags & _WRITES and not overlay.is_ours(found.real):
                if not os.access(found.real, os.W_OK):
                    raise failure(errno.EACCES)
                return overlay.for_changing(found, is_emptied=bool(flags & os.O_TRUNC))
        elif stat.S_ISFIFO(mode) and not overlay.is_made_here(found.real):
            raise Denied(f"uses the named pipe {found.path}")
        elif (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and not is_device(found.real):
            raise Denied(f"uses the device {found.path}")
        return found.real

    def change(self) -> Answer:
        if (found := self._find()) is None:  # by its descriptor, which may be open only to read
            opened = self._opened(self._tracee.integer(0))
            is_ours = not os.path.lexists(opened) or self._overlay.is_ours(opened)
            return None if is_ours else 0
        if found.status is None:
            return -errno.ENOENT
        is_copied = stat.S_ISREG(found.status.st_mode)
        if not (is_copied or self._overlay.is_ours(found.real)):
            return 0  # the attributes of the user's folders and links are not compared
        return self._at(self._overlay.for_changing(found))

    def truncate(self) -> Answer:
        if (found := self._named()).status is None:
            return -errno.ENOENT
        return self._at(self._for_opening(found, os.O_WRONLY))

    def make(self, is_unique: bool = False) -> Answer:
        found = self._named()
        if found.status:
            return 0 if found.is_folder and self._may_be_leftover(found) else -errno.EEXIST
        return self._at(self._overlay.create(found, is_unique=is_unique))

    def make_folder(self) -> Answer:
        return self.make(is_unique=self._given("o") & 0o777 == 0o700)

    def link(self) -> Answer:
        overlay = self._overlay
        source = self._find(follow=bool(self._flags & syscalls.AT_SYMLINK_FOLLOW))
        target = self._named(1)
        if source is None or source.status is None:
            return -errno.ENOENT
        if target.status or source.is_folder:
            return -errno.EEXIST if target.status else -errno.EPERM
        # A copy first, because a write through a real link would reach the user's file.
        overlay.link(overlay.for_changing(source), target)
        return 0

    def remove(self) -> Answer:
        self._overlay.remove(self._named(), as_folder=bool(self._flags & syscalls.AT_REMOVEDIR))
        return 0

    def remove_folder(self) -> Answer:
        self._overlay.remove(self._named(), as_folder=True)
        return 0

    def rename(self) -> Answer:
        source, target, flags = self._named(), self._named(1), self._given("o")
        if flags & ~_RENAME_NOREPLACE:
            return -errno.EINVAL
        if flags and target.status:
            return -errno.EEXIST
        self._overlay.rename(source, target)
        return 0

    def name_cwd(self) -> Answer:
        real = self._opened(AT_FDCWD)
        if (path := self._overlay.visible(real)) == real:
            return None
        name, (address, room) = os.fsencode(path) + b"\0", self._tracee.arguments[:2]
        if len(name) > room:
            return -errno.ERANGE
        self._tracee.write(address, name)
        return len(name)

    def list_folder(self) -> Answer:
        """The call becomes a seek, so that the open folder itself holds its place in our list."""
        tracee, overlay, cursors = self._tracee, self._overlay, self._files.cursors
        if not (overlay.entries or overlay.first_run):
            return None
        descriptor, address, room = tracee.integer(0), tracee.arguments[1], tracee.integer(2)
        real = self._opened(descriptor)
        if position := tracee.described(descriptor, "pos"):
            if (real, position) not in cursors:
                return None
            records = cursors.pop((real, position))
        else:
            folder = overlay.resolve(overlay.visible(real), tid=tracee.tid)
            if not folder.is_folder or is_device(f"{real}/") or not overlay.is_merged(folder):
                return None
            self._files.note_read(folder)
            dots = [folder._replace(path=name) for name in (".", "..")]
            records = [_record(found) for found in (*dots, *overlay.listing(folder))][::-1]
        data = b""
        while records and len(data) + len(records[-1]) <= room:
            data += records.pop()
        if records and not data:
            return -errno.EINVAL
        tracee.write(address, data)
        position = next(self._files.positions)
        cursors[real, position] = records
        return Rewrite({1: position, 2: os.SEEK_SET}, syscalls.LSEEK.number, len(data))

    def _given(self, letter: str, default: int = 0) -> int:
        index = self._letters.find(letter)
        return default if index < 0 else self._tracee.integer(index)

    def _named(self, which: int = 0, follow: bool | None = None) -> Found:
        if (found := self._find(which, follow)) is None:
            raise failure(errno.ENOENT)
        return found

    def _find(self, which: int = 0, follow: bool | None = None) -> Found | None:
        """None if no path is given."""
        if not self._places or not (path := self._tracee.path(place := self._places[which])):
            return None
        self._is_folder_name = path.endswith("/")
        if follow is None:
            no_follow = self._letters[place] == "l" or self._flags & syscalls.AT_SYMLINK_NOFOLLOW
            follow = self._is_folder_name or not no_follow
        has_folder = place > 0 and self._letters[place - 1] == "d"
        descriptor = self._tracee.integer(place - 1) if has_folder else AT_FDCWD
        return self._files.find(self._tracee, path, follow, descriptor)

    def _opened(self, descriptor: int) -> str:
        return _opened(self._tracee, descriptor)

    def _at(self, real: str) -> Rewrite:
        return Rewrite({self._places[0]: os.fsencode(real + "/" * self._is_folder_name) + b"\0"})

    def _may_be_leftover(self, found: Found) -> bool:
        """The first run may have made this, and a rerun must be able to make it again."""
        first_run = self._overlay.first_run
        if not (first_run and found.status) or self._overlay.is_ours(found.real):
            return False
        return first_run.may_have_made(found.real, found.status)


class Files:
    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self.cursors: dict[tuple[str, int], list[bytes]] = {}  # what each listing has left to give
        self.positions: Iterator[int] = itertools.count(_FIRST_CURSOR)

    def answer(self, tracee: Tracee, syscall: Syscall) -> Answer:
        return getattr(FileCall(self, tracee, syscall), syscall.action)()

    def find(self, tracee: Tracee, path: str, follow: bool, descriptor: int = AT_FDCWD) -> Found:
        if path.startswith("/"):
            whole = self.overlay.visible(path)  # the program may have read it from /proc
        else:
            whole = f"{self.overlay.visible(_opened(tracee, descriptor))}/{path}"
        return self.overlay.resolve(whole, follow, tracee.tid)

    def note_read(self, found: Found) -> None:
        if self.overlay.first_run and found.status and not self.overlay.is_ours(found.real):
            self.overlay.first_run.note_read(found.real, found.status)


def _opened(tracee: Tracee, descriptor: int) -> str:
    link = "cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"
    try:
        return os.readlink(f"/proc/{tracee.tid}/{link}")
    except FileNotFoundError:
        raise failure(errno.EBADF) from None


def _record(found: Found) -> bytes:
    """A `linux_dirent64`."""
    assert found.status
    name = os.fsencode(os.path.basename(found.path))
    size = (struct.calcsize("=QqHB") + len(name) + 8) & ~7
    kind = stat.S_IFMT(found.status.st_mode) >> 12
    return (struct.pack("=QqHB", found.status.st_ino, 0, size, kind) + name).ljust(size, b"\0")
