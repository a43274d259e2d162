"""What cuml.accel, cuCIM, KvikIO and RAFT take over. Advice and generators both ask."""

import ast
import functools
import json
from collections.abc import Iterator
from pathlib import Path

from ports.advise.survey.steps import Step
from ports.advise.survey.vocabulary import words
from ports.port import LineNote

# What cuml.accel 26.10 overrides (cuml/accel/_overrides).
CUML_ACCELERATED = words("""
    DBSCAN ElasticNet EmpiricalCovariance HDBSCAN IncrementalPCA IsolationForest KMeans
    KNeighborsClassifier KNeighborsRegressor KernelDensity KernelRidge LabelBinarizer LabelEncoder
    Lasso LedoitWolf LinearRegression LinearSVC LinearSVR LogisticRegression MaxAbsScaler
    MinMaxScaler NearestNeighbors OneHotEncoder PCA PolynomialFeatures RandomForestClassifier
    RandomForestRegressor Ridge SVC SVR SpectralClustering SpectralEmbedding StandardScaler TSNE
    TargetEncoder TruncatedSVD UMAP
""")
CUML_PACKAGES = ("sklearn.", "umap.", "hdbscan.")
# These only arrange other estimators, or split the data.
CUML_ARRANGERS = ("sklearn.pipeline.", "sklearn.compose.", "sklearn.model_selection.")
CUCIM_TABLE = Path(__file__).with_name("cucim_names.json")
# Each with its stand-in from `ports.runtime.direct_read`.
KVIKIO_READERS = {
    "numpy.fromfile": "read_raw",
    "numpy.load": "read_npy",
    "numpy.memmap": "read_mapped",
}


def is_estimator(dotted: str) -> bool:
    is_class = dotted.rpartition(".")[2][:1].isupper()
    return is_class and dotted.startswith(CUML_PACKAGES) and not dotted.startswith(CUML_ARRANGERS)


def cuml_notes(steps: list[Step]) -> Iterator[LineNote]:
    """cuml.accel is silent about the estimators that it leaves alone, so the source must tell."""
    for step in steps:
        for call in step.calls:
            dotted = step.source.dotted_name(call.func) or ""
            name, where = dotted.rpartition(".")[2], (step.source.path, call.lineno)
            if not is_estimator(dotted):
                continue
            if name in CUML_ACCELERATED:
                yield LineNote(*where, "library", f"cuml.accel covers {name}")
            else:
                yield LineNote(*where, "host", f"{name} stays on the CPU: cuml.accel lacks it")


@functools.cache
def cucim_functions() -> frozenset[str]:
    table = json.loads(CUCIM_TABLE.read_text())["functions"]
    return frozenset(
        f"skimage.{module}.{name}" for module, names in table.items() for name in names.split()
    )


def is_beyond_raft(call: ast.Call) -> bool:
    given = (keyword for keyword in call.keywords if ast.unparse(keyword.value) != "None")
    return any(keyword.arg in ("M", "sigma") for keyword in given)
