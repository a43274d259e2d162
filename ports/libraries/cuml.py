"""scikit-learn, UMAP and HDBSCAN on the GPU, through cuml.accel."""

from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Survey
from ports.survey.vocabulary import words

# What cuml.accel 26.10 overrides (cuml/accel/_overrides).
ACCELERATED = words("""
    DBSCAN ElasticNet EmpiricalCovariance HDBSCAN IncrementalPCA IsolationForest KMeans
    KNeighborsClassifier KNeighborsRegressor KernelDensity KernelRidge LabelBinarizer LabelEncoder
    Lasso LedoitWolf LinearRegression LinearSVC LinearSVR LogisticRegression MaxAbsScaler
    MinMaxScaler NearestNeighbors OneHotEncoder PCA PolynomialFeatures RandomForestClassifier
    RandomForestRegressor Ridge SVC SVR SpectralClustering SpectralEmbedding StandardScaler TSNE
    TargetEncoder TruncatedSVD UMAP
""")
CONTAINERS = words("Pipeline FeatureUnion ColumnTransformer GridSearchCV RandomizedSearchCV KFold")


def advise(survey: Survey) -> Iterator[Recommendation]:
    called = {s.name.rpartition(".")[2] for s in survey.calls_into("sklearn.", "umap.", "hdbscan.")}
    estimators = {name for name in called if name[0].isupper()} - CONTAINERS
    evidence = []
    if covered := sorted(estimators & ACCELERATED):
        evidence.append(f"cuml.accel covers {', '.join(covered)}")
    if others := sorted(estimators - ACCELERATED):
        evidence.append(f"It does not cover {', '.join(others)}, which would stay on the CPU")
    reason = "cuml.accel runs the unedited estimators on the GPU, and lists any that fall back."
    yield Recommendation("cuml", "port", reason, tuple(evidence))
