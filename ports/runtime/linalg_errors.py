"""Makes a failed factorisation raise on the GPU, as it does in NumPy."""

import sys
from contextlib import nullcontext
from typing import Any


def linalg_raising() -> Any:
    """Importing `cupyx` is slow, so a compiled port does that only if it uses `linalg`."""
    cupyx = sys.modules.get("cupyx")
    return cupyx.errstate(linalg="raise") if cupyx else nullcontext()
