"""Samples a running program, reads its gauges, and appends both to the run."""

import contextlib
import os
import platform
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workbench.profile import control
from workbench.profile.file_names import name_file
from workbench.profile.interpreter import python_version
from workbench.profile.notes import SHORT_PROGRAM_S, ending_note, no_own_code_note
from workbench.profile.packages import is_pure_python
from workbench.profile.process import Program
from workbench.profile.program import own_main_files
from workbench.profile.ranks import own_part
from workbench.profile.samplers.interface import (
    RawFrame,
    SampledThread,
    Sampler,
    SamplingFailed,
    sampling_rate_hz,
)
from workbench.profile.samplers.waiting import mark_blocking_calls, mark_native_threads
from workbench.profile.sources import SourceKeeper
from workbench.profile.writer import SampleWriter
from workbench.record.profile import Frame, Gap
from workbench.record.samples import SAMPLES_FILE
from workbench.record.store import Run
from workbench.record.target import RunInfo

GAUGES_END_TIMEOUT_S = 0.5  # NVML can hang
RETRY_S = 0.5
PICKLED_FILE = "<dynamic-code>"  # of a function that cloudpickle sent to a joblib or Dask worker
NOT_SAMPLED = "Part of the run was not sampled:"
RESERVE_FILE = ".reserve"
RESERVE_BYTES = 32 << 10  # given back at the end, so that a full disk still takes the result


class Recorder:
    """Records in threads of its own, from `start` until the program ends or `stop_recording`."""

    def __init__(self, run: Run, info: RunInfo, program: Program, sampler: Sampler) -> None:
        self._run = run
        self._part = own_part(run)
        self._info = info
        self._program = program
        self._sampler = sampler
        self._sources = SourceKeeper(run, info.target)
        self._writer = SampleWriter(self._part.path(SAMPLES_FILE), self._name_frame)
        self._file_names: dict[str, tuple[str, str | None]] = {}
        self._is_pure: dict[str, bool] = {}  # by library
        self._notes = info.notes
        self._environment: dict[str, str] = {}
        self._processes = 1
        self._sampled = False
        self._stopping = threading.Event()
        self._saving = threading.Lock()
        self._type_input: Callable[[bytes], object] | None = None
        self._listener: control.Listener | None = None
        self._gauges = threading.Thread(target=self._read_gauges, daemon=True)
        self._samples = threading.Thread(target=self._read_samples, daemon=True)

    def start(self, duration_s: float | None, type_input: Callable[[bytes], object] | None) -> None:
        self._type_input = type_input
        self._samples.start()
        self._gauges.start()
        threading.Thread(target=self._stop_when_over, args=(duration_s,), daemon=True).start()
        try:
            self._listener = control.Listener(self._part, self._obey)
        except OSError as error:
            self._note(f"This run cannot be stopped from the TUI: no socket ({error.strerror}).")
        with contextlib.suppress(OSError):
            self._part.path(RESERVE_FILE).write_bytes(os.urandom(RESERVE_BYTES))
        self._save_info()

    def stop_recording(self) -> None:
        self._stopping.set()
        self._sampler.interrupt()

    def finish(self) -> None:
        """Wait until the recording is over, and save how it ended."""
        self._samples.join()
        wall_s = self._program.elapsed_s()
        self._gauges.join(GAUGES_END_TIMEOUT_S)
        if self._listener:
            self._listener.close()
        self._part.path(RESERVE_FILE).unlink(missing_ok=True)
        self._writer.finish()
        target = replace(self._info.target, exit_code=self._program.exit_code(), wall_s=wall_s)
        self._info = replace(self._info, target=target, state="finished")
        program = self._program
        self._info = replace(self._info, cpu_s=program.total_cpu_s, queued_s=program.queued_s)
        self._notes += tuple(filter(None, self._closing_notes()))
        self._save_info()

    def _stop_when_over(self, duration_s: float | None) -> None:
        self._program.ended.wait(duration_s)
        self.stop_recording()

    def _obey(self, command: bytes, text: bytes) -> None:
        if command == control.STOP and not self._info.target.attached:
            self._program.stop()
        elif command == control.STOP:
            self.stop_recording()
        elif command == control.INPUT and self._type_input:
            # A program that reads nothing would block us, and then could not be stopped.
            threading.Thread(target=self._type_input, args=(text,), daemon=True).start()

    def _read_samples(self) -> None:
        self._sources.keep(own_main_files(self._info.target))
        start_s, cpu_s, is_first = 0.0, self._program.cpu_s(), True
        while is_first or not self._stopping.is_set() or self._sampler.has_more():
            rate_hz = sampling_rate_hz(start_s, self._processes)
            try:
                threads = self._sampler.next_window(rate_hz)
            except SamplingFailed as failure:
                # An interpreter that is still starting cannot be read yet: try once more.
                if not is_first or self._stopping.is_set():
                    start_s = self._mark_gap(start_s, str(failure))
            else:
                end_s, last_cpu_s, cpu_s = self._program.elapsed_s(), cpu_s, self._program.cpu_s()
                if cpu_s is not None and last_cpu_s is not None:
                    mark_native_threads(threads, cpu_s - last_cpu_s)
                self._save_window(start_s, end_s, threads)
                start_s = end_s
            is_first = False

    def _save_window(self, start_s: float, end_s: float, threads: list[SampledThread]) -> None:
        for thread in threads:
            mark_blocking_calls(thread)
        self._processes = len({thread.pid for thread in threads})
        if end_s > start_s:
            self._sampled |= bool(threads)
            self._writer.add_window(start_s, end_s, threads)

    def _mark_gap(self, start_s: float, reason: str) -> float:
        self._stopping.wait(RETRY_S)
        end_s = self._program.elapsed_s()
        # Nothing can read an interpreter that is shutting down.
        if self._program.is_exiting() and (self._sampled or end_s < SHORT_PROGRAM_S):
            self._save_window(start_s, end_s, [])
        elif self._program.ended.is_set() or not self._stopping.is_set():
            self._writer.add_gap(Gap(start_s, end_s, reason))
            if not any(note.startswith(NOT_SAMPLED) for note in self._notes):
                self._note(f"{NOT_SAMPLED} {reason} {self._sampling_remedy()}")
        return end_s

    def _sampling_remedy(self) -> str:
        if self._info.target.attached:
            return "Attach as root, or start the program with gpubench."
        return "If that keeps happening, add --self-sample, which needs no py-spy or ptrace."

    def _name_frame(self, raw: RawFrame) -> Frame:
        name, file, line = raw
        if file == PICKLED_FILE and (home := self._sources.file_defining(name, line)):
            return Frame(name, home, line)
        if file not in self._file_names:
            project, cwd = Path(self._info.target.project), Path(self._info.target.cwd)
            self._file_names[file] = name_file(file, project, cwd, self._run.folder)
            self._note_package(file, *self._file_names[file])
        file, library = self._file_names[file]
        if library is None:
            self._sources.keep([file])
        return Frame(name, file, line, library)

    def _note_package(self, path: str, name: str, library: str | None) -> None:
        if library and library not in self._is_pure:
            self._is_pure[library] = is_pure_python(path, name, library)
            if self._is_pure[library]:
                self._save_info()

    def _read_gauges(self) -> None:
        # Imported here, while the program already runs.
        from workbench.gauges.nvml import describe_driver
        from workbench.profile.gauge_loop import record_gauges

        self._environment = _describe_host(self._info) | describe_driver()
        self._save_info()
        record_gauges(self._program, self._writer, self._stopping)

    def _closing_notes(self) -> list[str | None]:
        notes = [ending_note(self._info.target, self._sampled)]
        if not self._program.ended.is_set():
            pid = self._program.pid
            notes = [f"Recording stopped, and the program (pid {pid}) was left running."]
        libraries = {library for _, library in self._file_names.values()}
        if libraries and None not in libraries and not any(notes):
            notes.append(no_own_code_note(self._info.target))
        if error := self._writer.write_error:
            notes.append(f"Part of the run was not saved: {error}. Make room, or change --out.")
        return notes

    def _note(self, note: str) -> None:
        self._notes += (note,)
        self._save_info()

    def _save_info(self) -> None:
        with self._saving, contextlib.suppress(OSError):  # a full disk must not end the recording
            info = replace(self._info, notes=self._notes, environment=self._environment)
            pure = tuple(name for name, is_pure in list(self._is_pure.items()) if is_pure)
            self._part.save_info(replace(info, python_packages=pure))


def _describe_host(info: RunInfo) -> dict[str, str]:
    return {
        "python": python_version(info.target.python),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_cores": str(len(os.sched_getaffinity(0))),
    }
