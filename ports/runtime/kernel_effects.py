"""Lets a compiled port print and draw random numbers, and still fall back with nothing changed."""

import io
import random
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ports.runtime.rewind import rewinder

# Not by way of `sys.stdout`, which the program's other threads write to meanwhile.
_held = threading.local()


def held_print(*values: Any, **options: Any) -> None:
    print(*values, **options, file=getattr(_held, "text", None))


def all_or_nothing(function: Callable[..., Any], *generators: Any) -> Callable[..., Any]:
    """Its output appears once it has succeeded. If it fails, the generators are wound back."""

    def run(*args: Any) -> Any:
        rewinds = list(map(rewinder, (np.random, random, *generators)))
        held = _held.text = io.StringIO()
        try:
            result = function(*args)
        except BaseException:
            for rewind in rewinds:
                rewind()
            raise
        finally:
            del _held.text
        print(held.getvalue(), end="")
        return result

    return run
