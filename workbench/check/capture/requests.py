"""Get the real inputs of regions: from what the run has, from a rerun, or from the live program."""

import ast
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import cloudpickle

from ports.facts import Region
from ports.source import liveness
from ports.source.regions import numba_use, region_statements
from workbench.check.capture.changed_world import OUTPUTS
from workbench.check.capture.rerun import rerun_to_capture, rerun_to_entry
from workbench.check.capture.results import (
    ENTRY_FOLDER,
    FROM_START_FILE,
    edited_sources,
    read_capture,
    read_tallies,
    saved_capture,
)
from workbench.check.capture.running import can_join, first_numbers
from workbench.check.job import Capture, CheckOptions
from workbench.disk import require_room
from workbench.guest.capture.pickling import PICKLER_FOLDER
from workbench.guest.messages import variables
from workbench.guest.messages.capture import CaptureRequest
from workbench.profile.control import is_live
from workbench.profile.packages import import_variables
from workbench.progress import Progress
from workbench.record.check import region_name
from workbench.record.store import Run, region_slug
from workbench.scratch import scratch_folder

LIVE_REQUESTS = Path("captures", "live")
RERUN_REQUESTS = Path("captures", "rerun")
LIVE_WAIT_S = 5.0
LIVE_SETTLE_S = 1.0  # after the first call, for others that are unlike it
LIVE_POLL_S = 0.25
FREE_DISK_SHARE = 0.5  # the rest is for the checks' scratch files, and for other people

_requesting = threading.Lock()


def capture_regions(
    run: Run, regions: Sequence[Region], options: CheckOptions, progress: Progress
) -> dict[Region, Capture | str]:
    """Each region's capture, or why there is none. All that are missing share one rerun."""
    await_live_capture(run, regions, options, progress)
    results: dict[Region, Capture | str] = {}
    for region in regions:
        capture = saved_capture(run, region)
        if capture and _same_python(capture, options):
            results[region] = capture
        elif why_not := _unsuitable(run, region) or _why_no_rerun(run, region, options):
            results[region] = why_not
    if missing := [region for region in dict.fromkeys(regions) if region not in results]:
        env = _rerun_env(run, missing, options)
        ending = rerun_to_capture(run, missing, options, env, progress)
        results |= {region: read_capture(run, region) or ending for region in missing}
        failures = (results[region] for region in missing)
        require_room(run.folder, " ".join(why for why in failures if isinstance(why, str)))
    return results


def capture_entry(run: Run, region: Region, options: CheckOptions, progress: Progress) -> bool:
    """Add its first entry to what was captured of a running call, by a rerun that ends there."""
    if not run.capture_folder(region).exists() or _why_no_rerun(run, region, options):
        return False
    with scratch_folder(run.path("captures")) as folder:
        env = _rerun_env(run, [region], options, folder)
        progress.say(f"Running the program again, as far as the start of {region_name(region)}")
        if entry := rerun_to_entry(run, folder, options, env, progress):
            entry.rename(run.capture_folder(region) / ENTRY_FOLDER)
    return entry is not None


def _rerun_env(
    run: Run, regions: Sequence[Region], options: CheckOptions, folder: Path | None = None
) -> dict[str, str]:
    shutil.rmtree(run.path(RERUN_REQUESTS), ignore_errors=True)
    _request(run, regions, options, RERUN_REQUESTS, apart=folder)
    env = variables.REQUESTS_FOLDER.holding(str(run.path(RERUN_REQUESTS)))
    return env | import_variables(run, options.project)


def live_capture_env(run: Run, regions: Sequence[Region], options: CheckOptions) -> dict[str, str]:
    """Under these the first run captures `regions`, takes later requests, and notes its outputs."""
    suitable = [region for region in regions if not _unsuitable(run, region)]
    _request(run, suitable, options, LIVE_REQUESTS)
    for region in suitable:
        (run.capture_folder(region) / FROM_START_FILE).touch()
    requests = variables.REQUESTS_FOLDER.holding(str(run.path(LIVE_REQUESTS)))
    run.path(OUTPUTS).mkdir(exist_ok=True)
    outputs = variables.OUTPUTS_FOLDER.holding(str(run.path(OUTPUTS)))
    return variables.HOOKS.holding(["capture", "outputs"]) | requests | outputs


def request_live_capture(run: Run, region: Region, options: CheckOptions) -> bool:
    """Have the running program save the region's next calls, or the call that it is in.

    False if it cannot be asked. `saved_capture` gives the calls once there are some.
    """
    listens = run.path(LIVE_REQUESTS).is_dir() and is_live(run) and run.info().target.pid
    if not listens or _unsuitable(run, region):
        return False
    with _requesting:
        if not run.path(LIVE_REQUESTS, f"{region_slug(region)}.json").exists():
            _request(run, [region], options, LIVE_REQUESTS, late=True)
    return True


def capture_overhead_s(run: Run) -> float:
    """How much longer capturing made the first run."""
    folders = (run.path("captures", file.stem) for file in run.path(LIVE_REQUESTS).glob("*.json"))
    return sum(max((t.overhead_s for t in read_tallies(f)), default=0.0) for f in folders)


def await_live_capture(
    run: Run, regions: Sequence[Region], options: CheckOptions, progress: Progress
) -> None:
    """Give a program that is still running a few seconds to show the calls that are wanted."""
    wanted = [region for region in regions if saved_capture(run, region) is None]
    if not (asked := [region for region in wanted if request_live_capture(run, region, options)]):
        return
    progress.say(f"Waiting for the running program to show the inputs of {asked[0].function}")
    deadline = time.monotonic() + LIVE_WAIT_S
    while is_live(run) and time.monotonic() < deadline:
        progress.raise_if_cancelled()
        time.sleep(LIVE_POLL_S)
        if all(saved_capture(run, region) for region in asked):
            deadline = min(deadline, time.monotonic() + LIVE_SETTLE_S)


def _request(
    run: Run,
    regions: Sequence[Region],
    options: CheckOptions,
    where: Path,
    late: bool = False,
    apart: Path | None = None,
) -> None:
    """The calls go to the folder `apart`, or else replace all that their region has."""
    run.path(where).mkdir(parents=True, exist_ok=True)
    for module in Path(cloudpickle.__file__).parent.glob("*.py"):
        if not (copy := run.path("captures", PICKLER_FOLDER, module.name)).exists():
            with run.replacing(copy) as temporary:  # a full disk leaves no half of one
                shutil.copyfile(module, temporary)
    free_bytes = FREE_DISK_SHARE * shutil.disk_usage(run.folder).free / max(1, len(regions))
    for region in regions:
        folder, name = apart or run.capture_folder(region), f"{region_slug(region)}.json"
        if not apart:
            run.path(LIVE_REQUESTS, name).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        source = run.project()[region.file]
        is_joined = late and can_join(source, region)
        request = CaptureRequest(
            folder=str(folder),
            project=str(options.project.resolve()),
            file=region.file,
            kind=region.kind,
            first_line=region.first_line,
            last_line=region.last_line,
            inputs=list(region.inputs),
            outputs=list(region.outputs),
            compiled=numba_use(source, region) == "jit",
            room_bytes=int(min(options.capture_limit_bytes, free_bytes)),
            live=where == LIVE_REQUESTS,
            late=late,
            holder=region.function.rpartition(".")[2] if is_joined else None,
            first_numbers=first_numbers(source, region) if is_joined else {},
        )
        run.write(where / name, request)


def _unsuitable(run: Run, region: Region) -> str | None:
    source = run.project()[region.file]
    if numba_use(source, region) == "other":
        return (
            f"{region.function} is compiled by Numba in a way that hides its calls. "
            "Name the function that calls it with --hotspot."
        )
    pauses = (ast.Yield, ast.YieldFrom, ast.Await)
    holder = source.function_at(region.first_line)
    is_async = region.kind == "function" and holder and isinstance(holder[1], ast.AsyncFunctionDef)
    if is_async or any(
        isinstance(n, pauses) for n in liveness.in_scope(region_statements(source, region))
    ):
        return (
            f"{region.function} is a generator or a coroutine, so its calls cannot be replayed. "
            "Move its heavy part into a plain function."
        )
    return None


def _why_no_rerun(run: Run, region: Region, options: CheckOptions) -> str | None:
    if run.info().target.attached:
        return "The program was already running, so it cannot be rerun. Start it under gpubench."
    if not options.rerun:
        if isinstance(failure := read_capture(run, region), str):
            return failure
        return (
            f"No call of {region.function} was captured, and --no-rerun forbids a rerun. "
            f"Give `gpubench run` --hotspot {region.file}:{region.first_line} to capture it in "
            "the first run."
        )
    if edited := edited_sources(run, options.project):
        return f"{edited[0]} has changed since the run. Profile the program again."
    return None


def _same_python(capture: Capture, options: CheckOptions) -> bool:
    """Pickles hold some bytecode, which only the same minor version of Python can run."""
    probe = [options.python, "-ISc", "import sys; print(*sys.version_info[:2], sep='.', end='.')"]
    version = subprocess.run(probe, capture_output=True, text=True, check=False).stdout
    return capture.facts.versions["python"].startswith(version)
