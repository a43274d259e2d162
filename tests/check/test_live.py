"""The order of the races beside a program, whose profile and checker are scripted."""

from types import SimpleNamespace

from workbench.check import live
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
        "os": SimpleNamespace(nice=lambda _: None),
        "FindingsReader": lambda run: SimpleNamespace(read=lambda: later),
        "_snapshots": lambda *_: [profile_at(4, setup=4), later],
        **dict.fromkeys(("is_live", "_has_room", "_is_captured", "regions_of"), lambda *_: True),
    }.items():
        monkeypatch.setattr(live, name, value)
    live.check_beside(None, checker, lambda findings: [each.hotspot for each in findings.hotspots])
    assert events == ["setup gave way", "loop first", "setup first", "loop rest", "setup rest"]
