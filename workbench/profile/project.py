"""Finds the project: the folder that holds the user's own code."""

import os
import re
import sys
from pathlib import Path

from workbench.profile.file_names import import_root, is_environment, is_installed
from workbench.profile.interpreter import package_locations
from workbench.profile.sources import imported_modules, module_files

PROJECT_MARKERS = ("pyproject.toml", "setup.py", ".git")


def find_project(main: Path | None, cwd: Path) -> Path:
    """The working folder if the program is in it or is installed, else the program's own folder.

    It widens to the repository around that folder when the program imports from there.
    """
    if main is None or _is_installed_script(main) or not main.is_file():
        return cwd
    folder = cwd if main.is_relative_to(cwd) and cwd != cwd.parent else import_root(main)
    for parent in (folder, *folder.parents):
        if any(os.path.exists(parent / marker) for marker in PROJECT_MARKERS):
            return parent if _imports_from(main, parent, folder) else folder
    return folder.parent if _imports_from(main, folder.parent, folder) else folder


def _imports_from(main: Path, outer: Path, folder: Path) -> bool:
    """Whether `main` imports a module that is in `outer` and not in `folder`."""

    def holds(root: Path, module: str) -> bool:
        return any(module_files(root, module))

    added = (path for path in _added_to_path(main) if path.is_relative_to(outer))
    roots = [outer, outer / "src", *(path for path in added if not path.is_relative_to(folder))]
    return outer != folder and any(
        any(holds(root, module) for root in roots)
        and not (holds(main.parent, module) or holds(folder, module))
        for module in outside_imports(main)
    )


def _added_to_path(main: Path) -> list[Path]:
    """The folders that it spells out, as in `sys.path.append("../model")`, beside itself."""
    pattern = rb"""sys\.path\.(?:append\(|insert\(\s*\d+\s*,)\s*["']([^"'\0]+)["']\s*\)"""
    found = re.findall(pattern, main.read_bytes())
    return [(main.parent / os.fsdecode(each)).resolve() for each in found]


def _is_installed_script(path: Path) -> bool:
    prefix = path.parent.parent
    return path.parent.name == "bin" and (
        is_environment(prefix) or any(prefix.glob("lib/python3*"))
    )


def editable_project(python: str, cwd: Path, modules: list[str]) -> Path | None:
    """For an installed program, the project of the first of its modules that is not installed too.

    That is so after `pip install -e`, or with the code on PYTHONPATH.
    """
    for path in package_locations(python, cwd, modules):
        if path.is_absolute() and not is_installed(path):
            return find_project(path.resolve(), cwd)
    return None


def outside_imports(script: Path) -> list[str]:
    """The modules that it imports from outside the standard library."""
    imported = (module for level, module in imported_modules(script.read_bytes()) if level == 0)
    return [name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names]
