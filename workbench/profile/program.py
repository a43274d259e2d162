"""Works out what the user asked to run, and how to start it."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.guest.messages.variables import HOOKS
from workbench.guest_command import GUEST_FOLDER
from workbench.profile.file_names import is_own_file
from workbench.profile.interpreter import require_supported
from workbench.profile.notebook import NOTEBOOK_SUFFIX, script_path
from workbench.profile.project import editable_project, find_project, outside_imports
from workbench.profile.sources import module_files
from workbench.record.target import Target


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
    return {**base, "PYTHONPATH": os.pathsep.join(path), **HOOKS.holding(list(hooks))}


def resolve_target(argv: Sequence[str], python: str | None, cwd: Path) -> Target:
    cwd = cwd.resolve()
    _check_arguments(argv, cwd)
    program, *arguments = argv
    installed_modules = []  # through which an installed program reaches the user's code
    if program == "-m":
        installed_modules = [] if main_file(argv, cwd) else arguments[:1]
    elif not os.path.exists(cwd / program):
        program = _console_script(program, python, cwd)
        python = python or _shebang_python(program)
        installed_modules = outside_imports(Path(program))
    elif program.endswith(NOTEBOOK_SUFFIX):  # it runs in its own folder, as under Jupyter
        notebook = (cwd / program).resolve()
        program, cwd = notebook.name, notebook.parent
    argv, python = (program, *arguments), _find_python(python)
    if python != sys.executable:
        require_supported(python)
    project = editable_project(python, cwd, installed_modules) if installed_modules else None
    return Target(argv, python, str(cwd), str(project or find_project(main_file(argv, cwd), cwd)))


def main_file(argv: Sequence[str], cwd: Path) -> Path | None:
    """The file that runs as `__main__`; None for a module that is installed elsewhere."""
    if argv[0].endswith(NOTEBOOK_SUFFIX):
        return script_path(cwd / argv[0])
    if argv[0] != "-m":
        path = Path(os.path.realpath(cwd / argv[0]))  # `resolve` raises on a loop of links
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


def _check_arguments(argv: Sequence[str], cwd: Path) -> None:
    if list(argv[:2]) in ([], ["-m"], ["-m", ""]) or not argv[0]:
        raise WorkbenchError("Name the program to run: `app.py ARGS` or `-m package ARGS`.")
    for word in (*argv, str(cwd)):
        if word.encode(errors="replace").decode() != word:
            raise WorkbenchError(f"{word!a} is not UTF-8, so a run cannot name it. Rename it.")
    if os.path.isdir(cwd / argv[0]) and not os.path.exists(cwd / argv[0] / "__main__.py"):
        raise WorkbenchError(f"The folder {argv[0]} has no __main__.py. Name the script in it.")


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
