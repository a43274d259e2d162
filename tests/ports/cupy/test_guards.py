"""What CuPy cannot do as NumPy would, NumPy does, once and at its time."""

import numpy as np
import pytest

from tests.support.cupy_ports import Ported, assert_same, outcome_of, program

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


def overlapping():
    shared = np.ones(5)
    return {"out": shared[1:], "source": shared[:-1]}


UNEXPECTED = {
    "dtype": lambda: {"source": np.ones(4, np.float32)},
    "byte order": lambda: {"source": np.ones(4, ">f8")},
    "rank": lambda: {"source": np.ones((1, 4))},
    "mask": lambda: {"source": np.ma.ones(4)},
    "list": lambda: {"source": [1.0] * 4},
    "array for a scalar": lambda: {"gain": np.ones(4)},
    "read-only": lambda: {"out": read_only()},
    "overlap": overlapping,
    "index too high": lambda: {"index": np.array([0, 4])},
    "index too low": lambda: {"index": np.array([-5])},
    "the user's own error": lambda: {"gain": 6.0},
    "not positive definite": lambda: {"gain": -9.0},
}


@pytest.fixture
def ported(tmp_path, device):
    return Ported(program(tmp_path, BLEND).work, arguments())


def _outcome(run, given):
    def caught(*args):
        try:
            return run(*args)
        except (IndexError, ValueError, TypeError, FloatingPointError) as error:
            return repr(error)

    return outcome_of(caught, given)


@pytest.mark.parametrize("case", UNEXPECTED)
def test_other_values_and_errors_have_the_originals_outcome(case, ported):
    ours, theirs = (
        _outcome(run, arguments(**UNEXPECTED[case]())) for run in (ported, ported.function)
    )
    assert_same(ours, theirs, rtol=1e-6)


def test_it_takes_what_only_looks_different(ported):
    same, table = np.ones(4), np.ones((4, 2))
    ported.agrees_on(*arguments(out=same, source=same, gain=np.float32(2), index=np.array([-4])))
    ported(*arguments(out=table[:, 0], source=table[:, 1]))
    assert (table[:, 0] > 1.5).all() and (table[:, 1] == 1).all()


def test_trapped_floating_point_errors_are_left_to_numpy(tmp_path, device):
    source = """
        import numpy as np
        def work(x):
            y = x - 1
            with np.errstate(divide="raise"):
                return 1 / y
    """
    ported = Ported(program(tmp_path, source).work, (np.zeros(2),))
    with pytest.raises(FloatingPointError):
        ported(np.ones(2))
    assert ported.switch.has_run


def test_an_error_that_the_user_handles_is_numpys(tmp_path, device):
    source = "def work(x, i):\n  try: return x[i] * 2\n  except IndexError as e: return str(e)\n"
    ported = Ported(program(tmp_path, source).work, (np.ones(2), np.array([1])))
    ported.agrees_on(np.ones(2), np.array([2]), on_gpu=False)


def test_a_gap_in_a_convolved_signal_is_left_to_numpy(tmp_path, device):
    source = "import numpy as np\ndef work(x): return np.convolve(x, [0.5, 0.5])\n"
    ported = Ported(program(tmp_path, source).work, (np.ones(4),))
    ported.agrees_on(np.arange(4.0))
    ported.agrees_on(np.array([1, np.nan, 2, 3]), on_gpu=False)
    assert "NaN" in ported.switch.reasons[0]


def test_a_function_is_whatever_the_variable_holds_at_the_time(tmp_path, device):
    source = """
        import numpy as np
        SQUASH = np.tanh
        def slope(x): return -x
        def steep(x): return -9 * x
        def stepper(slope):
            def work(x): return SQUASH(x + slope(x + 1))
            return work
    """
    module = program(tmp_path, source)
    ported = Ported(module.stepper(module.slope), (np.ones(2),))
    ported.agrees_on(np.ones(2))
    ported.function, module.SQUASH = module.stepper(module.steep), np.arctan
    ported.agrees_on(np.ones(2))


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
