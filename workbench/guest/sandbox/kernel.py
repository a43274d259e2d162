"""The restrictions that a process puts on itself, and that all its descendants inherit."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Iterable, Iterator

from . import syscalls
from .syscalls import FILES, OUTSIDE, Syscall

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = _libc.ptrace.restype = ctypes.c_long

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
_SECCOMP_MODE_FILTER = 2
_ALLOW, _TRACE, _ERRNO = 0x7FFF0000, 0x7FF00000, 0x00050000
_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ARCHITECTURE = 0xC00000B7 if syscalls.IS_ARM else 0xC000003E
_AF_UNIX, _AF_NETLINK = 1, 16

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_SCOPE_SIGNALS = 1 << 1

Instruction = tuple[int, int, int, int]  # code, jump if true, jump if false, constant


def call(function: str, *arguments: object) -> int:
    """A function of the C library whose integers are all longs. Raises OSError."""
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := getattr(_libc, function)(*widened)) == -1:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def set_option(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def stop_for_supervisor() -> None:
    """From now on those calls wait for the tracer. Without one they fail, so nothing gets by."""
    rules: list[tuple[Syscall, list[Instruction]]] = []
    for name, syscall in (FILES | OUTSIDE).items():
        if name in ("newfstatat", "statx"):  # as `fstat`, which names no path
            flags = _argument(syscall.arguments.index("f"))
            body = [flags, (_IF_ANY_BIT, 0, 1, syscalls.AT_EMPTY_PATH), *_answers(_ALLOW, _TRACE)]
        else:
            body = _with_address(_TRACE) if name == "sendto" else _answers(_TRACE)
        rules.append((syscall, body))
    _install_filter(rules)


def deny_what_landlock_misses(allow_effects: bool) -> None:
    """Landlock guards neither a file's attributes, nor sockets other than TCP's."""
    refuse = _ERRNO | errno.EACCES
    changing = ("change", "truncate")
    rules = [(each, _answers(refuse)) for each in FILES.values() if each.action in changing]
    if not allow_effects:
        refused = ("connect", "queue", "administer")
        rules += [(each, _answers(refuse)) for each in OUTSIDE.values() if each.action in refused]
        families = [(_IF_EQUAL, 2, 0, _AF_UNIX), (_IF_EQUAL, 1, 0, _AF_NETLINK)]
        rules.append((syscalls.SOCKET, [_argument(0), *families, *_answers(refuse, _ALLOW)]))
        rules.append((OUTSIDE["sendto"], _with_address(refuse)))
    _install_filter(rules)


def landlock_version() -> int:
    try:
        return call("syscall", _CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def write_only_in(paths: Iterable[str], *, signals_too: bool = False) -> None:
    """Have Landlock refuse every other write, and perhaps signals to processes outside."""
    version = landlock_version()
    for_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    for_folders = for_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    scoped = _SCOPE_SIGNALS if signals_too and version >= 6 else 0
    handled = struct.pack("3Q", for_folders, 0, scoped)
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in paths:
        with contextlib.suppress(FileNotFoundError), _opened(path) as descriptor:
            allowed = for_folders if os.path.isdir(path) else for_files
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0)
    set_option(PR_SET_NO_NEW_PRIVS, 1)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_PATH)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _argument(index: int, high_half: bool = False) -> Instruction:
    return _LOAD, 0, 0, _ARGUMENTS_AT + 8 * index + 4 * high_half


def _answers(*actions: int) -> list[Instruction]:
    return [(_RETURN, 0, 0, action) for action in actions]


def _with_address(action: int) -> list[Instruction]:
    """For `sendto`, which is also how `send` is made."""
    low, high = _argument(4), _argument(4, high_half=True)
    return [low, (_IF_EQUAL, 0, 3, 0), high, (_IF_EQUAL, 0, 1, 0), *_answers(_ALLOW, action)]


def _install_filter(rules: list[tuple[Syscall, list[Instruction]]]) -> None:
    absent = _answers(_ERRNO | errno.ENOSYS)
    program = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, _ARCHITECTURE), *absent]
    program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_ABOVE, 0, 1, syscalls.NEWEST_KNOWN), *absent]
    for syscall, body in (*rules, *((each, absent) for each in syscalls.ABSENT.values())):
        if syscall.number is not None:
            program += [(_IF_EQUAL, 0, len(body), syscall.number), *body]
    program += _answers(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    set_option(PR_SET_NO_NEW_PRIVS, 1)
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    call("prctl", PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, described, 0, 0)
