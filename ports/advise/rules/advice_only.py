"""Libraries for which gpubench gives advice, and no port."""

from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey

RETIRED = {
    "cuspatial": "cuSpatial is archived, so do not build on it. Use Shapely 2 or GeoPandas on the "
    "CPU, CuPy for distances and point-in-polygon tests, or cuVS for nearest neighbours.",
    "cuxfilter": "cuxfilter has ended, so do not build on it. Use cuDF with HoloViews, Datashader "
    "and Panel.",
}
NEWTON_OUTLINE = (
    "1. Load the same URDF, MJCF or USD scene with newton.ModelBuilder",
    "2. Replicate it into many worlds: one world alone is no faster on a GPU",
    "3. Step a solver from newton.solvers (MuJoCo, XPBD or Featherstone) in a CUDA graph",
    "4. Compare energies and outcomes, since contact solvers do not give equal trajectories",
)


def tensorflow(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation(
        "tensorflow",
        "advice",
        "Stay in TensorFlow: install tensorflow[and-cuda], which uses a GPU by itself, and put the "
        "step under tf.function(jit_compile=True). For inference, look at TensorRT.",
    )


def dask(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation(
        "dask",
        "advice",
        'Stay in Dask: set "array.backend" to "cupy" or "dataframe.backend" to "cudf" in '
        "dask.config, and run on a dask_cuda.LocalCUDACluster.",
    )


def xarray(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation(
        "xarray",
        "advice",
        "Stay in xarray: with cupy-xarray, data.cupy.as_cupy() moves its arrays to the GPU, and "
        "as_numpy() brings results back. Check that version with --port. Or move the arithmetic "
        "into a function of plain arrays (.values, or apply_ufunc), which gpubench can port.",
    )


def newton(survey: Survey) -> Iterator[Recommendation]:
    reason = "Newton simulates rigid bodies on the GPU. Advice only: moving to it is a rewrite."
    yield Recommendation("newton", "advice", reason, NEWTON_OUTLINE)


def retired(survey: Survey) -> Iterator[Recommendation]:
    for package, reason in RETIRED.items():
        if package in survey.imported:
            yield Recommendation("cudf", "advice", reason, (f"Imports {package}",))
