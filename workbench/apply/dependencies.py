"""What a patched program must have installed, for its ports to run."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path

from ports.port import Port
from ports.registry import WIDEST_CUDA_MAJOR, requirements

_NAME = re.compile(r"\s*([\w.-]+)")


def required_by(port: Port, python: str | None) -> list[str]:
    """As pip takes them, for the CUDA that is installed for `python`."""
    pattern = "lib/python*/site-packages/cupy_cuda1[0-9]x-*"
    builds = Path(python).parent.parent.glob(pattern) if python else ()
    major = next((int(build.name.removeprefix("cupy_cuda")[:2]) for build in builds), None)
    return requirements(port.requires, major or WIDEST_CUDA_MAJOR)


def declaration(wanted: Iterable[str]) -> str:
    """For the docstring of the patch's package."""
    if not (names := sorted(set(wanted))):
        return ""
    listed = "".join(f"    {json.dumps(name)},\n" for name in names)
    return (
        "\nThe ports need these packages, and without them the original code runs. Add them to\n"
        f"`dependencies` in pyproject.toml, or without quotes to requirements.txt:\n\n{listed}"
    )


def advice_on(wanted: Collection[str], project: Path) -> str | None:
    """The line to add, in the form that the project uses, for those that it does not declare."""
    pyproject, listing = project / "pyproject.toml", project / "requirements.txt"
    declared = _declared_in(pyproject)
    lines = listing.read_text("utf-8-sig", "replace").splitlines() if listing.is_file() else []
    known = set(map(_name_of, [*(declared or ()), *lines]))
    if not (missing := sorted(each for each in wanted if _name_of(each) not in known)):
        return None
    if declared is not None:
        line = ", ".join(map(json.dumps, missing))
        return f"For the ports, add {line} to `dependencies` in pyproject.toml."
    return f"For the ports, add these lines to requirements.txt: {' '.join(missing)}"


def _declared_in(pyproject: Path) -> list[str] | None:
    try:
        table = tomllib.loads(pyproject.read_text("utf-8-sig"))["project"]
        extras = table.get("optional-dependencies", {}).values()
        return [str(each) for group in (table.get("dependencies", ()), *extras) for each in group]
    except (OSError, ValueError, KeyError, AttributeError, TypeError):
        return None


def _name_of(requirement: str) -> str:
    found = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", found[1]).lower() if found else ""
