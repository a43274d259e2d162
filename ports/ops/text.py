"""Strings and their characters. A port that tests a character beyond ASCII falls back."""

from typing import TYPE_CHECKING, Any

from ports.ops.python import as_list
from ports.ops.row import OWN_NAME, PRIMITIVE, Inline, Kind, Primitive, Row

if TYPE_CHECKING:
    import numpy as np

    from ports.ops.intrinsics import codes_of, is_constant, text_of

_ON_HOST = Primitive("str_method", (OWN_NAME,))


def ascii_codes(text: Any) -> Any:
    codes = codes_of(text)
    assert np.all(codes < 128)
    return codes


def within(text: Any, first: str, last: str) -> Any:
    codes = ascii_codes(text)
    return (codes >= ord(first)) & (codes <= ord(last))


def only(passes: Any) -> bool:
    return len(passes) > 0 and bool(np.all(passes))


def isdigit(text: Any) -> bool:
    return only(within(text, "0", "9"))


def isalpha(text: Any) -> bool:
    return only(within(text, "a", "z") | within(text, "A", "Z"))


def isspace(text: Any) -> bool:
    return only(within(text, "\t", "\r") | within(text, "\x1c", " "))


def islower(text: Any) -> bool:
    return bool(np.any(within(text, "a", "z")) and not np.any(within(text, "A", "Z")))


def isupper(text: Any) -> bool:
    return bool(np.any(within(text, "A", "Z")) and not np.any(within(text, "a", "z")))


def upper(text: Any) -> str:
    return text_of(codes_of(text) - 32 * within(text, "a", "z"))


def lower(text: Any) -> str:
    return text_of(codes_of(text) + 32 * within(text, "A", "Z"))


def stands_at(codes: Any, part: Any, start: int) -> bool:
    """`part` has room there."""
    if is_constant(len(part)) and len(part) == 1:
        return bool(codes[start] == part[0])
    is_same = True
    for at in range(len(part)):
        if codes[start + at] != part[at]:
            is_same = False
            break
    return is_same


def find(text: Any, sub: Any, /) -> int:
    codes, part = codes_of(text), codes_of(sub)
    found = len(codes) + 1
    for start in range(len(codes) - len(part) + 1):
        if stands_at(codes, part, start):
            found = min(found, start)
    return found if found <= len(codes) else -1


def index(text: Any, sub: Any, /) -> int:
    found = find(text, sub)
    assert found >= 0
    return found


def contains(text: Any, sub: Any, /) -> bool:
    return find(text, sub) >= 0


def count(text: Any, sub: Any, /) -> int:
    codes, part = codes_of(text), codes_of(sub)
    if is_constant(len(part)) and len(part) == 1:
        return int(np.sum(codes == part[0]))
    found = start = 0
    while start + len(part) <= len(codes):
        is_there = stands_at(codes, part, start)
        found, start = found + is_there, start + (max(len(part), 1) if is_there else 1)
    return found


def startswith(text: Any, prefix: Any, /) -> bool:
    codes, part = codes_of(text), codes_of(prefix)
    return len(part) <= len(codes) and stands_at(codes, part, 0)


def endswith(text: Any, suffix: Any, /) -> bool:
    codes, part = codes_of(text), codes_of(suffix)
    return len(part) <= len(codes) and stands_at(codes, part, len(codes) - len(part))


def join(text: Any, iterable: Any, /) -> str:
    between, parts, length = codes_of(text), as_list(iterable), 0
    for part in parts:
        length += len(between) + len(codes_of(part))
    codes, length = np.empty(length, np.uint32), 0
    for part in parts:
        for code in between:
            codes[length], length = code, length + 1
        for code in codes_of(part):
            codes[length], length = code, length + 1
    return text_of(codes[len(between) :])


def repeated(text: Any, times: int) -> str:
    codes = codes_of(text)
    return text_of(codes[np.arange(len(codes) * max(times, 0)) % max(len(codes), 1)])


def order(one: Any, two: Any) -> int:
    """Negative if the first comes before the second, and zero if they are equal."""
    first, second, same = codes_of(one), codes_of(two), 0
    while same < min(len(first), len(second)) and first[same] == second[same]:
        same += 1
    if same < min(len(first), len(second)):
        return int(first[same]) - int(second[same])
    return len(first) - len(second)


def integer(text: Any, base: int = 10) -> int:
    """Of digits, perhaps after a minus sign."""
    codes, value = codes_of(text), 0
    sign = int(len(codes) > 1 and codes[0] == ord("-"))
    assert len(codes) > 0 and 2 <= base <= 10
    for at in range(sign, len(codes)):
        digit = int(codes[at]) - ord("0")
        assert 0 <= digit < base
        value = value * base + digit
    return -value if sign else value


def real(text: Any) -> float:
    """Of a whole number that is not negative."""
    assert codes_of(text)[0] != ord("-")
    return float(integer(text))


def numeral(number: Any, base: int = 10) -> str:
    assert isinstance(number, (int, np.integer)) and not isinstance(number, bool)
    codes, rest, start = np.empty(65, np.uint32), abs(int(number)), 65
    while rest or start == 65:
        codes[start - 1], rest, start = ord("0") + rest % base, rest // base, start - 1
    if number < 0:
        codes[start - 1], start = ord("-"), start - 1
    return text_of(codes[start:])


def padded(codes: Any, width: int, fill: Any, kept: Any) -> str:
    """The first `kept` characters stay in front."""
    whole = np.full(max(width, len(codes)), fill, np.uint32)
    for at in range(len(codes)):
        whole[at if at < kept else at - len(codes)] = codes[at]
    return text_of(whole)


def rjust(text: Any, width: int, fillchar: Any = " ", /) -> str:
    return padded(codes_of(text), width, ord(fillchar), 0)


def zfill(text: Any, width: int, /) -> str:
    is_signed = startswith(text, "-") or startswith(text, "+")
    return padded(codes_of(text), width, ord("0"), is_signed)


def binary(number: Any, /) -> str:
    digits = codes_of(numeral(number, 2))
    codes = np.array(codes_of(padded(digits, len(digits) + 2, ord("0"), number < 0)))
    codes[1 + int(number < 0)] = ord("b")
    return text_of(codes)


def in_format(number: Any, spec: Any, /) -> str:
    """For such as "b", "08b" and "3d"."""
    assert isinstance(number, (int, np.integer))
    codes, width = codes_of(spec), 0
    for at in range(len(codes) - 1):
        assert ord("0") <= codes[at] <= ord("9")
        width = 10 * width + int(codes[at]) - ord("0")
    assert endswith(spec, "b") or endswith(spec, "d")
    digits = numeral(number, 2 if endswith(spec, "b") else 10)
    fill = ord("0") if startswith(spec, "0") else ord(" ")
    return padded(codes_of(digits), width, fill, number < 0 and fill == ord("0"))


def binary_repr(num: Any, width: Any = None) -> str:
    """With a width, a negative number is in two's complement."""
    if width is None:
        return numeral(num, 2)
    assert isinstance(num, (int, np.integer)) and 0 < width < 64
    assert -1 <= int(num) >> (width - 1) <= 1
    return text_of(ord("0") + (int(num) >> np.arange(width)[::-1]) % 2)


ROWS = (
    *(Row(f"builtins.str.{one.__name__}", Kind.PYTHON,
        "'aB3 ', text[0] | text, ' ' | 'aB3 aB3 a', 'B3 a'[:count] | text, text[:0]",
        (Inline(one),))
        for one in (find, index, count, startswith, endswith)),
    Row("builtins.str.join", Kind.PYTHON, "', ', text | text, ['ab', '', 'c']", (Inline(join),)),
    Row("builtins.str.rjust", Kind.PYTHON, "text, count | text[:1], 4, '*'", (Inline(rjust),)),
    Row("builtins.str.zfill", Kind.PYTHON, "text, 9 | '-12', count", (Inline(zfill),)),
    Row("builtins.bin", Kind.PYTHON, "number", (Inline(binary),)),
    Row("builtins.format", Kind.PYTHON, "number, 'b' | number, '08b' | number, '4d'",
        (Inline(in_format),)),
    Row("numpy.binary_repr", Kind.PYTHON, "number | number, width=4", (Inline(binary_repr),)),
    Row("builtins.ord", Kind.PYTHON, "text[0]", (PRIMITIVE,)),
    Row("builtins.chr", Kind.PYTHON, "count", (PRIMITIVE,)),
    *(Row(f"builtins.str.{one.__name__}", Kind.PYTHON, "text | text[0] | text[1:]",
        (_ON_HOST, Inline(one))) for one in (upper, lower)),
    Row("builtins.str.strip lstrip rstrip", Kind.PYTHON, "text", (_ON_HOST,)),
    *(Row(f"builtins.str.{test.__name__}", Kind.PYTHON, "text[0] | text[:2]", (Inline(test),))
        for test in (isdigit, islower, isupper, isalpha, isspace)),
)  # fmt: skip
