import itertools

import pytest

from workbench.progress import OutOfTime, Progress


def test_a_computation_that_never_asks_is_stopped_at_the_deadline():
    (progress := Progress()).allow(0.01)
    with pytest.raises(OutOfTime), progress.interrupting():
        for _ in itertools.count():
            pass


def test_a_step_that_runs_out_leaves_the_next_its_time():
    progress = Progress()
    with pytest.raises(OutOfTime), progress.within(-1):
        progress.say("late")
    progress.say("in time")


def test_a_last_step_is_stopped_by_the_deadline_alone():
    with (progress := Progress()).until(lambda: True):
        with progress.finishing():
            progress.say("timing")
            progress.allow(-1)
            with pytest.raises(OutOfTime):
                progress.say("timing")
        progress.allow(60)
        with pytest.raises(OutOfTime):
            progress.say("the next port")
