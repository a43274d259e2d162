"""Collect CUPTI's activity records: what ran on the device, and when."""

from __future__ import annotations

import collections
import ctypes
import functools
import re
from collections.abc import Iterable
from typing import Any

from . import layouts
from .layouts import Layout
from .library import Cupti

BUFFER_BYTES = 4 << 20
CUPTI_SUCCESS = 0
NUMBA_ADDITIONS = re.compile(r"^_gpubench_port_\w+::|\[abi:\w+\]")  # the module, and its options

Row = tuple[Any, ...]  # a record's values, in the order of its layout's fields

_SizePointer = ctypes.POINTER(ctypes.c_size_t)
_BufferRequested = ctypes.CFUNCTYPE(None, _SizePointer, _SizePointer, _SizePointer)
_BufferCompleted = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t
)


class Activity:
    """At most one for each process, and it must outlive CUDA: CUPTI keeps calling it."""

    def __init__(self, cupti: Cupti, wanted: Iterable[Layout]) -> None:
        self._cupti = cupti
        self._layouts = {layouts.ACTIVITY_KINDS[layout][1]: layout for layout in wanted}
        self._lent: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._filled: collections.deque[tuple[Any, int]] = collections.deque()
        self._callbacks = (_BufferRequested(self._lend), _BufferCompleted(self._take_back))
        cupti.call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in self._layouts:
            cupti.call("cuptiActivityEnable", kind)

    def add_migrations(self) -> None:
        """Of managed memory's pages. CUDA must have started. Raises `CuptiError`."""
        ways = (layouts.PAGES_TO_DEVICE, layouts.PAGES_TO_HOST)
        counters = (layouts.MIGRATION_COUNTER.pack(layouts.ALL_DEVICES, way, 0, 1) for way in ways)
        settings = ctypes.create_string_buffer(b"".join(counters))
        self._cupti.call("cuptiActivityConfigureUnifiedMemoryCounter", settings, len(ways))
        self._cupti.call(
            "cuptiActivityEnable", kind := layouts.ACTIVITY_KINDS[layouts.MIGRATION][1]
        )
        self._layouts[kind] = layouts.MIGRATION

    def drain(self) -> dict[Layout, list[Row]]:
        """Every record since the last call."""
        self.flush(force=True)
        return self.take()

    def flush(self, force: bool) -> None:
        """Ask for buffers that are not yet full. Without `force`, work in flight holds some."""
        self._cupti.call("cuptiActivityFlushAll", layouts.FLUSH_FORCED if force else 0)

    def take(self) -> dict[Layout, list[Row]]:
        """The records in the buffers that CUPTI has handed back."""
        rows: dict[Layout, list[Row]] = {layout: [] for layout in self._layouts.values()}
        while self._filled:
            self._parse(*self._filled.popleft(), rows)
        return rows

    def dropped(self) -> int:
        """How many records CUPTI had no room for since the last call."""
        count = ctypes.c_size_t()
        self._cupti.call("cuptiActivityGetNumDroppedRecords", None, 0, ctypes.byref(count))
        return count.value

    def stop(self) -> None:
        for kind in self._layouts:
            self._cupti.call("cuptiActivityDisable", kind)

    def _lend(self, address: Any, size: Any, max_records: Any) -> None:
        buffer = ctypes.create_string_buffer(BUFFER_BYTES)
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], max_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0

    def _take_back(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        self._filled.append((self._lent.pop(address), used))

    def _parse(self, buffer: Any, used: int, rows: dict[Layout, list[Row]]) -> None:
        # PyDLL keeps the GIL. Dropping it for each record would make this wait on a busy program.
        next_record = ctypes.PyDLL(self._cupti.path).cuptiActivityGetNextRecord
        record = ctypes.c_size_t()
        arguments = (buffer, ctypes.c_size_t(used), ctypes.byref(record))
        base, kinds = ctypes.addressof(buffer), memoryview(buffer).cast("B").cast("I")
        while next_record(*arguments) == CUPTI_SUCCESS:
            offset = record.value - base
            if layout := self._layouts.get(kinds[offset // 4]):
                rows[layout].append(layout.unpack_from(buffer, offset))


def named(layout: Layout, rows: Iterable[Row]) -> list[Any]:
    """The rows with their fields as attributes."""
    record = collections.namedtuple("record", layout.fields)  # type: ignore[misc]
    return [record(*row) for row in rows]


@functools.cache
def kernel_names(address: int) -> tuple[str, str]:
    """The name at a kernel record's pointer, as its author wrote it and as it is mangled."""
    mangled = ctypes.string_at(address)
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    readable = demangle(mangled, None, None, None) if mangled.startswith(b"_Z") else None
    written = NUMBA_ADDITIONS.sub("", (readable or mangled).decode(errors="replace"))
    return written, mangled.decode(errors="replace")
