"""Tells the user's own files from libraries', and gives each the name that a run knows it by."""

import os
import re
from pathlib import Path

from workbench.guest.unpatch import PACKAGE_NAME
from workbench.guest_command import GUEST_FOLDER

OURS = "gpubench"  # the library of our own code in the program, such as a capture
GENERATED = "<generated>"  # the library of code that has no file, such as a dataclass's methods
MAGICS_MODULE = "_ipython_magics"  # beside a notebook's script
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|lib(?:64)?/python\d\.\d+t?)/(.+)")
_FROZEN = re.compile(r"<frozen ([\w.]+)>")


def name_file(file: str, project: Path, cwd: Path, run_folder: Path) -> tuple[str, str | None]:
    """The file's name in the run, and its library: None for the user's own code."""
    for folder in (GUEST_FOLDER, run_folder):
        if file.startswith(f"{folder}/"):
            return f"{OURS}{file.removeprefix(str(folder))}", OURS
    if frozen := _FROZEN.fullmatch(file):
        return _in_library(frozen[1].replace(".", "/") + ".py")
    if installed := _INSTALLED.fullmatch(file):
        return _in_library(installed[1])
    if not os.path.isfile(cwd / file):
        return os.path.basename(file), GENERATED
    path = (cwd / file).resolve()
    if package := next(filter(_is_patch, path.parents[:2]), None):
        return f"{OURS}/{path.relative_to(package.parent)}", OURS
    if path.stem == MAGICS_MODULE:
        return path.name, "IPython"
    if is_own_file(path, project):
        return str(path.relative_to(project)), None
    return _in_library(str(path.relative_to(import_root(path))))


def is_own_file(path: Path, project: Path) -> bool:
    """Whether it is in the project, and not in an environment that is kept there."""
    if (
        not path.is_relative_to(project)
        or is_installed(path)
        or path.stem == MAGICS_MODULE
        or any(map(_is_patch, path.parents[:2]))
    ):
        return False
    folders = [project / folder for folder in path.relative_to(project).parents[:-1]]
    return not any(is_environment(folder) for folder in folders)


def is_installed(path: Path) -> bool:
    return _INSTALLED.fullmatch(str(path)) is not None


def is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def import_root(path: Path) -> Path:
    """The folder that holds the file's outermost package."""
    packages = (folder for folder in path.parents if not os.path.exists(folder / "__init__.py"))
    return next(packages, path.parent)


def _is_patch(folder: Path) -> bool:
    return bool(PACKAGE_NAME.fullmatch(folder.name)) and os.path.isdir(folder / "_runtime")


def _in_library(relative: str) -> tuple[str, str]:
    return relative, relative.partition("/")[0].removesuffix(".py")
