"""scikit-learn, UMAP and HDBSCAN on the GPU, through cuml.accel."""

from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.steps import Step, region_steps
from ports.advise.survey.survey import Survey
from ports.advise.survey.vocabulary import words
from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import LineNote, Port
from ports.source.project import Project

# What cuml.accel 26.10 overrides (cuml/accel/_overrides).
ACCELERATED = words("""
    DBSCAN ElasticNet EmpiricalCovariance HDBSCAN IncrementalPCA IsolationForest KMeans
    KNeighborsClassifier KNeighborsRegressor KernelDensity KernelRidge LabelBinarizer LabelEncoder
    Lasso LedoitWolf LinearRegression LinearSVC LinearSVR LogisticRegression MaxAbsScaler
    MinMaxScaler NearestNeighbors OneHotEncoder PCA PolynomialFeatures RandomForestClassifier
    RandomForestRegressor Ridge SVC SVR SpectralClustering SpectralEmbedding StandardScaler TSNE
    TargetEncoder TruncatedSVD UMAP
""")
PACKAGES = ("sklearn.", "umap.", "hdbscan.")
CLUSTERERS = ("sklearn.cluster.", "hdbscan.")
# These only arrange other estimators, or split the data.
ARRANGERS = ("sklearn.pipeline.", "sklearn.compose.", "sklearn.model_selection.")


def advise(survey: Survey) -> Iterator[Recommendation]:
    reason = "cuml.accel runs the unedited estimators on the GPU, and lists any that fall back."
    evidence = dict.fromkeys(note.text for note in _estimator_notes(survey.steps))
    yield Recommendation("cuml", "port", reason, tuple(evidence))


def generate(project: Project, facts: RegionFacts) -> Port:
    steps = region_steps(project, facts.region)
    # A classifier's labels mean something, so only a clusterer's may be numbered otherwise.
    clusters = any(name.startswith(CLUSTERERS) for step in steps for name in step.callees)
    return launcher(
        "cuml",
        "cuml.accel",
        facts.region.file,
        "accelerate_sklearn",
        requires=("cuml",),
        rules=("estimators", *["labels"] * clusters),
        notes=tuple(_estimator_notes(steps)),
    )


def _estimator_notes(steps: list[Step]) -> Iterator[LineNote]:
    """cuml.accel is silent about the estimators that it leaves alone, so the source must tell."""
    for step in steps:
        for call in step.calls:
            dotted = step.source.dotted_name(call.func) or ""
            name, where = dotted.rpartition(".")[2], (step.source.path, call.lineno)
            if not dotted.startswith(PACKAGES) or dotted.startswith(ARRANGERS):
                continue
            if name in ACCELERATED:
                yield LineNote(*where, "library", f"cuml.accel covers {name}")
            elif name[0].isupper():
                yield LineNote(*where, "host", f"{name} stays on the CPU: cuml.accel lacks it")
