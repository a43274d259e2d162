"""Python's built-in functions, and the `math` and `cmath` modules."""

import copy
import math
from typing import TYPE_CHECKING, Any

from ports.ops.row import OWN_NAME, PRIMITIVE, Access, Inline, Kind, Primitive, Row, When

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import can_change


def _math(argument: str = "", result: str = "") -> tuple[Primitive]:
    """Where NumPy gives a NaN or an infinity, `math` raises. These are the checks for that."""
    return (Primitive("math", (OWN_NAME, argument, result)),)


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_true(items: Any) -> bool:
    found = False
    for item in items:
        if item:
            found = True
    return found


def all_true(items: Any) -> bool:
    found = True
    for item in items:
        if not item:
            found = False
    return found


def count_of(items: Any, sought: Any) -> int:
    count = 0
    for item in items:
        if item == sought:
            count += 1
    return count


def contains(items: Any, sought: Any) -> bool:
    return count_of(items, sought) > 0


def index_of(items: Any, sought: Any) -> int:
    found = len(items)
    for position, item in enumerate(items):
        if item == sought:
            found = min(found, position)
    assert found < len(items)
    return found


def as_list(items: Any) -> list[Any]:
    found = []
    for item in items:
        found.append(item)
    return found


def counted(items: Any, start: int = 0) -> Any:
    for item in items:
        yield start, item
        start += 1


def first_of(found: Any, *default: Any) -> Any:
    """For `next`. `found` is None, or a tuple of the item."""
    if default and found is None:
        return default[0]
    return found[0]


def can_index(items: Any, key: Any, is_read: bool, catches_index: bool, catches_key: bool) -> Any:
    if isinstance(items, dict):
        holds = not is_read or key in items
        assert holds or catches_key
        return holds
    assert isinstance(items, (list, tuple, str, np.ndarray))
    holds = True
    for axis, at in enumerate(key if isinstance(key, tuple) else (key,)):
        assert isinstance(at, (int, np.integer)) and not isinstance(at, bool)
        length = np.shape(items)[axis] if isinstance(key, tuple) else len(items)
        holds = holds and -length <= int(at) < length
    assert holds or catches_index
    return holds


def item_in_turn(items: Any, at: int) -> Any:
    """What a loop over them gets."""
    assert isinstance(items, (list, tuple, str, np.ndarray))
    return items[at]


def row_to_hold(rows: Any, key: Any) -> Any:
    """An array's row is held as its place: a copy would not show later changes."""
    is_place = isinstance(rows, np.ndarray) and not isinstance(key, (np.ndarray, list))
    return key if is_place else rows[key]


def held_row(rows: Any, held: Any) -> Any:
    is_place = isinstance(rows, np.ndarray) and not isinstance(held, (np.ndarray, list))
    return rows[held] if is_place else held


def can_divide(left: Any, right: Any, is_caught: bool) -> bool:
    if isinstance(left, (np.generic, np.ndarray)) or isinstance(right, (np.generic, np.ndarray)):
        return True
    assert right != 0 or is_caught
    return bool(right != 0)


def as_shown(value: Any) -> Any:
    return copy.deepcopy(value) if can_change(value) else value


def nothing() -> None:
    pass


def accumulate(items: Any, func: Any = None) -> list[Any]:
    totals = list(items)
    for at in range(1, len(totals)):
        before, item = totals[at - 1], totals[at]
        totals[at] = before + item if func is None else func(before, item)
    return totals


def mapped(function: Any, *sources: Any) -> list[Any]:
    return [function(*items) for items in zip(*sources)]  # noqa: B905


def filtered(function: Any, items: Any) -> list[Any]:
    return [item for item in items if (item if function is None else function(item))]


def pairwise(items: Any) -> list[Any]:
    listed = list(items)
    return [(listed[at], listed[at + 1]) for at in range(len(listed) - 1)]


def item_at(items: Any, at: int) -> Any:
    return items[at]


def itemgetter(at: Any, /) -> Any:
    return lambda items, _at=at: items[_at]


def add(a: Any, b: Any, /) -> Any:
    return a + b


def sub(a: Any, b: Any, /) -> Any:
    return a - b


def mul(a: Any, b: Any, /) -> Any:
    return a * b


def modf(x: float) -> tuple[float, float]:
    assert math.isfinite(x)
    whole = float(np.trunc(float(x)))
    return math.copysign(float(x) - whole, x), whole


def polar(z: complex) -> tuple[float, float]:
    return abs(complex(z)), phase(complex(z))


def rect(r: float, phi: float) -> complex:
    assert math.isfinite(r)
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))


def partial(function: Any, /, *bound: Any, **named: Any) -> Any:
    return lambda *rest, _held=(function, bound, named), **more: _held[0](
        *_held[1], *rest, **_held[2], **more
    )


def is_integer(number: float) -> bool:
    return bool(math.isfinite(number) and np.floor(number) == number)


def call_either(test: bool, first: Any, second: Any, /, *args: Any, **keywords: Any) -> Any:
    if test:
        return first(*args, **keywords)
    return second(*args, **keywords)


def reduced(function: Any, items: Any) -> Any:
    result = items[0]
    for item in items[1:]:
        result = function(result, item)
    return result


def reduced_from(function: Any, items: Any, result: Any) -> Any:
    for item in items:
        result = function(result, item)
    return result


def hsv_to_rgb(h: float, s: float, v: float) -> tuple[float, float, float]:
    """The hue's sixth of the wheel says which level is highest, lowest, and between the two."""
    assert isinstance(v, (int, float)) and abs(v) < 2**53  # so that one variable holds any level
    if s == 0.0:
        return v, v, v
    whole = int(h * 6.0)
    sixth, part = whole % 6, h * 6.0 - whole
    low = v * (1.0 - s)
    between = v * (1.0 - s * (part if sixth % 2 else 1.0 - part))
    red = v if sixth in (0, 5) else between if sixth in (1, 4) else low
    green = v if sixth in (1, 2) else between if sixth in (0, 3) else low
    blue = v if sixth in (3, 4) else between if sixth in (2, 5) else low
    return red, green, blue


def gcd(first: int, second: int) -> int:
    first, second = abs(int(first)), abs(int(second))
    while second:
        first, second = second, first % second
    return first


def modular_power(base: int, exponent: int, modulus: int) -> int:
    assert exponent >= 0 and modulus > 0
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent >>= 1
    return result


def factorial(number: int) -> int:
    assert number >= 0
    return product(range(2, number + 1))


def combinations(number: int, chosen: int) -> int:
    assert number >= 0 and chosen >= 0
    ways = 1 if chosen <= number else 0
    for step in range(min(chosen, number - chosen)):
        ways = ways * int(number - step) // (step + 1)
    return ways


def is_close(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    assert rel_tol >= 0 and abs_tol >= 0
    a, b = float(a), float(b)
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (math.isfinite(a) and math.isfinite(b) and near))


def numpy_round(number: Any, ndigits: int) -> Any:
    return np.round(number, ndigits)


def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


def bit_count(number: int) -> int:
    count, number = 0, abs(number)
    while number:
        count, number = count + 1, number & (number - 1)
    return count


def bit_length(number: int) -> int:
    length, number = 0, abs(number)
    while number:
        length, number = length + 1, number >> 1
    return length


ROWS = (
    Row("math.sqrt", Kind.PYTHON, "number", _math("non_negative")),
    Row("math.log", Kind.PYTHON, "number | number, number", _math("positive")),
    Row("math.log2 log10", Kind.PYTHON, "number", _math("positive")),
    Row("math.sin cos tan", Kind.PYTHON, "number", _math("not_infinite")),
    Row("math.exp exp2 expm1 sinh cosh lgamma", Kind.PYTHON, "number", _math("", "not_infinite")),
    Row("math.asin acos acosh", Kind.PYTHON, "number", _math("", "not_nan")),
    Row("math.atanh log1p", Kind.PYTHON, "number", _math("", "not_nan not_infinite")),
    Row("math.atan asinh tanh erf erfc fabs isnan isinf isfinite", Kind.PYTHON, "number", _math()),
    Row("math.atan2 copysign pow", Kind.PYTHON, "number, number", _math()),
    Row("math.hypot", Kind.PYTHON, "number, number | number, number, number", _math()),
    Row("math.fmod", Kind.PYTHON, "number, number", _math("", "not_nan")),
    Row("math.floor ceil trunc", Kind.PYTHON, "number", (Primitive("to_int", (OWN_NAME,)),)),
    Row("math.radians degrees isqrt", Kind.PYTHON, "number", (PRIMITIVE,)),
    Row("math.dist", Kind.PYTHON, "(number, number), (number, number)", (PRIMITIVE,)),
    Row("math.prod", Kind.PYTHON, "items | vector, start=2", (Inline(product),)),
    Row("math.gcd", Kind.PYTHON, "number, number", (Inline(gcd),)),
    Row("math.factorial", Kind.PYTHON, "count", (Inline(factorial),)),
    Row("math.comb", Kind.PYTHON, "count + 4, count", (Inline(combinations),)),
    Row("math.isclose", Kind.PYTHON, "number, number | number, 1, abs_tol=1", (Inline(is_close),)),
    Row("cmath.exp sqrt log", Kind.PYTHON, "number", (Primitive("cmath", (OWN_NAME,)),)),
    Row("math.modf", Kind.PYTHON, "number", (Inline(modf),)),
    Row("cmath.polar", Kind.PYTHON, "number", (Inline(polar),)),
    Row("cmath.rect", Kind.PYTHON, "number, number", (Inline(rect),)),
    Row("cmath.phase", Kind.PYTHON, "number", (Inline(phase),)),

    Row("builtins.abs", Kind.ELEMENTWISE, "matrix | number", (PRIMITIVE,)),
    Row("builtins.pow", Kind.PYTHON, "number, number | number, count, count",
        (Inline(modular_power), PRIMITIVE)),
    Row("builtins.divmod", Kind.PYTHON, "number, number", (PRIMITIVE,)),
    Row("builtins.int", Kind.PYTHON, "number", (Primitive("to_int", ("",)),)),
    Row("builtins.float bool", Kind.PYTHON, "number", (PRIMITIVE,)),
    Row("builtins.complex", Kind.PYTHON, "number | number, number", (PRIMITIVE,)),
    Row("builtins.round", Kind.PYTHON, "number | number, 2 | number, -1",
        (Primitive("python_round"), Inline(numpy_round))),
    Row("builtins.int.bit_count", Kind.PYTHON, "number", (Inline(bit_count),)),
    Row("builtins.int.bit_length", Kind.PYTHON, "number", (Inline(bit_length),)),
    Row("builtins.float.is_integer", Kind.PYTHON, "number", (Inline(is_integer),)),
    Row("builtins.callable", Kind.PYTHON, "number | abs", (PRIMITIVE,), access=Access.READS_SHAPE),
    Row("functools.partial", Kind.PYTHON, "max, number)(number", (Inline(partial),),
        access=Access.CALLS_BACK),
    Row("builtins.isinstance", Kind.PYTHON, "number, float | vector, (list, np.ndarray)",
        (PRIMITIVE,), access=Access.READS_SHAPE),

    Row("builtins.sum", Kind.PYTHON, "items | matrix | (number, number) | vector, number",
        (Inline(total, When.ITEMS), Primitive("python_sum"), Inline(total))),
    Row("builtins.any", Kind.PYTHON, "items | mask", (Inline(any_true),)),
    Row("builtins.all", Kind.PYTHON, "items | mask", (Inline(all_true),)),
    Row("builtins.map", Kind.PYTHON, "abs, items | max, items, vector", (Inline(mapped),),
        access=Access.CALLS_BACK),
    Row("builtins.filter", Kind.PYTHON, "None, items | lambda x: x > 2, vector",
        (Inline(filtered),), access=Access.CALLS_BACK),
    Row("itertools.accumulate", Kind.PYTHON, "items | items, max", (Inline(accumulate),),
        access=Access.CALLS_BACK),
    Row("itertools.pairwise", Kind.PYTHON, "items", (Inline(pairwise),)),
    Row("builtins.list.__getitem__", Kind.PYTHON, "items, count", (Inline(item_at),)),
    Row("operator.itemgetter", Kind.PYTHON, "count)(items", (Inline(itemgetter),)),
    *(Row(f"{module}.{one.__name__}", Kind.PYTHON, "number, number", (Inline(one),))
        for one in (add, sub, mul) for module in ("operator", "_operator")),
    Row("builtins.len", Kind.PYTHON, "matrix | items | vector[mask]", (PRIMITIVE,),
        access=Access.READS_SHAPE),
    Row("builtins.list", Kind.PYTHON, "items | vector | range(count)",
        (Inline(as_list, When.ITERATOR), PRIMITIVE)),
    Row("builtins.tuple", Kind.PYTHON, "[number, number] | vector[:3] | items", (PRIMITIVE,)),
    Row("builtins.range", Kind.PYTHON, "count | count, -4, -2", (PRIMITIVE,)),
    Row("builtins.enumerate", Kind.PYTHON, "vector | items, count", (PRIMITIVE,)),
    Row("builtins.zip", Kind.PYTHON, "vector, items", (PRIMITIVE,)),
    Row("builtins.reversed", Kind.PYTHON, "vector | range(count)", (PRIMITIVE,)),
    Row("builtins.slice", Kind.PYTHON, "count | 1, count | None, None, -1", (PRIMITIVE,)),
    Row("builtins.list.count", Kind.PYTHON, "items, number", (Inline(count_of),)),
    Row("builtins.list.index", Kind.PYTHON, "items, number", (Inline(index_of),)),
    Row("functools.reduce", Kind.PYTHON, "max, items | min, vector, number",
        (Inline(reduced), Inline(reduced_from)), access=Access.CALLS_BACK),
    Row("copy.copy deepcopy", Kind.PYTHON, "items | matrix | number",
        (Primitive("copy_of", (OWN_NAME,)),)),
    Row("colorsys.hsv_to_rgb", Kind.PYTHON, "number, number, number", (Inline(hsv_to_rgb),)),
    Row("operator.contains", Kind.PYTHON, "items, number", (Inline(contains),)),
)  # fmt: skip
