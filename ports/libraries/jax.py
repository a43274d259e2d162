"""JAX code stays in JAX: its arrays move to the GPU, and it is compiled."""

from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Survey


def advise(survey: Survey) -> Iterator[Recommendation]:
    yield Recommendation("jax", "port", "Stay in JAX: put the arrays on the GPU, under jax.jit.")
