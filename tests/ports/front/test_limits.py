"""Deep helpers and long functions get their port, or a refusal that names the limit."""

import cProfile

import numpy as np
import pytest

from benchmarks.compile_time import captured
from ports import registry
from ports.front import control
from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import facts_for, load_module

X = np.linspace(0, 1, 5)


def chain(folder, depth, last="v * 0.5", head=""):
    helpers = "".join(f"def f{k}(v):\n    return f{k - 1}(v) + 1\n" for k in range(1, depth))
    source = f"{head}\ndef f0(v):\n    return {last}\n{helpers}"
    source += f"def work(x):\n    x[:] = f{depth - 1}(x * 2)\n"
    return load_module(folder / "user.py", source).work


def calls_to_generate(folder, name, size):
    profile, (project, facts) = cProfile.Profile(builtins=False), captured(name, size, folder)
    profile.runcall(registry.generate, "cuda", project, facts)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    "name",
    [
        "stores",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("straight", "columns", "loops", "sums", "branches", "lists", "helpers")
        ),
    ],
)
def test_the_work_from_source_to_port_grows_with_the_length(tmp_path, monkeypatch, name):
    monkeypatch.delenv("GPUBENCH_VERIFY_IR")
    _, few, more, most = (calls_to_generate(tmp_path, name, size) for size in (2, 2, 20, 38))
    assert most - more < 1.15 * (more - few)  # the first run, left out, has imported the compiler


@pytest.mark.parametrize("depth", [7, 30, 39])
def test_the_deepest_helper_sees_its_own_globals(tmp_path, depth):
    head = "import numpy as np\nSTEPS = ((1, 2.5), (3, 4.5))\ndef abs(v):\n    return -v"
    work = chain(tmp_path, depth, "np.sin(abs(v)) * STEPS[1][1]", head)
    assert Compiled(tmp_path, work, "cpu", (X,)).interpret().agrees_on(X)


def test_helpers_are_followed_through_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    load_module(tmp_path / "level0.py", "def step(v):\n    return v * 0.5")
    for k in range(1, 12):
        source = f"import level{k - 1}\ndef step(v):\n    return level{k - 1}.step(v) + 1"
        top = load_module(tmp_path / f"level{k}.py", source)
    assert Compiled(tmp_path, top.step, "cpu", (X,)).interpret().agrees_on(X)


def test_past_the_limit_depth_is_named_as_the_cause(tmp_path):
    with pytest.raises(Declined, match="more than 40 calls deep"):
        registry.generate("cpu", *facts_for(chain(tmp_path, 41), (X,)))


def test_helpers_that_multiply_are_refused_for_their_length(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "MOST_STATEMENTS", 200)
    with pytest.raises(Declined, match="longer than 200 statements"):
        registry.generate("cpu", *captured("helpers-twice", 30, tmp_path))


@pytest.mark.parametrize(
    ("limit", "name", "reason"),
    [
        ("LONGEST_NUMBA_KERNEL", "straight", "longer than 3 statements"),
        ("MOST_NUMBA_KERNELS", "loops", "more than 3 kernels"),
    ],
)
def test_what_numba_would_compile_for_minutes_is_left_to_cuda(
    tmp_path, monkeypatch, limit, name, reason
):
    monkeypatch.setattr(f"ports.emit.target.{limit}", 3)
    for target in ("cpu", "numba-cuda"):
        with pytest.raises(Declined, match=reason) as declined:
            registry.generate(target, *captured(name, 4, tmp_path))
        # The kernel's line, or else the race would try the same loop again by itself.
        assert declined.value.refusal.line > captured(name, 4, tmp_path)[1].region.first_line
    assert registry.generate("cuda", *captured(name, 4, tmp_path)).knobs


@pytest.mark.parametrize("target", ["cpu", "cupy"])
def test_a_formula_too_deep_for_the_stack_is_refused(tmp_path, target):
    source = f"def work(x):\n    return {' + '.join(['x'] * 600)}"
    work = load_module(tmp_path / "user.py", source).work
    with pytest.raises(Declined, match="nested too deeply"):
        registry.generate(target, *facts_for(work, (X,)))
