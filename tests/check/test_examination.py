import pytest

from ports.facts import Call, Region, RegionFacts
from ports.port import Port
from workbench.check import examination
from workbench.check.job import Candidate, Capture, CheckOptions, Job
from workbench.check.timing.budget import Budget
from workbench.progress import Progress
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.comparison import Comparison

LOOP = Region("app.py", "<module>", 3, 5, "span")


@pytest.mark.parametrize(
    ("captured_s", "replay_s", "known_s"),
    [
        (None, 75.0, 60.0),  # the replay shared the machine with others
        (None, 55.0, 55.0),
        (None, 31.0, None),  # the program makes this call twice
        (58.0, 75.0, 58.0),
    ],
)
def test_the_profile_times_a_call_only_if_a_replay_shows_it_to_be_the_only_one(
    tmp_path, monkeypatch, captured_s, replay_s, known_s
):
    timed = []
    monkeypatch.setattr(examination, "replay_seconds", lambda *arguments: replay_s)
    monkeypatch.setattr(examination, "measure", lambda job, *rest: timed.append(job.capture.facts))
    capture = Capture(RegionFacts(LOOP, (Call({}, captured_s),)), (tmp_path,))
    job = Job(capture, CheckOptions("python", tmp_path), tmp_path, Progress(), region_s=60.0)
    port, agreement = Port("cuda", "", "loop"), Comparison(True, "Agrees.")
    check = Check("app.py:3", "cuda", LOOP, NOT_CHECKED, port, comparison=agreement)
    examination.examine(None, job, check, Candidate(check.port, tmp_path), Budget(0), 1.0)
    assert [facts.calls[0].elapsed_s for facts in timed] == [known_s]
