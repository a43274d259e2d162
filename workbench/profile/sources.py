"""Copies the user's files into the run as first seen, with the project modules that they import.

The lines of an earlier patch are left blank in the copies.
"""

import ast
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.guest.unpatch import see_through
from workbench.profile.file_names import import_root, is_own_file
from workbench.profile.hotspots.places import parsed_source
from workbench.record.store import Run
from workbench.record.target import Target

MAX_SOURCE_BYTES = 2 << 20
MAX_SOURCE_FILES = 2000


class SourceKeeper:
    def __init__(self, run: Run, target: Target) -> None:
        self._run = run
        self._project = Path(target.project)
        extra = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        roots = [Path(target.cwd), self._project, self._project / "src", *map(Path, extra)]
        self._roots = dict.fromkeys(roots)
        self._saved = run.project()
        self._seen: dict[str, None] = {}

    def keep(self, files: Iterable[str]) -> None:
        """Save these project files, unless the run has them, and all that they import.

        The lines of an earlier patch are left blank in the copies.
        """
        pending = list(files)
        while pending:
            file = pending.pop()
            if file not in self._seen and self._save(file):
                self._seen[file] = None
                pending += self._imported_files(file)

    def file_defining(self, function: str, line: int) -> str | None:
        """Of the files kept so far, the first that has a function of that name around that line."""
        for file in self._seen:
            source = parsed_source(self._saved, file)
            holder = source.function_at(line) if source else None
            if holder and holder[1].name in function.split("."):
                return file
        return None

    def _save(self, file: str) -> bool:
        path = self._project / file
        try:
            if path.stat().st_size <= MAX_SOURCE_BYTES and len(self._seen) < MAX_SOURCE_FILES:
                self._run.save_source(file, see_through(path.read_bytes()))
                return True
        except OSError:  # it is gone, or the disk is full: try again when it is next sampled
            return False
        self._seen[file] = None  # past the limits
        return False

    def _imported_files(self, file: str) -> Iterator[str]:
        path = self._project / file
        self._roots.update(dict.fromkeys([path.parent, import_root(path)]))
        packages = itertools.takewhile(Path.is_file, (f / "__init__.py" for f in path.parents))
        yield from (
            str(p.relative_to(self._project)) for p in packages if is_own_file(p, self._project)
        )
        for level, module in imported_modules(self._run.source_path(file).read_bytes()):
            for root in path.parents[level - 1 : level] if level else self._roots:
                for found in module_files(root, module):
                    if is_own_file(found, self._project):
                        yield str(found.relative_to(self._project))


def imported_modules(source: bytes) -> Iterator[tuple[int, str]]:
    """The leading dots and the dotted name of all that may be a module in each import."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield from ((node.level, prefix + alias.name) for alias in node.names)


def module_files(root: Path, module: str) -> Iterator[Path]:
    """The files under `root` that importing the module would run, outermost first."""
    for part in module.split("."):
        for path in (root / part / "__init__.py", root / f"{part}.py"):
            if os.path.isfile(path):
                yield path.resolve()
        root /= part
