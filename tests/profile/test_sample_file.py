import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import WorkbenchError
from workbench.profile import writer as writer_module
from workbench.profile.reader import ProfileReader
from workbench.profile.samplers.interface import SampledThread
from workbench.profile.writer import MAX_STACK_DEPTH, SampleWriter
from workbench.record.profile import Frame, ThreadSamples, Window
from workbench.record.samples import SAMPLES_FILE, Chunk, append_chunk
from workbench.record.store import Run
from workbench.record.target import FORMAT, RunInfo, Target

frames = st.tuples(st.sampled_from(["f", "é;[x]"]), st.just("app.py"), st.integers(0, 3))
stacks = st.lists(frames, max_size=4).map(tuple)
seconds = st.dictionaries(stacks, st.floats(0.01, 1), max_size=4)


def new_run(folder, wall_s=None, format=FORMAT):
    run = Run.create(Path(folder))
    target = Target(("app.py",), "python", "/", "/", wall_s=wall_s)
    run.save_info(RunInfo(format, target, "2030-01-01T00:00:00+00:00"))
    return run, SampleWriter(run.path(SAMPLES_FILE), lambda raw: Frame(*raw))


def write(writer, windows, first=0):
    for start_s, busy_s in enumerate(windows, first):
        writer.add_window(start_s, start_s + 1, [SampledThread(1, "", "main", busy_s)])


def windows_in(profile):
    def raw(stack):
        found = (profile.frames[index] for index in profile.stacks[stack])
        return tuple((frame.name, frame.file, frame.line) for frame in found)

    return [{raw(k): s for k, s in each.threads[0].seconds.items()} for each in profile.windows]


@given(st.lists(seconds, max_size=8), st.sampled_from([0, 5, 10**6]))
def test_a_follower_reads_what_was_written_however_little_the_writer_remembers(windows, memory):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer_module, "MAX_REMEMBERED_FRAMES", memory)
        run, writer = new_run(folder)
        reader = ProfileReader(run)
        for index, window in enumerate(windows):
            write(writer, [window], index)
            assert windows_in(reader.read()) == windows[: index + 1]


@given(st.lists(seconds, min_size=1, max_size=6), st.data())
def test_a_cut_or_damaged_file_gives_its_start_and_marks_the_rest(windows, data):
    with tempfile.TemporaryDirectory() as folder:
        run, writer = new_run(folder, wall_s=len(windows))
        write(writer, windows)
        whole = run.path(SAMPLES_FILE).read_bytes()
        place = data.draw(st.integers(0, len(whole) - 5))
        rest = data.draw(st.sampled_from([b"", bytes(~byte & 255 for byte in whole[place:])]))
        run.path(SAMPLES_FILE).write_bytes(whole[:place] + rest)
        profile = ProfileReader(run).read()
    kept = len(profile.windows)
    assert kept < len(windows) and windows_in(profile) == windows[:kept]
    assert [(gap.start_s, gap.end_s) for gap in profile.gaps] == [(kept, len(windows))]


def test_a_stack_that_the_file_never_named_is_damage(tmp_path):
    run, _ = new_run(tmp_path)
    append_chunk(
        run.path(SAMPLES_FILE), Chunk(window=Window(0, 1, (ThreadSamples(1, "", {5: 1}),)))
    )
    profile = ProfileReader(run).read()
    assert not profile.windows and "damaged" in profile.gaps[0].reason


def test_writing_goes_on_after_a_failure_and_marks_the_gap(tmp_path, monkeypatch):
    def full(path, chunk):
        raise OSError(28, "No space left on device")

    run, writer = new_run(tmp_path)
    first, later = {(("f", "app.py", 1),): 1.0}, {(("g", "app.py", 2),): 1.0}
    write(writer, [first])
    with monkeypatch.context() as patch:
        patch.setattr(writer_module, "append_chunk", full)
        write(writer, [later, later], 1)
    write(writer, [later], 3)
    profile = ProfileReader(run).read()
    assert windows_in(profile) == [first, later]
    assert [(gap.start_s, gap.end_s, gap.reason) for gap in profile.gaps] == [
        (1, 3, "Not saved: No space left on device.")
    ]


def test_a_very_deep_stack_keeps_both_ends(tmp_path):
    run, writer = new_run(tmp_path)
    deep = tuple(("f", "app.py", line) for line in range(5000))
    write(writer, [{deep: 1.0}])
    ((kept,),) = windows_in(ProfileReader(run).read())
    assert (len(kept), kept[0], kept[-1]) == (MAX_STACK_DEPTH, deep[0], deep[-1])


def test_a_run_of_a_newer_format_says_to_upgrade(tmp_path):
    new_run(tmp_path, format=FORMAT + 1)
    with pytest.raises(WorkbenchError, match="Upgrade gpubench"):
        Run.open(tmp_path)
