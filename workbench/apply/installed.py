"""The ports that a project has been patched with, and whether their source is still the same.

This reads files and runs nothing. The patched program makes the same checks on its running code.
"""

import ast
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ports.source.digests import bindings, file_digest
from ports.source.project import first_line, last_line
from workbench.apply import notebook
from workbench.apply.package import INDEX, Package
from workbench.apply.runtime.running import Origin, Source, region_change, source_in
from workbench.apply.runtime.switch import INSTALLED
from workbench.errors import WorkbenchError
from workbench.guest.unpatch import PACKAGE_NAME, Site, encoding_of
from workbench.profile.earlier_patch import advice_for
from workbench.profile.file_names import is_environment
from workbench.profile.interpreter import package_locations
from workbench.profile.notebook import NOTEBOOK_SUFFIX, is_from_kernel, script_path
from workbench.profile.program import default_python

Locator = Callable[[str], Path | None]  # finds a file of an installed package


@dataclass(frozen=True)
class Installed:
    name: str
    package: PurePosixPath  # relative to the project, as `file` is
    file: str  # which holds its switch
    program: str
    library: str
    change: str | None  # what makes it stale
    lines: tuple[range, ...]  # that it stands in for
    hotspot: str | None  # as --hotspot takes it; None if its switch is gone, or it has no region


def packages_in(project: Path) -> Iterator[Package]:
    for file in _python_files(project):
        module = file.parent if file.name == INDEX else file.with_suffix("")
        if PACKAGE_NAME.fullmatch(module.name) and (package := package_at(project, module)):
            yield package


def package_at(project: Path, folder: PurePosixPath) -> Package | None:
    if advice := advice_for(project, f"{folder}.py"):
        raise WorkbenchError(advice)
    project_file(project, str(folder))
    return Package.read(project, folder)


def ports_in(
    project: Path, package: Package, likely: Sequence[str] = (), locate: Locator | None = None
) -> list[Installed]:
    """`likely` are the files in which to look first for each switch."""
    locate = locate or installed_for(default_python(), project)
    return [_examined(project, package, name, likely, locate) for name in package.switches]


def installed_for(python: str, project: Path) -> Locator:
    @functools.cache
    def root_of(package: str) -> Path | None:
        for found in package_locations(python, project, [package]):
            return found.parents[found.name == "__init__.py"]
        return None

    return lambda file: (root := root_of(file.split("/")[0].removesuffix(".py"))) and root / file


def project_file(project: Path, file: str) -> Path:
    """A path inside the project. Runs come from other people, so links and `..` are refused."""
    path = (project / file).resolve()
    if not path.is_relative_to(project.resolve()):
        raise WorkbenchError(f"{file} is outside the project {project}, so it is not patched.")
    return path


def code_now(project: Path, file: str) -> bytes:
    """Of a notebook only the code counts: running it changes its outputs."""
    name = notebook.notebook_in(project, file)
    path = project_file(project, name or file)
    if not path.is_file():
        raise WorkbenchError(f"There is no {path}. Say where the project is with --project.")
    return notebook.script_of(path.read_bytes(), name) if name else path.read_bytes()


def _examined(
    project: Path, package: Package, name: str, likely: Sequence[str], locate: Locator
) -> Installed:
    def in_project(file: str) -> str:
        return os.path.normpath(package.folder.parent / file)

    def source_at(file: str) -> Source:
        with contextlib.suppress(WorkbenchError, SyntaxError, ValueError, OSError):
            if file.startswith(INSTALLED):
                path = locate(file.removeprefix(INSTALLED))
                code = path.read_bytes() if path else b""
            else:
                code = code_now(project, in_project(file))
            return source_in(code.decode(encoding_of(code)))
        return source_in("")

    def sites_in(file: str) -> list[Site]:
        return [
            s for s in source_at(file).sites if (s.package, s.port) == (package.folder.name, name)
        ]

    def elsewhere() -> Iterator[str]:
        """Its file may have been renamed, its function moved, or its cell saved in a notebook."""
        for path in _python_files(project, (".py", NOTEBOOK_SUFFIX)):
            if name.encode() in (project / path).read_bytes():
                file = script_path(Path(path)) if path.suffix == NOTEBOOK_SUFFIX else path
                if package.folder not in path.parents:
                    yield os.path.relpath(file, package.folder.parent)

    settings = package.switches[name]
    origin = settings.get("made_from", {})
    made_in = origin.get("file") or settings["files"][0]
    first = [os.path.relpath(file, package.folder.parent) for file in likely]
    first += [] if is_from_kernel(made_in) or made_in.startswith(INSTALLED) else [made_in]
    file = next(filter(sites_in, itertools.chain(first, elsewhere())), made_in)
    source, here = source_at(file), sites_in(file) if file in first or file != made_in else []
    changes = [] if here else ["its switch is no longer in the program"]
    lines = []
    hotspot = origin["in package"].replace(":", ".") if here and "in package" in origin else None
    if hotspot and not source_at(made_in).defines(hotspot, origin["digest"]):
        changes.append(f"{hotspot} has changed, or is not installed")
    for site in here if origin and not hotspot else ():
        changes += filter(None, [region_change(source, site, origin)])
        holder = site.node if site.span else source.holder_of(site)
        if isinstance(holder, ast.stmt):
            lines.append(range(first_line(holder), last_line(holder) + 1))
    calls = itertools.chain(origin.get("calls", ()), *origin.get("parts", {}).values())
    for each, home in (
        pair for call in calls for pair in _within(call, made_in if hotspot else file)
    ):
        is_moved = home == made_in and is_from_kernel(home)
        changes += _changes(each, source if is_moved else source_at(home))
    for whole, expected in origin.get("whole files", {}).items():
        changes += [f"{whole} has changed"] * (file_digest(source_at(whole).tree) != expected)
    change = next(iter(changes), None)
    about = settings["program"], settings.get("library", "")
    hotspot = f"{in_project(file)}:{lines[0].start}" if lines else hotspot
    return Installed(name, package.folder, in_project(file), *about, change, tuple(lines), hotspot)


def _python_files(project: Path, suffixes: tuple[str, ...] = (".py",)) -> Iterator[PurePosixPath]:
    for parent, folders, files in os.walk(project):
        is_own = (name for name in folders if not is_environment(Path(parent, name)))
        folders[:] = sorted(name for name in is_own if not name.startswith("."))
        names = (n for n in sorted(files) if n.endswith(suffixes) and Path(parent, n).is_file())
        yield from (PurePosixPath(os.path.relpath(parent, project), name) for name in names)


def _within(origin: Origin, file: str) -> Iterator[tuple[Origin, str]]:
    """Each part, with the file that its names belong to."""
    file = origin.get("file", file)
    yield origin, file
    for each in origin.get("uses", {}).values():
        yield from _within(each, file)


def _changes(origin: Origin, source: Source) -> Iterator[str]:
    if "digest" in origin and not source.defines(origin["name"], origin["digest"]):
        yield f"{origin['name']} has changed"
    ways = {name: each.get("bound by") for name, each in origin.get("uses", {}).items()}
    expected = {name: how for name, how in ways.items() if how}
    expected |= dict.fromkeys(origin.get("builtins", ()))
    bound = bindings(source.tree) if expected else {}
    yield from (f"`{name}` has changed" for name, how in expected.items() if bound.get(name) != how)
