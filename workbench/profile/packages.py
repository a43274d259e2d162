"""Installed packages of pure Python, whose hot functions can be ported like the user's own.

Such a package is adopted: it is copied into the project's `.gpubench/`, where the run takes it for
the user's code, and where a rerun imports it from to capture it. The installed files are only read.
"""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ports.source.project import ADOPTED, adopted_name, name_in_package
from workbench.errors import WorkbenchError
from workbench.profile.file_names import is_installed
from workbench.profile.hotspots.routes import call_name, route_of
from workbench.profile.interpreter import package_locations
from workbench.profile.sources import SourceKeeper
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Frame, Profile
from workbench.record.store import Run

HOT_SHARE = 0.25


class HotFunction(NamedTuple):
    package: str
    name: str  # dotted
    place: str
    share: float  # of all the time that was sampled computing


def is_pure_python(file: str, name: str, package: str) -> bool:
    """For a sampled `file`, which is called `name` in its package."""
    if package in sys.stdlib_module_names or not is_installed(Path(file)):
        return False
    return not _has_extensions(Path(file.removesuffix(name), package))


def hot_function(
    profile: Profile, hotspots: Sequence[Hotspot], packages: Collection[str]
) -> HotFunction | None:
    """The function of those packages that takes the most time, if they take much."""
    is_hot = (
        time_s > HOT_SHARE * profile.elapsed_s
        for hotspot in hotspots
        for package, time_s in hotspot.split.library_s.items()
        if package in packages
    )
    if not any(is_hot):
        return None
    by_stack, by_frame = Counter[int](), Counter[Frame]()
    for thread in (thread for window in profile.windows for thread in window.threads):
        by_stack.update(thread.seconds)
    for stack, time_s in by_stack.items():
        frames = [profile.frames[index] for index in profile.stacks[stack]]
        known = (
            f for f in reversed(frames) if f.library in (None, *packages) and "<" not in f.name
        )
        if (frame := next(known, None)) and frame.library and not route_of(frames).starting_up:
            by_frame[frame] += time_s
    by_name = Counter[str]()
    for frame, time_s in by_frame.items():
        by_name[call_name(frame)] += time_s
    for name, time_s in by_name.most_common(1):
        frame = next(each for each, _ in by_frame.most_common() if call_name(each) == name)
        place = f"{frame.file}:{frame.line}"
        return HotFunction(frame.library or "", name, place, time_s / by_stack.total())
    return None


def adopt(run: Run, package: str, files: Collection[str], python: str, project: Path) -> None:
    """`files` are those to save in the run with all that they import, as the package names them."""
    found = package_locations(python, project, [package])
    if not (found and is_installed(found[0])) or package in sys.stdlib_module_names:
        raise WorkbenchError(f"{package} is not a package that is installed for {python}.")
    home = found[0].parent if found[0].name == "__init__.py" else found[0]
    if _has_extensions(home) or not (home.is_dir() or home.suffix == ".py"):
        raise WorkbenchError(
            f"{package} has compiled parts, so its functions cannot be ported where they are. "
            "Copy the function into your project, and call that."
        )
    copy = project / adopted_name(package, home.name)
    shutil.rmtree(copy.parent, ignore_errors=True)
    copy.parent.mkdir(parents=True)
    (project / ADOPTED).with_name(".gitignore").write_text("*\n")
    if home.is_dir():
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(home, copy, ignore=ignored, copy_function=_copy_or_link)
    else:
        shutil.copyfile(home, copy)
    opening = str(found[0].relative_to(home.parent))
    keeper = SourceKeeper(run, replace(run.info().target, project=str(project)))
    keeper.keep(adopted_name(package, file) for file in [opening, *files])


def adopted_packages(run: Run) -> list[str]:
    return sorted(folder.name for folder in run.source_path(ADOPTED).glob("*"))


def import_variables(run: Run, project: Path) -> dict[str, str]:
    """Under which the program imports the copies."""
    copies = [str(project.resolve() / ADOPTED / package) for package in adopted_packages(run)]
    path = filter(None, [*copies, os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(path)} if copies else {}


def module_of(file: str) -> str:
    """For an adopted file."""
    module = (name_in_package(file) or "").removesuffix(".py").removesuffix("/__init__")
    return module.replace("/", ".")


def _has_extensions(folder: Path) -> bool:
    return any(name.endswith(".so") for _, _, names in os.walk(folder) for name in names)


def _copy_or_link(source: str, target: str) -> None:
    """Its data may be large."""
    (shutil.copyfile if source.endswith(".py") else os.symlink)(source, target)
