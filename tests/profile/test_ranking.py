import pytest
from pytest import approx

from ports.facts import Region
from ports.source.project import SourceFile
from ports.source.regions import seeds_generator, span_region
from tests.support.profiling import HandMade
from workbench.errors import WorkbenchError
from workbench.profile.balance import rank_balance
from workbench.profile.ranking import Ranker, find_hotspot

APP = """\
    import functools
    import numpy as np

    class Grid:
        @functools.cache
        def step(self):
            x = [i for i in range(9)]
            return np.fft.rfft(x)

    def main():
        Grid().step()
        helper()

    def helper():
        pass

    if True:
        for j in range(3):
            while j:
                j -= 1
        main()
    """
MAIN = "<module>:21 main:11"
RFFT = "numpy/fft/_pocketfft.py:rfft:5 numpy/fft/_pocketfft.py:_raw_fft:9"
IMPORT = "<module>:2 importlib/_bootstrap.py:_find_and_load:1 numpy/__init__.py:<module>:3"
POOL = "<module>:21 main:12 multiprocessing/pool.py:map:1 threading.py:wait:1"
WORKER = "multiprocessing/process.py:_bootstrap:1"


@pytest.fixture
def app():
    return HandMade(APP)


def shares(hotspots):
    return [(hotspot.function, round(hotspot.share, 3)) for hotspot in hotspots]


def test_a_method_gets_its_comprehensions_and_its_library_calls(app):
    busy = {f"{MAIN} step:7 <listcomp>:7": 0.2, f"{MAIN} step:8 {RFFT}": 0.7, MAIN: 0.1}
    step, main = app.second(app.thread(busy)).hotspots()
    assert (step.function, step.line, step.last_line) == ("Grid.step", 6, 8)
    assert step.line_s == approx({7: 0.2, 8: 0.7})
    assert step.split.python_s == approx(0.2)
    assert step.split.library_s == approx({"numpy": 0.7})
    assert step.library_call_s == approx({"numpy.fft._pocketfft.rfft": 0.7})
    assert [(each.function, each.line) for each in step.callers] == [("main", 11), ("<module>", 21)]
    assert (main.time_s, main.total_s) == approx((0.1, 1.0))


def test_module_level_lines_belong_to_their_outermost_loop(app):
    (loop,) = app.second(app.thread({"<module>:19": 0.5, "<module>:20": 0.5})).hotspots()
    assert (loop.function, loop.line, loop.last_line, loop.share) == ("<module>", 18, 20, 1.0)


def test_imports_rank_below_any_real_work(app):
    step, imports = app.second(app.thread({IMPORT: 0.9, f"{MAIN} step:7": 0.1})).hotspots()
    assert step.function == "Grid.step"
    assert (imports.line, imports.split.import_s, imports.split.library_s) == (2, approx(0.9), {})


def test_waiting_is_charged_to_the_function_that_waits(app):
    waiting = {"<module>:21 main:12 helper:15 subprocess.py:run:1": 0.9}
    helper, _ = app.second(app.thread({f"{MAIN} step:7": 0.1}, waiting)).hotspots()
    assert (helper.function, helper.split.waiting_s) == ("helper", approx(0.9))


def test_workers_share_the_time_that_their_parent_waits(app):
    workers = [app.thread({f"{WORKER} helper:15": 0.5}, {WORKER: 0.5}, role="child")] * 8
    helper, step = app.second(app.thread({f"{MAIN} step:7": 0.4}, {POOL: 0.6}), *workers).hotspots()
    assert shares([helper, step]) == [("helper", 0.6), ("Grid.step", 0.4)]
    assert helper.in_workers and not step.in_workers
    assert (helper.callers[0].function, helper.callers[0].line) == ("main", 12)
    pool_line = Region("app.py", "main", 12, 12, "span")
    assert Ranker(app.project).region_seconds(app.profile(), pool_line) == approx(0.6)


def test_a_main_thread_that_computes_too_is_one_more_worker(app):
    workers = [app.thread({"helper:15": 1.0}, role="thread")] * 3
    app.second(app.thread({f"{MAIN} step:7": 1.0}), *workers)
    assert shares(app.hotspots()) == [("helper", 0.75), ("Grid.step", 0.25)]
    assert app.hotspots()[0].callers == ()


def test_library_workers_work_for_the_line_that_waits_for_them(app):
    fit = f"{MAIN} step:8 sklearn/base.py:fit:1 joblib/parallel.py:_retrieve:1"
    tree = app.thread({"threading.py:run:1 sklearn/tree.py:build:1": 1.0}, role="thread")
    (step,) = app.second(app.thread(waiting={fit: 1.0}), tree, tree).hotspots()
    assert step.library_call_s == approx({"sklearn.base.fit": 1.0})
    assert step.split.waiting_s == 0


def test_a_sleeping_background_thread_takes_nothing(app):
    heartbeat = app.thread(waiting={"helper:15": 1.0}, role="thread")
    app.second(app.thread(waiting={f"{MAIN} step:7": 1.0}), heartbeat)
    assert shares(app.hotspots()) == [("Grid.step", 1.0)]


def test_workers_that_wait_in_the_users_code_are_the_hotspot(app):
    fetcher = app.thread(waiting={f"{WORKER} helper:15": 1.0}, role="child")
    (helper,) = app.second(app.thread(waiting={POOL: 1.0}), fetcher, fetcher).hotspots()
    assert (helper.function, helper.split.waiting_s) == ("helper", approx(1.0))


def test_a_function_that_applies_another_to_rows_counts_it_too(app):
    app.second(app.thread({"<module>:21 main:12 pandas/core/frame.py:apply:1 helper:15": 1.0}))
    main, helper = app.hotspots()
    assert shares([main, helper]) == [("main", 1.0), ("helper", 1.0)]
    assert (main.part_of, helper.part_of) == (None, main.location)


def test_a_solvers_callback_stands_alone(app):
    app.second(app.thread({"<module>:21 main:12 scipy/optimize.py:minimize:1 helper:15": 1.0}))
    assert shares(app.hotspots()) == [("helper", 1.0)]


def test_a_stretch_of_time_counts_the_windows_that_it_overlaps(app):
    app.second(app.thread({"helper:15": 1.0})).second(app.thread({"step:7": 1.0}))
    assert shares(app.hotspots((0.75, 1.75))) == [("Grid.step", 0.75), ("helper", 0.25)]


def test_following_a_run_gives_what_reading_it_afresh_does(app):
    ranker = Ranker(app.project)
    for stack in ("helper:15", f"{MAIN} step:8 {RFFT}", "helper:15"):
        app.second(app.thread({stack: 1.0}))
        assert ranker.rank(app.profile()) == app.hotspots()


def test_torn_samples_and_unreadable_sources_do_no_harm():
    app = HandMade(APP, newer="def f[T: (](): pass")
    app.second(app.thread({"helper:0": 0.5, "nonsense:999": 0.2, "main:12 newer.py:f:1": 0.3}))
    assert shares(app.hotspots()) == [("helper", 0.5), ("main", 0.3)]
    assert app.hotspots()[0].line_s == approx({14: 0.5})


def test_the_time_of_a_capture_is_nobodys(app):
    started = "gpubench/capture.py:run_script:1 main:12 helper:15"
    app.second(app.thread({started: 0.4, f"{started} gpubench/capture.py:save:1 {RFFT}": 0.6}))
    assert shares(app.hotspots()) == [("helper", 0.4)]
    helper = Region("app.py", "helper", 14, 15)
    assert Ranker(app.project).region_seconds(app.profile(), helper) == approx(0.4)


def test_numpy_and_waiting_outside_a_region_leave_the_gil_free(app):
    busy = {IMPORT: 0.2, f"{MAIN} step:8 {RFFT}": 0.2, f"{MAIN} step:7": 0.1, "helper:15": 0.4}
    app.second(app.thread(busy, {f"{MAIN} subprocess.py:run:1": 0.1}))
    helper = Region("app.py", "helper", 14, 15)
    assert Ranker(app.project).gil_free_share(app.profile(), helper) == approx(0.75)


def test_a_region_that_was_never_sampled_has_no_time(app):
    app.second(app.thread({"helper:15": 1.0}))
    assert (
        Ranker(app.project).region_seconds(app.profile(), Region("app.py", "main", 10, 12)) is None
    )


def test_ranks_are_averaged_and_their_imbalance_is_shown():
    app = HandMade("from mpi4py import MPI\ndef work(): pass\ndef sync(comm): comm.Barrier()")
    app.second(app.thread({"work:2": 1.0}), rank=0)
    app.second(app.thread({"work:2": 0.2, "sync:3": 0.8}), rank=1)
    assert shares(app.hotspots()) == [("work", 0.6), ("sync", 0.4)]
    balance = rank_balance(Ranker(app.project).spent(app.profile()))
    assert [rank.communicating_s for rank in balance.ranks] == approx([0, 0.8])
    assert (balance.imbalance, balance.communication_share) == approx((1 / 0.6, 0.4))


@pytest.mark.parametrize(
    "name", ["Grid.step", "step", "app.Grid.step", "app.py:8", "./app.py:5", "/x/app.py:step"]
)
def test_an_unsampled_function_is_found_by_any_of_its_names(app, name):
    found = find_hotspot(name, app.project, [], ["app.py"])
    assert (found.function, found.line, found.share) == ("Grid.step", 6, None)


def test_a_sampled_hotspot_is_found_with_its_time(app):
    hotspots = app.second(app.thread({"<module>:20": 1.0})).hotspots()
    for name in ("<module>", "app.py:19"):
        assert find_hotspot(name, app.project, hotspots, ["app.py"]) == hotspots[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("helpr", "Did you mean helper"),
        ("helper", "could be app.py:14, other.py:1"),
        ("nowhere.py:3", "no file nowhere.py"),
        ("app.py:3", "no function or statement"),
    ],
)
def test_a_name_that_is_not_one_place_is_refused(name, message):
    app = HandMade(APP, other="def helper(): pass")
    with pytest.raises(WorkbenchError, match=message):
        find_hotspot(name, app.project, [], app.files)


def test_a_library_that_computes_in_its_own_threads_is_not_waiting():
    app = HandMade("import duckdb\ndef work(query, db):\n    query.collect()\n    db.execute('')")
    waits = {"work:3 polars/lazyframe/frame.py:collect:1": 0.5, "work:4": 0.3}
    waits["work:3 requests/api.py:get:1"] = 0.2
    [work] = app.second(app.thread({}, waiting=waits)).hotspots()
    assert work.split.library_s == approx({"polars": 0.5, "duckdb": 0.3})
    assert work.split.waiting_s == approx(0.2)


DRIVEN = """\
    import time

    def force(x):
        return -x

    def drag(x):
        return x / 2

    def settle(x):
        for _ in range(9):
            x += force(x) + drag(x)
            if x > 1:
                return x

    for size in range(3):
        started = time.time()
        for trial in range(9):
            settle(trial)
    """


def test_a_helper_gives_way_to_the_outermost_loop_that_reads_no_clock():
    app, calls = HandMade(DRIVEN), "<module>:18 settle:11"
    profile = app.second(app.thread({f"{calls} force:4": 0.5, f"{calls} drag:7": 0.5})).profile()
    ranker, force = Ranker(app.project), Region("app.py", "force", 3, 4)
    drivers = ranker.driving_loops(profile, force)
    places = [(each.first_line, each.kind) for each in drivers]
    assert places == [(17, "span"), (9, "function"), (15, "span")]
    assert ranker.is_better_driven(profile, force, drivers[0], call_s=1.0)
    assert ranker.is_better_driven(profile, drivers[1], drivers[0], call_s=5e-6)
    assert not ranker.is_better_driven(profile, drivers[1], drivers[0], call_s=1.0)


def test_a_loop_that_seeds_each_round_is_told_from_one_that_does_not():
    text = "import numpy as np\n"
    text += "".join(f"for i in range(9):\n    np.random.{name}(i)\n" for name in ("seed", "rand"))
    source = SourceFile("main.py", text)
    loops = (span_region(source, loop) for loop in source.tree.body[1:])
    assert [seeds_generator(source, loop) for loop in loops] == [True, False]
