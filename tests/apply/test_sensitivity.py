"""A difference in a whole run is judged by how far rounding alone moves the original."""

import io
import sys

import numpy as np
import pytest

from tests.support.applying import keep
from tests.support.capturing import options_for, run_for, write_project
from workbench.apply.outputs import FileReader, Outcome, compare_outcomes
from workbench.apply.trial import NotVerified
from workbench.apply.write import apply_patch
from workbench.check.pipeline import Checker
from workbench.guest.messages.outputs import OutputTolerance
from workbench.progress import Progress

LOGISTIC = """
    def work(x):
        return 3.9 * x * (1 - x)
    x = 0.3
    for _ in range({}):
        x = work(x)
    print(x)
"""
REORDERED = "def port(x): return 3.9 * (x - x * x)"
BIASED = "def port(x): return 3.9 * x * (1 - x) + 1e-13"


def apply(tmp_path, steps, port):
    run = run_for(write_project(tmp_path / "p", {"app.py": LOGISTIC.format(steps)}))
    keep(run, port, ["x"])
    try:
        said = apply_patch(run, options_for(run), Progress(), required_speedup=0.0)
    except NotVerified as refusal:
        said = str(refusal)
    return said, run.checks()[0].judgement.verdict, (tmp_path / "p/fast_ports").exists()


def test_rounding_that_grows_is_accepted_and_said(tmp_path):
    said, verdict, is_written = apply(tmp_path, 40, REORDERED)
    assert "rounded up, or down" in said and verdict == "keep" and is_written


def test_an_error_within_the_limit_that_rounding_does_not_explain_is_rejected(tmp_path):
    said, verdict, is_written = apply(tmp_path, 22, BIASED)  # off by 2e-8
    assert "Rejected" in said and verdict == "reject" and not is_written


def test_in_full_chaos_nothing_is_written_and_the_port_is_not_blamed(tmp_path, monkeypatch):
    monkeypatch.setattr(Checker, "seek_bit_exact", lambda checker, kept: None)
    said, verdict, is_written = apply(tmp_path, 200, REORDERED)
    assert "moves as much" in said and verdict == "keep" and not is_written


@pytest.mark.slow
def test_in_full_chaos_a_slower_port_that_is_bit_exact_is_written(tmp_path, monkeypatch):
    def seek(checker, kept):
        exact = "def port(x): return 3.9 * x * (1 - x)"
        keep(checker._run, exact, ["x"], library="numba", predicted=1.2, bit_exact=True)

    monkeypatch.setattr(Checker, "seek_bit_exact", seek)
    said, _, is_written = apply(tmp_path, 200, REORDERED)
    assert "The cpu port of work was left out" in said and is_written


def saved(values, dtype):
    np.save(file := io.BytesIO(), np.array(values, dtype))
    return file.getvalue()


def agreement(folder, name, original, patched, *probes):
    runs = []
    for number, content in enumerate((original, patched, *probes)):
        (path := folder / f"{number}-{name}").write_bytes(content)
        runs.append(Outcome(0, 1.0, {name: path}, ()))
    tolerance = OutputTolerance(1e-9, limit=1e-6)
    reader = FileReader(sys.executable, folder, Progress())
    return compare_outcomes(*runs[:2], None, tolerance, reader, runs[2:])


def agrees(*arguments):
    return not agreement(*arguments).difference


@pytest.mark.parametrize(("last", "is_blamed"), [(0.9, False), (50.0, True)])
def test_a_rounded_run_that_crosses_the_original_does_not_blame_the_port(tmp_path, last, is_blamed):
    runs = [0.1, 0.2, 0.3], [0.4, -0.3, last], [-0.4, 0.2001, -0.1]
    found = agreement(tmp_path, "out.npy", *(saved(run, "float64") for run in runs))
    assert found.difference and found.too_sensitive is not is_blamed


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("sum 8355841", "sum 8355840", "sum 8355841", "sum 8355838"), True),
        (("sum 8355841", "sum 8355840", "sum 8355841", "sum 8355841"), False),
        (("sum 8355841", "sum 8355841.0", "sum 8355842"), False),
        (("hits 500", "hits 510", "hits 520"), False),
        (("a 1.00000000 b 2", "a 1.00000006 b 2", "a 1.00000002 b 2"), True),
        (("a 1.00000000 b 2", "a 1.00000006 b 3", "a 1.00000002 b 2"), False),
        (("a 1.00000000", "a 1.00000006", "a 1.00000002\nand more"), False),
        (("E 4.5 drift 1.1e-15", "E 4.5 drift -3.0e-15", "E 4.5 drift 2.2e-14"), True),
        (("E 4.5 drift 1.1e-15", "E 4.5 drift -3.0e-15", "E 4.5 drift 1.1e-15"), False),
        (("x 1.1e-15", "x -3.0e-15", "x 2.2e-15"), False),
        (("a 1.00000000", "a nan", "a nan"), False),
    ],
)
def test_printed_numbers(tmp_path, texts, expected):
    assert agrees(tmp_path, "stdout", *map(str.encode, texts)) is expected


@pytest.mark.parametrize(
    ("runs", "dtype", "expected"),
    [
        (([0, 9, 255], [1, 8, 255], [1, 9, 255], [0, 8, 255]), "uint8", True),
        (([0, 9, 255], [1, 8, 254], [1, 9, 255], [0, 8, 255]), "uint8", False),
        (([0, 9, 255], [255, 9, 255], [255, 9, 255]), "uint8", False),
        (([1, 2], [1 + 6e-8, 2], [1 - 2e-8, 2]), "float64", True),
        (([1, 2], [1 + 6e-8, 2], [1 + 1e-10, 2]), "float64", False),
        (([1, 2], [1.01, 2], [1.02, 2]), "float64", False),
        (([1, 2], [1 + 6e-8, 2], [1 - 2e-8, 2, 3]), "float64", False),
    ],
)
def test_saved_arrays(tmp_path, runs, dtype, expected):
    assert agrees(tmp_path, "out.npy", *(saved(run, dtype) for run in runs)) is expected
