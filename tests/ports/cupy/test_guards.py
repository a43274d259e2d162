"""A call that a port was not made for falls back, and leaves no trace."""

import copy

import numpy as np
import pytest

from tests.support.cupy_ports import Ported, assert_same, program

BLEND = """
    import numpy as np
    def work(out, source, index, gain, log, rng):
        out += gain * source + rng.random() + np.random.rand()
        log.append(out.sum())
        print("blended")
        if gain > 5:
            raise ValueError("too loud")
        return np.linalg.cholesky(np.diag(out[index]))
"""


def arguments(**replaced):
    usual = {"out": np.ones(4), "source": np.ones(4), "index": np.arange(4), "gain": 0.5}
    return [*(usual | replaced).values(), [], np.random.default_rng(0)]


def read_only():
    array = np.ones(4)
    array.flags.writeable = False
    return array


SHARED = np.ones(5)
UNEXPECTED = {
    "dtype": {"source": np.ones(4, np.float32)},
    "byte order": {"source": np.ones(4, ">f8")},
    "rank": {"source": np.ones((1, 4))},
    "mask": {"source": np.ma.ones(4)},
    "list": {"source": [1.0] * 4},
    "array for a scalar": {"gain": np.ones(4)},
    "read-only": {"out": read_only()},
    "overlap": {"out": SHARED[1:], "source": SHARED[:-1]},
    "index too high": {"index": np.array([0, 4])},
    "index too low": {"index": np.array([-5])},
    "the user's own error": {"gain": 6.0},
    "not positive definite": {"gain": -9.0},
}


@pytest.fixture
def ported(tmp_path, device):
    return Ported(program(tmp_path, BLEND).work, arguments())


@pytest.mark.parametrize("case", UNEXPECTED)
def test_it_falls_back_with_nothing_changed(case, ported, capsys):
    given = arguments(**UNEXPECTED[case])
    before, stream = copy.deepcopy(given), np.random.get_state(legacy=False)
    with pytest.raises(ported.Fallback):
        ported(*given)
    assert_same([given, np.random.get_state(legacy=False)], [before, stream], rtol=0)
    assert capsys.readouterr().out == ""


def test_it_takes_what_only_looks_different(ported):
    same, table = np.ones(4), np.ones((4, 2))
    ported.agrees_on(*arguments(out=same, source=same, gain=np.float32(2), index=np.array([-4])))
    ported(*arguments(out=table[:, 0], source=table[:, 1]))
    assert (table[:, 0] > 1.5).all() and (table[:, 1] == 1).all()


def test_trapped_floating_point_errors_fall_back(ported):
    with np.errstate(invalid="raise"), pytest.raises(ported.Fallback, match="trap"):
        ported(*arguments())


def test_an_error_that_the_user_handles_goes_to_the_original(tmp_path, device):
    source = "def work(x, i):\n  try: return x[i] * 2\n  except IndexError: return None\n"
    ported = Ported(program(tmp_path, source).work, (np.ones(2), np.array([1])))
    with pytest.raises(ported.Fallback, match="IndexError"):
        ported(np.ones(2), np.array([2]))


def test_a_gap_in_a_convolved_signal_falls_back(tmp_path, device):
    source = "import numpy as np\ndef work(x): return np.convolve(x, [0.5, 0.5])\n"
    ported = Ported(program(tmp_path, source).work, (np.ones(4),))
    ported.agrees_on(np.arange(4.0))
    with pytest.raises(ported.Fallback, match="NaN"):
        ported(np.array([1, np.nan, 2, 3]))


def test_another_function_falls_back(tmp_path, device):
    module = program(tmp_path, "def up(x): return x + 1\ndef work(f, x): return f(x) * 2\n")
    ported = Ported(module.work, (module.up, np.ones(2)))
    with pytest.raises(ported.Fallback, match="made for up"):
        ported(np.negative, np.ones(2))


def test_a_library_function_in_a_variable_is_checked(tmp_path, device):
    source = "import numpy as np\nSQUASH = np.tanh\ndef work(x): return SQUASH(x)\n"
    module = program(tmp_path, source)
    ported = Ported(module.work, (np.ones(2),))
    ported.agrees_on(np.ones(2))
    module.SQUASH = np.arctan
    with pytest.raises(ported.Fallback, match="made for tanh"):
        ported(np.ones(2))


def test_a_function_in_a_closure_is_checked_whatever_its_name(tmp_path, device):
    source = """
        def slope(x): return -x
        def steep(x): return -9 * x
        def stepper(slope):
            def work(x): return x + slope(x)
            return work
    """
    module = program(tmp_path, source)
    ported = Ported(module.stepper(module.slope), (np.ones(2),))
    ported.agrees_on(np.ones(2))
    ported.function = module.stepper(module.steep)
    with pytest.raises(ported.Fallback, match="made for slope"):
        ported(np.ones(2))


def test_a_choice_by_enum_is_made_at_each_call(tmp_path, device):
    source = """
        import enum
        class Mode(enum.Enum):
            UP, DOWN = 1, 2
        def work(x, mode): return x + 1 if mode == Mode.UP else x - 1
    """
    module = program(tmp_path, source)
    Ported(module.work, (np.ones(2), module.Mode.UP)).agrees_on(np.ones(2), module.Mode.DOWN)


def test_calls_of_several_signatures_share_one_port(tmp_path, device):
    source = "def work(x, weights):\n    return (x * (1 if weights is None else weights))[0]\n"
    calls = [(np.ones(3), None), (np.ones((2, 3), np.int32), np.arange(3.0))]
    ported = Ported(program(tmp_path, source).work, *calls)
    for call in calls:
        ported.agrees_on(*call)


def test_only_what_is_needed_moves_and_only_once(tmp_path, stand_in):
    source = """
        import numpy as np
        def work(x, out, like, unused, history):
            y = np.zeros_like(like)
            for _ in range(len(like)):
                y = y + x
            out[:] = y
            history.append(len(out))
    """
    given = [*np.ones((4, 100)), [np.ones(100)]]
    Ported(program(tmp_path, source).work, given)(*given)
    assert stand_in == {"up": 800, "down": 800}
    assert (given[1] == 100).all() and given[4][1:] == [100]
