"""Tell the user to take out a patch of gpubench 0.1.0, whose ports outlive their source."""

from pathlib import Path

from workbench.guest.unpatch import PACKAGE
from workbench.record.target import Target


def advice_for(project: Path, file: str) -> str | None:
    """None unless `file` is the one module that such a patch added."""
    path = project / file
    if not (path.is_file() and b"\n_PART = __name__.rpartition(" in path.read_bytes()):
        return None
    return (
        f"{file} is a patch of gpubench 0.1.0, whose ports go on running when their source is "
        "edited. Take it out with `gpubench apply RUN --undo`, or by reverting it, and apply again."
    )


def notes_on_earlier_patch(target: Target) -> tuple[str, ...]:
    """For one beside the program or in a package there, so that a run is not made in vain."""
    project = Path(target.project)
    places = (
        path for above in ("", "*/", "src/*/") for path in project.glob(f"{above}{PACKAGE}.py")
    )
    advice = (advice_for(project, str(path.relative_to(project))) for path in places)
    return tuple(filter(None, advice))
