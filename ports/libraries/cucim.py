"""scikit-image on the GPU, through cuCIM."""

from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Survey


def advise(survey: Survey) -> Iterator[Recommendation]:
    calls = survey.calls_into("skimage.")
    reason = "cuCIM has these scikit-image functions on the GPU, so the image can stay there."
    yield Recommendation("cucim", "port", reason, tuple(f"Calls {site}" for site in calls[:2]))
