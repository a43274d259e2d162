"""Secrets that show by their form or by the name beside them."""

import re
from collections.abc import Iterator, Sequence

Span = tuple[int, int]

_SECRET_WORDS = (
    r"pass(?:word|wd|phrase|code)s?|secrets?|token|credentials?|authorization|cookie|webhook"
    r"|(?:api|access|account|app|auth|private|secret|license|encryption|signing)[-_]?key"
)
# In running text these are ordinary words. As the name of an option or a variable they are not.
_DOUBTFUL_WORDS = (
    r"keys?|pw|pwd|pass|(?<![a-z])(?:o?auth|bearer|creds?|dsn|jwt|licen[sc]e|otp|pat|pin|salt|sas"
    r"|session|sig|signature)"
)
_SUFFIX = r"(?:[-_]?(?:id|value|string|hash|prod|dev|test|\d+))?"
_SECRET_NAME = rf"(?:{_SECRET_WORDS}){_SUFFIX}"
_ANY_NAME = rf"(?:{_SECRET_WORDS}|{_DOUBTFUL_WORDS}){_SUFFIX}"
_NAMES_A_SECRET = re.compile(rf"{_ANY_NAME}$|password|secret|api[-_]?key|(?<![a-z])token[-_]", re.I)
_NAMES_NO_SECRET = re.compile(r"^-*(?:no|use|max|num)[-_]|[-_](?:file|path|dir|env|var)$", re.I)

_VALUE = r"(?![{$%<\[*])"  # not a placeholder for one
_BARE = rf"{_VALUE}(?P<secret>[^\s'\"\\&;,]+)"
_QUOTED = rf"\\?(?P<quote>['\"]){_VALUE}(?P<secret>(?:(?!\\?(?P=quote)).)+)"
_LITERAL_FORMS = tuple(
    map(
        re.compile,
        (
            rf"://[^\s/:@]*:(?!\d+[/?]){_VALUE}(?P<secret>[^\s'\"]{{1,256}})@",  # user:password@
            r"://(?P<secret>[\w-]{16,})@",
            rf"(?i)[?&;][\w-]{{0,40}}?{_ANY_NAME}={_BARE}",
            rf"(?i){_SECRET_NAME}\\?['\"]?\s*[:=]\s*{_QUOTED}",
            rf"(?i){_SECRET_NAME}={_BARE}",
            rf"(?i)(?:authorization|cookie|(?<![\w-])x-[\w-]{{0,40}}?{_ANY_NAME}): *+"
            rf"(?:(?:basic|bearer|digest|token) +)?+{_VALUE}(?P<secret>[^\n'\"\\]+)",
            r"\b(?:Bearer|Basic) (?![A-Za-z][a-z]*\b)(?P<secret>[\w+/=.~-]{8,})",
            r"(?<![\w-])(?P<secret>(?:gh[opsur]_|github_pat_|glpat-|hf_|sk-|[sr]k_live_|xox[a-z]-|AIza)"
            r"(?=[\w-]{0,40}[A-Z\d])[\w-]{20,}|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)",
            r"PRIVATE KEY-----(?P<secret>[^-]{16,})",
        ),
    )
)
# Docstrings and help texts are full of these, so they are not looked for in source.
_PROSE_FORMS = (
    re.compile(rf"(?i){_SECRET_NAME}: +(?!(?:basic|bearer|digest|token) ){_BARE}"),
    re.compile(rf"(?i)(?<![\w-])--[\w-]{{0,40}}?{_ANY_NAME}[ =]['\"]?(?!--){_BARE}"),
)
_ARGUMENT_FORMS = (
    re.compile(r"^[\w.-]+:(?!//)(?P<secret>.+)@[\w.-]+(?:[:/(]|$)"),  # user:password@host
    re.compile(rf"(?i)[{{,]\s*['\"][\w-]*?{_ANY_NAME}['\"]\s*:\s*{_QUOTED}"),
    re.compile(rf"(?i)[\s,][\w.-]{{0,40}}?{_ANY_NAME}={_BARE}"),
    re.compile(r"^-p(?=.*[A-Z\d])(?!\d{1,5}$)(?P<secret>[^=]{4,})"),  # as database clients take it
)
_LOGIN_FLAGS = ("-u", "-U", "--user", "--login", "--proxy-user")
_SHORT_FLAGS = ("-p", "-P", "-k", "-K", "-t", "-a", "-w", "-s")
_ORDINARY_VALUE = re.compile(r"[-+]?\d{1,5}|[-+\d]*[.,e][-+\d.,e]*|[\w./~-]*(?:/|\.[a-z]\w{0,6})")
_RANDOM_WORD = re.compile(r"(?<![\w+/=.:-])[\w+/=-]{20,}$|(?<=[/=])[^\W_]{20,}(?![\w.-])")


def names_a_secret(name: str) -> bool:
    """For the name of an option or an environment variable."""
    return bool(_NAMES_A_SECRET.search(name)) and not _NAMES_NO_SECRET.search(name)


def in_source(text: str) -> Iterator[Span]:
    return _found(_LITERAL_FORMS, text)


def in_text(text: str) -> Iterator[Span]:
    return _found((*_LITERAL_FORMS, *_PROSE_FORMS), text)


def in_arguments(arguments: Sequence[str]) -> Iterator[tuple[int, Span]]:
    """Each with the index of the argument that holds it."""
    for index, word in enumerate(arguments):
        flag = arguments[index - 1] if index else ""
        spans = [*in_text(word), *_found(_ARGUMENT_FORMS, word)]
        spans += [found.span() for found in _RANDOM_WORD.finditer(word) if _is_random(found[0])]
        if flag.startswith("-") and "=" not in flag and not word.startswith("--"):
            spans += _in_value(flag, word, 0)
        for setting in re.finditer(r"(?:^|(?<==))([\w.+-]+)=", word):  # --set=db.password=...
            spans += _in_value(setting[1], word, setting.end())
        yield from ((index, span) for span in spans if span[0] < span[1])


def _in_value(name: str, word: str, start: int) -> list[Span]:
    value = word[start:]
    may_be_one = name in _SHORT_FLAGS and not value.startswith("-")
    if names_a_secret(name) or (may_be_one and not _ORDINARY_VALUE.fullmatch(value)):
        return [(start, len(word))]
    if name in _LOGIN_FLAGS and ":" in value and "://" not in value:
        return [(word.index(":", start) + 1, len(word))]
    return []


def _is_random(word: str) -> bool:
    """Names change between letters and digits, or to a capital, far less often than keys do."""
    changes = re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])", word)
    return len(changes) >= len(word) / 4


def _found(forms: Sequence[re.Pattern[str]], text: str) -> Iterator[Span]:
    return (found.span("secret") for form in forms for found in form.finditer(text))
