"""Makes a call draw other random numbers each time, wherever its generators come from."""

from __future__ import annotations

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from .outcome import ArrayStore
from .snapshot import Snapshot

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def seed_generators(seed: int) -> None:
    """The global ones."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def seed_generators_in(values: dict[str, Any], seed: int) -> None:
    seeds = np.random.default_rng(seed)

    def reseeded(value: Any) -> Any:
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(seeds.integers(2**62)).state
        elif isinstance(value, (np.random.RandomState, random.Random)):
            value.seed(int(seeds.integers(2**32)))
        return None if isinstance(value, GENERATORS) else value

    Snapshot(ArrayStore(None).keep, reseeded).add("values", values)


@contextlib.contextmanager
def other_seeds(salt: int) -> Iterator[None]:
    """Each integer that the code gives as a seed stands for another. Equal ones stay equal."""

    def salted(function: Any) -> Any:
        def other(value: Any) -> Any:
            is_seed = isinstance(value, (int, np.integer)) and value >= 0
            return zlib.crc32(f"{salt} {value}".encode()) if is_seed else value

        return lambda *args, **named: function(
            *map(other, args), **{name: other(value) for name, value in named.items()}
        )

    with contextlib.ExitStack() as patches:
        places = [(np.random, "default_rng"), (np.random, "seed"), (random, "seed")]
        for owner, name in (*places, (random.Random, "seed")):
            patches.enter_context(mock.patch.object(owner, name, salted(getattr(owner, name))))
        yield
