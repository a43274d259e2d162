"""The patch for a run's kept ports."""

import difflib
import io
import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path, PurePosixPath

from ports.source.project import name_in_package
from workbench.apply import edits, notebook
from workbench.apply.choice import Chosen, Selection, choose, free_name
from workbench.apply.dependencies import advice_on, required_by
from workbench.apply.installed import Installed, code_now, package_at, ports_in, project_file
from workbench.apply.layout import Layout
from workbench.apply.package import INDEX, RUNTIME, Package, Settings
from workbench.apply.settings import switch_settings
from workbench.errors import WorkbenchError
from workbench.guest.unpatch import PACKAGE, PACKAGE_NAME, see_through, with_gaps, without_ports
from workbench.profile.notebook import NOTEBOOK_SUFFIX, is_from_kernel, notebook_of
from workbench.profile.packages import module_of
from workbench.profile.reader import ProfileReader
from workbench.record.store import Run


@dataclass(frozen=True)
class Change:
    file: str  # relative to the project
    before: bytes | None  # None for a new file
    after: bytes | None  # None for one that is deleted

    @property
    def is_of_cells(self) -> bool:
        return self.file.removesuffix(".py").endswith(NOTEBOOK_SUFFIX)


@dataclass(frozen=True)
class Patch:
    ports: tuple[Chosen, ...]
    changes: tuple[Change, ...]  # in an order that leaves the program able to run after each
    # What verifying runs: the changed files, a notebook's script, and the whole of the package.
    staged: Mapping[str, bytes] = field(default_factory=dict)
    taken_out: tuple[Installed, ...] = ()  # ports of an earlier patch
    advice: tuple[str, ...] = ()  # on what else the project needs

    @property
    def diff(self) -> bytes:
        """In bytes, because each file keeps its own encoding. Apply it in the project's folder."""
        changes = sorted(self.changes, key=_reading_order)
        # A notebook is patched as JSON. So that goes last, and its cells first, as remarks.
        cells = b"".join(_cell_diff(each) for each in changes if each.is_of_cells)
        remarks = b"".join(b"# " + line for line in io.BytesIO(cells))
        return remarks + b"".join(map(_file_diff, sorted(changes, key=attrgetter("is_of_cells"))))

    @property
    def diff_to_read(self) -> bytes:
        """The same, but of a notebook's cells."""
        changes = sorted(self.changes, key=_reading_order)
        return b"".join((_cell_diff if each.is_of_cells else _file_diff)(each) for each in changes)


def build_patch(run: Run, project: Path, selection: Selection | None = None) -> Patch:
    """Raises WorkbenchError if no port was kept, or a file to patch has changed since the run."""
    return patch_for(run, project, choose(run, selection or Selection()))


def patch_for(run: Run, project: Path, chosen: Sequence[Chosen]) -> Patch:
    """It replaces the program's earlier ports of the same code, and those that are stale."""
    # A report shows the patch against the run's own copies. It starts nothing, and reads no more.
    layout, is_report = Layout(run, project), project == run.source_path(".")
    files = {item.name: _file_for(run, layout, item) for item in chosen}
    for file in sorted({*files.values()}):
        _require_unchanged(run, project, file)
    packages = {
        folder: package
        for file in run.source_files()
        if (folder := layout.package_imported_by(file)) and (package := package_at(project, folder))
    }
    homes = {}
    for home, sharing in layout.homes_for(sorted({*files.values()})).items():
        package = _package_in(project, home)
        packages.setdefault(package.folder, package)
        for file in sharing:
            earlier = layout.package_imported_by(file)
            homes[file] = earlier if earlier and earlier in packages else package.folder

    scripts = list(filter(is_from_kernel, run.source_files()))
    adopted = filter(name_in_package, run.source_files())
    copies = {name_in_package(file): run.source_path(file) for file in adopted}.get
    earlier_ports = [
        p for each in packages.values() for p in ports_in(project, each, scripts, copies)
    ]
    gone = [port for port in earlier_ports if _is_replaced(run, port, chosen)]
    taken = {port.name for port in earlier_ports if port not in gone}
    added: list[_Added] = []
    for item in chosen:
        file, folder = files[item.name], homes[files[item.name]]
        taken.add(name := free_name(item.name, taken))
        item = replace(_importing_if_in_program(run, layout, item), name=name)
        settings = switch_settings(run, item, folder.parent, layout.script_name())
        if requires := required_by(item.port, None if is_report else run.info().target.python):
            settings["requires"] = requires
        settings.setdefault("files", [os.path.relpath(file, folder.parent)])
        added.append(_Added(item, settings, file, folder, layout.import_of(folder, file)))
    return _patch(project, packages.values(), gone, added, not is_report)


def removal(project: Path, packages: Collection[Package], ports: Sequence[Installed]) -> Patch:
    """The patch that takes those ports out."""
    return _patch(project, packages, ports, [], True)


@dataclass(frozen=True)
class _Added:
    item: Chosen
    settings: Settings
    file: str  # which gets its switch
    package: PurePosixPath
    importing: str


def _patch(
    project: Path,
    packages: Collection[Package],
    gone: Sequence[Installed],
    added: Sequence[_Added],
    tidy: bool,
) -> Patch:
    written: list[Change] = []
    deleted: list[Change] = []
    staged: dict[str, bytes] = {}
    for package in packages:
        names = [port.name for port in gone if port.package == package.folder]
        new = [(each.item, each.settings) for each in added if each.package == package.folder]
        if not (names or new):
            continue
        files = package.changed(names, new, tidy).files
        staged |= {str(package.folder / name): content for name, content in files.items()}
        for name in sorted({*package.files, *files}, key=lambda name: (name == INDEX, name)):
            change = Change(str(package.folder / name), package.files.get(name), files.get(name))
            if change.before != change.after:
                (deleted if change.after is None else written).append(change)
    for file in sorted({*(each.file for each in added), *(port.file for port in gone)}):
        written += _edit(project, file, gone, [each for each in added if each.file == file], staged)
    ports = tuple(each.item for each in added)
    wanted = {name for each in added for name in each.settings.get("requires", ())}
    advice = filter(None, [advice_on(wanted, project)])
    return Patch(ports, (*written, *deleted), staged, tuple(gone), tuple(advice))


def _edit(
    project: Path,
    file: str,
    gone: Sequence[Installed],
    added: Sequence[_Added],
    staged: dict[str, bytes],
) -> Iterator[Change]:
    name = notebook.notebook_in(project, file)
    if not (path := project_file(project, name or file)).is_file():
        return
    ports = [(each.item, each.settings.get("given", ())) for each in added]
    replaced = [port.name for port in gone if port.file == file]
    importing = added[0].importing if added else ""
    near = (
        entry for folder in {project, path.parent, project / "src"} for entry in folder.glob("*")
    )
    own = {entry.stem for entry in near if entry.suffix == ".py" or (entry / INDEX).is_file()}
    before = path.read_bytes()
    after = staged[file] = edits.edited(
        code_now(project, file), file, replaced, ports, importing, own
    )
    if name:
        after = notebook.edited(before, name, after)
        staged[file] = notebook.script_of(after, name)
    if after != before:
        yield Change(name or file, before, after)


def _file_for(run: Run, layout: Layout, item: Chosen) -> str:
    """An accelerator must start before any of the program's imports."""
    is_adopted = name_in_package(item.region.file) is not None
    if not (item.port.mode == "accelerator" or is_adopted):
        return item.region.file
    if first := layout.first_to_run() or (None if is_adopted else item.region.file):
        return first
    frames = ProfileReader(run).read().frames  # each is numbered when first seen, outermost first
    own = (f.file for f in frames if f.library is None and not name_in_package(f.file))
    if first := next(own, None):
        return first
    raise WorkbenchError(
        f"{item.region.function} is in an installed package, and the program has no file of yours "
        "to put its switch in. Start it from a script of your own."
    )


def _package_in(project: Path, home: PurePosixPath) -> Package:
    """The one that is there, or an empty one under a name that is free."""
    for number in itertools.count(1):
        folder = home / (PACKAGE + (f"_{number}" if number > 1 else ""))
        if package := package_at(project, folder):
            return package
        # Version control leaves the caches of a package that it takes out.
        if not (os.path.lexists(project / f"{folder}.py") or any((project / folder).rglob("*.py"))):
            break
    return Package(folder)


def _is_replaced(run: Run, port: Installed, chosen: Sequence[Chosen]) -> bool:
    if port.change:
        return port.file in run.source_files()  # the others belong to another program
    return any(
        item.name == port.name
        if item.port.mode == "accelerator"
        else port.hotspot == f"{module_of(item.region.file)}.{item.region.function}"
        if item.is_installed
        else item.region.file == port.file
        and any(
            at.start <= item.region.last_line and item.region.first_line < at.stop
            for at in port.lines
        )
        for item in chosen
    )


def _require_unchanged(run: Run, project: Path, file: str) -> None:
    copy = run.source_path(file)
    if not copy.is_file():
        raise WorkbenchError(f"The run has no copy of {file}. Profile the program again.")
    if see_through(code_now(project, file)) != copy.read_bytes():
        raise WorkbenchError(
            f"{notebook_of(file) or file} has changed since the run, so the ports may no "
            "longer match it. Profile the program again, or if the change is this run's patch, "
            "use `gpubench apply --undo`."
        )


def _importing_if_in_program(run: Run, layout: Layout, item: Chosen) -> Chosen:
    """A user's port that is in one of the program's own files is imported, not copied."""
    text = run.project()[item.region.file].text
    if item.port.mode != "user" or with_gaps(without_ports(item.port.body)) != text:
        return item
    body = f"from {layout.module_name(item.region.file)} import {item.port.entry}\n"
    body += f'\n__all__ = ["{item.port.entry}"]\n'
    return replace(item, port=replace(item.port, body=body))


def _reading_order(change: Change) -> tuple[bool, bool, bool]:
    """The user's own files, the ports, their switches, and last the generated support."""
    path = PurePosixPath(change.file)
    return RUNTIME in path.parts, any(map(PACKAGE_NAME.fullmatch, path.parts)), path.name == INDEX


def _file_diff(change: Change) -> bytes:
    # With no `diff --git` line, git takes the paths as relative to the folder that it is run in.
    old_name = b"/dev/null" if change.before is None else _diff_name("a", change.file)
    new_name = b"/dev/null" if change.after is None else _diff_name("b", change.file)
    before, after = (io.BytesIO(each or b"").readlines() for each in (change.before, change.after))
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, old_name, new_name)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _cell_diff(change: Change) -> bytes:
    file, lines = change.file, list[str]()
    holder = "" if is_from_kernel(file) else f"{notebook_of(file) or file}, "
    for cell, *texts in notebook.changed_cells(file, change.before or b"", change.after or b""):
        before, after = (io.StringIO(text).readlines() for text in texts)
        lines += difflib.unified_diff(before, after, holder + cell, holder + cell)
    return "".join(lines).encode()


def _diff_name(side: str, file: str) -> bytes:
    name = os.fsencode(f"{side}/{file}")
    if any(byte < 32 or byte in b'"\\' for byte in name):
        return b'"%s"' % b"".join(
            b"\\%03o" % b if b < 32 or b in b'"\\' else bytes([b]) for b in name
        )
    return name + b"\t" if b" " in name else name
