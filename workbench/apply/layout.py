"""How the program's files import each other, read from the run's copies of them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from workbench.apply.installed import code_now
from workbench.errors import WorkbenchError
from workbench.guest.unpatch import PACKAGE, package_imports, parsed
from workbench.profile.notebook import notebook_of
from workbench.profile.program import main_file, program_command
from workbench.record.store import Run


class Layout:
    """All paths are relative to the project."""

    def __init__(self, run: Run, project: Path) -> None:
        self._run, self._project = run, project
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
        opening = package and self._run.project().get(str(package / "__init__.py"))
        if package and opening and opening.tree.body:
            return str(package / "__init__.py")
        return str(self._main)

    def homes_for(self, files: Sequence[str]) -> dict[PurePosixPath, list[str]]:
        """The folders for the patch's package, each with the files that import it from there."""
        homes: dict[PurePosixPath, list[str]] = {}
        for file in files:  # with no script of the project's, no folder is surely on `sys.path`
            homes.setdefault(self._home_for(files if self._main else [file])[0], []).append(file)
        return homes

    def import_of(self, package: PurePosixPath, file: str) -> str:
        path, home = PurePosixPath(file), package.parent
        top = self._top_package(path)
        if home in path.parents and (
            (top and home.is_relative_to(top)) or self._home_for([file]) == (home, True)
        ):
            return f"from {'.' * (len(path.parts) - len(home.parts))} import {package.name}"
        return f"import {package.name}"

    def package_imported_by(self, file: str) -> PurePosixPath | None:
        """Where the package of an earlier patch is, if the file has one's lines."""
        try:
            code = code_now(self._project, file)
            imports = list(package_imports(parsed(code))) if PACKAGE.encode() in code else []
        except (WorkbenchError, SyntaxError, ValueError):
            return None
        path = PurePosixPath(notebook_of(file) or file)
        for node, name in imports:
            level = getattr(node, "level", 0)
            nearby = [*path.parents, *(self._main.parents if self._main else ())]
            for home in path.parents[level - 1 : level] if level else nearby:
                if any(
                    os.path.isfile(self._project / home / f"{name}{end}")
                    for end in ("/__init__.py", ".py")
                ):
                    return home / name
        return None

    def _home_for(self, files: Sequence[str]) -> tuple[PurePosixPath, bool]:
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
            if is_on_path or not self._is_package(folder):
                break
            top = folder
        return top

    def _is_package(self, folder: PurePosixPath) -> bool:
        """A program that starts from an installed script may never show its `__init__.py`."""
        opening = folder / "__init__.py"
        return self._run.source_path(str(opening)).is_file() or (self._project / opening).is_file()

    def _find_main(self) -> PurePosixPath | None:
        target, sources = self._run.info().target, self._run.source_path(".")

        def copy_of(path: str) -> Path:
            return sources / os.path.relpath(Path(target.cwd, path), target.project)

        argv = [str(copy_of(self._argv[0]))] if self._is_script else self._argv
        found = main_file(argv, copy_of("."))
        if found and found.is_file() and found.resolve().is_relative_to(sources):
            return PurePosixPath(found.resolve().relative_to(sources))
        return None
