"""Spans, several modules, files as people save them, and the text of a port."""

import textwrap

import numpy as np
import pytest

from ports.libraries.arrays import Partner, generate
from ports.libraries.cupy_table import Replacement
from tests.support.cupy_ports import Ported, program, span_agrees
from tests.support.porting import facts_for, load_module

# The span starts on the line that is marked.
SCRIPTS = {
    "time loop": """
        import numpy as np
        u, old = np.random.default_rng(0).random((2, 9, 9))
        t, peaks, steps = 0.0, [], 5
        def laplacian():
            return np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u
        def tick():
            global t
            t += 0.1
        for n in range(steps):  # span
            u, old = 2 * u - old + 0.1 * laplacian(), u
            tick()
            if n % 2 == 0:
                peaks.append(float(u.max()))
                print(f"{t:.1f} {u.mean():.5f}")
        print(u, old, n, t)
    """,
    "methods between steps": """
        import numpy as np
        class Tank:
            def __init__(self):
                self.level, self.clock = np.arange(5.0), 0
            def step(self):
                self.level[1:] -= 0.1 * np.diff(self.level)
                self.clock += 1
            def gauge(self):
                return self.level[2]
        tank, record = Tank(), []
        while tank.clock < 4:  # span
            tank.step()
            record.append(tank.gauge())
    """,
    "pool": """
        import multiprocessing as mp
        import numpy as np
        def trial(seed, n):
            x = np.random.default_rng(seed).normal(size=n)
            return np.array([x.mean(), x.std()])
        with mp.get_context("fork").Pool(min(2, mp.cpu_count())) as pool:  # span
            # each trial has its own seed
            found = np.array(pool.starmap(trial, [(seed, 50) for seed in range(4)], 2))
        print(found)
    """,
    "joblib": """
        from joblib import Parallel, delayed
        import numpy as np
        rows = np.arange(12.0).reshape(3, 4)
        def norm(row, power=2):
            return (row ** power).sum()
        found = Parallel(n_jobs=1)(delayed(norm)(row, power=3) for row in rows)  # span
        print(found)
    """,
}


@pytest.mark.parametrize("case", SCRIPTS)
def test_the_port_of_a_span_agrees(case, tmp_path, device):
    text = textwrap.dedent(SCRIPTS[case])
    (tmp_path / "script.py").write_text(text)
    span_agrees(tmp_path / "script.py", text[: text.index("# span")].count("\n") + 1)


def test_helpers_of_other_modules_keep_their_own_globals(tmp_path, device):
    physics = """
        from numpy import exp
        RATE = 2.0
        def clip(x): return x.clip(0, RATE)
        def decay(x): return clip(exp(-RATE * x))
    """
    other = load_module(tmp_path / "physics_module.py", physics)
    source = """
        import physics_module as physics
        from physics_module import decay as fade
        RATE = 5.0
        def clip(x): return x - 1
        def work(x): return clip(fade(x) * RATE + physics.decay(x) * physics.RATE)
    """
    ported = Ported(program(tmp_path, source).work, (np.arange(3.0),))
    other.RATE = 0.5  # read when the port is called, not when it was made
    ported.agrees_on(np.arange(3.0))


def test_tabs_and_accents_change_nothing(tmp_path, device):
    source = "import numpy as np\nif 1:\n\tdef work(é):\n"
    source += "\t\tif 'ü': é = np.exp(é) \\\n + 1\n\t\treturn é\n"
    Ported(program(tmp_path, source).work, (np.ones(2),)).agrees_on(np.ones(2))


def test_a_port_reads_like_its_original(tmp_path):
    source = '''
        from numpy import sqrt, geomspace
        GAIN = 2.0
        def level(trace, code):
            """Root mean square."""
            # remove the offset first
            trace -= trace.mean()  # in place
            rms = sqrt((trace[code] ** 2).mean())
            return rms * geomspace(1, trace.max(), 3) * GAIN
    '''
    facts = facts_for(program(tmp_path, source).level, (np.ones(3), np.arange(2)))
    port = generate(*facts)
    assert port == generate(*facts)
    for line in (
        "# remove the offset first",
        "trace = gpu.update(trace, '-=', gpu(trace).mean())",
        "rms = gpu.value(gpu(sqrt)((gpu(trace)[code] ** 2).mean()))",
        "np.sqrt: OnGpu(elementwise(cp.sqrt), ",
    ):
        assert line in port.body


def test_a_call_that_stays_on_the_cpu_is_noted(tmp_path):
    source = "import numpy as np\ndef work(x):\n    y = np.exp(x)\n    return np.insert(y, 0, 1)\n"
    port = generate(*facts_for(program(tmp_path, source).work, (np.ones(3),)))
    assert [(note.line, note.kind) for note in port.notes] == [(3, "library"), (4, "host")]


def test_a_replacement_comes_before_cupy(tmp_path, stand_in):
    work = program(tmp_path, "import numpy as np\ndef work(x):\n    return np.sin(x)\n").work
    cosine = {"numpy.sin": Replacement("cosine", ("from cupy import cos as cosine",))}
    partner = Partner("other", "Another", "cupy", cosine, "")
    ported = Ported(
        work, (np.zeros(2),), generator=lambda *facts: generate(*facts, partner=partner)
    )
    assert ported(np.zeros(2)).tolist() == [1, 1]
