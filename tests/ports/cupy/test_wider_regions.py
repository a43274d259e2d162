"""The loops and pools around the sample hotspots, really captured and really compared."""

import pytest

from ports.bundle import standalone
from ports.libraries.arrays import generate
from ports.source.regions import wider_regions
from tests.support.capturing import capture_of, options_for, region_holding, run_for
from tests.support.porting import CASES
from workbench.check.comparison import compare
from workbench.check.job import Candidate, Job
from workbench.progress import Progress

STAND_IN = """
import sys
sys.path.append({root!r})
from tests.support.cupy_stand_in import install_for_good
install_for_good()
"""
# Text on the first line of the hot function, and on the line that calls it.
PROGRAMS = {
    "heat_plate_stencil": ("def advance", "steps=250"),
    "seismic_bandpass_fft": ("def bandpass_whiten", "stack +="),
    "galaxy_pair_counts": ("def count_pairs", "return count_pairs"),
    "shallow_water_basin": ("def step", "basin.step()"),
    "digitizer_channel_power": ("def channel_power", "results ="),
    "disordered_lattice_modes": ("def lowest_modes", "= lowest_modes"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_wider_region_is_ported_correctly(name, tmp_path, device):
    (folder := tmp_path / "project").mkdir()
    file, (definition, call) = f"{name}.py", PROGRAMS[name]
    # A larger lattice goes to a CUDA C kernel, which the stand-in cannot run.
    side = 24 if device == "stand-in" else 30
    text = (CASES / "work" / file).read_text().replace("SIDE = 220", f"SIDE = {side}")
    (folder / file).write_text(text.replace("250_000", "2_000").replace("n=2500", "n=400"))
    run = run_for(folder, (file, "--scale", "0.03"))
    caller = (file, text[: text.index(call)].count("\n") + 1)
    region = wider_regions(run.project(), region_holding(run, definition, file), [caller])[0]
    capture = capture_of(run, region)
    port = generate(run.project(), capture.facts)

    path, source = tmp_path / "port.py", standalone(port.body)
    if device == "stand-in":
        source = source.replace(
            "\nimport ", STAND_IN.format(root=str(CASES.parents[1])) + "import ", 1
        )
    path.write_text(source)
    (scratch := tmp_path / "scratch").mkdir()
    comparison = compare(Job(capture, options_for(run), scratch, Progress()), Candidate(port, path))
    assert comparison.correct, (comparison.summary, comparison.detail)
