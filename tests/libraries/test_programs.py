"""Whole programs through `gpubench run`, each to a checked verdict on a GPU.

pytest --slow tests/libraries/test_programs.py -k cudf
"""

import importlib.metadata
import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.porting import CASES
from workbench.doctor.environment import read_environment

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

OWN, WORK = Path(__file__).with_name("programs"), CASES / "work"
CLUSTER = WORK / "star_cluster_nbody.py", "--scale 0.3"
RUNS = [
    ("torch", "torch", "diffuse", OWN / "torch_diffusion.py", "300"),
    ("torch", "torch", "score", OWN / "torch_inference.py", "2000"),
    ("torch", "torch", "train", OWN / "torch_training.py", "4000"),
    ("torch", "torch", "epoch", OWN / "torch_classifier.py", "4096"),
    ("torch-compile", "torch", "diffuse", OWN / "torch_diffusion.py", "300"),
    ("jax", "jax", "simulate", OWN / "jax_waves.py", "600 2"),
    ("jax-eager", "jax", "simulate", OWN / "jax_waves.py", "600 2"),
    ("cuda", "cupy", "react", OWN / "cupy_reaction.py", "200"),
    ("cupy", "cupy", "react", OWN / "cupy_reaction.py", "200"),
    ("cuda", "cupy", "expected_fares", WORK / "taxi_fare_audit.py", "--scale 0.3"),
    ("cupy", "cupy", "top_k", WORK / "embedding_topk_search.py", "--scale 0.3"),
    ("cuvs", "cuvs", "top_k", WORK / "embedding_topk_search.py", "--scale 0.3"),
    ("cuvs-approximate", "cuvs", "top_k", WORK / "embedding_topk_search.py", "--scale 0.3"),
    ("cucim", "cucim", "segment_field", WORK / "nuclei_segmentation.py", "--scale 0.15"),
    ("kvikio", "kvikio", "channel_power", WORK / "digitizer_channel_power.py", "--scale 0.1"),
    ("raft", "pylibraft", "lowest_modes", WORK / "disordered_lattice_modes.py", "--scale 0.3"),
    ("cudf", "cudf", "margin_report", WORK / "retail_margin_rollup.py", "--scale 0.3"),
    ("polars", "cudf_polars", "totals", OWN / "polars_totals.py", "2000000"),
    ("cuml", "cuml", "cluster_profiles", WORK / "load_profile_kmeans.py", "--scale 0.3"),
    ("cuml", "cuml", "train_classifier", WORK / "spectra_pca_forest.py", "--scale 0.3"),
    ("cugraph", "nx_cugraph", "rank_junctions", WORK / "road_betweenness.py", "--scale 0.3"),
    ("warp", "warp", "accelerations", *CLUSTER),
    ("mojo", "mojo", "accelerations", *CLUSTER),
    ("numba-cuda-mlir", "numba_cuda_mlir", "accelerations", *CLUSTER),
]


@pytest.mark.parametrize(
    ("library", "module", "hotspot", "program", "arguments"),
    RUNS,
    ids=[f"{run[0]}-{run[2]}" for run in RUNS],
)
def test_the_port_is_correct_and_ran_on_the_gpu(
    tmp_path, library, module, hotspot, program, arguments
):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"needs {read_environment(sys.executable).install([module])}")
    assert_correct_on_the_gpu(tmp_path, library, hotspot, program, arguments)


@pytest.mark.parametrize("library", ["cuda", "cupy", "numba-cuda"])
def test_the_cuda12_extra(tmp_path, library):
    if not any(importlib.metadata.distributions(name="cupy-cuda12x")):
        pytest.skip(
            'needs an environment of its own, with pip install ".[cuda12]" pytest hypothesis'
        )
    assert_correct_on_the_gpu(tmp_path, library, "accelerations", *CLUSTER)


def assert_correct_on_the_gpu(tmp_path, library, hotspot, program, arguments):
    shutil.copy(program, tmp_path)
    gpubench = [sys.executable, "-m", "gpubench"]
    options = ["--out", "run", "--budget", "5", "--hotspot", hotspot, "--with", library]
    subprocess.run(
        [*gpubench, "run", *options, program.name, *arguments.split()], cwd=tmp_path, check=True
    )
    report = subprocess.check_output([*gpubench, "report", "run", "--format", "json"], cwd=tmp_path)
    checks = [check for found in json.loads(report)["hotspots"] for check in found["checks"]]
    assert any(check["correct"] and check["ran_on"] == "gpu" for check in checks)
