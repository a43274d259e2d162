"""scikit-learn, UMAP and HDBSCAN: cuml.accel, if it has the estimator that takes the time."""

import ast
from collections.abc import Iterator

from ports.advise import coverage
from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey

SHARED_CODE = ("sklearn.base.", "sklearn.utils.")
INSTEAD = {
    "GradientBoosting": 'XGBoost fits such models on a GPU, with device="cuda".',
    "KDTree": "It has NearestNeighbors, which does the same search.",
    "BallTree": "It has NearestNeighbors, which does the same search.",
    "ExtraTrees": "It has random forests.",
    "MiniBatchKMeans": "It has KMeans.",
    "MLP": "PyTorch trains such networks on a GPU.",
}


def cuml(survey: Survey) -> Iterator[Recommendation]:
    if lacking := _lacking(survey):
        hints = (hint for part, hint in INSTEAD.items() if any(part in name for name in lacking))
        reason = f"The time is in {' and '.join(lacking)}, which cuml.accel lacks."
        yield Recommendation("cpu", "stay", f"{reason} {next(hints, '')}".strip())
        return
    reason = "cuml.accel runs the unedited estimators on the GPU, and lists any that fall back."
    evidence = dict.fromkeys(note.text for note in coverage.cuml_notes(survey.steps))
    yield Recommendation("cuml", "port", reason, tuple(evidence))


def cuvs(survey: Survey) -> Iterator[Recommendation]:
    if sites := survey.calls_named("kneighbors"):
        reason = "For the search alone, cuvs.neighbors also has approximate indexes (CAGRA, IVF)."
        yield Recommendation("cuvs", "advice", reason, (f"Calls {sites[0]}",))


def _lacking(survey: Survey) -> list[str]:
    """What takes most of the time in these libraries, if cuml.accel has none of it."""
    models = _models(survey)
    sampled = survey.evidence.library_call_s
    times_s = {n: s for n, s in sampled.items() if n.startswith(coverage.CUML_PACKAGES)} or {"": 1}
    lacking = {call: _beyond_cuml(call, models) for call in times_s}
    lacking_s = sum(time_s for call, time_s in times_s.items() if lacking[call])
    slowest = max(times_s, key=lambda call: times_s[call] * bool(lacking[call]))
    return lacking[slowest] if lacking_s > sum(times_s.values()) / 2 else []


def _beyond_cuml(call: str, models: list[str]) -> list[str]:
    """A sampled call names a base class, such as `BaseForest`, so the source must say whose."""
    if not coverage.CUML_ACCELERATED.isdisjoint(call.split(".")):
        return []
    if not call or call.startswith((*coverage.CUML_ARRANGERS, *SHARED_CODE)):
        # A scaler in front of a model is seldom where the time goes.
        models = [name for name in models if _family(name) != "preprocessing"] or models
    elif not any(part.lstrip("_")[:1].isupper() for part in call.split(".")[:-1]):
        return [_last_name(call)]  # no method, but a function or a compiled class
    else:
        models = [name for name in models if _family(name) == _family(call)]
    names = list(dict.fromkeys(map(_last_name, models)))
    return names if coverage.CUML_ACCELERATED.isdisjoint(names) else []


def _models(survey: Survey) -> list[str]:
    """The estimators that the hotspot makes or is given. Failing that, those of its file."""
    own = [site.name for site in survey.sites]
    given = [value.type_name for value in survey.captured().values()]
    calls = (node for node in ast.walk(survey.source.tree) if isinstance(node, ast.Call))
    in_file = [survey.source.dotted_name(call.func) or "" for call in calls]
    return list(filter(coverage.is_estimator, own + given)) or list(
        filter(coverage.is_estimator, in_file)
    )


def _family(dotted: str) -> str:
    package, *rest = dotted.split(".")
    return rest[0] if package == "sklearn" and rest else package


def _last_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]
