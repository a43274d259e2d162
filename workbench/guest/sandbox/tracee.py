"""A thread that is stopped in a system call: its registers, its memory, and what it is told."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from dataclasses import dataclass, field

from . import kernel
from .syscalls import IS_ARM

_GETREGSET, _SETREGSET = 0x4204, 0x4205
_NT_PRSTATUS, _NT_ARM_SYSTEM_CALL = 1, 0x404
# Places in `user_regs_struct`.
_COUNT, _NUMBER, _RESULT, _STACK = (34, 8, 0, 31) if IS_ARM else (27, 15, 10, 19)
_ARGUMENTS = (0, 1, 2, 3, 4, 5) if IS_ARM else (14, 13, 12, 7, 9, 8)
_RED_ZONE_BYTES = 128
_PATH_MAX = 4096
_SKIP = -1


class Denied(Exception):
    """An effect that cannot be redirected. The message completes "it ..."."""


class Refused(Denied):
    """One that would reach the user's files, which `--allow-effects` does not allow."""


@dataclass(frozen=True)
class Rewrite:
    """Make the call with other arguments. Bytes are passed by their address."""

    arguments: dict[int, int | bytes] = field(default_factory=dict)
    number: int | None = None  # another call altogether
    result: int | None = None  # what the program is told, unless the call fails


Answer = Rewrite | int | None  # a result without making the call, or None to make it as it is


class Tracee:
    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._registers = (ctypes.c_long * _COUNT)()
        self._transfer(_GETREGSET, self._registers)
        self.number: int = self._registers[_NUMBER]
        self.arguments: list[int] = [self._registers[place] for place in _ARGUMENTS]

    def integer(self, index: int) -> int:
        """An argument that C declares as `int`, whose upper half is not defined."""
        return ctypes.c_int(self.arguments[index]).value

    def read(self, address: int, size: int) -> bytes:
        memory = self._memory(os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise OSError(errno.EFAULT, "") from None
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        memory = self._memory(os.O_WRONLY)
        try:
            if os.pwrite(memory, data, address) < len(data):
                raise OSError(errno.EFAULT, "")
        finally:
            os.close(memory)

    def path(self, index: int) -> str:
        if not (address := self.arguments[index]):
            return ""
        text, end, _ = self.read(address, _PATH_MAX).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "")
        return os.fsdecode(text)

    def described(self, descriptor: int, name: str) -> int:
        """A number that the kernel gives for an open file, such as its `pos`."""
        with open(f"/proc/{self.tid}/fdinfo/{descriptor}") as lines:
            fields = dict(line.partition(":")[::2] for line in lines)
        return int(fields.get(name, 0))

    def skip(self, result: int) -> None:
        self._registers[_RESULT] = result
        self._store(_SKIP)

    def rewrite(self, change: Rewrite) -> None:
        free = self._registers[_STACK] - _RED_ZONE_BYTES
        for index, value in change.arguments.items():
            if isinstance(value, bytes):
                free = (free - len(value)) & ~15
                self.write(free, value)
            self._registers[_ARGUMENTS[index]] = free if isinstance(value, bytes) else value
        self._store(change.number)

    def restore(self, change: Rewrite) -> None:
        """As the call returns: compiled code counts on its registers being as it left them."""
        self._transfer(_GETREGSET, self._registers)
        result = self._registers[_RESULT]
        for index in change.arguments:
            self._registers[_ARGUMENTS[index]] = self.arguments[index]
        self._registers[_NUMBER] = self.number
        self._registers[_RESULT] = result if result < 0 or change.result is None else change.result
        self._store(None)

    def _store(self, number: int | None) -> None:
        if number is not None and IS_ARM:
            self._transfer(_SETREGSET, ctypes.c_int(number), _NT_ARM_SYSTEM_CALL)
        elif number is not None:
            self._registers[_NUMBER] = number
        self._transfer(_SETREGSET, self._registers)

    def _transfer(
        self,
        request: int,
        data: ctypes.Array[ctypes.c_long] | ctypes.c_int,
        kind: int = _NT_PRSTATUS,
    ) -> None:
        vector = struct.pack("PN", ctypes.addressof(data), ctypes.sizeof(data))
        kernel.call("ptrace", request, self.tid, kind, ctypes.create_string_buffer(vector))

    def _memory(self, flags: int) -> int:
        try:
            return os.open(f"/proc/{self.tid}/mem", flags)
        except PermissionError:
            raise Refused("runs a command that does not let its files be redirected") from None
