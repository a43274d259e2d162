"""How the program's files import each other, read from the run's copies of them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from workbench.apply.notebook import notebook_of
from workbench.profile.program import main_file, program_command
from workbench.record.store import Run


class Layout:
    """All paths are relative to the project."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._argv = program_command(run.info().target)[1:]
        self._is_script = self._argv[0] != "-m"
        self._main = self._find_main()

    def script_name(self) -> str:
        """The name under which the running script could be imported, if there is one."""
        return self._main.stem if self._main and self._main.stem != "__main__" else ""

    def module_name(self, file: str) -> str:
        path = PurePosixPath(file)
        if path == self._main:
            return "__main__"
        package = self._top_package(path)
        return ".".join(path.relative_to((package or path).parent).with_suffix("").parts)

    def first_to_run(self) -> str | None:
        if self._main is None:
            return None
        package = None if self._is_script else self._top_package(self._main)
        if package and self._run.project()[str(package / "__init__.py")].tree.body:
            return str(package / "__init__.py")
        return str(self._main)

    def home_for(self, files: Sequence[str]) -> tuple[PurePosixPath, bool]:
        """Where a module goes that all `files` import, and whether that is a package of theirs."""
        packages = {self._top_package(PurePosixPath(file)) for file in files}
        if len(packages) == 1 and (package := packages.pop()):
            return package, True
        first = PurePosixPath(files[0])
        if self._main is None:
            return first.parent, False
        # Beside the files where possible, since other scripts may import them too.
        if all(PurePosixPath(file).parent == first.parent for file in files):
            imported = [f".{name}." for name in self._imported_names()]
            if any(name.startswith(f".{first.stem}.") for name in imported):
                return first.parent, False
            in_namespace = any(f".{first.parent.name}.{first.stem}." in name for name in imported)
            if in_namespace and first.parent != self._main.parent:
                return first.parent, True
        # Otherwise the one folder that is surely on `sys.path`.
        if notebook := notebook_of(str(self._main)):
            return PurePosixPath(notebook).parent, False
        depth = 0 if self._is_script else self._argv[1].count(".") + (self._main.stem == "__main__")
        return self._main.parents[depth], False

    def _imported_names(self) -> set[str]:
        names: set[str] = set()
        for file in self._run.source_files():
            with contextlib.suppress(SyntaxError, UnicodeError):  # then it never ran
                names.update(self._run.project()[file].imports.values())
        return names

    def _top_package(self, file: PurePosixPath) -> PurePosixPath | None:
        top = None
        for folder in file.parents[:-1]:
            is_on_path = self._is_script and self._main and folder == self._main.parent
            if is_on_path or not self._run.source_path(str(folder / "__init__.py")).is_file():
                break
            top = folder
        return top

    def _find_main(self) -> PurePosixPath | None:
        target, sources = self._run.info().target, self._run.source_path(".")

        def copy_of(path: str) -> Path:
            return sources / os.path.relpath(Path(target.cwd, path), target.project)

        argv = [str(copy_of(self._argv[0]))] if self._is_script else self._argv
        found = main_file(argv, copy_of("."))
        if found and found.is_file() and found.resolve().is_relative_to(sources):
            return PurePosixPath(found.resolve().relative_to(sources))
        return None
