"""The one mask that every report, pack, export and copy goes through."""

import contextlib
import io
import itertools
import os
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

import msgspec

from workbench.record.sharing import patterns
from workbench.record.sharing.fingerprints import (
    HEAD,
    SHORTEST,
    Fingerprint,
    fingerprints,
    hint_at,
    of_environment,
    remembered,
)
from workbench.record.sharing.patterns import Span
from workbench.record.store import Run
from workbench.record.target import Target

Record = TypeVar("Record")

MASKED = "***"
# These hold only gpubench's own words, which a record could not be read without.
_OWN_FIELDS = frozenset(
    "action device kind library limit method mode ran_on role sampler stacks started_at state "  # noqa: SIM905
    "verdict".split()
)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z_]*|[A-Z_]+|\d+")
_REST_OF_WORD = re.compile(r"[^\s'\"]*")
_PRINTABLE = rb"(?:[\x20-\x7e]|[\xc2-\xf4][\x80-\xbf]{1,3}){%d,}"
_PRINTABLE_UTF32 = rb"(?:[\x20-\x7e\xa0-\xff]\0\0\0){%d,}"  # as NumPy keeps strings
_SHORTEST_FORM = 8


class Mask:
    """Hides the secrets of a run's command line, environment and source, wherever they turn up."""

    def __init__(self, run: Run, stand_in: Callable[[str], str] = lambda secret: MASKED) -> None:
        self._stand_in = stand_in
        self._known: dict[int, list[Fingerprint]] = defaultdict(list)
        self._shortest = _SHORTEST_FORM
        self.text = cache(self._text)
        target = run.info().target
        files = run.source_files()
        sources = [run.source_path(file).read_bytes().decode(errors="replace") for file in files]
        self._public = "\n".join([*files, *sources])
        self._places = f"{target.python} {target.cwd} {target.project}"
        self._learn([*remembered(run), *of_environment(os.environ)])
        for index, (start, end) in patterns.in_arguments(target.argv[1:]):
            self.hide([target.argv[1 + index][start:end]])
        for source in sources:
            spans = _in_literals(source, patterns.in_source(source))
            self.hide(source[start:end] for start, end in spans)

    def hide(self, values: Iterable[str]) -> None:
        self._learn(found for value in values for found in fingerprints(value, certain=True))

    def is_in_source(self, word: str) -> bool:
        return bool(word in self._public and re.search(whole_word(word), self._public))

    def command(self, argv: Sequence[str]) -> tuple[str, ...]:
        spans = [list(self._spans(word)) for word in argv]
        for index, span in patterns.in_arguments(argv[1:]):
            spans[1 + index].append(span)
        return tuple(map(self._replaced, argv, spans))

    def code(self, source: str) -> str:
        """Only strings and comments change, so that it still parses, line for line."""
        spans = [*patterns.in_source(source), *self._known_spans(source)]
        return self._replaced(source, _in_literals(source, spans))

    def diff(self, diff: str) -> str:
        """Line by line, as a hunk is not a whole module."""
        return "".join(line[0] + self.code(line[1:]) for line in diff.splitlines(keepends=True))

    def source_file(self, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape")
        return self.code(text).encode(errors="surrogateescape")

    def binary(self, content: Any) -> Iterator[tuple[int, bytes]]:
        """What to write over a file's bytes, and where. The stand-ins must keep their lengths."""
        for form, encoding in ((_PRINTABLE, "utf-8"), (_PRINTABLE_UTF32, "utf-32-le")):
            for found in re.finditer(form % self._shortest, content):
                text = found[0].decode(encoding, "surrogateescape")
                if (masked := self._text(text)) != text:
                    yield found.start(), masked.encode(encoding, "surrogateescape")[: len(found[0])]

    def record(self, value: Record) -> Record:
        """Any of a run's records, or plain JSON."""
        return self._walked(value)

    def _walked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return type(value)(map(self._walked, value))
        if isinstance(value, dict):
            return {self._walked(key): self._field(key, item) for key, item in value.items()}
        if isinstance(value, msgspec.Struct):
            return type(value)(**self._walked(msgspec.structs.asdict(value)))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        masked = {f.name: self._field(f.name, getattr(value, f.name)) for f in fields(value)}
        if isinstance(value, Target):
            masked["argv"] = self.command(value.argv)
        return replace(value, **masked)

    def _field(self, name: object, value: Any) -> Any:
        is_own = name in _OWN_FIELDS and not isinstance(value, dict)
        return value if is_own else self._walked(value)

    def _text(self, text: str) -> str:
        return self._replaced(text, self._spans(text))

    def _learn(self, found: Iterable[Fingerprint]) -> None:
        for fingerprint in found:
            self._known[fingerprint.hint].append(fingerprint)
            self._shortest = min(self._shortest, fingerprint.length)
        self.text.cache_clear()

    def _spans(self, text: str) -> Iterator[Span]:
        return itertools.chain(patterns.in_text(text), self._known_spans(text))

    def _known_spans(self, text: str) -> Iterator[Span]:
        for start in range(len(text) - SHORTEST + 1):
            if candidates := self._known.get(hint_at(text, start)):
                found = [known for known in candidates if self._is_at(known, text, start)]
                if whole := [known.length for known in found if not known.is_head]:
                    yield start, start + max(whole)
                elif found and (rest := _REST_OF_WORD.match(text, start + HEAD)):
                    yield start, rest.end()

    def _is_at(self, known: Fingerprint, text: str, start: int) -> bool:
        """With `--key price` or `MODE=training`, the program's own word is no secret."""
        end = start + known.length
        if not known.matches(value := text[start:end]):
            return False
        is_plain = _PLAIN_WORD.fullmatch(value)
        if known.certain and not is_plain:
            return True
        is_part_of_word = re.search(r"\w", text[start - 1 : start] + text[end : end + 1])
        if is_plain and is_part_of_word and not (known.certain and len(value) >= HEAD):
            return False
        return not self.is_in_source(value) and (known.certain or value not in self._places)

    def _replaced(self, text: str, spans: Iterable[Span]) -> str:
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(merged.pop()[1], end)
            merged.append((start, end))
        parts, position = [], 0
        for start, end in merged:
            parts += [text[position:start], re.sub(r"[^\r\n]+", self._line, text[start:end])]
            position = end
        return "".join([*parts, text[position:]])

    def _line(self, secret: re.Match[str]) -> str:
        return self._stand_in(secret[0])


def whole_word(word: str) -> str:
    return rf"(?<!\w){re.escape(word)}(?!\w)"


def _in_literals(source: str, spans: Iterable[Span]) -> list[Span]:
    """The spans that lie in a string or a comment. If the source cannot be read, all of them."""
    if not (spans := list(spans)):
        return spans
    lines = io.StringIO(source, newline="").readlines()
    offsets = [0, *itertools.accumulate(map(len, lines))]
    with contextlib.suppress(SyntaxError, tokenize.TokenError, UnicodeError):
        literals = [
            (offsets[token.start[0] - 1] + token.start[1], offsets[token.end[0] - 1] + token.end[1])
            for token in tokenize.generate_tokens(iter(lines).__next__)
            if tokenize.tok_name[token.type].endswith(("STRING", "STRING_MIDDLE", "COMMENT"))
        ]
        return [(a, b) for a, b in spans if any(start <= a and b <= end for start, end in literals)]
    return spans
