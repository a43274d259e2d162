"""Note each call into the driver, where every library ends up, with the user's line behind it."""

from __future__ import annotations

import ctypes
import re
import sys
import threading
import zlib

from ..cupti import layouts
from ..cupti.library import Cupti
from ..messages.trace import ApiCall, CallKind
from .sites import NO_SITE, Sites

# By the start of a function's name. The first match counts.
KINDS: dict[CallKind, str] = {
    "launch": r"cuLaunch(Cooperative)?Kernel|cuGraphLaunch",
    "upload": r"cuMemcpyHtoD(Async)?_v2",
    "download": r"cuMemcpyDtoH(Async)?_v2",
    "copy": r"cuMemcpy|cuMemset",
    "sync": r"cu(Ctx|Stream|Event)Synchronize",
    "inspect": r"cuPointerGetAttributes",
    "allocate": r"cuMem(Alloc_v2|AllocHost_v2|HostAlloc|Create)$",
    "free": r"cuMem(Free_v2|FreeHost|Release)$",
    "manage": r"cuMemAllocManaged",
}
MAX_CALLBACK_ID = 2000
FINGERPRINT_FROM_BYTES = 4096
FINGERPRINT_PIECES = 16
PIECE_BYTES = 32
THREAD_ID_MASK = 0xFFFFFFFF  # as CUPTI shortens it in NVTX records

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_size_t)
# One view of all memory from address 1 on: making a view for each call would double its cost.
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(1))
_unpack = layouts.CALLBACK.unpack_from
_Parameters = ctypes.c_size_t * 3


class DriverCalls:
    def __init__(self, cupti: Cupti, sites: Sites) -> None:
        self.rows: list[ApiCall] = []
        self.uses_managed_memory = False
        self._cupti = cupti
        self._clock = cupti.host_clock()
        self._sites = sites
        self._open: dict[int, ApiCall] = {}
        self._kinds = _kinds_by_id(cupti)
        self._callback = _Callback(self._on_call)
        self._subscriber = ctypes.c_void_p()
        cupti.call("cuptiSubscribe", ctypes.byref(self._subscriber), self._callback, None)
        for callback_id in self._kinds:
            cupti.call("cuptiEnableCallback", 1, self._subscriber, layouts.DRIVER_API, callback_id)

    def stop(self) -> None:
        self._cupti.call("cuptiUnsubscribe", self._subscriber)

    def _on_call(self, _: int, domain: int, callback_id: int, address: int) -> None:
        """Runs before and after each call. A launch, the common case, is only noted before."""
        moment, parameters, result, correlation = _unpack(_MEMORY, address - 1)
        kind = self._kinds[callback_id]
        if moment == layouts.API_ENTER:
            site = self._sites.of_frame(sys._getframe().f_back)
            if site == NO_SITE:  # a library's own thread, such as PyTorch's for backward passes
                site = self._sites.of_main_thread()
            now = self._clock()
            row = ApiCall(now, now, kind, correlation, site, threading.get_ident() & THREAD_ID_MASK)
            if kind == "launch":
                self.rows.append(row)
            else:
                self._open[correlation] = row
        elif kind != "launch" and (entered := self._open.pop(correlation, None)):
            now, failed = self._clock(), ctypes.c_int.from_address(result).value != 0
            self.uses_managed_memory |= kind == "manage"
            failed, detail = _details(kind, parameters, failed)
            self.rows.append(entered._replace(end=now, failed=failed, detail=detail))


def _details(kind: str, parameters: int, failed: bool) -> tuple[bool, int]:
    """Whether the call failed; and the size of an allocation, or a fingerprint of copied data."""
    if kind == "allocate":
        return failed, _Parameters.from_address(parameters)[1]
    if kind in ("upload", "download") and not failed:
        destination, source, size = _Parameters.from_address(parameters)
        return failed, fingerprint(source if kind == "upload" else destination, size)
    return failed, 0


def fingerprint(address: int, size: int) -> int:
    """A checksum of pieces from all over a host buffer. 0 if it is small, or they are all zeros."""
    if size < FINGERPRINT_FROM_BYTES:
        return 0
    step = (size - PIECE_BYTES) // (FINGERPRINT_PIECES - 1)
    starts = range(address, address + step * FINGERPRINT_PIECES, step)
    pieces = b"".join(ctypes.string_at(start, PIECE_BYTES) for start in starts)
    return zlib.crc32(pieces) if any(pieces) else 0


def _kinds_by_id(cupti: Cupti) -> dict[int, CallKind]:
    kinds, name = {}, ctypes.c_char_p()
    for callback_id in range(1, MAX_CALLBACK_ID):
        if cupti.functions.cuptiGetCallbackName(
            layouts.DRIVER_API, callback_id, ctypes.byref(name)
        ):
            continue
        text = (name.value or b"").decode()
        if kind := next((kind for kind in KINDS if re.match(KINDS[kind], text)), None):
            kinds[callback_id] = kind
    return kinds
