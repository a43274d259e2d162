"""The order of the races beside a program, whose profile and checker are scripted."""

from types import SimpleNamespace

import pytest

from ports.facts import Region
from workbench.check import live, regions
from workbench.check.pipeline import Checker
from workbench.check.regions import Regions
from workbench.progress import OutOfTime, Progress


def profile_at(elapsed_s, **times):
    hotspots = [SimpleNamespace(location=name, time_s=time_s) for name, time_s in times.items()]
    return SimpleNamespace(
        profile=SimpleNamespace(elapsed_s=elapsed_s),
        hotspots=[SimpleNamespace(hotspot=each) for each in hotspots],
    )


def test_the_race_for_setting_up_gives_way_to_the_main_loop(monkeypatch):
    later, events = profile_at(12, loop=8, setup=4), []

    def race(hotspot, libraries, beside, until_good):
        try:
            checker.progress.raise_if_cancelled()
            events.append(f"{hotspot.location} {'first' if until_good else 'rest'}")
        except OutOfTime:
            pass

    checker = SimpleNamespace(
        progress=Progress(),
        race=race,
        give_way=lambda hotspot: events.append(f"{hotspot.location} gave way"),
        see_entries=lambda: None,
    )
    for name, value in {
        "STEADY_S": -1.0,
        "_count_captured": lambda *_: 1,
        "os": SimpleNamespace(nice=lambda _: None),
        "FindingsReader": lambda run: SimpleNamespace(read=lambda: later),
        "_snapshots": lambda *_: [profile_at(4, setup=4), later],
        "regions_of": lambda *_: Regions(STEP),
        **dict.fromkeys(("is_live", "_has_room", "_is_captured"), lambda *_: True),
    }.items():
        monkeypatch.setattr(live, name, value)
    live.check_beside(None, checker, lambda findings: [each.hotspot for each in findings.hotspots])
    assert events == ["setup gave way", "loop first", "setup first", "loop rest", "setup rest"]


STEP, LOOP = Region("app.py", "step", 1, 9), Region("app.py", "loop", 20, 22, "span")


@pytest.mark.parametrize(
    ("captured", "lately_s", "so_far_s", "role", "wanted"),
    [
        ([], 3, 55, "main", LOOP),
        ([STEP], 3, 55, "main", LOOP),
        ([], 3, 5, "main", LOOP),
        ([STEP], 3, 5, "main", None),  # the rerun would be long, and there is something to try
        ([LOOP], 3, 55, "main", None),
        ([], 0, 55, "main", None),  # it is over
        ([], 3, 55, "thread", None),
    ],
)
def test_the_start_of_a_long_call_is_fetched(
    monkeypatch, captured, lately_s, so_far_s, role, wanted
):
    monkeypatch.setattr(live, "saved_capture", lambda run, region: region in captured or None)
    window = SimpleNamespace(threads=[SimpleNamespace(role=role, seconds={0: 1.0})])
    reader = SimpleNamespace(
        profile_reader=SimpleNamespace(
            read=lambda: SimpleNamespace(elapsed_s=60, windows=[window])
        ),
        ranker=SimpleNamespace(region_seconds=lambda _, r, at=None: lately_s if at else so_far_s),
    )
    assert live._in_long_call(None, reader, Regions(STEP, (), (LOOP,), True)) == wanted


@pytest.mark.parametrize(("at_first", "gives_way"), [([STEP], True), ([STEP, LOOP], False)])
def test_a_helper_gives_way_once_its_driver_is_captured(monkeypatch, at_first, gives_way):
    captured = [*at_first]
    monkeypatch.setattr(live, "saved_capture", lambda run, region: region in captured or None)
    monkeypatch.setattr(live, "STEADY_S", -1.0)
    findings, news = profile_at(9, step=9), live._news(None, Regions(STEP, (), (LOOP,), True))
    reader, hotspot = SimpleNamespace(read=lambda: findings), findings.hotspots[0].hotspot
    assert not live._Overtaking(reader, lambda _: [], hotspot, set(), news)()
    captured.append(LOOP)
    assert live._Overtaking(reader, lambda _: [], hotspot, set(), news)() is gives_way


@pytest.mark.parametrize(("own", "skipped"), [(STEP, ["cpu"]), (LOOP, [])])
def test_a_hotspot_does_not_replace_the_port_that_its_helper_won_for_it(own, skipped):
    checker = Checker.__new__(Checker)
    vars(checker).update(
        _races={},
        _region=lambda hotspot: own,
        _obstacles=lambda hotspot: {},
        _libraries=lambda hotspot: ["cpu"],
        _covering_check=lambda hotspot: SimpleNamespace(region=LOOP),
        _evaluator=SimpleNamespace(skip=lambda check, why, flags: check.library),
    )
    assert checker.race(SimpleNamespace(location="app.py:20")) == skipped


@pytest.mark.parametrize(("inner_s", "wanted"), [(95, (STEP,)), (60, (LOOP, STEP))])
def test_no_rerun_is_made_for_a_driver_that_adds_little(monkeypatch, inner_s, wanted):
    monkeypatch.setattr(regions, "saved_capture", lambda run, region: region == STEP)
    reader = SimpleNamespace(
        profile_reader=SimpleNamespace(read=lambda: None),
        ranker=SimpleNamespace(region_seconds=lambda _, each: inner_s if each == STEP else 100),
    )
    run = SimpleNamespace(facts=lambda region: None)
    assert regions._sparing_rerun(run, reader, (LOOP, STEP)) == wanted
