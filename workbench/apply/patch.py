"""The patch for a run's kept ports."""

import difflib
import io
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from workbench.apply import edits, notebook, support
from workbench.apply.choice import Chosen, Selection, choose
from workbench.apply.layout import Layout
from workbench.check.startup_limits import StartupLimits
from workbench.errors import WorkbenchError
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
    scripts: tuple[Change, ...] = ()  # what runs in place of a changed notebook, to verify it

    @property
    def diff(self) -> bytes:
        """In bytes, because each file keeps its own encoding. Apply it in the project's folder."""
        return b"".join(map(_file_diff, self.changes))


def build_patch(run: Run, project: Path, selection: Selection | None = None) -> Patch:
    """Raises WorkbenchError if no port was kept, or a file to patch has changed since the run."""
    return patch_for(run, project, choose(run, selection or Selection()))


def patch_for(run: Run, project: Path, chosen: Sequence[Chosen]) -> Patch:
    layout = Layout(run)
    ports = [_importing_if_in_program(run, layout, item) for item in chosen]
    by_file: dict[str, list[Chosen]] = {}
    for item in ports:
        # An accelerator must start before any of the program's imports.
        first = layout.first_to_run() if item.port.mode == "accelerator" else None
        by_file.setdefault(first or item.region.file, []).append(item)
    originals = {file: _unchanged_source(run, project, file) for file in sorted(by_file)}
    folder, in_package = layout.home_for(list(by_file))
    names = (support.MODULE + (f"_{n}" if n > 1 else "") for n in itertools.count(1))
    module = next(name for name in names if not os.path.lexists(project / folder / f"{name}.py"))
    text = support.support_module(ports, layout.script_name(), StartupLimits.of(run))
    changes = [Change(str(folder / f"{module}.py"), None, text.encode())]
    scripts = []
    for file, before in originals.items():
        depth = len(PurePosixPath(file).parts) - len(folder.parts)
        importing = f"from {'.' * depth} import {module}" if in_package else f"import {module}"
        after = edits.edited(before, file, by_file[file], module, importing)
        change = Change(file, before, after)
        if name := notebook.notebook_of(file):
            change = _notebook_change(project, name, change)
            scripts.append(Change(file, before, notebook.script_of(change.after, name)))
        changes.append(change)
    return Patch(tuple(ports), tuple(changes), tuple(scripts))


def project_file(project: Path, file: str) -> Path:
    """A path inside the project. Runs come from other people, so links and `..` are refused."""
    path = (project / file).resolve()
    if not path.is_relative_to(project.resolve()):
        raise WorkbenchError(f"{file} is outside the project {project}, so it is not patched.")
    return path


def _unchanged_source(run: Run, project: Path, file: str) -> bytes:
    copy = run.source_path(file)
    if not copy.is_file():
        raise WorkbenchError(f"The run has no copy of {file}. Profile the program again.")
    if _code_now(project, file) != copy.read_bytes():
        raise WorkbenchError(
            f"{notebook.notebook_of(file) or file} has changed since the run, so the ports may no "
            "longer match it. Profile the program again, or if the change is this run's patch, "
            "use `gpubench apply --undo`."
        )
    return copy.read_bytes()


def _code_now(project: Path, file: str) -> bytes:
    """Of a notebook only the code counts: running it changes its outputs."""
    name = notebook.notebook_of(file)
    path = project_file(project, name or file)
    if not path.is_file():
        raise WorkbenchError(f"There is no {path}. Say where the project is with --project.")
    return notebook.script_of(path.read_bytes(), name) if name else path.read_bytes()


def _notebook_change(project: Path, name: str, script: Change) -> Change:
    before = project_file(project, name).read_bytes()
    return Change(name, before, notebook.edited(before, name, script.after))


def _importing_if_in_program(run: Run, layout: Layout, item: Chosen) -> Chosen:
    """A user's port that is in one of the program's own files is imported, not copied."""
    if item.port.mode != "user" or item.port.body != run.project()[item.region.file].text:
        return item
    body = f"from {layout.module_name(item.region.file)} import {item.port.entry}\n"
    return replace(item, port=replace(item.port, body=body))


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
