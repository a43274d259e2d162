"""Know a secret again without keeping it.

A report may be made days after the run, from a shell that lacks the program's environment. So the
run keeps a salted digest of each value that may be secret, which is never packed or exported.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

import msgspec

from workbench.record.sharing import patterns
from workbench.record.store import Run

FINGERPRINTS_FOLDER = "fingerprints"
SHORTEST = 4  # anything shorter turns up in any text
SHORTEST_UNNAMED = 6
HEAD = 8  # messages cut long values short, so a secret is also known by its start
_SYSTEM_VARIABLE = re.compile(
    r"(?:USER|LOGNAME|HOST|HOSTNAME|HOSTTYPE|LANG|LANGUAGE|TZ|SHELL|EDITOR|VISUAL|PAGER|PS\d|MPLBACKEND"
    r"|\w*TERM|\w*PATH|\w*_VERSION|\w*_BACKEND|\w*_PLATFORMS?|PYTHON\w*"
    r"|(?:LC|LS|XDG|TERM|TMUX|CONDA|VIRTUAL|CUDA|NVIDIA|NV|NCCL|OMP|MKL|NUMBA|CUPY|SLURM|GPUBENCH)_\w+)"
)
_NUMBER_OR_PATH = re.compile(r"[-+\d.,e]+|[.~]*/.*")


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    hint: int  # says where in a text the digest is worth computing
    length: int
    salt: bytes
    digest: bytes
    certain: bool  # False: nothing speaks for it, except that it is in the environment
    is_head: bool

    def matches(self, text: str) -> bool:
        return _digest(self.salt, text) == self.digest


def hint_at(text: str, start: int) -> int:
    return zlib.crc32(text[start : start + SHORTEST].encode(errors="surrogatepass")) & 0xFFF


def fingerprints(value: str, *, certain: bool) -> Iterator[Fingerprint]:
    """Of each way in which a message, a JSON file or a URL would spell it."""
    spellings = {value, repr(value)[1:-1], json.dumps(value)[1:-1], *value.splitlines()}
    spellings |= {quote(value, safe="", errors="surrogatepass"), unquote(value)}
    parts = {(text, False) for text in spellings if len(text) >= SHORTEST}
    if certain and "://" not in value:
        parts |= {(text[:HEAD], True) for text in spellings if len(text) > 2 * HEAD}
    for text, is_head in parts:
        salt = os.urandom(8)
        yield Fingerprint(hint_at(text, 0), len(text), salt, _digest(salt, text), certain, is_head)


def of_environment(environment: Mapping[str, str]) -> Iterator[Fingerprint]:
    """A name need not give a secret away, so every value counts that is not plainly harmless."""
    for name, value in environment.items():
        inner = [value[start:end] for _, (start, end) in patterns.in_arguments([value])]
        is_system = _SYSTEM_VARIABLE.fullmatch(name)
        if os.path.lexists(value) and not value.isalnum():
            continue
        if patterns.names_a_secret(name):
            inner.append(value)
        is_harmless = is_system or len(value) < SHORTEST_UNNAMED or _NUMBER_OR_PATH.fullmatch(value)
        for secret in inner:
            yield from fingerprints(secret, certain=True)
        if not inner and not is_harmless:
            yield from fingerprints(value, certain=False)


def remember_environment(run: Run, *, is_first: bool = False) -> None:
    """Call it wherever the program's code is about to run."""
    if is_first or knows_environment(run):  # a later one cannot stand for the one that is lost
        name = _digest(b"", repr(sorted(os.environ.items()))).hex()
        run.write(f"{FINGERPRINTS_FOLDER}/{name}.json", list(of_environment(os.environ)))


def knows_environment(run: Run) -> bool:
    """Runs of gpubench 0.1.0, and packed runs, do not."""
    return run.path(FINGERPRINTS_FOLDER).is_dir()


def remembered(run: Run) -> Iterator[Fingerprint]:
    for path in run.path(FINGERPRINTS_FOLDER).glob("*.json"):
        yield from run.read(path, list[Fingerprint])


def _digest(salt: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8, salt=salt).digest()
