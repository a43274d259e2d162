"""Answer the system calls that reach other processes and machines. The program's own may talk."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import socket
import struct
from collections.abc import Collection, Iterator

from ..messages.sandbox import Settings
from .files import Files
from .places import is_within
from .syscalls import Syscall
from .tracee import Answer, Denied, Refused, Rewrite, Tracee

DNS_PORT = 53
# They answer questions about users and hosts, or belong to the GPU's driver.
_SERVICES = re.compile(
    r"(/var)?/(run/(nscd/|nslcd/|systemd/(userdb|resolve)/|nvidia)|lib/sss/)|/tmp/nvidia-mps/|@cuda"
)
# Nothing depends on the system's log, so it is silently out of order.
_LOGS = re.compile(r"/dev/log$|/run/systemd/journal/")
_MESSAGE_BYTES = 64  # of an `mmsghdr`
_ADDRESS_BYTES = 128


class Outside:
    """Its methods are the actions of `syscalls.OUTSIDE`."""

    def __init__(self, settings: Settings, files: Files, threads: Collection[int]) -> None:
        self._settings, self._files, self._threads = settings, files, threads

    def answer(self, tracee: Tracee, syscall: Syscall) -> Answer:
        return getattr(self, syscall.action)(tracee)

    def bind(self, tracee: Tracee) -> Answer:
        name = _socket_name(_address(tracee, tracee.arguments[1], tracee.integer(2)))
        if not name or name.startswith("@"):
            return None
        found = self._files.find(tracee, name, follow=False)
        if found.status:
            return -errno.EADDRINUSE
        # Among the temporary files, whose paths are short enough for a socket.
        return _readdressed(1, self._files.overlay.create(found, is_private=True))

    def connect(self, tracee: Tracee) -> Answer:
        return self._reach(tracee, tracee.arguments[1], tracee.integer(2), 1)

    def send_to(self, tracee: Tracee) -> Answer:
        return self._reach(tracee, tracee.arguments[4], tracee.integer(5), 4)

    def send_message(self, tracee: Tracee, offset: int = 0) -> Answer:
        header = tracee.read(tracee.arguments[1] + offset, struct.calcsize("PI"))
        pointer, size = struct.unpack("PI", header)
        return self._reach(tracee, pointer, size, None)

    def send_messages(self, tracee: Tracee) -> Answer:
        offsets = range(0, tracee.integer(2) * _MESSAGE_BYTES, _MESSAGE_BYTES)
        return next(filter(None, (self.send_message(tracee, each) for each in offsets)), None)

    def signal(self, tracee: Tracee) -> Answer:
        return self._signal(tracee.integer(0), tracee.integer(1))

    def signal_thread(self, tracee: Tracee) -> Answer:
        return self._signal(tracee.integer(1), tracee.integer(2))

    def signal_descriptor(self, tracee: Tracee) -> Answer:
        return self._signal(tracee.described(tracee.integer(0), "Pid"), tracee.integer(1))

    def queue(self, tracee: Tracee) -> Answer:
        raise Denied("uses a message queue")

    def administer(self, tracee: Tracee) -> Answer:
        raise Refused("changes the system's mounts or settings")

    def _signal(self, target: int, number: int) -> Answer:
        """Zero is the sender's group, and a negative target another. All share our session."""
        if target == -1 and number:
            raise Denied("signals every process")
        if not (number and target) or abs(target) in self._threads:
            return None
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(abs(target)) not in (os.getsid(0), *self._threads):
                raise Denied("signals a process that it did not start")
        return None

    def _reach(self, tracee: Tracee, pointer: int, size: int, argument: int | None) -> Answer:
        address = _address(tracee, pointer, size)
        family = int.from_bytes(address[:2], "little")
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return None
        if family == socket.AF_UNIX:
            return self._reach_socket(tracee, _socket_name(address), argument)
        if family not in (socket.AF_INET, socket.AF_INET6):
            raise Denied("uses the network")
        packed = address[4:8] if family == socket.AF_INET else address[8:24]
        host, port = socket.inet_ntop(family, packed), int.from_bytes(address[2:4], "big")
        # `getaddrinfo` connects to port 0 to learn a route, and sends nothing.
        if port in (0, DNS_PORT) or [host, port] in map(list, self._settings.endpoints):
            return None
        if _is_this_machine(family, host) and self._holds_all(_sockets_on(port)):
            return None
        raise Denied(f"uses the network ({host}, port {port})")

    def _reach_socket(self, tracee: Tracee, name: str, argument: int | None) -> Answer:
        mps = os.environ.get("CUDA_MPS_PIPE_DIRECTORY")
        if not name or _SERVICES.match(name) or (mps and is_within(name, mps)):
            return None
        if _LOGS.match(name) and not self._settings.allow_effects:
            return -errno.ECONNREFUSED
        if name.startswith("@"):
            if not (sockets := _sockets_named(name)) or self._holds_all(sockets):
                return None
        else:
            found = self._files.find(tracee, name, follow=True)
            if found.status is None:
                return -errno.ENOENT
            if self._files.overlay.is_made_here(found.real):
                return _readdressed(argument, found.real) if argument else None
        raise Denied(f"connects to the socket {name}")

    def _holds_all(self, sockets: set[str]) -> bool:
        held = set(self._open_files())
        return bool(sockets) and all(f"socket:[{inode}]" in held for inode in sockets)

    def _open_files(self) -> Iterator[str]:
        for tid in self._threads:
            with contextlib.suppress(OSError):
                for entry in os.scandir(f"/proc/{tid}/fd"):
                    with contextlib.suppress(OSError):
                        yield os.readlink(entry)


def _address(tracee: Tracee, pointer: int, size: int) -> bytes:
    return tracee.read(pointer, min(size, _ADDRESS_BYTES)) if pointer and size > 0 else b""


def _socket_name(address: bytes) -> str:
    """A Unix socket's path, or its abstract name as /proc spells it."""
    if int.from_bytes(address[:2], "little") != socket.AF_UNIX:
        return ""
    name = address[2:]
    return os.fsdecode(name.replace(b"\0", b"@") if name[:1] == b"\0" else name.partition(b"\0")[0])


def _readdressed(argument: int, real: str) -> Rewrite:
    address = struct.pack("H", socket.AF_UNIX) + os.fsencode(real) + b"\0"
    return Rewrite({argument: address, argument + 1: len(address)})


def _is_this_machine(family: int, host: str) -> bool:
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((host, 0))
        return True
    return False


def _sockets_on(port: int) -> set[str]:
    """The inodes of those that wait for others there."""
    rows = [row for table in ("tcp", "tcp6", "udp", "udp6") for row in _table(table)]
    waiting = (row for row in rows if row[2].endswith(":0000") and row[9] != "0")
    return {row[9] for row in waiting if row[1].endswith(f":{port:04X}")}


def _sockets_named(name: str) -> set[str]:
    return {row[6] for row in _table("unix") if " ".join(row[7:]) == name and row[6] != "0"}


def _table(name: str) -> list[list[str]]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}", "rb") as lines:
        return [os.fsdecode(line).split() for line in lines][1:]
    return []
