"""The parts of `scipy.stats.norm` that array code calls most. CuPy has no distributions."""

import importlib
import math
from typing import Any

import cupy as cp


def normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    ndtr = importlib.import_module("cupyx.scipy.special").ndtr
    return ndtr(_standardised(x, loc, scale))


def normal_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standardised(x, loc, scale)
    return cp.exp(-(z * z) / 2) / math.sqrt(2 * math.pi) / cp.asarray(scale)


def _standardised(*given: Any) -> Any:
    """As in SciPy, the result is in double precision, and a scale must be positive."""
    x, loc, scale = map(cp.asarray, given)
    return cp.where(scale > 0, (x - loc) / scale, math.nan).astype(float, copy=False)
