"""The sample programs are ported, and each trap gets a right port or none."""

import importlib
import json
import os

import numpy as np
import pytest

from ports.port import Declined
from tests.support.cupy_ports import Ported
from tests.support.porting import CASES, load_module


def rng():
    return np.random.default_rng(0)


def capture_file(module, folder):
    module.FRAMES = 500
    module.write_capture(folder / "capture.bin", rng())
    return module.channel_power, folder / "capture.bin"


WORK = {
    "heat_plate_stencil": lambda m, _: (m.advance, *rng().random((2, 30, 30)), 5),
    "seismic_bandpass_fft": lambda m, _: (m.bandpass_whiten, rng().random((8, 200)), 8.0, 60.0),
    "galaxy_pair_counts": lambda m, _: (m.count_pairs, m.mock_catalogue(1, 300)),
    "shallow_water_basin": lambda m, _: (m.Basin.step, m.Basin(32)),
    "embedding_topk_search": lambda m, _: (m.top_k, *rng().random((2, 300, 8), dtype="f4")),
    "digitizer_channel_power": capture_file,
}
TRAPS = {
    "depth_bins": (
        np.array([1.5, np.nan, np.inf, -0.1], "f4"),
        np.array([-0.4, 0.2, 0, -0.1], "f4"),
    ),
    "audit_log": (np.ones(3), 0.1, os.devnull),
    "peak_list": (np.array([0.0, 1, 0, 2, 0]), 0.5),
    "queue_order": (np.arange(40) % 3, np.arange(40)),
    "noisy_split": (np.ones((5, 4)), 0.1),
    "rainfall_volume": ({"depth": np.ones(3), "area": np.arange(3.0)},),
    "tariff_lookup": (np.arange(5.0), np.array([4, 0, -1]), np.ones(3)),
}
DECLINED_TRAPS = {
    "charge_deposit": (np.arange(3), np.ones(3), 3),
    "dose_threshold": (np.ones(3, "f4"), 0.1),
    "first_crossing": (np.ones(3), 0.5),
    "modular_squares": (np.arange(3), 7, 2),
    "plate_relaxation": (np.ones((3, 3)), 1),
    "quadratic_orbits": (np.ones(3), 1.9, 2),
    "reservoir_level": (np.ones(3), 2.0),
    "tile_coordinates": (np.arange(3), 2),
    "trail_blend": (np.ones(3), np.ones(3), 0.5),
}


@pytest.mark.parametrize("name", WORK)
def test_a_sample_program(name, tmp_path, device):
    function, *arguments = WORK[name](load_module(CASES / "work" / f"{name}.py"), tmp_path)
    Ported(function, arguments).agrees_on(*arguments)


def test_the_conjugate_gradient_solver(device, monkeypatch):
    monkeypatch.syspath_prepend(CASES / "work")
    solver = importlib.import_module("aquifer.solver")
    grid = importlib.import_module("aquifer").Grid(20)
    arguments = grid.matrix(), grid.wells(), np.zeros(400)
    heads, iterations = (ported := Ported(solver.solve_heads, arguments))(*arguments)
    expected, expected_iterations = solver.solve_heads(*arguments)
    np.testing.assert_allclose(heads, expected, rtol=1e-6)
    assert type(iterations) is int and abs(iterations - expected_iterations) <= 2
    again, iterations = ported(*arguments[:2], expected, 1e-4)
    assert iterations == 0 and np.array_equal(again, expected) and again is not expected


def test_the_lowest_modes(device):
    module = load_module(CASES / "work" / "disordered_lattice_modes.py")
    arguments = module.hamiltonian(15, 3.0, rng()), 4, rng().normal(size=225)
    energies, states = Ported(module.lowest_modes, arguments)(*arguments)
    expected, expected_states = module.lowest_modes(*arguments)
    np.testing.assert_allclose(energies, expected, rtol=1e-9)
    np.testing.assert_allclose(abs(states), abs(expected_states), atol=1e-6)


def test_every_trap_is_tried():
    listed = {trap["name"] for trap in json.loads((CASES / "traps" / "index.json").read_text())}
    assert listed == {*TRAPS, *DECLINED_TRAPS}


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_that_is_ported(name, device):
    work = load_module(CASES / "traps" / f"{name}.py").work
    Ported(work, TRAPS[name]).agrees_on(*TRAPS[name], on_gpu=False)


@pytest.mark.parametrize("name", DECLINED_TRAPS)
def test_a_trap_that_is_declined(name):
    with pytest.raises(Declined, match="one at a time"):
        Ported(load_module(CASES / "traps" / f"{name}.py").work, DECLINED_TRAPS[name])
