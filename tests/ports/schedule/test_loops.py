"""What the scheduler makes of each kind of loop, as the user reads it in the notes."""

import re
from pathlib import Path

import numpy as np
import pytest

from ports.emit.text import takes_steps
from tests.support.kernel_ports import Compiled
from tests.support.kernel_programs import example
from tests.support.porting import CASES, load_module


def notes_on(folder, function, args, target="cuda"):
    """By line, counted from the function's `def`."""
    code = function.__code__
    source = Path(code.co_filename).read_text().split("\n")
    start = next(
        n for n in range(code.co_firstlineno, len(source)) if source[n - 1].startswith("def ")
    )
    port = Compiled(folder, function, target, args).port
    return {note.line - start: f"{note.kind}: {note.text}" for note in port.notes}


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("pair_forces", 2, "parallel: .*atomic updates of force.*combining energy"),
        ("nearest_centre", 3, "parallel: .*atomic updates of counts"),
        ("edit_distance", 4, r"parallel: .*fronts of equal i \+ j"),
        ("edit_distance", 5, r"sequential: .*reads table\[i, j - 1\]"),
        ("local_alignment", 3, "parallel: .*fronts"),
        ("relax_in_place", 2, r"parallel: .*fronts of equal i \+ j \+ 2 \* step"),
        ("relax_until_settled", 4, "parallel: .*combining change"),
        ("longest_collatz", 2, "parallel: .*combining longest, start"),
        ("julia_flat", 2, "parallel"),
        ("matrix_product", 4, "parallel"),
        ("factor", 1, "parallel: .*fronts"),
        ("tridiagonal_rows", 3, "parallel"),
        ("tridiagonal_rows", 6, r"sequential: .*reads scratch\[k - 1\]"),
        ("running_total", 2, "parallel: .*scan of total"),
        ("offsets", 2, "parallel"),
    ],
)
def test_notes(tmp_path, name, line, expected):
    assert re.match(expected, notes_on(tmp_path, *example(name))[line])


def test_a_cpu_does_not_share_a_scatter_among_threads(tmp_path):
    work = load_module(CASES / "traps" / "charge_deposit.py").work
    notes = notes_on(tmp_path, work, (np.arange(4), np.ones(4), 4), "cpu")
    assert notes[2].startswith("sequential") and "grid[cell[p]]" in notes[2]


def test_a_broadcast_that_is_reduced_is_never_stored(tmp_path):
    source = """
        import numpy as np
        def nearest(points):
            gaps = points[:, None, :] - points[None, :, :]
            gaps -= np.round(gaps)
            return np.sqrt((gaps**2).sum(axis=-1)).max(axis=1)
    """
    function = load_module(tmp_path / "user.py", source).nearest
    stages = Compiled(tmp_path, function, "cuda", (np.ones((50, 3)),)).ir
    assert len(stages.allocations) == len(stages.kernels) == 1


def test_a_time_loop_is_one_launch(tmp_path):
    advance = load_module(CASES / "work" / "heat_plate_stencil.py").advance
    args = np.ones((9, 9)), np.ones((9, 9)), 5
    (kernel,) = Compiled(tmp_path, advance, "cuda", args).ir.kernels
    assert takes_steps(kernel.body)


def test_the_same_input_gives_the_same_text(tmp_path):
    function, args = example("cluster_step")
    first, second = (Compiled(tmp_path, function, "cuda", args).port for _ in range(2))
    assert first == second


def two_totals(x):
    cell, cell_type = 0.0, 0.0
    for i in range(len(x)):
        cell += x[i]
        cell_type = 0.5 * cell_type + x[i]
    return cell, cell_type


def test_a_note_names_the_variable_whatever_it_ends_in(tmp_path):
    assert "`cell_type` carries a value" in notes_on(tmp_path, two_totals, (np.ones(4),), "cpu")[2]
