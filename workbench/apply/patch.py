"""The patch for a run's kept ports."""

import difflib
import io
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from workbench.apply import edits, support
from workbench.apply.choice import Chosen, Selection, choose
from workbench.errors import WorkbenchError
from workbench.profile.program import main_file, program_command
from workbench.record.store import Run


@dataclass(frozen=True)
class Change:
    file: str  # relative to the project
    before: bytes | None  # None for a new file
    after: bytes


@dataclass(frozen=True)
class Patch:
    ports: tuple[Chosen, ...]
    changes: tuple[Change, ...]  # the new module first

    @property
    def diff(self) -> bytes:
        """In bytes, because each file keeps its own encoding. Apply it in the project's folder."""
        return b"".join(map(_file_diff, self.changes))


def build_patch(run: Run, project: Path, selection: Selection | None = None) -> Patch:
    """Raises WorkbenchError if no port was kept, or a file to patch has changed since the run."""
    ports = [_importing_if_in_program(run, item) for item in choose(run, selection or Selection())]
    main = _main_file(run)
    by_file: dict[str, list[Chosen]] = {}
    for item in ports:
        is_accelerator = item.port.mode == "accelerator"
        by_file.setdefault(
            _first_to_run(run, main, item) if is_accelerator else item.region.file, []
        ).append(item)
    originals = {file: _unchanged_source(run, project, file) for file in sorted(by_file)}
    folder, in_package = _home(run, main, list(by_file))
    names = (support.MODULE + (f"_{n}" if n > 1 else "") for n in itertools.count(1))
    module = next(name for name in names if not os.path.lexists(project / folder / f"{name}.py"))
    script = _module_name(main) if main else ""
    text = support.support_module(ports, script, warms_in_background(run))
    changes = [Change(str(folder / f"{module}.py"), None, text.encode())]
    for file, before in originals.items():
        depth = len(PurePosixPath(file).parts) - len(folder.parts)
        importing = f"from {'.' * depth} import {module}" if in_package else f"import {module}"
        changes.append(
            Change(file, before, edits.edited(before, file, by_file[file], module, importing))
        )
    return Patch(tuple(ports), tuple(changes))


def warms_in_background(run: Run) -> bool:
    """Whether the patched program loads its ports while it does other work."""
    sources = run.path("sources").rglob("*.py")
    return support.may_warm([run.path(file).read_text(errors="replace") for file in sources])


def project_file(project: Path, file: str) -> Path:
    """A path inside the project. Runs come from other people, so links and `..` are refused."""
    path = (project / file).resolve()
    if not path.is_relative_to(project.resolve()):
        raise WorkbenchError(f"{file} is outside the project {project}, so it is not patched.")
    return path


def _unchanged_source(run: Run, project: Path, file: str) -> bytes:
    path, copy = project_file(project, file), run.source_path(file)
    if not copy.is_file():
        raise WorkbenchError(f"The run has no copy of {file}. Profile the program again.")
    if not path.is_file():
        raise WorkbenchError(f"There is no {path}. Say where the project is with --project.")
    if path.read_bytes() != copy.read_bytes():
        raise WorkbenchError(
            f"{file} has changed since the run, so the ports may no longer match it. Profile the "
            "program again, or if the change is this run's patch, use `gpubench apply --undo`."
        )
    return copy.read_bytes()


def _main_file(run: Run) -> PurePosixPath | None:
    """The file that runs as `__main__`, found among the run's copies."""
    target, sources = run.info().target, run.source_path(".")

    def copy_of(path: str) -> Path:
        return sources / os.path.relpath(Path(target.cwd, path), target.project)

    argv = program_command(target)[1:]
    argv = argv if argv[0] == "-m" else [str(copy_of(argv[0]))]
    found = main_file(argv, copy_of("."))
    if found and found.is_file() and found.resolve().is_relative_to(sources):
        return PurePosixPath(found.resolve().relative_to(sources))
    return None


def _module_name(file: PurePosixPath) -> str:
    return file.stem if file.stem != "__main__" else ""


def _top_package(run: Run, file: PurePosixPath) -> PurePosixPath | None:
    top = None
    for folder in file.parents[:-1]:
        if not run.source_path(str(folder / "__init__.py")).is_file():
            break
        top = folder
    return top


def _first_to_run(run: Run, main: PurePosixPath | None, item: Chosen) -> str:
    """An accelerator must start before any of the program's imports."""
    if main is None:
        return item.region.file
    package = _top_package(run, main) if run.info().target.argv[0] == "-m" else None
    has_code = package and run.project()[str(package / "__init__.py")].tree.body
    return str(package / "__init__.py") if package and has_code else str(main)


def _home(run: Run, main: PurePosixPath | None, files: Sequence[str]) -> tuple[PurePosixPath, bool]:
    """The new module's folder, and whether it is a package that holds all the patched files."""
    target = run.info().target
    is_script = target.argv[0] != "-m"
    packages = {
        None if is_script and main and file.parent == main.parent else _top_package(run, file)
        for file in map(PurePosixPath, files)
    }
    if len(packages) == 1 and (package := packages.pop()):
        return package, True
    if main is None:
        return PurePosixPath(files[0]).parent, False
    # Otherwise the one folder that is surely on `sys.path`.
    depth = 0 if is_script else target.argv[1].count(".") + (main.stem == "__main__")
    return main.parents[depth], False


def _importing_if_in_program(run: Run, item: Chosen) -> Chosen:
    """A user's port that is in one of the program's own files is imported, not copied."""
    if item.port.mode != "user" or item.port.body != run.project()[item.region.file].text:
        return item
    file = PurePosixPath(item.region.file)
    package = _top_package(run, file)
    dotted = (
        ".".join(file.relative_to(package.parent).with_suffix("").parts) if package else file.stem
    )
    module = "__main__" if file == _main_file(run) else dotted
    return replace(item, port=replace(item.port, body=f"from {module} import {item.port.entry}\n"))


def _file_diff(change: Change) -> bytes:
    # With no `diff --git` line, git takes the paths as relative to the folder that it is run in.
    old_name = b"/dev/null" if change.before is None else _diff_name("a", change.file)
    before, after = (
        io.BytesIO(content).readlines() for content in (change.before or b"", change.after)
    )
    lines = difflib.diff_bytes(
        difflib.unified_diff, before, after, old_name, _diff_name("b", change.file)
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _diff_name(side: str, file: str) -> bytes:
    name = os.fsencode(f"{side}/{file}")
    if any(byte < 32 or byte in b'"\\' for byte in name):
        return b'"%s"' % b"".join(
            b"\\%03o" % b if b < 32 or b in b'"\\' else bytes([b]) for b in name
        )
    return name + b"\t" if b" " in name else name
