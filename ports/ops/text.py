"""Strings and their characters. A port that tests a character beyond ASCII falls back."""

from typing import Any

from ports.ops.row import OWN_NAME, PRIMITIVE, Inline, Kind, Primitive, Row

_ON_HOST = Primitive("str_method", (OWN_NAME,))


def within(character: Any, first: str, last: str) -> bool:
    assert ord(character) < 128
    return first <= character <= last


def isdigit(character: Any) -> bool:
    return within(character, "0", "9")


def islower(character: Any) -> bool:
    return within(character, "a", "z")


def isupper(character: Any) -> bool:
    return within(character, "A", "Z")


def isalpha(character: Any) -> bool:
    return islower(character) or isupper(character)


def isspace(character: Any) -> bool:
    return within(character, "\t", "\r") or within(character, "\x1c", " ")


def upper(character: Any) -> str:
    return chr(ord(character) - 32 * islower(character))


def lower(character: Any) -> str:
    return chr(ord(character) + 32 * isupper(character))


def find(text: Any, character: Any) -> int:
    assert len(character) == 1
    found = len(text)
    for position, other in enumerate(text):
        if other == character[0]:
            found = min(found, position)
    return found if found < len(text) else -1


def index(text: Any, character: Any) -> int:
    found = find(text, character)
    assert found >= 0
    return found


def count(text: Any, character: Any) -> int:
    assert len(character) == 1
    return sum(other == character[0] for other in text)


ROWS = (
    *(
        Row(
            f"builtins.str.{one.__name__}",
            Kind.PYTHON,
            "'aB3 ', text[0] | text, ' '",
            (Inline(one),),
        )
        for one in (find, index, count)
    ),
    Row("builtins.ord", Kind.PYTHON, "text[0]", (PRIMITIVE,)),
    Row("builtins.chr", Kind.PYTHON, "count", (PRIMITIVE,)),
    Row("builtins.str.upper", Kind.PYTHON, "text | text[0]", (_ON_HOST, Inline(upper))),
    Row("builtins.str.lower", Kind.PYTHON, "text | text[0]", (_ON_HOST, Inline(lower))),
    Row("builtins.str.strip lstrip rstrip", Kind.PYTHON, "text", (_ON_HOST,)),
    *(
        Row(f"builtins.str.{test.__name__}", Kind.PYTHON, "text[0]", (Inline(test),))
        for test in (isdigit, islower, isupper, isalpha, isspace)
    ),
)
