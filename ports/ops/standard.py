"""More of the standard library's numerics: `statistics`, and the rarer of `math` and `cmath`."""

import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import Inline, Kind, Row

if TYPE_CHECKING:
    import numpy as np
    from scipy import special


def fsum(items: Any, /) -> float:
    """Neumaier's sum, which keeps what each addition rounds away."""
    total = lost = size = 0.0
    for item in items:
        value = float(item)
        larger, smaller = (total, value) if abs(total) >= abs(value) else (value, total)
        total, size = total + value, size + abs(value)
        lost += larger - total + smaller
    assert size < 1e300 and (lost == 0 or abs(total + lost) > 1e-12 * size)
    return total + lost


def fmean(data: Any) -> float:
    return fsum(data) / len(data)


def like_items(value: float, item: Any) -> Any:
    """`statistics` gives the type of its data, but a float for a fraction of integers."""
    assert isinstance(item, (int, float)) and abs(value) < 2**26
    if isinstance(item, int):
        return int(value) if value == int(value) else value
    return np.float64(value) if isinstance(item, np.float64) else value


def mean(data: Any) -> Any:
    values = np.asarray(data)
    assert isinstance(data[0], int) == (values.dtype.kind != "f")
    return like_items(fmean(values), data[0])


def spread(lost: int, data: Any) -> float:
    values = np.asarray(data)
    assert values.dtype in (np.dtype(int), np.dtype(float)) and len(values) > lost
    assert isinstance(data[0], (int, float)) and np.max(np.abs(values * 1.0)) < 2**52
    return float(np.var(values - values[0], ddof=lost))


def variance(lost: int, data: Any) -> Any:
    assert isinstance(data[0], float)
    return like_items(spread(lost, data), data[0])


def stdev(lost: int, data: Any) -> float:
    return math.sqrt(spread(lost, data))


def median(data: Any) -> Any:
    values = sorted(data)
    middle = len(values) // 2
    assert isinstance(values[0], (int, float))
    return values[middle] if len(values) % 2 else (values[middle - 1] + values[middle]) / 2


def gamma(x: Any, /) -> float:
    value = float(special.gamma(float(x)))
    assert math.isfinite(value) and abs(value) > 1e-300
    return value


def cbrt(x: Any, /) -> float:
    return float(np.cbrt(float(x)))


def lcm(a: int, b: int, /) -> int:
    divisor = math.gcd(a, b)
    return abs(int(a) // divisor * int(b)) if divisor else 0


def cos(z: Any, /) -> complex:
    x, y = complex(z).real, complex(z).imag
    assert math.isfinite(x + y)
    return complex(math.cos(x) * math.cosh(y), -math.sin(x) * math.sinh(y))


def sin(z: Any, /) -> complex:
    x, y = complex(z).real, complex(z).imag
    assert math.isfinite(x + y)
    return complex(math.sin(x) * math.cosh(y), math.cos(x) * math.sinh(y))


ROWS = (
    Row("math.fsum", Kind.PYTHON, "items | vector", (Inline(fsum),)),
    *(Row(f"math.{one.__name__}", Kind.PYTHON, "number", (Inline(one),)) for one in (gamma, cbrt)),
    Row("math.lcm", Kind.PYTHON, "number, number", (Inline(lcm),)),
    *(Row(f"cmath.{one.__name__}", Kind.PYTHON, "number", (Inline(one),)) for one in (cos, sin)),
    *(Row(f"statistics.{one.__name__}", Kind.PYTHON, "items", (Inline(one),))
        for one in (fmean, mean, median)),
    *(Row(f"statistics.{prefix}{one.__name__}", Kind.PYTHON, "items", (Inline(one, given=(lost,)),))
        for one in (variance, stdev) for lost, prefix in enumerate(("p", ""))),
)  # fmt: skip
