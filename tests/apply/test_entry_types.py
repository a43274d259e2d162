"""A port made in the middle of a loop must still take the values that the loop starts with."""

from dataclasses import replace

from ports import registry
from tests.support.applying import keep
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from workbench.apply.choice import Selection
from workbench.apply.write import verified_patch
from workbench.check.capture import saved_capture
from workbench.guest.messages.capture import CALL_FILE, MID_CALL, CallRecord
from workbench.progress import Progress

APP = """
    import os
    class Clock:
        def __init__(self):
            self.time = 0.5 if "MIDWAY" in os.environ else 0
    clock = Clock()
    for step in range(2000):
        clock.time += 0.25 * step
    print(clock.time)
"""


def test_a_port_that_refuses_the_real_entry_is_made_again_from_there(tmp_path, monkeypatch):
    run = run_for(write_project(tmp_path / "p", {"app.py": APP}))
    region = region_holding(run, "for step")
    with monkeypatch.context() as midway:
        midway.setenv("MIDWAY", "1")
        capture = capture_of(run, region)
    file = capture.call_paths[0] / CALL_FILE
    run.write(file, replace(run.read(file, CallRecord), reason=MID_CALL))
    keep(run, "", region=region)
    (kept,) = run.checks()
    run.save_check(replace(kept, port=registry.generate("cpu", run.project(), capture.facts)))

    options = options_for(run, budget_s=1)
    _, verified = verified_patch(run, options, Progress(), Selection(["cpu"]))
    assert not verified.idle and verified.agreement.compared
    assert not saved_capture(run, region).is_mid_call
