"""Lets a compiled port print and draw random numbers, and still fall back with nothing changed."""

import contextlib
import copy
import io
from collections.abc import Callable
from typing import Any

import numpy as np


def all_or_nothing(function: Callable[..., Any], *generators: Any) -> Callable[..., Any]:
    """Its output appears once it has succeeded. If it fails, the generators are wound back."""

    def run(*args: Any) -> Any:
        global_state = np.random.get_state()
        copies = [copy.deepcopy(generator) for generator in generators]
        try:
            with contextlib.redirect_stdout(io.StringIO()) as held:
                result = function(*args)
        except Exception:
            np.random.set_state(global_state)
            for generator, before in zip(generators, copies, strict=True):
                if isinstance(generator, np.random.RandomState):
                    generator.set_state(before.get_state())
                else:
                    generator.bit_generator.state = before.bit_generator.state
            raise
        print(held.getvalue(), end="")
        return result

    return run
