"""Which hotspots a headless check takes on."""

import re
from collections.abc import Sequence

from ports.registry import ON_OBJECTS, race_order
from workbench.check.job import CheckOptions
from workbench.errors import WorkbenchError
from workbench.findings import FindingsReader
from workbench.profile.hotspots.routes import call_name
from workbench.profile.packages import adopt, hot_function
from workbench.profile.ranking import find_hotspot
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run

MAX_CHECKED = 3
WORTHWHILE_SHARE, SHARE_OF_REST = 0.15, 0.3
LEAST_SHARE = 0.07  # with less, no port could show a gain beyond noise
COMPILED = ("cuda", "cpu")
QUICKENED = ("numpy", "random", "copy")  # `cpu-objects` saves most of their small calls


def worth_checking(findings: Findings, libraries: Sequence[str] | None = None) -> list[Hotspot]:
    """The top hotspot, and any other that is large. `libraries` overrides advice to stay."""
    computing = [finding for finding in findings.hotspots if _is_own_work(finding)]
    large = computing[: how_many([finding.hotspot.share or 0.0 for finding in computing])]
    return [item.hotspot for item in large if libraries or libraries_for(item, True)]


def how_many(shares: Sequence[float]) -> int:
    """A tenth of the program is most of what is left, once the rest of it has been ported."""
    for at, share in enumerate(shares[:MAX_CHECKED]):
        of_rest = SHARE_OF_REST * (1 - sum(shares[:at]))
        if at and share < min(WORTHWHILE_SHARE, max(LEAST_SHARE, of_rest)):
            return at
    return min(len(shares), MAX_CHECKED)


def libraries_for(finding: Finding, is_driven: bool) -> list[str]:
    """Python that is too small or too plain to port alone may compile with the loop around it."""
    hotspot = finding.hotspot
    is_python = hotspot.split.python_s > (hotspot.time_s or 0.0) / 2
    may_compile = is_driven and is_python and bool(hotspot.callers)
    libraries = race_order(finding.recommendations) or list(COMPILED) * may_compile
    light_s = sum(hotspot.split.library_s.get(name, 0.0) for name in QUICKENED)
    is_light = hotspot.split.python_s + light_s > (hotspot.time_s or 0.0) / 2
    return libraries + [ON_OBJECTS] * is_light


def named_hotspot(run: Run, name: str, sampled: Sequence[Hotspot] = ()) -> Hotspot:
    name = name.rpartition("site-packages/")[2]
    return find_hotspot(name, run.project(), sampled, run.source_files())


def adopt_packages(run: Run, names: Sequence[str], options: CheckOptions) -> bool:
    """Those that hold a named function. With none named, one that holds the program's hot spot."""
    findings = FindingsReader(run).read()
    frames, pure = findings.profile.frames, findings.info.python_packages
    sampled, packages = [finding.hotspot for finding in findings.hotspots], set()
    for name in names:
        try:
            named_hotspot(run, name, sampled)
        except WorkbenchError:
            first = re.split(r"[./:]", name.rpartition("site-packages/")[2])[0]
            in_pure = (f for f in frames if f.library in pure)
            packages |= {f.library for f in frames if f.library == first} or {
                f.library for f in in_pure if f".{call_name(f)}".endswith(f".{name}")
            }
    if not names and (hot := hot_function(findings.profile, sampled, pure)):
        is_advised = {*race_order(findings.hotspots[0].recommendations)} - {*COMPILED}
        packages |= set() if is_advised or not options.rerun else {hot.package}
    for package in filter(None, packages):
        files = {frame.file for frame in frames if frame.library == package}
        adopt(run, package, files, options.python, options.project)
    return any(packages)


def _is_own_work(finding: Finding) -> bool:
    """Not imports, nor a function whose time the hotspot that applies it holds already."""
    hotspot = finding.hotspot
    return hotspot.part_of is None and hotspot.split.import_s <= (hotspot.time_s or 0.0) / 2
