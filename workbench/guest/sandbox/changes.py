"""Read off an `Overlay` what the program would have changed, and keep what compilers cached."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Iterator

from ..messages.sandbox import Effects
from .overlay import Found, Overlay
from .places import Caches, is_within


class Changes:
    def __init__(self, overlay: Overlay, caches: Caches) -> None:
        self._overlay, self._caches = overlay, caches
        self._published: set[tuple[str, int]] = set()

    def collect(self) -> Effects:
        """Since the present call, or else the program, began."""
        overlay, effects = self._overlay, Effects()
        for path, real in list(overlay.entries.items()):
            if real is None:
                if overlay.existed(path) and not self._caches.hold(path):
                    effects.deleted.append(path)
            elif overlay.is_ours(real) or overlay.before.get(path) != real:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    for found in self._files_in(overlay.resolve(path, follow=False)):
                        self._add(effects, found)
        effects.written, effects.deleted = (
            dict(sorted(effects.written.items())),
            sorted(effects.deleted),
        )
        if first_run := overlay.first_run:
            effects.hidden, effects.changed = sorted(first_run.hidden), sorted(first_run.changed)
        return effects

    def _files_in(self, found: Found) -> Iterator[Found]:
        if found.is_folder:
            for child in sorted(self._overlay.listing(found)):
                yield from self._files_in(child)
        elif found.status and self._overlay.before.get(found.path) != found.real:
            yield found

    def _add(self, effects: Effects, found: Found) -> None:
        assert found.status
        real, mode = found.real, found.status.st_mode
        if stat.S_ISLNK(mode):
            real = self._overlay.new_file("link", b"a link to " + os.readlink(os.fsencode(real)))
        elif not stat.S_ISREG(mode) or self._is_unchanged(found):
            return
        if self._caches.hold(found.path):
            self._publish(found)
        elif is_within(found.real, self._overlay.private):
            effects.temporary[found.path] = real
        else:
            effects.written[found.path] = real

    def _is_unchanged(self, found: Found) -> bool:
        """As a database is that was opened for writing, and only read."""
        assert found.status
        source, modified_ns = self._overlay.copied_at.get(found.real, ("", None))
        is_as_old = found.status.st_mtime_ns == modified_ns  # writes to a mapping may not show
        return is_as_old and filecmp.cmp(source, found.real, shallow=False)

    def _publish(self, found: Found) -> None:
        """So that nothing is compiled twice, and a timed run starts as the patched program will."""
        assert found.status
        version = found.real, found.status.st_mtime_ns
        owner, in_pycache, _ = found.path.partition("/__pycache__/")
        if version in self._published or (in_pycache and not os.path.isdir(owner)):
            return
        if ".sqlite" in os.path.basename(found.path):
            return  # a process that has the old database open could never write to it again
        self._published.add(version)
        partial = f"{found.path}.{os.getpid()}.partial"
        try:
            os.makedirs(os.path.dirname(found.path), exist_ok=True)
            os.replace(shutil.copy2(found.real, partial), found.path)
        except OSError:  # it is only a cache
            with contextlib.suppress(OSError):
                os.unlink(partial)
