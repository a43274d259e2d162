import threading

import pytest

from workbench.check.timing.turns import Turns
from workbench.errors import Cancelled
from workbench.progress import Progress


def test_a_turn_waits_until_the_last_one_is_over(tmp_path):
    events, asked = [], threading.Event()

    def second():
        with Turns(tmp_path / "lock", 60, Progress(lambda _: asked.set())).take():
            events.append("second")

    waiter = threading.Thread(target=second)
    with Turns(tmp_path / "lock", 60, Progress()).take():
        waiter.start()
        assert asked.wait(60)
        events.append("first")
    waiter.join()
    assert events == ["first", "second"]


def test_a_stuck_holder_costs_only_the_patience_and_waiting_can_be_cancelled(tmp_path):
    cancelled = Progress()
    impatient = Turns(tmp_path / "lock", 0.02, cancelled)
    with Turns(tmp_path / "lock", 0, Progress()).take():
        with impatient.take():
            cancelled.cancel()
        with impatient.take():  # it would raise if it waited again
            pass
        with pytest.raises(Cancelled), Turns(tmp_path / "lock", 60, cancelled).take():
            pass


def test_a_link_in_the_locks_place_is_not_followed(tmp_path):
    (tmp_path / "lock").symlink_to(tmp_path / "target")
    with Turns(tmp_path / "lock", 60, Progress()).take():
        assert not (tmp_path / "target").exists()
