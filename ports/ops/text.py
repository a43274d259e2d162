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


ROWS = (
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
