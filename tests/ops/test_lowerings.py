"""Every row of the op table, through the compiler, against the function that it names.

A port may fall back or be declined for any one input. But each signature has to give the right
answer for some type, and so has each of the row's lowerings.
"""

import copy
import itertools
import zlib
from collections.abc import Iterator

import numpy as np
import pytest

from ports import ops
from ports.front import library_calls
from ports.ops.cupy_names import cupy_name
from ports.ops.iterators import IN_TURN
from ports.ops.row import LIBRARY, Access, Inline, Kind, Row
from ports.outline import notes
from ports.port import Declined
from tests.ops.calls import TYPES, calls_of, each_row, row_family
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

COMPILED = [row for row in ops.ROWS if row.lowerings]
# The default run takes one row of each family.
TYPICAL = list({row_family(row): row for row in COMPILED}.values())
ROUNDS = 2
PROGRAM = """\
import {module}
import numpy as np

def call({parameters}rounds):
{body}
    return result
"""
FORMS = {
    "once": "    result = {call}",
    "in a loop": "    for _ in range(rounds):\n        result = {call}",
    "result changed": "    result = {call}\n    result[...] = 1",
    "argument changed": "    view = {call}\n    p0[...] = 1\n    result = np.array(view)",
}


class Trial:
    """Compiles a row's calls, and notes which lowerings have given a right answer."""

    bundled = True

    def __init__(self, row, folder, monkeypatch, target="cpu", interpret=True, edge_draws=6):
        self.row, self.folder, self.target, self.interpret = row, folder, target, interpret
        self.inputs = [("ordinary", seed) for seed in range(2)] + [("empty", 0)]
        self.inputs += [("edges", seed) for seed in range(edge_draws)]
        self.proven, self.used, self.reasons, self.programs = set(), set(), [], 0
        self.wrong = []
        lower = library_calls.lower_with

        def noting(lowering, *args):
            value = lower(lowering, *args)
            self.used.add(lowering)
            return value

        monkeypatch.setattr(library_calls, "lower_with", noting)
        monkeypatch.setattr(notes, "refuse_pointless", lambda *_: None)  # one call is little work

    def agrees(self, call, kind, form):
        """Whether the port ever answers for itself. Its first wrong answer is noted."""
        inputs = [call.arguments(kind, *how) for how in self.inputs]
        captured = next(filter(call.takes, inputs[:2]), None)
        if captured is None:
            return False
        sample = call.run(copy.deepcopy(captured))
        if "changed" in form and not isinstance(sample, np.ndarray):
            return False
        function = self._function(call, form, sample)
        self.used.clear()
        try:
            given = (*captured, ROUNDS)
            port = Compiled(self.folder, function, self.target, given, bundled=self.bundled)
        except Declined as refusal:
            self.reasons.append(f"{call.text} of {kind.__name__}: {refusal.refusal.reason}")
            return False
        port = port.interpret() if self.interpret else port.load()
        answered = False
        if self.target != "cpu" and ".fft" in self.row.name:
            # An infinity spoils a whole transform. Whether as NaN or as infinities is up to cuFFT.
            inputs = [args for args in inputs if not any(np.isinf(arg).any() for arg in args)]
        for args in inputs:
            try:
                with np.errstate(all="ignore"):
                    answered |= port.agrees_on(*args, ROUNDS)
                assert "IllegalAddress" not in getattr(port, "reason", ""), port.reason
            except Exception as error:
                if call.gives_array_of_no_dimensions(args):
                    continue  # a library's is taken for the number that it holds
                first = error.__context__ if isinstance(error, TypeError) else None
                self.wrong.append(
                    f"{call.text}, {form}, of {args}: {first or error!r} ({port.path})"
                )
                break
        if answered:
            self.proven |= self.used
        else:
            self.reasons.append(
                f"{call.text} of {kind.__name__} falls back: {getattr(port, 'reason', '')}"
            )
        return answered

    def _function(self, call, form, sample):
        text = call.text
        if self.row.name in IN_TURN:  # for which a loop does not use the row
            text = f"list({text})"
        elif isinstance(sample, Iterator | range):
            text = f"[item for item in {text}]"
        elif isinstance(sample, str):
            text = f"ord({text})" if len(sample) == 1 else f"[ord(c) for c in {text}]"
        elif isinstance(sample, np.dtype):
            text = f"np.zeros(1, {text})"
        elif isinstance(sample, slice):
            text = f"np.arange(9)[{text}]"
        elif isinstance(sample, np.finfo | np.iinfo):
            text = f"{text}.max"
        elif hasattr(sample, "_fields"):
            text = f"[np.abs(factor) for factor in {text}]"  # libraries choose other signs
        elif (
            self.row.access is Access.VIEWS
            and isinstance(sample, np.ndarray)
            and "changed" not in form
        ):
            text = f"np.array({text})"  # no port hands back a view of an argument
        if self.row.primitive and self.row.primitive.name.startswith("empty"):
            form = "result changed"  # its elements mean nothing until then
        parameters = "".join(f"{name}, " for name in call.parameters)
        body = FORMS[form].format(call=text)
        self.programs += 1
        source = PROGRAM.format(module=call.module, parameters=parameters, body=body)
        return load_module(self.folder / f"row_{self.programs}.py", source).call

    def prove(self, other_types):
        """Each signature with the first type that it compiles for, and then with others."""
        row, calls = self.row, calls_of(self.row)
        for call in calls:
            first = next((kind for kind in TYPES if self.agrees(call, kind, "once")), None)
            assert not self.wrong, "\n".join(self.wrong)
            assert first, f"{call.text} never gives an answer: {self.reasons}"
            for kind, form in other_types(calls, call, first):
                self.agrees(call, kind, form)
            if set(row.lowerings) - self.proven - {LIBRARY}:
                self.agrees(call, first, "in a loop")
            if row.access in (Access.VIEWS, Access.VIEWS_IF_ASKED):
                self.agrees(call, first, "result changed")
                self.agrees(call, first, "argument changed")
        assert not self.wrong, "\n".join(self.wrong)
        unproven = set(row.lowerings) - self.proven
        assert not unproven, f"no signature gets an answer from {unproven}: {self.reasons}"


def one_other_type(calls, call, first):
    """For one of a row's calls. Which call and which type vary among rows, but not among runs."""
    others, choice = (
        [kind for kind in TYPES if kind is not first],
        zlib.crc32(calls[0].text.encode()),
    )
    return [(others[choice % len(others)], "in a loop")] * (call is calls[choice % len(calls)])


def every_type(calls, call, first):
    """Host code computes on single numbers that are outside any loop, and kernels on the rest."""
    return itertools.product(TYPES, ["once", *["in a loop"] * ("number" in call.sorts)])


@each_row(TYPICAL)
def test_a_row_gives_its_functions_answers(row, tmp_path, monkeypatch):
    trial = Trial(row, tmp_path, monkeypatch)
    trial.bundled = False
    trial.prove(one_other_type)


@pytest.mark.slow
@each_row(COMPILED)
def test_a_row_gives_its_functions_answers_for_every_type(row, tmp_path, monkeypatch):
    Trial(row, tmp_path, monkeypatch, edge_draws=30).prove(every_type)


@pytest.mark.gpu
@each_row([row for row in COMPILED if LIBRARY in row.lowerings])
def test_cupy_gives_the_same_answers_unless_the_row_says_why_not(row, tmp_path, monkeypatch):
    trial = Trial(row, tmp_path, monkeypatch, "cuda", interpret=False)
    answers = [trial.agrees(call, float, "once") for call in calls_of(row)]
    assert not trial.wrong, "\n".join(trial.wrong)
    takes_only_sparse = row.name.endswith(".spsolve")  # which `test_objects` gives it
    if not (any(answers) or takes_only_sparse or row.gpu_differs or not cupy_name(row.name)):
        pytest.fail(trial.reasons[0])


@pytest.mark.gpu
@pytest.mark.slow
@each_row([row for row in COMPILED if LIBRARY not in row.lowerings])
def test_cuda_kernels_give_the_same_answers(row, tmp_path, monkeypatch):
    trial, call = Trial(row, tmp_path, monkeypatch, "cuda", interpret=False), calls_of(row)[0]
    answered = any(trial.agrees(call, kind, "once") for kind in TYPES)
    assert answered or "CUDA kernels have no" in trial.reasons[0], trial.reasons
    assert not trial.wrong, "\n".join(trial.wrong)


def forgets_the_sign(x):
    return np.float64(x)


def falls_back(x):
    assert x > 1e300
    return np.abs(np.float64(x))


def is_declined(x):
    return np.abs(np.save("file", x))


def is_right(x):
    return np.abs(np.float64(x))


@pytest.mark.parametrize(
    ("functions", "complaint"),
    [
        ([forgets_the_sign], "Not equal"),
        ([falls_back], "never gives an answer.*falls back"),
        ([is_declined], "never gives an answer.*np.save"),
        ([is_right, falls_back], "no signature gets an answer from"),
    ],
)
def test_a_bad_row_fails(functions, complaint, tmp_path, monkeypatch):
    row = Row("numpy.fabs", Kind.ELEMENTWISE, "number", tuple(map(Inline, functions)))
    monkeypatch.setitem(ops._BY_NAME, row.name, row)
    with pytest.raises(AssertionError, match=complaint):
        Trial(row, tmp_path, monkeypatch).prove(lambda *_: [])


SPECIAL = """\
from scipy import special

def waves(x):
    return special.j0(x) * special.gamma(x) + special.ndtri(x / 9) + special.jv(2, x)
"""


@pytest.mark.slow
def test_numba_links_scipys_own_special_functions(tmp_path):

    waves, x = load_module(tmp_path / "waves.py", SPECIAL).waves, np.linspace(0.5, 8, 9)
    assert Compiled(tmp_path, waves, "cpu", (x,)).load().agrees_on(x)
