"""Which calls are captured, and that they replay as they ran."""

import pytest

from ports.source.regions import wider_regions
from tests.support.capturing import (
    capture_of,
    captured,
    in_replay,
    region_holding,
    run_for,
    write_project,
)


def test_arrays_inside_objects_overlap_and_keep_their_kind(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        import struct, threading
        import numpy as np
        HEADER = struct.Struct("<I")
        class Track:
            gain = 2.0
            def __init__(self):
                self.samples = np.arange(8.0)
                self.masked = np.ma.masked_less(self.samples, 1, copy=False)
                self.lock, self.log = threading.Lock(), open("log", "w")
            def work(self, tail, rng):
                with self.lock:
                    tail *= self.gain
                Track.gain += HEADER.size
                return self.samples.sum(), self.masked.count(), rng.random(), np.random.random()
        track = Track()
        np.random.seed(1)
        track.work(track.samples[4:], np.random.default_rng(2))
        raise SystemExit("the top level ran")
        """,
    )
    in_replay(
        run,
        capture,
        """
        import numpy as np
        expected = 50.0, 7, np.random.default_rng(2).random(), np.random.RandomState(1).random()
        for _ in range(2):
            call = load()
            assert call.run_original() == expected
            assert call.state()["Track.gain"] == 6.0
        assert call.scope["self"].masked[-1] == 14.0
        """,
    )


def test_globals_closures_and_other_modules_belong_to_each_loaded_call(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        import functools, settings
        settings.scale = 10
        count = 0
        @functools.lru_cache
        def bump(by):
            global count
            count += by
        def make(offset):
            def work(x, *more, shift=lambda v: v + 1):
                nonlocal offset
                offset += 1
                bump(x)
                return shift(x * settings.scale) + offset + sum(more)
            return work
        make(100)(3, 1000)
        """,
        files={"settings.py": "print('settings ran')\nscale = 1\n"},
    )
    printed = in_replay(
        run,
        capture,
        """
        first, second = load(), load()
        second.scope["x"] = 5
        assert (first.run_original(), second.run_original()) == (1132, 1152)
        assert (first.state()["count"], second.state()["count"]) == (3, 5)
        assert first.state()["offset"] == 101 and first.state()["settings.scale"] == 10
        """,
    )
    assert printed == ""


def test_each_signature_and_a_late_raising_call_are_kept(tmp_path):
    _, capture = captured(
        tmp_path,
        """
        import numpy as np
        def work(out, table, index):
            return table[index]
        a, b = np.zeros(9), np.zeros(9)
        for call in range(40):
            try:
                work(a, b, 9 if call == 37 else 0)
            except IndexError:
                pass
        work(a, a, 0), work(a[1:], a[:-1], 0), work(a, b.astype("f4"), 0), work(a, b[:5], 0)
        """,
    )
    facts = capture.facts
    assert (facts.calls_seen, facts.saw_every_call) == (44, True)
    assert sum(call.stands_for for call in facts.calls) == 44
    assert [call.stands_for for call in facts.calls if call.raised == "IndexError"] == [1]
    tables = [call.scope["table"] for call in facts.calls[-4:]]
    assert [(t.dtype, t.shape, t.alias_group) for t in tables] == [
        ("float64", (9,), 0),
        ("float64", (8,), 0),
        ("float32", (9,), None),
        ("float64", (5,), None),
    ]


def test_one_slow_call_among_many_stands_only_for_itself(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        import time
        def work(pause):
            if pause:
                time.sleep(pause)
        for call in range(30):
            work(2.0 if call == 20 else 0.0)
        """,
    )
    slow = [i for i, call in enumerate(capture.facts.calls) if call.elapsed_s >= 2.0]
    assert [capture.facts.calls[i].stands_for for i in slow] == [1]
    assert capture.facts.calls_s > capture.facts.calls[slow[0]].elapsed_s
    assert in_replay(run, capture, f"print(load({slow[0]}).scope['pause'])") == "2.0\n"


WORKERS = """
    import multiprocessing
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import dataclass
    @dataclass
    class Point:
        x: int
    def work(k):
        return Point(k * k)
    def task(k):
        return work(k).x
    if __name__ == "__main__":
        {}
"""


@pytest.mark.parametrize(
    "mapping",
    [
        "with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(task, range(6))",
        "with multiprocessing.get_context('spawn').Pool(1) as pool: pool.map(task, range(6))",
        "with ThreadPoolExecutor(3) as pool: list(pool.map(task, range(6)))",
        "import joblib; joblib.Parallel(2)(joblib.delayed(task)(k) for k in range(6))",
    ],
    ids=["fork", "spawn", "threads", "joblib"],
)
def test_calls_in_workers(tmp_path, mapping):
    run, capture = captured(tmp_path, WORKERS.format(mapping))
    assert capture.facts.calls_seen == 6
    in_replay(run, capture, "call = load(); assert call.run_original().x == call.scope['k'] ** 2")


@pytest.mark.parametrize(
    ("mapping", "callers", "abrupt"),
    [
        ("list(map(task, range(6)))", 1, False),
        ("task(0); ThreadPoolExecutor(1).submit(task, 1).result()", 2, False),
        ("task(0); multiprocessing.get_context('fork').Pool(1).map(task, range(3))", 2, False),
        ("multiprocessing.get_context('fork').Pool(1).map(task, range(3))", 1, True),
    ],
)
def test_who_calls_and_how_they_end(tmp_path, mapping, callers, abrupt):
    facts = captured(tmp_path, WORKERS.format(mapping))[1].facts
    assert (facts.callers, facts.ends_abruptly) == (callers, abrupt)


def test_a_rerun_does_not_time_the_rest_of_the_program(tmp_path):
    facts = captured(tmp_path, "import time\ndef work(): time.sleep(0.1)\nwork(); work()")[1].facts
    assert facts.calls_s >= 0.2 and facts.outside_s is None


def test_a_pool_map_replays_as_a_span(tmp_path):
    mapping = "with multiprocessing.Pool(2) as p: out = p.map(task, range(4))\n    print(out)"
    run = run_for(write_project(tmp_path / "p", {"app.py": WORKERS.format(mapping)}))
    (span,) = wider_regions(run.project(), region_holding(run, "def task"), [])
    assert (
        in_replay(run, capture_of(run, span), "print(load().run_original())") == "([0, 1, 4, 9],)\n"
    )


def test_a_module_level_loop_in_a_package(tmp_path):
    files = {
        "sim/__init__.py": "",
        "sim/steps.py": "def step(x): return 2 * x",
        "sim/__main__.py": """
            from .steps import step
            total = 1
            for k in range(3):
                total += step(k)
            print(total)
        """,
    }
    run = run_for(write_project(tmp_path / "p", files), ["-m", "sim"])
    capture = capture_of(run, region_holding(run, "total +=", "sim/__main__.py"))
    assert capture.facts.calls[0].scope["step"].file == "sim/steps.py"
    assert (
        in_replay(run, capture, "print(load().run_original(), load().run_original())")
        == "(7,) (7,)\n"
    )


def test_a_jitted_function_replays_compiled_and_stays_callable_from_numba(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        from numba import njit
        @njit
        def work(x, by=2):
            return x * by
        @njit
        def outer(x):
            return work(x)
        assert outer(work(2**62)) == 0
        """,
    )
    assert capture.facts.calls_seen == 1 and capture.facts.saw_every_call
    assert in_replay(run, capture, "print(load().run_original())") == f"{-(2**63)}\n"


def test_files_that_are_gone_by_the_replay(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        import pathlib, tempfile
        def work(path):
            text = path.read_text() + open("notes.txt").read()
            path.with_suffix(".out").write_text(text)
            return text
        open("notes.txt", "w").write("b")
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "in").write_text("a")
            work(pathlib.Path(folder, "in"))
        """,
    )
    code = "call = load()\nwith contained() as box: text = call.run_original()\n"
    code += "print(text, len(box.written))"
    assert in_replay(run, capture, code) == "ab 1\n"


@pytest.mark.parametrize(
    ("afterwards", "used"), [("import numpy.random", False), ("random.random()", True)]
)
def test_whether_the_program_draws_after_the_region(tmp_path, afterwards, used):
    source = f"import random\ndef work(): return random.random()\nwork(), work()\n{afterwards}"
    assert captured(tmp_path, source)[1].facts.random_used_later is used


def test_a_users_port_sees_the_programs_classes_without_running_it(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        class Box: pass
        SCALE = len("unused by work")
        def spare(): return SCALE
        def work(box): return type(box)
        work(Box())
        raise SystemExit("the top level ran")
        """,
        files={
            "port.py": "from app import Box, spare\ndef work(b): return type(b) is Box, spare()"
        },
    )
    code = """
        spec = PortFile(Path(project, "port.py"), "work", mode="user")
        port = replay.load_port(spec, project, paths[0])
        print(load().run_port(port))
    """
    assert in_replay(run, capture, code) == "(True, 14)\n"


@pytest.mark.parametrize(("between", "seen"), [("LOG.append(5)", 2), ("LOG = [1, 5]", 0)])
def test_a_name_that_a_port_imports_follows_the_object_not_the_variable(tmp_path, between, seen):
    run, capture = captured(
        tmp_path,
        f"LOG = first = []\ndef work(): LOG.append(1)\nwork()\n{between}\nwork()",
        files={"port.py": "from app import LOG\ndef work(): return len(LOG)"},
    )
    code = """
        spec = PortFile(Path(project, "port.py"), "work", mode="user")
        port = replay.load_port(spec, project, paths[0])
        print(load(1).run_port(port))
    """
    assert in_replay(run, capture, code) == f"{seen}\n"


def test_a_replay_has_the_image_of_its_pixels_and_nothing_of_the_last_replay(tmp_path):
    run, capture = captured(
        tmp_path,
        """
        from PIL import Image
        image = Image.new("L", (3, 1))
        pixels = image.load()
        for x in range(3):
            pixels[x, 0] = x
        """,
        marker="for x",
    )
    code = """
        import gc
        from PIL import Image
        load().run_original()
        call = load()
        print("x" in call.original_function.__globals__)
        call.run_original()
        print({i.tobytes() for i in gc.get_objects() if type(i) is Image.Image})
    """
    assert in_replay(run, capture, code) == "False\n{b'\\x00\\x01\\x02'}\n"
