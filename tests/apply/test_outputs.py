import gzip
import io
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.apply.outputs import FileReader, Outcome, compare_outcomes
from workbench.guest.compare.lines import ROUNDING
from workbench.guest.messages.outputs import OutputTolerance
from workbench.progress import Progress

INEXACT = OutputTolerance(ROUNDING["float64"])


def difference(folder, *contents, name="stdout", tolerance=INEXACT):
    """`contents` are those of the original, the patched program and, maybe, the original again."""
    outcomes = [None] * 3
    for number, content in enumerate(contents):
        path = folder / f"{number}-{name}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        outcomes[number] = Outcome(0, 1.0, {name: path}, ())
    reader = FileReader(sys.executable, folder, Progress())
    return compare_outcomes(*outcomes, tolerance, reader).difference


@pytest.mark.parametrize(
    "texts",
    [
        ("sum 0.30000000000000004", "sum 0.3"),
        ("mean 22.85452 mm", "mean 22.85453 mm"),
        ("zero -0.000", "zero 0.000"),
        ("took 2.1s, got 7", "took 0.1s, got 7", "took 2127.3s, got 7"),
        ("pid 71 in /tmp/tmpab_1", "pid 75 in /tmp/tmpx9y", "pid 79 in /tmp/tmpq2"),
        ("a 1\nb 2\nc 3", "c 3\na 1\nb 2", "b 2\na 1\nc 3"),
    ],
)
def test_the_same_result(tmp_path, texts):
    assert difference(tmp_path, *texts) is None


@pytest.mark.parametrize(
    "texts",
    [
        ("row 171235", "row 171234"),
        ("big 12345678901234567890", "big 12345678901234567891"),
        ("price 0.13", "price 0.12"),
        ("mean 22.85452", "mean 22.85454"),
        ("flux 1.5e-12", "flux 2.3e-12"),
        ("crc 12345e10", "crc 12346e10"),
        ("count 3", "count 3.0"),
        ("value nan", "value 1.0"),
        ("a\nb", "b\na"),
        ("a\nb", "a"),
        ("a b", "a  b"),
        ("a\n", "a\r\n"),
        ("took 2.1 s, got 7", "took 0.1 s, got 8", "took 2127.3 s, got 7"),
        ("sum 1.0001", "sum 1.5", "sum 1.0002"),
        ("sum 1.0001", "sum nan", "sum 1.0002"),
        ("hits 1001", "hits 5", "hits 1002"),
    ],
)
def test_a_changed_result(tmp_path, texts):
    assert difference(tmp_path, *texts)


def test_a_bit_exact_port_gets_no_allowance(tmp_path):
    assert difference(tmp_path, "22.85452", "22.85453", tolerance=OutputTolerance())


@given(st.floats(1e-30, 1e30), st.floats(1e-3, 1e3), st.sampled_from(["%.8e", "%r"]))
def test_rounding_passes_and_errors_do_not_at_any_scale(tmp_path_factory, value, error, form):
    folder = tmp_path_factory.mktemp("outputs")
    value = float(f"{value:.15e}") * 1.0000001
    assert difference(folder, form % value, form % (value * (1 + 1e-13))) is None
    assert difference(folder, form % value, form % (value * (1 + error)))


def test_warnings_are_not_results_but_logged_values_are(tmp_path):
    assert difference(tmp_path, "", "a library's remark\n", name="stderr") is None
    warning = "app.py:3: RuntimeWarning: overflow\n  x = y * y\n"
    assert (
        difference(tmp_path, f"{warning}loss 1.5\n", "using device 0\nloss 1.5\n", name="stderr")
        is None
    )
    assert difference(tmp_path, f"{warning}loss 1.5\n", "loss 2.5\n", name="stderr")


def saved(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def test_saved_arrays_are_compared_by_element(tmp_path):
    array = np.linspace(-1e-12, 1e-12, 101)
    wrong = array.copy()
    wrong[7] *= 1.001
    assert difference(tmp_path, saved(array), saved(array * (1 + 1e-14)), name="a.npy") is None
    assert "1 of the 101" in difference(tmp_path, saved(array), saved(wrong), name="a.npy")
    assert "float32" in difference(tmp_path, saved(array), saved(array.astype("f4")), name="a.npy")


def test_compressed_text_is_read_and_other_formats_are_exact(tmp_path):
    assert (
        difference(tmp_path, *(gzip.compress(b"1", mtime=t) for t in (1, 2)), name="a.gz") is None
    )
    assert "byte by byte" in difference(tmp_path, b"\0\1", b"\0\2", name="a.bin")


def outcomes_of(folder, *runs):
    """Each run is its files' contents, by name."""
    for number, files in enumerate(runs):
        paths = {name: folder / f"{number}-{name}" for name in files}
        for name, content in files.items():
            paths[name].write_bytes(content)
        yield Outcome(0, 1.0, paths, ())


def test_a_file_that_cannot_be_compared_is_named_and_not_counted(tmp_path):
    runs = outcomes_of(tmp_path, *({"a.bin": bytes([0, stamp])} for stamp in (1, 2, 3)))
    found = compare_outcomes(*runs, INEXACT, FileReader(sys.executable, tmp_path, Progress()))
    assert (found.difference, found.compared) == (None, 0)
    assert "its format is not known" in found.uncompared["a.bin"]
    assert not list(tmp_path.glob("scratch-*"))


def test_a_library_that_crashes_on_a_file_leaves_its_bytes_to_compare(tmp_path, monkeypatch):
    (tmp_path / "h5py.py").write_text("import os\nos.abort()\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    contents = (b"\x89HDF\r\n\x1a\n\0" + end for end in (b"1", b"2"))
    assert "byte by byte since it cannot be read" in difference(tmp_path, *contents, name="a.h5")


def test_a_difference_far_along_a_line_is_shown(tmp_path):
    found = difference(tmp_path, "0, " * 500 + "17", "0, " * 500 + "18")
    assert "0, 18', not" in found
