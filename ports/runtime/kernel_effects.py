"""Lets a compiled port print and draw random numbers, and still fall back with nothing changed."""

import contextlib
import io
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ports.runtime.kernel_draws import copy_of, set_like


def all_or_nothing(function: Callable[..., Any], *generators: Any) -> Callable[..., Any]:
    """Its output appears once it has succeeded. If it fails, the generators are wound back."""

    def run(*args: Any) -> Any:
        saved = [(source, copy_of(source)) for source in (np.random, random, *generators)]
        try:
            with contextlib.redirect_stdout(io.StringIO()) as held:
                result = function(*args)
        except Exception:
            for source, before in saved:
                set_like(source, before)
            raise
        print(held.getvalue(), end="")
        return result

    return run
