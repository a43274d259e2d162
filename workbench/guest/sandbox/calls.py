"""Send Python's file functions through an `Overlay`, while one is in force."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .overlay import WRITE_FLAGS, Overlay

# The interpreter's own modules keep the real functions.
_UNTOUCHED = ("posix", "_io", "_frozen_importlib", "_frozen_importlib_external")

overlays: list[Overlay] = []  # the last one is in force


class _ThreadState(threading.local):
    bypassing = False


_thread = _ThreadState()


def overlay_in_force() -> Overlay | None:
    return overlays[-1] if overlays and not _thread.bypassing else None


@contextlib.contextmanager
def real_files(bypassing: bool = True) -> Iterator[None]:
    """Within this, the calling thread sees the file system as it is."""
    before, _thread.bypassing = _thread.bypassing, bypassing
    try:
        yield
    finally:
        _thread.bypassing = before


def absolute(overlay: Overlay, path: Any, dir_fd: int | None = None, follow: bool = True) -> str:
    """The one name of the file that the program means, with links resolved."""
    if isinstance(path, int):
        return overlay.visible(os.readlink(f"/proc/self/fd/{path}"))
    base = overlay.visible(os.getcwd()) if dir_fd in (None, -1) else absolute(overlay, dir_fd)
    joined = os.path.join(base, os.fsdecode(path))
    if joined.startswith(("/dev/fd/", "/dev/std", "/proc/")):  # links to pipes and terminals
        return joined
    folder, name = os.path.split(joined)
    if follow or name in ("", ".", ".."):
        return overlay.resolve(joined)
    return os.path.join(overlay.resolve(folder), name)


class _Redirected:
    """Stands in for a built-in function. Like one, it does not bind when a class holds it."""

    def __init__(self, original: Any, redirect: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original = original
        self._redirect = redirect

    def __call__(self, *args: Any, **options: Any) -> Any:
        overlay = overlay_in_force()
        if overlay is None or args[:1] == ("",):
            return self._original(*args, **options)
        try:
            with real_files():
                return self._redirect(overlay, self._original, *args, **options)
        except OSError as error:
            if error.filename and args and isinstance(args[0], (str, os.PathLike)):
                error.filename = os.fspath(args[0])
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        module = {"posix": "os", "_io": "io", "_sqlite3": "sqlite3"}.get(self.__module__)
        return pkgutil.resolve_name, (f"{module or self.__module__}:{self._original.__name__}",)


def _open(overlay: Overlay, original: Any, file: Any, *args: Any, **options: Any) -> Any:
    own_opener = options.pop("opener", None)

    def opener(path: Any, flags: int) -> int:
        with real_files(False):
            return own_opener(path, flags) if own_opener else os.open(path, flags, 0o666)

    return original(file, *args, **options, opener=opener)


def _os_open(
    overlay: Overlay, original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None
) -> int:
    if not flags & WRITE_FLAGS and overlay.is_blank():
        return original(path, flags, mode, dir_fd=dir_fd)
    return original(overlay.for_opening(absolute(overlay, path, dir_fd), flags), flags, mode)


def _unless_blank(redirect: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only reads. Importing a GPU library calls those by the thousand."""

    def reading(overlay: Overlay, original: Any, *args: Any, **options: Any) -> Any:
        if overlay.is_blank():
            return original(*args, **options)
        return redirect(overlay, original, *args, **options)

    return reading


def _on_path(place: Callable[[Overlay, str], str], follow: bool = True) -> Callable[..., Any]:
    """Redirect a function whose first argument is a path, to where `place` says."""

    def redirect(overlay: Overlay, original: Any, path: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(path, int):
            follows = follow and options.get("follow_symlinks", True)
            path = place(overlay, absolute(overlay, path, options.pop("dir_fd", None), follows))
        return original(path, *args, **options)

    return redirect


def _remove(overlay: Overlay, _: Any, path: Any, *, dir_fd: Any = None) -> None:
    overlay.remove(absolute(overlay, path, dir_fd, follow=False))


def _remove_folder(overlay: Overlay, _: Any, path: Any, *, dir_fd: Any = None) -> None:
    overlay.remove_folder(absolute(overlay, path, dir_fd, follow=False))


def _rename(overlay: Overlay, _: Any, src: Any, dst: Any, **folders: Any) -> None:
    overlay.rename(
        absolute(overlay, src, folders.get("src_dir_fd"), follow=False),
        absolute(overlay, dst, folders.get("dst_dir_fd"), follow=False),
    )


def _link(overlay: Overlay, original: Any, src: Any, dst: Any, **options: Any) -> None:
    """A copy, because a write through a real link would reach the user's file."""
    source = overlay.for_reading(absolute(overlay, src, options.get("src_dir_fd")))
    name = absolute(overlay, dst, options.get("dst_dir_fd"), follow=False)
    is_direct = overlay.is_direct(name) and overlay.is_direct(source)
    (original if is_direct else shutil.copy2)(source, overlay.for_making(name))


def _symlink(overlay: Overlay, _: Any, src: Any, dst: Any, *unused: Any, **options: Any) -> None:
    overlay.symlink(os.fsdecode(src), absolute(overlay, dst, options.get("dir_fd"), follow=False))


def _list(overlay: Overlay, _: Any, path: Any = None) -> list[Any]:
    names = overlay.names_in(absolute(overlay, "." if path is None else path))
    return [os.fsencode(name) for name in names] if isinstance(path, bytes) else names


def _scan(overlay: Overlay, original: Any, path: Any = None) -> Any:
    given = "." if path is None else path
    folder = absolute(overlay, given)
    if overlay.is_as_on_disk(folder) and (isinstance(given, int) or os.path.exists(given)):
        return original(given)
    prefix = "" if isinstance(given, int) else os.fspath(given)
    return _Entries(
        _Entry(
            name, os.path.join(prefix, name), overlay.for_reading(f"{folder}/{os.fsdecode(name)}")
        )
        for name in _list(overlay, None, given)
    )


class _Entry:
    """An `os.DirEntry` whose file may be in any layer."""

    def __init__(self, name: Any, path: Any, real: str) -> None:
        self.name, self.path, self._real = name, path, real

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._real, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._real) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._real) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self._real)

    def is_junction(self) -> bool:
        return False


class _Entries(contextlib.AbstractContextManager["_Entries"]):
    """What `os.scandir` returns."""

    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = iter(list(entries))

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _connect(overlay: Overlay, original: Any, database: Any, *args: Any, **options: Any) -> Any:
    name = os.fsdecode(database)
    scheme = "file:" if options.get("uri") and name.startswith("file:") else ""
    path, mark, query = name[len(scheme) :].partition("?") if scheme else (name, "", "")
    if path not in ("", ":memory:") and "mode=memory" not in query:
        flags = os.O_RDONLY if "mode=ro" in query else os.O_RDWR
        name = scheme + overlay.for_opening(absolute(overlay, path), flags) + mark + query
    return original(name, *args, **options)


def _redirections() -> dict[Any, Callable[..., Any]]:
    reading, changing = _unless_blank(_on_path(Overlay.for_reading)), _on_path(Overlay.for_changing)
    reading_link = _unless_blank(_on_path(Overlay.for_reading, follow=False))
    table: dict[Any, Callable[..., Any]] = {
        io.open: _open,
        os.open: _os_open,
        os.getcwd: lambda overlay, original: overlay.visible(original()),
        os.listdir: _unless_blank(_list),
        os.scandir: _scan,
        **dict.fromkeys((os.lstat, os.readlink), reading_link),
        os.rmdir: _remove_folder,
        os.link: _link,
        os.symlink: _symlink,
        **dict.fromkeys((os.stat, os.access, os.chdir, os.listxattr, os.getxattr), reading),
        **dict.fromkeys((os.chmod, os.chown, os.utime, os.truncate, os.setxattr), changing),
        **dict.fromkeys((os.mkdir, os.mkfifo), _on_path(Overlay.for_making, follow=False)),
        **dict.fromkeys((os.remove, os.unlink), _remove),
        **dict.fromkeys((os.rename, os.replace), _rename),
    }
    with contextlib.suppress(ImportError):  # Python can be built without it
        import _sqlite3

        table[_sqlite3.connect] = _connect
    return table


@functools.cache
def redirect_file_functions() -> None:
    """Replace them wherever they are already held, as by `from os import remove`."""
    stand_ins = {id(real): _Redirected(real, how) for real, how in _redirections().items()}
    holders: list[Any] = [
        module for name, module in list(sys.modules.items()) if name not in _UNTOUCHED
    ]
    holders.append(getattr(sys.modules.get("pathlib"), "_NormalAccessor", None))  # Python 3.10
    for holder in holders:
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if id(value) in stand_ins:
                setattr(holder, name, stand_ins[id(value)])
    if sources := sys.modules.get("numpy.lib._datasource"):  # behind savetxt and loadtxt
        sources._file_openers._file_openers[None] = open
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([stand_ins[id(real)] for real in able if id(real) in stand_ins])
