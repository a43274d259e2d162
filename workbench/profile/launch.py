"""The way in: make a run for a program, and start recording it."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from workbench.errors import WorkbenchError
from workbench.profile.control import hold_lock
from workbench.profile.earlier_patch import notes_on_earlier_patch
from workbench.profile.notebook import NOTEBOOK_SUFFIX, write_script
from workbench.profile.options import LaunchOptions
from workbench.profile.program import default_python, own_main_files, resolve_target
from workbench.profile.ptrace import ptrace_obstacle
from workbench.profile.ranks import current_rank, join_run, own_part
from workbench.profile.recording import LocalRecording
from workbench.profile.samplers.pyspy import find_py_spy
from workbench.profile.sources import SourceKeeper
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import Run
from workbench.record.target import FORMAT, SELF_SAMPLER, RunInfo, Target

__all__ = ["LaunchOptions", "Recording", "default_python", "prepare", "start"]


class Recording(Protocol):
    def wait(self) -> RunInfo:
        """Until the recording is over: the program has ended, or `duration_s` has passed."""

    def wait_for_exit(self) -> int | None:
        """After `wait`: the exit code of a program that we started, which may still be running."""


def prepare(options: LaunchOptions) -> Run:
    """Checks the options, and makes the run with its info and the program's source."""
    target = _target(options)
    if options.device is not None:
        from workbench.gauges.selection import device_environment

        device_environment(options.device)
    info = _choose_sampler(RunInfo(FORMAT, target, datetime.now(UTC).isoformat()), options)
    if target.argv[0].endswith(NOTEBOOK_SUFFIX):
        info = replace(info, notes=info.notes + write_script(Path(target.cwd, target.argv[0])))
    info = replace(info, notes=info.notes + notes_on_earlier_patch(target))
    if rank := current_rank():
        run = join_run(options.out, rank, info)
    else:
        run = Run.create(options.out)
        run.save_info(info)
    remember_environment(run, is_first=True)
    SourceKeeper(run, target).keep(own_main_files(target))
    return run


def start(run: Run, options: LaunchOptions) -> Recording:
    lock = hold_lock(own_part(run))
    if options.detached:
        from workbench.profile.detached import DetachedRecording

        return DetachedRecording(run, options, lock)
    return LocalRecording(run, options, lock)


def _target(options: LaunchOptions) -> Target:
    if options.pid is None:
        return resolve_target(options.argv, options.python, options.cwd or Path.cwd())
    if options.argv or options.gpu_trace or options.self_sample or options.device is not None:
        raise WorkbenchError(
            "--pid attaches to a program that is already running, so it takes no PROGRAM, "
            "--gpu-trace, --self-sample or --device. Leave those out, or leave --pid out."
        )
    from workbench.profile.attach import attached_target

    return attached_target(options.pid)


def _choose_sampler(info: RunInfo, options: LaunchOptions) -> RunInfo:
    if info.target.attached:
        return info
    if options.self_sample:
        return replace(info, sampler=SELF_SAMPLER)
    obstacle = ptrace_obstacle() if find_py_spy() else "it is not installed; pip install py-spy"
    if obstacle is None:
        return info
    note = f"The program sampled itself, which is less exact, as py-spy cannot ({obstacle})."
    return replace(info, sampler=SELF_SAMPLER, notes=(note,))
