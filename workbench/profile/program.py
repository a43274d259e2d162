"""Works out what the user asked to run, where its project is, and how to start it."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.guest_command import GUEST_FOLDER
from workbench.profile.file_names import import_root, is_environment, is_own_file
from workbench.profile.notebook import NOTEBOOK_SUFFIX, script_path
from workbench.profile.sources import imported_modules, module_files
from workbench.record.target import Target

HOOKS_VARIABLE = "GPUBENCH_HOOKS"
PROJECT_MARKERS = ("pyproject.toml", "setup.py", ".git")


def default_python() -> str:
    """The active environment's interpreter, else our own."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := os.environ.get(variable)) and (
            python := shutil.which(f"{prefix}/bin/python")
        ):
            return python
    return sys.executable


def program_command(target: Target) -> list[str]:
    program, *arguments = target.argv
    if program.endswith(NOTEBOOK_SUFFIX):
        program = str(script_path(Path(program)))
    return [target.python, program, *arguments]


def guest_environment(hooks: Sequence[str], base: Mapping[str, str] = os.environ) -> dict[str, str]:
    """`base`, changed so that every Python under it calls `install()` of those guest modules."""
    if not hooks:
        return dict(base)
    path = filter(None, [str(GUEST_FOLDER / "site"), base.get("PYTHONPATH")])
    return {**base, "PYTHONPATH": os.pathsep.join(path), HOOKS_VARIABLE: ",".join(hooks)}


def resolve_target(argv: Sequence[str], python: str | None, cwd: Path) -> Target:
    if not argv or list(argv) == ["-m"]:
        raise WorkbenchError("Name the program to run: `app.py ARGS` or `-m package ARGS`.")
    cwd = cwd.resolve()
    for word in (*argv, str(cwd)):
        if word.encode(errors="replace").decode() != word:
            raise WorkbenchError(f"{word!a} is not UTF-8, so a run cannot name it. Rename it.")
    if argv[0] != "-m" and not os.path.exists(cwd / argv[0]):
        script = _console_script(argv[0], python, cwd)
        argv, python = [script, *argv[1:]], python or _shebang_python(script)
    if (
        argv[0] != "-m"
        and (cwd / argv[0]).is_dir()
        and not (cwd / argv[0] / "__main__.py").exists()
    ):
        raise WorkbenchError(f"The folder {argv[0]} has no __main__.py. Name the script in it.")
    if argv[0].endswith(NOTEBOOK_SUFFIX):  # it runs in its own folder, as under Jupyter
        notebook = (cwd / argv[0]).resolve()
        argv, cwd = [notebook.name, *argv[1:]], notebook.parent
    project = find_project(main_file(argv, cwd), cwd)
    return Target(tuple(argv), _find_python(python), str(cwd), str(project))


def main_file(argv: Sequence[str], cwd: Path) -> Path | None:
    """The file that runs as `__main__`; None for a module that is installed elsewhere."""
    if argv[0].endswith(NOTEBOOK_SUFFIX):
        return script_path(cwd / argv[0])
    if argv[0] != "-m":
        path = (cwd / argv[0]).resolve()
        return path / "__main__.py" if path.is_dir() else path
    roots = [
        cwd,
        cwd / "src",
        *map(cwd.joinpath, os.environ.get("PYTHONPATH", "").split(os.pathsep)),
    ]
    files = (list(module_files(root, f"{argv[1]}.__main__")) for root in roots)
    return next((found[-1] for found in files if found), None)


def own_main_files(target: Target) -> list[str]:
    """The main file by its name in the project, unless it belongs to something installed."""
    main, project = main_file(target.argv, Path(target.cwd)), Path(target.project)
    return [str(main.relative_to(project))] if main and is_own_file(main, project) else []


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

    return outer != folder and any(
        (holds(outer, module) or holds(outer / "src", module))
        and not (holds(main.parent, module) or holds(folder, module))
        for level, module in imported_modules(main.read_bytes())
        if level == 0 and module.partition(".")[0] not in sys.stdlib_module_names
    )


def _is_installed_script(path: Path) -> bool:
    prefix = path.parent.parent
    return path.parent.name == "bin" and (
        is_environment(prefix) or any(prefix.glob("lib/python3*"))
    )


def _find_python(python: str | None) -> str:
    if (found := shutil.which(python or default_python())) is None:
        raise WorkbenchError(f"{python} is not an interpreter that you can run. Check --python.")
    return os.path.abspath(found)  # not resolved: a venv's python is a link out of the venv


def _console_script(name: str, python: str | None, cwd: Path) -> str:
    folders = [os.path.dirname(_find_python(python)), *os.get_exec_path()]
    if (script := shutil.which(name, path=os.pathsep.join(folders))) is None:
        raise WorkbenchError(
            f"Cannot find {name} in {cwd}. Check the path, or use `-m NAME` for a module."
        )
    with open(script, "rb") as file:
        head = file.read(1024)
    if not (head.startswith(b"#!") and b"python" in head):
        raise WorkbenchError(
            f"{script} is not a Python script. Name the script itself, as in `app.py ARGS`, "
            "and choose the interpreter with --python."
        )
    return script


def _shebang_python(script: str) -> str | None:
    with open(script, "rb") as file:
        interpreter = os.fsdecode(file.readline().removeprefix(b"#!").strip())
    return interpreter if "python" in Path(interpreter).name and shutil.which(interpreter) else None
