"""Write a verified patch into the project, and take it out again."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from workbench.apply.choice import Selection
from workbench.apply.patch import Patch, build_patch, project_file
from workbench.apply.trial import NotVerified
from workbench.apply.verify import Verified, verify
from workbench.check.capture.results import edited_sources
from workbench.check.job import CheckOptions
from workbench.errors import WorkbenchError
from workbench.progress import Progress
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import Run
from workbench.units import ratio

JOURNAL = "applied.json"  # each patched file, with the digest of what was written
UNPATCHED = "unpatched"  # the folder in the run that holds those files as they were


def can_undo(run: Run) -> bool:
    """Whether the run's patch is in the project."""
    return run.path(JOURNAL).exists()


def verified_patch(
    run: Run,
    options: CheckOptions,
    progress: Progress,
    selection: Selection | None = None,
    required_speedup: float | None = None,
) -> tuple[Patch, Verified]:
    if can_undo(run):
        raise WorkbenchError("This run's patch is already applied. --undo takes it out.")
    patch = build_patch(run, options.project, selection)
    _require_unedited(run, options.project)
    remember_environment(run)
    verified = verify(run, patch, options, progress)
    if required_speedup is not None and verified.speedup < required_speedup:
        raise NotVerified(
            f"{verified.summary()} {ratio(required_speedup)} was required, so nothing was written."
        )
    return patch, verified


def apply_patch(
    run: Run,
    options: CheckOptions,
    progress: Progress,
    selection: Selection | None = None,
    required_speedup: float | None = None,
) -> str:
    """Verify the patch on the whole program, then write it. Returns what happened, in words."""
    patch, verified = verified_patch(run, options, progress, selection, required_speedup)
    _require_unedited(run, options.project)  # verifying can take long
    for change in patch.changes:
        if _content(project_file(options.project, change.file)) != change.before:
            raise WorkbenchError(
                f"{change.file} has just been written by someone else. Apply again."
            )
        if change.before is not None:
            with run.replacing(run.path(UNPATCHED, change.file)) as copy:
                copy.write_bytes(change.before)
    # The journal goes first, so that --undo can mend even a write that was killed halfway.
    run.write(JOURNAL, {change.file: _digest(change.after) for change in patch.changes})
    try:
        _replace_all(options.project, {change.file: change.after for change in patch.changes})
    except BaseException:
        undo(run, options.project)
        raise
    return f"{verified.summary()} Wrote {', '.join(change.file for change in patch.changes)}."


def undo(run: Run, project: Path) -> str:
    if not can_undo(run):
        raise WorkbenchError("This run's patch has not been applied, so there is nothing to undo.")
    restored, added = {}, []
    for file, digest in run.read(JOURNAL, dict[str, str]).items():
        path = project_file(project, file)
        now, before = _content(path), _content(run.path(UNPATCHED, file))
        if now == before:
            continue
        if now is None or _digest(now) != digest:
            raise WorkbenchError(
                f"{file} has changed since it was patched, and undoing would lose that. Nothing "
                f"was undone. The files as they were are in {run.path(UNPATCHED)}."
            )
        if before is None:
            added.append(path)
        else:
            restored[file] = before
    _replace_all(project, restored)
    for path in added:
        path.unlink()
    run.path(JOURNAL).unlink()
    return "The patch is undone: the files are as they were."


def _require_unedited(run: Run, project: Path) -> None:
    if edited := edited_sources(run, project):
        raise WorkbenchError(
            f"{edited[0]} has changed since the run, so the ports may no longer match the "
            "program. Profile it again."
        )


def _replace_all(project: Path, contents: Mapping[str, bytes]) -> None:
    """All are written in full before any takes its place, so the program runs at every moment."""
    paths = [project_file(project, file) for file in contents]
    drafts = [path.with_name(f".{path.name}.{os.getpid()}") for path in paths]
    try:
        for path, draft, content in zip(paths, drafts, contents.values(), strict=True):
            with open(draft, "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in zip(paths, drafts, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
