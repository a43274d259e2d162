"""Where a guess stops being right, and what code that looks at its caller sees."""

import collections
import logging
import math
import signal
import traceback
import warnings
import weakref

import numpy as np
import pytest

from ports.facts import Region, RegionFacts
from ports.native.generate import generate
from tests.support.native_ports import Ported
from tests.support.porting import load_module, project_at

SCALE, ROUNDS, LOG = 2, 0, logging.getLogger(__name__)
Place = collections.namedtuple("Place", "x y")


class Cell:
    made, size = 0, 1

    def __init__(self):
        Cell.made += 1

    def area(self):
        return self.size * SCALE

    @property
    def half(self):
        return self.area() / 2


def scaled(x):
    return x * SCALE


def rebinding():
    global SCALE, scaled
    cell, seen, own, SCALE = Cell(), [], scaled, 2
    for step in range(9):
        seen.append(scaled(step) + cell.area() + cell.half)
        SCALE = [2, 2, 0.5, 2**70][step % 4]
        scaled = abs if step == 3 else own
        if step == 5:
            cell.size = 3
        if step == 6:
            cell.area = int
    return seen


def counting():
    Cell.made = 0
    return [Cell().made for _ in range(300)], Cell.made


def tables():
    record, seen = {"hits": 0, "place": Place(1, 2)}, []
    keys = [(i, 0) for i in range(12)]
    copies = {(i, 0.0): i for i in range(12)}
    for step, key in enumerate(keys):
        record["hits"] += record["place"].y + copies.get(key, 100)
        record[step if step > 8 else str(step)] = record.pop("hits")
        record["hits"] = step
        seen.append(
            (record["hits"], copies.pop((step + 3, 0), None) if step == 4 else key in copies)
        )
    return record, seen


def rows():
    cube, seen = np.arange(24).reshape(2, 3, 4), []
    for i in range(-2, 2):
        cube[i][cube[0][0][1]][-1] += cube[i][i][i] + len(cube[i][0])
        seen += [(np.ones(3) + i) * 2, weakref.ref(np.ones(3) + i)()]
    return cube, seen


class Mortal(Cell):
    def __del__(self):
        Cell.made -= 100


def lives():
    Cell.made, seen, chain = 0, [], None
    for step in range(40):
        cell = (Mortal if step % 5 == 4 else Cell)()
        seen.append((cell.size, weakref.ref(cell) if step % 7 == 6 else None, Cell.made))
        if step % 2:
            cell.size, cell.rest = [step], step
        else:
            cell.rest, cell.size = step, step
        if step % 3 == 2:
            seen.append((*cell.__dict__.items(), None))
    for _ in range(100_000):
        cell = Cell()
        cell.rest, chain = chain, cell
    return [(*each[::2], callable(each[1]) and each[1]()) for each in seen]


def spare_nan():
    nan = math.inf - math.inf
    return nan in [nan], [nan] == [nan], nan == nan


def stopping():
    items = iter([1])
    take = items.__next__
    return sum(take() for _ in range(2))


def making_a_class():
    make = collections.namedtuple
    return make("Pair", "a b").__module__


def warning():
    warnings.warn("one", stacklevel=1)
    np.log(np.zeros(1))
    LOG.debug("dropped")
    LOG.warning("kept")
    return np.float64(1) / 0


def failing():
    return np.linspace(0, 1, -1)


def waiting():
    global ROUNDS
    items = [0.5] * 500_000
    for ROUNDS in range(60):
        if ROUNDS == 1:
            signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4)
        sorted(items)


def identity():
    cell, number = Cell(), 1000
    return cell is not number, cell.area(), (cell := number) is cell


def run(name):
    programs = [
        rebinding, counting, tables, rows, spare_nan, stopping, making_a_class, warning, failing,
        waiting, identity, lives,
    ]  # fmt: skip
    return {program.__name__: program for program in programs}[name]()


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    ported = Ported(tmp_path_factory.mktemp("port"), run, "rows")
    assert {note.place for note in ported.port.notes} == {"cpu"}
    return ported


@pytest.mark.parametrize(
    "name", ["rebinding", "counting", "tables", "rows", "lives", "spare_nan", "making_a_class"]
)
def test_it_does_as_python_does(ported, name):
    for _ in range(2):
        (result, _), *_ = ported.check(name)
        assert result[0] != "raised"


def test_stop_iteration_does_not_leave_a_generator_expression(ported):
    (result, _), *_ = ported.check("stopping")
    assert result[1:] == (RuntimeError, StopIteration, StopIteration)


@pytest.mark.parametrize("level", [logging.WARNING, logging.DEBUG])
def test_warnings_and_log_records_name_the_programs_lines(ported, caplog, level):
    def places(function):
        caplog.clear()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            function("warning")
        logged = [(each.pathname, each.lineno, each.funcName) for each in caplog.records]
        return [(each.filename, each.lineno) for each in warned], logged

    caplog.set_level(level)
    assert places(ported) == places(run)


def test_a_traceback_names_a_line_once(ported):
    with pytest.raises(ValueError, match="negative") as raised:
        ported("failing")
    assert [each.name for each in traceback.extract_tb(raised.tb)].count("failing") == 1


def test_a_signal_is_heard_between_long_calls(ported):
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ported("waiting")
    finally:
        signal.signal(signal.SIGVTALRM, usual)
    assert ROUNDS < 20  # the timer has a clock's ticks


def test_an_identity_that_is_lost_is_an_error_and_no_answer(ported):
    with pytest.raises(SystemError, match="use =="):
        ported("identity")


def test_functions_of_one_name_are_told_apart(tmp_path):
    text = "def f(x): return x + 1\ng = f\ndef f(x): return x * 9\ndef work(x): return g(x), f(x)\n"
    ported = Ported(tmp_path, load_module(tmp_path / "twice.py", text).work, 2)
    assert ported(2) == (3, 18)
    assert {*ported.module.COMPILED._met} == {0, 1, 2}


@pytest.mark.parametrize(
    ("module", "is_assumed"),
    [("collections", True), ("own", True), ("numpy", False), ("more", False)],
)
def test_a_star_import_hides_sum_only_where_it_may(tmp_path, module, is_assumed):
    (tmp_path / "own.py").write_text("from math import *")
    (tmp_path / "more.py").write_text("from numpy import *")
    (tmp_path / "main.py").write_text(f"from {module} import *\nn = sum(x for x in [1])\n")
    facts = RegionFacts(Region("main.py", "<module>", 2, 2, "span", (), ("n",)), ())
    assert ("InnerCode" not in generate(project_at(tmp_path), facts).body) == is_assumed
