"""Write a verified patch into the project, and take it out again."""

import contextlib
import glob
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from workbench.apply.choice import NothingToApply, Selection
from workbench.apply.installed import project_file
from workbench.apply.patch import Patch, build_patch, patch_for
from workbench.apply.trial import NotVerified
from workbench.apply.verify import REAL_GAIN, SHORT_RUN_S, TooSensitive, Verified, verify
from workbench.check.capture.results import edited_sources
from workbench.check.job import CheckOptions
from workbench.check.pipeline import Checker
from workbench.errors import WorkbenchError
from workbench.guest.unpatch import PACKAGE_NAME
from workbench.progress import Progress
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import Run
from workbench.units import ratio

JOURNAL = "applied.json"  # each patched file, with the digest of what was written
UNPATCHED = "unpatched"  # the folder in the run that holds those files as they were
NOTICEABLE_S = 0.25  # starting the same program twice can differ by less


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
    """A port that never ran is left out, and named in `idle`. What remains is verified anew."""
    if can_undo(run) and edited_sources(run, options.project):
        raise WorkbenchError("This run's patch is already applied. --undo takes it out.")
    _require_unedited(run, options.project)
    Checker(run, options, progress).see_entries()
    patch = build_patch(run, options.project, selection)
    remember_environment(run)
    options = replace(options, thorough=options.thorough or required_speedup is not None)
    try:
        patch, verified = _without_idle(run, patch, options, progress)
    except TooSensitive as refusal:
        if selection and (selection.libraries or selection.unverified):
            raise
        if not (exact := _bit_exact_patch(run, patch, options, progress)):
            raise TooSensitive(f"{refusal} None of that kind was found to be faster.") from None
        rounding = " and the ".join(item.title for item in patch.ports if not item.is_bit_exact)
        patch, verified = _without_idle(run, exact, options, progress)
        instead = (
            f"The {rounding} was left out, since its rounding grows in this program; --rtol "
            "accepts that."
        )
        verified = replace(verified, conditions=(*verified.conditions, instead))
    if required_speedup is not None and verified.speedup < required_speedup:
        raise NotVerified(
            f"{verified.summary()} {ratio(required_speedup)} was required, so nothing was written."
        )
    return patch, verified


def _without_idle(
    run: Run, patch: Patch, options: CheckOptions, progress: Progress
) -> tuple[Patch, Verified]:
    left_out: dict[str, str] = {}
    while (verified := verify(run, patch, options, progress)).idle:
        left_out |= {name: f"{why}; it is left out" for name, why in verified.idle.items()}
        running = [item for item in patch.ports if item.name not in verified.idle]
        patch = patch_for(run, options.project, running)
    return patch, replace(verified, idle=left_out)


def _bit_exact_patch(
    run: Run, refused: Patch, options: CheckOptions, progress: Progress
) -> Patch | None:
    """A chaotic program can take no other. The race may have skipped it for being slower."""
    rounding = [item.check for item in refused.ports if not item.is_bit_exact]
    if not rounding or any(item.port.mode == "user" for item in refused.ports):
        return None
    Checker(run, options, progress).seek_bit_exact(rounding)
    with contextlib.suppress(NothingToApply):
        return build_patch(run, options.project, Selection(bit_exact=True))
    return None


def apply_patch(
    run: Run,
    options: CheckOptions,
    progress: Progress,
    selection: Selection | None = None,
    required_speedup: float | None = None,
) -> str:
    """Verify the patch on the whole program, then write it. Returns what happened, in words."""
    patch, verified = verified_patch(run, options, progress, selection, required_speedup)
    if required_speedup is None and not (selection and selection.libraries):
        verified = _unless_slower(run, patch, verified, options, progress)
    _require_unedited(run, options.project)  # verifying can take long
    for change in patch.changes:
        if _content(project_file(options.project, change.file)) != change.before:
            raise WorkbenchError(
                f"{change.file} has just been written by someone else. Apply again."
            )
    shutil.rmtree(run.path(UNPATCHED), ignore_errors=True)
    for change in patch.changes:
        if change.before is not None:
            with run.replacing(run.path(UNPATCHED, change.file)) as copy:
                copy.write_bytes(change.before)
    # The journal goes first, so that --undo can mend even a write that was killed halfway.
    run.write(JOURNAL, {change.file: _digest(change.after) for change in patch.changes})
    try:
        write_changes(options.project, patch)
    except BaseException:
        undo(run, options.project)
        raise
    return " ".join([verified.summary(), *_what_was_written(patch)])


def write_changes(project: Path, patch: Patch) -> None:
    _replace_all(project, {change.file: change.after for change in patch.changes})


def undo(run: Run, project: Path) -> str:
    if not can_undo(run):
        raise WorkbenchError("This run's patch has not been applied, so there is nothing to undo.")
    restored = {}
    for file, digest in run.read(JOURNAL, dict[str, str]).items():
        now, before = _content(project_file(project, file)), _content(run.path(UNPATCHED, file))
        if now != before and _digest(now) != digest:
            raise WorkbenchError(
                f"{file} has changed since it was patched, and undoing would lose that. Nothing "
                f"was undone. `gpubench ports --remove` takes the ports out and keeps your edits. "
                f"The files as they were are in {run.path(UNPATCHED)}."
            )
        if now != before:
            restored[file] = before
    _replace_all(project, dict(reversed(restored.items())))
    run.path(JOURNAL).unlink()
    return "The patch is undone: the files are as they were."


def _unless_slower(
    run: Run, patch: Patch, verified: Verified, options: CheckOptions, progress: Progress
) -> Verified:
    def is_slower() -> bool:
        return verified.patched_s > verified.original_s * REAL_GAIN + NOTICEABLE_S

    if is_slower() and verified.original_s < SHORT_RUN_S:  # such times vary most
        verified = replace(verify(run, patch, options, progress), idle=verified.idle)
    if is_slower():
        flags = " ".join(sorted({f"--with {item.check.library}" for item in patch.ports}))
        raise NotVerified(
            f"{verified.summary()} Nothing was written. Profile the program on an input of the "
            f"size that matters to you, or add `{flags}` to write the patch all the same."
        )
    return verified


def _what_was_written(patch: Patch) -> Iterator[str]:
    written = (change.file for change in patch.changes if change.after is not None)
    yield f"Wrote {', '.join(dict.fromkeys(map(_package_or_file, written)))}."
    names = {item.name for item in patch.ports}
    for port in patch.taken_out:
        if port.name in names or not port.change:
            yield f"It replaces the earlier port {port.name}."
        else:
            yield f"The stale port {port.name} is taken out ({port.change})."
    yield from patch.advice


def _package_or_file(file: str) -> str:
    packages = (each for each in PurePosixPath(file).parents if PACKAGE_NAME.fullmatch(each.name))
    return next((f"{package}/" for package in packages), file)


def _require_unedited(run: Run, project: Path) -> None:
    if edited := edited_sources(run, project):
        raise WorkbenchError(
            f"{edited[0]} has changed since the run, so the ports may no longer match the "
            "program. Profile it again."
        )


def _replace_all(project: Path, contents: Mapping[str, bytes | None]) -> None:
    """All are written in full before any takes its place. None deletes a file."""
    paths = {project_file(project, file): content for file, content in contents.items()}
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}") for path in paths}
    try:
        for path, content in paths.items():
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(drafts[path], "xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                if path.exists():
                    shutil.copymode(path, drafts[path])
        for path, content in paths.items():
            if content is None:
                path.unlink()
            else:
                drafts[path].replace(path)
            # Python would take the old bytecode for a file of the same size and second.
            for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*"):
                with contextlib.suppress(OSError):
                    cached.unlink()
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
        for package in {name for name in map(_package_or_file, contents) if name.endswith("/")}:
            _remove_if_empty(project_file(project, package))


def _remove_if_empty(package: Path) -> None:
    files = (path.relative_to(package) for path in package.rglob("*") if not path.is_dir())
    if all("__pycache__" in file.parts for file in files):
        shutil.rmtree(package, ignore_errors=True)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()
